"""The best point of a local search, and the evaluation of its neighbors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import gaexp
from gaexp import Array, BudgetExhaustedError, Candidates, Evaluator, Floats, Scores

MAX_BATCH_VALUES = 1_000_000  # the total size of the neighbors that are evaluated in one call

type NeighborEvaluator = Callable[[dict[int, Array]], tuple[Scores, Floats]]
"""`Incumbent.evaluate_neighbors` of the current start, which also records the progress."""


@dataclass
class Incumbent(gaexp.Record):
    """The best candidate found so far from one starting point."""

    values: Candidates
    scores: Scores
    remaining_evaluations: int

    def evaluate_neighbors(
        self, evaluator: Evaluator, changes: dict[int, Array]
    ) -> tuple[Scores, Floats]:
        """Evaluate copies with the blocks in `changes` replaced, and adopt the best if better.

        Return their scores and their constraint values. If the remaining evaluations do not cover
        all copies, the first ones are evaluated, and `BudgetExhaustedError` is raised.
        """
        requested_count = len(next(iter(changes.values())))
        if not (count := min(requested_count, self.remaining_evaluations)):
            raise BudgetExhaustedError
        self.remaining_evaluations -= count
        neighbors = [
            changes[index][:count] if index in changes else values.repeat(count, axis=0)
            for index, values in enumerate(self.values)
        ]
        scores, constraint_values = evaluator.evaluate_with_constraints(neighbors)
        if best_index := Scores.joined([self.scores, scores]).order()[0]:
            row = np.array([best_index - 1])
            self.values, self.scores = [values[row] for values in neighbors], scores.take(row)
        if count < requested_count:
            raise BudgetExhaustedError
        return scores, constraint_values
