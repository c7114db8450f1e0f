"""Numba kernels that compile on first use."""
