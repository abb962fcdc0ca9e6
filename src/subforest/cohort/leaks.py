"""Columns that know the outcome better than any baseline covariate could."""

import numpy as np
import pandas as pd

from subforest.cohort.screening_sample import FEW_VALUES, Sample, correlation

BEYOND_CHANCE = 20  # a pattern that chance gives once in exp(20) columns
MAX_PAIRED = 300  # numeric columns whose differences are compared with time


def outcome_leaks(sample: Sample) -> dict[str, str]:
    """The columns that give the outcome away, each with the reason.

    Subjects with each kind of event are compared with the censored, or with each other if nobody is.
    """
    time, status = sample.outcome.time, sample.outcome.status
    reasons = np.full(len(sample.names), "", dtype=object)
    for a, b in [(1, 0), (2, 0)] if np.any(status == 0) else [(1, 2)]:
        telling, after = separating_columns(sample, status == a, status == b)
        reasons[telling] = "its values tell how follow-up ended"
        reasons[after] = "it is recorded only after an event"
    for cases in status == 1, status == 2, status > 0:
        reasons[_bands_of_time(sample, cases) & (reasons == "")] = "it tells by when the event came"
    numeric = np.flatnonzero(~sample.is_label)
    for code in (1, 2):
        cases = status == code
        matrix, times = sample.matrix[cases][:, numeric], time[cases]
        count, rho = _spearman(matrix[:200], times[:200])  # a first look, since ranking is slow
        likely = np.flatnonzero((count < 30) | (rho > 0.8))
        count, rho = _spearman(matrix[:, likely], times)
        reasons[numeric[likely[(count >= 15) & (rho > 0.97)]]] = "it follows the time of the event"
    paired = np.flatnonzero(~sample.is_label & (reasons == "") & (sample.distinct > 5))[:MAX_PAIRED]
    for later, earlier in _pairs_spanning_time(sample.matrix[status > 0][:, paired], time[status > 0]):
        reasons[paired[later]] = f"it is {sample.names[paired[earlier]]!r} plus the time of the event"
    return {name: reason for name, reason in zip(sample.names, reasons, strict=True) if reason}


def doubtful_columns(sample: Sample) -> dict[str, str]:
    """Columns that seem to have been filled in during follow-up, though a very strong predictor might too.

    Each has a clause that says why.
    """
    found, ended = {}, sample.outcome.status > 0
    empty, censored = np.isnan(sample.matrix), ~ended
    for j in np.flatnonzero(_absent_from(censored, empty, ended)):
        found[sample.names[j]] = "is empty only in patients who had an event"
    for j in np.flatnonzero(_absent_from(ended, empty, censored)):
        found[sample.names[j]] = "is empty only in patients who had no event"
    # Such as an age at dialysis that is 0, or a kind of dialysis that is 'none', in all without it.
    usual = np.fmin.reduce(sample.matrix[censored], initial=np.inf)
    for j in np.flatnonzero(_absent_from(censored, ~empty & (sample.matrix != usual), ended)):
        found[sample.names[j]] = "has a value that only patients with an event have"
    # A measurement at one year is empty in everyone whose follow-up ended before then.
    by_time = empty[ended][np.argsort(sample.outcome.time[ended])]
    leading = np.logical_and.accumulate(by_time).sum(axis=0)
    share_empty = (by_time.sum(axis=0) + 1) / (len(by_time) + 1)
    for j in np.flatnonzero(leading * np.log(share_empty) < -BEYOND_CHANCE):
        found[sample.names[j]] = "is empty in all who had an early event"
    return found


