"""Backpropagation: the trainer `backprop`, and its optimizers, which are of the kind `rule`.

A plugin adds an optimizer by returning a `LocalRule` or a `ProbingRule`.
"""

from gaexp_backprop import adaptive, second_order, sgd, trainer
from gaexp_backprop.optimizer import LocalRule, LossSurface, Point, ProbingRule, Rule, update_kernel

__all__ = [
    "LocalRule",
    "LossSurface",
    "Point",
    "ProbingRule",
    "Rule",
    "adaptive",
    "second_order",
    "sgd",
    "trainer",
    "update_kernel",
]
