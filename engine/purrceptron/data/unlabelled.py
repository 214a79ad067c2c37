"""Images to predict on."""

import os
from collections.abc import Iterable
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
                files += _files_at(Path(source))
        pixels, failures = decode(Folder(Path()), files, settings, progress)
        parts.append(pixels)
        names += [file for file in files if file not in failures]
        skipped += [Skipped(file, reason) for file, reason in failures.items()]
    if not names:
        example = f" {skipped[0].path!r}: {skipped[0].reason}." if skipped else ""
        raise DataError(f"Found no readable image.{example}")
    return Images(parts[0] if len(parts) == 1 else np.concatenate(parts), names, tuple(skipped))


def _files_at(path: Path) -> list[str]:
    if not path.exists():
        raise DataError(f"{path} does not exist.")
    return [str(path / name) for name in Folder(path).images()] if path.is_dir() else [str(path)]
