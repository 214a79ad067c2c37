"""A stage is one call of a kernel: a native function, its arguments as 64-bit words, and a number of tasks.

With the arguments in memory, a whole training step can be replayed without Python.
"""

import math
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numba import from_dtype, types
from numba.core import cgutils

from purrceptron.contract import Buffer
from purrceptron_numba.runtime.compiler import announce_compiling, compile_native, inline, intrinsic
from purrceptron_numba.runtime.memory import CACHE_LINE

TASK_SIGNATURE = types.void(types.CPointer(types.int64), types.int64, types.int64)

body: Any
unpack: Any


def _task(words: Any, task: int, scratch: int) -> None:
    body(task, *unpack(words, scratch))  # noqa: F821 (`compile_native` binds both)


@dataclass(frozen=True)
class Scratch:
    """An argument that arrives as an uninitialised array of the thread's own."""

    shape: tuple[int, ...]
    dtype: Any


@dataclass(frozen=True)
class Strided:
    """An array argument that need not be contiguous."""

    array: Buffer


class Tasks(NamedTuple):
    number: int
    cycles: float = 0  # a rough cost of them all


@dataclass
class Stage:
    tasks: Tasks
    arguments: tuple[Any, ...]  # keeps alive the arrays that `words` points to
    function: int = 0
    words: list[int] = field(default_factory=list)
    scratch_bytes: int = 0
    waits: bool = True  # if not, it may run beside the stage before it

    def add(self, value: Any) -> Any:
        """Append the value's words, and return a description of its type that `_numba_type` reads."""
        match value:
            case int():
                self.words.append(value)
                return int
            case np.ndarray():
                if not value.flags.c_contiguous:
                    raise ValueError("A kernel's buffers must be C-contiguous.")
                self.words += (value.ctypes.data if value.size else 0, 0, *value.shape, *value.strides)
                return "C", value.dtype.char, value.ndim
            case float():
                self.words += struct.unpack("q", struct.pack("d", value))
                return float
            case tuple():
                return type(value), *[self.add(each) for each in value]
            case Scratch():
                words, size, described = _layout(value)
                self.words += (self.scratch_bytes, 1, *words)
                self.scratch_bytes += size
                return described
            case Strided(array):
                self.words += (array.ctypes.data, 0, *array.shape, *array.strides)
                return "A", array.dtype.char, array.ndim
            case None:
                return None
        raise TypeError(f"A kernel cannot take {value!r}.")


@lru_cache(maxsize=1_024)
def _layout(scratch: Scratch) -> tuple[tuple[int, ...], int, Any]:
    """Return its shape and strides, its bytes in whole cache lines, and the description of its type."""
    shape, dtype = scratch.shape, np.dtype(scratch.dtype)
    size, *strides = (dtype.itemsize * math.prod(shape[axis:]) for axis in range(len(shape) + 1))
    return (*shape, *strides), -(-size // CACHE_LINE) * CACHE_LINE, ("C", dtype.char, len(shape))


def kernel(function: Callable[..., None]) -> Callable[..., Stage]:
    """Turn `function(task, *arguments)` into one that takes `(Tasks, *arguments)` and returns their stage.

    Tasks run in any order and at once, so no two may write the same place.
    """
    inline(function)

    @cache
    def compiled(described: Any) -> Any:
        variant = (function.__module__, function.__name__, described)
        unpacker = _unpacker(_numba_type(described))
        return compile_native(_task, TASK_SIGNATURE, variant, body=function, unpack=unpacker)

    def make_stage(tasks: Tasks, *arguments: Any) -> Stage:
        stage = Stage(tasks, arguments)
        stage.function = compiled(stage.add(arguments)).address
        return stage

    return make_stage


def _numba_type(described: Any) -> Any:
    match described:
        case (str(layout), dtype, dimensions):
            return types.Array(from_dtype(np.dtype(dtype)), dimensions, layout)
        case (kind, *members):
            return types.BaseTuple.from_types([_numba_type(each) for each in members], kind)
    return {int: types.int64, float: types.float64, None: types.none}[described]


def _unpacker(arguments_type: Any) -> Any:
    """Return the inverse of `Stage.add`, for compiled code."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        announce_compiling()
        pointer, scratch = values
        words: Iterator[Any] = (builder.load(cgutils.gep(builder, pointer, place)) for place in count())

        def take(kind: Any) -> Any:
            if isinstance(kind, types.BaseTuple):
                return context.make_tuple(builder, kind, [take(member) for member in kind])
            if isinstance(kind, types.Array):
                array = context.make_array(kind)(context, builder)
                address = builder.add(next(words), builder.mul(next(words), scratch))
                shape, strides = ([next(words) for _ in range(kind.ndim)] for _ in range(2))
                size = context.get_constant(types.intp, kind.dtype.bitwidth // 8)
                data = builder.inttoptr(address, array.data.type)
                context.populate_array(
                    array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None
                )
                return array._getvalue()
            if kind is types.none:
                return context.get_dummy_value()
            return builder.bitcast(next(words), context.get_value_type(kind))

        return take(arguments_type)

    return intrinsic(lambda typing_context, words, scratch: (arguments_type(words, scratch), emit))
