"""Coefficients that rest on a few patients, and which a file or a report therefore leaves out.

A term that one patient alone has says how that patient fared, and its covariance with the other terms holds
their covariates. It is withheld as if it were aliased, so everybody else keeps their risk exactly. A cause
with one event is no better: the score equation says that its coefficients point at that patient.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from subforest.core.disclosure import MIN_CATEGORY, too_few
from subforest.models.formulas.design import Design
from subforest.models.regression.hazard import Hazard
from subforest.stats.regression.collinearity import relations


class RareTerms(NamedTuple):
    """`related` is as `Design.aliased`, for all but the few. `unknown` are terms that only a few have."""

    related: dict[int, np.ndarray]
    unknown: tuple[int, ...] = ()

    @classmethod
    def of(cls, design: Design, x: np.ndarray) -> "RareTerms":
        """From the training set."""
        matrix, size = design.with_gaps(x), len(design.means)
        few, related, unknown = _in_small_cells(design, x, matrix), {}, []
        for term in np.intersect1d(design.free, _nearly_constant(matrix)).tolist():
            known = ~np.isnan(matrix[:, term])
            values, counts = np.unique(matrix[known, term], return_counts=True)
            if too_few(known.sum()):
                unknown.append(term)
                related[term] = np.eye(1, size + 1, term)[0]
            elif len(values) and too_few(known.sum() - counts.max()):
                related[term] = np.append(np.eye(1, size, term), -values[counts.argmax()])
        if few.any():  # a rare reference level, for one, has no term of its own
            rest = np.setdiff1d(design.free, [*related, *(k for terms in design.smooth() for k in terms[1:])])
            for place, weights in relations(design.matrix(x[~few])[:, rest]).items():
                related[int(rest[place])] = np.zeros(size + 1)
                related[int(rest[place])][[*rest, -1]] = weights / weights[place]
        return cls(related, tuple(unknown))

    def from_design(self, design: Design) -> Design:
        """A withheld term's mean is what the other terms make it."""
        means = design.means.copy()
        for term, weights in self.related.items():
            means[term] = 0
            means[term] = -(weights[:-1] @ means + weights[-1])
        return replace(design, means=means, aliased=design.aliased | self.related)

    def from_hazard(self, hazard: Hazard, design: Design) -> Hazard:
        """Each withheld coefficient passes to the terms, and to the baseline, that its term follows from."""
        if not self.related or not len(hazard.times):
            return hazard
        kept, turn, constants = np.eye(len(hazard.coef)), np.eye(len(hazard.coef)), np.zeros(len(hazard.coef))
        for term, weights in self.related.items():
            turn[:, term] -= weights[:-1]
            kept[term, term] = 0
            constants[term] = design.means[term] if term in self.unknown else -weights[-1]
        new = hazard.turned(kept, turn)._replace(log_baseline=hazard.log_baseline + constants @ hazard.coef)
        if not len(hazard.flat):
            return new
        flat = np.where(np.abs(new.flat) > 1e-3 * np.abs(hazard.flat).max(axis=1)[:, None], new.flat, 0)
        if not flat.any():
            return new._replace(flat=np.empty(0), beyond=np.empty(0))
        beyond = np.append(new.beyond[:-1], new.beyond[-1] + constants @ hazard.beyond[:-1])
        return new._replace(flat=flat[flat.any(axis=1)], beyond=beyond)

    def from_spread(self, covariance: np.ndarray) -> np.ndarray:
        """The terms' covariance, in which the withheld ones go with nothing."""
        covariance, terms = covariance.copy(), list(self.related) if len(covariance) else []
        if terms:
            covariance[terms] = covariance[:, terms] = 0
            covariance[terms, terms] = 1e-12
        return covariance


def known_in_few_cases(design: Design, x: np.ndarray, cases: np.ndarray) -> list[int]:
    """The terms of numbers that were recorded in only a few of one cause's many `cases`.

    Their coefficients for that cause would point at those patients' values.
    """
    known, schema = np.count_nonzero(x[cases] == x[cases], axis=0), design.schema
    scarce = {schema.names[column] for column in np.flatnonzero(too_few(known) & ~too_few(cases.sum()))}
    scarce -= schema.categories.keys() | schema.codes
    terms = design.free.tolist() if scarce else []
    return [
        term for term in terms if scarce.intersection(design.covariates(term)) and not design.marks_gaps(term)
    ]


def without_estimates(hazard: Hazard, terms: list[int]) -> Hazard:
    """Tables then show these terms as not estimable."""
    flat = np.eye(len(hazard.coef))[terms]
    if len(hazard.flat):
        return hazard._replace(flat=np.vstack([hazard.flat, flat]))
    return hazard._replace(flat=flat, beyond=np.zeros(len(hazard.coef) + 1)) if terms else hazard


def without_coefficients(hazard: Hazard, matrix: np.ndarray) -> Hazard:
    """For a cause of a few events: the mean hazard of the patients in the matrix, and no estimates."""
    size, mean = len(hazard.coef), np.logaddexp.reduce(matrix @ hazard.coef) - np.log(len(matrix))
    bare = Hazard(np.zeros(size), np.zeros((size, size)), hazard.times, hazard.log_baseline + mean, 0.0)
    return without_estimates(bare._replace(events=hazard.events, means=0 * hazard.means), list(range(size)))


def _nearly_constant(matrix: np.ndarray) -> np.ndarray:
    """The columns that may be the same in all but a few. The first rows rule nearly all others out."""
    first = np.sort(matrix[:100].T)
    known = np.count_nonzero(first == first, axis=1)
    middle = first[np.arange(len(first)), known // 2, None]
    others = np.count_nonzero((first != middle) & (first == first), axis=1)
    return np.flatnonzero((others < MIN_CATEGORY) | (known < 2 * MIN_CATEGORY))


def _in_small_cells(design: Design, x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Marks the patients whose level, or whose combination of levels in an interaction, only a few have."""
    schema, few = design.schema, np.zeros(len(x), bool)
    discrete = schema.categories.keys() | schema.codes
    for names in {frozenset(discrete.intersection(design.covariates(term))) for term in design.free}:
        if len(names) > 1 or names & schema.rare.keys():
            own = x[:, [schema.names.index(name) for name in names]]
            known = ~np.isnan(own).any(axis=1)
            _, cell, sizes = np.unique(own[known], axis=0, return_inverse=True, return_counts=True)
            few[known] |= too_few(sizes)[cell]
    for terms in design.groups().values():  # the reference of categories that the formula made
        if len(terms) > 1 and not np.any(matrix[:100, terms] % 1 > 0):
            reference = ~matrix[:, terms].any(axis=1)
            few |= reference & too_few(reference.sum())
    return few
