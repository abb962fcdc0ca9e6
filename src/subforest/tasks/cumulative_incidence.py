"""The cumulative incidence of each cause, by group, as the library gives it."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subforest.core.censoring_option import check_censoring
from subforest.core.cohort_design import joined, original_rows
from subforest.core.disclosure import (
    MIN_CATEGORY,
    Pooling,
    counts_at_horizons,
    shared_end,
)
from subforest.core.errors import InputError
from subforest.core.inputs import as_pandas, check_aligned
from subforest.core.limits import MAX_GROUPS
from subforest.core.notes import note
from subforest.core.outcome import EVENT, Outcome, check_horizons, to_ten_digits
from subforest.core.outcome_frames import as_outcome
from subforest.core.phrases import counted, listing, option, quoted
from subforest.core.threads import Workers
from subforest.models.base.conditional import is_early
from subforest.stats.censoring_choice import Covariates
from subforest.stats.censoring_groups import censoring_groups
from subforest.stats.curves import read_steps
from subforest.stats.doubly_robust_curves import doubly_robust_curves
from subforest.stats.estimate import Z95, ratio
from subforest.stats.gray import Test, gray_test
from subforest.stats.observed_risk import observed_curve
from subforest.stats.risk_table import RiskTable, first_supported_time
from subforest.stats.robust_gray import robust_test

MOST_STEPS = 10_000  # of a curve in `Incidence.curves`
GRAYS, ROBUST, DOUBLY_ROBUST = "Gray's test", "Robust score test", "Doubly robust test"


def incidence(
    y: Any,
    by: Any = None,
    n_jobs: int | None = None,
    verbose: bool = True,
    *,
    given: float | None = None,
    covariates: Any = None,
    censoring: str = "auto",
) -> "Incidence":
    """Aalen-Johansen's estimate for each cause and group, with 95% limits, and a test of their difference.

    y is as for a model, with any entry, weights and clusters. `by` gives each row's group; those without one
    are left out. The curves are for those who are free of events at the time `given`, by default the first
    at which enough are at risk. With `verbose`, work that takes more than a few seconds shows its progress.

    If censoring is found to depend on any `covariates`, the curves are doubly robust estimates. In place of
    "auto", `censoring` may settle that as "independent" or "covariates".

    >>> from subforest.examples.small import small_cohort
    >>> X, y = small_cohort()
    >>> incidence(y, by=X.sex).tests.round(2)
       cause  statistic  df     p
    0      1      11.38   1  0.00
    1      2       0.66   1  0.42
    """
    check_aligned({"y": y, "by": by, "covariates": covariates})
    outcome, workers = as_outcome(y), Workers(n_jobs, verbose)
    (codes, groups), known = _group_codes(by, len(outcome)), Covariates.of(covariates, len(outcome))
    rows = np.flatnonzero(codes >= 0)
    outcome, first = _rejoined(outcome.take(rows), codes[rows])
    rows = rows[first]
    start, supported = _start(outcome, codes[rows], groups, given)
    if supported:
        later = outcome.time > supported
        outcome, rows = outcome.take(later), rows[later]
        entry = np.where(outcome.entries > supported, outcome.entries, 0)  # the others are there at the start
        outcome = outcome.entering_at(entry)
    of_censoring = _covariates_of_censoring(
        outcome, codes[rows], known.take(rows), check_censoring(censoring)
    )
    return Incidence(outcome, codes[rows], groups, start, of_censoring, workers)


def _group_codes(by: Any, size: int) -> tuple[np.ndarray, list[Any]]:
    """Each row's place among the groups, or -1, and the groups."""
    if by is None:
        return np.zeros(size, np.intp), ["all"]
    if np.shape(by := as_pandas(by)) != (size,):
        raise InputError(f"by needs a group for each of {size:,} subjects, not the shape {np.shape(by)}.")
    codes, groups = pd.factorize(pd.Series(by), sort=True)
    if not 0 < len(groups) <= MAX_GROUPS:
        raise InputError(f"There are {len(groups):,} groups, but from 1 to {MAX_GROUPS} can be compared.")
    if absent := int(np.sum(codes < 0)):
        note("left-out", f"{counted(absent, 'subject')} without a group left out.")
    return codes, groups.tolist()


