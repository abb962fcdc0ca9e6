"""`cross_validate`: the folds, the comparisons, and leaving centres out."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from outcomes import follow_up
from subforest import CauseSpecificCox, FineGray, InputError, NoteWarning, validate
from subforest.models.registry import METHODS
from subforest.validation.cross_validation import compared_models
from subforest.validation.cross_validation.compared_models import SPLINES
from subforest.validation.cross_validation.cross_validate import cross_validate
from subforest.validation.cross_validation.meta_analysis import pool, pool_ratios

QUICK = {"bootstrap": 0}


class Memory:
    """No model of ours. It knows the outcome of whoever it has seen, and nothing else."""

    def fit(self, X, y):
        self.seen = dict(zip(X["x"], 1.0 * (y["status"] == 1), strict=True))

    def predict_cif(self, X, times):
        return np.array([[self.seen.get(x, 0.3)] * len(times) for x in X["x"]])


def estimates(table, **where):
    rows = table[(table[list(where)] == pd.Series(where)).all(axis=1)]
    return rows.set_index("measure")["estimate"]


def quick(method):
    return METHODS[method].build(**METHODS[method].for_cohorts, n_estimators=10, random_state=0)


def test_the_measures_are_those_of_models_fitted_by_hand(simulate):
    d = simulate(500)
    X, given = d[["x", "sex"]], {"mine": FineGray(), "other": CauseSpecificCox()}
    result = cross_validate(given, X, follow_up(d), [2, 5], simple=False, subgroups=d.sex, **QUICK)
    risks = {name: np.empty((500, 2)) for name in ("other", "mine")}
    for fold in range(5):
        out = result.folds == fold
        for name, risk in risks.items():
            risk[out] = type(given[name])().fit(X[~out], follow_up(d[~out])).predict_cif(X[out], [2, 5])
    expected = validate(d.time, d.status, risks, [2, 5], subgroups=d.sex, measures=["oe", "ipa", "brier"])
    for table in ("measures", "differences"):
        known = getattr(expected, table).query("approach == 'accounting'")
        keys = ["model", "horizon", "subgroup", "measure"]
        found = known[keys].merge(getattr(result, table).query("cause == 1"))
        numbers = ["estimate", "lower", "upper"]
        np.testing.assert_allclose(found[numbers], known[numbers], atol=1e-12)
    assert not hasattr(given["mine"], "schema_") and set(result.measures.cause) == {1, 2}


def test_no_model_sees_the_patients_that_it_is_judged_on(simulate):
    d = simulate(300).assign(centre=np.arange(300) % 3)
    result = cross_validate(Memory(), d[["x", "centre"]], follow_up(d), 5, centres="centre", **QUICK)
    assert (result.risks["Memory"][..., 0] == 0.3).all() and list(result.by_cause) == [1]
    assert np.allclose(result.centres.measures.query("model == 'Memory' and measure == 'auc'").estimate, 0.5)


@pytest.mark.parametrize("method", METHODS)
def test_one_binary_covariate_keeps_its_auc_and_has_no_sawtooth(simulate, method):
    d = simulate(1000).assign(high=lambda d: 1.0 * (d.x > 0))
    result = cross_validate(quick(method), d[["high"]], follow_up(d), 4, simple=False, **QUICK).by_cause[1]
    truth = validate(d.time, d.status, d.high, 4, measures="auc").measures.estimate.iloc[-1]
    assert estimates(result.measures, subgroup="all")["auc"] == pytest.approx(truth, abs=1e-9)
    assert len(result.risk_groups) == 2 and result.smooth_calibration.observed.is_monotonic_increasing


def test_noise_has_an_auc_of_one_half_and_no_covariates_are_as_good(simulate):
    aucs, admitted = [], 0
    for seed in range(20):
        d, X = simulate(300, seed), np.random.default_rng(seed + 99).integers(2, size=(300, 3))
        result = cross_validate("cause-specific", X, follow_up(d), 5, random_state=seed, **QUICK)
        aucs.append(estimates(result.measures, model="Cause-specific Cox", cause=1)["auc"])
        admitted += "No covariates" in result.as_good
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.025) and admitted >= 19
    none = estimates(result.measures, model="No covariates", cause=1)
    assert (
        none["auc"] == pytest.approx(0.5) and np.isnan(none["calibration_slope"]) and abs(none["ipa"]) < 0.005
    )


def test_a_simpler_model_is_as_good_only_where_it_is(simulate):
    d = simulate(1500)
    linear = cross_validate(quick("forest"), d[["x"]], follow_up(d), 5, **QUICK)
    assert linear.as_good == ["Cause-specific Cox", "Fine-Gray", SPLINES] and "As good as Forest" in repr(
        linear
    )
    folded = np.where(d.sex == "male", 1, -1) * (d.x + 4)  # the same information, in the shape of a V
    assert cross_validate(quick("forest"), folded.to_frame(), follow_up(d), 5, **QUICK).as_good == [SPLINES]


def test_a_model_is_not_set_beside_itself(simulate):
    d = simulate(200)
    assert cross_validate("fine-gray", d[["x"]], follow_up(d), 5, **QUICK).simple == [
        "Cause-specific Cox",
        SPLINES,
        "No covariates",
    ]
    smooth = CauseSpecificCox(smooth=True, penalty=1)
    assert SPLINES not in cross_validate(smooth, d[["x"]], follow_up(d), 5, **QUICK).simple
    assert (
        "Fine-Gray (linear)"
        in cross_validate(FineGray(penalty=50), d[["x"]], follow_up(d), 5, **QUICK).simple
    )
    single = d.assign(status=d.status % 2)
    assert "Fine-Gray" not in cross_validate(Memory(), d[["x"]], follow_up(single), 5, **QUICK).simple


def test_a_comparator_that_cannot_be_fitted_is_left_out_with_a_note(simulate, monkeypatch):
    d = simulate(100)
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 900))).add_prefix("v").assign(x=d.x)
    with pytest.warns(NoteWarning, match="901 terms would take too long"):
        assert cross_validate(Memory(), wide, follow_up(d), 5, **QUICK).simple == ["No covariates"]
    monkeypatch.setattr(FineGray, "_fit", lambda *_: np.linalg.inv(np.zeros((1, 1))))
    with pytest.warns(NoteWarning, match="Fine-Gray is left out"):
        result = cross_validate(Memory(), d[["x"]], follow_up(d), 5, **QUICK)
    assert result.simple == ["Cause-specific Cox", SPLINES, compared_models.NO_COVARIATES]


def test_splines_are_left_out_where_nobody_would_fit_them(simulate, monkeypatch):
    def compared(X):
        result = cross_validate("cox", X, follow_up(d), 5, **QUICK)
        return SPLINES in result.simple, [note for note in result.notes if note.code == "not-compared"]

    d = simulate(200)
    X = pd.DataFrame(np.random.default_rng(1).normal(size=(200, (d.status == 1).sum() // 5 + 1)))
    assert compared(X.iloc[:, 1:]) == (True, [])
    kept, (why,) = compared(X)
    assert not kept and f"curves need {5 * X.shape[1]} events" in why
    assert compared(d[["sex"]].assign(high=1 * (d.x > 0))) == (False, [])  # it would be the linear model
    monkeypatch.setattr(compared_models, "MOST_STEPS", 1000)
    kept, (why,) = compared(d[["x"]])
    assert not kept and "would take too long" in why


@pytest.mark.parametrize("design", ["entry", "weight", "cluster"])
def test_splines_find_a_curve_despite_gaps_and_the_design(simulate, design):
    d, rng = simulate(1200), np.random.default_rng(1)
    X = pd.DataFrame({"v": np.where(d.sex == "male", 1, -1) * np.exp(d.x / 2)}).mask(d.close < 1)
    columns = {"entry": rng.uniform(0, 0.5, 1200), "weight": rng.uniform(1, 3, 1200), "cluster": d.index // 4}
    y = d[["time", "status"]].assign(**{design: columns[design]})[d.time > 0.5]
    gains = cross_validate("cause-specific", X.loc[y.index], y, 5, **QUICK).gains.set_index("versus")
    assert gains.upper[SPLINES] < 0


def test_each_centre_is_predicted_by_the_others(simulate):
    d = simulate(900)
    centre = np.array(["a", "b", "late"])[np.arange(900) % 3].astype(object)
    centre[:9], centre[9:14] = ["secret", "small", "tiny"] * 3, None
    d.loc[centre == "late", "status"] *= d.time <= 3
    d.loc[centre == "late", "time"] = d.time.clip(upper=3)
    with pytest.warns(NoteWarning, match="5 subjects of no centre"):
        centres = cross_validate(
            FineGray(),
            d[["x"]],
            follow_up(d),
            [2, 5],
            centres=centre,
            simple=False,
            censoring="independent",
            **QUICK,
        ).centres
    assert centres.measures.centre.unique().tolist() == ["a", "b", "late", "(3 small ones)"]
    own, rest = d[centre == "a"], d[centre != "a"]
    risk = FineGray().fit(rest[["x"]], follow_up(rest)).predict_cif(own, 5)
    expected = estimates(validate(own.time, own.status, risk, 5, **QUICK).measures, approach="accounting")
    found = estimates(centres.measures, centre="a", horizon=5)
    np.testing.assert_allclose(found, expected[found.index])
    assert estimates(centres.measures, centre="late", horizon=5).isna().all()
    few = centres.measures.query("centre.str.contains('small') and measure == 'auc'")
    assert few.se.isna().all() and centres.pooled.query("measure == 'auc'").centres.tolist() == [3, 2]
    ratios = centres.measures.query("measure == 'oe' and horizon == 2")
    pooled = centres.pooled.query("measure == 'oe' and horizon == 2").iloc[0]
    assert (
        pooled.centres == len(ratios) == 4 and ratios.estimate.min() < pooled.estimate < ratios.estimate.max()
    )


def test_many_small_centres_that_are_alike_pool_to_one(simulate):
    """Each expects four events. Weights from each centre's own error would give 1.2."""
    d = simulate(4000, rate=0.016)
    result = cross_validate(Memory(), d[["x"]], follow_up(d), 5, centres=d.index % 50, simple=False, **QUICK)
    (whole,), (pooled,) = (
        t.query("measure == 'oe'").itertuples() for t in (result.measures, result.centres.pooled)
    )
    assert (
        pooled.centres == 50
        and pooled.estimate == pytest.approx(whole.estimate, rel=0.04)
        and pooled.i2 < 0.3
    )


