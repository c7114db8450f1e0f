"""The GA on Rastrigin's function in several forms and on a tour, and NSGA-II on ZDT1 to ZDT3."""

from collections.abc import Callable
from functools import partial

from benchmarks.datasets import write_tsplib_file
from benchmarks.harness import Benchmark, prepare_spec
from benchmarks.peers import searches as peers
from benchmarks.processes import get_temporary_path
from benchmarks.timing import Runner

GENERATIONS, NSGA_GENERATIONS = 500, 250
CITY_COUNT = 50

BUILTIN_PROBLEM = "problem ripples = rastrigin(dimensions = {})"
FORMULA_PROBLEM = """problem ripples {
    variables { x = real(-5.12, 5.12, size = 30) }
    minimize = 300 + sum(x^2 - 10 * cos(2 * pi * x))
}"""
REAL_OPERATORS = "crossover = sbx, mutation = polynomial"
BINARY_OPERATORS = "encoding = binary(bits = 16), crossover = one_point, mutation = flip"


def create_rastrigin_factory(
    problem: str, operators: str = REAL_OPERATORS, population: int = 100
) -> Callable[[], Runner]:
    spec = f"""{problem}
    trainer timed = ga {{
        population = {population}, generations = {GENERATIONS}
        selection = tournament(3), {operators}, replacement = plus
    }}"""
    return partial(prepare_spec, spec, "best")


def create_zdt_benchmark(zdt_number: int) -> Benchmark:
    spec = f"""problem front = zdt{zdt_number}
    trainer timed = ga {{
        generations = {NSGA_GENERATIONS}, crossover = sbx(eta = 15), mutation = polynomial
    }}"""
    return Benchmark(
        f"zdt{zdt_number}",
        f"NSGA-II on ZDT{zdt_number}: 30 variables, population 100, {NSGA_GENERATIONS} generations",
        "hypervolume",
        {"gaexp": partial(prepare_spec, spec, "hypervolume")},
        {
            "pygmo": partial(peers.prepare_pygmo_nsga2, zdt_number, NSGA_GENERATIONS),
            "pymoo": partial(peers.prepare_pymoo_nsga2, zdt_number, NSGA_GENERATIONS),
        },
    )


def create_shape_benchmark(name: str, dimensions: int, population: int) -> Benchmark:
    return Benchmark(
        f"shapes-rastrigin-{name}",
        f"GA on Rastrigin: {dimensions} variables, population {population:,}",
        "best",
        {
            "gaexp": create_rastrigin_factory(
                BUILTIN_PROBLEM.format(dimensions), population=population
            )
        },
        {
            "pygmo": partial(peers.prepare_pygmo_sga, GENERATIONS, dimensions, population),
        },
        round_count=3,
    )


def prepare_tsp() -> Runner:
    write_tsplib_file(path := get_temporary_path("tour.tsp"), CITY_COUNT)
    spec = f"""problem trip = tsp("{path}")
    trainer timed = ga {{
        generations = {GENERATIONS}, crossover = order, mutation = reverse, replacement = plus
    }}"""
    return prepare_spec(spec, "best")


WORKLOADS = [
    Benchmark(
        "rastrigin",
        f"GA on Rastrigin: 30 variables, population 100, {GENERATIONS} generations",
        "best",
        {"gaexp": create_rastrigin_factory(BUILTIN_PROBLEM.format(30))},
        {
            "pygmo": partial(peers.prepare_pygmo_sga, GENERATIONS),
            "pymoo": partial(peers.prepare_pymoo_ga, GENERATIONS),
            "DEAP": partial(peers.prepare_deap_ga, GENERATIONS),
        },
        slow_peers=frozenset({"DEAP", "pymoo"}),
    ),
    Benchmark(
        "rastrigin-typed",
        "The same, with the objective as a formula",
        "best",
        {"gaexp": create_rastrigin_factory(FORMULA_PROBLEM)},
        {"pygmo with Numba": partial(peers.prepare_pygmo_custom, GENERATIONS)},
    ),
    Benchmark(
        "rastrigin-binary",
        "The same, with 16 bits for each variable",
        "best",
        {"gaexp": create_rastrigin_factory(BUILTIN_PROBLEM.format(30), BINARY_OPERATORS)},
        {
            "pygmo with Numba": partial(peers.prepare_pygmo_binary, GENERATIONS),
        },
    ),
    Benchmark(
        "tour",
        f"GA on a tour of {CITY_COUNT} cities: population 100, {GENERATIONS} generations",
        "length",
        {"gaexp": prepare_tsp},
        {"pymoo": partial(peers.prepare_pymoo_tsp, CITY_COUNT, GENERATIONS)},
        round_count=3,
    ),
    *map(create_zdt_benchmark, (1, 2, 3)),
    create_shape_benchmark("tiny", 2, 20),
    create_shape_benchmark("tenfold", 30, 1000),
    create_shape_benchmark("500-variables", 500, 100),
]
