"""Proportional hazards regression for the subdistribution hazard (Fine and Gray, JASA 1999;94:496).

At an event time t, subject j has the weight v_j(t) = 1 if T_j >= t, H(t-) / H(T_j-) after a competing event
at T_j < t, and 0 otherwise; H is the Kaplan-Meier curve of censoring in which tied events stay at risk, as in
R's cmprsk. Without competing events this is Cox regression. Because the weight is a product of a function of
t and one of j, every sum over a risk set is a running sum, and an iteration takes O(n p^2).
"""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import kernel
from subforest.core.limits import MIN_PATIENTS
from subforest.stats.curves import tabulate
from subforest.stats.followup import add_censoring_term, at_risk

_BLOCK = 2**15
_MAX_ITERATIONS = 40
_TOLERANCE = 1e-9  # on a step in the coefficients of the standardised covariates


class NoMaximum(ArithmeticError):
    """The likelihood has no finite maximum. `columns` are the covariates that seem to be the cause."""

    def __init__(self, columns: np.ndarray) -> None:
        super().__init__(columns)
        self.columns = columns


class Regression(NamedTuple):
    """`influence` (p, n) gives the robust covariance; `log_baseline` is ln of the cumulative hazard at the
    event `times` of a subject whose covariates are all 0, and `events` counts the events at them. `means`
    (pools, p) holds the covariates' weighted means among those at risk, pooled as `pooled_ends` says."""

    coef: np.ndarray
    model_covariance: np.ndarray
    influence: np.ndarray
    loglik: float
    times: np.ndarray
    log_baseline: np.ndarray
    events: np.ndarray
    means: np.ndarray


class _State(NamedTuple):
    """The likelihood at one value of the coefficients. `hazard` and `means` have an element for each term."""

    loglik: float
    score: np.ndarray
    information: np.ndarray
    relative: np.ndarray
    expected: np.ndarray
    hazard: np.ndarray
    means: np.ndarray


def fit_hazards(
    X: np.ndarray,
    time: np.ndarray,
    status: np.ndarray,
    efron: bool = False,
    penalty: Any = 0.0,
    robust: bool = True,
) -> Regression:
    """Newton's method with step halving. X is (n, p); there must be an event.

    Ties are Breslow's, or with `efron` Efron's, which is meant for data without competing events.
    `penalty` / 2 x the sum of the squared standardised coefficients is taken from the log likelihood.
    It may differ by covariate. Without `robust`, there is no influence.
    """
    Z, centre, scale = _standardised(X)
    likelihood = _Likelihood(Z, time, status, efron, penalty)
    coef, state = _maximise(likelihood)
    inverse = np.linalg.inv(state.information) / scale[:, None]
    jumps, drift = likelihood.by_time(state.hazard), likelihood.by_time(state.hazard * state.means)
    pools = np.append(0, pooled_ends(likelihood.tied)[:-1] + 1)
    return Regression(
        coef=coef / scale,
        model_covariance=inverse / scale,
        influence=inverse @ likelihood.residuals(state) if robust else np.empty((len(coef), 0)),
        loglik=state.loglik,
        times=likelihood.times[likelihood.event_rows],
        log_baseline=np.log(np.cumsum(jumps)) - (coef / scale) @ centre,
        events=likelihood.tied,
        means=(np.add.reduceat(drift, pools, axis=1) / np.add.reduceat(jumps, pools)).T * scale + centre,
    )


