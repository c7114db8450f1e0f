"""Training of one arm to completion, outside the trial loop, to obtain a final model."""

import math
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from gaexp.components.registry import Registry
from gaexp.exceptions import DivergenceError, Refusal
from gaexp.execution.chain_runner import ChainRunner
from gaexp.execution.thread_limit import limit_threads
from gaexp.experiment.experiment import Arm, Experiment
from gaexp.inference.pipeline import Pipeline
from gaexp.protocols.training import RandomStreams
from gaexp.serialization.codec import deserialize, serialize
from gaexp.store.database import Store
from gaexp.store.locking import acquire_lock
from gaexp.store.records import PlannedTrial
from gaexp.tasks.dataset import DatasetRepeat, DatasetTask
from gaexp.tasks.splitting import create_refit_fold, purge_fold
from gaexp.utils.file_tracking import find_changed_files
from gaexp.utils.formatting import format_count


def fit_arm(
    arm: Arm, repeat: DatasetRepeat, seeds: tuple[int, ...], budget: float = math.inf
) -> Pipeline:
    """Train on the first fold of `repeat`. The trainer's exceptions propagate."""
    get_arguments = partial(repeat.get_injected_arguments, 0, facts={})
    runner = ChainRunner(arm.chain, get_arguments, RandomStreams(seeds), budget, budget < math.inf)
    state = runner.start()
    with limit_threads():
        while runner.step(state) < 1:
            pass
    pipeline = repeat.score_result(0, runner.result(state), {}).pipeline
    assert pipeline is not None
    return pipeline


def refit_arm(arm: Arm, repeat: DatasetRepeat, seeds: tuple[int, ...]) -> Pipeline:
    """Train on all rows of `repeat`, and describe that in the pipeline's `about`.

    A trainer that `uses_validation` keeps validation rows, as in each fold: without early stopping
    it could overfit, and be worse than its reported score.
    """
    budget = math.inf if arm.evaluations is None else arm.evaluations // repeat.fold_count
    features, splitter = repeat.feature_table, repeat.dataset.spec.split
    fold = repeat.all_folds[repeat.fold_count - 1]
    if not any(stage.tags["uses_validation"] for stage in arm.chain.stages):
        fold = replace(fold, validation=fold.validation[:0])
    fold = purge_fold(features, create_refit_fold(features, fold), splitter)
    try:
        pipeline = fit_arm(arm, replace(repeat, all_folds=[fold]), seeds, budget)
    except DivergenceError as error:
        message = f"{arm.name} diverged when refitted on all rows"
        raise Refusal(message, str(error), code="training-diverged") from None
    holdout = f", {len(fold.validation):,} of them for validation" if len(fold.validation) else ""
    origin = f"refitted on all {format_count(len(features), 'row')}{holdout}"
    return replace(pipeline, about=(origin,))


@dataclass(frozen=True)
class Refitter:
    """Refits each arm at most once, and only with the code and data that computed its scores."""

    store: Store
    registry: Registry
    experiment: Experiment | None
    current_keys: Container[str]
    """The arm keys of `experiment`'s own plan."""

    def get_model(self, trial: PlannedTrial) -> Pipeline | None:
        """Load the refitted model of `trial`, or train and store it. None if that is impossible."""
        pipeline: Pipeline | None = self.store.load_refitted_model(trial.key, self.registry)
        experiment = self.experiment
        if pipeline or experiment is None or trial.arm.key not in self.current_keys:
            return pipeline
        digests = self.store.get_file_digests().get(trial.arm.key, {})
        if find_changed_files(digests, experiment.source.directory.resolve()):
            return None
        group = next(group for group in experiment.task_groups if group.name == trial.task.name)
        arm = next(arm for arm in group.arms if arm.name == trial.arm.name)
        assert isinstance(group.task, DatasetTask)
        repeat = group.task.create_repeat(experiment.seed, trial.repeat)
        pipeline = refit_arm(arm, repeat, (experiment.seed, trial.repeat, repeat.fold_count))
        # If the store is read-only or in use, the next refit gives the same model.
        with suppress(Refusal), acquire_lock(self.store.directory):
            self.store.save_refitted_model(trial.key, pipeline)
        # Loading reorders settings, and the first export must have the same bytes as later ones.
        loaded: Pipeline = deserialize(serialize(pipeline), self.registry)
        return loaded
