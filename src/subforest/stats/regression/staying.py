"""Those who stay in the risk sets after a competing event (Fine and Gray, JASA 1999;94:496).

After a competing event at T, a subject has the weight K(t) / K(T) at a later event time t, where K is the
chance of being under observation in their censoring group. With follow-up from time 0, K is the Kaplan-Meier
curve of censoring in which tied events stay at risk, as in R's cmprsk. Under delayed entry it is the number
at risk over the chance of being free of events, which equals the product of the curves of censoring and of
entry in `survival::finegray` (Geskus, Biometrics 2011;67:39).

As the weight is a product of a function of time and one of the subject, every sum is a running sum.
"""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.cohort_design import joined
from subforest.core.compilation import kernel
from subforest.core.outcome import COMPETING, EVENT
from subforest.stats.censoring import add_censoring_term
from subforest.stats.risk_table import RiskTable, enough_at_risk, kaplan_meier


class _Weights(NamedTuple):
    competing: np.ndarray  # the subjects who stay
    following: np.ndarray  # the place of each one's next event time
    stay: np.ndarray  # 1 / K at each one's own time
    observed: np.ndarray  # K at each event time
    same_stratum: np.ndarray  # whether an event time is in the stratum of the one before


class Staying(NamedTuple):
    """One censoring group. Its `table` is of joined follow-up, which begins with the subjects `first`."""

    weights: _Weights
    table: RiskTable
    first: np.ndarray
    competing_row: np.ndarray  # in the table, of each subject who stays
    event_row: np.ndarray  # the first of the table that comes after each event time
    event_share: np.ndarray | None  # of the events at each time, if there are other groups

    def add_subjects(self, values: np.ndarray, relative: np.ndarray, sums: np.ndarray) -> None:
        """Add this group's part to the sums of `RiskSets.over_subjects`."""
        _add_subjects(values, relative, self.weights, sums)

    def add_times(self, values: np.ndarray, relative: np.ndarray, sums: np.ndarray) -> None:
        """Add this group's part to the sums of `RiskSets.over_factors`."""
        _add_times(values, relative, self.weights, sums)

    def add_censoring(
        self, Z: np.ndarray, relative: np.ndarray, hazard: np.ndarray, drift: np.ndarray, parts: np.ndarray
    ) -> None:
        """Add to the subjects' `parts` in the score what they do to it through the censoring curve.

        `drift` is the `hazard` times the mean terms. As in `crr`, the group's own events alone count here.
        Under delayed entry nothing is added, as in `finegray`.
        """
        table = self.table
        if table.outcome.entry is not None:
            return
        if self.event_share is not None:
            hazard, drift = hazard * self.event_share, drift * self.event_share
        exposed = np.zeros((len(Z), len(table.times)))
        _expose(Z, relative, hazard, drift, self.weights, self.competing_row, self.event_row, exposed)
        if table.weights is None and len(self.first) == len(relative):
            return add_censoring_term(table, exposed, parts)
        own = np.zeros((len(Z), len(self.first)))
        add_censoring_term(table, exposed, own)
        parts[:, self.first] += own * table.outcome.weights


def staying_groups(
    table: RiskTable,
    groups: np.ndarray | None,
    times: np.ndarray,
    same_stratum: np.ndarray,
    following: np.ndarray,
    event_place: np.ndarray,
) -> list[Staying]:
    """`following` is the place of each subject's next among the event `times`, or their number if none.
    `event_place` is the place there of each event, in the order of the subjects."""
    whole, first, holder = joined(table.outcome)
    stays = (table.outcome.status == COMPETING) & (following < len(times))
    events = np.flatnonzero(table.outcome.status == EVENT)
    sizes = table.outcome.weights[events]
    groups, found = np.zeros(len(first), np.intp) if groups is None else groups[first], []
    for group in np.flatnonzero(np.bincount(groups[holder[stays]])):
        member = groups == group
        own = table if whole is table.outcome and member.all() else RiskTable.of(whole.take(member))
        competing = np.flatnonzero(stays & member[holder])
        row = own.row[(np.cumsum(member) - 1)[holder[competing]]]
        after = np.searchsorted(own.times, times, "right")
        if whole.entry is None:
            curve = kaplan_meier(np.append(own.censored, 0), np.append(own.at_risk, 0))
            at_own, at_events = curve[row], curve[after - (own.times[after - 1] == times)]
        else:
            at_own, at_events = _under_delayed_entry(own, row, times)
        places = competing.astype(np.uint32), following[competing].astype(np.uint32)
        weights = _Weights(*places, 1 / at_own, at_events, same_stratum)
        share = None
        if not member.all():
            share = np.bincount(event_place, sizes * member[holder[events]]) / np.bincount(event_place, sizes)
        found.append(Staying(weights, own, first[member], row, after, share))
    return found


