"""Multiple imputation by chained equations, on scikit-learn's IterativeImputer.

Every equation holds the outcome: for each cause, whether the subject had it, and its Nelson-Aalen hazard at
the subject's time (White and Royston, Stat Med 2009;28:1982; Bonneville et al., SMMR 2022;31:1860). Numbers
enter as normal scores, so skew and outliers do no harm. A gap is always filled with another subject's value.
"""

import warnings
from typing import Self

import numpy as np
import scipy

from subforest.core.estimator import Estimator
from subforest.stats.curves import tabulate

ROUNDS = 5  # through the incomplete columns, as in R's mice
HELPERS = 20  # the most columns that are added only to predict others
NEIGHBOURS = 5  # on each side, among whom a donor is drawn
_LABEL = 100  # added to an unordered column's codes: the imputer's array has no other way to mark them
_DUMMIES = 20  # the commonest levels, by which such a column predicts others


def draw_donors(
    x: np.ndarray,
    unordered: np.ndarray,
    wanted: np.ndarray,
    time: np.ndarray,
    status: np.ndarray,
    imputations: int,
    seed: int | None,
) -> dict[int, np.ndarray]:
    """For each `wanted` column of x that has gaps: (imputations, gaps), the rows whose values fill them.

    `unordered` and `wanted` are masks of the columns. Those that are not wanted may help.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    scores = np.column_stack([_scores(column, mark) for column, mark in zip(x.T, unordered, strict=True)])
    gaps = np.isnan(scores)
    columns = _chosen(scores, gaps, wanted)
    data = np.asfortranarray(np.column_stack([scores[:, columns], _outcome_terms(time, status)]))
    rounds = ROUNDS if gaps[:, columns].any(axis=0).sum() > 1 else 1
    donors: dict[int, list[np.ndarray]] = {c: [] for c in columns if wanted[c] and gaps[:, c].any()}
    for stream in np.random.SeedSequence(seed).spawn(imputations):
        draw = _Draw(np.random.default_rng(stream))
        chain = IterativeImputer(draw, max_iter=rounds, tol=0, initial_strategy="median", skip_complete=True)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # draws never settle
            filled = chain.fit_transform(data)
        for column, found in donors.items():
            known = np.flatnonzero(~gaps[:, column])
            known = known[np.argsort(scores[known, column])]
            values = filled[gaps[:, column], columns.index(column)]
            found.append(known[np.searchsorted(scores[known, column], values)])
    return {column: np.array(found) for column, found in donors.items()}


class _Draw(Estimator):
    """One equation, whose `predict` draws its parameters from their posterior and then the values.

    Unordered levels come from multinomial regression on a Bayesian bootstrap, and all else from predictive
    mean matching (van Buuren, Flexible Imputation of Missing Data, 2018, algorithm 3.3).
    """

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def __sklearn_clone__(self) -> Self:
        return type(self)(self.rng)  # a copy of the generator would repeat its draws

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self._X, self._y = X, y
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        known, new = _predictors(self._X, X)
        y = self._y
        del self._X, self._y  # the imputer keeps every equation
        return self._levels(known, y, new) if y[0] >= _LABEL else self._matches(known, y, new)

    def _matches(self, known: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
        n, p = known.shape
        covariance = np.linalg.inv(known.T @ known + 0.01 * np.eye(p))
        coef = covariance @ (y @ known)
        fitted = known @ coef
        sigma = np.linalg.norm(y - fitted) / np.sqrt(self.rng.chisquare(max(n - p, 1)))
        drawn = coef + sigma * np.linalg.cholesky(covariance) @ self.rng.standard_normal(p)
        order = np.argsort(fitted)
        fitted, reach = fitted[order], min(NEIGHBOURS, n // 2)
        places = np.searchsorted(fitted, new @ drawn).clip(reach, n - reach)
        matched = fitted[places + self.rng.integers(-reach, reach, len(new))]
        # Any of those with the same prediction will do.
        first, last = np.searchsorted(fitted, matched), np.searchsorted(fitted, matched, "right")
        return y[order[self.rng.integers(first, last)]]

    def _levels(self, known: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
        from sklearn.linear_model import LogisticRegression

        model = LogisticRegression(C=10, fit_intercept=False, tol=1e-3)
        model.fit(known, y, sample_weight=self.rng.exponential(size=len(y)))
        below = model.predict_proba(new).cumsum(axis=1)[:, :-1] < self.rng.random((len(new), 1))
        return model.classes_[below.sum(axis=1)]


def _predictors(known: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both with an intercept, and with an indicator for each level of an unordered column but one."""
    labelled = known[0] >= _LABEL

    def expanded(X: np.ndarray) -> np.ndarray:
        levels = [X[:, [c]] == _LABEL + np.arange(1, min(counts[c], _DUMMIES)) for c in counts]
        return np.column_stack([np.ones(len(X)), X[:, ~labelled], *levels])

    counts = {column: known[:, column].max() - _LABEL + 1 for column in np.flatnonzero(labelled)}
    return expanded(known), expanded(new)


def _scores(column: np.ndarray, unordered: bool) -> np.ndarray:
    """Normal scores of the mid-ranks; or the levels, numbered from _LABEL with the commonest first."""
    scores, known = np.full(len(column), np.nan), ~np.isnan(column)
    _, index, counts = np.unique(column[known], return_inverse=True, return_counts=True)
    if unordered and len(counts) > 2:
        scores[known] = _LABEL + np.argsort(np.argsort(-counts, kind="stable"))[index]
    else:
        scores[known] = scipy.special.ndtri((np.cumsum(counts) - counts / 2) / len(index))[index]
    return scores


def _outcome_terms(time: np.ndarray, status: np.ndarray) -> np.ndarray:
    causes = np.unique(status[status > 0])
    _, counts, row = tabulate(time, status, int(status.max()))
    at_risk = np.cumsum(counts.sum(axis=1)[::-1])[::-1]
    hazards = np.cumsum(counts[:, causes] / at_risk[:, None], axis=0)[row]
    return np.column_stack([status[:, None] == causes, hazards / hazards.max(axis=0)])


def _chosen(scores: np.ndarray, gaps: np.ndarray, wanted: np.ndarray) -> list[int]:
    """The wanted columns, and the others that say most of their gaps' values, or of who has the gaps."""
    known = np.count_nonzero(~gaps, axis=0)
    centred = np.where(gaps, 0, scores - np.nansum(scores, axis=0) / known.clip(1))
    size = np.linalg.norm(centred, axis=0)
    centred /= np.where(size > 0, size, 1)
    targets = np.flatnonzero(wanted & gaps.any(axis=0))
    absence = gaps[:, targets] - gaps[:, targets].mean(axis=0)
    against = np.column_stack([centred[:, targets], absence / np.linalg.norm(absence, axis=0)])
    strength = np.abs(centred.T @ against).max(axis=1)
    # A column helps only if it is known where a wanted one is not.
    useful = ~wanted & (size > 1e-9) & (~gaps[gaps[:, targets].any(axis=1)]).any(axis=0)
    # One that has gaps costs an equation of its own, so it must reach what mice's `quickpred` asks.
    useful &= (strength > 2 / np.sqrt(len(scores))) & ((known == len(scores)) | (strength > 0.1))
    room = min(HELPERS, known[targets].min() // 10)
    helpers = [column for column in np.argsort(-strength) if useful[column]][:room]
    return sorted(map(int, [*np.flatnonzero(wanted & (known > 0)), *helpers]))
