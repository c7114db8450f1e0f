"""Whether a trial reached its target value, and after how many evaluations.

The target is the problem's `target_value`, or else the trainer's `stop_at`. The results are stored
in the trial's facts as `target_value`, `reached` and `evaluations_to_target`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gaexp.expressions.operators import compute_rounding_tolerance
from gaexp.protocols.search import Problem, Scores
from gaexp.protocols.training import LearningCurve
from gaexp.typing import Booleans


class TargetTracker:
    """Counts evaluations up to the first success, in `facts`, which spans stages and resumes."""

    def __init__(self, problem: Problem, facts: dict[str, Any]) -> None:
        self.facts, self.is_noisy = facts, problem.is_noisy
        self.sign = 1 if problem.minimize else -1
        if problem.target_value is not None:
            facts["target_value"] = problem.target_value

    def record_batch(self, scores: Scores) -> None:
        """A noisy value can meet the target by chance, so then all evaluations count."""
        if "target_value" not in self.facts or self.is_noisy or self.facts.get("reached"):
            return
        indices = np.flatnonzero(self._find_successes(scores))
        count = int(indices[0]) + 1 if len(indices) else len(scores.costs)
        self.facts["evaluations_to_target"] = self.facts.get("evaluations_to_target", 0) + count
        self.facts["reached"] = bool(len(indices))

    def score_solution(self, scores: Scores) -> dict[str, bool]:
        """Return the fact `reached` for the final solution, whichever stage found it."""
        if "target_value" not in self.facts:
            return {}
        if not (is_reached := bool(self._find_successes(scores)[0])):
            self.facts.pop("evaluations_to_target", None)
        return {"reached": is_reached}

    def _find_successes(self, scores: Scores) -> Booleans:
        target_cost = self.sign * self.facts["target_value"]
        max_cost = target_cost + compute_rounding_tolerance(target_cost)
        return np.asarray((scores.costs <= max_cost) & (scores.violations == 0))


def find_evaluations_to_loss(curves: Sequence[LearningCurve], target_loss: float) -> int | None:
    """Return the evaluations at the first point whose `best` is at most `target_loss`, if any."""
    for curve in curves:
        indices = np.flatnonzero(np.asarray(curve.series.get("best", ())) <= target_loss)
        if len(indices):
            return int(curve.series["evaluations"][indices[0]])
    return None
