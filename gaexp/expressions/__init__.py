"""Formulas: their nodes, operators and evaluation scope."""
