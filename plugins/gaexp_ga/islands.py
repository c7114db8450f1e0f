"""The island model: its settings, migration topologies and migration."""

from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

import gaexp
from gaexp import Amount, Booleans
from gaexp_ga.operators import Archipelago, Islands, Topology, validate_shape
from gaexp_ga.population import Population, merge_and_rank

type IslandCount = Annotated[int, Ge(1), Le(1000)]


@gaexp.component("islands", default=True)
def islands(
    *,
    number: Annotated[IslandCount, "The number of islands, which divide the population"] = 4,
    interval: Annotated[int, Ge(1), "The number of generations between migrations"] = 20,
    migrants: Annotated[Amount, "The count or fraction of an island's best that migrate"] = 1,
    topology: Annotated[Topology, "The migration topology"] = gaexp.gax("ring"),
) -> Archipelago:
    """Subpopulations evolve separately, and periodically exchange their best individuals."""
    return Archipelago(number, interval, migrants, topology)


@gaexp.component("topology")
def ring(count: int) -> Booleans:
    """Each island sends migrants to the next."""
    return np.roll(np.eye(count, dtype=bool), 1, axis=1)


@gaexp.component("topology")
def star(count: int) -> Booleans:
    """The first island exchanges migrants with each of the others."""
    is_hub = np.arange(count) == 0
    return np.asarray(is_hub[:, None] != is_hub)


@gaexp.component("topology")
def complete(count: int) -> Booleans:
    """Each island sends migrants to all others."""
    return ~np.eye(count, dtype=bool)


@gaexp.component("topology")
def random(count: int, rng: np.random.Generator) -> Booleans:
    """A ring whose order is resampled at each migration."""
    order = rng.permutation(count)
    return ring(count)[np.ix_(order, order)]


def resolve_island_model(setting: int | Islands | None) -> Archipelago | None:
    """Resolve the GA's `islands` setting. Return None for a single population."""
    if isinstance(setting, int):
        setting = Islands.of(islands, number=setting, topology=Topology.of(ring))
    model = setting() if setting else None
    return model if model and model.number > 1 else None


def count_migrants(model: Archipelago, island_size: int) -> int:
    """Resolve `model.migrants`. A positive fraction gives at least 1."""
    return max(gaexp.count_of(model.migrants, island_size), int(model.migrants > 0))


def migrate_individuals(
    populations: list[Population], model: Archipelago, rng: np.random.Generator
) -> list[Population]:
    """Migrate synchronously: each island's best immigrants replace its worst individuals."""
    if not (count := count_migrants(model, len(populations[-1]))):
        return populations
    adjacency = model.topology(count=len(populations), rng=rng)
    adjacency = validate_shape(model.topology, adjacency, (len(populations),) * 2)
    emigrants, result = [island.select_best(count) for island in populations], []
    for target, island in enumerate(populations):
        sources = np.flatnonzero(adjacency[:, target])
        if arrivals := [emigrants[source] for source in sources if source != target]:
            immigrants = merge_and_rank(*arrivals).select_best(count)
            island = merge_and_rank(island.select_best(len(island) - count), immigrants)
        result.append(island)
    return result
