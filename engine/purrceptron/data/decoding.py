"""Decoding many image files on all cores, into one array."""

import math
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from statistics import median

import numpy as np

from purrceptron.data.image_settings import ImageSettings
from purrceptron.data.limits import OutOfMemoryError, memory_for
from purrceptron.data.photos import Pixels, read_photo
from purrceptron.data.trees import Tree
from purrceptron.errors import DataError

Progress = Callable[[int, int], None]
Decoded = tuple[Pixels, dict[str, str]]  # the readable images in order, and why each other one is not

UNREADABLE = "cannot be read"  # begins a reason that lies with the machine, and may pass
CHUNK_FILES = 128
CHUNK_BYTES = 4 << 20
THUMBNAIL_BYTES = 12_000
MANY_FILES = 8000
MAX_PROCESSES = 6  # more would cost more memory than they save time
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}


def decode(tree: Tree, names: Sequence[str], settings: ImageSettings, progress: Progress | None) -> Decoded:
    pixels = allocate(len(names), settings)
    failures: dict[str, str] = {}
    filled = 0
    for chunk, failed in _decode_chunks(tree, names, settings):
        pixels[filled : filled + len(chunk)] = chunk
        filled += len(chunk)
        failures |= failed
        if progress:
            progress(filled + len(failures), len(names))
    return pixels[:filled], failures


def allocate(count: int, settings: ImageSettings) -> Pixels:
    with memory_for(
        count * math.prod(settings.shape), f"{count:,} images of {settings.width}×{settings.height}"
    ):
        return np.empty((count, *settings.shape), np.uint8)


def _decode_chunks(tree: Tree, names: Sequence[str], settings: ImageSettings) -> Iterator[Decoded]:
    if len(names) <= 4:  # not worth importing joblib
        yield _decode_chunk(tree, settings, names)
        return
    from joblib import cpu_count  # unlike os.cpu_count, it respects a container's quota

    cores = cpu_count()
    step = max(1, min(CHUNK_FILES, CHUNK_BYTES // math.prod(settings.shape), len(names) // (16 * cores)))
    chunks = [names[start : start + step] for start in range(0, len(names), step)]
    # Threads share large photos well. A thumbnail's time goes to Python, which one thread runs at a time.
    thumbnails = (
        len(names) >= MANY_FILES and median(map(tree.size, names[:: len(names) // 32])) < THUMBNAIL_BYTES
    )
    if not thumbnails:
        with ThreadPoolExecutor(cores) as threads:
            yield from threads.map(partial(_decode_chunk, tree, settings), chunks)
    elif cores == 1 or multiprocessing.current_process().daemon:  # a daemon may have no children
        yield from map(partial(_decode_chunk, tree, settings), chunks)
    else:
        yield from _decode_in_processes(tree, settings, chunks, min(cores, MAX_PROCESSES))


def _decode_in_processes(
    tree: Tree, settings: ImageSettings, chunks: list[Sequence[str]], count: int
) -> Iterator[Decoded]:
    # Unlike multiprocessing, loky neither forks a process with threads nor runs the user's script again.
    from joblib.externals.loky import ProcessPoolExecutor

    def decode_chunk(names: Sequence[str]) -> Decoded:
        if here.acquire(blocking=False):  # this process decodes too, and starts while the others import
            try:
                return _decode_chunk(tree, settings, names)
            finally:
                here.release()
        decoded: Decoded = workers.submit(_decode_in_worker, type(tree), tree.root, settings, names).result()
        return decoded

    here = threading.Lock()
    with (
        ProcessPoolExecutor(
            count - 1, initializer=_start_worker, initargs=(os.getpid(),), env=ONE_THREAD
        ) as workers,
        ThreadPoolExecutor(2 * count - 1) as threads,  # one for here, and a chunk in hand for each worker
    ):
        yield from threads.map(decode_chunk, chunks)


def _start_worker(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed."""
    import psutil

    def follow_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent).wait()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()


@cache
def _opened(kind: type[Tree], root: Path) -> Tree:
    return kind(root)


def _decode_in_worker(kind: type[Tree], root: Path, settings: ImageSettings, names: Sequence[str]) -> Decoded:
    return _decode_chunk(_opened(kind, root), settings, names)


def _decode_chunk(tree: Tree, settings: ImageSettings, names: Sequence[str]) -> Decoded:
    pixels = np.empty((len(names), *settings.shape), np.uint8)
    failures = {}
    filled = 0
    for name in names:
        try:
            with tree.open(name) as file:
                pixels[filled] = read_photo(file, settings)
            filled += 1
        except Exception as error:  # on a broken file, decoders raise anything from SyntaxError to zlib.error
            failures[name] = _reason(error)
    return pixels[:filled], failures


def _reason(error: Exception) -> str:
    text = str(error).rstrip(".")
    if isinstance(error, MemoryError | OutOfMemoryError):
        return f"{UNREADABLE}: {text or 'out of memory'}"
    if isinstance(error, OSError) and error.strerror:
        return f"{UNREADABLE}: {error.strerror}"
    return text if isinstance(error, DataError) else f"cannot be decoded: {text}"
