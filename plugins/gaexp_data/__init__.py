"""Datasets: their settings, sources, splits and time-series functions."""

from gaexp_data import dataset, sources, splits, time_series

__all__ = ["dataset", "sources", "splits", "time_series"]
