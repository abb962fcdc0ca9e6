"""The cumulative incidence of each cause, by group: in the library, and for a cohort file."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subforest.cohort.reader import Cohort, read_cohort
from subforest.core.disclosure import (
    MIN_CATEGORY,
    Pooling,
    counts_at_horizons,
    merge_rare,
    shared_end,
    too_few,
)
from subforest.core.errors import InputError, gathering_errors
from subforest.core.inputs import as_pandas, check_aligned
from subforest.core.limits import MAX_GROUPS
from subforest.core.notes import Note, collecting, note
from subforest.core.outcome import EVENT, Outcome, check_horizons, to_ten_digits
from subforest.core.outcome_frames import as_outcome
from subforest.core.phrases import counted, quoted
from subforest.core.threads import Workers
from subforest.stats.curves import read_steps
from subforest.stats.estimate import Z95, ratio
from subforest.stats.gray import Test, gray_test
from subforest.stats.observed_curve import observed_curve
from subforest.stats.risk_table import RiskTable
from subforest.tasks.specs import IncidenceSpec

MOST_STEPS = 10_000  # of a curve in `Incidence.curves`


def incidence(y: Any, by: Any = None, n_jobs: int | None = None, verbose: bool = True) -> "Incidence":
    """Aalen-Johansen's estimate for each cause and group, with 95% limits, and Gray's test.

    y has the columns time and status, as for a model. `by` gives each subject's group; those without one are
    left out. With `verbose`, work that takes more than a few seconds shows its progress.

    >>> from subforest.examples.small import small_cohort
    >>> X, y = small_cohort()
    >>> incidence(y, by=X.sex).tests.round(2)
       cause  statistic  df     p
    0      1      11.38   1  0.00
    1      2       0.66   1  0.42
    """
    check_aligned({"y": y, "by": by})
    outcome, workers = as_outcome(y), Workers(n_jobs, verbose)
    if by is None:
        return Incidence(outcome, np.zeros(len(outcome), np.intp), ["all"], workers)
    if np.shape(by := as_pandas(by)) != (len(outcome),):
        raise InputError(
            f"by needs a group for each of {len(outcome):,} subjects, not the shape {np.shape(by)}."
        )
    codes, groups = pd.factorize(pd.Series(by), sort=True)
    if not 0 < len(groups) <= MAX_GROUPS:
        raise InputError(f"There are {len(groups):,} groups, but from 1 to {MAX_GROUPS} can be compared.")
    if absent := int(np.sum(codes < 0)):
        note("left-out", f"{counted(absent, 'subject')} without a group left out.")
    return Incidence(outcome.take(codes >= 0), codes[codes >= 0], groups.tolist(), workers)


class _Curve(NamedTuple):
    """One cause in one group, after each of the group's distinct times."""

    table: RiskTable
    events: np.ndarray
    estimate: np.ndarray
    se: np.ndarray

    @property
    def times(self) -> np.ndarray:
        return self.table.times


