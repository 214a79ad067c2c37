"""Brings matrices into the words that a tile multiplies. The target's dtype says which kind of word:

float32, float64    one value, less its column's offset
uint32              two such values, rounded to bfloat16
int32               four pixels, as they are
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from purrceptron.contract import Buffer
from purrceptron_numba.runtime.compiler import OPTIONS, inline
from purrceptron_numba.runtime.memory import CACHE_LINE
from purrceptron_numba.simd.access import load, prefetch, store
from purrceptron_numba.simd.vector import LANES, Vector, convert, interleave, join, view

ROWS_AHEAD = 16  # the processor's own prefetcher does not follow short pieces of long rows


@inline
def pack_along(source: Buffer, offset: Buffer, target: Buffer) -> None:
    """target[i, k] = the k-th word of row i. The rest of each row of `target` is zeroed."""
    for i in range(len(source)):
        _fetch_ahead(source, i)
        for k in range(0, target.shape[1], LANES):
            store(target, (i, k), _along(source, offset, i, k, target))


@inline
def pack_across(source: Buffer, offset: Buffer, terms: int, panels: Buffer) -> None:
    """panels[p, k, j] = the k-th word of column p·width + j, or zero past the last. A word has `terms` rows."""
    count, depth, width = panels.shape
    for k in range(depth):
        for row in range(k * terms, (k + 1) * terms):
            _fetch_ahead(source, row)
        for panel in range(count):
            for j in range(0, width, LANES):
                store(panels, (panel, k, j), _across(source, offset, k, panel * width + j, panels))


@inline
def _fetch_ahead(source: Buffer, row: int) -> None:
    for column in range(0, source.shape[1], CACHE_LINE // source.itemsize):
        prefetch(source, (row + ROWS_AHEAD, column))


@inline
def _centred(source: Buffer, offset: Buffer, row: int, column: int) -> Vector:
    values = convert(load(source, (row, column)), offset.dtype)
    return values - load(offset, column) if len(offset) and row < len(source) else values


@inline
def _bfloat(values: Vector) -> Vector:
    """A bfloat16 is the upper half of a float32. Adding half of its last place rounds it."""
    return (view(values, np.uint32) + 0x8000) >> 16


def _along(source: Buffer, offset: Buffer, row: int, word: int, target: Buffer) -> Vector: ...
def _across(source: Buffer, offset: Buffer, word: int, column: int, target: Buffer) -> Vector: ...


def _choose_along(source: Buffer, offset: Buffer, row: int, word: int, target: Buffer) -> Any:
    def floats(source: Buffer, offset: Buffer, row: int, word: int, target: Buffer) -> Vector:
        return _centred(source, offset, row, word)

    def bfloats(source: Buffer, offset: Buffer, row: int, word: int, target: Buffer) -> Vector:
        values = join(
            _centred(source, offset, row, 2 * word), _centred(source, offset, row, 2 * word + LANES)
        )
        return view(convert(_bfloat(values), np.uint16), np.uint32)

    return bfloats if target.dtype == types.uint32 else floats


def _choose_across(source: Buffer, offset: Buffer, word: int, column: int, target: Buffer) -> Any:
    def floats(source: Buffer, offset: Buffer, word: int, column: int, target: Buffer) -> Vector:
        return _centred(source, offset, word, column)

    def bfloats(source: Buffer, offset: Buffer, word: int, column: int, target: Buffer) -> Vector:
        even, odd = _centred(source, offset, 2 * word, column), _centred(source, offset, 2 * word + 1, column)
        return _bfloat(even) | _bfloat(odd) << 16

    def pixels(source: Buffer, offset: Buffer, word: int, column: int, target: Buffer) -> Vector:
        even = interleave(load(source, (4 * word, column)), load(source, (4 * word + 2, column)))
        odd = interleave(load(source, (4 * word + 1, column)), load(source, (4 * word + 3, column)))
        return view(interleave(even, odd), np.int32)

    return {types.uint32: bfloats, types.int32: pixels}.get(target.dtype, floats)


overload(_along, jit_options={"forceinline": True, **OPTIONS})(_choose_along)
overload(_across, jit_options={"forceinline": True, **OPTIONS})(_choose_across)
