"""An example plugin. gaexp discovers the components in the modules that are imported here."""

from gaexp_example import crossover, metric, rule, trainer

__all__ = ["crossover", "metric", "rule", "trainer"]
