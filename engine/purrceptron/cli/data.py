"""Commands that fetch and store data."""

import logging
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from purrceptron import data as datasets
from purrceptron.cli import options
from purrceptron.cli.output import say
from purrceptron.data.split_names import Split, choose_split
from purrceptron.text import counted

log = logging.getLogger(__name__)


def download(
    out: Annotated[Path, Option(metavar="FILE", help="Where to save.")] = Path("dogs-vs-cats.zip"),
    url: Annotated[str | None, Option("--url", metavar="URL", help="Fetch this archive instead.")] = None,
    sha256: Annotated[str | None, Option(metavar="HEX", help="The checksum that it must have.")] = None,
) -> None:
    """Fetch Microsoft's 25,000 photos of dogs and cats (825 MB)."""
    from purrceptron.download import download

    path = download(out, url, sha256)
    log.info("Next: purrceptron train %s --test-fraction 0.2", shlex.quote(str(path)))
    say(str(path))


def prepare(
    data: options.Data,
    out: Annotated[Path, Argument(metavar="OUT.h5", help="The file to write.")],
    size: options.Size = None,
    split: Annotated[Split, Option(help="Of data that has splits.")] = "train",
) -> None:
    """Decode data into one file that opens at once."""
    from purrceptron.cli.loading import load
    from purrceptron.storage import check_writable

    check_writable(out, datasets.PREPARED_KIND, [data])
    samples = load(data, size=size, split=split)
    datasets.save_prepared(samples, out)
    if splits := samples.splits:
        stored = choose_split(split, splits)  # type: ignore[arg-type]
        log.info("Of the splits %s, only %s was stored. --split chooses another.", ", ".join(splits), stored)
    elif split != "train":
        log.warning("%s has only one labelled part, so that was stored, whatever --split says.", data)
    say(f"Saved {counted(len(samples), 'sample')} of {len(samples.classes)} classes to {out}")
