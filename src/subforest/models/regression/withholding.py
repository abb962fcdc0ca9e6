"""Coefficients that rest on a few patients, and which a file or a report therefore leaves out.

A term that one patient alone has says how that patient fared, and its covariance with the other terms holds
their covariates. It is withheld as if it were aliased, so everybody else keeps their risk exactly. A cause
with one event is no better: the score equation says that its coefficients point at that patient.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from subforest.core.disclosure import MIN_CATEGORY, too_few
from subforest.core.outcome import Outcome
from subforest.models.formulas.design import Design
from subforest.stats.regression.collinearity import high_leverage, relations
from subforest.stats.regression.hazard import Hazard


class RareTerms(NamedTuple):
    """The terms that follow from others, or are constant, in all but a few patients."""

    related: dict[int, np.ndarray]  # how they do so, as in `Design.aliased`
    unknown: tuple[int, ...]  # those of them that are missing in all but a few

    @classmethod
    def of(cls, design: Design, x: np.ndarray, outcome: Outcome) -> "RareTerms":
        """Finds them in the coded covariates x of the training set."""
        if outcome.patient is not None:
            rows = np.unique(_first_alike(x, outcome.patient))
            x, outcome = x[rows], outcome.take(rows)
        matrix, size = design.with_missing(x), len(design.means)
        most_rows = 1 if outcome.patient is None else np.bincount(outcome.patient).max()
        few, related, unknown = _set_apart(design, x, matrix), {}, []
        for term in np.intersect1d(design.estimated, _nearly_constant(matrix, most_rows)).tolist():
            known = ~np.isnan(matrix[:, term])
            values, counts = np.unique(matrix[known, term], return_counts=True)
            if too_few(outcome.take(known).n_patients):
                unknown.append(term)
                related[term] = np.eye(1, size + 1, term)[0]
            elif len(values) and too_few(
                outcome.take(known & (matrix[:, term] != values[counts.argmax()])).n_patients
            ):
                related[term] = np.append(np.eye(1, size, term), -values[counts.argmax()])
        if few.any():  # a combination of terms may then set them apart, though no single term does
            curves = [k for terms in design.smooth() for k in terms[1:]]
            rest = np.setdiff1d(design.estimated, [*related, *curves])
            for place, weights in relations(design.matrix(x[~few])[:, rest]).items():
                related[int(rest[place])] = np.zeros(size + 1)
                related[int(rest[place])][[*rest, -1]] = weights / weights[place]
        for term, weights in design.aliased.items():  # as a lone smoker's age is a multiple of `smoker`
            if through := [k for k in related if weights[k] and k not in design.aliased]:
                new = weights - sum(weights[k] * related[k] for k in through)
                related[term] = np.where(np.abs(new) > 1e-9 * np.abs(weights), new, 0) / new[term]
        return cls(related, tuple(unknown))

    def from_design(self, design: Design) -> Design:
        """The design in which these terms are aliased, and are correlated with no other."""
        covariance, terms = design.covariance.copy(), list(self.related)
        if covariance.size:
            covariance[terms] = covariance[:, terms] = 0
            covariance[terms, terms] = 1e-12
        design = replace(design, aliased=design.aliased | self.related, covariance=covariance)
        return design.with_implied_means(terms)

    def from_hazard(self, hazard: Hazard, design: Design) -> Hazard:
        """Each withheld coefficient passes to the terms, and to the baseline, that its term follows from."""
        if not self.related or not len(hazard.times):
            return hazard
        size = len(hazard.coef)
        to_old, to_new = np.eye(size + 1, size), np.eye(size)
        for term, weights in self.related.items():
            to_old[:, term] -= weights
            to_new[term, term] = 0
        to_old[-1, list(self.unknown)] = design.means[list(self.unknown)]
        new = hazard.reparametrised(to_old, to_new)
        if not len(hazard.divergent):
            return new
        left = new.divergent * (np.abs(new.divergent) > 1e-3 * np.abs(hazard.divergent).max(axis=1)[:, None])
        left = left[left.any(axis=1)]
        return new._replace(divergent=left, to_limit=new.to_limit if len(left) else np.empty(0))


def known_in_few_cases(design: Design, x: np.ndarray, cases: np.ndarray) -> list[int]:
    """The terms of numbers that were recorded in only a few of one cause's many `cases`.

    Their coefficients for that cause would point at those patients' values.
    """
    known, schema = np.count_nonzero(x[cases] == x[cases], axis=0), design.schema
    scarce = {schema.names[column] for column in np.flatnonzero(too_few(known) & ~too_few(cases.sum()))}
    scarce -= schema.categories.keys() | schema.codes
    terms = design.estimated.tolist() if scarce else []
    return [k for k in terms if scarce.intersection(design.covariates(k)) and not design.marks_missing(k)]


def without_estimates(hazard: Hazard, terms: list[int]) -> Hazard:
    """The hazard whose tables show these terms as not estimable."""
    if not terms:
        return hazard
    size = len(hazard.coef)
    divergent = np.vstack([hazard.divergent.reshape(-1, size), np.eye(size)[terms]])
    to_limit = hazard.to_limit if len(hazard.divergent) else np.zeros(size + 1)
    return hazard._replace(divergent=divergent, to_limit=to_limit)


def without_coefficients(hazard: Hazard, matrix: np.ndarray) -> Hazard:
    """For a cause of a few events: the mean hazard of the patients in the matrix, and no estimates."""
    size, mean = len(hazard.coef), np.logaddexp.reduce(matrix @ hazard.coef) - np.log(len(matrix))
    bare = Hazard(np.zeros(size), np.zeros((size, size)), hazard.times, hazard.log_baseline + mean, 0.0)
    kept = {name: getattr(hazard, name) for name in ("events", "effective", "strata", "pool_strata")}
    bare = bare._replace(**kept, means=0 * hazard.means).with_sums()
    return without_estimates(bare, list(range(size)))


def ordinary_rows(
    design: Design, matrix: np.ndarray, donors: Iterable[np.ndarray], outcome: Outcome
) -> np.ndarray:
    """Marks the patients who do not stand out in the terms, and who were given no value of one who does.

    A mean or a covariance of the terms gives away the whole row of a patient who stands out, as by an
    extreme laboratory value. All such sums that are stored are therefore those of the other patients.
    """
    matrix = np.delete(matrix, list(design.aliased), axis=1)
    if outcome.patient is None:
        ordinary = ~high_leverage(matrix)
    else:
        rows, place = np.unique_inverse(_first_alike(matrix, outcome.patient))
        ordinary = ~high_leverage(matrix[rows])[place]
    return np.all([ordinary, *(ordinary[rows].all(axis=0) for rows in donors)], axis=0)


def _first_alike(values: np.ndarray, patient: np.ndarray) -> np.ndarray:
    """For each row, the first of the same patient with the same values. Copies hide nobody."""
    order = np.argsort(patient, kind="stable")
    before, after = values[order[:-1]], values[order[1:]]
    same = np.all((before == after) | ((before != before) & (after != after)), axis=1)
    new, first = np.append(True, ~same | (np.diff(patient[order]) != 0)), np.empty(len(order), np.intp)
    first[order] = order[new][np.cumsum(new) - 1]
    return first


def _nearly_constant(matrix: np.ndarray, most_rows: int) -> np.ndarray:
    """The columns that may be the same in all but a few. The first rows rule nearly all others out."""
    first = np.sort(matrix[: 100 * most_rows].T)
    known = np.count_nonzero(first == first, axis=1)
    middle = first[np.arange(len(first)), known // 2, None]
    others = np.count_nonzero((first != middle) & (first == first), axis=1)
    return np.flatnonzero((others < MIN_CATEGORY * most_rows) | (known < 2 * MIN_CATEGORY * most_rows))


def _set_apart(design: Design, x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Marks the patients whom the terms set apart, as by a level or a combination of levels that few have."""
    schema, few = design.schema, np.zeros(len(x), bool)
    discrete = schema.categories.keys() | schema.codes
    for names in {frozenset(discrete.intersection(design.covariates(term))) for term in design.estimated}:
        if len(names) > 1 or names & schema.rare.keys():
            own = x[:, [schema.names.index(name) for name in names]]
            known = ~np.isnan(own).any(axis=1)
            _, cell, sizes = np.unique(own[known], axis=0, return_inverse=True, return_counts=True)
            few[known] |= too_few(sizes)[cell]
    groups = design.groups().values()
    for terms in groups:  # the reference of categories that the formula made
        if len(terms) > 1 and not np.any(matrix[:100, terms] % 1 > 0):
            reference = ~matrix[:, terms].any(axis=1)
            few |= reference & too_few(reference.sum())
    uses = Counter(frozenset(design.covariates(k)) for k, *_ in groups if not design.marks_missing(k))
    if max(uses.values(), default=0) > 1:  # two terms such as age and pmin(age, 100) may differ in a few
        apart = high_leverage(design.matrix(x)) & ~few
        few |= apart & too_few(apart.sum())
    return few