class Incidence:
    """`curves` and `at` have the columns cause, group, time, at_risk, events, estimate, lower, upper and se.

    `events` are those so far. The limits are symmetric on the log scale, as in R's `survfit`. `tests` has
    Gray's statistic, df and p for each cause, or no row if there is one group.

    >>> incidence(y, by=X.sex)
    <Incidence of 2 causes in 2 groups>
    """

    def __init__(self, outcome: Outcome, codes: np.ndarray, groups: list[Any], workers: Workers) -> None:
        self.causes, self.groups, self.sizes = outcome.causes, groups, np.bincount(codes).tolist()
        self.last_time = float(outcome.time.max())
        order = np.argsort(outcome.time)
        outcome, codes = outcome.take(order), codes[order]
        tables = [RiskTable.of(outcome.take(codes == code)) for code in range(len(groups))]

        def describe(cause: int) -> tuple[list[_Curve], Test | None]:
            curves = [_curve(table, cause) for table in tables]
            test = gray_test(outcome.against_rest(cause), codes) if len(groups) > 1 else None
            return curves, test

        self._curves: dict[tuple[Any, Any], _Curve] = {}
        tests: list[tuple] = []
        described = workers.map(describe, range(1, len(self.causes) + 1), "Describing the causes")
        for cause, (curves, test) in zip(self.causes, described, strict=True):
            self._curves |= {(cause, group): curve for group, curve in zip(groups, curves, strict=True)}
            tests += [(cause, *test)] if test else []
        self.tests = pd.DataFrame(tests, columns=["cause", "statistic", "df", "p"])

    @property
    def curves(self) -> pd.DataFrame:
        """Each curve at 0, at its steps (or 10,000 of them, evenly chosen) and at its end."""
        parts = []
        for key, curve in self._curves.items():
            steps = curve.times[np.diff(curve.events, prepend=0) > 0]
            steps = steps[:: len(steps) // MOST_STEPS + 1]
            parts.append(self._read(key, np.unique([0, *steps, curve.times[-1]])))
        return pd.concat(parts, ignore_index=True)

    def at(self, times: Any) -> pd.DataFrame:
        """The curves at these times. Past the end of a group's follow-up its estimate is missing.

        >>> incidence(y).at(5)[["cause", "at_risk", "events", "estimate", "lower", "upper"]].round(2)
           cause  at_risk  events  estimate  lower  upper
        0      1       56     206      0.31   0.27   0.35
        1      2       56     271      0.42   0.38   0.46
        """
        times = check_horizons(times, self.last_time)
        return pd.concat([self._read(key, times) for key in self._curves], ignore_index=True)

    def pooled(self, horizons: Any) -> pd.DataFrame:
        """Curves that may be shared, as in the command's files. Straight lines join their points, which lie
        10 events or more apart, and on the `horizons`. Only there are `at_risk` and `events` given.

        >>> curves = incidence(y).pooled([2, 5])
        >>> curves[curves.time == 5].estimate.round(2).tolist()
        [0.31, 0.42]
        """
        horizons, parts = to_ten_digits(check_horizons(horizons, self.last_time)), []
        for key, curve in self._curves.items():
            reached, end = horizons[horizons <= curve.times[-1]], shared_end(curve.table.outcome.time)
            pooling = Pooling.of(curve.times, np.diff(curve.events, prepend=0), reached, end)
            # The curve stops at its last horizon, or where too few are left at risk if that is later.
            last = max([0, *reached, *curve.times[curve.table.at_risk >= MIN_CATEGORY][-1:]])
            times = pooling.knots[: np.searchsorted(pooling.knots, last) + 1]
            estimate, variance = pooling.curve(curve.estimate, times), pooling.curve(curve.se**2, times)
            table = self._read(key, times).assign(**_with_limits(estimate, np.sqrt(variance.clip(0))))
            for name in ("at_risk", "events"):
                table[name] = counts_at_horizons(table[name], times, horizons)
            parts.append(table)
        return pd.concat(parts, ignore_index=True)

    def _read(self, key: tuple[Any, Any], times: np.ndarray) -> pd.DataFrame:
        curve, asked = self._curves[key], to_ten_digits(times)
        events, estimate, se = (read_steps(curve.times, values, asked) for values in curve[1:])
        estimate[asked > curve.times[-1]] = se[asked > curve.times[-1]] = np.nan
        columns = {"cause": key[0], "group": key[1], "time": times}
        counts = {"at_risk": curve.table.at_risk_at(asked), "events": events.astype(int)}
        return pd.DataFrame(columns | counts | _with_limits(estimate, se))

    def __repr__(self) -> str:
        return f"<Incidence of {counted(len(self.causes), 'cause')} in {counted(len(self.groups), 'group')}>"


def _with_limits(estimate: np.ndarray, se: np.ndarray) -> dict[str, np.ndarray]:
    factor = np.exp(Z95 * ratio(se, estimate))
    lower, upper = estimate / factor, np.minimum(estimate * factor, 1)
    return {"estimate": estimate, "lower": lower, "upper": upper, "se": se}


def _curve(table: RiskTable, cause: int) -> _Curve:
    own = table.against_rest(cause)
    return _Curve(table, np.cumsum(own.counts[:, EVENT]), *observed_curve(own))


class Described(NamedTuple):
    spec: IncidenceSpec
    cohort: Cohort
    result: Incidence
    notes: list[Note]


def describe_cohort(spec: IncidenceSpec) -> Described:
    with collecting() as notes:
        with gathering_errors():
            cohort, by = read_cohort(spec.cohort, spec.read, covariates=[], keep=[]), None
            if spec.by is not None:
                cohort, by = _grouped(cohort, spec.by)
            if spec.horizon:
                cohort.checked_horizons(spec.horizon)
        return Described(spec, cohort, incidence(cohort.follow_up, by, **spec.parameters), notes)


def _grouped(cohort: Cohort, column: str) -> tuple[Cohort, pd.Categorical]:
    """Each patient's group. The curve of a few would show their outcomes, so rare groups are merged."""
    by = cohort.table.labels(column)
    if len(by.categories) > MAX_GROUPS:
        raise InputError(
            f"{cohort.name}: column {quoted(column)} has {len(by.categories):,} values, but at most "
            f"{MAX_GROUPS} groups can be compared: group them first."
        )
    cohort = cohort.without(by.codes < 0, f"No group in column {quoted(column)}", tell=True)
    if len(cohort) < MIN_CATEGORY:
        raise InputError(f"{cohort.name} has under {MIN_CATEGORY} patients, too few to show by group.")
    if too_few(by.value_counts().to_numpy()).any():
        note("rare-group", f"Groups of under {MIN_CATEGORY} patients in column {quoted(column)} were merged.")
    return cohort, merge_rare(by[by.codes >= 0])
