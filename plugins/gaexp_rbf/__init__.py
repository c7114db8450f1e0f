"""Radial basis function networks, with centers on a regular grid or on the training rows."""

from gaexp_rbf import hdh, knn, scattered, text_format
from gaexp_rbf.grid import GridFit, GridMethod
from gaexp_rbf.scattered import ScatteredFit
from gaexp_rbf.text_format import read_network

__all__ = [
    "GridFit",
    "GridMethod",
    "ScatteredFit",
    "hdh",
    "knn",
    "read_network",
    "scattered",
    "text_format",
]
