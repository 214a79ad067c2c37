"""What the classifier and the regressor share: parameters, and the course of a fit and of a prediction."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any, Self, get_args

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from purrceptron.contract import Activation, Backend, HostArray, Layout, Loss, Precision
from purrceptron.evaluation import probabilities_of
from purrceptron.registry import REFERENCE, open_backend
from purrceptron.sklearn.epochs import Samples
from purrceptron.sklearn.lbfgs import fit_lbfgs
from purrceptron.sklearn.stochastic import Descent, StochasticFit
from purrceptron.sklearn.weights import Weights

LOSSES = {"logistic": Loss.SIGMOID, "softmax": Loss.SOFTMAX, "identity": Loss.SQUARED, "exp": Loss.POISSON}
LINKS: dict[str, Any] = {
    "logistic": expit,
    "softmax": probabilities_of,
    "identity": np.asarray,
    "exp": np.exp,
}
DTYPES = (np.float64, np.float32, np.uint8)  # any other becomes the first
FEW_ROWS = 4_096  # for fewer, handing the weights to a backend takes longer than it saves


@dataclass(kw_only=True, eq=False, repr=False)
class Perceptron(BaseEstimator, ABC):
    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: int | np.random.RandomState | None = None
    tol: float = 1e-4
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15_000
    backend: str | None = None
    precision: Precision | None = None
    dropout: float = 0.0

    if TYPE_CHECKING:  # these are no fields: only a fitted estimator has them
        coefs_: list[HostArray] = field(init=False)
        out_activation_: str = field(init=False)
        loss_: float = field(init=False)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on X, (samples, features): from new weights, unless `warm_start` is set."""
        self._check_parameters()
        return self._learn(X, y, sample_weight, partial=False)

    @abstractmethod
    def _targets(self, y: Any, sample_weight: HostArray | None, fresh: bool) -> tuple[Any, HostArray | None]:
        """Return what the network should put out, (samples, outputs), and each sample's weight."""

    @abstractmethod
    def _link_name(self) -> str:
        """Return `out_activation_`."""

    @abstractmethod
    def _score_outputs(self, outputs: HostArray, samples: Samples) -> float:
        """Return what `score` would, for early stopping."""

    def _is_stochastic(self) -> bool:
        if self.solver == "lbfgs":
            raise AttributeError("partial_fit needs the sgd or the adam solver, and this one is lbfgs.")
        return True

    def _check_parameters(self) -> None:
        self._validate_params()  # scikit-learn's own, by the constraints of the class that this stands in for
        if not (isinstance(self.dropout, Real) and 0 <= float(self.dropout) < 1):
            raise ValueError(f"dropout must be at least 0 and below 1, not {self.dropout!r}.")
        if self.dropout and self.solver == "lbfgs":
            raise ValueError("dropout needs the sgd or the adam solver: lbfgs cannot follow a random loss.")
        if self.precision not in (None, *get_args(Precision)):
            raise ValueError(
                f"precision must be None or one of {get_args(Precision)}, not {self.precision!r}."
            )
        if np.any(np.less_equal(self.hidden_layer_sizes, 0)):
            raise ValueError(f"hidden_layer_sizes must be > 0 in every layer, not {self.hidden_layer_sizes}.")

    def _learn(self, x: Any, y: Any, sample_weight: Any, partial: bool) -> Self:
        if partial and self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True: it sees one epoch at a time.")
        fresh = not (hasattr(self, "coefs_") and (self.warm_start or partial))
        if fresh or not (self._is_plain(x) and _holds_numbers(y, (len(x),))):
            x, y = validate_data(
                self, x, y, reset=fresh, accept_sparse="csr", dtype=DTYPES, multi_output=True
            )
        if y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        weights = None if sample_weight is None else _checked_weights(sample_weight, x.shape[0])
        samples = Samples(x, *self._targets(y, weights, fresh and not partial))

        backend = open_backend(self.backend, self._precision_for(x if fresh else self.coefs_[0]))
        random = check_random_state(self.random_state)
        if fresh:
            self._start(samples, random, backend)
        stack = self._weights().stack(x, self._activation(), LOSSES[self.out_activation_], backend.dtype)
        if samples.y.shape[1] != stack.layout.widths[-1]:
            raise ValueError(
                f"y has {samples.y.shape[1]} outputs, and the network {stack.layout.widths[-1]}."
            )

        self.n_iter_ = 0
        if self.solver == "lbfgs":
            values = fit_lbfgs(self, backend, stack, samples)
        else:
            if not hasattr(self, "loss_curve_"):  # a warm start from lbfgs
                self._start_records()
            values = StochasticFit(self, backend, stack, samples, random, partial).run()
        self.coefs_, self.intercepts_ = Weights.of(stack.layout, values)
        if not np.isfinite(values).all():
            raise ValueError(
                "Solver produced non-finite parameter weights: standardise X, or lower the learning rate."
            )
        return self

    def _start(self, samples: Samples, random: np.random.RandomState, backend: Backend) -> None:
        hidden = np.atleast_1d(self.hidden_layer_sizes).tolist()
        layout = Layout((samples.x.shape[1], *hidden, samples.y.shape[1]), bias=True)
        self.coefs_, self.intercepts_ = Weights.drawn(layout, self._activation(), random, backend.dtype)
        self.n_layers_, self.n_outputs_, self.t_ = len(layout.widths), layout.widths[-1], 0
        self.out_activation_ = self._link_name()
        self._descent: Descent | None = None
        if self.solver != "lbfgs":
            self._start_records()

    def _start_records(self) -> None:
        self.loss_curve_: list[float] = []
        self.best_loss_: float | None = None
        self.validation_scores_: list[float] | None = None
        self.best_validation_score_: float | None = None
        self._no_improvement_count = 0

    def _outputs(self, x: Any) -> HostArray:
        """The weights are read anew at every call, since a user may change them in place."""
        check_is_fitted(self, "coefs_")
        if not self._is_plain(x):
            x = validate_data(self, x, reset=False, accept_sparse=["csr", "csc"])
        few = x.shape[0] < FEW_ROWS
        backend = open_backend(REFERENCE if few else self.backend, self._precision_for(x, self.coefs_[0]))
        if backend.precision == "mixed":  # that is for training
            backend = open_backend(backend, "float32")
        return self._link(self._weights().logits(x, self._activation(), backend, in_place=few))

    def _is_plain(self, x: Any) -> bool:
        """Whether these are a few rows that `validate_data` would pass. It takes longer than their sums."""
        return (
            type(x) is np.ndarray
            and x.dtype in DTYPES
            and x.ndim == 2
            and 0 < len(x) < FEW_ROWS
            and not hasattr(self, "feature_names_in_")
            and _holds_numbers(x, (len(x), getattr(self, "n_features_in_", None)))
        )

    def _link(self, logits: HostArray) -> HostArray:
        return np.asarray(LINKS[self.out_activation_](logits))

    def _precision_for(self, *arrays: Any) -> Precision:
        single = np.result_type(*(array.dtype for array in arrays)) == np.float32
        return self.precision or ("float32" if single else "float64")

    def _weights(self) -> Weights:
        return Weights(self.coefs_, self.intercepts_)

    def _activation(self) -> Activation:
        return Activation[self.activation.upper()]

    def _say_loss(self, loss: float) -> None:
        self._say(f"Iteration {self.n_iter_}, loss = {loss:.8f}")

    def _say(self, line: str) -> None:
        if self.verbose:
            print(line, flush=True)


def _holds_numbers(values: Any, shape: tuple[int | None, ...]) -> bool:
    numbers = type(values) is np.ndarray and values.shape == shape and values.dtype.kind in "biuf"
    return numbers and bool(np.isfinite(values).all())


def _checked_weights(sample_weight: Any, count: int) -> HostArray:
    given = np.full(count, sample_weight) if isinstance(sample_weight, Real) else sample_weight
    weights: HostArray = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (count,):
        raise ValueError(f"sample_weight must have the shape {(count,)}, not {weights.shape}.")
    if not weights.any():
        raise ValueError("Every sample weight is zero, which leaves nothing to learn from.")
    return weights
