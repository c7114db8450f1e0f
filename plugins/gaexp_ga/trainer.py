"""The `ga` trainer component: its settings, and their validation before a run."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Literal

from annotated_types import Ge

import gaexp
from gaexp import (
    Block,
    Budget,
    Data,
    History,
    Network,
    Objective,
    Part,
    RandomStreams,
    Refusal,
    Registry,
    Result,
    Share,
    Trainer,
    Variable,
)
from gaexp_ga.algorithm import GeneticAlgorithm, Termination
from gaexp_ga.genome import Genome, list_operators
from gaexp_ga.islands import IslandCount, resolve_island_model
from gaexp_ga.operators import (
    NUMERIC_TYPES,
    Crossover,
    Encoding,
    Islands,
    Mutation,
    Reordering,
    Replacement,
    Scaling,
    Selection,
)
from gaexp_ga.replacement import nsga2, plus_distinct
from gaexp_ga.sizing import MAX_AUTO_POPULATION, find_population_error, select_population_size
from gaexp_ga.variation import ParentSelector, Variation

type CheckResults = Iterator[Refusal | str]

DEFAULT_GENERATIONS = 200
COPIES_PER_GENE = 10  # parents, offspring, the merged population, survivors and temporary arrays
BYTES_PER_INDIVIDUAL = 200  # for scores and index arrays


def _build_weight_space(weights: Variable, size: int) -> list[Block]:
    return [replace(weights.create_block("weights"), size=size, is_vector=True)]


def _check_settings(part: Trainer) -> CheckResults:
    """Validate the settings that do not depend on the task."""
    weights = part["weights"].create_block("weights")
    if weights.type not in NUMERIC_TYPES or weights.is_vector:
        message = "weights must be a real or integer range, without a size"
        hint = "Give the range of one weight, as in: weights = real(-1, 1)"
        yield Refusal(message, hint, at="weights", code="invalid-value")
    island_model = resolve_island_model(part["islands"])
    if error := find_population_error(_get_max_population(part), island_model, part["replacement"]):
        yield error


def _get_max_population(part: Trainer) -> int:
    return MAX_AUTO_POPULATION if part["population"] == "auto" else int(part["population"])


def _check_task(
    part: Trainer, data: Data | None, objective: Objective | None, registry: Registry
) -> CheckResults:
    """Validate the settings against the task's variables and objectives."""
    if objective is not None:
        space = list(objective.space)
        yield from _check_objectives(part, objective)
    elif part["network"] is None:
        message, hint = "on a dataset, ga needs a network to train", "Remove network = none."
        raise Refusal(message, hint, at=part.get_span("network"), code="invalid-value")
    else:
        space = _build_weight_space(part["weights"], part["network"].count_weights(data))
        if space[0].type not in NUMERIC_TYPES:
            return
    genome = Genome(space, part["encoding"], part["crossover"], part["mutation"])
    genes = [location.code.genes for location in genome.locations]
    for setting, blocks in (("encoding", space), ("crossover", genes), ("mutation", genes)):
        yield from _check_gene_types(part, setting, blocks, registry)
    yield from _check_chromosomes(part, genome)
    yield from _check_unused_settings(part)
    _check_memory(part, genome)


def _check_objectives(part: Trainer, objective: Objective) -> CheckResults:
    if "weights" in part.origin.setting_spans:
        yield "weights has no effect on a problem, whose variables have their own bounds."
    for setting in ("stop_at", "stall") if objective.objective_count > 1 else ():
        if part[setting] is not None:
            message = f"{setting} requires a single-objective problem"
            hint = "Terminate with generations or evaluations."
            yield Refusal(message, hint, at=setting, code="incompatible-task")


