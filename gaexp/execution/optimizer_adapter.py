"""The adapter that runs an ask/tell optimizer as an iterative trainer."""

from dataclasses import dataclass, replace
from typing import Any

from gaexp.exceptions import Refusal
from gaexp.execution.evaluator import Evaluator
from gaexp.protocols.search import Candidates, Scores
from gaexp.protocols.training import History, Optimizer, ReportingOptimizer, Result
from gaexp.serialization.records import Record
from gaexp.tasks.objective import progress_of

ARCHIVE_SIZE = 100


@dataclass
class OptimizerAdapterState(Record):
    optimizer_state: Any
    archive: Result | None = None
    """The best candidates so far, best first, unless the optimizer reports them itself."""
    pending: Candidates | None = None
    """The batch that was asked for and is not evaluated yet."""
    is_truncated: bool = False
    batch_count: int = 0
    progress: float = 0.0


class OptimizerAdapter:
    """Each step asks for a batch, evaluates it, and tells the optimizer its scores.

    A batch that exceeds the budget is truncated, and the result has the best point evaluated.
    """

    def __init__(self, optimizer: Optimizer[Any], evaluator: Evaluator, history: History) -> None:
        self.optimizer, self.evaluator, self.history = optimizer, evaluator, history
        self._reporter = optimizer if isinstance(optimizer, ReportingOptimizer) else None

    def start(self) -> OptimizerAdapterState:
        state, previous = (
            OptimizerAdapterState(self.optimizer.create_state()),
            self.evaluator.previous,
        )
        if not self._reporter and previous and previous.candidates and previous.scores:
            state.archive = Result(None, previous.candidates, previous.scores)
        return state

    def step(self, state: OptimizerAdapterState) -> float:
        if (candidates := state.pending or self._ask_batch(state)) is None:
            state.progress = 1
            self._record_progress(state)
        elif self.evaluator.advance_batch(candidates):
            evaluator = self.evaluator
            evaluate = evaluator.evaluate if state.batch_count else evaluator.evaluate_first_batch
            self._tell_scores(state, candidates, evaluate(candidates))
        return state.progress

    def result(self, state: OptimizerAdapterState) -> Result:
        result = state.archive
        if self._reporter and state.batch_count > state.is_truncated:
            reported = self._reporter.create_result(state.optimizer_state)
            if result is None:
                return reported
            result = reported.merge_candidates(result)
        if result is None or result.candidates is None:
            message, hint = "the optimizer stopped before its first evaluation", "Ask for a batch."
            raise Refusal(message, hint, code="invalid-plugin-output")
        create_model = getattr(self.evaluator.objective, "model", None)
        return replace(result, model=create_model and create_model(result.candidates[0][0]))

    def _ask_batch(self, state: OptimizerAdapterState) -> Candidates | None:
        if (candidates := self.optimizer.ask(state.optimizer_state)) is None:
            return None
        if self.evaluator.validates:
            candidates = self.evaluator.validate_candidates(candidates)
        if len(candidates[0]) > (remaining := self.evaluator.remaining):
            candidates, state.is_truncated = [x[: int(remaining)] for x in candidates], True
        state.pending = candidates
        return candidates

    def _tell_scores(
        self, state: OptimizerAdapterState, candidates: Candidates, scores: Scores
    ) -> None:
        if state.is_truncated or not self._reporter:  # first, since `tell` may modify the arrays
            batch = Result(None, candidates, scores)
            state.archive = (state.archive or Result()).merge_candidates(batch, ARCHIVE_SIZE)
        progress = None
        if not state.is_truncated:
            progress = self.optimizer.tell(state.optimizer_state, candidates, scores)
        state.pending, state.batch_count = None, state.batch_count + 1
        state.progress = max(state.progress, progress or 0.0, self.evaluator.progress)
        if state.archive:
            self._record_progress(state)

    def _record_progress(self, state: OptimizerAdapterState) -> None:
        if self._reporter or not (state.archive and state.archive.scores):
            return
        step = max(0, state.batch_count - 1)
        is_recorded = step in self.history.curve.series.get("step", ())[-1:]
        if not is_recorded and (state.progress >= 1 or self.history.is_due(step)):
            self.history.record(step, **progress_of(self.evaluator.objective, state.archive.scores))
