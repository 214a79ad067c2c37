"""Telling classes and splits from the paths of images."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import chain

from purrceptron.data.labels import class_name, folded, spelt_like
from purrceptron.data.split_names import SPLIT_NAME, Split, split_in, split_named
from purrceptron.errors import DataError

Labels = dict[str, str | None]  # the class of each file; None for a file that lies outside every class

# cat.0.jpg. Underscores do not count, or IMG_1.jpg and DSC_1.jpg would make two classes.
_LABELLED_NAME = re.compile(r"([\w-]*[^\W\d][\w-]*|[^\d.]+)\.\d+(?:\D.*)?\.\w+")
# test/unknown/1.jpg: libraries that want class folders make people invent one.
_PLACEHOLDERS = {"unknown", "unlabeled", "unlabelled", "images", "image", "imgs", "img", "data", "all"}
STRAY_FOLDERS, MOST_STRAYS, STRAY_SHARE = 2, 4, 0.1  # the latter two, of the images in each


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


def label_by_path(files: list[str], root: str, known: Collection[str]) -> dict[Split, Labels]:
    """The labelled splits among the images of the folder `root`. Without splits, all are for training.

    The `known` classes, a model's, tell a folder of one class from a wrapper.
    """
    top = _Level(files).unwrapped()
    roles = _split_folders(top)
    splits: dict[Split, Labels] = {}
    if "train" not in roles.values():
        apart = {file for folder in roles for file in top.folders[folder]}
        rest = _Level([file for file in files if file not in apart]).unwrapped() if apart else top
        _refuse_inner_splits(rest)
        _refuse_strays(rest, known)
        if labels := _labels(rest, known, root):
            splits["train"] = labels

    for folder in sorted(roles, key=lambda folder: roles[folder] != "train"):
        if roles[folder] == "train":
            _refuse_strays(top.enter(folder).unwrapped(), known)
        if labels := _labels(top.enter(folder), {*known, *classes_of(splits.get("train", {}))}):
            splits.setdefault(roles[folder], {}).update(labels)
    return splits


def classes_of(labels: Labels) -> set[str]:
    return {label for label in set(labels.values()) if label is not None}


def _split_folders(top: _Level) -> dict[str, Split]:
    """Which folders are splits. A name is not enough: trains, or valid signatures, can be a class."""
    named = _named_like_splits(top)
    others = [folder for folder in top.folders if folder not in named]
    if not named or not (others or top.loose):
        return named
    holding = [folder for folder in named if _holds_classes(top.enter(folder))]
    if train := next((folder for folder in holding if named[folder] == "train"), None):
        if len(named) > 1 or not others:
            return named
        if len(others) > 1:
            return {}  # a class of trains, with subfolders
        raise _split_or_class(train, others[0])
    for val in (folder for folder in holding if named[folder] == "val"):
        if others and not any(spelt_like(name, others) for name in classes_of(_labels(top.enter(val)))):
            raise _split_or_class(val, others[0])
    # Kaggle's unlabelled test folder lies beside data that is complete without it.
    complete = len(others) != 1 or _holds_classes(top.enter(others[0]))
    return {name: split for name, split in named.items() if name in holding or (complete and split == "test")}


def _named_like_splits(level: _Level) -> dict[str, Split]:
    """`train`, or `pets_train` beside `pets_test`; but not `freight_train` beside `test_tube`."""
    mentions = {folder: split for folder in level.folders if (split := split_in(folder))}
    rests = {folder: folded(SPLIT_NAME.sub("", folder)) for folder in mentions}
    splits_with = Counter(rest for rest, _ in {(rests[name], split) for name, split in mentions.items()})
    return {
        name: split for name, split in mentions.items() if not rests[name] or splits_with[rests[name]] > 1
    }


def _holds_classes(level: _Level) -> bool:
    return len(classes_of(_labels(level))) > 1


def _split_or_class(folder: str, other: str) -> DataError:
    return DataError(
        f"Cannot tell whether {folder!r} is a split, or a class beside {other!r}. "
        "Pass the folder of the training images itself, or rename it if it is a class."
    )


def _refuse_inner_splits(level: _Level) -> None:
    """A whole data set beside a folder of figures is no class."""
    for folder in level.folders:
        inner = level.enter(folder).unwrapped()
        named = _named_like_splits(inner)
        if len(named) > 1 and any(_holds_classes(inner.enter(split)) for split in named):
            raise DataError(
                f"{level.path + folder!r} holds splits of its own, and other images lie beside it. "
                "Pass that folder itself."
            )


def _refuse_strays(level: _Level, known: Collection[str]) -> None:
    """Nor is a folder of classes, beside a banner or a few figures."""
    if not 1 < len(level.folders) <= 1 + STRAY_FOLDERS:
        return
    *others, (count, folder) = sorted((len(files), folder) for folder, files in level.folders.items())
    few = all(size <= min(MOST_STRAYS, STRAY_SHARE * count) for size, _ in others)
    if few and _holds_classes(level.enter(folder)) and not spelt_like(folder, known):
        raise DataError(
            f"{level.path + folder!r} holds classes of its own, and only a few images lie beside it. "
            "Move those away or, if it is one class, move its images out of its subfolders."
        )


def _labels(level: _Level, known: Collection[str] = (), root: str = "") -> Labels:
    """The level's own labels; but if none is `known` and it lies within a known class, that class."""
    level = level.unwrapped()
    labels = _own_labels(level)
    within = [name for name in [root, *level.path.split("/")] if spelt_like(name, known)]
    if within and not any(spelt_like(name, known) for name in classes_of(labels)):
        return _all_as(level, within[0])
    return labels


def _own_labels(level: _Level) -> Labels:
    """Classes from subfolders, else from file names, else the folder itself as the one class."""
    by_folder: Labels = dict.fromkeys(level.loose)
    for folder, files in level.folders.items():
        by_folder |= dict.fromkeys(files, class_name(folder))
    if len(level.folders) > 1:
        return by_folder
    by_name = _labels_from_names(list(by_folder))
    if len(classes_of(by_name)) > 1:
        return by_name
    if _could_be_class(level.name):
        return _all_as(level, level.name)
    return next((each for each in (by_name, by_folder) if any(map(_could_be_class, classes_of(each)))), {})


def _could_be_class(name: str) -> bool:
    """Asked of a name that has no other class beside it."""
    return bool(name) and not split_in(name) and folded(name) not in _PLACEHOLDERS


def _all_as(level: _Level, name: str) -> Labels:
    """A stray picture from beside the folder gets no label."""
    files, label = chain(level.loose, *level.folders.values()), class_name(name)
    return {file: label if file.startswith(level.path) else None for file in files}


def _labels_from_names(files: list[str]) -> Labels:
    matches = [_LABELLED_NAME.fullmatch(class_name(file.rpartition("/")[2])) for file in files]
    if 2 * matches.count(None) >= len(files):
        return {}
    return {file: match[1] if match else None for file, match in zip(files, matches, strict=True)}
