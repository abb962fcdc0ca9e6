import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from outcomes import outcome
from subforest.papers.behning.measures import (
    brier_curve,
    by_interval,
    c_index,
    integrated_brier,
    marker,
    wolbers_c,
)


def draw(seed, times=range(1, 9), n=60):
    rng = np.random.default_rng(seed)
    cif = np.sort(rng.integers(0, 5, (n, 8)) / 4, axis=1)  # coarse, so that markers tie
    return rng.choice(times, n), rng.integers(0, 3, n), cif


def naive_c_index(time, status, score, train_time, train_status):
    survival, total, weight = 1.0, 0.0, 0.0
    for t in range(1, train_time.max()):
        events = np.sum((train_time == t) & (train_status == 1))
        hazard = events / (np.sum(train_time >= t) - np.sum((train_time == t) & (train_status != 1)) / 2)
        mass, survival = survival * hazard, survival * (1 - hazard)
        pairs = [(a > b) + (a == b) / 2 for a in score[(time == t) & (status == 1)] for b in score[time > t]]
        if pairs:
            total, weight = total + mass * survival * np.mean(pairs), weight + mass * survival
    return total / weight


def brier(time, status, risk, horizon):
    def G(t):
        exposed = [np.sum((time > u) | ((time == u) & (status == 0))) for u in range(1, t + 1)]
        return np.prod([1 - np.sum((time == u + 1) & (status == 0)) / r for u, r in enumerate(exposed)])

    losses = [
        r**2 / G(horizon) if t > horizon else (s > 0) * ((s == 1) - r) ** 2 / G(t - 1)
        for t, s, r in zip(time, status, risk, strict=True)
    ]
    return np.mean(losses)


@pytest.mark.parametrize("seed", range(10))
def test_c_index_matches_a_count_of_pairs(seed):
    time, status, cif = draw(seed)
    train = draw(seed + 100, range(1, 4 + seed // 2))[:2]
    expected = naive_c_index(time, status, marker(cif), *train)
    assert c_index(outcome(time, status), marker(cif), outcome(*train)) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_wolbers_c_matches_a_count_of_pairs(seed):
    time, status, cif = draw(seed)
    censoring = np.maximum(time, np.random.default_rng(seed).integers(1, 9, len(time)))
    left, risk = np.where(status == 2, censoring, time), cif[:, -2]
    pairs = [
        (risk[i] > other) + (risk[i] == other) / 2
        for i in np.flatnonzero((status == 1) & (time <= 7))
        for other in risk[(left > time[i]) | ((left == time[i]) & (status != 1))]
    ]
    assert wolbers_c(outcome(time, status, censoring), cif) == pytest.approx(np.mean(pairs), abs=1e-12)


@pytest.mark.parametrize("times", [range(1, 9), range(1, 6), [1, 2, 4, 7]])
def test_both_forms_of_the_ibs_match_a_sum_over_subjects(times):
    time, status, cif = draw(0, times)
    plain = [0] + [brier(time, status, cif[:, t - 1], t) for t in range(1, max(times) - 1)]
    grid = [0, *times] if len(times) < max(times) else [0, *times[:-1]]
    steps = [(grid[j + 1] - t) * brier(time, status, cif[:, j], t) for j, t in enumerate(grid[:-1])]
    assert integrated_brier(outcome(time, status), cif) == pytest.approx(
        (np.mean(plain), sum(steps) / grid[-1])
    )


def test_measures_without_usable_times_are_missing():
    time, status, cif = draw(0)
    assert np.isnan(c_index(outcome(time, 0 * status), marker(cif), outcome(time, status)))
    assert np.isnan(c_index(outcome(time, status), marker(cif), outcome(time, 0 * status)))
    assert np.isnan(c_index(outcome(time, status), marker(cif), outcome(0 * time + 1, status)))
    assert np.isnan(integrated_brier(outcome(0 * time + 1, status), cif)).all()


def check_against_r(folder):
    expected = json.loads((folder / "metrics_expected.json").read_text())
    test, train = (pd.read_csv(folder / f"metrics_{part}.csv") for part in ("test", "train"))
    time, status, cif = test.time.to_numpy(), test.status.to_numpy(), test.filter(like="cif_").to_numpy()
    trained, k = (train.time.to_numpy(), train.status.to_numpy()), cif.shape[1]
    found = [
        c_index(outcome(time, status), np.asarray(test.get("marker", marker(cif))), outcome(*trained)),
        *integrated_brier(outcome(time, status), cif),
        brier_curve(outcome(time, status), np.hstack([0 * cif[:, :1], cif[:, :-1]])),
        by_interval(outcome(*trained), k).censoring_survival(life_table=True)[:k],
    ]
    for ours, (name, value) in zip(found, expected.items(), strict=True):
        np.testing.assert_allclose(ours, value, rtol=0, atol=1e-10, err_msg=name)


def test_measures_match_pec_and_rs_life_table():
    check_against_r(Path(__file__).parent / "data")


def test_measures_match_discsurv_and_pec(reference):
    check_against_r(reference / "study")


def test_curves_with_the_same_summed_hazard_tie():
    steps = np.random.default_rng(0).integers(0, 3, (200, 6))
    sums = np.cumsum(steps, axis=1)
    np.testing.assert_array_equal(marker(-np.expm1(-sums / 8)), sums.sum(axis=1) / 8)
