"""Brings matrices into the words that a tile multiplies. The target's dtype says which kind of word:

float32, float64    one value, less its column's offset
uint32              two such values, rounded to bfloat16
int32               four pixels, as they are

Each function has a loop without checks for the inside of the matrix, and one with them for its edges.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from purrceptron.contract import Buffer
from purrceptron_numba.runtime.compiler import INLINE_OPTIONS, inline
from purrceptron_numba.runtime.memory import CACHE_LINE
from purrceptron_numba.simd.access import get, prefetch, store, store_whole, transpose
from purrceptron_numba.simd.vector import LANES, Vector, convert, interleave, join, view

ROWS_AHEAD = 16  # the processor's own prefetcher does not follow short pieces of long rows


@inline
def pack_along(source: Buffer, offset: Buffer, terms: int, target: Buffer) -> None:
    """target[i, k] = the k-th word of row i. The target's rows have room for whole vectors."""
    whole = source.shape[1] // (terms * LANES) * LANES
    for i in range(len(source)):
        _fetch_ahead(source, i)
        for k in range(0, whole, LANES):
            store_whole(target, (i, k), _along(source, offset, i, k, True, target))
        if whole * terms < source.shape[1]:
            store_whole(target, (i, whole), _along(source, offset, i, whole, False, target))


@inline
def pack_across(source: Buffer, offset: Buffer, terms: int, panels: Buffer) -> None:
    """panels[p, k, j] = the k-th word of column p·width + j, up to a whole vector. A word is `terms` rows."""
    count, depth, width = panels.shape
    for k in range(depth):
        for row in range(k * terms, (k + 1) * terms):
            _fetch_ahead(source, row)
        columns = source.shape[1] if (k + 1) * terms <= len(source) else 0
        for panel in range(count):
            whole = max(0, min(width, columns - panel * width)) // LANES * LANES
            for j in range(0, whole, LANES):
                store_whole(
                    panels, (panel, k, j), _across(source, offset, k, panel * width + j, True, panels)
                )
            for j in range(whole, min(width, source.shape[1] - panel * width), LANES):
                store(panels, (panel, k, j), _across(source, offset, k, panel * width + j, False, panels))


@inline
def pack_transposed(source: Buffer, no_offset: Buffer, terms: int, rows: Buffer, panel: Buffer) -> None:
    """panel[k, i] = the k-th word of row i. Words that are not the values themselves pass through `rows`."""
    for i in range(0, len(source), LANES):
        block = source[i : i + LANES]
        if terms == 1:
            transpose(block, panel[:, i : i + LANES])
        else:
            pack_along(block, no_offset, terms, rows)
            transpose(rows[: len(block)], panel[:, i : i + LANES])


@inline
def _fetch_ahead(source: Buffer, row: int) -> None:
    for column in range(0, source.shape[1], CACHE_LINE // source.itemsize):
        prefetch(source, (row + ROWS_AHEAD, column))


@inline
def _centred(source: Buffer, offset: Buffer, row: int, column: int, whole: bool) -> Vector:
    values = convert(get(source, (row, column), whole), offset.dtype)
    if len(offset) and (whole or row < len(source)):
        return values - get(offset, column, whole)
    return values


@inline
def _bfloat(values: Vector) -> Vector:
    """A bfloat16 is the upper half of a float32. Adding half of its last place rounds it."""
    return (view(values, np.uint32) + 0x8000) >> 16


def _along(source: Buffer, offset: Buffer, row: int, k: int, whole: bool, target: Buffer) -> Vector: ...
def _across(source: Buffer, offset: Buffer, k: int, column: int, whole: bool, target: Buffer) -> Vector: ...


def _choose_along(source: Buffer, offset: Buffer, row: int, k: int, whole: bool, target: Buffer) -> Any:
    def floats(source: Buffer, offset: Buffer, row: int, k: int, whole: bool, target: Buffer) -> Vector:
        return _centred(source, offset, row, k, whole)

    def bfloats(source: Buffer, offset: Buffer, row: int, k: int, whole: bool, target: Buffer) -> Vector:
        first = _centred(source, offset, row, 2 * k, whole)
        values = join(first, _centred(source, offset, row, 2 * k + LANES, whole))
        return view(convert(_bfloat(values), np.uint16), np.uint32)

    return bfloats if target.dtype == types.uint32 else floats


def _choose_across(source: Buffer, offset: Buffer, k: int, column: int, whole: bool, target: Buffer) -> Any:
    def floats(source: Buffer, offset: Buffer, k: int, column: int, whole: bool, target: Buffer) -> Vector:
        return _centred(source, offset, k, column, whole)

    def bfloats(source: Buffer, offset: Buffer, k: int, column: int, whole: bool, target: Buffer) -> Vector:
        even = _bfloat(_centred(source, offset, 2 * k, column, whole))
        return even | _bfloat(_centred(source, offset, 2 * k + 1, column, whole)) << 16

    def pixels(source: Buffer, offset: Buffer, k: int, column: int, whole: bool, target: Buffer) -> Vector:
        even = interleave(get(source, (4 * k, column), whole), get(source, (4 * k + 2, column), whole))
        odd = interleave(get(source, (4 * k + 1, column), whole), get(source, (4 * k + 3, column), whole))
        return view(interleave(even, odd), np.int32)

    return {types.uint32: bfloats, types.int32: pixels}.get(target.dtype, floats)


overload(_along, jit_options=INLINE_OPTIONS)(_choose_along)
overload(_across, jit_options=INLINE_OPTIONS)(_choose_across)
