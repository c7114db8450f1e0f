"""The optimizer interface (the kind `rule`), and what the built-in optimizers share."""

import inspect
import math
from annotationlib import Format
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Protocol, TypedDict

import numpy as np
from annotated_types import Ge, Gt, Lt

import gaexp
from gaexp import Data, Floats, Kernel, Network, RandomStreams, Refusal, Registry, Trainer
from gaexp_mlp import ZERO, Design, design_in, formula, mlp

FLUSH_THRESHOLD = np.float32(1e-30)
UPDATE_PARAMETERS = ("weights", "gradient", "loss", "step", "state", "config")
SIGNATURE_HINT = f"It must take ({', '.join(UPDATE_PARAMETERS)})."
MEAN_SQUARED_ACTIVATION = 0.4  # an estimate for a hidden unit

type LearningRate = Annotated[float | None, Gt(0), "The learning rate; by default a stable one"]
type InitialLearningRate = Annotated[
    float | None, Gt(0), "Each weight's initial learning rate; by default a stable one"
]
type MaxLearningRate = Annotated[
    float | None, Gt(0), "The maximum learning rate; by default it suits the network"
]
type DecayRate = Annotated[float, Ge(0), Lt(1)]
type Momentum = Annotated[DecayRate, "The fraction of the previous update that is retained"]
type IncreaseFactor = Annotated[float, Gt(1), "The factor while the gradient keeps its sign"]
type DecreaseFactor = Annotated[float, Gt(0), Lt(1), "The factor when the gradient changes sign"]

type OptimizerState = dict[str, Any]

update_kernel = gaexp.kernel(fast="fuse", inline=True)
"""Declares the `update` of a `LocalRule`."""


@dataclass(frozen=True)
class LocalRule:
    """An optimizer that needs only the gradient, and runs inside the compiled training loop.

    `update` receives `settings` and `memory` as float32 arrays. Where one is a named tuple, it
    receives the same named tuple of that array's elements or rows.
    """

    update: Kernel[..., None]
    """(weights, gradient, loss, step, state, config): updates `weights` and `state` in place.

    `gradient` and `loss` are means over the batch, and `step` counts updates from 0.
    """
    settings: Sequence[float] = ()
    """The hyperparameters."""
    memory: Sequence[float | Floats] = ()
    """The initial optimizer state. Each entry is broadcast to a row of one value per weight."""

    @property
    def calls_kernels(self) -> bool:
        """Whether `update` calls another kernel, and so needs Numba even when interpreted."""
        variables = inspect.getclosurevars(self.update.function)
        values = {**variables.globals, **variables.nonlocals}.values()
        return any(isinstance(value, Kernel) for value in values)


def bind_fields(template: Any, array: Floats) -> Any:
    """Return the items of `array` under the fields of a named tuple `template`, else `array`."""
    return template._make(array) if hasattr(template, "_fields") else array


@dataclass(frozen=True)
class Point(gaexp.Record):
    """An iterate: weights, with the objective and its gradient there. The arrays are float64."""

    weights: Floats
    cost: float
    """The mean training loss plus the weight decay penalty."""
    gradient: Floats


class LossSurface(Protocol):
    """`Point.cost` as a function of the weights. Each call costs one evaluation.

    If the budget is exhausted, the call does not return, and training ends at the last iterate.
    """

    def at(self, weights: Floats) -> Point: ...

    def curvature(self, weights: Floats) -> Floats:
        """Return the Gauss-Newton approximation of the Hessian, computed from the Jacobian."""


@dataclass(frozen=True)
class ProbingRule:
    """A NumPy optimizer that evaluates trial steps, as in a line search. Declare `probes=True`."""

    step: Callable[[LossSurface, Point, OptimizerState], Point | None]
    """Runs one epoch. Returns the next iterate, which may be the current one, or None to stop.

    All its state must be in the dict, which starts empty and is saved in checkpoints: numbers,
    arrays and lists of these.
    """


class RuleTags(TypedDict):
    full_batch_only: bool
    probes: bool
    """Whether it returns a `ProbingRule`, which implies the full batch."""


