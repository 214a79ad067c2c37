"""The register tile: sums[rows, width] (+)= a[rows, depth] @ b[depth, width], with the sums in registers.

Each step loads one row of b as vectors, and multiplies them by one word from each row of a. A word is
what one lane of the multiply instruction takes: a float, two 16-bit numbers or four bytes. The steps come
from a list, which can leave out zeros. One generator emits all.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from purrceptron_numba.runtime.compiler import announce_compiling, compile_native, intrinsic
from purrceptron_numba.runtime.memory import CACHE_LINE
from purrceptron_numba.simd.access import fetch
from purrceptron_numba.simd.vector import INDEX, call_llvm, splat, suffix
from purrceptron_numba.simd.wishes import emit_take

BYTE, SHORT, FLOAT, WORD = ir.IntType(8), ir.IntType(16), ir.FloatType(), ir.IntType(32)
# A tile takes the address of these words. Strides are in bytes, and b is packed.
# Only `rows` rows of a are read, but all of the tile's rows get sums.
ARGUMENTS = ("columns", "rows", "depth", "steps", "a", "a_row", "b", "sums", "sums_row", "add", "wishes")
SIGNATURE = types.void(types.CPointer(types.int64))


class Multiply(Enum):
    """Each value is the dtype of a word, the dtype of a sum, and what a word of a and one of b hold."""

    FLOAT32 = ("float32", "float32", "float32", "float32")
    FLOAT64 = ("float64", "float64", "float64", "float64")
    BFLOAT16 = ("uint32", "float32", "bfloat16", "bfloat16")
    SHORTS = ("int32", "int32", "int16", "int16")
    PIXELS_BY_LIMBS = ("int32", "int32", "uint8", "int8")
    LIMBS_BY_PIXELS = ("int32", "int32", "int8", "uint8")

    def __init__(self, word: str, total: str, left: str, right: str) -> None:
        self.word, self.sum = np.dtype(word), np.dtype(total)
        self.left, self.right = left, right
        parts = {"bfloat16": 2, "int16": 2, "uint8": 4, "int8": 4}
        self.terms = parts.get(left, 1)  # of the sum, in each word


@dataclass(frozen=True)
class Design:
    multiply: Multiply
    rows: int
    vectors: int
    vector_bytes: int
    emulated: bool = False
    sparse: bool = False  # one long row, which skips every zero, and always takes a whole panel

    @property
    def lanes(self) -> int:
        return self.vector_bytes // self.multiply.sum.itemsize

    @property
    def width(self) -> int:
        return self.vectors * self.lanes


emit_tile: Callable[..., None]  # `compile_native` binds it


def _tile(words: Any) -> None:
    emit_tile(words)  # noqa: F821


def compile_tile(design: Design) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        announce_compiling()
        columns, *arguments = (
            builder.load(cgutils.gep(builder, values[0], k)) for k in range(len(ARGUMENTS))
        )
        needed = builder.udiv(
            builder.add(columns, columns.type(design.lanes - 1)), columns.type(design.lanes)
        )
        # A matrix's last panel is seldom full, so there is a loop for each number of vectors.
        for vectors in [design.vectors] if design.sparse else range(1, design.vectors + 1):
            with builder.if_then(builder.icmp_signed("==", needed, needed.type(vectors))):
                generate(builder, design, vectors, *arguments)

    emitter = intrinsic(lambda typing_context, arguments: (types.void(arguments), emit))
    return compile_native(_tile, SIGNATURE, design, emit_tile=emitter)


def generate(builder: Any, design: Design, vectors: int, *arguments: Any) -> None:
    rows, depth, steps, a, a_row, b, sums, sums_row, add, wishes = arguments
    lane = {"float32": FLOAT, "float64": ir.DoubleType(), "int32": WORD}[design.multiply.sum.name]
    vector, number = ir.VectorType(lane, design.lanes), rows.type

    def offset(base: Any, count: Any, stride: Any) -> Any:
        count, stride = (number(each) if isinstance(each, int) else each for each in (count, stride))
        return builder.gep(base, [builder.mul(count, stride)])

    def typed(pointer: Any, kind: Any) -> Any:
        return builder.bitcast(pointer, kind.as_pointer())

    def vectors_at(base: Any) -> list[Any]:
        return [typed(offset(base, place, design.vector_bytes), vector) for place in range(vectors)]

    a, b, sums = (builder.inttoptr(address, BYTE.as_pointer()) for address in (a, b, sums))
    a_step = design.multiply.word.itemsize
    # Rows past the last one repeat the first, so an edge needs no tile of its own.
    a_rows = [
        builder.select(builder.icmp_signed("<", number(row), rows), offset(a, row, a_row), a)
        for row in range(design.rows)
    ]
    cells = [[cgutils.alloca_once_value(builder, vector(None)) for _ in range(vectors)] for _ in a_rows]

    with _loop(builder, steps, builder.add(steps, depth), wishes, b) as turn:
        step = builder.zext(builder.load(builder.inttoptr(turn, a.type)), number)
        if design.rows > 1:  # fetch the next tile's rows of a, one of them at each step
            ahead = builder.add(builder.and_(turn, number(7)), number(design.rows))
            fetch(builder, offset(offset(a, ahead, a_row), step, a_step))
        right = [
            builder.load(at, align=1)
            for at in vectors_at(offset(b, step, design.vectors * design.vector_bytes))
        ]
        for start, row in zip(a_rows, cells, strict=True):
            word = builder.load(typed(offset(start, step, a_step), lane), align=1)
            left = splat(builder, word, vector.count)
            for cell, each in zip(row, right, strict=True):
                builder.store(_multiply_add(builder, design, builder.load(cell), left, each), cell)
            if builder.module.triple.startswith("x86") and not design.emulated:
                _finish_row(builder, [builder.load(cell) for cell in row])

    # The earlier sums join at the end: adding in blocks keeps long float sums accurate.
    places = [at for row in range(design.rows) for at in vectors_at(offset(sums, row, sums_row))]
    results = list(zip((cell for row in cells for cell in row), places, strict=True))
    plus = builder.add if lane is WORD else builder.fadd
    with builder.if_then(builder.icmp_signed("!=", add, number(0))):
        for cell, place in results:
            builder.store(plus(builder.load(cell), builder.load(place, align=1)), cell)
    for cell, place in results:
        builder.store(builder.load(cell), place, align=1)


def _finish_row(builder: Any, sums: list[Any]) -> None:
    """Emit nothing, but keep later loads behind these sums. LLVM would hoist them all, and spill the sums."""
    kind = ir.FunctionType(ir.VoidType(), [each.type for each in sums])
    builder.asm(kind, "", "v," * len(sums) + "~{memory}", sums, side_effect=True)


@contextmanager
def _loop(builder: Any, first: Any, last: Any, wishes: Any, cached: Any) -> Iterator[Any]:
    """A loop over a range. Each turn asks for a line of the wishes or, once they are done, of `cached`."""
    number = first.type
    done = cgutils.alloca_once_value(builder, first)
    test, run, end = (builder.append_basic_block(name) for name in ("test", "run", "end"))
    builder.branch(test)
    builder.position_at_end(test)
    start = builder.load(done)
    builder.cbranch(builder.icmp_signed("<", start, last), run, end)
    builder.position_at_end(run)
    address, turns = emit_take(builder, wishes, builder.sub(last, start), builder.ptrtoint(cached, number))
    stop = builder.add(start, turns)
    with cgutils.for_range(builder, stop, start) as loop:
        line = builder.add(address, builder.mul(builder.sub(loop.index, start), number(CACHE_LINE)))
        fetch(builder, builder.inttoptr(line, cached.type))
        yield loop.index
    builder.store(stop, done)
    builder.branch(test)
    builder.position_at_end(end)


class _BFloat(ir.Type):  # type: ignore[misc]
    def _to_string(self) -> str:
        return "bfloat"


BFLOAT = _BFloat()


def _multiply_add(builder: Any, design: Design, sums: Any, left: Any, right: Any) -> Any:
    multiply, bits = design.multiply, 8 * design.vector_bytes
    if multiply.terms == 1:
        return call_llvm(builder, f"llvm.fmuladd.{suffix(sums.type)}", sums.type, left, right, sums)
    if design.emulated:
        return _emulate(builder, multiply, sums, left, right)
    if multiply is Multiply.SHORTS:
        shorts = (builder.bitcast(each, ir.VectorType(SHORT, bits // 16)) for each in (left, right))
        return builder.add(sums, call_llvm(builder, "llvm.x86.avx2.pmadd.wd", sums.type, *shorts))
    name, element = ("avx512bf16.dpbf16ps", BFLOAT) if multiply.terms == 2 else ("avx512.vpdpbusd", BYTE)
    operands = (right, left) if multiply.right == "uint8" else (left, right)  # the unsigned one goes first
    parts = ir.VectorType(element, multiply.terms * sums.type.count)
    return call_llvm(
        builder,
        f"llvm.x86.{name}.{bits}",
        sums.type,
        sums,
        *(builder.bitcast(each, parts) for each in operands),
    )


def _emulate(builder: Any, multiply: Multiply, sums: Any, left: Any, right: Any) -> Any:
    words, bits = ir.VectorType(INDEX, sums.type.count), 32 // multiply.terms

    def part(vector: Any, number: int, holds: str) -> Any:
        on_top = builder.shl(builder.bitcast(vector, words), words(32 - bits * (number + 1)))
        if holds == "bfloat16":
            return builder.bitcast(builder.and_(on_top, words(-(1 << 16))), sums.type)
        return (builder.lshr if holds == "uint8" else builder.ashr)(on_top, words(32 - bits))

    times, plus = (builder.fmul, builder.fadd) if multiply.sum.kind == "f" else (builder.mul, builder.add)
    for number in range(multiply.terms):
        sums = plus(sums, times(part(left, number, multiply.left), part(right, number, multiply.right)))
    return sums
