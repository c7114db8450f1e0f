"""Binary and Gray encodings."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gaexp import Block
from gaexp_ga import encoding
from tests.plugins.ga.gene_strings import parse_genes

RANGE = Block("real", 1, -1, 2)


@pytest.mark.parametrize(("precision", "bits"), [(6, 22), (1e-6, 22), (0, 2), (1.0, 2), (0.9, 3)])
def test_binary_derives_bit_count_from_precision(precision, bits):
    assert encoding.binary(RANGE, precision=precision).genes.size == bits


@pytest.mark.parametrize(("genes", "value"), [("0000", -1), ("1011", 1.2), ("1111", 2)])
def test_binary_decodes_worked_example(genes, value):
    assert encoding.binary(RANGE, bits=4).decode(parse_genes(genes)).item() == pytest.approx(value)


def test_gray_decodes_worked_example():
    assert encoding.gray(RANGE, bits=4).decode(parse_genes("1110")).item() == pytest.approx(1.2)


def test_gray_encodes_adjacent_values_one_bit_apart():
    genes = encoding.gray(Block("integer", 1, 0, 255)).encode(np.arange(256)[:, None])
    assert set(np.abs(np.diff(genes, axis=0)).sum(axis=1)) == {1}


@given(st.integers(-99, 99), st.integers(1, 300), st.integers(1, 53), st.booleans())
def test_encoding_round_trips_every_integer(low, width, bits, is_gray):
    encode = encoding.gray if is_gray else encoding.binary
    code = encode(Block("integer", 1, low, low + width), bits=bits)
    values = np.arange(low, low + width + 1)[:, None]
    assert_array_equal(code.decode(code.encode(values)), values)


def test_binary_decodes_exact_bounds_at_max_bits():
    code = encoding.binary(Block("real", 2, 0.1, 0.7), bits=53)
    assert code.decode(parse_genes("0" * 53 + "1" * 53)).tolist() == [[0.1, 0.7]]
