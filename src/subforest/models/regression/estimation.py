"""How any of the regressions is fitted, and what is left of that fit without its rare terms."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from subforest.core.disclosure import MIN_CATEGORY, too_few
from subforest.core.errors import InputError
from subforest.core.inputs import as_pandas
from subforest.core.limits import MAX_CELLS, limit
from subforest.core.notes import note
from subforest.core.outcome import Outcome
from subforest.core.phrases import listing, quoted
from subforest.core.progress import Progress
from subforest.models.base.risk_model import RiskModel
from subforest.models.covariates.imputation import IMPUTATIONS, donor_rows
from subforest.models.covariates.schema import Schema
from subforest.models.formulas.coding import Term
from subforest.models.formulas.design import Design
from subforest.models.formulas.formula import Formula, plain_terms
from subforest.models.regression import contrasts, estimable, missing_values
from subforest.models.regression.baseline_file import StoredBaselines
from subforest.models.regression.hazard import Hazard
from subforest.models.regression.recoding import Fitted, recoded
from subforest.models.regression.withholding import (
    RareTerms,
    known_in_few_cases,
    ordinary_rows,
    without_coefficients,
    without_estimates,
)
from subforest.stats.regression.likelihood import Terms

_NO_TABLE = pd.DataFrame()


class RegressionFit(RiskModel):
    """`HazardRegression` describes the parameters."""

    form: ClassVar[str] = "cause-specific"  # how its hazards make risks, as an equation's file names it

    def __init__(
        self,
        *,
        formula: str | None = None,
        missing: str = "refuse",
        imputations: int = IMPUTATIONS,
        penalty: float = 0.0,
        horizon: float | None = None,
        random_state: int | None = 0,
        verbose: bool = True,
    ) -> None:
        self.formula = formula
        self.missing = missing
        self.imputations = imputations
        self.penalty = penalty
        self.horizon = horizon
        self.random_state = random_state
        self.verbose = verbose

    @abstractmethod
    def _regress(self, terms: Any, outcome: Outcome, cause: int, penalty: float) -> Hazard:
        """Fit the hazard of the status `cause`, which somebody has, to terms as `_prepared` gives them."""

    def _prepared(self, design: Design, matrix: np.ndarray) -> Any:
        """The terms in the form that the fits of all causes share."""
        return Terms.of(*design.split(matrix))

    @property
    def _keeps_rare_levels(self) -> bool:  # type: ignore[override]
        return self.missing != "indicator"

    def fit(self, X: Any, y: Any) -> Self:
        """With a formula, the model has only the columns that it names. The rest of X helps to impute.

        >>> Cox(formula="age + log(egfr)").fit(X, y).feature_names_in_.tolist()
        ['age', 'egfr']
        """
        if self.missing not in ("refuse", "impute", "indicator") or not 0 <= self.penalty < np.inf:
            raise InputError("missing must be 'refuse', 'impute' or 'indicator', and penalty 0 or more.")
        X, self._formula = as_pandas(X), None
        needed = isinstance(X, pd.DataFrame) and (self.formula is not None or self.missing == "impute")
        self._whole = X.rename(columns=str) if needed else _NO_TABLE
        try:
            if self.formula is not None:
                if not isinstance(X, pd.DataFrame):
                    raise InputError("A formula needs X as a table with named columns.")
                self._formula = Formula(self.formula, self._whole.columns)
                X = self._formula.columns_of(self._whole)
            return super().fit(X, y)
        finally:
            del self._whole

    @property
    def specification(self) -> str:
        """For a report: the terms, the penalty and what is done about missing values."""
        said = [f"Its formula is {self.formula}." if self.formula else "Its terms are linear."]
        said += [f"It has a ridge penalty of {self.penalty:g}."] if self.penalty else []
        if self.missing == "indicator":
            said.append("A missing value takes the mean and an indicator.")
        elif (count := self._hazards[0].imputations) > 1:
            said.append(f"Missing values were imputed {count} times, and the fits pooled by Rubin's rules.")
        return " ".join(said)

    def _terms(
        self, schema: Schema, x: np.ndarray, common_reference: bool, rounding: float = 0.0
    ) -> list[Term]:
        """R's terms, or with these options those of a file. `Coder` explains them."""
        if self._formula:
            return self._formula.terms(schema, x, common_reference, rounding)
        return plain_terms(schema, common_reference)

    def _fit(self, x: np.ndarray, outcome: Outcome) -> None:
        schema = self.schema_
        terms = self._terms(schema, x, not self._keeps_rare_levels)
        self._design, matrix = Design.learn(schema, terms, x, self.missing)
        self._landmarks = contrasts.landmarks(schema, x) if self._formula else {}
        self._donors: dict[str, np.ndarray] = {}
        if self.missing == "impute" and np.isnan(x).any():
            cells = len(outcome.causes) * len(terms) ** 2 * self.imputations
            limit(cells, MAX_CELLS, "covariances to pool (causes x terms x terms x imputations)")
            others = self._whole.drop(columns=schema.names, errors="ignore").reset_index(drop=True)
            frame = pd.concat([schema.decode(x), others], axis=1)
            self._donors = donor_rows(
                frame, outcome, schema.names, self.imputations, self.random_state, self.verbose
            )
        for name in (name for name in self._donors if name in self._design.tests_for_missing):
            note(
                "not-imputed",
                f"As in R, is.na and %in% take {quoted(name)} as recorded, not as imputed.",
            )
        self._design = self._design.with_aliased(matrix, self.penalty > 0)
        if self._donors:  # a copy that is incomplete itself is one only where both are known
            self._design = self._design.with_aliased(self._design.with_missing(x), self.penalty > 0)
        estimable.note_aliased(self._design)
        self._stored: StoredBaselines | None = None
        rare = RareTerms.of(self._design, x)
        if not self._keeps_rare_levels:  # it need not match R, so it is fitted as its file will hold it
            self._design = rare.from_design(self._design)
        self._spread, moments = missing_values.TermCovariance(np.empty(0)), []
        if self.missing == "impute":
            ordinary = ordinary_rows(rare.from_design(self._design), matrix, self._donors.values())

        def matrices() -> Iterator[np.ndarray]:
            for completed in self._completed(x) if self._donors else [matrix]:
                if self.missing == "impute":
                    moments.append(missing_values.moments(completed[ordinary]))
                yield completed

        self._hazards = self._estimate(matrices(), outcome, scarce := self._scarce_terms(x, outcome))
        if moments:
            means, covariance = (np.mean(each, axis=0) for each in zip(*moments, strict=True))
            self._design, self._spread = (
                self._design.centred_on(means),
                missing_values.TermCovariance(covariance),
            )
        self._note_terms(x, outcome, rare, scarce)
        self._hazards = list(map(without_estimates, self._hazards, scarce))

    def _scarce_terms(self, x: np.ndarray, outcome: Outcome) -> list[list[int]]:
        """For each cause that is fitted, the terms that it leaves out, as too few of its cases have them."""
        causes = range(1, len(outcome.causes) + 1 if self.predicts_competing else 2)
        if self._keeps_rare_levels:
            return [[] for _ in causes]
        return [known_in_few_cases(self._design, x, outcome.status == cause) for cause in causes]

    def _estimate(
        self, matrices: Iterable[np.ndarray], outcome: Outcome, scarce: list[list[int]]
    ) -> list[Hazard]:
        """Each cause's hazard without its `scarce` terms, pooled over the matrices of the imputed sets."""
        fits: list[list[Hazard]] = [[] for _ in scarce]
        with Progress(
            "Fitting", len(fits) * (self.imputations if self._donors else 1), self.verbose
        ) as progress:
            for matrix in matrices:
                shared = self._prepared(self._design, matrix)
                for cause, terms in enumerate(scarce, 1):
                    design = self._design.without(terms)
                    prepared = self._prepared(design, matrix) if terms else shared
                    fits[cause - 1].append(self._hazard(design, prepared, outcome, cause))
                    progress.step()
        return list(map(Hazard.pooled, fits))

    def _hazard(self, design: Design, prepared: Any, outcome: Outcome, cause: int) -> Hazard:
        """The fit in all the design's terms: an aliased one has the coefficient 0, and an offset 1."""
        size = len(design.means)
        if not np.any(outcome.status == cause):
            return Hazard(np.zeros(size), np.full((size, size), np.nan), np.empty(0), np.empty(0), 0.0)
        hazard = self._regress(prepared, outcome, cause, self.penalty)._replace(penalty=self.penalty)
        if len(design.estimated) < size:
            places = np.eye(size)[:, design.estimated]
            hazard = hazard.reparametrised(places, places.T)
            hazard.coef[design.offsets] = 1
        return hazard

    def _completed(self, x: np.ndarray) -> Iterator[np.ndarray]:
        """The design matrix of each imputed training set; or the one, if nothing was imputed.

        A term that has a value in R though a covariate is missing, as is.na(acr) has, keeps that value.
        """
        known = self._design.with_missing(x) if self._donors and self._design.tests_for_missing else None
        for number in range(self.imputations if self._donors else 1):
            filled = x.copy()
            for name, rows in self._donors.items():
                column = self.schema_.names.index(name)
                filled[:, column] = x[rows[number], column]
            matrix = self._design.matrix(filled)
            yield matrix if known is None else np.where(np.isnan(known), matrix, known)

    def _note_terms(self, x: np.ndarray, outcome: Outcome, rare: RareTerms, scarce: list[list[int]]) -> None:
        """Names the terms that are rare, left out for a cause, or without a finite estimate."""
        design, hazards = self._design, self._hazards
        if rare.related and self._keeps_rare_levels:
            (design, hazards, _), rare = self._with_rare_terms_apart(x)
            hazards, design = [rare.from_hazard(h, design) for h in hazards], rare.from_design(design)
        names = list(map(quoted, design.terms(self.schema_.unnamed())))
        if terms := listing(names[k] for k in rare.related if not design.marks_missing(k)):
            done = (
                "fitted as in R, but left out of files and reports" if self._keeps_rare_levels else "left out"
            )
            note("rare-term", f"A term that rests on under {MIN_CATEGORY} patients is {done}: {terms}.")
        for cause, (hazard, left_out) in enumerate(zip(hazards, scarce, strict=True), 1):
            if left_out:
                label, terms = quoted(outcome.causes[cause - 1]), listing(names[k] for k in left_out)
                why = f"it is known in under {MIN_CATEGORY} who had that"
                note("scarce-term", f"For the cause {label}, {terms} is left out: {why}.")
            if len(hazard.divergent):
                estimable.check_unbounded(design, hazard, outcome, cause, design.matrix(x))

    def _with_rare_terms_apart(
        self, x: np.ndarray, roundings: Iterable[float] = (0.0,)
    ) -> tuple[Fitted, RareTerms]:
        """The fit on terms among which a rare level is never the reference, and those that are rare."""
        fitted = Fitted(self._design, self._hazards, self._spread.covariance)
        fitted = recoded(
            fitted, (self._terms(self._design.schema, x, True, rounding) for rounding in roundings), x
        )
        return fitted, RareTerms.of(fitted.design, x)

    def _without_rare(self, roundings: Iterable[float] = (0.0,)) -> Self:
        """A copy without the coefficients that rest on a few patients, on terms of one of the `roundings`."""
        if not self._training:
            return self
        twin, x = copy(self), self._training[0]
        (design, hazards, covariance), rare = self._with_rare_terms_apart(x, roundings)
        twin._design, twin._hazards = rare.from_design(design), [rare.from_hazard(h, design) for h in hazards]
        twin._spread = missing_values.TermCovariance(rare.from_spread(covariance))
        for cause, hazard in enumerate(twin._hazards):
            if too_few(hazard.events.sum()):
                twin._hazards[cause] = without_coefficients(hazard, twin._design.matrix(x))
        return twin
