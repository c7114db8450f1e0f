"""Migration and its topologies."""

import numpy as np
import pytest

import gaexp
from gaexp import Scores
from gaexp_ga import Archipelago, Topology, islands
from gaexp_ga.islands import migrate_individuals
from gaexp_ga.population import Offspring, merge_and_rank
from tests.plugins.ga.gene_strings import format_genes
from tests.plugins.search_helpers import run_trials, train_first_arm


def migrate_and_get_costs(topology, migrants):
    """Each individual has one gene, equal to its cost."""
    costs = np.array([[3.0, 1, 2], [13, 11, 12], [23, 21, 22]])
    before = [
        merge_and_rank(Offspring([row[:, None]], [], Scores(row, np.zeros(3)))) for row in costs
    ]
    model = Archipelago(3, 1, migrants, Topology.of(topology))
    after = migrate_individuals(before, model, np.random.default_rng(0))
    assert all((island.genes[0][:, 0] == island.scores.costs).all() for island in after)
    return [sorted(island.scores.costs) for island in after]


def test_topologies_return_expected_adjacency():
    assert format_genes(islands.ring(3).astype(int)) == "010001100"
    assert format_genes(islands.star(3).astype(int)) == "011100100"
    assert format_genes(islands.complete(3).astype(int)) == "011101110"
    links = islands.random(7, np.random.default_rng(0)).astype(int)
    assert (sum(np.linalg.matrix_power(links, hops) for hops in range(7)) == 1).all()


@pytest.mark.parametrize(
    ("topology", "migrants", "costs"),
    [
        (islands.ring, 1, [[1, 2, 21], [1, 11, 12], [11, 21, 22]]),
        (islands.ring, 0.01, [[1, 2, 21], [1, 11, 12], [11, 21, 22]]),
        (islands.ring, 0, [[1, 2, 3], [11, 12, 13], [21, 22, 23]]),
        (islands.complete, 2, [[1, 11, 12], [1, 2, 11], [1, 2, 21]]),
    ],
)
def test_migration_replaces_worst_with_best_immigrants(topology, migrants, costs):
    assert migrate_and_get_costs(topology, migrants) == costs


def test_islands_stay_isolated_without_migrants():
    spec = """problem p = sphere(1)
    trainer t = ga {
      population = 23, generations = 40, crossover = none, mutation = none, replacement = plus
      islands { number = 4, interval = 5, migrants = %d }
    }"""
    isolated, linked = train_first_arm(spec % 0), train_first_arm(spec % 1)
    assert [len(np.unique(run.result.candidates[0])) for run in (isolated, linked)] == [4, 1]
    assert isolated.state.evaluations == linked.state.evaluations == 23 * 41


def test_islands_call_plugin_topology_at_each_migration():
    counts = []

    @gaexp.component("topology")
    def downstream(count):
        """Each island sends to all later ones."""
        counts.append(count)
        return np.triu(np.ones((count, count), bool))

    trainer = "ga { generations = 10, islands { number = 5, interval = 3, topology = downstream } }"
    train_first_arm(f"problem p = sphere\ntrainer t = {trainer}", plugins=[downstream])
    assert counts == [5, 5, 5]


def test_island_results_are_independent_of_worker_count():
    spec = """repeats = 4
    problem p = rastrigin(10)
    trainer t = ga { generations = 1000, islands { topology = random } }"""
    parallel = gaexp.run(spec, workers=2).to_json()["trials"]
    assert [t["solution"] for t in parallel] == [t["solution"] for t in run_trials(spec)]
    assert len({trial["metrics"]["best"] for trial in parallel}) == 4
