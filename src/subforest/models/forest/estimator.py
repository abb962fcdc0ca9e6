"""The forest in scikit-learn's conventions."""

import itertools
import zipfile
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from tokenize import TokenError
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from subforest.core.errors import InputError
from subforest.core.outcome import check_horizons, split_outcome
from subforest.core.phrases import listing
from subforest.core.threads import Workers
from subforest.models.forest import storage
from subforest.models.forest.covariates import Coding
from subforest.models.forest.growth import Fit, grow
from subforest.models.forest.importance import permutation_importance, sampling_variance
from subforest.models.forest.settings import Settings
from subforest.stats.curves import aalen_johansen, read_steps, tabulate
from subforest.stats.scores import brier

_DEFAULT = Settings()


class SubdistributionForest(BaseEstimator):
    """A random survival forest for absolute risk when events compete.

    Trees split on the log-rank statistic of the subdistribution of the event of interest. By default a
    prediction pools the counts of a subject's leaves and takes one Aalen-Johansen estimate of them.
    `paper` gives the published estimator instead.

    Parameters
    ----------
    n_estimators : the number of trees.
    max_features : covariates tried per node: a number, a share, "sqrt" or "auto".
    min_samples_leaf : the fewest draws in a leaf; "auto" takes fewer the stronger the signal is.
    max_samples : each tree's sample, as a share of the subjects.
    bootstrap : whether that sample is drawn with replacement.
    max_depth : the most splits on a path; 0 leaves the trees unsplit.
    head_start : what is added to the log-rank chi-square of a covariate that the tree already uses.
    imputation : when a competing event is given a censoring time for splitting: "root" (per tree),
        "once" (per forest), "node", or "naive" (never: it is censored at its own time).
    censoring : the censoring curve behind that draw: "product-limit" or "life-table".
    prediction : "pooled", or "hazard" for 1 - exp(-H) of the leaves' mean Nelson-Aalen curve.
    split_times : the most time groups that a split is scored on.
    max_exact_node : in a node with more subjects than this, a covariate is cut into 62 bins, and from
        20,000 subjects a sample may choose the split; None for exact splits everywhere.
    horizon : the time that `predict` and `score` use; by default, the quartiles of the event times.
    random_state : results depend on this, and not on `n_jobs`.
    n_jobs : threads; -1 for one per core.
    verbose : whether to show progress bars.
    """

    def __init__(
        self,
        n_estimators: int = _DEFAULT.n_estimators,
        *,
        max_features: int | float | str = _DEFAULT.max_features,
        min_samples_leaf: int | str = _DEFAULT.min_samples_leaf,
        max_samples: float = _DEFAULT.max_samples,
        bootstrap: bool = _DEFAULT.bootstrap,
        max_depth: int | None = _DEFAULT.max_depth,
        head_start: float | str = _DEFAULT.head_start,
        imputation: str = _DEFAULT.imputation,
        censoring: str = _DEFAULT.censoring,
        prediction: str = _DEFAULT.prediction,
        split_times: int = _DEFAULT.split_times,
        max_exact_node: int | None = _DEFAULT.max_exact_node,
        horizon: float | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.min_samples_leaf = min_samples_leaf
        self.max_samples = max_samples
        self.bootstrap = bootstrap
        self.max_depth = max_depth
        self.head_start = head_start
        self.imputation = imputation
        self.censoring = censoring
        self.prediction = prediction
        self.split_times = split_times
        self.max_exact_node = max_exact_node
        self.horizon = horizon
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @classmethod
    def paper(cls, imputation: str = "once", **parameters: Any) -> Self:
        """The forest of Behning et al. (2024). Under heavy censoring it underestimates late risks."""
        return cls(**asdict(Settings.paper(imputation)) | parameters)

    def fit(self, X: Any, y: Any) -> Self:
        """Grow the forest. y has the columns time and status, or is a scikit-survival outcome array.

        Status is 0 for censored, 1 for the event of interest, and 2 or more for a competing event.
        """
        settings = Settings(**{field.name: getattr(self, field.name) for field in fields(Settings)})
        time, status = split_outcome(y)
        coding = Coding.learn(X)
        x = coding.encode(X)
        _check_training(x, time, status, coding.names)
        fit = self._grow(x, time, status, settings, coding)
        self._training: Fit | None = fit
        self._forest, self._coding = fit.forest, coding
        self.last_time_ = float(time.max())
        self.event_quartiles_ = np.quantile(time[status == 1], [0.25, 0.5, 0.75]).tolist()
        self.metadata_: dict[str, Any] = {}
        return self

    def predict_cif(self, X: Any, times: Any, cause: int = 1) -> np.ndarray:
        """Absolute risk (subjects, times) of the event of interest, or with cause=2 of a competing one."""
        return self.predict_risks(X, self._times(times, cause))[..., cause - 1].copy()

    def predict_risks(self, X: Any, times: Any) -> np.ndarray:
        """Both causes at once: (subjects, times, 2). The second is NaN unless the forest is pooled."""
        times = self._times(times, 1)
        return self._forest.risks(self._coding.encode(X), times, self._workers)

    def predict(self, X: Any) -> np.ndarray:
        """Each subject's risk at `horizon`; without one, its mean at the quartiles of the event times."""
        return self.predict_cif(X, self._horizons()).mean(axis=1)

    def score(self, X: Any, y: Any) -> float:
        """The index of prediction accuracy, 1 - Brier / Brier without covariates: 1 is perfect, 0 useless."""
        time, status = split_outcome(y)
        horizons = check_horizons(self._horizons(), time.max())
        risks = self.predict_cif(X, horizons)
        grid, counts, _ = tabulate(time, status)
        overall = read_steps(grid, aalen_johansen(counts)[:, 0], horizons)
        null = _mean_brier(time, status, np.broadcast_to(overall, risks.shape), horizons)
        return 1 - _mean_brier(time, status, risks, horizons) / null if null else np.nan

    def oob_cif(self, times: Any, cause: int = 1) -> np.ndarray:
        """As `predict_cif` for the training rows, each from the trees that did not see it; NaN if all did."""
        times = self._times(times, cause)
        return self._out_of_bag().out_of_bag_risks(times, self._workers)[..., cause - 1].copy()

    def permutation_importance(self, resamples: int | None = None) -> pd.DataFrame:
        """The fall in a tree's out-of-bag concordance when a covariate is permuted, highest first.

        `mc_se` is the error that more trees would remove. The 95% limits `lower` and `upper` also hold the
        variation between cohorts, from smaller forests on `resamples` random parts of this one: by default
        20 for a pooled forest and none for the paper's.
        """
        fit = self._out_of_bag()
        resamples = 20 * fit.forest.pooled if resamples is None else resamples
        if resamples < 0 or resamples == 1:
            raise InputError(f"resamples must be 0, or 2 or more, not {resamples}.")
        mean, error = permutation_importance(fit, self._workers)
        columns = {"importance": mean, "mc_se": error}
        if resamples:
            from scipy.special import stdtrit

            variance = sampling_variance(fit, resamples, self._workers) + error**2
            margin = stdtrit(resamples - 1, 0.975) * np.sqrt(variance)
            columns |= {"lower": mean - margin, "upper": mean + margin}
        table = pd.DataFrame(columns, pd.Index(self._coding.names, name="covariate"))
        return table.sort_values("importance", ascending=False, kind="stable")

    def partial_dependence(
        self,
        column: str | int,
        times: Any,
        *,
        X: Any = None,
        values: Any = None,
        cause: int = 1,
        subjects: int = 300,
    ) -> pd.DataFrame:
        """The mean risk if everyone had each value of one covariate: columns value, time and risk.

        The mean is over X (by default the training set), or a fixed random choice of `subjects` from it.
        The default values are the 20 commonest levels, or up to 20 quantiles from 2.5% to 97.5%.
        """
        times, names = self._times(times, cause), self._coding.names
        name = names[column] if isinstance(column, int) and str(column) not in names else str(column)
        if name not in names:
            raise InputError(f"The forest has no covariate {name!r}; it has {listing(map(repr, names))}.")
        x = self._kept().x if X is None else self._coding.encode(X)
        values, coded = self._coding.grid(name, x[:, names.index(name)], values)
        x = x[np.random.default_rng(0).choice(len(x), min(subjects, len(x)), replace=False)]
        risks = self._forest.mean_risks(x, names.index(name), coded, times, Workers(self.n_jobs))
        rows = pd.MultiIndex.from_product([values, times], names=["value", "time"])
        return pd.DataFrame({"risk": risks[..., cause - 1].ravel()}, rows).reset_index()

    def tune(self, X: Any, y: Any, horizon: Any = None, grid: dict[str, Sequence[Any]] | None = None) -> Self:
        """Fit with the settings of lowest out-of-bag Brier score at `horizon`; `tuning_` lists them all.

        `grid` maps parameters to the values to try; by default, leaf sizes and covariates per node around
        the present ones. The winner's out-of-bag scores are a little optimistic afterwards.
        """
        fit = self.fit(X, y)._out_of_bag()
        horizons = self._times(self._horizons() if horizon is None else horizon, 1)
        leaf, tried, n_columns = fit.rules.min_leaf, fit.rules.n_candidates, fit.x.shape[1]
        grid = grid or {
            "min_samples_leaf": sorted({max(leaf // 2, 1), leaf, 2 * leaf, 4 * leaf}),
            "max_features": sorted({max(tried // 2, 1), tried, min(2 * tried, n_columns)}),
        }
        choices = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
        scores = []
        for choice in self._workers.track(choices, len(choices), "Tuning"):
            other = self._grow(
                fit.x, fit.time, fit.status, replace(fit.settings, **choice), self._coding, fit
            )
            risks = other.out_of_bag_risks(horizons, Workers(self.n_jobs))[..., 0]
            known = ~np.isnan(risks[:, 0])
            scores.append(_mean_brier(fit.time[known], fit.status[known], risks[known], horizons))
        self.tuning_ = pd.DataFrame(choices).assign(brier=scores)
        return self.set_params(**choices[int(np.argmin(scores))]).fit(X, y)

    def save(self, path: str | Path, metadata: dict[str, Any] | None = None) -> None:
        """Write the model file, which holds no subject's row. `metadata` (JSON) returns as `metadata_`."""
        check_is_fitted(self)
        parameters = self.get_params() | {"n_jobs": None, "verbose": False}
        if not isinstance(self.random_state, int | np.integer):
            parameters["random_state"] = None
        header = {
            "parameters": parameters,
            "coding": asdict(self._coding),
            "last_time": self.last_time_,
            "event_quartiles": self.event_quartiles_,
            "metadata": self.metadata_ if metadata is None else metadata,
        }
        storage.write_model(Path(path), self._forest, header)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a model file, running no code. The result predicts, but has no out-of-bag results."""
        try:
            header = storage.read_header(Path(path))
            self = cls(**header["parameters"])
            self._coding, self._training = Coding(**header["coding"]), None
            self._forest = storage.read_model(Path(path), bool(header["pooled"]), self._coding.levels())
            self.last_time_, self.metadata_ = float(header["last_time"]), header["metadata"]
            self.event_quartiles_ = header["event_quartiles"]
        except InputError:
            raise
        except OSError as error:
            raise InputError(f"Cannot read the model {path}: {error.strerror or error}.") from error
        except _DAMAGE as error:
            raise InputError(f"{path} is damaged, or is not a subforest model file ({error}).") from error
        return self

    @property
    def n_features_in_(self) -> int:
        return len(self._coding.names)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self._coding.by_name:
            raise AttributeError("The forest was fitted without column names.")
        return np.array(self._coding.names, object)

    @property
    def categories_(self) -> dict[str, list[str]]:
        return self._coding.categories

    @property
    def settings_(self) -> dict[str, Any]:
        """The settings that were used, with numbers in place of "auto"."""
        settings, rules = self._kept().settings, self._kept().rules
        numbers = {"max_features": rules.n_candidates, "min_samples_leaf": rules.min_leaf}
        return asdict(settings) | numbers | {"head_start": round(rules.head_start, 2)}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_forest")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        tags.target_tags.required = True
        return tags

    @property
    def _workers(self) -> Workers:
        return Workers(self.n_jobs, self.verbose)

    def _grow(
        self,
        x: np.ndarray,
        time: np.ndarray,
        status: np.ndarray,
        settings: Settings,
        coding: Coding,
        like: Fit | None = None,
    ) -> Fit:
        """Forests that are grown `like` another share their samples, which sharpens their comparison."""
        seed = int(like.seeds[0] if like else np.random.default_rng(self.random_state).integers(2**63))
        verbose = self.verbose and not like
        return grow(
            x, time, status, settings, seed, levels=coding.levels(), n_jobs=self.n_jobs, verbose=verbose
        )

    def _horizons(self) -> Any:
        check_is_fitted(self)
        return self.event_quartiles_ if self.horizon is None else self.horizon

    def _times(self, times: Any, cause: int) -> np.ndarray:
        check_is_fitted(self)
        if cause not in (1, 2):
            raise InputError(f"cause must be 1 (of interest) or 2 (all competing events), not {cause!r}.")
        if cause == 2 and not self._forest.pooled:
            raise InputError("Only a pooled forest predicts the competing event.")
        return check_horizons(times, self.last_time_)

    def _kept(self) -> Fit:
        check_is_fitted(self)
        if self._training is None:
            raise InputError("This needs the training rows, which a model file does not hold; fit again.")
        return self._training

    def _out_of_bag(self) -> Fit:
        fit = self._kept()
        if fit.rules.n_draws == len(fit.x) and not fit.rules.bootstrap:
            raise InputError("Every tree saw every subject, so nothing is out of bag; lower max_samples.")
        return fit


_DAMAGE = (
    zipfile.BadZipFile,
    TokenError,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


def _check_training(x: np.ndarray, time: np.ndarray, status: np.ndarray, names: list[str]) -> None:
    if len(x) != len(time):
        raise InputError(f"X has {len(x)} rows but y has {len(time)}.")
    if not (status == 1).any():
        raise InputError("Nobody has the event of interest (status 1), so there is nothing to fit.")
    for outcome, values in {"time": time, "status": status}.items():
        for position, name in enumerate(names):
            if name.lower() == outcome and np.array_equal(x[:, position].clip(max=values.max()), values):
                raise InputError(f"Column {name!r} of X is the outcome itself; leave it out.")


def _mean_brier(time: np.ndarray, status: np.ndarray, risks: np.ndarray, horizons: np.ndarray) -> float:
    if len(risks) != len(time):
        raise InputError(f"X has {len(risks)} rows but y has {len(time)}.")
    return float(np.mean([brier(time, status, risk, h) for risk, h in zip(risks.T, horizons, strict=True)]))
