import _thread
import pickle
import threading
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.ensemble import RandomSurvivalForest
from sksurv.util import Surv

import forest_twin as twin
from subforest import InputError, SubdistributionForest
from subforest.models.trees import building

X, Y = twin.cohort(0, 400)
CLINICAL = X.assign(
    smoker=X.x2 > 0,
    stage=pd.cut(X.x0, [-9, -1, 0, 1, 9], labels=["low", "mid", "high", "top"]),
    drug=np.resize(["None", "NA", "statin", None], 400),
    site=pd.Categorical(np.resize([1, 2, 10], 400)),
    visits=pd.array(np.resize([1, None, 3], 400), "Int64"),
)


def small(**parameters):
    return SubdistributionForest(**{"n_estimators": 30, "random_state": 0} | parameters)


@pytest.fixture(scope="module")
def forest():
    return small().fit(CLINICAL, Y)


@pytest.mark.parametrize("imputation", [None, "once", "root", "node"])
def test_results_do_not_depend_on_threads_or_batches(imputation, monkeypatch):
    def results(n_jobs):
        forest = SubdistributionForest.paper(imputation) if imputation else SubdistributionForest()
        forest.set_params(n_estimators=150, random_state=1, n_jobs=n_jobs).fit(CLINICAL, Y)
        return forest.predict_cif(CLINICAL, [2, 5]), forest.oob_cif(3), forest.permutation_importance(2)

    expected = results(1)
    assert all(np.array_equal(a, b) for a, b in zip(results(3), expected, strict=True))
    monkeypatch.setattr(building, "_ROWS_PER_BATCH", 1)
    assert np.array_equal(results(2)[0], expected[0])


def test_seeds_matter():
    assert not np.array_equal(small().fit(X, Y).predict(X), small(random_state=1).fit(X, Y).predict(X))
    small(random_state=np.random.RandomState(0)).fit(X, Y)


def test_it_agrees_with_scikit_survivals_forest():
    y = Surv.from_arrays(Y.status == 1, np.ceil(Y.time))
    theirs = RandomSurvivalForest(300, min_samples_leaf=10, max_features=2, random_state=0).fit(X, y)
    ours = SubdistributionForest.paper(min_samples_leaf=16, random_state=0).fit(X, y)  # ours counts copies
    expected = 1 - np.exp(-theirs.predict_cumulative_hazard_function(X, return_array=True)[:, 4])
    difference = ours.predict_cif(X, 5)[:, 0] - expected
    assert abs(difference.mean()) < 0.005 and difference.std() < 0.02


def test_scikit_learn_can_clone_pickle_chain_and_search(forest):
    assert clone(SubdistributionForest.paper("node", n_jobs=2)).get_params()["imputation"] == "node"
    assert np.array_equal(deepcopy(forest).oob_cif(3), forest.oob_cif(3))
    pickled, rows = pickle.loads(pickle.dumps(forest)), forest.schema_.decode(forest._kept()[0])
    np.testing.assert_allclose(pickled.predict_cif(rows, 3), forest.predict_cif(rows, 3), atol=0.01)
    grid = {"subdistributionforest__max_depth": [0, 4]}
    search = GridSearchCV(make_pipeline(StandardScaler(), small(horizon=4)), grid, cv=3).fit(X, Y)
    useless, useful = search.cv_results_["mean_test_score"]
    assert -0.05 < useless <= 0 and useful > 0.1
    assert search.predict(X).shape == (400,)
    with pytest.raises(NotFittedError):
        small().predict_cif(X, 1)


def test_outcomes_come_in_several_forms():
    expected = small().fit(X, Y).predict(X)
    for y in (Y.to_numpy(), Y.to_records(index=False), Y[["status", "time"]].rename(columns=str.upper)):
        assert np.array_equal(small().fit(X, y).predict(X), expected)


def test_columns_go_by_name_and_levels_by_label(forest):
    other = CLINICAL.astype(
        {"site": float, "stage": str, "smoker": int, "drug": "category", "visits": object}
    )
    other = other.iloc[:, ::-1].assign(time=Y.time, note="x")
    assert np.array_equal(forest.predict(other), forest.predict(CLINICAL))
    assert forest.categories_ == {
        "stage": ["low", "mid", "high", "top"],
        "drug": ["NA", "None", "statin"],
        "site": ["1", "2", "10"],
    }
    assert forest.predict_cif(CLINICAL[:0], [1, 2]).shape == (0, 2)


