"""Sums over those at risk, for regression of the subdistribution hazard (Fine and Gray, JASA 1999;94:496).

At an event time t, subject j has the weight v_j(t) = 1 if T_j >= t, H(t-) / H(T_j-) after a competing event
at T_j < t, and 0 otherwise; H is the Kaplan-Meier curve of censoring in which tied events stay at risk, as in
R's cmprsk. Without competing events these are Cox's risk sets. Because the weight is a product of a function
of t and one of j, every sum is a running sum, and all of them together take one pass over the subjects.
"""

from typing import Any

import numpy as np

from subforest.core.compilation import kernel
from subforest.core.outcome import COMPETING, EVENT, Outcome
from subforest.stats.risk_table import RiskTable, kaplan_meier

# The kernels keep three sums for each number of event times that a subject can have passed.
_OTHER, _EVENT, _STAYING, _WIDTH = 0, 1, 2, 3


class RiskSets:
    """The likelihood has a factor for each event time, or, with Efron's ties, for each event.

    Efron's ties are meant for data without competing events. There must be an event. `passed` counts the
    event times up to and including each subject's own time. `stay` is 1 / H(T-) for the `competing` subjects,
    and `uncensored` is H(t-) at each event time.
    """

    def __init__(self, outcome: Outcome, efron: bool = False) -> None:
        """The outcome has two causes."""
        self.table = table = RiskTable.of(outcome)
        eventful = table.counts[:, EVENT] > 0
        self.times, self.tied = table.times[eventful], table.counts[eventful, EVENT]
        self.is_event, self.passed = outcome.status == EVENT, np.cumsum(eventful)[table.row]
        self.events = np.flatnonzero(self.is_event)
        self.competing = np.flatnonzero(outcome.status == COMPETING)
        uncensored = np.ones(len(eventful))
        if len(self.competing):
            uncensored = kaplan_meier(table.censored, table.at_risk)
        self.uncensored, self.stay = uncensored[eventful], 1 / uncensored[table.row[self.competing]]

        factors = self.tied.astype(np.intp) if efron else np.ones(len(self.tied), np.intp)
        self._starts, self.factor_time = np.cumsum(factors) - factors, np.arange(len(factors)).repeat(factors)
        self.factor_events = (self.tied / factors).repeat(factors)
        # The share of the tied events that has left the risk set before each factor.
        gone = (np.arange(len(self.factor_time)) - self._starts.repeat(factors)) / self.tied.repeat(factors)
        cells = (_WIDTH * self.passed + self.is_event).astype(np.uint32)
        factor_cells = (_WIDTH * (self.factor_time + 1)).astype(np.uint32)
        scratch = np.empty(_WIDTH * (len(self.tied) + 1))
        self._tables = cells, factor_cells, gone, self.competing, self.stay, self.uncensored, scratch

    def over_subjects(self, values: np.ndarray, relative: np.ndarray) -> np.ndarray:
        """For each row of values and each factor, the sum over the subjects of v_j(t) relative_j values_j."""
        sums = np.empty((len(values), len(self.factor_time)))
        _sum_subjects(values, relative, self._tables, sums)
        return sums

    def over_factors(self, values: np.ndarray, relative: np.ndarray) -> np.ndarray:
        """For each row of values and each subject, the sum over the factors of v_j(t) relative_j values_t."""
        sums = np.empty((len(values), len(relative)))
        _sum_factors(np.ascontiguousarray(values), relative, self._tables, sums)
        return sums

    def by_time(self, values: np.ndarray) -> np.ndarray:
        """The sums over each event time's factors, along the last axis."""
        one_each = len(self.factor_time) == len(self.tied)
        return values if one_each else np.add.reduceat(values, self._starts, -1)


@kernel
def _sum_subjects(values: np.ndarray, relative: np.ndarray, tables: Any, sums: np.ndarray) -> None:
    cells, factor_cells, gone, competing, stay, uncensored, scratch = tables
    for k in range(len(values)):
        for cell in range(len(scratch)):
            scratch[cell] = 0.0
        for j in range(len(cells)):
            scratch[cells[j]] += relative[j] * values[k, j]
        followed = staying = 0.0
        for t in range(len(uncensored), 0, -1):
            followed += scratch[_WIDTH * t + _OTHER] + scratch[_WIDTH * t + _EVENT]
            scratch[_WIDTH * t] = followed
        for i in range(len(competing)):
            own = np.uintp(competing[i])
            scratch[cells[own] + np.uintp(_STAYING)] += relative[own] * values[k, own] * stay[i]
        for t in range(len(uncensored) if len(competing) else 0):
            staying += scratch[_WIDTH * t + _STAYING]
            scratch[_WIDTH * (t + 1)] += staying * uncensored[t]
        for i in range(len(factor_cells)):
            sums[k, i] = scratch[factor_cells[i]] - gone[i] * scratch[factor_cells[i] + np.uintp(_EVENT)]


@kernel
def _sum_factors(values: np.ndarray, relative: np.ndarray, tables: Any, sums: np.ndarray) -> None:
    cells, factor_cells, gone, competing, stay, uncensored, scratch = tables
    for k in range(len(values)):
        for cell in range(len(scratch)):
            scratch[cell] = 0.0
        for i in range(len(factor_cells)):
            scratch[factor_cells[i]] += values[k, i]
            scratch[factor_cells[i] + np.uintp(_EVENT)] -= gone[i] * values[k, i]
        followed = staying = 0.0
        for t in range(len(uncensored) if len(competing) else 0, 0, -1):
            staying += scratch[_WIDTH * t] * uncensored[t - 1]
            scratch[_WIDTH * (t - 1) + _STAYING] = staying
        for t in range(1, len(uncensored) + 1):
            followed += scratch[_WIDTH * t]
            scratch[_WIDTH * t + _OTHER] = followed
            scratch[_WIDTH * t + _EVENT] += followed
        for j in range(len(cells)):
            sums[k, j] = relative[j] * scratch[cells[j]]
        for i in range(len(competing)):
            own = np.uintp(competing[i])
            sums[k, own] += relative[own] * stay[i] * scratch[cells[own] + np.uintp(_STAYING)]
