"""Eight floats as one value, for kernels whose loops are too short for numba to vectorise.

A `Pack` has the arithmetic of a float, and mixes with floats. A comparison gives 1.0 or 0.0 in each place.
A wide pack has sixteen, in single precision. LLVM fits the packs to the processor at hand. They exist in
compiled code only.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Pack = Any
WIDTH, WIDE = 8, 16

_INT = ir.IntType(32)
_FUSED = ["contract"]


class _PackType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, width: int = WIDTH) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Pack({dtype}, {width})")


_WIDE_PACK = _PackType(types.float32, WIDE)


@register_model(_PackType)
class _PackModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _PackType) -> None:
        item = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(item, kind.width))


def _ints(values: Sequence[int]) -> Any:
    return ir.VectorType(_INT, len(values))(list(values))


def _repeated(builder: Any, value: Any, width: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, width)(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, width)(None))


def _filled(like: Any, value: float) -> Any:
    return like.type([value] * like.type.count)


def _llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments)


def _suffix(pack: Any) -> str:
    return f"v{pack.count}{pack.element.intrinsic_name}"


def _elementwise(function: Any, arity: int, emit: Callable[..., Any]) -> None:
    """Teach numba a function of packs. `emit` gets the builder, and every argument as a pack."""

    def result(*kinds: Any) -> Any:
        return next((kind for kind in kinds if isinstance(kind, _PackType)), None)

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pack = signature.return_type
        packs = [
            value
            if kind == pack
            else _repeated(builder, context.cast(builder, value, kind, pack.dtype), pack.width)
            for value, kind in zip(arguments, signature.args, strict=True)
        ]
        return emit(builder, *packs)

    typers = {1: lambda a: result(a), 2: lambda a, b: result(a, b), 3: lambda a, b, c: result(a, b, c)}
    type_callable(function)(lambda _: typers[arity])
    lower_builtin(function, _PackType, *[types.Any] * (arity - 1))(lower)
    if arity == 2:
        lower_builtin(function, types.Number, _PackType)(lower)


def where(condition: Pack, yes: Pack, no: Pack) -> Pack: ...
def smaller(a: Pack, b: Pack) -> Pack:
    """`b`, if either is NaN."""


def larger(a: Pack, b: Pack) -> Pack:
    """`b`, if either is NaN."""


def root(a: Pack) -> Pack:
    """The square root."""


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=_FUSED)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(
        builder.fcmp_ordered(symbol, a, b), _filled(a, 1.0), _filled(a, 0.0)
    )


def _choice(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, a, b), a, b)


def _is_set(builder: Any, pack: Any) -> Any:
    return builder.fcmp_ordered("!=", pack, _filled(pack, 0.0))


for _function, _emit in {
    operator.add: _arithmetic("fadd"),
    operator.iadd: _arithmetic("fadd"),
    operator.sub: _arithmetic("fsub"),
    operator.isub: _arithmetic("fsub"),
    operator.mul: _arithmetic("fmul"),
    operator.truediv: _arithmetic("fdiv"),
    operator.lt: _comparison("<"),
    operator.gt: _comparison(">"),
    operator.ne: _comparison("!="),
    smaller: _choice("<"),
    larger: _choice(">"),
}.items():
    _elementwise(_function, 2, _emit)
_elementwise(abs, 1, lambda builder, a: _llvm(builder, f"fabs.{_suffix(a.type)}", a.type, a))
_elementwise(root, 1, lambda builder, a: _llvm(builder, f"sqrt.{_suffix(a.type)}", a.type, a))
_elementwise(where, 3, lambda builder, condition, a, b: builder.select(_is_set(builder, condition), a, b))


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, is_used: bool = True) -> Any:
    """To the item of the first argument that the second, a tuple, names."""
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, arguments[0])
    given = zip(cgutils.unpack_tuple(builder, arguments[1]), signature.args[1], strict=True)
    index = [context.cast(builder, value, its_type, types.intp) for value, its_type in given]
    return cgutils.get_item_pointer(
        context, builder, kind, array, index, boundscheck=is_used and context.enable_boundscheck
    )


def _emit_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pointer = context.get_value_type(signature.return_type).as_pointer()
    return builder.load(builder.bitcast(_pointer(context, builder, signature, arguments), pointer), align=4)


def _load(_: Any, array: Any, index: Any) -> Any:
    """The item of a C-ordered array at a tuple of indices, and the seven after it."""
    return _PackType(array.dtype)(array, index), _emit_load


def _load_wide(_: Any, array: Any, index: Any) -> Any:
    return _PackType(array.dtype, WIDE)(array, index), _emit_load


def _load_first(_: Any, array: Any, index: Any, count: Any) -> Any:
    """As `load`, but it reads at most `count` items. The others are 0."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pack = context.get_value_type(result)
        pointer = builder.bitcast(_pointer(context, builder, signature, arguments), pack.as_pointer())
        wanted = _repeated(builder, builder.trunc(arguments[2], _INT), WIDTH)
        mask = builder.icmp_signed("<", _ints(range(WIDTH)), wanted)
        return _llvm(builder, f"masked.load.{_suffix(pack)}.p0", pack, pointer, _INT(4), mask, pack(None))

    result = _PackType(array.dtype)
    return result(array, index, types.int64), emit


