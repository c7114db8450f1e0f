"""Detecting the rows of a table that are not data: totals, means, possible points and footnotes.

A row is skipped if both its label and its numbers show that it is no data, or if either is
conclusive. If the evidence is weaker, the user decides.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from gaexp.exceptions import Refusal
from gaexp.expressions.operators import is_missing
from gaexp.io import aggregates, edge_rows
from gaexp.io.cells import format_cell, is_number_or_date, is_text, quote_cell
from gaexp.io.edge_rows import MIN_GRADEBOOK_ROWS
from gaexp.io.layout import FOOTNOTE
from gaexp.io.options import ReadOptions
from gaexp.io.raw_table import RawTable, build_table
from gaexp.protocols.sources import Table
from gaexp.typing import Array, Booleans, Integers

SUMMARY_ROW, POSSIBLE_POINTS = "a total or average", "the possible points"
BELOW_SUMMARY = "is below the statistics of the table"
MAX_FOOTNOTES, MAX_TESTED_ROWS, MAX_LISTED_LINES = 20, 25, 30
EDGE_ROW_COUNT = 3  # possible points are among this many first or last rows
MIN_MATCHING_DIGITS = 4
_LABEL_PATTERNS = {
    "sum": r"(grand |sub[- ]?|sous-)?total(s|e|es|t)?|sum|suma|somme|totaal|(zwischen|gesamt)?summe"
    r"|(ins)?gesamt|razem|celkem|toplam|итого|всего|tổng( cộng)?|[合总小][计計]",
    "mean": r"mean|average|avg\.?|mittelwert|durchschnitt|moyenne|promedio",
    "statistic": r"(min|max)(imum|\.)?|median|count|(std?\.?|standard) ?dev(iation)?\.?|std|sd",
    "points": r"(marks |points )?out of|(points|marks) (possible|available)|full (marks|score)"
    r"|(max(imum|\.)?|possible|available) (points|marks?|score)|max(imale )?punkt(e|zahl)",
}
_LABEL = re.compile("|".join(f"(?P<{kind}>{p})" for kind, p in _LABEL_PATTERNS.items()), re.I)
_LABEL_WORD = re.compile(rf"\b(?:{_LABEL.pattern}|(?P<all>all|overall))(?!\w)", re.I)


@dataclass(frozen=True)
class LabeledRows:
    """The rows whose cells in one column have the same kind of label."""

    column_name: str
    kind: str
    is_exact: bool
    """False if the label is only part of the cell, as in "North total" or "Total nitrogen"."""
    indices: Integers


def build_data_table(raw: RawTable, options: ReadOptions) -> Table:
    """Like `build_table`, without the rows that are not data."""
    raw = _drop_footnotes(raw)
    table = build_table(raw, options)
    if not options.detect_totals or len(table) < 2 or not table.columns:
        return table
    detector = SummaryDetector(table)
    with np.errstate(all="ignore"):
        detector.skip_mistyped_rows()
        if not options.like:  # a new row that only resembles a total still gets a prediction
            detector.skip_summary_rows(options.exclude_rows)
    for reason, line_numbers in detector.skipped_lines.items():
        raw = raw.drop_rows(np.searchsorted(raw.line_numbers, line_numbers).tolist(), reason)
    return build_table(raw, options) if detector.skipped_lines else table


def _drop_footnotes(raw: RawTable) -> RawTable:
    """Drop the last rows whose only cell is text in a column of numbers or dates."""
    indices, columns = [], raw.read_raw_cells()
    for index in range(len(raw.line_numbers) - 1, 1, -1)[:MAX_FOOTNOTES]:
        nonempty = [(column, cell) for column in columns if (cell := _to_string(column[index]))]
        if not len(nonempty) == 1 < len(raw.columns):
            break
        column, cell = nonempty[0]
        if not is_text(cell) or not is_number_or_date(_to_string(column[0])):
            break
        indices.append(index)
    return raw.drop_rows(indices, FOOTNOTE)


def _to_string(cell: object) -> str:
    return "" if cell is None or cell != cell else format_cell(cell).strip()


def _is_distinct(cells: Array) -> bool:
    return len(set(cells)) == len(cells)


class SummaryDetector:
    def __init__(self, table: Table) -> None:
        self.table, self.skipped_lines = table, defaultdict[str, list[int]](list)
        self.is_data = np.ones(len(table), bool)
        self.numbers = [values for values in table.columns.values() if values.dtype == float]
        self.strings = {name: v for name, v in table.columns.items() if v.dtype == object}
        self.ambiguous_rows: dict[int, str] = {}
        """For each row that may not be data, why."""

    def skip_mistyped_rows(self) -> None:
        """Skip the rows that start with a label where the other rows have a number or date."""
        columns, types = list(self.table.columns.items()), self.table.table_format.column_types
        for position, (name, _) in enumerate(columns):
            if name in self.strings and types[name] in ("number", "date"):
                for rows in self._find_labeled_rows(name):
                    is_first_cell = np.ones(len(rows.indices), bool)
                    for _, values in columns[:position]:
                        is_first_cell &= is_missing(values[rows.indices]) | rows.is_exact
                    if rows.kind != "all":
                        self._skip(rows.indices[is_first_cell], rows.kind)

    def skip_summary_rows(self, excluded_lines: Sequence[int]) -> None:
        """Raises `Refusal` if it is unclear whether a row is data."""
        if not self.numbers:
            return
        labeled = [*self._find_labeled_rows(name) for name in self.strings]
        is_unlabeled = self.is_data.copy()
        for rows in labeled:
            is_unlabeled[rows.indices] = False
        for rows in labeled:
            if self._is_verified(rows, is_unlabeled):
                self._skip(rows.indices, rows.kind)
        self._skip_footer(labeled)
        self._skip_unlabeled_subtotals()
        self._skip_unlabeled_totals()
        self._skip_statistics(labeled)
        for rows in labeled:
            self._check_unverified(rows)
        self._check_grading_rows()
        self._check_possible_points()
        if indices := sorted(index for index in self.ambiguous_rows if self.is_data[index]):
            raise self._create_ambiguity_error(indices, excluded_lines)

    def _skip(self, indices: Integers, kind: str = "sum") -> None:
        if len(indices := indices[self.is_data[indices]]):
            self.is_data[indices] = False
            reason = POSSIBLE_POINTS if kind == "points" else SUMMARY_ROW
            self.skipped_lines[reason] += self.table.line_numbers[indices].tolist()

    def _find_labeled_rows(self, name: str) -> Iterator[LabeledRows]:
        cells, labels = self.strings[name].tolist(), defaultdict[tuple[str, bool], set[str]](set)
        for cell in set(cells) - {None}:
            if word := _LABEL_WORD.search(cell):
                exact = _LABEL.fullmatch(cell.strip("*:() "))
                labels[(exact or word).lastgroup or "", bool(exact)].add(cell)
        for (kind, is_exact), matches in sorted(labels.items()):
            mask = np.fromiter(map(matches.__contains__, cells), bool, len(cells)) & self.is_data
            if mask.any():
                yield LabeledRows(name, kind, is_exact, np.flatnonzero(mask))

    def _is_verified(self, rows: LabeledRows, is_unlabeled: Booleans) -> bool:
        """Whether most of `rows` are what their label says. If not, the label is a category."""
        if rows.kind == "points":
            from_edge = np.minimum(rows.indices, len(self.table) - 1 - rows.indices)
            return rows.is_exact and bool(np.all(from_edge < EDGE_ROW_COUNT))
        if rows.kind == "statistic":
            return False
        is_other = self.is_data.copy()
        is_other[rows.indices] = False
        tested = rows.indices[:: len(rows.indices) // MAX_TESTED_ROWS + 1]
        for is_term in (is_unlabeled, is_other):
            digits = [self._count_matching_digits(index, rows, is_term) for index in tested]
            # All rows must relate to their terms alike, which makes a coincidence much rarer.
            for counts in zip_longest(*digits, fillvalue=0.0):
                if (
                    2 * np.count_nonzero(counts) > len(counts)
                    and sum(counts) >= MIN_MATCHING_DIGITS
                ):
                    return True
        return False

    def _count_matching_digits(
        self, index: int, rows: LabeledRows, is_term: Booleans
    ) -> list[float]:
        """Compare row `index` with the blocks above and below it, all rows, and its categories."""
        terms = np.flatnonzero(is_term)
        position = int(np.searchsorted(rows.indices, index))
        bounds = np.concatenate([[-1], rows.indices, [len(is_term)]])[position : position + 3]
        start, middle, stop = np.searchsorted(terms, bounds)
        term_sets = [terms[start:middle], terms[middle:stop], terms]
        keys = [v for name, v in self.table.columns.items() if name != rows.column_name]
        for values in keys[:1] + [values for values in keys[1:] if values.dtype != float]:
            shared = terms[values[terms] == values[index]]
            term_sets.append(terms := shared if len(shared) else terms)
        candidates = ([(v[terms], v[index]) for v in self.numbers] for terms in term_sets)
        return [aggregates.count_matching_digits(row, rows.kind != "mean") for row in candidates]

    def _skip_footer(self, labeled: Sequence[LabeledRows]) -> None:
        """Skip a block of last rows with different labels, even if their numbers are outdated."""
        groups = {
            int(index): rows
            for rows in labeled
            if rows.is_exact and _is_distinct(self.strings[rows.column_name][rows.indices])
            for index in rows.indices
        }
        footer: list[int] = []
        unknown: list[int] = []
        for index in range(len(self.table) - 1, 1, -1)[: 2 * MAX_FOOTNOTES]:
            if index in groups:
                footer.append(index)
            elif self.is_data[index] and any(np.isfinite(v[index]) for v in self.numbers):
                unknown.append(index)
                if len(unknown) > EDGE_ROW_COUNT:
                    break
        # A block starts with two adjacent labels. Below them, any other row is suspect.
        starts = [index for index in footer if index + 1 in footer]
        start = min([*starts, unknown[0] + 1 if unknown else 0])
        footer = [index for index in footer if index >= start]
        self.ambiguous_rows |= {index: BELOW_SUMMARY for index in unknown if index > start}
        if len(footer) == 1:  # Max may be a name, and Average a category
            rows = groups[footer[0]]
            is_among_names = _is_distinct(self.strings[rows.column_name])
            if rows.kind != "sum" and not (rows.kind == "mean" and is_among_names):
                return
        self._skip(np.array(footer, int))

    def _select_data(self) -> tuple[Integers, list[Array]]:
        indices, columns = np.flatnonzero(self.is_data), list(self.table.columns.values())
        return indices, [values[indices] for values in columns] if self.skipped_lines else columns

    def _skip_unlabeled_subtotals(self) -> None:
        """Skip the sums above or below each block of rows, under a label in any language."""
        indices, columns = self._select_data()
        for step, start in ((1, 0), (-1, 0), (1, 1), (-1, 1)):  # a grand total may come first
            numbers = [values[::step] for values in columns if values.dtype == float]
            if not (positions := aggregates.find_subtotals(numbers, start)):
                continue
            found = indices[::step][positions]
            others = indices[::step][np.setdiff1d(np.arange(start, positions[-1]), positions)]
            for values in self.table.columns.values():
                if values.dtype == object and {*values[found]}.isdisjoint(values[others]):
                    labels = {*values[found]}
                    if len(labels) > 1 and positions[-1] < len(indices) - EDGE_ROW_COUNT:
                        continue  # in a column of names, every row has a label of its own
                    return self._skip(np.flatnonzero([cell in labels for cell in values]))
                if is_missing(values[found]).all() and not is_missing(values[others]).any():
                    return self._skip(found)
            first = [(v[start : positions[0]], v[positions[0]]) for v in numbers]
            digit_count = len(positions) * aggregates.count_matching_digits(first, is_sum=True)
            if digit_count >= 3 * MIN_MATCHING_DIGITS:  # conclusive without any label
                return self._skip(found)
        return None

    def _skip_unlabeled_totals(self) -> None:
        """Skip the sums or means of the whole table, under a label in any language."""
        indices, columns = self._select_data()
        if count := aggregates.count_trailing_summaries(columns):
            self._skip(indices[-count:])
            indices, columns = self._select_data()
        if len(indices) <= aggregates.MIN_DATA_ROWS:
            return
        if aggregates.is_mean_row([(values[1:], values[0]) for values in columns]):
            self._skip(indices[:1])
        for position in {*aggregates.iter_total_positions(columns)}:
            row = [(np.delete(values, position), values[position]) for values in columns]
            if (column_count := aggregates.count_summed_columns(row)) > 1:
                self._skip(indices[[position]])
            elif column_count:  # or a share of exactly 50%
                self.ambiguous_rows[int(indices[position])] = "has the sum of the other rows"

    def _skip_statistics(self, labeled: Sequence[LabeledRows]) -> None:
        """Skip the last rows with statistics such as the column maxima, under any label."""
        indices, columns = self._select_data()
        if not (statistics := edge_rows.find_trailing_statistics(columns)):
            return
        known = [*rows.indices.tolist() for rows in labeled if rows.is_exact]
        footer = indices[min(statistics) :]
        self.ambiguous_rows |= dict.fromkeys(footer.tolist(), BELOW_SUMMARY)
        for position, name in statistics.items():
            self.ambiguous_rows[int(indices[position])] = f"has the {name} of each column"
        if len(statistics) > 1:  # a single row of maxima may be the best student
            self._skip(np.union1d(indices[list(statistics)], footer[np.isin(footer, known)]))

    def _check_grading_rows(self) -> None:
        """Detect possible points or weights in the first or last row, under any label."""
        indices, columns = self._select_data()
        if len(indices) <= MIN_GRADEBOOK_ROWS:
            return
        for position, others in ((0, slice(1, None)), (-1, slice(-1))):
            row, index = [(v[others], v[position]) for v in columns], int(indices[position])
            if edge_rows.is_points_row(row):
                self.ambiguous_rows[index] = "has round numbers that no other row exceeds"
            elif edge_rows.is_weights_row(row):
                self.ambiguous_rows[index] = "has weights that add up to 100%"

    def _check_unverified(self, rows: LabeledRows) -> None:
        indices = rows.indices[self.is_data[rows.indices]]
        if not rows.is_exact or not len(indices):
            return
        is_other = self.is_data.copy()
        is_other[indices] = False
        is_at_edge = not is_other[: indices[0]].any() or not is_other[indices[-1] :].any()
        exceeds_others = [
            np.median(values[indices]) >= np.fmax.reduce(values[is_other], initial=-np.inf) * factor
            for values in self.numbers
            for factor in [1.5 if rows.kind == "sum" else 1]
            if np.all(values[indices] > 0)
        ]
        if rows.kind == "sum":
            is_ambiguous = len(indices) == 1 or any(exceeds_others)
        else:
            is_extreme = len(exceeds_others) > 1 and all(exceeds_others)
            is_ambiguous = len(indices) == 1 and is_at_edge and (rows.kind == "mean" or is_extreme)
        for index in indices.tolist() if is_ambiguous else ():
            label = quote_cell(self.strings[rows.column_name][index])
            self.ambiguous_rows[index] = f"has {label} in column {rows.column_name}"

    def _check_possible_points(self) -> None:
        """Detect a first row that lacks a pupil's attributes, and has the top of every column."""
        if len(np.flatnonzero(self.is_data[: 2 * MIN_GRADEBOOK_ROWS])) < MIN_GRADEBOOK_ROWS:
            return
        indices, columns = self._select_data()
        scores = [values for values in columns if values.dtype == float and values[0] > -np.inf]
        if len(scores) < 2 or not all(v[0] % 1 == 0 and v[0] == np.fmax.reduce(v) for v in scores):
            return
        # In a table that is sorted in descending order, the first row is the top too.
        if not any(np.all(np.diff(values) <= 0) for values in scores) and any(
            is_missing(values[:1])[0] and not is_missing(values[1:]).any() for values in columns
        ):
            self.ambiguous_rows[int(indices[0])] = (
                "has the maximum of each column, and lacks a cell that all other rows have"
            )

    def _create_ambiguity_error(self, indices: list[int], excluded: Sequence[int]) -> Refusal:
        numbers = self.table.line_numbers[indices].tolist()
        listed = ", ".join(map(str, sorted([*excluded, *numbers[:MAX_LISTED_LINES]])))
        ellipsis = ", ..." * (len(numbers) > MAX_LISTED_LINES)
        return Refusal(
            f"line {numbers[0]} of {self.table.name} {self.ambiguous_rows[indices[0]]}, "
            "so it could be a summary row",
            f"If it is one, add exclude_rows = [{listed}{ellipsis}] to file(...); "
            "if it is data, detect_totals = false.",
            at="path",
            code="invalid-layout",
        )
