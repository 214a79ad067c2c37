"""Runs a list of stages on a team of threads.

A phase is a run of stages that may overlap. Each thread does its own share of every stage, so that the same
rows and weights stay in the same core's cache, and then takes whatever the others have not begun. Nobody
waits for a thread, only for work: a helper that comes late or never (on a busy machine) holds nothing up.
"""

from functools import cache, partial
from typing import Any

import numpy as np
from numba import carray, types

from purrceptron.contract import Buffer
from purrceptron_numba.runtime.compiler import compile_native, inline
from purrceptron_numba.runtime.memory import CACHE_LINE, aligned_zeros
from purrceptron_numba.runtime.native import add, advance_from, call, observe, yield_function
from purrceptron_numba.runtime.stage import Stage
from purrceptron_numba.runtime.threads import ask_helpers, thread_scratch

WAKE_CYCLES = 400_000  # less work than this is done before a sleeping thread could join in
SHARED_CYCLES = 100_000  # in a shorter round, passing data between cores costs what the second core gains
SPINS_BEFORE_TAKING = 3_000  # about a microsecond
SPINS_BEFORE_YIELDING = 20_000  # by then the thread that we wait for may have lost its core

# A program is a table with a row for each stage. COUNTS is the address of a cache line for each task, which
# counts the rounds in which it was claimed. GOAL, in a phase's last row, is the tasks done by its end.
FUNCTION, WORDS, TASKS, COUNTS, GOAL = COLUMNS = range(5)
WIDTH = len(COLUMNS)


class Program:
    def __init__(self, stages: list[Stage], threads: int) -> None:
        self._stages, self._tasks = stages, sum(stage.tasks.number for stage in stages)
        self._words = np.array([word for stage in stages for word in stage.words], np.int64)
        self._lines = aligned_zeros(
            (1 + self._tasks, CACHE_LINE // 8), np.int64
        )  # the first counts tasks done
        words, done = self._words.ctypes.data, self._lines.ctypes.data

        rows, earlier = [], 0
        for stage, following in zip(stages, [*stages[1:], None], strict=True):
            tasks = stage.tasks.number
            goal = earlier + tasks if following is None or following.waits else 0
            rows.append([stage.function, words, tasks, done + CACHE_LINE * (1 + earlier), goal])
            words, earlier = words + 8 * len(stage.words), earlier + tasks
        self._table = np.array(rows, np.int64)

        self._work = partial(
            _native_work().ctypes, self._table.ctypes.data, len(rows), done, yield_function()
        )
        self._scratch_bytes = max(stage.scratch_bytes for stage in stages)
        self._team = min(threads, max(stage.tasks.number for stage in stages))
        self._shared_cycles = sum(stage.tasks.cycles for stage in stages if stage.tasks.number > 1)

    def run(self, times: int) -> None:
        first = self._lines.item(0) // self._tasks
        team = (
            self._team
            if self._shared_cycles > SHARED_CYCLES and times * self._shared_cycles > WAKE_CYCLES
            else 1
        )
        if team > 1:
            ask_helpers(
                [partial(self._join, member, team, first, first + times) for member in range(1, team)]
            )
        self._join(0, team, first, first + times)

    def _join(self, member: int, team: int, first: int, last: int) -> None:
        self._work(member, team, first, last, thread_scratch(self._scratch_bytes))  # ctypes releases the GIL


def _work(
    address: Any,
    rows: int,
    done: int,
    give_way: int,
    member: int,
    team: int,
    first: int,
    last: int,
    scratch: int,
) -> None:
    table = carray(address, (rows, WIDTH), np.int64)
    for round_number in range(first, last):
        start = 0
        for stop in range(1, rows + 1):
            if not table[stop - 1, GOAL]:
                continue
            phase, goal = table[start:stop], round_number * table[-1, GOAL] + table[stop - 1, GOAL]
            start, spins = stop, 0
            _do_share(phase, member, team, round_number, False, done, scratch)
            while observe(done) < goal:
                spins += 1
                if spins == SPINS_BEFORE_TAKING:
                    for other in range(member + 1, member + team):
                        _do_share(phase, other % team, team, round_number, True, done, scratch)
                elif spins > SPINS_BEFORE_YIELDING:
                    call(give_way, ())


@inline
def _do_share(
    phase: Buffer, member: int, team: int, round_number: int, taking: bool, done: int, scratch: int
) -> None:
    """Do the unclaimed tasks of this member's share. A taker starts at the far end."""
    finished = 0
    for stage in range(len(phase)):
        tasks = phase[stage, TASKS]
        start, stop = -(-member * tasks // team), -(-(member + 1) * tasks // team)
        for task in range(stop - 1, start - 1, -1) if taking else range(start, stop):
            count = phase[stage, COUNTS] + CACHE_LINE * task
            if observe(count) == round_number and advance_from(count, round_number):
                call(phase[stage, FUNCTION], (phase[stage, WORDS], task, scratch))
                finished += 1
    if finished:
        add(done, finished)


@cache
def _native_work() -> Any:
    return compile_native(_work, types.void(types.voidptr, *[types.int64] * 8), "work")
