"""Finds the files that results were computed from, so that no output replaces one."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gaexp.components.registry import Registry
from gaexp.diagnostics import Source, Span
from gaexp.exceptions import Refusal
from gaexp.execution.planning import list_source_files
from gaexp.language.document import read_source, resolve_path
from gaexp.language.lexer import tokenize
from gaexp.language.parser import parse_string
from gaexp.results.results import Results
from gaexp.utils.file_tracking import OUTPUT, get_import_digests


def iter_input_files(results: Results) -> Iterator[Path]:
    """Yield the spec, its imports and data, the plugins, and the files that those read.

    The spec need not be valid, and its data need not be that of `results`.
    """
    plan = results.plan
    yield from iter_plugin_files(results.registry)
    if source := results.experiment.source if results.experiment else results.source:
        directory = source.directory.resolve()
        for digests in (plan.file_digests, *results.store.get_file_digests().values()):
            yield from (directory / path for path, digest in digests.items() if digest != OUTPUT)
        recorded = Source(source.name, plan.spec_text, source.directory)
        overrides = [Source("--set", text, Path.cwd()) for text in plan.overrides]
        yield from _iter_spec_files(source.path, [recorded, *overrides])


def iter_plugin_files(registry: Registry) -> Iterator[Path]:
    """Yield the source files of the plugins, and the files that they read on import."""
    sources = [*registry.plugin_files, *list_source_files(registry.providers, registry)]
    yield from (*sources, *map(Path, get_import_digests(sources)))


def _iter_spec_files(spec_path: Path, recorded: list[Source]) -> Iterator[Path]:
    """Yield each string as a path: those of `recorded`, of `spec_path`, and of their imports."""
    sources, paths, visited = [*recorded], [spec_path], set[Path]()
    while sources or paths:
        if sources:
            source = sources.pop()
            strings = (parse_string(t) for t in tokenize(source.text) if t.type == "TEXT")
            paths += (resolve_path(Span(source, 0, 0), text) for text in strings)
            continue
        yield (path := paths.pop())
        with suppress(Refusal, OSError, ValueError):
            is_spec = path == spec_path or path.suffix.lower() == ".gax"
            if is_spec and path.is_file() and path.resolve() not in visited:
                visited.add(path.resolve())
                sources.append(read_source(path))
