"""`Results`: the comparisons and conclusions of a plan, as JSON, DataFrames and models."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, is_dataclass, replace
from functools import cached_property
from typing import Any
lazy from html import escape

lazy import pandas as pd

from gaexp.components.registry import Registry
from gaexp.control_characters import mask_control_characters
from gaexp.diagnostics import Source
from gaexp.exceptions import Refusal
from gaexp.execution.refit import Refitter
from gaexp.experiment.experiment import Experiment
from gaexp.inference.pipeline import Pipeline
from gaexp.protocols.training import LearningCurve
from gaexp.results.comparison import Comparison, Ranking, TaskResults, rank_across_tasks
from gaexp.results.conclusions import Conclusion, build_overall_conclusion, build_task_conclusion
from gaexp.results.evaluations import build_evaluation_frame
from gaexp.results.leaderboard import build_leaderboard, matches_arm_name
from gaexp.results.model_selection import find_dataset, select_model
from gaexp.results.tables import build_ranking_table, build_scores_table
from gaexp.serialization.records import get_stored_fields, to_stored_dict
from gaexp.store.database import Store
from gaexp.store.records import PENDING, Plan, PlannedTrial, TrialResult
from gaexp.utils.formatting import format_suggestion

JSON_FORMAT = 1


@dataclass(repr=False)
class Results:
    """A snapshot of a plan's trial results. Everything derived from them is computed lazily."""

    plan: Plan
    store: Store
    registry: Registry
    computed_count: int = 0
    """The number of trials computed by the call that returned this object."""
    experiment: Experiment | None = None
    reference: str | None = None
    """The name of the arm that the others are compared with, if the user set one."""
    trial_results: dict[str, TrialResult] = field(default_factory=dict)
    """The result of every planned trial, by key. If empty, it is read from `store`."""
    run_number: int | None = None
    """The recorded run that these results are, unless they are those of the current plan."""
    notices: list[str] = field(default_factory=list)
    """Sentences that say which code made an earlier run, or why trials are pending."""
    stale_reason: str = ""
    """What has changed since the spec last ran, if that left trials pending."""
    current_keys: Collection[str] = ()
    """The arm keys of `experiment`'s own plan. Only those arms may be refitted."""
    source: Source | None = None
    """The location of a recorded run's spec, which is known even without an `experiment`."""

    def __post_init__(self) -> None:
        if not self.trial_results:
            stored = self.store.get_trial_results()
            keys = (trial.key for trial in self.plan.iter_trials())
            self.trial_results = {key: stored.get(key, PENDING) for key in keys}

    def against(self, arm: str | None) -> Results:
        """Return these results with `arm` as the reference for all comparisons."""
        return self if arm is None else replace(self, reference=find_reference_arm(self.plan, arm))

    @cached_property
    def tasks(self) -> list[TaskResults]:
        leaderboards = (
            build_leaderboard(self.plan, t, self.trial_results) for t in self.plan.tasks
        )
        return [TaskResults(b, self.store, self.registry, self.reference) for b in leaderboards]

    @cached_property
    def ranking(self) -> Ranking | None:
        """The ranking of the arms across tasks, or None for a single task."""
        return rank_across_tasks(self.tasks, self.reference)

    @property
    def is_suite(self) -> bool:
        """Whether there are enough tasks for a Friedman test, whose conclusion takes priority."""
        return self.ranking is not None and self.ranking.p is not None

    @cached_property
    def conclusions(self) -> list[Conclusion]:
        """One for each task, followed by the one across tasks if there is a `ranking`."""
        overall = [build_overall_conclusion(self.ranking, self.tasks)] if self.ranking else []
        return [*map(build_task_conclusion, self.tasks), *overall]

    @property
    def verdict(self) -> str:
        """The conclusions as text, one paragraph each."""
        has_several = len(self.conclusions) > 1
        paragraphs = (f"{c.task}: {c}" if has_several and c.task else c for c in self.conclusions)
        return "\n\n".join(map(str, paragraphs))

    @property
    def has_failures(self) -> bool:
        return any(result.has_error for result in self.trial_results.values())

    def load_curves(self, trial: PlannedTrial) -> list[LearningCurve]:
        """Return the learning curve of each stage of `trial`."""
        return self.store.load_artifact(trial.key, "curves") or []

    def to_json(self) -> dict[str, Any]:
        """Return strict JSON values, with None for NaN and infinity."""
        trials = self._format_trial_rows()
        stored_count = sum(trial["state"] not in ("pending", "cancelled") for trial in trials)
        output = {
            "format": JSON_FORMAT,
            "title": self.plan.title,
            "computed": self.computed_count,
            "reused": stored_count - self.computed_count,
            "run": self.run_number,
            "code": self.plan.code_hashes,
            "environment": self.plan.environment,
            "notices": self.notices,
            "trials": trials,
            "comparisons": [*task.comparisons for task in self.tasks],
            "ranking": self.ranking,
            "verdicts": self.conclusions,
            "rows": {
                task.name: task.metadata["row_counts"]
                for task in self.plan.tasks
                if "row_counts" in task.metadata
            },
        }
        return {key: _to_strict_json(value) for key, value in output.items()}

    @cached_property
    def trials(self) -> pd.DataFrame:
        """One row per trial, with a column per sweep axis, metric, variable and metadata key."""
        return pd.DataFrame(list(map(_flatten_row, self._format_trial_rows())))

    @cached_property
    def history(self) -> pd.DataFrame:
        """The learning curves: one row per recorded step of each stage."""
        frames = [
            pd.DataFrame(
                {"task": t.task.name, "arm": t.arm.name, "repeat": t.repeat, "stage": curve.stage}
                | curve.series
            )
            for t in self.plan.iter_trials()
            for curve in self.load_curves(t)
            if curve.series
        ]
        if not frames:
            return pd.DataFrame(columns=["task", "arm", "repeat", "stage", "step", "evaluations"])
        return pd.concat(frames, ignore_index=True)

    @cached_property
    def evaluations(self) -> pd.DataFrame:
        """One row per evaluation of a problem that calls Python: the point and its objective."""
        return build_evaluation_frame(self.store, self.plan.iter_trials())

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """One row per compared pair of arms, with the confidence interval as `low` and `high`."""
        comparisons = [*task.comparisons for task in self.tasks]
        columns = list(get_stored_fields(Comparison).values())
        frame = pd.DataFrame(map(to_stored_dict, comparisons), columns=columns)
        for index, name in enumerate(("low", "high")):
            bounds = [c.interval[index] if c.interval else math.nan for c in comparisons]
            frame.insert(list(frame).index("interval"), name, bounds)
        return frame.drop(columns="interval").astype({"p": float, "p_adjusted": float})

    def model(self, arm: str | None = None, task: str | None = None) -> Pipeline:
        """Return the best model of `arm` (an arm or trainer; default: the leader) on `task`."""
        refitter = Refitter(self.store, self.registry, self.experiment, self.current_keys)
        pipeline = select_model(find_dataset(self.tasks, task), arm, refitter, self.stale_reason)
        if self.run_number is None:
            return pipeline
        origin = f"from run {self.run_number}, made by {self.plan.code_description}"
        return replace(pipeline, about=(*pipeline.about, origin))

    def __repr__(self) -> str:
        return mask_control_characters("\n\n".join([*self.notices, self.verdict]))

    def _repr_html_(self) -> str:
        tables = list(map(build_scores_table, self.tasks))
        lines = [f"<h3>{escape(self.plan.title)}</h3>"]
        lines += [f"<p>{escape(notice)}</p>" for notice in self.notices]
        for table in tables + ([build_ranking_table(self.ranking)] if self.ranking else []):
            frame = pd.DataFrame([row.cells for row in table.rows], columns=table.column_names)
            lines += [f"<h4>{escape(table.title)}</h4>", frame.to_html(index=False, max_rows=60)]
            lines.append(f"<p><small>{escape(table.note)}</small></p>")
        lines += [f"<p>{escape(paragraph)}</p>" for paragraph in self.verdict.split("\n\n")]
        return mask_control_characters("\n".join(lines))

    def _format_trial_rows(self) -> list[dict[str, Any]]:
        return [format_trial_row(t, self.trial_results[t.key]) for t in self.plan.iter_trials()]