def derivatives(
    X: np.ndarray, time: np.ndarray, status: np.ndarray, coef: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The score and the information of Cox's likelihood, with Efron's ties, at these coefficients."""
    Z, _, scale = _standardised(X)
    state = _Likelihood(Z, time, status, True, 0.0).at(coef * scale)
    return state.score * scale, state.information * np.outer(scale, scale)


def _standardised(X: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(p, n), with each covariate's centre and scale."""
    Z = np.array(X.T, np.float64, order="C")
    varies = Z.max(axis=1) > Z.min(axis=1)
    centre = np.where(varies, Z.mean(axis=1), Z[:, 0])
    Z -= centre[:, None]
    scale = np.where(varies, np.sqrt(np.vecdot(Z, Z) / len(X)), 1.0)
    Z /= scale[:, None]
    return Z, centre, scale


def pooled_ends(events: np.ndarray) -> np.ndarray:
    """The last event time in each of up to 32 pools of enough events. Means at single times would give
    patients away: the difference of two is the patient who left in between."""
    reached = np.cumsum(events)
    size, ends = max(reached[-1] / 32, MIN_PATIENTS), []
    end = np.searchsorted(reached, size)
    while end < len(events) and reached[-1] - reached[end] >= size:
        ends.append(end)
        end = np.searchsorted(reached, reached[end] + size)
    return np.array([*ends, len(events) - 1])


def _maximise(likelihood: "_Likelihood") -> tuple[np.ndarray, _State]:
    coef = np.zeros(len(likelihood.Z))
    state = likelihood.at(coef)
    for _ in range(_MAX_ITERATIONS):
        curvature, directions = np.linalg.eigh(state.information)
        if curvature[0] < 1e-10 * len(likelihood.events):
            break
        step = directions @ (state.score @ directions / curvature)
        if np.abs(step).max() < _TOLERANCE:
            return coef, state
        floor = state.loglik - 1e-11 * (1 + abs(state.loglik))
        with np.errstate(all="ignore"):
            while not (trial := likelihood.at(coef + step)).loglik >= floor or np.isinf(trial.loglik):
                step /= 2
        coef, state = coef + step, trial
        if not np.isfinite(state.information).all():
            break
    flattest = np.abs(directions[:, 0])
    raise NoMaximum(np.flatnonzero(flattest > 0.1 * flattest.max()))


class _Likelihood:
    """The log partial likelihood of the covariates Z (p, n): a term for each event time, or, with Efron's
    ties, for each event.

    `passed` counts the event times up to and including each subject's own time. `stay` is 1 / H(T-) for a
    subject with a competing event and 0 for others, and `uncensored` is H(t-) at each event time.
    """

    def __init__(
        self, Z: np.ndarray, time: np.ndarray, status: np.ndarray, efron: bool, penalty: Any
    ) -> None:
        self.Z, self.status, self.penalty, self.ones = Z, status, penalty, np.ones((1, len(time)))
        self.times, self.counts, self.row = tabulate(time, status)
        self.event_rows, self.events = np.flatnonzero(self.counts[:, 1]), np.flatnonzero(status == 1)
        self.passed = np.cumsum(self.counts[:, 1] > 0)[self.row]
        uncensored = np.ones(len(self.times))
        np.cumprod(1 - self.counts[:-1, 0] / at_risk(self.counts)[:-1], out=uncensored[1:])
        self.uncensored, self.stay = uncensored[self.event_rows], (status == 2) / uncensored[self.row]
        self.event_sums, self.tied = np.dot(Z, status == 1), self.counts[self.event_rows, 1]
        self.efron = efron and self.tied.max() > 1
        if self.efron:
            self.events = self.events[np.argsort(self.passed[self.events])]
            self.term_time = self.passed[self.events] - 1
            self.starts = (np.cumsum(self.tied) - self.tied).astype(np.intp)
            self.gone = (np.arange(len(self.events)) - self.starts[self.term_time]) / self.tied[
                self.term_time
            ]
        self.term_events = np.ones(len(self.events)) if self.efron else self.tied

    def at(self, coef: np.ndarray) -> _State:
        relative = np.exp(np.dot(coef, self.Z))
        total = self._over_subjects(self.ones, relative)[0]
        means, hazard = self._over_subjects(self.Z, relative) / total, self.term_events / total
        expected = self._over_terms(hazard[None], relative)[0]
        information = _weighted_squares(self.Z, expected) - _weighted_squares(means, self.term_events)
        information.flat[:: len(coef) + 1] += self.penalty
        return _State(
            loglik=float(
                coef @ (self.event_sums - self.penalty / 2 * coef) - self.term_events @ np.log(total)
            ),
            score=self.event_sums - means @ self.term_events - self.penalty * coef,
            information=information,
            relative=relative,
            expected=expected,
            hazard=hazard,
            means=means,
        )

    def residuals(self, state: _State) -> np.ndarray:
        """Each subject's part in the score, (p, n), including that through the censoring curve."""
        drift, surprise = state.hazard * state.means, (self.status == 1) - state.expected
        parts = self._over_terms(drift, state.relative)
        event_means = self.by_time(state.means * self.term_events) / self.tied
        parts[:, self.events] -= event_means.take(self.passed[self.events] - 1, axis=1)
        # At a censoring time u, those with a competing event before u meet the event times from u on.
        competing = np.flatnonzero(self.status == 2)
        competing = competing[np.argsort(self.row[competing])]
        staying = state.relative[competing] * self.stay[competing]
        others, eventful = self.counts[:, 2].astype(np.intp), (self.counts[:, 1] > 0).astype(np.intp)
        before, first = np.cumsum(others) - others, np.cumsum(eventful) - eventful
        weight, to_come = _head_sums(staying, before), self._terms_from(state.hazard, first)
        for block in _blocks(len(parts), parts.shape[1]):
            parts[block] += self.Z[block] * surprise
            if len(competing):
                exposed = _head_sums(self.Z[block].take(competing, axis=1) * staying, before) * to_come
                exposed -= weight * self._terms_from(drift[block], first)
                add_censoring_term(self.row, self.status, self.counts, exposed, parts[block])
        return parts

    def by_time(self, terms: np.ndarray) -> np.ndarray:
        return np.add.reduceat(terms, self.starts, axis=-1) if self.efron else terms

    def _over_subjects(self, values: np.ndarray, relative: np.ndarray) -> np.ndarray:
        """For each row of values and each term, the sum over the subjects of v_j(t) relative_j values_j."""
        sums, scratch = np.empty((len(values), len(self.tied))), np.empty((len(self.tied) + 1, 2))
        _sum_subjects(values, relative, self.passed, self.stay, self.uncensored, scratch, sums)
        if self.efron:
            tied = self.by_time(values.take(self.events, axis=1) * relative[self.events])
            return sums.take(self.term_time, axis=1) - self.gone * tied.take(self.term_time, axis=1)
        return sums

    def _over_terms(self, terms: np.ndarray, relative: np.ndarray) -> np.ndarray:
        """For each row of terms and each subject, the sum over the terms of v_j(t) relative_j terms_t."""
        sums, scratch = np.empty((len(terms), len(relative))), np.empty((len(self.tied) + 1, 2))
        by_time = np.ascontiguousarray(self.by_time(terms))
        _sum_times(by_time, relative, self.passed, self.stay, self.uncensored, scratch, sums)
        if self.efron:
            sums[:, self.events] -= relative[self.events] * self.by_time(terms * self.gone)[:, self.term_time]
        return sums

    def _terms_from(self, terms: np.ndarray, first: np.ndarray) -> np.ndarray:
        """The sums of H(t-) terms_t from each of the event times `first` on."""
        return _head_sums((self.by_time(terms) * self.uncensored)[..., ::-1], len(self.tied) - first)


def _head_sums(values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The sums of the first `lengths` values along the last axis."""
    sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    np.cumsum(values, axis=-1, out=sums[..., 1:])
    return sums.take(lengths, axis=-1)


def _weighted_squares(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """values @ diag(weights) @ values.T"""
    roots, total = np.sqrt(weights), np.zeros((len(values), len(values)))
    for block in _blocks(len(weights), min(len(values), 200)):
        rooted = values[:, block] * roots[block]
        total += rooted @ rooted.T
    return total


def _blocks(count: int, width: int) -> list[slice]:
    """Slices of `count` lines of this width, each of which fits in the processor's cache."""
    size = max(_BLOCK // width, 1)
    return [slice(start, start + size) for start in range(0, count, size)]


@kernel
def _sum_subjects(
    values: np.ndarray,
    relative: np.ndarray,
    passed: np.ndarray,
    stay: np.ndarray,
    uncensored: np.ndarray,
    scratch: np.ndarray,
    sums: np.ndarray,
) -> None:
    last = len(uncensored)
    for k in range(len(values)):
        for t in range(last + 1):
            scratch[t, 0] = scratch[t, 1] = 0.0
        for j in range(len(passed)):
            value, own = relative[j] * values[k, j], np.uintp(passed[j])
            scratch[own, 0] += value
            scratch[own, 1] += value * stay[j]
        followed = staying = 0.0
        for t in range(last):
            staying += scratch[t, 1]
            sums[k, t] = staying * uncensored[t]
        for t in range(last - 1, -1, -1):
            followed += scratch[t + 1, 0]
            sums[k, t] += followed


@kernel
def _sum_times(
    terms: np.ndarray,
    relative: np.ndarray,
    passed: np.ndarray,
    stay: np.ndarray,
    uncensored: np.ndarray,
    scratch: np.ndarray,
    sums: np.ndarray,
) -> None:
    last = len(uncensored)
    for k in range(len(terms)):
        followed = staying = scratch[0, 0] = scratch[last, 1] = 0.0
        for t in range(last):
            followed += terms[k, t]
            staying += terms[k, last - 1 - t] * uncensored[last - 1 - t]
            scratch[t + 1, 0], scratch[last - 1 - t, 1] = followed, staying
        for j in range(len(passed)):
            own = np.uintp(passed[j])
            sums[k, j] = relative[j] * (scratch[own, 0] + stay[j] * scratch[own, 1])
