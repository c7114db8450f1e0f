"""The `gaexp` command. Its modules import the engine lazily, so that `--help` loads no NumPy."""

import gc
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, NoReturn
lazy from importlib import metadata

import typer

from gaexp.cli import authoring, catalog, experiments, history, models, options
from gaexp.cli.streams import StdoutError, configure_streams, print_stderr, print_stdout
from gaexp.exceptions import Refusal, SpecError
from gaexp.utils.formatting import format_suggestion
from gaexp.utils.memory import adapt_to_address_space_limit, describe_memory_error

DEFAULT_COMMAND = "open"
COMMANDS: dict[str, Callable[..., None]] = {
    # The main workflow, in order of use.
    DEFAULT_COMMAND: authoring.open_tui,
    "new": authoring.create_spec,
    "check": experiments.check_spec,
    "run": experiments.run_spec,
    "show": experiments.show_results,
    "report": experiments.write_report,
    "export": models.export_model,
    "predict": models.predict_table,
    # The others, alphabetically.
    "describe": catalog.describe_name,
    "fmt": authoring.format_specs,
    "gc": history.collect_garbage,
    "list": catalog.list_components,
    "lsp": authoring.start_language_server,
    "runs": history.list_runs,
}
ROOT_OPTIONS = ("-h", "--help", "--version", "--install-completion", "--show-completion")
GC_THRESHOLD = 20_000  # imports, and each repaint of the TUI, allocate thousands of objects


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print_stdout(f"gaexp {metadata.version('gaexp')}")
        raise typer.Exit


def _handle_root_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Compare genetic algorithms and small neural networks on your own data.

    Without a command, `gaexp`, `gaexp SPEC` and `gaexp DIRECTORY` open the terminal UI.
    """


def create_app() -> typer.Typer:
    app = typer.Typer(
        callback=_handle_root_options,
        subcommand_metavar="[SPEC | DIRECTORY | COMMAND [ARGS]...]",
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name, function in COMMANDS.items():
        app.command(name)(function)
    return app


def insert_default_command(arguments: list[str]) -> list[str]:
    """Return `arguments`, preceded by `DEFAULT_COMMAND` if they name no command."""
    first = arguments[0] if arguments else "."
    if first in COMMANDS or first.startswith(ROOT_OPTIONS):
        return arguments
    is_bare_name = Path(first).stem == first and not first.startswith("-")
    if is_bare_name and not os.path.lexists(first):
        hint = format_suggestion(first, [*COMMANDS, *sorted(p.name for p in Path().glob("*.gax"))])
        message = f'there is no command, spec or directory "{first}"'
        raise Refusal(message, hint, code="invalid-argument")
    return [DEFAULT_COMMAND, *arguments]


def main() -> None:
    # Trials run in parallel, so BLAS threads would oversubscribe the cores. Set before NumPy loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(GC_THRESHOLD)
    configure_streams()
    try:
        try:
            adapt_to_address_space_limit()
            create_app()(insert_default_command(sys.argv[1:]), prog_name="gaexp")
        finally:
            gc.freeze()  # otherwise interpreter shutdown traverses every imported object
            sys.stdout.flush()
    except SpecError as error:
        _exit_with_error(error)
    except StdoutError as error:
        if isinstance(error.__cause__, BrokenPipeError):  # as in `gaexp show | head`
            sys.exit(options.EXIT_BROKEN_PIPE)
        _exit_with_error(Refusal(str(error), code="unwritable-file"))
    except Exception as error:
        if memory_error := describe_memory_error(error):
            _exit_with_error(memory_error)
        raise


def _exit_with_error(error: SpecError) -> NoReturn:
    print_stderr(error)
    sys.exit(options.EXIT_INVALID_INPUT)
