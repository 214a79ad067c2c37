"""A data set from the images of a folder or an archive."""

from functools import partial
from itertools import accumulate
from typing import NamedTuple

from purrceptron.data.cache import cached
from purrceptron.data.dataset import Dataset, Skipped
from purrceptron.data.decoding import Progress, decode
from purrceptron.data.image_settings import ImageSettings
from purrceptron.data.labels import folded, listing, usual_spellings
from purrceptron.data.layout import Labels, classes_of, label_by_path
from purrceptron.data.split_names import Split, choose_split, in_order, stand_in_notes
from purrceptron.data.tables import TABLE_SUFFIXES, label_by_tables
from purrceptron.data.trees import Tree
from purrceptron.errors import DataError

NOT_LABELS = ("submission", "prediction")  # in a table's name


class Request(NamedTuple):
    settings: ImageSettings
    split: Split
    classes: tuple[str, ...]  # those of the model that is to be scored
    table: str | None = None  # the one to take labels from, whatever else there is


def read_image_set(tree: Tree, request: Request, progress: Progress | None) -> Dataset:
    """One split of the tree's images."""
    return cached(tree, request, partial(_read, tree, request, progress))


def _read(tree: Tree, request: Request, progress: Progress | None) -> Dataset:
    images = tree.images()
    splits, notes = _labelled_splits(tree, images, request)
    chosen = choose_split(request.split, splits)
    if left_out := _left_out(images, splits):
        notes.append(f"Left out {listing(left_out)}: no labels, or in no split. Rename one that is a class.")
    if left_out or len(splits) > 1:  # a source of one part is meant whole
        notes += stand_in_notes(request.split, chosen)

    spellings = usual_spellings(filter(None, splits[chosen].values()))
    labels = {name: label and spellings[label] for name, label in splits[chosen].items()}
    present = set(tree.names)
    reasons = {name: "it has no label" for name, label in labels.items() if label is None}
    reasons |= {name: "there is no such image" for name in labels if name not in present}
    if not (names := sorted(labels.keys() - reasons)):
        raise DataError(f"None of the labelled images of the {chosen} split is in {tree.root}.")

    pixels, failures = decode(tree, names, request.settings, progress)
    if not len(pixels):
        raise DataError(f"No image in {tree.root} is readable. {names[0]!r}: {failures[names[0]]}.")
    skipped = [
        Skipped(str(tree.root / name), why, labels[name]) for name, why in (reasons | failures).items()
    ]
    y = [str(labels[name]) for name in names if name not in failures]
    return Dataset(pixels, y, sorted(set(y)), skipped=skipped, splits=in_order(splits), notes=notes)


def _labelled_splits(
    tree: Tree, images: list[str], request: Request
) -> tuple[dict[Split, Labels], list[str]]:
    """The labels, from tables or else from paths, and warnings on that choice."""
    if request.table:
        if splits := label_by_tables(tree, [request.table], images).splits:
            return splits, []
        raise _unusable([request.table], tree)

    tables = [name for name in tree.names if name.lower().endswith(TABLE_SUFFIXES)]
    tables = [name for name in tables if not any(word in name.lower() for word in NOT_LABELS)]
    try:
        by_path = label_by_path(images, tree.root.resolve().name, request.classes)
    except DataError:
        if splits := label_by_tables(tree, tables, images).splits:  # then the folders do not matter
            return splits, []
        raise
    has_classes = any(len(classes_of(labels)) > 1 for labels in by_path.values())
    rival = len(by_path[choose_split("train", by_path)]) if has_classes else 0
    splits, used, unmarked = label_by_tables(tree, tables, images, rival)
    if rival:
        if "train" in used and (notes := _overruling(used["train"], splits["train"], by_path)):
            return splits, notes
        notes = [f"The folders give the classes: {name!r} has no column headed 'label'." for name in unmarked]
        return _joined(by_path, splits), notes
    if splits:
        return splits, []
    if tables and not (by_path and request.classes):  # one class is enough to score, but not to train
        raise _unusable(tables, tree)
    if not by_path:
        raise DataError(
            f"The images in {tree.root} have no labels. Put them in a folder for each class, "
            "name them like cat.0.jpg, or add a CSV table of file names and labels."
        )
    return by_path, []


def _joined(by_path: dict[Split, Labels], by_table: dict[Split, Labels]) -> dict[Split, Labels]:
    """Folders give the splits that no table does. No image is in two."""
    tabled = set[str]().union(*by_table.values())
    rest = {
        split: {file: label for file, label in labels.items() if file not in tabled}
        for split, labels in by_path.items()
    }
    return {split: labels for split, labels in rest.items() if labels} | by_table


def _unusable(tables: list[str], tree: Tree) -> DataError:
    return DataError(f"{listing(tables)} needs a column that names images in {tree.root}, and one of labels.")


def _overruling(table: str, labels: Labels, by_path: dict[Split, Labels]) -> list[str]:
    """A table that sorts images otherwise into the folders' own classes may correct them, or be guesses."""
    folders = {file: folded(name) for each in by_path.values() for file, name in each.items() if name}
    differing = {
        file: label
        for file, label in labels.items()
        if label and folders.get(file) not in (None, folded(label))
    }
    if differing and set(map(folded, classes_of(labels))) <= set(folders.values()):
        raise DataError(
            f"{table!r} and the folders disagree on the class of {listing([*differing], 3)}. "
            "Pass the table itself to follow it, or move it away."
        )
    return [f"The classes come from {table!r}, not from the folders."] if differing else []


def _left_out(images: list[str], splits: dict[Split, Labels]) -> list[str]:
    """The outermost folders of which no split has an image."""
    taken = set[str]().union(*splits.values())
    in_use = {above for folder in {file.rpartition("/")[0] for file in taken} for above in _descent(folder)}
    others = {image.rpartition("/")[0] for image in images if image not in taken}
    return sorted(
        {next((each for each in _descent(folder) if each not in in_use), "") for folder in others} - {""}
    )


def _descent(folder: str) -> list[str]:
    """a, a/b and a/b/c."""
    return list(accumulate(folder.split("/"), "{}/{}".format))
