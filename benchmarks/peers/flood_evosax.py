"""specs/flood.gax as a script with evosax and optax: one compiled program for all repeats."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from evosax.algorithms import SimpleGA

from benchmarks.peers import flood
from benchmarks.peers.flood import DataSplit


def compute_mse(weights: Any, rows: DataSplit) -> Any:
    return jnp.mean((flood.forward(weights, rows.x, jnp.tanh) - rows.y) ** 2, axis=-1)


def train_rprop(start: Any, train: DataSplit, validation: DataSplit) -> Any:
    """The weights of the epoch that was best on the validation rows."""
    optimizer = optax.rprop(0.1)

    def run_epoch(state: Any, _: Any) -> Any:
        weights, optimizer_state = state
        updates, optimizer_state = optimizer.update(
            jax.grad(compute_mse)(weights, train), optimizer_state
        )
        return (weights + updates, optimizer_state), (weights, compute_mse(weights, validation))

    _, (weights, errors) = jax.lax.scan(
        run_epoch, (start, optimizer.init(start)), length=flood.EPOCHS
    )
    return weights[errors.argmin()]


def run_ga(key: Any, train: DataSplit) -> Any:
    """The last population, best first."""
    initial_population = jax.random.uniform(
        key, (flood.POPULATION, flood.WEIGHTS), minval=-1, maxval=1
    )
    ga = SimpleGA(
        flood.POPULATION, initial_population[0], std_schedule=optax.constant_schedule(0.02)
    )
    parameters = ga.default_params.replace(crossover_rate=0.5)

    def run_generation(state: Any, key: Any) -> Any:
        population, state = ga.ask(key, state, parameters)
        return ga.tell(key, population, compute_mse(population, train), state, parameters)[0], None

    state = ga.init(key, initial_population, compute_mse(initial_population, train), parameters)
    state = jax.lax.scan(run_generation, state, jax.random.split(key, flood.GENERATIONS))[0]
    return state.population[state.fitness.argsort()]


def run_repeat(key: Any, train: DataSplit, validation: DataSplit, test: DataSplit) -> Any:
    population = run_ga(key, train)
    random_start = jax.random.uniform(key, (1, flood.WEIGHTS), minval=-0.6, maxval=0.6)
    starts = jnp.concatenate([random_start, population[: flood.STARTS]])
    trained = jax.lax.map(lambda start: train_rprop(start, train, validation), starts)
    hybrid = trained[1 + compute_mse(trained[1:], validation).argmin()]
    return flood.forward(jnp.stack([trained[0], population[0], hybrid]), test.x, jnp.tanh)


if __name__ == "__main__":
    rows = flood.load_splits()
    keys = jax.random.split(jax.random.key(1), flood.REPEATS)
    arms = jax.jit(lambda rows: jax.lax.map(lambda key: run_repeat(key, *rows), keys))(rows)
    names = ("bp", "search", "ga_bp")
    flood.print_scores(rows[0], rows[2], dict(zip(names, arms.swapaxes(0, 1), strict=True)))
