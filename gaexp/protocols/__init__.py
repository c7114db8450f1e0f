"""The interfaces between the core and plugins. The core's kinds register like any plugin's."""

from gaexp.expressions.nodes import Function
from gaexp.protocols import data, outputs, search, sources, training

__all__ = ["Function", "data", "outputs", "search", "sources", "training"]
