"""The trainer `rbf_knn`: tune the hyperparameters, estimate the node values, solve the weights."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated

import numpy as np
from annotated_types import Ge

import gaexp
from gaexp import Budget, Data, Floats, History, Record, Refusal, Result, Trainer, format_count
from gaexp_rbf.cross_validation import (
    MAX_FITS_PER_NODE,
    MAX_NODES_PER_ROW,
    MAX_TUNING_NODES,
    MIN_NODES_PER_AXIS,
    GridParameters,
    GridProblem,
    GridTuner,
    Shape,
)
from gaexp_rbf.grid import GridFit
from gaexp_rbf.local_regression import NearestNeighbors, fit_local_polynomials
from gaexp_rbf.scaling import compose_affine

NEIGHBORS_PER_STEP = 2**18
TUNING_PROGRESS = 0.3  # the fraction of the reported progress that tuning accounts for
MAX_NODES, MAX_NODES_PER_AXIS = 10**7, 4096
MAX_INPUTS_FOR_AUTOMATIC_GRID = 8
SOLVER_COPY_COUNT = 5  # copies of the node values that are in memory during a solve
RBF_HINT = "The trainer rbf needs no grid, and suits many inputs or few rows."


@dataclass
class GridTrainerState(Record):
    best: GridParameters
    next_shape: Shape | None
    """The next grid to cross-validate, or None once `best` is final."""
    tuned_grid_count: int = 0
    node_values: Floats = field(default_factory=lambda: np.empty((0, 0)))
    estimated_count: int = 0


class GridTrainer:
    """Each cross-validated network counts as one evaluation, and so does the final fit."""

    def __init__(self, tuner: GridTuner, budget: Budget, history: History) -> None:
        self.tuner, self.problem, self.budget, self.history = tuner, tuner.problem, budget, history

    def start(self) -> GridTrainerState:
        shape = self.tuner.get_initial_shape()
        return GridTrainerState(self.tuner.list_candidates(shape).default, shape)

    def step(self, state: GridTrainerState) -> float:
        if state.next_shape:
            self._tune_grid(state, state.next_shape)
            return TUNING_PROGRESS * (1 - 0.5**state.tuned_grid_count)
        self._estimate_next_nodes(state)
        if state.estimated_count < (node_count := len(state.node_values)):
            return TUNING_PROGRESS + (1 - TUNING_PROGRESS) * state.estimated_count / node_count
        self.budget.spend(1)
        return 1

    def result(self, state: GridTrainerState) -> Result:
        best, bias = state.best, state.node_values.mean(axis=0)
        z = (state.node_values - bias).reshape(*best.shape, -1)
        weights, solver_metadata = self.problem.method.solve(z, best.width, best.ridge)
        regression_metadata = {"neighbours": best.neighbor_count, "degree": best.degree}
        return Result(
            self.problem.create_grid(best.shape).create_model(best.width, weights, bias),
            facts={"grid": list(best.shape)}
            | ({} if self.problem.oracle else regression_metadata)
            | {"width": best.width, **solver_metadata},
        )

    def _tune_grid(self, state: GridTrainerState, shape: Shape) -> None:
        candidates, state.next_shape = self.tuner.list_candidates(shape), None
        if len(candidates) >= self.budget.left:
            degrees, ridges = candidates.degrees[:1], candidates.ridges[:1]
            candidates = replace(candidates, degrees=degrees, ridges=ridges)
        if self.tuner.should_tune(candidates) and len(candidates) < self.budget.left:
            latest = self.tuner.select_best(candidates)
            self.budget.spend(len(candidates))
            state.tuned_grid_count += 1
            self.history.record(state.tuned_grid_count, unexplained=latest.error)
            state.next_shape = self.tuner.propose_next_shape(latest, state.best)
            state.best = min(state.best, latest, key=lambda parameters: parameters.error)
        if state.next_shape is None:
            state.best = self.tuner.scale_to_full_size(state.best)
            state.node_values = np.zeros((np.prod(state.best.shape), self.problem.y.shape[1]))

    def _estimate_next_nodes(self, state: GridTrainerState) -> None:
        problem, best, start = self.problem, state.best, state.estimated_count
        stop = start + max(1, NEIGHBORS_PER_STEP // best.neighbor_count)
        nodes = problem.create_grid(best.shape).compute_nodes(start, stop)
        if problem.oracle:
            state.node_values[start:stop] = problem.oracle(nodes)
        else:
            nearest = self._neighbors.query(nodes, best.neighbor_count)
            options = [best.neighbor_count], [best.degree], problem.method.noise_gain
            values = fit_local_polynomials(problem.x, problem.y, nodes, nearest, *options)
            state.node_values[start:stop] = values[:, 0, 0, 0]
        state.estimated_count += len(nodes)

    @cached_property
    def _neighbors(self) -> NearestNeighbors:
        return NearestNeighbors(self.problem.x)


def _to_shape(grid: int | list[int] | None, input_count: int) -> Shape | None:
    return (grid,) * input_count if isinstance(grid, int) else None if grid is None else tuple(grid)


def _check_grid(part: Trainer, data: Data | None) -> Iterator[Refusal]:
    if data is None:
        return
    input_count = data.train.x.shape[1]
    grid = f"a grid on {format_count(input_count, 'input')}"
    if (shape := _to_shape(part["grid"], input_count)) is None:
        min_count = MIN_NODES_PER_AXIS**input_count
        if input_count > MAX_INPUTS_FOR_AUTOMATIC_GRID:
            message = f"{grid} is too large: even a coarse one has {_format_nodes(min_count)}"
            yield Refusal(message, RBF_HINT, code="limit-exceeded")
        else:
            max_count = min(MAX_NODES_PER_ROW * len(data.train), MAX_TUNING_NODES)
            _require_memory(part, max(min_count, max_count), data)
    elif len(shape) != input_count:
        hint = "Give one node count for all inputs, or one for each."
        yield Refusal(
            f"{grid} cannot have {len(shape)} axes", hint, at="grid", code="invalid-value"
        )
    elif (node_count := math.prod(shape)) > MAX_NODES:
        message = f"{grid} would have {_format_nodes(node_count)}, over the limit of {MAX_NODES:,}"
        yield Refusal(message, f"Use a coarser grid. {RBF_HINT}", at="grid", code="limit-exceeded")
    elif max(shape) > MAX_NODES_PER_AXIS:
        message = f"{max(shape):,} nodes on an axis exceed the limit of {MAX_NODES_PER_AXIS:,}"
        yield Refusal(message, "Use a coarser grid.", at="grid", code="limit-exceeded")
    else:
        _require_memory(part, node_count, data)


def _require_memory(trainer: Trainer, node_count: int, data: Data) -> None:
    """A node has one value per target, and during tuning one per target, fold and local fit."""
    fit_count = max(node_count, min(node_count, MAX_TUNING_NODES) * MAX_FITS_PER_NODE)
    byte_count = SOLVER_COPY_COUNT * 8 * fit_count * data.train.y.shape[1]
    gaexp.require_memory(byte_count, "this grid", RBF_HINT, at=trainer.get_span("grid"))


def _format_nodes(count: int) -> str:
    return f"{count:,} nodes" if count < 10**15 else f"about 10^{math.log10(count):.0f} nodes"


def _check_neighbors(part: Trainer, data: Data | None) -> Iterator[Refusal | str]:
    if data is None:
        return
    (row_count, input_count), neighbor_count = data.train.x.shape, part["neighbours"]
    linear_fit = f"a linear fit to {format_count(input_count, 'input')}"
    if part["oracle"]:
        _create_oracle(data)
        if neighbor_count:
            yield "the oracle gives the values on the grid, so neighbours has no effect"
    elif row_count <= input_count:
        message = f"{format_count(row_count, 'training row')} cannot determine {linear_fit}"
        yield Refusal(message, RBF_HINT, code="insufficient-data")
    elif neighbor_count and not input_count < neighbor_count <= row_count:
        message = f"neighbours must be from {input_count + 1} to {row_count:,}"
        hint = f"These are the minimum for {linear_fit}, and the number of training rows."
        yield Refusal(message, hint, at="neighbours", code="invalid-value")


def _check_constant_inputs(data: Data | None) -> Iterator[Refusal]:
    if data is None:
        return
    for index in np.flatnonzero(np.ptp(data.train.x, axis=0) == 0):
        is_reduced = data.train.x.shape != data.train.raw.shape
        name = f"component {index + 1}" if is_reduced else data.inputs[index].name
        message = f"{name} is constant in the training rows, so no grid can span it"
        yield Refusal(message, f"Remove it from the inputs. {RBF_HINT}", code="incompatible-task")


def _create_oracle(data: Data) -> Callable[[Floats], Floats]:
    """Return the true function of the scaled inputs."""
    if (true_function := data.oracle) is None:
        message = "oracle requires the true function of the data"
        hint = "Only source = sample {...} provides it."
        raise Refusal(message, hint, at="oracle", code="incompatible-task")
    factor, origin = compose_affine(data.scaling, len(data.inputs), "oracle", "incompatible-task")
    low, high = data.train.raw.min(axis=0), data.train.raw.max(axis=0)

    def evaluate(x: Floats) -> Floats:
        # Rounding could move a node outside the data, where the function may be undefined.
        values = true_function((x / factor + origin).clip(low, high)).reshape(len(x), -1)
        if not np.isfinite(values).all():
            message = "the true function is not finite at every node of the grid"
            raise Refusal(message, code="invalid-formula")
        return values

    return evaluate


@gaexp.component(
    "trainer", uses_validation=False, check=[_check_grid, _check_neighbors, _check_constant_inputs]
)
def rbf_knn(
    data: Data,
    rng: np.random.Generator,
    budget: Budget,
    history: History,
    *,
    grid: Annotated[int | list[int] | None, Ge(2), "The node count of all axes, or of each"] = None,
    neighbours: Annotated[int | None, Ge(2), "k: the number of nearest rows per node"] = None,
    fit: Annotated[GridFit, "The solver for the Gaussians' weights"] = gaexp.gax("smooth"),
    oracle: Annotated[
        bool, "Use a sample's true function at the nodes, to isolate the error of the solver"
    ] = False,
) -> GridTrainer:
    """A radial basis function network for many noisy rows with few inputs.

    Local regression on the k nearest neighbors estimates the target on a regular grid, which
    removes most of the noise. One Gaussian per node is then fitted to those values. Omitted
    settings are selected by 5-fold cross-validation on the training rows.
    """
    for error in _check_constant_inputs(data):  # an input may be constant in this fold only
        raise error
    # Writable and in C order, like the tuner's sample, so that the kernel is compiled once.
    x, y = np.array(data.train.x, order="C"), np.array(data.train.y, order="C")
    shape, neighbor_count = _to_shape(grid, x.shape[1]), neighbours and min(neighbours, len(x))
    true_function = _create_oracle(data) if oracle else None
    problem = GridProblem(x, y, fit(), shape, neighbor_count, true_function)
    groups = data.train.groups if data.holds_out_groups else None
    return GridTrainer(GridTuner(problem, data.is_time_series, rng, groups), budget, history)
