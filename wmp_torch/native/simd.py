"""A fixed-length vector of floats for Numba kernels, lowered to LLVM's vector type.

Rows of 2 to 64 floats are too short for the auto-vectoriser. LLVM maps these vectors to whatever registers the
processor has. Offsets count elements from the start of a contiguous array, in 64 bits, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

CACHE_LINE = 64
_I32, _I64 = ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    def __init__(self, dtype: Any, length: int) -> None:
        self.dtype, self.length = dtype, length
        super().__init__(f"Vector({dtype}x{length})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.length))


def _address(context: Any, builder: Any, signature: Any, args: Any, pointee: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    offset = context.cast(builder, args[1], signature.args[1], types.int64)
    return builder.bitcast(builder.gep(data, [offset]), pointee.as_pointer())


def _lanes(lanes: list[int]) -> Any:
    return ir.Constant(ir.VectorType(_I32, len(lanes)), lanes)


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, _lanes(lanes))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, wanted: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    blank = ir.Constant(context.get_value_type(wanted), None)
    first = builder.insert_element(blank, context.cast(builder, value, kind, wanted.dtype), _I32(0))
    return _shuffle(builder, first, [0] * wanted.length)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, length: Any) -> Any:
    """The `length` elements from `offset` on; `length` is a constant."""
    vector = Vector(array.dtype, length.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, context.get_value_type(vector)), align=4)

    return vector(array, offset, length), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, args[2].type), align=4)

    return types.void(array, offset, vector), generate


@intrinsic(prefer_literal=True)
def gather(_: Any, array: Any, lane: Any, width: Any, index: Any, offset: Any, count: Any, stride: Any) -> Any:
    """`width` elements from each of the places `stride · index[offset : offset + count] + lane`, end to end.

    `width` and `count` are constant powers of two.
    """
    row = Vector(array.dtype, width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = _address(context, builder, signature, args, context.get_value_type(array.dtype))
        indices = context.make_array(index)(context, builder, args[3]).data
        first, rows = context.cast(builder, args[4], offset, types.int64), []
        for place in range(count.literal_value):
            number = builder.sext(builder.load(builder.gep(indices, [builder.add(first, _I64(place))])), _I64)
            address = builder.gep(data, [builder.mul(number, context.cast(builder, args[6], stride, types.int64))])
            rows.append(builder.load(builder.bitcast(address, context.get_value_type(row).as_pointer()), align=4))
        while len(rows) > 1:
            both = _lanes(list(range(2 * rows[0].type.count)))
            rows = [builder.shuffle_vector(*rows[place : place + 2], both) for place in range(0, len(rows), 2)]
        return rows[0]

    return Vector(array.dtype, row.length * count.literal_value)(
        array, lane, width, index, offset, count, stride
    ), generate


@intrinsic(prefer_literal=True)
def repeat(_: Any, vector: Any, times: Any) -> Any:
    """Each lane, a constant number of `times` in a row."""
    lanes = [lane for lane in range(vector.length) for _ in range(times.literal_value)]
    longer = Vector(vector.dtype, len(lanes))
    return longer(vector, times), lambda context, builder, signature, args: _shuffle(builder, args[0], lanes)


@intrinsic(prefer_literal=True)
def tile(_: Any, vector: Any, times: Any) -> Any:
    """The whole vector, a constant number of `times` in a row."""
    lanes = list(range(vector.length)) * times.literal_value
    longer = Vector(vector.dtype, len(lanes))
    return longer(vector, times), lambda context, builder, signature, args: _shuffle(builder, args[0], lanes)


def _ask_for(builder: Any, address: Any, to_write: bool = False) -> None:
    kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, _I32(int(to_write)), _I32(3), _I32(1)])


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for a cache line. An address outside the array is harmless."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _ask_for(builder, _address(context, builder, signature, args, ir.IntType(8)))

    return types.void(array, offset), generate


def _prefetcher(to_write: bool) -> Any:
    @intrinsic(prefer_literal=True)
    def ask(_: Any, array: Any, offset: Any, length: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            first = _address(context, builder, signature, args, ir.IntType(8))
            for byte in range(0, length.literal_value * array.dtype.bitwidth // 8, CACHE_LINE):
                _ask_for(builder, builder.gep(first, [_I64(byte)]), to_write)

        return types.void(array, offset, length), generate

    return ask


# They ask for the cache lines of a vector that is going to be loaded, or stored.
prefetch_vector = _prefetcher(to_write=False)
claim_vector = _prefetcher(to_write=True)


@intrinsic
def floats_like(_: Any, integers: Any, like: Any) -> Any:
    """A vector of integers in the precision of another vector."""
    floats = Vector(like.dtype, integers.length)
    return floats(integers, like), lambda context, builder, _, args: builder.sitofp(
        args[0], context.get_value_type(floats)
    )


@intrinsic
def full_like(_: Any, vector: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _as_vector(context, builder, args[1], signature.args[1], vector)

    return vector(vector, value), generate


@intrinsic(prefer_literal=True)
def leaders(_: Any, vector: Any, group: Any) -> Any:
    """Each lane takes the first lane of its group; `group` is a constant."""
    lanes = [lane - lane % group.literal_value for lane in range(vector.length)]
    return vector(vector, group), lambda context, builder, signature, args: _shuffle(builder, args[0], lanes)


@intrinsic(prefer_literal=True)
def group_sums(_: Any, vector: Any, group: Any) -> Any:
    """Each lane takes the sum of its group; `group` is a constant power of two."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = args[0]
        for bit in range(group.literal_value.bit_length() - 1):
            total = builder.fadd(total, _shuffle(builder, total, [lane ^ (1 << bit) for lane in range(vector.length)]))
        return total

    return vector(vector, group), generate


@intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = f"llvm.sqrt.v{vector.length}f{vector.dtype.bitwidth}"
        kind = ir.FunctionType(args[0].type, [args[0].type])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return vector(vector), generate


def _lanewise(emit: Callable[[Any, Any, Any], Any]) -> Any:
    """An operation on two vectors, or on a vector and a number."""

    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        vector = left if isinstance(left, Vector) else right

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pairs = zip(args, signature.args, strict=True)
            return emit(builder, *(_as_vector(context, builder, value, kind, vector) for value, kind in pairs))

        return vector(left, right), generate

    return operation


def _define(instruction: str, *operators: Any) -> None:
    operation = _lanewise(lambda builder, left, right: getattr(builder, instruction)(left, right, flags=["contract"]))

    def choose(left: Any, right: Any) -> Any:
        def apply(left: Any, right: Any) -> Any:
            return operation(left, right)

        return apply if isinstance(left, Vector) or isinstance(right, Vector) else None

    for symbol in operators:
        overload(symbol)(choose)


def _where_positive(builder: Any, flags: Any, values: Any) -> Any:
    zero = ir.Constant(values.type, None)
    return builder.select(builder.fcmp_ordered(">", flags, zero), values, zero)


where_positive = _lanewise(_where_positive)
maximum = _lanewise(lambda builder, left, right: builder.select(builder.fcmp_ordered(">", left, right), left, right))
_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)
