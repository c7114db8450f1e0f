"""Hyperparameter tuning and feature selection for any trainer."""

from gaexp_tuning import search_space, trainer

__all__ = ["search_space", "trainer"]
