"""Builds a task, reading its table and checking its formulas against its columns or variables."""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeGuard

import numpy as np

from gaexp.exceptions import DiagnosticCollector, Refusal, SpecError
from gaexp.experiment.spec_resolver import ResolvedValue, SpecResolver
from gaexp.expressions.nodes import Column, Constant, Formula
from gaexp.expressions.scope import Scope
from gaexp.language import ast
from gaexp.language.lexer import quote_name
from gaexp.preprocessing.feature_spec import check_columns, check_formulas
from gaexp.protocols.search import ProblemKind
from gaexp.protocols.sources import DatasetKind, Table, TableSource
from gaexp.serialization.records import get_children, walk_values
from gaexp.tasks.base import Task
from gaexp.tasks.dataset import DatasetTask
from gaexp.tasks.problem import ProblemTask

MAX_CACHED_TABLES = 8


class TableCache:
    """An editor reuses one across checks. A run creates its own, so it trusts no timestamp."""

    def __init__(self) -> None:
        # `signatures` is part of the cache key only, so that a modified file is read again.
        self._load = lru_cache(MAX_CACHED_TABLES)(
            lambda source, seed, signatures: source.load_table(seed)
        )

    def read_table(self, source: TableSource, seed: int = 0) -> Table:
        """Return the table of the first repeat. `seed` affects only a random source."""
        paths = (value for value in walk_values(source) if isinstance(value, Path))
        is_random = "rng" in source.component.injected_parameters
        table: Table = self._load(source, seed if is_random else 0, tuple(map(_stat_file, paths)))
        return table


def _stat_file(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError, ValueError:
        return None  # the source reports why the file is unreadable
    return status.st_mtime_ns, status.st_size


def build_task(
    resolved: ResolvedValue, resolver: SpecResolver, read_table: Callable[[TableSource], Table]
) -> Task | None:
    """Raise `SpecError`, or return None if the task's errors are already reported."""
    part: DatasetKind | ProblemKind | None = resolved.value
    if part is None:
        return None
    collector, definitions = DiagnosticCollector(), resolver.document.definitions
    referenced = [definitions[name] for name in resolved.referenced_names]
    if isinstance(part, ProblemKind):
        if names := resolved.variable_names:
            _check_shadowing(referenced, names, "variable", collector)
            check_columns(part, Scope(dict.fromkeys(names, np.empty(0)), 0, "variable"), collector)
        collector.raise_errors()
        return None if part.origin.has_errors else ProblemTask(part, resolver.registry)
    sources = [value for value in part.settings.values() if isinstance(value, TableSource)]
    if any(source.origin.has_errors for source in sources):
        return None  # with defaults for its invalid settings, the source may give other columns
    for table in map(read_table, sources):
        _check_shadowing(referenced, table.columns, "column", collector)
        settings = [value for value in get_children(part) if value not in sources]
        _check_quoted_columns(settings, table.columns, collector)
    if part.origin.has_errors or collector.has_errors:
        with suppress(SpecError):  # defaults replace invalid settings, so check only the columns
            check_formulas(part.build_spec(read_table), collector)
        collector.raise_errors()
        return None
    spec = part.build_spec(read_table)
    try:
        return DatasetTask(spec, resolver.registry)
    except Refusal as error:
        raise part.attach_span(error) from None


def _check_shadowing(
    lets: list[ast.Definition], names: Collection[str], noun: str, collector: DiagnosticCollector
) -> None:
    """Report the `lets` that have one of `names`, which are columns or variables."""
    for let in lets:
        is_valid_let = let.keyword.name == "let" and not isinstance(let.value, ast.ErrorNode)
        if is_valid_let and let.name.name in names:
            message = f'the let "{let.name.name}" has the name of a {noun}'
            hint = "A formula could refer to either. Rename the let."
            collector.add_error(message, let.name.span, hint, code="ambiguous-name")


def _check_quoted_columns(
    value: object, columns: Collection[str], collector: DiagnosticCollector
) -> None:
    """Report column names in quotes. Next to a column, as in `kind == "Q"`, a string is valid."""
    if isinstance(value, Formula) and not any(isinstance(n, Column) for n in value.iter_nodes()):
        for node in filter(_is_string, value.iter_nodes()):
            if node is value or node.value in columns:
                message = f"{node} is a string, but a column is expected"
                hint = f"Write a column without quotes: {quote_name(str(node.value) or 'name')}"
                collector.add_error(message, node.span, hint, code="invalid-type")
        return
    for child in get_children(value):
        if not (isinstance(value, Formula | tuple) and _is_string(child)):
            _check_quoted_columns(child, columns, collector)


def _is_string(value: object) -> TypeGuard[Constant]:
    return isinstance(value, Constant) and isinstance(value.value, str)
