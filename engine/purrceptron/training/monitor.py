"""Scores a run as it goes, and decides when to stop early."""

from dataclasses import dataclass, field

import numpy as np

from purrceptron.contract import HostArray
from purrceptron.evaluation import probabilities_of
from purrceptron.history import Score
from purrceptron.training.run import Run

CURVE_POINTS, CURVE_SAMPLES = 20, 500


@dataclass
class Monitor:
    run: Run
    validation: tuple[HostArray, HostArray] | None  # samples and labels
    scores: list[Score] = field(default_factory=list)
    best_values: HostArray | None = None
    _best: Score | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self._best = min(self.scores, key=_loss_of, default=None)

    @property
    def next_epoch(self) -> int:
        """The number of epochs after which `score` is due."""
        epochs, last = self.run.training.epochs, self.scores[-1].epoch if self.scores else 0
        return min(last + (1 if self.validation else -(-epochs // CURVE_POINTS)), epochs)

    @property
    def finished(self) -> bool:
        if self._best is None:
            return False
        epoch, patience = self.scores[-1].epoch, self.run.training.patience
        return epoch == self.run.training.epochs or bool(patience and epoch - self._best.epoch >= patience)

    def score(self) -> None:
        problem, epoch = self.run.problem, self.next_epoch
        some = np.linspace(0, len(problem.labels) - 1, min(CURVE_SAMPLES, len(problem.labels))).astype(int)
        accuracy, _ = self._measure(problem.samples[some], problem.labels[some])
        self.scores.append(
            Score(epoch, accuracy, *(self._measure(*self.validation) if self.validation else ()))
        )
        self._best = min(self._best or self.scores[-1], self.scores[-1], key=_loss_of)
        if self.validation and self._best.epoch == epoch:
            self.best_values = self.run.trainer.values()

    def chosen_values(self) -> HostArray:
        return self.run.trainer.values() if self.best_values is None else self.best_values

    def _measure(self, samples: HostArray, y: HostArray) -> tuple[float, float]:
        """Return the accuracy, and the loss with the training's class weights."""
        logits = self.run.predictor.logits(samples, self.run.views)
        self.run.check_finite(logits)
        probabilities = probabilities_of(logits.astype(np.float64))
        losses = -np.log(probabilities[np.arange(len(y)), y].clip(min=1e-300))
        loss = np.average(losses, weights=self.run.problem.weights[y])
        return float(np.mean(probabilities.argmax(axis=1) == y)), float(loss)


def _loss_of(score: Score) -> float:
    return score.validation_loss or 0.0
