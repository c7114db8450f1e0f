"""`write_report`, which selects the format by the suffix of the output path."""

import json
import os
from pathlib import Path

from gaexp.exceptions import Refusal
from gaexp.io.csv_writer import escape_formulas, format_cells, format_csv
from gaexp.report.renderers import render_html, render_latex, render_markdown
from gaexp.results.input_files import iter_input_files
from gaexp.results.results import Results
from gaexp.utils.formatting import format_suggestion
from gaexp.utils.output_files import reject_input_files, write_outputs
lazy from gaexp.report.contents import build_document  # imports Matplotlib

DOCUMENT_FORMATS = {
    ".html": (render_html, "svg"),
    ".md": (render_markdown, "svg"),
    ".tex": (render_latex, "pdf"),
}
"""Maps each suffix to its renderer and image format."""
SUFFIXES = (*DOCUMENT_FORMATS, ".csv")


def write_report(
    results: Results, path: str | os.PathLike[str], *, force: bool = False
) -> list[Path]:
    """Write `.html`, `.md`, `.tex` or `.csv`. Return `path`, followed by any image files.

    Only `force` replaces a file that gaexp did not write.
    """
    path = Path(path)
    _validate_arguments(results, path)
    is_csv = path.suffix.lower() == ".csv"
    files = {path: _render_csv(results)} if is_csv else _render_document(results, path)
    for image_path in files.keys() - {path}:
        reject_input_files(image_path, iter_input_files(results))
    write_outputs(files, force)
    return list(files)


def _validate_arguments(results: Results, path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        hint = format_suggestion(path.suffix, SUFFIXES, "Use one of")
        raise Refusal(f'"{path}" has no report format as its suffix', hint, code="invalid-argument")
    if not any(task.leaderboard.has_finished_trials for task in results.tasks):
        if results.stale_reason:
            hint = "Compute them with `gaexp run SPEC`, or report an earlier run with --run N."
            message = f"all trials are pending: {results.stale_reason}"
            raise Refusal(message, hint, code="stale-results")
        hint = "Run it first, with the same --set options: gaexp run SPEC"
        raise Refusal("no trial of the current spec has finished", hint, code="no-results")
    reject_input_files(path, iter_input_files(results))


def _render_document(results: Results, path: Path) -> dict[Path, bytes]:
    """Return the content of `path`, then that of each image that is not embedded in it."""
    render, image_format = DOCUMENT_FORMATS[path.suffix.lower()]
    document = build_document(results, image_format, path.stem)
    images = () if render is render_html else document.iter_images()
    image_files = {path.with_name(image.file_name): image.content for image in images}
    return {path: render(document).encode(), **image_files}


def _render_csv(results: Results) -> bytes:
    # A Pareto front exceeds the size limit of a spreadsheet cell. The JSON output has it.
    trials = results.trials.drop(columns="facts.front", errors="ignore")
    columns = {str(name): cells.map(_encode_cell).to_numpy() for name, cells in trials.items()}
    return format_csv({name: escape_formulas(format_cells(c)) for name, c in columns.items()})


def _encode_cell(value: object) -> object:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
