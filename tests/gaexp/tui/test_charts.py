import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from textual.geometry import Size

from gaexp.store.records import TrialResult
from gaexp.tui.charts.canvas import BrailleCanvas
from gaexp.tui.charts.heatmap import COLORMAP, ConfusionMatrix, Heatmap
from gaexp.tui.charts.plot import Axis, Plot, Series, format_ticks
from gaexp.tui.compare.trial_details import plot_solution
from gaexp.tui.formatting import shorten_arm_name
from gaexp.tui.monitor.leaderboard import TrialGrid, format_state_cells
from gaexp.tui.themes import DARK_THEME, Palette

PALETTE = Palette.from_theme(DARK_THEME)
sizes = st.builds(Size, st.integers(1, 120), st.integers(1, 40))
float_arrays = st.lists(st.floats(), min_size=1, max_size=8).map(np.array)


def test_canvas_draws_diagonal_with_unicode_braille_dots():
    canvas = BrailleCanvas(2, 1)
    canvas.draw_line(np.array([0.0, 1.0]), np.array([0.0, 1.0]), "red")
    assert (
        canvas.render_lines()[0].plain == "\N{BRAILLE PATTERN DOTS-67}\N{BRAILLE PATTERN DOTS-24}"
    )


def test_log_axis_spaces_powers_evenly_and_clips_zero():
    values = np.array([0, 1e-3, 1e-1, 10.0])
    axis = Axis.from_values(values, prefer_log=True)
    assert axis.normalize(values) == pytest.approx([0, 0, 0.5, 1])
    assert format_ticks(axis.compute_ticks(5)) == ["0.001", "0.01", "0.1", "1", "10"]
    assert not Axis.from_values(np.array([-1.0, 5.0]), prefer_log=True).is_log


def test_axis_ticks_are_round_with_distinct_labels():
    assert format_ticks(Axis(30, 7450, False).compute_ticks(4)) == ["2k", "4k", "6k"]
    assert format_ticks([6059.7, 6059.8]) == ["6.0597k", "6.0598k"]


@given(float_arrays, float_arrays, st.booleans(), sizes)
def test_plot_and_heatmap_accept_any_floats_at_any_size(x, y, is_log, size):
    plot = Plot([Series(x[: len(y)], y[: len(x)], 0, "name")], "x", ("x", "y") if is_log else ())
    assert len(plot(size, PALETTE)) <= size.height
    assert Heatmap(np.resize(y, (len(x), 3)))(size, PALETTE)


def test_heatmap_spans_colormap_and_leaves_nan_blank():
    top, _ = Heatmap(np.array([[0.0, 9.0], [9.0, np.nan]]))(Size(2, 2), PALETTE)
    dark, light = COLORMAP[0], COLORMAP[-1]
    assert [s.style for s in top.spans] == [
        f"{dark} on {light}",
        f"{light} on {PALETTE.background}",
    ]


def test_confusion_matrix_falls_back_to_heatmap_for_many_classes():
    names = [f"class {n}" for n in range(30)]
    lines = ConfusionMatrix(np.eye(30, dtype=int), names, names)(Size(60, 20), PALETTE)
    assert any("▀" * 30 in line.plain for line in lines)


def test_state_cells_show_failure_in_group_of_trials():
    results = [TrialResult("done")] * 99 + [TrialResult("failed")]
    assert format_state_cells(results, 4).plain == "■■■✗"
    assert [line.plain for line in TrialGrid(results)(Size(5, 3), PALETTE)] == [
        "■■■■■",
        "■■■■✗",
        "■ done  ✗ failed  10 trials per cell",
    ]


def test_shorten_arm_name_keeps_keys_of_numbers_and_booleans():
    assert shorten_arm_name("bp[rule=rprop]") == "bp[rule=rprop]"
    long_name = "sga[encoding=gray(bits=16),population=20,shift=true]"
    assert shorten_arm_name(long_name) == "sga[gray(bits=16),population=20,shift=true]"


@pytest.mark.parametrize(
    ("vector", "points", "expected_x"),
    [
        ([2, 3, 1], [[10, 0], [20, 5], [30, 0]], [20, 30, 10, 20]),
        ([2, 2, 1], [[10, 0], [20, 5], [30, 0]], [0, 1, 2]),
        ([2, 3, 1], [[10, 0], [20, 5]], [0, 1, 2]),
        ([2, 3, 1], [[10, 0], [20], "text"], [0, 1, 2]),
    ],
)
def test_plot_solution_draws_tour_only_for_permutation_of_points(vector, points, expected_x):
    plot, _ = plot_solution({"route": vector}, {"reference": [1.0, 2.0, 3.0], "depots": points})
    assert plot.series[0].x.tolist() == expected_x
