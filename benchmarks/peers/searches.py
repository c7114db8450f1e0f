"""The peers' optimizers on Rastrigin's function, a TSP instance and ZDT1 to ZDT3.

Each uses its own compiled or vectorised version of the problem, where it has one.
"""

import random
from functools import cache
from typing import Any

import numpy as np

from benchmarks.datasets import generate_cities
from benchmarks.timing import Measurement, Runner, time_call

DIMENSIONS, POPULATION, BOUND, TOURNAMENT_SIZE, BITS = 30, 100, 5.12, 3, 16
CROSSOVER_RATE, CROSSOVER_ETA, MUTATION_ETA = 0.9, 2, 20
NSGA_CROSSOVER_ETA = 15
REFERENCE_POINT = (1.1, 1.1)


def prepare_pygmo_sga(
    generations: int, dimensions: int = DIMENSIONS, population: int = POPULATION
) -> Runner:
    import pygmo

    return _prepare_sga(pygmo.rastrigin(dimensions), generations, population, "sbx", "polynomial")


def prepare_pygmo_custom(generations: int) -> Runner:
    return _prepare_sga(_CustomRastrigin(), generations, POPULATION, "sbx", "polynomial")


def prepare_pygmo_binary(generations: int) -> Runner:
    return _prepare_sga(_BinaryRastrigin(), generations, POPULATION, "single", "uniform")


def _prepare_sga(
    definition: Any, generations: int, size: int, crossover: str, mutation: str
) -> Runner:
    import pygmo

    problem = pygmo.problem(definition)

    def run(seed: int) -> Measurement:
        sga = pygmo.sga(
            generations,
            cr=CROSSOVER_RATE,
            eta_c=CROSSOVER_ETA,
            m=1 / problem.get_nx(),
            param_m=MUTATION_ETA if mutation == "polynomial" else 1,
            param_s=TOURNAMENT_SIZE,
            crossover=crossover,
            mutation=mutation,
            seed=seed,
        )
        return time_call(
            lambda: pygmo.algorithm(sga).evolve(pygmo.population(problem, size, seed=seed)),
            lambda population: population.champion_f[0],
        )

    return run


@cache
def _compile_rastrigin() -> Any:
    """The genes are the variables if `bits` is 0, and otherwise `bits` bits for each variable."""
    import numba

    def evaluate_rastrigin(genes: Any, bits: int) -> tuple[float]:
        total = 10.0 * DIMENSIONS
        for variable in range(DIMENSIONS):
            x = genes[variable]
            if bits:
                count = 0.0
                for bit in genes[variable * bits : (variable + 1) * bits]:
                    count = 2 * count + bit
                x = BOUND * (2 * count / (2**bits - 1) - 1)
            total += x * x - 10 * np.cos(2 * np.pi * x)
        return (total,)

    return numba.njit(evaluate_rastrigin, fastmath=True)


class _CustomRastrigin:
    """The problem as a pygmo user would define it."""

    def fitness(self, genes: Any) -> Any:
        return _compile_rastrigin()(genes, 0)

    def get_bounds(self) -> tuple[list[float], list[float]]:
        return [-BOUND] * DIMENSIONS, [BOUND] * DIMENSIONS


class _BinaryRastrigin:
    def fitness(self, genes: Any) -> Any:
        return _compile_rastrigin()(genes, BITS)

    def get_bounds(self) -> tuple[list[int], list[int]]:
        return [0] * self.get_nix(), [1] * self.get_nix()

    def get_nix(self) -> int:
        return DIMENSIONS * BITS


def _create_pymoo_operators(eta: float) -> dict[str, Any]:
    from pymoo.operators.crossover.sbx import SBX
    from pymoo.operators.mutation.pm import PM

    return {
        "pop_size": POPULATION,
        "crossover": SBX(prob=CROSSOVER_RATE, eta=eta),
        "mutation": PM(prob=1, eta=MUTATION_ETA),
        "eliminate_duplicates": False,  # it is slow, and the other libraries do not do it
    }


def prepare_pymoo_ga(generations: int) -> Runner:
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.operators.selection.tournament import TournamentSelection
    from pymoo.optimize import minimize
    from pymoo.problems import get_problem

    def select_winners(individuals: Any, tournaments: Any, **_: Any) -> Any:
        winner_indices = individuals.get("F")[tournaments, 0].argmin(axis=1)
        return np.take_along_axis(tournaments, winner_indices[:, None], 1)

    problem = get_problem("rastrigin", n_var=DIMENSIONS)
    selection = TournamentSelection(select_winners, pressure=TOURNAMENT_SIZE)
    ga = GA(selection=selection, **_create_pymoo_operators(CROSSOVER_ETA))
    return lambda seed: time_call(
        lambda: minimize(problem, ga, ("n_gen", generations + 1), seed=seed),
        lambda result: result.F[0],
    )


