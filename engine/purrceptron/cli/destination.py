"""Where a run's files go: the model, and beside it what an unfinished run leaves."""

import glob
import logging
import secrets
from contextlib import suppress
from pathlib import Path

from purrceptron.data import Dataset
from purrceptron.errors import PurrceptronError
from purrceptron.model import Model
from purrceptron.model_file import MODEL_KIND
from purrceptron.recipes import Recipe, recipe_text
from purrceptron.storage import atomic, check_writable
from purrceptron.training.checkpoint import load_checkpoint, origin_of

LONGEST_STEM = 50  # even at four bytes a letter, it leaves a name room for our endings

log = logging.getLogger(__name__)


class Destination:
    """Only a model that `--out` names is ever replaced. Making one checks that it can be written."""

    def __init__(self, out: Path | None, *inputs: Path | None) -> None:
        self._path, self._named = out or Path("model.h5"), out is not None
        check_writable(self._path, MODEL_KIND, filter(None, inputs), replace=self._named)
        self._stem = self._path.stem[:LONGEST_STEM]

    def save(self, model: Model) -> Path:
        return model.save(self._path, replace=self._named)

    def save_interrupted(self, model: Model) -> Path:
        return model.save(self._path.with_name(f"{self._stem}.interrupted.h5"), replace=False)

    def new_checkpoint(self) -> Path:
        """Each run has a name of its own, so none can harm another's checkpoint."""
        if found := self._checkpoints():
            log.info("Starting afresh. %s is kept: --resume would continue its run.", found[0])
        return self._path.with_name(f"{self._stem}.checkpoint-{secrets.token_hex(4)}.h5")

    def saved_checkpoint(self, data: Dataset, recipe: Recipe) -> Path | None:
        """The newest of this run; failing that the newest of any, for `train` to say how it differs."""
        found, origin = self._checkpoints(), origin_of(data, recipe)
        for path in found:
            with suppress(PurrceptronError):
                load_checkpoint(path, origin)
                return path
        return found[0] if found else None

    def _checkpoints(self) -> list[Path]:
        written = {}
        for path in self._path.parent.glob(f"{glob.escape(self._stem)}.checkpoint-*.h5"):
            with suppress(FileNotFoundError):  # its run has just finished
                written[path] = path.stat().st_mtime_ns
        return sorted(written, key=written.__getitem__, reverse=True)


def save_recipe(recipe: Recipe, model_path: Path) -> Path:
    """People edit recipes, so one that says something else is never replaced."""
    path, text = model_path.with_name(f"{model_path.stem[:LONGEST_STEM]}.recipe.toml"), recipe_text(recipe)
    if path.is_file() and path.read_bytes() == text:
        return path
    with atomic.drafting(path) as draft:
        draft.write_bytes(text)
        return atomic.publish(draft, path)
