"""Measure a point against all the entries of a tree node at once.

numba's own vectoriser keeps sixteen running sums in memory, which makes a descent several times slower.
So this one loop is spelled out in vectors, which LLVM then fits to the processor at hand.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from idestream_core.arrays import Singles

LANES = 16  # entries in a node: two AVX registers
STRIDE = 4  # features per turn of the loop, each with its own sum; rows are padded to a multiple
VACANT = 1e18  # the coordinates of an unused lane: never the nearest

_INT = ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_INT, LANES)


def _emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    block, point, present = (
        context.make_array(kind)(context, builder, value)
        for kind, value in zip(signature.args, arguments, strict=True)
    )

    def in_every_lane(array: Any, index: Any) -> Any:
        first = builder.insert_element(_FLOATS(None), builder.load(builder.gep(array.data, [index])), _INT(0))
        return builder.shuffle_vector(first, first, _INTS(None))

    fused = {"flags": ["contract"]}
    rows, index = builder.bitcast(block.data, _FLOATS.as_pointer()), point.nitems.type
    sums = [cgutils.alloca_once_value(builder, _FLOATS(None)) for _ in range(STRIDE)]
    with cgutils.for_range_slice(builder, index(0), point.nitems, index(STRIDE)) as (start, _):
        for offset, total in enumerate(sums):
            j = builder.add(start, index(offset))
            row = builder.load(builder.gep(rows, [j]), align=4)
            gap = builder.fsub(
                builder.fmul(row, in_every_lane(present, j), **fused), in_every_lane(point, j), **fused
            )
            builder.store(builder.fadd(builder.load(total), builder.fmul(gap, gap, **fused), **fused), total)
    a, b, c, d = (builder.load(total) for total in sums)
    squares = builder.fadd(builder.fadd(a, b), builder.fadd(c, d))

    # Floats that are not negative sort like their bits. With the lane in the last four, a minimum has both.
    bits = builder.and_(builder.bitcast(squares, _INTS), _INTS([-LANES] * LANES))
    minimum = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(_INT, [_INTS]), f"llvm.vector.reduce.smin.v{LANES}i32"
    )
    least = builder.call(minimum, [builder.or_(bits, _INTS(list(range(LANES))))])
    lane = builder.zext(builder.and_(least, _INT(LANES - 1)), ir.IntType(64))
    square = builder.bitcast(builder.and_(least, _INT(-LANES)), ir.FloatType())
    return context.make_tuple(builder, signature.return_type, [lane, square])


def _nearest_lane(_: Any, block: Any, point: Any, present: Any) -> Any:
    """(lane, squared distance) of the column of `block`, a C-ordered feature x lane, nearest to `point`.

    `present` is 1 for the features that count. For the others both it and `point` are 0.
    """
    return types.Tuple([types.int64, types.float32])(block, point, present), _emit


nearest_lane = cast(Callable[[Singles, Singles, Singles], tuple[int, float]], intrinsic(_nearest_lane))