def test_pooled_ratios_of_large_centres_are_the_usual_ones():
    observed, sizes = np.array([0.20, 0.26, 0.23, 0.31]), np.array([4e4, 2e4, 3e4, 5e4])
    usual = pool(np.log(observed / 0.25), np.sqrt((1 - observed) / (observed * sizes)))
    np.testing.assert_allclose(pool_ratios(observed, np.full(4, 0.25), sizes), usual, atol=1e-4)


def test_a_covariate_of_the_centre_itself_is_named_where_centres_are_few(simulate):
    d = simulate(300)
    X = d[["x"]].assign(beds=np.array([30, 40, 45, 900])[d.index % 4])
    with pytest.warns(NoteWarning, match="has the same 'beds'. With only 4"):
        cross_validate("cox", X, follow_up(d), 5, centres=d.index % 4, simple=False, **QUICK)


def test_a_period_is_not_judged_beyond_the_follow_up_of_the_others(simulate):
    d, late = simulate(400), np.arange(400) % 2 == 1
    d.loc[late, "status"] *= d.time <= 3
    d.loc[late, "time"] = d.time.clip(upper=3)
    measures = cross_validate(
        FineGray(), d[["x"]], follow_up(d), [2, 5], centres=late, **QUICK
    ).centres.measures
    assert measures.estimate.isna().equals(measures.horizon == 5)


@pytest.mark.parametrize(
    "case", json.loads((Path(__file__).parent / "data/pooled_expected.json").read_text())
)
def test_pooling_is_that_of_metafor(case):
    found = pool(np.array(case["values"]), np.array(case["errors"]))
    np.testing.assert_allclose(found, np.array(case["expected"], float), atol=1e-6)


@pytest.mark.filterwarnings("ignore::subforest.NoteWarning")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": "coxph"}, "or one of"),
        ({"models": FineGray}, "A model is an estimator"),
        ({"models": [FineGray(), FineGray()]}, "a name of its own"),
        ({"models": FineGray(missing="drop")}, "could be fitted for no fold"),
        ({"centres": "site"}, "no column 'site'"),
        ({"centres": "x"}, "group them"),
        ({"centres": [1, 2]}, "a label for each"),
        ({"folds": 1}, "folds must be"),
        ({"horizon": 50}, "past the last"),
        ({"X": np.zeros((5, 1))}, "5 rows"),
    ],
)
def test_bad_arguments(simulate, arguments, message):
    d = simulate(100)
    with pytest.raises(InputError, match=message):
        cross_validate(**{"models": "fine-gray", "X": d[["x"]], "y": follow_up(d), "horizon": 5} | arguments)