def _check_gene_types(
    part: Trainer, setting: str, blocks: Sequence[Block], registry: Registry
) -> CheckResults:
    """Each operator in `setting` must accept the gene type of at least one of `blocks`."""
    gene_types = dict.fromkeys(block.type for block in blocks).keys()
    for operator in list_operators(part[setting]):
        accepts = operator.tags["accepts"]
        if gene_types & set(accepts):
            continue
        compatible = sorted(
            component.name
            for component in registry.list_components(operator.kind)
            if gene_types & set(type(operator)(component, {}).tags["accepts"])
        )
        hint = gaexp.format_suggestion("", compatible, "Compatible operators") or "Remove it."
        if "bits" in accepts and gene_types & set(NUMERIC_TYPES):
            hint += " Or encode the numbers as bits: encoding = binary"
        message = f"the {setting} {operator.name} does not accept {' or '.join(gene_types)} genes"
        yield Refusal(
            message, hint, at=operator.get_span() or setting, code="incompatible-component"
        )


def _check_chromosomes(part: Trainer, genome: Genome) -> CheckResults:
    for chromosome in genome.chromosomes:
        names, length = ", ".join(block.name for block in chromosome.blocks), chromosome.length
        for crossover in list_operators(part["crossover"]):
            get_minimum = crossover in chromosome.crossovers and crossover.tags["fewest_genes"]
            if get_minimum and length < (minimum := get_minimum(**crossover.keyword_arguments)):
                message = f"{crossover} needs {minimum} genes, but gets {length} from {names}"
                hint = "Use fewer cut points, or uniform."
                yield Refusal(message, hint, at="crossover", code="incompatible-component")
        size = gaexp.format_count(length, "bit" if chromosome.type == "bits" else "gene")
        yield (
            f"{names} ({size}): crossover {_format_operators(chromosome.crossovers)}; "
            f"mutation {_format_operators(chromosome.mutations)}"
        )
    if part["reordering"] and all(item.type == "permutation" for item in genome.chromosomes):
        message = "a reordering does not accept permutation genes"
        hint = "The gene order is the permutation's value. Use mutation = reverse."
        yield Refusal(message, hint, at="reordering", code="incompatible-component")


def _format_operators(operators: Sequence[Part]) -> str:
    """Show every setting, because the GA's default operators override some component defaults."""
    calls = (
        f"{op.name}({gaexp.format_gax(op.settings)[2:-2]})" if op.settings else op.name
        for op in operators
    )
    return " or ".join(calls) or "none"


def _check_unused_settings(part: Trainer) -> Iterator[str]:
    replacement, selection = part["replacement"], part["selection"]
    if isinstance(replacement, Replacement) and replacement.tags["pairs_everyone"]:
        if {"selection", "scaling"} & part.origin.setting_spans.keys():
            yield f"{replacement.name} mates all individuals: selection and scaling have no effect."
    elif part["scaling"] and "fitness" not in selection.component.injected_parameters:
        yield f"{selection.name} uses only ranks, so scaling has no effect."


def _check_memory(part: Trainer, genome: Genome) -> None:
    size, length = _get_max_population(part), genome.length
    gene_bytes = sum(item.length * item.dtype.itemsize for item in genome.chromosomes)
    linkage_bytes = 8 * length if part["reordering"] else 0
    initial_bytes = 8 * length  # the initial population is sampled in 64 bits, even for bit genes
    total = COPIES_PER_GENE * (gene_bytes + linkage_bytes) + initial_bytes + BYTES_PER_INDIVIDUAL
    description = f"a population of {size:,} with {gaexp.format_count(length, 'gene')} each"
    hint = "Lower the population."
    gaexp.require_memory(size * total, description, hint, at=part.get_span("population"))


