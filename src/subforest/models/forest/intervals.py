"""Intervals for the forest, which cannot work out its own error.

Most of a forest's error is bias from smoothing. Every tree has that bias, and so does every refit, so their
spread does not show it. We therefore compare the forest with a model that has far less: the ensemble, fitted
to the same patients.

Say that, among patients of like risk, 95% get risks from the two models that are within 4 points. If the
ensemble's own intervals have a half-width of 3 points, the forest's have sqrt(4^2 + 3^2) = 5. The model file
keeps only these half-widths, by cause, time and level of risk.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from subforest.core.disclosure import MIN_PATIENTS, shared_end, shared_quantiles
from subforest.core.notes import collecting
from subforest.core.outcome import Outcome
from subforest.models.covariates.schema import Coded, Schema
from subforest.stats.arcsine import as_angle, from_angle

FITTED, COMPARED = 50_000, 1_000  # the most patients that the ensemble is fitted to, and is compared on
QUANTILES = [0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 1]  # of the event times
SHARES = np.array([0.25, 0.5, 0.75, 0.92])  # of the patients by risk, at which groups end


class HalfWidths(NamedTuple):
    """Risks and half-widths are on the arcsine scale of `as_angle`, which stabilises a risk's variance."""

    times: np.ndarray
    risks: np.ndarray  # (causes, times, groups): each group's mean
    half_widths: np.ndarray  # the same shape: half the width of its intervals

    @classmethod
    def measure(
        cls, predict: Callable[..., np.ndarray], schema: Schema, x: np.ndarray, outcome: Outcome
    ) -> "HalfWidths":
        """Compare a model, given as its `predict(x, times)`, with the ensemble on its training set."""
        from subforest.models.ensemble.estimator import RiskEnsemble  # prediction does without it

        rows = np.random.default_rng(0).permutation(len(x))[:FITTED]
        times = shared_quantiles(outcome.time[outcome.status > 0], QUANTILES)
        times = np.unique(np.nan_to_num(times, nan=shared_end(outcome.time)))
        outcome, X = outcome.take(rows), schema.decode(x[rows])
        asked, own = times.clip(max=outcome.time.max()), x[rows[:COMPARED]]
        with collecting(pass_on=False):  # what concerns the data was said when the model was fitted
            ensemble = RiskEnsemble(random_state=0).fit(X, outcome)
            theirs, causes = Coded(ensemble.schema_.encode(X[:COMPARED])), map(str, outcome.causes)
            risks = as_angle(predict(own, asked)).T
            differences = np.abs(risks - as_angle(ensemble.predict_causes(theirs, asked)).T)
            limits = np.array([ensemble.predict_interval(theirs, asked, cause).T for cause in causes])
        own_widths, order = np.ptp(as_angle(limits), axis=1) / 2, np.argsort(risks)
        ends = (len(own) * SHARES[len(own) * np.minimum(SHARES, 1 - SHARES) >= 2 * MIN_PATIENTS]).astype(int)
        means, half_widths = [], []
        for group in np.split(order, ends, axis=2):
            risk, difference, own_width = (
                np.take_along_axis(values, group, 2) for values in (risks, differences, own_widths)
            )
            means.append(risk.mean(axis=2))
            half_widths.append(
                np.sqrt(np.quantile(difference, 0.95, axis=2) ** 2 + np.mean(own_width**2, axis=2))
            )
        return cls(times, np.stack(means, axis=2).round(3), np.stack(half_widths, axis=2).round(3))

    @classmethod
    def restored(cls, stored: list, n_causes: int) -> "HalfWidths":
        times, risks, half_widths = (np.array(part, np.float64) for part in stored)
        return cls(times, *np.reshape([risks, half_widths], (2, n_causes, len(times), -1)))

    def limits(self, risk: np.ndarray, times: np.ndarray, cause: int) -> np.ndarray:
        """The limits (subjects, times, 2) around the cause's risks (subjects, times), by interpolation."""
        angle, half_width = as_angle(risk), np.zeros(risk.shape)
        for knot, is_knot in enumerate(np.eye(len(self.times))):
            own = np.interp(angle, self.risks[cause, knot], self.half_widths[cause, knot])
            half_width += np.interp(times, self.times, is_knot) * own
        half_width[(times == 0) & (risk == 0)] = 0
        return from_angle(np.stack([angle - half_width, angle + half_width], axis=2))
