"""The part of a regression's fit that imputes its missing covariates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from subforest.core.cohort_design import population_shares
from subforest.core.errors import InputError
from subforest.core.limits import MAX_CELLS, limit
from subforest.core.notes import note
from subforest.core.outcome import Outcome
from subforest.core.phrases import option, quoted
from subforest.models.base.risk_model import RiskModel
from subforest.models.covariates.imputation import IMPUTATIONS, MissingData
from subforest.models.formulas.coding import Term
from subforest.models.formulas.design import Design, term_rows
from subforest.models.regression.nested_terms import nested
from subforest.models.regression.withholding import RareTerms, ordinary_rows
from subforest.stats.imputation.terms import OWN, Block, Form, Sources, tabulated


@dataclass(kw_only=True, eq=False, repr=False)
class ImputingFit(RiskModel):
    """`HazardRegression` describes the parameters.

    `_donors` has, for each imputed column, the row (imputations, subjects) that each value comes from.
    """

    form: ClassVar[str] = "cause-specific"  # how its hazards make risks, as an equation's file names it

    formula: str | None = None
    missing: str = "refuse"
    imputations: int = IMPUTATIONS
    impute_all: bool = False
    penalty: float = 0.0
    horizon: float | None = None
    random_state: int | None = 0
    verbose: bool = True

    def _find_rules(self, x: np.ndarray, outcome: Outcome, whole: pd.DataFrame) -> None:
        """Find the values that do not apply. The columns of the `whole` table that the model lacks count."""
        schema, self._rules = self.schema_, []
        if self.missing != "impute" or not np.isnan(x).any():
            return
        others = whole.drop(columns=schema.names, errors="ignore").reset_index(drop=True)
        frame = pd.concat([schema.decode(x), others], axis=1)
        self._missing_data = MissingData.of(frame, outcome, schema.names, self.impute_all)
        for rule in (rule for rule in self._missing_data.rules if rule.gate not in schema.names):
            raise InputError(
                f"{rule.said(self._missing_data.schema)}, so it seems not to apply there: add "
                f"{quoted(rule.gate)} to the formula, or if the values exist but were not recorded, say "
                f"{option('impute_all', True)}."
            )
        self._rules = self._missing_data.rules
        self._missing_data.note_rules(": their terms are 0")

    def _nested(self, terms: list[Term]) -> list[Term]:
        return nested(terms, self._rules, self.schema_)

    def _impute(self, design: Design, x: np.ndarray, outcome: Outcome, strata: np.ndarray | None) -> None:
        """Set the donors and the design."""
        self._design, missing_data = (
            design,
            vars(self).pop("_missing_data", None),
        )  # no patient's values are kept
        self._donors: dict[str, np.ndarray] = {}
        if missing_data is None:
            return
        cells = len(outcome.causes) * len(design.means) ** 2 * self.imputations
        limit(cells, MAX_CELLS, "covariances to pool (causes x terms x terms x imputations)")
        form = _form(design, x)
        self._donors = missing_data.donors(
            outcome, form, self.imputations, self.random_state, self.verbose, strata
        )
        for name in (name for name in self._donors if name in design.tests_for_missing):
            note("not-imputed", f"As in R, is.na and %in% take {quoted(name)} as recorded, not as imputed.")
        if self._donors:  # a copy that is incomplete itself is one only where both are known
            self._design = design.with_aliased(design.with_missing(x), self.penalty > 0)

    def _completed(self, x: np.ndarray) -> Iterator[np.ndarray]:
        """The design matrix of each imputed training set; or the one, if nothing was imputed.

        A term that has a value in R though a covariate is missing, as is.na(acr) has, keeps that value.
        """
        known = self._design.with_missing(x) if self._donors and self._design.tests_for_missing else None
        for number in range(self.imputations if self._donors else 1):
            matrix = self._design.matrix(self._filled(x, number))
            yield matrix if known is None else np.where(np.isnan(known), matrix, known)

    def _filled(self, x: np.ndarray, number: int) -> np.ndarray:
        """The coded covariates of one imputed training set."""
        filled = x.copy()
        for name, rows in self._donors.items():
            column = self.schema_.names.index(name)
            filled[:, column] = x[rows[number], column]
        return filled

    def _learn_moments(self, x: np.ndarray, outcome: Outcome, matrix: np.ndarray, rare: RareTerms) -> None:
        """Give the design its terms' means and covariance in the population, for incomplete patients."""
        if self.missing != "impute":
            return
        ordinary = ordinary_rows(rare.from_design(self._design), matrix, self._donors.values(), outcome)
        shares, matrices = population_shares(outcome), self._completed(x) if self._donors else [matrix]
        found = (_moments(each[ordinary], None if shares is None else shares[ordinary]) for each in matrices)
        means, covariance = (np.mean(each, axis=0) for each in zip(*found, strict=True))
        self._design = replace(self._design, means=means, covariance=covariance)


def _form(design: Design, x: np.ndarray) -> Form:
    """The design's terms, grouped by the columns that they depend on. Complete columns are not told apart."""
    schema, texts, incomplete = design.schema, design.expressions(), np.isnan(x).any(axis=0)
    groups: dict[tuple[int, ...], list[str]] = {}
    for term, text in enumerate(texts):
        columns = tuple(sorted(map(schema.names.index, design.covariates(term))))
        groups.setdefault(columns if incomplete[list(columns)].any() else (OWN,), []).append(text)

    def block(columns: tuple[int, ...], own: list[str]) -> Block:
        if len(columns) == 1:
            return tabulated(columns[0], term_rows(own, schema, x).T)
        part = replace(schema, names=[schema.names[column] for column in columns])

        def values(sources: Sources) -> np.ndarray:
            return term_rows(own, part, np.array([x[sources[c], c] for c in columns]).T).T

        return Block(columns, values)

    return Form(tuple(map(block, groups, groups.values())), is_complete=True)


def _moments(matrix: np.ndarray, shares: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The means and the covariance of the columns. Taking a row off makes that of a constant exactly 0."""
    covariance = np.cov(matrix - matrix[0], rowvar=False, aweights=shares)
    return np.average(matrix, axis=0, weights=shares), np.atleast_2d(covariance)
