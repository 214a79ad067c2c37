"""The best rate of each multiply instruction: a register tile on operands in the first-level cache."""

import numpy as np
import pytest

from purrceptron_numba import NumbaBackend
from purrceptron_numba.runtime.program import Program
from purrceptron_numba.runtime.stage import Scratch, Tasks, kernel
from purrceptron_numba.simd.tile import Multiply
from purrceptron_numba.simd.tiles import EVERY_STEP, choose_tile, choose_width, multiply
from purrceptron_numba.simd.wishes import WISHES, keep

DEPTH, REPEATS = 96, 1_000


@kernel
def spin(task, tile, a, panel, repeats, sums, wishes):
    keep(wishes, 0)
    for _ in range(repeats):
        multiply(tile, a, EVERY_STEP[:DEPTH], panel, sums, False, wishes)


@pytest.mark.parametrize(
    "kind", [Multiply.FLOAT32, Multiply.BFLOAT16, Multiply.PIXELS_BY_LIMBS], ids=lambda k: k.name
)
def test_ceiling(measure, kind):
    backend = NumbaBackend()
    target, tasks = backend.target, 8 * backend.threads
    if not {1: True, 2: target.bfloat_products, 4: target.byte_products}[kind.terms]:
        pytest.skip("the processor lacks this instruction")
    tile = choose_tile(target, kind, 192, choose_width(target, kind, 192))
    a, panel = backend.zeros((tile.rows, DEPTH), kind.word), backend.zeros((DEPTH, tile.width), kind.word)
    stage = spin(
        Tasks(tasks, np.inf), tile, a, panel, REPEATS, Scratch((tile.rows, tile.width), kind.sum), WISHES
    )
    products = tasks * REPEATS * tile.rows * panel.size * kind.terms
    measure(Program([stage], backend.threads).run, table="ceiling", row=kind.name, products=products)
