"""Export of a selected model to a file, in the format that the file's suffix specifies."""

import os
from dataclasses import replace
from pathlib import Path

from gaexp.components.registry import Registry
from gaexp.exceptions import Refusal, SpecError
from gaexp.inference.pipeline import Pipeline
from gaexp.model_export import model_file
from gaexp.protocols.outputs import Exporter
from gaexp.results.input_files import iter_input_files
from gaexp.results.results import Results
from gaexp.utils.formatting import format_suggestion
from gaexp.utils.output_files import reject_input_files, reject_user_files, write_outputs


def export(
    results: Results,
    path: str | os.PathLike[str],
    arm: str | None = None,
    task: str | None = None,
    *,
    force: bool = False,
) -> Pipeline:
    """Write ``results.model(arm, task)`` to `path` atomically, and return it.

    Only `force` replaces a file that gaexp did not write.
    """
    path, suffixes = Path(path), list_export_suffixes(results.registry)
    if (suffix := path.suffix.lower()) not in suffixes:
        message = f'the suffix of "{path.name}" is not that of a model format'
        raise Refusal(
            message, format_suggestion(suffix, suffixes, "Use"), code="unsupported-export"
        )
    reject_input_files(path, iter_input_files(results))
    reject_user_files([path], force)  # before a refit, which may be slow
    pipeline = results.model(arm, task)
    if suffix == model_file.SUFFIX:
        content = model_file.serialize_model(pipeline)
    else:
        content = _run_exporter(pipeline, suffix, results.registry)
    write_outputs({path: content}, force)
    return pipeline


def list_export_suffixes(registry: Registry) -> list[str]:
    suffixes = (exporter.tags["suffix"] for exporter in _list_exporters(registry))
    return list(dict.fromkeys([model_file.SUFFIX, *suffixes]))


def _list_exporters(registry: Registry) -> list[Exporter]:
    return [Exporter.of(component.target) for component in registry.list_components(Exporter.kind)]


def _run_exporter(pipeline: Pipeline, suffix: str, registry: Registry) -> bytes:
    """Return the output of the first exporter for `suffix` that supports `pipeline`."""
    errors = []
    for exporter in _list_exporters(registry):
        if exporter.tags["suffix"] == suffix:
            try:
                content = exporter(pipeline=pipeline)
                return content.encode() if isinstance(content, str) else content
            except Refusal as error:
                hint = f"{error.hint}\nSelected: {pipeline.about[0]}. --trainer selects another."
                errors += [replace(d, span=None, hint=hint.strip()) for d in error.diagnostics]
    raise SpecError(errors)
