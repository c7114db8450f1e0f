"""The contracts of the core's kinds, and the collection of test cases from plugins."""

import sys
from collections.abc import Iterator, Mapping
from importlib import import_module
from importlib.util import find_spec
from unittest import SkipTest

import numpy as np

from gaexp.components.component import REQUIRED, Component, Part, get_declared_component
from gaexp.components.loader import Plugin, get_plugin_name, load_registry
from gaexp.components.parameter_types import get_parameter_type
from gaexp.components.registry import Registry
from gaexp.expressions.nodes import Function
from gaexp.language.name_resolution import get_kind_name, iter_leaf_types
from gaexp.protocols.data import Data, Metric, Model, Prediction
from gaexp.protocols.search import Objective, ProblemKind, Variable
from gaexp.protocols.sources import DimensionReducer, Scaler, Splitter, TableSource
from gaexp.protocols.space_transform import SpaceTransform
from gaexp.protocols.training import Budget, RandomStreams, Result, Trainer
from gaexp.serialization.codec import deserialize, serialize
from gaexp.tasks.objective import ProblemObjective
from gaexp.tasks.scoring import build_metric_arguments
from gaexp.testing.case import Case, Contract, TrainerRun, create_trainer_runs, require
from gaexp.typing import Floats

ROW_COUNT = 60
MAX_NESTING_DEPTH = 2  # of a component inside a trainer


def cases(
    *plugins: Plugin,
    settings: Mapping[str, str] | None = None,
    trainers: Mapping[str, str] | None = None,
) -> list[Case]:
    """Return a test case for each component of `plugins` whose kind has a contract.

    `settings` maps a component's name to .gax source text, as in ``{"cauchy": "scale = 0.2"}``; a
    component with required settings needs it. `trainers` maps a name to the whole trainer to test
    the component in, if it works only with certain other settings.
    """
    registry, test_cases = load_registry(plugins), []
    declared = {get_declared_component(plugin) for plugin in plugins}
    providers = {get_plugin_name(plugin) for plugin in plugins if not callable(plugin)}
    for component, provider in registry.providers.items():
        is_selected = provider in providers or component in declared
        if is_selected and (contracts := _find_contracts(registry.kinds[component.kind], registry)):
            settings_text = (settings or {}).get(component.name, "")
            trainer = (trainers or {}).get(component.name)
            test_cases.append(Case(component, registry, settings_text, trainer, contracts))
    return test_cases


def _find_contracts(kind: type[Part], registry: Registry) -> list[Contract]:
    if kind in CONTRACTS:
        return [CONTRACTS[kind]]
    module, package = sys.modules[kind.__module__], kind.__module__.partition(".")[0]
    if hasattr(sys.modules[package], "__path__") and find_spec(f"{package}.contracts"):
        module = import_module(f"{package}.contracts")
    contracts = [contract] if (contract := getattr(module, "CONTRACTS", {}).get(kind)) else []
    if kind.is_spec_visible and any(iter_trainer_templates(kind.kind, registry)):
        contracts.append(check_in_trainer)
    return contracts


def check_trainer(case: Case) -> None:
    """On each task that it accepts, the trainer is deterministic, resumable and serializable."""
    texts = [case.text]
    if Trainer(case.component, {}).tags["needs_previous"]:
        texts = _build_chains(texts, case.registry)
    for run in create_trainer_runs([case.trainer] if case.trainer else texts, case.registry):
        _check_run(run)


def check_in_trainer(case: Case) -> None:
    """Check the trainer contract, on one task, for a trainer that contains the component."""
    templates = iter_trainer_templates(case.component.kind, case.registry)
    texts = [template.format(case.text) for template in templates]
    texts = [case.trainer] if case.trainer else texts + _build_chains(texts, case.registry)
    _check_run(*create_trainer_runs(texts, case.registry, max_runs=1))


