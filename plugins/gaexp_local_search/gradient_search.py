"""Local search on real variables: SciPy on finite differences whose step the objective resolves."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

import gaexp
from gaexp import Evaluator, Floats
from gaexp_local_search.incumbent import MAX_BATCH_VALUES, Incumbent, NeighborEvaluator

MAX_ITERATIONS = 500
BOX_SIZE = 100.0  # SciPy's variables span [0, BOX_SIZE], so that its first step of 1 is local
DIFFERENCE_STEPS = tuple(BOX_SIZE * step for step in (1e-8, 1e-6, 1e-4, 1e-3, 1e-2, 1e-1))
PROBE_OFFSETS = np.array([0, 0.19, 0.47, 0.71, 1])  # irregular, so that rounding is not linear
MIN_SIGNAL_TO_NOISE = 300
MAX_PROBE_FRACTION = 0.25  # of the remaining evaluations of a start
MIN_UNPROBED_STEP = 1e-3 * BOX_SIZE  # resolved by outputs with about five significant digits
MIN_CENTRAL_GRADIENTS = 8  # if the budget covers fewer, differences are one-sided
CONSTRAINT_MARGIN = 1e-9 * BOX_SIZE  # SLSQP can end slightly outside an active constraint
MARGIN_PER_STEP = 1e-3  # a larger step implies rounded constraint values, so a larger margin
NON_FINITE_PENALTY = 1e12  # passed to SciPy instead of a non-finite value


class ScipyObjective:
    """The cost and constraint values, as a function of real variables scaled to [0, BOX_SIZE]."""

    def __init__(
        self,
        evaluator: Evaluator,
        evaluate_neighbors: NeighborEvaluator,
        incumbent: Incumbent,
        indices: Sequence[int],
    ) -> None:
        self.evaluate_neighbors, self.incumbent = evaluate_neighbors, incumbent
        self.block_indices = indices
        blocks = [evaluator.space[index] for index in indices]
        sizes = [block.size for block in blocks]
        self.split_indices = np.cumsum(sizes)[:-1]
        self.low = np.repeat([block.low for block in blocks], sizes)
        self.high = np.repeat([block.high for block in blocks], sizes)
        self.step, self.is_central = 0.0, False
        self._column_count = 1
        # SciPy requests the cost and the constraints separately, so the last results are cached.
        self._values: dict[bytes, Floats] = {}
        self._jacobians: dict[tuple[bytes, float], Floats] = {}
        values = np.concatenate([incumbent.values[index][0] for index in indices])
        self._best_point: Floats = (values - self.low) / (self.high - self.low) * BOX_SIZE
        # The incumbent's scores have the total violation, but not each constraint's value.
        self._best_values = None if evaluator.has_constraints else incumbent.scores.costs

    def restore_best_point(self) -> Floats:
        """Return the incumbent's point, and cache its values so that it is not evaluated again."""
        if self._best_values is not None:
            self._values = {self._best_point.tobytes(): self._best_values}
        return self._best_point.copy()

    def set_step(self, step: float) -> None:
        """Use central differences if curvature would bias `step` and the budget covers them."""
        min_evaluations = MIN_CENTRAL_GRADIENTS * (1 + 2 * len(self.low))
        is_affordable = self.incumbent.remaining_evaluations >= min_evaluations
        self.step, self.is_central = step, step > DIFFERENCE_STEPS[0] and is_affordable

    def compute_values(self, x: Floats) -> Floats:
        """Return shape (1 + constraints,)."""
        if (key := x.tobytes()) not in self._values:
            self._values = {key: self.evaluate_points(x[None])[0]}
        return self._values[key]

    def compute_jacobian(self, x: Floats) -> Floats:
        """Return shape (1 + constraints, variables), from one batch of points within the bounds."""
        if (key := (x.tobytes(), self.step)) in self._jacobians:
            return self._jacobians[key]
        if not self.is_central:
            steps = np.where(x + self.step > BOX_SIZE, -self.step, self.step)
            start, (end,) = self._evaluate_differences(x, steps[None])
        else:
            offsets = np.array([np.minimum(self.step, BOX_SIZE - x), -np.minimum(self.step, x)])
            center, sides = self._evaluate_differences(x, offsets)
            is_finite = np.isfinite(sides)  # beside a failing region, the difference is one-sided
            end, start = np.where(is_finite, sides, center)
            forward, backward = offsets[:, :, None] * is_finite
            steps = (forward - backward).T
        jacobian = (end - start).T / steps
        self._jacobians = {key: np.where(np.isfinite(jacobian), jacobian, 0)}
        return self._jacobians[key]

    def _evaluate_differences(self, x: Floats, offsets: Floats) -> tuple[Floats, Floats]:
        """Return the values at `x`, and at `x` with element i moved by each `offsets[:, i]`."""
        size, flat = len(x), offsets.ravel()
        batch_size, batches = max(1, MAX_BATCH_VALUES // size), []
        for start in range(0, len(flat), batch_size):
            rows = np.arange(start, min(start + batch_size, len(flat)))
            points = np.tile(x, (len(rows), 1))
            points[rows - start, rows % size] += flat[rows]
            batches.append(self.evaluate_around(x, points)[1:])
        return self.compute_values(x), np.concatenate(batches).reshape(*offsets.shape, -1)

    def evaluate_around(self, x: Floats, points: Floats) -> Floats:
        """Return the values at `x` and then at `points`. `x` is in the batch unless cached."""
        if (key := x.tobytes()) in self._values:
            return np.vstack((self._values[key], self.evaluate_points(points)))
        values = self.evaluate_points(np.vstack((x, points)))
        self._values = {key: values[0]}
        return values

    def evaluate_points(self, points: Floats) -> Floats:
        points = np.clip(np.nan_to_num(points), 0, BOX_SIZE)
        values = self.low + points / BOX_SIZE * (self.high - self.low)
        blocks = np.split(np.clip(values, self.low, self.high), self.split_indices, axis=1)
        changes = dict(zip(self.block_indices, blocks, strict=True))
        previous_scores = self.incumbent.scores
        scores, constraints = self.evaluate_neighbors(changes)
        if not constraints.size:  # if all calls fail, there are no columns
            constraints = np.full((len(points), self._column_count - 1), np.nan)
        self._column_count = 1 + constraints.shape[1]
        outputs = np.column_stack((scores.costs, constraints))
        if self.incumbent.scores is not previous_scores:
            row = scores.order()[0]
            self._best_point, self._best_values = points[row], outputs[row]
        elif self._best_values is None and np.array_equal(points[0], self._best_point):
            self._best_values = outputs[0]
        return outputs


def select_difference_step(function: ScipyObjective) -> float:
    """Return the smallest step that resolves the most outputs, among the cost and constraints.

    An output is resolved if its change along a line from the best point far exceeds its residual
    from a parabola, which measures rounding, solver noise and kinks alike. If probing would exceed
    `MAX_PROBE_FRACTION` of the budget, return the next step that is at least `MIN_UNPROBED_STEP`.
    """
    incumbent, x = function.incumbent, function.restore_best_point()
    reserved_count = (1 - MAX_PROBE_FRACTION) * incumbent.remaining_evaluations
    if incumbent.remaining_evaluations - len(PROBE_OFFSETS) < reserved_count:
        return MIN_UNPROBED_STEP
    direction = np.where(x > BOX_SIZE / 2, -1, 1) / np.sqrt(np.arange(1, len(x) + 1))
    basis = np.vander(PROBE_OFFSETS, 3)
    to_residuals = np.eye(len(basis)) - basis @ np.linalg.pinv(basis)
    offsets = [*PROBE_OFFSETS[1:] * DIFFERENCE_STEPS[0], DIFFERENCE_STEPS[-1]]
    first_values = function.evaluate_around(x, x + np.outer(offsets, direction))
    center, qualities = first_values[0], dict[float, tuple[int, float]]()
    varying_count = int(np.count_nonzero((first_values != center).any(axis=0)))
    for step in DIFFERENCE_STEPS:
        values = first_values[1:-1]
        if qualities:
            if incumbent.remaining_evaluations - len(values) < reserved_count:
                return max(step, MIN_UNPROBED_STEP)
            values = function.evaluate_points(x + np.outer(PROBE_OFFSETS[1:] * step, direction))
        changes = np.vstack((center, values)) - center
        ratios = np.ptp(changes, axis=0) / np.abs(to_residuals @ changes).max(axis=0)
        ratios = np.minimum(np.nan_to_num(ratios), MIN_SIGNAL_TO_NOISE)
        qualities[step] = (int(np.count_nonzero(ratios == MIN_SIGNAL_TO_NOISE)), ratios[0])
        if qualities[step][0] >= max(1, varying_count):
            break
    return max(qualities, key=qualities.__getitem__)


def run_gradient_search(function: ScipyObjective) -> None:
    """Minimize, and restart with a larger step if the previous one is no longer resolved."""
    # SciPy's warnings about poor steps are irrelevant: the incumbent accepts only improvements.
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="scipy")
        while (step := select_difference_step(function)) > function.step:
            function.set_step(step)
            _run_scipy_minimize(function, function.restore_best_point())


