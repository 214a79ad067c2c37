"""Images to predict on."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from purrceptron.data.dataset import Skipped
from purrceptron.data.decoding import decode
from purrceptron.data.image_settings import ImageSettings
from purrceptron.data.photos import Pixels, photo_to_pixels
from purrceptron.data.trees import Folder
from purrceptron.errors import DataError
from purrceptron.storage.atomic import StrPath, expanded

BATCH_BYTES = 32 << 20


class Images(NamedTuple):
    pixels: Pixels
    names: list[str]
    skipped: tuple[Skipped, ...]


def read_images(sources: Iterable[object], settings: ImageSettings) -> Pixels:
    """Image files, folders of them and Pillow images, in order. Skipping one would shift every later row."""
    parts: list[Pixels] = []
    for _, run in groupby(sources, key=lambda source: isinstance(source, Image.Image)):
        files = []
        for source in run:
            if isinstance(source, Image.Image):
                parts.append(photo_to_pixels(source, settings)[np.newaxis])
            elif isinstance(source, str | os.PathLike):
                files += image_files(source)
            else:
                raise DataError(f"A list of images cannot hold a {type(source).__name__}. Pass arrays apart.")
        pixels, _, skipped = _read_files(files, settings)
        if skipped:
            raise DataError(f"Cannot read {skipped[0].path!r}: {skipped[0].reason}.")
        parts.append(pixels)
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def read_batches(files: Sequence[str], settings: ImageSettings) -> Iterator[Images]:
    """The files a batch at a time, so that any number fits in memory. A batch may have no readable one."""
    step = max(1, BATCH_BYTES // math.prod(settings.shape))
    return (_read_files(files[start : start + step], settings) for start in range(0, len(files), step))


def image_files(source: StrPath) -> list[str]:
    """The file itself, or the images in a folder."""
    if not (path := expanded(source)).exists():
        raise DataError(f"{path} does not exist.")
    return [str(path / name) for name in Folder(path).images()] if path.is_dir() else [str(path)]


def _read_files(files: Sequence[str], settings: ImageSettings) -> Images:
    pixels, failures = decode(Folder(Path()), files, settings, None)
    skipped = tuple(Skipped(file, reason) for file, reason in failures.items())
    return Images(pixels, [file for file in files if file not in failures], skipped)
