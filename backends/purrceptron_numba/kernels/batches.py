"""Batch assembly."""

import numpy as np

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.grid import SAMPLES_AHEAD, Grid, locate
from purrceptron_numba.runtime.compiler import inline
from purrceptron_numba.runtime.stage import kernel
from purrceptron_numba.simd.access import load, prefetch_block, store
from purrceptron_numba.simd.vector import LANES

LEAD_BYTES = 512  # of a sample; the processor's own prefetcher follows on from there


@kernel
def gather(
    task: int, grid: Grid, samples: Buffer, channels: int, picks: Buffer, step: Buffer, out: Buffer
) -> None:
    """samples and out are (samples, height, width·channels)."""
    chosen, height = picks[step[0] % len(picks)], samples.shape[1]
    first, last, start, stop, _ = locate(grid, task)
    flat, lead = samples.reshape(len(samples), -1), min(stop, start + LEAD_BYTES // samples.itemsize)
    for i in range(first, last):
        coming = chosen[min(i + SAMPLES_AHEAD, last - 1), 0]
        prefetch_block(flat[coming : coming + 1, start:lead])
        image, top, left, mirrored = samples[chosen[i, 0]], chosen[i, 1], chosen[i, 2], chosen[i, 3]
        if image.shape == out.shape[1:] and not (top or left or mirrored):
            _copy(flat[chosen[i, 0], start:stop], out[i].reshape(-1)[start:stop])
            continue
        for y in range(start // out.shape[2], stop // out.shape[2]):
            _copy_row(image[min(max(top + y, 0), height - 1)], left, mirrored, channels, out[i, y])


@inline
def _copy(source: Buffer, target: Buffer) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@inline
def _copy_row(source: Buffer, left: int, mirrored: int, channels: int, target: Buffer) -> None:
    last, width = len(source) // channels - 1, len(target) // channels
    if not mirrored and left >= 0 and left + width <= last + 1:
        for x in range(0, len(target), LANES):
            store(target, x, load(source, left * channels + x))
        return
    for x in range(width):
        column = min(max(left + (width - 1 - x if mirrored else x), 0), last)
        for channel in range(channels):
            target[np.uint64(x * channels + channel)] = source[np.uint64(column * channels + channel)]
