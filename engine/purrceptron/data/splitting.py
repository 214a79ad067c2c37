"""Splits that give honest scores: identical samples stay on one side."""

import logging

import numpy as np
from xxhash import xxh3_128_digest

from purrceptron.data.dataset import Dataset
from purrceptron.data.labels import Indices, listing
from purrceptron.errors import DataError, SettingsError

log = logging.getLogger(__name__)


def split(data: Dataset, fraction: float, seed: int) -> tuple[Dataset, Dataset]:
    """Copies of the training part and the test part that `split_rows` chooses."""
    train, test = split_rows(data, fraction, seed)
    return data.take(train), data.take(test)


def split_rows(data: Dataset, fraction: float, seed: int) -> tuple[Indices, Indices]:
    """The rows to train on and to test on, each in order. Each class gives about `fraction` to the test."""
    if not 0 < fraction < 1:
        raise SettingsError(f"The fraction to hold out must lie between 0 and 1, not {fraction}.")
    first_seen: dict[bytes, int] = {}
    # A group of identical samples goes by its first row.
    groups = np.array([first_seen.setdefault(mark, row) for row, mark in enumerate(_fingerprints(data))])
    sizes = np.bincount(groups, minlength=len(data))
    shuffled = np.random.RandomState(seed).permutation(np.flatnonzero(sizes))

    held_out = np.zeros(len(data), bool)
    for label in np.unique(data.y):
        candidates = shuffled[data.y[shuffled] == label]
        held_out[candidates] = _choose(sizes[candidates].tolist(), fraction)
    if not held_out.any():
        raise DataError("There are too few distinct samples to hold some out: a class needs at least two.")
    if whole := [data.classes[label] for label in np.setdiff1d(data.y, data.y[held_out[groups]])]:
        log.warning("Too few distinct samples to hold any out of %s: all stay in training.", listing(whole))
    return np.flatnonzero(~held_out[groups]), np.flatnonzero(held_out[groups])


def count_shared(train: Dataset, test: Dataset) -> int:
    """How many test samples are also training samples."""
    seen = set(_fingerprints(train))
    return sum(mark in seen for mark in _fingerprints(test))


def _fingerprints(data: Dataset) -> list[bytes]:
    return [xxh3_128_digest(sample.data) for sample in data.x]


def _choose(sizes: list[int], fraction: float) -> list[bool]:
    """Which groups of one class to hold out. Of two or more groups, each side gets at least one."""
    if len(sizes) < 2:
        return [False] * len(sizes)
    smallest, total = min(sizes), sum(sizes)
    room = min(max(round(fraction * total), smallest), total - smallest)
    chosen = []
    for size in sizes:
        chosen.append(size <= room)
        room -= size * chosen[-1]
    return chosen
