"""Moves vectors in and out of arrays whose last axis is contiguous."""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from purrceptron.contract import Buffer
from purrceptron_numba.runtime.compiler import inline, intrinsic
from purrceptron_numba.runtime.memory import CACHE_LINE
from purrceptron_numba.simd.vector import (
    INDEX,
    LANES,
    VectorType,
    call_llvm,
    cast_lanes,
    splat,
    suffix,
)

BYTE_RUN = 256


def _load(context: Any, builder: Any, signature: Any, values: Any, checked: bool = False) -> Any:
    array, index, *count = values
    place = Place(context, builder, signature.args[0], array, index)
    return place.load(place.room() if checked else count[0] if count else None)


def _store(context: Any, builder: Any, signature: Any, values: Any, checked: bool = False) -> None:
    (kind, *_, source), (array, index, *count, vector) = signature.args, values
    converted = cast_lanes(context, builder, vector, source, VectorType(kind.dtype, source.lanes))
    place = Place(context, builder, kind, array, index)
    place.store(converted, place.room() if checked else count[0] if count else None)


@intrinsic
def load_first(typing_context: Any, array: Any, index: Any, count: Any) -> Any:
    """Return the vector that starts there, with zeros after its first `count` lanes."""
    return VectorType(array.dtype)(array, index_type(array), types.int64), _load


@intrinsic
def store_first(typing_context: Any, array: Any, index: Any, count: Any, vector: Any) -> Any:
    """Convert the vector to the array's dtype, and write its first `count` lanes."""
    return types.void(array, index_type(array), types.int64, vector), _store


def _loader(checked: bool) -> Callable[..., Any]:
    emit = partial(_load, checked=checked)
    return intrinsic(lambda _, array, index: (VectorType(array.dtype)(array, index_type(array)), emit))


def _storer(checked: bool) -> Callable[..., Any]:
    emit = partial(_store, checked=checked)
    return intrinsic(lambda _, array, index, vector: (types.void(array, index_type(array), vector), emit))


# load and store take the lanes that lie inside the array. The forms with "whole" take all, without a check.
load, load_whole = _loader(checked=True), _loader(checked=False)
store, store_whole = _storer(checked=True), _storer(checked=False)


@intrinsic
def sum_bytes(typing_context: Any, array: Any, index: Any) -> Any:
    """Return the sum of `BYTE_RUN` unsigned bytes. LLVM knows this pattern, and has an instruction for it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.VectorType(ir.IntType(8), BYTE_RUN).as_pointer()
        run = builder.load(builder.bitcast(Place(context, builder, array, *values).byte, kind), align=1)
        words = builder.zext(run, ir.VectorType(INDEX, BYTE_RUN))
        return call_llvm(builder, f"llvm.vector.reduce.add.{suffix(words.type)}", INDEX, words)

    return types.int32(array, index_type(array)), emit


def fetch(builder: Any, byte: Any, to_write: bool = False) -> None:
    keep, data = INDEX(2), INDEX(1)
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), byte, INDEX(int(to_write)), keep, data)


def _prefetch(to_write: bool) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        fetch(builder, Place(context, builder, signature.args[0], *values).byte, to_write)

    return intrinsic(lambda _, array, index: (types.void(array, index_type(array)), emit))


# prefetch(array, index) asks for a cache line, at any index. `claim` also takes it away from other cores.
prefetch, claim = _prefetch(to_write=False), _prefetch(to_write=True)


@inline
def prefetch_block(block: Buffer, to_write: bool = False) -> None:
    for row in range(len(block)):
        for column in range(0, block.shape[1], CACHE_LINE // block.itemsize):
            if to_write:
                claim(block, (row, column))
            else:
                prefetch(block, (row, column))


class Place:
    """An index into an array, moved `down` some rows. It may lie past the end of any axis."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any, index: Any, down: int = 0) -> None:
        array = context.make_array(kind)(context, builder, value)
        *rows, column = cgutils.unpack_tuple(builder, index) if kind.ndim > 1 else [index]
        shape, strides = (cgutils.unpack_tuple(builder, each) for each in (array.shape, array.strides))
        if down:
            rows[-1] = builder.add(rows[-1], column.type(down))
        self.builder, self.type = builder, context.get_value_type(VectorType(kind.dtype))
        self.rows, self.column, self.shape = rows, column, shape
        offset = builder.mul(column, column.type(kind.dtype.bitwidth // 8))
        for row, stride in zip(rows, strides, strict=False):
            offset = builder.add(offset, builder.mul(row, stride))
        self.byte = builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [offset])
        # This emits nothing, but keeps LLVM from unrolling the loop around it. Ours are too short to gain.
        call_llvm(builder, "llvm.sideeffect", ir.VoidType()).attributes.add("convergent")

    def room(self) -> Any:
        """How many values the array has from here to the row's end."""
        room = self.builder.sub(self.shape[-1], self.column)
        for row, size in zip(self.rows, self.shape, strict=False):
            room = self.builder.select(self.builder.icmp_signed("<", row, size), room, size.type(0))
        return room

    def load(self, count: Any) -> Any:
        builder, kind = self.builder, self.type
        pointer, result = builder.bitcast(self.byte, kind.as_pointer()), cgutils.alloca_once(builder, kind)
        name = f"llvm.masked.load.{suffix(kind)}.p0"
        self._access(
            count,
            lambda: builder.store(builder.load(pointer, align=1), result),
            lambda mask: builder.store(call_llvm(builder, name, kind, pointer, mask, kind(None)), result),
        )
        return builder.load(result)

    def store(self, vector: Any, count: Any) -> None:
        pointer = self.builder.bitcast(self.byte, vector.type.as_pointer())
        name = f"llvm.masked.store.{suffix(vector.type)}.p0"
        self._access(
            count,
            lambda: self.builder.store(vector, pointer, align=1),
            lambda mask: call_llvm(self.builder, name, ir.VoidType(), vector, pointer, mask),
        )

    def _access(self, count: Any, whole: Callable[[], Any], masked: Callable[[Any], Any]) -> None:
        """Mask only where the row ends: on some processors a masked access is many times slower."""
        builder = self.builder
        if count is None:
            whole()
            return
        with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES)), True) as (fits, ends):
            with fits:
                whole()
            with ends:
                counts = splat(builder, builder.trunc(count, INDEX), LANES)
                masked(builder.icmp_signed("<", counts.type(list(range(LANES))), counts))


def index_type(array: Any) -> Any:
    return types.UniTuple(types.int64, array.ndim) if array.ndim > 1 else types.int64
