"""Multiple imputation by chained equations.

Every equation holds the outcome: for each cause, whether the subject had it, and its Nelson-Aalen hazard at
the subject's time (White and Royston, Stat Med 2009;28:1982; Bonneville et al., SMMR 2022;31:1860). Numbers
enter as normal scores, so skew and outliers do no harm. Each imputed value is another subject's own.
"""

import warnings
from typing import NamedTuple

import numpy as np
import scipy

from subforest.core.outcome import Outcome
from subforest.core.progress import Progress, advance
from subforest.stats.risk_table import RiskTable

ROUNDS = 5  # through the incomplete columns, as in R's mice
AUXILIARIES = 20  # the most columns that are added only to predict others
NEIGHBOURS = 5  # on each side, among whom a donor is drawn
_DUMMIES = 20  # the commonest levels, by which an unordered column predicts others


class _Equation(NamedTuple):
    """How one incomplete column is drawn from the table of all predictors."""

    column: int
    has_levels: bool  # three or more, without an order
    known: np.ndarray  # rows
    missing: np.ndarray
    scores: np.ndarray  # of the known rows
    own: np.ndarray  # its own columns in the table
    others: np.ndarray


def draw_donors(
    x: np.ndarray,
    unordered: np.ndarray,
    wanted: np.ndarray,
    outcome: Outcome,
    imputations: int,
    seed: int | None,
    verbose: bool = False,
) -> dict[int, np.ndarray]:
    """For each incomplete `wanted` column of x, the rows (imputations, missing) whose values fill it.

    `unordered` and `wanted` are masks of the columns. Those that are not wanted may help.
    """
    has_levels = [mark and len(np.unique(c[c == c])) > 2 for c, mark in zip(x.T, unordered, strict=True)]
    scores = np.column_stack(list(map(_scores, x.T, has_levels)))
    columns = _chosen(scores, np.isnan(scores), wanted)
    table, equations = _start(scores, columns, has_levels, _outcome_terms(outcome))
    rounds, first_squares = ROUNDS if len(equations) > 1 else 1, table.T @ table
    donors = {e.column: np.empty((imputations, len(e.missing)), np.int32) for e in equations}
    with Progress("Imputing", imputations, verbose) as progress:
        for number, stream in enumerate(np.random.SeedSequence(seed).spawn(imputations)):
            rng, filled, squares = np.random.default_rng(stream), table.copy(), first_squares.copy()
            for equation in equations * rounds:
                donors[equation.column][number] = equation.known[_redraw(equation, filled, squares, rng)]
                advance(1 / (len(equations) * rounds))
            progress.step()
    return {column: donors[column] for column in sorted(donors) if wanted[column]}


def _start(
    scores: np.ndarray, columns: list[int], has_levels: list[bool], outcome: np.ndarray
) -> tuple[np.ndarray, list[_Equation]]:
    """The table of predictors, with medians filled in, and the equations, in order of completeness."""
    blocks = {-1: np.ones((len(scores), 1))}
    for column in columns:
        values = np.nan_to_num(scores[:, column], nan=np.nanmedian(scores[:, column]))
        width = min(int(values.max()), _DUMMIES - 1)
        blocks[column] = _indicators(values, width) if has_levels[column] else values[:, None]
    owner = np.concatenate([np.full(block.shape[1], column) for column, block in blocks.items()])
    owner, equations = np.append(owner, np.full(outcome.shape[1], -1)), []
    for column in columns:
        absent = np.isnan(scores[:, column])
        known, missing, own, others = map(np.flatnonzero, (~absent, absent, owner == column, owner != column))
        if len(missing):
            equations.append(
                _Equation(column, has_levels[column], known, missing, scores[known, column], own, others)
            )
    table = np.ascontiguousarray(np.column_stack([*blocks.values(), outcome]))
    return table, sorted(equations, key=lambda equation: len(equation.missing))


