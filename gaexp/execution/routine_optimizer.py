"""Third-party optimizers that run their own loop, or whose state cannot be stored, as ask/tell.

The routine runs in a thread that blocks in each evaluation until `tell` delivers the costs. Its
state is a seed and the log of these costs, against which a resumed trial replays the routine.
"""

import threading
import zlib
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass, field
from queue import SimpleQueue

import numpy as np
lazy from numpy.typing import ArrayLike

from gaexp.exceptions import BudgetExhaustedError, Refusal
from gaexp.execution.evaluator import Evaluator
from gaexp.protocols.search import Block, Candidates, Scores
from gaexp.serialization.records import Record
from gaexp.typing import Array, Floats

INFEASIBLE_COST = 1e30  # times 1 + violation
FAILED_COST = 1e60


class FlatObjective:
    """An objective as a function of one real vector, from `low` to `high`, to be minimized.

    Points are clipped, discrete variables are rounded, and a permutation is the order that sorts
    its values. Infeasible points cost more than feasible ones, and failed calls most.
    """

    def __init__(
        self, evaluator: Evaluator, seed: int, evaluate: Callable[[Candidates], Floats]
    ) -> None:
        self._space, self._evaluate = evaluator.space, evaluate
        sizes = [block.size for block in self._space]
        self._offsets = np.cumsum(sizes)[:-1]
        self.low, self.high = np.repeat([_get_bounds(b) for b in self._space], sizes, axis=0).T
        self.rng = np.random.default_rng(seed)
        """The routine's only source of random numbers."""
        initial = evaluator.initial or _sample_point(evaluator, self.rng)
        pairs = zip(self._space, initial, strict=True)
        self.x0: Floats = np.concatenate(
            [x[0].argsort() if block.type == "permutation" else x[0] for block, x in pairs],
            dtype=float,
        )
        """The best starting point, or a random one."""

    def __call__(self, x: ArrayLike) -> float:
        return float(self.evaluate_batch(np.reshape(x, (1, -1)))[0])

    def evaluate_batch(self, points: ArrayLike) -> Floats:
        """Return the cost of each row of `points`. They are evaluated in parallel."""
        array = np.asarray(points, float)
        if array.ndim != 2 or array.shape[1] != len(self.x0):
            raise ValueError(f"points must have the shape (n, {len(self.x0)}), not {array.shape}")
        arrays = np.split(np.where(np.isnan(array), self.x0, array), self._offsets, axis=1)
        return self._evaluate(list(map(_decode_block, self._space, arrays, strict=True)))


def _sample_point(evaluator: Evaluator, rng: np.random.Generator) -> Candidates:
    """Network weights are unbounded, so they come from the network's initializer."""
    if sample_weights := getattr(evaluator.objective, "initial", None):
        return [sample_weights(1, rng)]
    return [block.draw(1, rng) for block in evaluator.space]


def _get_bounds(block: Block) -> tuple[float, float]:
    margin = 0.0 if block.type == "real" else 0.5  # gives each integer an interval of equal width
    return block.low - margin, block.high + margin


def _decode_block(block: Block, values: Floats) -> Array:
    if block.type == "permutation":
        return values.argsort(axis=1, kind="stable")
    values = values.clip(block.low, block.high)
    return values if block.type == "real" else np.rint(values).astype(int)


type Routine = Callable[[FlatObjective], object]
type Coroutine = Generator[Candidates | None, Floats]


@dataclass
class RoutineState(Record):
    seed: int
    costs: Floats = field(default_factory=lambda: np.zeros(0))
    """A buffer whose first `cost_count` entries are the costs that the routine has received."""
    cost_count: int = 0
    checksum: int = 0
    """Of all evaluated candidates, to detect a replay that diverges."""


class RoutineOptimizer:
    """Runs `routine(objective)` as an `Optimizer`. It must be deterministic given `objective.rng`.

    The routine's return value is ignored: the result is the best point that it evaluated.
    """

    def __init__(self, routine: Routine, evaluator: Evaluator, rng: np.random.Generator) -> None:
        self.routine, self.evaluator, self.rng = routine, evaluator, rng
        self._coroutine: Coroutine | None = None
        self._next_batch: Candidates | None = None

    def create_state(self) -> RoutineState:
        return RoutineState(int(self.rng.integers(2**63)))

    def ask(self, state: RoutineState) -> Candidates | None:
        if self._coroutine is None:
            self._replay_log(state)
        return self._next_batch

    def tell(self, state: RoutineState, candidates: Candidates, scores: Scores) -> None:
        coroutine, costs = self._coroutine or self._replay_log(state), _compute_scalar_costs(scores)
        assert self._next_batch is not None
        start, stop = state.cost_count, state.cost_count + len(costs)
        if stop > len(state.costs):
            state.costs = np.pad(state.costs, (0, stop))
        state.costs[start:stop], state.cost_count = costs, stop
        state.checksum = _update_checksum(state.checksum, self._next_batch)
        self._next_batch = coroutine.send(costs)

    def _replay_log(self, state: RoutineState) -> Coroutine:
        coroutine = self._coroutine = _run_in_thread(self.routine, self.evaluator, state.seed)
        batch, start, checksum = next(coroutine), 0, 0
        while batch and (stop := start + len(batch[0])) <= state.cost_count and stop > start:
            checksum = _update_checksum(checksum, batch)
            batch, start = coroutine.send(state.costs[start:stop].copy()), stop
        if (start, checksum) != (state.cost_count, state.checksum):
            message = "the routine evaluated other points when it was replayed after a checkpoint"
            hint = "Create its state inside the routine, and sample only from its argument's `rng`."
            raise Refusal(message, hint, code="invalid-plugin-output")
        self._next_batch = batch
        return coroutine


def _compute_scalar_costs(scores: Scores) -> Floats:
    """Return finite costs in the order of `Scores.order`."""
    costs = scores.costs.clip(-INFEASIBLE_COST, INFEASIBLE_COST)
    penalties = INFEASIBLE_COST * (1 + np.fmin(scores.violations, 1e20))
    return np.where(np.isnan(costs), FAILED_COST, np.where(scores.violations > 0, penalties, costs))


def _update_checksum(checksum: int, batch: Candidates) -> int:
    return zlib.crc32(b"".join(values.tobytes() for values in batch), checksum)


def _run_in_thread(routine: Routine, evaluator: Evaluator, seed: int) -> Coroutine:
    """Yield each batch that `routine` evaluates, and None once it has returned.

    Only one of the two threads runs at a time. Closing the generator, as its garbage collection
    does, ends the routine with `BudgetExhaustedError`.
    """
    requests = SimpleQueue[Candidates | BaseException | None]()
    responses = SimpleQueue[Floats | None]()

    def request_costs(candidates: Candidates) -> Floats:
        requests.put(candidates)
        if (costs := responses.get()) is None:
            responses.put(None)  # for further calls from a `finally` clause
            raise BudgetExhaustedError
        return costs

    def run_routine(objective: FlatObjective) -> None:
        try:
            with suppress(BudgetExhaustedError):
                routine(objective)
            requests.put(None)
        except BaseException as error:  # a plugin can raise anything
            requests.put(error)

    objective = FlatObjective(evaluator, seed, request_costs)
    threading.Thread(target=run_routine, args=(objective,), daemon=True).start()
    try:
        while not isinstance(request := requests.get(), BaseException):
            responses.put((yield request))
        raise request
    finally:
        responses.put(None)
