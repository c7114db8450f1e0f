import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import gaexp
from gaexp.report.figures import convergence, evaluations, predictions, scores
from gaexp.report.figures.plot_data import TaskPlotData
from gaexp.report.figures.plotter import Plotter
from tests.gaexp.result_factories import make_problem_results

RNG = np.random.default_rng(0)
POINTS = pd.DataFrame(RNG.uniform(-1, 1, (200, 2)), columns=["u", "v"])


def run_linear(frame, settings):
    spec = f'dataset d {{ source = file("passed.csv"), {settings} }}\ntrainer t = linear'
    return gaexp.run(spec, data={"d": frame}, workers=1)


def draw_figure(plot, results):
    canvas = Figure()
    assert plot(canvas, TaskPlotData(results, results.tasks[0].leaderboard)) is not None
    assert all(axes.get_xlabel() or axes.get_ylabel() for axes in canvas.axes)
    return canvas.axes


def render_images(results):
    images = Plotter(results, "svg", "r").plot_task(results.tasks[0])
    return {image.title.partition(": ")[2]: image for image in images}


def test_convergence_ends_at_median_and_marks_stage_boundary(markup_results):
    (axes,) = draw_figure(convergence.plot_convergence, markup_results)
    stage_markers, line = axes.lines[-2:]
    history = markup_results.history.query("arm == 'hybrid'")
    assert line.get_ydata()[-1] == pytest.approx(history.groupby("repeat")["best"].last().median())
    assert stage_markers.get_xdata() == [history.query("stage == 'ga'")["evaluations"].max()]


def test_arm_sweeps_show_median_per_value(markup_results):
    (axes,) = draw_figure(scores.plot_arm_sweeps, markup_results)
    medians = markup_results.trials.groupby("cell.hidden")["test.rmse"].median()
    assert axes.lines[0].get_ydata() == pytest.approx(medians.to_numpy())


def test_score_boxes_exclude_outlying_baseline_from_scale():
    results = make_problem_results({"a": [1, 2, 3, 4], "linear": [5] * 4, "constant": [900] * 4})
    (axes,) = draw_figure(scores.plot_score_boxes, results)
    assert axes.get_xlim()[1] < 6
    assert axes.texts[0].get_text() == "900.0 →"


def test_plotter_does_not_parse_user_text_as_tex(markup_results):
    assert (
        "=1+1 &lt;i&gt;$a_$ 9%"
        in render_images(markup_results)["The fitted model"].content.decode()
    )


def test_forecast_shows_test_rows_and_prediction_interval():
    level = np.cumsum(RNG.normal(size=300))
    frame = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=300), "q": level})
    (axes,) = draw_figure(
        predictions.plot_forecast, run_linear(frame, "time = day, target = ahead(q, 1)")
    )
    observed = axes.lines[0].get_ydata()
    assert observed == pytest.approx(level[-len(observed) :])
    assert len(axes.collections) == 1


def test_confusion_matrix_agrees_with_accuracy():
    frame = POINTS.assign(kind=np.where(POINTS.u + RNG.normal(0, 0.5, 200) > 0, "yes", "no"))
    results = run_linear(frame, "target = kind")
    counts = [
        int(text.get_text())
        for text in draw_figure(predictions.plot_confusion_matrix, results)[0].texts
    ]
    assert sum(counts) == 30
    assert (counts[0] + counts[3]) / 30 == pytest.approx(results.trials["test.accuracy"][0])
    assert list(render_images(results)) == ["Scores", "Confusion matrix", "The fitted model"]


def test_fitted_curve_is_in_original_units():
    frame = pd.DataFrame({"u": 1000 * POINTS.u, "y": 3000 * POINTS.u + 7})
    x, y = (
        draw_figure(predictions.plot_fitted_model, run_linear(frame, "target = y"))[0]
        .lines[1]
        .get_data()
    )
    assert y == pytest.approx(3 * np.ravel(x) + 7)


def test_fitted_model_is_surface_for_two_inputs_and_each_target_has_subplot():
    frame = POINTS.assign(y=POINTS.u * 2, z=POINTS.v**3)
    results = run_linear(frame, "inputs = [u, v], target = [y, z]")
    assert draw_figure(predictions.plot_fitted_model, results)[1].get_ylabel() == "y"
    grid = draw_figure(predictions.plot_predicted_vs_observed, results)
    assert [axes.get_xlabel() for axes in grid] == ["observed y", "observed z"]


def test_pareto_front_comes_from_best_repeat():
    results = gaexp.run("problem z = zdt1\ntrainer g = ga { generations = 5 }", workers=1)
    (axes,) = draw_figure(convergence.plot_pareto_fronts, results)
    assert axes.lines[0].get_xydata().tolist() == results.trials["facts.front"][0]["values"]


def test_plotter_omits_figures_without_feasible_solution():
    spec = """problem p { variables { x = real(0, 1) }, minimize = x, subject_to = [x >= 2] }
    trainer g = ga { generations = 3 }"""
    assert not render_images(gaexp.run(spec, workers=1))


def test_critical_difference_diagram_joins_close_ranks(suite_results):
    titles = [image.title for image in Plotter(suite_results, "svg", "r").plot_across_tasks()]
    assert titles == ["Critical-difference diagram", "Effect of each sweep of a task"]
    assert scores.find_cliques([1, 1.5, 2.2, 2.4, 6], 1.0) == [(0, 1), (1, 3)]


@gaexp.component("figure", title="Slopes", model="linear_map")
def slopes(canvas, model, data):
    """A bar for each input."""
    canvas.subplots().bar([feature.name for feature in data.inputs], model["coefficients"][:, 0])
    return "One for each input."


@gaexp.component("figure")
def failing(canvas):
    """Always raises."""
    raise KeyError("missing_key")


def test_plotter_draws_plugin_figure_and_isolates_failing_one(tmp_path):
    spec = 'dataset d { source = file("passed.csv"), target = v }\ntrainer t = linear'
    results = gaexp.run(spec, data={"d": POINTS}, plugins=[slopes, failing], workers=1)
    with pytest.warns(RuntimeWarning, match="missing_key"):
        path, *figures = gaexp.write_report(results, tmp_path / "r.md")
    assert "By t in repeat 0. One for each input." in path.read_text("utf-8")
    assert "failing could not be drawn: KeyError" in path.read_text("utf-8")
    assert figures[-1].name == "r-d-slopes.svg"


def test_evaluations_plot_omits_poor_points_from_its_axis():
    @gaexp.function
    def score(x):
        return 1 - x if x < 0.9 else -1000 * x

    spec = "problem p { variables { x = real(0, 1) }, maximize = score(x) }\n"
    results = gaexp.run(
        spec + "trainer t = random_search(samples = 50)", plugins=[score], workers=1
    )
    canvas = Figure()
    caption = evaluations.plot_evaluations(
        canvas, TaskPlotData(results, results.tasks[0].leaderboard)
    )
    low, high = canvas.axes[0].get_ylim()
    assert -2 < low < 0.1 < results.evaluations["objective"].max() < high < 1.2
    assert f"the worst {(results.evaluations['x'] >= 0.9).sum()} points" in caption
