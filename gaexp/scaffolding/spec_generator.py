"""Generates a valid starter spec for a data file, inferring the task from its columns."""

import os
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from gaexp.components.component import format_gax
from gaexp.components.loader import load_registry
from gaexp.diagnostics import Source
from gaexp.exceptions import Refusal, SpecError
from gaexp.experiment.checker import check_spec
from gaexp.experiment.spec_resolver import parse_component
from gaexp.experiment.task_factory import TableCache
from gaexp.expressions.nodes import Column
from gaexp.expressions.operators import is_missing
from gaexp.expressions.scope import match_name
from gaexp.io.cells import quote_cell
from gaexp.language.lexer import quote_name
from gaexp.preprocessing.columns import FeatureColumn
from gaexp.preprocessing.groups import TIME_OF_DAY_PATTERN
from gaexp.preprocessing.subject_keys import SubjectKey
from gaexp.preprocessing.target_copies import is_near_copy
from gaexp.protocols.data import Feature
from gaexp.protocols.sources import Table, TableSource
from gaexp.scaffolding.dependence import infer_series_column, inspect_unordered_rows
from gaexp.scaffolding.templates import create_files, render_template, resolve_spec_path
from gaexp.typing import Array
from gaexp.utils.formatting import format_suggestion

MAX_INPUT_LEVELS = 50
MAX_INTEGER_CLASSES = 12
MAX_MISSING_FRACTION = 0.2  # in a time series, each missing input drops its whole row
MAX_PARENT_STEPS = 2  # a path with more ".." components is clearer as an absolute path
CLASS_COLUMN_PATTERN = re.compile(r"class|label|categor|species|type|kind|digit", re.IGNORECASE)


@dataclass(frozen=True)
class DatasetConfig:
    """The template's dataset variables. Formulas and column names are .gax text."""

    target: str
    time: str | None
    is_forecast: bool
    """Whether to predict the target at the next time step, rather than in the same row."""
    is_categorical: bool
    """Whether the target's numbers are class labels."""
    may_be_categorical: bool
    excluded_columns: dict[str, str]
    """The columns that are not inputs, each with the reason."""
    unused_date_column: str | None
    """A column of dates, if `time` is None."""
    group: str | None = None

    @property
    def inputs(self) -> str:
        excluded = ", ".join(self.excluded_columns)
        return f"all(except = [{excluded}])" if excluded else "all"

    @property
    def target_formula(self) -> str:
        value = f"ahead({self.target}, 1)" if self.is_forecast else self.target
        return f"category({value})" if self.is_categorical else value

    def format_settings(self) -> str:
        time = f", time = {self.time}" if self.time else ""
        return f"inputs = {self.inputs}, target = {self.target_formula}{time}"


def preview_table(
    data: Path, settings: Sequence[str] = (), table_cache: TableCache | None = None
) -> Table:
    """Read `data` as a spec would. `settings` are the source's, such as ``"missing = -999"``."""
    try:
        text = _format_source(data, settings, Path())
        source = parse_component(text, TableSource, load_registry(()))
        return (table_cache or TableCache()).read_table(source)
    except SpecError as error:
        raise _to_command_error(error) from None


def generate_spec(
    data: Path,
    target: str,
    time: str | None = None,
    output: Path | None = None,
    settings: Sequence[str] = (),
    force: bool = False,
) -> Path:
    """Write the first proposed spec that passes its check, and return its path."""
    path, table_cache = resolve_spec_path(output, data.stem, force), TableCache()
    table = preview_table(data, settings, table_cache)
    label = re.sub(r"\W+", "_", data.stem).strip("_").lower()
    errors: list[SpecError] = []
    for config in propose_configs(table, target, time):
        render_spec = partial(
            render_template,
            "spec.gax",
            **asdict(config),
            inputs=config.inputs,
            target_formula=config.target_formula,
            format_gax=format_gax,
            forecast_error=errors[0].diagnostics[0].message if errors and time else "",
            label=label if label.isidentifier() else "data",
            row_count=len(table),
            column_count=len(table.columns),
        )
        # Check it relative to the working directory, since its own may not exist yet.
        text = render_spec(source=_format_source(data, settings, Path()))
        source = Source(str(path), text, Path.cwd())
        try:
            check_spec(source, load_registry(()), table_cache=table_cache)
        except SpecError as error:
            if error.diagnostics[0].code == "ambiguous-value":  # only the user can resolve it
                raise _to_command_error(error) from None
            errors.append(error)
        else:
            text = render_spec(source=_format_source(data, settings, path.parent))
            create_files({path: text.encode()}, force)
            return path
    raise _to_command_error(errors[-1])


def propose_configs(table: Table, target: str, time: str | None) -> list[DatasetConfig]:
    """Return the preferred configuration, then fallbacks for data that it does not suit."""
    target = _find_column(table, target)
    build_config = partial(_build_config, table, target)
    if time:
        forecast = replace(build_config(time), is_forecast=True)
        series = infer_series_column(table, forecast.format_settings())
        config = build_config(time, SubjectKey(series) if series else None)
        return [replace(config, is_forecast=True), config]
    found, subject = inspect_unordered_rows(table, build_config().format_settings())
    if found is None:
        return [build_config(group=subject)]
    group = SubjectKey(found.series_column) if found.series_column else subject
    config = build_config(found.date_column, group)
    return [config, build_config(group=subject) if subject else replace(config, group="none")]


