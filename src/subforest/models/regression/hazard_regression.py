"""The base class of the regressions: their risks and intervals, and what their files hold."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from subforest.core.disclosure import MIN_CATEGORY, too_few
from subforest.core.errors import InputError, require
from subforest.core.files import StrPath
from subforest.core.notes import note
from subforest.core.outcome import Outcome
from subforest.core.phrases import counted, quoted
from subforest.core.progress import Progress
from subforest.models.formulas.design import Design
from subforest.models.formulas.learnt_constants import ROUNDINGS
from subforest.models.regression import estimable, missing_values
from subforest.models.regression.baseline_file import pooled_baselines, with_baseline, without_baseline
from subforest.models.regression.inference import RegressionTables
from subforest.models.regression.recoding import carried_over
from subforest.models.regression.withholding import ordinary_rows
from subforest.stats.regression.hazard import Hazard, risk_of
from subforest.stats.regression.pooled_hazards import PooledHazards, between_steps

if TYPE_CHECKING:
    from subforest.models.regression.equation_file import EquationFile

_BLOCK_CELLS = 2**22  # of terms and risks
_PROMISED = 0.002  # the most by which a stored risk differs from the exact one at a horizon


class HazardRegression(RegressionTables):
    """Proportional hazards. docs/regression.md has the details.

    formula: such as "ns(age, 3) + sex * log(acr)". Without one, every column of X is a linear term, and each
        category is compared with its column's first.
    missing: "refuse"; "impute", for multiple imputation with Rubin's rules; or "indicator", where a missing
        term takes its mean and an incomplete covariate gains a term that marks it,
        which suits prediction alone.
    imputations, random_state: how many data sets to impute, and their seed.
    impute_all: whether to impute even values that seem not to apply, as a non-smoker's cigarettes per day.
    penalty: ridge penalty on the standardised coefficients.
    horizon: the time that `predict` and `score` use; by default, the quartiles of the event times.
    verbose: whether work that takes more than a few seconds shows its progress.

    After `fit`, for the event of interest: `terms_`, `coef_`, `se_`, `covariance_` and `loglik_`. A term
    that repeats earlier ones has the coefficient NaN, and a level without events has -inf.
    """

    def _term_risks(self, matrix: np.ndarray, times: np.ndarray) -> np.ndarray:
        """As `_risks`, from a complete design matrix. Here each is 1 - exp(-H) of the cause's own hazard."""
        risks = np.full((len(matrix), len(times), len(self.causes_)), np.nan)
        for cause, hazard in enumerate(self._hazards):
            risks[..., cause] = risk_of(hazard.log_cumulative(matrix, times))
        return risks

    def _term_limits(self, matrix: np.ndarray, times: np.ndarray, cause: int) -> np.ndarray:
        """As `_limits`, from a complete design matrix, for a cause that somebody had."""
        return self._hazards[cause].risk_limits(matrix, times)

    def _joint_ratios(self, matrix: np.ndarray) -> np.ndarray | None:
        """The hazard ratios (subjects, causes), if a risk depends on the hazards of the other causes too."""
        return None

    def equation(self, times: Any = None, *, exact: bool = False) -> "EquationFile":
        """What `save_equation` writes.

        >>> [term.term for term in FineGray().fit(X, y).equation([5]).causes[0].terms]
        ['age', 'sex == "male"', 'egfr']
        """
        from subforest.models.regression.as_equation import equation_of

        return equation_of(self if exact else self._shareable(times), times)

    def save_equation(self, path: StrPath, times: Any = None, *, exact: bool = False) -> None:
        """Write the coefficients and the baseline as text, which `subforest.load` reads.

        With `times`, the file is small, and gives risks at those. The baseline is pooled, as by `save`. With
        `exact` it has every step, which gives patients away.

        >>> FineGray().fit(X, y).save_equation("equation.toml", times=[2, 5])
        >>> load("equation.toml").predict_cif(X[:1], 5).round(2)
        array([[0.17]])
        """
        from subforest.models.regression.as_equation import write_equation

        write_equation(self if exact else self._shareable(times), path, times)

    def _risks(self, x: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self._by_blocks(self._term_risks, x, times)

    def _limits(self, x: np.ndarray, times: np.ndarray, cause: int = 0) -> np.ndarray:
        if not len(self._hazards[cause].times):
            return np.zeros((len(x), len(times), 2))
        limits = self._by_blocks(partial(self._term_limits, cause=cause), x, times)
        if len(self._hazards[cause].divergent):
            side = self._hazards[cause].limit_sign(self._design.matrix(x))
            limits[side < 0, :, 0], limits[side > 0, :, 1] = 0, times > 0
        return limits

    def _own_flags(self, x: np.ndarray, risks: np.ndarray, times: np.ndarray) -> list[tuple[np.ndarray, str]]:
        own = estimable.estimate_flags(self._design, self._hazards[0], x)
        return own + (estimable.overfull(risks) if self.form == "fine-gray" else [])

    def _by_blocks(self, read: Callable[..., np.ndarray], x: np.ndarray, times: np.ndarray) -> np.ndarray:
        """`read` for some subjects at a time, which bounds the memory and shows the progress."""
        size = max(_BLOCK_CELLS // (len(self._design.means) + len(times) * len(self.causes_)), 1)
        if len(x) <= size:
            return self._one_block(read, x, times)
        parts = []
        with Progress("Predicting", -(-len(x) // size), self.verbose) as progress:
            for start in range(0, len(x), size):
                try:
                    parts.append(self._one_block(read, x[start : start + size], times))
                except InputError:  # it counts its rows from the block's start
                    self._design.with_missing(x)
                    raise
                progress.step()
        return np.concatenate(parts)

    def _one_block(self, read: Callable[..., np.ndarray], x: np.ndarray, times: np.ndarray) -> np.ndarray:
        def at_times(matrix: np.ndarray) -> np.ndarray:
            """An exact baseline is read as it steps, and a pooled one on straight lines between its steps."""
            own = partial(read, matrix)
            return between_steps(own, self._steps, times) if self._stored else own(times)

        if not self._design.covariance.size:
            return at_times(self._design.matrix(x))
        coefs = np.array([hazard.coef for hazard in self._hazards])
        return missing_values.averaged(at_times, self._design, self._design.with_missing(x), coefs)

    def _protect(self, horizons: np.ndarray) -> str:
        if not self._training:
            return "It comes from a file with exact baselines, which cannot be pooled safely. Fit it again."
        x, outcome = self._training
        exact, shown = self._risks(x, horizons), self._without_rare(ROUNDINGS)
        shown._sum_over_ordinary_patients(x, outcome)
        ratios = shown._joint_ratios(shown._design.matrix(x))
        shown._stored, shown._hazards = pooled_baselines(
            shown._hazards, shown._design.means, horizons, self.last_time_, ratios
        )
        self._restore(shown._state())
        for label, hazard in zip(self.causes_, shown._hazards, strict=False):
            if too_few(hazard.events.sum()):
                few = f"Under {MIN_CATEGORY} patients had the cause {quoted(label)}"
                note("few-cases", f"{few}, so the file gives everyone the mean hazard of it.")
        unflagged = ~np.any([np.zeros(len(x), bool), *self._design.departures(x).values()], axis=0)
        change = np.nan_to_num(self._risks(x, horizons) - exact)[unflagged]
        if (most := np.abs(change).max(initial=0)) > _PROMISED:
            note("stored-risks", f"The file's risks at the horizons differ by up to {100 * most:.2g} points.")
        return ""

    def _sum_over_ordinary_patients(self, x: np.ndarray, outcome: Outcome) -> None:
        """Replace all means and covariances by those without the patients whom they would give away.

        The coefficients and the baselines stay, and so do the risks.
        """
        design = self._design
        ordinary = ordinary_rows(design, design.matrix(x), self._donors.values())
        if ordinary.all():
            return
        note(
            "high-leverage",
            f"The covariances would give away {counted(np.sum(~ordinary), 'patient')} with extreme values, "
            "so the file's errors and intervals, though not its risks, are worked out without them.",
        )
        if self.missing != "impute":  # which leaves them out of the means from the start
            means = design.means_among(x[ordinary])
            centred = replace(design, means=means).with_implied_means(design.aliased)
            self._design, self._hazards, _ = carried_over(design, self._hazards, centred, x)
        matrices = (completed[ordinary] for completed in self._completed(x))
        refits = self._estimate(matrices, outcome.take(ordinary), self._scarce_terms(x, outcome))
        for cause, (hazard, refit) in enumerate(zip(self._hazards, refits, strict=True)):
            if len(refit.times) and not too_few(hazard.events.sum()):
                sums = {name: getattr(refit, name) for name in ("covariance", "between", "means", "pools")}
                self._hazards[cause] = hazard._replace(**sums)

    def _state(self) -> dict[str, Any]:
        hazards = map(without_baseline, self._hazards) if self._stored else self._hazards
        return {
            "design": self._design.state(),
            "hazards": {str(i): hazard._asdict() for i, hazard in enumerate(hazards)},
            "baselines": self._stored and self._stored._asdict(),
            "landmarks": list(self._comparison_values.items()),
            "spread": self._design.covariance,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self._design = Design.restored(self.schema_, state["design"], state["spread"])
        self._hazards = [Hazard(**hazard) for hazard in state["hazards"].values()]
        self._comparison_values = dict(state["landmarks"])
        self._formula, self._donors, self._stored = None, {}, None
        size = len(self._design.products)
        require(len(self._hazards) == (len(self.causes_) if self.predicts_competing else 1), "causes")
        require(state["spread"].shape in ((0,), (size, size)), "covariance of the terms")
        for hazard in self._hazards:
            require(hazard.coef.shape == self._design.means.shape == (size,), "terms")
            require(hazard.times.shape == hazard.log_baseline.shape == hazard.events.shape, "baseline")
        self._hazards = [hazard.with_sums() for hazard in self._hazards]
        if stored := state.get("baselines"):
            self._stored = PooledHazards(**stored)
            require(self._stored.is_sound(len(self._hazards)), "baseline")
            (self._steps, curves), centre = self._stored.each_step(), self._design.means
            for cause, hazard in enumerate(self._hazards):
                require(hazard.variance.shape == (2, len(self._stored.times)), "baseline")
                self._hazards[cause] = with_baseline(hazard, self._steps, curves[:, cause], centre)
