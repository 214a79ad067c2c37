"""The two estimators. From scikit-learn's classes they inherit tags, parameter constraints and `score`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import neural_network
from sklearn.metrics import accuracy_score, r2_score
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import is_multilabel, unique_labels

from purrceptron.contract import HostArray
from purrceptron.sklearn.epochs import Samples
from purrceptron.sklearn.perceptron import Perceptron


@dataclass(eq=False, repr=False)
class MLPClassifier(Perceptron, neural_network.MLPClassifier):
    """`sklearn.neural_network.MLPClassifier`, with all its parameters and attributes, and these besides.

    Parameters
    ----------
    backend : str, default=None
        A backend's name. None takes `PURRCEPTRON_BACKEND`, else the fastest that works.
    precision : {"float64", "float32", "mixed"}, default=None
        None is float32 for float32 input, and float64 for any other.
    dropout : float, default=0.0
        The share of hidden units that each sample leaves out in training.
    class_weight : dict, list of dicts or "balanced", default=None
        Multiplies the sample weights, as `sklearn.utils.class_weight.compute_sample_weight` reads it.
    """

    hidden_layer_sizes: ArrayLike = (100,)
    activation: str = "relu"
    _: KW_ONLY
    class_weight: dict[Any, float] | list[dict[Any, float]] | str | None = None

    @available_if(Perceptron._is_stochastic)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one epoch on these samples. The first call must name all the `classes`."""
        if not hasattr(self, "coefs_"):
            self._check_parameters()
        if self.class_weight == "balanced":
            raise ValueError("class_weight='balanced' needs all of y. Give partial_fit a dict of weights.")
        if not hasattr(self, "classes_"):
            if classes is None:
                raise ValueError("classes must be passed with the first batch, which may lack some of them.")
            self._label_binarizer = LabelBinarizer().fit(y if is_multilabel(y) else classes)
            self.classes_ = unique_labels(classes)
        elif classes is not None and not np.array_equal(unique_labels(classes), self.classes_):
            raise ValueError(f"classes={classes!r} is not the same as before, {self.classes_!r}.")
        return self._learn(X, y, sample_weight, partial=True)

    def predict(self, X: Any) -> Any:
        """Return each sample's likeliest class or, for multi-label targets, its row of labels."""
        outputs = self._outputs(X)
        return self._label_binarizer.inverse_transform(outputs)

    def predict_proba(self, X: Any) -> HostArray:
        """Return a row for each sample, and a column for each of `classes_`."""
        outputs = self._outputs(X)
        return np.hstack([1 - outputs, outputs]) if outputs.shape[1] == 1 else outputs

    def _targets(self, y: Any, sample_weight: HostArray | None, fresh: bool) -> tuple[Any, HostArray | None]:
        if fresh:
            self._label_binarizer = LabelBinarizer().fit(y)
            self.classes_ = self._label_binarizer.classes_
        targets = self._label_binarizer.transform(y) if fresh else self._known_targets(y)
        if self.class_weight is not None:
            sample_weight = self._class_weights(y) * (1 if sample_weight is None else sample_weight)
        return targets.astype(bool), sample_weight

    def _class_weights(self, y: Any) -> Any:
        if not isinstance(self.class_weight, dict) or y.ndim > 1:
            return compute_sample_weight(self.class_weight, y)
        # One batch may lack some of the classes that the dict names.
        return compute_sample_weight(self.class_weight, self.classes_)[np.searchsorted(self.classes_, y)]

    def _known_targets(self, y: Any) -> Any:
        one_of_many = self._label_binarizer.y_type_ in ("binary", "multiclass") and len(self.classes_) > 1
        if one_of_many and y.ndim == 1 and not self.warm_start:
            # The binarizer's checks take longer than the training on a small batch.
            matches = y[:, np.newaxis] == self.classes_
            if matches.any(axis=1).all():
                return matches[:, 1:] if len(self.classes_) == 2 else matches
        found = unique_labels(y)
        if self.warm_start and set(found) != set(self.classes_):
            raise ValueError(f"warm_start needs the same classes as before, {self.classes_}, not {found}.")
        if not set(found) <= set(self.classes_):
            raise ValueError(f"y has classes not in classes_: {found}, where {self.classes_} are known.")
        return self._label_binarizer.transform(y)

    def _link_name(self) -> str:
        return "softmax" if self._label_binarizer.y_type_ == "multiclass" else "logistic"

    def _score_outputs(self, outputs: HostArray, samples: Samples) -> float:
        wanted, found = map(self._label_binarizer.inverse_transform, (samples.y, outputs))
        return float(accuracy_score(wanted, found, sample_weight=samples.weights))


@dataclass(eq=False, repr=False)
class MLPRegressor(Perceptron, neural_network.MLPRegressor):
    """`sklearn.neural_network.MLPRegressor`, with all its parameters and attributes.

    It adds `backend`, `precision` and `dropout`, which `MLPClassifier` describes.
    """

    loss: str = "squared_error"
    hidden_layer_sizes: ArrayLike = (100,)
    activation: str = "relu"

    @available_if(Perceptron._is_stochastic)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch on these samples."""
        if not hasattr(self, "coefs_"):
            self._check_parameters()
        return self._learn(X, y, sample_weight, partial=True)

    def predict(self, X: Any) -> HostArray:
        """Return a value for each sample, or a row where there are several targets."""
        outputs = self._outputs(X)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def _targets(self, y: Any, sample_weight: HostArray | None, fresh: bool) -> tuple[Any, HostArray | None]:
        return np.asarray(y, np.float64).reshape(len(y), -1), sample_weight

    def _link_name(self) -> str:
        return "exp" if self.loss == "poisson" else "identity"

    def _score_outputs(self, outputs: HostArray, samples: Samples) -> float:
        if not np.isfinite(outputs).all():
            return np.nan
        return float(r2_score(samples.y, outputs, sample_weight=samples.weights))
