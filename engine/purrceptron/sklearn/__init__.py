"""scikit-learn's multi-layer perceptrons, trained by this engine."""

from purrceptron.extras import needs_extra

with needs_extra("sklearn"):
    from purrceptron.sklearn.estimators import MLPClassifier, MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor"]
