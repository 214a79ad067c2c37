"""Reasons not to start training on a data set."""

from collections import Counter

import numpy as np

from purrceptron.data.dataset import Dataset
from purrceptron.errors import DataError

MAX_SKIPPED_SHARE = 0.25


def check_classes(data: Dataset) -> None:
    """Refuse data with nothing to tell apart."""
    if len(present := np.unique(data.y)) < 2:
        raise DataError(
            f"The data has only one class, {data.classes[present[0]]!r}. "
            "Training needs two or more, such as a folder of images for each."
        )


def check_skipped(data: Dataset) -> None:
    """Refuse data in which much of a class could not be read: what is left may not be typical of it."""
    unlabelled = [file.path for file in data.skipped if file.label is None]
    if len(unlabelled) >= max(len(data), 2):
        raise DataError(
            f"{len(unlabelled):,} files have no label, such as {unlabelled[0]!r}; {len(data):,} have one. "
            "Label the others, or move them away before training."
        )
    loaded = dict(zip(data.classes, np.bincount(data.y, minlength=len(data.classes)).tolist(), strict=True))
    for label, lost in Counter(file.label for file in data.skipped).items():
        if label is None:
            continue
        kept = loaded.get(label, 0)
        # One bad file is an accident, however small its class.
        if lost > MAX_SKIPPED_SHARE * (lost + kept) and (lost > 1 or not kept):
            example = next(file for file in data.skipped if file.label == label)
            raise DataError(
                f"{lost} of the {lost + kept} files of class {label!r} were skipped, such as "
                f"{example.path!r} ({example.reason}). Repair or remove them before training."
            )
