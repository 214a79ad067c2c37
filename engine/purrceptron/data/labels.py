"""Labels in their many forms, as class indices and class names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from purrceptron.errors import DataError

Indices = NDArray[np.int64]

# How R, pandas, spreadsheets and databases write a gap. `None` is left out: it is many a class's name.
MISSING = {"", "NA", "N/A", "n/a", "#N/A", "<NA>", "nan", "NaN", "null", "NULL"}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # as `str` writes one that fits in 64 bits


def as_labels(y: ArrayLike, classes: Iterable[object] | None, count: int) -> tuple[Indices, tuple[str, ...]]:
    """The class index of each sample, and the classes' names. `count` samples tell which way `y` lies."""
    try:
        labels = np.asarray(y)
    except ValueError as error:
        raise DataError("y must hold one label for each sample.") from error
    if isinstance(classes, Mapping | set):
        raise DataError(f"classes is a {type(classes).__name__}. Pass a list, in the order of the indices.")
    given = [] if classes is None else list(classes)
    names = class_names(given)
    if labels.ndim == 2 and (labels.shape[1] == 1 or len(labels) == 1 < count):
        labels = labels.reshape(-1)
    elif labels.ndim == 2:
        labels = labels.T if len(labels) != count else labels
        names = names or class_names(range(labels.shape[1]))
        labels, given = _from_one_hot(labels), []  # a column's number is an index, whatever the classes
    if labels.ndim != 1:
        raise DataError(f"y must have the shape (samples,) or be one-hot, but its shape is {labels.shape}.")

    values, indices = np.unique(_plain(labels), return_inverse=True)
    if values.dtype.kind in "US":
        values, merged = np.unique([class_name(value) for value in values], return_inverse=True)
        indices = merged[indices]
    if not names:
        if gaps := sorted(MISSING.intersection(class_names(values))):
            raise DataError(
                f"y has missing labels, written {gaps[0]!r}. Remove those samples, or list it in classes."
            )
        return indices, class_names(values)
    if values.dtype.kind == "U":
        return find_classes(class_names(values), names)[indices], names
    return _as_indices(values, given, names)[indices], names


def class_names(classes: Iterable[object]) -> tuple[str, ...]:
    names = tuple(class_name(name) for name in classes)
    if len(set(names)) < len(names):
        raise DataError(f"Each class needs a name of its own, but the classes are {listing(names)}.")
    return names


def class_name(label: object) -> str:
    """macOS spells é as e and an accent, where other systems use one character."""
    text = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
    return unicodedata.normalize("NFC", text)


def find_classes(names: Sequence[str], classes: Sequence[str]) -> Indices:
    """The position of each name in `classes`. Case counts only where it tells two classes apart."""
    exact = {name: index for index, name in enumerate(classes)}
    found = []
    for name in names:
        alike = [name] if name in exact else spelt_like(name, classes)
        if len(alike) != 1:
            hint = " For class indices, pass Dataset(x, y, classes)." if name.isdigit() else ""
            raise DataError(f"Unknown class {name!r}: the classes are {listing(classes)}.{hint}")
        found.append(exact[alike[0]])
    return np.array(found, np.int64)


def spelt_like(name: str, classes: Iterable[str]) -> list[str]:
    return [each for each in classes if folded(each) == folded(name)]


def usual_spellings(labels: Iterable[str]) -> dict[str, str]:
    """`Cat` and `cat` are one class, under the commoner spelling. The letters `A` and `a` are two."""
    commonest: dict[str, str] = {}
    return {
        label: commonest.setdefault(folded(label) if len(label) > 1 else label, label)
        for label, _ in Counter(labels).most_common()
    }


def folded(name: str) -> str:
    """A name without what systems and people disagree on: case, and the form of its accents."""
    return class_name(name).casefold()


def label_values(classes: Sequence[str]) -> NDArray[Any]:
    """The labels that these names came from: integers or booleans if every name is one, else the names."""
    if set(classes) == {"False", "True"}:
        return np.array([name == "True" for name in classes])
    if all(_INTEGER.fullmatch(name) for name in classes):
        return np.array([int(name) for name in classes])
    return np.array(classes)


def listing(names: Sequence[object], most: int = 8) -> str:
    """Names for a message. `repr` makes newlines and escape codes harmless."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def _from_one_hot(labels: NDArray[Any]) -> Indices:
    if labels.dtype.kind not in "biuf" or not np.isin(labels, (0, 1)).all() or (labels.sum(1) != 1).any():
        raise DataError(
            f"y has shape {labels.shape} but is not one-hot: each sample needs exactly one class."
        )
    return np.asarray(labels.argmax(axis=1), np.int64)


def _plain(labels: NDArray[Any]) -> NDArray[Any]:
    """Labels as integers, booleans or text."""
    if labels.dtype.kind in "OT":
        values = labels.tolist()
        mixed = len({isinstance(value, str | bytes) for value in values}) > 1
        if mixed or any(np.ndim(value) for value in values) or (labels := np.array(values)).dtype == object:
            raise DataError("y has missing labels, or mixes text and numbers.")
    if labels.dtype.kind == "f":
        if not (whole := (np.abs(labels) < np.float64(2**53)) & (labels == np.rint(labels))).all():
            row = whole.argmin()
            raise DataError(f"Labels must be whole numbers or names, but y[{row}] is {labels[row]}.")
        return labels.astype(np.int64)
    if labels.dtype.kind not in "biuUS":
        raise DataError(f"Labels must be whole numbers or names, not values of type {labels.dtype}.")
    return labels


def _as_indices(values: NDArray[Any], given: list[object], classes: tuple[str, ...]) -> Indices:
    """Numbers that are all among the `given` classes stand for themselves. Others are indices."""
    if all(value in given for value in values.tolist()):
        return np.array([given.index(value) for value in values.tolist()], np.int64)
    indices = values.astype(np.int64)
    if (indices < 0).any() and set(names := class_names(indices)) <= set(classes):
        return find_classes(names, classes)
    if len(classes) == 2 and set(indices.tolist()) <= {-1, 1}:
        return (indices > 0).astype(np.int64)
    if len(outside := indices[(indices < 0) | (indices >= len(classes))]):
        raise DataError(
            f"y holds {outside[0]}, but {len(classes)} classes have indices 0 to {len(classes) - 1}."
        )
    return indices
