"""Where a forward product's limbs lie. On a few samples, splitting takes longer than multiplying does.

So for a frozen layer each task keeps what it split in its first run, and later reads only that.
"""

from typing import NamedTuple

import numpy as np

from purrceptron.contract import Buffer, Layer
from purrceptron_numba.kernels.grid import LIMB_DEPTH, Grid, divide_up, round_up
from purrceptron_numba.kernels.limbs import TERMS
from purrceptron_numba.kernels.resources import Resources
from purrceptron_numba.runtime.stage import Scratch, Tasks
from purrceptron_numba.simd.vector import LANES


class Group(NamedTuple):
    """Units over a block of inputs. A row of `panel` holds their lowest limbs, then their next."""

    panel: Buffer
    terms: Buffer


class Shelf(NamedTuple):
    """Groups, by their task and their turn in it."""

    panels: Buffer
    terms: Buffer
    filled: Buffer


def passing_shelf(width: int) -> Shelf:
    """One place, which every group takes in turn. Its `filled` is empty."""
    panels, terms = (Scratch((1, 1, *part.shape), part.dtype) for part in _group(width))
    return Shelf(panels, terms, np.empty((0, 0), np.uint8))


def lasting_shelf(resources: Resources, layer: Layer, tasks: Tasks, grid: Grid, width: int) -> Shelf:
    """Products that differ only in their number of rows split the same groups, and so share one."""
    role = (layer, grid.rows.parts, grid.columns, grid.depth, grid.by_rows)
    turns = divide_up(grid.depth.block, LIMB_DEPTH) * grid.columns.block // grid.columns.grain
    parts = (*_group(width), Scratch((), np.uint8))
    return Shelf(
        *(resources.temporary(role, (tasks.number, turns, *part.shape), part.dtype) for part in parts)
    )


def _group(width: int) -> Group:
    return Group(
        Scratch((LIMB_DEPTH // 4, width), np.int32), Scratch((len(TERMS), round_up(width, LANES)), np.float32)
    )
