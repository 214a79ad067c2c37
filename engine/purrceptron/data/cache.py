"""Decoded folders and archives, kept as prepared files so that a second run skips the decoding."""

import logging
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import PIL
import platformdirs
from xxhash import xxh3_64_hexdigest

from purrceptron.data.dataset import Dataset
from purrceptron.data.decoding import UNREADABLE
from purrceptron.data.photos import reads_heic
from purrceptron.data.prepared import PreparedDataset, save_prepared
from purrceptron.data.trees import Folder, Tree
from purrceptron.errors import SettingsError

logger = logging.getLogger(__name__)

DEFAULT_LIMIT_GB = 4
_DIGEST = "[0-9a-f]" * 16


def cached(tree: Tree, request: object, load: Callable[[], Dataset]) -> Dataset:
    """What `load` gave for this `request` before, unless anything that could affect it has changed."""
    if not (limit := _limit_bytes()):
        return load()
    decoder = Folder(Path(__file__).parent).state(), PIL.__version__, reads_heic()
    source = _digest(tree.root, tree.root.resolve(), request)
    entry = _folder() / f"{source}-{_digest(tree.state(), decoder)}.h5"
    with suppress(OSError, ValueError):  # missing or damaged
        return _open(entry)

    data = load()
    passing_failure = any(file.reason.startswith(UNREADABLE) for file in data.skipped)
    if data.x.nbytes <= limit and not passing_failure:
        try:
            _make_room(entry, source, limit - data.x.nbytes)
            if shutil.disk_usage(entry.parent).free > 4 * data.x.nbytes:  # the model needs room too
                save_prepared(data, entry)
        except OSError as error:
            logger.info("The decoded images were not cached: %s", error)
    return data


def _open(entry: Path) -> Dataset:
    data = PreparedDataset(entry)
    data.verify()  # now, while the images can still be decoded again
    with suppress(OSError):
        os.utime(entry)  # marks it as recently used
    return data


def _make_room(entry: Path, source: str, budget: float) -> None:
    """Remove this source's outdated entries, and then the least recently used ones."""
    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    for outdated in entry.parent.glob(f"{source}-{_DIGEST}.h5"):
        outdated.unlink(missing_ok=True)
    others = {path: path.stat() for path in entry.parent.glob(f"{_DIGEST}-{_DIGEST}.h5")}
    for path in sorted(others, key=lambda path: others[path].st_mtime_ns, reverse=True):
        budget -= others[path].st_size
        if budget < 0:
            path.unlink(missing_ok=True)


def _folder() -> Path:
    return Path(
        os.environ.get("PURRCEPTRON_CACHE_DIR") or platformdirs.user_cache_dir("purrceptron"), "images"
    )


def _limit_bytes() -> float:
    text = os.environ.get("PURRCEPTRON_CACHE_GB") or DEFAULT_LIMIT_GB
    try:
        return float(text) * 1e9
    except ValueError:
        raise SettingsError(f"PURRCEPTRON_CACHE_GB must be a number, not {text!r}.") from None


def _digest(*values: object) -> str:
    return xxh3_64_hexdigest(repr(values).encode())
