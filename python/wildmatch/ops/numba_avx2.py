"""The products of csrc/matching/nearest_avx2.cpp, for machines that have no C++ compiler.

numba never finds the instruction that multiplies bytes by itself, so its loop is given to LLVM.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

ROWS = 6  # 12 sums, 2 query vectors, a broadcast and a product: 16 registers.
_LANES, _VECTORS = 16, 2
_WIDTH = _LANES * _VECTORS


def is_available() -> bool:
    """To the processor that numba compiles for, which the user may have chosen."""
    *_, features = cpu_target.target_context.codegen().magic_tuple()
    return "+avx2" in features.split(",")


def panels_of(query: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `Panels` in nearest_kernel.h: its values and its offsets."""
    padded = np.pad(query, ((0, -len(query) % _WIDTH), (0, 0)))
    values = padded.reshape(-1, _WIDTH, query.shape[1] // 2, 2).swapaxes(1, 2).copy()
    return values, (-128 * padded.sum(axis=1)).astype(np.int16)


@intrinsic
def _multiply_panel(
    _: Any, pairs: Any, panel: Any, offsets: Any, tile: Any, steps: Any, stride: Any
) -> Any:
    """The first four are addresses, and `stride` is the bytes in a row of the tile."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        pairs, panel, offsets, tile, steps, stride = arguments
        octets, words, doubles = (ir.VectorType(ir.IntType(n), 256 // n) for n in (8, 16, 32))
        products = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(words, [octets] * 2), "llvm.x86.avx2.pmadd.ub.sw"
        )

        def at(kind: Any, address: Any, offset: int) -> Any:
            return builder.inttoptr(builder.add(address, address.type(offset)), kind.as_pointer())

        def load(kind: Any, address: Any, offset: int) -> Any:
            return builder.load(at(kind, address, offset), align=1)

        first = [load(words, offsets, 32 * vector) for vector in range(_VECTORS)]
        sums = [[cgutils.alloca_once_value(builder, one) for one in first] for _ in range(ROWS)]
        with cgutils.for_range(builder, steps) as step:
            of_query, of_gallery = (
                builder.add(address, builder.mul(step.index, steps.type(size)))
                for address, size in ((panel, 2 * _WIDTH), (pairs, 4 * ROWS))
            )
            query = [load(octets, of_query, 32 * vector) for vector in range(_VECTORS)]
            for row, of_row in enumerate(sums):
                pair = load(doubles.element, of_gallery, 4 * row)
                lone = builder.insert_element(doubles(None), pair, doubles.element(0))
                gallery = builder.bitcast(builder.shuffle_vector(lone, lone, doubles(None)), octets)
                for total, values in zip(of_row, query, strict=True):
                    product = builder.call(products, [gallery, values])
                    builder.store(builder.add(builder.load(total), product), total)
        for of_row in sums:
            for vector, total in enumerate(of_row):
                builder.store(builder.load(total), at(words, tile, 32 * vector), align=1)
            tile = builder.add(tile, stride)
        return context.get_dummy_value()

    return types.void(*[types.intp] * 6), generate


@njit(nogil=True, cache=True)
def multiply(
    rows: np.ndarray, panels: np.ndarray, offsets: np.ndarray, pairs: np.ndarray, tile: np.ndarray
) -> None:
    """Fill `tile` with the similarities of up to ROWS descriptors. `pairs` is room to work in."""
    for row in range(len(rows)):
        unsigned = rows[row].view(np.uint16)
        for step in range(len(unsigned)):
            pairs[step, row] = (unsigned[step] ^ 0x8080) * 0x10001
    for panel in range(len(panels)):
        _multiply_panel(
            pairs.ctypes.data,
            panels.ctypes.data + panel * panels.strides[0],
            offsets.ctypes.data + panel * 2 * _WIDTH,
            tile.ctypes.data + panel * 2 * _WIDTH,
            len(pairs),
            tile.strides[0],
        )
