"""The wrapper for single-event learners, against Aalen-Johansen and Fine-Gray. All data are synthetic."""

import doctest
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.nonparametric import cumulative_incidence_competing_risks, kaplan_meier_estimator
from sksurv.svm import FastSurvivalSVM

from subforest import FineGray, ImputeOnce, InputError, NoteWarning, cross_validate, impute_once
from subforest.models import impute_once as module


def patients(n=500, step=0.01):
    """Age drives both competing causes, so that censoring them goes far wrong."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(size=n), "marker": rng.normal(size=n)})
    X["ward"] = rng.choice(["east", "north", "west"], n)
    rates = [0.6, 0.6 * np.exp(0.7 * X.marker + 0.6 * (X.ward == "west")), *[0.5 * np.exp(X.age)] * 2]
    times = np.array([rng.exponential(1 / rate, n) for rate in rates])
    return X, pd.DataFrame({"time": np.ceil(times.min(axis=0) / step) * step, "status": times.argmin(axis=0)})


X, Y = patients()
TIMES = [0.25, 0.5, 1.0]


class KaplanMeier:
    """The least that a learner can be: no parameters, and curves that are plain functions."""

    def fit(self, X, y):
        self.table = X
        self.times, self.survival = kaplan_meier_estimator(y["event"], y["time"])

    def predict_survival_function(self, X):
        return [lambda times: self.survival[np.searchsorted(self.times, times, "right") - 1]] * len(X)


def cox(**parameters):
    return ImputeOnce(CoxPHSurvivalAnalysis(), random_state=0, **parameters)


def test_only_competing_events_change():
    imputed, competing = impute_once(Y, random_state=0), Y.status.to_numpy() > 1
    assert np.array_equal(imputed["event"], Y.status == 1)
    delay = imputed["time"] - Y.time.to_numpy()
    assert np.allclose(delay[~competing], 0) and delay.min() > -1e-9 and np.mean(delay[competing] > 0) > 0.9
    assert np.array_equal(imputed, impute_once(Y, random_state=0))
    assert not np.array_equal(imputed, impute_once(Y, random_state=1))


@pytest.mark.parametrize(("censoring", "share"), [("product-limit", 1 / 4), ("life-table", 1 / 3)])
def test_the_life_table_takes_off_half_of_the_next_events(censoring, share):
    """Of four who outlast a competing event, one is censored at that time, and two have the event next."""
    y = pd.DataFrame({"time": [1, 1, 2, 2, 3] * 4000, "status": [2, 0, 1, 1, 0] * 4000})
    drawn = impute_once(y, censoring=censoring, random_state=0)["time"][::5]
    assert np.mean(drawn == 1) == pytest.approx(share, abs=0.025)


@pytest.mark.parametrize("step", [0.01, 0.25])
def test_kaplan_meier_becomes_aalen_johansen(step):
    X, y = patients(step=step)
    times, risks = cumulative_incidence_competing_risks(y.status.to_numpy(), y.time.to_numpy())
    expected = risks[1, np.searchsorted(times, np.add(TIMES, 1e-9)) - 1]
    model = ImputeOnce(KaplanMeier(), imputations=100, random_state=0).fit(X, y)
    assert model.predict_cif(X[:1], TIMES)[0] == pytest.approx(expected, abs=0.001)


def test_cox_becomes_fine_gray():
    model, expected = cox(imputations=8).fit(X, Y), FineGray().fit(X, Y)
    assert np.mean([each.coef_ for each in model.estimators_], 0) == pytest.approx(expected.coef_, abs=0.02)
    assert model.predict_cif(X, TIMES) == pytest.approx(expected.predict_cif(X, TIMES), abs=0.02)


def test_without_competing_events_it_is_the_learner():
    y, numbers = Y.assign(status=Y.status == 1), X[["age", "marker"]]
    curves = CoxPHSurvivalAnalysis().fit(numbers, impute_once(y)).predict_survival_function(numbers[:5])
    expected = [1 - curve(TIMES) for curve in curves]
    assert np.allclose(cox().fit(numbers, y).predict_cif(numbers[:5], TIMES), expected)


def test_pipelines_and_blocks_give_the_same_risks(monkeypatch):
    times = [1.0, 0.0, 0.005, 0.01, Y.time.max()]
    expected = cox().fit(X, Y).predict_cif(X[:20], times)
    assert not expected[:, 1:3].any() and expected[:, 3].all()
    monkeypatch.setattr(module, "_CELLS", 1000)
    columns = make_column_transformer((OneHotEncoder(drop="first"), ["ward"]), remainder=StandardScaler())
    model = ImputeOnce(make_pipeline(columns, CoxPHSurvivalAnalysis()), encode=False, random_state=0)
    assert np.allclose(model.fit(X, Y).predict_cif(X[:20], times), expected, atol=1e-6)


def test_categories_and_gaps():
    gappy = X.copy()
    gappy.loc[::7, ["age", "ward"]] = None
    table = ImputeOnce(KaplanMeier()).fit(gappy, Y).estimators_[0].table
    assert list(table) == ["age", "marker", "ward=north", "ward=west", "age missing"]
    assert np.allclose(table.age, (gappy.age - gappy.age.mean()).fillna(0))
    model = cox().fit(gappy, Y)
    with pytest.warns(NoteWarning, match="not seen"):
        unseen = model.predict({"ward": "south", "marker": None, "age": 0.5})
    assert unseen == pytest.approx(model.predict({"age": 0.5, "marker": X.marker.mean(), "ward": None}))


def test_a_column_far_from_zero():
    years = X.assign(marker=2000 - X.marker)
    assert np.allclose(cox().fit(years, Y).predict(years), cox().fit(X, Y).predict(X))


def test_more_columns_than_a_regression_takes():
    genes = np.random.default_rng(0).normal(size=(40, 2500))
    assert ImputeOnce(KaplanMeier()).fit(genes, Y[:40]).estimators_[0].table.shape == (40, 2500)


def test_one_seed_decides_the_draws_and_the_learner():
    model = ImputeOnce(RandomSurvivalForest(3, min_samples_leaf=50), random_state=1)
    first, again = (clone(model).fit(X, Y) for _ in range(2))
    assert np.array_equal(first.predict(X), pickle.loads(pickle.dumps(again)).predict(X))
    assert model.estimator.random_state is None and not hasattr(model.estimator, "estimators_")


def test_a_grid_search_inside_or_outside():
    inside = ImputeOnce(GridSearchCV(CoxPHSurvivalAnalysis(), {"alpha": [0.1]}, cv=2), random_state=0)
    outside = GridSearchCV(cox(), {"estimator__alpha": [1e5, 0.1]}, cv=2).fit(X, Y)
    assert outside.best_params_ == {"estimator__alpha": 0.1}
    assert np.allclose(inside.fit(X, Y).predict(X), outside.predict(X))


def test_it_can_be_cross_validated():
    models = {"imputed": cox(), "weighted": FineGray()}
    risks = cross_validate(models, X, Y, 0.5, simple=False, folds=2, bootstrap=0).risks
    assert np.abs(risks["imputed"] - risks["weighted"])[..., 0].mean() < 0.01


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ImputeOnce(FastSurvivalSVM()), "no predict_survival_function"),
        (ImputeOnce(CoxPHSurvivalAnalysis), "not a class"),
        (cox(imputations=0), "imputations must"),
        (cox(censoring="km"), "censoring must"),
    ],
)
def test_bad_parameters(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(X, Y)


def test_what_it_cannot_do(tmp_path):
    model = cox().fit(X, Y)
    with pytest.raises(InputError, match="event of interest alone"):
        model.predict_cif(X, TIMES, cause=2)
    with pytest.raises(InputError, match="pickle"):
        model.save(tmp_path / "model.npz")
    assert not list(tmp_path.iterdir())


def test_the_examples_run():
    assert doctest.testmod(module) == (0, 7)
    page = (Path(__file__).parents[2] / "docs" / "impute-once.md").read_text()
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["risks"].shape == (3, 2)
