"""Arrays that start on a cache line, so that no vector load straddles two."""

import math

import numpy as np
from numpy.typing import DTypeLike

from purrceptron.contract import Buffer

CACHE_LINE = 64


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Buffer:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    space = np.zeros(size + CACHE_LINE, np.uint8)
    start = -space.ctypes.data % CACHE_LINE
    return space[start : start + size].view(dtype).reshape(shape)
