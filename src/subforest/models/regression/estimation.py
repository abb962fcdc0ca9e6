"""How any of the regressions is fitted, and what is left of that fit without its rare terms."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from subforest.core.cohort_design import distinct_rows, first_rows, population_shares
from subforest.core.disclosure import MIN_CATEGORY, too_few
from subforest.core.errors import InputError
from subforest.core.inputs import as_pandas, refuse_rows
from subforest.core.notes import note
from subforest.core.outcome import CENSORED, DESIGN, EVENT, Outcome
from subforest.core.phrases import counted, listing, quoted
from subforest.core.progress import Progress
from subforest.models.covariates.schema import Schema
from subforest.models.formulas.coding import Term
from subforest.models.formulas.design import Design
from subforest.models.formulas.formula import Formula, plain_terms
from subforest.models.regression import contrasts, estimable
from subforest.models.regression.grouping import Grouping
from subforest.models.regression.imputing import ImputingFit
from subforest.models.regression.recoding import recoded
from subforest.models.regression.withholding import (
    RareTerms,
    known_in_few_cases,
    without_coefficients,
    without_estimates,
)
from subforest.stats.regression.hazard import Hazard
from subforest.stats.regression.likelihood import Terms
from subforest.stats.regression.monotone_likelihood import fit_to_limit
from subforest.stats.regression.risk_sets import RiskSets

_NO_TABLE = pd.DataFrame()


@dataclass(kw_only=True, eq=False, repr=False)
class RegressionFit(ImputingFit):
    """`HazardRegression` describes the parameters."""

    _supports = tuple(DESIGN)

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
        self._whole = X if needed else _NO_TABLE
        if not all(isinstance(name, str) for name in self._whole.columns.tolist()):
            self._whole = X.rename(columns=str)
        try:
            if self.formula is not None:
                if not isinstance(X, pd.DataFrame):
                    raise InputError("A formula needs X as a table with named columns.")
                self._formula = Formula(self.formula, self._whole.columns.tolist())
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
        self._grouping: Grouping | None = self._group(x, outcome)
        self._find_rules(x, outcome, self._whole)
        terms = self._nested(self._terms(schema, x, not self._keeps_rare_levels))
        design, matrix = Design.learn(schema, terms, x, self.missing, shares=self._shares(outcome))
        design = replace(design, strata=self._strata_name)
        self._compared_at: dict[str, list[float]] | None = None if self._formula else {}
        self._impute(design.with_aliased(matrix, self.penalty > 0), x, outcome, self._grouping.strata)
        estimable.note_aliased(self._design)
        self._grouping = self._with_censoring_groups(self._grouping, x, outcome)
        self._design = estimable.without_absorbed(
            self._design, matrix, self._grouping.strata, self.penalty > 0
        )
        rare = RareTerms.of(self._design, x, outcome)
        if not self._keeps_rare_levels:  # it need not match R, so it is fitted as its file will hold it
            self._design = rare.from_design(self._design)
        matrices = self._completed(x) if self._donors else [matrix]
        self._hazards = self._estimate(matrices, outcome, scarce := self._scarce_terms(x, outcome))
        self._learn_moments(x, outcome, matrix, rare)
        self._note_terms(x, outcome, rare, scarce)
        self._hazards = list(map(without_estimates, self._hazards, scarce))

    @property
    def _comparison_values(self) -> dict[str, list[float]]:
        if self._compared_at is None:
            x, outcome = self._kept()
            self._compared_at = contrasts.comparison_values(self.schema_, x[first_rows(outcome)])
        return self._compared_at

    @property
    def _strata_name(self) -> str | None:
        return self._formula.strata if self._formula else None

    @property
    def _is_matched(self) -> bool:
        return bool(self._strata_name) and self._strata_name not in self.schema_.categories

    def _shares(self, outcome: Outcome) -> np.ndarray | None:
        """How the rows weigh in the terms' means. That matters only if these stand in for missing terms."""
        return population_shares(outcome) if self.missing == "indicator" else None

    def _group(self, x: np.ndarray, outcome: Outcome) -> Grouping:
        strata = None
        if name := self._strata_name:
            column = x[:, self.schema_.names.index(name)]
            rare = "" if self._keeps_rare_levels else f", or is that of under {MIN_CATEGORY} patients"
            refuse_rows(np.isnan(column), f"The stratum {quoted(name)} is missing{rare}")
            strata = column.astype(np.intp)
        if self._is_matched and strata is not None:
            return Grouping(strata, np.full(strata.max() + 1, -np.inf))
        grouping = Grouping.of(outcome, strata, self.first_time_)
        late = grouping.counts(outcome)
        if not np.any(late & (outcome.status == EVENT)):
            raise InputError("Every event comes while hardly anybody is at risk, so there is no baseline.")
        if (early := ~late & (outcome.status != CENSORED)).any():
            text = "Some events came while hardly anybody had entered. The baselines start after them."
            note("early-events", text, aside=f"That concerns {counted(early.sum(), 'row')}.")
        return grouping

    def _with_censoring_groups(self, grouping: Grouping, x: np.ndarray, outcome: Outcome) -> Grouping:
        """Only Fine and Gray's risk sets need any."""
        return grouping

    def _scarce_terms(self, x: np.ndarray, outcome: Outcome) -> list[list[int]]:
        """For each cause that is fitted, the terms that it leaves out, as too few of its cases have them."""
        causes = range(1, len(outcome.causes) + 1 if self.predicts_competing else 2)
        if self._keeps_rare_levels:
            return [[] for _ in causes]
        people = distinct_rows(outcome)
        return [known_in_few_cases(self._design, x, people & (outcome.status == cause)) for cause in causes]

    def _estimate(
        self, matrices: Iterable[np.ndarray], outcome: Outcome, scarce: list[list[int]]
    ) -> list[Hazard]:
        """Each cause's hazard without its `scarce` terms, pooled over the matrices of the imputed sets."""
        fits: list[list[Hazard]] = [[] for _ in scarce]
        n_fits = len(fits) * (self.imputations if self._donors else 1)
        with Progress("Fitting", n_fits, self.verbose) as progress:
            for matrix in matrices:
                shared = self._fitter(self._design, matrix)
                for cause, terms in enumerate(scarce, 1):
                    design = self._design.without(terms)
                    fitter = self._fitter(design, matrix) if terms else shared
                    fits[cause - 1].append(self._hazard(design, fitter, outcome, cause))
                    progress.step()
        return list(map(Hazard.pooled, fits))

    def _risk_sets(self, outcome: Outcome, cause: int) -> RiskSets:
        assert self._grouping
        return self._grouping.risk_sets(outcome, cause, self.form)

    def _has_events(self, outcome: Outcome, cause: int) -> bool:
        assert self._grouping
        return bool(np.any((outcome.status == cause) & self._grouping.counts(outcome)))

    def _fitter(self, design: Design, matrix: np.ndarray) -> Callable[[RiskSets], Hazard]:
        """What fits this matrix's `estimated` terms, to the risk sets of any cause."""
        terms, robust = Terms.of(*design.split(matrix)), self.form == "fine-gray" and not self.penalty
        return lambda sets: fit_to_limit(
            terms, sets, terms.penalties(self.penalty, sets.outcome), robust or sets.needs_robust
        )

    def _hazard(self, design: Design, fitter: Callable[..., Hazard], outcome: Outcome, cause: int) -> Hazard:
        """The fit in all the design's terms: an aliased one has the coefficient 0, and an offset 1."""
        size = len(design.means)
        if not self._has_events(outcome, cause):
            return Hazard(np.zeros(size), np.full((size, size), np.nan), np.empty(0), np.empty(0), 0.0)
        hazard = fitter(self._risk_sets(outcome, cause))._replace(penalty=self.penalty)
        if len(design.estimated) < size:
            places = np.eye(size)[:, design.estimated]
            hazard = hazard.reparametrised(places, places.T)
            hazard.coef[design.offsets] = 1
        return hazard

    def _note_terms(self, x: np.ndarray, outcome: Outcome, rare: RareTerms, scarce: list[list[int]]) -> None:
        """Names the terms that are rare, left out for a cause, or without a finite estimate."""
        design, hazards = self._design, self._hazards
        if rare.related and self._keeps_rare_levels:
            design, hazards, rare = self._with_rare_terms_withheld(x, outcome)
        names = list(map(quoted, design.terms(self.schema_.unnamed())))
        if terms := listing(names[k] for k in rare.related if not design.marks_missing(k)):
            how = "fitted as in R, but left out of files and reports"
            how = how if self._keeps_rare_levels else "left out"
            note("rare-term", f"A term that rests on under {MIN_CATEGORY} patients is {how}: {terms}.")
        for cause, (hazard, left_out) in enumerate(zip(hazards, scarce, strict=True), 1):
            if left_out:
                label, terms = quoted(outcome.causes[cause - 1]), listing(names[k] for k in left_out)
                why = f"it is known in under {MIN_CATEGORY} who had that"
                note("scarce-term", f"For the cause {label}, {terms} is left out: {why}.")
            if len(hazard.divergent):
                estimable.check_unbounded(design, hazard, outcome, cause, design.matrix(x))

    def _with_rare_terms_withheld(
        self, x: np.ndarray, outcome: Outcome, roundings: Iterable[float] = (0.0,)
    ) -> tuple[Design, list[Hazard], RareTerms]:
        """The fit is first carried over to terms among which a rare level is never the reference."""
        candidates = (self._terms(self._design.schema, x, True, rounding) for rounding in roundings)
        design, hazards = recoded(self._design, self._hazards, map(self._nested, candidates), x)
        rare = RareTerms.of(design, x, outcome)
        return rare.from_design(design), [rare.from_hazard(hazard, design) for hazard in hazards], rare

    def _without_rare(self, roundings: Iterable[float] = (0.0,)) -> Self:
        """A copy without the coefficients that rest on a few patients, on terms of one of the `roundings`."""
        if not self._training:
            return self
        shown, (x, outcome) = copy(self), self._training
        shown._design, shown._hazards, _ = self._with_rare_terms_withheld(x, outcome, roundings)
        for cause, hazard in enumerate(shown._hazards):
            if too_few(hazard.events.sum()):
                shown._hazards[cause] = without_coefficients(hazard, shown._design.matrix(x))
        return shown
