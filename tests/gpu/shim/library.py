"""Stands in for the module `cupy`, with no more than the backend calls."""

import ctypes
import sys
import threading
import weakref
from collections import Counter
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import numpy as np

from tests.gpu.shim.blas import Cublas
from tests.gpu.shim.compiler import Kernel, ShimError
from tests.gpu.shim.memory import Array, CUDARuntimeError, Memory, MemoryPointer
from tests.gpu.shim.streams import Event, Stream


class ThreadState(threading.local):
    def __init__(self):
        self.streams, self.capturing = [], False


class Shim:
    """A card. `edit` may change the source before it compiles. Unless it `computes`, it only keeps count."""

    __version__ = "shim"
    ndarray = Array
    lock = threading.RLock()  # runtime.cpp runs one launch at a time

    def __init__(self, capability=(9, 0), multiprocessors=4, capacity=2**34, edit=str, computes=True):
        self.capability, self.capacity, self.computes, self._edit = capability, capacity, computes, edit
        self.allocations, self.peak_bytes = weakref.WeakSet(), 0
        self.pinned, self.streams = weakref.WeakValueDictionary(), weakref.WeakValueDictionary()
        self.thread, self.counts, self.modules = ThreadState(), Counter(), set()
        self.cublas = Cublas(self)
        major, minor = capability
        facts = {"name": b"Shim", "major": major, "minor": minor, "multiProcessorCount": multiprocessors}
        self.cuda = SimpleNamespace(
            Device=nullcontext,
            Event=partial(Event, self),
            Memory=self._allocate,
            MemoryPointer=MemoryPointer,
            Stream=partial(Stream, self),
            alloc_pinned_memory=self._pin,
            runtime=SimpleNamespace(
                CUDARuntimeError=CUDARuntimeError,
                driverGetVersion=lambda: 12040,
                runtimeGetVersion=lambda: 13000,
                getDevice=lambda: 0,
                getDeviceProperties=lambda _: facts,
                memGetInfo=lambda: (self.free_bytes(), self.capacity),
            ),
        )

    def install(self, monkeypatch):
        monkeypatch.setitem(sys.modules, "cupy", self)
        monkeypatch.setitem(sys.modules, "nvmath.bindings.cublas", self.cublas)
        monkeypatch.setattr("purrceptron_cupy.card.driver_is_installed", lambda: True)
        return self

    def refuse_under_capture(self, what):
        if self.thread.capturing:
            raise ShimError(f"{what} during a capture")

    def current_stream(self):
        if not self.thread.streams:
            raise ShimError("work on the default stream")
        return self.thread.streams[-1]

    # Memory

    def free_bytes(self):
        with self.lock:
            return self.capacity - sum(memory.size for memory in self.allocations)

    def memory_at(self, address, size=1):
        with self.lock:
            for memory in self.allocations:
                if memory.ptr <= address <= memory.ptr + memory.size - min(size, memory.size):
                    return weakref.ref(memory)
        raise ShimError("a pointer to no allocation")

    def _allocate(self, size):
        with self.lock:
            return Memory(self, size)

    def _pin(self, size):
        self.refuse_under_capture("an allocation")
        memory = (ctypes.c_char * size)()
        self.pinned[id(memory)] = memory
        return memory

    # Kernels

    def RawModule(self, code, options, name_expressions):  # noqa: N802
        self.refuse_under_capture("compiling")
        self.modules.add((code, options, name_expressions))

        def get_function(name):
            if not name.isidentifier() and name not in name_expressions:
                raise ShimError(f"{name} is not among the name expressions")
            if not self.computes:
                return lambda *_: self.counts.update([name])
            return partial(self._launch, Kernel(self._edit(code), options, name))

        return SimpleNamespace(get_function=get_function)

    def _launch(self, kernel, grid, block, arguments):
        shape = kernel.check_shape(grid, block)
        kernel.check_types(arguments)
        values, ranges, memory = [], [], []
        for argument in arguments:
            if isinstance(argument, Array):
                values.append(np.array(argument.data.ptr, np.uint64))
                ranges.append(argument.bounds())
                memory.append(weakref.ref(argument.data.mem))
                continue
            values.append(np.array(argument))
            # A struct's pointers are bare, so the whole of each allocation is within bounds.
            for field in argument.dtype.names or ():
                if argument.dtype[field] == np.uint64 and (address := argument[field].item()):
                    memory.append(found := self.memory_at(address))
                    ranges.append((found().ptr, found().ptr + found().size))
        self.counts[kernel.name] += 1
        self.current_stream().enqueue(partial(kernel.run, *shape, values, ranges, self.capability[0]), memory)
