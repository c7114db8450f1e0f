"""The traveling salesman problem: TSPLIB files (Reinelt 1991) and the plot of a tour."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

import gaexp
from gaexp import Block, Floats, Integers, Problem, Refusal, Scope
from gaexp_problems.common_settings import declare_problem

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_CITIES = 100_000
MAX_FILE_BYTES = 100_000_000
MAX_MAGNITUDE = 1e100  # its square must be finite
MAX_PRECOMPUTED_CITIES = 1_500  # up to this size, the distance matrix is precomputed
MAX_LABELED_CITIES = 30  # in the figure
EARTH_RADIUS, PI = 6378.388, 3.141592  # TSPLIB's values
KEYWORD_PATTERN = re.compile(r"([A-Za-z_]{3,})\s*:?(.*)")
NEUTRAL_SECTIONS = ("NODE_COORD_SECTION", "DISPLAY_DATA_SECTION", "TOUR_SECTION")
"""The sections that are read, or that do not change the problem."""
SECTION_LIMITATIONS = {
    "EDGE_DATA_SECTION": "incomplete graphs are not supported",
    "FIXED_EDGES_SECTION": "fixed edges are not supported",
}


@dataclass(frozen=True)
class TspInstance:
    size: int
    compute_distances: Callable[[Integers, Integers], Floats]
    """Elementwise, for two arrays of 0-based city indices."""
    coordinates: Floats | None
    """Shape (cities, 2), for plotting."""


def _round_half_up(lengths: Floats) -> Floats:
    return np.asarray(np.floor(lengths + 0.5))


def _compute_euclidean(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.sqrt(np.square(a - b).sum(axis=-1)))


def _convert_to_degrees(values: Floats) -> Floats:
    """Convert DDD.MM (degrees and minutes) to decimal degrees."""
    return np.asarray(np.trunc(values) + (values - np.trunc(values)) * 5 / 3)


def _compute_geographic(a: Floats, b: Floats) -> Floats:
    a, b = PI * _convert_to_degrees(a) / 180, PI * _convert_to_degrees(b) / 180
    q1 = np.cos(a[..., 1] - b[..., 1])
    q2, q3 = np.cos(a[..., 0] - b[..., 0]), np.cos(a[..., 0] + b[..., 0])
    cosine = np.clip(((1 + q1) * q2 - (1 - q1) * q3) / 2, -1, 1)
    return np.asarray(np.floor(EARTH_RADIUS * np.arccos(cosine) + 1))


DISTANCE_FUNCTIONS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "EUC_2D": lambda a, b: _round_half_up(_compute_euclidean(a, b)),
    "EUC_3D": lambda a, b: _round_half_up(_compute_euclidean(a, b)),
    "CEIL_2D": lambda a, b: np.ceil(_compute_euclidean(a, b)),
    "MAN_2D": lambda a, b: _round_half_up(np.abs(a - b).sum(axis=-1)),
    "MAN_3D": lambda a, b: _round_half_up(np.abs(a - b).sum(axis=-1)),
    "MAX_2D": lambda a, b: _round_half_up(np.abs(a - b).max(axis=-1)),
    "MAX_3D": lambda a, b: _round_half_up(np.abs(a - b).max(axis=-1)),
    "ATT": lambda a, b: np.ceil(np.sqrt(np.square(a - b).sum(axis=-1) / 10)),
    "GEO": _compute_geographic,
}
# (is_upper, has_diagonal) of the triangle in row-major order. The matrix is symmetric, so one
# triangle in column-major order equals the other in row-major order.
TRIANGULAR_FORMATS = {
    "UPPER_ROW": (True, False),
    "LOWER_COL": (True, False),
    "LOWER_ROW": (False, False),
    "UPPER_COL": (False, False),
    "UPPER_DIAG_ROW": (True, True),
    "LOWER_DIAG_COL": (True, True),
    "LOWER_DIAG_ROW": (False, True),
    "UPPER_DIAG_COL": (False, True),
}


class _TsplibFile:
    """A parsed file: the keywords of its header, and the numbers of each section."""

    def __init__(self, path: Path) -> None:
        self.name = path.name
        self.header: dict[str, str] = {}
        self.sections: dict[str, list[float]] = {}
        numbers: list[float] | None = None
        lines = gaexp.read_text(path, max_bytes=MAX_FILE_BYTES).split("\n")
        for line_number, text in enumerate(lines, 1):
            if keyword := KEYWORD_PATTERN.fullmatch(text := text.strip()):
                key, text = keyword[1].upper(), keyword[2]
                if key == "EOF":
                    break
                key = "FIXED_EDGES_SECTION" if key == "FIXED_EDGES" else key  # an older spelling
                if not key.endswith("_SECTION"):
                    self.header[key] = text.strip()
                    continue
                numbers = self.sections.setdefault(key, [])
            if text and numbers is None:
                hint = 'A TSPLIB file starts with lines such as "DIMENSION: 52".'
                raise self.create_error(f"line {line_number} is not in the TSPLIB format", hint)
            if numbers is not None:
                numbers.extend(self._parse_number(token, line_number) for token in text.split())

    def create_error(self, message: str, hint: str, code: str = "invalid-file-format") -> Refusal:
        return Refusal(f"{self.name}: {message}", hint, code=code)

    def reject_unsupported_sections(self, weight_type: str) -> None:
        """A section that is not read may restrict the tours, so it cannot be ignored."""
        supported = {*NEUTRAL_SECTIONS, *["EDGE_WEIGHT_SECTION"] * (weight_type == "EXPLICIT")}
        for key in self.sections:
            if key not in supported:
                default = f"it is not part of a tour problem with EDGE_WEIGHT_TYPE {weight_type}"
                message = f"{key[:40]} cannot be used: {SECTION_LIMITATIONS.get(key, default)}"
                hint = "Remove the section, or express it in the weights of an EXPLICIT matrix."
                raise self.create_error(message, hint)

    def read_choice(self, key: str, options: Iterable[str], default: str = "") -> str:
        token = (self.header.get(key) or default).upper().partition(" ")[0]
        if token not in options:
            message = f"{key} cannot be {token[:40]}" if token else f"{key} is missing"
            raise self.create_error(message, gaexp.format_suggestion(token, options))
        return token

    def read_size(self) -> int:
        text = self.header.get("DIMENSION", "")
        if not re.fullmatch("[0-9]{1,9}", text) or not 2 <= int(text) <= MAX_CITIES:
            message = f"DIMENSION cannot be {text[:40]}" if text else "DIMENSION is missing"
            hint = f"Give the number of cities, from 2 to {MAX_CITIES:,}."
            raise self.create_error(message, hint)
        return int(text)

    def read_section(self, key: str, count: int) -> Floats:
        numbers = self.sections.get(key, [])
        if len(numbers) != count:
            raise self.create_error(
                f"{key} has {gaexp.format_count(len(numbers), 'number')}, expected {count:,}",
                "Check DIMENSION, and whether the file is truncated.",
            )
        return np.array(numbers)

    def read_coordinates(self, key: str, dimensions: int = 2) -> Floats:
        column_count = 1 + dimensions
        rows = self.read_section(key, self.read_size() * column_count).reshape(-1, column_count)
        rows = rows[rows[:, 0].argsort()]
        if (rows[:, 0] != np.arange(1, len(rows) + 1)).any():
            hint = f"Start each line with a unique city number, from 1 to {len(rows)}."
            raise self.create_error(f"the cities of {key} are misnumbered", hint)
        return rows[:, 1:]

    def _parse_number(self, token: str, line_number: int) -> float:
        try:
            number = float(token)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            hint = "Separate numbers by spaces, and write decimals with a point."
            message = f'"{token[:40]}" on line {line_number} is not a number'
            raise self.create_error(message, hint, "unparseable-value")
        if abs(number) > MAX_MAGNITUDE:
            hint = f"Use units in which all numbers are below {MAX_MAGNITUDE:g}."
            message = f'"{token[:40]}" on line {line_number} is too large'
            raise self.create_error(message, hint, "limit-exceeded")
        return number


def read_instance(path: Path) -> TspInstance:
    file = _TsplibFile(path)
    file.read_choice("TYPE", ("TSP", "ATSP"), default="TSP")
    size = file.read_size()
    weight_type = file.read_choice("EDGE_WEIGHT_TYPE", [*DISTANCE_FUNCTIONS, "EXPLICIT"])
    file.reject_unsupported_sections(weight_type)
    coordinates = None
    if weight_type == "EXPLICIT":
        matrix = _read_matrix(file, size)
    else:
        points = file.read_coordinates("NODE_COORD_SECTION", 3 if weight_type.endswith("3D") else 2)
        distance = DISTANCE_FUNCTIONS[weight_type]
        is_geographic = weight_type == "GEO"
        coordinates = _convert_to_degrees(points[:, ::-1]) if is_geographic else points[:, :2]
        if size > MAX_PRECOMPUTED_CITIES:
            return TspInstance(size, lambda a, b: distance(points[a], points[b]), coordinates)
        matrix = distance(points[:, None], points[None])
    if "DISPLAY_DATA_SECTION" in file.sections:
        coordinates = file.read_coordinates("DISPLAY_DATA_SECTION")
    return TspInstance(size, lambda a, b: matrix.take(a * size + b), coordinates)


def _read_matrix(file: _TsplibFile, size: int) -> Floats:
    weight_format = file.read_choice("EDGE_WEIGHT_FORMAT", ["FULL_MATRIX", *TRIANGULAR_FORMATS])
    if weight_format == "FULL_MATRIX":
        return file.read_section("EDGE_WEIGHT_SECTION", size * size).reshape(size, size)
    is_upper, has_diagonal = TRIANGULAR_FORMATS[weight_format]
    numbers = file.read_section("EDGE_WEIGHT_SECTION", size * (size - 1) // 2 + size * has_diagonal)
    offset = int(not has_diagonal)
    rows, columns = np.triu_indices(size, offset) if is_upper else np.tril_indices(size, -offset)
    matrix = np.zeros((size, size))
    matrix[rows, columns] = matrix[columns, rows] = numbers
    return matrix


@declare_problem()
def tsp(*, path: Annotated[Path, "A TSPLIB file of type TSP or ATSP"]) -> Problem:
    """The traveling salesman problem. Cities are numbered from 1, as in the file."""
    try:
        instance = read_instance(path)
    except Refusal as error:
        error.at = error.at or "path"
        raise

    def compute_length(scope: Scope) -> Floats:
        tours = scope["tour"].astype(np.intp) - 1
        return np.asarray(instance.compute_distances(tours, np.roll(tours, -1, axis=1)).sum(axis=1))

    labels = tuple(range(1, instance.size + 1))
    return Problem(
        (Block("permutation", instance.size, 0, instance.size - 1, "tour", labels),),
        [compute_length],
        objective_names=["length"],
        details={} if instance.coordinates is None else {"cities": instance.coordinates.tolist()},
    )


@gaexp.component("figure", title="The tour")
def tour(
    canvas: Figure, solution: dict[str, Any], metrics: dict[str, float], outline: dict[str, Any]
) -> str | None:
    """Plots the tour, if the file has city coordinates."""
    if "cities" not in outline or "tour" not in solution:
        return None
    cities, order = np.array(outline["cities"]), np.array(solution["tour"]) - 1
    axes = canvas.subplots()
    axes.plot(*cities[np.append(order, order[0])].T, "o-", lw=1.2, ms=3.5, mfc="white")
    for number, point in enumerate(cities if len(cities) <= MAX_LABELED_CITIES else (), 1):
        axes.annotate(str(number), point, xytext=(3, 3), textcoords="offset points", size=7)
    axes.set(aspect="equal", xlabel="x", ylabel="y")
    canvas.set_figheight(4.2)
    return f"It visits {len(cities):,} cities, and its length is {metrics['best']:,.10g}."
