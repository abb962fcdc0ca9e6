"""Small inputs on which other tools go wrong, with the right results."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from subforest import InputError, validate

TIME, STATUS, RISK = [1, 2, 3, 4, 5], [1, 2, 0, 1, 0], [0.8, 0.6, 0.3, 0.5, 0.2]


def rows(result, approach="accounting", subgroup="all"):
    table = result.measures
    return table[(table.approach == approach) & (table.subgroup == subgroup)].set_index("measure")


def test_five_subjects_by_hand():
    result = validate(TIME, STATUS, RISK, 4.5)
    expected = {"observed": 0.5, "oe": 0.5 / 0.48, "c_wolbers": 5 / 6, "auc": 0.76, "brier": 0.167}
    expected["net_benefit_0.4"] = 4 / 15
    assert rows(result).estimate[list(expected)].to_dict() == pytest.approx(expected)
    assert rows(result, "ignoring").estimate["observed"] == pytest.approx(0.6)
    assert result.pseudo_values()[4.5, "accounting"].tolist() == pytest.approx([1, 0, 0.5, 1.5, -0.5])
    assert result.incidence.query(
        "time == 4.5 and approach == 'accounting'"
    ).competing.item() == pytest.approx(0.2)
    curve = result.decision_curves.query("threshold == 0.4 and approach == 'accounting'")
    assert [curve.net_benefit.item(), curve.treat_all.item()] == pytest.approx([4 / 15, 1 / 6])
    assert result.counts.iloc[0, 2:].tolist() == [5, 2, 1, 1, 1]


@pytest.mark.parametrize(
    ("time", "status", "horizon", "risk"),
    [
        ([1, 3, 5, 7], [1, 2, 1, 0], 6, 0.5),
        ([0, 1, 2, 3], [1, 0, 0, 0], 2, 0.25),
        ([0, 1, 2, 3], [1, 0, 0, 0], 0, 0.25),
        ([1, 1, 2], [1, 0, 1], 1, 1 / 3),
        ([2.2, 2.4, 2.6, 3], [1, 1, 1, 0], 2.5, 0.5),
        ([1, 2, 3], [1, 1, 1], 3, 1),
        ([1, 2, 3], [1, 1, 1], 0.5, 0),
        ([1], [1], 1, 1),
    ],
)
def test_observed_risk(time, status, horizon, risk):
    result = validate(time, status, np.linspace(0.9, 0.1, len(time)), horizon)
    assert rows(result).estimate["observed"] == pytest.approx(risk)
    assert set(result.measures.horizon) == {horizon}
    assert len(result.risk_groups) and len(result.calibration_curves) and len(result.decision_curves)


def test_followed_to_the_horizon_means_event_free():
    assert rows(validate([1, 2, 5, 5], [1, 2, 0, 0], [0.8, 0.4, 0.3, 0.5], 5)).estimate[
        "brier"
    ] == pytest.approx(0.135)


def test_nobody_censored_is_said():
    result = validate(TIME, [1, 2, 2, 1, 2], RISK, 4.5)
    assert rows(result).estimate["observed"] == pytest.approx(0.4)
    assert "Nobody is censored" in repr(result)


def test_subgroups_that_cannot_be_measured_do_not_stop_the_rest():
    masks = {"no events": [0, 1, 1, 0, 1], "short": [1, 1, 1, 0, 0], "empty": [False] * 5}
    result = validate(TIME, STATUS, RISK, 4.5, subgroups=masks)
    none = rows(result, subgroup="no events")
    assert none.loc["observed", ["estimate", "lower", "upper"]].tolist() == pytest.approx(
        [0, 0, 1 - 0.025**0.5]
    )
    assert np.isnan(none.estimate["c_wolbers"]) and "nobody had the event" in none.note["c_wolbers"]
    assert none.estimate["brier"] == pytest.approx((0.36 + 2 * 0.04) / 3)
    for subgroup, reason in ("short", "ends at 3"), ("empty", "nobody is in"):
        found = rows(result, subgroup=subgroup)
        assert found.estimate.isna().all() and found.note.str.contains(reason).all()
    assert rows(result).estimate["c_wolbers"] == pytest.approx(5 / 6)


def test_risks_of_exactly_0_and_1(simulate):
    d = simulate(300, tied=True)
    risk = d.good.to_numpy(copy=True)
    risk[:20], risk[20:40] = 0, 1
    result = validate(d.time, d.status, risk, 5, d.close, recalibrate=True)
    assert np.isfinite(result.measures[["estimate", "lower", "upper"]].to_numpy()).all()


@pytest.mark.parametrize("risk", [0.0, 0.3, 1.0])
def test_one_risk_for_everyone(simulate, risk):
    d = simulate(100)
    result = validate(d.time, d.status, np.full(100, risk), 5)
    found = rows(result)
    assert found.estimate[["c_wolbers", "c_ipcw", "auc"]].tolist() == pytest.approx([0.5] * 3)
    assert found.estimate["ici"] == pytest.approx(abs(risk - found.estimate["observed"]))
    assert "same predicted risk" in found.note["calibration_slope"]
    assert (found.estimate.notna() | (found.note != "")).all()
    assert result.risk_groups.n.tolist() == [100, 100]


@pytest.mark.parametrize("seed", range(40))
def test_tiny_cohorts_give_a_number_or_a_reason(simulate, seed):
    d = simulate(3 + seed, seed, tied=seed % 2, rate=[0.02, 0.2, 2][seed % 3])
    with np.errstate(divide="raise", invalid="raise", over="raise"):
        result = validate(
            d.time, d.status, d[["good", "poor"]], d.time.quantile(seed / 39), d.close, bootstrap=5
        )
        tables = (
            result.measures,
            result.differences,
            result.risk_groups.rename(columns={"observed": "estimate"}),
        )
    for table in tables:
        known = table[table.estimate.notna()]
        assert (table.note[table.estimate.isna()] != "").all()
        assert np.isfinite(known.estimate).all()
        assert ((known.lower <= known.estimate + 1e-12) & (known.estimate <= known.upper + 1e-12)).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"horizon": 6}, "past the last follow-up time, 5"),
        ({"horizon": [2, 2]}, "given twice"),
        ({"horizon": [2, 4]}, "a column for each of the 2 horizons"),
        (
            {"risk": pd.Series([80, 60, 30, 50, 20], name="pct")},
            "'pct' .* not a probability .* in every row",
        ),
        ({"risk": [0.8, np.nan, 0.3, -0.5, 0.2]}, "not a probability .* positions 1, 3"),
        ({"risk": pd.Series([0.8, None, 0.3, 0.5, 0.2], dtype="Float64")}, "positions 1 "),
        ({"risk": list("abcde")}, "must hold numbers"),
        ({"risk": {}}, "at least one model"),
        ({"risk": dict.fromkeys(range(51), RISK)}, "limit is 50"),
        ({"status": ["KF", "dead", "alive", "KF", "alive"]}, "status must hold numbers"),
        ({"admin_time": [5, 1, 5, 5, 5]}, "before the competing event at positions 1"),
        ({"subgroups": {"old": [70, 80, 60, 50, 40]}}, "neither true nor false"),
        ({"subgroups": {"all": [True] * 5}}, "another name"),
        ({"imputation": [1, 1, 1, 2, 2]}, "sizes are 3, 2"),
        ({"thresholds": [20]}, "should be less than 1"),
        ({"measures": ["c_index"]}, "not 'c_index'"),
        ({"measures": ["c_wolbers_admin"]}, "needs admin_time"),
        ({"bootstrap": -1}, "`bootstrap` cannot be -1"),
        ({"groups": 2.5}, "valid integer"),
        ({"recalibrate": "isotonic"}, "recalibrate must be"),
        ({"recalibrate": True, "horizon": 0.5}, "with and without the event"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(InputError, match=message):
        validate(**{"time": TIME, "status": STATUS, "risk": RISK, "horizon": 4.5} | changes)


def test_memory_does_not_grow_with_subjects_times_distinct_times(simulate):
    d = simulate(50_000)
    validate(d.time[:200], d.status[:200], d.good[:200], 4.5)  # loads the kernels
    tracemalloc.start()
    try:
        result = validate(d.time, d.status, d[["poor", "good"]], [2, 5], d.close, bootstrap=3)
        assert len(result.risk_groups) and len(result.calibration_curves) and len(result.decision_curves)
        assert tracemalloc.get_traced_memory()[1] < 1000 * len(d)
    finally:
        tracemalloc.stop()
