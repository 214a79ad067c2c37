"""Sets the training loop up for a recipe."""

from dataclasses import replace

import numpy as np

from purrceptron.contract import Backend, HostArray
from purrceptron.core.feed import make_picks
from purrceptron.core.gram import MEMORY_LIMIT, GramForm, gram_fits, gram_wins
from purrceptron.core.optimizers import Adam, Optimizer, Sgd
from purrceptron.core.predictor import Predictor
from purrceptron.core.stack import Stack
from purrceptron.core.step import Method, Problem
from purrceptron.core.trainer import Trainer
from purrceptron.errors import DivergenceError, SettingsError
from purrceptron.registry import open_backend
from purrceptron.settings import Training
from purrceptron.training.preparation import draw_views, prediction_views, slack_of

WARM_UP = 0.25  # the share of a one-cycle run in which the rate rises


class Run:
    """A trainer, and its `Plan`. Every random choice follows from the seed and the epoch alone."""

    def __init__(
        self,
        backend: Backend,
        stack: Stack,
        samples: HostArray,
        y: HostArray,
        classes: int,
        training: Training,
    ) -> None:
        self.training, self._stack = training, stack
        self._slack = slack_of(samples, stack.window)
        self.views = prediction_views(self._slack, training.mirror)
        batch_size = min(training.batch_size or len(y), len(y))
        picked = batch_size < len(y) or self.views is not None or training.shift > 0

        self.gram = None
        if self._takes_gram_form(len(y), picked):
            backend = open_backend(backend, "float64")
            self.gram = GramForm(backend, stack, samples)
            stack, samples = self.gram.stack, self.gram.samples

        self._optimizer = _optimizer(training)
        self.problem = Problem(samples, y, _targets(classes, training), _class_weights(y, classes, training))
        method = Method(self._optimizer, batch_size, picked, training.dropout, training.seed, bool(self.gram))
        self.trainer = Trainer(backend, stack, self.problem, method)
        self.predictor = Predictor(backend, stack, self.trainer.step.parameters)
        self.steps = training.epochs * self.trainer.step.batches

    def picks(self, epoch: int) -> HostArray:
        random, count = np.random.default_rng([self.training.seed, epoch]), len(self.problem.labels)
        views = draw_views(random, count, self._slack, self.training.shift, self.training.mirror)
        return make_picks(random.permutation(count), views)

    def schedule(self, steps: HostArray) -> HostArray:
        rates = np.full(len(steps), self.training.learning_rate)
        if self.training.schedule == "one-cycle":
            rates *= one_cycle(steps, self.steps)
        return self._optimizer.schedule(steps, rates, self.training.weight_decay)

    def check_finite(self, values: HostArray) -> None:
        # The Gram form works in float64, and so can pass the range that the model will predict in.
        largest = np.finfo(np.float64 if self.training.precision == "float64" else np.float32).max
        if not (np.abs(values) <= largest).all():
            losses = self.trainer.epoch_losses
            epoch = min(np.count_nonzero(np.isfinite(losses)) + 1, self.training.epochs)
            raise DivergenceError(
                f"Training diverged: the loss stopped being finite by epoch {epoch}. Try a learning rate "
                f"well below {self.training.learning_rate:g}, or inputs of a smaller scale."
            )

    def trained_stack(self, values: HostArray) -> Stack:
        """Return the network that the trainer's `values` stand for."""
        dtype = np.float64 if self.training.precision == "float64" else np.float32
        with np.errstate(all="ignore"):
            values = (self.gram.direct_values(values) if self.gram else values).astype(dtype, copy=False)
        self.check_finite(values)
        projection = None if self._stack.projection is None else self._stack.projection.astype(dtype)
        return replace(self._stack, values=values, projection=projection)

    def _takes_gram_form(self, samples: int, picked: bool) -> bool:
        training, layout = self.training, self._stack.layout
        obstacles = {
            "the sgd optimizer": training.optimizer != "sgd",
            "a full batch without augmentation": picked,
            "no whitening": self._stack.projection is not None,
            "no validation part": training.validation_fraction > 0,
            f"samples whose products fit in {MEMORY_LIMIT >> 20} MB": not gram_fits(layout, samples),
        }
        missing = [need for need, unmet in obstacles.items() if unmet]
        if training.form == "gram" and missing:
            raise SettingsError(f"The Gram form needs {' and '.join(missing)}.")
        if training.form == "auto":
            return not missing and gram_wins(
                layout, samples, training.epochs, training.precision == "float64"
            )
        return training.form == "gram"


def one_cycle(steps: HostArray, total: int) -> HostArray:
    """The share of the learning rate at these steps: it rises evenly, then falls evenly to nothing."""
    done = (steps + 0.5) / total
    return np.asarray(np.minimum(done / WARM_UP, (1 - done) / (1 - WARM_UP)))


def _optimizer(training: Training) -> Optimizer:
    return Sgd(training.momentum) if training.optimizer == "sgd" else Adam(training.optimizer == "adamw")


def _targets(classes: int, training: Training) -> HostArray:
    """Each class's row. The one sigmoid output of two classes stands for the second."""
    targets = (1 - training.label_smoothing) * np.eye(classes) + training.label_smoothing / classes
    return targets[:, 1:] if classes == 2 else targets


def _class_weights(y: HostArray, classes: int, training: Training) -> HostArray:
    """Balanced, every class that has samples counts the same, and the mean sample still counts once."""
    if not training.balance_classes:
        return np.ones(classes)
    counts = np.bincount(y, minlength=classes)
    return np.asarray(len(y) / (np.count_nonzero(counts) * counts.clip(min=1)))
