"""Component declarations, plugin loading and the registry."""
