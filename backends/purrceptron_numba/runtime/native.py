"""What compiled code needs to share work between threads: atomic words, and calls by address."""

import ctypes
import sys
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from purrceptron_numba.runtime.compiler import intrinsic


@cache
def yield_function() -> int:
    """The address of the system's function that gives the core to another thread."""
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


@intrinsic
def call(typing_context: Any, function: Any, arguments: Any) -> Any:
    """Call the C function at an address, with a tuple of 64-bit integers."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        words = cgutils.unpack_tuple(builder, values[1], len(arguments))
        kind = ir.FunctionType(ir.VoidType(), [word.type for word in words])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), words)

    return types.void(types.int64, types.Tuple([types.int64] * len(arguments))), emit


@intrinsic
def in_memory(typing_context: Any, words: Any) -> Any:
    """Return the address of a copy of these 64-bit integers, on the stack."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            copy = builder.alloca(values[0].type)
        builder.store(values[0], copy)
        return builder.ptrtoint(copy, ir.IntType(64))

    return types.int64(types.Tuple([types.int64] * len(words))), emit


@intrinsic
def observe(typing_context: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(_word_at(builder, values[0]), "acquire", 8)

    return types.int64(types.int64), emit


@intrinsic
def add(typing_context: Any, address: Any, amount: Any) -> Any:
    """Whoever observes the new value also sees all that this thread wrote before."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.atomic_rmw("add", _word_at(builder, values[0]), values[1], "acq_rel")

    return types.void(types.int64, types.int64), emit


@intrinsic
def advance_from(typing_context: Any, address: Any, expected: Any) -> Any:
    """If the word holds `expected`, add one and return true. Of racing threads, only one can."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        following = builder.add(values[1], values[1].type(1))
        outcome = builder.cmpxchg(_word_at(builder, values[0]), values[1], following, "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(types.int64, types.int64), emit


def _word_at(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, address.type.as_pointer())
