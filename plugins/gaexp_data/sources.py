"""Sources: table files, the Proben1, FANN and points formats, and synthetic samples."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Le

import gaexp
from gaexp import Array, Block, Floats, Fold, Formula, Integers, Refusal, Table

SourcePath = Annotated[Path, "Relative to the spec"]
PositiveInt = Annotated[int, Ge(1)]
PROBEN1_COLUMN_KEYS = ("bool_in", "real_in", "bool_out", "real_out")
PROBEN1_ROW_KEYS = ("training_examples", "validation_examples", "test_examples")
SAMPLE_TARGET = "value"
MIN_SAMPLE_TEST_ROWS, MAX_SAMPLE_COLUMNS = 1000, 10_000
SAMPLE_COPY_COUNT = 6  # in memory: the table, and the raw and scaled rows derived from it


@gaexp.component(
    "source",
    omit_defaults=(
        *("first_row", "exclude_rows", "detect_totals"),
        *("pad_rows", "quoting", "century_start"),
    ),
)
def file(
    like: gaexp.TableFormat | None = None,
    read_passed: Callable[..., Table] | None = None,
    *,
    path: SourcePath,
    sheet: Annotated[str | PositiveInt | None, "A workbook sheet, by name or number from 1"] = None,
    delimiter: Annotated[
        str | None, 'The cell separator: "\\t" is a tab, " " any run of whitespace'
    ] = None,
    decimal: Annotated[Literal[".", ","] | None, "The decimal separator"] = None,
    header: Annotated[
        PositiveInt | Sequence[str] | None,
        "The line number of the header, or the column names of a file without one",
    ] = None,
    first_row: Annotated[PositiveInt | None, "The line number of the first data row"] = None,
    exclude_rows: Annotated[Sequence[PositiveInt], "The numbers of lines that are not data"] = (),
    detect_totals: Annotated[bool, "Skip rows of totals, means and possible points"] = True,
    pad_rows: Annotated[bool, "Fill a row that has too few cells with empty ones"] = False,
    quoting: Annotated[
        bool | None, "Whether quotes enclose cells; false makes them ordinary characters"
    ] = None,
    missing: Annotated[
        Sequence[str | float] | None, "Additional missing-value codes (na_values), such as -999"
    ] = None,
    real: Annotated[Sequence[float], "Numbers that resemble such codes but are valid data"] = (),
    date_format: Annotated[str | None, 'A strptime format, such as "%d/%m/%Y"'] = None,
    century_start: Annotated[
        int | None, Ge(1000), Le(9000), "The earliest year that a two-digit year can mean"
    ] = None,
    encoding: Annotated[str | None, "Required unless UTF-8, UTF-16 or Windows-1252"] = None,
    text: Annotated[Sequence[str], "Columns to read as strings, such as codes like 007"] = (),
) -> Table:
    """A table in a text or ARFF file (also gzipped), a workbook (xlsx, xls, ods) or Parquet.

    The settings after `path` are inferred from the file. If it is ambiguous, the error names the
    setting that resolves it.
    """
    read = read_passed or partial(gaexp.read_table, path)
    return read(
        sheet=sheet,
        delimiter=delimiter,
        decimal=decimal,
        header=header,
        first_row=first_row,
        exclude_rows=exclude_rows,
        detect_totals=detect_totals,
        pad_rows=pad_rows,
        quoting=quoting,
        missing=missing,
        real=real,
        date_format=date_format,
        century_start=century_start,
        encoding=encoding,
        text=text,
        like=like,
    )


class TokenReader:
    """Consumes the whitespace-separated tokens of a file, and tracks their line numbers."""

    def __init__(self, path: Path) -> None:
        text = re.sub(r"#.*", "", gaexp.read_text(path)).replace("=", " ")
        lines = [line.split() for line in text.split("\n")]
        self.name, self.tokens = path.name, [*line for line in lines]
        self.line_numbers = np.repeat(np.arange(1, len(lines) + 1), list(map(len, lines)))

    def read_count(self, description: str, key: str | None = None) -> int:
        """Read a non-negative integer, preceded by `key` if that is given."""
        length = 2 if key else 1
        *keys, token = self.tokens[:length] or [""]
        if keys != [key] * bool(key) or not re.fullmatch("[0-9]{1,9}", token):
            expected = f"{key}=NUMBER" if key else f"the number of {description}"
            raise self._create_error(0, f"should have {expected}", "Check the file format.")
        self.tokens, self.line_numbers = self.tokens[length:], self.line_numbers[length:]
        return int(token)

    def read_rows(self, row_count: int, width: int) -> tuple[Floats, Integers]:
        """Read all remaining tokens as a matrix, with the first line number of each row."""
        if len(self.tokens) != row_count * width or not self.tokens:
            raise Refusal(
                f"{self.name} declares {gaexp.format_count(row_count, 'row')} of {width:,} numbers,"
                f" {row_count * width:,} in total, but contains {len(self.tokens):,}",
                "Correct the counts in its header, or look for a missing number.",
                code="invalid-file-format",
            )
        numbers = np.fromiter(map(_parse_float, self.tokens), float, len(self.tokens))
        for index in np.flatnonzero(~np.isfinite(numbers))[:1]:
            problem = f'has "{self.tokens[index][:40]}", which is not a finite number'
            raise self._create_error(
                index, problem, "Use decimal points, and spaces as delimiters."
            )
        return numbers.reshape(row_count, width), self.line_numbers[::width]

    def _create_error(self, index: int, problem: str, hint: str) -> Refusal:
        location = f"line {self.line_numbers[index]}" if index < len(self.tokens) else "the end"
        return Refusal(f"{location} of {self.name} {problem}", hint, code="invalid-file-format")


def _parse_float(token: str) -> float:
    try:
        return float(token)
    except ValueError:
        return np.nan


@gaexp.component("source")
def points(*, path: SourcePath) -> Table:
    """Scattered data: the dimension n, the point count, then n coordinates and a value per point.

    The inputs are x1 to xn, and the target is y.
    """
    reader = TokenReader(path)
    input_count, row_count = reader.read_count("dimensions"), reader.read_count("points")
    rows, line_numbers = reader.read_rows(row_count, input_count + 1)
    return _build_table(path, rows, line_numbers, input_count, allows_classes=False)


@gaexp.component("source")
def proben1(*, path: SourcePath) -> Table:
    """A .dt file of Prechelt's Proben1 benchmarks, with its predefined split and scaling."""
    reader = TokenReader(path)
    column_counts = [reader.read_count("columns", key) for key in PROBEN1_COLUMN_KEYS]
    split_sizes = [reader.read_count("rows", key) for key in PROBEN1_ROW_KEYS]
    rows, line_numbers = reader.read_rows(sum(split_sizes), sum(column_counts))
    fold = Fold(*np.split(np.arange(len(rows)), np.cumsum(split_sizes)[:2]))
    input_count, allows_classes = sum(column_counts[:2]), not column_counts[3]
    return _build_table(path, rows, line_numbers, input_count, allows_classes, fold, is_scaled=True)


