"""`train`: a run from start to finish, with its progress, checkpoints and Ctrl-C."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

from purrceptron.contract import Backend, HostArray
from purrceptron.data import Dataset, check_classes, check_skipped, peaks_of, split
from purrceptron.errors import DataError, SettingsError
from purrceptron.history import History, Score
from purrceptron.intake import as_images
from purrceptron.model import Model
from purrceptron.model_file import malformed
from purrceptron.recipes import DEFAULT, Recipe
from purrceptron.registry import open_backend
from purrceptron.settings import Network, Training
from purrceptron.storage import check_writable
from purrceptron.storage.atomic import StrPath, expanded
from purrceptron.terminal import progress_bar
from purrceptron.training.adaptation import adapt
from purrceptron.training.checkpoint import CHECKPOINT_KIND, Checkpoint, load_checkpoint, origin_of
from purrceptron.training.monitor import Monitor
from purrceptron.training.preparation import (
    IMAGE_SETTINGS,
    check_size,
    fit_intake,
    initial_stack,
    prediction_views,
    slack_of,
)
from purrceptron.training.run import Run

CHECKPOINT_SECONDS = 10.0
CHECKPOINT_SHARE = 0.02  # of the time, at most: a large network saves less often

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Progress:
    """Where a run stands. The callback gets one about ten times a second, and after every score."""

    epoch: float  # epochs done, with a fraction
    epochs: int
    loss: float  # of the latest steps
    score: Score | None  # the latest


class Interrupted(KeyboardInterrupt):
    """Ctrl-C ended a run. `model` has the weights so far; the checkpoint, if one was asked for, is saved."""

    def __init__(self, model: Model) -> None:
        super().__init__(f"Training was interrupted after {len(model.history.loss)} epochs.")
        self.model = model

    def __reduce__(self) -> tuple[type[Self], tuple[Model]]:
        return type(self), (self.model,)


def train(
    data: Dataset,
    network: Network | None = None,
    training: Training | None = None,
    *,
    backend: str | Backend | None = None,
    callback: Callable[[Progress], object] | None = None,
    progress: bool = True,
    checkpoint: StrPath | None = None,
    resume: bool = False,
    keep_checkpoint: bool = False,
) -> Model:
    """Train a classifier. A `network` or `training` that is left out is that of the default recipe.

    `progress` shows a bar in a terminal or a notebook. The run's state is saved to `checkpoint` every ten
    seconds and on Ctrl-C, and `resume` goes on from there. A finished run removes the file, unless
    `keep_checkpoint` leaves that to a caller who saves the model first.
    """
    if not isinstance(data, Dataset):
        raise DataError(
            f"train takes a Dataset, from load_dataset(path) or Dataset(x, y), not a {type(data).__name__}."
        )
    if resume and checkpoint is None:
        raise SettingsError("resume needs the path of a checkpoint.")
    check_skipped(data)
    check_classes(data)
    default = DEFAULT if as_images(data.x.shape[1:]) else DEFAULT.without(*IMAGE_SETTINGS, "whiten")
    recipe = Recipe(network or default.network, training or default.training)
    session = Session(data, recipe, backend, checkpoint, resume)

    with progress_bar("Training", enabled=progress) as show, _deferred_interrupt() as interrupted:
        for now in session.advance():
            show(now.epoch, now.epochs, f"loss {now.loss:.4f}")
            if callback:
                callback(now)
            if interrupted.is_set() and not session.monitor.finished:
                session.save_checkpoint()
                raise Interrupted(session.model())
    model = session.model()
    if checkpoint is not None and session.owns_checkpoint and not keep_checkpoint:
        expanded(checkpoint).unlink(missing_ok=True)
    return model


class Session:
    def __init__(
        self,
        data: Dataset,
        recipe: Recipe,
        choice: str | Backend | None,
        checkpoint: StrPath | None,
        resume: bool,
    ) -> None:
        backend, saved = open_backend(choice, recipe.training.precision), None
        self._checkpoint, self.owns_checkpoint = checkpoint, resume
        if checkpoint is not None:
            check_writable(checkpoint, CHECKPOINT_KIND)
            self._origin = origin_of(data, recipe)
            if resume:
                saved = load_checkpoint(checkpoint, self._origin)
                with malformed(checkpoint):
                    saved.check_start(data, recipe)

        held_out = None
        if fraction := recipe.training.validation_fraction:
            data, held_out = split(data, fraction, recipe.training.seed)
        if saved:
            self._start, samples = saved.start, saved.start.intake.prepare(data.x)
        else:
            self._start, samples = _untrained_model(data, recipe, backend)
        self._start.backend = choice

        start = self._start
        self.run = Run(backend, start.stack, samples, data.y, len(data.classes), start.recipe.training)
        validation = (start.intake.prepare(held_out.x), held_out.y) if held_out else None
        self.monitor = Monitor(self.run, validation, list(start.history.scores))
        if saved and checkpoint is not None:
            with malformed(checkpoint):
                saved.restore(self.monitor)

    def advance(self) -> Iterator[Progress]:
        trainer, monitor = self.run.trainer, self.monitor
        save_at = time.monotonic() + CHECKPOINT_SECONDS
        while not monitor.finished:
            for losses in trainer.run(self.run, due := monitor.next_epoch):
                self.run.check_finite(losses)
                if len(trainer.epoch_losses) == due:
                    monitor.score()
                if (started := time.monotonic()) > save_at:
                    self.save_checkpoint()
                    save_at = started + max(
                        CHECKPOINT_SECONDS, (time.monotonic() - started) / CHECKPOINT_SHARE
                    )
                epoch, score = (
                    trainer.steps_done / trainer.step.batches,
                    monitor.scores[-1] if monitor.scores else None,
                )
                yield Progress(epoch, self.run.training.epochs, float(losses.mean()), score)

    def model(self) -> Model:
        stack = self.run.trained_stack(self.monitor.chosen_values())
        return replace(self._start, stack=stack, history=self._history())

    def save_checkpoint(self) -> None:
        if self._checkpoint is not None:
            start = replace(self._start, history=self._history())
            Checkpoint(self._origin, start, self.run.trainer.state(), self.monitor.best_values).save(
                self._checkpoint
            )
            self.owns_checkpoint = True

    def _history(self) -> History:
        trainer, form = self.run.trainer, "gram" if self.run.gram else "direct"
        losses, scores = list(trainer.epoch_losses), list(self.monitor.scores)
        return History(losses, scores, self._start.history.decisions, trainer.backend.name, form)


def _untrained_model(data: Dataset, recipe: Recipe, backend: Backend) -> tuple[Model, HostArray]:
    """Return it with the training samples, after its intake."""
    check_size(recipe.network)
    recipe, decisions = adapt(data, recipe, backend) if recipe.training.adapt else (recipe, [])
    for decision in decisions:
        log.info(decision)
    intake = fit_intake(data, recipe)
    samples = intake.prepare(data.x)
    stack = initial_stack(samples, len(data.classes), recipe)
    views = prediction_views(slack_of(samples, stack.window), recipe.training.mirror)
    intake = replace(intake, views=views, peaks=peaks_of(data.x))
    return Model(data.classes, recipe, intake, stack, History(decisions=decisions)), samples


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C into an event, so that it cannot fall within a step. A second acts at once."""
    event, usual = threading.Event(), signal.default_int_handler
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGINT) != usual:
        yield event
        return

    def note(*_: object) -> None:
        event.set()
        signal.signal(signal.SIGINT, usual)

    signal.signal(signal.SIGINT, note)
    try:
        yield event
    finally:
        signal.signal(signal.SIGINT, usual)
