"""Chooses a tile for a shape, checks it on first use, and calls it."""

import ctypes
import logging
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from purrceptron.contract import BackendError, Buffer, HostArray
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.native import call, in_memory
from purrceptron_numba.simd.target import TILE_ROWS, Target
from purrceptron_numba.simd.tile import Design, Multiply, compile_tile
from purrceptron_numba.simd.vector import LANES

EVERY_STEP = np.arange(256, dtype=np.uint8)

log = logging.getLogger(__name__)


class Tile(NamedTuple):
    function: int
    rows: int
    width: int
    terms: int  # of the sum, in each word


@cache
def choose_width(target: Target, multiply: Multiply, columns: int, limbs: int = 1) -> int:
    """Return the panel width that covers this many columns soonest, where each takes `limbs` lanes."""
    lanes = target.vector_bytes // multiply.sum.itemsize

    def cost(vectors: int) -> float:
        whole, rest = divmod(columns, max(vectors * lanes // limbs, 1))
        used = whole * vectors + -(-rest * limbs // lanes)
        loads = used / TILE_ROWS[target.registers][vectors] + whole + (rest > 0)
        masked = whole * (vectors * lanes % LANES > 0)  # panels that end within one of our vectors
        return used + loads / 4 + masked / 5

    return lanes * min(sorted(TILE_ROWS[target.registers]), key=cost)


def choose_tile(target: Target, multiply: Multiply, rows: int, width: int) -> Tile:
    """Return the tile for a product of this many rows with panels of this width."""
    vectors = width * multiply.sum.itemsize // target.vector_bytes
    tile_rows = TILE_ROWS[target.registers][vectors]
    if multiply is Multiply.SHORTS:  # its products pass through one more register
        tile_rows = min(tile_rows, (target.registers - vectors - 2) // vectors)
    if rows <= 4 * tile_rows:  # so few that a last, part-filled tile would show
        tile_rows = -(-rows // -(-rows // tile_rows))
    return _checked_tile(Design(multiply, tile_rows, vectors, target.vector_bytes, target.emulated))


def sparse_tile(target: Target, multiply: Multiply) -> Tile:
    return _checked_tile(Design(multiply, 1, 12, target.vector_bytes, sparse=True))


@inline
def multiply(
    tile: Tile, a: Buffer, steps: Buffer, panel: Buffer, sums: Buffer, add: bool, wishes: Buffer
) -> None:
    """sums (+)= a[:, steps] @ panel[steps], for at most a tile's rows. `sums` has room for a whole tile."""
    left = (len(a), len(steps), steps.ctypes.data, a.ctypes.data, a.strides[0])
    right = (panel.ctypes.data, sums.ctypes.data, sums.strides[0], add, wishes.ctypes.data)
    call(tile.function, (in_memory((panel.shape[1], *left, *right)),))


@inline
def multiply_panels(
    tile: Tile, a: Buffer, steps: Buffer, panels: Buffer, sums: Buffer, add: bool, wishes: Buffer
) -> None:
    """The same for panels side by side, as far as `sums` has columns. Tiles write past those."""
    for number, j in enumerate(range(0, sums.shape[1], tile.width)):
        multiply(tile, a, steps, panels[number, :, : sums.shape[1] - j], sums[:, j:], add, wishes)


_compiled = cache(compile_tile)


@cache
def _checked_tile(design: Design) -> Tile:
    native = _compiled(design)
    if _is_right(design, native):
        return Tile(native.address, design.rows, design.width, design.multiply.terms)
    if design.emulated or design.multiply.terms == 1:
        raise BackendError(
            f"This processor gets {design.multiply.name} products wrong. Use the numpy backend."
        )
    log.warning(
        "This processor gets %s products wrong. Using slower, plain instructions.", design.multiply.name
    )
    return _checked_tile(replace(design, emulated=True))


def _is_right(design: Design, native: Any) -> bool:
    """Compare with NumPy, on whole numbers that every kind of word holds exactly."""
    depth, steps, kind = 6, np.array([0, 1, 3, 4, 5], EVERY_STEP.dtype), design.multiply
    a, a_words = _operand(kind.left, (design.rows, depth, kind.terms))
    b, b_words = _operand(kind.right, (depth, design.width, kind.terms))
    no_wishes = np.zeros(2, np.int64)
    expected = 1 + np.einsum("rkt,kwt->rw", a[:, steps], b[steps])

    def is_right_for(columns: int) -> bool:
        sums = np.ones((design.rows, design.width), kind.sum)
        addresses = (steps.ctypes.data, a_words.ctypes.data, a_words.strides[0], b_words.ctypes.data)
        result = (sums.ctypes.data, sums.strides[0], 1)
        words = (columns, design.rows, len(steps), *addresses, *result, no_wishes.ctypes.data)
        native.ctypes((ctypes.c_int64 * len(words))(*words))
        return np.array_equal(sums[:, :columns], expected[:, :columns])

    return all(map(is_right_for, range(design.width, 0, -design.width if design.sparse else -design.lanes)))


def _operand(holds: str, shape: tuple[int, ...]) -> tuple[HostArray, HostArray]:
    values = np.arange(np.prod(shape)).reshape(shape) * 37 % 251 - (0 if holds == "uint8" else 128)
    if holds == "bfloat16":
        return values, (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    return values, values.astype(holds)