def _indicators(levels: np.ndarray, width: int) -> np.ndarray:
    """An indicator column for each level but the commonest."""
    return levels[:, None] == np.arange(1, width + 1)


def _redraw(
    equation: _Equation, table: np.ndarray, squares: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Fill one column anew, and keep `squares` at table.T @ table. Return the donors among the known."""
    missing, own = equation.missing, equation.own
    new = table.take(missing, axis=0)
    of_known = squares - new.T @ new
    if equation.has_levels:
        donors = _by_multinomial(equation, table, new, rng)
        new[:, own] = _indicators(equation.scores[donors], len(own))
    else:
        donors = _by_matching(equation, table, new, of_known, rng)
        new[:, own[0]] = equation.scores[donors]
    table[missing[:, None], own] = drawn = new[:, own]
    squares[own] = of_known[own] + drawn.T @ new
    squares[:, own] = squares[own].T
    return donors


def _by_matching(
    equation: _Equation, table: np.ndarray, new: np.ndarray, squares: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Predictive mean matching (van Buuren, Flexible Imputation of Missing Data, 2018, algorithm 3.3)."""
    others, n, (coef, drawn) = equation.others, len(equation.known), np.zeros((2, len(squares)))
    covariance = np.linalg.inv(squares[others[:, None], others] + 0.01 * np.eye(len(others)))
    coef[others] = covariance @ squares[equation.own[0], others]
    fitted = (table @ coef)[equation.known]
    sigma = np.linalg.norm(equation.scores - fitted) / np.sqrt(rng.chisquare(max(n - len(others), 1)))
    drawn[others] = coef[others] + sigma * np.linalg.cholesky(covariance) @ rng.standard_normal(len(others))
    order, wanted = np.argsort(fitted), new @ drawn
    fitted, width, places = fitted[order], min(NEIGHBOURS, n // 2), np.argsort(wanted)
    places[places.copy()] = np.searchsorted(fitted, wanted[places])  # three times faster in order
    places = places.clip(width, n - width) + rng.integers(-width, width, len(new))
    if (tied := fitted[1:] == fitted[:-1]).any():  # any of those with the same prediction will do
        starts, run = np.flatnonzero(np.r_[True, ~tied, True]), np.append(0, np.cumsum(~tied))[places]
        places = rng.integers(starts[run], starts[run + 1])
    return order[places]


def _by_multinomial(
    equation: _Equation, table: np.ndarray, new: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Unordered levels come from multinomial regression on a Bayesian bootstrap."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=10, fit_intercept=False, tol=1e-3)
    weights = rng.exponential(size=len(equation.known))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(table[equation.known[:, None], equation.others], equation.scores, weights)
    below = model.predict_proba(new[:, equation.others]).cumsum(axis=1)[:, :-1] < rng.random((len(new), 1))
    return np.unique(equation.scores, return_index=True)[1][below.sum(axis=1)]


def _scores(column: np.ndarray, has_levels: bool) -> np.ndarray:
    """Normal scores of the mid-ranks; or the levels, numbered from 0 with the commonest first."""
    scores, known = np.full(len(column), np.nan), ~np.isnan(column)
    _, index, counts = np.unique(column[known], return_inverse=True, return_counts=True)
    if has_levels:
        scores[known] = np.argsort(np.argsort(-counts, kind="stable"))[index]
    else:
        scores[known] = scipy.special.ndtri((np.cumsum(counts) - counts / 2) / len(index))[index]
    return scores


def _outcome_terms(outcome: Outcome) -> np.ndarray:
    table, causes = RiskTable.of(outcome), np.unique(outcome.status[outcome.status > 0])
    hazards = table.nelson_aalen()[:, causes - 1][table.row]
    return np.column_stack([outcome.status[:, None] == causes, hazards / hazards.max(axis=0)])


def _chosen(scores: np.ndarray, missing: np.ndarray, wanted: np.ndarray) -> list[int]:
    """The wanted columns, and the others that best predict their values, or who lacks them."""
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
