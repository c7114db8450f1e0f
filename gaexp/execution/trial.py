"""The trial loop that every worker runs: training, scoring and checkpointing in time slices."""

import math
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from gaexp.components.component import Part
from gaexp.components.registry import Registry
from gaexp.exceptions import DivergenceError, Refusal, SpecError
from gaexp.execution.chain_runner import ChainRunner, ChainState
from gaexp.execution.trial_executor import BrokerAccess, ExecutorState, LocalFunction, TrialExecutor
from gaexp.jit.kernel import pause_timer, setup_timer
from gaexp.protocols.training import Chain, LearningCurve, RandomStreams
from gaexp.serialization.codec import deserialize, serialize
from gaexp.serialization.records import Record, walk_values
from gaexp.store.records import ArtifactName, TrialResult, TrialStatus, TrialUpdate
from gaexp.tasks.base import FoldResult, Task
from gaexp.tasks.target_tracking import find_evaluations_to_loss
from gaexp.utils.file_tracking import make_paths_relative, track_reads
from gaexp.utils.memory import describe_memory_error

CORE_DIRECTORY = Path(__file__).parents[1]


@dataclass(frozen=True)
class Job:
    """A trial to start, or to resume from `checkpoint`."""

    key: str
    task: str
    arm: str
    budget: int | None
    seed: int
    repeat: int
    checkpoint: bytes | None = None
    plugin_hash: str = ""
    """That of its arm. If it is empty, no user code runs, and file reads are not tracked."""


@dataclass
class TrialState(Record):
    """The content of a checkpoint."""

    chain: ChainState = field(default_factory=ChainState)
    """The state of the current fold."""
    fold_results: list[FoldResult] = field(default_factory=list)
    first_curves: list[LearningCurve] | None = None
    """A trial's history is that of its first fold."""
    finished_evaluations: int = 0
    """The evaluations of the finished folds."""
    seconds: float = 0.0
    facts: dict[str, Any] = field(default_factory=dict)
    executor: ExecutorState | None = field(default=None, metadata={"omit_default": True})


