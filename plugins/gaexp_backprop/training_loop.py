"""The resumable training loop over restarts, and the epochs of a `ProbingRule`."""

import math
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

import gaexp
from gaexp import Array, Floats, History, Result
from gaexp_backprop import early_stopping
from gaexp_backprop.early_stopping import BUDGET_EXHAUSTED, CONVERGED, DIVERGED, RUNNING
from gaexp_backprop.optimizer import OptimizerState, Point, ProbingRule, Rule
from gaexp_mlp.layers import allocate_aligned
from gaexp_mlp.learner import Perceptron

WORK_PER_STEP = 200_000_000  # weights times rows: a few milliseconds
PYTHON_EPOCH_OVERHEAD = 500_000  # in the units of WORK_PER_STEP


@dataclass
class RestartState(gaexp.Record):
    """The state of the training from one set of initial weights."""

    weights: Floats
    best_weights: Floats
    optimizer_state: Any
    monitor_bytes: Array
    """A byte view of `monitors`, since checkpoints hold no structured arrays."""
    max_evaluations: float
    evaluation_count: int = 0

    @property
    def monitors(self) -> Array:
        return self.monitor_bytes.view(early_stopping.MONITOR_DTYPE)


@dataclass(frozen=True)
class RestartResult(gaexp.Record):
    weights: Floats
    loss: float
    """Ranks the restarts: the best validation loss, or else the last training loss."""
    facts: dict[str, Any]


@dataclass
class BackpropState(gaexp.Record):
    restart: RestartState | None = None
    results: list[RestartResult] = field(default_factory=list)
    epoch_count: int = 0
    """Summed over all restarts."""
    best_training_loss: float = np.inf
    """In the user's units."""


class EpochRunner(Protocol):
    def init_state(self) -> Any:
        """Return the initial `RestartState.optimizer_state`."""

    def run_epochs(self, restart: RestartState) -> Floats:
        """Run one or more epochs within `restart.max_evaluations`, until the monitor stops them.

        Returns a row for each: the training loss, the validation loss of the weights at its start,
        and the stage's evaluation count when that training loss was known.
        """


@dataclass
class BackpropTrainer:
    """Trains from each row of `initial_weights` in turn, within `max_evaluations` in total."""

    learner: Perceptron
    rule: Rule
    runner: EpochRunner
    initial_weights: Floats
    criteria: early_stopping.StoppingCriteria
    max_evaluations: float
    history: History

    def start(self) -> BackpropState:
        return BackpropState()

    def step(self, state: BackpropState) -> float:
        restart = state.restart = state.restart or self._create_restart(len(state.results))
        log, monitor = self.runner.run_epochs(restart), restart.monitors[0]
        if monitor["status"] == RUNNING and restart.evaluation_count >= restart.max_evaluations:
            monitor["status"] = BUDGET_EXHAUSTED
        self._record_history(state, log, is_last=monitor["status"] != RUNNING)
        if monitor["status"] == DIVERGED or not np.isfinite(restart.weights).all():
            raise self._create_divergence_error(monitor["epoch"])
        if monitor["status"] == RUNNING:
            budget_fraction = restart.evaluation_count / restart.max_evaluations
            progress = max(monitor["epoch"] / self.criteria.max_epochs, budget_fraction)
            return float(len(state.results) + progress) / len(self.initial_weights)
        state.results.append(self._summarize_restart(restart))
        state.restart = None
        return len(state.results) / len(self.initial_weights)

    def result(self, state: BackpropState) -> Result:
        order = np.argsort([result.loss for result in state.results], kind="stable")  # NaN is last
        ranked = [state.results[index] for index in order]
        candidates = np.array([result.weights for result in ranked], float)
        facts = dict(ranked[0].facts)
        if self.criteria.target_loss is not None:
            facts["reached"] = any(result.facts["stopped_by"] == "stop_at" for result in ranked)
        return Result(self.learner.model(ranked[0].weights), [candidates], facts=facts)

    def _create_restart(self, index: int) -> RestartState:
        weights = allocate_aligned(self.learner.weight_count, np.float32)
        weights[:] = self.initial_weights[index]
        monitors = self.criteria.create_monitor(_compute_validation_loss(self.learner, weights))
        limit = self.max_evaluations - self.learner.budget.used
        if limit < math.inf:  # the remaining restarts share what earlier ones did not use
            limit //= len(self.initial_weights) - index
        optimizer_state, monitor_bytes = self.runner.init_state(), monitors.view(np.uint8)
        return RestartState(weights, weights.copy(), optimizer_state, monitor_bytes, limit)

    def _summarize_restart(self, restart: RestartState) -> RestartResult:
        monitor = restart.monitors[0]
        loss = monitor["best_validation" if len(self.learner.data.validation) else "training"]
        facts = {
            "epochs": int(monitor["epoch"]),
            "best_epoch": int(monitor["best_epoch"]),
            "stopped_by": early_stopping.STOP_REASONS[monitor["status"]],
        }
        return RestartResult(restart.best_weights, float(loss), facts)

    def _record_history(self, state: BackpropState, log: Floats, is_last: bool) -> None:
        training, validation = self.learner.to_user_units(log[:, :2]).T
        best = np.fmin(np.fmin.accumulate(training), state.best_training_loss)
        series = {"best": best, "train": training, "start": np.full(len(log), len(state.results))}
        if len(self.learner.data.validation):
            series["validation"] = validation
        steps = state.epoch_count + np.arange(len(log))
        self.history.extend(steps, log[:, 2].astype(int), is_last=is_last, **series)
        state.epoch_count, state.best_training_loss = state.epoch_count + len(log), float(best[-1])

    def _create_divergence_error(self, epoch: int) -> gaexp.DivergenceError:
        names = [name for name in ("rate", "max_rate", "max_step") if name in self.rule.settings]
        hint = f"a smaller {names[0]}, or " if names else ""
        return gaexp.DivergenceError(
            f"the loss of {self.rule.name} grew without bound in epoch {epoch}. "
            f"Try {hint}a rule that rejects steps which raise the loss, such as lbfgs"
        )


