"""Transposes blocks in registers."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from purrceptron.contract import Buffer
from purrceptron_numba.runtime.compiler import inline, intrinsic, target_features
from purrceptron_numba.simd.access import Place, index_type
from purrceptron_numba.simd.vector import INDEX, LANES, shuffle

WOVEN = 4 * LANES  # bytes of a row
WORDS, BYTES = ir.VectorType(INDEX, LANES), ir.VectorType(ir.IntType(8), WOVEN)


def _transpose_square(checked: bool) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source, _, target, _ = signature.args
        places = (Place(context, builder, source, values[0], values[1], down) for down in range(LANES))
        rows = [place.load(place.room() if checked else None) for place in places]
        # Each round swaps one bit of the row's number with that bit of the lane's.
        for bit in (1, 2, 4, 8):
            low = [lane - bit + LANES if lane & bit else lane for lane in range(LANES)]
            for upper in (row for row in range(LANES) if not row & bit):
                pair = rows[upper], rows[upper + bit]
                rows[upper] = shuffle(builder, *pair, low)
                rows[upper + bit] = shuffle(builder, *pair, [lane + bit for lane in low])
        for down, row in enumerate(rows):
            place = Place(context, builder, target, values[2], values[3], down)
            place.store(row, place.room() if checked else None)

    def typer(_: Any, source: Any, start: Any, target: Any, goal: Any) -> Any:
        return types.void(source, index_type(source), target, index_type(target)), emit

    return intrinsic(typer)


_transpose_edge, _transpose_whole = _transpose_square(checked=True), _transpose_square(checked=False)


@inline
def transpose(source: Buffer, target: Buffer) -> None:
    """target[j, i] = source[i, j], for every element of `target`. Where `source` has none, it is zero."""
    for i in range(0, target.shape[1], LANES):
        for j in range(0, len(target), LANES):
            if i + LANES <= min(len(source), target.shape[1]) and j + LANES <= min(
                source.shape[1], len(target)
            ):
                _transpose_whole(source, (i, j), target, (j, i))
            else:
                _transpose_edge(source, (i, j), target, (j, i))


@intrinsic
def weave(typing_context: Any, source: Any, start: Any, target: Any, goal: Any) -> Any:
    """Write a word for each of `WOVEN` columns of bytes: those of four rows.

    The quick shuffles stay within a quarter of a vector, so each row's words first move to their quarter.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def row(down: int) -> Any:
            byte = Place(context, builder, source, values[0], values[1], down).byte
            words = builder.load(builder.bitcast(byte, WORDS.as_pointer()), align=1)
            return _settled(
                builder, shuffle(builder, words, words, (k % 4 * 4 + k // 4 for k in range(LANES)))
            )

        first, second, third, fourth = map(row, range(4))
        pairs = zip(_zipped(builder, first, second, 1), _zipped(builder, third, fourth, 1), strict=True)
        place = builder.bitcast(
            Place(context, builder, target, values[2], values[3]).byte, BYTES.as_pointer()
        )
        for number, vector in enumerate(each for pair in pairs for each in _zipped(builder, *pair, 2)):
            builder.store(vector, builder.gep(place, [INDEX(number)]), align=1)

    return types.void(source, index_type(source), target, index_type(target)), emit


def _zipped(builder: Any, first: Any, second: Any, size: int) -> list[Any]:
    """Interleave pieces of `size` bytes: those in the lower half of each quarter, then those in the upper."""

    def lanes(half: int) -> list[int]:
        pieces = (quarter + half + piece for quarter in range(0, WOVEN, 16) for piece in range(0, 8, size))
        return [side + piece + byte for piece in pieces for side in (0, WOVEN) for byte in range(size)]

    return [_settled(builder, shuffle(builder, first, second, lanes(half))) for half in (0, 8)]


def _settled(builder: Any, vector: Any) -> Any:
    """Return it as bytes. Without the empty assembly, LLVM merges our shuffles into fewer but slower ones."""
    words = builder.bitcast(vector, WORDS)
    if "avx512bw" in target_features():
        words = builder.asm(ir.FunctionType(WORDS, [WORDS]), "", "=v,0", [words], side_effect=False)
    return builder.bitcast(words, BYTES)
