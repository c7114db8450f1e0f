"""Datasets and optimization problems: a trainer's inputs, and the scoring of its result."""
