"""What the regressions share: their options, their design matrix, and their table of coefficients."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from subforest.core.errors import InputError
from subforest.core.notes import note
from subforest.core.outcome import Outcome
from subforest.core.phrases import listing, quoted
from subforest.models.design import Design
from subforest.models.file import require
from subforest.models.interface import RiskModel
from subforest.stats.bands import Baseline, hazard_limits
from subforest.stats.curves import read_steps
from subforest.stats.regression import NoMaximum, Regression


class Hazard(NamedTuple):
    """One cause's regression. `log_baseline` is ln of the cumulative hazard at `times`, with all terms 0."""

    coef: np.ndarray
    covariance: np.ndarray
    times: np.ndarray
    log_baseline: np.ndarray
    loglik: float
    events: np.ndarray = np.empty(0)  # this and `means` are as in `Regression`, and serve the intervals
    means: np.ndarray = np.empty(0)

    @classmethod
    def of(cls, fit: Regression, covariance: np.ndarray) -> "Hazard":
        return cls(fit.coef, covariance, fit.times, fit.log_baseline, fit.loglik, fit.events, fit.means)

    def risk(self, matrix: np.ndarray, times: Any) -> np.ndarray:
        """1 - exp(-H), as (subjects, times)."""
        baseline = read_steps(self.times, self.log_baseline, times, before=-np.inf)
        return -np.expm1(-np.exp(np.minimum((matrix @ self.coef)[:, None] + baseline, 50.0)))


class HazardRegression(RiskModel):
    """Proportional hazards, with each category compared with its column's first.

    missing: "refuse", or "indicator": a missing value takes the training mean, and a covariate that had
        missing values in training gains a term for them. That suits prediction, not inference.
    penalty: ridge penalty on the standardised coefficients. Above 0, a fit always exists.

    After `fit`, for the event of interest: `terms_`, `coef_`, `se_`, `covariance_` and `loglik_`.
    """

    def __init__(self, *, missing: str = "refuse", penalty: float = 0.0) -> None:
        self.missing = missing
        self.penalty = penalty

    @abstractmethod
    def _regress(self, matrix: np.ndarray, outcome: Outcome, cause: int, penalty: float) -> Hazard:
        """Fit the hazard of the status `cause`, which somebody has."""

    @property
    def _keeps_rare_levels(self) -> bool:  # type: ignore[override]
        return self.missing == "refuse"

    def _fit(self, x: np.ndarray, outcome: Outcome) -> None:
        if self.missing not in ("refuse", "indicator") or not 0 <= self.penalty < np.inf:
            raise InputError("missing must be 'refuse' or 'indicator', and penalty 0 or more.")
        self._design, matrix = Design.learn(self.schema_, x, self.missing == "indicator")
        causes = range(1, len(outcome.causes) + 1 if self.predicts_competing else 2)
        self._hazards = [self._hazard(matrix, outcome, cause) for cause in causes]

    def _hazard(self, matrix: np.ndarray, outcome: Outcome, cause: int) -> Hazard:
        if not np.any(outcome.status == cause):
            size = matrix.shape[1]
            return Hazard(np.zeros(size), np.full((size, size), np.nan), np.empty(0), np.empty(0), 0.0)
        try:
            return self._regress(matrix, outcome, cause, self.penalty)
        except NoMaximum as error:
            terms = listing(repr(self.terms_[k]) for k in error.columns)
        if cause == 1:
            raise InputError(
                f"{terms} has no finite coefficient: it is constant, repeats other terms or separates the "
                "events; drop it or set a penalty."
            )
        label = quoted(outcome.causes[cause - 1])
        note(
            "penalised",
            f"For the cause {label}, {terms} has no finite coefficient, so a penalty of 1 is used.",
        )
        return self._regress(matrix, outcome, cause, 1.0)

    def _limits(self, x: np.ndarray, times: np.ndarray, cause: int = 0) -> np.ndarray:
        """For a risk that is 1 - exp(-H) of the cause's own hazard, as R's `survfit` with "log-log"."""
        hazard, risk = self._hazards[cause], self._risks(x, times)[..., cause]
        if not len(hazard.times):
            return hazard_limits(risk, np.zeros(risk.shape))
        curve = np.exp(hazard.log_baseline - hazard.log_baseline[-1])
        baseline = Baseline.at(times, hazard.times, curve, hazard.events, hazard.means)
        return hazard_limits(risk, baseline.log_error(self._design.matrix(x), hazard.covariance))

    def summary(self, cause: int | str = 1) -> pd.DataFrame:
        """By term: coef, se, the hazard ratio with its 95% limits, and Wald's p-value."""
        chosen = self._chosen(cause)
        if len(chosen) != 1:
            raise InputError(f"Name one of the causes {listing(map(quoted, self.causes_), 20)}.")
        coef, covariance = self._hazards[chosen[0]][:2]
        se = np.sqrt(np.diag(covariance))
        with np.errstate(over="ignore", invalid="ignore"):
            ratios = np.exp([coef, coef - ndtri(0.975) * se, coef + ndtri(0.975) * se])
            p_value = 2 * ndtr(-np.abs(coef / se))
        names = ["coef", "se", "hazard_ratio", "lower", "upper", "p_value"]
        columns = dict(zip(names, [coef, se, *ratios, p_value], strict=True))
        return pd.DataFrame(columns, index=pd.Index(self.terms_, name="term"))

    def details(self) -> dict[str, tuple[pd.DataFrame, str]]:
        terms = pd.Index(self._design.terms(self.schema_.unnamed()), name="term")
        labels = map(str, self.causes_[: len(self._hazards)])
        causes = {label: self.summary(label).set_axis(terms) for label in labels}
        return {"coefficients": (pd.concat(causes, names=["cause"]).reset_index(), "Coefficients.")}

    @property
    def terms_(self) -> list[str]:
        return self._design.terms()

    @property
    def coef_(self) -> np.ndarray:
        return self._hazards[0].coef

    @property
    def covariance_(self) -> np.ndarray:
        return self._hazards[0].covariance

    @property
    def se_(self) -> np.ndarray:
        return np.sqrt(np.diag(self.covariance_))

    @property
    def loglik_(self) -> float:
        return self._hazards[0].loglik

    def _state(self) -> dict[str, Any]:
        hazards = {str(i): hazard._asdict() for i, hazard in enumerate(self._hazards)}
        return {"design": self._design.state(), "hazards": hazards}

    def _restore(self, state: dict[str, Any]) -> None:
        self._design = Design(self.schema_, **state["design"])
        self._hazards = [Hazard(**hazard) for hazard in state["hazards"].values()]
        require(len(self._hazards) == (len(self.causes_) if self.predicts_competing else 1), "causes")
        for hazard in self._hazards:
            require(hazard.coef.shape == self._design.means.shape == (len(self.terms_),), "terms")
            require(hazard.times.shape == hazard.log_baseline.shape == hazard.events.shape, "baseline")
