"""Metrics of a problem's solution."""

import gaexp
from gaexp import Floats, Problem, Scores

PROBLEM_TASKS = ("problem",)


@gaexp.component("metric", tasks=PROBLEM_TASKS, higher_is_better=None, default_for=PROBLEM_TASKS)
def best(values: Floats) -> float:
    """The objective value of the best solution found."""
    return float(values[0])


@gaexp.component("metric", tasks=PROBLEM_TASKS)
def violation(violations: Floats, problem: Problem) -> float | None:
    """The solution's total constraint violation: 0 if it is feasible."""
    return float(violations[0]) if problem.constraints else None


@gaexp.component("metric", tasks=PROBLEM_TASKS, higher_is_better=True, default_for=PROBLEM_TASKS)
def hypervolume(scores: Scores, reference: Floats) -> float:
    """Multi-objective: the volume between the feasible Pareto front and the reference point."""
    return scores.compute_hypervolume(reference)
