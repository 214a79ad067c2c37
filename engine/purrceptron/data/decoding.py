"""Decoding many image files on all cores, into one array."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from purrceptron.data.image_settings import ImageSettings
from purrceptron.data.limits import memory_for
from purrceptron.data.photos import Pixels, read_photo
from purrceptron.data.trees import Tree
from purrceptron.errors import DataError

Progress = Callable[[int, int], None]
Decoded = tuple[Pixels, dict[str, str]]  # the readable images in order, and why each other one is not

UNREADABLE = "cannot be read"
CHUNK_FILES = 128
CHUNK_BYTES = 4 << 20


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
    with ThreadPoolExecutor(cores) as threads:
        yield from threads.map(partial(_decode_chunk, tree, settings), chunks)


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
    if isinstance(error, DataError):
        return str(error).rstrip(".")
    if isinstance(error, MemoryError):
        return f"{UNREADABLE}: out of memory"
    if isinstance(error, OSError) and error.strerror:
        return f"{UNREADABLE}: {error.strerror}"
    return f"cannot be decoded: {error}".rstrip(".")
