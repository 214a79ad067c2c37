"""`load_dataset`: one door for every kind of source."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from PIL import Image

from purrceptron.data.array_files import read_hdf5, read_npz
from purrceptron.data.dataset import Dataset
from purrceptron.data.decoding import Progress, allocate
from purrceptron.data.image_sets import Request, read_image_set
from purrceptron.data.image_settings import ImageSettings
from purrceptron.data.photos import photo_to_pixels
from purrceptron.data.prepared import PreparedDataset
from purrceptron.data.split_names import Split
from purrceptron.data.tables import TABLE_SUFFIXES
from purrceptron.data.trees import Archive, Folder
from purrceptron.errors import DataError
from purrceptron.storage.atomic import StrPath, expanded
from purrceptron.storage.container import MAGIC

log = logging.getLogger(__name__)


def load_dataset(
    source: StrPath,
    size: int | None = None,
    *,
    settings: ImageSettings | None = None,
    classes: Iterable[str] = (),
    split: Split = "train",
    progress: Progress | None = None,
) -> Dataset:
    """Load a folder or a zip of images, a CSV table beside its images, or an .h5 or .npz file.

    Photos are stretched to `size` × `size`, 64 by default; arrays keep their size unless one is given.
    Data for a model to be scored on takes the model's `settings` instead, and its `classes`, by which a
    folder of one class is recognised. Of a source with splits, `split` is loaded, or the nearest to it.
    `progress` is called with the number of images done and their total.
    """
    path = expanded(source)
    photos = settings or (ImageSettings() if size is None else ImageSettings(size, size))
    request, start = Request(photos, split, tuple(classes)), b"" if path.is_dir() else _first_bytes(path)
    if path.is_dir():
        data = read_image_set(Folder(path), request, progress)
    elif path.suffix.lower() in TABLE_SUFFIXES:
        data = read_image_set(Folder(path.parent), request._replace(table=path.name), progress)
    elif start.startswith(b"PK") and path.suffix.lower() != ".npz":
        data = read_image_set(Archive(path), request, progress)
    else:
        data = _at_size(_read_arrays(path, start, split), size, settings, path)
    for note in data.notes:
        log.warning("%s", note)
    return data


def _read_arrays(path: Path, start: bytes, split: Split) -> Dataset:
    if start.startswith(MAGIC):
        data = PreparedDataset(path)
        data.splits = data.notes = ()  # they tell of its source; it holds only the split that was prepared
        return data
    if start.startswith(b"PK"):
        return read_npz(path, split)
    import h5py

    if h5py.is_hdf5(path):  # its signature may lie behind a user block
        return read_hdf5(path, split)
    raise DataError(f"{path} is not a folder of images, a .zip, an .h5 or an .npz file, or it is damaged.")


def _at_size(data: Dataset, size: int | None, settings: ImageSettings | None, path: Path) -> Dataset:
    if stored := data.image_settings:
        wanted = settings or (stored if size is None else replace(stored, height=size, width=size))
        return data if wanted == stored else _resized(data, wanted)
    if size is not None and data.x.shape[1:3] != (size, size):
        raise DataError(f"Only uint8 images can be resized, and {path} holds {data.x.shape} {data.x.dtype}.")
    return data


def _first_bytes(path: Path) -> bytes:
    if not path.exists():
        raise DataError(f"{path} does not exist.")
    try:
        with path.open("rb") as file:
            return file.read(len(MAGIC))
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error


def _resized(data: Dataset, settings: ImageSettings) -> Dataset:
    pixels = allocate(len(data), settings)
    for row, image in enumerate(data.x):
        plane = image[..., 0] if image.shape[2:] == (1,) else image
        pixels[row] = photo_to_pixels(Image.fromarray(plane), settings)
    return Dataset(pixels, data.y, data.classes, skipped=data.skipped, splits=data.splits, notes=data.notes)
