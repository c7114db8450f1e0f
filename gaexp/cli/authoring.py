"""The commands for writing specs: `open`, `new`, `fmt` and `lsp`."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, get_text_stream

import gaexp
from gaexp.cli import options
from gaexp.cli.streams import (
    print_stderr,
    print_stdout,
    write_stdout,
)
from gaexp.diagnostics import Diagnostic, Source
from gaexp.exceptions import Refusal, SpecError
from gaexp.utils.formatting import format_suggestion
lazy from gaexp.language.document import read_source
lazy from gaexp.language_service import format_source
lazy from gaexp.language_service.server import run_server
lazy from gaexp.scaffolding.spec_generator import generate_spec, preview_table
lazy from gaexp.scaffolding.templates import (
    copy_example,
    get_example_plugin,
    list_examples,
    write_plugin_package,
)
lazy from gaexp.tui.app import GaexpApp
lazy from gaexp.tui.project import Project
lazy from gaexp.utils.file_utils import overwrite_text

STDIN_PATH = Path("-")
GIL_SWITCH_INTERVAL_SECONDS = 0.001  # a keypress waits several intervals for any busy thread


def open_tui(
    path: Annotated[
        Path, Argument(metavar="SPEC | DIRECTORY", help="The path to open.", show_default=False)
    ] = Path(),
    overrides: options.Overrides = None,
    plugins: options.Plugins = None,
    store: options.StoreDirectory = None,
) -> None:
    """Edit, run, monitor and compare in the terminal UI."""
    project = Project.from_path(path, overrides or (), plugins or (), store)
    _require_terminal()
    sys.setswitchinterval(GIL_SWITCH_INTERVAL_SECONDS)
    app = GaexpApp(project)
    if exit_message := app.run():
        print_stderr(exit_message)
    raise Exit(app.return_code or 0)


def _require_terminal() -> None:
    hint = "`gaexp run SPEC` needs none, and `gaexp --help` lists the other commands."
    # The TUI reads stdin and draws on stderr.
    if not all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr)):
        raise Refusal("the terminal UI needs a terminal", hint, code="unsupported-terminal")
    if not sys.stderr.encoding.lower().startswith("utf"):
        message = f"the terminal UI needs a UTF-8 terminal, and this is {sys.stderr.encoding}"
        hint = f"Select a UTF-8 locale, as with LANG=C.UTF-8. {hint}"
        raise Refusal(message, hint, code="unsupported-terminal")


def create_spec(
    source: Annotated[
        str | None, Argument(metavar="DATA-or-EXAMPLE", help="A data file, or an example's name.")
    ] = None,
    target: Annotated[str | None, Option(metavar="COLUMN", help="The column to predict.")] = None,
    time: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The time column, or date(year, month), for forecasting."),
    ] = None,
    read: Annotated[
        list[str] | None,
        Option(metavar="SETTING", help="A setting of file(...), as in 'missing = -999'."),
    ] = None,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="SPEC", help="The file to write.")
    ] = None,
    plugin_package: Annotated[
        Path | None, Option(metavar="DIR", help="Create a plugin package instead.")
    ] = None,
    force: options.Force = False,
) -> None:
    """Generate a spec for a data file, or copy an example. Without arguments, list the examples."""
    has_data_options = target is not None or time is not None or bool(read)
    if plugin_package:
        if source or has_data_options or output:
            message = "--plugin-package takes no other arguments"
            raise Refusal(message, "Pass only the directory.", code="invalid-argument")
        print_stdout(*write_plugin_package(plugin_package, force), sep="\n")
        commands = 'pip install -e ".[test]" && pytest && gaexp run example.gax'
        print_stdout(f"Next: cd {shlex.quote(str(plugin_package))} && {commands}")
    elif source:
        options_text = ""
        if has_data_options or _is_data_file(source):
            spec = _generate_from_data(Path(source), target, time, output, read or [], force)
        else:
            spec = copy_example(source, output, force)
            if plugin := get_example_plugin(source):
                options_text = f" --plugin {shlex.quote(str(spec.parent / plugin))}"
        print_stdout(spec.read_text())
        print_stdout(f"Wrote {spec}. Next: gaexp run {shlex.quote(str(spec))}{options_text}")
    elif has_data_options or output:
        hint = "Use: gaexp new DATA --target COLUMN"
        raise Refusal("no data file is named", hint, code="invalid-argument")
    else:
        print_stdout("For your own data: gaexp new DATA --target COLUMN [--time COLUMN]")
        print_stdout("For an example: gaexp new NAME\n")
        for name, title in list_examples().items():
            print_stdout(f"  {name:12}{title}")


def _is_data_file(source: str) -> bool:
    is_file_name = Path(source).is_file() or bool(Path(source).suffix)
    return is_file_name and source.removesuffix(".gax") not in list_examples()


def _generate_from_data(
    path: Path,
    target: str | None,
    time: str | None,
    output: Path | None,
    settings: list[str],
    force: bool,
) -> Path:
    if target is None:
        hint = format_suggestion(
            "", preview_table(path, settings).columns, "Add --target with one of"
        )
        raise Refusal("no target column is named", hint, code="invalid-argument")
    return generate_spec(path, target, time, output, settings, force)


def format_specs(
    paths: Annotated[
        list[Path] | None,
        Argument(help="Specs, directories, or - for stdin. Default: the current directory."),
    ] = None,
    check: Annotated[
        bool, Option("--check", help="Change nothing; exit with 1 if a spec would change.")
    ] = False,
) -> None:
    """Format specs in the standard style. A spec with a syntax error is not changed."""
    diagnostics, has_changes = list[Diagnostic](), False
    for path in _iter_spec_paths(paths or [Path()]):
        try:
            if _format_file(path, check):
                has_changes = True
                print_stderr(f"{'would format' if check else 'formatted'} {path}")
        except SpecError as error:
            diagnostics += error.diagnostics
    if diagnostics:
        raise SpecError(diagnostics)
    if check and has_changes:
        raise Exit(options.EXIT_FAILURE)


def _iter_spec_paths(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.is_dir():
            yield path
            continue
        for spec in sorted(path.rglob("*.gax")):
            is_hidden = any(part.startswith(".") for part in spec.relative_to(path).parts)
            if spec.is_file() and not is_hidden:
                yield spec


def _format_file(path: Path, is_dry_run: bool) -> bool:
    """Return whether there is a change to report."""
    source = _read_stdin() if path == STDIN_PATH else read_source(path)
    text = format_source(source)
    if path == STDIN_PATH and not is_dry_run:
        write_stdout(text.encode())
        return False
    if text != source.text and not is_dry_run:
        overwrite_text(path, text)
    return text != source.text


def _read_stdin() -> Source:
    try:
        return Source("<stdin>", get_text_stream("stdin", "utf-8-sig").read(), Path())
    except UnicodeDecodeError:
        hint = "Pass the path of the spec."
        raise Refusal("standard input is not UTF-8", hint, code="invalid-encoding") from None


def start_language_server(
    plugins: options.Plugins = None,
    stdio: Annotated[bool, Option("--stdio", hidden=True)] = True,  # some editors pass it
) -> None:
    """Start the language server for editors, on stdin and stdout."""
    if find_spec("pygls") is None:
        hint = 'Install it: pip install "gaexp[lsp]"'
        raise Refusal("the language server needs pygls", hint, code="missing-dependency")
    with redirect_stdout(sys.stderr):
        registry = gaexp.load_registry(plugins or ())
    run_server(registry)
