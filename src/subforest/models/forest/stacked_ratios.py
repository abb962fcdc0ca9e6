"""From the leaves of each set of trees to one hazard ratio per cause and group of times.

Say that a subject's leaves hold 6 events where the cohort's hazard expects 4: a ratio of 1.5 for the whole of
follow-up. If an early group of times has 3 against 1, it departs from that by a further factor of 2. Each set
of trees gives the logs of these two *terms* for each cause, after shrinking them a little towards 0.

The log hazard ratio is a weighted sum of the terms. The weights are fitted out of bag (stacking), so they
shrink a forest that has found only noise, and stretch one that has smoothed too much. They suit most
subjects, but not the few at extreme risk. Those keep the ratio that the cause's own trees give them.
"""

from typing import NamedTuple

import numpy as np

from subforest.core.compilation import kernel, step
from subforest.models.forest.periods import Periods
from subforest.stats.exp_log import exp_minus, log
from subforest.stats.piecewise.stacking import stacking_weights

# Events per leaf that are added to the observed and the expected ones.
WHOLE_PRIOR = 0.6  # shrinks the ratio for the whole of follow-up towards 1
GROUP_PRIOR = 0.1  # shrinks a group's towards that
NOISE_PRIOR = 0.4  # the same, divided by the events expected there: the fewer, the more noise counts
EXTREME = 8.0  # a hazard ratio at which a subject is halfway from the stacked ratio to the cause's own trees
LEAST_WEIGHT = 0.1  # of a cause's own trees, so that they always rank subjects
MOST_WEIGHT = 3.0
WEIGHT_SD = 0.5  # of the prior
MOST_ROWS = 3000  # to fit the weights on
_TINY = 1e-100  # with no prior and nobody at risk, the hazard is this: none


