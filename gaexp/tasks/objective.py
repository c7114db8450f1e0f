"""The evaluation of a problem's objectives and constraints for a batch of candidates."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from gaexp.exceptions import Refusal
from gaexp.expressions.nodes import Formula, Operation
from gaexp.expressions.operators import (
    TYPE_NAMES,
    align_operands,
    apply_operator,
    compute_rounding_tolerance,
    require_numeric,
)
from gaexp.expressions.scope import Scope
from gaexp.protocols.execution import POINT_STATUSES, SERIAL_EXECUTOR, EvaluatedPoints, Executor
from gaexp.protocols.search import Block, Candidates, Objective, Problem, Quantity, Scores
from gaexp.protocols.space_transform import SpaceTransform
from gaexp.protocols.training import Budget
from gaexp.tasks.initial_points import parse_initial_points
from gaexp.tasks.target_tracking import TargetTracker
from gaexp.typing import Array, Booleans, Floats
from gaexp.utils.formatting import format_count

STRICT_INEQUALITY_EPSILON = 1e-12  # the violation of `a < b` where a == b
FAILURE_FACTS = frozendict(timeout="timed_out_calls", crash="crashed_calls")
MAX_HYPERVOLUME_OBJECTIVES = 3  # with more, a hypervolume takes far longer than a generation


class ProblemObjective:
    """Evaluates candidates of `problem`, and counts the failed evaluations in `facts`."""

    def __init__(
        self,
        problem: Problem,
        rng: np.random.Generator,
        budget: Budget,
        facts: dict[str, Any],
        executor: Executor = SERIAL_EXECUTOR,
    ) -> None:
        self.problem, self.rng, self.budget, self.facts = problem, rng, budget, facts
        self.executor = executor
        self.transform = SpaceTransform(problem.space)
        self.space, self.is_noisy = self.transform.space, problem.is_noisy
        self.objective_functions = [*problem.minimize, *problem.maximize]
        self.objective_count = len(self.objective_functions)
        signs = np.repeat([1.0, -1.0], [len(problem.minimize), len(problem.maximize)])
        self.signs = signs if self.objective_count > 1 else signs[0]
        self.reference: Floats | None = (
            None if problem.reference is None else self.to_user_units(np.array(problem.reference))
        )
        """The reference point of the hypervolume, as costs."""
        self.target_tracker = TargetTracker(problem, facts)
        self._labels = [_create_label_array(block) for block in problem.space]
        self._integer_names = frozenset(b.name for b in problem.space if _is_integer_valued(b))

    def create_initial_candidates(self) -> Candidates | None:
        """Return the problem's `initial` points in `space`. Raises a `Refusal` if invalid."""
        if not self.problem.initial:
            return None
        return self.transform.encode(parse_initial_points(self.problem.space, self.problem.initial))

    def decode_variables(self, candidates: Candidates) -> dict[str, Array]:
        """Return the values of each variable as the user declared it, with labels."""
        pairs = zip(self.problem.space, self.transform.decode(candidates), strict=True)
        return {block.name: block.decode_values(values).copy() for block, values in pairs}

    def evaluate(self, candidates: Candidates) -> Scores:
        return self.evaluate_with_constraints(candidates)[0]

    def evaluate_with_constraints(self, candidates: Candidates) -> tuple[Scores, Floats]:
        """Also return each candidate's constraint values, which are positive where violated."""
        if isinstance(candidates, np.ndarray) or len(candidates) != len(self.space):
            raise TypeError("candidates are a list with an array for each block of the space: [x]")
        count = len(candidates[0])
        self.budget.spend(count)
        scope = self.create_scope(candidates)
        try:
            costs, constraints = self._evaluate_formulas(scope)
        except Refusal:
            if len(scope.failures) < count:
                raise
            # A function that failed for every candidate returned no vector, which a formula needs.
            costs = np.full((count, *np.shape(self.signs)), np.nan)
            constraints = np.empty((count, 0))
        maxima = costs if costs.ndim == 1 else costs.max(axis=1)
        violations = np.zeros(count)
        if constraints.size:
            violations = np.maximum(constraints, 0).sum(axis=1)
            maxima = np.maximum(maxima, violations)
        is_failed = np.isnan(maxima)  # `or` and `where` can succeed although a call raised
        if failure_count := max(int(np.count_nonzero(is_failed)), len(scope.failures)):
            costs[is_failed], violations[is_failed] = np.nan, np.inf
            self._count_failures(failure_count, scope)
        scores = Scores(costs, violations)
        self.target_tracker.record_batch(scores)
        if scope.call_cache:
            self._record_points(candidates, scores, is_failed, scope)
        return scores, constraints

    def _count_failures(self, failure_count: int, scope: Scope) -> None:
        """`failed_calls` includes the calls that timed out or crashed."""
        self.facts["failed_calls"] = self.facts.get("failed_calls", 0) + failure_count
        for _, failure in scope.failures:
            self.facts.setdefault("first_traceback", failure.message)
            if name := FAILURE_FACTS.get(failure.kind):
                self.facts[name] = self.facts.get(name, 0) + 1

    def _record_points(
        self, candidates: Candidates, scores: Scores, is_failed: Booleans, scope: Scope
    ) -> None:
        statuses = is_failed.astype(np.uint8)  # 1 is "error"
        for row, failure in scope.failures:
            statuses[row] = POINT_STATUSES.index(failure.kind)
        variables = self.decode_variables(candidates)
        objectives, violations = self.to_user_units(scores.costs), scores.violations.copy()
        self.executor.record_points(EvaluatedPoints(variables, objectives, violations, statuses))

    def to_user_units(self, costs: Any) -> Any:
        return costs * self.signs

    def create_scope(self, candidates: Candidates) -> Scope:
        """Decode `candidates` into the variables that formulas read."""
        variables, arrays = {}, self.transform.decode(candidates)
        for block, labels, values in zip(self.problem.space, self._labels, arrays, strict=True):
            values = values.astype(float, copy=False) if labels is None else labels[values]
            variables[block.name] = values if block.is_vector else values[:, 0]
        count = len(candidates[0])
        return Scope(
            variables,
            count,
            "variable",
            rng=self.rng,
            integer_names=self._integer_names,
            call_function=self.executor.call_function,
        )

    def _evaluate_formulas(self, scope: Scope) -> tuple[Floats, Floats]:
        values = [evaluate_objective(function, scope) for function in self.objective_functions]
        costs = self.to_user_units(values[0] if len(values) == 1 else np.column_stack(values))
        if not (constraints := self.problem.constraints):
            return costs, np.empty((scope.row_count, 0))
        return costs, compute_constraint_values(constraints, scope, self.problem.tolerance)


