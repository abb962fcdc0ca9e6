"""What has one value of a covariate: a row, a patient with several rows, or a whole cluster."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy

from subforest.core.cohort_design import original_rows
from subforest.core.outcome import Outcome
from subforest.stats.imputation.terms import DUMMIES

_SLIPS = 0.02  # the share of patients whose rows may disagree in a covariate that is fixed all the same
_EVIDENCE = 20  # pairs of recorded values that would differ by chance, and do not, in a cluster's covariate


@dataclass(frozen=True, eq=False)
class Units:
    """The units to which one column applies. Each is stood for by one of its rows, its head."""

    unit: np.ndarray  # of each row, or -1 where the column does not apply
    heads: np.ndarray  # a row with a recorded value, if the unit has one
    recorded: np.ndarray  # a mask of the rows
    shares: np.ndarray | None  # of each row in its unit's outcome, or None if the units are rows

    @classmethod
    def of(cls, values: np.ndarray, applies: np.ndarray, outcome: Outcome) -> Self | None:
        """None if no value is missing where it applies."""
        recorded, rows = ~np.isnan(values), np.flatnonzero(applies)
        if recorded[rows].all():
            return None
        unit, groups = np.full(len(values), -1), _fixed_within(values, outcome)
        if groups is None:
            unit[rows] = np.arange(len(rows))
            return cls(unit, rows, recorded, None)
        rows = rows[np.argsort(~recorded[rows], kind="stable")]
        _, first, unit[rows] = np.unique(groups[rows], return_index=True, return_inverse=True)
        original = original_rows(outcome)  # rows that repeat one follow-up count once
        return cls(unit, rows[first], recorded, 1 / np.bincount(original)[original])

    @cached_property
    def known(self) -> np.ndarray:
        """The rows that can be donors."""
        return self.heads[self.recorded[self.heads]]

    @cached_property
    def lacking(self) -> np.ndarray:
        """The units without a value."""
        return np.flatnonzero(~self.recorded[self.heads])

    @cached_property
    def missing(self) -> np.ndarray:
        """The rows of those units."""
        return np.flatnonzero(np.isin(self.unit, self.lacking))

    @cached_property
    def place(self) -> np.ndarray:
        """Of each of those rows' unit, among the `lacking`."""
        return np.searchsorted(self.lacking, self.unit[self.missing])

    def first_donors(self, rng: np.random.Generator) -> np.ndarray:
        """For each row: itself, another row of its unit, or failing those a random donor."""
        donors = np.where(self.recorded | (self.unit < 0), np.arange(len(self.unit)), self.heads[self.unit])
        donors[self.missing] = rng.choice(self.known, len(self.lacking))[self.place]
        return donors

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Each unit's mean, from the values of all rows along the last axis."""
        if self.shares is None:
            return values if len(self.heads) == len(self.unit) else values.take(self.heads, axis=-1)
        return values @ self._averaging

    def total(self, values: np.ndarray) -> np.ndarray:
        """The log likelihood of each `lacking` unit, from that of the `missing` rows along the last axis."""
        return values if self.shares is None else values @ self._adding

    @cached_property
    def _averaging(self) -> Any:
        rows = np.flatnonzero(self.unit >= 0)
        cells = 1 / np.bincount(self.unit[rows])[self.unit[rows]], (rows, self.unit[rows])
        return scipy.sparse.csc_array(cells, (len(self.unit), len(self.heads)))

    @cached_property
    def _adding(self) -> Any:
        cells = np.asarray(self.shares)[self.missing], (np.arange(len(self.missing)), self.place)
        return scipy.sparse.csc_array(cells, (len(self.missing), len(self.lacking)))


def among_others(terms: np.ndarray, units: Units, outcome: Outcome, strata: np.ndarray | None) -> np.ndarray:
    """Predictors (terms, rows) of a column: the means of its `terms` in the other units of the patient, of
    the cluster, and of the stratum if those are too many for indicators.

    Each is drawn towards the mean of all, as if by one more unit.
    """
    counted, found = np.zeros(len(terms)), [np.empty((0, len(terms)))]
    counted[units.known] = 1
    centred = np.nan_to_num(terms - terms[units.known].mean(axis=0)).T * counted
    own = np.where(units.unit < 0, np.arange(len(terms)), units.heads[units.unit])
    clusters = None if outcome.n_clusters == outcome.n_patients else outcome.cluster
    for groups in (
        outcome.patient,
        clusters,
        strata if strata is not None and strata.max() >= DUMMIES else None,
    ):
        if groups is not None and (others := np.bincount(groups, counted)[groups] - counted[own]).any():
            sums = np.array([np.bincount(groups, each)[groups] - each[own] for each in centred])
            found.append(sums / (others + 1))
    return np.vstack(found)


def _fixed_within(values: np.ndarray, outcome: Outcome) -> np.ndarray | None:
    """The clusters if each has one value, or else the patients if each has.

    A patient's covariate is fixed unless it is seen to change. A cluster's must be seen not to.
    """
    known = np.flatnonzero(~np.isnan(values))
    if outcome.n_clusters < outcome.n_patients:
        patients = np.arange(len(values)) if outcome.patient is None else outcome.patient
        one_each = known[np.unique(patients[known], return_index=True)[1]]
        clusters, counts = np.asarray(outcome.cluster), np.unique(values[one_each], return_counts=True)[1]
        pairs = len(one_each) - len(np.unique(clusters[one_each]))
        by_chance = pairs * (1 - np.sum((counts / counts.sum()) ** 2))
        if by_chance >= _EVIDENCE and not _share_varying(values[known], clusters[known]):
            return clusters
    if outcome.patient is not None and _share_varying(values[known], outcome.patient[known]) <= _SLIPS:
        return outcome.patient
    return None


def _share_varying(values: np.ndarray, groups: np.ndarray) -> float:
    """Among the groups with several values, the share in which they differ."""
    _, first, group, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    return len(np.unique(group[values != values[first][group]])) / max(int(np.sum(sizes > 1)), 1)
