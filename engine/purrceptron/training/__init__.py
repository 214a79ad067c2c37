"""From a data set and a recipe to a model."""

from purrceptron.training.session import Interrupted, Progress, train

__all__ = ["Interrupted", "Progress", "train"]
