"""Moves vectors in and out of arrays whose last axis is contiguous."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from purrceptron.contract import Buffer
from purrceptron_numba.runtime.compiler import inline, intrinsic
from purrceptron_numba.simd.vector import (
    INDEX,
    LANES,
    VectorType,
    call_llvm,
    cast_lanes,
    shuffle,
    splat,
    suffix,
)


class _Place:
    """The lanes of an array that start at an index, which may lie past the end of any axis."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any, lanes: int = LANES) -> None:
        kind = signature.args[0]
        array = context.make_array(kind)(context, builder, values[0])
        index = cgutils.unpack_tuple(builder, values[1]) if kind.ndim > 1 else [values[1]]
        shape, strides = (cgutils.unpack_tuple(builder, each) for each in (array.shape, array.strides))
        self.builder, self.type = builder, context.get_value_type(VectorType(kind.dtype, lanes))
        self.room = builder.sub(shape[-1], index[-1])
        offset = builder.mul(index[-1], index[-1].type(kind.dtype.bitwidth // 8))
        for position, size, stride in zip(index[:-1], shape, strides, strict=False):
            offset = builder.add(offset, builder.mul(position, stride))
            self.room = builder.select(builder.icmp_signed("<", position, size), self.room, size.type(0))
        self.row_bytes = strides[-2] if kind.ndim > 1 else None
        self._first_byte = builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [offset])

    def pointer(self, rows_down: int = 0) -> Any:
        byte = self._first_byte
        if rows_down:
            byte = self.builder.gep(byte, [self.builder.mul(self.row_bytes, self.room.type(rows_down))])
        return self.builder.bitcast(byte, self.type.as_pointer())

    def access(self, whole: Callable[[], Any], masked: Callable[[Any], Any]) -> None:
        """Mask only where the row ends: on some processors a masked access is many times slower."""
        builder, lanes = self.builder, self.type.count
        with builder.if_else(builder.icmp_signed(">=", self.room, self.room.type(lanes)), True) as (
            fits,
            ends,
        ):
            with fits:
                whole()
            with ends:
                room = splat(builder, builder.trunc(self.room, INDEX), lanes)
                masked(builder.icmp_signed("<", room.type(list(range(lanes))), room))


def _index_type(array: Any) -> Any:
    return types.UniTuple(types.int64, array.ndim) if array.ndim > 1 else types.int64


@intrinsic
def load(typing_context: Any, array: Any, index: Any) -> Any:
    """Return the vector that starts at this index. Lanes outside the array are zero."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = _Place(context, builder, signature, values)
        pointer, name = place.pointer(), f"llvm.masked.load.{suffix(place.type)}.p0"
        result = cgutils.alloca_once(builder, place.type)
        place.access(
            lambda: builder.store(builder.load(pointer, align=1), result),
            lambda mask: builder.store(
                call_llvm(builder, name, place.type, pointer, mask, place.type(None)), result
            ),
        )
        return builder.load(result)

    return VectorType(array.dtype)(array, _index_type(array)), emit


@intrinsic
def store(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write the vector, converted, from this index on. Lanes outside the array are left out."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place = _Place(context, builder, signature, values, vector.lanes)
        pointer, name = place.pointer(), f"llvm.masked.store.{suffix(place.type)}.p0"
        value = cast_lanes(context, builder, values[2], vector, VectorType(array.dtype, vector.lanes))
        place.access(
            lambda: builder.store(value, pointer, align=1),
            lambda mask: call_llvm(builder, name, ir.VoidType(), value, pointer, mask),
        )

    return types.void(array, _index_type(array), vector), emit


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Ask for a cache line. Any index is harmless."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        byte = builder.bitcast(_Place(context, builder, signature, values).pointer(), cgutils.voidptr_t)
        read, keep, data = INDEX(0), INDEX(2), INDEX(1)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), byte, read, keep, data)

    return types.void(array, _index_type(array)), emit


@inline
def transpose(source: Buffer, target: Buffer) -> None:
    """target[j, i] = source[i, j], for every element of `source`."""
    rows, columns = source.shape
    for i in range(0, rows, LANES):
        for j in range(0, columns, LANES):
            if i + LANES <= rows and j + LANES <= columns:
                _transpose_square(source, (i, j), target, (j, i))
            else:
                for row in range(i, min(i + LANES, rows)):
                    for column in range(j, min(j + LANES, columns)):
                        target[column, row] = source[row, column]


@intrinsic
def _transpose_square(typing_context: Any, source: Any, start: Any, target: Any, destination: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        origin = _Place(context, builder, signature, values)
        goal = _Place(context, builder, types.void(target, destination), values[2:])
        rows, half = [builder.load(origin.pointer(row), align=1) for row in range(LANES)], LANES // 2
        zipped = [lane + side for lane in range(LANES) for side in (0, LANES)]
        # Each round turns the bits of (row, lane) by one place, so four rounds swap the two.
        for _ in range(4):
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [
                shuffle(builder, *pair, part) for pair in pairs for part in (zipped[:LANES], zipped[LANES:])
            ]
        for number, row in enumerate(rows):
            builder.store(row, goal.pointer(number), align=1)

    return types.void(source, _index_type(source), target, _index_type(target)), emit
