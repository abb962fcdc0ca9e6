"""Imputation keeps a model's form, under any design. All cohorts are synthetic, with a known truth."""

import numpy as np
import pandas as pd
import pytest

from subforest import CauseSpecificCox, Cox, FineGray, InputError, impute

pytestmark = pytest.mark.filterwarnings("ignore::subforest.NoteWarning")


def patients(n, seed=0):
    rng = np.random.default_rng(seed)
    z, noise = rng.normal(size=(2, n))
    return pd.DataFrame({"z": z, "male": rng.integers(2, size=n) * 1.0, "x": 0.4 * z + 0.9 * noise})


def follow_up(log_ratio, leaving=0.0, seed=1):
    rng, n = np.random.default_rng(seed), len(log_ratio)
    ends = [8 * np.exp(-leaving) * rng.exponential(size=n), rng.exponential(8 * np.exp(-log_ratio))]
    times = np.array([*ends, rng.exponential(20, n)])
    return pd.DataFrame({"time": times.min(axis=0), "status": times.argmin(axis=0)})


def with_gaps(d, y, column="x", seed=2):
    lost = np.random.default_rng(seed).random(len(d)) < np.where(y.status == 1, 0.3, 0.5)
    return d.assign(**{column: d[column].mask(lost)})


def coefs(d, y, formula, kind=Cox):
    return kind(formula=formula, missing="impute", imputations=5).fit(d, y).summary().coef


def by_set(sets, y, formula):
    fits = (Cox(formula=formula).fit(rows.set_axis(y.index), y) for _, rows in sets.groupby("imputation"))
    return pd.concat([fit.summary().coef for fit in fits], axis=1).mean(axis=1)


D = patients(4000)
U, PRODUCT = follow_up(0.3 * D.z + 0.5 * D.x**2), follow_up(D.x * (0.75 - 1.5 * D.male))


@pytest.mark.parametrize("kind", [Cox, CauseSpecificCox, FineGray])
def test_a_u_and_an_interaction_keep_their_size(kind):
    """Equations that are linear in the outcome take over a third off each."""
    for y, formula in (U, "z + x + I(x^2)"), (PRODUCT, "x * male"):
        found, complete = (coefs(d, y, formula, kind).iloc[-1] for d in (with_gaps(D, y), D))
        assert found == pytest.approx(complete, rel=0.08)


def test_a_spline_keeps_its_shape():
    grid, how = pd.DataFrame({"x": np.linspace(-2, 2, 9)}), {"missing": "impute", "imputations": 5}
    found, complete = (
        Cox(formula="ns(x, 4)", **how).fit(d, U).predict_cif(grid, 2) for d in (with_gaps(D, U), D)
    )
    assert np.ptp(complete) > 0.5 and np.abs(found - complete).max() < 0.04


def test_both_sides_of_an_interaction_may_be_missing():
    d = with_gaps(with_gaps(D, PRODUCT), PRODUCT, "male", seed=3).replace({"male": {0: "no", 1: "yes"}})
    assert coefs(d, PRODUCT, "x * male").iloc[-1] == pytest.approx(-1.5, abs=0.23)  # 3 standard errors


def test_without_a_model_curves_and_clear_interactions_are_kept():
    for y, formula in (U, "z + x + I(x^2)"), (PRODUCT, "x * male"):
        found = by_set(impute(with_gaps(D, y), y, 4), y, formula)
        assert found.iloc[-1] == pytest.approx(coefs(D, y, formula).iloc[-1], rel=0.1)


def test_a_model_s_risks_keep_what_it_knows_and_add_nothing():
    """No curve or product of two columns holds this effect."""

    def effect(d):
        return d.x * np.sign(d.z) * (2 * d.male - 1)

    def slope(y, **more):
        sets = impute(with_gaps(D, y), y, 4, **more)
        return by_set(sets.assign(effect=effect(sets)), y, "effect").item()

    def risk(d):
        return -np.expm1(-0.3 * np.exp(effect(d)))

    real, none = follow_up(effect(D)), follow_up(0.5 * D.x)
    assert slope(real) < 0.75 and slope(real, risk=risk) == pytest.approx(1, abs=0.08)
    assert slope(none, risk=risk) == pytest.approx(0, abs=0.11)  # 3 standard errors
    with pytest.raises(InputError, match="`risk` must give a probability"):
        impute(with_gaps(D, real), real, risk=effect)


def test_censoring_that_depends_on_the_missing_value_is_heeded():
    y = follow_up(0.5 * D.z, leaving=D.x)
    lost = with_gaps(D, y).x.isna()
    sets = impute(D.assign(x=D.x.mask(lost)), y, 3)
    early = (lost & (y.status == 0) & (y.time < 1)).to_numpy()
    assert sets.x[np.tile(early, 3)].mean() == pytest.approx(D.x[early].mean(), abs=0.15)


