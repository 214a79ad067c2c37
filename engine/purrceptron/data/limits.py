"""How large an input may be. Each limit is checked before memory is spent."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from purrceptron.errors import DataError

MAX_IMAGE_PIXELS = 300_000_000
MAX_MEMBER_BYTES = 2 * 10**9
MAX_EXPANSION = 200

# Anything smaller is harmless, and not worth the time that it takes to ask the system.
HARMLESS_BYTES = 256 * 10**6


class OutOfMemoryError(DataError):
    """The input does not fit in this machine's memory just now."""


def check_memory(needed: int, what: str) -> None:
    """Refuse `what` if its bytes do not fit. Linux would grant them, and kill the process later."""
    if needed > HARMLESS_BYTES and needed > (free := _free_memory()):
        raise OutOfMemoryError(f"{what} would take {_size(needed)} of memory, and {_size(free)} is free.")


@contextmanager
def memory_for(needed: int, what: str) -> Iterator[None]:
    """Guard a block that allocates about `needed` bytes."""
    check_memory(needed, what)
    try:
        yield
    except MemoryError:
        raise OutOfMemoryError(
            f"{what} would take {_size(needed)} of memory, more than is allowed."
        ) from None


def check_expansion(name: str, packed: int, members: list[int]) -> None:
    """Refuse an archive that unpacks to far more than images ever do."""
    if (largest := max(members, default=0)) > MAX_MEMBER_BYTES:
        raise DataError(f"{name} holds a file of {_size(largest)}; the limit is {_size(MAX_MEMBER_BYTES)}.")
    if (total := sum(members)) > max(HARMLESS_BYTES, MAX_EXPANSION * packed):
        raise DataError(
            f"{name} would expand from {_size(packed)} to {_size(total)}; the limit is {MAX_EXPANSION} times."
        )


def _free_memory() -> int:
    import psutil

    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # a container's cap, which psutil does not see
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    if hasattr(psutil, "RLIMIT_AS"):  # `ulimit -v`, and many clusters' schedulers
        process = psutil.Process()
        if (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free = min(free, max(0, cap - process.memory_info().vms))
    return free


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 10**9 else f"{count / 1e6:,.1f} MB"
