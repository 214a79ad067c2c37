"""Telling classes and splits from the paths of images."""

import logging
import re
from collections import defaultdict

from purrceptron.data.labels import class_name
from purrceptron.data.split_names import Split, split_named
from purrceptron.errors import DataError

logger = logging.getLogger(__name__)

Labels = dict[str, str | None]  # the class of each file; None for a file that lies outside every class

# cat.0.jpg. Underscores do not count, or IMG_1.jpg and DSC_1.jpg would make two classes.
_LABELLED_NAME = re.compile(r"([\w-]*[^\W\d][\w-]*|[^\d.]+)\.\d+(?:\D.*)?\.\w+")


class _Level:
    """The images under one folder: those that lie loose in it, and those of each subfolder."""

    def __init__(self, files: list[str], path: str = "") -> None:
        self.path = path
        self.name = path.rstrip("/").rpartition("/")[2]
        self.loose: list[str] = []
        self.folders: dict[str, list[str]] = defaultdict(list)
        for file in files:
            folder, slash, _ = file[len(path) :].partition("/")
            (self.folders[folder] if slash else self.loose).append(file)

    def enter(self, folder: str) -> "_Level":
        return _Level(self.folders[folder], f"{self.path}{folder}/")

    def unwrapped(self) -> "_Level":
        """Look through a folder that only holds another one, and perhaps a stray picture."""
        if len(self.folders) == 1:
            [(folder, files)] = self.folders.items()
            if len(files) > len(self.loose) and not (self.loose and split_named(folder) == "test"):
                inner = self.enter(folder).unwrapped()
                inner.loose += self.loose
                return inner
        return self


def label_by_path(files: list[str]) -> dict[Split, Labels]:
    """The labelled splits among these images. Without splits, all are for training."""
    top = _Level(files).unwrapped()
    roles = _split_folders(top)
    splits: dict[Split, Labels] = {}
    if "train" in roles.values():
        _leave_out(top, [folder for folder in top.folders if folder not in roles], "lies beside the splits")
    else:
        apart = {file for folder in roles for file in top.folders[folder]}
        if rest := _labels(_Level([file for file in files if file not in apart]) if apart else top):
            splits["train"] = rest

    for folder in sorted(roles, key=lambda folder: roles[folder] != "train"):
        labels = _labels(top.enter(folder))
        classes = _folded_classes(labels)
        # One subfolder, such as test/unknown, makes no class unless training has it too.
        if len(classes) > 1 or classes & _folded_classes(splits.get("train", {})):
            splits.setdefault(roles[folder], {}).update(labels)
        elif splits:
            _leave_out(top, [folder], "has no labels")
    return splits


def _split_folders(top: _Level) -> dict[str, Split]:
    """Which folders are splits. A name is not enough: trains, or valid signatures, can be a class."""
    named = {folder: split for folder in top.folders if (split := split_named(folder))}
    others = [folder for folder in top.folders if folder not in named]
    if not others and not top.loose:
        return named
    holding = {folder for folder in named if len(classes_of(_labels(top.enter(folder)))) > 1}
    if train := next((folder for folder in named if folder in holding and named[folder] == "train"), None):
        if len(named) > 1 or not others:
            return named
        if len(others) > 1:
            return {}  # a class of trains, with subfolders
        raise DataError(
            f"Cannot tell whether {train!r} is a split, or a class beside {others[0]!r}. "
            "Pass that folder itself if it is the split, or rename it if it is a class."
        )
    # Kaggle's unlabelled test folder lies beside data that is complete without it.
    complete = len(others) != 1
    return {name: split for name, split in named.items() if name in holding or (complete and split == "test")}


def classes_of(labels: Labels) -> set[str]:
    return {label for label in set(labels.values()) if label is not None}


def _labels(level: _Level) -> Labels:
    """Classes from subfolders, else from file names, else the folder itself as the one class."""
    level = level.unwrapped()
    labels: Labels = dict.fromkeys(level.loose)
    for folder, files in level.folders.items():
        labels |= dict.fromkeys(files, class_name(folder))
    if len(level.folders) > 1:
        return labels
    by_name = _labels_from_names(list(labels))
    if len(classes_of(by_name)) > 1 or not level.name or split_named(level.name):
        return by_name
    return dict.fromkeys(labels, class_name(level.name))


def _labels_from_names(files: list[str]) -> Labels:
    matches = [_LABELLED_NAME.fullmatch(class_name(file.rpartition("/")[2])) for file in files]
    if 2 * matches.count(None) >= len(files):
        return {}
    return {file: match[1] if match else None for file, match in zip(files, matches, strict=True)}


def _folded_classes(labels: Labels) -> set[str]:
    return {name.casefold() for name in classes_of(labels)}


def _leave_out(level: _Level, folders: list[str], why: str) -> None:
    for folder in folders:
        logger.warning("Left out the folder %r, which %s.", level.path + folder, why)
