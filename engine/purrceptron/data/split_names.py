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
_SPLIT_NAME = re.compile(
    r"(?:seg_)?(train|val|test)(?:ing|id|idation)?[ _-]?(?:\d*|set|data|images|labels)", re.IGNORECASE
)


def split_named(name: str) -> Split | None:
    """The split that a name such as `training_set`, `valid` or `test1` stands for."""
    match = _SPLIT_NAME.fullmatch(name)
    return next((split for split in PREFERENCES if match and match[1].lower() == split), None)


def choose_split(wanted: Split, present: Collection[Split]) -> Split:
    if wanted not in PREFERENCES:
        raise SettingsError(f"The split must be 'train', 'val' or 'test', not {wanted!r}.")
    return next(split for split in PREFERENCES[wanted] if split in present)


def in_order(present: Collection[Split]) -> list[Split]:
    """For `Dataset.splits`. A source that is all one part has no splits."""
    return [split for split in PREFERENCES if split in present] if len(present) > 1 else []