@gaexp.component("source")
def fann(
    *, path: SourcePath, test: Annotated[Path | None, "A second file, with the test rows"] = None
) -> Table:
    """FANN's training data format. A binary or one-hot output becomes a class label."""
    rows, line_numbers, input_count = _read_fann_rows(path)
    fold = None
    if test is not None:
        test_rows, test_lines, test_input_count = _read_fann_rows(test)
        if (test_input_count, test_rows.shape[1]) != (input_count, rows.shape[1]):
            message = f"{test.name} and {path.name} have different numbers of inputs or outputs"
            hint = "Use the training and test files of the same problem."
            raise Refusal(message, hint, at="test", code="invalid-file-format")
        fold = Fold(np.arange(len(rows)), np.arange(0), len(rows) + np.arange(len(test_rows)))
        rows, line_numbers = np.vstack([rows, test_rows]), np.append(line_numbers, test_lines)
    return _build_table(path, rows, line_numbers, input_count, allows_classes=True, fold=fold)


def _read_fann_rows(path: Path) -> tuple[Floats, Integers, int]:
    reader = TokenReader(path)
    row_count, input_count, output_count = map(reader.read_count, ("rows", "inputs", "outputs"))
    return *reader.read_rows(row_count, input_count + output_count), input_count


def _build_table(
    path: Path,
    rows: Floats,
    line_numbers: Integers,
    input_count: int,
    allows_classes: bool,
    fold: Fold | None = None,
    is_scaled: bool = False,
) -> Table:
    """With `allows_classes`, a binary or one-hot output is decoded to class labels."""
    x, y = rows[:, :input_count].T.copy(), rows[:, input_count:].T.copy()
    if not len(x) or not len(y):
        message = f"{path.name} declares no inputs or no outputs"
        raise Refusal(message, "Correct the counts in its header.", code="invalid-file-format")
    labels = _decode_class_labels(y) if allows_classes else None
    outputs: list[Array] = list(y) if labels is None else [labels]
    inputs = {f"x{n}": column for n, column in enumerate(x, 1)}
    targets = {f"y{n}" if outputs[1:] else "y": column for n, column in enumerate(outputs, 1)}
    columns = inputs | targets
    return Table(path.name, columns, line_numbers, (), list(inputs), list(targets), fold, is_scaled)


