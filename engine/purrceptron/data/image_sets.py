"""A data set from the images of a folder or an archive."""

import re
from collections import Counter

from purrceptron.data.cache import cached
from purrceptron.data.dataset import Dataset, Skipped
from purrceptron.data.decoding import Progress, decode
from purrceptron.data.image_settings import ImageSettings
from purrceptron.data.layout import Labels, classes_of, label_by_path
from purrceptron.data.split_names import Split, choose_split, in_order
from purrceptron.data.tables import TABLE_SUFFIXES, label_by_tables
from purrceptron.data.trees import Tree
from purrceptron.errors import DataError

_LABELS_NAME = re.compile(r"label|^(train|val|valid|test)\.", re.IGNORECASE)


def read_image_set(
    tree: Tree, settings: ImageSettings, split: Split, progress: Progress | None, table: str | None = None
) -> Dataset:
    """One split of the tree's images. Their labels come from `table`, if one is named."""
    return cached(tree, (settings, split, table), lambda: _read(tree, settings, split, progress, table))


def _read(
    tree: Tree, settings: ImageSettings, split: Split, progress: Progress | None, table: str | None
) -> Dataset:
    splits = _labelled_splits(tree, table)
    labels = _one_spelling(splits[choose_split(split, splits)])
    present = set(tree.names)
    reasons = {name: "it has no label" for name, label in labels.items() if label is None}
    reasons |= {name: "there is no such image" for name in labels if name not in present}
    names = sorted(labels.keys() - reasons)

    pixels, failures = decode(tree, names, settings, progress)
    if not len(pixels):
        raise DataError(f"No image in {tree.root} is readable. {names[0]!r}: {failures[names[0]]}.")
    skipped = [
        Skipped(str(tree.root / name), why, labels[name]) for name, why in (reasons | failures).items()
    ]
    y = [str(labels[name]) for name in names if name not in failures]
    return Dataset(pixels, y, skipped=skipped, splits=in_order(splits))


def _labelled_splits(tree: Tree, table: str | None) -> dict[Split, Labels]:
    if not (images := tree.images()):
        packed = any(name.lower().endswith(".zip") for name in tree.names)
        raise DataError(
            f"Found no images in {tree.root}." + " It holds zip files: pass one of those." * packed
        )
    if table:
        if splits := label_by_tables(tree, [table], images):
            return splits
        raise DataError(f"{table!r} needs a column that names images in {tree.root}, and one of labels.")

    by_path = label_by_path(images)
    tables = [name for name in tree.names if name.lower().endswith(TABLE_SUFFIXES)]
    tables = [name for name in tables if "submission" not in name.lower()]
    least = 1
    if any(len(classes_of(labels)) > 1 for labels in by_path.values()):
        # A table may hold predictions, a log or a list of classes. To overrule folders it needs
        # the name of a table of labels, and a row for most of the images.
        tables = [name for name in tables if _LABELS_NAME.search(name.rpartition("/")[2])]
        least = len(by_path.get("train", ())) // 2 + 1
    if splits := label_by_tables(tree, tables, images, least) or by_path:
        return splits
    raise DataError(
        f"The images in {tree.root} have no labels. Put them in a folder for each class, "
        "name them like cat.0.jpg, or add a CSV table of file names and labels."
    )


def _one_spelling(labels: Labels) -> Labels:
    """`Cat` and `cat` are one class, under the commoner spelling. The letters `A` and `a` are two."""
    commonest: dict[str, str] = {}
    spellings: dict[str | None, str] = {}
    for label, _ in Counter(labels.values()).most_common():
        if label is not None:
            spellings[label] = commonest.setdefault(label.casefold() if len(label) > 1 else label, label)
    return {name: spellings.get(label) for name, label in labels.items()}
