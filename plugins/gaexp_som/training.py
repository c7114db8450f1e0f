"""Resumable online and batch training of a map, with its neighborhood functions and schedules."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

import gaexp
from gaexp import Budget, Floats, History, Integers, Part, Record, Refusal, Result
from gaexp_som import kernels
from gaexp_som.lattice import Lattice

WORK_PER_STEP = 2**27  # weights times rows
RADIUS_LEVELS = 256  # online, the radius decays in this many steps, each with a lookup table
MIN_RADIUS = 1e-9  # replaces a radius of 0, at which only the BMU learns, to avoid dividing by 0


class Neighbourhood(Part[Floats]):
    """The neighborhood function: a unit's update relative to the best matching unit's, 0 to 1.

    It is called for many distances and radii at once, as arrays that broadcast.
    """

    kind = "neighbourhood"
    supplies: ClassVar = {
        "distance": "the unit's distance from the best matching unit on the lattice",
        "radius": "the current radius (sigma), which is above 0",
    }


@gaexp.component("neighbourhood")
def gaussian(distance: Floats, radius: Floats) -> Floats:
    """A Gaussian around the best matching unit, whose standard deviation is the radius."""
    return np.exp(-0.5 * (distance / radius) ** 2)


@gaexp.component("neighbourhood")
def bubble(distance: Floats, radius: Floats) -> Floats:
    """1 within the radius of the best matching unit, and 0 outside."""
    return (distance <= radius).astype(float)


@dataclass(frozen=True)
class Schedule:
    """`learning_rate` and `radius` are (initial, final), and are interpolated linearly."""

    lattice: Lattice
    neighborhood: Neighbourhood
    epochs: int
    learning_rate: tuple[float, float]
    radius: tuple[float, float]

    def compute_tables(self, progress: Floats, flush_threshold: float) -> Floats:
        """Tabulate the neighborhood function by lattice offset, for each `progress` in [0, 1]."""
        radii = np.interp(progress, (0, 1), self.radius).clip(MIN_RADIUS)
        distances, inverse = self._unique_distances
        h = self.neighborhood(distance=distances, radius=radii[:, None])
        h = np.broadcast_to(h, (len(radii), len(distances)))
        if not (h.min() >= 0 and h.max() <= 1):
            message = f"the neighbourhood {self.neighborhood.name} returned a value outside 0 to 1"
            raise Refusal(message, at=self.neighborhood.get_span(), code="invalid-plugin-output")
        return np.where(h > flush_threshold, h, 0.0).take(inverse, axis=1)

    @cached_property
    def _unique_distances(self) -> tuple[Floats, Integers]:
        return np.unique(self.lattice.offset_distances, return_inverse=True)


@dataclass
class SomState(Record):
    """Training runs in blocks of whole epochs. A block takes one step, or more if it is long."""

    weights: Floats
    epoch: int = 0
    """The first epoch of the current block."""
    processed_count: int = 0
    """The rows of the block that have been processed."""
    indices: Integers = field(default_factory=lambda: np.empty(0, int))
    """Online, the block's row indices; in batch training, each row's BMU."""
    distances: Floats = field(default_factory=lambda: np.empty(0))


class SomTrainer(ABC):
    """Trains in float32 on normalized rows, so that inputs of any magnitude stay distinct."""

    def __init__(
        self,
        x: Floats,
        initial_codebook: Floats,
        schedule: Schedule,
        build_result: Callable[[Floats], Result],
        rng: np.random.Generator,
        budget: Budget,
        history: History,
    ) -> None:
        self.initial_codebook, self.schedule = initial_codebook, schedule
        self.build_result, self.rng, self.budget, self.history = build_result, rng, budget, history
        self.lattice, self.mean = schedule.lattice, x.mean(axis=0)
        self.scale = 2.0 ** np.frexp(np.ptp(x, axis=0).max())[1]  # a power of 2 divides exactly
        self.x = self._normalize_rows(x)
        work_per_row = max(self.lattice.unit_count, 64) * max(x.shape[1], 16)
        self.rows_per_step = max(1, WORK_PER_STEP // work_per_row)

    def start(self) -> SomState:
        return SomState(np.ascontiguousarray(self._normalize_rows(self.initial_codebook).T))

    def step(self, state: SomState) -> float:
        if not (start := state.processed_count):
            state.indices = self._create_block(self.schedule.epochs - state.epoch)
            state.distances = np.empty(len(state.indices))
        chunk = slice(start, min(start + self.rows_per_step, len(state.indices)))
        state.distances[chunk], state.processed_count = self._train_chunk(state, chunk), chunk.stop
        if state.processed_count == len(state.indices):
            self._finish_block(state)
        u_matrix = self.lattice.compute_u_matrix(self._compute_codebook(state))
        self.history.record_image("U-matrix", u_matrix)
        return (state.epoch + state.processed_count / len(self.x)) / self.schedule.epochs

    def result(self, state: SomState) -> Result:
        return self.build_result(self._compute_codebook(state))

    @abstractmethod
    def _create_block(self, remaining_epochs: int) -> Integers:
        """Return the `SomState.indices` of a new block."""

    @abstractmethod
    def _train_chunk(self, state: SomState, chunk: slice) -> Floats:
        """Train on `chunk` of the block, and return each row's distance to its BMU."""

    def _finish_block(self, state: SomState) -> None:
        errors = state.distances.reshape(-1, len(self.x)).mean(axis=1) * self.scale
        epochs = state.epoch + 1 + np.arange(len(errors))
        state.epoch, state.processed_count = int(epochs[-1]), 0
        self.budget.spend(len(epochs))
        is_last = state.epoch == self.schedule.epochs
        self.history.extend(epochs, epochs, is_last=is_last, quantization_error=errors)

    def _normalize_rows(self, x: Floats) -> Floats:
        return np.ascontiguousarray((x - self.mean) / self.scale, np.float32)

    def _compute_codebook(self, state: SomState) -> Floats:
        codebook: Floats = state.weights.T.astype(float, order="C") * self.scale + self.mean
        return codebook


