"""Standard errors and limits that R does not give, against derivatives, closed forms and simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from outcomes import outcome
from subforest import FineGray, cross_validate, recalibrate, validate
from subforest.stats.estimate import cloglog
from subforest.stats.sorted_risks import Ranking
from subforest.stats.splines import equally_spaced_basis
from subforest.validation import neighbour_curve, spline_curve
from subforest.validation.cross_validation.fold_alignment import align
from subforest.validation.cross_validation.meta_analysis import pool
from subforest.validation.measures import MEASURES, Case
from subforest.validation.sample import Sample

pytestmark = pytest.mark.filterwarnings("ignore::subforest.NoteWarning")


def measure(d, name, *arguments):
    sample = Sample(7.0, outcome(d.time, d.status), {"m": d.good.to_numpy()})
    ranking = sample.rankings["m"]
    case = Case(sample.outcomes["accounting"], ranking, ranking, True, None)
    return MEASURES[name].formula(case, *arguments)


def accounting(table):
    return table.query("approach == 'accounting'").set_index("measure")


@pytest.mark.parametrize("name", ["oe", "c_ipcw", "ipa", "net_benefit"])
def test_influence_values_are_the_changes_from_leaving_a_subject_out(simulate, name):
    """With twenty copies of each subject, leaving one out all but gives the derivative."""
    copies, arguments = pd.concat([simulate(150, rate=0.15)] * 20, ignore_index=True), [0.4] * ("net" in name)
    whole = measure(copies, name, *arguments)
    changes = [whole.value - measure(copies.drop(i), name, *arguments).value for i in range(40)]
    assert np.linalg.norm(whole.influence[:40] - changes) < 0.01 * np.linalg.norm(changes)


def test_the_error_of_treating_all_is_binomial_without_censoring():
    status = np.repeat([1, 2], [30, 70])
    found = validate(np.arange(1, 101), status, np.full(100, 0.5), 100, measures="treat_all", thresholds=0.4)
    assert accounting(found.measures).se.item() == pytest.approx(np.sqrt(0.3 * 0.7 / 100) / 0.6)


def test_explained_variation_follows_from_d(simulate):
    def explained(d):
        return d**2 * np.pi / 8 / (d**2 * np.pi / 8 + np.pi**2 / 6)

    d = simulate(200)
    risks = {"good": d.good, "noise": np.random.default_rng(0).random(200)}
    table = validate(d.time, d.status, risks, 5, measures="r2_d").measures
    for model, spans_0 in ("good", False), ("noise", True):
        (_, D), (_, r2) = accounting(table[table.model == model]).iterrows()
        possible = explained(np.linspace(D.lower, D.upper, 10_001))
        assert (D.lower < 0 < D.upper) == spans_0
        assert [r2.lower, r2.upper] == pytest.approx([possible.min(), possible.max()], abs=1e-8)
        slope = (explained(D.estimate + 1e-6) - explained(D.estimate - 1e-6)) / 2e-6
        assert r2.se == pytest.approx(abs(slope) * D.se)


def test_without_events_the_upper_limit_is_the_exact_binomial_one():
    risk = np.repeat([0.1, 0.3], 20)
    result = validate(np.full(40, 9), np.zeros(40), risk, 5, measures="oe", groups=2)
    assert accounting(result.measures).upper.item() == pytest.approx((1 - 0.025 ** (1 / 40)) / 0.2)
    np.testing.assert_allclose(result.risk_groups.upper, 1 - 0.025 ** (1 / 20))


def test_the_error_of_the_ici_is_the_spread_of_its_bootstrap(simulate, monkeypatch):
    d, replicates = simulate(100), np.random.default_rng(0).random((1, 2, 4, 9))
    monkeypatch.setattr(neighbour_curve, "resampled_errors", lambda *_: replicates)
    found = validate(d.time, d.status, d.good, 5, measures="ici", bootstrap=9).measures
    np.testing.assert_allclose(found.se, replicates[0, :, 0].std(axis=1, ddof=1))


def test_a_window_of_neighbours_can_expect_six_events():
    ranking = Ranking(np.linspace(0.001, 0.01, 6000))
    assert 2 * neighbour_curve.window_radius(ranking, None, 15) * 15 / 6000 == pytest.approx(6)


def test_the_spline_and_its_error_are_those_of_a_fit_without_bins():
    rng = np.random.default_rng(0)
    x = np.linspace(-2, 1, 90)  # so few that the curve spans them all
    y = expit(x) + rng.normal(0, 0.8, 90)
    basis, second = equally_spaced_basis((x + 2) / 3, 8), np.diff(np.eye(11), 2, axis=0)
    penalty, coef = second.T @ second / 0.3**2 + np.eye(11) / 30**2, np.zeros(11)
    for _ in range(30):
        mean = expit(basis @ coef)
        bread = np.linalg.inv((basis.T * mean * (1 - mean)) @ basis + penalty)
        coef += bread @ (basis.T @ (y - mean) - penalty @ coef)
    covariance = bread @ ((basis.T * (y - mean) ** 2) @ basis + penalty) @ bread
    outcomes = Sample(1.0, outcome(np.ones(90), np.zeros(90)), {}).outcomes["accounting"]
    vars(outcomes)["pseudo"] = y
    eta, error = spline_curve.spline_curve(Ranking(expit(x)), outcomes, expit(x))
    np.testing.assert_allclose(eta, basis @ coef, atol=1e-6)
    np.testing.assert_allclose(error**2, np.diag(basis @ covariance @ basis.T), rtol=1e-6)


def test_the_band_of_imputed_data_sets_follows_rubins_rules(simulate):
    d = simulate(200)
    sets = [d.assign(good=np.random.default_rng(k).permutation(d.good), set=k) for k in range(3)]

    def on_logit_scale(rows):
        result = validate(rows.time, rows.status, rows.good, 5, measures="oe", imputation=rows.set)
        curve = result.smooth_calibration
        return logit(curve.observed), (logit(curve.upper) - logit(curve.observed)) / 1.96

    curves, errors = np.moveaxis(list(map(on_logit_scale, sets)), 1, 0)
    variance = np.mean(errors**2, axis=0) + 4 / 3 * curves.var(axis=0, ddof=1)
    np.testing.assert_allclose(on_logit_scale(pd.concat(sets)), [curves.mean(axis=0), np.sqrt(variance)])


def test_centres_pool_the_auc_on_the_logit_scale(simulate):
    d = simulate(450)
    found = cross_validate(
        FineGray(), d[["x"]], d[["time", "status"]], 5, centres=d.index % 3, simple=False, bootstrap=0
    ).centres
    auc, se = found.measures.query("measure == 'auc'")[["estimate", "se"]].to_numpy().T
    lower = pool(logit(auc), se / (auc * (1 - auc))).lower
    assert found.pooled.query("measure == 'auc'").lower.item() == pytest.approx(expit(lower))


def test_aligned_risks_are_those_of_the_middle_fold():
    risks = np.array([0.1, 0.2, 0.35, 0.15, 0.3, 0.5])
    assert align(risks, np.repeat([0, 1, 2], 2)).tolist() == [0.15, 0.35, 0.35, 0.15, 0.15, 0.35]


def test_horizons_share_a_slope_that_is_weighted_by_precision(simulate):
    d = simulate(400)
    risks = np.column_stack([d.poor / 5, d.good])
    result = validate(d.time, d.status, risks, [1, 5], recalibrate=True, measures="calibration_slope")
    slopes = accounting(result.measures.query("model == 'risk'"))
    expected = np.average(slopes.estimate, weights=slopes.se**-2)
    assert result.recalibrations["risk"][5].slope == pytest.approx(expected)


def test_a_recalibrated_models_limits_match_the_spread_between_cohorts(simulate):
    """The original is all but certain. The level matters for one patient, and the slope for the other."""
    large, patients = simulate(20_000), pd.DataFrame({"x": [0.4, -2.5]})
    original, risks, errors = FineGray().fit(large[["x"]], large[["time", "status"]]), [], []
    for seed in range(1, 61):
        d = simulate(400, seed)
        model = recalibrate(original, d[["x"]], d[["time", "status"]], 5)
        risks.append(cloglog(model.predict_cif(patients, 5)[:, 0]))
        errors.append(np.ptp(cloglog(model.predict_interval(patients, 5)[:, 0]), axis=1) / 3.92)
    np.testing.assert_allclose(np.mean(errors, axis=0), np.std(risks, axis=0), rtol=0.3)