def _decode_class_labels(outputs: Floats) -> Array | None:
    """Return the number of each row's active output, or the value of a single binary output."""
    if len(np.unique(outputs)) != 2:
        return None
    if len(outputs) == 1:
        return np.char.mod("%g", outputs[0]).astype(object)
    is_active = outputs == outputs.max()
    if not np.all(is_active.sum(axis=0) == 1):
        return None
    # Zero-padded, so that the labels sort in the order of the outputs.
    return np.char.mod(f"%0{len(str(len(outputs)))}d", is_active.argmax(axis=0) + 1).astype(object)


@gaexp.component("source")
def sample(
    rng: np.random.Generator,
    *,
    variables: Annotated[dict[str, gaexp.Variable], "The inputs; a vector x gives x1, x2, ..."],
    value: Annotated[Formula, "The true function"],
    rows: Annotated[int, Ge(1), "The number of noisy training rows"] = 100,
    noise_variance: Annotated[float, Ge(0), "Of the Gaussian noise on the training rows"] = 0.25,
    test_rows: Annotated[
        int | None, Ge(1), f"By default equal to rows, and at least {MIN_SAMPLE_TEST_ROWS}"
    ] = None,
) -> Table:
    """Synthetic data: random points with noisy values of a formula, resampled for each repeat.

    The test rows are separate points without noise, so test errors are against the true function.
    """
    blocks = [variable.create_block(name) for name, variable in variables.items()]
    if sum(block.size for block in blocks) > MAX_SAMPLE_COLUMNS:
        message = f"these variables exceed the limit of {MAX_SAMPLE_COLUMNS:,} columns"
        raise Refusal(message, "Use smaller sizes.", at="variables", code="limit-exceeded")
    names = [*_list_column_names(block) for block in blocks]
    if not names or len({*names, SAMPLE_TARGET}) <= len(names):
        message = "these variables do not give distinct column names"
        hint = f'Define at least one, with unique names other than "{SAMPLE_TARGET}", the target.'
        raise Refusal(message, hint, at="variables", code="invalid-value")
    row_count = rows + (test_rows or max(rows, MIN_SAMPLE_TEST_ROWS))
    byte_count = SAMPLE_COPY_COUNT * 8 * row_count * (len(names) + 1)
    gaexp.require_memory(byte_count, "this sample", "Use fewer rows.", at="rows")
    inputs = {block.name: _draw_block(block, row_count, rng) for block in blocks}
    y = _evaluate_formula(value, inputs, rng).copy()
    # Each column is contiguous in memory, as in a table from a file.
    columns = [*values.reshape(row_count, -1).T.copy() for values in inputs.values()]
    y[:rows] += rng.normal(0, np.sqrt(noise_variance), rows)
    return Table(
        "the sample",
        dict(zip(names, columns, strict=True)) | {SAMPLE_TARGET: y},
        np.arange(1, row_count + 1),
        [f"noise of variance {noise_variance:g} on the training rows; new rows in each repeat"],
        inputs=names,
        targets=[SAMPLE_TARGET],
        fold=Fold(np.arange(rows), np.arange(0), np.arange(rows, row_count)),
        oracle=partial(_evaluate_oracle, value, blocks, rng),
    )


def _list_column_names(block: Block) -> list[str]:
    return [f"{block.name}{n + 1}" for n in range(block.size)] if block.is_vector else [block.name]


def _draw_block(block: Block, row_count: int, rng: np.random.Generator) -> Array:
    dtype = object if any(isinstance(label, str) for label in block.labels) else float
    return block.decode_values(block.draw(row_count, rng)).astype(dtype, copy=False)


def _evaluate_oracle(
    formula: Formula, blocks: list[Block], rng: np.random.Generator, columns: Mapping[str, Array]
) -> Floats:
    for name in (*_list_column_names(block) for block in blocks):
        if name not in columns:
            message = f"the true function depends on {name}"
            raise Refusal(message, "Keep every variable as an input.", code="incompatible-task")
    inputs = {
        block.name: np.column_stack([columns[name] for name in _list_column_names(block)])
        if block.is_vector
        else columns[block.name]
        for block in blocks
    }
    return _evaluate_formula(formula, inputs, rng)


def _evaluate_formula(
    formula: Formula, inputs: Mapping[str, Array], rng: np.random.Generator
) -> Floats:
    row_count = len(next(iter(inputs.values())))
    values = formula(gaexp.Scope(inputs, row_count, "variable", rng=rng))
    if values.ndim != 1 or values.dtype != float:
        message = "value must evaluate to one number per point"
        raise Refusal(message, "Use sum or an index.", at=formula.span, code="invalid-formula")
    return values