class Trial:
    def __init__(self, job: Job, task: Task, chain: Chain, registry: Registry) -> None:
        self.job, self.task, self.chain, self.state = job, task, chain, TrialState()
        self._runner: ChainRunner | None = None
        self._validator = CheckpointValidator(chain, registry)
        self._warning = ""
        if chain.target_value is not None:
            self.state.facts["target_value"] = chain.target_value
        if job.checkpoint:
            try:
                self.state = deserialize(job.checkpoint, registry, allow_import=True)
            except (ValueError, SpecError) as error:
                self._warning = f"its checkpoint cannot be read, so the trial restarted: {error}"
        self.state.executor = self.state.executor or ExecutorState()
        self.executor = TrialExecutor(job.key, self.state.executor)

    def advance(self, deadline: float) -> TrialUpdate:
        """Run at least one step, and continue until the trial ends or `deadline` passes."""
        try:
            return self._run_folds(deadline)
        except DivergenceError as error:
            return self._create_update("diverged", {}, error=str(error))
        except (Exception, SystemExit) as error:  # a plugin can raise anything
            return self._create_update("failed", {}, error=_format_exception(error))

    def _run_folds(self, deadline: float) -> TrialUpdate:
        state, job = self.state, self.job
        repeat = self.task.create_repeat(job.seed, job.repeat)
        while (fold := len(state.fold_results)) < repeat.fold_count:
            if self._runner is None:
                factory = partial(
                    repeat.get_injected_arguments, fold, facts=state.facts, executor=self.executor
                )
                budget = math.inf if job.budget is None else job.budget // repeat.fold_count
                streams = RandomStreams((job.seed, job.repeat, fold))
                self._runner = ChainRunner(
                    self.chain, factory, streams, budget, budget < math.inf, self.executor
                )
            fold_progress = self._train_until(self._runner, deadline)
            if fold_progress >= 1:
                result = self._runner.result(state.chain)
                self._finish_fold(repeat.score_result(fold, result, state.facts))
            progress = (fold + min(fold_progress, 1)) / repeat.fold_count
            if progress < 1 and time.perf_counter() >= deadline:
                return self._create_update("pending", {"checkpoint": state}, progress)
        total = repeat.aggregate_folds(state.fold_results)
        state.facts |= total.facts
        artifacts: dict[ArtifactName, object]
        artifacts = {"test_rows": total.test_rows, "pipeline": total.pipeline}
        return self._create_update(
            "done", artifacts, metrics=total.metrics, solution=total.solution
        )

    def _train_until(self, runner: ChainRunner, deadline: float) -> float:
        chain, start_time = self.state.chain, time.perf_counter() - setup_timer.seconds
        try:
            while (
                progress := self._validator.run_step(runner, chain)
            ) < 1 and time.perf_counter() < deadline:
                pass
            return progress
        finally:
            self.state.seconds += time.perf_counter() - setup_timer.seconds - start_time

    def _finish_fold(self, fold_result: FoldResult) -> None:
        state = self.state
        if state.fold_results:  # only the last fold's model is kept
            state.fold_results[-1] = replace(state.fold_results[-1], pipeline=None)
        if self.task.type != "problem" and len(self.chain.stages) > 1:
            self._record_target_loss(fold_result)
        state.fold_results.append(fold_result)
        state.first_curves = state.first_curves or state.chain.curves
        state.finished_evaluations += state.chain.evaluations
        state.chain, self._runner = ChainState(), None

    def _record_target_loss(self, fold_result: FoldResult) -> None:
        """A later stage may reach the `stop_at` that an earlier stage missed."""
        state, target = self.state, self.chain.target_value
        if target is None:
            return
        count = find_evaluations_to_loss(state.chain.curves, target)
        previous = state.fold_results[-1].facts if state.fold_results else {}
        total = previous.get("evaluations_to_target", state.finished_evaluations)
        if count is not None:
            fold_result.facts |= {"reached": True, "evaluations_to_target": total + count}

    def _create_update(
        self,
        status: TrialStatus,
        artifacts: dict[ArtifactName, object],
        progress: float = 1.0,
        **fields: Any,
    ) -> TrialUpdate:
        state, facts = self.state, dict(self.state.facts)
        evaluations = int(state.finished_evaluations + state.chain.evaluations)
        result = TrialResult(status, progress, state.seconds, evaluations, facts=facts, **fields)
        artifacts["curves"] = [c.to_arrays() for c in state.first_curves or state.chain.curves]
        points = self.executor.take_points()  # before the state is serialized
        blobs = {name: serialize(value) for name, value in artifacts.items() if value is not None}
        warning, self._warning = self._warning, ""
        return TrialUpdate(self.job.key, result, blobs, warning, points=points)


def _format_exception(error: BaseException) -> str:
    error = describe_memory_error(error) or error
    if isinstance(error, SpecError):
        return str(error)
    report = traceback.TracebackException.from_exception(error)
    # The core's frames are the same for every error, and only obscure the plugin's.
    if frames := [f for f in report.stack if not Path(f.filename).is_relative_to(CORE_DIRECTORY)]:
        report.stack[:] = frames
    summary = str(error).partition("\n")[0]
    return f"{type(error).__name__}: {summary}\n{''.join(report.format()).rstrip()}"


