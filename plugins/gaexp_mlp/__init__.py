"""Multilayer perceptrons. Only this package depends on the layout of their weight vector.

The exported names serve other plugins, and importing them compiles nothing. A trainer gets a
`learner.Perceptron` by calling its network; one with its own compiled loop also uses the modules
`passes` and `layers`. These three modules import Numba, so import them only when training starts.
"""

from gaexp_mlp.activations import Activation, Units, elementwise, scaling_by
from gaexp_mlp.architecture import Design, Init, design_in, matrices, perceptron
from gaexp_mlp.losses import Loss
from gaexp_mlp.network import mlp
from gaexp_mlp.vector_math import ONE, ZERO, exp, formula, log

__all__ = [
    "ONE",
    "ZERO",
    "Activation",
    "Design",
    "Init",
    "Loss",
    "Units",
    "design_in",
    "elementwise",
    "exp",
    "formula",
    "log",
    "matrices",
    "mlp",
    "perceptron",
    "scaling_by",
]
