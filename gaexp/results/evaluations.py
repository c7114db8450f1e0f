"""The evaluated points of problems that call Python, as named columns."""

from collections.abc import Iterable

import numpy as np
lazy import pandas as pd

from gaexp.protocols.execution import POINT_STATUSES, EvaluatedPoints
from gaexp.store.database import Store
from gaexp.store.records import PlannedTask, PlannedTrial
from gaexp.typing import Array

LEADING_COLUMNS = ("task", "arm", "repeat", "evaluation")


def split_variables(points: EvaluatedPoints) -> dict[str, Array]:
    """Return one column for each scalar variable, and for each element of a vector, as `x[0]`."""
    columns = {}
    for name, values in points.variables.items():
        if values.ndim == 1:
            columns[name] = values
        else:
            columns |= {f"{name}[{index}]": column for index, column in enumerate(values.T)}
    return columns


def split_objectives(points: EvaluatedPoints, task: PlannedTask) -> dict[str, Array]:
    if points.objectives.ndim == 1:
        return {"objective": points.objectives}
    return dict(zip(task.metadata["objective_names"], points.objectives.T, strict=True))


def build_evaluation_frame(store: Store, trials: Iterable[PlannedTrial]) -> pd.DataFrame:
    frames = [
        pd.DataFrame(_build_columns(trial, points))
        for trial in trials
        if trial.task.function_keys and (points := store.load_points(trial.key))
    ]
    if not frames:
        return pd.DataFrame(columns=[*LEADING_COLUMNS, "objective", "status"])
    return pd.concat(frames, ignore_index=True).infer_objects()


def _build_columns(trial: PlannedTrial, points: EvaluatedPoints) -> dict[str, object]:
    values = trial.task.name, trial.arm.name, trial.repeat, np.arange(1, len(points) + 1)
    columns: dict[str, object] = dict(zip(LEADING_COLUMNS, values, strict=True))
    trailing = {"violation": points.violations} if trial.task.metadata["constraints"] else {}
    trailing["status"] = np.array(POINT_STATUSES, object)[points.statuses]
    objectives = _prefix_clashes(
        split_objectives(points, trial.task), "objective", {*columns, *trailing}
    )
    variables = _prefix_clashes(
        split_variables(points), "variable", {*columns, *objectives, *trailing}
    )
    return columns | variables | objectives | trailing


def _prefix_clashes(columns: dict[str, Array], prefix: str, taken: set[str]) -> dict[str, Array]:
    return {f"{prefix}.{name}" if name in taken else name: v for name, v in columns.items()}