@gaexp.component(
    "trainer",
    uses_validation=False,
    check=(_check_settings, _check_task),
    tasks=("regression", "classes", "problem"),
    takes=("candidates",),
    gives=("candidates",),
    several_objectives=True,
    previous_defaults={"population": 100},
)
def ga(
    data: Data | None,
    objective: Objective | None,
    previous: Result | None,
    streams: RandomStreams,
    budget: Budget,
    history: History,
    *,
    encoding: Annotated[Encoding, "How numbers are encoded as genes"] = gaexp.gax("real"),
    weights: Annotated[Variable, "The range of each network weight"] = gaexp.gax("real(-1, 1)"),
    population: Annotated[
        int | Literal["auto"],
        Ge(2),
        "The size over all islands; auto is 100, or the square root of a smaller `evaluations`",
    ] = "auto",
    generations: Annotated[
        int | None,
        Ge(0),
        f"Generations after the initial one; {DEFAULT_GENERATIONS} unless `evaluations` is set",
    ] = None,
    stop_at: Annotated[
        float | None, "Stop at this target value of the objective, or of a network's training error"
    ] = None,
    stall: Annotated[int | None, Ge(1), "Stop after this many generations without progress"] = None,
    selection: Annotated[Selection, "The parent selection operator"] = gaexp.gax("tournament"),
    scaling: Annotated[
        Scaling | list[Scaling] | None, "Fitness scaling, for fitness-proportionate selection"
    ] = None,
    crossover: Annotated[
        Crossover | list[Crossover] | Literal["auto"] | None,
        "The crossover, or a list to sample from; variables that none accepts get their defaults",
    ] = "auto",
    crossover_rate: Annotated[Share, "The crossover probability per pair"] = 0.9,
    mutation: Annotated[
        Mutation | list[Mutation] | Literal["auto"] | None,
        "The mutation, or a list to sample from; variables that none accepts get their defaults",
    ] = "auto",
    mutation_rate: Annotated[
        Share | None, "The mutation probability per gene; by default 1 / gene count, at most 50%"
    ] = None,
    reordering: Annotated[Reordering | None, "Permutes the loci of a chromosome"] = None,
    reordering_rate: Annotated[Share, "The reordering probability per offspring"] = 0.1,
    reorders: Annotated[
        Literal["genes", "values"], "genes changes only linkage; values acts as a large mutation"
    ] = "genes",
    replacement: Annotated[
        Replacement | Literal["auto"],
        "The survival operator; auto is plus_distinct, or nsga2 with several objectives",
    ] = "auto",
    islands: Annotated[IslandCount | Islands | None, "An island count, or an island model"] = None,
    network: Annotated[Network | None, "On a dataset; by default the spec's"] = gaexp.gax("{}"),
) -> gaexp.OptimizerAdapter:
    """A genetic algorithm, for optimization problems and for network weights."""
    validator = None
    if objective is None:
        assert network is not None and data is not None
        objective = learner = network(data=data, budget=budget)
        validator = learner if len(data.validation.x) else None
        space = _build_weight_space(weights, learner.space[0].size)
    else:
        space = list(objective.space)
    genome = Genome(space, encoding, crossover, mutation)
    if mutation_rate is None:
        mutation_rate = 1 / max(2, genome.length)
    if replacement == "auto":
        replacement = Replacement.of(plus_distinct if objective.objective_count == 1 else nsga2)
    island_model = resolve_island_model(islands)
    if population == "auto":
        population = select_population_size(budget.share, generations, island_model, replacement)
    max_generations = DEFAULT_GENERATIONS if generations is None else float(generations)
    max_evaluations = budget.limit
    if generations is None and budget.share is not None:
        max_generations, max_evaluations = math.inf, budget.share
    # The genome clips and rounds the output of every operator.
    evaluator = gaexp.Evaluator(objective, budget, previous, max_evaluations, validates=False)
    active_selection = None if replacement.tags["pairs_everyone"] else selection
    algorithm = GeneticAlgorithm(
        evaluator,
        population,
        ParentSelector(active_selection, list_operators(scaling), objective.to_user_units),
        Variation(
            genome, crossover_rate, mutation_rate, reordering, reordering_rate, reorders == "genes"
        ),
        replacement,
        island_model,
        Termination(max_generations, stall or math.inf, stop_at),
        streams,
        history,
        validator,
    )
    return gaexp.OptimizerAdapter(algorithm, evaluator, history)
