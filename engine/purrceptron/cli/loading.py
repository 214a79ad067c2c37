"""Loading a command's data, with a progress bar and a word on what was left out."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from purrceptron import data as datasets
from purrceptron.cli.output import warn_of_skipped
from purrceptron.data import Dataset, ImageSettings, Skipped
from purrceptron.errors import DataError, SettingsError
from purrceptron.terminal import progress_bar
from purrceptron.text import counted

MOST_CLASSES = 20

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Parts:
    train: Dataset
    test: Dataset | None
    skipped: tuple[Skipped, ...]


def load(source: Path, **how: Any) -> Dataset:
    with progress_bar("Loading") as show:
        data = datasets.load_dataset(source, progress=show, **how)
    warn_of_skipped(data.skipped)
    return data


def load_test(source: Path, settings: ImageSettings | None, classes: Sequence[str]) -> Dataset:
    data = load(source, settings=settings, classes=classes, split="test")
    if data.splits:
        log.info("Scoring on the %s split of %s.", data.splits[-1], source)
    return data


def load_parts(source: Path, test: Path | None, fraction: float | None, seed: int, **how: Any) -> Parts:
    """The test part is `test`, else a `fraction` of the source, else the source's own if it has one."""
    if test and fraction:
        raise SettingsError("Give --test or --test-fraction, not both.")
    if test and not test.exists():
        raise DataError(f"{test} does not exist.")
    data = load(source, **how)
    counts = [f"{name} ({count:,})" for name, count in zip(data.classes, np.bincount(data.y), strict=False)]
    more = f" and {len(counts) - MOST_CLASSES:,} more" if len(counts) > MOST_CLASSES else ""
    log.info("Classes: %s%s.", ", ".join(counts[:MOST_CLASSES]), more)
    datasets.check_skipped(data)
    datasets.check_classes(data)
    if fraction:
        return Parts(*datasets.split(data, fraction, seed), data.skipped)
    if not (test or data.splits):
        return Parts(data, None, data.skipped)
    held_out = _matched(load_test(test or source, data.image_settings, data.classes), data)
    if shared := datasets.count_shared(data, held_out):
        log.warning(
            "%s of the %s are also training samples, which flatters the score.",
            f"{shared:,}",
            counted(len(held_out), "test sample"),
        )
    return Parts(data, held_out, data.skipped + held_out.skipped)


def _matched(test: Dataset, train: Dataset) -> Dataset:
    """Raise now what scoring would raise after the training."""
    x = datasets.match_samples(
        test.x, train.x.shape[1:], train.x.dtype == "uint8", datasets.peaks_of(train.x)
    )
    return Dataset(x, test.with_classes(train.classes).y, train.classes, skipped=test.skipped)
