"""Optimization problems: user-defined ones, benchmarks, and the metrics of a solution."""

from gaexp_problems import benchmarks, custom, metrics, tsp

__all__ = ["benchmarks", "custom", "metrics", "tsp"]
