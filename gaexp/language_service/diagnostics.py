"""Runs the checks of `gaexp check` during editing, with data files cached between calls."""

from collections.abc import Sequence
from contextlib import suppress

from gaexp.components.registry import Registry
from gaexp.diagnostics import Diagnostic, Source, Span
from gaexp.exceptions import SpecError
from gaexp.experiment.checker import check_spec
from gaexp.experiment.experiment import Experiment
from gaexp.experiment.spec_resolver import SpecResolver
from gaexp.experiment.task_factory import TableCache
from gaexp.language.lexer import split_statements
from gaexp.language.name_resolution import LimitExceededError
from gaexp.protocols.sources import Table, TableSource
from gaexp.serialization.records import get_children

_table_cache = TableCache()


def check_document(source: Source, registry: Registry, overrides: Sequence[str] = ()) -> Experiment:
    """Raise `SpecError` with every error."""
    return check_spec(source, registry, overrides, table_cache=_table_cache)


def get_diagnostics(
    source: Source, registry: Registry, overrides: Sequence[str] = ()
) -> list[Diagnostic]:
    """Return all errors and warnings in source order. A file of lets needs no task or trainer."""
    try:
        return check_document(source, registry, overrides).warnings
    except SpecError as error:
        file_span = Span(source, 0, 0)  # where a missing task or trainer is reported
        located = [diagnostic for diagnostic in error.diagnostics if diagnostic.span != file_span]
        is_incomplete = len(located) < len(error.diagnostics)
        return located if is_incomplete and _has_only_lets(source) else error.diagnostics


def _has_only_lets(source: Source) -> bool:
    keywords = {statement[0] for statement in split_statements(source.text)}
    return bool(keywords) and keywords <= {"let", "use"}


def read_dataset_table(source: Source, registry: Registry, label: str) -> Table | None:
    """Read the table of the dataset `label` if its source is valid, ignoring all other errors."""
    resolver = SpecResolver(source, registry)
    definition = resolver.document.definitions.get(label)
    if definition and definition.keyword.name == "dataset":
        with suppress(SpecError, LimitExceededError):
            for value in get_children(next(resolver.expand_definition(definition)).resolved.value):
                if isinstance(value, TableSource):
                    return _table_cache.read_table(value)
    return None
