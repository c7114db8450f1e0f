"""Encodings of variables as genes: real-valued, binary and Gray code."""

import math
from typing import Annotated

import numpy as np
from annotated_types import Ge, Gt, Le

import gaexp
from gaexp import Array, Block, Floats, Refusal
from gaexp_ga.operators import PERMUTATION_TYPES, VECTOR_TYPES, Code

DEFAULT_BITS = 20
MAX_BITS = 53  # the precision of a float64

type Bits = Annotated[
    Annotated[int, Ge(1), Le(MAX_BITS)] | None,
    f"Bits per value; by default {DEFAULT_BITS} for a real, and the minimum for an integer",
]
type Precision = Annotated[
    Annotated[int, Ge(0), Le(30)] | Annotated[float, Gt(0)] | None,
    "Instead of `bits`: the number of decimal places (3), or the maximum step size (0.001)",
]


@gaexp.component("encoding", accepts=(*VECTOR_TYPES, *PERMUTATION_TYPES))
def real(block: Block) -> Code:
    """Real-valued encoding: each value is one gene."""
    return Code(block)


@gaexp.component("encoding", accepts=VECTOR_TYPES)
def binary(block: Block, *, bits: Bits = None, precision: Precision = None) -> Code:
    """Each value is a bit string, most significant bit first, mapped linearly to its range."""
    return _build_code(block, _count_bits(block, bits, precision), is_gray=False)


@gaexp.component("encoding", accepts=VECTOR_TYPES)
def gray(block: Block, *, bits: Bits = None, precision: Precision = None) -> Code:
    """Like `binary`, but in Gray code, where adjacent values differ in one bit."""
    return _build_code(block, _count_bits(block, bits, precision), is_gray=True)


def _count_bits(block: Block, bits: int | None, precision: float | None) -> int:
    if bits is not None and precision is not None:
        message = "bits and precision are mutually exclusive"
        raise Refusal(message, "Remove one of them.", at="precision", code="conflicting-settings")
    width = block.high - block.low
    if block.type == "bits":
        return 1
    if block.type != "real":
        bit_count = max(int(width).bit_length(), bits or 1)  # every value must be representable
    elif precision is None:
        return bits or DEFAULT_BITS
    else:
        steps = width * 10**precision if isinstance(precision, int) else width / precision
        bit_count = max(1, math.ceil(round(min(steps, 2.0**MAX_BITS), 6)).bit_length())
    if bit_count > MAX_BITS:
        message = f"encoding {block.name} needs more than the maximum of {MAX_BITS} bits"
        hint = "Lower the precision, narrow the range or use encoding = real."
        raise Refusal(message, hint, at="precision", code="limit-exceeded")
    return bit_count


@gaexp.kernel
def _decode_levels(genes: Array, bits: int, is_gray: bool) -> Floats:
    """Return the integer that each group of `bits` genes encodes."""
    levels = np.empty((len(genes), genes.shape[1] // bits))
    for row in range(len(genes)):
        for column in range(levels.shape[1]):
            level = 0
            for bit in genes[row, column * bits : (column + 1) * bits]:
                level = 2 * level + bit
            if is_gray:
                for shift in (1, 2, 4, 8, 16, 32):  # prefix XOR
                    level ^= level >> shift
            levels[row, column] = level
    return levels


def _build_code(block: Block, bits: int, is_gray: bool) -> Code:
    width = block.high - block.low

    def decode(genes: Array) -> Floats:
        levels = _decode_levels(genes, bits, is_gray)
        if block.type == "real":
            fractions = levels / (2**bits - 1)
            values = block.low * (1 - fractions) + block.high * fractions  # exact at both bounds
        else:  # each integer gets a nearly equal number of levels
            values = block.low + np.floor(levels * ((width + 1) / 2**bits))
        return np.asarray(values.clip(block.low, block.high))

    def encode(values: Array) -> Array:
        offsets = values - block.low
        if block.type == "real":
            levels = np.rint(offsets / width * (2**bits - 1)).astype(np.int64)
        else:  # the middle one of the integer's levels
            levels = np.ceil((offsets + 0.5) * (2**bits / (width + 1)) - 0.5).astype(np.int64)
        levels ^= levels >> 1 if is_gray else 0
        return np.asarray(levels[:, :, None] >> np.arange(bits)[::-1] & 1).reshape(len(values), -1)

    return Code(Block("bits", block.size * bits, 0, 1, block.name), decode, encode)