class CheckpointValidator:
    """Detects a state that cannot be stored or loaded, even if the trial needs no checkpoint.

    Create it before training starts: it records the classes that a new process would also have.
    """

    def __init__(self, chain: Chain, registry: Registry) -> None:
        self.chain, self.registry, self.initial_classes = chain, registry, Record.__subclasses__()
        self.validated_stages: set[int] = set()

    def run_step(self, runner: ChainRunner, state: ChainState) -> float:
        """Step `runner`, and validate the trainer's state after its first and its last step."""
        index, stage = state.finished_stage_count, state.stage
        progress = runner.step(state)
        is_first = state.stage is not None and index not in self.validated_stages
        if (stage := state.stage or stage) and (is_first or state.stage is None):
            self.validated_stages.add(index)
            with pause_timer():
                self._validate_round_trip(stage.trainer_state, self.chain.stages[index].name)
        return progress

    def _validate_round_trip(self, state: object, trainer: str) -> None:
        prefix = f'the state of the trainer "{trainer}" cannot be read back from a checkpoint'
        new_classes = set(Record.__subclasses__()) - set(self.initial_classes)
        for cls in new_classes.intersection(map(type, walk_values(state))):
            if "<locals>" in cls.__qualname__:
                message = f"{prefix}: the class {cls.__name__} is defined only during training"
                hint = "Define it at the top level of a module."
                raise Refusal(message, hint, code="invalid-plugin-output")
        try:
            deserialize(serialize(state), self.registry)
        except TypeError as error:
            message = f'the state of the trainer "{trainer}" cannot be checkpointed: {error}'
            hint = "To use a library's objects, wrap it in gaexp.RoutineOptimizer."
            raise Refusal(message, hint, code="invalid-plugin-output") from None
        except ValueError as error:
            message = f"{prefix}: {error.__cause__ or error}"
            hint = "Each gaexp.Record is rebuilt by passing its stored fields to its class."
            raise Refusal(message, hint, code="invalid-plugin-output") from None


@dataclass(frozen=True)
class WorkBatch:
    """The jobs that a worker runs in one time slice of `seconds`."""

    jobs: Sequence[Job]
    seconds: float
    fast_functions: frozenset[str] = frozenset()
    has_idle_workers: bool = False


@dataclass
class WorkerContext:
    """Everything that the trials of a run need. A worker receives it once, then only batches."""

    registry: Registry
    tasks: Mapping[str, Task]
    chains: Mapping[tuple[str, str], Chain]
    """By task and arm."""
    directory: Path = Path()
    """The resolved directory of the spec."""
    functions: Mapping[str, Part] = field(default_factory=dict)
    """The Python functions that objectives call, by key."""
    local_functions: list[LocalFunction] = field(default_factory=list, init=False)
    suspended: tuple[TrialUpdate, Trial] | None = field(default=None, init=False)
    """The unfinished trial of the previous batch, which need not be rebuilt from its checkpoint."""

    def run_batch(self, batch: WorkBatch, request: Callable[[Any], Any]) -> list[TrialUpdate]:
        """Return an update for each job that started in time. The last may be unfinished.

        `request` sends a request to the broker, and returns its response.
        """
        access = BrokerAccess(request, batch.fast_functions, batch.has_idle_workers)
        if not self.local_functions:
            self.local_functions = [LocalFunction(*item) for item in self.functions.items()]
        deadline, updates = time.perf_counter() + batch.seconds, []
        for job in batch.jobs:
            trial = self._get_trial(job)
            trial.executor.functions, trial.executor.access = self.local_functions, access
            updates.append(update := self._advance_trial(trial, deadline))
            self.suspended = (update, trial) if "checkpoint" in update.artifacts else None
            if time.perf_counter() >= deadline:
                break
        return updates

    def _advance_trial(self, trial: Trial, deadline: float) -> TrialUpdate:
        if not trial.job.plugin_hash:
            return trial.advance(deadline)
        with track_reads(trial.job.plugin_hash) as digests:
            update = trial.advance(deadline)
        return replace(update, file_digests=make_paths_relative(digests, self.directory))

    def _get_trial(self, job: Job) -> Trial:
        if self.suspended:
            update, trial = self.suspended
            if (update.key, update.artifacts["checkpoint"]) == (job.key, job.checkpoint):
                return trial
        return Trial(job, self.tasks[job.task], self.chains[job.task, job.arm], self.registry)
