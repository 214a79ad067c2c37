"""Data sets in other programs' .h5 and .npz files."""

import math
import zipfile
import zlib
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from purrceptron.data.dataset import Dataset
from purrceptron.data.labels import listing
from purrceptron.data.limits import memory_for
from purrceptron.data.split_names import Split, choose_split, in_order, split_in, split_named, stand_in_notes
from purrceptron.errors import DataError
from purrceptron.storage.container import METADATA

ROLES = {"x": "x", "images": "x", "y": "y", "labels": "y"}
CLASS_LISTS = ("list_classes", "classes", "class_names")


def read_hdf5(path: Path, split: Split) -> Dataset:
    import h5py

    def read(name: str) -> NDArray[Any]:
        # Links and these two kinds of storage would silently read other files.
        array = file[name] if isinstance(file.get(name, getlink=True), h5py.HardLink) else None
        if not isinstance(array, h5py.Dataset) or array.is_virtual or array.external:
            raise DataError(f"{name!r} is a link, a group or stored in another file, and is not followed.")
        with _room(name, array.shape, array.dtype):
            if array.size and array.id.get_space_status() == h5py.h5d.SPACE_STATUS_NOT_ALLOCATED:
                raise DataError(f"{name!r} declares the shape {array.shape}, but was never written.")
            return np.asarray(array[()])

    try:
        with h5py.File(path, "r", locking=False) as file:
            if file.userblock_size and METADATA in file:  # ours, and past checking
                raise DataError("it is a Purrceptron file whose beginning is damaged.")
            return _assemble(file, read, split)
    except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise DataError(f"Cannot read {path}: {error}") from error


def read_npz(path: Path, split: Split) -> Dataset:
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist()]
            return _assemble(names, partial(_read_npy, archive), split)
    except (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"Cannot read {path}: {error}") from error


def _read_npy(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    with archive.open(f"{name}.npy") as file:
        read_header = (
            npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        )
        shape, _, dtype = read_header(file)
        if dtype.hasobject:
            raise DataError(
                f"{name!r} holds pickled objects, which could run code. Save it as numbers or text."
            )
        file.seek(0)
        with _room(name, shape, dtype):
            return npy.read_array(file, allow_pickle=False)


def _room(name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> AbstractContextManager[None]:
    return memory_for(math.prod(shape) * dtype.itemsize, f"{name!r}, of shape {shape},")


def _assemble(keys: Iterable[str], read: Callable[[str], NDArray[Any]], split: Split) -> Dataset:
    """Pair up x and y, x_train and y_train, test_set_x and test_set_y, and so on."""
    names = list(keys)
    found: dict[Split, dict[str, str]] = {}
    for name in names:
        words = name.lower().split("_")
        roles = [ROLES[word] for word in words if word in ROLES]
        rest = "_".join(word for word in words if word not in ROLES)
        if len(roles) == 1 and (part := split_named(rest or "train")):
            found.setdefault(part, {})[roles[0]] = name
    pairs = {part: pair for part, pair in found.items() if len(pair) == 2}
    if not pairs:
        raise DataError(f"it needs arrays named x and y, and holds {listing(names) or 'nothing'}.")
    pair = pairs[chosen := choose_split(split, pairs)]
    # A file of one part is meant whole, but nobody should take its training samples for a test.
    notes = stand_in_notes(split, chosen) if len(pairs) > 1 or split_in(pair["x"]) == "train" else []
    classes = next((read(name).reshape(-1).tolist() for name in CLASS_LISTS if name in names), None)
    return Dataset(read(pair["x"]), read(pair["y"]), classes, splits=in_order(pairs), notes=notes)
