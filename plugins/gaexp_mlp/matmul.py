"""Register-blocked matrix multiplication, with micro-kernels in LLVM's portable vector operations.

A network's matrices are too small to amortize a BLAS call, and the compiler does not block a plain
loop over registers. A matrix is `(flat array, offset, row stride)`, plus the column stride if that
is not 1. In c = a b, `c` has the shape (m, n), and `depth` is the inner dimension.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

import gaexp

type Matrix = tuple[Any, ...]

_HAS_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]  # 32 registers
LANES, VECTORS_PER_ROW = (16, 4) if _HAS_AVX512 else (8, 2)
"""The float32 values in a vector, and the vectors in one row of a block."""
BLOCK_HEIGHT, BLOCK_WIDTH = 6, LANES * VECTORS_PER_ROW
"""The maximum shape of a block. The registers that it leaves free hold the operands."""
DOT_BLOCK_HEIGHT = LANES // VECTORS_PER_ROW
"""The maximum height of a block of dot products, whose results then fill one vector."""

INT64, INT32 = ir.IntType(64), ir.IntType(32)


class _SimdEmitter:
    """Emits LLVM operations on vectors of `width` elements."""

    def __init__(self, context: Any, builder: Any, array_type: Any, width: int) -> None:
        self.context, self.builder = context, builder
        self.array_type, self.width = array_type, width
        self.type = ir.VectorType(context.get_value_type(array_type.dtype), width)
        self.suffix = f"v{width}f{array_type.dtype.bitwidth}"
        self.zero = ir.Constant(self.type, None)

    def build_indexer(self, matrix_type: Any, matrix: Any) -> Callable[[Any, Any], Any]:
        """Return a function from (row, column) to a pointer to that element of `matrix`."""
        builder = self.builder
        array, start, *strides = cgutils.unpack_tuple(builder, matrix)
        data = self.context.make_array(matrix_type[0])(self.context, builder, array).data
        row_stride, column_stride = [*strides, INT64(1)][:2]

        def get_pointer(row: Any, column: Any) -> Any:
            offset = builder.add(builder.mul(row, row_stride), builder.mul(column, column_stride))
            return builder.gep(data, [builder.add(start, offset)])

        return get_pointer

    def fill_lanes(self, scalar: Any) -> Any:
        zeros = ir.Constant(ir.VectorType(scalar.type, self.width), None)
        vector = self.builder.insert_element(zeros, scalar, INT32(0))
        return self.shuffle_lanes(vector, zeros, [0] * self.width)

    def shuffle_lanes(self, left: Any, right: Any, lanes: list[int]) -> Any:
        indices = ir.Constant(ir.VectorType(INT32, len(lanes)), lanes)
        return self.builder.shuffle_vector(left, right, indices)

    def build_mask(self, count: Any) -> Any:
        """Return the mask of the first `count` lanes, computed from an integer.

        A vector comparison would queue behind the arithmetic, and a load that overtakes a masked
        store flushes the processor's pipeline.
        """
        builder, width = self.builder, INT64(self.width)
        count = builder.select(builder.icmp_signed("<", count, width), count, width)
        bits = builder.sub(builder.shl(INT64(1), count), INT64(1))
        mask_type = ir.VectorType(ir.IntType(1), self.width)
        return builder.bitcast(builder.trunc(bits, ir.IntType(self.width)), mask_type)

    def load(self, pointer: Any, mask: Any = None) -> Any:
        pointer = self.builder.bitcast(pointer, self.type.as_pointer())
        if mask is None:
            return self.builder.load(pointer, align=4)
        return self._call_llvm("masked.load", ".p0", self.type, pointer, INT32(4), mask, self.zero)

    def store(self, vector: Any, pointer: Any, mask: Any = None) -> None:
        pointer = self.builder.bitcast(pointer, self.type.as_pointer())
        if mask is None:
            self.builder.store(vector, pointer, align=4)
        else:
            self._call_llvm("masked.store", ".p0", ir.VoidType(), vector, pointer, INT32(4), mask)

    def allocate_accumulator(self) -> Any:
        return cgutils.alloca_once_value(self.builder, self.zero)

    def add_product(self, accumulator: Any, a: Any, b: Any) -> None:
        total = self._call_llvm("fmuladd", "", self.type, a, b, self.builder.load(accumulator))
        self.builder.store(total, accumulator)

    def sum_lanes(self, vectors: list[Any]) -> Any:
        """Return a vector whose lane i is the horizontal sum of `vectors[i]`, added pairwise."""
        evens, odds = (list(range(start, 2 * self.width, 2)) for start in (0, 1))
        for _ in range(self.width.bit_length() - 1):
            vectors = [
                self.builder.fadd(self.shuffle_lanes(*pair, evens), self.shuffle_lanes(*pair, odds))
                for pair in zip(vectors[::2], [*vectors[1::2], self.zero], strict=False)
            ]
        return vectors[0]

    def _call_llvm(self, name: str, pointer_suffix: str, return_type: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(return_type, [argument.type for argument in arguments])
        name = f"llvm.{name}.{self.suffix}{pointer_suffix}"
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, arguments)


def _build_intrinsic(max_height: int, width: int, emit_block: Callable[..., None]) -> Any:
    """Build an intrinsic (a, b, c, (height, row, column, n, depth)), unrolled for each height."""

    def resolve_types(typing_context: Any, a: Any, b: Any, c: Any, extent: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            simd = _SimdEmitter(context, builder, c[0], width)
            indexers = list(map(simd.build_indexer, signature.args[:3], values[:3], strict=True))
            height, row, *remaining = cgutils.unpack_tuple(builder, values[3])
            for count in range(1, max_height + 1):
                with builder.if_then(builder.icmp_signed("==", height, INT64(count))):
                    rows = [builder.add(row, INT64(i)) for i in range(count)]
                    emit_block(simd, builder, *indexers, rows, *remaining)
            return context.get_dummy_value()

        matrix_types = [types.Tuple([m[0], *[types.int64] * (len(m) - 1)]) for m in (a, b, c)]
        return types.none(*matrix_types, types.UniTuple(types.int64, len(extent))), generate_code

    return intrinsic(resolve_types)


def _build_matmul_block(width: int, is_masked: bool = False) -> Any:
    """c[i, j] = sum over k of a[i, k] b[k, j], for `width` columns; if `is_masked`, up to `n`."""

    def emit_block(simd: _SimdEmitter, builder: Any, a: Any, b: Any, c: Any, *extent: Any) -> None:
        rows, column, n, depth = extent
        mask = simd.build_mask(builder.sub(n, column)) if is_masked else None
        accumulators = [simd.allocate_accumulator() for _ in rows]
        with cgutils.for_range(builder, depth) as loop:
            b_row = simd.load(b(loop.index, column), mask)
            for i, total in zip(rows, accumulators, strict=True):
                simd.add_product(total, simd.fill_lanes(builder.load(a(i, loop.index))), b_row)
        for i, total in zip(rows, accumulators, strict=True):
            simd.store(builder.load(total), c(i, column), mask)

    return _build_intrinsic(BLOCK_HEIGHT, width, emit_block)


def _build_dot_block(max_height: int, width: int, accumulates: bool = False) -> Any:
    """c[i, j] = sum over k of a[i, k] b[j, k], for `width` columns or up to `n`.

    If it `accumulates`, it adds to `c`, and `depth` must be a multiple of `LANES`. Otherwise it
    takes one row, and writes a full vector to `c`.
    """

    def emit_block(simd: _SimdEmitter, builder: Any, a: Any, b: Any, c: Any, *extent: Any) -> None:
        rows, column, n, depth = extent
        last = builder.sub(n, INT64(1))
        unclamped = [builder.add(column, INT64(j)) for j in range(width)]
        columns = [builder.select(builder.icmp_signed("<", j, last), j, last) for j in unclamped]
        accumulators = [[simd.allocate_accumulator() for _ in columns] for _ in rows]
        with cgutils.for_range_slice(builder, INT64(0), depth, INT64(LANES)) as (k, _):
            mask = None if accumulates else simd.build_mask(builder.sub(depth, k))
            b_vectors = [simd.load(b(j, k), mask) for j in columns]
            for i, totals in zip(rows, accumulators, strict=True):
                a_vector = simd.load(a(i, k), mask)
                for b_vector, total in zip(b_vectors, totals, strict=True):
                    simd.add_product(total, a_vector, b_vector)
        products = simd.sum_lanes([*map(builder.load, totals) for totals in accumulators])
        if not accumulates:  # an unmasked store allows store-to-load forwarding
            simd.store(products, c(rows[0], column))
            return
        narrow = _SimdEmitter(simd.context, builder, simd.array_type, width)
        mask = narrow.build_mask(builder.sub(n, column))
        for index, i in enumerate(rows):
            row = simd.shuffle_lanes(products, products, [index * width + j for j in range(width)])
            narrow.store(builder.fadd(row, narrow.load(c(i, column), mask)), c(i, column), mask)

    return _build_intrinsic(max_height, LANES, emit_block)


_multiply_block = _build_matmul_block(BLOCK_WIDTH)
_multiply_masked_block = _build_matmul_block(LANES, is_masked=True)
_add_dot_block = _build_dot_block(DOT_BLOCK_HEIGHT, VECTORS_PER_ROW, accumulates=True)
_write_narrow_dot_block, _write_wide_dot_block = _build_dot_block(1, 4), _build_dot_block(1, LANES)


@gaexp.kernel(inline=True, allocates=False)
def _choose_height(remaining: int, max_height: int) -> int:
    """Split the rows of the last two blocks evenly, since a short block underuses the processor."""
    return remaining if remaining <= max_height else min(max_height, (remaining + 1) >> 1)


@gaexp.kernel(inline=True, allocates=False)
def multiply_narrow(
    a: Matrix, b: Matrix, c: Matrix, m: int, start: int, n: int, depth: int
) -> None:
    """Compute c = a b from the column `start` on, one masked vector at a time."""
    for column in range(start, n, LANES):
        row = 0
        while row < m:
            height = _choose_height(m - row, BLOCK_HEIGHT)
            _multiply_masked_block(a, b, c, (height, row, column, n, depth))
            row += height


@gaexp.kernel(allocates=False)
def multiply(a: Matrix, b: Matrix, c: Matrix, m: int, n: int, depth: int) -> None:
    """Compute c = a b."""
    for column in range(0, n - BLOCK_WIDTH + 1, BLOCK_WIDTH):
        row = 0
        while row < m:
            height = _choose_height(m - row, BLOCK_HEIGHT)
            _multiply_block(a, b, c, (height, row, column, n, depth))
            row += height
    multiply_narrow(a, b, c, m, n - n % BLOCK_WIDTH, n, depth)


@gaexp.kernel(allocates=False)
def add_dot_products(a: Matrix, b: Matrix, c: Matrix, m: int, n: int, depth: int) -> None:
    """Compute c += a b', where `depth` is a multiple of `LANES`."""
    for column in range(0, n, VECTORS_PER_ROW):
        row = 0
        while row < m:
            height = _choose_height(m - row, DOT_BLOCK_HEIGHT)
            _add_dot_block(a, b, c, (height, row, column, n, depth))
            row += height


@gaexp.kernel(inline=True, allocates=False)
def compute_dot_products(a: Matrix, b: Matrix, c: Matrix, n: int, depth: int) -> None:
    """Compute c = a b', where `a` and `c` have one row."""
    for column in range(0, n, LANES):
        if n - column > 4:
            _write_wide_dot_block(a, b, c, (1, 0, column, n, depth))
        else:
            _write_narrow_dot_block(a, b, c, (1, 0, column, n, depth))