def iter_trainer_templates(
    kind: str, registry: Registry, depth: int = MAX_NESTING_DEPTH
) -> Iterator[str]:
    """Yield trainers as .gax source text, with the placeholder {} for a component of `kind`."""
    if kind == Trainer.kind:
        yield "{}"
        return
    outer_kinds = [name for name, cls in registry.kinds.items() if depth and cls.is_spec_visible]
    for outer_kind in outer_kinds:
        for component in _list_default_constructible(registry, outer_kind):
            for name, setting in component.settings.items():
                if kind in map(get_kind_name, iter_leaf_types(get_parameter_type(setting))):
                    for template in iter_trainer_templates(outer_kind, registry, depth - 1):
                        yield template.format(f"{component.name}({name} = {{}})")


def _build_chains(texts: list[str], registry: Registry) -> list[str]:
    """Return all chains of some trainer followed by one of `texts`."""
    trainers = _list_default_constructible(registry, Trainer.kind)
    return [f"{trainer.name} then {text}" for text in texts for trainer in trainers]


def _list_default_constructible(registry: Registry, kind: str) -> list[Component]:
    """Return the components of `kind` that have no required settings."""
    components = registry.list_components(kind)
    return [c for c in components if all(s.default is not REQUIRED for s in c.settings.values())]


def _check_run(run: TrainerRun) -> None:
    try:
        result = run.train()
        expected = serialize(result)
        message = "the same seed must give the same result; sample only from rng or streams"
        require(serialize(run.train()) == expected, message)
        message = "a resumed run must give the same result; keep all mutable values in the state"
        require(serialize(run.train(interrupted=True)) == expected, message)
        run.compute_metrics(result)
        context = run.repeat.get_injected_arguments(0, RandomStreams((1,)), Budget(), {})
        if result.model is not None:
            _check_model(result.model, context["data"], run.registry)
        else:
            _check_solution(result, context["objective"])
    except Exception as error:
        error.add_note(f"The trainer was {run.chain}, on {run.name}.")
        raise


def _check_model(model: Model, data: Data, registry: Registry) -> None:
    x, raw = data.train.x, data.train.raw
    expected = model.predict(x, raw).values
    actual = deserialize(serialize(model), registry).predict(x, raw).values
    message = "a deserialized model must give the same predictions"
    require(np.array_equal(actual, expected, equal_nan=True), message)
    single_row = model.predict(x[3:4], raw[3:4]).values
    is_independent = np.allclose(single_row, expected[3:4], rtol=1e-4, atol=1e-5, equal_nan=True)
    require(is_independent, "a row's prediction must not depend on the other rows")


def _check_solution(result: Result, objective: Objective) -> None:
    assert result.candidates is not None and result.scores is not None  # scoring checked this
    for block, values in zip(objective.space, result.candidates, strict=True):
        is_in_bounds = np.all((block.low <= values) & (values <= block.high))
        require(is_in_bounds, f'candidates must be within the bounds of "{block.name}"')
        has_valid_type = block.type == "real" or np.array_equal(values, np.rint(values))
        require(has_valid_type, f'candidates must have integer values for "{block.name}"')
        if block.type == "permutation":
            is_permutation = np.all(np.sort(values) == np.arange(block.size))
            require(is_permutation, f'"{block.name}" must contain each index once')
    scores = objective.evaluate(result.candidates)
    require(np.allclose(scores.costs, result.scores.costs), "`scores` must match `candidates`")
    if objective.objective_count == 1:
        first_cost, best_cost = scores.costs[[0, scores.order()[0]]]
        require(first_cost == best_cost, "the best candidate must come first; see Scores.order")


def _sample_uniform(*shape: int) -> Floats:
    return np.random.default_rng(0).uniform(0.1, 0.9, shape)


def check_source(case: Case) -> None:
    table = case.call()
    for name, values in table.columns.items():
        require(values.shape == (len(table),), f'the column "{name}" must have one value per row')
        require(values.dtype.kind in "fMO", f'"{name}" must have dtype float, datetime or object')


