"""Runs a list of stages on a team of threads.

A phase is a run of stages that may overlap. Each thread does its own share of every stage, so that the same
rows and weights stay in the same core's cache, and then takes whatever the others have not begun. Nobody
waits for a thread, only for work: a helper that comes late or never (on a busy machine) holds nothing up.

Waking a helper takes longer than a small job does. So one that is done lingers a little, in case of more.
"""

import os
import time
from functools import cache, partial
from typing import Any

import numpy as np
from numba import carray, types

from purrceptron.contract import Buffer
from purrceptron_numba.runtime.compiler import compile_native, inline
from purrceptron_numba.runtime.memory import CACHE_LINE, aligned_zeros
from purrceptron_numba.runtime.native import add, advance_from, call, observe, yield_function
from purrceptron_numba.runtime.stage import Stage
from purrceptron_numba.runtime.threads import WAITING_JOBS, ask_helpers, thread_scratch

WAKE_CYCLES = 400_000  # less work than this is done before a sleeping thread could join in
SHARED_CYCLES = 100_000  # in a shorter round, passing data between cores costs what the second core gains
SPINS_BEFORE_TAKING = 3_000  # about a microsecond
SPINS_BEFORE_YIELDING = 20_000  # by then the thread that we wait for may have lost its core
YIELDS_BEFORE_LEAVING = 1_500  # on an idle core, a millisecond: time for Python to queue the next program
SOON_SECONDS = 1e-4  # a run that follows the last one this soon will have others follow it

# A program is a table with a header, and a row for each stage. COUNTS is the address of a cache line for each
# task, which counts the rounds in which it was claimed. GOAL, in a phase's last row, is the tasks done
# by its end.
FUNCTION, WORDS, TASKS, COUNTS, GOAL = COLUMNS = range(5)
WIDTH = len(COLUMNS)
# Three more lines come first. They count the tasks done, the rounds wanted and the helpers at hand.
DONE, WANTED, PRESENT = COUNTERS = range(3)


class Program:
    def __init__(self, stages: list[Stage], threads: int) -> None:
        self._stages = stages  # keeps their buffers alive
        self._words = np.array([word for stage in stages for word in stage.words], np.int64)
        lines = len(COUNTERS) + sum(stage.tasks.number for stage in stages)
        self._counts = aligned_zeros((lines, CACHE_LINE // 8), np.int64)[:, 0]
        words, counts = self._words.ctypes.data, self._counts.ctypes.data

        rows, earlier = [[len(stages), counts, WAITING_JOBS.ctypes.data, yield_function(), 0]], 0
        for stage, following in zip(stages, [*stages[1:], None], strict=True):
            tasks, claims = stage.tasks.number, counts + CACHE_LINE * (len(COUNTERS) + earlier)
            goal = earlier + tasks if following is None or following.waits else 0
            rows.append([stage.function, words, tasks, claims, goal])
            words, earlier = words + 8 * len(stage.words), earlier + tasks
        self._rounds = Rounds(np.array(rows, np.int64), self._counts, max(s.scratch_bytes for s in stages))

        self._cycles = sum(stage.tasks.cycles for stage in stages if stage.tasks.number > 1)
        self._team = (
            min(threads, max(stage.tasks.number for stage in stages)) if self._cycles > SHARED_CYCLES else 1
        )
        self._process, self._finished = os.getpid(), 0.0

    def run(self, times: int) -> None:
        self._rounds.join(0, self._gather_team(times) if self._team > 1 else 1, times)
        self._finished = time.perf_counter()

    def _gather_team(self, times: int) -> int:
        """Return the number of threads to count on."""
        if self._counts.item(PRESENT) >= self._team - 1 and self._process == os.getpid():
            return self._team
        lasting = times * self._cycles > WAKE_CYCLES
        if lasting or time.perf_counter() - self._finished < SOON_SECONDS:
            ask_helpers(
                [partial(self._rounds.join, member, self._team, 0) for member in range(1, self._team)]
            )
        return self._team if lasting else 1


class Rounds:
    """All that a helper holds on to. It reads a stage's buffers only while the caller waits for that task."""

    def __init__(self, table: Buffer, counts: Buffer, scratch_bytes: int) -> None:
        self._kept, self._scratch_bytes = (table, counts), scratch_bytes
        self._work = partial(_native_work().ctypes, table.ctypes.data)

    def join(self, member: int, team: int, times: int) -> None:
        self._work(member, team, times, thread_scratch(self._scratch_bytes))  # ctypes releases the GIL


def _work(address: Any, member: int, team: int, times: int, scratch: int) -> None:
    """Member 0 is the caller, who asks for `times` more rounds. The others help with whatever is wanted."""
    stages, counts, waiting_jobs, give_way = carray(address, 4, np.int64)
    table = carray(address, (1 + stages, WIDTH), np.int64)[1:]
    done, wanted, present = counts, counts + CACHE_LINE * WANTED, counts + CACHE_LINE * PRESENT
    round_number, idle = observe(done) // table[-1, GOAL], 0
    add(present if member else wanted, 1 if member else times)
    while idle < YIELDS_BEFORE_LEAVING:
        if round_number < observe(wanted):
            _do_round(table, member, team, round_number, done, give_way, scratch)
            round_number, idle = round_number + 1, 0
        elif member == 0 or observe(waiting_jobs):
            break
        else:
            call(give_way, ())
            idle += 1
    if member:
        add(present, -1)


@inline
def _do_round(
    table: Buffer, member: int, team: int, round_number: int, done: int, give_way: int, scratch: int
) -> None:
    start = 0
    for stop in range(1, len(table) + 1):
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
    return compile_native(_work, types.void(types.voidptr, *[types.int64] * 4), "work")
