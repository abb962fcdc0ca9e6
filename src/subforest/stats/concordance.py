"""Concordance indices up to a horizon, in O(n log n).

A pair is a case and a partner who is known to outlast it. It scores 1 if the case has the higher risk and
1/2 if the risks are equal. Two cases at the same time are never compared. The indices differ in what becomes
of a subject with a competing event (Wolbers et al., Epidemiology 2009;20:555 and Biostatistics 2014;15:526).
"""

from typing import NamedTuple

import numpy as np

from subforest.core.compilation import kernel
from subforest.core.outcome import CENSORED, COMPETING
from subforest.stats.censoring import Censoring
from subforest.stats.doubly_robust import DoublyRobust
from subforest.stats.estimate import Estimate, from_influence, from_terms, mean, ratio, undefined
from subforest.stats.followup import FollowUp
from subforest.stats.scores import NO_EVENTS
from subforest.stats.sorted_risks import Ranking

NO_PAIRS = "nobody is known to have outlasted a subject with the event of interest"


class Side(NamedTuple):
    """The subjects on one side of the pairs. A case meets every partner whose `key` is higher."""

    key: np.ndarray
    rank: np.ndarray
    weight: np.ndarray


class Pairs(NamedTuple):
    """Rows 0 and 1: the weighted score and the weight of the pairs that each case, or partner, is in."""

    cases: np.ndarray
    partners: np.ndarray


def concordance(follow: FollowUp, ranking: Ranking, censoring_complete: bool = False) -> Estimate:
    """Wolbers' C, which is Harrell's where nothing competes, with the infinitesimal jackknife's error.

    A subject with a competing event stays a partner up to the horizon or, in the censoring-complete form,
    up to the outcome's `admin_time`.
    """
    cases, competing = np.flatnonzero(follow.case), follow.outcome.status == COMPETING
    key = follow.row + ~follow.case
    if censoring_complete and (admin_time := follow.outcome.admin_time) is not None:
        key[competing] = np.searchsorted(follow.times[:-1], admin_time[competing], side="right")
    else:
        key[competing] = len(follow.times) - 1
    copies = follow.outcome.weights
    pairs = _pairs(Side(key[cases], ranking.rank[cases], copies[cases]), Side(key, ranking.rank, copies))
    score, total = pairs.cases.sum(axis=1)
    if not total:
        return undefined(NO_PAIRS if len(cases) else NO_EVENTS)
    value = score / total
    influence = _excess(pairs.partners, value)
    influence[cases] += _excess(pairs.cases, value)
    return from_influence(value, influence / (total * copies), follow.outcome)


def weighted_concordance(censoring: Censoring, ranking: Ranking) -> Estimate:
    """The IPCW C. For a case i, a partner j still under observation weighs 1 / (G(Ti-) G(Ti)), and one with
    a competing event at Tj <= Ti weighs 1 / (G(Ti-) G(Tj-)).

    The standard error is that of a U-statistic, plus the effect of estimating each of the two factors G.
    """
    follow, copies = censoring.follow, censoring.follow.outcome.weights
    row, rank, status, n = follow.row, ranking.rank, follow.outcome.status, len(follow.row)
    cases, competing = np.flatnonzero(follow.case), np.flatnonzero(status == COMPETING)
    weight = censoring.weights[cases] * copies[cases]
    later = _pairs(
        Side(row[cases], rank[cases], ratio(weight, censoring.survival(cases))),
        Side(row + (status == CENSORED), rank, copies),
    )
    back = len(follow.times) - 1 - row
    earlier = _pairs(
        Side(back[cases], rank[cases], weight),
        Side(back[competing] + 1, rank[competing], censoring.weights[competing] * copies[competing]),
    )
    score, total = (later.cases + earlier.cases).sum(axis=1)
    if not total:
        return undefined(NO_PAIRS if len(cases) else NO_EVENTS)
    value = score / total
    through, before = np.zeros(n), np.zeros(n)  # the pairs' excess, by the G(T) or G(T-) in their weights
    through[cases] = _excess(later.cases, value)
    before[cases] = through[cases] + _excess(earlier.cases, value)
    before[competing] = _excess(earlier.partners, value)
    terms = (before + _excess(later.partners, value)) / copies
    terms += censoring.influence(before / copies, through / copies)
    return from_terms(value, terms * (ranking.total / total), follow.outcome)


