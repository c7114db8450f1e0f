import numpy as np
import pandas as pd
import pytest

import gaexp


@gaexp.component("model")
def shifted(raw, *, by):
    return raw[:, :1] + by


@gaexp.component("trainer")
def fixed_offset(rng, *, by: float = 0.0, noise: float = 0.0, failure_rate: float = 0.0):
    if rng.random() < failure_rate:
        raise gaexp.DivergenceError("intentional divergence")
    return gaexp.Model.of(shifted, by=by + noise * rng.random())


def run_trainers(trainers, frame, split="in_order", repeats=1, extra_dataset=""):
    dataset = f'dataset d {{ source = file("d.csv"), inputs = [x], target = y, split = {split} }}'
    spec = f"repeats = {repeats}\n{dataset}\n{extra_dataset}\n{trainers}"
    data = dict.fromkeys("de" if extra_dataset else "d", frame)
    return gaexp.run(spec, data=data, plugins=[shifted, fixed_offset], workers=1)


@pytest.fixture
def drifting_frame():
    """y - x is 0 in the training rows, 1 in the validation rows and 2 in the test rows."""
    x = np.random.default_rng(0).normal(size=100)
    return pd.DataFrame({"x": x, "y": x + np.repeat([0, 1, 2], [70, 15, 15])})


@pytest.fixture
def noisy_frame():
    x, noise = np.random.default_rng(0).normal(size=(2, 100))
    return pd.DataFrame({"x": x, "y": x + noise})


def test_model_is_selected_on_validation_and_reports_mean_test_score(drifting_frame):
    results = run_trainers(
        "trainer g = fixed_offset { by = sweep(0.9, 1.9), noise = 0.2 }", drifting_frame, repeats=5
    )
    arm_trials = results.trials.query("arm == 'g[by=0.9]'")
    model = results.model()
    assert abs(model.model["by"] - 1) == pytest.approx(arm_trials["validation.rmse"].min())
    assert model.about[0] == "g[by=0.9] on d, the best of 4 arms by mean validation.rmse"
    assert f"mean test.rmse is {arm_trials['test.rmse'].mean():.4g}" in model.about[2]


def test_model_accepts_trainer_or_arm_name(drifting_frame):
    results = run_trainers("trainer g = fixed_offset { by = sweep(3, 4) }", drifting_frame)
    assert results.model("g").model["by"] == 3
    assert results.model("g[by = 4]").model["by"] == 4
    with pytest.raises(gaexp.Refusal) as raised:
        results.model("liner")
    assert raised.value.code == "unknown-name"
    assert '"linear"' in raised.value.hint


def test_model_of_arm_with_failures_is_selected_only_by_name(drifting_frame):
    trainers = (
        "trainer flaky = fixed_offset(by = 1, failure_rate = 0.5)\n"
        "trainer failing = fixed_offset(failure_rate = 1)"
    )
    results = run_trainers(
        f"{trainers}\ntrainer stable = fixed_offset(by = 0.5)", drifting_frame, repeats=8
    )
    assert results.model().model["by"] == 0.5
    assert " of 8 repeats" in results.model("flaky").about[2]
    with pytest.raises(gaexp.Refusal, match="failing") as raised:
        results.model("failing")
    assert raised.value.code == "no-results"


def test_model_requires_task_name_with_several_datasets(drifting_frame):
    second_dataset = 'dataset e { source = file("e.csv"), inputs = [y], target = x }'
    results = run_trainers("trainer g = fixed_offset", drifting_frame, extra_dataset=second_dataset)
    assert results.model(task="e").targets[0].name == "x"
    with pytest.raises(gaexp.Refusal) as raised:
        results.model()
    assert raised.value.code == "ambiguous-name"


def test_model_rejects_spec_without_dataset():
    results = gaexp.run("problem p = sphere\ntrainer r = random_search\nevaluations = 9", workers=1)
    with pytest.raises(gaexp.Refusal) as raised:
        results.model()
    assert raised.value.code == "incompatible-task"


