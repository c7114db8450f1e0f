from tests.plugins.search_helpers import FunctionSpy, run_trials


def test_random_search_returns_best_sample():
    spy = FunctionSpy(lambda x: x)
    problem = "problem p { variables { x = real(0, 1) }, maximize = f(x) }"
    spec = f"evaluations = 1234\n{problem}\ntrainer t = random_search"
    (trial,) = run_trials(spec, plugins=spy.plugins)
    assert trial["evaluations"] == len(set(spy.calls)) == 1234
    assert trial["metrics"]["best"] == trial["solution"]["x"] == max(spy.calls)[0]
