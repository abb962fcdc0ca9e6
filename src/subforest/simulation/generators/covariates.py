"""Covariates: correlated normal values, some cut into categories, some with missing values.

Arrays are (covariates, subjects). A category acts through its level's normal score.
"""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import scipy

from subforest.core.errors import InputError
from subforest.core.phrases import listing
from subforest.simulation.generators.factors import Factors

_DEPENDENCE = 0.7  # the correlation of the tendency to go missing with the value that drives it


class Levels(NamedTuple):
    """A category's levels. Their order is not that of their effects, so the codes are useless as numbers."""

    dtype: pd.CategoricalDtype
    cuts: np.ndarray
    codes: np.ndarray  # of each interval between cuts
    scores: np.ndarray  # of each code

    def code(self, normal: np.ndarray) -> np.ndarray:
        return self.codes[self.cuts.searchsorted(normal)]


@dataclass(frozen=True, eq=False)
class Complete:
    """The predictors before any went missing, kept in `X.attrs`. The wrapper stops pandas copying them."""

    values: np.ndarray

    def __deepcopy__(self, memo: dict) -> Self:
        return self


def draw_normal(rng: np.random.Generator, p: int, n: int, correlation: float) -> np.ndarray:
    normal = rng.standard_normal((p, n))
    if correlation:
        normal[1:] *= np.sqrt(1 - correlation**2)
        for j in range(1, p):
            normal[j] += correlation * normal[j - 1]
    return normal


def drifted(normal: np.ndarray, recruited: np.ndarray, drift: float) -> np.ndarray:
    """With x1 moved along the period of recruitment, which runs from 0 to 1."""
    return np.vstack([normal[0] + drift * (recruited - 0.5), normal[1:]]) if drift else normal


def predictors(normal: np.ndarray, factors: Factors) -> np.ndarray:
    """The covariates that act, as the effects see them."""
    values, levels = normal[: factors.n_active].copy(), _levels(factors.levels)
    chosen = _categories(len(values), factors.categorical)
    values[chosen] = levels.scores[levels.code(values[chosen])]
    return values


def table(rng: np.random.Generator, normal: np.ndarray, factors: Factors) -> pd.DataFrame:
    """The covariates as a method sees them."""
    shown = np.where(_is_missing(rng, normal, factors), np.nan, normal) if factors.missing else normal
    if factors.categorical:
        levels, columns = _levels(factors.levels), list(shown)
        for j in _categories(factors.p, factors.categorical):
            codes = np.where(np.isnan(shown[j]), -1, levels.code(shown[j]))
            columns[j] = pd.Categorical.from_codes(codes, dtype=levels.dtype, validate=False)
        X = pd.DataFrame(dict(zip(_names(factors.p), columns, strict=True)))
    else:
        X = pd.DataFrame(shown.T, columns=_names(factors.p).copy(), copy=False)
    if factors.missing:
        X.attrs["complete"] = Complete(predictors(normal, factors))
    return X


def predictors_of(X: pd.DataFrame, factors: Factors) -> np.ndarray:
    """Recover `predictors` from a table. Missing values are filled from those that `table` left with it."""
    names, levels = _names(factors.n_active), _levels(factors.levels)
    if absent := [name for name in names if name not in getattr(X, "columns", ())]:
        raise InputError(f"X must be a DataFrame with the columns {listing(absent)}.")
    columns = [X[name] for name in names]
    for j in _categories(len(names), factors.categorical):
        codes = levels.dtype.categories.get_indexer(columns[j])
        columns[j] = np.where(codes < 0, np.nan, levels.scores[codes])
    values = np.array(columns, float)
    missing = np.isnan(values)
    if not missing.any():
        return values
    if "complete" in X.attrs:
        complete = X.attrs["complete"].values
        complete = complete.take(pd.RangeIndex(complete.shape[1]).get_indexer(X.index), axis=1)
        if np.array_equal(complete[~missing], values[~missing]):
            return complete
    raise InputError(
        "X has missing values or unknown levels, and the truth needs the values behind them. "
        "Pass X, or rows of it with their index, as `simulate` gave it."
    )


def _is_missing(rng: np.random.Generator, normal: np.ndarray, factors: Factors) -> np.ndarray:
    tendency = rng.standard_normal(normal.shape)
    if factors.gaps != "mcar":
        tendency = np.sqrt(1 - _DEPENDENCE**2) * tendency + _DEPENDENCE * (
            normal[0] if factors.gaps == "mar" else normal
        )
    if factors.gaps == "mar":
        tendency[0] = -np.inf
    return tendency > scipy.special.ndtri(1 - factors.missing)


def _categories(p: int, share: float) -> np.ndarray:
    """Which of the first p covariates are categories. A larger p changes none of them."""
    return np.flatnonzero(np.diff(np.floor(np.arange(p + 1) * share + 1e-9)))


@lru_cache(maxsize=16)
def _names(p: int) -> pd.Index:
    return pd.Index([f"x{j}" for j in range(1, p + 1)])


@cache
def _levels(count: int) -> Levels:
    intervals = np.argsort(np.arange(1, count + 1) * 0.381966 % 1)[::-1]  # the golden angle scatters them
    scores = scipy.special.ndtri((intervals + 0.5) / count)
    names = [f"L{level:0{len(str(count))}}" for level in range(1, count + 1)]
    cuts = scipy.special.ndtri(np.arange(1, count) / count)
    return Levels(pd.CategoricalDtype(names), cuts, np.argsort(intervals), scores / scores.std())
