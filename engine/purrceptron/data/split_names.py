"""The names that people give to training, validation and test data."""

import re
from collections.abc import Collection
from typing import Literal

from purrceptron.errors import SettingsError

Split = Literal["train", "val", "test"]

# What stands in for a split that the source does not have.
PREFERENCES: dict[Split, tuple[Split, ...]] = {
    "train": ("train", "val", "test"),
    "val": ("val", "test", "train"),
    "test": ("test", "val", "train"),
}
SPLIT_NAME = re.compile(
    r"(?<![a-z])(train|val|test)(?:ing|id|idation)?"
    r"(?:[ _-]?(?:\d+|set|data|dir|images|imgs|labels))?(?![a-z])",
    re.IGNORECASE,
)


def split_named(name: str) -> Split | None:
    """The split that a whole name such as `training_set`, `valid` or `test1` stands for."""
    return split_in(name) if SPLIT_NAME.fullmatch(name) else None


def split_in(name: str) -> Split | None:
    """The one split that a name such as `pets_train` or `trainLabels.csv` mentions."""
    words = {word.lower() for word in SPLIT_NAME.findall(name)}
    return next((split for split in PREFERENCES if words == {split}), None)


def choose_split(wanted: Split, present: Collection[Split]) -> Split:
    if wanted not in PREFERENCES:
        raise SettingsError(f"The split must be 'train', 'val' or 'test', not {wanted!r}.")
    return next(split for split in PREFERENCES[wanted] if split in present)


def stand_in_notes(wanted: Split, chosen: Split) -> list[str]:
    return [f"There is no labelled {wanted} split, so the {chosen} split stands in."] * (chosen != wanted)


def in_order(present: Collection[Split]) -> list[Split]:
    """For `Dataset.splits`. A source that is all one part has no splits."""
    return [split for split in PREFERENCES if split in present] if len(present) > 1 else []
