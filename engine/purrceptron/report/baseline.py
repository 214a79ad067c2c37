"""Logistic regression, which is our own network with no hidden layer: what the hidden layers must beat."""

import math

from purrceptron.data import Dataset, split
from purrceptron.errors import DataError
from purrceptron.evaluation import Evaluation
from purrceptron.intake import as_images
from purrceptron.model import BackendChoice
from purrceptron.settings import Network, Training
from purrceptron.training import train

RESOLUTION, BATCH_SIZE, LEAST_STEPS, LEAST_EPOCHS = 32, 128, 500, 10
TEST_FRACTION = 0.2


def score_baseline(seen: Dataset | None, test: Dataset, backend: BackendChoice) -> Evaluation | None:
    """With no training data, most of `test` stands in for it. None if there is too little to learn from."""
    try:
        seen, test = (seen, test) if seen else split(test, TEST_FRACTION, seed=0)
        return train(seen, *_recipe(seen), backend=backend).evaluate(test)
    except DataError:
        return None


def _recipe(data: Dataset) -> tuple[Network, Training]:
    image = as_images(data.x.shape[1:])
    inputs = min(data.x[0].size, 3 * RESOLUTION**2) if image else data.x[0].size
    epochs = max(LEAST_EPOCHS, LEAST_STEPS // math.ceil(len(data) / BATCH_SIZE))
    rate = min(0.05, 3 / inputs)  # Adam moves every weight alike, so a step adds up over the inputs
    return (
        Network(init="small", center=True, resolution=RESOLUTION if image else None),
        Training("adamw", rate, epochs, BATCH_SIZE, schedule="one-cycle", weight_decay=0.01),
    )