def _rejoined(outcome: Outcome, codes: np.ndarray) -> tuple[Outcome, np.ndarray]:
    """Undo the cutting and the repeating of rows, unless a patient's rows differ in what matters here.

    Returns the outcome, and the old rows with which its rows begin.
    """
    if outcome.cluster is None:
        return outcome, np.arange(len(outcome))
    whole, rows, holder = joined(outcome)
    if all(np.array_equal(values[rows][holder], values) for values in (codes, outcome.weights)):
        outcome = whole
    else:
        rows = np.arange(len(outcome))
    original = original_rows(outcome)
    if outcome.patient is not None and all(
        np.array_equal(values[original], values) for values in (codes[rows], outcome.entries, outcome.status)
    ):
        kept = np.unique(original)
        weight, rows = np.bincount(original, outcome.weights)[kept], rows[kept]
        outcome = replace(outcome.take(kept), weight=None if np.allclose(weight / weight[0], 1) else weight)
    if outcome.n_clusters == len(outcome):
        outcome = replace(outcome, cluster=None, patient=None)
    return outcome, rows


def _covariates_of_censoring(
    outcome: Outcome, codes: np.ndarray, known: Covariates, censoring: str
) -> Covariates | None:
    """The covariates, if the curves must allow for censoring that depends on them within a group."""
    if censoring == "covariates" and not known.names:
        raise InputError(f"Name those on which censoring may depend, with {option('covariates')}.")
    if censoring == "independent" or not known.names:
        return None
    found: list[int] = []
    for rows in (np.flatnonzero(codes == code) for code in range(codes.max() + 1)):
        found += censoring_groups(RiskTable.of(outcome.take(rows)), known.x[rows], np.inf).columns
    names = listing(known.names[column] for column in dict.fromkeys(found))
    if not found and censoring == "auto":
        note("censoring", f"Censoring was not found to depend on {listing(known.names)}.")
        return None
    reason = f"Censoring depends on {names}" if found else "Censoring may depend on the covariates"
    if outcome.entry is not None:
        raise InputError(
            f"{reason}, which curves with delayed entry cannot allow for: draw them for groups within which "
            f"it does not, with {option('by')}, or to ignore it, say {option('censoring', 'independent')}."
        )
    note(
        "censoring", f"{reason}, so the curves are doubly robust estimates, not Aalen-Johansen's.", "caution"
    )
    return known


