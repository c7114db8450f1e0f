import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gaexp


def make_spec(settings, header=""):
    return f'{header}\ndataset d {{\nsource = file("d.csv")\n{settings}\n}}\ntrainer t = linear\n'


def run_dataset(settings, frame, header=""):
    return gaexp.run(make_spec(settings, header), data={"d": frame}, workers=1)


def load_first_trial(results):
    trial = next(results.plan.iter_trials())
    test_rows = results.store.load_artifact(trial.key, "test_rows")
    return results.trial_results[trial.key].metrics, test_rows


def make_grades(row_count=6000):
    """Both grades are the ability plus errors of variance 1, which have the correlation 0.8."""
    rng = np.random.default_rng(0)
    ability = rng.normal(7, 1, row_count)
    errors = rng.multivariate_normal([0, 0.3], [[1, 0.8], [0.8, 1]], row_count)
    return pd.DataFrame(
        {"ability": ability, "maths": ability + errors[:, 0], "physics": ability + errors[:, 1]}
    )


TWO_TARGETS = "inputs = [ability], target = [maths, physics]"


def test_probabilities_match_generating_normal_distribution():
    outcomes = """outcomes {
        passed = maths + physics >= 15, best = argmax([maths, physics]), total = maths + physics
        verdict = where(maths < 6, "weak", "sound")
    }"""
    ability = np.array([5.0, 7, 9])
    predictions = (
        run_dataset(f"{TWO_TARGETS}, {outcomes}", make_grades())
        .model("t")
        .predict(pd.DataFrame({"ability": ability}))
    )
    passed = stats.norm.sf(15, 2 * ability + 0.3, np.sqrt(3.6))
    assert predictions["passed"].tolist() == pytest.approx(passed, abs=0.03)
    assert predictions["total"].tolist() == pytest.approx(2 * ability + 0.3, abs=0.15)
    assert predictions["best=physics"].tolist() == pytest.approx(
        [stats.norm.cdf(0.3 / 0.4**0.5)] * 3, abs=0.05
    )
    assert predictions["best"].tolist() == ["physics"] * 3
    assert predictions["verdict=weak"].tolist() == pytest.approx(
        stats.norm.cdf(6, ability), abs=0.04
    )
    assert predictions["verdict"].tolist() == ["weak", "sound", "sound"]


def test_event_rates_match_observed_rates_unlike_point_predictions(specs_directory):
    frame = pd.read_csv(specs_directory / "data/satgpa.csv")
    settings = """inputs = [sat_v, sat_m, hs_gpa], target { mark = fy_gpa }
    outcomes { passes = mark >= 2, shines = mark >= 3.5 }"""
    results = run_dataset(settings, frame, "repeats = 10")
    means = results.trials.query("arm == 't'").mean(numeric_only=True)
    for name in ("passes", "shines"):
        assert means[f"test.rate.{name}"] == pytest.approx(
            means[f"test.real_rate.{name}"], abs=0.02
        )
    assert means["test.real_rate.shines"] == pytest.approx(0.081, abs=0.01)
    assert (results.model("t").predict(frame)["predicted"] >= 3.5).mean() < 0.01


def test_scenarios_are_rounded_for_integer_targets():
    settings = "inputs = [ability], target = maths, outcomes { passes = maths >= 7 }"
    scores, _ = load_first_trial(run_dataset(settings, make_grades().round({"maths": 0})))
    assert scores["test.rate.passes"] == pytest.approx(scores["test.real_rate.passes"], abs=0.03)


def test_event_scores_count_hits_misses_and_false_alarms():
    outcomes = (
        "outcomes { top = maths > 8, best = argmax(maths, physics), total = maths + physics }"
    )
    results = run_dataset(f"{TWO_TARGETS}, {outcomes}", make_grades(600))
    scores, rows = load_first_trial(results)
    is_observed, probability = rows.observed[:, 0] > 8, rows.extras["outcome.top"]
    is_predicted = probability >= 0.5
    counts = [scores[f"test.{name}.top"] for name in ("hits", "misses", "false_alarms")]
    assert counts == [
        sum(is_predicted & is_observed),
        sum(~is_predicted & is_observed),
        sum(is_predicted & ~is_observed),
    ]
    assert min(counts) > 0
    assert scores["test.brier.top"] == pytest.approx(np.mean((probability - is_observed) ** 2))
    assert scores["test.real_mean.total"] == pytest.approx(rows.observed.sum(axis=1).mean())
    assert scores["test.misses.best=maths"] == scores["test.false_alarms.best=physics"]
    kinds = {
        output["name"]: output["kind"] for output in results.plan.tasks[0].metadata["outcomes"]
    }
    assert kinds == {
        "top": "event",
        "best=maths": "event",
        "best=physics": "event",
        "total": "number",
    }


def test_derived_output_of_classes_sums_probabilities():
    frame = make_grades(600)
    frame["grade"] = pd.cut(frame.maths, [-99, 6, 8, 99], labels=["c", "b", "a"]).astype(str)
    results = run_dataset(
        'inputs = [ability], target = grade, outcomes { passes = grade != "c" }', frame
    )
    predictions = results.model("t").predict(frame)
    assert predictions["passes"].tolist() == pytest.approx(
        predictions["score.a"] + predictions["score.b"]
    )
    scores, rows = load_first_trial(results)
    assert scores["test.real_rate.passes"] == pytest.approx(1 - rows.observed[:, 2].mean())


def test_derived_outputs_never_use_training_residuals():
    settings = f"{TWO_TARGETS}, outcomes {{ top = maths > 8 }}, split = in_order(validation = 0)"
    results = run_dataset(settings, make_grades(200))
    scores, rows = load_first_trial(results)
    assert not [name for name in scores if "coverage" in name or "top" in name]
    assert not rows.extras
    assert "are not scored" in results.plan.tasks[0].description[-1]


def test_folds_without_validation_rows_use_only_earlier_residuals():
    settings = """time = day, inputs = [ability], target = maths, outcomes { top = maths > 8 }
    split = rolling(folds = 3, validation = 0)"""
    frame = make_grades(40).assign(day=range(40))
    scores, rows = load_first_trial(run_dataset(settings, frame))
    assert np.isnan(rows.extras["low"]).ravel().tolist() == (rows.fold_indices == 0).tolist()
    assert scores["test.real_rate.top"] == (frame.maths[20:] > 8).mean()
    frame.loc[30:, "maths"] += 100
    _, shifted = load_first_trial(run_dataset(settings, frame))
    np.testing.assert_array_equal(shifted.extras["high"], rows.extras["high"])


@pytest.mark.parametrize(
    ("settings", "code", "value"),
    [
        (f"{TWO_TARGETS}, outcomes {{ rises = maths > ability }}", "unknown-name", "ability"),
        (f"{TWO_TARGETS}, outcomes {{ low = maths < 5 }}", "name-conflict", "low"),
        (
            f"{TWO_TARGETS}, outcomes {{ both = [maths, physics] > 5 }}",
            "invalid-formula",
            "outcome",
        ),
        (f'{TWO_TARGETS}, outcomes {{ odd = maths == "a" }}', "invalid-type", "number"),
        ("outcomes { top = maths > 8 }", "missing-setting", "target"),
    ],
)
def test_build_derived_outputs_rejects_invalid_formulas(get_spec_errors, settings, code, value):
    (error,) = get_spec_errors(make_spec(settings), data={"d": make_grades(50)})
    assert (error.code, error.span.line) == (code, 4)
    assert value in error.message
