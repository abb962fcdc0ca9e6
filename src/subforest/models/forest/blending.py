"""From the leaves of each set of trees to one hazard ratio per cause and group of times.

Each set gives two terms per cause: the log of observed over expected events for the whole of follow-up, and
how each group departs from that. The log hazard ratio is their weighted sum. The weights are fitted out of
bag, so they shrink a forest that has found only noise, and stretch one that has smoothed too much. They suit
the many, so a few subjects at extreme risk keep the ratio that the cause's own trees give them.
"""

from typing import Any, NamedTuple

import numpy as np

from subforest.models.forest.timeline import Timeline
from subforest.stats.stacking import stacking_weights

# Events per leaf that are added to the observed and the expected ones.
WHOLE_PRIOR = 0.6  # pulls the ratio for the whole of follow-up towards 1
GROUP_PRIOR = 0.1  # pulls a group's towards that
NOISE_PRIOR = 0.4  # the same, over the events expected there: the fewer, the more of what is seen is noise
EXTREME = 8.0  # a hazard ratio at which a subject is halfway from the blend to the cause's own trees
LEAST_WEIGHT = 0.1  # of a cause's own trees, so that they always rank subjects
MOST_WEIGHT = 3.0
WEIGHT_SD = 0.5  # of the prior
MOST_ROWS = 3000  # to fit the weights on
_TINY = 1e-100  # with no prior and nobody at risk, the hazard is this: none


class Terms(NamedTuple):
    weighed: np.ndarray  # (causes, sets, 2, groups, subjects)
    ordinary: np.ndarray  # (causes, groups, subjects): 1, or less at extreme risk; `weighed` is scaled by it
    kept: np.ndarray  # what takes the place of the rest


class Blend(NamedTuple):
    own_set: np.ndarray  # (causes,) int64
    priors: np.ndarray  # (sets, 3): the three above, per subject
    weights: np.ndarray  # (causes, sets, 2)
    level: (
        np.ndarray
    )  # (groups, causes): a log ratio that keeps the cohort's expected events equal to the observed

    @classmethod
    def unfitted(cls, timeline: Timeline, leaves: list[int], own_set: list[int]) -> "Blend":
        """Each cause follows its own set, of trees with leaves of this least size."""
        priors = [WHOLE_PRIOR, GROUP_PRIOR, NOISE_PRIOR] / np.power.outer(leaves, [1.0, 1, 2])
        weights = np.repeat(np.eye(len(leaves))[own_set, :, None], 2, axis=2)
        return cls(np.array(own_set), priors, weights, np.zeros(timeline.rate.shape))

    def terms(self, timeline: Timeline, departures: list[np.ndarray]) -> Terms:
        """From each set's mean leaves (subjects, cells)."""
        table, (n_groups, n_causes) = timeline.table, self.level.shape
        terms = np.empty((n_causes, len(departures), 2, n_groups, len(departures[0])))
        for number, cells in enumerate(departures):
            tables = np.array(cells[:, : table.size].T, np.float64, order="C").reshape(*table.shape, -1)
            tables[..., np.isnan(tables[0, 0])] = 0  # no tree, so no departure
            observed, expected = timeline.events(tables + table[..., None])
            whole_prior, group_prior, noise = self.priors[number]
            whole = _shrunk(observed.sum(axis=0), expected.sum(axis=0), whole_prior)
            expected *= whole
            by_group = _shrunk(observed, expected, group_prior + noise / (expected + 1e-9))
            terms[:, number, 0] = np.log(whole)[:, None]
            terms[:, number, 1] = np.log(by_group).swapaxes(0, 1)
        own = terms[np.arange(n_causes), self.own_set].sum(axis=1)
        ordinary = 1 / (1 + np.exp(np.minimum(3 * (own - np.log(EXTREME)), 50)))
        terms *= ordinary[:, None, None]
        return Terms(terms, ordinary, (1 - ordinary) * own)

    def ratios(self, terms: Terms) -> np.ndarray:
        """Hazard ratios (groups, causes, subjects)."""
        logs = np.einsum("csf,csfgi->cgi", self.weights, terms.weighed) + terms.kept
        logs += self.level.T[..., None] * terms.ordinary
        return np.exp(np.minimum(logs, 50)).swapaxes(0, 1)

    def fitted(self, terms: Terms, observed: np.ndarray, expected: np.ndarray) -> "Blend":
        """Fit the weights to these subjects' own events (groups, causes, subjects), by Poisson likelihood."""
        weights, least = np.empty_like(self.weights), LEAST_WEIGHT * self.weights * [1, 0]
        for cause, (own, floor) in enumerate(zip(terms.weighed, least, strict=True)):
            pulls, mean = own.reshape(floor.size, *own.shape[2:]), (self.weights[cause] - floor).ravel()
            due = expected[:, cause] * np.exp(
                np.einsum("f,fgi->gi", floor.ravel(), pulls) + terms.kept[cause]
            )
            prior = mean / MOST_WEIGHT, np.full(len(mean), WEIGHT_SD / MOST_WEIGHT)
            shares = stacking_weights(MOST_WEIGHT * pulls, observed[:, cause], due, *prior)
            weights[cause] = floor + MOST_WEIGHT * shares.reshape(floor.shape)
        blend, ordinary = self._replace(weights=weights), terms.ordinary.swapaxes(0, 1)
        moved, target = expected * blend.ratios(terms), expected.sum(axis=2)
        free = (moved * ordinary).sum(axis=2)  # the rest does not answer to the level
        wanted = np.maximum(target - moved.sum(axis=2) + free, free / 4)
        return blend._replace(level=np.log((wanted + _TINY) / (free + _TINY)))


def _shrunk(observed: np.ndarray, expected: np.ndarray, prior: Any) -> np.ndarray:
    """Observed over expected, pulled towards 1. The prior gives way to many events, for large ratios."""
    observed = np.maximum(observed, 0)
    prior = prior * prior / (prior + observed / 4 + _TINY)
    return (observed + prior + _TINY**2) / (expected + prior + _TINY)


def stratified_rows(stratum: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Up to about MOST_ROWS rows, a larger share of the smaller strata, and how many each one stands for."""
    if len(stratum) <= MOST_ROWS:
        return np.arange(len(stratum)), np.ones(len(stratum))
    roots = np.sqrt(np.bincount(stratum))
    chance = np.minimum(MOST_ROWS / roots.sum() / roots[stratum], 1)
    rows = np.flatnonzero(rng.random(len(stratum)) < chance)
    return rows, 1 / chance[rows]
