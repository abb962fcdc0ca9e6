"""The models follow scikit-learn's protocol without its base class, so its own tools are the judge."""

import pickle

import numpy as np
import pytest
import sklearn
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from subforest import CauseSpecificCox
from subforest.core.estimator import Estimator, clone
from subforest.models.registry import METHODS


def holder(base):
    class Holder(base):
        def __init__(self, inner=None, size=1):
            self.inner, self.size = inner, size

    return Holder(Ridge(alpha=2).fit([[0], [1]], [0, 1]))


def test_nested_parameters_are_as_in_scikit_learn():
    ours, theirs = (holder(base).set_params(inner__tol=0.5, size=3) for base in (Estimator, BaseEstimator))
    assert repr(ours) == repr(theirs) == "Holder(inner=Ridge(alpha=2, tol=0.5), size=3)"
    assert ours.get_params() | {"inner": None} == theirs.get_params() | {"inner": None}
    assert ours.set_params(inner__alpha=5, inner=Ridge()).inner.alpha == 5
    with pytest.raises(ValueError, match="'sise'"):
        ours.set_params(sise=2)


@pytest.mark.parametrize("copy", [clone, sklearn.clone])
def test_a_clone_is_unfitted_throughout(copy):
    fresh = copy(holder(Estimator))
    assert fresh.inner.alpha == 2 and not hasattr(fresh.inner, "coef_")


@pytest.mark.parametrize("name", METHODS)
def test_every_model_clones_and_knows_that_it_is_unfitted(name):
    model = METHODS[name].build(random_state=7)
    assert sklearn.clone(model).get_params() == model.get_params() and "random_state=7" in repr(model)
    for refusing in (check_is_fitted, lambda model: model.predict([[1.0]])):
        with pytest.raises(NotFittedError):
            refusing(model)


def test_a_searched_pipeline_fits_and_pickles():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    times = rng.exponential([np.full(300, 3), np.exp(-X[:, 0]), np.full(300, 3)])
    y = np.column_stack([times.min(axis=0), times.argmin(axis=0)])
    pipeline = make_pipeline(StandardScaler(), CauseSpecificCox(horizon=1))
    search = GridSearchCV(pipeline, {"causespecificcox__penalty": [1e6, 1]}, cv=3).fit(X, y)
    assert search.best_params_ == {"causespecificcox__penalty": 1}
    np.testing.assert_allclose(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X), atol=0.002)
    assert "CauseSpecificCox" in sklearn.utils.estimator_html_repr(search)
