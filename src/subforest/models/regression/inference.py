"""What a fitted regression reports: coefficients, hazard ratios and tests."""

from collections.abc import Callable
from typing import Self

import numpy as np
import pandas as pd

from subforest.core.errors import InputError
from subforest.core.phrases import listing, quoted
from subforest.core.progress import Progress
from subforest.models.regression import contrasts, estimable
from subforest.models.regression.estimation import RegressionFit
from subforest.models.regression.nested_terms import nested_within, without_conditions
from subforest.stats.regression.hazard import Hazard
from subforest.stats.regression.likelihood import Terms
from subforest.stats.regression.proportionality import proportionality_statistics
from subforest.stats.rubin import pooled_chi_squares, wald_test

ALL_TERMS = "(all terms)"
_MOST_TESTED = 200  # terms, past which a report has no tests
_RATIOS = (
    "{} with 95% intervals. Where covariates interact, each is compared at the values of the others that are "
    "given."
)
_TESTS = (
    "Tests of each term, with a spline's parts and a column's levels taken together. A small Wald p says "
    "that it has an effect; a small proportional p, that its hazard ratio changes during follow-up."
)


class RegressionTables(RegressionFit):
    def summary(self, cause: int | str = 1) -> pd.DataFrame:
        """By term: coef, se, the hazard ratio with its 95% limits, and Wald's p-value.

        >>> Cox().fit(X, y).summary()[["coef", "se", "hazard_ratio"]].round(2)
                  coef    se  hazard_ratio
        term
        age      -0.05  0.00          0.95
        sex=male  0.49  0.15          1.64
        egfr     -0.14  0.01          0.87
        """
        hazard, shown = self._hazards[self._position(cause)], self._design.tabulated
        non_finite = estimable.non_finite_terms(self._design, hazard)
        ratios = estimable.ratios(hazard, np.eye(len(hazard.coef)), non_finite)
        return pd.DataFrame(ratios).iloc[shown].set_axis(pd.Index(self.terms_, name="term"))

    def hazard_ratios(self, cause: int | str = 1) -> pd.DataFrame:
        """By covariate, whatever terms it enters by: `contrast` (such as "70 vs 60" or "per doubling"), the
        values of those that it interacts with (`given`), the hazard ratio, its 95% limits, and p_value.

        >>> ratios = Cox(formula="sex + log(egfr)").fit(X, y).hazard_ratios()
        >>> ratios[["covariate", "contrast", "hazard_ratio", "lower", "upper"]].round(2)
          covariate        contrast  hazard_ratio  lower  upper
        0       sex  male vs female          1.71   1.28   2.29
        1      egfr    per doubling          0.21   0.16   0.28
        """
        hazard, shown = self._hazards[self._position(cause)], self.schema_.unnamed()
        words, differences = contrasts.contrasts(
            without_conditions(self._design), self._comparison_values, shown
        )
        if nested := nested_within(self._design):
            typical, further = contrasts.contrasts(self._design, self._comparison_values, shown)
        for gate, columns in nested.items():
            # No woman has her menopause at 0, so each such ratio is also given at a usual value.
            rows = np.flatnonzero(words["covariate"] == gate)
            words.loc[rows, "given"] = _also(words["given"][rows], f"terms of {listing(columns)} at 0")
            own, after = (typical["covariate"] == gate).to_numpy(), rows.max(initial=-1) + 1
            usual = typical[own].assign(given=_also(typical["given"][own], f"typical {listing(columns)}"))
            words = pd.concat([words[:after], usual, words[after:]], ignore_index=True)
            differences = np.insert(differences, after, further[own], axis=0)
        non_finite = estimable.non_finite_contrasts(self._design, hazard, words["covariate"], differences)
        return words.assign(**estimable.ratios(hazard, differences, non_finite)).drop(columns=["coef", "se"])

    def wald_tests(self, cause: int | str = 1) -> pd.DataFrame:
        """Whether each of the formula's terms has an effect, and all together: chi_square, df and p_value.

        >>> Cox(formula="rcs(age, 4) + sex").fit(X, y).wald_tests().round(2)
                     chi_square  df  p_value
        term
        rcs(age, 4)      122.16   3      0.0
        sex               15.31   1      0.0
        (all terms)      137.73   4      0.0
        """
        hazard = self._hazards[self._position(cause)]
        between = hazard.between if hazard.imputations > 1 else 0 * hazard.covariance

        def test(terms: list[int]) -> tuple[float, float]:
            block = np.ix_(terms, terms)
            if not terms or not np.all(np.abs(hazard.covariance[terms, terms]) > 0):
                return np.nan, np.nan
            if len(hazard.naive) and _is_singular(hazard.covariance[block], hazard.naive[block]):
                return np.nan, np.nan
            return wald_test(hazard.coef[terms], hazard.covariance[block], between[block], hazard.imputations)

        return self._tests(hazard, *np.transpose(list(map(test, self._groups().values()))))

    def proportional_hazards(self, cause: int | str = 1) -> pd.DataFrame:
        """As `wald_tests`, for whether a hazard ratio changes with time, as R's `cox.zph`.

        >>> Cox().fit(X, y).proportional_hazards().round(2)
                     chi_square  df  p_value
        term
        age                8.44   1     0.00
        sex                2.48   1     0.12
        egfr               0.12   1     0.73
        (all terms)       11.44   3     0.01
        """
        position, groups, (x, outcome) = self._position(cause), self._groups(), self._kept()
        hazard, design, free = self._hazards[position], self._design, self._design.estimated
        terms, statistics = [free.searchsorted(terms).tolist() for terms in groups.values()], []
        with Progress("Testing proportional hazards", hazard.imputations, self.verbose) as progress:
            for matrix in self._completed(x) if len(hazard.times) and len(free) else ():
                sets, own = self._risk_sets(outcome, position + 1), hazard
                if self._donors:
                    own = self._hazard(design, self._fitter(design, matrix), outcome, position + 1)
                coef = (own.coef + own.to_limit[:-1] if len(own.divergent) else own.coef)[free]
                standardised = Terms.of(*design.split(matrix))
                statistics.append(proportionality_statistics(standardised, sets, coef, terms, own.penalty))
                progress.step()
        df = np.array([len(each) or np.nan for each in terms])
        return self._tests(hazard, *pooled_chi_squares(np.array(statistics or [np.nan * df]), df))

    def details(self) -> dict[str, tuple[pd.DataFrame, str]]:
        shown = self._without_rare()

        def by_cause(table: Callable[[str], pd.DataFrame]) -> pd.DataFrame:
            tables = {label: table(label) for label in map(str, self.causes_[: len(self._hazards)])}
            return pd.concat(tables, names=["cause"]).reset_index(level=0).reset_index(drop=True)

        terms = pd.Index(shown._design.terms(self.schema_.unnamed()), name="term")[self._design.tabulated]
        ratios = estimable.with_remarks(by_cause(shown.hazard_ratios))
        kind = "Subdistribution hazard ratios" if self.form == "fine-gray" else "Hazard ratios"
        ratios = ratios if ratios["given"].any() else ratios.drop(columns="given")
        coefs = estimable.with_remarks(by_cause(lambda c: shown.summary(c).set_axis(terms).reset_index()))
        tables = {"hazard_ratios": (ratios, _RATIOS.format(kind)), "coefficients": (coefs, "Coefficients.")}
        if self._training is not None and len(terms) <= _MOST_TESTED:
            tables["term_tests"] = by_cause(lambda cause: self._both_tests(cause, shown)), _TESTS
        return tables

    @property
    def terms_(self) -> list[str]:
        names = self._design.terms()
        return [names[term] for term in self._design.tabulated]

    @property
    def coef_(self) -> np.ndarray:
        hazard = self._hazards[0]
        return (hazard.coef + estimable.non_finite_terms(self._design, hazard))[self._design.tabulated]

    @property
    def covariance_(self) -> np.ndarray:
        shown, lacking = self._design.tabulated, np.where(np.isfinite(self.coef_), 0, np.abs(self.coef_))
        return self._hazards[0].covariance[np.ix_(shown, shown)] + lacking + lacking[:, None]

    @property
    def se_(self) -> np.ndarray:
        return np.sqrt(np.diag(self.covariance_))

    @property
    def loglik_(self) -> float:
        return self._hazards[0].loglik

    def _position(self, cause: int | str) -> int:
        chosen = self._chosen(cause)
        if len(chosen) != 1:
            raise InputError(f"Name one of the causes {listing(map(quoted, self.causes_), 20)}.")
        return chosen[0]

    def _groups(self) -> dict[str, list[int]]:
        """The terms that are tested together. Aliased ones are left out, which may leave a group empty."""
        groups = self._design.groups() | {ALL_TERMS: self._design.tabulated.tolist()}
        return {label: [k for k in terms if k not in self._design.aliased] for label, terms in groups.items()}

    def _tests(self, hazard: Hazard, chi_square: np.ndarray, p_value: np.ndarray) -> pd.DataFrame:
        """Neither test holds for a group with an infinite coefficient."""
        groups, non_finite = self._groups(), estimable.non_finite_terms(self._design, hazard)
        lacking = np.array([np.nan if non_finite[k].any() or not k else 0 for k in groups.values()])
        df = [len(terms) for terms in groups.values()]
        columns = {"chi_square": chi_square + lacking, "df": df, "p_value": p_value + lacking}
        return pd.DataFrame(columns, index=pd.Index(groups, name="term"))

    def _both_tests(self, cause: str, shown: Self) -> pd.DataFrame:
        wald = shown.wald_tests(cause)
        score = self.proportional_hazards(cause).where(wald["p_value"].notna(), axis=0)
        columns = {"df": wald["df"], "chi_square_wald": wald["chi_square"], "p_wald": wald["p_value"]}
        columns |= {"chi_square_proportional": score["chi_square"], "p_proportional": score["p_value"]}
        return pd.DataFrame(columns).reset_index()


def _is_singular(robust: np.ndarray, naive: np.ndarray) -> bool:
    """Whether a robust covariance lacks a direction, as it does with no more clusters than terms."""
    return bool(np.abs(np.linalg.eigvals(np.linalg.lstsq(naive, robust)[0])).min() < 1e-9)


def _also(given: pd.Series, held: str) -> list[str]:
    return [f"{each}, {held}" if each else held for each in given]