def doubly_robust_concordance(censoring: DoublyRobust, ranking: Ranking) -> Estimate:
    """The same C, from the doubly robust outcomes at the ends of about a dozen intervals.

    A case in an interval meets those who are no case by its end, and half of the other cases in it.
    """
    outcome, by_interval = censoring.follow.outcome, censoring.by_interval
    if not censoring.follow.case.any():
        return undefined(NO_EVENTS)
    # Each subject's sums over pairs, as in `Pairs`; and what a case more of theirs would add, over all times.
    as_case, as_partner, per_case, before = *np.zeros((3, 2, len(outcome))), np.zeros(len(outcome))
    for so_far in by_interval:
        cases, partners, before = so_far - before, 1 - (so_far + before) / 2, so_far.astype(np.float64)
        n_cases, n_partners = ranking.total * mean(np.column_stack([cases, partners]), outcome)
        met = np.array([ranking.sum_below(partners), np.full(len(outcome), n_partners)])
        met_by = np.array([n_cases - ranking.sum_below(cases), np.full(len(outcome), n_cases)])
        as_case, as_partner = as_case + cases * met, as_partner + partners * met_by
        per_case += n_cases * met - ranking.total * mean(1 - partners, outcome) * met_by
    score, total = mean(as_case.T, outcome)
    if total <= 0:
        return undefined(NO_PAIRS)
    value, all_cases = score / total, ranking.total * mean(censoring.cases, outcome)
    terms = _excess(as_case + as_partner, value) + censoring.correction(_excess(per_case, value) / all_cases)
    return from_terms(np.clip(value, 0, 1), terms / total, outcome)


def _excess(sums: np.ndarray, value: float) -> np.ndarray:
    """How much more each subject's pairs score than they would at the overall concordance."""
    return sums[0] - value * sums[1]


def _pairs(cases: Side, partners: Side) -> Pairs:
    if not len(cases.key) or not len(partners.key):
        return Pairs(np.zeros((2, len(cases.key))), np.zeros((2, len(partners.key))))
    # Only the order against the cases matters, so the tree of sums is no larger than their number allows.
    held = np.zeros(max(cases.rank.max(), partners.rank.max()) + 1, np.intp)
    held[cases.rank] = 1
    level = 2 * np.cumsum(held) - held
    cases, partners = (side._replace(rank=level[side.rank]) for side in (cases, partners))
    last_key, last_level = max(cases.key.max(), partners.key.max()), level[-1]
    own, others = (Side(last_key - key, last_level - rank, weight) for key, rank, weight in (partners, cases))
    return Pairs(_sums(cases, partners, last_key, last_level), _sums(own, others, last_key, last_level))


def _sums(own: Side, others: Side, last_key: int, last_level: int) -> np.ndarray:
    sums = np.empty((2, len(own.key)))
    first = np.full((2, last_key + 1), -1, np.intp)
    following = np.empty((2, max(len(own.key), len(others.key))), np.intp)
    _sweep(own.key, own.rank, *others, first, following, np.zeros((2, last_level + 2)), sums)
    return sums * own.weight


@kernel
def _sweep(
    key: np.ndarray,
    rank: np.ndarray,
    other_key: np.ndarray,
    other_rank: np.ndarray,
    other_weight: np.ndarray,
    first: np.ndarray,
    following: np.ndarray,
    totals: np.ndarray,
    sums: np.ndarray,
) -> None:
    """From the last key down, ask a Fenwick tree (totals[0]) for the weight below each rank, then add the
    others with that key. totals[1] is the weight at each rank; `first` and `following` are lists by key."""
    for i in range(len(key)):
        following[0, i], first[0, key[i]] = first[0, key[i]], i
    for j in range(len(other_key)):
        following[1, j], first[1, other_key[j]] = first[1, other_key[j]], j
    total = 0.0
    for k in range(first.shape[1] - 1, -1, -1):
        i = first[0, k]
        while i >= 0:
            node = rank[i]
            score = 0.5 * totals[1, node]
            while node > 0:
                score += totals[0, node]
                node &= node - 1
            sums[0, i], sums[1, i] = score, total
            i = following[0, i]
        j = first[1, k]
        while j >= 0:
            weight, node = other_weight[j], other_rank[j] + 1
            total += weight
            totals[1, node - 1] += weight
            while node < totals.shape[1]:
                totals[0, node] += weight
                node += node & -node
            j = following[1, j]
