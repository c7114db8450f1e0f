"""Random search, the baseline for any other optimizer."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Ge

import gaexp
from gaexp import Budget, Candidates, History, Objective, RandomStreams, Result, Scores

BATCH_SIZE = 100


@dataclass
class RandomSearch:
    """An `Optimizer` without state: the adapter keeps the best candidates."""

    evaluator: gaexp.Evaluator
    rng: np.random.Generator

    def create_state(self) -> None:
        return None

    def ask(self, state: None) -> Candidates:
        count = self.evaluator.clamp_count(BATCH_SIZE)
        return [block.draw(count, self.rng) for block in self.evaluator.space]

    def tell(self, state: None, candidates: Candidates, scores: Scores) -> None:
        """The samples are independent of the scores."""


@gaexp.component("trainer", tasks=("problem",), gives=("candidates",), several_objectives=True)
def random_search(
    objective: Objective,
    previous: Result | None,
    streams: RandomStreams,
    budget: Budget,
    history: History,
    *,
    samples: Annotated[
        int | None, Ge(1), "The sample count; 20,000 unless `evaluations` is set"
    ] = None,
) -> gaexp.OptimizerAdapter:
    """Evaluate uniformly random candidates, and return the best."""
    evaluator = gaexp.Evaluator(objective, budget, previous, samples, validates=False)
    return gaexp.OptimizerAdapter(RandomSearch(evaluator, streams["init"]), evaluator, history)
