"""Runs a list of stages on several threads.

Every task has a ticket, numbered in program order. A thread draws the next ticket, waits until the earlier
stages' tickets are done, and does the task. Nobody waits for a thread, only for work, so a helper that comes
late or never (after a fork, or on a busy machine) costs nothing, and the results do not depend on who does what.
"""

import ctypes
import sys
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
from llvmlite import ir
from numba import carray, types
from numba.core import cgutils

from purrceptron_numba.runtime.compiler import compile_native, intrinsic
from purrceptron_numba.runtime.stage import Stage
from purrceptron_numba.runtime.threads import ask_helpers, thread_scratch

WAKE_CYCLES = 400_000  # less work than this is done before a sleeping thread could join in
SPINS = 4_000  # then the thread that we wait for has probably lost its core, and we give up ours
DRAWN, DONE = 0, 16  # two counters, in cache lines of their own
FUNCTION, WORDS, FIRST_TICKET, READY_AT = range(4)  # the columns of a program's table


class Program:
    def __init__(self, stages: list[Stage], threads: int) -> None:
        self._stages = stages
        self._words = np.array([word for stage in stages for word in stage.words], np.int64)
        address, ready_at, table = self._words.ctypes.data, 0, []
        tickets = list(accumulate((stage.tasks.number for stage in stages), initial=0))
        for stage, first in zip(stages, tickets, strict=False):
            ready_at = first if stage.waits else ready_at
            table.append((stage.function, address, first, ready_at))
            address += 8 * len(stage.words)
        self._table = np.array([*table, (0, 0, tickets[-1], 0)], np.int64)
        self._table_address = self._table.ctypes.data
        self._scratch_bytes = max((stage.scratch_bytes for stage in stages), default=0)
        self._helpers = min(threads, max((stage.tasks.number for stage in stages), default=1)) - 1
        self._shared_cycles = sum(stage.tasks.cycles for stage in stages if stage.tasks.number > 1)

    def run(self, times: int) -> None:
        counters = (ctypes.c_int64 * 32)()
        work, give_way = _native_work().ctypes, _give_way()

        def join_in() -> None:  # ctypes releases the GIL
            scratch = thread_scratch(self._scratch_bytes)
            work(self._table_address, len(self._stages), times, ctypes.addressof(counters), scratch, give_way)

        if self._helpers and times * self._shared_cycles > WAKE_CYCLES:
            ask_helpers(self._helpers, join_in)
        join_in()


def _work(table_address: int, stages: int, times: int, counters: int, scratch: int, give_way: int) -> None:
    table = carray(_pointer(table_address), (stages + 1, 4), np.int64)
    drawn, done = counters + 8 * DRAWN, counters + 8 * DONE
    tickets = table[stages, FIRST_TICKET]
    stage = round_start = 0
    while True:
        ticket = _increment(drawn)
        over = ticket >= times * tickets
        while not over and ticket >= round_start + table[stage + 1, FIRST_TICKET]:
            stage += 1
            if stage == stages:
                stage, round_start = 0, round_start + tickets
        spins, awaited = 0, times * tickets if over else round_start + table[stage, READY_AT]
        while _observe(done) < awaited:
            spins += 1
            if spins > SPINS:
                call(give_way, ())
        if over:
            return
        task = ticket - round_start - table[stage, FIRST_TICKET]
        call(table[stage, FUNCTION], (table[stage, WORDS], task, scratch))
        _increment(done)


@cache
def _native_work() -> Any:
    return compile_native(_work, types.void(*[types.int64] * 6), "work")


@cache
def _give_way() -> int | None:
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value


@intrinsic
def call(typing_context: Any, function: Any, arguments: Any) -> Any:
    """Call the C function at an address, with a tuple of 64-bit integers."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        words = cgutils.unpack_tuple(builder, values[1], len(arguments))
        kind = ir.FunctionType(ir.VoidType(), [word.type for word in words])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), words)

    return types.void(types.int64, types.Tuple([types.int64] * len(arguments))), emit


@intrinsic
def _pointer(typing_context: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], cgutils.voidptr_t)

    return types.voidptr(types.int64), emit


@intrinsic
def _increment(typing_context: Any, address: Any) -> Any:
    """Add one, and return the old value. What this thread wrote is visible to whoever observes the new one."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = values[0].type
        return builder.atomic_rmw("add", builder.inttoptr(values[0], word.as_pointer()), word(1), "acq_rel")

    return types.int64(types.int64), emit


@intrinsic
def _observe(typing_context: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(builder.inttoptr(values[0], values[0].type.as_pointer()), "acquire", 8)

    return types.int64(types.int64), emit