def _load_column(_: Any, array: Any, index: Any, last: Any) -> Any:
    """The item of a matrix at (row, column), and the seven below it. Row `last` stands for any later."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pack, (matrix, place, end) = context.get_value_type(signature.return_type)(None), arguments
        for lane in range(WIDTH):
            row = builder.add(builder.extract_value(place, 0), end.type(lane))
            row = builder.select(builder.icmp_signed("<", row, end), row, end)
            item = _pointer(context, builder, signature, (matrix, builder.insert_value(place, row, 0)))
            pack = builder.insert_element(pack, builder.load(item), _INT(lane))
        return pack

    return _PackType(array.dtype)(array, types.UniTuple(types.intp, 2), types.intp), emit


def _store(_: Any, array: Any, index: Any, pack: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _pointer(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(pointer, arguments[2].type.as_pointer()), align=4)

    return types.none(array, index, _PackType(array.dtype, pack.width)), emit


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring that item into the cache, without waiting for it. It need not exist."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.bitcast(_pointer(context, builder, signature, arguments, False), cgutils.voidptr_t)
        _llvm(builder, "prefetch.p0", ir.VoidType(), pointer, _INT(0), _INT(3), _INT(1))

    return types.none(array, index), emit


def _zeros(_: Any) -> Any:
    """In single precision."""
    return _PackType(types.float32)(), lambda *_: ir.VectorType(ir.FloatType(), WIDTH)(None)


def _wide_zeros(_: Any) -> Any:
    return _WIDE_PACK(), lambda *_: ir.VectorType(ir.FloatType(), WIDE)(None)


def _to_single(_: Any, pack: Any) -> Any:
    singles = ir.VectorType(ir.FloatType(), WIDTH)
    return _PackType(types.float32)(pack), lambda _, builder, __, given: builder.fptrunc(given[0], singles)


def _to_double(_: Any, pack: Any) -> Any:
    doubles = ir.VectorType(ir.DoubleType(), WIDTH)
    return _PackType(types.float64)(pack), lambda _, builder, __, given: builder.fpext(given[0], doubles)


def _any_set(_: Any, pack: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, given: Any) -> Any:
        flags = builder.bitcast(_is_set(builder, given[0]), ir.IntType(pack.width))
        return builder.icmp_unsigned("!=", flags, flags.type(0))

    return types.boolean(pack), emit


def _total(_: Any, pack: Any) -> Any:
    """The sum of a pack's items, by halves, so in the same order on every processor."""

    def emit(_: Any, builder: Any, __: Any, given: Any) -> Any:
        [items] = given
        while half := items.type.count // 2:
            halves = (builder.shuffle_vector(items, items, _ints(range(at, at + half))) for at in (0, half))
            items = builder.fadd(*halves)
        return builder.extract_element(items, _INT(0))

    return pack.dtype(pack), emit


def _lowest(_: Any, pack: Any) -> Any:
    """The place of the least item of a wide pack, and that item less its last four bits. None is negative."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        # Such floats sort like their bits. With the place in the last four, one minimum has both.
        places = _ints(range(WIDE))
        bits = builder.and_(builder.bitcast(given[0], places.type), _ints([-WIDE] * WIDE))
        least = _llvm(builder, f"vector.reduce.smin.v{WIDE}i32", _INT, builder.or_(bits, places))
        place = builder.zext(builder.and_(least, _INT(WIDE - 1)), ir.IntType(64))
        item = builder.bitcast(builder.and_(least, _INT(-WIDE)), ir.FloatType())
        return context.make_tuple(builder, signature.return_type, [place, item])

    return types.Tuple([types.int64, types.float32])(_WIDE_PACK), emit


load, load_wide, load_first, load_column = map(intrinsic, (_load, _load_wide, _load_first, _load_column))
store, prefetch, zeros, wide_zeros = map(intrinsic, (_store, _prefetch, _zeros, _wide_zeros))
to_single, to_double = map(intrinsic, (_to_single, _to_double))
any_set, total, lowest = map(intrinsic, (_any_set, _total, _lowest))
