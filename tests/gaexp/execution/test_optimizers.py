"""Ask/tell optimizers of plugins, and routines that are wrapped as such."""

import gc
import threading

import numpy as np
import pytest
from scipy import optimize

import gaexp
from tests.docs.test_pages import ROOT, write_plugin_examples
from tests.plugins.search_helpers import FunctionSpy, assert_resumes_exactly, train_first_arm

PROBLEM = "problem p { variables { x = real(-2, 2, size = 2) }, minimize = f(x) }\n"
SPHERE = "problem p = sphere(3, true)\n"


def create_optimizer(create_batch, create_state=dict, tell=None):
    class Scripted:
        def __init__(self, rng):
            self.rng = rng

        def create_state(self):
            return create_state()

        def ask(self, state):
            return create_batch(self.rng)

        def tell(self, state, candidates, scores):
            return tell and tell(state, scores)

    return gaexp.component("trainer", name="scripted", tasks=("problem",))(Scripted)


def create_routine_trainer(routine):
    @gaexp.component("trainer", tasks=("problem",))
    def wrapped(evaluator, rng):
        return gaexp.RoutineOptimizer(routine, evaluator, rng)

    return wrapped


def test_adapter_truncates_last_batch_and_returns_its_best_point():
    spy, batch_sizes = FunctionSpy(lambda x: -len(spy.calls)), []
    optimizer = create_optimizer(
        lambda rng: [rng.uniform(-2, 2, (10, 2))],
        tell=lambda state, scores: batch_sizes.append(len(scores.costs)),
    )
    spec = f"evaluations = 27\n{PROBLEM}trainer t = scripted"
    run = train_first_arm(spec, plugins=[optimizer, *spy.plugins])
    assert (batch_sizes, run.state.evaluations, len(spy.calls)) == ([10, 10], 27, 27)
    assert run.result.candidates[0][0].tolist() == spy.calls[-1][0].tolist()
    assert run.series["best"].tolist() == [-10, -20, -27]


@pytest.mark.parametrize(
    "batch",
    [[np.full((2, 3), 6.0)], [np.full((2, 3), np.nan)], [np.ones(3)], [np.ones((0, 3))], None],
)
def test_adapter_rejects_invalid_batch(batch):
    with pytest.raises(gaexp.Refusal) as raised:
        train_first_arm(
            f"{SPHERE}trainer t = scripted", plugins=[create_optimizer(lambda _: batch)]
        )
    assert raised.value.code == "invalid-plugin-output"


@pytest.mark.parametrize(("step", "evaluations"), [(0, 1), (3, 5)])
def test_unstorable_state_fails_trial_that_needs_no_checkpoint(step, evaluations):
    def tell(state, scores):
        state.append(object() if len(state) == step else 0)

    optimizer = create_optimizer(lambda _: [np.ones((1, 3))], list, tell)
    spec = f"evaluations = 5\n{SPHERE}trainer t = scripted"
    (trial,) = gaexp.run(spec, plugins=[optimizer], workers=1).to_json()["trials"]
    assert (trial["state"], trial["evaluations"]) == ("failed", evaluations)
    assert "invalid-plugin-output" in trial["error"]


def test_overspending_trainer_fails_only_its_trial():
    @gaexp.component("trainer", tasks=("problem",))
    def overspend(objective):
        objective.evaluate([np.ones((9, 3))])

    spec = f"evaluations = 5\n{SPHERE}trainer t = overspend\ntrainer r = random_search"
    results = gaexp.run(spec, plugins=[overspend], workers=1)
    assert results.trials["state"].tolist() == ["failed", "done"]


def test_resumed_routine_evaluates_the_points_of_direct_scipy_call_once():
    def minimize(f):
        optimize.minimize(f, [-1.2, 1], method="Nelder-Mead", bounds=[(-2, 2)] * 2)

    expected, spy = [], FunctionSpy(optimize.rosen)
    minimize(lambda x: expected.append(x.tolist()) or optimize.rosen(x))
    plugins = [create_routine_trainer(minimize), *spy.plugins]
    spec = f"evaluations = 40\n{PROBLEM}trainer t = wrapped"
    run = train_first_arm(spec, plugins=plugins, resumes=True)
    assert [x.tolist() for (x,) in spy.calls] == expected[:40]
    assert run.result.scores.costs[0] == min(map(optimize.rosen, np.array(expected[:40])))


def test_end_of_budget_stops_routine_that_catches_exceptions():
    threads = []

    def loop_forever(f):
        threads.append(threading.current_thread())
        while True:
            try:
                f(f.rng.uniform(f.low, f.high))
            except Exception:
                continue

    spec = f"evaluations = 9\n{SPHERE}trainer t = wrapped"
    run = train_first_arm(spec, plugins=[create_routine_trainer(loop_forever)])
    gc.collect()
    threads[0].join(30)
    assert (run.state.evaluations, threads[0].is_alive()) == (9, False)


def test_routine_exception_propagates():
    plugins = [create_routine_trainer(lambda f: f(f.x0) / 0)]
    with pytest.raises(ZeroDivisionError):
        train_first_arm(f"{SPHERE}trainer t = wrapped", plugins=plugins)


def test_diverging_replay_is_rejected():
    rng = np.random.default_rng(0)
    plugins = [create_routine_trainer(lambda f: [f(rng.random(3)) for _ in range(5)])]
    with pytest.raises(gaexp.Refusal) as raised:
        train_first_arm(f"{SPHERE}trainer t = wrapped", plugins=plugins, resumes=True)
    assert raised.value.code == "invalid-plugin-output"


def test_flat_objective_decodes_variables_and_orders_costs():
    problem = """problem p {
      variables { n = integer(1, 4), order = permutation(3), x = real(-1, 1) }
      maximize = n + 10 * order[0] + sqrt(x)
      subject_to = [n <= 2]
      initial = { n = 2, order = [2, 0, 1], x = 0 }
    }
    """
    costs = []

    def evaluate_points(f):
        points = [[1.4, 0.9, 0.1, 0.5, 7], [3, 0, 1, 2, 0], [4, 0, 1, 2, 0], [1, 0, 1, 2, -1]]
        costs.extend([f(f.x0), *f.evaluate_batch(points)])

    plugins = [create_routine_trainer(evaluate_points)]
    train_first_arm(f"{problem}trainer t = wrapped", plugins=plugins)
    assert costs == pytest.approx([-22, -12, 2e30, 3e30, 1e60])


@pytest.mark.parametrize("trainer", ["simplex", "pycma"])
def test_documented_wrapper_converges_and_resumes(trainer, tmp_path):
    pages = write_plugin_examples(ROOT / "docs" / "plugins.md", tmp_path)
    plugins = [path for path in pages if f"def {trainer}(" in path.read_text()]
    spec = f"{SPHERE}trainer t = {trainer}\nevaluations = "
    assert train_first_arm(f"{spec}600", plugins=plugins).result.scores.costs[0] < 1e-6
    assert_resumes_exactly(f"{spec}20", plugins=plugins)