class StackedRatios(NamedTuple):
    own_set: np.ndarray  # (causes,) int64: the set of trees that splits on each cause, or else the first
    priors: np.ndarray  # (sets, 3): the three above, per subject
    weights: np.ndarray  # (causes, sets, 2)
    level: np.ndarray  # (groups, causes): a log ratio that makes the cohort's expected events the observed

    @classmethod
    def unfitted(cls, periods: Periods, leaves: list[int], own_set: list[int]) -> "StackedRatios":
        """Weights by which each cause follows its own set alone. `leaves` has each set's least leaf size."""
        priors = [WHOLE_PRIOR, GROUP_PRIOR, NOISE_PRIOR] / np.power.outer(leaves, [1.0, 1, 2])
        weights = np.repeat(np.eye(len(leaves))[own_set, :, None], 2, axis=2)
        return cls(np.array(own_set), priors, weights, np.zeros(periods.rate.shape))

    def terms(self, periods: Periods, departures: list[np.ndarray]) -> np.ndarray:
        """The terms (sets, causes, groups + 1, subjects), from each set's mean leaves (subjects, cells).

        The groups' departures come first, and the term for the whole of follow-up last.
        """
        (n_groups, n_causes), size = self.level.shape, len(departures[0])
        terms = np.empty((len(departures), n_causes, n_groups + 1, size))
        room = np.empty((3, n_groups + 1, size))
        for cells, priors, own in zip(departures, self.priors, terms, strict=True):
            _log_ratios(cells, periods.table, periods.rate, priors, room, own)
        return terms

    def ratios(self, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Hazard ratios (groups, causes, subjects), and the share of each that comes from the stacked
        weights. That share falls from 1 towards 0 as the ratio becomes extreme."""
        ratios, stacked_share = np.zeros((2, *self.level.shape, terms.shape[-1]))
        _weigh(terms, self.own_set, self.weights, self.level, ratios, stacked_share)
        return ratios, stacked_share

    def fitted(self, terms: np.ndarray, observed: np.ndarray, expected: np.ndarray) -> "StackedRatios":
        """Fit the weights to these subjects' own events (groups, causes, subjects), by Poisson likelihood."""
        weights, least = np.empty_like(self.weights), LEAST_WEIGHT * self.weights * [1, 0]
        ratios, stacked_share = self._replace(weights=least).ratios(terms)
        for cause, floor in enumerate(least):
            both = np.stack(np.broadcast_arrays(terms[:, cause, -1:], terms[:, cause, :-1]), axis=1)
            predictors = both.reshape(floor.size, *both.shape[2:]) * (MOST_WEIGHT * stacked_share[:, cause])
            mean, offset = (self.weights[cause] - floor).ravel(), expected[:, cause] * ratios[:, cause]
            prior = mean / MOST_WEIGHT, np.full(len(mean), WEIGHT_SD / MOST_WEIGHT)
            shares = stacking_weights(predictors, observed[:, cause], offset, *prior)
            weights[cause] = floor + MOST_WEIGHT * shares.reshape(floor.shape)
        weighted = self._replace(weights=weights)
        moved, target = expected * weighted.ratios(terms)[0], expected.sum(axis=2)
        free = (moved * stacked_share).sum(axis=2)  # the level does not act on extreme risks
        wanted = np.maximum(target - moved.sum(axis=2) + free, free / 4)
        return weighted._replace(level=np.log((wanted + _TINY) / (free + _TINY)))


@step
def _shrunk(observed: float, expected: float, prior: float) -> float:
    """Observed over expected, shrunk towards 1. The prior gives way to many events, for large ratios."""
    observed = observed if observed > 0.0 else 0.0
    prior = prior * prior / (prior + 0.25 * observed + _TINY)
    return (observed + prior + _TINY * _TINY) / (expected + prior + _TINY)


@step
def _read_cell(cells: np.ndarray, cell: int, cohort: float, out: np.ndarray) -> None:
    """Each subject's value: the cohort's, plus their departure from it, which is NaN if they have no tree."""
    for i in range(len(out)):
        out[i] = cells[i, np.uintp(cell)]
    for i in range(len(out)):
        out[i] = cohort + (out[i] if out[i] == out[i] else 0.0)


@kernel
def _log_ratios(
    cells: np.ndarray,
    table: np.ndarray,
    rate: np.ndarray,
    priors: np.ndarray,
    room: np.ndarray,
    terms: np.ndarray,
) -> None:
    """One cause after another. The subjects lie side by side, so that the inner loops run on vectors.

    `room` (3, groups + 1, subjects) takes their exposure, and a cause's observed and expected events, with
    the totals last.
    """
    (n_groups, width), size = table.shape, len(cells)
    whole_prior, group_prior, noise = priors[0], priors[1], priors[2]
    exposure, observed, expected = room[0], room[1], room[2]
    exposure[-1] = 0
    for g in range(n_groups - 1, -1, -1):
        _read_cell(cells, g * width, table[g, 0], exposure[g])
        for i in range(size):
            exposure[g, i] += exposure[g + 1, i]
    for cause in range(width - 1):
        observed[-1] = expected[-1] = 0
        for g in range(n_groups - 1, -1, -1):
            _read_cell(cells, g * width + 1 + cause, table[g, 1 + cause], observed[g])
            own_rate = rate[g, cause]
            for i in range(size):
                expected[g, i] = (exposure[g, i] if exposure[g, i] > 0.0 else 0.0) * own_rate
            for i in range(size):
                observed[-1, i] += observed[g, i]
            for i in range(size):
                expected[-1, i] += expected[g, i]
        for i in range(size):
            observed[-1, i] = _shrunk(observed[-1, i], expected[-1, i], whole_prior)
        for g in range(n_groups):
            for i in range(size):
                fitted = expected[g, i] * observed[-1, i]
                observed[g, i] = _shrunk(observed[g, i], fitted, group_prior + noise / (fitted + 1e-9))
        for g in range(n_groups + 1):
            for i in range(size):
                terms[cause, g, i] = log(observed[g, i])


@kernel
def _weigh(
    terms: np.ndarray,
    own_set: np.ndarray,
    weights: np.ndarray,
    level: np.ndarray,
    ratios: np.ndarray,
    stacked_share: np.ndarray,
) -> None:
    n_groups, n_causes, size = ratios.shape
    for cause in range(n_causes):
        for g in range(n_groups):
            for number in range(len(terms)):
                whole, by_group = weights[cause, number, 0], weights[cause, number, 1]
                for i in range(size):
                    ratios[g, cause, i] += (
                        whole * terms[number, cause, -1, i] + by_group * terms[number, cause, g, i]
                    )
            number, shift = own_set[cause], level[g, cause]
            for i in range(size):
                own = terms[number, cause, -1, i] + terms[number, cause, g, i]
                stacked_share[g, cause, i] = share = 1 / (1 + exp_minus(3 * (own - np.log(EXTREME)), 0.0))
                log_ratio = share * (ratios[g, cause, i] + shift) + (1 - share) * own
                ratios[g, cause, i] = exp_minus(log_ratio if log_ratio < 50.0 else 50.0, 0.0)


def stratified_rows(stratum: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Up to about MOST_ROWS rows, a larger share of the smaller strata, and how many each one stands for."""
    if len(stratum) <= MOST_ROWS:
        return np.arange(len(stratum)), np.ones(len(stratum))
    roots = np.sqrt(np.bincount(stratum))
    probability = np.minimum(MOST_ROWS / roots.sum() / roots[stratum], 1)
    rows = np.flatnonzero(rng.random(len(stratum)) < probability)
    return rows, 1 / probability[rows]
