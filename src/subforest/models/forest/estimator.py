"""The forest in scikit-learn's conventions."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy

from subforest.core.disclosure import MIN_PATIENTS
from subforest.core.errors import InputError
from subforest.core.outcome import Outcome
from subforest.core.threads import Workers
from subforest.models.additive.basis import KNOTS, Places, learn_knots
from subforest.models.additive.short_follow_up import ShortFollowUp
from subforest.models.base.risk_model import RiskModel
from subforest.models.covariates.rare_values import with_rare_values
from subforest.models.forest import storage
from subforest.models.forest.grown_forests import PooledForest
from subforest.models.forest.growth import Fit, grow
from subforest.models.forest.importance import permutation_importance, sampling_variance
from subforest.models.forest.intervals import HalfWidths
from subforest.models.forest.settings import Parameters, Settings
from subforest.stats.censoring_choice import Covariates
from subforest.stats.piecewise.timeline import Exposure
from subforest.stats.scores import mean_brier


@dataclass(eq=False, repr=False)
class SubdistributionForest(Parameters, RiskModel):
    """A random survival forest for absolute risk when events compete.

    Trees split on the log-rank statistic of a cause's subdistribution. By default each common cause has trees
    of its own, and a prediction pools the observed and expected events of a subject's leaves. `paper` gives
    the published estimator instead.

    Parameters
    ----------
    n_estimators, max_features, min_samples_leaf, ... : see `settings.Parameters`, or docs/library.md.
    horizon : the time that `predict` and `score` use; by default, the quartiles of the event times.
    random_state : results depend on this, and not on `n_jobs`.
    n_jobs : threads; -1 for one per core.
    verbose : whether work that takes more than a few seconds shows its progress.

    >>> from subforest.examples.small import small_cohort
    >>> X, y = small_cohort()
    >>> forest = SubdistributionForest(50, random_state=0).fit(X, y)
    >>> forest.predict_cif(X, [2, 5]).shape
    (1000, 2)
    """

    kind = "forest"
    horizon: float | None = None
    random_state: Any = None
    n_jobs: int | None = None
    verbose: bool = True

    @classmethod
    def paper(cls, imputation: str = "once", **parameters: Any) -> Self:
        """The forest of Behning et al. (2024). Under heavy censoring it underestimates late risks.

        >>> forest = SubdistributionForest.paper(imputation="once", n_estimators=50, random_state=0)
        >>> forest.fit(X, y).predict_cif(X, [2, 5]).shape
        (1000, 2)
        """
        return cls(**asdict(Settings.paper(imputation)) | parameters)

    def _fit(self, x: np.ndarray, outcome: Outcome) -> None:
        settings = Settings(**{field.name: getattr(self, field.name) for field in fields(Settings)})
        if settings.pooled:  # to be told apart, a value must fill a leaf within most trees' samples
            fewest = round(1.25 * MIN_PATIENTS / settings.max_samples)
            self.schema_ = with_rare_values(self.schema_, x, fewest)
        vars(self).pop("tuning_", None)  # it was of other data
        self._half_widths: HalfWidths | None = None
        self._grown: Fit | None = self._grow(x, outcome, settings)
        self._forest = self._grown.forest
        self._short_follow_up = _short_follow_up(self._grown) if settings.pooled else ShortFollowUp()

    def _risks(self, x: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self._forest.risks(x, times, Workers(self.n_jobs, self.verbose and len(x) > 10_000))

    def _own_flags(self, x: np.ndarray, risks: np.ndarray, times: np.ndarray) -> list[tuple[np.ndarray, str]]:
        return self._short_follow_up.flags(self.schema_.names, x, times.max())

    def _limits(self, x: np.ndarray, times: np.ndarray, cause: int = 0) -> np.ndarray:
        if (half_widths := self._intervals()) is None:
            return super()._limits(x, times, cause)
        return half_widths.limits(self._risks(x, times)[..., cause], times, cause)

    def _intervals(self) -> HalfWidths | None:
        """The intervals' half-widths. They need the fit of a second model, so are measured on first use."""
        if self._half_widths is None and self._grown and self._grown.settings.pooled:
            with suppress(InputError):  # a cohort that the ensemble cannot be fitted to
                self._half_widths = HalfWidths.measure(self._risks, self.schema_, *self._kept())
        return self._half_widths

    def _shareable(self, horizons: Any = None) -> Self:
        self._intervals()  # while the training rows are there
        return super()._shareable(horizons)

    def _protect(self, horizons: np.ndarray) -> str:
        fit, forest, self._grown = self._grown, self._forest, None
        if not isinstance(forest, PooledForest):
            return "The paper's forest keeps event days, in leaves of a few patients."
        if fit is None:
            return "It keeps event days, which cannot be coarsened without the training rows. Fit it again."
        periods, stored = forest.periods.coarsened(fit.outcome, horizons, self.last_time_)
        self._forest = replace(forest, periods=periods, stored=stored)
        if fit.rules.bootstrap or fit.rules.min_leaf < MIN_PATIENTS:
            return f"Its leaves can hold under {MIN_PATIENTS} patients."
        return ""

    def _state(self) -> dict[str, Any]:
        own = {"reach": self._short_follow_up._asdict(), "intervals": self._intervals()}
        return storage.as_state(self._forest) | own

    def _restore(self, state: dict[str, Any]) -> None:
        n_causes, intervals = len(self.causes_), state["intervals"]
        self._forest, self._grown = storage.from_state(state, self.schema_.levels(), n_causes), None
        self._short_follow_up = ShortFollowUp(**state.get("reach", {})).checked(self.n_features_in_)
        self._half_widths = HalfWidths.restored(intervals, n_causes) if intervals else None

    def oob_cif(self, times: Any, cause: int | str = 1) -> np.ndarray:
        """As `predict_cif` for the training rows, each from the trees that did not see it; NaN if all did.

        In a pooled forest, a large group with the very same covariates shares its mean risk.

        >>> forest = SubdistributionForest(50, random_state=0).fit(X, y)
        >>> float(forest.oob_cif(5).mean().round(1))
        0.3
        """
        fit = self._out_of_bag()
        risks = fit.out_of_bag_risks(self._times(times), self._workers)
        if fit.settings.pooled:
            _average_identical_rows(fit.x, risks)
        return risks[..., self._chosen(cause)].sum(axis=2)

    def permutation_importance(
        self, resamples: int | None = None, *, cause: int | str = 1, X: Any = None, y: Any = None
    ) -> pd.DataFrame:
        """The fall in a tree's out-of-bag concordance when a covariate is permuted, highest first.

        `mc_se` is the error that more trees would remove. The 95% limits `lower` and `upper` also hold the
        variation between cohorts, from smaller forests on `resamples` random parts of this one: by default
        20 for a pooled forest and none for the paper's. For another `cause`, or on new subjects, it is
        measured as for every model.

        >>> forest = SubdistributionForest(50, random_state=0).fit(X, y)
        >>> forest.permutation_importance(resamples=0).index[-1]
        'sex'
        """
        if self._chosen(cause) != [0] or X is not None:
            return super().permutation_importance(cause=cause, X=X, y=y)
        fit = self._out_of_bag()
        resamples = 20 * fit.settings.pooled if resamples is None else resamples
        if resamples < 0 or resamples == 1:
            raise InputError(f"resamples must be 0, or 2 or more, not {resamples}.")
        mean, error = permutation_importance(fit, self._workers)
        columns = {"importance": mean, "mc_se": error}
        if resamples:
            variance = sampling_variance(fit, resamples, self._workers) + error**2
            margin = scipy.special.stdtrit(resamples - 1, 0.975) * np.sqrt(variance)
            columns |= {"lower": mean - margin, "upper": mean + margin}
        table = pd.DataFrame(columns, pd.Index(self.schema_.names, name="covariate"))
        return table.sort_values("importance", ascending=False, kind="stable")

    def tune(self, X: Any, y: Any, horizon: Any = None, grid: dict[str, Sequence[Any]] | None = None) -> Self:
        """Fit with the settings of lowest out-of-bag Brier score at `horizon`; `tuning_` lists them all.

        `grid` maps parameters to the values to try; by default, leaf sizes and covariates per node around
        the present ones. The winner's out-of-bag scores are a little optimistic afterwards.

        >>> forest = SubdistributionForest(50, random_state=0)
        >>> len(forest.tune(X, y, 5, grid={"min_samples_leaf": [10, 40]}).tuning_)
        2
        """
        fit = self.fit(X, y)._out_of_bag()
        horizons = self._times(self._horizons() if horizon is None else horizon)
        leaf, tried, n_columns = fit.rules.min_leaf, fit.rules.n_candidates, fit.x.shape[1]
        least = min(MIN_PATIENTS, leaf) if fit.settings.pooled else 1
        other_leaves = sorted({max(leaf // 2, least), 2 * leaf, 4 * leaf} - {leaf})
        grid = grid or {
            "min_samples_leaf": [*other_leaves, self.min_samples_leaf],
            "max_features": sorted({max(tried // 2, 1), tried, min(2 * tried, n_columns)}),
        }
        choices = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
        outcome, scores = fit.outcome, np.full(len(choices), np.nan)
        covariates = Covariates.of(fit.x, len(outcome))
        for i, choice in enumerate(self._workers.track(choices, len(choices), "Tuning")):
            other = self._grow(fit.x, outcome, replace(fit.settings, **choice), like=fit)
            risks = other.out_of_bag_risks(horizons, Workers(self.n_jobs))[..., 0]
            known = ~np.isnan(risks[:, 0])
            if known.mean() >= 0.9:  # a score of a few subjects cannot be compared with the others
                scores[i] = mean_brier(outcome.take(known), risks[known], horizons, covariates.take(known))[0]
        if np.isnan(scores).all():
            raise InputError("No setting leaves enough subjects out of bag to be scored: grow more trees.")
        self.set_params(**choices[int(np.nanargmin(scores))]).fit(X, y)
        self.tuning_ = pd.DataFrame(choices).assign(brier=scores)
        return self

    def details(self) -> dict[str, tuple[pd.DataFrame, str]]:
        """Tables for a report, with their captions: after `tune`, the settings that it tried.

        >>> list(SubdistributionForest(50).tune(X, y, 5, grid={"max_features": [1, 2]}).details())
        ['tuning']
        """
        if not hasattr(self, "tuning_"):
            return {}
        return {"tuning": (self.tuning_, "Out-of-bag Brier score of each setting tried.")}

    @property
    def settings_(self) -> dict[str, Any]:
        """The settings that were used, with numbers in place of "auto".

        >>> SubdistributionForest(50).fit(X, y).settings_["max_features"]
        2
        """
        settings, rules = self._with_rows().settings, self._with_rows().rules
        numbers = {"max_features": rules.n_candidates, "min_samples_leaf": rules.min_leaf}
        return super().settings_ | asdict(settings) | numbers | {"head_start": round(rules.head_start, 2)}

    @property
    def predicts_competing(self) -> bool:  # type: ignore[override]
        return isinstance(self._forest, PooledForest)

    @property
    def _keeps_rare_levels(self) -> bool:  # type: ignore[override]
        return self.prediction == "hazard"

    @property
    def _workers(self) -> Workers:
        return Workers(self.n_jobs, self.verbose)

    def _grow(self, x: np.ndarray, outcome: Outcome, settings: Settings, like: Fit | None = None) -> Fit:
        """Forests that are grown `like` another share their samples, which sharpens their comparison."""
        seed = like.sets[0].seeds[0] if like else np.random.default_rng(self.random_state).integers(2**63)
        workers = Workers(self.n_jobs) if like else self._workers
        return grow(x, outcome, settings, int(seed), levels=self.schema_.levels(), workers=workers)

    def _with_rows(self) -> Fit:
        self._kept()  # refuses a stored model
        assert self._grown is not None
        return self._grown

    def _out_of_bag(self) -> Fit:
        fit = self._with_rows()
        if fit.rules.n_draws == len(fit.x) and not fit.rules.bootstrap:
            raise InputError("Every tree saw every subject, so nothing is out of bag; lower max_samples.")
        return fit


def _short_follow_up(fit: Fit) -> ShortFollowUp:
    """Examine the eight covariates that the trees use most, in up to 100,000 subjects."""
    built, levels = fit.sets[0].built, np.diff(fit.sets[0].level_start)
    split = built.trees.column >= 0
    use = np.bincount(built.trees.column[split] >> 1, built.found.statistic[split], len(levels))
    use[levels > KNOTS] = 0
    columns = np.argsort(-use, kind="stable")[: min(np.count_nonzero(use), 8)]
    rows = slice(None, None, -(-len(fit.x) // 100_000))
    if not (len(columns) and fit.outcome.status[rows].any()):
        return ShortFollowUp()
    x, exposure = fit.x[rows], Exposure(fit.outcome.take(rows))
    knots = learn_knots(x, columns, levels)
    found = ShortFollowUp.of(columns, knots, Places.of(x, columns, knots), exposure)
    return ShortFollowUp._make(array[np.isfinite(found.times).any(axis=1)] for array in found)


def _average_identical_rows(x: np.ndarray, risks: np.ndarray) -> None:
    """Give each large group of identical rows the mean of its out-of-bag risks.

    Leaving out one's own event lowers one's risk a little, which ranks every such pair the wrong way: a group
    of m in n costs the AUC about (m / n)^2 / 2. Sharing flatters it by up to m^0.5 / 2n instead, since the
    group's mean has seen each member. That is the smaller error from about m = n^(2/3).
    """
    _, group, sizes = np.unique(
        pd.util.hash_pandas_object(pd.DataFrame(x), index=False), return_inverse=True, return_counts=True
    )
    for large in np.flatnonzero(sizes >= len(x) ** (2 / 3)):
        rows = (group == large) & ~np.isnan(risks[:, 0, 0])
        if rows.any():
            risks[rows] = risks[rows].mean(axis=0)