def test_an_unseen_category_is_missing_and_counted(forest):
    with pytest.warns(UserWarning, match="'drug' has 3 values .*'aspirin'"):
        risks = forest.predict(CLINICAL[:3].assign(drug="aspirin"))
    assert np.array_equal(risks, forest.predict(CLINICAL[:3].assign(drug=None)))


def test_later_edits_to_the_data_do_not_reach_the_forest():
    x = X.to_numpy().copy()
    forest = small().fit(x, Y)
    before, x[:] = forest.oob_cif(3), 0
    assert np.array_equal(forest.oob_cif(3), before)


def test_partial_dependence_is_the_mean_prediction(forest):
    for column, value in [("x0", 0.3), ("drug", "statin")]:
        table = forest.partial_dependence(column, [2, 5], values=[value], subjects=400)
        np.testing.assert_allclose(
            table.risk, forest.predict_cif(CLINICAL.assign(**{column: value}), [2, 5]).mean(0)
        )
    assert list(forest.partial_dependence("stage", 2).value) == ["low", "mid", "high", "top"]
    assert len(forest.partial_dependence("x0", 2)) == 20


def test_tuning_keeps_the_lowest_brier_score():
    forest = small().tune(X, Y, 4, {"min_samples_leaf": [1, 20, 400]})
    assert forest.min_samples_leaf == forest.settings_["min_samples_leaf"] == 20
    assert forest.tuning_.brier.idxmin() == 1
    assert forest.details() and not forest.fit(X[:500], Y[:500]).details()
    leaves = small().tune(X, Y).tuning_.min_samples_leaf.unique()
    assert "auto" in leaves and len(leaves) > 2 and min(leaves[leaves != "auto"]) >= 10


def test_leaves_are_larger_when_the_signal_is_weak():
    strong, weak = (small().fit(X[names], Y).settings_["min_samples_leaf"] for names in (["x0"], ["x3"]))
    assert 2 * strong < weak


def test_ctrl_c_leaves_the_remaining_trees_ungrown(monkeypatch, ctrl_c):
    batches, real = [], building.grow_trees

    def interrupted(*arguments):
        batches.append(None)
        if len(batches) == 20:
            _thread.interrupt_main()
        return real(*arguments)

    monkeypatch.setattr(building, "grow_trees", interrupted)
    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        small(n_estimators=100_000, n_jobs=2).fit(X, Y)
    assert len(batches) < 200 and threading.active_count() <= threads


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X, Y.assign(status=2), "Nobody has the event"),
        (X, Y.assign(time=Y.time.mask(Y.index == 7)), "time is missing.* 7"),
        (X, Y.assign(status="dead"), "status must hold numbers"),
        (X[:9], Y, "9 rows but y has 400"),
        (X.assign(lab=["<5", *map(str, X.x0[1:])]), Y, "'lab' has text where numbers .*'<5'. in row 0"),
        (X.assign(id=[f"p{i}" for i in range(400)]), Y, "'id' .* identifier"),
        (X.assign(seen=pd.Timestamp("2020-01-01")), Y, "'seen' holds datetime"),
        (X.assign(x1=X.x1.mask(X.index == 3, np.inf)), Y, "'x1' is infinite in row 3"),
        (X.join(Y.status), Y, "'status' of X is the outcome"),
        (pd.concat([X, X.x1], axis=1), Y, "more than one column named 'x1'"),
        (pd.DataFrame({"code": pd.Categorical(range(1001))}), Y, "1,001 categories"),
        (np.broadcast_to(0.0, (10_000_001, 1)), Y, "up to 10,000,000 rows"),
    ],
)
def test_bad_training_data_is_refused(x, y, message):
    with pytest.raises(InputError, match=message):
        small().fit(x, y)


@pytest.mark.parametrize(
    "setting",
    [{"n_estimators": 0}, {"max_features": 1.5}, {"imputation": "leaf"}, {"n_jobs": 0}, {"max_samples": 2}],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(InputError, match=f"{next(iter(setting))} must be"):
        small(**setting).fit(X, Y)


def test_bad_questions_are_refused(forest):
    with pytest.raises(InputError, match="past the last follow-up time, 10"):
        forest.predict_cif(CLINICAL, 10.5)
    with pytest.raises(InputError, match="lacks the model's columns 'drug'"):
        forest.predict(CLINICAL.drop(columns="drug"))
    with pytest.raises(InputError, match="nothing is out of bag"):
        small(max_samples=1.0).fit(X, Y).oob_cif(1)
    with pytest.raises(InputError, match="the event of interest alone"):
        small(prediction="hazard").fit(X, Y).predict_cif(X, 1, cause=2)
