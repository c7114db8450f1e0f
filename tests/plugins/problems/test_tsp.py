import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

import gaexp
from gaexp_problems import tsp
from gaexp_problems.tsp import tour
from tests.plugins.search_helpers import build_objective

TRIANGLE = """NAME: triangle
TYPE: TSP
DIMENSION: 3
EDGE_WEIGHT_TYPE: EUC_2D
NODE_COORD_SECTION
1 0 0
2 3.2 0
3 3.2 4.1
EOF
"""
INVALID = "invalid-file-format"
MATRIX = [[0, 1, 2, 3], [1, 0, 4, 5], [2, 4, 0, 6], [3, 5, 6, 0]]


def compute_length(path, tour):
    objective = build_objective(f'problem p = tsp("{path.as_posix()}")')
    return objective.evaluate([np.array([tour]) - 1]).costs[0]


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("berlin52", 7542),
        ("att48", 10628),
        ("ulysses22", 7013),
        ("gr24", 1272),
        ("bayg29", 1610),
        ("bays29", 2020),
    ],
)
def test_optimal_tour_has_published_length(reference_data_directory, name, published):
    tokens = (
        (reference_data_directory / f"tsplib/{name}.opt.tour")
        .read_text()
        .split("TOUR_SECTION")[1]
        .split()
    )
    tour = [int(token) for token in tokens[: tokens.index("-1")]]
    assert compute_length(reference_data_directory / f"tsplib/{name}.tsp", tour) == published


@pytest.mark.parametrize(
    ("weight_type", "expected"),
    [("EUC_2D", 12), ("CEIL_2D", 15), ("MAN_2D", 14), ("MAX_2D", 11), ("ATT", 6)],
)
@pytest.mark.parametrize("max_precomputed", [0, 3])
def test_edge_weight_type_gives_expected_length(
    write_file, monkeypatch, weight_type, expected, max_precomputed
):
    monkeypatch.setattr(tsp, "MAX_PRECOMPUTED_CITIES", max_precomputed)
    assert (
        compute_length(write_file("a.tsp", TRIANGLE.replace("EUC_2D", weight_type)), [1, 2, 3])
        == expected
    )


@pytest.mark.parametrize(
    ("weight_format", "numbers"),
    [
        ("FULL_MATRIX", "0 1 2 3 1 0 4 5 2 4 0 6 3 5 6 0"),
        ("UPPER_ROW", "1 2 3 4 5 6"),
        ("LOWER_ROW", "1 2 4 3 5 6"),
        ("UPPER_COL", "1 2 4 3 5 6"),
        ("UPPER_DIAG_ROW", "0 1 2 3 0 4 5 0 6 0"),
        ("LOWER_DIAG_ROW", "0 1 0 2 4 0 3 5 6 0"),
        ("LOWER_DIAG_COL", "0 1 2 3 0 4 5 0 6 0"),
    ],
)
def test_read_instance_parses_each_matrix_format(write_file, weight_format, numbers):
    header = f"DIMENSION: 4\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: {weight_format}\n"
    instance = tsp.read_instance(write_file("a.tsp", f"{header}EDGE_WEIGHT_SECTION\n{numbers}"))
    assert_array_equal(instance.compute_distances(*np.indices((4, 4))), MATRIX)


def test_asymmetric_tour_length_depends_on_direction(write_file):
    header = (
        "TYPE: ATSP\nDIMENSION: 3\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: FULL_MATRIX\n"
    )
    path = write_file("a.atsp", f"{header}EDGE_WEIGHT_SECTION\n0 1 9\n9 0 1\n1 9 0\n")
    assert (compute_length(path, [1, 2, 3]), compute_length(path, [3, 2, 1])) == (3, 27)


@pytest.mark.parametrize(
    "content",
    [
        TRIANGLE.replace("\n", "\r\n").encode("utf-8-sig"),
        TRIANGLE.encode("utf-16"),
        TRIANGLE.lower().replace(":", " :").replace(" ", "\t").removesuffix("\neof\n").encode(),
        TRIANGLE.replace("1 0 0\n", "").replace("EOF", "\n 1 0e0 .0\n").encode(),
        TRIANGLE.replace("triangle", "Zürich").encode("cp1252"),
    ],
    ids=["windows", "utf-16", "typed", "unsorted", "cp1252"],
)
def test_tsp_reads_any_encoding_and_formatting(tmp_path, content):
    (path := tmp_path / "a.tsp").write_bytes(content)
    spec = f'problem p = tsp("{path.as_posix()}")\ntrainer t = ga'
    metadata = gaexp.check(spec).task_groups[0].task.get_metadata(0)
    assert metadata["cities"] == [[0, 0], [3.2, 0], [3.2, 4.1]]


@pytest.mark.parametrize(
    ("old", "new", "code", "detail"),
    [
        ("DIMENSION: 3", "DIMENSION: 4", INVALID, "9 numbers, expected 12"),
        ("DIMENSION: 3", "DIMENSION: 999999999999", INVALID, "999999999999"),
        ("DIMENSION: 3", "", INVALID, "DIMENSION is missing"),
        ("EUC_2D", "XRAY1", INVALID, "XRAY1"),
        ("TYPE: TSP", "TYPE: CVRP", INVALID, "CVRP"),
        ("3.2 4.1", "3,2 4,1", "unparseable-value", '"3,2" on line 8'),
        ("4.1", "nan", "unparseable-value", '"nan" on line 8'),
        ("4.1", "1e300", "limit-exceeded", '"1e300" on line 8'),
        ("2 3.2", "1 3.2", INVALID, "misnumbered"),
        ("EOF", "FIXED_EDGES_SECTION\n1 2\n-1", INVALID, "fixed edges"),
        ("EOF", "FIXED_EDGES :\n1 2\n-1", INVALID, "fixed edges"),
        ("EOF", "EDGE_DATA_SECTION\n1 2\n2 3\n-1", INVALID, "EDGE_DATA_SECTION"),
        ("EOF", "EDGE_WEIGHT_SECTION\n1 2 3", INVALID, "EDGE_WEIGHT_SECTION"),
        ("EOF", "DEMAND_SECTION\n1 0\n2 5\n3 5", INVALID, "DEMAND_SECTION"),
        (TRIANGLE, "x,y\n1,2\n", INVALID, "line 1 "),
    ],
)
def test_tsp_rejects_invalid_file(write_file, get_spec_errors, old, new, code, detail):
    path = write_file("a.tsp", TRIANGLE.replace(old, new))
    (error,) = get_spec_errors(f'trainer t = ga\nproblem p = tsp("{path.as_posix()}")')
    assert (error.code, error.span.line) == (code, 2)
    assert detail in error.message


def test_tour_figure_plots_closed_tour_in_order():
    canvas, cities = Figure(), [[0, 0], [3, 0], [3, 4]]
    caption = tour(canvas, {"tour": [2, 3, 1]}, {"best": 12.0}, {"cities": cities})
    assert canvas.axes[0].lines[0].get_xydata().tolist() == [[3, 0], [3, 4], [0, 0], [3, 0]]
    assert caption.endswith("its length is 12.")


def test_tour_figure_is_skipped_without_coordinates():
    assert tour(Figure(), {"tour": [1, 2]}, {"best": 1.0}, {}) is None
