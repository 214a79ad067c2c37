"""Commands that fetch and store data."""

import logging
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from purrceptron import data as datasets
from purrceptron.cli import options
from purrceptron.cli.output import say
from purrceptron.text import counted

log = logging.getLogger(__name__)


def prepare(
    data: options.Data,
    out: Annotated[Path, Argument(metavar="OUT.h5", help="The file to write.")],
    size: options.Size = None,
    split: Annotated[Literal["train", "val", "test"], Option(help="Of data that has splits.")] = "train",
) -> None:
    """Decode data into one file that opens at once."""
    from purrceptron.cli.loading import load
    from purrceptron.data.split_names import choose_split
    from purrceptron.storage import check_writable

    check_writable(out, datasets.PREPARED_KIND, [data])
    samples = load(data, size=size, split=split)
    datasets.save_prepared(samples, out)
    if splits := samples.splits:
        stored = choose_split(split, splits)  # type: ignore[arg-type]
        log.info("Of the splits %s, only %s was stored. --split chooses another.", ", ".join(splits), stored)
    say(f"Saved {counted(len(samples), 'sample')} of {len(samples.classes)} classes to {out}")
