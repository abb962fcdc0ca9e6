"""Intervals for a model that cannot work out its own error, such as the forest.

Most of a forest's error is bias from smoothing. Every tree has that bias, and so does every refit, so their
spread does not show it. We therefore compare the forest with a yardstick that has far less: the default
model, fitted to the same patients.

Say that, among patients of like risk, 95% get risks from the two models that are within 4 points. If the
yardstick's own intervals reach 3 points to each side, the forest's reach sqrt(4^2 + 3^2) = 5. The model file
keeps only these reaches, by cause, time and level of risk.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from subforest.core.disclosure import MIN_PATIENTS, shared_end, shared_quantiles
from subforest.core.notes import collecting
from subforest.core.outcome import Outcome
from subforest.models.base.registry import METHODS
from subforest.models.covariates.schema import Coded, Schema
from subforest.stats.regression.risk_intervals import as_angle, from_angle

FITTED, COMPARED = 50_000, 1_000  # patients, of a larger cohort
QUANTILES = [0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 1]  # of the event times
SHARES = np.array([0.25, 0.5, 0.75, 0.92])  # of the patients by risk, at which groups end


class Reaches(NamedTuple):
    """Risks and reaches are angles, as `as_angle` gives them."""

    times: np.ndarray
    risks: np.ndarray  # (causes, times, groups): each group's mean
    reaches: np.ndarray  # the same shape: half the width of its intervals

    @classmethod
    def measure(
        cls, predict: Callable[..., np.ndarray], schema: Schema, x: np.ndarray, outcome: Outcome
    ) -> "Reaches":
        """Of a model with this schema, training set, and `predict(x, times)`."""
        rows = np.random.default_rng(0).permutation(len(x))[:FITTED]
        times = shared_quantiles(outcome.time[outcome.status > 0], QUANTILES)
        times = np.unique(np.nan_to_num(times, nan=shared_end(outcome.time)))
        outcome, X = outcome.take(rows), schema.decode(x[rows])
        asked, own = times.clip(max=outcome.time.max()), x[rows[:COMPARED]]
        with collecting(pass_on=False):  # what concerns the data was said when the model was fitted
            yardstick = METHODS["ensemble"].build(random_state=0).fit(X, outcome)
            theirs, causes = Coded(yardstick.schema_.encode(X[:COMPARED])), map(str, outcome.causes)
            risks = as_angle(predict(own, asked)).T
            gaps = np.abs(risks - as_angle(yardstick.predict_causes(theirs, asked)).T)
            limits = np.array([yardstick.predict_interval(theirs, asked, cause).T for cause in causes])
        doubts, order = np.ptp(as_angle(limits), axis=1) / 2, np.argsort(risks)
        ends = (len(own) * SHARES[len(own) * np.minimum(SHARES, 1 - SHARES) >= 2 * MIN_PATIENTS]).astype(int)
        means, reaches = [], []
        for group in np.split(order, ends, axis=2):
            risk, gap, doubt = (np.take_along_axis(values, group, 2) for values in (risks, gaps, doubts))
            means.append(risk.mean(axis=2))
            reaches.append(np.sqrt(np.quantile(gap, 0.95, axis=2) ** 2 + np.mean(doubt**2, axis=2)))
        return cls(times, np.stack(means, axis=2).round(3), np.stack(reaches, axis=2).round(3))

    @classmethod
    def read(cls, stored: list, n_causes: int) -> "Reaches":
        """From a model file's header."""
        times, risks, reaches = (np.array(part, np.float64) for part in stored)
        return cls(times, *np.reshape([risks, reaches], (2, n_causes, len(times), -1)))

    def limits(self, risk: np.ndarray, times: np.ndarray, cause: int) -> np.ndarray:
        """(subjects, times, 2), around the cause's risks (subjects, times)."""
        angle, reach = as_angle(risk), np.zeros(risk.shape)
        for knot, is_knot in enumerate(np.eye(len(self.times))):
            own = np.interp(angle, self.risks[cause, knot], self.reaches[cause, knot])
            reach += np.interp(times, self.times, is_knot) * own
        reach[(times == 0) & (risk == 0)] = 0
        return from_angle(np.stack([angle - reach, angle + reach], axis=2))
