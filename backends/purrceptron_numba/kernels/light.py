"""How bright samples are. A lone limb needs enough lit pixels to average its errors."""

import numpy as np

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.grid import SAMPLES_AHEAD, Axis, part
from purrceptron_numba.kernels.resources import Resources
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import Stage, kernel
from purrceptron_numba.simd.access import BYTE_RUN, load, prefetch_block, sum_bytes
from purrceptron_numba.simd.vector import LANES, convert, sum_lanes

ENOUGH_LIGHT = 64 * 255
GLANCE = 512  # pixels, which hold that much in nearly all photos


def find_light(resources: Resources, pixels: Buffer) -> tuple[Stage, Buffer]:
    """The stage fills the buffer with a flag for each span of the samples: whether all of them are lit."""
    tasks, spans = resources.spans(len(pixels), GLANCE / 2 * len(pixels), grain=1)
    lit = resources.temporary("lit", (spans.parts,), np.int64)
    return _find_light(tasks, spans, pixels, lit), lit


@inline
def light_of(pixels: Buffer) -> int:
    total, whole = 0, len(pixels) // BYTE_RUN * BYTE_RUN
    for k in range(0, whole, BYTE_RUN):
        total += sum_bytes(pixels, k)
    if whole < len(pixels):
        rest = convert(0, np.int32)
        for k in range(whole, len(pixels), LANES):
            rest += load(pixels, k)
        total += sum_lanes(rest)
    return total


@kernel
def _find_light(task: int, spans: Axis, pixels: Buffer, lit: Buffer) -> None:
    lit[task] = True
    for i in range(*part(spans, task)):
        prefetch_block(pixels[i + SAMPLES_AHEAD : i + SAMPLES_AHEAD + 1, :GLANCE])
        light, start = 0, 0
        while light < ENOUGH_LIGHT and start < pixels.shape[1]:
            light += light_of(pixels[i, start : start + GLANCE])
            start += GLANCE
        if light < ENOUGH_LIGHT:
            lit[task] = False
            return
