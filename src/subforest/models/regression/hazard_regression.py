"""What the regressions share: their options, their terms, their fit, and what they report."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from subforest.core.disclosure import MIN_CATEGORY, too_few
from subforest.core.errors import InputError, require
from subforest.core.files import StrPath
from subforest.core.inputs import as_pandas
from subforest.core.limits import MAX_CELLS, limit
from subforest.core.notes import note
from subforest.core.outcome import Outcome
from subforest.core.phrases import listing, quoted
from subforest.core.progress import Progress
from subforest.models.base.risk_model import RiskModel
from subforest.models.covariates.imputation import IMPUTATIONS, donor_rows
from subforest.models.formulas.design import Design
from subforest.models.formulas.formula import Formula, plain_terms
from subforest.models.regression import contrasts, estimable, missing_values
from subforest.models.regression.baseline_file import StoredBaselines, bare
from subforest.models.regression.hazard import Hazard, overfull
from subforest.models.regression.rounded_knots import shared_terms
from subforest.models.regression.withholding import (
    RareTerms,
    known_in_few_cases,
    without_coefficients,
    without_estimates,
)
from subforest.stats.regression.likelihood import Terms
from subforest.stats.regression.pooled_hazards import between_steps
from subforest.stats.regression.proportionality import drift_statistics
from subforest.stats.regression.risk_intervals import hazard_limits
from subforest.stats.rubin import pooled_chi_squares

if TYPE_CHECKING:
    from subforest.models.regression.equation_file import EquationFile

ALL_TERMS = "(all terms)"
_NO_TABLE = pd.DataFrame()
_BLOCK_CELLS = 2**22  # of terms and risks
_MOST_TESTED = 200  # terms, past which a report has no tests
_UNCHECKED = (
    "Its baseline is pooled, but without the training rows it cannot be checked for terms and knots that "
    "rest on a few patients. Fit it again."
)
_RATIOS = (
    "{} with 95% intervals. Where covariates interact, each is compared at the values of the others that are "
    "given."
)
_TESTS = (
    "Tests of each term, with a spline's parts and a column's levels taken together. A small Wald p says "
    "that it has an effect; a small proportional p, that its hazard ratio changes during follow-up."
)


class HazardRegression(RiskModel):
    """Proportional hazards. docs/regression.md has the details.

    formula: such as "ns(age, 3) + sex * log(acr)". Without one, every column of X is a linear term, and each
        category is compared with its column's first.
    missing: "refuse"; "impute", for multiple imputation with Rubin's rules; or "indicator", where a missing
        term takes its mean and a covariate with gaps gains a term for them, which suits prediction alone.
    imputations, random_state: how many data sets to impute, and their seed.
    penalty: ridge penalty on the standardised coefficients.
    horizon: the time that `predict` and `score` use; by default, the quartiles of the event times.
    verbose: whether work that takes more than a few seconds shows its progress.

    After `fit`, for the event of interest: `terms_`, `coef_`, `se_`, `covariance_` and `loglik_`. A term
    that repeats earlier ones has the coefficient NaN, and a level without events has -inf.
    """

    form: ClassVar[str] = "cause-specific"  # how its hazards make risks, as an equation's file names it

    def __init__(
        self,
        *,
        formula: str | None = None,
        missing: str = "refuse",
        imputations: int = IMPUTATIONS,
        penalty: float = 0.0,
        horizon: float | None = None,
        random_state: int | None = 0,
        verbose: bool = True,
    ) -> None:
        self.formula = formula
        self.missing = missing
        self.imputations = imputations
        self.penalty = penalty
        self.horizon = horizon
        self.random_state = random_state
        self.verbose = verbose

    @abstractmethod
    def _regress(self, terms: Any, outcome: Outcome, cause: int, penalty: float) -> Hazard:
        """Fit the hazard of the status `cause`, which somebody has, to terms as `_prepared` gives them."""

    def _prepared(self, matrix: np.ndarray, offset: Any) -> Any:
        """What the fits of all causes have in common, from what `Design.split` gives."""
        return Terms.of(matrix, offset)

    @abstractmethod
    def _term_risks(self, matrix: np.ndarray, times: np.ndarray) -> np.ndarray:
        """As `_risks`, from a design matrix without gaps."""

    def _joint_ratios(self, matrix: np.ndarray) -> np.ndarray | None:
        """The hazard ratios (subjects, causes), if a risk depends on the hazards of the other causes too."""
        return None

    @property
    def _keeps_rare_levels(self) -> bool:  # type: ignore[override]
        return self.missing != "indicator"

    def fit(self, X: Any, y: Any) -> Self:
        """With a formula, the model has only the columns that it names. The rest of X helps to impute.

        >>> Cox(formula="age + log(egfr)").fit(X, y).feature_names_in_.tolist()
        ['age', 'egfr']
        """
        if self.missing not in ("refuse", "impute", "indicator") or not 0 <= self.penalty < np.inf:
            raise InputError("missing must be 'refuse', 'impute' or 'indicator', and penalty 0 or more.")
        X, self._formula = as_pandas(X), None
        needed = isinstance(X, pd.DataFrame) and (self.formula is not None or self.missing == "impute")
        self._whole = X.rename(columns=str) if needed else _NO_TABLE
        try:
            if self.formula is not None:
                if not isinstance(X, pd.DataFrame):
                    raise InputError("A formula needs X as a table with named columns.")
                self._formula = Formula(self.formula, self._whole.columns)
                X = self._formula.columns_of(self._whole)
            return super().fit(X, y)
        finally:
            del self._whole, self._formula

    def _fit(self, x: np.ndarray, outcome: Outcome) -> None:
        schema = self.schema_
        terms = self._formula.terms(schema, x) if self._formula else plain_terms(schema)
        self._design, matrix = Design.learn(schema, terms, x, self.missing)
        self._landmarks = contrasts.landmarks(schema, x) if self._formula else {}
        self._donors: dict[str, np.ndarray] = {}
        if self.missing == "impute" and np.isnan(x).any():
            cells = len(outcome.causes) * len(terms) ** 2 * self.imputations
            limit(cells, MAX_CELLS, "covariances to pool (causes x terms x terms x imputations)")
            others = self._whole.drop(columns=schema.names, errors="ignore").reset_index(drop=True)
            frame = pd.concat([schema.decode(x), others], axis=1)
            self._donors = donor_rows(
                frame, outcome, schema.names, self.imputations, self.random_state, self.verbose
            )
        self._design = self._design.with_aliased(matrix, self.penalty > 0)
        if self._donors:  # a copy that has gaps of its own is one only where both are known
            self._design = self._design.with_aliased(self._design.with_gaps(x), self.penalty > 0)
        estimable.note_aliased(self._design)
        self._stored: StoredBaselines | None = None
        self._find_rare_terms(x)
        causes = range(1, len(outcome.causes) + 1 if self.predicts_competing else 2)
        fits: dict[int, list[Hazard]] = {cause: [] for cause in causes}
        scarce = {
            cause: known_in_few_cases(self._design, x, outcome.status == cause)
            if self.missing == "indicator"
            else []
            for cause in causes
        }
        moments, steps = [], len(causes) * (self.imputations if self._donors else 1)
        with Progress("Fitting", steps, self.verbose) as progress:
            for completed in self._completed(x) if self._donors else [matrix]:
                prepared = self._prepared(*self._design.split(completed))
                for cause in causes:
                    if scarce[cause]:
                        fits[cause].append(self._hazard_without(scarce[cause], completed, outcome, cause))
                    else:
                        fits[cause].append(self._hazard(prepared, outcome, cause))
                    progress.step()
                moments += [missing_values.moments(completed)] if self.missing == "impute" else []
        self._hazards = [Hazard.pooled(hazards) for hazards in fits.values()]
        for cause, hazard in enumerate(self._hazards, 1):
            if len((shown := self._rare.from_hazard(hazard, self._design)).flat):
                estimable.check_unbounded(self._rare.from_design(self._design), shown, outcome, cause, matrix)
        self._hazards = list(map(without_estimates, self._hazards, scarce.values()))
        self._spread = missing_values.Spread(np.empty(0))
        if moments:
            means, covariance = (np.mean(each, axis=0) for each in zip(*moments, strict=True))
            self._design, self._spread = self._design.centred_on(means), missing_values.Spread(covariance)

    def _find_rare_terms(self, x: np.ndarray) -> None:
        """A model that need not match R is fitted without them, so that its file can equal it."""
        self._rare = RareTerms.of(self._design, x)
        names = self._design.terms(self.schema_.unnamed())
        if terms := [quoted(names[k]) for k in self._rare.related if not self._design.marks_gaps(k)]:
            done = (
                "fitted as in R, but left out of files and reports" if self._keeps_rare_levels else "left out"
            )
            note(
                "rare-term",
                f"A term that rests on under {MIN_CATEGORY} patients is {done}: {listing(terms)}.",
            )
        if not self._keeps_rare_levels:
            self._design, self._rare = self._rare.from_design(self._design), RareTerms({})

    def _completed(self, x: np.ndarray) -> Iterator[np.ndarray]:
        """The design matrix of each imputed training set; or the one, if nothing was imputed."""
        for number in range(self.imputations if self._donors else 1):
            filled = x.copy()
            for name, rows in self._donors.items():
                column = self.schema_.names.index(name)
                filled[:, column] = x[rows[number], column]
            yield self._design.matrix(filled)

    def _hazard(self, prepared: Any, outcome: Outcome, cause: int) -> Hazard:
        if not np.any(outcome.status == cause):
            size = len(self._design.means)
            return Hazard(np.zeros(size), np.full((size, size), np.nan), np.empty(0), np.empty(0), 0.0)
        hazard = self._regress(prepared, outcome, cause, self.penalty)._replace(penalty=self.penalty)
        if len(self._design.free) == len(self._design.means):
            return hazard
        places = np.eye(len(self._design.means))[:, self._design.free]
        hazard = hazard.turned(places, places)
        hazard.coef[self._design.offsets] = 1
        return hazard

    def _hazard_without(self, terms: list[int], matrix: np.ndarray, outcome: Outcome, cause: int) -> Hazard:
        names, label = self._design.terms(self.schema_.unnamed()), quoted(outcome.causes[cause - 1])
        which = f"{listing(quoted(names[term]) for term in terms)} is left out"
        note(
            "scarce-term",
            f"For the cause {label}, {which}: it is known in under {MIN_CATEGORY} who had that.",
        )
        twin = copy(self)
        twin._design = replace(self._design, aliased=self._design.aliased | dict.fromkeys(terms, np.empty(0)))
        return twin._hazard(twin._prepared(*twin._design.split(matrix)), outcome, cause)

    def _risks(self, x: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self._by_blocks(lambda matrix: self._read(self._term_risks, matrix, times), x, len(times))

    def _limits(self, x: np.ndarray, times: np.ndarray, cause: int = 0) -> np.ndarray:
        read = partial(self._term_limits, cause=cause)
        limits = self._by_blocks(lambda matrix: self._read(read, matrix, times), x, len(times))
        if len(self._hazards[cause].flat):
            side = self._hazards[cause].escaping(self._design.matrix(x))
            limits[side < 0, :, 0], limits[side > 0, :, 1] = 0, times > 0
        return limits

    def _read(self, read: Callable[..., np.ndarray], matrix: np.ndarray, times: np.ndarray) -> np.ndarray:
        if self._stored is None:
            return read(matrix, times)
        return between_steps(lambda steps: read(matrix, steps), self._steps, times)

    def _own_flags(self, x: np.ndarray, risks: np.ndarray) -> list[tuple[np.ndarray, str]]:
        own = estimable.flag_rows(self._design, self._hazards[0], x)
        return own + (overfull(risks) if self.form == "fine-gray" else [])

    def _by_blocks(self, work: Callable[[np.ndarray], np.ndarray], x: np.ndarray, n_times: int) -> np.ndarray:
        """`work` on the terms of some subjects at a time, which bounds the memory and shows the progress."""
        size = max(_BLOCK_CELLS // (len(self._design.means) + n_times * len(self.causes_)), 1)
        if len(x) <= size:
            return self._over_gaps(work, x)
        parts = []
        with Progress("Predicting", -(-len(x) // size), self.verbose) as progress:
            for start in range(0, len(x), size):
                try:
                    parts.append(self._over_gaps(work, x[start : start + size]))
                except InputError:  # it counts its rows from the block's start
                    self._design.with_gaps(x)
                    raise
                progress.step()
        return np.concatenate(parts)

    def _over_gaps(self, work: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
        if not len(self._spread.covariance):
            return work(self._design.matrix(x))
        coefs = np.array([hazard.coef for hazard in self._hazards])
        return missing_values.averaged(
            work, self._design.with_gaps(x), self._design.means, self._spread, coefs
        )

    def _term_limits(self, matrix: np.ndarray, times: np.ndarray, cause: int) -> np.ndarray:
        """For a risk that is 1 - exp(-H) of the cause's own hazard, as R's `survfit` with "log-log"."""
        hazard, risk = self._hazards[cause], self._term_risks(matrix, times)[..., cause]
        if not len(hazard.times):
            return hazard_limits(risk, np.zeros(risk.shape))
        curve = np.exp(hazard.log_baseline - hazard.log_baseline[-1])
        return hazard_limits(risk, hazard.sums(curve, times).log_error(matrix, hazard.covariance))

    def summary(self, cause: int | str = 1) -> pd.DataFrame:
        """By term: coef, se, the hazard ratio with its 95% limits, and Wald's p-value.

        >>> Cox().fit(X, y).summary()[["coef", "se", "hazard_ratio"]].round(2)
                  coef    se  hazard_ratio
        term
        age      -0.05  0.00          0.95
        sex=male  0.49  0.15          1.64
        egfr     -0.14  0.01          0.87
        """
        hazard, shown = self._hazards[self._one(cause)], self._design.shown
        ratios = estimable.ratios(
            hazard, np.eye(len(hazard.coef)), estimable.term_limits(self._design, hazard)
        )
        return pd.DataFrame(ratios).iloc[shown].set_axis(pd.Index(self.terms_, name="term"))

    def hazard_ratios(self, cause: int | str = 1) -> pd.DataFrame:
        """By covariate, whatever terms it enters by: `contrast` (such as "70 vs 60" or "per doubling"), the
        values of those that it interacts with (`given`), the hazard ratio, its 95% limits, and p_value.

        >>> ratios = Cox(formula="sex + log(egfr)").fit(X, y).hazard_ratios()
        >>> ratios[["covariate", "contrast", "hazard_ratio", "lower", "upper"]].round(2)
          covariate        contrast  hazard_ratio  lower  upper
        0       sex  male vs female          1.71   1.28   2.29
        1      egfr    per doubling          0.21   0.16   0.28
        """
        hazard = self._hazards[self._one(cause)]
        words, differences = contrasts.contrasts(self._design, self._landmarks, self.schema_.unnamed())
        limits = estimable.contrast_limits(self._design, hazard, words["covariate"], differences)
        return words.assign(**estimable.ratios(hazard, differences, limits)).drop(columns=["coef", "se"])

    def wald_tests(self, cause: int | str = 1) -> pd.DataFrame:
        """Whether each of the formula's terms has an effect, and all together: chi_square, df and p_value.

        >>> Cox(formula="rcs(age, 4) + sex").fit(X, y).wald_tests().round(2)
                     chi_square  df  p_value
        term
        rcs(age, 4)      122.16   3      0.0
        sex               15.31   1      0.0
        (all terms)      137.73   4      0.0
        """
        hazard, groups = self._hazards[self._one(cause)], self._groups()
        tested = [terms if hazard.covariance[terms, terms].all() else [] for terms in groups.values()]
        found = [hazard.estimates.wald(terms) if terms else (np.nan, np.nan) for terms in tested]
        return self._tests(hazard, *np.transpose(found))

    def proportional_hazards(self, cause: int | str = 1) -> pd.DataFrame:
        """As `wald_tests`, for whether a hazard ratio changes with time, as R's `cox.zph`.

        >>> Cox().fit(X, y).proportional_hazards().round(2)
                     chi_square  df  p_value
        term
        age                8.44   1     0.00
        sex                2.48   1     0.12
        egfr               0.12   1     0.73
        (all terms)       11.44   3     0.01
        """
        position, groups, (x, outcome) = self._one(cause), self._groups(), self._kept()
        hazard, efron = self._hazards[position], self.form != "fine-gray"
        seen = outcome.censoring_others(position + 1) if efron else outcome.against_rest(position + 1)
        free, statistics = self._design.free, []
        terms = [free.searchsorted(terms).tolist() for terms in groups.values()]
        with Progress("Testing proportional hazards", hazard.imputations, self.verbose) as progress:
            for matrix in self._completed(x) if len(hazard.times) and len(free) else ():
                parts = self._design.split(matrix)
                own = self._hazard(self._prepared(*parts), outcome, position + 1) if self._donors else hazard
                coef = (own.coef + own.beyond[:-1] if len(own.flat) else own.coef)[free]
                statistics.append(drift_statistics(Terms.of(*parts), seen, coef, terms, efron, own.penalty))
                progress.step()
        df = np.array([len(each) or np.nan for each in terms])
        return self._tests(hazard, *pooled_chi_squares(np.array(statistics or [np.nan * df]), df))

    def equation(self, times: Any = None, *, exact: bool = False) -> "EquationFile":
        """What `save_equation` writes.

        >>> [term.term for term in FineGray().fit(X, y).equation([5]).causes[0].terms]
        ['age', 'sex == "male"', 'egfr']
        """
        from subforest.models.regression.as_equation import equation_of

        return equation_of(self, times, exact)

    def save_equation(self, path: StrPath, times: Any = None, *, exact: bool = False) -> None:
        """Write the coefficients and the baseline as text, which `subforest.load` reads.

        With `times`, the file is small, and gives risks at those. The baseline is pooled, as by `save`. With
        `exact` it has every step, which gives patients away.

        >>> FineGray().fit(X, y).save_equation("equation.toml", times=[2, 5])
        >>> load("equation.toml").predict_cif(X[:1], 5).round(2)
        array([[0.17]])
        """
        from subforest.models.regression.as_equation import write_equation

        write_equation(self, path, times, exact)

    def details(self) -> dict[str, tuple[pd.DataFrame, str]]:
        shown = self._without_few()

        def by_cause(table: Callable[[str], pd.DataFrame]) -> pd.DataFrame:
            tables = {label: table(label) for label in map(str, self.causes_[: len(self._hazards)])}
            return pd.concat(tables, names=["cause"]).reset_index(level=0).reset_index(drop=True)

        terms = pd.Index(self._design.terms(self.schema_.unnamed()), name="term")[self._design.shown]
        ratios = estimable.with_remarks(by_cause(shown.hazard_ratios))
        kind = "Subdistribution hazard ratios" if self.form == "fine-gray" else "Hazard ratios"
        tables = {
            "hazard_ratios": (
                ratios if ratios["given"].any() else ratios.drop(columns="given"),
                _RATIOS.format(kind),
            ),
            "coefficients": (
                estimable.with_remarks(by_cause(lambda c: shown.summary(c).set_axis(terms).reset_index())),
                "Coefficients.",
            ),
        }
        if self._training is not None and len(terms) <= _MOST_TESTED:
            tables["term_tests"] = by_cause(lambda cause: self._both_tests(cause, shown)), _TESTS
        return tables

    @property
    def specification(self) -> str:
        """For a report: the terms, the penalty and what is done about gaps."""
        said = [f"Its formula is {self.formula}." if self.formula else "Its terms are linear."]
        said += [f"It has a ridge penalty of {self.penalty:g}."] if self.penalty else []
        if self.missing == "indicator":
            said.append("A missing value takes the mean and an indicator.")
        elif (count := self._hazards[0].imputations) > 1:
            said.append(f"Gaps were imputed {count} times, and the fits pooled by Rubin's rules.")
        return " ".join(said)

    @property
    def terms_(self) -> list[str]:
        names = self._design.terms()
        return [names[term] for term in self._design.shown]

    @property
    def coef_(self) -> np.ndarray:
        return (self._hazards[0].coef + estimable.term_limits(self._design, self._hazards[0]))[
            self._design.shown
        ]

    @property
    def covariance_(self) -> np.ndarray:
        shown, lacking = self._design.shown, np.where(np.isfinite(self.coef_), 0, np.abs(self.coef_))
        return self._hazards[0].covariance[np.ix_(shown, shown)] + lacking + lacking[:, None]

    @property
    def se_(self) -> np.ndarray:
        return np.sqrt(np.diag(self.covariance_))

    @property
    def loglik_(self) -> float:
        return self._hazards[0].loglik

    def _one(self, cause: int | str) -> int:
        chosen = self._chosen(cause)
        if len(chosen) != 1:
            raise InputError(f"Name one of the causes {listing(map(quoted, self.causes_), 20)}.")
        return chosen[0]

    def _groups(self) -> dict[str, list[int]]:
        """Without aliased terms, which may leave a group empty."""
        groups = self._design.groups() | {ALL_TERMS: self._design.shown.tolist()}
        return {label: [k for k in terms if k not in self._design.aliased] for label, terms in groups.items()}

    def _tests(self, hazard: Hazard, chi_square: np.ndarray, p_value: np.ndarray) -> pd.DataFrame:
        """Neither test holds for a group with an infinite coefficient."""
        groups, limits = self._groups(), estimable.term_limits(self._design, hazard)
        lacking = np.array([np.nan if limits[k].any() or not k else 0 for k in groups.values()])
        df = [len(terms) for terms in groups.values()]
        columns = {"chi_square": chi_square + lacking, "df": df, "p_value": p_value + lacking}
        return pd.DataFrame(columns, index=pd.Index(groups, name="term"))

    def _both_tests(self, cause: str, shown: Self) -> pd.DataFrame:
        wald, drift = shown.wald_tests(cause), self.proportional_hazards(cause)
        drift = drift.where(wald["p_value"].notna(), axis=0)
        columns = {"df": wald["df"], "chi_square_wald": wald["chi_square"], "p_wald": wald["p_value"]}
        columns |= {"chi_square_proportional": drift["chi_square"], "p_proportional": drift["p_value"]}
        return pd.DataFrame(columns).reset_index()

    def _without_few(self) -> Self:
        """A copy without the coefficients and the values that rest on a few patients."""
        twin, rare = copy(self), self._rare
        twin._design, twin._rare = rare.from_design(self._design), RareTerms({})
        twin._hazards = [rare.from_hazard(hazard, self._design) for hazard in self._hazards]
        twin._spread = missing_values.Spread(rare.from_spread(self._spread.covariance))
        for cause, hazard in enumerate(twin._hazards):
            if too_few(hazard.events.sum()):
                twin._hazards[cause] = without_coefficients(hazard, twin._patients())
        return twin

    def _patients(self) -> np.ndarray:
        """The training set's terms. If that is gone, made-up ones with the spread that the errors imply."""
        if self._training:
            return self._design.matrix(self._training[0])
        hazard = max(self._hazards, key=lambda hazard: hazard.events.sum())
        spread = np.linalg.pinv(hazard.covariance, hermitian=True) / hazard.events.sum()
        return np.random.default_rng(0).multivariate_normal(self._design.means, spread, 500, "ignore")

    def _protect(self, horizons: np.ndarray) -> str:
        if self._training:
            x, exact = self._training[0], self._design
            self._design, self._hazards, spread = shared_terms(
                exact, self._hazards, self._spread.covariance, x
            )
            self._spread = missing_values.Spread(spread)
            self._rare = self._rare if self._design is exact else RareTerms.of(self._design, x)
        twin = self._without_few()
        for label, hazard in zip(self.causes_, self._hazards, strict=False):
            if too_few(hazard.events.sum()):
                few = f"Under {MIN_CATEGORY} patients had the cause {quoted(label)}"
                note("few-cases", f"{few}, so the file gives everyone the mean hazard of it.")
        ratios = twin._joint_ratios(twin._patients())
        stored = StoredBaselines.of(twin._hazards, twin._design.means, horizons, self.last_time_, ratios)
        twin._stored = stored
        self._restore(twin._state())
        return "" if self._training else _UNCHECKED

    def _state(self) -> dict[str, Any]:
        hazards = map(bare, self._hazards) if self._stored else self._hazards
        return {
            "design": self._design.state(),
            "hazards": {str(i): hazard._asdict() for i, hazard in enumerate(hazards)},
            "baselines": self._stored and self._stored.state(),
            "landmarks": list(self._landmarks.items()),
            "spread": self._spread.covariance,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self._design = Design.restored(self.schema_, state["design"])
        self._hazards = [Hazard(**hazard) for hazard in state["hazards"].values()]
        self._landmarks, self._spread, self._donors = (
            dict(state["landmarks"]),
            missing_values.Spread(state["spread"]),
            {},
        )
        size = len(self._design.products)
        require(len(self._hazards) == (len(self.causes_) if self.predicts_competing else 1), "causes")
        require(state["spread"].shape in ((0,), (size, size)), "covariance of the terms")
        for hazard in self._hazards:
            require(hazard.coef.shape == self._design.means.shape == (size,), "terms")
            require(hazard.times.shape == hazard.log_baseline.shape == hazard.events.shape, "baseline")
        self._rare, self._stored = RareTerms({}), None
        if stored := state.get("baselines"):
            self._stored = StoredBaselines.restored(stored, len(self._hazards))
            self._hazards = self._stored.put_into(self._hazards, self._design.means)
            self._steps = self._stored.pooled.each_step()[0]
