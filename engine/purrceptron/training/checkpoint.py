"""A run's whole state in a file, from which it goes on with the same bits."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from xxhash import xxh3_128

from purrceptron.contract import HostArray
from purrceptron.core.trainer import TrainerState
from purrceptron.data import Dataset
from purrceptron.errors import SettingsError
from purrceptron.model import Model
from purrceptron.model_file import decode_model, encode_model, malformed
from purrceptron.recipes import Recipe
from purrceptron.storage import read_file, write_file
from purrceptron.storage.atomic import StrPath
from purrceptron.training.monitor import Monitor
from purrceptron.training.preparation import IMAGE_SETTINGS

CHECKPOINT_KIND, VERSION = "checkpoint", 1


@dataclass(frozen=True)
class Checkpoint:
    origin: dict[str, Any]
    start: Model  # the fitted transforms, the initial weights, and the scores so far
    state: TrainerState
    best_values: HostArray | None

    def save(self, path: StrPath) -> None:
        metadata, arrays = encode_model(self.start)
        arrays |= {f"trainer_{name}": array for name, array in vars(self.state).items()}
        if self.best_values is not None:
            arrays["best_values"] = self.best_values
        write_file(path, CHECKPOINT_KIND, VERSION, {"origin": self.origin, "model": metadata}, arrays)

    def check_start(self, data: Dataset, recipe: Recipe) -> None:
        """Raise `ValueError` unless a run of this recipe on this data could have made `start`."""
        start, adapted = self.start, (*IMAGE_SETTINGS, "whiten")
        found = (start.classes, start.intake.shape, start.stack.encoding.pixels)
        wanted = (data.classes, data.x.shape[1:], data.x.dtype == np.uint8)
        if found != wanted or start.recipe.without(*adapted) != recipe.without(*adapted):
            raise ValueError("its model is not that of its run.")

    def restore(self, monitor: Monitor) -> None:
        """Bring a new run to this state, or raise `ValueError` if the run could never have been in it."""
        trainer, state = monitor.run.trainer, self.state
        size, done, begun = trainer.step.stack.layout.size, len(state.epoch_losses), len(state.batch_losses)
        moments = (len(trainer.step.moments), size) if trainer.step.moments else (0,)
        arrays = [*vars(state).values(), state.values if self.best_values is None else self.best_values]
        if [array.shape for array in arrays] != [(size,), moments, (done,), (begun,), (size,)]:
            raise ValueError("its state does not fit its network.")
        if not all(array.dtype.kind == "f" and np.isfinite(array).all() for array in arrays):
            raise ValueError("its state is not finite.")
        scored = monitor.scores[-1].epoch if monitor.scores else 0
        if not (0 <= scored <= done < monitor.next_epoch + monitor.finished and begun < trainer.step.batches):
            raise ValueError("its scores, epochs and batches do not fit together.")
        trainer.restore(state)
        monitor.best_values = self.best_values


def origin_of(data: Dataset, recipe: Recipe) -> dict[str, Any]:
    """Describe a run, in the values that JSON gives back."""
    settings = {**recipe.settings(), "hidden": list(recipe.network.hidden)}
    return {
        "classes": list(data.classes),
        "the samples' shape": list(data.x.shape),
        "the samples' checksum": xxh3_128(data.x.data).hexdigest(),
        "the labels' checksum": xxh3_128(np.ascontiguousarray(data.y).data).hexdigest(),
        **settings,
    }


def differences(before: dict[str, Any], now: dict[str, Any]) -> str:
    """Say how two origins differ; nothing if they are the same."""
    changed = [name for name in now if before.get(name) != now[name]]
    return "; ".join(f"{name} was {before.get(name)!r} and is now {now[name]!r}" for name in changed)


def load_checkpoint(path: StrPath, origin: dict[str, Any]) -> Checkpoint:
    metadata, arrays = read_file(path, CHECKPOINT_KIND, VERSION)
    with malformed(path):
        theirs = dict(metadata["origin"])
        state = TrainerState(
            **{field.name: arrays[f"trainer_{field.name}"] for field in fields(TrainerState)}
        )
        start = decode_model(metadata["model"], arrays)
    if listed := differences(theirs, origin):
        raise SettingsError(f"{path} is the checkpoint of another run: {listed}.")
    return Checkpoint(origin, start, state, arrays.get("best_values"))
