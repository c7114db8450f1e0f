"""The example specs and their data."""
