"""Genes as strings of digits, for worked examples."""

import numpy as np


def parse_genes(digits):
    return np.array([[int(digit) for digit in digits]])


def format_genes(genes):
    return "".join(map(str, np.ravel(genes)))