def _compute_validation_loss(learner: Perceptron, weights: Floats) -> float:
    """Return NaN if there are no validation rows."""
    return float(learner.validate(weights[None])[0]) if len(learner.data.validation) else np.nan


@dataclass
class _BudgetedLossSurface:
    """A `LossSurface` that counts evaluations against `restart`'s limit, and sums their `work`."""

    learner: Perceptron
    weight_decay: float
    restart: RestartState
    work: int = 0

    def at(self, weights: Floats) -> Point:
        self._count_evaluation(self.learner.weight_count * len(self.learner.data.train))
        weights = np.array(weights, float)
        loss, gradient = self.learner.gradient(weights)
        cost = loss + self.compute_penalty(weights)
        return Point(weights, cost, gradient + self.weight_decay * weights)

    def curvature(self, weights: Floats) -> Floats:
        size = self.learner.weight_count
        self._count_evaluation(size * size * (self.learner.data.train.y.size + size) // 4)
        hessian = self.learner.curvature(weights)
        hessian.flat[:: size + 1] += self.weight_decay
        return hessian

    def compute_penalty(self, weights: Floats) -> float:
        return self.weight_decay / 2 * float(weights @ weights) if self.weight_decay else 0.0

    def _count_evaluation(self, work: int) -> None:
        if self.restart.evaluation_count >= self.restart.max_evaluations:
            raise gaexp.BudgetExhaustedError
        self.restart.evaluation_count += 1
        self.work += work


@dataclass
class PythonEpochRunner:
    optimizer: ProbingRule
    learner: Perceptron
    weight_decay: float

    def init_state(self) -> OptimizerState:
        return {"iterate": None, "optimizer": {}}

    def run_epochs(self, restart: RestartState) -> Floats:
        surface, log = _BudgetedLossSurface(self.learner, self.weight_decay, restart), []
        monitor = restart.monitors[0]
        with np.errstate(all="ignore"):  # a trial step that overflows is rejected by its cost
            while monitor["status"] == RUNNING and surface.work < WORK_PER_STEP:
                log.append(self._run_epoch(surface, restart))
                surface.work += PYTHON_EPOCH_OVERHEAD
        return np.array(log)

    def _run_epoch(self, surface: _BudgetedLossSurface, restart: RestartState) -> tuple[float, ...]:
        state, monitors, weights = restart.optimizer_state, restart.monitors, restart.weights
        current, monitor = state["iterate"] or surface.at(weights), monitors[0]
        training_loss = current.cost - surface.compute_penalty(current.weights)
        early_stopping.update_training_loss(monitors, training_loss)
        log_row = (monitor["training"], monitor["validation"], self.learner.budget.used)
        if monitor["status"] == RUNNING:
            try:
                iterate = self.optimizer.step(surface, current, state["optimizer"])
            except gaexp.BudgetExhaustedError:
                iterate, monitor["status"] = current, BUDGET_EXHAUSTED
            if iterate is None:
                iterate, monitor["status"] = current, CONVERGED
            state["iterate"], weights[:] = iterate, iterate.weights
        loss = _compute_validation_loss(self.learner, weights)
        early_stopping.update_validation_loss(monitors, loss, weights, restart.best_weights)
        return log_row
