"""Scores of predictions against labels."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from purrceptron.contract import HostArray

SIGNS, ONE = np.array([1, -1], np.float32), np.ones((), np.float32)


@dataclass(frozen=True)
class Evaluation:
    classes: tuple[str, ...]
    confusion: list[list[int]]  # a row for each true class, a column for each predicted one
    soft_accuracy: float  # the mean probability given to the true class

    @classmethod
    def of(cls, probabilities: HostArray, y: HostArray, classes: tuple[str, ...]) -> Self:
        confusion = np.zeros((len(classes), len(classes)), int)
        np.add.at(confusion, (y, probabilities.argmax(axis=1)), 1)
        soft_accuracy = probabilities[np.arange(len(y)), y].mean(dtype=np.float64)
        return cls(classes, confusion.tolist(), float(soft_accuracy))

    @property
    def samples(self) -> int:
        return int(np.sum(self.confusion))

    @property
    def accuracy(self) -> float:
        return int(np.trace(self.confusion)) / self.samples

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval of the accuracy, which holds for few samples and near 0 and 1 too."""
        p, spread = self.accuracy, 1.959964**2 / self.samples
        half_width = (spread * p * (1 - p) + spread**2 / 4) ** 0.5
        low, high = ((p + spread / 2 + side * half_width) / (1 + spread) for side in (-1, 1))
        return max(low, 0.0), min(high, 1.0)

    @property
    def largest_class_share(self) -> float:
        """The accuracy of always naming the commonest class."""
        return int(np.sum(self.confusion, axis=1).max()) / self.samples

    @property
    def recalls(self) -> dict[str, float]:
        """The accuracy within each class that has samples."""
        rows = zip(self.classes, self.confusion, strict=True)
        return {name: row[place] / sum(row) for place, (name, row) in enumerate(rows) if sum(row)}

    @property
    def beats_guessing(self) -> bool:
        """Whether the mean recall is clearly above that of any rule that ignores the samples."""
        counts = np.array([sum(row) for row in self.confusion if sum(row)])
        chance = 1 / max(len(counts), 2)
        error = np.sqrt(np.sum(chance * (1 - chance) / counts)) / len(counts)
        return bool(np.mean(list(self.recalls.values())) > chance + 1.645 * error)


@np.errstate(over="ignore")  # an infinite power is a probability of zero
def probabilities_of(logits: HostArray) -> HostArray:
    """Softmax. One logit z stands for the two (0, z), which gives the sigmoid."""
    if logits.shape[1] == 1:
        return np.asarray(np.reciprocal(np.exp(logits * SIGNS) + ONE))
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))