def _run_scipy_minimize(function: ScipyObjective, x0: Floats) -> None:
    """Run L-BFGS-B, or SLSQP if there are constraints. The incumbent keeps the best point."""
    with gaexp.pause_timer():
        from scipy.optimize import minimize

    # Scaling each gradient at x0 to norm 1 makes the tolerances independent of the units.
    norms = np.linalg.norm(function.compute_jacobian(x0), axis=1)
    scales = np.where(norms > 0, norms, 1)
    rows = 1 + np.flatnonzero(norms[1:])  # the constraints that depend on the real variables
    initial_cost = function.compute_values(x0)[0]
    margin = max(CONSTRAINT_MARGIN, MARGIN_PER_STEP * function.step)

    def compute_cost(x: Floats) -> float:
        if not len(rows):  # L-BFGS-B needs the gradient at every point, so both form one batch
            function.compute_jacobian(x)
        cost = (function.compute_values(x)[0] - initial_cost) / scales[0]
        return float(cost) if np.isfinite(cost) else NON_FINITE_PENALTY

    def compute_slack(x: Floats) -> Floats:
        values = (function.compute_values(x) / scales)[rows]
        return np.asarray(-margin - np.where(np.isfinite(values), values, NON_FINITE_PENALTY))

    settings: dict[str, Any] = {
        "method": "L-BFGS-B",
        "options": {"maxiter": MAX_ITERATIONS, "ftol": 1e-15, "gtol": 0},
    }
    if len(rows):
        settings = {
            "method": "SLSQP",
            "options": {"maxiter": MAX_ITERATIONS, "ftol": margin / 100},
            "constraints": {
                "type": "ineq",
                "fun": compute_slack,
                "jac": lambda x: -(function.compute_jacobian(x) / scales[:, None])[rows],
            },
        }
    settings["jac"] = lambda x: function.compute_jacobian(x)[0] / scales[0]
    minimize(compute_cost, x0, bounds=[(0, BOX_SIZE)] * len(x0), **settings)
