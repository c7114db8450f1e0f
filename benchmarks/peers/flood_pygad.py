"""specs/flood.gax as a script with PyGAD and scikit-learn, with a process for each core.

scikit-learn has no Rprop, so this uses L-BFGS, which cannot stop early on validation rows.
"""

import warnings
from typing import Any

import numpy as np
import pygad
from sklearn.neural_network import MLPRegressor
from sklearn.utils.parallel import Parallel, delayed

from benchmarks.peers import flood
from benchmarks.peers.flood import DataSplit


def train_lbfgs(train: DataSplit, seed: int, start: Any = None) -> Any:
    network = MLPRegressor(
        hidden_layer_sizes=[flood.HIDDEN], activation="tanh", solver="lbfgs", random_state=seed,
        warm_start=True, max_iter=1,
    )  # fmt: skip
    with warnings.catch_warnings(action="ignore"):
        if start is not None:
            network.fit(*train)  # warm_start needs a fitted estimator
            hidden, biases, output, bias = flood.unpack_weights(start.astype(np.float32))
            network.coefs_, network.intercepts_ = [hidden.T, output.T], [biases[:, 0], bias]
        return network.set_params(max_iter=flood.EPOCHS).fit(*train)


def run_ga(train: DataSplit, seed: int) -> Any:
    """The last population, best first."""

    def compute_fitness(_: Any, population: Any, __: Any) -> Any:
        predicted = flood.forward(np.asarray(population, np.float32), train.x)
        return -np.mean((predicted - train.y) ** 2, axis=1).astype(float)

    ga = pygad.GA(
        flood.GENERATIONS, flood.POPULATION, compute_fitness, fitness_batch_size=flood.POPULATION,
        sol_per_pop=flood.POPULATION, num_genes=flood.WEIGHTS, init_range_low=-1, init_range_high=1,
        parent_selection_type="tournament", crossover_type="uniform", mutation_num_genes=1,
        random_mutation_min_val=-0.3, random_mutation_max_val=0.3, random_seed=seed,
        suppress_warnings=True,
    )  # fmt: skip
    ga.run()
    return ga.population[np.argsort(-ga.last_generation_fitness)]


def run_repeat(train: DataSplit, validation: DataSplit, test: DataSplit, seed: int) -> list[Any]:
    population = run_ga(train, seed)
    hybrids = [train_lbfgs(train, seed, start) for start in population[: flood.STARTS]]
    hybrid = max(hybrids, key=lambda network: network.score(*validation))
    plain_network = train_lbfgs(train, seed)
    return [
        plain_network.predict(test.x),
        flood.forward(population[0], test.x),
        hybrid.predict(test.x),
    ]


if __name__ == "__main__":
    train, validation, test = flood.load_splits()
    jobs = (delayed(run_repeat)(train, validation, test, seed) for seed in range(flood.REPEATS))
    arms = zip(*Parallel(n_jobs=-1)(jobs), strict=True)
    flood.print_scores(train, test, dict(zip(("bp", "search", "ga_bp"), arms, strict=True)))
