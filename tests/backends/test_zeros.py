"""The Numba backend's search for steps to skip. A result cannot show whether it finds any."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from purrceptron_numba.kernels.grid import SORTED_WORDS, Axis
from purrceptron_numba.kernels.strips import make_strips, order_units
from purrceptron_numba.kernels.zeros import list_steps
from purrceptron_numba.runtime.program import Program
from purrceptron_numba.runtime.stage import Tasks, kernel
from purrceptron_numba.simd.tile import Multiply
from purrceptron_numba.simd.tiles import EVERY_STEP, Tile
from purrceptron_numba.simd.vector import LANES


@kernel
def listing(task, rows, steps, count):
    count[0] = list_steps(rows, steps)


@kernel
def ordering(task, strips, deltas, order):
    order_units(strips, deltas, deltas.shape[1], order)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@given(st.integers(1, 8), st.integers(1, len(EVERY_STEP)), st.sampled_from([0, 0.05, 0.3, 1]))
def test_the_steps_are_the_columns_that_hold_anything(dtype, height, depth, density):
    random = np.random.default_rng(depth)
    values = [-1, 1] if dtype is np.int32 else [-1, np.finfo(dtype).smallest_subnormal, np.nan, np.inf]
    shape = (height, depth)
    rows = np.where(random.random(shape) < density, random.choice(values, shape), 0).astype(dtype)
    steps, count = np.zeros(depth + LANES, EVERY_STEP.dtype), np.zeros(1, np.int64)
    Program([listing(Tasks(1), rows, steps, count)], 1).run(1)
    assert steps[: count[0]].tolist() == np.flatnonzero(rows.any(axis=0)).tolist()


def test_like_units_share_a_strip_and_full_strips_alternate_with_empty_ones():
    zeros = np.random.default_rng(0).permutation(11)
    deltas = (np.arange(SORTED_WORDS) >= zeros[:, np.newaxis]).astype(np.float32)
    tile, order = Tile(function=0, rows=2, width=LANES, terms=1), np.zeros(11, np.int32)
    strips = make_strips(Multiply.FLOAT32, tile, Axis(11, 2, 1), 1, SORTED_WORDS)
    Program([ordering(Tasks(1), strips, deltas, order)], 1).run(1)
    assert zeros[order].tolist() == [0, 1, 8, 9, 2, 3, 6, 7, 4, 5, 10]
