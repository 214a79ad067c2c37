"""Labels from CSV tables of file names: which table, which image and which split."""

import csv
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from purrceptron.data.labels import folded, listing
from purrceptron.data.layout import Labels
from purrceptron.data.split_names import Split, split_in, split_named
from purrceptron.data.table_cells import Column, Table, label_of
from purrceptron.data.trees import IMAGE_SUFFIXES, Tree
from purrceptron.errors import DataError

TABLE_SUFFIXES = (".csv", ".tsv")


class Tabled(NamedTuple):
    splits: dict[Split, Labels]
    used: dict[Split, str]  # the table that labels each split
    unmarked: list[str]  # tables that name enough images, and lack only a label's heading


def label_by_tables(tree: Tree, names: list[str], images: list[str], rival: int = 0) -> Tabled:
    """The splits that these tables label.

    Where folders give classes to `rival` training images, a table may be a log or a list of sizes. Then it
    needs a heading that marks its labels, and a row for most of those images.
    """
    found = Tabled({}, {}, [])
    if not names:  # spare the finder's index
        return found
    finder, tables = _Finder(images), {}
    for name in names:
        with _reading(name), tree.open(name) as file:
            table = Table.read(file.read(), finder.candidates)
        if table and not (table.holds_predictions and (rival or len(names) > 1)):
            tables[name] = table

    # Training's tables go first, for the others follow their heading.
    ranks = {
        name: (not _is_for_training(name), not table.marked_labels(), "class" in _base(name).lower())
        for name, table in tables.items()
    }
    heading, listed = "", set[str]()
    for name in sorted(tables, key=ranks.__getitem__):
        table, training = tables[name], _is_for_training(name)
        if training and 2 * table.named <= rival:
            continue
        earlier = found.used.get(_split_of_table(name) or "train")
        if earlier and ranks[earlier][1:] < ranks[name][1:]:
            continue  # a list of classes, or of other facts
        with _reading(name):
            column = table.marked_labels(heading)
            if not (column or rival or (heading and table.files.heading)):
                column = table.only_other_column()
            labelled = _labels(name, table, column, finder) if column else {}
        if not training:  # Kaggle's test.csv has no labels, and its images need none
            listed.update(image for cell in table.files.cells for image in finder.candidates(cell))
        elif column:
            heading = column.heading
        elif table.others:
            found.unmarked.append(name)
        for split, labels in labelled.items():
            if split in found.used:
                raise DataError(
                    f"Both {found.used[split]!r} and {name!r} label the images. Keep one, or pass it itself."
                )
            found.splits[split], found.used[split] = labels, name

    # An image that lies among labelled ones should have had a row.
    listed.update(*found.splits.values())
    for labels in found.splits.values():
        folders = set(map(_folder, labels.keys() & images))
        labels |= {image: None for image in images if image not in listed and _folder(image) in folders}
    return found


class _Finder:
    """Finds the image that a cell names: by any tail of its path, with or without its extension."""

    def __init__(self, images: list[str]) -> None:
        self.splits = {_split_of(folder) for folder in set(map(_folder, images))}  # those that have a folder
        self._images: dict[str, list[str]] = defaultdict(list)
        for image in images:
            for parts in {_parts(image), _parts(_without_suffix(image))}:
                for start in range(len(parts)):
                    self._images["/".join(parts[start:])].append(image)

    def candidates(self, cell: str) -> list[str]:
        parts = _parts(cell)
        # The cell may also be the longer one: a full path from another machine.
        tails = ("/".join(parts[start:]) for start in range(len(parts)))
        return next((self._images[tail] for tail in tails if tail in self._images), [])

    def find(self, cell: str, split: Split | None, home: str) -> str | None:
        found = self.candidates(cell)
        if split and split in self.splits:  # train/1.png and test/1.png: a row is about its own split
            found = [image for image in found if _split_of(image) in (split, None)]
            found = [image for image in found if _split_of(image)] or found
        found = [image for image in found if image.startswith(home)] or found
        found = [image for image in found if _base(image) == cell] or found
        if len(found) > 1:
            raise DataError(f"{cell!r} could be any of {listing(found)}. Give the path of each image.")
        return found[0] if found else None

    def recurs_across_splits(self, cell: str) -> bool:
        return len(found := self.candidates(cell)) > 1 and len(set(map(_split_of, found))) > 1


def _labels(name: str, table: Table, column: Column, finder: _Finder) -> dict[Split, Labels]:
    """A row's split is given by its own cell, else by the table's name, else by its image's folder."""
    own = _split_of_table(name)
    if not own and ("train" not in finder.splits or any(map(finder.recurs_across_splits, table.files.cells))):
        own = "train"
    splits: dict[Split, Labels] = {}
    for cell, text, split in zip(table.files.cells, column.cells, table.splits(), strict=True):
        image = finder.find(cell, split or own, _folder(name))
        if not cell or not (image or text):
            continue  # a note
        file, label = image or cell, label_of(text)
        labels = splits.setdefault(split or own or _split_of(file) or "train", {})
        if labels.setdefault(file, label) != label:
            raise DataError(f"{cell!r} is labelled both {labels[file]!r} and {label!r}.")
    return {split: labels for split, labels in splits.items() if any(labels.values())}


@contextmanager
def _reading(table: str) -> Iterator[None]:
    try:
        yield
    except (DataError, csv.Error, OSError) as error:
        raise DataError(f"Cannot take labels from {table!r}: {error}") from error


def _parts(path: str) -> tuple[str, ...]:
    """A path without what tools disagree on: case, accents' form, slashes, a number's leading zeros."""
    parts = folded(path).replace("\\", "/").split("/")
    return tuple(part.lstrip("0") or "0" if part.isdigit() else part for part in parts if part)


def _without_suffix(image: str) -> str:
    return image.rpartition(".")[0] if image.lower().endswith(IMAGE_SUFFIXES) else image


def _folder(name: str) -> str:
    return name[: name.rfind("/") + 1]


def _base(name: str) -> str:
    return name.rpartition("/")[2]


def _is_for_training(table: str) -> bool:
    return _split_of_table(table) in (None, "train")


def _split_of_table(table: str) -> Split | None:
    return split_in(_base(table)) or _split_of(table)


def _split_of(name: str) -> Split | None:
    return next(filter(None, map(split_named, name.split("/")[:-1])), None)
