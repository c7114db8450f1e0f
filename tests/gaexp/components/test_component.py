from typing import Annotated, Literal

import pytest
from annotated_types import Gt, Le

import gaexp
from gaexp.components.component import get_declared_component
from gaexp.components.parameter_types import get_parameter_type

type Rate = Annotated[float, Gt(0), "The learning rate"]
type RateAlias = Rate
type Mode = Literal["fast", "exact"]
type Positive[T = float] = Annotated[T, Gt(0), "A positive value"]
type Pair[T] = tuple[T, T]
type Identity[T] = T
type Either[Left, Right] = Right | Left

TYPE_CHECKING_PLUGIN = """from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated
import gaexp, gaexp_backprop
lazy from annotated_types import Ge
if TYPE_CHECKING:
    import numpy as np
    from gaexp import Data, Floats, Model, Objective, Result

def check_objective(objective: Objective | None) -> list[Floats]:
    return []

def compute_row_loss(observed: Floats, predicted: Floats) -> Floats:
    return abs(observed - predicted)

@gaexp.function
def double(x: np.float64, factor: int) -> np.float64:
    assert type(factor) is int
    return x * factor

@gaexp.component("metric", row_loss=compute_row_loss)
def error(observed: Floats, predicted: Floats) -> np.float64:
    return abs(observed - predicted).mean()

@gaexp_backprop.update_kernel
def update_weights(weights: Floats, gradient: Floats, error, step, memory, settings):
    for i in range(len(weights)):
        weights[i] -= settings[0] * gradient[i]

@gaexp.component("rule")
def plain_sgd():
    return gaexp_backprop.LocalRule(update_weights, settings=[0.01], memory=[])

@gaexp.component("figure")
def empty(canvas: Canvas, model: Model) -> None: ...

@gaexp.component("trainer", tasks=("problem",), check=check_objective)
def sample(
    objective: Objective, rng: np.random.Generator, *, count: Annotated[int, Ge(1)] = 1
) -> Result:
    candidates = [block.draw(count, rng) for block in objective.space]
    return gaexp.Result(None, candidates, objective.evaluate(candidates))

@gaexp.component("trainer", tasks=("problem",))
@dataclass
class Sampler:
    objective: Objective
    rng: np.random.Generator

    def start(self): return {}
    def step(self, state): return 1
    def result(self, state) -> Result: return sample(self.objective, self.rng)
"""


def get_setting(annotation):
    @gaexp.component("mutation")
    def mutate(values, *, value: annotation): ...

    return get_declared_component(mutate).settings["value"]


@pytest.mark.parametrize(
    ("alias", "expanded", "expected_help"),
    [
        (Rate, Annotated[float, Gt(0)], "The learning rate"),
        (RateAlias, Annotated[float, Gt(0)], "The learning rate"),
        (Annotated[Rate, Le(2)], Annotated[float, Gt(0), Le(2)], "The learning rate"),
        (Annotated[Rate, Gt(1), "Overridden"], Annotated[float, Gt(1)], "Overridden"),
        (Annotated[Rate | None, "Optional"], Annotated[float | None, Gt(0)], "Optional"),
        (list[Mode], list[Literal["fast", "exact"]], ""),
        (Positive, Annotated[float, Gt(0)], "A positive value"),
        (Positive[int], Annotated[int, Gt(0)], "A positive value"),
        (Pair[Positive[int]], Annotated[tuple[int, int], Gt(0)], ""),
        (Identity[Rate], Annotated[float, Gt(0)], "The learning rate"),
        (Either[str, int], int | str, ""),
    ],
)
def test_setting_resolves_type_alias(alias, expanded, expected_help):
    setting = get_setting(alias)
    assert get_parameter_type(setting) == get_parameter_type(get_setting(expanded))
    assert setting.help == expected_help


def test_check_enforces_bounds_from_type_alias(get_spec_errors):
    @gaexp.component("mutation")
    def shift(values, *, rate: Rate = 0.1): ...

    spec = "problem p = sphere\ntrainer t = ga { mutation = shift(rate = -1) }"
    (error,) = get_spec_errors(spec, plugins=[shift])
    assert error.span.text == "-1"


def test_run_accepts_unquoted_type_checking_annotations(write_file, tmp_path):
    rows = "".join(f"{n % 7},{n % 5 + n % 7}\n" for n in range(60))
    write_file("rows.csv", f"x,y\n{rows}")
    problem = """problem p { variables { x = real(0, 1) }, minimize = double(x, 2) }
        trainer a = sample(count = 2)
        trainer b = Sampler"""
    dataset = """metric = error
        repeats = 1
        dataset d { source = file("rows.csv"), target = y }
        trainer a = backprop(rule = plain_sgd, epochs = 2)"""
    plugins = [write_file("typed.py", TYPE_CHECKING_PLUGIN)]
    for text in (problem, dataset):
        results = gaexp.run(write_file("spec.gax", text), plugins=plugins, workers=1)
        assert set(results.trials["state"]) == {"done"}
        gaexp.write_report(results, tmp_path / "report.md")
        assert "NameError" not in (tmp_path / "report.md").read_text()


@pytest.mark.parametrize("values_annotation", ["list", "OnlyForTypeCheckers"])
@pytest.mark.parametrize(
    ("metadata", "expected_help"),
    [("Gt(0), 'Step'", "Step"), ("Gt(0), f'Step {tau:.1f}'", "Step 6.3")],
)
def test_setting_resolves_lazy_names(write_file, values_annotation, metadata, expected_help):
    source = f"""import gaexp
from typing import Annotated
lazy from annotated_types import Gt
lazy from math import tau
@gaexp.component("mutation")
def shift(values: {values_annotation}, *, step: Annotated[float, {metadata}] = 1.0): ...
"""
    registry = gaexp.load_registry([write_file("mine.py", source)])
    setting = registry.get_component("mutation", "shift").settings["step"]
    assert get_parameter_type(setting).bounds == (("gt", 0),)
    assert setting.help == expected_help
