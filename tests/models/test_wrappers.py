"""Models within scikit-learn's pipelines and searches, with its metadata routing on and off."""

import pickle

import numpy as np
import pytest
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sksurv.linear_model import CoxPHSurvivalAnalysis

from subforest import CauseSpecificCox, FineGray, ImputeOnce, InputError, cross_validate, recalibrate
from subforest.calculator import calculator
from subforest.examples.small import small_cohort
from subforest.models.wrappers import opened

X, Y = (table[:400] for table in small_cohort())
PENALTIES = {"causespecificcox__penalty": [1e6, 0]}
QUICK = {"simple": False, "bootstrap": 0}


def coded(model):
    columns = make_column_transformer((OneHotEncoder(drop="first"), ["sex"]), remainder="passthrough")
    return make_pipeline(columns, "passthrough", StandardScaler(), model)


@pytest.fixture(params=[False, True], ids=["plain", "routed"])
def routing(request):
    with sklearn.config_context(enable_metadata_routing=request.param):
        yield


def test_a_pipeline_scores_as_its_model_does(routing):
    plain = CauseSpecificCox(penalty=0)
    np.testing.assert_allclose(cross_val_score(coded(plain), X, Y), cross_val_score(plain, X, Y), atol=1e-5)
    assert GridSearchCV(coded(plain), PENALTIES, cv=3).fit(X, Y).best_index_ == 1
    falls = permutation_importance(coded(plain).fit(X, Y), X, Y, random_state=0).importances_mean
    assert X.columns[falls.argmin()] == "sex" and falls.max() > 0.05
    once = ImputeOnce(make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis()), random_state=0)
    assert cross_val_score(coded(once), X, Y, cv=2).min() > 0.1


def test_groups_are_routed_and_weights_are_not_dropped_in_silence():
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(coded(CauseSpecificCox()), PENALTIES, cv=GroupKFold(3))
        assert search.fit(X, Y, groups=np.arange(400) % 7).best_index_ == 1
        with pytest.raises(UnsetMetadataPassedError):
            search.best_estimator_.score(X, Y, sample_weight=np.ones(400))


def test_cross_validate_sees_through_pipelines_and_searches(routing):
    plain = CauseSpecificCox(penalty=0)
    models = {
        "pipeline": coded(plain),
        "search": GridSearchCV(plain, {"penalty": [1e6, 0]}, cv=2),
        "search of a pipeline": GridSearchCV(coded(plain), PENALTIES, cv=2),
        "pipeline of a search": coded(GridSearchCV(plain, {"penalty": [1e6, 0]}, cv=2)),
        "function": lambda X, y: coded(sklearn.clone(plain)).fit(X, y),
    }
    risks = cross_validate(models | {"plain": plain}, X, Y, [2, 5], folds=3, **QUICK).risks
    for name in models:
        np.testing.assert_allclose(risks[name], risks["plain"], atol=1e-4)


def test_a_centre_unlike_the_others_is_predicted_through_a_pipeline_too():
    site = np.arange(400) % 3
    far = X.assign(age=X.age + 500 * (site == 2))
    models = {"pipeline": make_pipeline(FunctionTransformer(), FineGray()), "plain": FineGray()}
    result = cross_validate(models, far, Y, 5, centres=site, folds=2, **QUICK)
    assert not [note for note in result.notes if note.code in ("fold-left-out", "not-compared")]
    np.testing.assert_array_equal(*result.risks.values())


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_search_without_scores_is_refused():
    search = GridSearchCV(FineGray(), {"penalty": [1e6, 0]}, cv=2, scoring=lambda *_: np.nan)
    with pytest.raises(InputError, match="could score no candidate"):
        opened(search.fit(X, Y))


def test_an_opened_pipeline_takes_one_patient_and_pickles():
    chain = pickle.loads(pickle.dumps(opened(coded(FineGray(penalty=0, horizon=5)).fit(X, Y))))
    patient = {"age": 70, "sex": "male", "egfr": 15}
    expected = FineGray(penalty=0).fit(X, Y).predict_cif(patient, 5)
    np.testing.assert_allclose(chain.predict_cif(patient, 5), expected, atol=5e-4)  # a pickle is pooled
    with pytest.raises(InputError, match="Use pickle"):
        chain.save("model.npz")


def test_a_wrapped_model_is_recalibrated_as_a_plain_one_is():
    plain, new = CauseSpecificCox(penalty=0), small_cohort(seed=1)
    wrapped = coded(sklearn.clone(plain)), GridSearchCV(plain, {"penalty": [1e6, 0]}, cv=2)
    expected = recalibrate(plain.fit(X, Y), *new, 5).predict_cif(X, 5)
    for model in wrapped:
        np.testing.assert_allclose(
            recalibrate(model.fit(X, Y), *new, 5).predict_cif(X, 5), expected, atol=1e-4
        )


def test_the_calculator_takes_a_search_and_says_why_not_a_pipeline():
    pytest.importorskip("shiny")
    assert callable(calculator(GridSearchCV(FineGray(), {"penalty": [0]}, cv=2).fit(X, Y), [5]))
    with pytest.raises(InputError, match="cannot run a pipeline"):
        calculator(coded(FineGray()).fit(X, Y), [5])
