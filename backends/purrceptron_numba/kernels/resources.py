"""What the kernels of one backend share: the processor, its threads and temporary buffers."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

from numpy.typing import DTypeLike

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.grid import (
    GRADIENT_ROWS,
    GRADIENT_VECTORS,
    ONE_BLOCK,
    PANEL_VECTORS,
    Axis,
    Grid,
    Pair,
    Side,
    cut,
    depth_parts,
    divide_up,
    plan_grid,
    shared_side,
    wanted_tasks,
)
from purrceptron_numba.runtime.memory import aligned_zeros
from purrceptron_numba.runtime.stage import Tasks
from purrceptron_numba.simd.target import Target
from purrceptron_numba.simd.tile import Multiply
from purrceptron_numba.simd.tiles import Tile, choose_tile, choose_width
from purrceptron_numba.simd.vector import LANES


@dataclass(frozen=True)
class Resources:
    target: Target
    threads: int
    _temporaries: WeakValueDictionary[Any, Buffer] = field(default_factory=WeakValueDictionary)

    def tile(self, kind: Multiply, shape: Pair, limbs: int = 1) -> Tile:
        return choose_tile(self.target, kind, shape[0], choose_width(self.target, kind, shape[1], limbs))

    def cycles(self, kind: Multiply, shape: Pair, depth: int) -> float:
        """The time of a product, at two vectors of multiply-adds a cycle, and of moving its operands."""
        lanes = self.target.vector_bytes // kind.sum.itemsize
        (rows, columns), words = shape, depth / kind.terms
        return rows * divide_up(columns, lanes) * words / 2 + (rows * columns + (rows + columns) * words) / 4

    def gradient_block(self, kind: Multiply, words: int) -> Pair:
        """Its inputs are packed so many words deep."""
        vectors = min(GRADIENT_VECTORS, PANEL_VECTORS // words)
        return GRADIENT_ROWS, vectors * self.target.vector_bytes // kind.sum.itemsize

    def plan(
        self, shape: Pair, grain: Pair, cycles: float, largest: Pair, by_rows: bool | None = None
    ) -> tuple[Tasks, Grid]:
        """Threads share out the longer side, unless told."""
        by_rows = shape[0] >= shape[1] if by_rows is None else by_rows
        return plan_grid(shape, grain, ONE_BLOCK, by_rows, cycles, self.threads, largest)

    def plan_product(
        self, sizes: dict[Side, int], grain: Pair, cycles: float, largest: Pair, depth_grain: int = LANES
    ) -> tuple[Tasks, Grid]:
        """`sizes` holds the product's rows, columns and depth, in that order."""
        (down, rows), (_, columns), (through, terms) = sizes.items()
        shared = shared_side(sizes[Side.SAMPLES], sizes[Side.INPUTS], sizes[Side.UNITS])
        depth = cut(
            terms, depth_grain, depth_parts((rows, columns), terms, through) if shared == through else 1
        )
        return plan_grid((rows, columns), grain, depth, shared == down, cycles, self.threads, largest)

    def spans(self, size: int, cycles: float, grain: int = LANES) -> tuple[Tasks, Axis]:
        axis = cut(size, grain, wanted_tasks(cycles, self.threads))
        return Tasks(axis.parts, cycles), axis

    def temporary(self, role: Hashable, shape: tuple[int, ...], dtype: DTypeLike) -> Buffer:
        """A buffer for the stages of one kernel call. Every chunk gets the same one for the same role."""
        key = (role, shape, dtype)
        if (buffer := self._temporaries.get(key)) is None:
            buffer = self._temporaries[key] = aligned_zeros(shape, dtype)
        return buffer
