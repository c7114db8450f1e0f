"""Tables, and the kinds that define a dataset: sources, splitters, scalers, column selectors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, TypedDict, get_args

from gaexp.components.component import Part
from gaexp.diagnostics import Diagnostic
from gaexp.expressions.nodes import Formula
from gaexp.protocols.data import Model
from gaexp.protocols.training import RandomStreams
from gaexp.serialization.records import Record
from gaexp.typing import Array, Floats, Integers


@dataclass(frozen=True)
class TableFormat(Record, stored_name="gaexp.Spelling"):
    """The detected or configured format of a table. Models store it to parse new files alike."""

    delimiter: str = ""
    decimal: str = ""
    na_values: tuple[str | float, ...] | None = field(
        default=None, metadata={"stored_name": "missing"}
    )
    """The missing-value codes that the user configured."""
    column_types: dict[str, str] = field(default_factory=dict, metadata={"stored_name": "types"})
    """By column: "number", "text", "verbatim" (text by the user's setting) or "date"."""
    date_orders: dict[str, str] = field(default_factory=dict, metadata={"stored_name": "orders"})
    """By date column: "dmy", "mdy" or "ymd"."""
    date_format: str = ""
    valid_numbers: tuple[float, ...] = field(default=(), metadata={"stored_name": "real"})
    """The numbers that resemble missing-value codes but are data."""
    thousands_columns: tuple[str, ...] = field(default=(), metadata={"stored_name": "grouped"})
    """The columns in which a point or comma is a thousands separator."""
    century_start: int | None = field(default=None, metadata={"omit_default": True})
    units: dict[str, str] = field(default_factory=dict, metadata={"omit_default": True})
    """By number column: "%", a currency sign, or "hours" for durations."""
    time_of_day_columns: tuple[str, ...] = field(default=(), metadata={"omit_default": True})
    """The date columns that are not calendar days, so that a UTC offset applies at midnight too."""
    required_columns: tuple[str, ...] = field(default=(), metadata={"omit_default": True})
    """If a new file has all of these columns, its others need only be in `Table.raw_cells`."""


type SplitDesign = Literal["resampled", "fixed", "independent", "single_rows", "untested"]
"""How test rows vary between repeats, which determines the statistical test."""


@dataclass(frozen=True)
class Fold:
    """The row indices of each partition."""

    train: Integers
    validation: Integers
    test: Integers


@dataclass(frozen=True)
class Table:
    """Named columns of equal length.

    Numbers are float64 with NaN for missing values, strings are object arrays with None, and dates
    are datetime64[ms] with NaT, or a finer unit if they have more digits.
    """

    name: str
    columns: Mapping[str, Array]
    line_numbers: Integers
    """The line of each row in its file, for messages."""
    notes: Sequence[str] = ()
    """Messages about how the table was parsed."""
    inputs: Sequence[str] = ()
    targets: Sequence[str] = ()
    fold: Fold | None = None
    """The predefined split. Like `inputs` and `targets`, only some sources provide it."""
    is_scaled: bool = False
    """Whether the inputs are already scaled, so that the default is no scaling."""
    oracle: Callable[[Mapping[str, Array]], Floats] | None = None
    """Maps input columns to the noiseless target."""
    parse_errors: Mapping[str, Diagnostic] = field(default_factory=dict)
    """The columns that are ambiguous or unparseable. They hold strings and must not be used."""
    table_format: TableFormat = field(default_factory=TableFormat)
    raw_cells: Mapping[str, Array] | None = None
    """The unparsed cells by column, if the source received `like`. `np.asarray` converts each."""
    sample_key: tuple[int, int] | None = None
    """The (seed, repeat) of a randomly sampled table. `TableSource.load_table` sets it."""
    skipped_rows: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """The line numbers of the non-empty rows below the header that are not data, by reason."""

    def __len__(self) -> int:
        return len(self.line_numbers)

    @property
    def skipped_row_count(self) -> int:
        return sum(map(len, self.skipped_rows.values()))


class TableSource(Part[Table]):
    """Reads or samples a `Table`. A source that takes `rng` is resampled for each repeat."""

    kind = "source"
    supplies: ClassVar = {
        "rng": "the repeat's random generator",
        "like": "at prediction time, the `TableFormat` of the training table",
        "read_passed": "if a DataFrame replaces the source, a function that converts it",
    }

    def load_table(self, seed: int, repeat: int = 0) -> Table:
        """Return the table of one repeat."""
        table = self(rng=RandomStreams((seed, repeat))["source"])
        is_sampled = "rng" in self.component.injected_parameters
        return replace(table, sample_key=(seed, repeat)) if is_sampled else table


class SplitterTags(TypedDict):
    design: SplitDesign
    by_group: bool
    """Whether it requires a `group`, and holds out whole groups even in a time series."""


class Splitter(Part[Sequence[Fold]]):
    """Partitions rows into training, validation and test sets. It returns a list of `Fold`."""

    kind = "split"
    supplies: ClassVar = {
        "rows": "the row count; rows are in chronological order if there is a time column",
        "strata": "each row's class, or the quantile bin of its target",
        "units": "None, or a code from 0 for each row; rows with one code share a partition",
        "is_timed": "whether the dataset has a time column",
        "evaluate": "a function that evaluates a formula on all rows",
        "rng": "the repeat's random generator",
    }
    traits: ClassVar = SplitterTags(design="resampled", by_group=False)
    tags: SplitterTags
    trait_words: ClassVar = {"design": get_args(SplitDesign.__value__)}

    @property
    def allows_leakage(self) -> bool:
        """Whether the user has allowed it to train on rows that are later than its test rows."""
        return bool(self.settings.get("leak"))


class Scaler(Part[Model | None]):
    """Fits a scaling of the inputs. It returns a `Model` from inputs to scaled inputs, or None."""

    kind = "scale"
    supplies: ClassVar = {"x": "the training rows' inputs"}


class DimensionReducer(Scaler):
    """Fits a dimensionality reduction of the scaled inputs. It returns a `Model`."""

    kind = "reduction"


class ColumnSelector(Part[Sequence[str]]):
    """Selects input columns. It returns their names."""

    kind = "column set"
    supplies: ClassVar = {
        "table": "the table",
        "taken": "the columns that are already in use, each with its role",
        "is_timed": "whether the dataset has a time column",
        "target_columns": "the columns that the targets read, at any time step",
        "notes": "a list to which it appends messages for the user",
    }


@dataclass(frozen=True)
class DatasetSpec:
    """A table and its preprocessing, as returned by a component of the kind `dataset`."""

    source: TableSource
    table: Table
    inputs: Sequence[ColumnSelector | Formula]
    targets: Sequence[Formula] | Mapping[str, Formula]
    split: Splitter | None
    """None uses `table.fold`."""
    scaling: Sequence[Scaler]
    imputes_missing: bool
    time: Formula | None = None
    where: Formula | None = None
    derived_outputs: Mapping[str, Formula] = field(default_factory=dict)
    group: Formula | None = None
    declared_none: Sequence[str] = ()
    """Those of "group" and "time" that the spec sets to `none`, which disables their guards."""


class DatasetKind(Part[DatasetSpec]):
    """A dataset to train on. It returns a `DatasetSpec`."""

    kind = "dataset"
    supplies: ClassVar = {
        "read": "a function that loads a source's table, or the `data` argument",
        "explicit_settings": "the names of the settings that the spec sets",
    }

    def build_spec(self, read: Callable[[TableSource], Table]) -> DatasetSpec:
        return self(read=read, explicit_settings=self.origin.setting_spans.keys())
