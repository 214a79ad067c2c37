"""Batch assembly."""

from purrceptron.contract import Buffer
from purrceptron_numba.kernels.grid import SAMPLES_AHEAD, Grid, Pair, locate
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
    widths = (samples.shape[2] // channels, out.shape[2] // channels)
    first, last, start, stop, _ = locate(grid, task)
    flat, lead = samples.reshape(len(samples), -1), min(stop, start + LEAD_BYTES // samples.itemsize)
    for i in range(first, last):
        coming = chosen[min(i + SAMPLES_AHEAD, last - 1), 0]
        prefetch_block(flat[coming : coming + 1, start:lead])
        source, top, left, mirrored = flat[chosen[i, 0]], chosen[i, 1], chosen[i, 2], chosen[i, 3]
        target = out[i].reshape(-1)[:stop]
        if samples.shape[1:] == out.shape[1:] and not (top or left or mirrored):
            _copy(source[start:stop], target[start:])
            continue
        for y in range(start // out.shape[2], stop // out.shape[2]):
            row = min(max(top + y, 0), height - 1) * samples.shape[2]
            _copy_row(source[row:], widths, left, mirrored, channels, target[y * out.shape[2] :])


@inline
def _copy(source: Buffer, target: Buffer) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@inline
def _copy_row(source: Buffer, widths: Pair, left: int, mirrored: int, channels: int, target: Buffer) -> None:
    """It copies whole vectors. What spills past a pixel or a row is overwritten by the next."""
    last, width = widths[0] - 1, widths[1]
    if not mirrored and left >= 0 and left + width <= last + 1:
        for x in range(0, width * channels, LANES):
            store(target, x, load(source, left * channels + x))
        return
    for x in range(width):
        column = min(max(left + (width - 1 - x if mirrored else x), 0), last)
        store(target, x * channels, load(source, column * channels))
        for channel in range(LANES, channels, LANES):
            store(target, x * channels + channel, load(source, column * channels + channel))
