"""Sequential execution of the stages of a trainer chain under one evaluation budget."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

from gaexp.exceptions import BudgetExhaustedError
from gaexp.execution.evaluator import Evaluator
from gaexp.execution.optimizer_adapter import OptimizerAdapter
from gaexp.jit.kernel import pause_timer
from gaexp.protocols.data import Data, DataSplit, Model
from gaexp.protocols.execution import SERIAL_EXECUTOR, Executor
from gaexp.protocols.training import (
    Budget,
    Chain,
    History,
    IterativeTrainer,
    LearningCurve,
    Optimizer,
    RandomStreams,
    Result,
    stacked,
)
from gaexp.serialization.records import Record
from gaexp.tasks.objective import ProblemObjective

type ArgumentFactory = Callable[[RandomStreams, Budget], Mapping[str, Any]]
"""Returns the `data` and `objective` of a stage."""


@dataclass
class StageState(Record):
    streams: RandomStreams
    budget: Budget
    trainer_state: Any = None


@dataclass
class ChainState(Record):
    finished_stage_count: int = 0
    finished_evaluations: int = 0
    """The evaluations of the finished stages."""
    result: Result | None = None
    stage: StageState | None = None
    curves: list[LearningCurve] = field(default_factory=list)

    @property
    def evaluations(self) -> int:
        return self.finished_evaluations + (self.stage.budget.used if self.stage else 0)


class ChainRunner:
    """A chain as one `IterativeTrainer`, for the trial loop and for trainers that train others.

    It never exceeds `max_evaluations`. With `overrides_default_limits`, a stage that has no
    user-defined limit consumes its allocation of that budget instead of its default.
    """

    def __init__(
        self,
        chain: Chain,
        argument_factory: ArgumentFactory,
        streams: RandomStreams,
        max_evaluations: float = math.inf,
        overrides_default_limits: bool = False,
        executor: Executor = SERIAL_EXECUTOR,
    ) -> None:
        self.stages, self.argument_factory, self.streams = chain.stages, argument_factory, streams
        self.max_evaluations, self.executor = max_evaluations, executor
        self.overrides_default_limits = overrides_default_limits
        self._trainer: IterativeTrainer[Any] | None = None

    def start(self) -> ChainState:
        return ChainState()

    def step(self, state: ChainState) -> float:
        try:
            return self._advance_stage(state)
        except BudgetExhaustedError as error:  # a trainer's bug, to be reported like any exception
            raise RuntimeError(str(error)).with_traceback(error.__traceback__) from None

    def _advance_stage(self, state: ChainState) -> float:
        if self._trainer is None:
            output = self._build_stage(state)
            if not isinstance(output, IterativeTrainer):
                return self._finish_stage(state, output)
            self._trainer = output
        stage = state.stage
        assert stage is not None
        if stage.trainer_state is None:
            stage.trainer_state = self._trainer.start()
        progress = self._trainer.step(stage.trainer_state) if stage.budget.left > 0 else 1
        if not isinstance(progress, (float, Real)):
            name = self.stages[state.finished_stage_count].name
            raise TypeError(f'the step of "{name}" must return its progress, from 0 to 1')
        if progress >= 1 or stage.budget.left <= 0:
            return self._finish_stage(state, self._trainer.result(stage.trainer_state))
        return (state.finished_stage_count + progress) / len(self.stages)

    def result(self, state: ChainState) -> Result:
        assert state.result is not None
        return state.result

    def _build_stage(self, state: ChainState) -> object:
        """Build the current stage from scratch, then restore its saved state if it resumes."""
        index, saved = state.finished_stage_count, state.stage
        trainer, streams = self.stages[index], self.streams.spawn_child(index)
        stage = state.stage = StageState(streams, self._create_budget(state))
        history = History(LearningCurve(trainer.name), stage.budget, state.finished_evaluations)
        with pause_timer():
            arguments = dict(self.argument_factory(streams, stage.budget))
        objective = arguments.get("objective")
        if state.result is None and self._evaluate_initial_points(state, objective):
            return self._build_stage(state)
        if state.result and not index and stage.budget.left <= 0:  # `initial` used it all
            state.curves.append(history.curve)
            return state.result
        if extractor := self._get_feature_extractor(state):
            arguments["data"] = _extract_features(extractor, arguments["data"])
        arguments |= {"streams": streams, "budget": stage.budget, "history": history}
        arguments["executor"] = self.executor
        if "rng" in trainer.component.injected_parameters:
            arguments["rng"] = streams["train"]
        evaluator = objective and Evaluator(objective, stage.budget, state.result)
        output: object = trainer(**arguments, evaluator=evaluator, previous=state.result)
        if evaluator and isinstance(output, Optimizer):
            output = OptimizerAdapter(output, evaluator, history)
        if saved is None:
            state.curves.append(history.curve)
        else:
            history.curve = state.curves[-1]
            stage.budget.used, stage.trainer_state = saved.budget.used, saved.trainer_state
            for name, generator in saved.streams.generators.items():
                streams[name].bit_generator.state = generator.bit_generator.state
        return output

    def _evaluate_initial_points(self, state: ChainState, objective: object) -> bool:
        """Make the problem's `initial` points, if any, the result that precedes the first stage."""
        if not isinstance(objective, ProblemObjective):
            return False
        if (candidates := objective.create_initial_candidates()) is None:
            return False
        count = objective.budget.affordable(len(candidates[0]))
        candidates = [values[:count] for values in candidates]
        scored = Result(None, candidates, objective.evaluate(candidates))
        state.result = Result().merge_candidates(scored)
        state.finished_evaluations, state.stage = count, None
        return True

    def _get_feature_extractor(self, state: ChainState) -> Model | None:
        """Return the previous stage's transform of the inputs, if the current stage consumes it."""
        consumes_features = "features" in self.stages[state.finished_stage_count].tags["takes"]
        return state.result.features if state.result and consumes_features else None

    def _create_budget(self, state: ChainState) -> Budget:
        stages = self.stages[state.finished_stage_count :]
        # One evaluation is reserved for each later stage.
        remaining = self.max_evaluations - state.finished_evaluations - (len(stages) - 1)
        if not self.overrides_default_limits:
            return Budget(remaining)
        weights = [stage.tags["appetite"] for stage in stages]
        fraction = weights[0] / sum(weights) if any(weights[1:]) else 1
        return Budget(remaining, max(1, int(remaining * fraction)))

    def _finish_stage(self, state: ChainState, output: object) -> float:
        result = Result(output) if isinstance(output, Model) else output
        if not isinstance(result, Result):
            raise TypeError(
                f'the trainer "{self.stages[state.finished_stage_count].name}" returned a '
                f"{type(output).__name__}, not a Result, a Model, an object with start, step and "
                "result, or on a problem one with create_state, ask and tell"
            )
        if result.model and (extractor := self._get_feature_extractor(state)):
            result.model = Model.of(stacked, features=extractor, model=result.model)
            result.features = extractor  # the next stage continues on the same inputs
        if state.result and not state.finished_stage_count and result.candidates and result.scores:
            result = result.merge_candidates(state.result)  # a trainer may ignore `initial`
        result.facts = (state.result.facts if state.result else {}) | result.facts
        state.finished_evaluations, state.result = state.evaluations, result
        state.finished_stage_count += 1
        state.stage = self._trainer = None
        return state.finished_stage_count / len(self.stages)


def _extract_features(extractor: Model, data: Data) -> Data:
    def transform(rows: DataSplit) -> DataSplit:
        return replace(rows, x=extractor.predict(rows.x, rows.raw).values)

    return replace(data, train=transform(data.train), validation=transform(data.validation))
