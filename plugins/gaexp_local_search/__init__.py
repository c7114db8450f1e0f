"""Local search after a global optimizer, and random search."""

from gaexp_local_search import polish, random_search

__all__ = ["polish", "random_search"]
