"""Forward-only counterpropagation: an output layer on a frozen map."""

from collections.abc import Iterator
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge, Gt, Le, Lt

import gaexp
from gaexp import Budget, Data, Floats, Integers, Model, Part, Prediction, Refusal, Result
from gaexp_som.kernels import find_best_matching_units, sum_by_unit
from gaexp_som.model import get_codebook, graded_outputs

CHUNK_SIZE = 2**22  # rows times units


class OutputLayer(Part[Model]):
    """Learns the targets from a trained map. It returns a `Model`."""

    kind = "output layer"
    supplies: ClassVar = {
        "map_": "the map's model",
        "units": "the indices of the units that are the best match of a training row",
        "winners": "each training row's best matching unit, as an index into `units`",
        "data": "the rows, with their targets",
    }


@gaexp.component("model")
def winner_outputs(x: Floats, *, map_: Model, units: Integers, outputs: Floats) -> Prediction:
    """The `outputs` of the best matching unit among the map's `units`."""
    bmus = find_best_matching_units(get_codebook(map_)[units].T, x)[0].ravel()
    return Prediction(outputs[bmus], map_.predict(x).extras)


@gaexp.component("model")
def cluster_averages(
    x: Floats,
    *,
    map_: Model,
    units: Integers,
    members: Floats,
    classes: list[str],
    threshold: float,
) -> Prediction:
    """Each class's activity. A row is rejected unless an activity exceeds `threshold`."""
    activities = _compute_activities(x, map_, units, members)
    is_accepted = activities.max(axis=1, keepdims=True) > threshold
    extras = {f"activity.{name}": a for name, a in zip(classes, activities.T, strict=True)}
    scores = np.where(is_accepted, activities, np.nan)
    return Prediction(scores, {**map_.predict(x).extras, **extras})


def _compute_activities(x: Floats, map_: Model, units: Integers, membership: Floats) -> Floats:
    """Average the graded outputs by class. `membership` is one-hot, of shape (units, classes)."""
    chunks = np.array_split(x, 1 + len(x) * len(units) // CHUNK_SIZE)
    sums = [graded_outputs(chunk, map_=map_, units=units) @ membership for chunk in chunks]
    activities: Floats = np.vstack(sums) / membership.sum(axis=0).clip(1)
    return activities


@gaexp.kernel
def _train_outstar(y: Floats, bmus: Integers, unit_count: int, rate: float, epochs: int) -> Floats:
    """Apply Grossberg's rule v += rate (target - v) to each row's BMU, starting from v = 0."""
    outputs = np.zeros((unit_count, y.shape[1]))
    for epoch in range(epochs):
        for row in range(len(y)):
            v = outputs[bmus[row]]
            for column in range(len(v)):
                v[column] += rate * (1 - epoch / epochs) * (y[row, column] - v[column])
    return outputs


@gaexp.component("output layer")
def outstar(
    map_: Model,
    units: Integers,
    winners: Integers,
    data: Data,
    *,
    rate: Annotated[
        float | None, Gt(0), Le(1), "The initial learning rate of Grossberg's rule; it decays to 0"
    ] = None,
    epochs: Annotated[int, Ge(1), Le(10_000), "The epochs of Grossberg's rule"] = 200,
) -> Model:
    """Predict the mean target, or the class fractions, of the best matching unit's training rows.

    Grossberg's rule converges to that mean, so it is computed directly unless `rate` is set.
    """
    if rate is None:
        outputs = sum_by_unit(data.train.y, winners, len(units)) / np.bincount(winners)[:, None]
    else:
        outputs = _train_outstar(data.train.y, winners, len(units), float(rate), epochs)
    return Model.of(winner_outputs, map=map_, units=units, outputs=outputs)


def _check_classification(data: Data | None) -> Iterator[Refusal]:
    if data and data.type == "regression":
        message = f"clusters is a classifier, and the target {data.targets[0].name} is numeric"
        hint = "Use output = outstar, or write the target as category(...)."
        yield Refusal(message, hint, code="incompatible-task")


@gaexp.component("output layer", check=_check_classification)
def clusters(
    map_: Model,
    units: Integers,
    winners: Integers,
    data: Data,
    *,
    threshold: Annotated[
        float | None,
        Ge(0),
        Lt(1),
        "The activity that a class must exceed; by default just below that of every training row",
    ] = None,
) -> Model:
    """Predict the class whose units have the highest mean activity, or "rejected".

    A unit belongs to the majority class of the rows that it matches best.
    """
    class_counts = sum_by_unit(data.train.y, winners, len(units))
    members = np.eye(len(data.classes))[class_counts.argmax(axis=1)]
    if threshold is None:  # no constant default, since activities fall with the size of the map
        activities = _compute_activities(data.train.x, map_, units, members)
        threshold = 0.99 * float(activities.max(axis=1).min())
    settings = {"map": map_, "units": units, "members": members, "classes": list(data.classes)}
    return Model.of(cluster_averages, **settings, threshold=threshold)


@gaexp.component(
    "trainer", uses_validation=False, takes=("map",), needs_previous=True, appetite=0.0
)
def counterpropagation(
    data: Data,
    previous: Result,
    budget: Budget,
    *,
    output: Annotated[OutputLayer, "Maps the units to predictions"] = gaexp.gax("outstar"),
) -> Model:
    """Predict a target from a trained map: `som then counterpropagation`.

    Units without hits have no target, and are excluded.
    """
    assert previous.model is not None
    budget.spend(1)
    bmus = previous.model.predict(data.train.x).extras["unit"]
    units, winners = np.unique(bmus, return_inverse=True)
    return output(map_=previous.model, units=units, winners=winners, data=data)
