"""The base class of the regressions: their parameters, and what their files hold."""

from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from subforest.core.cohort_design import distinct_rows
from subforest.core.disclosure import MIN_CATEGORY, MIN_PATIENTS, shared_end, too_few
from subforest.core.errors import InputError, require
from subforest.core.files import StrPath
from subforest.core.notes import note
from subforest.core.outcome import Outcome
from subforest.core.phrases import counted, quoted
from subforest.models.base.conditional import risks_on_entry
from subforest.models.formulas.design import Design
from subforest.models.formulas.learnt_constants import ROUNDINGS
from subforest.models.regression import baseline_file
from subforest.models.regression.predicting import RegressionRisks
from subforest.models.regression.recoding import carried_over
from subforest.models.regression.stratum import Stratum
from subforest.models.regression.withholding import ordinary_rows
from subforest.stats.regression.hazard import Hazard

if TYPE_CHECKING:
    from subforest.models.regression.equation_file import EquationFile

_PROMISED = 0.002  # the most by which a stored risk differs from the exact one at a horizon


class HazardRegression(RegressionRisks):
    """Proportional hazards. docs/regression.md has the details.

    formula: such as "ns(age, 3) + sex * log(acr)". Without one, every column of X is a linear term, and each
        category is compared with its column's first. `strata(centre)` gives each centre a baseline.
    missing: "refuse"; "impute", for multiple imputation with Rubin's rules; or "indicator", where a missing
        term takes its mean and an incomplete covariate gains a term that marks it,
        which suits prediction alone.
    imputations, random_state: how many data sets to impute, and their seed.
    impute_all: whether to impute even values that seem not to apply, as a non-smoker's cigarettes per day.
    penalty: ridge penalty on the standardised coefficients.
    horizon: the time that `predict` and `score` use; by default, the quartiles of the event times.
    verbose: whether work that takes more than a few seconds shows its progress.

    y may have the columns entry, weight, cluster and id. With weights or clusters, errors are robust.

    After `fit`, for the event of interest: `terms_`, `coef_`, `se_`, `covariance_` and `loglik_`. A term
    that repeats earlier ones has the coefficient NaN, and a level without events has -inf.
    """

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

    def _protect(self, horizons: np.ndarray) -> str:
        if not self._training:
            return "It comes from a file with exact baselines, which cannot be pooled safely. Fit it again."
        x, outcome = self._training
        codes, rows = self._shareable_strata(x, outcome)
        windows = np.array(self.metadata_.get("windows") or [], float)

        def risks() -> np.ndarray:
            if outcome.entry is None:
                return self._risks(x[rows], horizons)
            times = windows if len(windows) else horizons
            return risks_on_entry(self, x[rows], outcome.entry[rows], times, bool(len(windows)))

        exact, shown = risks(), self._without_rare(ROUNDINGS)
        shown._pool_strata(codes, x, outcome, horizons)
        self._restore(shown._state())
        for label, hazard in zip(self.causes_, shown._hazards, strict=False):
            if too_few(hazard.events.sum()):
                few = f"Under {MIN_CATEGORY} patients had the cause {quoted(label)}"
                note("few-cases", f"{few}, so the file gives everyone the mean hazard of it.")
        unflagged = ~np.any([np.zeros(len(exact), bool), *self._design.departures(x[rows]).values()], axis=0)
        change = np.nan_to_num(risks() - exact)[unflagged]
        if (most := np.abs(change).max(initial=0)) > _PROMISED:
            note("stored-risks", f"The file's risks at the horizons differ by up to {100 * most:.2g} points.")
        return ""

    def _shareable_strata(self, x: np.ndarray, outcome: Outcome) -> tuple[list[int], Any]:
        """The strata with enough patients for a file to hold their baselines, and the rows in them."""
        if not (name := self._design.strata):
            return [0], slice(None)
        known, strata = self._codes(), self._design.strata_of(x)
        codes = [code for code in known if outcome.take(strata == code).n_patients >= MIN_PATIENTS]
        if not codes:
            raise InputError(
                f"No {quoted(name)} has {MIN_PATIENTS} patients, so a file can hold no baseline."
            )
        if len(codes) < len(known):
            few = f"{quoted(name)} with under {MIN_PATIENTS} patients"
            note("small-strata", f"The file has no baseline, and so gives no risks, for any {few}.")
        return codes, np.isin(strata, codes)

    def _pool_strata(self, codes: list[int], x: np.ndarray, outcome: Outcome, horizons: np.ndarray) -> None:
        """Give this copy the strata, and the dependence between estimates, that its file will hold."""
        ordinary, refits = self._sum_over_ordinary_patients(x, outcome)
        strata = {code: self._with_means(self._new_stratum(code), refits, code) for code in codes}
        self._strata, self._dependence = {}, {}
        if self._has_dependence and self._grouping:
            self._grouping = self._grouping.take(ordinary)
            matrices = (matrix[ordinary] for matrix in self._completed(x))
            self._dependence = self._find_dependence(matrices, outcome.take(ordinary), strata)
        is_alone, is_person = not self._design.strata, distinct_rows(outcome)
        matrix, own_strata = self._design.matrix(x), self._design.strata_of(x)
        for code, stratum in strata.items():
            stratum, dependence = baseline_file.without_small_sums(
                stratum, self._dependence.get(code), is_alone
            )
            rows = slice(None) if is_alone else own_strata == code
            end = self.last_time_ if is_alone else shared_end(outcome.time[rows & is_person])
            stratum = replace(stratum, followed=(stratum.followed[0], min(end, self.last_time_)))
            self._strata[code] = baseline_file.pooled(stratum, horizons, matrix[rows])
            self._dependence |= {code: dependence} if dependence else {}
        self._grouping = None

    def _sum_over_ordinary_patients(
        self, x: np.ndarray, outcome: Outcome
    ) -> tuple[np.ndarray, dict[int, Hazard]]:
        """Replace all means and covariances by those without the patients whom they would give away.

        The coefficients and the baselines stay, and so do the risks. Returns the mask of the other patients,
        and by cause any fit to them, from which the strata take their means.
        """
        design = self._design
        ordinary = ordinary_rows(design, design.matrix(x), self._donors.values(), outcome)
        if ordinary.all() or not self._grouping:
            return ordinary, {}
        note(
            "high-leverage",
            f"The covariances would give away {counted(outcome.take(~ordinary).n_patients, 'patient')} with "
            "extreme values, so the file's errors and intervals, though not its risks, are worked out "
            "without them.",
        )
        if self.missing != "impute":  # which leaves them out of the means from the start
            means = design.means_among(x[ordinary], self._shares(outcome.take(ordinary)))
            centred = replace(design, means=means).with_implied_means(design.aliased)
            self._design, self._hazards, _ = carried_over(design, self._hazards, centred, x)
        matrices, rest = (completed[ordinary] for completed in self._completed(x)), copy(self)
        rest._grouping = self._grouping.take(ordinary)
        refits, used = rest._estimate(matrices, outcome.take(ordinary), self._scarce_terms(x, outcome)), {}
        for cause, (hazard, refit) in enumerate(zip(self._hazards, refits, strict=True)):
            if len(refit.times) and not too_few(hazard.events.sum()):
                sums = {name: getattr(refit, name) for name in ("covariance", "between", "naive")}
                self._hazards[cause], used[cause] = hazard._replace(**sums), refit
        return ordinary, used

    @staticmethod
    def _with_means(stratum: Stratum, refits: dict[int, Hazard], code: int) -> Stratum:
        """The stratum with the means of these other fits, wherever they have any."""
        hazards = list(stratum.hazards)
        for cause, refit in refits.items():
            if len((own := refit.in_stratum(code)).times):
                hazards[cause] = hazards[cause]._replace(means=own.means, pools=own.pools)
        return replace(stratum, hazards=hazards)

    def _state(self) -> dict[str, Any]:
        has_dependence = self._has_dependence and bool(self._dependence or self._grouping)
        strata = {
            str(code): baseline_file.stratum_state(
                self._stratum(code), self._dependence_in(code) if has_dependence else None
            )
            for code in self._codes()
        }
        state: dict[str, Any] = {
            "design": self._design.state(),
            "hazards": {str(i): baseline_file.shared_state(hazard) for i, hazard in enumerate(self._hazards)},
            "landmarks": list(self._comparison_values.items()),
            "spread": self._design.covariance,
            "robust": self._is_robust,
            "delayed_entry": self._has_entry,
            "between_causes": next(iter(self._dependence.values())).coefs if has_dependence else None,
        }
        if self._design.strata:
            return state | {"strata": strata}
        hazards = {cause: state["hazards"][cause] | own for cause, own in strata["0"]["hazards"].items()}
        return state | strata["0"] | {"hazards": hazards}

    def _restore(self, state: dict[str, Any]) -> None:
        self._design = design = Design.restored(self.schema_, state["design"], state["spread"])
        empty = dict.fromkeys(["times", "log_baseline"], np.empty(0))
        self._hazards = [Hazard(**empty | hazard) for hazard in state["hazards"].values()]
        self._compared_at = dict(state["landmarks"])
        self._formula, self._donors, self._grouping = None, {}, None
        self._is_robust, self._has_entry = bool(state.get("robust")), bool(state.get("delayed_entry"))
        size = len(design.products)
        require(len(self._hazards) == (len(self.causes_) if self.predicts_competing else 1), "causes")
        require(state["spread"].shape in ((0,), (size, size)), "covariance of the terms")
        require(all(hazard.coef.shape == design.means.shape == (size,) for hazard in self._hazards), "terms")
        alone = {"0": state | {"followed": (self.first_time_, self.last_time_)}}
        self._strata, self._dependence = {}, {}
        for code, own in (state["strata"] if design.strata else alone).items():
            stratum = baseline_file.restored_stratum(self.form, self._hazards, design.means, own)
            self._strata[int(code)] = stratum
            if own.get("dependence"):
                self._dependence[int(code)] = baseline_file.restored_dependence(
                    stratum, own, state["between_causes"]
                )
        require(len(self._strata) > 0 and len(self._dependence) in (0, len(self._strata)), "strata")
        if not design.strata:
            self._hazards = self._strata[0].hazards
