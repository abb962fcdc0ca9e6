"""Several models, horizons and subgroups; intervals; pooling; recalibration."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from subforest import validate

NUMBERS = ["estimate", "lower", "upper"]


def accounting(table):
    return table[table.approach == "accounting"].set_index("measure")


def test_one_call_equals_many(simulate):
    d = simulate(400, tied=True)
    risks = {"good": np.column_stack([d.good / 2, d.good]), "poor": np.column_stack([d.poor / 2, d.poor])}
    together = validate(d.time, d.status, risks, [2, 5], d.close, subgroups=d.sex, bootstrap=20).measures
    parts = together.groupby(["model", "horizon", "subgroup"])
    assert len(parts) == 12
    for (model, horizon, subgroup), found in parts:
        keep = ((d.sex == subgroup) | (subgroup == "all")).to_numpy()
        risk = risks[model][keep, int(horizon == 5)]
        alone = validate(d.time[keep], d.status[keep], risk, horizon, d.close[keep], bootstrap=20).measures
        np.testing.assert_allclose(found[NUMBERS], alone[NUMBERS], atol=1e-12)


def test_row_order_and_unit_of_time_change_nothing(simulate):
    d = simulate(300, tied=True)
    shuffled = d.sample(frac=1, random_state=0)
    first = validate(d.time, d.status, d.good, 5, d.close, bootstrap=0).measures
    second = validate(
        12 * shuffled.time, shuffled.status, shuffled.good, 60, 12 * shuffled.close, bootstrap=0
    )
    np.testing.assert_allclose(first[NUMBERS], second.measures[NUMBERS], atol=1e-8)


def test_the_bootstrap_is_seeded_and_every_measure_has_an_interval(simulate):
    d = simulate(300)
    first, again, other = (
        validate(d.time, d.status, d.good, 5, d.close, random_state=s).measures for s in (1, 1, 2)
    )
    pd.testing.assert_frame_equal(first, again)
    assert set(first.measure[first.se != other.se]) == {"ici", "e50", "e90", "emax"}
    assert (first.lower < first.upper).all()


def test_coverage():
    """600 replicates have an error of 0.9 points each; the benchmark runs enough to tell 93-97% for each."""
    script = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "validation_coverage.py"))
    table, censored = script["coverage"](replicates=600, n=500, seed=1)
    assert censored == pytest.approx(0.5, abs=0.02)
    assert table.coverage.between(0.92, 0.98).all()
    assert 0.94 < table.coverage.mean() < 0.96
    assert 0.93 < table.paired_difference.mean() < 0.97


def test_standard_errors_match_the_spread_between_cohorts(simulate):
    """For the measures whose true value the coverage simulation does not integrate."""
    wanted = {"measures": ["ici", "e50", "e90", "r2_d"], "bootstrap": 30}
    cohorts = (simulate(1000, seed) for seed in range(150))
    results = [validate(d.time, d.status, {"a": d.good**0.5, "b": d.poor**0.3}, 5, **wanted) for d in cohorts]
    for name in ("measures", "differences"):
        table = pd.concat(getattr(result, name) for result in results).groupby(
            ["model", "approach", "measure"]
        )
        assert (table.se.mean() / table.estimate.std()).between(0.8, 1.25).all()


def test_differences_are_paired(simulate):
    d = simulate(2000)
    result = validate(d.time, d.status, {"poor": d.poor, "good": d.good, "copy": d.good}, 5)
    same = result.differences.query("model == 'copy' and versus == 'good'")
    assert (same[NUMBERS] == 0).all(axis=None) and (same.p_value == 1).all()
    better = accounting(result.differences.query("model == 'good'"))
    good, poor = (accounting(result.measures.query("model == @name")) for name in ("good", "poor"))
    np.testing.assert_allclose(better.estimate, (good.estimate - poor.estimate)[better.index], atol=1e-12)
    assert better.lower["auc"] > 0 and better.upper["brier"] < 0 and better.p_value["auc"] < 0.001
    assert better.se["auc"] < 0.8 * np.hypot(good.se["auc"], poor.se["auc"])


def test_identical_imputations_change_nothing(simulate):
    d = simulate(200)
    thrice = pd.concat([d] * 3)
    single = validate(d.time, d.status, d.good, 5, bootstrap=0)
    pooled = validate(
        thrice.time, thrice.status, thrice.good, 5, bootstrap=0, imputation=np.repeat([1, 2, 3], 200)
    )
    for name in ("measures", "risk_groups", "calibration_curves", "incidence", "counts"):
        pd.testing.assert_frame_equal(getattr(pooled, name), getattr(single, name), check_dtype=False)


def test_rubins_rules(simulate):
    d, rng = simulate(300), np.random.default_rng(1)
    sets = [d.assign(good=d.good.where(rng.random(300) < 0.6, d.poor * 0.8), set=k) for k in range(4)]
    stacked = pd.concat(sets).sample(frac=1, random_state=0)
    pooled = validate(stacked.time, stacked.status, stacked[["good", "poor"]], 5, imputation=stacked.set)
    each = [validate(s.time, s.status, s[["good", "poor"]], 5) for s in sets]
    for name, measure in ("measures", "auc"), ("measures", "oe"), ("differences", "brier"):
        parts = pd.DataFrame([accounting(getattr(r, name)).loc[[measure]].iloc[0] for r in each])
        q, se = (
            (np.log(parts.estimate), parts.se / parts.estimate)
            if measure == "oe"
            else (parts.estimate, parts.se)
        )
        within, between = np.mean(se**2), 1.25 * q.var()
        reach = stats.t.ppf(0.975, 3 * (1 + within / between) ** 2) * np.sqrt(within + between)
        expected = q.mean() + np.array([0, -reach, reach])
        found = accounting(getattr(pooled, name)).loc[[measure]].iloc[0][NUMBERS].tolist()
        assert found == pytest.approx(np.exp(expected) if measure == "oe" else expected)


@pytest.mark.parametrize("how", [True, "intercept"])
def test_recalibration_holds_in_new_patients(simulate, how):
    d, new = simulate(20_000), simulate(20_000, seed=1)

    def extreme(risk):
        return -np.expm1(-((-np.log1p(-risk)) ** (2 if how is True else 1)) * 2)

    result = validate(d.time, d.status, extreme(d.good), 5, recalibrate=how, bootstrap=0)
    before, after = (accounting(part).estimate for _, part in result.measures.groupby("model"))
    assert before["oe"] < 0.8 and after["oe"] == pytest.approx(1) and after["brier"] < before["brier"]
    assert after["auc"] == pytest.approx(before["auc"], abs=1e-4)
    formula = result.recalibrations["good"][5]
    assert formula.slope == (before["calibration_slope"] if how is True else 1)
    elsewhere = accounting(
        validate(new.time, new.status, formula.apply(extreme(new.good)), 5, bootstrap=0).measures
    )
    assert elsewhere.estimate[["oe", "calibration_slope"]].tolist() == pytest.approx([1, 1], abs=0.1)
    assert set(zip(result.differences.model, result.differences.versus, strict=True)) == {
        ("good, recalibrated", "good")
    }


def test_recalibration_never_reverses_a_model(simulate):
    d = simulate(1000)
    result = validate(d.time, d.status, 1 - d.good, 5, recalibrate=True, bootstrap=0)
    assert result.recalibrations["good"][5].slope == 1
    assert [note.code for note in result.notes] == ["backwards", "level-only"]


def test_defaults_follow_rare_events(simulate):
    d = simulate(20_000, rate=0.0002)
    result = validate(d.time, d.status, d.good, 5, bootstrap=0)
    events = result.counts.events.item()
    assert 12 < events < 30 and result.risk_groups.group.max() == events // 4
    assert accounting(result.measures).index[-3:].tolist() == [
        f"net_benefit_{t}" for t in (0.001, 0.002, 0.004)
    ]
    widened = validate(d.time, d.status, d.good, 5, bootstrap=0, bandwidth=3 / events)
    pd.testing.assert_frame_equal(result.calibration_curves, widened.calibration_curves)


@pytest.mark.parametrize("proportional", [True, False])
def test_recalibrated_risks_never_fall_with_time(simulate, proportional):
    d = simulate(3000)
    late = d.good**0.3
    early = 1 - (1 - late) ** 0.5 if proportional else np.where(d.index % 2, late, late / 50)
    result = validate(
        d.time, d.status, np.column_stack([late, early]), [5, 4.5], recalibrate=True, bootstrap=0
    )
    fits = result.recalibrations["risk"]
    assert (np.diff(fits.apply(np.column_stack([late, early]))) <= 0).all()
    if proportional:  # then each horizon's formula is safe by itself, however extreme a new patient is
        new = np.geomspace(1e-12, 0.999999, 200)
        assert (fits[4.5].apply(1 - (1 - new) ** 0.5) <= fits[5].apply(new)).all()
        oe = result.measures.query("measure == 'oe' and approach == 'accounting' and model != 'risk'")
        assert oe.estimate.tolist() == pytest.approx([1, 1])


def test_times_that_differ_by_rounding_alone_are_tied():
    status, risk = [1, 0, 0], [0.5, 0.2, 0.1]
    for time, horizon in [([64.4 - 59.4, 6, 7], 5), (np.float32([2.2, 6, 7]), 2.2), ([1 / 3, 6, 7], 1 / 3)]:
        result = validate(time, status, risk, horizon, bootstrap=0)
        assert accounting(result.measures).estimate["observed"] == pytest.approx(1 / 3)
        assert result.horizons == [horizon]


def test_a_result_travels_between_processes(simulate):
    d = simulate(200)
    result = validate(d.time, d.status, d.good, 5, recalibrate=True, bootstrap=0)
    received = pickle.loads(pickle.dumps(result))
    assert received.measures.equals(result.measures) and received.risk_groups.equals(result.risk_groups)