class Rule(gaexp.Part[LocalRule | ProbingRule]):
    """The optimizer, which updates the weights. It returns a `LocalRule` or a `ProbingRule`."""

    kind = "rule"
    supplies: ClassVar = {
        "batch": "the batch size",
        "data": "the training and validation rows",
        "size": "the number of weights",
        "safe_rate": "a learning rate at which gradient descent is stable on this network and data",
        "rng": "a random generator",
    }
    traits: ClassVar = RuleTags(full_batch_only=False, probes=False)
    tags: RuleTags

    @property
    def supports_minibatches(self) -> bool:
        return not (self.tags["full_batch_only"] or self.tags["probes"])

    def build_optimizer(
        self, design: Design, data: Data, batch_size: int, streams: RandomStreams
    ) -> LocalRule | ProbingRule:
        """Call the component for one network, and validate its output before it is compiled."""
        arguments = {"batch": batch_size, "data": data, "size": design.weight_count}
        if "safe_rate" in self.component.injected_parameters:
            arguments["safe_rate"] = estimate_safe_rate(design, data)
        if "rng" in self.component.injected_parameters:
            arguments["rng"] = streams["rule"]
        optimizer = self(**arguments)
        if not isinstance(optimizer, ProbingRule if self.tags["probes"] else LocalRule):
            hint = "A rule returns a LocalRule or, if declared with probes=True, a ProbingRule."
            raise self._create_error(f"returned a {type(optimizer).__name__}", hint)
        if isinstance(optimizer, LocalRule):
            self._validate_signature(optimizer.update)
        return optimizer

    def dry_run_update(self, optimizer: LocalRule) -> None:
        """Run one update in the interpreter, because compiled code checks no array bounds."""
        rows = np.ones((2 + len(optimizer.memory), 3), np.float32)
        state = bind_fields(optimizer.memory, rows[2:])
        try:
            with gaexp.pause_timer(), np.errstate(all="ignore"):
                config = bind_fields(optimizer.settings, np.array(optimizer.settings, np.float32))
                optimizer.update.function(rows[0], rows[1], 1.0, 0, state, config)
        except ArithmeticError, ValueError:  # caused by the dummy values
            return
        except (AttributeError, IndexError, TypeError) as error:
            hint = f"{SIGNATURE_HINT} List every value that it reads in `settings` or `memory`."
            raise self._create_error(f"fails in its update: {error}", hint) from error

    def _validate_signature(self, update: object) -> None:
        if not isinstance(update, Kernel):
            raise self._create_error("has an update that is no kernel", "Add @update_kernel.")
        signature = inspect.signature(update.function, annotation_format=Format.FORWARDREF)
        parameters = signature.parameters
        if len(parameters) != len(UPDATE_PARAMETERS):
            reason = f"has an update that takes ({', '.join(parameters)})"
            raise self._create_error(reason, SIGNATURE_HINT)

    def _create_error(self, reason: str, hint: str) -> Refusal:
        message = f'the rule "{self.name}" {reason}'
        return Refusal(message, hint, at=self.get_span(), code="invalid-plugin-output")


def check_rule_contract(case: gaexp.testing.Case) -> None:
    runs = [case.create_runs(f"backprop(rule = {case.text}, epochs = {n})")[0] for n in (1, 100)]
    initial, final = (run.compute_metrics(run.train())["train.mse"] for run in runs)
    message = f"training must lower the error, but the MSE went from {initial} to {final}"
    gaexp.testing.require(final < initial, message)


CONTRACTS = {Rule: check_rule_contract}


def find_design(trainer: Trainer, data: Data | None) -> Design | None:
    """Return the architecture of `trainer`'s network; None unless it is a fully specified `mlp`."""
    network = trainer.settings.get("network")
    if not (data and data.targets and isinstance(network, Network)):
        return None
    is_tuned = any(isinstance(value, gaexp.Hyperparameter) for value in gaexp.walk_values(network))
    return None if is_tuned or network.component.target is not mlp else design_in(network, data)


def format_rule_names(
    predicate: Callable[[Rule], bool], capability: str, registry: Registry
) -> str:
    """Return a hint that lists the optimizers which satisfy `predicate`."""
    rules = (Rule(component, {}) for component in registry.list_components(Rule.kind))
    names = [rule.name for rule in rules if predicate(rule)]
    return gaexp.format_suggestion("", names, f"These rules {capability}")


def estimate_safe_rate(design: Design, data: Data) -> float:
    """Estimate a stable learning rate, 1 / (the loss's maximum curvature), without a forward pass.

    The curvature grows with the squared norm of the layers' inputs, and the output's derivative.
    """
    x, derivative = data.train.x, design.units[-1].steepest
    squared_norm = 1 + np.vdot(x, x) / len(x) + MEAN_SQUARED_ACTIVATION * sum(design.sizes[1:-1])
    factor = derivative if design.loss_name == "cross_entropy" else derivative**2
    return float(1 / (squared_norm * factor))


def compute_batch_factor(batch_size: int, data: Data) -> float:
    """Return the learning rate's factor for gradient noise. More rows permit a closer fit."""
    row_count = len(data.train)
    return min(1, batch_size / min(row_count, 5 * math.sqrt(row_count)))


@formula
def flush_denormal(value: Any) -> Any:
    """Round a tiny `value` to 0: decaying state would become denormal, which is very slow."""
    return ZERO if abs(value) < FLUSH_THRESHOLD else value
