"""The counter-based generator that kernels use, so that every backend draws the same bits."""

from typing import Any

import numpy as np

from purrceptron.contract.operands import HostArray


def scramble(word: Any) -> Any:
    """MurmurHash3's finaliser, on uint32 scalars or arrays. The casts keep Numba from widening."""
    word = np.uint32((word ^ (word >> np.uint32(16))) * np.uint32(0x85EBCA6B))
    word = np.uint32((word ^ (word >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    return np.uint32(word ^ (word >> np.uint32(16)))


def random_bits(key: int, step: int, indices: HostArray) -> HostArray:
    """Return 32 bits for each index. All arithmetic is modulo 2³²."""
    stream = scramble(np.uint32(key) ^ scramble(np.array([step]).astype(np.uint32)))
    return np.asarray(scramble(stream + indices.astype(np.uint32)))
