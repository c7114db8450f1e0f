import pytest

import gaexp
from tests.plugins.search_helpers import run_trials


def test_problem_objective_passes_integers_and_counts_every_failed_call():
    failures = []

    @gaexp.function
    def ribs(count: int):
        if count > 10:
            failures.append(count)
            raise ValueError("too many")
        return len(range(count))

    spec = """
    problem p { variables { n = integer(1, 9) }, minimize = n
      subject_to = ribs(2 * n) <= 4 or n > 5 }
    trainer t = ga { population = 9, generations = 3 }
    """
    results = gaexp.run(spec, plugins=[ribs], workers=1)
    (trial,), counts = results.to_json()["trials"], 2 * results.evaluations["n"]
    assert trial["facts"]["failed_calls"] == (counts > 10).sum() > 0
    assert sorted(failures) == sorted(set(counts[counts > 10]))
    assert trial["solution"] == {"n": 1}


@pytest.mark.parametrize(
    ("constraint", "expected"),
    [
        ("0.1 * count <= 0.3", 3),
        ("0.1 * count - 0.3 <= 0", 3),
        ("0 <= 1 + (0.3 - 0.1 * count) - 1", 3),
        ("1e-20 * count <= 3e-20", 3),
        ("0.7 * count < 2.1", 2),  # 0.7 * 3 is 2.0999999999999996
        ("0.1 * count <= 0.2999999999", 2),
    ],
)
def test_constraint_ignores_rounding_error(constraint, expected):
    (trial,) = run_trials(f"""
    problem sacks {{
      variables {{ count = integer(0, 10) }}, maximize = count, subject_to = [{constraint}]
    }}
    trainer search = ga {{ population = 10, generations = 30 }}""")
    assert (trial["solution"], trial["facts"]["feasible"]) == ({"count": expected}, True)
