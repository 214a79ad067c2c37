"""Writing a container, and finding out beforehand whether that will be possible."""

import io
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest as checksum

from purrceptron.errors import FileError
from purrceptron.storage import atomic
from purrceptron.storage.atomic import StrPath
from purrceptron.storage.container import BLOCK_BYTES, HEADER, MAGIC, METADATA, Extent, Index, kind_of

ALIGNMENT = 64  # a mapped array starts on a cache line


def check_writable(path: StrPath, kind: str, inputs: Iterable[StrPath] = (), *, replace: bool = True) -> None:
    """Raise now the error that `write_file` would raise after the work is done."""
    target = atomic.expanded(path)
    if replace and os.path.exists(target):  # noqa: PTH110 (Path.exists raises in a forbidden folder)
        if any(source.exists() and target.samefile(source) for source in map(atomic.expanded, inputs)):
            raise FileError(f"{path} is an input of this run. Choose another name for the {kind} file.")
        if target.is_dir():
            raise FileError(f"{path} is a folder. Name a file, such as {target / f'{kind}.h5'}.")
        atomic.check_replaceable(path, f"a {kind} file", lambda file: kind_of(file) == kind)
    else:
        with atomic.drafting(path), suppress(FileNotFoundError):
            target.stat()  # fails on a name that the file system cannot hold


def write_file(
    path: StrPath,
    kind: str,
    version: int,
    metadata: Mapping[str, Any],
    arrays: Mapping[str, NDArray[Any]],
    *,
    replace: bool = True,
) -> Path:
    """Write a container and return its path.

    Only a file of the same kind is ever replaced. With `replace=False` none is: the new file takes
    the first free name of model.h5, model-2.h5, ...
    """
    check_writable(path, kind, replace=replace)
    contents = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    if METADATA in contents or any(array.dtype.kind not in "biuf" for array in contents.values()):
        raise ValueError(f"Arrays must hold numbers, and none may be called {METADATA!r}.")
    contents[METADATA] = np.array(json.dumps(metadata).encode())
    with atomic.drafting(path) as draft:
        with draft.open("r+b") as file:
            _write_container(file, kind, version, contents)
        return atomic.replace(draft, path) if replace else atomic.publish(draft, path)


def _write_container(file: BinaryIO, kind: str, version: int, arrays: dict[str, NDArray[Any]]) -> None:
    start = _user_block_size(arrays)
    extents = _lay_out(file, start, arrays)
    for name, array in arrays.items():
        file.seek(extents[name].offset)
        file.write(array.reshape(-1).view(np.uint8).data)

    file.seek(start)
    checksums = [checksum(block) for block in iter(lambda: file.read(BLOCK_BYTES), b"")]
    index = Index(kind, version, file.tell(), extents, checksums)
    text = msgspec.json.encode(index).ljust(start - HEADER.size)
    file.seek(0)
    file.write(HEADER.pack(MAGIC, start, checksum(text)) + text)


def _user_block_size(arrays: dict[str, NDArray[Any]]) -> int:
    """A power of two, as HDF5 demands, with ample room for the index."""
    entries = sum(128 + 6 * len(name) + 21 * array.ndim for name, array in arrays.items())
    checksums = 21 * sum(array.nbytes // BLOCK_BYTES + 1 for array in arrays.values())
    return 1 << (512 + entries + checksums).bit_length()


def _lay_out(file: BinaryIO, start: int, arrays: dict[str, NDArray[Any]]) -> dict[str, Extent]:
    """Write the HDF5 structure, with room for each array."""
    import h5py  # only writing needs it, so a prediction starts without it

    at_once = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    at_once.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    at_once.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
    extents = {}
    structure = _DeferredWrites()
    with h5py.File(structure, "w", userblock_size=start, alignment_interval=ALIGNMENT) as hdf5:
        for name, array in arrays.items():
            shape = array.shape or (1,)  # h5py does not allocate a scalar at once
            room = hdf5.create_dataset(name, shape, array.dtype, dcpl=at_once, track_times=False)
            extents[name] = Extent(
                array.dtype.str, array.shape, room.id.get_offset() if array.size else start
            )
    for offset, content in structure.writes:
        file.seek(offset)
        file.write(content)
    file.truncate(structure.size)
    return extents


class _DeferredWrites(io.BytesIO):
    """Notes what libhdf5 writes. It does not recover from a full disk, so it never gets the real one."""

    def __init__(self) -> None:
        self.writes: list[tuple[int, bytes]] = []
        self.size = 0

    def write(self, content: Any) -> int:
        self.writes.append((self.tell(), bytes(content)))
        return len(content)

    def truncate(self, size: int | None = None) -> int:
        self.size = size or 0
        return self.size
