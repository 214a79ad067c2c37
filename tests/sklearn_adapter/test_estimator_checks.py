"""scikit-learn's own checks of an estimator, with no exemption."""

import pytest
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

from purrceptron.sklearn import MLPClassifier, MLPRegressor


@parametrize_with_checks([MLPClassifier(), MLPRegressor()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_the_columns_of_a_data_frame_are_remembered(kind):
    check_dataframe_column_names_consistency(kind.__name__, kind(max_iter=5))
