"""The functions that everything shareable goes through, and the tables that are made with them."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

from subforest import incidence, read_cohort
from subforest.cohort.baseline_table import baseline_table
from subforest.cohort.subgroups import subgroup_masks
from subforest.core.disclosure import (
    Pooling,
    hidden_cells,
    merged_ends,
    roundest,
    shared_end,
    shared_values,
    smoothed_quantiles,
    too_few,
)

pytestmark = pytest.mark.filterwarnings("ignore::subforest.core.notes.NoteWarning")


def test_round_numbers():
    assert [roundest(*span) for span in [(412, 530), (412, 470), (0.0312, 0.04), (-3, 7)]] == [
        500,
        450,
        0.035,
        0,
    ]
    assert shared_end(np.array([1.0, 3265.0])) == 3400 and shared_end(np.full(5, 3653.0)) == 3653
    assert shared_values([2, 2.5], np.repeat([2.0, 3], 5)).tolist() == [2, 2.5]
    assert np.isnan(shared_values([2], np.arange(4.0))).all()


def test_a_shared_value_is_near_and_nobodys_own():
    values = np.random.default_rng(0).lognormal(size=400)
    shown = shared_values(values, values)
    assert not np.isin(shown, values).any() and np.median(np.abs(shown / values - 1)) < 0.02
    quartiles = smoothed_quantiles(values[:101], [0.25, 0.5, 0.75])
    assert not np.isin(quartiles, values).any()
    np.testing.assert_allclose(quartiles, np.quantile(values[:101], [0.25, 0.5, 0.75]), rtol=0.05)


@pytest.mark.parametrize("seed", range(30))
def test_periods_have_ten_events_and_the_curve_is_exact_at_their_edges(seed):
    rng = np.random.default_rng(seed)
    each = rng.weibull(rng.uniform(0.5, 3), int(10 ** rng.uniform(0.5, 3.7))) * 300
    each = [each, np.floor(each), np.ceil(each / 60)][seed % 3]
    (times, events), end = np.unique(each, return_counts=True), 1.2 * each.max()
    pooling = Pooling.of(times, events, [], end)
    spread = np.repeat(times[~pooling.crowded], events[~pooling.crowded])
    sizes = np.diff(np.searchsorted(spread, pooling.edges[1:], side="right"), prepend=0)
    assert sizes[sizes > 0].min(initial=10) >= min(10, len(spread)) and np.all(events[pooling.crowded] >= 10)
    assert seed % 3 or not np.isin(pooling.knots, times).any()
    curve = np.interp(pooling.edges[1:], pooling.knots, pooling.curve(np.cumsum(events)))
    np.testing.assert_allclose(curve, np.searchsorted(np.sort(each), pooling.edges[1:], side="right"))
    assert len(pooling.knots) < 400


def test_no_small_count_follows_from_the_totals():
    """A linear programme finds the most that each hidden cell can be."""
    rng, checked = np.random.default_rng(0), 0
    while checked < 60:
        counts = rng.poisson(rng.lognormal(1.8, 1.2, rng.integers(2, 5, size=2)))
        if too_few(counts.sum(axis=0)).any() or too_few(counts.sum(axis=1)).any():
            continue
        hidden = hidden_cells(counts)
        assert hidden[too_few(counts)].all() and hidden.any() == too_few(counts).any()
        rows, columns = np.nonzero(hidden)
        lines = np.vstack([np.equal.outer(np.unique(each), each) for each in (rows, columns)]) * 1.0
        for cell in np.flatnonzero(too_few(counts[hidden])):
            most = -linprog(-np.eye(len(rows))[cell], A_eq=lines, b_eq=lines @ counts[hidden]).fun
            assert most >= 5 - 1e-9
            checked += 1


def test_runs_are_merged_until_no_count_is_small():
    assert merged_ends(np.array([[7, 0], [2, 5], [3, 0], [9, 6], [1, 0]])).tolist() == [0, 2, 4]


@pytest.fixture
def patients():
    rng, n = np.random.default_rng(0), 300
    frame = pd.DataFrame({"time": rng.integers(1, 3000, n), "status": np.arange(n) % 3})
    return frame.assign(
        hiv=1 * (frame.index == 1),
        graft=np.where(frame.index == 1, "yes", "no"),
        lab=np.where((frame.status == 0) | (frame.index == 1), rng.normal(50, 10, n).round(1), np.nan),
        ward=["Zebra", *rng.choice(["a", "b", "c"], n - 1, p=[0.5, 0.3, 0.2])],
        smoker=np.where((frame.status != 1) & (frame.index % 2 == 0) | (frame.index == 4), "yes", "no"),
    )


def test_the_baseline_table_shows_no_single_patient(patients):
    table = baseline_table(read_cohort(patients, time="time", keep=["lab"]))
    table = table.assign(Covariate=table.Covariate.replace("", None).ffill()).set_index("Covariate")
    for name in "hiv", "graft":
        assert table.loc[name].tolist()[2:] == ["all but <5", "–", "–", "–"]
    assert table.loc["ward", "Value"].tolist() == ["a", "b", "c or other"]
    assert table.loc["lab"].tolist()[3:5] == ["–", "–"] and "(" in table.loc["lab"].iloc[-1]
    assert table.loc["smoker"].tolist()[2:].count("–") == 2 and table.loc["smoker"].iloc[3] == "–"


def test_no_subgroup_sets_a_few_patients_apart(patients):
    table = read_cohort(patients, time="time").table
    masks = subgroup_masks(table, ["ward", "hiv=1", "hiv=0", "time>=1500"])
    assert list(masks) == ["ward=a (and a few others)", "ward=b", "ward=c", "time>=1500"]
    assert np.sum(list(masks.values())[:3], axis=0).tolist() == [1] * len(patients)


def test_pooled_incidence_is_exact_at_the_horizons_and_close_between(patients):
    result = incidence(patients[["time", "status"]])
    curves, numbers = result.pooled([500, 2000]), ["estimate", "lower", "upper", "se", "at_risk", "events"]
    at_horizons = curves[curves.time.isin([500, 2000])][numbers].astype(float)
    np.testing.assert_allclose(at_horizons, result.at([500, 2000])[numbers], atol=1e-12)
    own, exact = curves[curves.cause == 1], result.curves.query("cause == 1 and time < 2000")
    np.testing.assert_allclose(np.interp(exact.time, own.time, own.estimate), exact.estimate, atol=0.02)
    assert len(own) <= 15 and own.events.notna().sum() == 3
