"""Factories of `Results` with given scores, backed by an in-memory store."""

import numpy as np

import gaexp
from gaexp.serialization.codec import serialize
from gaexp.store.database import Store
from gaexp.store.records import Plan, PlannedArm, PlannedTask, TrialResult, TrialUpdate
from gaexp.tasks.base import TestPredictions

BASELINES = ("linear", "constant")
FAILED = TrialResult("failed", error="ValueError: no luck\nTraceback")


def make_trial_result(evaluations=100, facts=None, **metrics):
    scores = {name.replace("_", ".", 1): value for name, value in metrics.items()}
    return TrialResult("done", 1, 0.5, evaluations, scores, {"x": 1.5}, facts or {})


def _make_results(tasks, trial_results, rows=None, title=""):
    repeats = len(next(iter(trial_results.values())))
    plan = Plan(title, "staged.gax", "", [], 0, repeats, tasks, "", {"gaexp": "1"})
    store = Store(None, "write")
    store.save_updates(
        [
            TrialUpdate(
                f"{key}:{r}", result, {"test_rows": serialize(rows[key][r])} if rows else {}
            )
            for key, by_repeat in trial_results.items()
            for r, result in enumerate(by_repeat)
        ]
    )
    return gaexp.Results(plan, store, gaexp.load_registry())


def _make_arms(names, task=""):
    return [PlannedArm(n, n, {}, n, None, n in BASELINES, task + n) for n in names]


def make_problem_results(*tasks, maximize=False, title="", **metadata):
    """Each task maps arms to their repeats: each a `best` value or a `TrialResult`."""
    planned, trial_results = [], {}
    for index, arms in enumerate(tasks):
        name, directions = f"p{index}", {"best": maximize}
        arguments = (
            "problem",
            "independent",
            "best",
            directions,
            [],
            metadata,
            _make_arms(arms, name),
        )
        planned.append(PlannedTask(name, name, {}, *arguments))
        for arm, values in arms.items():
            trial_results[name + arm] = [
                v if isinstance(v, TrialResult) else make_trial_result(best=v) for v in values
            ]
    return _make_results(planned, trial_results, title=title)


def make_dataset_results(
    arms, design="resampled", metric="rmse", rows=None, validation=15, **metadata
):
    """`arms` maps each arm to its trial results, and `rows` to its test rows in each repeat."""
    sizes = {"train": 70, "validation": validation, "test": 15}
    metadata = {"rows": sizes, "folds": 1, "is_timed": False, "leaks": False} | metadata
    task_type = "classes" if metric == "accuracy" else "regression"
    directions = {metric: metric in ("accuracy", "r2", "nse")}
    task = PlannedTask(
        "d", "d", {}, task_type, design, metric, directions, [], metadata, _make_arms(arms)
    )
    return _make_results([task], arms, rows)


def make_prediction_results(
    observed, predicted, score, metric, design="fixed", folds=None, groups=None, **metadata
):
    """`predicted` has each arm's predictions by repeat, and `score` gives their metric."""
    size = len(observed)
    indices, folds = np.arange(size), np.zeros(size, int) if folds is None else folds
    extras = {"time": indices}
    if groups is not None:
        extras["group"], metadata["group"] = groups, "site"
        metadata["holds_out_groups"] = not metadata.get("is_timed")
    rows = {
        arm: [
            TestPredictions(indices, folds, observed.reshape(size, -1), p.reshape(size, -1), extras)
            for p in by_repeat
        ]
        for arm, by_repeat in predicted.items()
    }
    arms = {
        arm: [TrialResult("done", metrics={f"test.{metric}": float(score(p))}) for p in by_repeat]
        for arm, by_repeat in predicted.items()
    }
    return make_dataset_results(
        arms, design, metric, rows, validation=0, folds=len(set(folds)), **metadata
    )
