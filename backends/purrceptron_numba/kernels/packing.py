"""Brings matrices into the words that a tile multiplies. The target's dtype says which kind of word:

float32, float64    one value, less its column's offset
uint32              two such values, rounded to bfloat16
int32               across, four pixels as they are; along, two that are widened to 16 bits

Inside the matrix the counts of lanes are constants, so only its edges pay for checks.
"""

import numpy as np
from numba import types
from numpy.typing import DTypeLike

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.grid import divide_up
from purrceptron_numba.runtime.compiler import inline, specialise
from purrceptron_numba.runtime.memory import CACHE_LINE
from purrceptron_numba.runtime.stage import Scratch
from purrceptron_numba.simd.access import load_first, prefetch, store_whole
from purrceptron_numba.simd.transposes import WOVEN, transpose, weave
from purrceptron_numba.simd.vector import LANES, Vector, convert, interleave, join, view

ROWS_AHEAD = 16  # the processor's own prefetcher does not follow short pieces of long rows


def scratch_panels(count: int, depth: int, width: int, word: DTypeLike) -> Scratch:
    """Room for `pack_across`, whose vectors may reach into the next rows before it writes those."""
    return Scratch((count, depth + divide_up(LANES, width), width), word)


@inline
def pack_along(source: Buffer, offset: Buffer, terms: int, target: Buffer) -> None:
    """target[i, k] = the k-th word of row i. The target's rows have room for whole vectors."""
    whole, rest = divmod(source.shape[1], terms * LANES)
    for i in range(len(source)):
        for k in range(0, whole * LANES, LANES):
            store_whole(target, (i, k), _along(source, offset, i, k, 2 * LANES, target))
        if rest:
            store_whole(target, (i, whole * LANES), _along(source, offset, i, whole * LANES, rest, target))


@inline
def pack_across(source: Buffer, offset: Buffer, terms: int, panels: Buffer) -> None:
    """panels[p, k, j] = the k-th word of column p·width + j, up to a whole vector. A word is `terms` rows."""
    columns, width = source.shape[1], panels.shape[2]
    inside = max(0, columns - -width % LANES) // width  # panels whose last vector lies within the source
    for k in range(panels.shape[1]):
        rows = len(source) - k * terms
        whole = inside if rows >= terms else 0
        if terms == 4 and width == WOVEN:
            for panel in range(whole):
                weave(source, (4 * k, panel * WOVEN), panels, (panel, k, 0))
        else:
            _fetch_ahead(source, k * terms, terms)
            for panel in range(whole):
                for j in range(0, width, LANES):
                    words = _across(source, offset, k, panel * width + j, 4, LANES, panels)
                    store_whole(panels, (panel, k, j), words)
        for panel in range(whole, len(panels)):
            for j in range(0, min(width, columns - panel * width), LANES):
                column = panel * width + j
                words = _across(source, offset, k, column, rows, columns - column, panels)
                store_whole(panels, (panel, k, j), words)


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
def pack_columns(source: Buffer, no_offset: Buffer, terms: int, panels: Buffer, rows: Buffer) -> None:
    """rows[j, k] = the k-th word of column j, up to whole vectors. Words of two pass through `panels`."""
    for k in range(0, divide_up(len(source), terms), LANES):
        block = source[k * terms : (k + LANES) * terms]
        if terms == 1:
            transpose(block, rows[:, k : k + LANES])
        else:
            words = divide_up(len(block), terms)
            pack_across(block, no_offset, terms, panels[:, :words])
            transpose(panels[0, :words], rows[:, k : k + LANES])


@inline
def _fetch_ahead(source: Buffer, row: int, rows: int) -> None:
    if source.shape[1] * source.itemsize < source.strides[0]:
        for i in range(row + ROWS_AHEAD, min(row + ROWS_AHEAD + rows, len(source))):
            for column in range(0, source.shape[1], CACHE_LINE // source.itemsize):
                prefetch(source, (i, column))


@inline
def _centred(source: Buffer, offset: Buffer, row: int, column: int, count: int) -> Vector:
    values = convert(load_first(source, (row, column), count), offset.dtype)
    return values - load_first(offset, column, count) if len(offset) else values


@inline
def _bfloat(values: Vector) -> Vector:
    """A bfloat16 is the upper half of a float32. Adding half of its last place rounds it."""
    return (view(values, np.uint32) + 0x8000) >> 16


def _along(source: Buffer, offset: Buffer, row: int, k: int, count: int, target: Buffer) -> Vector:
    """Return a vector of words from the k-th on, where the row has `count` more values."""


def _across(
    source: Buffer, offset: Buffer, k: int, column: int, rows: int, count: int, target: Buffer
) -> Vector:
    """Return the k-th words of a vector of columns, where the source has `rows` by `count` more values."""


def _floats_along(source: Buffer, offset: Buffer, row: int, k: int, count: int, target: Buffer) -> Vector:
    return _centred(source, offset, row, k, count)


def _bfloats_along(source: Buffer, offset: Buffer, row: int, k: int, count: int, target: Buffer) -> Vector:
    first = _centred(source, offset, row, 2 * k, count)
    values = join(first, _centred(source, offset, row, 2 * k + LANES, count - LANES))
    return view(convert(_bfloat(values), np.uint16), np.uint32)


def _pixels_along(source: Buffer, offset: Buffer, row: int, k: int, count: int, target: Buffer) -> Vector:
    first = load_first(source, (row, 2 * k), count)
    values = join(first, load_first(source, (row, 2 * k + LANES), count - LANES))
    return view(convert(values, np.uint16), np.int32)


def _floats_across(
    source: Buffer, offset: Buffer, k: int, column: int, rows: int, count: int, target: Buffer
) -> Vector:
    return _centred(source, offset, k, column, count)


def _bfloats_across(
    source: Buffer, offset: Buffer, k: int, column: int, rows: int, count: int, target: Buffer
) -> Vector:
    even = _bfloat(_centred(source, offset, 2 * k, column, count))
    return even | _bfloat(_centred(source, offset, 2 * k + 1, column, count * (rows > 1))) << 16


def _pixels_across(
    source: Buffer, offset: Buffer, k: int, column: int, rows: int, count: int, target: Buffer
) -> Vector:
    first = load_first(source, (4 * k, column), count)
    second = load_first(source, (4 * k + 1, column), count * (rows > 1))
    third = load_first(source, (4 * k + 2, column), count * (rows > 2))
    fourth = load_first(source, (4 * k + 3, column), count * (rows > 3))
    return view(interleave(interleave(first, third), interleave(second, fourth)), np.int32)


_ALONG = {types.uint32: _bfloats_along, types.int32: _pixels_along}
_ACROSS = {types.uint32: _bfloats_across, types.int32: _pixels_across}
specialise(_along, lambda *arguments: _ALONG.get(arguments[-1].dtype, _floats_along))
specialise(_across, lambda *arguments: _ACROSS.get(arguments[-1].dtype, _floats_across))
