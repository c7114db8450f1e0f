"""Scalar math for vectorized float32 kernels. A call to the C library would stop vectorization."""

import math
from typing import Any

import numpy as np
from numpy import float32

import gaexp

ONE, ZERO, HALF = float32(1), float32(0), float32(0.5)
"""For kernels: the literal 1 or 1.0 would promote the arithmetic to float64, at half the speed."""
PADDING_MULTIPLE = 16
"""Buffers are padded to a multiple of this, so that loops over them have no scalar remainder."""

MAX_EXPONENT = float32(80)
LOG2_E, LOG_2 = float32(1 / math.log(2)), float32(math.log(2))
MANTISSA_BITS, EXPONENT_BIAS = 23, 127
SQRT_HALF_BITS = int(float32(math.sqrt(0.5)).view(np.int32))
ROUNDING_SHIFT = float32(1.5 * 2**MANTISSA_BITS + EXPONENT_BIAS)
"""Adding it rounds to an integer n, and leaves the biased exponent of 2^n in the low bits."""
# exp(r) = (EVEN + r^2 + ODD r) / (EVEN + r^2 - ODD r), to 4.4e-7 for |r| <= log(2) / 2.
EVEN, ODD = float32(12.0301143), float32(6.01501953)

formula = gaexp.kernel(inline=True, allocates=False)
"""Declares a scalar kernel, which is inlined into the loop that calls it."""


@formula
def pad_length(length: int) -> int:
    return (length + PADDING_MULTIPLE - 1) & -PADDING_MULTIPLE


@gaexp.kernel(inline=True, allocates=False, fast="fuse")
def compute_exp_ratio(x: Any, scale: Any) -> tuple[Any, Any]:
    """Return exp(scale x) = exp(r) / 2^n as (numerator, denominator); clipped at |scale x| = 80.

    A ratio needs fewer operations than a polynomial, and most callers divide anyway. No product is
    used twice, which would prevent a fused multiply-add. A constant `scale` is folded away.
    """
    if isinstance(x, np.float64):
        return math.exp(min(scale * x, 700.0)), 1.0
    limit, even, odd = MAX_EXPONENT / scale, EVEN / (scale * scale), ODD / scale
    x = max(min(x, limit), -limit)
    shifted = float32(ROUNDING_SHIFT - x * (LOG2_E * scale))
    r = x + (shifted - ROUNDING_SHIFT) * (LOG_2 / scale)
    power = np.int32(shifted.view(np.int32) << MANTISSA_BITS).view(float32)
    numerator = even + r * (r + odd)
    return numerator, power * (numerator - (odd + odd) * r)


@formula
def exp(x: Any) -> Any:
    numerator, denominator = compute_exp_ratio(x, ONE)
    return numerator / denominator


@gaexp.kernel(inline=True, allocates=False, fast="fuse")
def log(x: Any) -> Any:
    """log(x) = n log(2) + 2 atanh((m - 1) / (m + 1)) for x = 2^n m, positive and normal."""
    if isinstance(x, np.float64):
        return math.log(x)
    bits = float32(x).view(np.int32)
    n = np.int32(bits - SQRT_HALF_BITS) >> MANTISSA_BITS
    m = np.int32(bits - (n << MANTISSA_BITS)).view(float32)
    s = (m - ONE) / (m + ONE)
    q = s * s
    tail = float32(2 / 5) + q * (float32(2 / 7) + q * float32(2 / 9))
    series = float32(2) + q * (float32(2 / 3) + q * tail)
    return float32(np.int32(n)) * LOG_2 + s * series + (x - x)  # the last term propagates NaN
