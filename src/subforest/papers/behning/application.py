"""Behning et al.'s application: the imputation methods side by side on one cohort, in intervals of time."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from subforest.cohort.baseline_table import baseline_table, covariate_table, participant_flow
from subforest.cohort.reader import Cohort
from subforest.core.cohort_design import refuse_design
from subforest.core.disclosure import MIN_CATEGORY, merged_ends
from subforest.core.errors import InputError
from subforest.core.limits import MAX_INTERVALS
from subforest.core.outcome import CENSORED, COMPETING, EVENT, Outcome
from subforest.core.phrases import quoted
from subforest.models.forest.estimator import SubdistributionForest
from subforest.papers.behning.options import Plan
from subforest.stats.curves import read_steps
from subforest.stats.risk_table import RiskTable

METHODS = ("naive", "once", "root", "node", "calibrated")


def group_follow_up(outcome: Outcome, width: float, most: int | None = None) -> Outcome:
    """Interval j holds the times in ((j - 1) width, j width], and time 0 is in the first.

    Subjects who are followed past interval `most` are censored in it.
    """
    interval = np.maximum(np.ceil(np.round(outcome.time / width, 9)), 1)  # 0.3 / 0.1 is not quite 3
    last = most or np.inf
    status = np.where(interval > last, CENSORED, outcome.status)
    return replace(outcome, time=np.minimum(interval, last), status=status, unit=None)


def select_subjects(cohort: Cohort, plan: Plan) -> Cohort:
    remedy = "say `application: false` for this cohort"
    refuse_design(cohort.follow_up, f"{cohort.name}: the paper's forests", remedy)
    if plan.complete_cases:
        return replace(cohort, drops_incomplete=True).without(
            cohort.covariates.isna().any(axis=1).to_numpy(), "A covariate is missing", tell=True
        )
    return cohort


def compare_methods(cohort: Cohort, plan: Plan, n_jobs: int = 1) -> dict[str, pd.DataFrame]:
    """The tidy tables behind Figure 4 and Tables S5-S12. None holds a subject's row."""
    outcome = group_follow_up(cohort.follow_up.against_rest(), plan.interval, plan.intervals)
    interval = outcome.time
    if interval.max() > MAX_INTERVALS:
        raise InputError(
            f"{cohort.name}: an interval of {plan.interval:g} cuts follow-up into {interval.max():,.0f}, "
            f"past the limit of {MAX_INTERVALS}; widen `interval`, or set `intervals`."
        )
    baseline = _baseline_by_group(cohort, plan.groups or {})
    grid = np.arange(1, int(interval.max()) + 1)
    times = pd.DataFrame({"interval": grid, "time": np.round(grid * float(plan.interval), 9)})
    table = RiskTable.of(outcome, grid)

    def fitted(method: str, draw: int = 0) -> tuple[SubdistributionForest, np.ndarray]:
        seed = int(np.random.SeedSequence([plan.seed, draw]).generate_state(1)[0])
        shared: dict[str, Any] = {"n_estimators": plan.trees, "random_state": seed, "n_jobs": n_jobs}
        paper = method != "calibrated"
        forest = SubdistributionForest.paper(method, **shared) if paper else SubdistributionForest(**shared)
        return forest, np.nanmean(forest.fit(cohort.covariates, outcome).oob_cif(grid), axis=0)

    curves, importance = {}, []
    for method in METHODS:
        forest, curves[method] = fitted(method)
        importance.append(forest.permutation_importance(resamples=0).reset_index().assign(method=method))
    draws = [curves["once"], *(fitted("once", draw)[1] for draw in range(1, plan.imputations))]
    curves["aalen_johansen"] = table.aalen_johansen()[:, 0]
    if not np.allclose(interval * plan.interval, cohort.time) or plan.intervals:
        ends = times["time"].to_numpy()
        ungrouped = RiskTable.of(cohort.follow_up)
        exact = read_steps(ungrouped.times, ungrouped.aalen_johansen()[:, 0], ends)
        curves["aalen_johansen_ungrouped"] = np.where(ends <= cohort.time.max(), exact, np.nan)

    counts = table.counts[:, [EVENT, COMPETING, CENSORED]].astype(np.int64)
    drawn, listed = _intervals_shown(counts)
    leaving = dict(zip(("event", "competing", "censored"), _in_runs(counts, listed).T, strict=True))
    return {
        "participant_flow": participant_flow(cohort),
        "covariates": covariate_table(cohort),
        "status_by_interval": times.iloc[listed].assign(**leaving),
        "baseline": baseline,
        "mean_cif": pd.concat(
            times.assign(method=name, mean_cif=curve).iloc[drawn] for name, curve in curves.items()
        ).dropna(),
        "imputations": pd.concat(
            times.assign(imputation=i, mean_cif=curve).iloc[drawn] for i, curve in enumerate(draws, 1)
        ),
        "importance": pd.concat(importance)[["method", "covariate", "importance", "mc_se"]],
    }


def _intervals_shown(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The intervals at which curves are drawn, and those that end a row of Table S5.

    `counts` is (intervals, statuses), with the event first. No step of a curve, and no count in the table,
    may stand for only a few subjects, so such an interval is merged with the next. The last few events have
    no next interval, so they are merged into an imaginary one, and the curves stop before them.
    """
    drawn = merged_ends(np.vstack([counts[:, :1], MIN_CATEGORY]))[:-1]
    ends = np.union1d(drawn, len(counts) - 1)
    listed = ends[merged_ends(_in_runs(counts, ends))]
    return (drawn if len(drawn) else ends), listed


def _in_runs(counts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Sum the rows up to and including each of the `ends`, from the one before."""
    return np.add.reduceat(counts, np.append(0, ends[:-1] + 1))


def _baseline_by_group(cohort: Cohort, groups: dict[str, list[str]]) -> pd.DataFrame:
    """Covariates that no group lists form a last one."""
    members = {group: cohort.table.find_all(names) for group, names in groups.items()}
    listed = {name for names in members.values() for name in names}
    for name in sorted(listed - set(cohort.covariates.columns)):
        why = cohort.set_aside.get(name, "it is not among those read")
        raise InputError(f"{cohort.name}: `groups` lists {quoted(name)}, which is no covariate: {why}.")
    if rest := [name for name in cohort.covariates.columns if name not in listed]:
        members.setdefault("Other" if groups else "All covariates", []).extend(rest)
    tables = {group: baseline_table(cohort, names) for group, names in members.items()}
    return pd.concat(tables, names=["Group"]).reset_index(level=0).reset_index(drop=True)