def _build_config(
    table: Table, target: str, time: str | None = None, group: SubjectKey | None = None
) -> DatasetConfig:
    values = _drop_missing(table.columns[target])
    levels = np.unique(values) if values.dtype == float else np.empty(0)
    has_few_levels = 2 <= len(levels) <= min(MAX_INTEGER_CLASSES, len(values) / 3)
    may_be_categorical = has_few_levels and not np.any(levels % 1)
    suggests_classes = len(levels) == 2 or bool(CLASS_COLUMN_PATTERN.search(target))
    dates = [name for name, column in table.columns.items() if column.dtype.kind == "M"]
    time_formula, time_columns = _build_time_formula(table, time) if time else (None, [])
    taken = (target, group and group.column, *time_columns)
    inputs = [name for name in table.columns if name not in taken]
    reasons = {name: _get_exclusion_reason(table, name, target, bool(time)) for name in inputs}
    for name in inputs if len(inputs) > 1 else ():
        if not reasons[name] and _is_near_copy(table, name, target, bool(time)):
            reasons[name] = "it is nearly a copy of the target"
    return DatasetConfig(
        target=_quote_column(target),
        time=time_formula,
        is_forecast=False,
        is_categorical=may_be_categorical and suggests_classes,
        may_be_categorical=may_be_categorical,
        excluded_columns={_quote_column(name): text for name, text in reasons.items() if text},
        unused_date_column=_quote_column(dates[0]) if dates and not time else None,
        group=group.format_formula(_quote_column(group.column)) if group else None,
    )


def _is_near_copy(table: Table, name: str, target: str, is_time_series: bool) -> bool:
    if "M" in (table.columns[name].dtype.kind, table.columns[target].dtype.kind):
        return False
    column, target_column = (
        FeatureColumn.from_values(Feature(key), table.columns[key], Column(key))
        for key in (name, target)
    )
    return is_near_copy(column, target_column, np.arange(len(table)) if is_time_series else None)


def _find_column(table: Table, name: str) -> str:
    if (column := match_name(name, table.columns)) is None:
        hint = format_suggestion(name, table.columns, "Its columns are")
        raise Refusal(f'{table.name} has no column "{name}"', hint, code="unknown-column")
    return column


def _quote_column(name: str) -> str:
    return f"`{name}`" if name in ("all", "none") else quote_name(name)


def _build_time_formula(table: Table, time: str) -> tuple[str, list[str]]:
    """Return the formula and its columns. It includes a time of day in the next column."""
    if time.endswith(")") and match_name(time, table.columns) is None:
        return time, []
    time = _find_column(table, time)
    dates, names = _drop_missing(table.columns[time]), list(table.columns)
    following = names[names.index(time) + 1 :][:1]
    if following and dates.dtype.kind == "M" and len(np.unique(dates)) < len(dates):
        sample = _drop_missing(table.columns[following[0]])[:1]
        if sample.dtype == object and any(map(TIME_OF_DAY_PATTERN.fullmatch, sample)):
            return f"date({_quote_column(time)}, {_quote_column(following[0])})", [time, *following]
    return _quote_column(time), [time]


def _get_exclusion_reason(table: Table, name: str, target: str, is_time_series: bool) -> str | None:
    """Return why the column `name` should not be an input, or None."""
    column, target_column = table.columns[name], table.columns[target]
    values = _drop_missing(column)
    if name in table.parse_errors:
        return table.parse_errors[name].message
    if column.dtype == object and MAX_INPUT_LEVELS < (count := len(set(values))) < len(values):
        return f"it has {count:,} distinct strings, such as {quote_cell(values[0])}"
    if is_time_series and 0 < len(values) < (1 - MAX_MISSING_FRACTION) * len(column):
        return f"it is missing in {1 - len(values) / len(column):.0%} of the rows"
    is_comparable = column.dtype.kind != "M" and column.dtype == target_column.dtype
    if is_comparable and np.array_equal(column, target_column, equal_nan=column.dtype == float):
        return "it duplicates the target"
    return None


def _drop_missing(column: Array) -> Array:
    return np.asarray(column[~is_missing(column)])


def _format_source(data: Path, settings: Sequence[str], spec_directory: Path) -> str:
    """Format ``file(...)``, with a path relative to `spec_directory` if that is short."""
    path, base = data.parent.resolve() / data.name, spec_directory.resolve()
    if path.drive == base.drive:
        relative = Path(os.path.relpath(path, base))
        if relative.parts.count("..") <= MAX_PARENT_STEPS and relative.parts[:1] != ("~",):
            path = relative
    return f"file({', '.join([format_gax(path.as_posix()), *settings])})"


def _to_command_error(error: SpecError) -> SpecError:
    """Remove the spans, which point into an unwritten spec, and mention the option --read."""
    read_hint = "\nWith gaexp new, pass a setting of file(...) as --read 'NAME = VALUE'."
    diagnostics = (
        replace(item, span=None, hint=item.hint + (read_hint if "file(...)" in item.hint else ""))
        for item in error.diagnostics
    )
    return SpecError(dict.fromkeys(diagnostics))  # some differed only in their spans
