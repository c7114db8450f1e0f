"""The component `som`: its settings, their validation, and the initializers of its codebook."""

import math
from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

import numpy as np
from annotated_types import Ge, Le

import gaexp
from gaexp import Budget, Data, Floats, History, Model, RandomStreams, Refusal, Result, Trainer
from gaexp_som.lattice import Lattice
from gaexp_som.model import build_map_model, graded_outputs
from gaexp_som.training import (
    BatchSomTrainer,
    Neighbourhood,
    OnlineSomTrainer,
    Schedule,
    SomTrainer,
)

MAX_UNITS, MAX_DEFAULT_SIDE = 10**7, 30
ITERATIONS_PER_UNIT = 500  # Kohonen's heuristic for the length of online training
MIN_ONLINE_EPOCHS, BATCH_EPOCHS = 10, 50
FEATURE_WIDENING = 3.0  # overlapping activations let a network fit curves instead of steps


class MapInitializer(gaexp.Part[Floats]):
    """Returns a map's initial weights: an array of shape (units, inputs)."""

    kind = "map start"
    supplies: ClassVar = {
        "x": "the training rows' inputs",
        "positions": "each unit's (x, y) on the lattice",
        "rng": "a random generator that is the same for all arms of a repeat",
    }


@gaexp.component("map start")
def random(x: Floats, positions: Floats, rng: np.random.Generator) -> Floats:
    """Initialize each unit to a random training row, without replacement while rows remain."""
    unit_count = len(positions)
    return x[np.resize(rng.choice(len(x), min(unit_count, len(x)), replace=False), unit_count)]


@gaexp.component("map start")
def pca(x: Floats, positions: Floats) -> Floats:
    """Span the first two principal components, with the map's longer side along the first.

    The map extends one standard deviation to each side of the mean.
    """
    variances, eigenvectors = np.linalg.eigh(np.atleast_2d(np.cov(x, rowvar=False, bias=True)))
    axes = (eigenvectors * np.sqrt(variances.clip(0))).T[::-1][:2]
    # An eigenvector's sign is arbitrary, and would otherwise depend on the order of the rows.
    axes *= np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1, keepdims=True), axis=1))
    extents = np.ptp(positions, axis=0)
    coordinates = 2 * (positions - positions.mean(axis=0)) / np.where(extents > 0, extents, 1)
    side_order = np.argsort(-extents, kind="stable")[: len(axes)]
    codebook: Floats = x.mean(axis=0) + coordinates[:, side_order] @ axes
    return codebook


def _choose_size(row_count: int) -> tuple[int, int]:
    """Return a square of about 5 sqrt(row_count) units."""
    side = min(round(math.sqrt(5 * math.sqrt(row_count))), MAX_DEFAULT_SIDE)
    return side, side


def _check_size(part: Trainer, data: Data | None) -> Iterator[Refusal | str]:
    if data is None:
        return
    row_count, input_count = data.train.x.shape
    size = part["size"] or _choose_size(row_count)
    unit_count, cluster_count = math.prod(size), part["clusters"] or 0
    subject, hint, span = f"a map of {unit_count:,} units", "Reduce size.", part.get_span("size")
    if unit_count > MAX_UNITS:
        message = f"{subject} is over the limit of {MAX_UNITS:,}"
        raise Refusal(message, hint, at=span, code="limit-exceeded")
    # Copies of the weights, the offset tables, and Ward's distances between the units with hits.
    ward_bytes = 8 * min(unit_count, row_count) ** 2 if cluster_count else 0
    byte_count = 8 * unit_count * (16 * input_count + 100) + ward_bytes
    gaexp.require_memory(byte_count, subject, hint, at=span)
    if cluster_count > min(unit_count, row_count):
        count, noun = (unit_count, "unit") if cluster_count > unit_count else (row_count, "row")
        message = f"{gaexp.format_count(count, noun)} cannot form {cluster_count:,} clusters"
        yield Refusal(message, "Reduce clusters.", at="clusters", code="invalid-value")
    if not part["size"]:
        rows = gaexp.format_count(row_count, "row")
        yield f"the map has {size[0]} x {size[1]} units, to suit {rows}"


def _check_learning_rate(part: Trainer) -> Iterator[str]:
    if part["batch"] and "rate" in part.origin.setting_spans:
        yield "batch training has no learning rate, so rate has no effect"


@gaexp.component(
    "trainer",
    uses_validation=False,
    tasks=("unsupervised",),
    gives=("map", "features"),
    check=[_check_size, _check_learning_rate],
)
def som(
    data: Data,
    streams: RandomStreams,
    budget: Budget,
    history: History,
    *,
    size: Annotated[
        tuple[int, int] | None, Ge(1), "[rows, columns]; by default about 5 sqrt(data rows) units"
    ] = None,
    lattice: Annotated[Literal["rectangular", "hexagonal"], "The topology"] = "rectangular",
    diagonals: Annotated[bool, "Whether diagonal units of a rectangular map are adjacent"] = True,
    neighbourhood: Annotated[Neighbourhood, "The neighborhood function"] = gaexp.gax("gaussian"),
    batch: Annotated[bool, "Update the units once per epoch, instead of after every row"] = False,
    epochs: Annotated[
        int | None,
        Ge(1),
        f"By default {ITERATIONS_PER_UNIT} iterations per unit and at least {MIN_ONLINE_EPOCHS} "
        f"epochs, or {BATCH_EPOCHS} epochs of batch training",
    ] = None,
    rate: Annotated[
        float | tuple[float, float],
        Ge(0),
        Le(1),
        "The initial learning rate, which decays to 0; or [initial, final]",
    ] = 0.5,
    radius: Annotated[
        float | tuple[float, float] | None,
        Ge(0),
        "The initial sigma, decaying to 0; or [initial, final]. By default half the longer side",
    ] = None,
    init: Annotated[MapInitializer, "The weight initializer"] = gaexp.gax("random"),
    clusters: Annotated[int | None, Ge(1), "The number of clusters to group the units into"] = None,
) -> SomTrainer:
    """Kohonen's self-organizing map: a two-dimensional lattice of units fitted to the rows.

    It is unsupervised. To predict a target, add `then counterpropagation` or `then backprop`.
    """
    x = data.train.x
    size = size or _choose_size(len(x))
    grid = Lattice(*size, neighbor_count=6 if lattice == "hexagonal" else 8 if diagonals else 4)
    online_epochs = math.ceil(ITERATIONS_PER_UNIT * grid.unit_count / len(x))
    default_epochs = BATCH_EPOCHS if batch else max(MIN_ONLINE_EPOCHS, online_epochs)
    epochs = budget.affordable(epochs or budget.share or default_epochs)
    radius = max(size) / 2 if radius is None else radius
    schedule = Schedule(grid, neighbourhood, epochs, _to_endpoints(rate), _to_endpoints(radius))

    def build_result(codebook: Floats) -> Result:
        model = build_map_model(codebook, grid, data.train, clusters)
        facts = {"size": list(size), "map epochs": epochs, "adjacent units": grid.neighbor_count}
        active = np.flatnonzero(model["hits"])
        features = Model.of(graded_outputs, map=model, units=active, widening=FEATURE_WIDENING)
        return Result(model, facts=facts, features=features)

    codebook = init(x=x, positions=grid.positions, rng=streams["init"])
    trainer_class = BatchSomTrainer if batch else OnlineSomTrainer
    return trainer_class(x, codebook, schedule, build_result, streams["train"], budget, history)


def _to_endpoints(setting: float | tuple[float, float]) -> tuple[float, float]:
    return (setting, 0.0) if isinstance(setting, int | float) else setting
