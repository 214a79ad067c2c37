"""Chooses the kernel for each matrix product, and cuts the work into blocks.

kernels/product.cu says what lines and depth are. The sizes of tiles and groups are those of the kernels.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from purrceptron.contract import Activation, Affine, Buffer, Layer, Precision
from purrceptron_cupy import cublas
from purrceptron_cupy.kernel import instance, matrix
from purrceptron_cupy.queue import Queue

THREADS, RESIDENT_BLOCKS = 128, {"float64": 2, "float32": 3, "mixed": 3}
TILE, PIXEL_LINES, PIXEL_UNITS, GROUP = 64, 128, 32, 128
LONGEST_SPLIT = 4096  # bounds a float sum's drift, an int sum's size, and the deltas that share a scale
MOST_SPLITS = 64  # beyond this, adding them up costs more than they save
LIMB_COUNT = {"float32": 3, "mixed": 2}
TENSOR_ARITHMETIC = {"float32": "TRIPLE_TF32", "mixed": "TF32"}


@dataclass(frozen=True)
class Paths:
    """The fast ways that may be taken. With none, the plain tiled kernel does every product."""

    integer: bool = False
    tf32: bool = False
    cublas: Callable[[], bool] = lambda: False  # asked when first wanted, as it is slow to load


class Factor(NamedTuple):
    values: Buffer
    along: bool  # whether stored as (lines, depth), or else as (depth, lines)
    offset: Buffer | None = None  # to subtract from each stored column


class Result(NamedTuple):
    out: Buffer | None
    rows: int
    columns: int
    scale: float = 1.0
    bias: Buffer | None = None
    activation: Activation = Activation.IDENTITY
    activated: Buffer | None = None
    accumulate: bool = False
    row_sums: Buffer | None = None
    partials: Buffer | None = None


class Limbs(NamedTuple):
    digits: Buffer
    scales: Buffer
    totals: Buffer
    units: int
    depth: int
    segment: int


class Products:
    def __init__(self, queue: Queue, precision: Precision, paths: Paths) -> None:
        self._queue, self._precision, self._paths = queue, precision, paths

    def pack(self, layer: Layer) -> None:
        """Split a first layer's weights into limbs, with one scale for each unit."""
        if not (layer.pixels and self._paths.integer):
            return
        if layer.packed is None:
            units, inputs = layer.weights.shape
            layer.packed = self._limbs(units, inputs, inputs, lambda _, *form: self._queue.zeros(*form))
        self._split_into_limbs(Factor(layer.weights, True, layer.offset), layer.packed)

    def forward(self, layer: Layer, inputs: Buffer, activation: Activation, out: Buffer) -> None:
        result = Result(out, len(out), out.shape[1], float(layer.scale), layer.bias, activation)
        x = Factor(inputs, True, layer.offset)
        if layer.packed is None:
            self._multiply(x, Factor(layer.weights, True), result)
        else:
            self._multiply_pixels(x, len(layer.weights), lambda _: layer.packed, result)

    def backward(
        self, layer: Layer, delta: Buffer, inputs: Buffer, activation: Activation, out: Buffer
    ) -> None:
        result = Result(out, len(out), out.shape[1], activation=activation, activated=inputs)
        self._multiply(Factor(delta, True), Factor(layer.weights, False), result)

    def gradient(self, layer: Layer, inputs: Buffer, delta: Buffer, accumulate: bool, out: Affine) -> None:
        (rows, units), scale = delta.shape, float(layer.scale)
        result = Result(out.weights, units, inputs.shape[1], scale, accumulate=accumulate, row_sums=out.bias)
        x, deltas = Factor(inputs, False, layer.offset), Factor(delta, False)

        def split_deltas(segment: int) -> Limbs:
            return self._split_into_limbs(deltas, self._limbs(units, rows, segment, self._queue.scratch))

        if layer.packed is None:
            self._multiply(deltas, x, result)
        else:
            self._multiply_pixels(x, units, split_deltas, result)

    def column_sums(self, delta: Buffer, accumulate: bool, out: Buffer) -> None:
        """A gradient with no inputs leaves only the bias's."""
        result = Result(None, len(out), 0, accumulate=accumulate, row_sums=out)
        self._multiply_tiles(Factor(delta, False), Factor(delta[:0], False), result)

    # Floats

    def _multiply(self, left: Factor, right: Factor, result: Result) -> None:
        plain = all(each.offset is None and each.values.dtype.kind == "f" for each in (left, right))
        shape = (result.rows, result.columns, _depth(left))
        if plain and cublas.is_faster(*shape, self._precision) and self._paths.cublas():
            self._multiply_by_cublas(left, right, result)
        else:
            self._multiply_tiles(left, right, result)

    def _multiply_by_cublas(self, left: Factor, right: Factor, result: Result) -> None:
        tf32 = self._paths.tf32 and self._precision == "mixed"
        cublas.multiply(self._queue, left[:2], right[:2], result.scale, result.accumulate, tf32, result.out)
        if result.bias is not None or result.activation != Activation.IDENTITY:
            self._finish(result._replace(scale=1.0, partials=result.out), splits=1)
        if result.row_sums is not None:
            self.column_sums(left.values, result.accumulate, result.row_sums)

    def _multiply_tiles(self, left: Factor, right: Factor, result: Result) -> None:
        left_type, right_type = left.values.dtype, right.values.dtype
        tensor = self._paths.tf32 and left_type == right_type
        arithmetic = TENSOR_ARITHMETIC[self._precision] if tensor else "PLAIN"
        name = instance("product", arithmetic, left_type, left.along, right_type, right.along)
        tiles = _count(result.rows, TILE) * max(1, _count(result.columns, TILE))
        factors = (matrix(left.values), left.offset, matrix(right.values), right.offset)
        depth = _depth(left)
        self._launch("product.cu", name, tiles, depth, self._split_depth(tiles, depth), factors, result)

    # Pixels

    def _multiply_pixels(self, x: Factor, units: int, limbs: Callable[[int], Limbs], result: Result) -> None:
        """`limbs` makes the other factor, given a depth that no segment may cut."""
        name = instance("pixel_product", not x.along, LIMB_COUNT[self._precision])
        depth = _depth(x)
        tiles = _count(x.values.size // depth, PIXEL_LINES) * _count(units, PIXEL_UNITS)
        split_depth = self._split_depth(tiles, depth)
        factors = (matrix(x.values), x.offset, limbs(split_depth))
        self._launch("pixel_product.cu", name, tiles, depth, split_depth, factors, result)

    def _limbs(self, units: int, length: int, segment: int, allocate: Callable[..., Buffer]) -> Limbs:
        depth, segment = _whole(length, GROUP), _whole(segment, GROUP)
        digit_count = LIMB_COUNT[self._precision] * _whole(units, PIXEL_UNITS) * depth
        digits = allocate("digits", (digit_count,), np.uint8)
        scales = allocate("scales", (_count(depth, segment), units), np.float64)
        totals = allocate("totals", (depth // GROUP, units), np.float64)
        return Limbs(digits, scales, totals, units, depth, segment)

    def _split_into_limbs(self, factor: Factor, limbs: Limbs) -> Limbs:
        name = instance("split_into_limbs", LIMB_COUNT[self._precision], factor.along)
        grid, threads = (limbs.units, len(limbs.scales)), min(1024, limbs.segment // 4)
        self._queue.launch("limbs.cu", name, grid, threads, matrix(factor.values), factor.offset, limbs)
        return limbs

    # Splits

    def _split_depth(self, tiles: int, depth: int) -> int:
        """Split the depth so that the blocks nearly fill a whole number of rounds of the card."""
        if depth <= 2 * GROUP:
            return 2 * GROUP  # a second launch would take longer than the sum
        places = RESIDENT_BLOCKS[self._precision] * self._queue.card.multiprocessors
        fewest = _count(depth, LONGEST_SPLIT)
        filling = _count(tiles * fewest, places) * places // tiles
        return GROUP * _count(depth, GROUP * max(fewest, min(filling, MOST_SPLITS)))

    def _launch(
        self,
        file: str,
        name: str,
        tiles: int,
        depth: int,
        split_depth: int,
        factors: tuple[object, ...],
        result: Result,
    ) -> None:
        splits = _count(depth, split_depth)
        if splits > 1:
            shape = (splits, result.rows * (result.columns + 1))
            result = result._replace(partials=self._queue.scratch("partials", shape, self._queue.real))
        self._queue.launch(file, name, (tiles, 1, splits), THREADS, *factors, split_depth, result)
        if splits > 1:
            self._finish(result, splits)

    def _finish(self, result: Result, splits: int) -> None:
        self._queue.launch_over(result.rows * (result.columns + 1), "finish.cu", "finish", result, splits)


def _depth(factor: Factor) -> int:
    return int(factor.values.shape[1 if factor.along else 0])


def _count(size: int, piece: int) -> int:
    """How many pieces it takes to cover the size."""
    return -(-size // piece)


def _whole(size: int, piece: int) -> int:
    return piece * _count(size, piece)
