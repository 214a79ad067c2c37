"""The shim's memory and arrays. Like CuPy's, they refuse to turn into NumPy arrays unasked."""

import ctypes
from math import prod

import numpy as np

from tests.gpu.shim.compiler import ShimError

ALIGNMENT = 256


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"cudaError {status}")
        self.status = status


class Memory:
    def __init__(self, shim, size):
        shim.refuse_under_capture("an allocation")
        if size > shim.free_bytes():
            raise CUDARuntimeError(2)
        whole = np.empty(size + ALIGNMENT, np.uint8)
        self.shim, self.bytes = shim, whole[-whole.ctypes.data % ALIGNMENT :][:size]
        self.ptr, self.size = self.bytes.ctypes.data, size
        if shim.computes:
            self.bytes[:] = 255  # NaN, to show a use of what was never written
        shim.allocations.add(self)
        shim.peak_bytes = max(shim.peak_bytes, shim.capacity - shim.free_bytes())


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr, self._bytes = mem, mem.ptr + offset, mem.bytes[offset:]

    def memset_async(self, value, size, stream):
        stream.enqueue(lambda: self._first(size).fill(value))

    def copy_from_device_async(self, source, size, stream):
        stream.enqueue(lambda: np.copyto(self._first(size), source._first(size)))

    def _first(self, size):
        if size > len(self._bytes):
            raise ShimError("a copy out of bounds")
        return self._bytes[:size]


class Array:
    def __init__(self, shape, dtype, memptr, view=None):
        if view is None:
            view = memptr._first(prod(shape) * np.dtype(dtype).itemsize).view(dtype).reshape(shape)
        self._view, self.data = view, memptr
        self.shape, self.dtype, self.strides = view.shape, view.dtype, view.strides
        self.size, self.nbytes = view.size, view.nbytes

    def __len__(self):
        return len(self._view)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __getitem__(self, slices):
        if not all(isinstance(each, slice) for each in (slices if isinstance(slices, tuple) else [slices])):
            raise ShimError("an index that is no slice")
        return self._viewing(self._view[slices])

    def reshape(self, *shape):
        if not self._view.flags.c_contiguous:
            raise ShimError("a reshape that would copy")
        return self._viewing(self._view.reshape(*shape))

    def _viewing(self, view):
        memory = self.data.mem
        return Array(None, None, MemoryPointer(memory, view.ctypes.data - memory.ptr), view)

    def bounds(self):
        return np.lib.array_utils.byte_bounds(self._view)

    def set(self, values, stream):
        shim = self.data.mem.shim
        shim.refuse_under_capture("a copy from the host")
        if (values.shape, values.dtype) != (self.shape, self.dtype) or not self._view.flags.c_contiguous:
            raise ShimError("set needs the same shape and type, and a contiguous array")
        # CUDA copies ordinary memory aside at once, but reads pinned memory only when the copy's turn comes.
        pinned = any(
            0 <= values.ctypes.data - ctypes.addressof(each) < len(each) for each in shim.pinned.values()
        )
        source = values if pinned or not shim.computes else values.copy()
        stream.enqueue(lambda: np.copyto(self._view, source))

    def get(self, stream):
        shim = self.data.mem.shim
        if not self._view.flags.c_contiguous and stream is not shim.current_stream():
            raise ShimError("CuPy would pack this array on the current stream, and read it on another")
        stream.synchronize()
        return self._view.copy() if shim.computes else np.zeros(self.shape, self.dtype)
