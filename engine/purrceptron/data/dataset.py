"""Labelled samples."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from purrceptron.data.image_settings import ImageSettings
from purrceptron.data.labels import Indices, as_labels, class_names, find_classes, listing
from purrceptron.data.samples import COURSE_LAYOUT, Samples, as_samples
from purrceptron.errors import DataError


@dataclass(frozen=True)
class Skipped:
    """A file that gave no sample, why, and its class if it had one."""

    path: str
    reason: str
    label: str | None = None


class Dataset:
    """Samples `x`, their class indices `y`, and the names of the `classes`.

    uint8 samples stand for value / 255, and floats for themselves. Without `classes`, the distinct
    labels are the classes, sorted. `splits` names the splits that the source held, if any, and `notes`
    has the warnings that loading gave.
    """

    def __init__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        classes: Iterable[object] | None = None,
        *,
        skipped: Iterable[Skipped] = (),
        splits: Iterable[str] = (),
        notes: Iterable[str] = (),
    ) -> None:
        samples = as_samples(x)
        if samples.ndim < 2 or not len(samples):
            raise DataError(f"x needs the shape (samples, ...) and at least one sample, not {samples.shape}.")
        self.y, self.classes = as_labels(y, classes, len(samples))
        if len(self.y) != len(samples):
            transposed = samples.ndim == 2 and samples.shape[1] == len(self.y)
            hint = f" {COURSE_LAYOUT}" if transposed else ""
            raise DataError(f"x has {len(samples)} samples and y has {len(self.y)} labels.{hint}")
        self._x = _read_only(samples)
        self.skipped = tuple(skipped)
        self.splits = tuple(splits)
        self.notes = tuple(notes)

    @property
    def x(self) -> Samples:
        """The samples: C-contiguous and read-only, since the memory may be the caller's or a file's."""
        return self._x

    @property
    def image_settings(self) -> ImageSettings | None:
        """How to bring a photo to the form of these samples; None unless they are uint8 images."""
        return ImageSettings.from_shape(self._x.shape[1:]) if self._x.dtype == np.uint8 else None

    def __len__(self) -> int:
        return len(self.y)

    def __repr__(self) -> str:
        return f"<Dataset of {self._x.shape} {self._x.dtype}, classes {listing(self.classes)}>"

    def take(self, rows: Indices) -> "Dataset":
        """A copy of these rows, with all the classes."""
        return Dataset(self._rows(rows), self.y[rows], self.classes, skipped=self.skipped)

    def with_classes(self, classes: Iterable[object]) -> Self:
        """The same samples, with `y` counting in `classes`. They are matched by name."""
        relabelled = copy.copy(self)
        relabelled.classes = class_names(classes)
        present, indices = np.unique(self.y, return_inverse=True)
        relabelled.y = find_classes([self.classes[index] for index in present], relabelled.classes)[indices]
        return relabelled

    def _rows(self, rows: Indices) -> Samples:
        return self._x[rows]


def _read_only(array: Samples) -> Samples:
    view = array.view()
    view.flags.writeable = False
    return view
