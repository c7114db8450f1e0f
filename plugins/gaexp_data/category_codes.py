"""Detecting distinct codes, such as 1.1 and 1.10, that would be one category as numbers."""

from collections.abc import Callable, Iterable

import numpy as np

import gaexp
from gaexp import Column, Refusal, Table, TableSource


def validate_category_codes(
    columns: Iterable[Column],
    table: Table,
    source: TableSource,
    read: Callable[[TableSource], Table],
) -> None:
    """Raise if one of `columns`, which a dataset uses as categories, has a number in two spellings.

    Only the use shows that they are codes: as measurements, 2.5 and 2.50 are equal. Small integers
    are exempt, which saves most datasets from reading `source` again.
    """
    for column in columns:
        name = gaexp.match_name(column.name, table.columns)
        if name is None or "text" not in source.settings or table.columns[name].dtype != float:
            continue
        numbers = table.columns[name]
        if not np.any((np.floor(numbers) < numbers) | (np.abs(numbers) >= 1e15)):
            continue
        text_table = read(source.replace(text=[*source["text"], name]))
        cells = dict(zip(text_table.line_numbers.tolist(), text_table.columns[name], strict=True))
        first_lines: dict[float, int] = {}
        for line, number in zip(table.line_numbers.tolist(), numbers.tolist(), strict=True):
            first_line = first_lines.setdefault(number, line)
            if cells.get(line) != cells.get(first_line):
                raise Refusal(
                    f'line {line} of {table.name} has "{cells.get(line)}" in column {name}, and '
                    f'line {first_line} has "{cells.get(first_line)}", which is the same number',
                    f"If they are two categories, add text = [{Column(name)}] to file(...); "
                    "if not, use one spelling.",
                    at=column.span,
                    code="ambiguous-value",
                )
