"""Batch assembly."""

import numpy as np

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.grid import SAMPLES_AHEAD, Grid, Pair, locate
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import kernel
from purrceptron_numba.simd.access import load, prefetch_block, store
from purrceptron_numba.simd.vector import LANES, Vector, convert, lane_numbers, take, where

LEAD_BYTES = 512  # of a whole sample; the processor's own prefetcher follows on from there
WINDOWS_AHEAD = 2


@kernel
def gather(
    task: int, grid: Grid, samples: Buffer, channels: int, picks: Buffer, step: Buffer, out: Buffer
) -> None:
    """samples and out are (samples, height, width·channels)."""
    chosen, height = picks[step[0] % len(picks)], samples.shape[1]
    widths = (samples.shape[2] // channels, out.shape[2] // channels)
    first, last, start, stop, _ = locate(grid, task)
    flat, lead = samples.reshape(len(samples), -1), min(stop, start + LEAD_BYTES // samples.itemsize)
    mirror = _mirror_order(channels)
    for i in range(first, last):
        source, top, left, mirrored = flat[chosen[i, 0]], chosen[i, 1], chosen[i, 2], chosen[i, 3]
        target = out[i].reshape(-1)[:stop]
        if samples.shape[1:] == out.shape[1:] and not (top or left or mirrored):
            coming = chosen[min(i + SAMPLES_AHEAD, last - 1), 0]
            prefetch_block(flat[coming : coming + 1, start:lead])
            _copy(source[start:stop], target[start:])
            continue
        coming, coming_top = chosen[min(i + WINDOWS_AHEAD, last - 1), :2]
        for y in range(start // out.shape[2], stop // out.shape[2]):
            ahead = min(max(coming_top + y, 0), height - 1)
            prefetch_block(samples[coming, ahead : ahead + 1])
            row = min(max(top + y, 0), height - 1) * samples.shape[2]
            _copy_row(source[row:], widths, left, mirrored, channels, mirror, target[y * out.shape[2] :])


@inline
def _copy(source: Buffer, target: Buffer) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@inline
def _mirror_order(channels: int) -> Vector:
    """The lanes that reverse as many whole pixels as a vector holds."""
    order = lanes = lane_numbers()
    for pixel in range(LANES // channels):
        order = where(lanes < pixel * channels, order, lanes + (LANES // channels - 1 - 2 * pixel) * channels)
    return convert(order & (LANES - 1), np.uint8)


@inline
def _copy_row(
    source: Buffer, widths: Pair, left: int, mirrored: int, channels: int, mirror: Vector, target: Buffer
) -> None:
    """It copies whole vectors. What spills past a pixel or a row is overwritten by the next."""
    (whole, width), run, x = widths, LANES // channels, 0
    while x < width:
        column = left + (width - 1 - x if mirrored else x)
        first = column + 1 - run if mirrored else column
        if run and 0 <= first <= whole - run:
            pixels = load(source, first * channels)
            store(target, x * channels, take(pixels, mirror) if mirrored else pixels)
            x += run
        else:
            column = min(max(column, 0), whole - 1)
            for channel in range(0, channels, LANES):
                store(target, x * channels + channel, load(source, column * channels + channel))
            x += 1
