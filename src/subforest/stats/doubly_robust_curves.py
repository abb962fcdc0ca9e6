"""Cumulative incidence curves for censoring that depends on covariates, and a test of their difference.

The doubly robust risk (`doubly_robust.py`) is worked out at a few times, between which the whole cohort's
curve rises about equally. From one of them to the next, a group's curve rises in step with its
Aalen-Johansen estimate. The test is Wald's, on each group's mean risk at those times.
"""

from collections.abc import Sequence

import numpy as np

from subforest.core.disclosure import MIN_PATIENTS
from subforest.core.outcome import Outcome
from subforest.stats.censoring_choice import Covariates, censoring_model
from subforest.stats.curves import read_steps
from subforest.stats.estimate import Estimate, covariance
from subforest.stats.followup import FollowUp
from subforest.stats.gray import Test, chi_square
from subforest.stats.risk_table import RiskTable

_KNOTS = 8


def doubly_robust_curves(
    outcome: Outcome, groups: np.ndarray, covariates: Covariates
) -> tuple[list[tuple[np.ndarray, np.ndarray]], Test | None]:
    """Each group's risk and its error after each of its distinct times, and the test, if there are several.

    The outcome has two causes and no delayed entry, and its subjects' `groups` are numbered from 0.
    """
    members = [np.flatnonzero(groups == k) for k in range(groups.max() + 1)]
    tables, whole = [RiskTable.of(outcome.take(rows)) for rows in members], RiskTable.of(outcome)
    pooled = whole.aalen_johansen()[:, 0]
    knots = np.unique(whole.times[np.searchsorted(pooled, np.linspace(0, pooled[-1], _KNOTS + 1)[1:])])
    tested = np.min([table.at_risk_at(knots) for table in tables], axis=0) >= MIN_PATIENTS
    units = outcome.clusters
    curves, sums, influence = [], np.zeros(len(tables)), np.zeros((len(tables), units.max() + 1))
    for k, (table, rows) in enumerate(zip(tables, members, strict=True)):
        times, own = np.unique(knots.clip(max=table.times[-1])), covariates.take(rows)
        risks = [
            censoring_model(FollowUp.at(table.outcome, time), [], own, "covariates").observed()
            for time in times
        ]
        curves.append(_through(table, times, risks))
        for risk in risks[: tested.sum()]:
            sums[k] += risk.value
            influence[k, np.unique(units[rows])] += risk.influence
    if len(tables) == 1:
        return curves, None
    return curves, chi_square(sums - sums.mean(), covariance(influence - influence.mean(axis=0)))


def _through(table: RiskTable, times: np.ndarray, risks: Sequence[Estimate]) -> tuple[np.ndarray, np.ndarray]:
    """The curve and its errors at the table's times, from the `risks` at a few `times`. It never falls."""
    shape = table.aalen_johansen()[:, 0]
    levels, kept = np.unique(np.append(0, read_steps(table.times, shape, times)), return_index=True)
    values, variances = np.array([(0, 0), *((risk.value, risk.se**2) for risk in risks)])[kept].T
    return np.interp(shape, levels, np.maximum.accumulate(values)), np.sqrt(
        np.interp(shape, levels, variances)
    )
