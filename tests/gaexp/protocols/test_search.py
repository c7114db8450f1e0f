import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gaexp import Scores

COSTS = st.sampled_from([0, 1, 2, 3, 0.5, np.inf, -np.inf, np.nan])


@st.composite
def generate_scores(draw, objective_count, costs=COSTS):
    count = draw(st.integers(1, 15))
    shape = (count,) if objective_count == 1 else (count, objective_count)
    violations = st.sampled_from(draw(st.sampled_from([[0], [0, 0, 0, 1, 2]])))
    return Scores(
        draw(arrays(float, shape, elements=costs, fill=st.nothing())),
        draw(arrays(float, count, elements=violations, fill=st.nothing())),
    )


def is_dominating(scores, a, b):
    """Deb's constrained domination, with NaN last."""
    costs = scores.costs.reshape(len(scores.costs), -1)
    violations = np.where(np.isnan(costs).any(axis=1), np.inf, scores.violations)
    if violations[a] != violations[b] or (violations[a] and costs.shape[1] > 1):
        return violations[a] < violations[b]
    return (costs[a] <= costs[b]).all() and (costs[a] < costs[b]).any()


@pytest.mark.parametrize("objective_count", [2, 3, 4])
@given(data=st.data())
def test_compute_rank_keys_matches_brute_force_pareto_fronts(objective_count, data):
    scores = data.draw(generate_scores(objective_count))
    remaining, fronts, index = set(range(len(scores.costs))), np.empty(len(scores.costs)), 0
    while remaining:
        front = [b for b in remaining if not any(is_dominating(scores, a, b) for a in remaining)]
        fronts[front], remaining, index = index, remaining - set(front), index + 1
    assert scores.compute_rank_keys().tolist() == fronts.tolist()


@given(generate_scores(1))
def test_compute_rank_keys_orders_by_feasibility_and_cost_with_nan_last(scores):
    keys = scores.compute_rank_keys()
    for a, b in itertools.permutations(range(len(keys)), 2):
        assert (keys[a] < keys[b]) == is_dominating(scores, a, b)


@pytest.mark.parametrize("objective_count", [2, 3])
@given(data=st.data())
def test_compute_hypervolume_equals_count_of_dominated_cells(objective_count, data):
    scores = data.draw(
        generate_scores(objective_count, st.sampled_from([0, 1, 2, 3, 4, 5, np.inf, np.nan]))
    )
    feasible = scores.costs[scores.violations == 0]
    cells = itertools.product(range(4), repeat=objective_count)
    dominated = sum((feasible <= cell).all(axis=1).any() for cell in cells)
    assert scores.compute_hypervolume(np.full(objective_count, 4.0)) == dominated