def separating_columns(
    sample: Sample, cases: np.ndarray, others: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Marks the columns whose values tell these two groups apart, and those recorded in the cases alone."""
    if min(cases.sum(), others.sum()) < 8 or cases.sum() + others.sum() < 30:
        return np.zeros(len(sample.names), bool), np.zeros(len(sample.names), bool)
    a, b = sample.by_level(cases), sample.by_level(others)
    return _tells_apart(a, b), _recorded_after(sample.levels[cases] > 0, sample.levels[others] > 0)


def agrees_with_name(sample: Sample, name: str) -> bool:
    """Whether the values agree with a name that suggests the outcome.

    A category, or having a value at all, then goes with the status; an age or a year grows with follow-up.
    """
    at = sample.names.index(name)
    values, few = sample.matrix[:, at], sample.is_label[at] or sample.distinct[at] <= 10
    levels = sample.levels[:, at] if few else np.isnan(values).astype(int)
    counts = np.bincount(3 * levels + sample.outcome.status, minlength=3 * (FEW_VALUES + 1)).reshape(-1, 3)
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    chi_square, freedom = np.sum((counts - expected) ** 2 / expected), np.prod(np.array(counts.shape) - 1)
    if freedom and chi_square > freedom + 4 * np.sqrt(2 * freedom):
        return True
    r, z = correlation(values, sample.outcome.time)
    return not sample.is_label[at] and r > 0.2 and z > 2.5


def _absent_from(others: np.ndarray, marks: np.ndarray, some: np.ndarray) -> np.ndarray:
    """Whether none of the `others` is marked, though at the rate of `some` many would be."""
    count = marks[some].sum(axis=0)
    expected = count * others.sum() / max(some.sum() + others.sum(), 1)
    return ~marks[others].any(axis=0) & (expected >= BEYOND_CHANCE)


def _bands_of_time(sample: Sample, cases: np.ndarray) -> np.ndarray:
    """Marks the columns whose few values cut these subjects' times into bands that do not overlap.

    The sum of squares between groups of the times' ranks is then at its greatest, (n^3 - sum n_k^3) / 12.
    """
    rank, n = pd.Series(sample.outcome.time[cases]).rank().to_numpy(), int(cases.sum())
    counts, sums = sample.by_level(cases), sample.by_level(cases, rank - (n + 1) / 2)
    between = np.sum(sums**2 / np.maximum(counts, 1), axis=1)
    enough = (counts[:, 0] < 0.05 * n) & (np.sum(counts[:, 1:] >= 10, axis=1) >= 2)
    return enough & (between > 0.98 * (n**3 - np.sum(counts**3, axis=1)) / 12)


def _tells_apart(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Whether over 90% of each group have a value that is 20 times as common in it as in the other.

    `a` and `b` are the groups' counts by level. A subject's own row is not counted, or any column of many
    values would pass.
    """

    def share(own: np.ndarray, other: np.ndarray) -> np.ndarray:
        n_own, n_other = own[:1].sum(), other[:1].sum()
        return np.sum(own * ((own - 1) * n_other > 20 * other * n_own), axis=1) / max(n_own, 1)

    # Rare causes of death may each occur once, but then no censored subject shares them.
    exclusive = np.all((a == 0) | (b == 0), axis=1) & (np.count_nonzero(b, axis=1) == 1)
    return exclusive | ((share(a, b) > 0.9) & (share(b, a) > 0.9))


def _recorded_after(cases: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether a value is there for many cases and next to no others, where chance would give them many."""
    in_cases, in_others = cases.mean(axis=0), others.mean(axis=0)
    enough = in_cases * min(len(cases), len(others)) >= 8
    return enough & (in_cases >= 0.2) & (in_others <= 0.01 * in_cases)


def _spearman(matrix: np.ndarray, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each column, how many have a value, and the size of their rank correlation with time."""
    present = ~np.isnan(matrix)
    n = present.sum(axis=0)
    x = pd.DataFrame(matrix).rank().to_numpy()
    t = pd.Series(time).rank().to_numpy()[:, None] * present
    x, t = np.nan_to_num(x - (n + 1) / 2), (t - t.sum(axis=0) / np.maximum(n, 1)) * present
    spread = np.sqrt(np.sum(x * x, axis=0) * np.sum(t * t, axis=0))
    return n, np.abs(np.sum(x * t, axis=0)) / np.maximum(spread, 1)


def _pairs_spanning_time(matrix: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Pairs of columns whose difference follows time far better than either, as ages at exit and entry."""
    if len(time) < 30:
        return np.empty((0, 2), int)
    has = (~np.isnan(matrix)).astype(float)
    x = np.nan_to_num(matrix - np.nansum(matrix, axis=0) / np.maximum(has.sum(axis=0), 1))
    t = (time - time.mean())[:, None] * has
    # Sums over the subjects who have both columns of a pair.
    n = has.T @ has
    sum_x, sum_xx, sum_xt, sum_t, sum_tt = (each.T @ has for each in (x, x * x, x * t, t, t * t))
    with np.errstate(all="ignore"):
        tt, xt, xx = sum_tt - sum_t**2 / n, sum_xt - sum_x * sum_t / n, sum_xx - sum_x**2 / n
        spread = xx + xx.T - 2 * (x.T @ x - sum_x * sum_x.T / n)
        together, alone = (xt - xt.T) / np.sqrt(spread * tt), xt**2 / (xx * tt)
        gain = (1 - together**2) / (1 - np.maximum(alone, alone.T))
    return np.argwhere((n >= 30) & (spread > 1e-9 * xx) & (together > 0.85) & (gain < 0.35))
