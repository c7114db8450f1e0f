"""The commands on trained models: `export` and `predict`."""

import codecs
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import gaexp
from gaexp.cli import options
from gaexp.cli.streams import (
    print_stderr,
    print_stdout,
    write_stdout,
)
from gaexp.exceptions import Refusal
lazy from gaexp.model_export.model_file import load_model_and_table
lazy from gaexp.model_export.predict import format_predictions
lazy from gaexp.results.input_files import iter_input_files, iter_plugin_files
lazy from gaexp.utils.output_files import reject_input_files, reject_user_files, write_outputs

CSV_SUFFIXES = ("", ".csv", ".txt")

TaskName = Annotated[
    str | None, Option("--task", metavar="NAME", help="The dataset, if there are several.")
]
TrainerName = Annotated[
    str | None,
    Option("--trainer", metavar="NAME", help="A trainer or arm. Default: the best on validation."),
]


def export_model(
    spec: options.Spec,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="A .gaxm, .onnx or .txt file.")
    ],
    task: TaskName = None,
    trainer: TrainerName = None,
    overrides: options.Overrides = None,
    plugins: options.Plugins = None,
    store: options.StoreDirectory = None,
    run: options.RunNumber = None,
    force: options.Force = False,
) -> None:
    """Write a trained model to a file, and print how it was selected."""
    results = options.load_results(spec, overrides, plugins, store, run)
    pipeline = gaexp.export(results, output, trainer, task, force=force)
    print_stdout(f"Wrote {output}", *pipeline.about, sep="\n  ")


def predict_table(
    model: Annotated[
        Path, Argument(metavar="MODEL-or-SPEC", help="A .gaxm file, or a spec that has run.")
    ],
    data: Annotated[Path, Argument(metavar="DATA", help="A table with the input columns.")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="A .csv file. Default: stdout.")
    ] = None,
    interval: Annotated[
        str, Option(metavar="LEVEL", help="The coverage of the prediction interval (low, high).")
    ] = "90%",
    ignore_where: Annotated[
        bool, Option("--ignore-where", help="Also predict the rows that `where` filters out.")
    ] = False,
    task: TaskName = None,
    trainer: TrainerName = None,
    overrides: options.Overrides = None,
    plugins: options.Plugins = None,
    store: options.StoreDirectory = None,
    run: options.RunNumber = None,
    force: options.Force = False,
) -> None:
    """Write every row of a table with its prediction, as CSV."""
    level, input_paths = _parse_level(interval), [model, data]
    if output and output.suffix.lower() not in CSV_SUFFIXES:
        message = f'predictions are written as CSV, but "{output.name}" has another suffix'
        hint = f"Name it {output.stem}.csv, which any spreadsheet opens."
        raise Refusal(message, hint, code="invalid-argument")
    with redirect_stdout(sys.stderr):  # a plugin's output must not mix with the rows
        if model.suffix.lower() == ".gax":
            results = options.load_results(model, overrides, plugins, store, run)
            input_paths += iter_input_files(results)
            pipeline = results.model(trainer, task)
            table = pipeline.input_schema.read_file(data)
        elif task or trainer or overrides or store or run is not None:
            message = "--task, --trainer, --set, --store and --run choose among a spec's models"
            hint = "Pass the spec instead of the model file, or omit them."
            raise Refusal(message, hint, code="invalid-argument")
        else:
            pipeline, table = load_model_and_table(model, data, plugins or ())
            if plugins and output:
                input_paths += iter_plugin_files(gaexp.load_registry(plugins))
        if output:
            reject_input_files(output, input_paths)
            reject_user_files([output], force)
        predictions = format_predictions(pipeline, table, level, ignore_where)
    _write_csv(predictions.content, output, force)
    print_stderr(*pipeline.about, sep="\n  ")
    print_stderr(*predictions.notes, sep="\n  ")


def _parse_level(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        message = f'--interval must be a fraction or a percentage, not "{text}"'
        raise Refusal(message, "Write 0.9 or 90%.", code="invalid-argument") from None


def _write_csv(content: bytes, output: Path | None, force: bool) -> None:
    if output:  # without a byte order mark, Excel decodes UTF-8 with the legacy code page
        write_outputs({output: content if content.isascii() else codecs.BOM_UTF8 + content}, force)
    else:
        write_stdout(content)