def _under_delayed_entry(table: RiskTable, row: np.ndarray, times: np.ndarray) -> tuple[Any, Any]:
    """K at these rows of the table, and at these times.

    An event among the first few to enter would stand for a large share of the group from then on. So until
    their number peaks, those at risk count as no fewer than `enough_at_risk`.
    """
    outcome = table.outcome
    grid = RiskTable.of(outcome, np.union1d(table.times, times))
    heads, at_risk, events = grid.at_risk_at(grid.times), grid.at_risk, grid.all_events
    enough = np.where(np.arange(len(heads)) < heads.argmax(), enough_at_risk(heads.max()), 1)
    guarded = at_risk * np.maximum(enough / heads.clip(1), 1)
    # If all who are at risk have an event, those who enter later must still be able to be free of one.
    free = kaplan_meier(np.where(events < guarded * (1 - 1e-9), events, guarded / 2), guarded)
    own, asked = np.searchsorted(grid.times, table.times)[row], np.searchsorted(grid.times, times)
    return guarded[own] / free[own], at_risk[asked] / free[asked]


@kernel
def _add_subjects(values: np.ndarray, relative: np.ndarray, weights: Any, sums: np.ndarray) -> None:
    competing, following, stay, observed, same_stratum = weights
    joining = np.zeros(len(observed))
    for k in range(len(values)):
        for i in range(len(competing)):
            joining[following[i]] += relative[competing[i]] * values[k, competing[i]] * stay[i]
        staying = 0.0
        for t in range(len(observed)):
            staying = staying + joining[t] if same_stratum[t] else joining[t]
            sums[k, t] += staying * observed[t]
            joining[t] = 0.0


@kernel
def _add_times(values: np.ndarray, relative: np.ndarray, weights: Any, sums: np.ndarray) -> None:
    competing, following, stay, observed, same_stratum = weights
    to_come = np.empty(len(observed))
    for k in range(len(values)):
        total = 0.0
        for t in range(len(observed) - 1, -1, -1):
            to_come[t] = total + values[k, t] * observed[t]
            total = to_come[t] if same_stratum[t] else 0.0
        for i in range(len(competing)):
            sums[k, competing[i]] += relative[competing[i]] * stay[i] * to_come[following[i]]


@kernel
def _expose(
    Z: np.ndarray,
    relative: np.ndarray,
    hazard: np.ndarray,
    drift: np.ndarray,
    weights: Any,
    competing_row: np.ndarray,
    event_row: np.ndarray,
    exposed: np.ndarray,
) -> None:
    """The part of the score that rests on the censorings at each time u: that of the pairs of a competing
    event before u and an event time from u on. A pair is added after its first time, and taken off after
    its second."""
    competing, following, stay, observed, same_stratum = weights
    size, change = len(observed), np.empty(exposed.shape[1] + 1)
    hazard_to_come, drift_to_come, joining, terms_joining = np.zeros((4, size))
    for i in range(len(competing)):
        joining[following[i]] += relative[competing[i]] * stay[i]
    for k in range(len(Z)):
        change[:] = 0.0
        hazards = drifts = 0.0
        for t in range(size - 1, -1, -1):
            hazards, drifts = hazards + hazard[t] * observed[t], drifts + drift[k, t] * observed[t]
            hazard_to_come[t], drift_to_come[t], terms_joining[t] = hazards, drifts, 0.0
            if not same_stratum[t]:
                hazards = drifts = 0.0
        for i in range(len(competing)):
            share, term, t = relative[competing[i]] * stay[i], Z[k, competing[i]], following[i]
            change[np.uintp(competing_row[i] + 1)] += share * (term * hazard_to_come[t] - drift_to_come[t])
            terms_joining[t] += share * term
        staying = terms = 0.0
        for t in range(size):
            if not same_stratum[t]:
                staying = terms = 0.0
            staying, terms = staying + joining[t], terms + terms_joining[t]
            change[np.uintp(event_row[t])] -= observed[t] * (hazard[t] * terms - drift[k, t] * staying)
        total = 0.0
        for u in range(exposed.shape[1]):
            total += change[u]
            exposed[k, u] = total
