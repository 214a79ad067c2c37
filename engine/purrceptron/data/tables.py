"""Labels from a CSV table of file names, as Kaggle gives them and spreadsheets save them."""

import csv
import io
import re
from collections import defaultdict
from itertools import zip_longest

from purrceptron.data.labels import class_name, listing
from purrceptron.data.layout import Labels
from purrceptron.data.split_names import Split, split_named
from purrceptron.data.trees import IMAGE_SUFFIXES, Tree
from purrceptron.errors import DataError

TABLE_SUFFIXES = (".csv", ".tsv")

_LABEL_HEADING = re.compile(r"(label|class|category|target|breed|species|y)(e?s)?([ _-]?(name|id))?", re.I)
_FILE_HEADING = re.compile(r"(image|img|photo|file)?[ _-]?(id|name|filename|path)?", re.I)
_SPLIT_IN_NAME = re.compile(r"(?<![a-z])(train|val|test)(ing|id|idation)?(?![a-z])|^(train|test)", re.I)
_WHOLE_NUMBER = re.compile(r"^(-?\d+)[.,]0+$")  # a spreadsheet may write 7 as 7.0

Row = list[str]


def label_by_tables(tree: Tree, tables: list[str], images: list[str], least: int = 1) -> dict[Split, Labels]:
    """The splits that these tables label. The one for training counts only if it names `least` images."""
    splits: dict[Split, Labels] = {}
    used: dict[Split, str] = {}
    for table in tables:
        word = _SPLIT_IN_NAME.search(table.rpartition("/")[2])
        split = (word and split_named(word[0])) or _split_of(table) or "train"
        try:
            finder = _Finder(images, split, _folder(table))
            labels = _labels(_read_rows(tree, table), finder, least if split == "train" else 1)
        except (DataError, csv.Error, OSError) as error:
            raise DataError(f"Cannot take labels from {table!r}: {error}") from error
        if labels and split in splits:
            raise DataError(
                f"Both {used[split]!r} and {table!r} label the images. Keep one, or pass it itself."
            )
        if labels:
            splits[split], used[split] = labels, table

    # An image that lies among labelled ones should have had a row.
    listed = set[str]().union(*splits.values())
    for labels in splits.values():
        folders = set(map(_folder, labels.keys() & images))
        labels |= {image: None for image in images if image not in listed and _folder(image) in folders}
    return splits


class _Finder:
    """Finds the image that a cell names: by any tail of its path, with or without its extension."""

    def __init__(self, images: list[str], split: Split, home: str) -> None:
        self._split, self._home = split, home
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

    def find(self, cell: str) -> str | None:
        found = self.candidates(cell)
        # train/1.png and test/1.png: a table is about its own split.
        found = [image for image in found if _split_of(image) == self._split] or found
        found = [image for image in found if image.startswith(self._home)] or found
        found = [image for image in found if image.rpartition("/")[2] == cell] or found
        if len(found) > 1:
            raise DataError(f"{cell!r} could be any of {listing(found)}. Give the path of each image.")
        return found[0] if found else None


def _read_rows(tree: Tree, table: str) -> list[Row]:
    import chardet  # these two are slow to import, and most data has no table
    import clevercsv

    with tree.open(table) as file:
        content = file.read()
    text = content.decode(chardet.detect(content)["encoding"] or "utf-8", errors="replace").replace("\0", "")
    dialect = clevercsv.Sniffer().sniff(text[:20_000], delimiters=list(",;\t|")) if text else None
    delimiter = (dialect and dialect.delimiter) or ","
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    return [[_WHOLE_NUMBER.sub(r"\1", cell.strip()) for cell in row] for row in rows if "".join(row).strip()]


def _labels(rows: list[Row], finder: _Finder, least: int) -> Labels:
    columns = [list(column) for column in zip_longest(*rows, fillvalue="")]
    matches = [sum(bool(finder.candidates(cell)) for cell in set(column)) for column in columns]
    if max(matches, default=0) < least:
        return {}
    # Row numbers can look like the names 0.jpg, 1.jpg, ..., so a heading settles a tie.
    titled = [any(cell and _FILE_HEADING.fullmatch(cell) for cell in column[:10]) for column in columns]
    file_column = max(range(len(columns)), key=lambda index: (matches[index], titled[index]))
    files = columns[file_column]
    first = next(row for row, cell in enumerate(files) if finder.candidates(cell))
    heading = _heading_row(rows[:first])
    start = first if heading is None else heading + 1
    others = [column for column in columns if column is not files and any(column[start:])]
    if not others:
        return {}  # Kaggle's test.csv

    labels: Labels = {}
    headings = [column[start - 1] if start else "" for column in others]
    cells = _label_cells([column[start:] for column in others], headings)
    for cell, text in zip(files[start:], cells, strict=True):
        image = finder.find(cell)
        if not cell or (not image and (not text or cell in files[:start])):
            continue  # a note, or the heading again
        label = class_name(text) or None
        if labels.setdefault(image or cell, label) != label:
            raise DataError(f"{cell!r} is labelled both {labels[image or cell]!r} and {label!r}.")
    return labels


def _heading_row(preamble: list[Row]) -> int | None:
    """Titles may stand above the heading, and rows whose image is missing below it."""
    for number, row in reversed(list(enumerate(preamble))):
        known = (_LABEL_HEADING.fullmatch(cell) or _FILE_HEADING.fullmatch(cell) for cell in row if cell)
        if any(known):
            return number
    return None


def _label_cells(columns: list[list[str]], headings: list[str]) -> list[str]:
    """The only other column, the one headed like a label, or the headings of one-hot columns."""
    if len(columns) == 1:
        return columns[0]
    named = [
        column for column, title in zip(columns, headings, strict=True) if _LABEL_HEADING.fullmatch(title)
    ]
    if len(named) == 1:
        return named[0]
    rows = list(zip(*columns, strict=True))
    if all(headings) and all(row.count("1") == 1 == len(row) - row.count("0") for row in rows):
        return [headings[row.index("1")] for row in rows]
    if "label" in (folded := [title.casefold() for title in headings]):
        return columns[folded.index("label")]
    raise DataError(f"any of the columns {listing(headings)} could hold them. Give one the heading 'label'.")


def _parts(path: str) -> tuple[str, ...]:
    """A path without what tools disagree on: case, accents' form, slashes, a number's leading zeros."""
    parts = class_name(path).casefold().replace("\\", "/").split("/")
    return tuple(part.lstrip("0") or "0" if part.isdigit() else part for part in parts if part)


def _without_suffix(image: str) -> str:
    return image.rpartition(".")[0] if image.lower().endswith(IMAGE_SUFFIXES) else image


def _folder(name: str) -> str:
    return name[: name.rfind("/") + 1]


def _split_of(name: str) -> Split | None:
    return next(filter(None, map(split_named, name.split("/")[:-1])), None)
