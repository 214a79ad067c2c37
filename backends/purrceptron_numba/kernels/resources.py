"""What the kernels of one backend share: the processor, its threads and temporary buffers."""

from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

from numpy.typing import DTypeLike

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.grid import (
    ONE_BLOCK,
    PRODUCT_BLOCK,
    Axis,
    Grid,
    Pair,
    cut,
    divide_up,
    plan_grid,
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

    def width(self, kind: Multiply, columns: int, limbs: int = 1) -> int:
        return choose_width(self.target, kind, columns, limbs)

    def tile(self, kind: Multiply, rows: int, width: int) -> Tile:
        return choose_tile(self.target, kind, rows, width)

    def cycles(self, kind: Multiply, words: float) -> float:
        """The time of this many multiply-adds of words, at two vectors a cycle."""
        return words * kind.sum.itemsize / (2 * self.target.vector_bytes)

    def plan(
        self, shape: Pair, grain: Pair, cycles: float, largest: Pair = PRODUCT_BLOCK, depth: Axis = ONE_BLOCK
    ) -> tuple[Tasks, Grid]:
        return plan_grid(shape, grain, depth, cycles, self.threads, largest)

    def spans(self, size: int, cycles: float, grain: int = LANES) -> tuple[Tasks, Axis]:
        axis = cut(size, grain, wanted_tasks(cycles, self.threads))
        return Tasks(divide_up(*axis), cycles), axis

    def temporary(self, role: str, shape: tuple[int, ...], dtype: DTypeLike) -> Buffer:
        """A buffer for the stages of one kernel call. Calls never overlap, so every chunk gets the same."""
        key = (role, shape, dtype)
        if (buffer := self._temporaries.get(key)) is None:
            buffer = self._temporaries[key] = aligned_zeros(shape, dtype)
        return buffer
