"""Prepared files: a decoded data set that opens at once."""

from typing import Any

import msgspec
import numpy as np

from purrceptron.data.dataset import Dataset, Skipped
from purrceptron.data.labels import Indices
from purrceptron.data.samples import Samples
from purrceptron.errors import FileError
from purrceptron.storage import StoredFile, write_file
from purrceptron.storage.atomic import StrPath

PREPARED_KIND = "dataset"
VERSION = 1


class _Description(msgspec.Struct):
    classes: list[str]
    skipped: list[Skipped]
    splits: list[str]
    notes: list[str] = []


def save_prepared(data: Dataset, path: StrPath) -> None:
    """Write `data` to one HDF5 file, which `load_dataset` maps into memory."""
    description = _Description([*data.classes], [*data.skipped], [*data.splits], [*data.notes])
    write_file(path, PREPARED_KIND, VERSION, msgspec.to_builtins(description), {"x": data.x, "y": data.y})


class PreparedDataset(Dataset):
    """A data set whose samples stay in their file, and are verified when they are first asked for."""

    def __init__(self, path: StrPath) -> None:
        self._file = StoredFile(path, PREPARED_KIND, VERSION)
        try:
            described = msgspec.convert(self._file.metadata, _Description)
            x, y = self._file.unverified["x"], self._file.read("y")
        except (msgspec.ValidationError, KeyError) as error:
            raise FileError(f"{path} does not hold a data set: {error}.") from error
        if x.dtype != np.uint8:  # floats are about to be searched for NaN
            self.verify()
        super().__init__(x, y, **msgspec.structs.asdict(described))

    def verify(self) -> None:
        self._file.verify()

    @property
    def x(self) -> Samples:
        self.verify()
        return self._x

    def _rows(self, rows: Indices) -> Samples:
        return self._file.read("x", rows)

    def __reduce__(self) -> tuple[Any, ...]:
        """A memory map cannot go to another process, so a plain data set goes instead."""
        more = {"skipped": self.skipped, "splits": self.splits, "notes": self.notes}
        return Dataset, (self.x, self.y, self.classes), more

    def __copy__(self) -> "PreparedDataset":
        twin = object.__new__(PreparedDataset)
        vars(twin).update(vars(self))
        return twin
