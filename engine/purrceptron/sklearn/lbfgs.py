"""The lbfgs solver: SciPy's minimiser on the engine's gradients."""

import warnings
from typing import TYPE_CHECKING

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from scipy.sparse import issparse
from sklearn.exceptions import ConvergenceWarning

from purrceptron.contract import Backend, HostArray
from purrceptron.core.optimizers import Sgd
from purrceptron.core.stack import Stack
from purrceptron.sklearn.epochs import Epochs, Samples, make_method, make_trainer

if TYPE_CHECKING:
    from purrceptron.sklearn.perceptron import Perceptron


def fit_lbfgs(model: "Perceptron", backend: Backend, stack: Stack, samples: Samples) -> HostArray:
    """Return the best values, and set the model's `loss_` and `n_iter_`."""
    # A full-batch step at a rate of zero finds the loss and the gradient, and moves nothing.
    method = make_method(stack, Sgd(), len(samples.y), picked=issparse(samples.x), keeps_gradient=True)
    trainer = make_trainer(backend, stack, samples, method, reusable=False)
    epochs = Epochs(trainer, samples, model.alpha, lambda steps, l2: Sgd().schedule(steps, 0 * l2, l2))
    decaying = slice(stack.layout.weight_count)

    def loss_and_gradient(values: HostArray) -> tuple[float, HostArray]:
        backend.load(trainer.step.parameters, values)
        loss = epochs.run()
        gradient = backend.read(trainer.step.passes.gradient).astype(np.float64, copy=False)
        gradient[decaying] += epochs.l2[0] * values[decaying]
        return loss, gradient

    def count(intermediate_result: OptimizeResult) -> None:  # SciPy goes by the argument's name
        model.n_iter_ += 1
        model._say_loss(intermediate_result.fun)

    options = {"maxiter": model.max_iter, "maxfun": model.max_fun, "gtol": model.tol}
    start = stack.values.astype(np.float64)
    result = minimize(loss_and_gradient, start, method="L-BFGS-B", jac=True, callback=count, options=options)
    model.loss_ = result.fun
    if not result.success:
        warnings.warn(
            f"lbfgs failed to converge in {model.n_iter_} iterations ({result.message}). "
            "Standardise the features, or raise max_iter or max_fun.",
            ConvergenceWarning,
            stacklevel=4,
        )
    return np.asarray(result.x, backend.dtype)
