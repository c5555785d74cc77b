"""Processor operations that Numba does not offer. LLVM supplies them on every architecture.

`Lanes` is eight 64-bit integers, held in registers. Only `load` and `store` check an index, and only
under `NUMBA_BOUNDSCHECK`.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import do_boundscheck, get_or_insert_function
from numba.extending import intrinsic, models, register_model

LANES = 8
NARROW_LANES = 16

_INT = ir.IntType(64)
_INT32 = ir.IntType(32)
_VECTOR = ir.VectorType(_INT, LANES)
_NARROW = ir.VectorType(_INT32, NARROW_LANES)
_ZEROS = ir.Constant(_VECTOR, None)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_lanes = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _operation(result: Any, lanes: int = 0) -> Callable[[Callable[..., Any]], Any]:
    """Makes `emit(builder, *values)` callable in kernels. Arrays come as pointers, integers as 64 bits.

    With `lanes`, the first two values are an array and the first of so many indices into it.
    """

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            values, length = [], None
            for index, kind in enumerate(signature.args[0]):
                value = builder.extract_value(packed[0], index)
                if isinstance(kind, types.Array):
                    array = context.make_array(kind)(context, builder, value)
                    value, length = array.data, array.nitems
                elif isinstance(kind, types.Integer):
                    value = context.cast(builder, value, kind, types.int64)
                values.append(value)
            for lane in (0, lanes - 1) if lanes and context.enable_boundscheck else ():
                do_boundscheck(context, builder, builder.add(values[1], _INT(lane)), length)
            value = emit(builder, *values)
            return context.get_dummy_value() if result is types.none else value

        def declare(_: Any, *arguments: Any) -> Any:
            return result(types.StarArgTuple.from_types(arguments)), generate

        declare.__name__ = emit.__name__
        return intrinsic(declare)

    return define


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(get_or_insert_function(builder.module, signature, name), values)


def _address(builder: Any, array: Any, index: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(array, [index]), kind.as_pointer())


def _repeat(builder: Any, value: Any, count: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, count), None)
    first = builder.insert_element(empty, value, _INT32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT32, count), None))


def _bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), _INT)


@_operation(_lanes, LANES)
def load(builder: Any, array: Any, index: Any) -> Any:
    return builder.load(_address(builder, array, index, _VECTOR), align=8)


@_operation(types.none, LANES)
def store(builder: Any, array: Any, index: Any, lanes: Any) -> None:
    builder.store(lanes, _address(builder, array, index, _VECTOR), align=8)


@_operation(_lanes)
def repeat(builder: Any, value: Any) -> Any:
    return _repeat(builder, value, LANES)


@_operation(_lanes)
def add(builder: Any, left: Any, right: Any) -> Any:
    return builder.add(left, right)


@_operation(_lanes)
def positive(builder: Any, lanes: Any) -> Any:
    return builder.select(builder.icmp_signed(">", lanes, _ZEROS), lanes, _ZEROS)


@_operation(_lanes)
def only(builder: Any, lanes: Any, bits: Any) -> Any:
    """The lanes whose bit is set; the others become zero."""
    flags = builder.bitcast(builder.trunc(bits, ir.IntType(LANES)), ir.VectorType(ir.IntType(1), LANES))
    return builder.select(flags, lanes, _ZEROS)


@_operation(types.int64)
def total(builder: Any, lanes: Any) -> Any:
    return _call(builder, "llvm.vector.reduce.add.v8i64", _INT, lanes)


@_operation(types.int64)
def at_least(builder: Any, lanes: Any, value: Any) -> Any:
    """A bit for each lane that is at least `value`."""
    return _bits(builder, builder.icmp_signed(">=", lanes, _repeat(builder, value, LANES)))


@_operation(types.int64)
def below(builder: Any, array: Any, index: Any, value: Any) -> Any:
    """A bit for each of the `NARROW_LANES` 32-bit integers from `index` on that is under `value`."""
    keys = builder.load(_address(builder, array, index, _NARROW), align=4)
    limit = _repeat(builder, builder.trunc(value, _INT32), NARROW_LANES)
    return _bits(builder, builder.icmp_signed("<", keys, limit))


@_operation(types.float32)
def weighted_sum(builder: Any, weights: Any, counts: Any, index: Any) -> Any:
    """Of `NARROW_LANES` 32-bit floats and integers from `index` on. They are added in any order."""
    floats = ir.VectorType(ir.FloatType(), NARROW_LANES)
    factors = builder.load(_address(builder, weights, index, floats), align=4)
    amounts = builder.sitofp(builder.load(_address(builder, counts, index, _NARROW), align=4), floats)
    products = builder.fmul(factors, amounts)
    total = _call(builder, "llvm.vector.reduce.fadd.v16f32", floats.element, floats.element(-0.0), products)
    total.fastmath.add("reassoc")
    return total


@_operation(types.int64)
def count_bits(builder: Any, bits: Any) -> Any:
    return builder.ctpop(bits)


@_operation(types.int64)
def lowest_bit(builder: Any, bits: Any) -> Any:
    return builder.cttz(bits, ir.IntType(1)(0))


@_operation(types.int64)
def highest_bit(builder: Any, bits: Any) -> Any:
    return builder.sub(_INT(63), builder.ctlz(bits, ir.IntType(1)(0)))


@_operation(types.int64)
def take_next(builder: Any, counter: Any) -> Any:
    """Add one to counter[0] atomically, and return what it was."""
    return builder.atomic_rmw("add", counter, _INT(1), "monotonic")


@_operation(types.none)
def prefetch(builder: Any, array: Any, index: Any) -> None:
    """Start loading array[index] into the cache."""
    address = _address(builder, array, index, ir.IntType(8))
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT32(0), _INT32(3), _INT32(1))