def _start(outcome: Outcome, codes: np.ndarray, groups: list[Any], given: Any) -> tuple[float, float]:
    """The time from which the curves run, and that from which events count, which may be slightly later."""
    if given is None and outcome.entry is None:
        return 0.0, 0.0
    parts = [outcome.take(codes == code) for code in range(len(groups))]
    firsts, lasts = [first_supported_time(part) for part in parts], [part.time.max() for part in parts]
    first, late, short = max(firsts), groups[np.argmax(firsts)], groups[np.argmin(lasts)]
    among = f" in the group {quoted(late)}" if min(firsts) < first else ""
    start = first if given is None else to_ten_digits(given, "given")
    if np.ndim(start) or not start >= 0:
        raise InputError(f"{option('given')} must be one time, which is 0 or more.")
    if is_early(start, first, min(lasts)):
        raise InputError(
            f"Too few are at risk{among} before time {first:g} for a curve to start: say "
            f"{option('given', first)} or later."
        )
    if max(start, first) >= min(lasts):
        whom = f" in the group {quoted(short)}" if len(groups) > 1 else ""
        raise InputError(
            f"The curves would start at {max(start, first):g}, but nobody{whom} is followed longer."
        )
    if given is None and first:
        text = f"The curves are for those who are free of events at time {first:g}: before that, too few"
        note("from-first-time", f"{text} are at risk{among}. {option('given')} chooses a later time.")
    return float(start), float(max(start, first))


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

    `events` are those so far. The limits are symmetric on the log scale, as in R's `survfit`. The
    curves run from `start`. `tests` has a statistic, df and p for each cause, or no row if there is one
    group. `test` names it: Gray's; with delayed entry, weights or clusters, a robust score test; or, if
    the curves are `doubly_robust`, a test that is so too.

    >>> incidence(y, by=X.sex)
    <Incidence of 2 causes in 2 groups>
    """

    def __init__(
        self,
        outcome: Outcome,
        codes: np.ndarray,
        groups: list[Any],
        start: float,
        covariates: Covariates | None,
        workers: Workers,
    ) -> None:
        self.causes, self.groups, self.design = outcome.causes, groups, outcome.design
        self.start, self.last_time = start, float(outcome.time.max())
        self.doubly_robust = covariates is not None
        self.test = DOUBLY_ROBUST if self.doubly_robust else ROBUST if outcome.design else GRAYS
        compare = robust_test if outcome.design else gray_test
        order = np.argsort(outcome.time)
        outcome, codes = outcome.take(order), codes[order]
        tables = [RiskTable.of(outcome.take(codes == code)) for code in range(len(groups))]
        self.sizes = [table.outcome.n_patients for table in tables]

        def describe(cause: int) -> tuple[list[_Curve], Test | None]:
            own = [table.against_rest(cause) for table in tables]
            if covariates is None:
                risks = list(map(observed_curve, own))
                test = compare(outcome.against_rest(cause), codes) if len(groups) > 1 else None
            else:
                risks, test = doubly_robust_curves(outcome.against_rest(cause), codes, covariates.take(order))
            events = [np.cumsum(table.heads.counts[:, EVENT]) for table in own]
            return [
                _Curve(table, so_far, *risk)
                for table, so_far, risk in zip(tables, events, risks, strict=True)
            ], test

        self._curves: dict[tuple[Any, Any], _Curve] = {}
        tests: list[tuple] = []
        described = workers.map(describe, range(1, len(self.causes) + 1), "Describing the causes")
        for cause, (curves, test) in zip(self.causes, described, strict=True):
            self._curves |= {(cause, group): curve for group, curve in zip(groups, curves, strict=True)}
            tests += [(cause, *test)] if test else []
        self.tests = pd.DataFrame(tests, columns=["cause", "statistic", "df", "p"])

    @property
    def curves(self) -> pd.DataFrame:
        """Each curve at the start, at its steps (or 10,000 of them, evenly chosen) and at its end."""
        parts = []
        for key, curve in self._curves.items():
            steps = curve.times[np.diff(curve.events, prepend=0) > 0]
            steps = steps[:: len(steps) // MOST_STEPS + 1]
            parts.append(self._read(key, np.unique([self.start, *steps, curve.times[-1]])))
        return pd.concat(parts, ignore_index=True)

    def at(self, times: Any) -> pd.DataFrame:
        """The curves at these times. Past the end of a group's follow-up its estimate is missing.

        >>> incidence(y).at(5)[["cause", "at_risk", "events", "estimate", "lower", "upper"]].round(2)
           cause  at_risk  events  estimate  lower  upper
        0      1       56     206      0.31   0.27   0.35
        1      2       56     271      0.42   0.38   0.46
        """
        times = self._checked(times)
        return pd.concat([self._read(key, times) for key in self._curves], ignore_index=True)

    def pooled(self, horizons: Any) -> pd.DataFrame:
        """Curves that may be shared, as in the command's files. Straight lines join their points, which lie
        10 events or more apart, and on the `horizons`. Only there are `at_risk` and `events` given.

        >>> curves = incidence(y).pooled([2, 5])
        >>> curves[curves.time == 5].estimate.round(2).tolist()
        [0.31, 0.42]
        """
        horizons, parts = to_ten_digits(self._checked(horizons)), []
        for key, curve in self._curves.items():
            heads, reached = curve.table.heads, [self.start, *horizons[horizons <= curve.times[-1]]]
            events = np.diff(curve.events, prepend=0)
            pooling = Pooling.of(curve.times, events, reached, shared_end(heads.outcome.time))
            # The curve stops at its last horizon, or where too few are left at risk if that is later.
            last = max([*reached, *curve.times[heads.at_risk >= MIN_CATEGORY][-1:]])
            times = pooling.knots[: np.searchsorted(pooling.knots, last) + 1]
            times = times[times >= self.start]
            estimate, variance = pooling.curve(curve.estimate, times), pooling.curve(curve.se**2, times)
            table = self._read(key, times).assign(**_with_limits(estimate, np.sqrt(variance.clip(0))))
            for name in ("at_risk", "events"):
                table[name] = counts_at_horizons(table[name], times, [self.start, *horizons])
            parts.append(table)
        return pd.concat(parts, ignore_index=True)

    def _checked(self, times: Any) -> np.ndarray:
        times = check_horizons(times, self.last_time)
        if to_ten_digits(times.min()) < self.start:
            raise InputError(f"The horizon {times.min():.10g} is before the curves start, at {self.start:g}.")
        return times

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
