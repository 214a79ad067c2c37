"""Folders and zip archives behind one interface: a list of names, and a way to open each."""

import io
import os
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import IO

from purrceptron.data.limits import check_expansion
from purrceptron.data.photos import open_photo
from purrceptron.errors import DataError

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".gif", ".bmp", ".tif", ".tiff"),
    *(".webp", ".avif", ".heic", ".heif", ".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".j2k"),
    # Most of these cannot be read, but they are somebody's photos, and so are listed as skipped.
    *(".jxl", ".tga", ".psd", ".exr", ".hdr", ".pcx", ".qoi", ".dds", ".dcm", ".hif", ".jxr"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".pef", ".srw", ".raw"),
)
SYSTEM_NAMES = {"__macosx", "__pycache__", "thumbs.db", "@eadir", "$recycle.bin"}


class Tree(ABC):
    """Files under `root`, named by their relative path with forward slashes."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """Every file but hidden and system ones, sorted, so that all systems give the same order."""

    @abstractmethod
    def open(self, name: str) -> IO[bytes]: ...

    @abstractmethod
    def size(self, name: str) -> int: ...

    @abstractmethod
    def state(self) -> object:
        """A value that changes when any file is changed, added or removed."""

    def images(self) -> list[str]:
        """The files that are images by their name or by their content. The rest are stray documents."""
        found = [name for name in self.names if name.lower().endswith(IMAGE_SUFFIXES) or self._is_image(name)]
        if not found:
            packed = any(name.lower().endswith(".zip") for name in self.names)
            raise DataError(
                f"Found no images in {self.root}." + " It holds zip files: pass one of those." * packed
            )
        return found

    def _is_image(self, name: str) -> bool:
        try:
            with self.open(name) as file, open_photo(file):
                return True
        except Exception:  # see `decoding` for why
            return False


class Folder(Tree):
    @cached_property
    def names(self) -> list[str]:
        above = frozenset(map(_identity, [self.root, *self.root.resolve().parents]))
        return sorted(_walk(str(self.root), "", above))

    def open(self, name: str) -> IO[bytes]:
        return open(os.path.join(self.root, name), "rb")  # noqa: PTH118, PTH123 (pathlib is slower than decoding)

    def size(self, name: str) -> int:
        return (_stamp(str(self.root / name)) or (0,))[0]

    def state(self) -> object:
        return [(name, _stamp(f"{self.root}/{name}")) for name in self.names]


class Archive(Tree):
    """A zip file, read in place. Nothing is extracted, so a member's path leads nowhere."""

    @cached_property
    def names(self) -> list[str]:
        return sorted(self._members)

    def open(self, name: str) -> IO[bytes]:
        member = self._members[name]
        with self._zip.open(member) as file:
            return io.BytesIO(file.read(member.file_size))  # no more than the size that was checked

    def size(self, name: str) -> int:
        return self._members[name].file_size

    def state(self) -> object:
        return _stamp(str(self.root))

    @cached_property
    def _zip(self) -> zipfile.ZipFile:
        try:
            try:
                return zipfile.ZipFile(self.root, metadata_encoding="utf-8")  # macOS does not declare it
            except UnicodeDecodeError:
                return zipfile.ZipFile(self.root, metadata_encoding="cp850")  # Windows
        except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError) as error:
            raise DataError(f"{self.root} is a damaged or incomplete zip file: {error}.") from error

    @cached_property
    def _members(self) -> dict[str, zipfile.ZipInfo]:
        members = {}
        for member in self._zip.infolist():
            *folders, name = member.filename.replace("\\", "/").split("/")
            parts = [*(folder for folder in folders if folder not in ("", ".")), name]
            if name and not any(map(_is_hidden, parts)):
                members["/".join(parts)] = member
        if any(member.flag_bits & 1 for member in members.values()):
            raise DataError(f"{self.root} needs a password. Unpack it, and pass the folder.")
        # zipfile does not bound the output of the other methods.
        if {member.compress_type for member in members.values()} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
            raise DataError(f"{self.root} is not compressed with Deflate. Unpack it, and pass the folder.")
        sizes = [member.file_size for member in members.values()]
        check_expansion(str(self.root), self.root.stat().st_size, sizes)
        return members


def _walk(folder: str, prefix: str, above: frozenset[tuple[int, int]]) -> Iterator[str]:
    """Follows symbolic links, but not back to a folder `above`."""
    try:
        entries = [entry for entry in os.scandir(folder) if not _is_hidden(entry.name)]
    except OSError as error:
        raise DataError(f"Cannot list {folder!r}: {error.strerror}.") from error
    for entry in entries:
        if entry.is_symlink() and _stamp(entry.path) is None:
            yield prefix + entry.name  # a broken link is reported like any unreadable file
        elif entry.is_file():
            yield prefix + entry.name
        elif entry.is_dir() and (identity := _identity(Path(entry))) not in above:
            yield from _walk(entry.path, f"{prefix}{entry.name}/", above | {identity})


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in SYSTEM_NAMES


def _identity(folder: Path) -> tuple[int, int]:
    status = folder.stat()
    return status.st_dev, status.st_ino


def _stamp(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    # The change time moves even when a tool puts the modification time back.
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