def check_splitter(case: Case) -> None:
    strata = np.arange(ROW_COUNT) % 2
    folds = case.call(
        rows=ROW_COUNT, strata=strata, units=None, is_timed=False, evaluate=lambda _: strata * 1.0
    )
    require(len(folds), "it must return at least one fold")
    for fold in folds:
        indices = np.concatenate([fold.train, fold.validation, fold.test])
        require(len(fold.train), "each fold must have training rows")
        require(np.isin(indices, np.arange(ROW_COUNT)).all(), "a fold must contain row indices")
        require(len(set(indices)) == len(indices), "the partitions of a fold must be disjoint")


def check_scaler(case: Case) -> None:
    x = np.column_stack([_sample_uniform(ROW_COUNT, 3), np.ones(ROW_COUNT)])
    if (model := case.call(x=x)) is None:
        return
    scaled = deserialize(serialize(model), case.registry).predict(x).values
    require(np.isfinite(scaled).all(), "it must return finite values, also for a constant input")
    single_row = model.predict(x[3:4]).values
    require(np.allclose(single_row, scaled[3:4]), "a row's output must not depend on other rows")


def check_variable(case: Case) -> None:
    block = case.call()
    require(block.size >= 1 and block.low <= block.high, "it must have size >= 1 and low <= high")


def check_problem(case: Case) -> None:
    problem, rng = case.part(), np.random.default_rng(0)
    original = [block.draw(7, rng) for block in SpaceTransform(problem.space).space]
    candidates = [values.copy() for values in original]
    costs, repeated_costs = (
        ProblemObjective(problem, np.random.default_rng(1), Budget(), {}).evaluate(candidates).costs
        for _ in range(2)
    )
    is_unchanged = all(map(np.array_equal, original, candidates, strict=True))
    require(is_unchanged, "it must not modify the candidates")
    require(len(costs) == 7 and np.isfinite(costs).all(), "each candidate must get a finite cost")
    require(np.array_equal(costs, repeated_costs), "the same seed must give the same costs")


def check_metric(case: Case) -> None:
    """A perfect prediction must not score worse than a poor one."""
    task_type = case.part.tags["tasks"][0]
    one_hot = np.eye(2)[np.arange(ROW_COUNT) % 2]
    observed = one_hot if task_type == "classes" else _sample_uniform(ROW_COUNT, 1)
    scores = []
    for predicted in (observed, observed[::-1]):
        (context,) = build_metric_arguments(observed, Prediction(predicted.copy()), task_type)
        if task_type == "problem" or not context.keys() >= set(case.component.injected_parameters):
            raise SkipTest("the metric requires more than observations and predictions")
        scores.append(float(case.call(**context)))
    perfect, poor = scores
    is_ordered = perfect >= poor if case.part.tags["higher_is_better"] else perfect <= poor
    require(is_ordered, f"perfect scores {perfect} and poor {poor}, so higher_is_better is wrong")


def check_function(case: Case) -> None:
    """The output for a row must depend on that row only."""
    tags, parameters = Function(case.component, {}).tags, case.component.injected_parameters
    if (
        tags["one_at_a_time"]
        or tags["takes_text"]
        or {*parameters} & {*Function.INJECTED_PARAMETERS}
    ):
        raise SkipTest("the function takes more than numeric arrays")
    original = _sample_uniform(len(parameters) or 1, ROW_COUNT, 3)
    arguments = original.copy()
    all_rows = case.component.target(*arguments, **case.part.keyword_arguments)
    require(np.array_equal(arguments, original), "it must not modify its arguments; copy them")
    single_row = case.component.target(*arguments[:, 3:4], **case.part.keyword_arguments)
    is_independent = np.ndim(all_rows) and np.allclose(single_row, all_rows[3:4], equal_nan=True)
    require(is_independent, "it must return one value per row, independent of the other rows")


CONTRACTS: dict[type[Part], Contract] = {
    Function: check_function,
    Metric: check_metric,
    ProblemKind: check_problem,
    DimensionReducer: check_scaler,
    Scaler: check_scaler,
    Splitter: check_splitter,
    TableSource: check_source,
    Trainer: check_trainer,
    Variable: check_variable,
}
