"""What a contestant must compute before it is timed."""

from functools import cache

import numpy as np

from bench.contestants.ours import Purrceptron
from purrceptron.conformance import relative_error
from purrceptron.evaluation import probabilities_of

CHECKED_STEPS, CHECKED_ROWS = 2, 64
# Of the change that those steps make in the logits. Storing weights in float32 alone costs up to 5e-3.
TRAINING_TOLERANCE = {"float64": 2e-2, "float32": 2e-2, "mixed": 2e-1}


def check_training(workload, precision, layers):
    start = _logits(workload, workload.initial_layers())
    error = relative_error(_logits(workload, layers) - start, _trained_logits(workload) - start)
    assert error <= TRAINING_TOLERANCE[precision], f"it learns something else: the error is {error:.2g}"


def check_prediction(workload, probabilities):
    expected = probabilities_of(_logits(workload, workload.initial_layers()))
    rows, outputs = min(len(probabilities), CHECKED_ROWS), probabilities.shape[1]
    np.testing.assert_allclose(probabilities[:rows], expected[:rows, -outputs:], atol=1e-5)


@cache
def _trained_logits(workload):
    reference = Purrceptron(workload, "float64", "numpy")
    reference.train(CHECKED_STEPS)
    return _logits(workload, reference.layers())


def _logits(workload, layers):
    a = workload.data()[0][:CHECKED_ROWS].reshape(CHECKED_ROWS, -1) / 255
    for weights, bias in layers:
        z = a @ weights.T + bias
        a = np.maximum(z, 0)
    return z
