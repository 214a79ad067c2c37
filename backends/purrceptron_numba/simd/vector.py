"""A vector type for Numba, with NumPy's operators. LLVM maps it to whatever registers the processor has.

Numba vectorises plain loops only when they are long. Ours are often short, so we say it outright.
A scalar beside a vector takes the vector's element type: a Python literal never turns float32 into float64.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from purrceptron_numba.runtime.compiler import intrinsic, target_features

LANES = 16
INDEX = ir.IntType(32)
PERMUTES = {"v32i16": ("avx512bw", "avx512.permvar.hi.512"), "v16i8": ("ssse3", "ssse3.pshuf.b.128")}

Vector: TypeAlias = Any


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int = LANES) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype} x {lanes})")


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(manager[kind.dtype].get_value_type(), kind.lanes))


def shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(INDEX, len(lanes))(lanes))


def splat(builder: Any, scalar: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, INDEX(0))
    return shuffle(builder, single, single, [0] * lanes)


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def suffix(vector: Any) -> str:
    """How the names of LLVM's intrinsics spell a vector type."""
    return f"v{vector.count}{vector.element.intrinsic_name}"


def cast_lanes(context: Any, builder: Any, value: Any, source: Any, target: VectorType) -> Any:
    """Convert a vector or a scalar. Floats round to the nearest integer; integers keep their low bits."""
    if not isinstance(source, VectorType):
        return splat(builder, context.cast(builder, value, source, target.dtype), target.lanes)
    old, new, kind = source.dtype, target.dtype, context.get_value_type(target)
    if value.type == kind:
        return value
    if isinstance(old, types.Float) and isinstance(new, types.Float):
        return (builder.fpext if new.bitwidth > old.bitwidth else builder.fptrunc)(value, kind)
    if isinstance(old, types.Float):
        return builder.fptosi(call_llvm(builder, f"llvm.rint.{suffix(value.type)}", value.type, value), kind)
    if isinstance(new, types.Float):
        return (builder.sitofp if old.signed else builder.uitofp)(value, kind)
    if new.bitwidth < old.bitwidth:
        return builder.trunc(value, kind)
    return (builder.sext if old.signed else builder.zext)(value, kind)


def _define(operation: Any, emit: Callable[[Any, Any, Any, Any], Any], compares: bool = False) -> None:
    """Define a binary operator. Both operands take the type of the first that is a vector."""

    def operand_type(left: Any, right: Any) -> Any:
        return next((kind for kind in (left, right) if isinstance(kind, VectorType)), None)

    def typer(left: Any, right: Any) -> Any:
        kind = operand_type(left, right)
        return VectorType(types.boolean, kind.lanes) if kind and compares else kind

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = operand_type(*signature.args)
        left, right = (
            cast_lanes(context, builder, *each, kind) for each in zip(values, signature.args, strict=True)
        )
        return emit(builder, kind.dtype, left, right)

    type_callable(operation)(lambda context: typer)
    for pair in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(operation, *pair)(lower)


def _arithmetic(name: str) -> Callable[[Any, Any, Any, Any], Any]:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        if isinstance(dtype, types.Float):
            return getattr(builder, f"f{name}")(left, right, flags=["contract"])
        return getattr(builder, name)(left, right)

    return emit


def _comparison(sign: str) -> Callable[[Any, Any, Any, Any], Any]:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        if isinstance(dtype, types.Float):
            return builder.fcmp_ordered(sign, left, right)
        return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(sign, left, right)

    return emit


for _operation, _name in [
    (operator.add, "add"),
    (operator.iadd, "add"),
    (operator.sub, "sub"),
    (operator.mul, "mul"),
    (operator.truediv, "div"),
    (operator.and_, "and_"),
    (operator.or_, "or_"),
    (operator.xor, "xor"),
    (operator.lshift, "shl"),
    (operator.rshift, "lshr"),
]:
    _define(_operation, _arithmetic(_name))
_define(operator.lt, _comparison("<"), compares=True)
_define(operator.gt, _comparison(">"), compares=True)


@intrinsic
def convert(typing_context: Any, value: Any, dtype: Any) -> Any:
    """Return a vector of `dtype`, from a vector or a scalar."""
    result = VectorType(dtype.dtype, getattr(value, "lanes", LANES))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cast_lanes(context, builder, values[0], value, result)

    return result(value, dtype), emit


