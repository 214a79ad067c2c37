"""The Numba backend's search for steps to skip. A result cannot show whether it finds any."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from purrceptron_numba.kernels.coarse import COARSE_ERROR, coarse_scale, survey_pixels
from purrceptron_numba.kernels.grid import LIMB_DEPTH, PAIRED_ROWS, SORTED_WORDS, Axis
from purrceptron_numba.kernels.limbs import measure
from purrceptron_numba.kernels.packing import pack_along
from purrceptron_numba.kernels.pairs import choose_pairs, make_pairs, pair_along
from purrceptron_numba.kernels.resources import Resources
from purrceptron_numba.kernels.strips import make_strips, order_units
from purrceptron_numba.kernels.zeros import list_steps
from purrceptron_numba.runtime.program import Program
from purrceptron_numba.runtime.stage import Tasks, kernel
from purrceptron_numba.simd.target import Target
from purrceptron_numba.simd.tile import Multiply
from purrceptron_numba.simd.tiles import EVERY_STEP, Tile
from purrceptron_numba.simd.vector import LANES


@kernel
def listing(task, rows, steps, count):
    count[0] = list_steps(rows, steps)


@kernel
def ordering(task, strips, deltas, order):
    order_units(strips, deltas, deltas.shape[1], order)


@kernel
def pairing(task, pairs, a, words):
    pack_along(a, a[0, :0], 2, words)
    if choose_pairs(pairs, a):
        pair_along(pairs, words)


@kernel
def scaling(task, deltas, scale):
    scale[0] = coarse_scale(deltas, *measure(deltas))


def lowest_step(deltas):
    scale = np.zeros(1)
    Program([scaling(Tasks(1), deltas.astype(np.float32), scale)], 1).run(1)
    return scale[0] / 256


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


def test_units_that_are_off_come_to_share_words():
    a, words = np.zeros((PAIRED_ROWS, 4 * LANES), np.float32), np.zeros((PAIRED_ROWS, 2 * LANES), np.uint32)
    a[:, 1::2] = 1
    Program([pairing(Tasks(1), make_pairs(2 * LANES), a, words)], 1).run(1)
    assert np.count_nonzero(words.any(axis=0)) == LANES


@pytest.mark.parametrize("degrees", [5, 100])
def test_coarse_deltas_err_as_expected_and_most_fit_one_limb(degrees):
    deltas = np.random.default_rng(0).standard_t(degrees, LIMB_DEPTH) * (np.arange(LIMB_DEPTH) % 2)
    multiples = deltas / lowest_step(deltas)
    assert np.linalg.norm(multiples.round() - multiples) / np.linalg.norm(multiples) < 1.1 * COARSE_ERROR
    assert np.mean(np.abs(multiples) > 127.5) < 0.02


@pytest.mark.parametrize("deltas", [np.arange(300) < 20, 0.98 ** np.arange(500)], ids=["rare", "fading"])
def test_deltas_of_which_few_count_keep_both_limbs(deltas):
    assert lowest_step(deltas) == pytest.approx(1 / 127 / 256)


@pytest.mark.parametrize(("lit", "even"), [(1, True), (0.1, False), (0, False)])
def test_one_seldom_lit_pixel_keeps_all_deltas_fine(lit, even):
    pixels = np.random.default_rng(0).integers(0, 256, (300, 70), np.uint8)
    pixels[int(lit * len(pixels)) :, -1] = 0
    stage, survey = survey_pixels(Resources(Target.detect(), 1), pixels, np.empty(0, np.float32))
    Program([stage], 1).run(1)
    assert survey.even.all() == even
