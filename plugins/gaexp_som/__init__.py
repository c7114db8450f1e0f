"""Kohonen's self-organizing maps (SOMs), and counterpropagation. BMU means best matching unit."""

from gaexp_som import figures
from gaexp_som.counterpropagation import OutputLayer
from gaexp_som.model import get_codebook
from gaexp_som.trainer import MapInitializer
from gaexp_som.training import Neighbourhood

__all__ = ["MapInitializer", "Neighbourhood", "OutputLayer", "figures", "get_codebook"]
