"""Fits the ensemble's components in turn. Each is kept if it helps patients whom it has not seen."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from subforest.core.disclosure import MIN_PATIENTS
from subforest.core.threads import Workers
from subforest.models.additive.cause_fit import CauseFit
from subforest.models.additive.fitting import fit_additive
from subforest.models.additive.model import Additive
from subforest.models.additive.ridge import fit_ridge
from subforest.models.additive.selection import MATTERS
from subforest.models.additive.short_follow_up import ShortFollowUp
from subforest.models.ensemble.blend import MOST_NOISE, Blend
from subforest.models.ensemble.boosted import BoostedFit, BoostedTrees
from subforest.models.ensemble.further_errors import FurtherErrors, stand_ins
from subforest.models.ensemble.hazards import Hazards
from subforest.models.ensemble.misfit import Misfit
from subforest.models.ensemble.time_patterns import PARTS, Pattern, baseline_with, find_patterns
from subforest.models.trees.boosting import Banded, Boosting
from subforest.models.trees.kernels.boosting import MAX_BANDS, Settings
from subforest.stats.piecewise.design_effects import one_row_each
from subforest.stats.piecewise.timeline import Exposure, hazard_ratios
from subforest.stats.resampling import assign_folds

_EXTRA_COVARIATES = 12  # the trees get so many besides those that matter to the regression
_BOOSTED_COVARIATES = 30  # and boosting at least so many in all
_FOREST_BELOW = 3000  # events of interest. With more, the other components leave a forest nothing
_BOOSTING_FROM = 100  # events of a cause
_LEAD = 2.0  # in the held-out log likelihood, from which one choice of components counts as the better


class TreeSizes(NamedTuple):
    n_trees: int  # of the forest; 0 for no trees of any kind
    min_leaf: int | None


def fit_hazards(
    x: np.ndarray, levels: np.ndarray, exposure: Exposure, sizes: TreeSizes, seed: int, workers: Workers
) -> tuple[Hazards, ShortFollowUp]:
    """Call it within `ONE_BLAS_THREAD`."""
    seeds, fold = np.random.SeedSequence(seed).spawn(3), assign_folds(exposure.outcome, seed)
    ridge, exposure.known_ratios, clear = fit_ridge(x, levels, exposure, fold)
    additive, fits = fit_additive(x, levels, exposure, clear, seeds[0], workers)
    causes, blend, columns = [_Cause(fit) for fit in fits], None, additive.columns
    if sizes.n_trees and len(columns) and exposure.outcome.n_patients >= 4 * MIN_PATIENTS:
        for_forest, columns = _tree_columns(additive, fits)
        if exposure.events[0].sum() < _FOREST_BELOW:
            blend, forest = Blend.learn(x, for_forest, levels, fits, *sizes, seeds[1], workers)
            for cause, own in zip(causes, forest, strict=True):
                cause.add_forest(blend, own)
        people, settings = np.zeros(len(x)), Settings(float(sizes.min_leaf or 2 * MIN_PATIENTS))
        people[one_row_each(exposure.outcome)] = 1
        boosting = Boosting(
            Banded.of(x[:, columns], levels[columns], people), fold, settings, seeds[2], workers
        )
        for cause in causes:
            if cause.fit.events[0].sum() >= 2 * MIN_PATIENTS:
                cause.add_patterns(cause.try_boosting(boosting), columns)
    baselines = np.array([cause.baseline(x) for cause in causes])
    covariance = exposure.baseline_covariance([cause.fitted for cause in causes])
    boosted = {k: cause.trees for k, cause in enumerate(causes) if cause.trees}
    misfit = np.array([cause.misfit for cause in causes])
    hazards = Hazards(
        replace(additive, baselines=baselines, baseline_covariance=covariance),
        FurtherErrors(misfit, stand_ins(additive, fits[0].places, len(levels))),
        ridge,
        blend and blend.without([k for k, cause in enumerate(causes) if not cause.by_forest]),
        BoostedTrees.of(boosted, len(fits), columns) if boosted else None,
        tuple(pattern for cause in causes for pattern in cause.patterns),
    )
    return hazards, ShortFollowUp.of(additive.columns, additive.knots, fits[0].places, exposure)


class _Cause:
    """One cause's components so far."""

    def __init__(self, fit: CauseFit) -> None:
        self.fit, self.misfit, self.patterns = fit, 0.0, list[Pattern]()
        self.trees: BoostedFit | None = None
        # What a forest adds to the patients' log ratios (periods, subjects): as fitted, and held out.
        self.by_forest: list[np.ndarray] | None = None

    @property
    def fitted(self) -> np.ndarray:
        return self.fit.log_ratios((self.trees or self.fit).parts) + (
            self.by_forest[0] if self.by_forest else 0
        )

    def add_forest(self, blend: Blend, forest: np.ndarray) -> None:
        """`forest` has its out-of-bag log ratios for this cause."""
        fit = self.fit
        self.by_forest = [
            blend.shift(forest, fit.log_ratios(own), fit.cause) for own in (fit.parts, fit.left_out)
        ]

    def try_boosting(self, boosting: Boosting) -> BoostedFit:
        """Grow trees where the regression misfits. Returns them if they beat the forest, or else no trees."""
        fit, effect = self.fit, _design_effect(self.fit, boosting.x)
        signs, trees = Misfit.of(fit, boosting.x, effect), BoostedFit(fit, boosting, effect)
        if signs.events >= _BOOSTING_FROM and signs.in_constant_part:
            trees.grow_constant()
        if signs.events >= _BOOSTING_FROM and signs.in_varying_part:
            trees.grow_varying()
        self.misfit = signs.variance(trees)
        forest = fit.log_ratios(fit.left_out) + (self.by_forest[1] if self.by_forest else 0)
        if trees.gain > _LEAD and trees.gain > fit.gain(forest) / effect + _LEAD:
            self.trees, self.by_forest = trees, None
        return self.trees or BoostedFit(fit, boosting, effect)

    def add_patterns(self, trees: BoostedFit, columns: np.ndarray) -> None:
        """A forest takes up a burst only roughly, and hides it from the scan. So patterns are sought without
        it first, and it stays only if it adds to them."""
        # A part that was fitted to these very patients is scanned only if it is well determined.
        x, is_sure = trees.boosting.x, [0 in trees.grown or self.fit.noise() < MOST_NOISE, 1 in trees.grown]
        parts = Banded.of(trees.parts.T.round(9) * is_sure, np.zeros(2, np.int64), x.people)
        find = partial(find_patterns, trees, x.beside(parts), np.append(columns, PARTS))
        self.patterns, alone = find(held_out := self.fit.log_ratios(trees.held_out))
        if self.patterns and self.by_forest:
            beside, together = find(held_out + self.by_forest[1])
            if together > alone + _LEAD:
                self.patterns = beside
            else:
                self.by_forest = None

    def baseline(self, x: np.ndarray) -> np.ndarray:
        """That under which all the components together expect the events that were seen."""
        fit = self.fit
        if self.patterns:
            baseline = baseline_with(self.patterns, x, (self.trees or fit).parts, fit.exposure, self.fitted)
        else:
            baseline = fit.exposure.baseline(fit.cause, hazard_ratios(self.fitted))
        # Only the regression's share needs this, since the trees' ratios are held out already.
        return baseline / fit.optimism() ** (self.trees.kept[0, 0] if self.trees else 1)


def _design_effect(fit: CauseFit, x: Banded) -> float:
    """That of a typical covariate's slope, by which the trees divide all counts of events."""
    if not (clusters := fit.exposure.clusters):
        return 1.0
    some = x.bands.T[:: -(-x.bands.shape[1] // 8), None]
    return np.median([clusters.slope_effect(column, fit.events[:1], fit.moments[:1]) for column in some])


def _tree_columns(additive: Additive, fits: list[CauseFit]) -> tuple[np.ndarray, np.ndarray]:
    """Those that matter to the regression and the next most likely: the forest's, then boosting's."""
    strength = np.max([fit.search.strength for fit in fits], axis=0)
    count = np.count_nonzero(strength > MATTERS) + _EXTRA_COVARIATES
    ranked = additive.columns[np.argsort(-strength, kind="stable")]
    large = additive.large[additive.large[:, 1] <= MAX_BANDS, 0]
    return np.sort(ranked[:count]), np.append(large, ranked[: max(count, _BOOSTED_COVARIATES)])
