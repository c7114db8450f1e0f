"""Search spaces and objectives, through which optimizers solve problems and train networks."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Protocol, runtime_checkable

import numpy as np
lazy import moocore

from gaexp.components.component import Part
from gaexp.exceptions import Refusal
from gaexp.expressions.operators import compute_rounding_tolerance
from gaexp.expressions.scope import Scope
from gaexp.serialization.records import Record
from gaexp.typing import Array, Floats, Integers
from gaexp.utils.formatting import format_count

type BlockType = Literal["real", "integer", "choice", "bits", "permutation"]
type Candidates = list[Array]
"""One array of shape (candidates, size) for each block of a space."""

MAX_DESCRIBED_BOUNDS = 8


@dataclass(frozen=True)
class Block(Record):
    """A block of `size` decision variables of one type, from `low` to `high` inclusive.

    Reals are floats and all other types integers. A choice holds indices into `labels`. A
    permutation orders 0 to `size` - 1, which index `labels` if there are any.

    Only a problem's variables have `is_log` and `element_bounds`. `SpaceTransform` removes both
    from the blocks that an optimizer receives.
    """

    type: BlockType
    size: int
    low: float
    high: float
    name: str = ""
    labels: tuple[float | str, ...] = ()
    is_vector: bool = True
    is_log: bool = field(default=False, metadata={"omit_default": True})
    """Whether a positive real is searched on a logarithmic scale."""
    element_bounds: tuple[tuple[float, float], ...] = field(
        default=(), metadata={"omit_default": True}
    )
    """(low, high) of each element, if they differ. `low` and `high` then enclose them all."""

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Sample `count` rows uniformly at random."""
        shape = (count, self.size)
        if self.type == "real":
            return rng.uniform(self.low, self.high, shape)
        if self.type == "permutation":
            return rng.permuted(np.broadcast_to(np.arange(self.size), shape).copy(), axis=1)
        return rng.integers(int(self.low), int(self.high), shape, endpoint=True)

    def decode_values(self, values: Array) -> Array:
        """Replace indices by `labels`, and drop the vector axis of a scalar variable."""
        if self.labels:
            values = np.array(self.labels, dtype=object)[values]
        return values if self.is_vector else values[:, 0]

    def validate_values(self, values: Array, subject: str) -> Array:
        """Return `values` in this block's type, or raise a `Refusal` that names `subject`.

        Values that miss the domain only by rounding error are moved into it.
        """
        if values.ndim != 2 or values.shape[1] != self.size:
            actual = f"an array of shape {values.shape}"
        else:
            low, high = np.transpose(self.element_bounds or (self.low, self.high))
            clipped = np.clip(values, low, high)
            nearest = clipped if self.type == "real" else np.rint(clipped)
            tolerance = compute_rounding_tolerance(max(abs(self.low), abs(self.high)))
            is_valid = np.abs(values - nearest) <= tolerance
            if not is_valid.all():
                actual = f"the value {values[~is_valid][0]}"
            elif self.type == "permutation" and (np.sort(nearest) != np.arange(self.size)).any():
                actual = "a repeated item"
            else:
                return np.asarray(nearest, float if self.type == "real" else int)
        message = f"{subject} has {actual} for {self.name} ({self.describe()})"
        hint = "Clip candidates to the bounds and round integers before evaluating them."
        raise Refusal(message, hint, code="invalid-plugin-output")

    def describe(self) -> str:
        match self.type:
            case "permutation":
                return f"a permutation of {format_count(self.size, 'item')}"
            case "bits":
                return format_count(self.size, "bit")
            case "choice":
                return f"{format_count(self.size, 'choice')} among {len(self.labels)}"
        bounds = self.element_bounds or [(self.low, self.high)]
        ranges = [f"from {low:g} to {high:g}" for low, high in bounds[:MAX_DESCRIBED_BOUNDS]]
        ranges += ["..."] * (len(bounds) > MAX_DESCRIBED_BOUNDS)
        scale = ", on a log scale" if self.is_log else ""
        return f"{format_count(self.size, f'{self.type} value')} {', '.join(ranges)}{scale}"


type SearchSpace = tuple[Block, ...]


class Variable(Part[Block]):
    """The domain of a decision variable. It returns a `Block`."""

    kind = "variable"
    supplies: ClassVar = {}

    def create_block(self, name: str) -> Block:
        return replace(self(), name=name)


