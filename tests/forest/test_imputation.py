from dataclasses import replace

import numpy as np
import pytest

import forest_twin as twin
from outcomes import outcome
from subforest.models.forest.growth import grow
from subforest.models.forest.imputation import impute_rows
from subforest.models.forest.settings import Departures, Settings
from subforest.stats.risk_table import RiskTable

TIME = np.array([1, 1, 2, 2, 3, 3, 3, 4, 4, 5, 5, 6, 6, 6])
STATUS = np.array([0, 1, 0, 1, 2, 0, 1, 0, 1, 0, 1, 0, 0, 1])  # one competing event, at time 3


def described(life_table):
    g = twin.censoring(TIME, STATUS, 6, life_table)
    return np.r_[0, 0, g[2:5] - g[3:6], g[5]] / g[2]


def published():
    g = twin.censoring(TIME, STATUS, 6, True)
    weights = np.r_[0, 0, 0, g[1:4] - g[2:5]]
    return weights / weights.sum()


def assert_shares(drawn, expected):
    shares = np.bincount(drawn, minlength=7)[1:] / len(drawn)
    assert np.all(np.abs(shares - expected) <= 4 * np.sqrt(expected * (1 - expected) / len(drawn)))


@pytest.mark.parametrize("life_table", [False, True])
def test_draws_follow_the_censoring_curve(life_table):
    time, status = np.tile(TIME, 20_000), np.tile(STATUS, 20_000)
    drawn = 1 + impute_rows(RiskTable.of(outcome(time, status)), np.random.default_rng(0), life_table)
    assert np.array_equal(drawn[status != 2], time[status != 2])
    assert_shares(drawn[status == 2], described(life_table))


@pytest.mark.parametrize("imputation", ["root", "node"])
@pytest.mark.parametrize("departs", [False, True])
def test_each_tree_draws_afresh(imputation, departs):
    settings = Settings.paper(imputation, n_estimators=20_000, bootstrap=False, max_depth=0)
    found = (
        grow(np.zeros((14, 1)), outcome(TIME, STATUS), settings, 0, departures=Departures(draw=departs))
        .sets[0]
        .built.found
    )
    at_risk = np.round(1 / found.hazard.reshape(-1, 6)[:, ::-1])  # an event at each time, last first
    others = np.array([np.sum(TIME[STATUS != 2] >= t) for t in range(1, 7)])
    assert_shares((at_risk - others).sum(axis=1).astype(int), published() if departs else described(True))


def test_once_draws_once():
    settings = Settings.paper("once", n_estimators=50, bootstrap=False, max_depth=0)
    hazards = (
        grow(np.zeros((14, 1)), outcome(TIME, STATUS), settings, 0).sets[0].built.found.hazard.reshape(-1, 6)
    )
    assert len(np.unique(hazards, axis=0)) == 1


def test_a_node_draws_from_its_own_censoring():
    """One group is censored at 2 and the other never, so in its own leaf the second stays at risk."""
    time = np.r_[[1] * 10, [2] * 30, [1] * 20, [3] * 20]
    status = np.r_[[1] * 10, [0] * 30, [2] * 20, [1] * 20]
    x = np.repeat([[0.0], [1.0]], 40, axis=0)
    risks = {
        method: grow(x, outcome(time, status), Settings.paper(method, bootstrap=False), 0).forest.risks(
            x[-1:], 3
        )[0, 0, 0]
        for method in ("root", "node")
    }
    assert risks["node"] == pytest.approx(1 - np.exp(-0.5))
    assert risks["root"] > risks["node"] + 0.05


def test_a_competing_event_that_outlasts_the_censoring_curve_keeps_its_time():
    time, status, weight = np.array([1, 3, 4]), np.array([0, 2, 0]), np.array([1.0, 0, 0])
    assert (
        impute_rows(replace(RiskTable.of(outcome(time, status)), copies=weight), np.random.default_rng(0))[1]
        == 1
    )
