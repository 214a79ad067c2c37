"""The sgd and adam solvers: their learning rates, and when they stop."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

from purrceptron.contract import Backend, HostArray
from purrceptron.core.optimizers import Adam, Optimizer, Sgd
from purrceptron.core.predictor import Predictor
from purrceptron.core.stack import Stack
from purrceptron.core.trainer import Trainer
from purrceptron.sklearn.epochs import Epochs, Samples, make_method, make_trainer
from purrceptron.sklearn.weights import Weights

if TYPE_CHECKING:
    from purrceptron.sklearn.perceptron import Perceptron

AUTO_BATCH = 200
LOWEST_RATE, RATE_DIVISOR = 1e-6, 5  # of the adaptive schedule

# Each model's trainer from its last `partial_fit`, and what that was built for. It holds nothing that the
# next call does not overwrite, so copies and pickles do without it.
_trainers: WeakKeyDictionary["Perceptron", tuple[object, Trainer]] = WeakKeyDictionary()


@dataclass
class Descent:
    """What `partial_fit` goes on from."""

    optimizer: Optimizer
    rate: float
    moments: HostArray
    dropout_seed: int
    steps: int = 0

    @classmethod
    def begin(cls, model: "Perceptron", stack: Stack, random: np.random.RandomState) -> Self:
        optimizer: Optimizer = Sgd(model.momentum, bool(model.nesterovs_momentum))
        if model.solver == "adam":
            optimizer = Adam(betas=(model.beta_1, model.beta_2), epsilon=model.epsilon)
        moments = np.zeros((optimizer.moment_count, stack.layout.size), stack.values.dtype)
        # Without dropout, the random draws must be scikit-learn's and no others.
        seed = int(random.randint(2**31 - 1)) if model.dropout else 0
        return cls(optimizer, float(model.learning_rate_init), moments, seed)

    def schedule(self, steps: HostArray, l2: HostArray) -> HostArray:
        table = self.optimizer.schedule(self.steps + steps, np.full(len(steps), self.rate), l2)
        if isinstance(self.optimizer, Adam):
            table[:, -1] = self.optimizer.epsilon  # scikit-learn adds it before the bias correction
        return table


class StochasticFit:
    """One call of `fit` or, if `partial`, of `partial_fit`."""

    def __init__(
        self,
        model: "Perceptron",
        backend: Backend,
        stack: Stack,
        samples: Samples,
        random: np.random.RandomState,
        partial: bool,
    ) -> None:
        self.model, self._stack, self._random, self._partial = model, stack, random, partial
        self._held_out: Samples | None = None
        if model.early_stopping:
            samples, self._held_out = self._split(samples)
        earlier: Descent | None = getattr(model, "_descent", None) if partial else None
        self._descent = earlier or Descent.begin(model, stack, random)
        self._trainer = self._find_trainer(backend, samples)
        self._epochs = Epochs(self._trainer, samples, model.alpha, self._descent.schedule)
        if partial:
            self._epochs.take_over(stack.values, self._descent.moments, self._descent.steps)
        if self._held_out:
            self._predictor = Predictor(self._trainer.backend, stack, self._trainer.step.parameters)
        self._best_values = stack.values
        self._rate_rule = model.learning_rate if isinstance(self._descent.optimizer, Sgd) else "constant"

    def run(self) -> HostArray:
        """Return the values to keep, and set the model's records."""
        try:
            self._train()
        except KeyboardInterrupt:
            warnings.warn("Training interrupted: the model keeps what it has learnt so far.", stacklevel=4)
        state = self._trainer.state()
        self._trainer.step.samples = None  # a trainer that is kept must not keep the caller's samples alive
        self._descent.moments = state.moments
        self._descent.steps += self._trainer.steps_done
        self.model._descent = self._descent
        return self._best_values if self._held_out else state.values

    def _train(self) -> None:
        model, epochs = self.model, self._epochs
        while model.n_iter_ < model.max_iter:
            if model.shuffle:
                epochs.order = self._random.permutation(epochs.order)
            model.loss_ = epochs.run()
            model.loss_curve_.append(model.loss_)
            model.n_iter_ += 1
            model.t_ += len(epochs.order)
            model._say_loss(model.loss_)

            stalled = self._score_stalled(self._held_out) if self._held_out else self._loss_stalled()
            model._no_improvement_count = model._no_improvement_count + 1 if stalled else 0
            if self._rate_rule == "invscaling":
                self._descent.rate = model.learning_rate_init / (model.t_ + 1) ** model.power_t
            if (model._no_improvement_count > model.n_iter_no_change and self._gives_up()) or self._partial:
                return
        warnings.warn(
            f"Stochastic Optimizer: Maximum iterations ({model.max_iter}) went by, and the fit was still "
            "improving. Raise max_iter, or standardise the features.",
            ConvergenceWarning,
            stacklevel=5,
        )

    def _loss_stalled(self) -> bool:
        model = self.model
        best = np.inf if model.best_loss_ is None else model.best_loss_
        model.best_loss_ = min(best, model.loss_)
        return model.loss_ > best - model.tol

    def _score_stalled(self, held_out: Samples) -> bool:
        model, stack, trainer = self.model, self._stack, self._trainer
        if issparse(held_out.x):
            weights = Weights.of(stack.layout, trainer.values())
            logits = weights.logits(held_out.x, stack.activation, trainer.backend)
        else:
            logits = self._predictor.logits(held_out.x.reshape(-1, *stack.window))
        score = model._score_outputs(model._link(logits), held_out)
        model.validation_scores_ = [*(model.validation_scores_ or []), score]
        model._say(f"Validation score: {score:f}")

        best = -np.inf if model.best_validation_score_ is None else model.best_validation_score_
        model.best_validation_score_ = max(best, score)
        if score > best:
            self._best_values = trainer.values()
        return score < best + model.tol

    def _gives_up(self) -> bool:
        """The adaptive schedule first tries lower rates."""
        model, descent = self.model, self._descent
        watched = "validation score" if self._held_out else "training loss"
        news = f"The {watched} has not improved by tol={model.tol:g} in {model._no_improvement_count} epochs."
        if self._rate_rule != "adaptive" or descent.rate <= LOWEST_RATE:
            model._say(f"{news} Stopping.")
            return True
        descent.rate /= RATE_DIVISOR
        model._no_improvement_count = 0
        model._say(f"{news} The learning rate is now {descent.rate:g}.")
        return False

    def _split(self, samples: Samples) -> tuple[Samples, Samples]:
        two_classes = is_classifier(self.model) and samples.y.shape[1] == 1
        kept, held_out = train_test_split(
            np.arange(len(samples.y)),
            test_size=self.model.validation_fraction,
            random_state=self._random,
            stratify=samples.y[:, 0] if two_classes else None,
        )
        if len(held_out) < 2:
            raise ValueError("The validation set is too small to score. Raise validation_fraction.")
        return samples.subset(kept), samples.subset(held_out)

    def _find_trainer(self, backend: Backend, samples: Samples) -> Trainer:
        """Building one takes longer than a small batch does, so `partial_fit` keeps its last."""
        model, stack, descent, count = self.model, self._stack, self._descent, len(samples.y)
        if model.batch_size != "auto" and int(model.batch_size) > count:
            warnings.warn(f"batch_size is clipped to the {count} samples that there are.", stacklevel=5)
        batch_size = min(AUTO_BATCH if model.batch_size == "auto" else int(model.batch_size), count)
        method = make_method(
            stack,
            descent.optimizer,
            batch_size,
            picked=True,
            dropout=model.dropout,
            seed=descent.dropout_seed,
        )
        if not self._partial:
            return make_trainer(backend, stack, samples, method, reusable=False)
        network = stack.layout, stack.activation, stack.loss, stack.encoding.pixels
        purpose = type(backend), backend.precision, network, method, count
        if model not in _trainers or _trainers[model][0] != purpose:
            _trainers[model] = purpose, make_trainer(backend, stack, samples, method, reusable=True)
        return _trainers[model][1]
