"""Fine-Gray and Cox regression, in scikit-learn's conventions."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from subforest.core.errors import InputError
from subforest.core.outcome import check_horizons, refuse_rows, split_outcome
from subforest.core.phrases import listing
from subforest.models.forest.covariates import Coding
from subforest.stats.curves import read_steps
from subforest.stats.followup import FollowUp
from subforest.stats.regression import NoMaximum, Regression, fit_hazards
from subforest.stats.scores import ipa
from subforest.validation.inputs import limit

MAX_TERMS = 2000
MAX_CELLS = 500_000_000


class FineGray(BaseEstimator):
    """Regression of the subdistribution hazard of the event of interest, as R's `cmprsk::crr`.

    missing: "refuse", or "indicator": a missing value takes the training mean, and a covariate that had
        missing values in training gains a term for them. That suits prediction, not inference.
    penalty: ridge penalty on the standardised coefficients. Above 0, a fit always exists.

    X is a DataFrame, matched by name, or an array. Each category is compared with its column's first.
    After `fit`: `terms_`, `coef_`, `se_` and `covariance_` (robust), `loglik_` and `last_time_`.
    """

    def __init__(self, *, missing: str = "refuse", penalty: float = 0.0) -> None:
        self.missing = missing
        self.penalty = penalty

    def fit(self, X: Any, y: Any) -> Self:
        """y has the columns time and status."""
        if self.missing not in ("refuse", "indicator") or not 0 <= self.penalty < np.inf:
            raise InputError("missing must be 'refuse' or 'indicator', and penalty 0 or more.")
        time, status = split_outcome(y)
        coding, x = _coded(X)
        if len(x) != len(time):
            raise InputError(f"X has {len(x)} rows but y has {len(time)}.")
        if not (status == 1).any():
            raise InputError("Nobody had the event of interest, so there is nothing to fit.")
        self._coding, self._incomplete = coding, np.flatnonzero(np.isnan(x).any(axis=0))
        self.feature_names_in_, self.n_features_in_ = np.array(coding.names, object), len(coding.names)
        self.terms_ = [term for name in coding.names for term in _terms(name, coding.categories.get(name))]
        self.terms_ += [f"{coding.names[column]} missing" for column in self._incomplete]
        limit(len(self.terms_), MAX_TERMS, "terms in the regression")
        limit(len(self.terms_) * len(x), MAX_CELLS, "cells in the regression's table of subjects by terms")
        if not self.terms_:
            raise InputError("No covariate varies, so there is nothing to fit.")
        design = self._design(x)
        self._means = design.mean(axis=1)
        for term in np.flatnonzero(np.isnan(self._means)):
            absent = np.isnan(design[term])
            self._means[term] = design[term, absent] = np.nansum(design[term]) / max(np.sum(~absent), 1)
        try:
            fit, self.covariance_ = self._regress(design.T, time, status)
        except NoMaximum as error:
            raise InputError(
                f"{listing(repr(self.terms_[k]) for k in error.columns)} has no finite coefficient: "
                "it is constant, repeats other terms or separates the events; drop it or set a penalty."
            ) from None
        self.coef_, self.se_, self.loglik_ = fit.coef, np.sqrt(np.diag(self.covariance_)), fit.loglik
        self.event_times_, self.log_baseline_, self.last_time_ = fit.times, fit.log_baseline, time.max()
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The linear predictor, not centred."""
        check_is_fitted(self, "coef_")
        design = self._design(self._coding.encode(X))
        return self.coef_ @ np.where(np.isnan(design), self._means[:, None], design)

    def predict_cif(self, X: Any, times: Any) -> np.ndarray:
        """The risk of the event of interest by each time: (subjects, times)."""
        predictor, times = self.predict(X), check_horizons(times, self.last_time_)
        baseline = read_steps(self.event_times_, self.log_baseline_, times, before=-np.inf)
        return -np.expm1(-np.exp(np.minimum(predictor[:, None] + baseline, 50.0)))

    def score(self, X: Any, y: Any) -> float:
        """1 - Brier / Brier without covariates, at the median of the event times in training."""
        (time, status), horizon = split_outcome(y), float(np.median(self.event_times_))
        check_horizons(horizon, time.max())
        return ipa(FollowUp.at(time, status, horizon), self.predict_cif(X, horizon)[:, 0]).value

    def summary(self) -> pd.DataFrame:
        """By term: coef, se, the hazard ratio with its 95% limits, and Wald's p-value."""
        check_is_fitted(self, "coef_")
        reach = ndtri(0.975) * self.se_
        with np.errstate(over="ignore", invalid="ignore"):
            ratios = np.exp([self.coef_, self.coef_ - reach, self.coef_ + reach])
            p_value = 2 * ndtr(-np.abs(self.coef_ / self.se_))
        names = ["coef", "se", "hazard_ratio", "lower", "upper", "p_value"]
        columns = dict(zip(names, [self.coef_, self.se_, *ratios, p_value], strict=True))
        return pd.DataFrame(columns, index=pd.Index(self.terms_, name="term"))

    def _regress(self, X: np.ndarray, time: np.ndarray, status: np.ndarray) -> tuple[Regression, np.ndarray]:
        fit = fit_hazards(X, time, status, penalty=self.penalty)
        return fit, fit.influence @ fit.influence.T

    def _design(self, x: np.ndarray) -> np.ndarray:
        """(terms, subjects) from the coded covariates, with NaN where a value is missing."""
        absent, rows = np.isnan(x), []
        if self.missing == "refuse" and absent.any():
            first = absent.any(axis=0).argmax()
            name = self._coding.names[first]
            refuse_rows(
                absent[:, first], f"Without missing='indicator', '{name}' must be complete, but is missing"
            )
        if not self._coding.categories and not len(self._incomplete):
            return x.T
        for name, values in zip(self._coding.names, x.T, strict=True):
            levels = self._coding.categories.get(name)
            if levels is None:
                rows.append(values)
            else:
                rows += [
                    np.where(np.isnan(values), np.nan, values == level) for level in range(1, len(levels))
                ]
        return np.array([*rows, *absent[:, self._incomplete].T], np.float64)


class Cox(FineGray):
    """Cox regression with competing events censored, Efron's ties and model-based errors, as R's `coxph`.

    Its risks are those of a world without competing events: the usual model, here to be compared with.
    """

    def _regress(self, X: np.ndarray, time: np.ndarray, status: np.ndarray) -> tuple[Regression, np.ndarray]:
        fit = fit_hazards(X, time, status % 2, efron=True, penalty=self.penalty)
        return fit, fit.model_covariance


def _coded(X: Any) -> tuple[Coding, np.ndarray]:
    """Plain numbers need no coding, which on a small cohort takes as long as the fit."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype == np.float64 and np.isfinite(X).all():
        return Coding([f"x{column}" for column in range(X.shape[1])], False, {}, []), X
    coding = Coding.learn(X)
    return coding, coding.encode(X)


def _terms(name: str, levels: list[str] | None) -> list[str]:
    return [name] if levels is None else [f"{name}={level}" for level in levels[1:]]
