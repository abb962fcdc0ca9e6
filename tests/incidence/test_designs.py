"""Cumulative incidence with delayed entry, weights and clusters."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from subforest import InputError, NoteWarning
from subforest.core.outcome_frames import as_outcome
from subforest.stats.gray import gray_test
from subforest.stats.robust_gray import robust_test
from subforest.tasks.cumulative_incidence import incidence

HERE = Path(__file__).parent
Y = pd.read_csv(HERE / "synthetic_designs.csv")
FROM_R = dict(list(pd.read_csv(HERE / "expected_designs.csv").groupby("design")))
GROUP = np.arange(len(Y)) % 2
TIMES = [1, 2.5, 4]


@pytest.mark.parametrize("design", FROM_R)
def test_the_whole_curve_is_survfits(design):
    expected, y = FROM_R[design], Y.filter(["time", "status", *design.split()])
    found = incidence(y, given=1.5 if "given" in design else None).at(expected.time.unique())
    np.testing.assert_allclose(found[["estimate", "se"]], expected[["estimate", "se"]], atol=1e-8)


def same(first, second, columns=("at_risk", "events", "estimate", "se")):
    np.testing.assert_allclose(first.at(TIMES)[list(columns)], second.at(TIMES)[list(columns)], atol=1e-12)
    np.testing.assert_allclose(first.tests.statistic, second.tests.statistic)
    assert first.test == second.test


def test_a_weight_of_two_is_a_doubled_row():
    rows = np.append(np.arange(len(Y)), np.arange(40))
    weighted = Y.assign(weight=np.bincount(rows))
    doubled = Y.drop(columns="weight").iloc[rows]
    same(incidence(weighted, GROUP), incidence(doubled, GROUP[rows]), ["estimate", "se"])


def test_entry_at_zero_changes_nothing():
    plain = Y[["time", "status"]]
    same(incidence(plain.assign(entry=0), GROUP), incidence(plain, GROUP))


@pytest.mark.parametrize("fields", [[], ["entry", "weight", "cluster"]])
@pytest.mark.parametrize("weight_changes", [0, 1e-13])  # in which case the rows are not joined again
def test_cutting_rows_changes_nothing(fields, weight_changes):
    y = Y.assign(entry=0, weight=1 + weight_changes)[["time", "status", "entry", "weight"]]
    y = y.assign(id=Y.index, **Y[fields])
    middle = (y.entry + y.time) / 2
    cut = pd.concat(
        [y.assign(time=middle, status=0), y.assign(entry=middle, weight=y.weight + weight_changes)]
    )
    whole, parts = incidence(y, GROUP), incidence(cut, np.tile(GROUP, 2))
    same(whole, parts)
    assert parts.sizes == [60, 60]


def test_copies_of_a_patient_narrow_nothing_and_are_counted_once():
    y = Y.drop(columns="cluster")
    copies = incidence(pd.concat([y.assign(cluster=y.index)] * 3), np.tile(GROUP, 3))
    same(incidence(y, GROUP), copies)
    pd.testing.assert_frame_equal(incidence(y, GROUP).pooled(TIMES), copies.pooled(TIMES))


def test_weights_neither_count_as_people_nor_show_more_of_a_curve():
    plain = Y[["time", "status"]]
    heavy = incidence(plain.assign(weight=100.0)).pooled(TIMES)
    pd.testing.assert_frame_equal(heavy, incidence(plain).pooled(TIMES))


def naive_scores(y, group, weight, fixed=None):
    """Gray's scores, time by time. With `fixed` shares and hazards, only the groups' own terms move."""
    free, risk, scores, used = np.ones(3), np.zeros(3), np.zeros(3), []
    for step, time in enumerate(np.unique(y.time)):
        at_risk, events, ended = (
            np.bincount(group, weight * rows, 3)
            for rows in [
                (y.entry < time) & (y.time >= time),
                (y.time == time) & (y.status == 1),
                (y.time == time) & (y.status > 0),
            ]
        )
        sets = at_risk * (1 - risk) / free
        used.append(fixed[step] if fixed else (sets / sets.sum(), events.sum() / sets.sum()))
        excess = events - sets * used[-1][1]
        scores += excess - used[-1][0] * excess.sum()
        risk = risk + free * events / at_risk.clip(1e-9)
        free = (free * (1 - ended / at_risk.clip(1e-9))).clip(1e-300)
    return scores, used


def test_the_robust_test_is_a_jackknife_of_grays_scores():
    y, group = Y.to_records(), np.arange(len(Y)) % 3
    y.status[y.time > 5] = 0
    scores, fixed = naive_scores(y, group, y.weight)
    nudged = [y.weight * (1 + 1e-7 * (y.cluster == each)) for each in np.unique(y.cluster)]
    shares = np.array([naive_scores(y, group, weight, fixed)[0] - scores for weight in nudged])[:, :2] / 1e-7
    found = incidence(pd.DataFrame(y).drop(columns="index"), group)
    assert found.tests.statistic[0] == pytest.approx(
        scores[:2] @ np.linalg.solve(shares.T @ shares, scores[:2]), 1e-5
    )
    assert found.test == "Robust score test" and found.tests.df[0] == 2


def test_the_robust_test_comes_close_to_grays_where_both_hold():
    rng, group = np.random.default_rng(0), np.arange(6000) % 3
    times = np.array([rng.uniform(0, 2 + group), rng.exponential(2 + 0.2 * group), rng.exponential(1, 6000)])
    order = np.argsort(times.min(axis=0))
    outcome = as_outcome(np.column_stack([times.min(axis=0), times.argmin(axis=0)])[order])
    robust, grays = (test(outcome, group[order]).statistic for test in (robust_test, gray_test))
    assert robust == pytest.approx(grays, 0.03) and grays > 10


def by_age(size=600):
    """Synthetic. Group b enters from 50 and group a from 40, but for one who enters at 20 and dies at 21."""
    rng, late = np.random.default_rng(1), np.arange(size) % 2
    entry, times = rng.uniform(40 + 10 * late, 70), rng.exponential([[15], [30], [30]], (3, size))
    y = pd.DataFrame({"entry": entry, "time": entry + times.min(axis=0), "status": times.argmin(axis=0)})
    y.loc[0] = 20, 21, 1
    return y, np.array(["a", "b"])[late]


def test_curves_start_together_once_every_group_has_enough_at_risk():
    y, group = by_age()
    with pytest.warns(NoteWarning, match="free of events at time 5.*in the group 'b'"):
        result = incidence(y, group)
    assert 50 < result.start < 52 and result.at(result.start).at_risk.min() >= 10
    assert result.at(55).estimate.max() < 0.3 and result.curves.time.min() == result.start
    first = result.pooled([60]).groupby(["cause", "group"]).first()
    assert (first.time == result.start).all() and (first.estimate == 0).all()
    with pytest.raises(InputError, match="before the curves start"):
        result.at(45)
    for given, problem in (30, "Too few are at risk in the group 'b'"), (200, "nobody"), (-1, "one time"):
        with pytest.raises(InputError, match=problem):
            incidence(y, group, given=given)


def test_a_given_time_is_a_landmark_in_the_textbooks_cohort():
    plain, later = Y[["time", "status"]], Y.time > 1
    same(incidence(plain, GROUP, given=1), incidence(plain[later], GROUP[later]))
