"""An optimization problem as a task: its validation, description and scoring."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np

from gaexp.components.registry import Registry
from gaexp.exceptions import DiagnosticCollector, Refusal
from gaexp.expressions.nodes import Formula, Function
from gaexp.preprocessing.feature_spec import check_columns, check_string_comparisons
from gaexp.protocols.data import Metric, TaskMetadata, TaskType
from gaexp.protocols.execution import SERIAL_EXECUTOR, Executor
from gaexp.protocols.search import Candidates, Problem, ProblemKind, Scores
from gaexp.protocols.sources import SplitDesign
from gaexp.protocols.training import Budget, RandomStreams, Result
from gaexp.serialization.records import get_children, walk_values
from gaexp.tasks.base import FoldResult
from gaexp.tasks.objective import ProblemObjective, evaluate_objective
from gaexp.tasks.scoring import compute_metrics, filter_metrics, select_metrics
from gaexp.tasks.target_tracking import TargetTracker
from gaexp.typing import Integers
from gaexp.utils.formatting import format_count

CHECK_SAMPLE_SIZE = 16  # the candidates on which `check` evaluates the formulas
REFERENCE_SAMPLE_SIZE = 1000
MAX_REFERENCE_VALUES = 10_000_000  # reduces the sample size if there are many variables
REFERENCE_MARGIN = 0.1


class ProblemTask:
    """A problem is the same in every repeat, so the task also implements `Repeat`."""

    type: TaskType = "problem"
    design: SplitDesign = "independent"
    fold_count = 1

    def __init__(self, config: ProblemKind, registry: Registry) -> None:
        problem = config()
        _validate_formulas(config, problem)
        count = len(problem.minimize) + len(problem.maximize)
        self.is_multi_objective = count > 1
        if self.is_multi_objective and problem.target_value is not None:
            message = f"target_value needs one objective, and this problem has {count}"
            span = config.get_span("target_value")
            raise Refusal(message, "Remove it.", at=span, code="conflicting-settings")
        self.objective_names = list(problem.objective_names or (f"f{i + 1}" for i in range(count)))
        if self.is_multi_objective and problem.reference is None and not _has_python_call(config):
            problem = replace(problem, reference=_estimate_reference_point(problem))
        self.problem = problem
        arguments = self._build_metric_arguments(Scores(np.empty((0, count)), np.empty(0)), {})
        self.metrics: Sequence[Metric] = filter_metrics(
            select_metrics(registry, self.type), arguments
        )
        self.identity: object = (config, self.metrics)

    def create_repeat(self, seed: int, index: int) -> Self:
        return self

    def get_injected_arguments(
        self,
        fold: int,
        streams: RandomStreams,
        budget: Budget,
        facts: dict[str, Any],
        executor: Executor = SERIAL_EXECUTOR,
    ) -> dict[str, Any]:
        objective = ProblemObjective(self.problem, streams["noise"], budget, facts, executor)
        return {"data": None, "objective": objective}

    def score_result(self, fold: int, result: Result, facts: dict[str, Any]) -> FoldResult:
        if result.candidates is None or result.scores is None:
            raise TypeError("the trainer returned no scored candidates, which a problem requires")
        best = self._find_best_indices(result.scores)
        candidates, scores = [block[best] for block in result.candidates], result.scores.take(best)
        if np.isnan(scores.costs).any():
            raise _create_failed_calls_error(facts)
        objective = _create_standalone_objective(self.problem)
        pairs = zip(objective.space, candidates, strict=True)
        candidates = [block.validate_values(x, "the trainer's solution") for block, x in pairs]
        if self.problem.noiseless_objective:
            values = self.problem.noiseless_objective(objective.create_scope(candidates))
            scores = Scores(objective.to_user_units(values), scores.violations)
        solutions, result_facts = _decode_solutions(objective, candidates), dict(result.facts)
        result_facts |= TargetTracker(self.problem, facts).score_solution(scores)
        if self.problem.constraints:
            result_facts["feasible"] = bool(scores.violations[0] == 0)
        if self.is_multi_objective:
            result_facts["front"] = {
                "objectives": self.objective_names,
                "values": objective.to_user_units(scores.costs).tolist(),
                "solutions": solutions,
            }
        metrics = compute_metrics(self.metrics, self._build_metric_arguments(scores, solutions[0]))
        return FoldResult(metrics, solutions[0], result_facts)

    def aggregate_folds(self, fold_results: Sequence[FoldResult]) -> FoldResult:
        return fold_results[0]

    def describe(self, seed: int) -> list[str]:
        problem = self.problem
        lines = [f"{block.name}: {block.describe()}" for block in problem.space]
        if problem.initial:
            lines.append(format_count(len(problem.initial), "initial point"))
        if problem.constraints:
            lines.append(format_count(len(problem.constraints), "constraint"))
        if problem.reference is not None:
            pairs = zip(self.objective_names, problem.reference, strict=True)
            point = ", ".join(f"{name} = {value:g}" for name, value in pairs)
            lines.append(f"The hypervolume is measured from the reference point {point}.")
        elif self.is_multi_objective:
            lines.append(
                "To compare arms by hypervolume, give a reference point with the worst acceptable "
                "value of each objective: reference = [...]"
            )
        if problem.is_noisy and not problem.noiseless_objective:
            lines.append("The objective is noisy, so the best observed value is optimistic.")
        return lines

    def get_metadata(self, seed: int) -> TaskMetadata:
        problem = self.problem
        return {
            **cast(TaskMetadata, problem.details),
            "objectives": len(self.objective_names),
            "objective_names": self.objective_names,
            "maximizes": not problem.minimize,
            "maximized": [False] * len(problem.minimize) + [True] * len(problem.maximize),
            "constraints": len(problem.constraints),
            "reference": None if problem.reference is None else list(problem.reference),
            "target_value": problem.target_value,
            "precision": problem.precision,
        }

    def _find_best_indices(self, scores: Scores) -> Integers:
        """Find the best candidate, or the distinct points of the Pareto front in sorted order."""
        if not self.is_multi_objective:
            return scores.order()[:1]
        indices = np.flatnonzero(scores.compute_rank_keys() == 0)
        return indices[np.unique(scores.costs[indices], axis=0, return_index=True)[1]]

    def _build_metric_arguments(self, scores: Scores, solution: dict[str, Any]) -> dict[str, Any]:
        objective = _create_standalone_objective(self.problem)
        arguments = {
            "front" if self.is_multi_objective else "values": objective.to_user_units(scores.costs),
            "violations": scores.violations,
            "scores": scores,
            "problem": self.problem,
        }
        if not self.is_multi_objective:
            arguments["solution"] = solution
        if objective.reference is not None:
            arguments["reference"] = objective.reference
        return arguments


def _create_failed_calls_error(facts: dict[str, Any]) -> Refusal:
    """Name the first failure. Its traceback is in `facts`, and is displayed from there."""
    lines = facts.get("first_traceback", "").strip().splitlines()
    cause = f"first failure: {lines[-1]}" if lines else "the objective or a constraint is NaN"
    message = f"no candidate could be scored ({cause})"
    if timeout_count := facts.get("timed_out_calls"):
        message += (
            f". {format_count(timeout_count, 'call')} timed out: "
            "increase --call-timeout or the function's `timeout`"
        )
    return Refusal(message, code="all-calls-failed")


def _create_standalone_objective(problem: Problem) -> ProblemObjective:
    """Create an objective for use outside a trial, with no budget and a fixed noise seed."""
    return ProblemObjective(problem, np.random.default_rng(0), Budget(), {})


def _decode_solutions(objective: ProblemObjective, candidates: Candidates) -> list[dict[str, Any]]:
    columns = {name: x.tolist() for name, x in objective.decode_variables(candidates).items()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _has_python_call(node: object) -> bool:
    return any(isinstance(v, Function) and v.tags["one_at_a_time"] for v in walk_values(node))


def _iter_pure_formulas(node: object) -> Iterator[Formula]:
    """Yield the largest formulas nested in `node` that call no user-defined Python function."""
    if isinstance(node, Formula) and not _has_python_call(node):
        yield node
    else:
        for child in get_children(node):
            yield from _iter_pure_formulas(child)


def _validate_formulas(config: ProblemKind, problem: Problem) -> None:
    """Find errors by evaluating the formulas on a few candidates, including both bounds."""
    objective, diagnostics = _create_standalone_objective(problem), DiagnosticCollector()
    with diagnostics.collect_errors(config.get_span("initial")):
        objective.create_initial_candidates()
    candidates = [block.draw(CHECK_SAMPLE_SIZE, objective.rng) for block in objective.space]
    for block, values in zip(objective.space, candidates, strict=True):
        if block.type != "permutation":
            values[0], values[1] = block.low, block.high
    scope = objective.create_scope(candidates)
    check_columns(config, scope, diagnostics)
    diagnostics.raise_errors()
    labels = {block.name: np.array(block.labels, object) for block in problem.space}
    choices = {name: labels[name] if v.dtype == object else v for name, v in scope.values.items()}
    check_string_comparisons(config, replace(scope, values=choices), diagnostics)
    for formula in _iter_pure_formulas(config):
        with diagnostics.collect_errors(formula.span):
            if formula in objective.objective_functions:
                evaluate_objective(formula, scope)
            else:
                formula(scope)
    diagnostics.raise_errors()


def _estimate_reference_point(problem: Problem) -> list[float] | None:
    """Add a margin to the worst costs of a fixed random sample, so that all arms share it."""
    objective = _create_standalone_objective(problem)
    max_count = MAX_REFERENCE_VALUES // sum(block.size for block in problem.space)
    count = min(REFERENCE_SAMPLE_SIZE, max(CHECK_SAMPLE_SIZE, max_count))
    costs = objective.evaluate([b.draw(count, objective.rng) for b in objective.space]).costs
    costs = costs[np.isfinite(costs).all(axis=1)]
    if not len(costs):
        return None
    ranges = np.ptp(costs, axis=0)
    margins = REFERENCE_MARGIN * np.where(ranges > 0, ranges, 1)
    point = objective.to_user_units(costs.max(axis=0) + margins)
    # Rounding makes the point short to print and identical on every processor.
    digits = -np.floor(np.log10(margins)).astype(int)
    return [round(float(value), int(n)) for value, n in zip(point, digits, strict=True)]
