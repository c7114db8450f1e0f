"""The population size: its validation, and its default for a budget."""

import math
from typing import Literal

from gaexp import Refusal
from gaexp_ga.islands import count_migrants
from gaexp_ga.operators import Archipelago, Replacement
from gaexp_ga.replacement import count_offspring

MAX_AUTO_POPULATION = 100
MIN_AUTO_ISLAND_SIZE = 4


def find_population_error(
    population: int, island_model: Archipelago | None, replacement: Replacement | Literal["auto"]
) -> Refusal | None:
    island_count = island_model.number if island_model else 1
    size = population // island_count
    if size < 2:
        message = f"population = {population} is too small for {island_count} islands"
        hint = "The population is divided among the islands, and each needs at least 2 individuals."
        return Refusal(message, hint, at="islands", code="conflicting-settings")
    if island_model and count_migrants(island_model, size) >= size:
        message = f"migrants would replace all {size} individuals of an island"
        hint = "Lower migrants, or raise population, which is divided among the islands."
        return Refusal(message, hint, at="islands", code="conflicting-settings")
    if replacement != "auto" and not 1 <= (count := count_offspring(replacement, size)) <= size:
        message = f"{replacement} creates {max(0, count)} offspring per step, expected 1 to {size}"
        hint = "Lower the replacement's count, or raise population."
        return Refusal(message, hint, at="replacement", code="conflicting-settings")
    return None


def select_population_size(
    evaluations: int | None,
    generations: int | None,
    island_model: Archipelago | None,
    replacement: Replacement,
) -> int:
    """Return the square root of `evaluations`, which gives as many generations as individuals.

    It is raised until `generations` use the budget, and the islands and replacement are valid.
    """
    if evaluations is None:
        return MAX_AUTO_POPULATION
    minimum = max(
        math.isqrt(evaluations),
        0 if generations is None else evaluations // (generations + 1),
        MIN_AUTO_ISLAND_SIZE * (island_model.number if island_model else 1),
    )
    sizes = range(minimum, MAX_AUTO_POPULATION)
    valid_sizes = (n for n in sizes if not find_population_error(n, island_model, replacement))
    return next(valid_sizes, MAX_AUTO_POPULATION)