def _is_integer_valued(block: Block) -> bool:
    return block.type != "real" and all(isinstance(label, int) for label in block.labels)


def _create_label_array(block: Block) -> Array | None:
    has_strings = any(isinstance(label, str) for label in block.labels)
    return np.array(block.labels, object if has_strings else float) if block.labels else None


def progress_of(objective: Objective, scores: Scores) -> dict[str, float]:
    """Compute the progress metrics that an optimizer records in its history for `scores`.

    `best` is the first objective, and is NaN until a candidate is feasible. A constrained problem
    adds the minimum `violation`, and one with a reference point adds the `hypervolume`.
    """
    violation = scores.violations.min()
    costs = np.fmin.reduce(scores.costs[scores.violations == violation])
    metrics = {"best": np.nan if violation else float(np.ravel(objective.to_user_units(costs))[0])}
    if isinstance(objective, ProblemObjective):
        if objective.problem.constraints:
            metrics["violation"] = float(violation)
        reference = objective.reference
        if reference is not None and objective.objective_count <= MAX_HYPERVOLUME_OBJECTIVES:
            metrics["hypervolume"] = scores.compute_hypervolume(reference)
    return metrics


def evaluate_objective(function: Quantity, scope: Scope) -> Floats:
    """Return one number for each candidate, or raise a `Refusal` at the span of `function`."""
    values = function(scope)
    if values.dtype.kind != "f":
        actual = TYPE_NAMES.get(values.dtype.kind, f"values of the type {values.dtype}")
    elif values.size != scope.row_count:
        actual = format_count(values.size // scope.row_count, "value")
    else:
        return values.reshape(-1)
    message = f"an objective must be one number, and this gives {actual}"
    hint = "Combine values, as in sum(x^2). For several objectives list them, as in [x[0], x[1]]."
    raise Refusal(message, hint, at=getattr(function, "span", None), code="invalid-formula")


def compute_constraint_values(
    constraints: Sequence[Quantity], scope: Scope, tolerance: float
) -> Floats:
    """Return an array of shape (candidates, comparisons) that is at most 0 where satisfied."""
    with np.errstate(all="ignore"):
        return np.column_stack([*_evaluate_constraint(c, scope, tolerance) for c in constraints])


def _evaluate_constraint(constraint: Quantity, scope: Scope, tolerance: float) -> Iterator[Floats]:
    """Yield the constraint values of the comparisons that must all be satisfied."""
    if not isinstance(constraint, Formula) or not constraint.is_condition:
        yield constraint(scope)
    elif not isinstance(constraint, Operation):
        yield 1 - constraint(scope)
    elif constraint.symbols[0] == "and":
        for operand in constraint.operands:
            yield from _evaluate_operand(operand, scope, tolerance)
    elif constraint.symbols[0] == "or":
        alternatives = [
            reduce(np.maximum, align_operands(_evaluate_operand(operand, scope, tolerance)))
            for operand in constraint.operands
        ]
        yield reduce(np.fmin, align_operands(alternatives))
    else:
        pairs = pairwise(_evaluate_terms(operand, scope) for operand in constraint.operands)
        for symbol, (left, right) in zip(constraint.symbols, pairs, strict=True):
            yield from _compare_operands(symbol, left, right, tolerance=tolerance)


def _evaluate_terms(formula: Formula, scope: Scope) -> tuple[Array, Array]:
    """Return the value of `formula` and its largest term, which bounds its rounding error.

    The terms matter where they cancel, as in 0.1 * n - 0.3 <= 0.
    """
    if not isinstance(formula, Operation) or formula.symbols[0] not in ("+", "-"):
        value = formula(scope)
        return value, value
    terms, largest_terms = zip(*(_evaluate_terms(o, scope) for o in formula.operands), strict=True)
    value = terms[0]
    for symbol, term in zip(formula.symbols, terms[1:], strict=True):
        value = apply_operator(symbol, value, term)
    return value, _compute_max_magnitude(largest_terms)


def _compute_max_magnitude(operands: Sequence[Array]) -> Array:
    numbers = align_operands([require_numeric(values, "a sum") for values in operands])
    return reduce(np.maximum, map(np.abs, numbers))


def _evaluate_operand(operand: Formula, scope: Scope, tolerance: float) -> list[Floats]:
    """Evaluate an operand of `and` or `or`. A number, such as a bit, is true unless it is 0."""
    if operand.is_condition:
        return list(_evaluate_constraint(operand, scope, tolerance))
    return [1 - np.abs(np.sign(operand(scope)))]


def _compare_operands(
    symbol: str, *operands: tuple[Array, Array], tolerance: float
) -> list[Floats]:
    """`operands` are the left and right side, from `_evaluate_terms`."""
    (left, left_term), (right, right_term) = operands
    left, right = align_operands([left, right])
    if symbol == "!=" or left.dtype != float or right.dtype != float:
        return [1 - apply_operator(symbol, left, right)]
    gap = right - left if symbol in (">", ">=") else left - right
    rounding_error = compute_rounding_tolerance(_compute_max_magnitude([left_term, right_term]))
    gap = np.where(np.abs(gap) <= rounding_error, 0, gap)
    if symbol == "==":
        return [gap - tolerance, -gap - tolerance]  # two smooth inequalities suit a local search
    return [np.where(gap == 0, STRICT_INEQUALITY_EPSILON, gap) if symbol in ("<", ">") else gap]
