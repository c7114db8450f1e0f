import cloudpickle
import numpy as np
import pandas as pd
import pytest

import gaexp
from gaexp.serialization.codec import serialize
from gaexp_tuning import objective
from tests.plugins.search_helpers import run_trials, train_first_arm


def create_sparse_frame(row_count=300):
    """The target depends on 3 of the 20 input columns."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(-2, 2, (row_count, 20))).add_prefix("c")
    return frame.assign(
        y=np.sin(frame.c2) + frame.c7 * frame.c11 / 2 + rng.normal(0, 0.1, row_count)
    )


DATA = {"d": create_sparse_frame()}
DATASET = 'dataset d { source = file("d"), target = y }\n'
SMALL_SEARCH = "by = ga { population = 6, generations = 3 }"


def test_evolve_selects_relevant_inputs_and_beats_all_inputs():
    spec = f"""{DATASET}
    repeats = 5
    trainer plain = backprop {{ epochs = 200 }}
    trainer evolved = evolve(plain, inputs = true)
    """
    results = gaexp.run(spec, data=DATA)
    trials = results.to_json()["trials"]
    selected_inputs = [
        set(t["facts"]["inputs"].strip("[]").split(", ")) for t in trials if t["arm"] == "evolved"
    ]
    assert (
        sum(names >= {"c2", "c7", "c11"} and len(names) <= 3 + 8 for names in selected_inputs) >= 4
    )
    errors = results.trials.groupby("arm")["test.rmse"].median()
    assert errors["evolved"] < 0.6 * errors["plain"]
    assert results.model("evolved").predict(DATA["d"])["predicted"].corr(DATA["d"]["y"]) > 0.9


def test_chosen_trainer_text_reproduces_model():
    template = """backprop {
      epochs = 30, rule = pick(rprop, momentum(rate = pick(real(0.01, 0.2))))
      network { hidden = pick([pick(2..6)], [3, pick(2, 4)]), activation = pick(tanh, sigmoid) }
    }"""
    evolved = run_trials(f"{DATASET}trainer t = evolve({template}, {SMALL_SEARCH})", data=DATA)[0]
    pasted = run_trials(f"{DATASET}trainer t = {evolved['facts']['chosen']}", data=DATA)[0]
    assert pasted["metrics"] == evolved["metrics"]
    assert evolved["evaluations"] == 30 * (evolved["facts"]["candidates"] + 1)


def test_evolve_trains_each_candidate_once_without_validation_rows():
    calls = []

    @gaexp.component("trainer")
    def spy(data, budget, *, size: int = 1):
        calls.append((size, {*data.train.y[:, 0], *data.validation.y[:, 0]}))
        return gaexp.Trainer.of(gaexp.load_registry().get_component("trainer", "constant").target)(
            data=data, budget=budget
        )

    spec = f"{DATASET}trainer t = evolve(spy(size = pick(1..4)), {SMALL_SEARCH})"
    experiment = gaexp.check(spec, data=DATA, plugins=[spy])
    data = experiment.task_groups[0].task.create_repeat(0, 0).get_fold_data(0).data
    gaexp.run(experiment, workers=1)
    *candidates, _final = calls
    assert len({size for size, _ in candidates}) == len(candidates) > 1
    assert all(rows == set(data.train.y[:, 0]) for _, rows in candidates)


@pytest.mark.parametrize("budget", [2, 45, 200])
def test_evolve_stays_within_budget(budget):
    spec = f"{DATASET}trainer t = evolve(backprop(epochs = pick(10..40)), {SMALL_SEARCH})"
    trial = gaexp.run(spec, data=DATA, set=[f"evaluations={budget}"]).to_json()["trials"][0]
    assert (trial["state"], trial["evaluations"] <= budget) == ("done", True)


def test_evolve_ranks_diverging_candidate_last():
    spec = (
        f"{DATASET}trainer t = evolve(backprop(momentum(rate = pick(1e6, 0.05))), {SMALL_SEARCH})"
    )
    assert "rate = 0.05" in gaexp.run(spec, data=DATA).to_json()["trials"][0]["facts"]["chosen"]


@pytest.mark.parametrize(
    ("trainer", "overrides", "code", "name"),
    [
        ("evolve(backprop)", [], "invalid-pick", "evolve"),
        ("evolve(backprop, inputs = true)", ["d.reduce=pca"], "conflicting-settings", "inputs"),
        (
            "evolve(backprop(rule = pick(momentum, rprop), batch = pick(full, 8)))",
            [],
            "conflicting-settings",
            "rprop",
        ),
        (
            "evolve(backprop(epochs = pick(5, 9)), by = backprop)",
            [],
            "incompatible-task",
            "backprop",
        ),
    ],
)
def test_evolve_rejects_invalid_search(trainer, overrides, code, name, get_spec_errors):
    (error,) = get_spec_errors(f"{DATASET}trainer t = {trainer}", data=DATA, set=overrides)
    assert error.code == code
    assert name in error.message


@pytest.mark.parametrize("optimizer", ["ga(population = 6, generations = 1)", "polish(effort = 9)"])
def test_evolve_result_is_independent_of_slices_and_checkpoints(optimizer, monkeypatch):
    trainer = (
        "ga(population = 4, generations = 3, crossover_rate = pick(real(1e-3, 1, log = true)))"
    )
    spec = f"{DATASET}trainer t = evolve({trainer}, by = {optimizer})"
    frame = DATA["d"].iloc[:40, -3:]
    expected = train_first_arm(spec, data={"d": frame})
    monkeypatch.setattr(objective, "SLICE_SECONDS", 0)
    actual = train_first_arm(spec, data={"d": frame}, resumes=True)
    assert serialize(actual.state) == serialize(expected.state)


def test_evolve_gives_identical_results_on_executor_that_pickles():
    class PicklingExecutor:
        def map(self, function, items):
            batch_sizes.append(len(items))
            outputs = [cloudpickle.loads(cloudpickle.dumps((function, x))) for x in items[::-1]]
            return [cloudpickle.loads(cloudpickle.dumps(f(x))) for f, x in outputs][::-1]

    batch_sizes = []
    spec = f"{DATASET}trainer t = evolve(backprop(epochs = 5), inputs = true, {SMALL_SEARCH})"
    actual = train_first_arm(spec, data=DATA, executor=PicklingExecutor())
    assert serialize(actual.state) == serialize(train_first_arm(spec, data=DATA).state)
    assert batch_sizes[0] == 6
