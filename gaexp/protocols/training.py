"""Trainers and networks, and their injected context: random streams, budget and history."""

import math
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Protocol, TypedDict, get_args, runtime_checkable

import numpy as np

from gaexp.components.component import Part, component, format_gax
from gaexp.components.parameter_types import count_of
from gaexp.diagnostics import Span
from gaexp.exceptions import BudgetExhaustedError
from gaexp.protocols.data import SUPERVISED_TASK_TYPES, Data, Model, Prediction, TaskType
from gaexp.protocols.search import Candidates, Objective, Scores, Variable
from gaexp.serialization.records import Record
from gaexp.typing import Array, Floats, Integers

FULL_RESOLUTION_STEPS = 32  # the recording rate then halves whenever the step count doubles


@dataclass
class RandomStreams(Record):
    """Generators that are seeded by `path` and their name, independent of order and worker."""

    path: tuple[int, ...]
    generators: dict[str, np.random.Generator] = field(default_factory=dict)

    def __getitem__(self, name: str) -> np.random.Generator:
        if name not in self.generators:
            spawn_key = (*self.path[1:], zlib.crc32(name.encode()))
            seed = np.random.SeedSequence(self.path[0], spawn_key=spawn_key)
            self.generators[name] = np.random.default_rng(seed)
        return self.generators[name]

    def spawn_child(self, index: int) -> RandomStreams:
        return RandomStreams((*self.path, index))


@dataclass
class Budget(Record):
    """A count of evaluations: objective calls, or passes of a network over the training rows."""

    limit: float = math.inf
    share: int | None = None
    """This stage's allocation if the user set no limit on it. None means its default limits."""
    used: int = 0

    @property
    def left(self) -> float:
        return self.limit - self.used

    def affordable(self, wanted: int) -> int:
        """Clamp the requested count `wanted` to the remaining evaluations."""
        return int(min(wanted, self.left))

    def spend(self, evaluations: int) -> None:
        if evaluations > self.left:
            raise BudgetExhaustedError(
                f"`evaluations` = {evaluations} exceeds the remaining budget of {self.left}. "
                "Limit the size of the last batch with budget.affordable(count)."
            )
        self.used += evaluations


@dataclass
class LearningCurve(Record, stored_name="gaexp.Curve"):
    """The recorded progress of one stage."""

    stage: str
    series: dict[str, Any] = field(default_factory=dict)
    """Sequences of equal length: `step`, the trial's `evaluations`, and the trainer's series."""
    images: dict[str, Array] = field(default_factory=dict, metadata={"stored_name": "pictures"})
    """Two-dimensional arrays that visualize the current state."""

    def to_arrays(self) -> LearningCurve:
        """Return a copy whose series are arrays instead of lists."""
        series = {name: np.array(values) for name, values in self.series.items()}
        return LearningCurve(self.stage, series, self.images)