class OnlineSomTrainer(SomTrainer):
    """Each row updates its BMU's neighborhood. An epoch has each row once, in random order."""

    FLUSH_THRESHOLD = 1e-9  # in float32, a smaller weight only creates slow denormal numbers

    def _create_block(self, remaining_epochs: int) -> Integers:
        epochs = min(max(1, self.rows_per_step // len(self.x)), remaining_epochs)
        return self.rng.permuted(np.tile(np.arange(len(self.x)), (epochs, 1)), axis=1).ravel()

    def _train_chunk(self, state: SomState, chunk: slice) -> Floats:
        iteration_count = self.schedule.epochs * len(self.x)
        iterations = state.epoch * len(self.x) + np.arange(chunk.start, chunk.stop)
        level_length = -(-iteration_count // RADIUS_LEVELS)
        levels = iterations // level_length
        midpoints = np.arange(levels[0], levels[-1] + 1) * level_length + (level_length - 1) / 2
        rates = np.interp(iterations / iteration_count, (0, 1), self.schedule.learning_rate)
        tables = self.schedule.compute_tables(midpoints / iteration_count, self.FLUSH_THRESHOLD)
        x, offsets = self.x.take(state.indices[chunk], axis=0), self.lattice.offset_indices
        rates, tables = rates.astype(np.float32), tables.astype(np.float32)
        return kernels.train_online(state.weights, x, rates, tables, levels - levels[0], offsets)


class BatchSomTrainer(SomTrainer):
    """After each epoch, each unit moves to the neighborhood-weighted mean of the rows."""

    FLUSH_THRESHOLD = 1e-200  # a tiny weight matters for a unit that has no larger one

    def _create_block(self, remaining_epochs: int) -> Integers:
        return np.zeros(len(self.x), int)

    def _train_chunk(self, state: SomState, chunk: slice) -> Floats:
        bmus, distances = kernels.find_best_matching_units(state.weights, self.x[chunk])
        state.indices[chunk] = bmus[:, 0]
        if chunk.stop == len(self.x):
            row_sums = kernels.sum_by_unit(self.x, state.indices, self.lattice.unit_count)
            hits = np.bincount(state.indices, minlength=self.lattice.unit_count)
            progress = np.array([state.epoch / self.schedule.epochs])
            table = self.schedule.compute_tables(progress, self.FLUSH_THRESHOLD)[0]
            kernels.train_batch(state.weights, row_sums, hits, table, self.lattice.offset_indices)
        return distances
