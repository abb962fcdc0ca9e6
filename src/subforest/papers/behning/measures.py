"""The study's test-set measures, for whole-number times 1..k. A measure that is undefined is NaN."""

from typing import Any

import numpy as np

from subforest.core.outcome import EVENT, Outcome
from subforest.simulation.data_sets import outcome_of
from subforest.simulation.replicate import Replicate
from subforest.stats.concordance import concordance
from subforest.stats.followup import FollowUp
from subforest.stats.risk_table import RiskTable, kaplan_meier
from subforest.stats.sorted_risks import Ranking


def score(replicate: Replicate, risk: np.ndarray) -> dict[str, Any]:
    """Score a method's risks (test subjects, k). The errors against the truth have a value for each time."""
    test, train = outcome_of(replicate.y_new), outcome_of(replicate.y)
    ibs, ibs_published = integrated_brier(test, risk)
    no_covariates = by_interval(train, risk.shape[1]).aalen_johansen()[:, 0]
    truth, status = np.asarray(replicate.truth), np.append(train.status, test.status)
    true_mean = truth.mean(axis=0)
    return {
        "c_index": c_index(test, marker(risk), train),
        "c_wolbers": wolbers_c(test, risk),
        "ibs": ibs,
        "ibs_published": ibs_published,
        "mean_cif": risk.mean(axis=0),
        "true_cif": true_mean,
        "mse": ((risk - truth) ** 2).mean(axis=0),
        "mse_no_covariates": truth.var(axis=0) + (no_covariates - true_mean) ** 2,
        "status_shares": np.bincount(status, minlength=3) / len(status),
    }


def by_interval(outcome: Outcome, k: int, copies: np.ndarray | None = None) -> RiskTable:
    return RiskTable(outcome, np.arange(1, k + 1), outcome.time - 1, copies)


def marker(cif: np.ndarray) -> np.ndarray:
    """The cumulative hazard -log(1 - CIF) summed over time; `cif` is (subjects, k).

    It is rounded, or the last bit of a logarithm, which differs between processors, would make or break ties.
    """
    return np.round(-np.log1p(-np.minimum(cif, np.nextafter(1, 0))).sum(axis=1), 11)


def c_index(test: Outcome, marker: np.ndarray, train: Outcome) -> float:
    """discSurv's `cIndex` (Heyard et al. 2020), with competing events counted as censored.

    The weighted mean, over the times before the last training time, of the chance that a subject with the
    event at t has a higher marker than one followed past t. Times with no such pair drop out.
    """
    total = weights = 0.0
    for time, weight in enumerate(_time_weights(train), 1):
        cases = marker[(test.time == time) & (test.status == EVENT)]
        controls = np.sort(marker[test.time > time])
        if len(cases) and len(controls):
            wins = (controls.searchsorted(cases, "left") + controls.searchsorted(cases, "right")).sum() / 2
            total += weight * wins / (len(cases) * len(controls))
            weights += weight
    return total / weights if weights else np.nan


def wolbers_c(test: Outcome, cif: np.ndarray) -> float:
    """Wolbers' C of the risks at time k - 1, the last interval that ends.

    A subject with a competing event is compared for as long as they would have been followed. A simulation
    knows that time, so this form needs no weights, and it is 0.5 on average if all true risks are equal.
    """
    horizon = cif.shape[1] - 1
    return concordance(
        FollowUp.at(test, horizon), Ranking(cif[:, horizon - 1]), censoring_complete=True
    ).value


def brier_curve(test: Outcome, risk: np.ndarray) -> np.ndarray:
    """pec's Brier score at t = 0..k-1, of the risks (..., subjects, k) at those times.

    A subject weighs 1 / G(T - 1) after an event of either kind, 1 / G(t) while followed, and 0 once censored.
    """
    k, time, status = risk.shape[-1], test.time, test.status
    G = by_interval(test, k).censoring_survival()
    inverse = np.divide(1, G, out=np.zeros_like(G), where=G > 0)
    ended = time[:, None] <= np.arange(k)
    weight = np.where(ended, (inverse[time - 1] * (status > 0))[:, None], inverse[:k])
    return (weight * ((ended & (status == 1)[:, None]) - risk) ** 2).mean(axis=-2)


def integrated_brier(test: Outcome, cif: np.ndarray) -> tuple[float, float]:
    """The IBS, and its published form.

    The IBS is the mean of Brier(t) from 0 to the last test time - 2. The published form integrates over a
    grid of 0 and the distinct test times (less the last, if they have no gap), and scores grid point j,
    counted from 0, with CIF(j + 1).
    """
    last = int(test.time.max())
    if last < 2:
        return np.nan, np.nan
    grid = np.append(0, np.unique(test.time))
    if len(grid) == last + 1:
        grid = grid[:-1]
    current = np.hstack([np.zeros((len(test), 1)), cif[:, :-1]])
    ahead = cif[:, np.searchsorted(grid, np.arange(cif.shape[1]), side="right") - 1]
    plain, shifted = brier_curve(test, np.stack([current, ahead]))
    return float(plain[: last - 1].mean()), float(shifted[grid[:-1]] @ np.diff(grid) / grid[-1])


def _time_weights(train: Outcome) -> np.ndarray:
    """P(T = t) S(t) for t = 1..last time - 1, from the life table of the event of interest."""
    table = by_interval(train, int(train.time.max())).censoring_others()
    events, exposed = table.counts[:, EVENT], table.at_risk - table.censored / 2
    hazard, before = events / exposed, kaplan_meier(events, exposed)
    return (hazard * before)[:-1] * before[1:]