@pytest.mark.parametrize(
    "split", ["random(test = 60)", "kfold(5)", "rolling(3)", "leave_one_out(validation = 0)"]
)
def test_model_is_refitted_on_all_rows_if_splits_vary(noisy_frame, split):
    model = run_trainers("trainer t = linear", noisy_frame, split).model("t")
    expected = np.polyval(np.polyfit(noisy_frame.x, noisy_frame.y, 1), noisy_frame.x)
    predictions = model.predict(noisy_frame)
    assert predictions["predicted"].tolist() == pytest.approx(expected)
    assert model.about[1] == "refitted on all 100 rows"
    assert noisy_frame.y.between(predictions["low"], predictions["high"]).mean() == pytest.approx(
        0.9, abs=0.05
    )


def test_model_refit_holds_out_validation_rows_for_early_stopping(noisy_frame):
    trainer = "trainer t = backprop { epochs = 300, network { hidden = [20] } }"
    results = run_trainers(trainer, noisy_frame, "kfold(3)")
    model = results.model("t")
    assert model.about[1] == "refitted on all 100 rows, 10 of them for validation"
    pd.testing.assert_frame_equal(
        model.predict(noisy_frame), results.model("t").predict(noisy_frame)
    )


def test_model_refit_supports_tuning_trainer(noisy_frame):
    search = "evolve(fixed_offset(by = pick(0, 5, 9)), by = ga { population = 8, generations = 2 })"
    assert (
        run_trainers(f"trainer t = {search}", noisy_frame, "kfold(2)").model("t").model["by"] == 0
    )


def test_model_is_not_selected_by_test_score(drifting_frame):
    trainers = "trainer g = fixed_offset { by = sweep(0, 2) }"  # 2 is exact on the test rows
    model = run_trainers(trainers, drifting_frame, "in_order(0, 15)").model()
    predictions = model.predict(pd.DataFrame({"x": [0.0]}))[["predicted", "low", "high"]]
    assert predictions.iloc[0].tolist() == pytest.approx([0, 2, 2])
    assert "no validation score" in model.about[0]


def test_model_is_first_repeat_if_only_test_rows_are_fixed(noisy_frame):
    results = run_trainers("trainer t = linear", noisy_frame, "marked(x > 1)", repeats=6)
    assert results.trials.query("arm == 't'")["validation.rmse"].argmin() != 0
    assert results.model("t").about[1].startswith("the model of repeat 0,")


def test_model_is_selected_by_defined_metric_if_r2_is_undefined(drifting_frame):
    drifting_frame.loc[70:84, "y"] = 1.0  # the validation rows
    trainers = "metric = r2\ntrainer g = fixed_offset { noise = 3 }"
    results = run_trainers(trainers, drifting_frame, repeats=5)
    trials = results.trials.query("arm == 'g'")
    assert trials["validation.r2"].isna().all()
    repeat = trials["validation.rmse"].argmin()
    assert repeat != 0
    expected = f"repeat {repeat}, the best of 5 by validation.rmse, as validation.r2 is undefined"
    assert expected in results.model("g").about[1]


@pytest.mark.parametrize(("tags", "row_count"), [({}, 85), ({"uses_validation": False}, 100)])
def test_model_is_refitted_once_and_keeps_validation_rows_by_default(noisy_frame, tags, row_count):
    row_counts = []

    @gaexp.component("trainer", **tags)
    def counting(data):
        row_counts.append(len(data.train))
        return gaexp.Model.of(shifted, by=0.0)

    spec = 'repeats = 1\ndataset d { source = file("d.csv"), target = y }\ntrainer t = counting'
    results = gaexp.run(spec, data={"d": noisy_frame}, plugins=[shifted, counting], workers=1)
    results.model("t")
    results.model("t")
    assert row_counts == [70, row_count]


def test_model_has_no_interval_or_test_score_without_held_out_rows(noisy_frame):
    model = run_trainers("trainer t = linear", noisy_frame, "none").model("t")
    predictions = model.predict(noisy_frame)
    assert predictions[["low", "high"]].isna().all(axis=None)
    assert "interval" in predictions.attrs["notes"][0]
    assert "no test score" in model.about[2]
