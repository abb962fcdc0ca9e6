"""Landmark models in the library. All patients are synthetic."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from subforest import (
    CauseSpecificCox,
    DynamicRisk,
    InputError,
    NoteWarning,
    cross_validate_landmarks,
    load,
    validate,
    validate_landmarks,
)
from subforest.calculator.history import HistoryCalculator
from subforest.calculator.page import Page
from subforest.core.outcome import Outcome
from subforest.examples.small import small_clinic
from subforest.landmarking.by_landmark import _places
from subforest.landmarking.history import History
from subforest.landmarking.stacking import with_nearby
from subforest.stats.trend import Series, Trend

HERE = Path(__file__).parent
X, Y, VISITS = small_clinic(600)
COX = CauseSpecificCox(missing="indicator")
QUICK = {"bootstrap": 0, "censoring": "independent", "simple": False}


@pytest.fixture(scope="module")
def model():
    graded = VISITS.assign(grade=np.where(VISITS.egfr < 15, "low", "high")).mask(
        (np.arange(len(VISITS)) % 3 == 0)[:, None] & np.array([False, False, False, True])
    )
    fitted = DynamicRisk([1, 2], 2, random_state=0).fit(X, Y, graded)
    fitted.seen = graded
    return fitted


def test_it_is_a_stacked_coxph_with_clusters():
    expected = json.loads((HERE / "data/stacked_expected.json").read_text())
    people = pd.read_csv(HERE / "data/synthetic_people.csv", index_col="id")
    visits, cox = (
        pd.read_csv(HERE / "data/synthetic_visits.csv"),
        CauseSpecificCox(formula="age + log(lab) * landmark"),
    )
    plain, weighted = (
        DynamicRisk([6, 12, 24], 24, model=cox).fit(
            people[["age"]], people[["time", "status", *more]], visits
        )
        for more in ([], ["weight"])
    )
    for name, fitted, cause in ("event", plain, 1), ("competing", plain, 2), ("weighted", weighted, 1):
        found = fitted.model_.summary(cause=cause)
        np.testing.assert_allclose(np.log(found["hazard_ratio"]), expected[name]["coef"], rtol=1e-6)
        np.testing.assert_allclose(found["se"], expected[name]["se"], rtol=1e-6)
    risk = plain.predict_cif({"age": 65}, [12, 24], visits={"id": [0], "time": [3], "lab": [2]}, at=18)
    np.testing.assert_allclose(risk[0], expected["risk"], atol=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_nothing_after_the_landmark_changes_a_prediction(model, seed):
    rng, visits = np.random.default_rng(seed), model.seen
    at = rng.uniform(1, 2, 60)
    on_the_day = visits[visits.time.between(1, 2) & (visits.id < 60)].sample(10, random_state=seed)
    at[on_the_day.id] = on_the_day.time
    later = visits.time > np.append(at, np.full(len(X), -1))[visits.id]
    changed = visits.assign(
        egfr=visits.egfr.mask(later, rng.uniform(-9, 999, len(visits))), grade=visits.grade.mask(later, "new")
    )
    moved = changed.assign(time=changed.time + later * rng.exponential(size=len(visits)))
    added = pd.DataFrame({"id": range(60), "time": at + 1e-6, "egfr": 1.0})
    others = [
        visits[~later],
        visits[~later | (rng.random(len(visits)) < 0.5)],
        changed,
        moved,
        pd.concat([added, visits]),
    ]

    def results(visits):
        asked = {"visits": visits.sample(frac=1, random_state=seed), "at": at}
        return [model.predict_causes(X[:60], **asked), model.predict_interval(X[:60], **asked)]

    before = results(visits)
    for other in others:
        for found, expected in zip(results(other), before, strict=True):
            np.testing.assert_array_equal(found, expected)
    assert np.all(
        (results(visits.drop(on_the_day.index))[0] != before[0])[on_the_day.id]
    )  # but that day counts


def test_the_description_is_what_a_reader_of_the_notes_would_give(model):
    seen = pd.DataFrame(
        [
            (-1, 30, "high"),
            (0.5, 20, "high"),
            (1.2, 14, None),
            (1.2, 18, None),
            (1.4, None, "low"),
            (1.6, 9, "high"),
        ],
        columns=["time", "egfr", "grade"],
    ).assign(id="a")
    patient = pd.DataFrame({"age": 70, "sex": "male", "egfr": 25}, ["a"] * 2)
    table = model.describe(patient, visits=seen, at=[1.5, 0.2])
    assert table[["egfr", "grade", "landmark"]].values.tolist() == [[16, "low", 1.5], [25, "high", 0.2]]
    np.testing.assert_allclose(table["egfr_time_since"], [0.3, 0.2])
    assert 12 < table["egfr_level"].iloc[0] < 20 and table["egfr_trend"].iloc[0] < -2


def test_history_pays_and_risks_hold_between_the_landmarks(model):
    new_x, new_y, visits = small_clinic(3000, seed=1)
    last = DynamicRisk([1, 2], 2, history="last", random_state=0).fit(X, Y, VISITS)
    visits["grade"] = np.where(visits.egfr < 15, "low", "high")
    result = validate_landmarks({"trend": model, "last": last}, new_x, new_y, visits, landmarks=1.5, **QUICK)
    found = result.measures.query("cause == 1").set_index(["model", "measure"])["estimate"]
    assert found["trend", "ipa"] > found["last", "ipa"] + 0.02 and abs(found["trend", "oe"] - 1) < 0.15
    at_risk = new_y.time > 1.5
    risk = model.predict_cif(new_x[at_risk], visits=visits, at=1.5)
    plain = validate(
        new_y.time[at_risk] - 1.5,
        new_y.status[at_risk],
        risk,
        2,
        measures=["auc", "ipa"],
        censoring="independent",
    )
    np.testing.assert_allclose(
        found["trend"][["auc", "ipa"]], plain.measures.query("approach == 'accounting'").estimate
    )


def test_a_fold_is_predicted_by_a_model_that_learnt_nothing_from_it():
    unfitted = DynamicRisk([1, 2], 2, model=COX)
    result = cross_validate_landmarks(unfitted, X, Y, VISITS, **QUICK | {"simple": True})
    rest, (patient, landmark, _) = result.folds != 2, result.stack
    for name, summary in (
        ("Landmark model", "trend"),
        ("Cox, first visit", "first"),
        ("Cox, last values", "last"),
    ):
        cox = COX if summary == "trend" else CauseSpecificCox(missing="indicator", penalty=1)
        own = DynamicRisk([1, 2], 2, model=cox, history=summary).fit(
            X[rest], Y[rest], VISITS[rest[VISITS.id]]
        )
        seen = VISITS[:0] if summary == "first" else VISITS
        expected = own.predict_causes(X.iloc[patient], visits=seen, at=landmark)
        np.testing.assert_allclose(result.risks[name][~rest[patient]], expected[~rest[patient]], atol=1e-9)
    assert result.importance["covariate"].tolist()[0] == "egfr" and len(result.importance) == 3


def test_only_patients_who_have_entered_and_been_seen_count():
    late = Y.assign(entry=np.where((Y.time > 1.5) & (X.index % 2 == 0), 1.5, 0))
    with pytest.warns(NoteWarning, match="before their first visit"):
        fitted = DynamicRisk([1, 2], 2, model=COX).fit(X.drop(columns="egfr"), late, VISITS)
    first = VISITS.groupby("id").time.min().reindex(X.index)
    expected = sum(((Y.time > s) & (late.entry <= s) & (first <= s)).sum() for s in (1, 2))
    assert len(fitted.model_._kept()[1]) == expected


def test_the_ensemble_also_learns_from_nearby_landmarks(model):
    assert with_nearby(np.array([365.0, 730]), 1095).tolist() == [0, 365, 730, 1095, 1460, 1825]
    assert {2, 4, 6, 8} <= set(with_nearby(np.array([0.0, 10]), 3))
    x, outcome = model.model_._kept()
    assert len(np.unique(x[:, -1])) == 5 and outcome.n_clusters == len(set(outcome.patient)) < len(X)


def test_a_large_stack_is_thinned_evenly(model, monkeypatch):
    monkeypatch.setattr("subforest.landmarking.stacking.MOST_ROWS", 100)
    thinned = DynamicRisk([1, 2], 2, history="last", random_state=0).fit(X, Y, VISITS)
    whole, part = (
        np.unique(each.model_._kept()[0][:, -1], return_counts=True)[1] for each in (model, thinned)
    )
    np.testing.assert_allclose(part, whole / 3, atol=12)


def test_a_saved_model_predicts_alike_and_holds_nobody(model, tmp_path):
    visits = model.seen.assign(grade=model.seen.grade.mask(model.seen.id == 3, "Fabry"))
    fitted = DynamicRisk([1, 2], 2, model=COX).fit(X, Y, visits)
    for each, tolerance in (model, 1e-6), (fitted, 0.002):
        each.save(tmp_path / "model.npz")
        for twin in load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(each)):
            risks = [one.predict_causes(X, visits=model.seen, at=1.5) for one in (twin, each)]
            np.testing.assert_allclose(*risks, atol=tolerance)
            assert twin.model_._training is None and not twin.model_.patient_level_
    assert b"Fabry" not in (tmp_path / "model.npz").read_bytes() + pickle.dumps(fitted)


def test_a_stored_model_gives_the_risks_that_it_gave():
    seen = {"id": 0, "time": [0, 0.7, 1.4], "egfr": [24, 20, 17]}
    risk = load(HERE / "stored/dynamic_v3.npz").predict_cif({"age": 70, "sex": "male"}, visits=seen, at=1.5)
    assert risk[0, 0] == pytest.approx(0.2981229, abs=1e-6)


def test_flags_and_explanations(model):
    seen = {"id": [0, 0, 1, 3], "time": [0.2, 0.9, 0.5, 0.5], "egfr": [900, 20, 20, 20], "grade": "high"}
    people = X[:4].drop(columns="egfr")
    risks, flags = model.predict_flagged(people, visits=seen, at=[1, 1, 1, 2.5])
    assert "earlier egfr" in flags[0] and 1 not in flags and "nothing had been" in flags[2]
    assert np.isnan(risks[:, 0, 0]).tolist() == [False] * 3 + [True] and "landmarks, 1 to 2" in flags[3]
    points = model.explain(people, visits=seen, at=1)
    np.testing.assert_allclose((points.sum(axis=1) + points.attrs["reference"])[:3], 100 * risks[:3, 0, 0])


def test_the_calculator_takes_a_history(model):
    calculator = HistoryCalculator(model)
    assert [each.name for each in calculator.fields[:6]] == ["landmark", "age", "sex", "", "egfr", "grade"]
    assert calculator.fields[1].label.lower() == "age at the start"
    texts = ["1.5", "70", "1", "", "15", "", "1", "25", "0"] + [""] * 12
    answer = calculator.answer(texts)
    seen = {"id": 0, "time": [1.5, 0.5], "egfr": [15, 25], "grade": [None, "high"]}
    expected = model.predict_cif({"age": 70, "sex": "male"}, visits=seen, at=1.5)
    assert answer.risks.curves[0, -1] == pytest.approx(expected[0, 0], abs=1e-6) and not answer.unknown
    page = Page(calculator, "")
    assert (
        "Change in egfr" in page.answer(answer)
        and page.form().count("<details") == page.form().count("</details") == 6
    )
    assert "how long ago" in calculator.answer([*texts[:6], "", *texts[7:]]).reason
    assert "from 1 to 2" in calculator.answer(["3", *texts[1:]]).entries[0][1].remark


def test_an_id_column_says_whose_the_visits_are():
    visits = VISITS.assign(id=VISITS.id + 1)
    by_column = DynamicRisk([1, 2], 2, model=COX, history="last").fit(X.assign(id=X.index + 1), Y, visits)
    by_index = DynamicRisk([1, 2], 2, model=COX, history="last").fit(X, Y, VISITS)
    pd.testing.assert_frame_equal(by_column.model_.summary(), by_index.model_.summary())


def test_x_holds_first_values_exactly_when_time_0_is_the_start():
    def last_egfr(y, visits):
        fitted = DynamicRisk([1, 2], 2, model=COX, history="last").fit(X[["age"]], y, VISITS)
        return fitted.describe({"age": 70, "egfr": 25}, visits=visits, at=1)["egfr"].item()

    later, delayed = {"id": [0], "time": [1.5], "egfr": [9]}, Y.assign(entry=Y.time / 10)
    assert last_egfr(Y, later) == 25 and np.isnan(last_egfr(delayed, later))
    with pytest.raises(InputError, match="lacks the model's columns 'egfr'"):
        last_egfr(delayed, {"id": [0], "time": [0.5]})


def test_a_formula_may_leave_out_a_categorical_measurement(model):
    fitted = DynamicRisk([1, 2], 2, model=CauseSpecificCox(formula="age + egfr")).fit(X, Y, model.seen)
    assert np.isfinite(fitted.predict_cif(X[:2], visits=VISITS, at=1)).all()


def test_unknown_and_stale_values_are_flagged(model):
    seen = {"id": [0, 0, 1], "time": [0.5, 0.9, -9], "egfr": 20, "grade": ["low", "odd", "low"]}
    people = X[:2].drop(columns="egfr")
    assert model.describe(people, visits=seen, at=1)["grade"].isna().tolist() == [True, False]
    flags = model.predict_flagged(people, visits=seen, at=1)[1]
    assert "grade has a category" in flags[0] and "older" not in flags[0] and "egfr is far older" in flags[1]


def test_no_subgroup_at_a_landmark_follows_from_the_others():
    rare = (Y.time < 1) & (X.index % 2 == 0) | (X.index == Y.time.idxmax())
    groups = np.where(rare, "c", np.where(X.sex == "male", "a", "b"))
    fitted = DynamicRisk([1], 2, model=COX, history="last").fit(X, Y, VISITS)
    result = validate_landmarks(fitted, X, Y, VISITS, subgroups=groups, **QUICK)
    names = result.measures.subgroup.unique()
    assert len(names) == 3 and any("a few others" in name for name in names)
    assert any(each.startswith("At the landmark 1: 'c' forms no subgroup") for each in result.notes)


def test_a_fold_that_cannot_be_fitted_is_left_out(monkeypatch):
    learn = History.learn

    def fails_without_patient_0(X, *others):
        if 0 not in X.index:
            raise np.linalg.LinAlgError
        return learn(X, *others)

    monkeypatch.setattr(History, "learn", fails_without_patient_0)
    result = cross_validate_landmarks(DynamicRisk([1], 2, model=COX, history="last"), X, Y, VISITS, **QUICK)
    lacking = np.isnan(result.risks["Landmark model"][:, 0, 0])
    np.testing.assert_array_equal(lacking, result.folds[result.stack.patient] == result.folds[0])
    assert "fold-left-out" in [each.code for each in result.notes] and len(result.measures)


def test_folds_make_a_trend_that_the_cohort_just_allows():
    repeated = VISITS.id.isin(VISITS[VISITS.time < 1].id.unique()[:22])
    unfitted = DynamicRisk([1], 2, model=CauseSpecificCox(formula="age + egfr_level"))
    result = cross_validate_landmarks(unfitted, X, Y, VISITS[repeated], **QUICK)
    assert np.isfinite(result.risks["Landmark model"]).all()


def test_validation_keeps_weights_clusters_and_the_order_of_causes():
    fitted = DynamicRisk([1], 2, model=COX, history="last").fit(X, Y, VISITS)
    y, at_risk = Y.assign(weight=1 + X.index % 3, cluster=X.index // 4), Y.time > 1
    risk = fitted.predict_cif(X[at_risk], visits=VISITS, at=1)[:, 0]
    result = validate_landmarks(fitted, X, y, VISITS, **QUICK)
    found = result.measures.query("cause == 1 and measure == 'mean_predicted'").estimate.item()
    assert found == pytest.approx(np.average(risk, weights=y.weight[at_risk]))
    folds = cross_validate_landmarks(fitted, X, y, VISITS, **QUICK).folds
    assert pd.Series(folds).groupby(y.cluster).nunique().max() == 1
    causes = Outcome(np.ones(3), np.arange(1, 4), ["failure", "transplant", "death"])
    assert _places(causes, ["failure", "death", "transplant"]) == [0, 2, 1]


def test_the_floor_of_a_logarithm_is_no_one_patient_s():
    rng = np.random.default_rng(0)
    patient, time = np.arange(60).repeat(6), np.tile(np.arange(6.0), 60)
    value = np.where(patient == 0, 0.1237, rng.lognormal(1 + rng.normal(size=60)[patient] / 2, 0.3))
    assert Trend.fit(Series(patient, time, value)).floor != pytest.approx(0.1237 / 4)


BAD = {
    "but its index is 0, 1, 2": {"visits": VISITS.assign(id=VISITS.id + 7), "X": X.assign(mrn=X.index + 7)},
    "with no visit could bias": {"X": X[["age"]], "visits": VISITS[(Y.time > 3)[VISITS.id].values]},
    "'left' of X is the outcome": {"X": X.assign(left=Y.time.mask(X.index == 3))},
    "indexed by the visits' id": {"X": X.set_axis(X.index.astype(str)), "y": Y.to_numpy()},
    "columns id and time": {"visits": VISITS.rename(columns={"time": "day"})},
    "time is missing": {"visits": VISITS.assign(time=VISITS.time.mask(VISITS.index == 5))},
    "'futime' of visits is the outcome": {"visits": VISITS.assign(futime=365 * Y.time[VISITS.id].values)},
    "'end' of visits is the outcome": {"visits": VISITS.assign(end=2 - Y.status[VISITS.id].values)},
    "Rename the column 'egfr_time_since'": {"X": X.assign(egfr_time_since=X.age)},
    "one row for each patient": {"y": Y.assign(id=X.index // 2)},
    "at the landmark 365": {"landmarks": [1, 365]},
    "Nobody was followed for the window of 6": {"window": 6},
    "at least one landmark": {"landmarks": None},
    "history must be": {"history": "slope"},
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_named(message):
    given = {"landmarks": [1, 2], "window": 2, "X": X, "y": Y, "visits": VISITS} | BAD[message]
    data = [given.pop(name) for name in ("X", "y", "visits")]
    with pytest.raises(InputError, match=message):
        DynamicRisk(**given, model=COX).fit(*data)


def test_bad_questions_are_named(model):
    for message, asked in {
        "at most the model's window, 2": {"times": 3},
        "not within the model's landmarks": {"at": 0.5},
        "lacks the model's columns 'grade'": {"visits": VISITS},
        "at needs one time": {"at": [1, 2]},
    }.items():
        with pytest.raises(InputError, match=message):
            model.predict_cif(X, **{"visits": model.seen, "at": 1} | asked)
