"""Putting a finished file in place in one step, so that a crash leaves the old file or the new one."""

import itertools
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from purrceptron.errors import FileError

StrPath = str | os.PathLike[str]

DRAFT_SUFFIX = ".purrceptron-draft"
ABANDONED_AFTER_SECONDS = 3600


def expanded(path: StrPath) -> Path:
    """With ~ as the home folder."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises on a name such as ~old.h5)


def check_replaceable(path: StrPath, what: str, is_ours: Callable[[Path], bool]) -> None:
    """Refuse a path that cannot be written. Only an empty file, or one of ours, is ever replaced."""
    target = expanded(path)
    with drafting(path), suppress(FileNotFoundError):
        size = target.stat().st_size
        if not target.is_file() or (size and not is_ours(target)):
            raise FileError(f"{path} exists and is not {what}. Choose another name, or delete it.")
        if not os.access(target, os.W_OK):
            raise FileError(f"{path} is read-only. Choose another name, or delete it.")


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path to write to. If the block ends well, that file becomes `path`."""
    with drafting(path) as draft:
        yield draft
        replace(draft, path)


@contextmanager
def drafting(path: StrPath) -> Iterator[Path]:
    """Yield an empty hidden file beside `path`, and remove it afterwards unless it was moved."""
    target = _followed(path)
    draft = target.parent / f".{os.urandom(6).hex()}{DRAFT_SUFFIX}"
    try:
        _remove_abandoned(target.parent)
        draft.touch(exist_ok=False)
        yield draft
    except FileError:
        raise
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise FileError(f"Cannot write {path}: {reason}.") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def replace(draft: Path, path: StrPath) -> Path:
    """Move `draft` to `path`, over any file that is there."""
    target = _followed(path)
    _flush(draft)
    with suppress(OSError):  # a private file stays private
        shutil.copymode(target, draft)
    draft.replace(target)
    _flush_folder(target.parent)
    return expanded(path)


def publish(draft: Path, path: StrPath) -> Path:
    """Give `draft` the first free name of model.h5, model-2.h5, ..., and return that name."""
    _flush(draft)
    first = candidate = expanded(path)
    for number in itertools.count(2):
        with suppress(FileExistsError):
            _claim(draft, candidate)
            break
        candidate = first.with_stem(f"{first.stem}-{number}")
    _flush_folder(first.parent)
    return candidate


def _claim(draft: Path, name: Path) -> None:
    try:
        name.hardlink_to(draft)  # unlike a rename, this fails if another process took the name
    except OSError:
        # FAT and some network drives have no links. A name that is taken fails here again.
        name.touch(exist_ok=False)
        shutil.move(draft, name)


def _followed(path: StrPath) -> Path:
    """Writing to a symbolic link replaces the file that it points to."""
    return Path(os.path.realpath(expanded(path)))


def _remove_abandoned(folder: Path) -> None:
    """A killed process cannot remove its draft, so the next writer does."""
    for draft in folder.glob(f".*{DRAFT_SUFFIX}"):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                draft.unlink()


def _flush(path: Path, mode: int = os.O_RDWR) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _flush_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows cannot open a folder
        _flush(folder, os.O_RDONLY)
