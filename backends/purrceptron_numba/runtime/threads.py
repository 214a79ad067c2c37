"""The helper threads, which all programs share.

Numba's own pools do not serve: OpenMP's kills a forked child, and the work queue aborts when two threads
call it at once.
"""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from queue import Empty, SimpleQueue

import numba
import numpy as np

from purrceptron.contract import BackendError
from purrceptron_numba.runtime.memory import aligned_zeros

BACKLOG = 4  # jobs for each helper
WAITING_JOBS = aligned_zeros((1,), np.int64)  # for compiled code: a helper does not linger while any wait

_own = threading.local()


def thread_count() -> int:
    """`PURRCEPTRON_THREADS`, else the cores that this process may use."""
    setting = os.environ.get("PURRCEPTRON_THREADS", "").strip()
    if not setting:
        return _usable_cores()
    if not setting.isdecimal() or int(setting) < 1:
        raise BackendError(f"PURRCEPTRON_THREADS must be a whole number from 1 up, not {setting!r}.")
    return int(setting)


def thread_scratch(size: int) -> int:
    """Return the address of this many bytes that belong to the calling thread."""
    if getattr(_own, "size", -1) < size:
        _own.scratch = aligned_zeros((size,), np.uint8)
        _own.size, _own.address = size, _own.scratch.ctypes.data
    return int(_own.address)


def ask_helpers(jobs: list[Callable[[], None]]) -> None:
    """Have helpers do these jobs as soon as they are free. Do not wait for them."""
    queue, helpers = _pool()
    while len(helpers) < len(jobs):
        helper = threading.Thread(target=_serve, args=[queue], name="purrceptron", daemon=True)
        helper.start()
        helpers.append(helper)
    for job in jobs:
        queue.put(job)
    with suppress(Empty):  # on a busy machine, drop the oldest: their callers have long finished alone
        while queue.qsize() > BACKLOG * len(helpers):
            queue.get_nowait()
    WAITING_JOBS[0] = queue.qsize()


def _serve(jobs: SimpleQueue[Callable[[], None]]) -> None:
    while True:
        job = jobs.get()
        WAITING_JOBS[0] = jobs.qsize()
        job()


@cache
def _pool() -> tuple[SimpleQueue[Callable[[], None]], list[threading.Thread]]:
    return SimpleQueue(), []


@cache
def _usable_cores() -> int:
    import joblib

    # joblib knows containers' quotas, and gives each of its workers a share through NUMBA_NUM_THREADS.
    return int(min(joblib.cpu_count(), numba.config.NUMBA_NUM_THREADS))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork
