"""Fetches a data archive, by default Microsoft's Dogs vs. Cats."""

import logging
from pathlib import Path

import pooch

from purrceptron.errors import DataError, FileError
from purrceptron.storage import replacing
from purrceptron.storage.atomic import StrPath
from purrceptron.terminal import ShowProgress, progress_bar

DOGS_VS_CATS_URL = (
    "https://download.microsoft.com/download/3/E/1/3E1C3F21-ECDB-4869-8368-6DEBA77B919F/"
    "kagglecatsanddogs_5340.zip"
)
DOGS_VS_CATS_SHA256 = "b7974bd00a84a99921f36ee4403f089853777b5ae8d151c76a86e64900334af9"
MEGABYTE = 10**6

log = logging.getLogger(__name__)


def download(path: StrPath = "dogs-vs-cats.zip", url: str | None = None, sha256: str | None = None) -> Path:
    """Save the archive whole or not at all. A file that is there already is verified, and never replaced.

    Another `url` is checked only against a `sha256` that comes with it.
    """
    url = url or DOGS_VS_CATS_URL
    expected = (sha256 or (DOGS_VS_CATS_SHA256 if url == DOGS_VS_CATS_URL else "")).lower()
    if (target := Path(path)).exists():
        if not (expected and target.is_file() and pooch.file_hash(target) == expected):
            raise FileError(f"{path} exists and is not known to be this archive. Choose another name.")
        return target
    with replacing(target) as draft, progress_bar("Downloading (MB)") as show:
        try:
            pooch.HTTPDownloader(progressbar=_Meter(show), chunk_size=MEGABYTE)(url, str(draft), None)
        except (OSError, ValueError) as error:
            raise DataError(f"Cannot download {url}, so nothing was saved: {error}") from error
        found = pooch.file_hash(draft)
        if expected and found != expected:
            raise DataError(f"The download's SHA-256 is {found}, not {expected}, so nothing was saved.")
    if not expected:
        log.warning("There was no checksum to verify the download by. Its SHA-256 is %s.", found)
    return target


class _Meter:
    """Our progress bar, with the methods of tqdm's that Pooch calls."""

    def __init__(self, show: ShowProgress) -> None:
        self._show, self._done, self.total = show, 0, 0

    def update(self, count: int) -> None:
        self._done += count
        self._show(self._done / MEGABYTE, max(self.total, self._done) / MEGABYTE)

    def reset(self) -> None:
        self._done = 0

    close = reset