@dataclass
class History:
    """Records the learning curve of a stage, with logarithmic subsampling of the steps."""

    curve: LearningCurve
    budget: Budget
    evaluation_offset: int = 0

    @staticmethod
    def is_due(step: int) -> bool:
        """Return whether `step` should be recorded. Always record the last step too."""
        return step % (1 << (step // FULL_RESOLUTION_STEPS).bit_length()) == 0

    def record(self, step: int, **values: float) -> None:
        """Append a point. All points of a stage must have the same keys in `values`."""
        try:
            numbers = {name: float(value) for name, value in values.items()}
        except TypeError, ValueError:
            raise TypeError("history.record: each keyword argument must be one number") from None
        evaluations = self.evaluation_offset + self.budget.used
        for name, value in {"step": step, "evaluations": evaluations, **numbers}.items():
            self.curve.series.setdefault(name, []).append(value)

    def extend(
        self, steps: Integers, evaluations: Integers, *, is_last: bool = False, **values: Floats
    ) -> None:
        """Append the points that `is_due` selects. `evaluations` count from the stage's start."""
        is_due = steps % (1 << np.frexp(steps // FULL_RESOLUTION_STEPS)[1].astype(int)) == 0
        is_due[-1:] |= is_last
        points = {"step": steps, "evaluations": self.evaluation_offset + evaluations, **values}
        for name, column in points.items():
            self.curve.series.setdefault(name, []).extend(column[is_due].tolist())

    def record_image(self, name: str, image: Array) -> None:
        self.curve.images[name] = image


@dataclass
class Result(Record):
    """The output of a trainer, which is scored or passed to the next stage."""

    model: Model | None = None
    """Required on a dataset."""
    candidates: Candidates | None = None
    """Points in the search space, best first. Required on a problem, with `scores`."""
    scores: Scores | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    """The trial's metadata as JSON values, such as the settings that the trainer selected."""
    features: Model | None = None
    """A feature extractor for a next stage that takes "features", whose model will include it."""

    def __post_init__(self) -> None:
        if not isinstance(self.candidates, list | None):
            raise TypeError("Result.candidates must be a list with one array per block: [x]")
        if not isinstance(self.scores, Scores | None):
            raise TypeError("Result.scores must be gaexp.Scores(costs, violations)")

    def merge_candidates(self, other: Result, max_count: int | None = None) -> Result:
        """Return a copy with the best `max_count` candidates of both. Its own win ties."""
        scored = [(r.candidates, r.scores) for r in (self, other) if r.candidates and r.scores]
        scores = Scores.joined([scores for _, scores in scored])
        order = scores.order()[:max_count]
        blocks = zip(*(candidates for candidates, _ in scored), strict=True)
        candidates = [np.concatenate(arrays)[order] for arrays in blocks]
        return replace(self, candidates=candidates, scores=scores.take(order))

    def select_best(self, amount: float) -> Candidates:
        """Return the best distinct candidates, at least one. `amount` is a count or a fraction."""
        assert self.candidates is not None
        count = max(1, count_of(amount, len(self.candidates[0])))
        indices: dict[bytes, int] = {}
        for index in range(len(self.candidates[0])):
            indices.setdefault(b"".join(block[index].tobytes() for block in self.candidates), index)
            if len(indices) == count:
                break
        return [block[list(indices.values())] for block in self.candidates]


@runtime_checkable
class IterativeTrainer[State](Protocol):
    """Training in short steps over explicit state, so that it can be monitored and resumed.

    All mutable values belong in the state: a dict or a `Record` dataclass. The loop checkpoints the
    random streams itself. To resume, it rebuilds the trainer and passes it the saved state.
    """

    def start(self) -> State: ...

    def step(self, state: State) -> float:
        """Update `state` for well under a second. Return the fraction completed: 1 to stop.

        The work of a step must not depend on wall time. An exhausted budget also stops training.
        """

    def result(self, state: State) -> Result: ...


@runtime_checkable
class Optimizer[State](Protocol):
    """An optimizer over explicit state. `OptimizerAdapter` runs it as a trainer.

    The state is checkpointed between any two calls, so it holds all mutable values.
    """

    def create_state(self) -> State: ...

    def ask(self, state: State) -> Candidates | None:
        """Return the next batch, which is evaluated in parallel, or None to stop."""

    def tell(self, state: State, candidates: Candidates, scores: Scores) -> float | None:
        """Update `state` with the last batch. Optionally return the fraction completed: 1 to stop.

        It is not called for a batch that the end of the budget truncated.
        """


@runtime_checkable
class ReportingOptimizer[State](Optimizer[State], Protocol):
    """An optimizer that records its own history, and selects the candidates of the result."""

    def create_result(self, state: State) -> Result: ...


@component(Model.kind)
def stacked(x: Floats, raw: Floats, *, features: Model, model: Model) -> Prediction:
    """A model that was trained on the outputs of another."""
    return model.predict(features.predict(x, raw).values, raw)


class TrainerTags(TypedDict):
    tasks: tuple[TaskType, ...]
    gives: tuple[str, ...]
    """What it produces for the next stage, such as "candidates"."""
    takes: tuple[str, ...]
    """What it consumes from the previous stage."""
    needs_previous: bool
    appetite: float
    """Its weight when one budget is divided among the stages of a chain."""
    is_baseline: bool
    """Whether it is added to every dataset that passes its checks."""
    several_objectives: bool
    previous_defaults: Mapping[str, Any]
    """The defaults that settings had before gaexp 0.3, by which `show` finds runs of that time."""
    fills_picks: bool
    """Whether it tunes the `pick(...)` hyperparameters of a nested trainer."""
    uses_validation: bool
    """Whether validation rows can affect its model. If not, a refit trains on those rows too."""


class Trainer(Part[IterativeTrainer[Any] | Optimizer[Any] | Result | Model]):
    """Fits a model or solves a problem.

    It returns an `IterativeTrainer`, an `Optimizer`, a `Result` or a `Model`.
    """

    kind = "trainer"
    supplies: ClassVar = {
        "data": "the training and validation rows; None on a problem",
        "objective": "the problem's objective; None on a dataset",
        "evaluator": "evaluates batches of the problem for an `Optimizer`; None on a dataset",
        "previous": "the result of the stage before `then`, the problem's `initial`, or None",
        "rng": "this stage's random generator",
        "streams": 'generators by name; "init" gives all arms of a repeat the same initial values',
        "budget": "the evaluation budget",
        "history": "the recorder of its learning curve",
        "executor": "an ordered parallel `map` over the run's workers",
    }
    traits: ClassVar = TrainerTags(
        tasks=SUPERVISED_TASK_TYPES,
        gives=(),
        takes=(),
        needs_previous=False,
        appetite=1.0,
        is_baseline=False,
        several_objectives=False,
        fills_picks=False,
        previous_defaults=frozendict(),
        uses_validation=True,
    )
    tags: TrainerTags
    trait_words: ClassVar = {"tasks": get_args(TaskType.__value__)}
    methods = ("start", "step", "result")


@dataclass(frozen=True)
class Chain(Record, stored_name="gaexp.Chain"):
    """One trainer, or several joined by `then`."""

    type_description: ClassVar[str] = "a trainer"
    stages: tuple[Trainer, ...]

    @property
    def target_value(self) -> float | None:
        """The `stop_at` setting of the last stage that has one."""
        values = (stage.settings.get("stop_at") for stage in reversed(self.stages))
        return next((value for value in values if isinstance(value, int | float)), None)

    def __str__(self) -> str:
        return " then ".join(map(str, self.stages))


@dataclass(frozen=True)
class Hyperparameter(Record, stored_name="gaexp.Pick"):
    """A `pick(...)` in a trainer's settings, whose value the enclosing trainer tunes."""

    name: str
    index: int = field(metadata={"stored_name": "number"})
    """Identifies it. Two references to the same `pick` expression have the same index."""
    options: tuple[Any, ...] = ()
    variable: Variable | None = None
    """The domain, instead of `options`, as in pick(real(0, 1))."""
    span: Span | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"pick({self.variable or format_gax(self.options)[1:-1]})"


class Learner(Objective, Protocol):
    """The objective of a network on a dataset: the training loss over one block of weights."""

    def initial(self, count: int, rng: np.random.Generator) -> Floats:
        """Return initial weights for `count` networks."""

    def validate(self, weights: Floats) -> Floats:
        """Return the validation loss of each row of `weights`, without consuming budget."""

    def model(self, weights: Floats) -> Model: ...


class NetworkTags(TypedDict):
    size: Callable[..., int] | None
    """Maps (part, data) to the weight count, so that `check` need not build the network."""


class Network(Part[Learner]):
    """A model architecture whose weights a trainer optimizes. It returns a `Learner`."""

    kind = "network"
    is_shared = True
    supplies: ClassVar = {"data": "the training and validation rows", "budget": "the budget"}
    traits: ClassVar = NetworkTags(size=None)
    tags: NetworkTags

    def count_weights(self, data: Data) -> int:
        count = self.tags["size"]
        return int(count(self, data) if count else self(data=data, budget=Budget()).space[0].size)


class SpecKind(Part[None]):
    """The settings at the top level of a spec."""

    kind = "spec"
    is_spec_visible = False