@dataclass(frozen=True)
class Scores(Record):
    """The evaluation results of candidates. Lower is always better, and NaN is worst."""

    costs: Floats
    """Shape (candidates,), or (candidates, objectives) if multi-objective."""
    violations: Floats
    """The total constraint violation of each candidate; 0 if it is feasible."""

    @staticmethod
    def joined(parts: Sequence[Scores]) -> Scores:
        """Concatenate `parts`."""
        if len(parts) == 1:
            return parts[0]
        return Scores(
            np.concatenate([part.costs for part in parts]),
            np.concatenate([part.violations for part in parts]),
        )

    def take(self, rows: Integers | slice) -> Scores:
        return Scores(self.costs[rows], self.violations[rows])

    def order(self) -> Integers:
        """Return the indices that sort the candidates, best first."""
        return self.compute_rank_keys().argsort(kind="stable")

    def compute_rank_keys(self) -> Floats:
        """Return a sort key for each candidate. Keys are not dense, never NaN, and equal for ties.

        Feasible candidates come first, by cost, then infeasible ones, by violation, then NaN costs.
        With several objectives the key is the 0-based index of the Pareto front.
        """
        if self.costs.ndim == 2:
            return self._compute_front_indices()
        costs = np.fmin(np.minimum(self.costs, sys.float_info.max), np.inf)  # NaN sorts after inf
        if not np.count_nonzero(self.violations):
            return costs
        violations = np.where(np.isnan(self.costs), np.inf, self.violations)
        order = np.lexsort((costs, violations))
        costs, violations, keys = costs[order], violations[order], np.zeros(len(order))
        is_new_key = (costs[1:] != costs[:-1]) | (violations[1:] != violations[:-1])
        keys[order[1:]] = is_new_key.cumsum()
        return keys

    def _compute_front_indices(self) -> Floats:
        """Apply Deb's constrained domination: each distinct violation forms a later front."""
        violations = np.where(np.isnan(self.costs).any(axis=1), np.inf, self.violations)
        costs = _clip_costs(self.costs)
        if not np.count_nonzero(violations):
            return np.asarray(moocore.pareto_rank(costs), float)
        is_feasible, fronts = violations == 0, np.full(len(violations), -1.0)
        if is_feasible.any():
            fronts[is_feasible] = moocore.pareto_rank(costs[is_feasible])
        levels = np.unique(violations[~is_feasible], return_inverse=True)[1]
        fronts[~is_feasible] = fronts.max() + 1 + levels
        return fronts

    def compute_hypervolume(self, reference: Floats) -> float:
        """Return the volume that the feasible candidates dominate, bounded by `reference`."""
        costs = self.costs[(self.violations == 0) & (self.costs < reference).all(axis=1)]
        return float(moocore.hypervolume(_clip_costs(costs), ref=reference)) if len(costs) else 0.0


def _clip_costs(costs: Floats) -> Floats:
    """moocore uses extreme values as sentinels, and crashes if its input contains one."""
    return np.asarray(np.maximum(np.minimum(costs, 1e300), -1e300))


class Objective(Protocol):
    """An objective function over `space`. Each candidate consumes one evaluation of the budget."""

    space: SearchSpace
    objective_count: int
    is_noisy: bool

    def evaluate(self, candidates: Candidates) -> Scores: ...

    def to_user_units(self, costs: Any) -> Any:
        """Convert `costs` to the user's units and sign. The conversion is monotonic."""


@runtime_checkable
class IncrementalObjective(Objective, Protocol):
    """An objective that computes a batch in short steps, between which the trial can pause."""

    def advance_batch(self, candidates: Candidates) -> bool:
        """Work briefly on `candidates`. Return whether `evaluate` would now return at once."""


type Quantity = Callable[[Scope], Array]
"""A vectorized function of the decision variables, such as a `Formula`."""


@dataclass(frozen=True)
class Problem:
    """An optimization problem, as returned by a component of the kind `problem`."""

    space: SearchSpace
    minimize: Sequence[Quantity] = ()
    maximize: Sequence[Quantity] = ()
    constraints: Sequence[Quantity] = ()
    """Each is a condition formula, or a quantity that is at most 0 where it is satisfied."""
    tolerance: float = 0.0
    """The absolute tolerance of equality constraints."""
    objective_names: Sequence[str] = ()
    """In the order of `minimize`, then `maximize`. By default the objectives are numbered."""
    reference: Sequence[float] | None = None
    """The reference point of the hypervolume: the worst value of each objective that counts."""
    is_noisy: bool = False
    noiseless_objective: Quantity | None = None
    """The true value of a noisy objective, if known. It scores the final solution."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """JSON metadata for reports, such as the `cities` of a tour."""
    target_value: float | None = None
    """A trial succeeds if its solution is feasible and at least this good."""
    precision: float | None = None
    """Scores that differ by less than this are ties."""
    initial: Sequence[Mapping[str, Any]] = ()
    """Starting points. Each maps every variable's name to a number, a label or a list of these."""


class ProblemKind(Part[Problem]):
    """An optimization problem. It returns a `Problem`."""

    kind = "problem"
    supplies: ClassVar = {}
