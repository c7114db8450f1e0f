"""The evaluator, through which an optimizer's candidates reach an objective."""

import numpy as np

from gaexp.exceptions import BudgetExhaustedError, Refusal
from gaexp.protocols.search import Candidates, IncrementalObjective, Objective, Scores
from gaexp.protocols.training import Budget, Result
from gaexp.tasks.objective import ProblemObjective
from gaexp.typing import Floats
from gaexp.utils.formatting import format_count

DEFAULT_MAX_EVALUATIONS = 20_000


class Evaluator:
    """Validates batches of candidates, and evaluates them within the limit of one stage.

    `max_evaluations` defaults to the stage's share of `evaluations`, or else to 20,000.
    `validates=False` is for optimizers whose candidates are valid by construction. The Python
    calls of a batch are deduplicated, stored and spread over the workers by the run's executor.
    """

    def __init__(
        self,
        objective: Objective,
        budget: Budget,
        previous: Result | None = None,
        max_evaluations: float | None = None,
        *,
        validates: bool = True,
    ) -> None:
        self.objective, self.budget, self.previous = objective, budget, previous
        self.space, self.validates = objective.space, validates
        if max_evaluations is None:
            max_evaluations = budget.share or DEFAULT_MAX_EVALUATIONS
        self.max_evaluations = min(max_evaluations, budget.limit)
        self._incremental = objective if isinstance(objective, IncrementalObjective) else None

    @property
    def initial(self) -> Candidates | None:
        """The starting points, best first: the previous stage's, or the problem's `initial`."""
        return self.previous.candidates if self.previous else None

    @property
    def has_constraints(self) -> bool:
        """Whether `evaluate_with_constraints` returns any constraint values."""
        objective = self.objective
        return not isinstance(objective, ProblemObjective) or bool(objective.problem.constraints)

    @property
    def remaining(self) -> float:
        return self.max_evaluations - self.budget.used

    @property
    def progress(self) -> float:
        return self.budget.used / self.max_evaluations

    def clamp_count(self, count: int) -> int:
        """Limit `count` to the remaining evaluations."""
        return int(min(count, self.remaining))

    def validate_candidates(self, candidates: Candidates) -> Candidates:
        """Return `candidates` in the types of their blocks, or raise a `Refusal`."""
        code, expected = "invalid-plugin-output", format_count(len(self.space), "array")
        hint = "Pass one array of shape (candidates, size) for each block of the space."
        if not isinstance(candidates, list) or len(candidates) != len(self.space):
            raise Refusal(f"candidates must be a list of {expected}", hint, code=code)
        candidates = [
            block.validate_values(np.asarray(values), "a candidate")
            for block, values in zip(self.space, candidates, strict=True)
        ]
        if len(counts := {len(values) for values in candidates}) > 1 or 0 in counts:
            message = f"the arrays of a batch need one positive row count, not {sorted(counts)}"
            raise Refusal(message, hint, code=code)
        return candidates

    def advance_batch(self, candidates: Candidates) -> bool:
        """Let an `IncrementalObjective` work on `candidates`. Return whether they are ready."""
        return self._incremental is None or self._incremental.advance_batch(candidates)

    def evaluate(self, candidates: Candidates) -> Scores:
        """Raises `BudgetExhaustedError`, and evaluates nothing, if the batch exceeds the limit."""
        return self.objective.evaluate(self._accept_batch(candidates))

    def evaluate_first_batch(self, candidates: Candidates) -> Scores:
        """Like `evaluate`, but starting points keep their scores and consume no budget."""
        previous, objective = self.previous, self.objective
        is_deterministic = isinstance(objective, ProblemObjective) and not objective.is_noisy
        if not (is_deterministic and previous and previous.candidates and previous.scores):
            return self.evaluate(candidates)
        known = {key: index for index, key in enumerate(_compute_row_keys(previous.candidates))}
        indices = np.array([known.get(key, -1) for key in _compute_row_keys(candidates)])
        scores = [previous.scores]
        if len(new_rows := np.flatnonzero(indices < 0)):
            scores.append(self.evaluate([values[new_rows] for values in candidates]))
            indices[new_rows] = len(previous.scores.costs) + np.arange(len(new_rows))
        return Scores.joined(scores).take(indices)

    def evaluate_with_constraints(self, candidates: Candidates) -> tuple[Scores, Floats]:
        """Also return each candidate's constraint values, which are positive where violated."""
        if isinstance(self.objective, ProblemObjective):
            return self.objective.evaluate_with_constraints(self._accept_batch(candidates))
        scores = self.evaluate(candidates)  # other objectives report only the total violation
        return scores, scores.violations[:, None]

    def _accept_batch(self, candidates: Candidates) -> Candidates:
        if self.validates:
            candidates = self.validate_candidates(candidates)
        if (count := len(candidates[0])) > self.remaining:
            raise BudgetExhaustedError(
                f"a batch of {count} exceeds the remaining budget of {self.remaining}. "
                "Limit its size with evaluator.clamp_count(count)."
            )
        return candidates


def _compute_row_keys(candidates: Candidates) -> list[bytes]:
    return [row.tobytes() for row in np.hstack(candidates, dtype=float)]
