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
from purrceptron.data.decoding import Progress, decode
from purrceptron.data.image_settings import ImageSettings
from purrceptron.data.photos import Pixels, photo_to_pixels
from purrceptron.data.trees import Folder
from purrceptron.errors import DataError

Source = str | os.PathLike[str] | Image.Image

BATCH_BYTES = 32 << 20


class Images(NamedTuple):
    pixels: Pixels
    names: list[str]
    skipped: tuple[Skipped, ...]


def read_images(
    sources: Source | Iterable[Source], settings: ImageSettings, progress: Progress | None = None
) -> Images:
    """Image files, folders of them and Pillow images, in the order given. Unreadable files are skipped."""
    listed = [sources] if isinstance(sources, str | os.PathLike | Image.Image) else sources
    parts: list[Pixels] = []
    names: list[str] = []
    skipped: list[Skipped] = []
    for _, run in groupby(listed, key=lambda source: isinstance(source, Image.Image)):
        files = []
        for source in run:
            if isinstance(source, Image.Image):
                parts.append(photo_to_pixels(source, settings)[np.newaxis])
                names.append(getattr(source, "filename", "") or f"image {len(names)}")
            else:
                files += image_files(Path(source))
        read = _read_files(files, settings, progress)
        parts.append(read.pixels)
        names += read.names
        skipped += read.skipped
    if not names:
        example = f" {skipped[0].path!r}: {skipped[0].reason}." if skipped else ""
        raise DataError(f"Found no readable image.{example}")
    return Images(parts[0] if len(parts) == 1 else np.concatenate(parts), names, tuple(skipped))


def read_batches(files: Sequence[str], settings: ImageSettings) -> Iterator[Images]:
    """The files a batch at a time, so that any number fits in memory. A batch may have no readable one."""
    step = max(1, BATCH_BYTES // math.prod(settings.shape))
    return (_read_files(files[start : start + step], settings) for start in range(0, len(files), step))


def image_files(path: Path) -> list[str]:
    """The file itself, or the images in a folder."""
    if not path.exists():
        raise DataError(f"{path} does not exist.")
    return [str(path / name) for name in Folder(path).images()] if path.is_dir() else [str(path)]


def _read_files(files: Sequence[str], settings: ImageSettings, progress: Progress | None = None) -> Images:
    pixels, failures = decode(Folder(Path()), files, settings, progress)
    skipped = tuple(Skipped(file, reason) for file, reason in failures.items())
    return Images(pixels, [file for file in files if file not in failures], skipped)
