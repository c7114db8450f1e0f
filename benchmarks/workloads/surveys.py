"""Every installed trainer, optimizer and operator with its defaults, on inputs of many shapes."""

from functools import partial

import gaexp
from benchmarks.datasets import NetworkTask, write_tsplib_file
from benchmarks.harness import Survey, prepare_spec
from benchmarks.processes import get_temporary_path
from benchmarks.timing import Runner

TABLES = {
    "37 rows": NetworkTask((6, 8, 1), 37),
    "2,000 rows": NetworkTask((6, 8, 1), 2000),
    "20,000 rows": NetworkTask((6, 8, 1), 20_000),
    "1 input": NetworkTask((1, 8, 1), 2000),
    "500 inputs": NetworkTask((500, 2, 1), 2000),
    "3 layers": NetworkTask((6, 8, 8, 8, 1), 2000),
}
POPULATIONS = {  # individuals and genes
    "10 x 5": (10, 5),
    "100 x 30": (100, 30),
    "1,000 x 30": (1000, 30),
    "100 x 500": (100, 500),
}
TRAINERS = [
    "backprop",
    "ga",
    "ga then backprop",
    "evolve(backprop { epochs = 20, network { hidden = [pick(2..16)] } })",
    "rbf",
    "rbf_knn",
    "som then counterpropagation",
    "linear",
]
_registry = gaexp.load_registry()


def prepare_trainer(trainer: str, shape: str) -> Runner:
    task = TABLES[shape]
    spec = f"""
    dataset rows {{ source = file("passed.csv"), target = label }}
    network {{ hidden = {list(task.layer_sizes[1:-1])} }}
    trainer timed = {trainer}
    """
    return prepare_spec(spec, "test.r2", rows=task.to_frame())


def prepare_backprop(settings: str, shape: str) -> Runner:
    return prepare_trainer(f"backprop {{ {settings}, epochs = 50 }}", shape)


def prepare_ga(is_tsp: bool, setting: str, shape: str) -> Runner:
    population, genes = POPULATIONS[shape]
    problem = f"rastrigin(dimensions = {genes})"
    if is_tsp:
        write_tsplib_file(path := get_temporary_path(f"{genes}.tsp"), genes)
        problem = f'tsp("{path}")'
    ga = f"ga {{ population = {population}, generations = 100"
    trainer = {
        "random_search": f"random_search(samples = {100 * population})",
        "then polish": f"{ga} }} then polish",
    }.get(setting, f"{ga}, {setting} }}")
    return prepare_spec(f"problem p = {problem}\ntrainer timed = {trainer}", "best")


def list_settings(kind: str, gene_type: str | None = None) -> list[str]:
    """A setting for each component of `kind` that accepts `gene_type`, if that is given."""
    parts = [
        _registry.kinds[kind].of(component.target) for component in _registry.list_components(kind)
    ]
    compatible = [part for part in parts if not gene_type or gene_type in part.tags["accepts"]]
    return [f"{kind} = {part.name}" for part in compatible]


_MINIBATCH_SETTINGS = [
    f"rule = {rule}, batch = {rows}" for rule in ("momentum", "adam") for rows in (1, 32)
]
_REAL_SETTINGS = [
    *list_settings("encoding"),
    *list_settings("selection"),
    *(f"selection = roulette, {scaling}" for scaling in list_settings("scaling")),
    *list_settings("crossover", "real"),
    *list_settings("mutation", "real"),
    *list_settings("reordering"),
    *list_settings("replacement"),
    "islands = 4",
    "random_search",
    "then polish",
]
_TSP_SETTINGS = [
    *list_settings("crossover", "permutation"),
    *list_settings("mutation", "permutation"),
    "then polish",
]

WORKLOADS = [
    Survey(
        "survey-trainers",
        "Trainers on tables, with test R2",
        TRAINERS,
        list(TABLES),
        prepare_trainer,
    ),
    Survey(
        "survey-rules",
        "50 epochs of each rule, with test R2",
        [*list_settings("rule"), *_MINIBATCH_SETTINGS],
        list(TABLES),
        prepare_backprop,
    ),
    Survey(
        "survey-reals",
        "100 generations on Rastrigin for individuals x variables, with the best value",
        _REAL_SETTINGS,
        list(POPULATIONS),
        partial(prepare_ga, False),
    ),
    Survey(
        "survey-tours",
        "100 generations on random cities for individuals x cities, with the shortest tour",
        _TSP_SETTINGS,
        list(POPULATIONS),
        partial(prepare_ga, True),
    ),
]
