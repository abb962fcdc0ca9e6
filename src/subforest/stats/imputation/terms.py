"""The terms of the imputation's own regressions.

An imputed value is always another subject's, so a completed data set is described by its `Sources`: for each
column, the row that each subject's value comes from. Terms are worked out from those.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import scipy

from subforest.core.cohort_design import first_rows
from subforest.core.outcome import Outcome
from subforest.stats.risk_table import RiskTable
from subforest.stats.splines import harrell_knots, restricted_basis

AUXILIARIES = 20  # the most columns that are added only to predict others
DUMMIES = 20  # the commonest levels, by which an unordered column enters
_INTERACTIONS = 10  # the most that are added for lack of a formula
_EVENTS_PER_TERM = 25  # that a curve or an interaction needs

Sources = dict[int, np.ndarray]
OWN = -1  # stands for any complete column, whose sources are the subjects' own rows


class Block(NamedTuple):
    """Terms that depend on the same `columns`. Their `values` are (subjects, terms)."""

    columns: tuple[int, ...]
    values: Callable[[Sources], np.ndarray]


class Form(NamedTuple):
    """What is known of the model for which the values are imputed."""

    blocks: tuple[Block, ...] = ()
    is_complete: bool = False  # whether they are a regression's own terms, so that no others are needed


def tabulated(column: int, table: np.ndarray) -> Block:
    """Terms of one column, from their values (subjects, terms) as recorded. They are 0 without a value."""
    table = np.ascontiguousarray(np.where(np.isfinite(table), table, 0))
    return Block((column,), lambda sources: table.take(sources[column], axis=0))


def scores_of(column: np.ndarray, has_levels: bool) -> np.ndarray:
    """Normal scores of the mid-ranks; or the levels, numbered from 0 with the commonest first."""
    scores, known = np.full(len(column), np.nan), ~np.isnan(column)
    _, index, counts = np.unique(column[known], return_inverse=True, return_counts=True)
    if has_levels:
        scores[known] = np.argsort(np.argsort(-counts, kind="stable"))[index]
    else:
        scores[known] = scipy.special.ndtri((np.cumsum(counts) - counts / 2) / len(index))[index]
    return scores


def linear_terms(scores: np.ndarray, has_levels: bool) -> np.ndarray:
    """(subjects, terms): the scores, or an indicator for each level but the commonest."""
    if not has_levels:
        return scores[:, None]
    levels = np.arange(1, min(np.nanmax(scores) + 1, DUMMIES))
    return np.where(np.isnan(scores[:, None]), np.nan, scores[:, None] == levels)


def entry_terms(outcome: Outcome) -> np.ndarray:
    """(1 or 0, subjects): the normal score of each patient's first time of entry, if that varies."""
    entry, first = outcome.entries, first_rows(outcome)
    if outcome.patient is not None:
        by_patient = np.empty(outcome.patient.max() + 1)
        by_patient[outcome.patient[first]] = entry[first]
        entry = by_patient[outcome.patient]
    return scores_of(entry, False)[None] if np.ptp(entry) else np.empty((0, len(entry)))


def with_auxiliaries(scores: np.ndarray, wanted: np.ndarray) -> list[int]:
    """The wanted columns, and the others that best predict their values, or who lacks them."""
    missing = np.isnan(scores)
    known = np.count_nonzero(~missing, axis=0)
    centred = np.where(missing, 0, scores - np.nansum(scores, axis=0) / known.clip(1))
    size = np.linalg.norm(centred, axis=0)
    centred /= np.where(size > 0, size, 1)
    targets = np.flatnonzero(wanted & missing.any(axis=0))
    absence = missing[:, targets] - missing[:, targets].mean(axis=0)
    against = np.column_stack([centred[:, targets], absence / np.linalg.norm(absence, axis=0)])
    strength = np.abs(centred.T @ against).max(axis=1)
    # A column helps only if it is known where a wanted one is not.
    useful = ~wanted & (size > 1e-9) & (~missing[missing[:, targets].any(axis=1)]).any(axis=0)
    # An incomplete one costs an equation of its own, so it must reach what mice's `quickpred` asks.
    useful &= (strength > 2 / np.sqrt(len(scores))) & ((known == len(scores)) | (strength > 0.1))
    room = min(AUXILIARIES, known[targets].min() // 10)
    auxiliaries = [column for column in np.argsort(-strength) if useful[column]][:room]
    return sorted(map(int, [*np.flatnonzero(wanted & (known > 0)), *auxiliaries]))


def curve(values: np.ndarray, outcome: Outcome, most_knots: int = 5) -> Callable[[np.ndarray], np.ndarray]:
    """What gives the terms of a spline with knots among these values, as many as the events can bear."""
    count = min(most_knots, 1 + int(np.count_nonzero(outcome.status)) // _EVENTS_PER_TERM)
    knots = tuple(harrell_knots(values[values == values], count)) if count > 2 else ()
    return lambda new: restricted_basis(new, knots).T if len(knots) > 2 else new[:, None]


def interactions(linear: dict[int, np.ndarray], incomplete: Iterable[int], outcome: Outcome) -> list[Block]:
    """The products of an incomplete column with another that the recorded values give evidence for.

    `linear` has each column's terms, with NaN where it is missing. The evidence is a score test: the product
    must be correlated with a cause's martingale residuals, by over two standard errors.
    """
    centred = {column: np.nan_to_num(own - np.nanmean(own, axis=0)) for column, own in linear.items()}
    terms = np.column_stack(list(centred.values()))
    owner = np.repeat(list(centred), [own.shape[1] for own in centred.values()])
    table, causes = RiskTable.of(outcome), np.unique(outcome.status[outcome.status > 0])
    jumps = np.diff(table.nelson_aalen(), axis=0, prepend=0)
    own, evidence = np.flatnonzero(np.isin(owner, list(incomplete))), np.zeros(1)
    for cause in causes:
        residuals = (outcome.status == cause) - table.sum_while_at_risk(jumps[:, cause - 1])
        parts = terms[:, own].T * (residuals * outcome.weights)
        evidence = np.maximum(evidence, np.abs(parts @ terms) / np.sqrt(parts**2 @ terms**2 + 1e-9))
    # Each pair is taken once.
    evidence = evidence * (~np.isin(owner, owner[own]) | (owner[own, None] < owner))
    room = min(_INTERACTIONS, np.count_nonzero(outcome.status) // _EVENTS_PER_TERM)
    best = [place for place in np.argsort(-evidence, axis=None)[:room] if evidence.flat[place] > 2]

    def product(a: int, b: int) -> Block:
        (first, ours), (second, theirs) = ((int(owner[k]), terms[:, k : k + 1].copy()) for k in (a, b))
        return Block((first, second), lambda sources: ours[sources[first]] * theirs[sources[second]])

    return [product(own[place // len(owner)], place % len(owner)) for place in best]
