"""The options of the table readers."""

from collections.abc import Sequence
from dataclasses import dataclass

from gaexp.exceptions import Refusal
from gaexp.expressions.scope import match_name
from gaexp.io.cells import quote_cell
from gaexp.io.dates import is_date_format
from gaexp.protocols.sources import TableFormat


@dataclass(frozen=True)
class ReadOptions:
    """The settings of the source `file`. A setting that is None is inferred from the file."""

    sheet: str | int | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: int | Sequence[str] | None = None
    """The line number of the header, or the column names of a file without a header."""
    first_row: int | None = None
    """The line number of the first data row."""
    exclude_rows: Sequence[int] = ()
    """The line numbers of rows that are not data."""
    detect_totals: bool = True
    pad_rows: bool = False
    """Whether a row with too few cells lacks its last ones."""
    quoting: bool | None = None
    """Whether quotes enclose cells. If None they do, unless that would merge rows."""
    missing: Sequence[str | float] | None = None
    real: Sequence[float] = ()
    """The numbers that resemble missing-value sentinels but are valid data."""
    date_format: str | None = None
    century_start: int | None = None
    """The earliest year that a two-digit year can mean."""
    encoding: str | None = None
    text: Sequence[str] = ()
    """The columns to read as strings, without type inference."""
    like: TableFormat | None = None
    """At prediction time, the format of the training table. It resolves ambiguous cells."""

    def __post_init__(self) -> None:
        delimiter = self.delimiter
        if delimiter not in (None, "\\t") and not (
            len(delimiter) == 1 and delimiter.isascii() and delimiter not in '"\n\r\0'
        ):
            message = f"{quote_cell(delimiter)} is not a valid delimiter"
            hint = 'Use one ASCII character, such as ";". "\\t" is a tab, and " " any whitespace.'
            raise Refusal(message, hint, at="delimiter", code="invalid-value")
        if self.date_format is not None and not is_date_format(self.date_format):
            message = f"{quote_cell(self.date_format)} is not a valid date format"
            hint = 'Use a strptime format, such as "%d/%m/%Y %H:%M".'
            raise Refusal(message, hint, at="date_format", code="invalid-value")

    @property
    def na_values(self) -> tuple[str | float, ...] | None:
        """The missing-value codes that the user added to the default ones."""
        if self.missing is None:
            return self.like.na_values if self.like else None
        return tuple(self.missing)

    @property
    def valid_numbers(self) -> tuple[float, ...]:
        return self.like.valid_numbers if self.like else tuple(self.real)

    @property
    def column_names(self) -> Sequence[str]:
        """The names that `header` lists, if any."""
        return () if self.header is None or isinstance(self.header, int) else self.header

    def has_thousands_separator(self, column_name: str) -> bool:
        """Whether the column had thousands separators in the training table."""
        names = self.like.thousands_columns if self.like else ()
        return match_name(column_name, names) is not None

    def has_time_of_day(self, column_name: str) -> bool:
        """Whether the column had times other than midnight in the training table."""
        names = self.like.time_of_day_columns if self.like else ()
        return match_name(column_name, names) is not None

    def get_trained_unit(self, column_name: str) -> str:
        """Return the unit of the column in the training table, or ""."""
        units = self.like.units if self.like else {}
        return units.get(match_name(column_name, units) or "", "")
