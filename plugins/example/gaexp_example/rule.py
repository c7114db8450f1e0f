"""An optimizer for backprop: a kernel that runs inside the compiled training loop."""

from typing import Annotated

from annotated_types import Ge, Gt, Lt

import gaexp
from gaexp import Floats
from gaexp_backprop import LocalRule, update_kernel


@update_kernel
def _update_weights(
    weights: Floats, gradient: Floats, error: float, step: int, memory: Floats, settings: Floats
) -> None:
    learning_rate, momentum, velocity = settings[0], settings[1], memory[0]
    for i in range(len(weights)):
        velocity[i] = momentum * velocity[i] - learning_rate * gradient[i]
        weights[i] += momentum * velocity[i] - learning_rate * gradient[i]


@gaexp.component("rule")
def nesterov(
    safe_rate: float,
    *,
    rate: Annotated[float | None, Gt(0), "The learning rate; by default a stable one"] = None,
    momentum: Annotated[float, Ge(0), Lt(1), "The decay factor of the velocity"] = 0.9,
) -> LocalRule:
    """Nesterov momentum, which evaluates the gradient at the look-ahead position."""
    return LocalRule(_update_weights, settings=[rate or safe_rate, momentum], memory=[0])