def _reinterpret(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.bitcast(values[0], context.get_value_type(signature.return_type))


@intrinsic
def view(typing_context: Any, vector: Any, dtype: Any) -> Any:
    """Return the same bits as lanes of `dtype`."""
    result = VectorType(dtype.dtype, vector.lanes * vector.dtype.bitwidth // dtype.dtype.bitwidth)
    return result(vector, dtype), _reinterpret


@intrinsic
def bits(typing_context: Any, vector: Any) -> Any:
    """Return each lane as the unsigned integer with the same bits."""
    result = VectorType(types.Integer.from_bitwidth(vector.dtype.bitwidth, signed=False), vector.lanes)
    return result(vector), _reinterpret


@intrinsic
def count_true(typing_context: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ctpop(builder.zext(builder.bitcast(values[0], ir.IntType(mask.lanes)), ir.IntType(64)))

    return types.int64(mask), emit


@intrinsic
def compress(typing_context: Any, vector: Any, mask: Any) -> Any:
    """Return the lanes where `mask` is true, and after them anything."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = values[0].type
        name = f"llvm.experimental.vector.compress.{suffix(kind)}"
        return call_llvm(builder, name, kind, *values, kind(ir.Undefined))

    return vector(vector, mask), emit


@intrinsic
def take(typing_context: Any, vector: Any, lanes: Any) -> Any:
    """Return vector[lanes]."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = values[0]
        feature, instruction = PERMUTES.get(suffix(result.type), (None, None))
        if feature in target_features():
            return call_llvm(builder, f"llvm.x86.{instruction}", result.type, *values)
        for lane in map(INDEX, range(vector.lanes)):
            chosen = builder.extract_element(values[0], builder.extract_element(values[1], lane))
            result = builder.insert_element(result, chosen, lane)
        return result

    return vector(vector, lanes), emit


@intrinsic
def where(typing_context: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    result = chosen if isinstance(chosen, VectorType) else otherwise

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = cast_lanes(context, builder, values[1], chosen, result)
        return builder.select(values[0], first, cast_lanes(context, builder, values[2], otherwise, result))

    return result(mask, chosen, otherwise), emit


@intrinsic
def lane_numbers(typing_context: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return ir.VectorType(INDEX, LANES)(list(range(LANES)))

    return VectorType(types.int32)(), emit


@intrinsic
def join(typing_context: Any, first: Any, second: Any) -> Any:
    """Return the lanes of `first`, then those of `second`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return shuffle(builder, values[0], values[1], range(2 * first.lanes))

    return VectorType(first.dtype, 2 * first.lanes)(first, second), emit


@intrinsic
def interleave(typing_context: Any, first: Any, second: Any) -> Any:
    """Return first[0], second[0], first[1], second[1], ..."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = (lane + side for lane in range(first.lanes) for side in (0, first.lanes))
        return shuffle(builder, values[0], values[1], lanes)

    return VectorType(first.dtype, 2 * first.lanes)(first, second), emit


@intrinsic
def unzip(typing_context: Any, first: Any, second: Any) -> Any:
    """The inverse: return the even lanes of `first` and `second`, and their odd lanes."""
    result = types.UniTuple(first, 2)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        halves = [
            shuffle(builder, values[0], values[1], range(start, 2 * first.lanes, 2)) for start in (0, 1)
        ]
        return context.make_tuple(builder, result, halves)

    return result(first, second), emit


def _lanewise(name: str) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_llvm(builder, f"llvm.{name}.{suffix(values[0].type)}", values[0].type, *values)

    return intrinsic(lambda typing_context, vector: (vector(vector), emit))


def _reduction(combine: Callable[[Any, Any, Any, Any], Any]) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (vector,) = values
        while (half := vector.type.count // 2) > 0:
            low, high = (shuffle(builder, vector, vector, range(start, start + half)) for start in (0, half))
            vector = combine(builder, signature.return_type, low, high)
        return builder.extract_element(vector, INDEX(0))

    return intrinsic(lambda typing_context, vector: (vector.dtype(vector), emit))


def _larger(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
    return builder.select(_comparison(">")(builder, dtype, left, right), left, right)


def maximum(left: Vector, right: Vector) -> Vector:
    """Lane by lane, in compiled code. Where either is NaN, the result is `right`."""


_define(maximum, _larger)
absolute = _lanewise("fabs")
sqrt = _lanewise("sqrt")
sum_lanes = _reduction(_arithmetic("add"))
largest_lane = _reduction(_larger)
