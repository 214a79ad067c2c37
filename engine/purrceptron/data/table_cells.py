"""A CSV table's cells, as Kaggle gives them and spreadsheets save them, and what its columns hold."""

import csv
import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple, Self

from purrceptron.data.labels import MISSING, class_name, folded, listing
from purrceptron.data.split_names import Split, split_named
from purrceptron.errors import DataError

_LABEL_HEADING = re.compile(r"(label|class|category|target|breed|species|y)(e?s)?([ _-]?(name|id))?", re.I)
_FILE_HEADING = re.compile(r"(image|img|photo|file)?[ _-]?(id|name|filename|path)?", re.I)
_SPLIT_HEADING = re.compile(r"split|(sub|data ?)?set|usage|partition|phase", re.I)
_WHOLE_NUMBER = re.compile(r"^(-?\d+)[.,]0+$")  # a spreadsheet may write 7 as 7.0
_FRACTION = re.compile(r"-?\d*[.,]\d+(e[+-]?\d+)?", re.I)

Row = list[str]


class Column(NamedTuple):
    heading: str
    cells: list[str]


@dataclass(frozen=True)
class Table:
    files: Column
    others: list[Column]
    named: int  # how many images it names

    @classmethod
    def read(cls, content: bytes, is_image: Callable[[str], object]) -> Self | None:
        """None if no column names images."""
        rows = _rows(content)
        columns = [list(column) for column in zip_longest(*rows, fillvalue="")]
        matches = [sum(bool(is_image(cell)) for cell in set(column)) for column in columns]
        if not any(matches):
            return None
        # Row numbers can look like the names 0.jpg, 1.jpg, ..., so a heading settles a tie.
        titled = [any(cell and _FILE_HEADING.fullmatch(cell) for cell in column[:10]) for column in columns]
        place = max(range(len(columns)), key=lambda index: (matches[index], titled[index]))
        start = _first_row(rows, next(row for row, cell in enumerate(columns[place]) if is_image(cell)))
        body = [row for row in range(start, len(rows)) if not start or rows[row] != rows[start - 1]]
        others = [Column(each[start - 1] if start else "", [each[row] for row in body]) for each in columns]
        files = others.pop(place)
        if place and files.heading and others[0].heading in ("", "Unnamed: 0"):
            del others[0]  # pandas' index
        return cls(files, [column for column in others if any(column.cells)], matches[place])

    @property
    def holds_predictions(self) -> bool:
        """Whether `purrceptron predict --csv` wrote it."""
        return any(column.heading.startswith("p(") for column in self.others)

    def splits(self) -> list[Split | None]:
        """The split of each row, where a column gives them."""
        for column in filter(_gives_splits, self.others):
            if unknown := sorted({cell for cell in column.cells if cell and not split_named(cell)}):
                raise DataError(f"its column {column.heading!r} has {unknown[0]!r}, not train, val or test.")
            return [split_named(cell) for cell in column.cells]
        return [None] * len(self.files.cells)

    def marked_labels(self, heading: str = "") -> Column | None:
        """The column headed `heading` or like a label, or else the headings of one-hot columns."""
        columns = self._candidates()
        for found in (
            [column for column in columns if heading and folded(column.heading) == folded(heading)],
            [column for column in columns if folded(column.heading) == "label"],
            [column for column in columns if _LABEL_HEADING.fullmatch(column.heading)],
        ):
            if len(found) == 1:
                return found[0]
        headings = [column.heading for column in columns]
        rows = list(zip(*(column.cells for column in columns), strict=True))
        one_hot = all(row.count("1") == 1 == len(row) - row.count("0") for row in rows)
        if len(columns) > 1 and all(headings) and one_hot:
            return Column("label", [headings[row.index("1")] for row in rows])
        return None

    def only_other_column(self) -> Column | None:
        if len(columns := self._candidates()) > 1:
            headings = listing([column.heading for column in columns])
            raise DataError(f"any of the columns {headings} could hold them. Give one the heading 'label'.")
        return columns[0] if columns else None

    def _candidates(self) -> list[Column]:
        return [column for column in self.others if not _gives_splits(column)]


def label_of(cell: str) -> str | None:
    if _FRACTION.fullmatch(cell):
        raise DataError(f"labels must be whole numbers or names, and one is {cell}.")
    return None if cell in MISSING else class_name(cell)


def _rows(content: bytes) -> list[Row]:
    import chardet  # these two are slow to import, and most data has no table
    import clevercsv

    text = content.decode(chardet.detect(content)["encoding"] or "utf-8", errors="replace").replace("\0", "")
    dialect = clevercsv.Sniffer().sniff(text[:20_000], delimiters=list(",;\t|")) if text else None
    delimiter = (dialect and dialect.delimiter) or ","
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    return [[_WHOLE_NUMBER.sub(r"\1", cell.strip()) for cell in row] for row in rows if "".join(row).strip()]


def _first_row(rows: list[Row], first_image: int) -> int:
    """Titles may stand above the heading, and rows whose image is missing below it."""
    for number in reversed(range(first_image)):
        if any(
            _LABEL_HEADING.fullmatch(cell) or _FILE_HEADING.fullmatch(cell) for cell in rows[number] if cell
        ):
            return number + 1
    return first_image


def _gives_splits(column: Column) -> bool:
    return bool(_SPLIT_HEADING.fullmatch(column.heading)) and any(map(split_named, set(column.cells)))