def find_reference_arm(plan: Plan, name: str) -> str:
    """Return the exact name of the arm of `plan` that `name` refers to."""
    arms = [*task.arms for task in plan.tasks]
    if match := next((arm for arm in arms if matches_arm_name(arm, name)), None):
        return match.name
    hint = format_suggestion(name, (arm.name for arm in arms))
    raise Refusal(f'there is no arm "{name}" to compare against', hint, code="unknown-name")


def format_trial_row(trial: PlannedTrial, result: TrialResult) -> dict[str, Any]:
    """Return the entry of `trial` in the JSON output. Empty optional keys are omitted."""
    task, arm, repeat = trial
    row = {
        "task": task.name,
        "trainer": arm.trainer,
        "arm": arm.name,
        "cell": task.sweep_point | arm.sweep_point,
        "repeat": repeat,
        "state": result.state,
        "seconds": result.seconds,
        "evaluations": result.evaluations,
        "metrics": result.metrics,
    }
    optional = {"solution": result.solution, "facts": result.facts, "error": result.error}
    return row | {key: value for key, value in optional.items() if value}


def _flatten_row(row: dict[str, Any]) -> dict[str, Any]:
    """Metrics keep their names. Other nested keys get a prefix, as in `solution.radius`."""
    columns: dict[str, Any] = {}
    for name, value in row.items():
        if isinstance(value, dict):
            prefix = "" if name == "metrics" else f"{name}."
            columns |= {prefix + key: item for key, item in value.items()}
        else:
            columns[name] = value
    return columns


def _to_strict_json(value: object) -> object:
    match value:
        case dict():
            return {key: _to_strict_json(item) for key, item in value.items()}
        case list() | tuple():
            return [_to_strict_json(item) for item in value]
        case float() if not math.isfinite(value):
            return None
        case _ if is_dataclass(value):
            return _to_strict_json(to_stored_dict(value))
    return value
