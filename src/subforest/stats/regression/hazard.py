"""One cause's fitted hazard, with its risks and their confidence limits.

The limits need no patients. Each jump of the baseline varies as a count of events does, and falls as the
coefficients raise the mean hazard of those then at risk (Tsiatis, Annals of Statistics 1981;9:93).
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import kernel
from subforest.core.disclosure import MIN_PATIENTS
from subforest.stats.curves import read_steps
from subforest.stats.estimate import Z95, ratio
from subforest.stats.rubin import between_part

_INFINITE = 5.0  # a log hazard ratio that moves further than this on the way to the limit is infinite


class Hazard(NamedTuple):
    """`log_baseline` is ln of the cumulative hazard at the event `times`, for a subject whose terms are 0.

    If the likelihood has no maximum, it is flat at its limit in the `divergent` directions. At that limit,
    the log hazard of a subject with the terms z is z @ to_limit[:-1] + to_limit[-1] more than under `coef`.
    """

    coef: np.ndarray
    covariance: np.ndarray
    times: np.ndarray
    log_baseline: np.ndarray
    loglik: float
    events: np.ndarray = np.empty(0)  # how many there were at each time
    means: np.ndarray = np.empty(0)  # (pools, terms): among those at risk, in the pools of `pooled_ends`
    penalty: float = 0.0
    between: np.ndarray = np.empty(0)  # the part of the covariance that is owed to imputation
    imputations: int = 1
    divergent: np.ndarray = np.empty(0)  # (directions, terms)
    to_limit: np.ndarray = np.empty(0)
    variance: np.ndarray = np.empty((2, 0))  # this and `pools` are as `with_sums` explains
    pools: np.ndarray = np.empty(0)
    effective: np.ndarray = np.empty(0)  # with weights, as how many of equal weight the `events` vary
    strata: np.ndarray = np.empty(0)  # of each time, ascending, if there is a baseline for each stratum
    pool_strata: np.ndarray = np.empty(0)  # of each row of the `means`
    naive: np.ndarray = np.empty(0)  # the inverse information, where the `covariance` is a robust one

    def in_stratum(self, stratum: int) -> "Hazard":
        """The hazard with the baseline of one stratum alone."""
        if not len(self.strata):
            return self
        own, pools = (
            slice(*each.searchsorted([stratum, stratum + 1])) for each in (self.strata, self.pool_strata)
        )
        parts = {name: getattr(self, name)[own] for name in ("times", "log_baseline", "events", "effective")}
        none = np.empty(0)
        return self._replace(**parts, means=self.means[pools], strata=none, pool_strata=none).with_sums()

    def with_sums(self) -> "Hazard":
        """The hazard with what the intervals need of its `events`, which a pooled baseline does not hold.

        Take the baseline as scaled to end at 1. `variance` has a row of its values, and a row of its variance
        at those if the coefficients were known. `pools` is its value at the end of each pool of the `means`.
        """
        if not len(self.events) or len(self.strata):
            return self
        curve = np.exp(self.log_baseline - self.log_baseline[-1])
        variance = np.cumsum(
            np.diff(curve, prepend=0.0) ** 2 / (self.effective if len(self.effective) else self.events)
        )
        return self._replace(variance=np.array([curve, variance]), pools=curve[pooled_ends(self.events)])

    def reparametrised(self, to_old: np.ndarray, to_new: np.ndarray) -> "Hazard":
        """The same hazard in other terms.

        The matrices convert one kind of terms to the other: old = [new, 1] @ to_old, and new = [old, 1] @
        to_new. A matrix without the last row has no constant.
        """
        size = len(to_new.T)
        weights, shift = to_old[:size], to_old[size:].sum(axis=0)
        changed = {
            "coef": weights @ self.coef,
            "covariance": weights @ self.covariance @ weights.T,
            "log_baseline": self.log_baseline + shift @ self.coef,
        }
        if self.means.ndim == 2:
            changed["means"] = self.means @ to_new[: len(self.coef)] + to_new[len(self.coef) :].sum(axis=0)
        for name in "between", "naive":
            if getattr(self, name).size:
                changed[name] = weights @ getattr(self, name) @ weights.T
        if len(self.divergent):
            changed["divergent"] = self.divergent @ weights.T
            changed["to_limit"] = np.append(weights @ self.to_limit[:-1], self.to_limit @ [*shift, 1])
        return self._replace(**changed)

    @classmethod
    def pooled(cls, fits: Sequence["Hazard"]) -> "Hazard":
        """From imputed data sets: the coefficients by Rubin's rules, and the mean of the rest."""
        if len(fits) == 1:
            return fits[0].with_sums()
        names = ("coef", "covariance", "log_baseline", "loglik", "means", "naive")
        mean = {name: np.mean([getattr(fit, name) for fit in fits], axis=0) for name in names}
        centred = np.array([fit.coef for fit in fits]) - mean["coef"]
        between = between_part(centred.T @ centred, len(fits))
        mean["covariance"] += between
        most_divergent = max(fits, key=lambda fit: len(fit.divergent))
        return most_divergent._replace(**mean, between=between, imputations=len(fits)).with_sums()

    def unbounded(self, contrasts: np.ndarray) -> np.ndarray:
        """For each contrast of the coefficients: 0 if it has a finite estimate, else inf, -inf or NaN."""
        if not len(self.divergent):
            return np.zeros(len(contrasts))
        along, most = np.abs(contrasts @ self.divergent.T), np.abs(contrasts) @ np.abs(self.divergent.T)
        moved = contrasts @ self.to_limit[:-1]
        limit = np.where(np.abs(moved) > _INFINITE, np.copysign(np.inf, moved), np.nan)
        return np.where(along.sum(axis=1) > 1e-3 * most.sum(axis=1), limit, 0)

    def limit_sign(self, matrix: np.ndarray) -> np.ndarray:
        """For each subject: -1 if their hazard is 0 at the likelihood's limit, 1 if infinite, and else 0."""
        if not len(self.divergent):
            return np.zeros(len(matrix))
        moved = matrix @ self.to_limit[:-1] + self.to_limit[-1]
        return np.sign(moved) * (np.abs(moved) > _INFINITE)

    def cumulative(self, terms: np.ndarray) -> np.ndarray:
        """The cumulative hazard at the `times`, of one subject with these terms."""
        return np.exp(self.log_baseline + terms @ self.coef)

    def log_cumulative(self, matrix: np.ndarray, times: Any) -> np.ndarray:
        """The logarithm of the cumulative hazard: (subjects, times). Subjects may have their own times."""
        return (matrix @ self.coef)[:, None] + read_steps(self.times, self.log_baseline, times, -np.inf)

    def running_sums(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sums over the jumps up to these times, in the baseline scaled to end at 1: of the jumps, of their
        variances if the coefficients were known, and of each jump times the mean terms of those at risk."""
        curve, variance = self.curve_and_variance(times)
        return curve, variance, self.by_pool(curve) @ self.means

    def curve_and_variance(self, times: Any) -> tuple[np.ndarray, np.ndarray]:
        """The first two of the `running_sums`."""
        passed = np.searchsorted(self.times, times, side="right")
        curve = np.exp(np.where(passed, self.log_baseline[passed - 1] - self.log_baseline[-1], -np.inf))
        # A pooled curve can stand for a fraction of an event, and then varies no more than one event does.
        return curve, np.minimum(np.interp(curve, self.variance[0], self.variance[1], left=0), curve**2)

    def by_pool(self, curve: np.ndarray) -> np.ndarray:
        """How much of each value of the scaled baseline comes from each pool: (..., pools)."""
        ends = np.append(0.0, self.pools)
        return (curve[..., None] - ends[:-1]).clip(0, np.diff(ends))

    def risk_limits(self, matrix: np.ndarray, times: np.ndarray) -> np.ndarray:
        """95% limits (subjects, times, 2) of the risk 1 - exp(-H), as R's `survfit` with "log-log"."""
        curve, baseline_variance, weighted_terms = self.running_sums(times)
        means = ratio(weighted_terms, curve[:, None])
        ours, theirs = matrix - means[-1], means - means[-1]  # centred, so that no digits cancel
        product = ours @ self.covariance
        variance = np.vecdot(product, ours)[:, None] - 2 * product @ theirs.T
        variance += np.vecdot(theirs @ self.covariance, theirs) + ratio(baseline_variance, curve**2)
        margin = np.minimum(Z95 * np.sqrt(variance.clip(0)), 30)
        return risk_of(self.log_cumulative(matrix, times)[..., None] + margin[..., None] * [-1, 1])


def pooled_ends(events: np.ndarray, strata: np.ndarray | None = None) -> np.ndarray:
    """The last event time in each of up to 32 pools of enough events, in each stratum. Means at single times
    would give patients away: the difference of two is the patient who left in between."""
    firsts = np.arange(min(len(events), 1)) if strata is None else np.flatnonzero(np.diff(strata, prepend=-1))
    is_end = np.zeros(len(events), bool)
    _mark_ends(np.array(events, np.float64), np.append(firsts, len(events)), is_end)
    return np.flatnonzero(is_end)


@kernel
def _mark_ends(events: np.ndarray, firsts: np.ndarray, is_end: np.ndarray) -> None:
    for stratum in range(len(firsts) - 1):
        left, pooled = events[firsts[stratum] : firsts[stratum + 1]].sum(), 0.0
        size = max(left / 32, MIN_PATIENTS)
        for t in range(firsts[stratum], firsts[stratum + 1]):
            left, pooled = left - events[t], pooled + events[t]
            if pooled >= size and left >= size:
                is_end[t], pooled = True, 0.0
        is_end[firsts[stratum + 1] - 1] = True


def risk_of(log_hazard: np.ndarray) -> np.ndarray:
    """The risk 1 - exp(-H), from ln(H)."""
    return -np.expm1(-np.exp(np.minimum(log_hazard, 50.0)))


def cloglog_limits(risk: np.ndarray, error: np.ndarray) -> np.ndarray:
    """95% limits (..., 2) from a risk's standard error, on the scale of ln(H) as `Hazard.risk_limits` has."""
    hazard = -np.log1p(-risk.clip(0, 1 - 1e-15))
    margin = np.minimum(Z95 * ratio(error, hazard * np.exp(-hazard)), 30)
    lower, upper = (-np.expm1(-hazard * np.exp(side * margin)) for side in (-1, 1))
    return np.stack([np.minimum(lower, risk), np.maximum(upper, risk)], axis=-1)


def capped(risks: np.ndarray) -> np.ndarray:
    """Risks (subjects, times, causes) that sum to at most 1, without the last time, which must be the latest.

    A competing risk stops at its share of what the risk of interest leaves by then, so it never falls.
    """
    left, competing = 1 - risks[:, -1:, :1], risks[:, -1:, 1:]
    most = left * ratio(competing, competing.sum(axis=2, keepdims=True))
    np.minimum(risks[..., 1:], most, out=risks[..., 1:])
    return risks[:, :-1]
