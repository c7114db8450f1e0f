"""The columns of the live leaderboard, and the cells that show the state of each trial."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from rich.cells import cell_len
from rich.text import Text
from textual.geometry import Size

from gaexp.results.leaderboard import ArmSummary, Leaderboard
from gaexp.results.tables import COST_COLUMNS, build_score_columns, format_done_count, get_row_role
from gaexp.store.records import TrialResult
from gaexp.tui.charts.canvas import apply_styles
from gaexp.tui.formatting import (
    ROLE_STYLES,
    TRIAL_STATE_SYMBOLS,
    get_display_state,
    shorten_arm_name,
)
from gaexp.tui.themes import Palette
from gaexp.tui.widgets.table import Column
from gaexp.typing import Integers

PRECOMPUTED_ROW_COUNT = 20
NUMBER_WIDTH = 8
OPTIONAL_HEADERS = ("IQR", *COST_COLUMNS)
_STATE_CODES = {state: code for code, state in enumerate(TRIAL_STATE_SYMBOLS)}
_SYMBOLS, _STYLES = zip(*TRIAL_STATE_SYMBOLS.values(), strict=True)


def build_leaderboard_columns(
    leaderboard: Leaderboard, color_indices: Mapping[str, int], max_state_cells: int
) -> list[Column[ArmSummary]]:
    """`color_indices` has the series color of each plotted arm."""

    def format_name(row: ArmSummary) -> Text:
        name, style = row.arm.name, ROLE_STYLES[get_row_role(row, leaderboard.leader)]
        swatch = ("━ ", f"series.{color_indices[name]}") if name in color_indices else "  "
        return Text.assemble(swatch, (_format_label(row), style))

    def format_done(row: ArmSummary) -> Text:
        return Text(format_done_count(row), "error" if row.failed_count else "")

    statistics = build_score_columns(leaderboard) | COST_COLUMNS
    if not leaderboard.validation_metric:
        del statistics["valid."]
    name_width = max(cell_len(_format_label(row)) for row in leaderboard.rows) + 2
    columns = [
        Column("  arm", format_name, name_width, lambda row: row.arm.name, is_text=True),
        *(
            Column(name, stat, NUMBER_WIDTH, stat.get_value, is_optional=name in OPTIONAL_HEADERS)
            for name, stat in statistics.items()
        ),
        Column("done", format_done, 5, lambda row: row.done_count),
        Column(
            "trials",
            lambda row: format_state_cells(row.trial_results, max_state_cells),
            max(6, min(leaderboard.repeat_count, max_state_cells)),
            is_text=True,
        ),
    ]
    # A cell can aggregate thousands of trials, so the top rows are formatted off the UI thread.
    columns = [replace(column, format_cell=cache(column.format_cell)) for column in columns]
    for column in columns:
        for row in leaderboard.rows[:PRECOMPUTED_ROW_COUNT]:
            column.format_cell(row)
    return columns


def _format_label(row: ArmSummary) -> str:
    return shorten_arm_name(row.arm.name) + (" (baseline)" if row.arm.is_baseline else "")


def format_state_cells(results: Sequence[TrialResult], max_cells: int) -> Text:
    """Return a cell per trial, or per group of trials if there are more than `max_cells`."""
    return _format_codes(_aggregate_states(results, math.ceil(len(results) / max_cells)))


@dataclass(frozen=True)
class TrialGrid:
    """A `Painter` of the states of all trials, in plan order."""

    results: Sequence[TrialResult]

    def __call__(self, size: Size, palette: Palette) -> list[Text]:
        group_size = math.ceil(len(self.results) / (size.width * max(1, size.height - 1)))
        codes = _aggregate_states(self.results, group_size)
        lines = [_format_codes(codes[i : i + size.width]) for i in range(0, len(codes), size.width)]
        legend = [
            Text.assemble(symbol, (f" {state}", "muted"))
            for state, symbol in TRIAL_STATE_SYMBOLS.items()
            if _STATE_CODES[state] in codes
        ]
        if group_size > 1:
            legend.append(Text(f"{group_size} trials per cell", "muted"))
        return [*lines, *[Text()] * (size.height - 1 - len(lines)), Text("  ").join(legend)]


def _aggregate_states(results: Sequence[TrialResult], group_size: int) -> Integers:
    codes = np.array([_STATE_CODES[get_display_state(result)] for result in results])
    return np.maximum.reduceat(codes, np.arange(0, len(codes), group_size))


def _format_codes(codes: Integers) -> Text:
    return apply_styles("".join(_SYMBOLS[code] for code in codes.tolist()), codes, _STYLES)