def test_a_patient_s_rows_get_one_value_of_a_covariate_that_is_fixed():
    d, y = with_gaps(D, U)[:600], U[:600].assign(id=np.arange(600))
    halves = [y.assign(entry=0.0, time=y.time / 2, status=0), y.assign(entry=y.time / 2)]
    y = pd.concat(halves, ignore_index=True)
    d = pd.concat([d, d.assign(x=d.x.mask(d.index % 2 == 0))], ignore_index=True)
    d["pulse"] = pd.Series(np.random.default_rng(0).normal(size=1200)).mask(d.index % 600 < 200)
    sets = impute(d, y, 2)
    first, second = np.moveaxis(sets[["x", "pulse"]].to_numpy().reshape(2, 2, 600, 2), 1, 0)
    np.testing.assert_array_equal(first[..., 0], second[..., 0])
    assert (
        np.mean(first[0, :200, 0] != first[1, :200, 0]) > 0.3
        and np.mean(first[..., 1] != second[..., 1]) > 0.95
    )


def test_a_cluster_s_own_covariate_gets_one_value_and_a_patient_s_follows_the_cluster():
    rng, clinic = np.random.default_rng(0), np.arange(1200) // 20
    beds, level = rng.normal(size=(2, 60))[:, clinic]
    d = pd.DataFrame({"beds": beds, "x": level + 0.5 * rng.normal(size=1200)})
    gaps = d.assign(beds=d.beds.mask(clinic % 3 == 0), x=d.x.mask(d.index % 2 == 0))
    first = impute(gaps, U[:1200].assign(cluster=clinic), 2)[:1200]
    assert (first.groupby(clinic).beds.nunique() == 1).all()
    assert np.corrcoef(first.x[::2], level[::2])[0, 1] > 0.75


def share_kept(d, y, formula="x"):
    """The coefficient of x after imputation, over that in the complete data."""
    return coefs(with_gaps(d, y), y, formula).x / coefs(d, y, formula).x


def test_time_before_entry_is_no_evidence_of_a_low_hazard():
    y = follow_up(D.x).assign(entry=np.random.default_rng(5).exponential(4, len(D)) * (D.index % 3 > 0))
    entered = y.entry < y.time
    assert share_kept(D[entered], y[entered]) == pytest.approx(1, abs=0.06)


def test_a_covariate_that_rises_with_the_age_at_entry_still_does():
    y = U.assign(entry=60 + 5 * D.x + np.random.default_rng(5).normal(0, 5, len(D)))
    gaps = with_gaps(D[["x"]], y)
    first, lost = impute(gaps, y.assign(time=y.entry + y.time), 2)[: len(D)], gaps.x.isna()
    assert first.x[lost].corr(y.entry[lost]) == pytest.approx(D.x.corr(y.entry), abs=0.06)


def test_a_sample_is_imputed_as_its_population():
    """Those with a high x are five times as likely to be sampled, and are weighted down."""
    y = follow_up(D.x).assign(weight=np.where(D.x > 0, 1, 5))
    sampled = np.random.default_rng(5).random(len(D)) < 1 / y.weight
    d, y = D[sampled], y[sampled]

    assert share_kept(d, y) == pytest.approx(1, abs=0.1)


def test_each_stratum_has_its_own_baseline():
    d = D.assign(centre=np.where(D.z > 0, "north", "south"))
    assert share_kept(d, follow_up(D.x - 3 * (D.z > 0) + 1.5), "x + strata(centre)") == pytest.approx(
        1, abs=0.06
    )


@pytest.mark.parametrize("missing", ["impute", "indicator"])
def test_a_new_patient_who_lacks_a_value_is_averaged_over_the_population_and_not_the_sample(missing):
    y = follow_up(1.2 * D.x - 3)
    drawn = (y.status == 1) | (D.index % 10 == 0)
    weighted = y[drawn].assign(weight=np.where(y.status[drawn] == 1, 1, 10))
    copies = weighted.index.repeat(weighted.weight)
    cut = pd.concat([y.assign(entry=0), y[y.time > 3].assign(entry=3)]).reset_index(names="id")
    cut.loc[(cut.entry == 0) & (cut.time > 3), ["time", "status"]] = 3, 0

    def risk(rows, y):
        model = FineGray(missing=missing, censoring="independent")
        model.fit(D.loc[rows].reset_index(drop=True), y.reset_index(drop=True))
        return model.predict_cif({"z": 0, "male": 1, "x": np.nan}, 5).item()

    assert risk(weighted.index, weighted) == pytest.approx(risk(copies, y.loc[copies]), rel=0.005)
    assert risk(cut.id, cut) == pytest.approx(risk(D.index, y), rel=0.001)
