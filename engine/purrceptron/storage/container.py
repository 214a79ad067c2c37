"""The container of models, checkpoints and prepared data, and how it is read.

It is an HDF5 file whose user block holds an index: where each array lies, and a checksum for each
block of the file. Reading needs only that index. So libhdf5, which a damaged file can crash and a
hostile one can send to other files, never sees a file of ours again once it is written.
"""

import json
import math
import mmap
import struct
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest as checksum

from purrceptron.errors import FileError
from purrceptron.storage.atomic import StrPath, expanded

MAGIC = b"Purrceptron\n"
HEADER = struct.Struct(f"<{len(MAGIC)}sQQ")  # magic, size of the user block, checksum of the rest of it
BLOCK_BYTES = 1 << 20
METADATA = "metadata"

Count = Annotated[int, msgspec.Meta(ge=0)]


class Identity(msgspec.Struct):
    """The part of the index that every version keeps."""

    kind: str
    version: int


class Extent(msgspec.Struct):
    """Where an array lies in the file."""

    dtype: Annotated[str, msgspec.Meta(pattern=r"^[<>|][biufS]\d+$")]
    shape: tuple[Count, ...]
    offset: Count


class Index(Identity):
    file_bytes: int
    arrays: dict[str, Extent]
    checksums: list[int]


class StoredFile:
    """A memory-mapped container. Each block is verified the first time that it is asked for."""

    def __init__(self, path: StrPath, kind: str, version: int) -> None:
        self.path = path
        self._bytes = _map(path)
        index_text = _index_text(self._bytes, path)
        self._start = HEADER.size + len(index_text)
        try:
            _check_identity(msgspec.json.decode(index_text, type=Identity), path, kind, version)
            self._index = msgspec.json.decode(index_text, type=Index)
            blocks = math.ceil((len(self._bytes) - self._start) / BLOCK_BYTES)
            if (self._index.file_bytes, len(self._index.checksums)) != (len(self._bytes), blocks):
                raise _damaged(path, f"it has {len(self._bytes):,} bytes, not {self._index.file_bytes:,}")
            self._verified = np.zeros(blocks, bool)
            self.unverified = {name: self._view(extent) for name, extent in self._index.arrays.items()}
            self.metadata: dict[str, Any] = {**json.loads(self.read(METADATA).item())}
            del self.unverified[METADATA]
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
            raise _damaged(path, "its index makes no sense") from error

    def read(self, name: str, rows: NDArray[np.integer] | None = None) -> NDArray[Any]:
        """A verified array: the mapped array itself, or a copy of some of its rows."""
        array = self.unverified[name]
        start = self._index.arrays[name].offset - self._start
        if rows is None:
            self._verify(start, array.nbytes)
            return array
        row_bytes = array.strides[0]
        for row in np.arange(len(array))[rows].tolist():
            self._verify(start + row * row_bytes, row_bytes)
        return array.take(rows, axis=0)

    def verify(self) -> None:
        """Check the whole file."""
        if not self._verified.all():
            self._verify(0, len(self._bytes) - self._start)

    def _verify(self, start: int, length: int) -> None:
        for block in range(start // BLOCK_BYTES, math.ceil((start + length) / BLOCK_BYTES)):
            if not self._verified[block]:
                offset = self._start + block * BLOCK_BYTES
                if checksum(self._bytes[offset : offset + BLOCK_BYTES]) != self._index.checksums[block]:
                    raise _damaged(self.path, "its checksum does not match")
                self._verified[block] = True

    def _view(self, extent: Extent) -> NDArray[Any]:
        if extent.offset < self._start:
            raise ValueError("an array lies inside the index")
        values = np.frombuffer(self._bytes, extent.dtype, math.prod(extent.shape), extent.offset)
        return values.reshape(extent.shape)


def read_file(path: StrPath, kind: str, version: int) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """The metadata and arrays of a file of this kind, of this format version or an older one."""
    stored = StoredFile(path, kind, version)
    stored.verify()
    return stored.metadata, {name: array.copy() for name, array in stored.unverified.items()}


def kind_of(path: StrPath) -> str | None:
    """The kind of one of our files; None for any other file, or one too damaged to tell."""
    try:
        return msgspec.json.decode(_index_text(_map(path), path), type=Identity).kind
    except (FileError, ValueError):
        return None


def _map(path: StrPath) -> memoryview:
    if not (source := expanded(path)).is_file():
        raise FileError(f"{path} is not a file." if source.exists() else f"{path} does not exist.")
    try:
        with source.open("rb") as file:
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except ValueError:
        raise FileError(f"{path} is empty.") from None
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from error


def _index_text(content: memoryview, path: StrPath) -> memoryview:
    if len(content) < HEADER.size or content[: len(MAGIC)] != MAGIC:
        raise FileError(f"{path} is not a Purrceptron file, or its beginning is damaged.")
    _, size, expected = HEADER.unpack_from(content)
    text = content[HEADER.size : size]
    if checksum(text) != expected:
        raise _damaged(path, "its checksum does not match")
    return text


def _check_identity(found: Identity, path: StrPath, kind: str, version: int) -> None:
    if found.kind != kind:
        raise FileError(f"{path} is a {found.kind} file, not a {kind} file.")
    if found.version > version:
        raise FileError(
            f"{path} has format version {found.version}, and this Purrceptron reads up to {version}. "
            "Upgrade it to open the file."
        )


def _damaged(path: StrPath, sign: str) -> FileError:
    return FileError(f"{path} is damaged or was altered: {sign}.")
