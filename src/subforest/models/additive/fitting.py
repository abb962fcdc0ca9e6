"""Fits the additive model: rounds of admitting terms and of averaging over them, until nothing changes."""

from collections import defaultdict
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from subforest.core.threads import Workers
from subforest.models.additive.basis import Curves, learn_shapes
from subforest.models.additive.cause_fit import CauseFit
from subforest.models.additive.high_dimensional import level_codes, screen, split_large
from subforest.models.additive.model import Additive
from subforest.models.additive.selection import FORMS, LINEAR, MATTERS, Candidates
from subforest.stats.piecewise.timeline import Exposure

_ROUNDS = 12
_SWEEPS, _LAST_SWEEPS = 50, 300
_CONVERGED = 8.0  # a step of a smaller chi-square is within the noise of the sampler


def fit_additive(
    x: np.ndarray,
    levels: np.ndarray,
    exposure: Exposure,
    sure: list[int],
    seed: np.random.SeedSequence,
    workers: Workers,
) -> tuple[Additive, list[CauseFit]]:
    """The model, and each cause's fit to its training rows. No screen drops the `sure` columns.
    Call it within `ONE_BLAS_THREAD`."""
    causes, alike = range(len(exposure.events)), np.ones((exposure.n_periods, len(x)))
    residuals = [np.subtract(*exposure.counts(k, alike)) for k in causes]
    columns, large = split_large(screen(x, levels, np.array(residuals), sure), levels)
    knots, places, shapes = learn_shapes(x, columns, levels, exposure.outcome)
    candidates = Candidates(shapes, len(levels) - len(columns) - len(large))
    codes = [(level_codes(x[:, column], levels[column]), levels[column]) for column in large]
    streams = map(np.random.default_rng, seed.spawn(len(causes)))
    fits = [CauseFit(k, candidates, places, codes, exposure, rng) for k, rng in enumerate(streams)]
    _converge(fits, exposure, workers)

    effects = [fit.effects for fit in fits]
    used = np.unique(np.concatenate([[-1], *(own.terms.ravel() for own in effects)]))
    model = Additive(
        exposure.timeline,
        columns,
        knots,
        Curves(*(array[used[1:]] for array in candidates.curves)),
        np.column_stack([large, levels[large]]),
        [own._replace(terms=np.searchsorted(used, own.terms) - 1) for own in effects],
        np.array([fit.baseline for fit in fits]),
        exposure.events,
        [finding for fit in fits for finding in _findings(fit, columns, large)],
    )
    return model, fits


def _findings(fit: CauseFit, columns: np.ndarray, large: np.ndarray) -> list[list[Any]]:
    """The rows of `Additive.findings`. Each effect has a sum of squares, and a chi-square of evidence."""
    squares: dict[tuple[tuple[int, ...], str], np.ndarray] = defaultdict(lambda: np.zeros(2))
    for block, chi_square in fit.search.chi_squares.items():
        key = tuple(columns[list(block.covariates)].tolist()), FORMS[block.family]
        squares[key] += fit.squares[block], chi_square
    for column, own, (codes, _) in zip(large.tolist(), fit.levels, fit.large, strict=True):
        squares[(column,), FORMS[LINEAR]] += own[0, codes] ** 2 @ fit.moments[0]
    events, ranked = fit.events[0].sum(), sorted(squares.items(), key=lambda item: -item[1][0])
    return [[fit.cause, *key, float(np.sqrt(own[0] / events))] for key, own in ranked if own[1] > MATTERS / 2]


def _converge(fits: list[CauseFit], exposure: Exposure, workers: Workers) -> None:
    """Within a round the causes are fitted side by side. Between rounds they share which covariates matter,
    and where tied events are taken to lie."""
    effort = np.clip(fits[0].places.below.size / 10_000, 1, 3)  # where rows cost much, sweeps cost little

    def advance(number: int, fit: CauseFit) -> bool:
        """Do one round for one cause, and return whether it needs another."""
        promising = number == 0 or fit.admit_blocks()
        return fit.improve(int(effort * _SWEEPS)) > _CONVERGED or promising

    moving = fits
    for number in workers.track(range(_ROUNDS), _ROUNDS, "Fitting the regression"):
        if moving:
            moving = list(compress(moving, workers.map(partial(advance, number), moving)))
            last = [exposure.last_hazard(fit.cause, fit.relative, fit.baseline) for fit in fits]
            exposure.place_events(np.sum(last, axis=0))
            strengths = np.array([fit.search.strength for fit in fits])
            for fit in fits:
                fit.search.share_strengths(np.delete(strengths, fit.cause, axis=0).max(axis=0, initial=0))
                fit.refresh()
    workers.map(lambda fit: fit.improve(int(effort * _LAST_SWEEPS), last=True), fits)
