"""The test case of one component, and small tasks of every type to run trainers on."""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from gaexp.components.component import Component, Part
from gaexp.components.registry import Registry
from gaexp.diagnostics import Source
from gaexp.exceptions import SpecError
from gaexp.execution.chain_runner import ChainRunner
from gaexp.execution.trial import CheckpointValidator
from gaexp.experiment.checker import check_spec
from gaexp.experiment.spec_resolver import parse_component
from gaexp.protocols.sources import Table
from gaexp.protocols.training import Chain, RandomStreams, Result
from gaexp.serialization.codec import deserialize, serialize
from gaexp.serialization.records import walk_values
from gaexp.tasks.base import Repeat
from gaexp.typing import Array

type Contract = Callable[[Case], None]

ROW_COUNT = 80
MAX_EVALUATIONS = 600
INTERRUPTION_COUNT = 4

_DATASET_TEMPLATE = 'dataset task {{ source = file("table"), inputs = [a, b], {} }}'
_PROBLEM_TEMPLATE = "problem task {{ variables {{ {} }}, {} }}"
_REAL_VARIABLES = "x = real(-2, 3, size = 4)"
TASKS = {
    "a dataset with a numeric target": _DATASET_TEMPLATE.format("target = y"),
    "a dataset with classes": _DATASET_TEMPLATE.format("target = category(y > 1)"),
    "a dataset without a target": _DATASET_TEMPLATE.format("target = none"),
    "a time series": 'dataset task { source = file("table"), time = t, target = ahead(y, 1) }',
    "a problem": _PROBLEM_TEMPLATE.format(_REAL_VARIABLES, "minimize = sum(x^2)"),
    "a problem with integers and a constraint": _PROBLEM_TEMPLATE.format(
        f"{_REAL_VARIABLES}, n = integer(1, 9)",
        "maximize = n - sum(x^2), subject_to = [x[0] >= n / 4]",
    ),
    "a problem over bits": _PROBLEM_TEMPLATE.format("x = bits(12)", "maximize = sum(x)"),
    "a problem over permutations": _PROBLEM_TEMPLATE.format(
        "x = permutation(9)", "minimize = sum(x * (1..9))"
    ),
    "a problem with two objectives": _PROBLEM_TEMPLATE.format(
        _REAL_VARIABLES, "minimize = [sum(x^2), sum((x - 1)^2)]"
    ),
}


@dataclass(frozen=True)
class TrainerRun:
    """A validated trainer on one task."""

    name: str
    repeat: Repeat
    chain: Chain
    registry: Registry

    def train(self, seed: int = 1, interrupted: bool = False) -> Result:
        """Train to the end. If `interrupted`, resume from a checkpoint after each early step."""
        get_context = partial(self.repeat.get_injected_arguments, 0, facts={})

        def create_runner() -> ChainRunner:
            return ChainRunner(self.chain, get_context, RandomStreams((seed,)), MAX_EVALUATIONS)

        validator, runner = CheckpointValidator(self.chain, self.registry), create_runner()
        state, remaining_interruptions = runner.start(), INTERRUPTION_COUNT * interrupted
        while validator.run_step(runner, state) < 1:
            if remaining_interruptions:
                runner, state = create_runner(), deserialize(serialize(state), self.registry)
                remaining_interruptions -= 1
        return runner.result(state)

    def compute_metrics(self, result: Result) -> dict[str, float]:
        return self.repeat.aggregate_folds([self.repeat.score_result(0, result, {})]).metrics


def create_trainer_runs(
    trainers: Iterable[str], registry: Registry, max_runs: int = len(TASKS)
) -> list[TrainerRun]:
    """Return the runs of the first of `trainers` that is valid on any task, or raise SpecError."""
    errors = []
    for trainer in trainers:
        runs = []
        for name, task in TASKS.items():
            source = Source(f"<{name}>", f"trainer _ = {trainer}\n{task}", Path.cwd())
            data = {"task": _create_table()} if task.startswith("dataset") else None
            try:
                (group,) = check_spec(source, registry, data=data).task_groups
            except SpecError as error:
                errors.append(error)
                continue
            repeat = group.task.create_repeat(1, 0)
            runs.append(TrainerRun(name, repeat, group.arms[0].chain, registry))
            if len(runs) == max_runs:
                break
        if runs:
            return runs
    raise errors[0]


@cache
def _create_table() -> Table:
    a, b, noise = np.random.default_rng(0).uniform(-1, 1, (3, ROW_COUNT))
    t, y = np.arange(ROW_COUNT, dtype=float), 1 + a * b + a + noise / 10
    columns = {"t": t, "a": a, "b": b, "y": y}
    return Table("a small table", columns, np.arange(ROW_COUNT) + 2)


def require(condition: object, message: str) -> None:
    """Raise AssertionError with `message` unless `condition` is true. It needs no pytest."""
    if not condition:
        raise AssertionError(message)


@dataclass(frozen=True)
class Case:
    """A component under test, with the contracts that apply to it."""

    component: Component
    registry: Registry
    settings: str
    """The source text between the component's parentheses."""
    trainer: str | None
    """The trainer to test it in; by default the first that accepts it."""
    contracts: Sequence[Contract]

    def __str__(self) -> str:
        return f"{self.component.kind} {self.text}"

    @property
    def text(self) -> str:
        """The component as .gax source text."""
        return f"{self.component.name}({self.settings})" if self.settings else self.component.name

    @cached_property
    def part(self) -> Part:
        return parse_component(self.text, self.registry.kinds[self.component.kind], self.registry)

    def run(self) -> None:
        """Check all contracts. Raises AssertionError with the violated requirement."""
        for contract in self.contracts:
            contract(self)

    def call(self, **context: Any) -> Any:
        """Call the component with `context` and a seeded `rng`, and return its output.

        It is called twice, to check that it is deterministic and does not modify its arguments.
        """
        outputs = []
        for _ in range(2):
            arguments = deepcopy(context)
            outputs.append(self.part(**arguments, rng=np.random.default_rng(1)))
            for name, value in context.items():
                require(_is_equal(value, arguments[name]), f'it must not modify "{name}"; copy it')
        require(
            _is_equal(*outputs), "the same seed must give the same result; sample only from rng"
        )
        return outputs[0]

    def create_runs(self, trainer: str) -> list[TrainerRun]:
        """Return a run of the source text `trainer` on each task on which it is valid."""
        return create_trainer_runs([trainer], self.registry)


def _is_equal(left: object, right: object) -> bool:
    """Compare the arrays and numbers that are nested in `left` and `right`."""
    left_arrays, right_arrays = _collect_arrays(left), _collect_arrays(right)
    return len(left_arrays) == len(right_arrays) and all(
        np.array_equal(a, b, equal_nan=a.dtype.kind in "fM")
        for a, b in zip(left_arrays, right_arrays, strict=True)
    )


def _collect_arrays(value: object) -> list[Array]:
    return [np.asarray(v) for v in walk_values(value) if isinstance(v, np.ndarray | float | int)]