def prepare_deap_ga(generations: int) -> Runner:
    from deap import algorithms, base, benchmarks, creator, tools

    creator.create("Cost", base.Fitness, weights=(-1.0,))
    creator.create("Individual", list, fitness=creator.Cost)
    bounds, toolbox = {"low": -BOUND, "up": BOUND}, base.Toolbox()
    toolbox.register("clone", creator.Individual)  # far faster than its deep copy
    toolbox.register("mate", tools.cxSimulatedBinaryBounded, eta=CROSSOVER_ETA, **bounds)
    toolbox.register(
        "mutate", tools.mutPolynomialBounded, eta=MUTATION_ETA, indpb=1 / DIMENSIONS, **bounds
    )

    def evaluate_all(individuals: list[Any]) -> list[Any]:
        for individual in individuals:
            individual.fitness.values = benchmarks.rastrigin(individual)
        return individuals

    def run_ga(seed: int) -> Any:
        random.seed(seed)
        initial_genes = np.random.default_rng(seed).uniform(-BOUND, BOUND, (POPULATION, DIMENSIONS))
        individuals = evaluate_all([creator.Individual(genes) for genes in initial_genes.tolist()])
        for _ in range(generations):
            parents = tools.selTournament(individuals, POPULATION, TOURNAMENT_SIZE)
            offspring = evaluate_all(algorithms.varAnd(parents, toolbox, CROSSOVER_RATE, 1))
            individuals = tools.selBest(individuals + offspring, POPULATION)
        return individuals[0]

    return lambda seed: time_call(lambda: run_ga(seed), lambda best: best.fitness.values[0])


def prepare_pymoo_tsp(count: int, generations: int) -> Runner:
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.core.problem import Problem
    from pymoo.operators.crossover.ox import OrderCrossover
    from pymoo.operators.mutation.inversion import InversionMutation
    from pymoo.operators.sampling.rnd import PermutationRandomSampling
    from pymoo.optimize import minimize
    from scipy.spatial.distance import cdist

    distances = np.rint(cdist(generate_cities(count), generate_cities(count)))

    class TspProblem(Problem):  # type: ignore[misc]
        def _evaluate(self, tours: Any, out: Any, **_: Any) -> None:
            out["F"] = distances[tours, np.roll(tours, 1, axis=1)].sum(axis=1)

    ga = GA(
        POPULATION,
        PermutationRandomSampling(),
        crossover=OrderCrossover(),
        mutation=InversionMutation(),
        eliminate_duplicates=False,
    )
    return lambda seed: time_call(
        lambda: minimize(TspProblem(count), ga, ("n_gen", generations + 1), seed=seed),
        lambda result: result.F[0],
    )


def _compute_hypervolume(costs: Any) -> float:
    import moocore

    return float(moocore.hypervolume(costs, ref=REFERENCE_POINT))


def prepare_pygmo_nsga2(zdt_number: int, generations: int) -> Runner:
    import pygmo

    problem = pygmo.problem(pygmo.zdt(zdt_number, DIMENSIONS))

    def run(seed: int) -> Measurement:
        nsga2 = pygmo.nsga2(
            generations, CROSSOVER_RATE, NSGA_CROSSOVER_ETA, 1 / DIMENSIONS, MUTATION_ETA, seed
        )
        return time_call(
            lambda: pygmo.algorithm(nsga2).evolve(pygmo.population(problem, POPULATION, seed=seed)),
            lambda population: _compute_hypervolume(population.get_f()),
        )

    return run


def prepare_pymoo_nsga2(zdt_number: int, generations: int) -> Runner:
    from pymoo.algorithms.moo.nsga2 import NSGA2
    from pymoo.optimize import minimize
    from pymoo.problems import get_problem

    problem, nsga2 = (
        get_problem(f"zdt{zdt_number}"),
        NSGA2(**_create_pymoo_operators(NSGA_CROSSOVER_ETA)),
    )
    return lambda seed: time_call(
        lambda: minimize(problem, nsga2, ("n_gen", generations + 1), seed=seed),
        lambda result: _compute_hypervolume(result.F),
    )
