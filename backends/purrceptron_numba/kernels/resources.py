"""What the kernels of one backend share."""

from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

from numpy.typing import DTypeLike
from purrceptron.contract import Buffer

from purrceptron_numba.runtime.memory import aligned_zeros
from purrceptron_numba.simd.target import Target


@dataclass(frozen=True)
class Resources:
    target: Target
    threads: int
    _temporaries: WeakValueDictionary[Any, Buffer] = field(default_factory=WeakValueDictionary)

    def temporary(self, role: str, shape: tuple[int, ...], dtype: DTypeLike) -> Buffer:
        """Return a buffer for the stages of one kernel call. Calls never overlap, so every chunk gets the same."""
        key = (role, shape, dtype)
        if (buffer := self._temporaries.get(key)) is None:
            buffer = self._temporaries[key] = aligned_zeros(shape, dtype)
        return buffer
