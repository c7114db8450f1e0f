"""Reading Weka's ARFF format, dense or sparse."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gaexp.exceptions import Refusal
from gaexp.io.cells import quote_cell
from gaexp.io.options import ReadOptions
from gaexp.io.raw_table import RawTable
from gaexp.utils import limits
from gaexp.utils.formatting import format_count

BYTES_PER_CELL = 24
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+" """.strip()
_TOKEN = re.compile(rf"{_QUOTED}|%.*|[{{}}]|[^\s,{{}}%]+")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_NUMERIC_TYPES = ("numeric", "real", "integer")


@dataclass(frozen=True)
class Attribute:
    name: str
    is_categorical: bool
    sparse_default: str
    """The value that a sparse row omits."""


class ArffSyntaxError(Exception):
    """Its message continues "line N of FILE"."""


def read_arff(text: str, name: str, options: ReadOptions) -> RawTable:
    """Nominal and string attributes are categories, even if they are spelled as numbers."""
    attributes: list[Attribute] = []
    rows: dict[int, list[str]] = {}
    is_data, lines = False, text.split("\n")
    for number, tokens in _tokenize_lines(lines):
        try:
            if is_data:
                rows[number] = _parse_row(tokens, attributes)
            elif (keyword := tokens[0].lower()) == "@attribute":
                attributes.append(_parse_attribute(tokens[1:]))
            elif is_data := keyword == "@data":
                byte_count = len(lines) * len(attributes) * BYTES_PER_CELL
                limits.require_memory(byte_count, name, "Use fewer rows or columns.", at="path")
            elif keyword != "@relation":
                raise ArffSyntaxError("is no ARFF declaration")
        except ArffSyntaxError as error:
            if is_data and number in options.exclude_rows:
                rows[number] = [""] * len(attributes)
                continue
            hint = f"Correct it{f', or add exclude_rows = [{number}] to file(...)' * is_data}."
            message = f"line {number} of {name} {error}"
            raise Refusal(message, hint, at="path", code="invalid-file-format") from None
    if not attributes or not is_data:
        message = f"{name} has no {'@data' if attributes else '@attribute'} line"
        hint = "If it is not an ARFF file, give it the suffix .csv."
        raise Refusal(message, hint, at="path", code="invalid-file-format")
    header = options.column_names or [attribute.name for attribute in attributes]
    if len(header) != len(attributes):
        message = f"header has {format_count(len(header), 'name')}, but {name} declares "
        message += format_count(len(attributes), "attribute")
        raise Refusal(message, "Omit header.", at="header", code="invalid-layout")
    columns = list(np.array(list(rows.values()), object).reshape(-1, len(attributes)).T)
    return RawTable(
        name,
        header,
        columns,
        np.array(list(rows), int),
        lambda: columns,
        ["the attributes of ARFF"],
        delimiter=",",
        decimal_separator=".",
        categorical_indices=[i for i, item in enumerate(attributes) if item.is_categorical],
    )


def _tokenize_lines(lines: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(lines, 1):
        if tokens := [token for token in _TOKEN.findall(line) if token[0] != "%"]:
            yield number, tokens


def _parse_attribute(tokens: Sequence[str]) -> Attribute:
    if len(tokens) < 2:
        raise ArffSyntaxError("declares an attribute without a name or type")
    name, type_name = _parse_value(tokens[0]), tokens[1].lower()
    if type_name == "{" and tokens[-1] == "}":
        return Attribute(name, True, _parse_value(tokens[2]))
    if type_name not in (*_NUMERIC_TYPES, "string", "date"):
        raise ArffSyntaxError(f"has the unsupported attribute type {quote_cell(tokens[1])}")
    return Attribute(name, type_name == "string", "0" if type_name in _NUMERIC_TYPES else "")


def _parse_row(tokens: Sequence[str], attributes: Sequence[Attribute]) -> list[str]:
    is_sparse = (tokens[0], tokens[-1]) == ("{", "}")
    values = tokens[1:-1] if is_sparse else tokens
    if "{" in values or "}" in values:
        raise ArffSyntaxError("has an instance weight or a stray brace")
    if not is_sparse:
        if len(values) != len(attributes):
            count = format_count(len(attributes), "attribute")
            raise ArffSyntaxError(f"has {format_count(len(values), 'value')} for {count}")
        return list(map(_parse_value, values))
    cells = [attribute.sparse_default for attribute in attributes]
    if len(values) % 2:
        raise ArffSyntaxError("has an index without a value")
    for index, value in zip(values[::2], values[1::2], strict=True):
        if not re.fullmatch("[0-9]{1,9}", index) or int(index) >= len(cells):
            raise ArffSyntaxError(f"has the invalid attribute index {quote_cell(index)}")
        cells[int(index)] = _parse_value(value)
    return cells


def _parse_value(token: str) -> str:
    if token[0] not in "'\"":
        return "" if token == "?" else token
    if not re.fullmatch(_QUOTED, token):
        raise ArffSyntaxError("has an unclosed quote")
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])
