"""A model from its equation: one that `fit` wrote, or a published one that was typed in."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from subforest.core.errors import InputError, require
from subforest.core.files import StrPath
from subforest.core.inputs import as_floats
from subforest.core.outcome import Outcome, check_horizons, to_ten_digits
from subforest.core.phrases import listing
from subforest.models.base.conditional import Span, from_risks
from subforest.models.covariates.schema import Schema
from subforest.models.formulas.design import stratum_codes, term_matrix, term_rows
from subforest.models.formulas.expressions import level_index, needing_both_sides
from subforest.models.regression.equation_file import Baseline, EquationFile, Variable
from subforest.models.regression.estimable import departure_flag, overfull
from subforest.models.regression.limited_risks import LimitedRisks, check_strata
from subforest.stats.curves import read_steps
from subforest.stats.piecewise.risks import absolute_risks
from subforest.stats.piecewise.timeline import Timeline
from subforest.stats.regression.collinearity import violates
from subforest.stats.regression.hazard import risk_of
from subforest.stats.regression.pooled_hazards import PooledHazards, between_steps
from subforest.stats.regression.product_limit import Baselines
from subforest.stats.regression.spans import between_steps_given, from_cumulative

NEAR = 0.005  # so that 1,825 and 1,826 days are both 5 years
_FORMS = {
    "cox": "It is a Cox model, which ignores competing events.",
    "fine-gray": "It is a Fine-Gray model.",
    "cause-specific": "It has a Cox model for each cause.",
}


class Equation(LimitedRisks):
    """Read one with `subforest.load("model.toml")`. It predicts like any other model, but has no intervals.

    `known_times_` lists the only times at which it gives risks, or is None if it gives them at any.

    >>> patient = {"age": 70, "sex": "male", "egfr": 15, "acr": 300, "region": "north-america"}
    >>> load("kfre").predict_cif(patient, [2, 5]).round(2)
    array([[0.32, 0.7 ]])
    """

    kind = "equation"

    @classmethod
    def read(cls, path: StrPath) -> Self:
        """From a TOML file, as docs/regression.md describes it.

        >>> Cox().fit(X, y).save_equation("equation.toml", times=[2, 5])
        >>> Equation.read("equation.toml").known_times_
        [2.0, 5.0]
        """
        return cls.of(EquationFile.read(Path(path)))

    @classmethod
    def of(cls, content: EquationFile) -> Self:
        self = cls()
        horizons = content.horizons or (content.times[-1:] if content.between_times else content.times)
        self.schema_, self.causes_ = _schema(content), [cause.name for cause in content.causes]
        self.time_unit_, self.last_time_ = content.time_unit, content.times[-1]
        self.event_quartiles_ = [max(horizons)] * 3  # where `predict` and `score` look
        self.metadata_ = {"horizons": horizons, "synthetic": content.synthetic}
        self.metadata_ |= {"horizons": [], "windows": content.windows} if content.windows else {}
        self.metadata_ |= {"entry": content.entry} if content.entry else {}
        self._set_content(content)
        self._training, self._is_fitted = None, True
        return self

    def equation(self, times: Any = None) -> EquationFile:
        """What its file holds.

        >>> load("kfre").equation().times
        [2.0, 5.0]
        """
        return self._content

    def save_equation(self, path: StrPath) -> None:
        """Write its file again, to keep or to edit.

        >>> load("kfre").save_equation("my kfre.toml")
        >>> load("my kfre.toml").time_unit_
        'years'
        """
        self._content.write(path)

    def details(self) -> dict[str, tuple[pd.DataFrame, str]]:
        rows = [(str(c.name), t.term, t.weight, t.centre) for c in self._content.causes for t in c.terms]
        table = pd.DataFrame(rows, columns=["cause", "term", "coef", "centre"])
        return {"equation": (table, "The equation's terms.")}

    @property
    def specification(self) -> str:
        named = ", ".join(filter(None, [self._content.name, self._content.source])).rstrip(".")
        return f"{_FORMS[self._content.model]} {named}." if named else _FORMS[self._content.model]

    def fit(self, X: Any, y: Any) -> Self:
        """An equation is given, so this is refused. To adapt one to your patients:

        >>> Cox().fit(*small_cohort(seed=1)).save_equation("theirs.toml", times=[5])
        >>> ours = recalibrate(load("theirs.toml"), X, y, 5)
        """
        raise InputError("An equation is not fitted: read it with subforest.load, and see `recalibrate`.")

    def _fit(self, x: np.ndarray, outcome: Outcome) -> None:
        raise NotImplementedError

    def _set_content(self, content: EquationFile) -> None:
        self._content, self._baselines = content, content.baselines()
        self.predicts_competing = len(content.causes) > 1 or content.model == "cause-specific"
        self._is_protected, self.patient_level_ = True, content.patient_level  # it is as it was given
        self.form, self.first_time_ = content.model, content.first_time
        self.known_times_ = None if content.between_times else content.times

    def _times(self, times: Any) -> np.ndarray:
        return super()._times(as_listed(times, self.known_times_, self.time_unit_))

    def _risks(self, x: np.ndarray, times: np.ndarray) -> np.ndarray:
        content, predictors = self._content, self._predictors(x)
        times = as_listed(times, self.known_times_, self.time_unit_) if len(times) else times
        risks = np.empty((len(x), len(times), len(self.causes_)))
        for rows, baseline in self._by_stratum(x):
            if content.model == "cause-specific":
                risks[rows] = self._combined(baseline, np.exp(np.minimum(predictors[rows], 200)), times)
            else:
                with np.errstate(divide="ignore"):
                    logs = np.log(self._read(baseline, times))
                risks[rows] = risk_of(predictors[rows, None] + logs)
        return risks

    def _risks_given(self, x: np.ndarray, span: Span) -> np.ndarray:
        if self.form == "fine-gray" and len(self.causes_) == 1 and span.start.max() > self.first_time_:
            raise InputError("This equation has one cause alone, so it cannot tell who is free of events.")
        relative = np.exp(np.minimum(self._predictors(x), 200))
        times = np.empty((len(x), 1 + span.stop.shape[1]))
        times[:, 0], times[:, 1:] = span
        if (later := times > self.first_time_).any():
            times[later] = as_listed(times[later], self.known_times_, self.time_unit_)
        risks = np.empty((len(x), times.shape[1] - 1, len(self.causes_)))
        for rows, baseline in self._by_stratum(x):
            if self.form == "cause-specific":
                risks[rows] = self._combined_given(
                    baseline, relative[rows], Span(times[rows, 0], times[rows, 1:])
                )
            else:
                cumulative = relative[rows, None] * self._read(baseline, times[rows])
                risks[rows] = from_cumulative(cumulative, self.form == "fine-gray")
        return risks

    def _codes(self, x: np.ndarray) -> np.ndarray:
        return stratum_codes(self.schema_, self._content.baseline_by, x)

    def _by_stratum(self, x: np.ndarray) -> Iterator[tuple[np.ndarray, Baseline]]:
        codes = self._codes(x)
        if by := self._content.baseline_by:
            check_strata(by, codes, list(self._baselines))
        return ((codes == code, self._baselines[code]) for code in np.unique(codes).tolist())

    def _followed(self, x: np.ndarray) -> np.ndarray | None:
        if not self._content.times_by:
            return None
        spans = np.tile([0.0, np.inf], (len(self.schema_.categories[str(self._content.baseline_by)]) + 1, 1))
        for code, (times, hazards, _) in self._baselines.items():
            spans[code] = 0 if hazards[0].any() else times[0], times[-1]
        return spans[self._codes(x)]

    def _own_flags(self, x: np.ndarray, risks: np.ndarray, times: np.ndarray) -> list[tuple[np.ndarray, str]]:
        flags = overfull(risks) if self._content.model == "fine-gray" else []
        for each in self._content.left_out:
            matrix = term_rows([each.term, *each.plus], self.schema_, x).T
            weights = np.array([-1, *each.plus.values(), each.equals])
            flags += departure_flag(each.term, violates(matrix, weights))
        return flags

    def _typical_among(self, x: np.ndarray) -> np.ndarray:
        """Any typical values that the file does give come first."""
        given = np.array([_typical(*each) for each in self._content.variables.items()], np.float64)
        return np.where(np.isnan(given), super()._typical_among(x), given)

    def _predictors(self, x: np.ndarray) -> np.ndarray:
        """The linear predictors (subjects, causes)."""
        why_complete = "For this equation" if self._content.missing == "refuse" else ""
        causes = self._content.causes
        texts = {text: i for i, text in enumerate(dict.fromkeys(t.term for c in causes for t in c.terms))}
        terms = texts if self._content.format > 1 else map(needing_both_sides, texts)
        matrix = term_matrix(list(terms), self.schema_, x, why_complete)
        predictors = np.zeros((len(x), len(causes)))
        for k, cause in enumerate(causes):
            centred = matrix[:, [texts[t.term] for t in cause.terms]] - [t.centre for t in cause.terms]
            predictors[:, k] = np.nan_to_num(centred, copy=False) @ [t.weight for t in cause.terms]
        return predictors

    def _read(self, baseline: Baseline, times: np.ndarray) -> np.ndarray:
        """The cumulative hazards (..., causes) at times of any shape."""
        listed, hazards = to_ten_digits(baseline.times), baseline.hazards
        if self._content.between_times != "constant hazard":
            return read_steps(listed, hazards, to_ten_digits(times))
        listed, hazards = self._from_start(listed, hazards)
        return np.stack([np.interp(times, listed, curve) for curve in hazards.T], axis=-1)

    def _combined(self, baseline: Baseline, relative: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Absolute risks from cause-specific hazards."""
        if self._content.between_times == "steps":
            return self._stepping(baseline).risks(relative, times)
        if self._content.between_times == "equal steps":
            each = self._stepping(baseline)
            return between_steps(partial(each.risks, relative), each.times, times)
        listed, hazards = to_ten_digits(baseline.times), baseline.hazards
        if self.first_time_:
            listed, hazards = self._from_start(listed, hazards)
        timeline = Timeline(np.append(0.0, listed[:-1]), listed, np.zeros(len(listed), np.intp), np.zeros(1))
        within = np.diff(hazards, axis=0, prepend=0).T
        return absolute_risks(timeline, within, relative.T[:, None], np.minimum(times, listed[-1]))

    def _combined_given(self, baseline: Baseline, relative: np.ndarray, span: Span) -> np.ndarray:
        if self._content.between_times == "constant hazard":
            return from_risks(partial(self._combined, baseline), relative, span)
        each = self._stepping(baseline)
        if self._content.between_times == "steps":
            return each.risks_given(relative, *span)
        return between_steps_given(partial(each.risks_given, relative), each.times, *span)

    def _stepping(self, baseline: Baseline) -> Baselines:
        listed = to_ten_digits(baseline.times)
        if self._content.between_times == "steps":
            return Baselines.of([(listed, curve) for curve in baseline.hazards.T])
        listed, hazards = self._from_start(listed, baseline.hazards)
        steps = np.array([1] * (len(listed) - len(baseline.steps)) + baseline.steps)
        return PooledHazards(listed, hazards, steps).baselines()

    def _from_start(self, times: np.ndarray, hazards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Times and cumulative hazards that begin no later than the equation does."""
        if times[0] <= self.first_time_:
            return times, hazards
        return np.append(self.first_time_, times), np.pad(hazards, ((1, 0), (0, 0)))

    def _state(self) -> dict[str, Any]:
        return {"equation": [self._content.model_dump(exclude_defaults=True)]}  # a list is stored as it is

    def _restore(self, state: dict[str, Any]) -> None:
        content = EquationFile.of(*state["equation"])
        require(list(content.variables) == self.schema_.names, "variables")
        require(content.categories == self.schema_.categories, "levels")
        require(len(content.causes) == len(self.causes_), "causes")
        self._set_content(content)


def as_listed(times: Any, known: list[float] | None, unit: str | None) -> Any:
    """For a model that knows its baseline at some times only: those that `times` stand for."""
    if known is None:
        return times
    asked, listed = check_horizons(as_floats(times, "the horizon"), np.inf), np.array(known)
    nearest = listed[np.abs(asked[:, None] - listed).argmin(axis=1)]
    if len(others := asked[~np.isclose(asked, nearest, NEAR, 0)]):
        at = f"{listing((f'{time:g}' for time in known), 20)} {unit or ''}".rstrip()
        raise InputError(
            f"The model's baseline is known at {at} only, so it gives no risk at {others[0]:g}.",
            code="unlisted-time",
        )
    return nearest


def _typical(name: str, variable: Variable) -> float | None:
    """The typical value, coded. A term's centre is no guide, as it may hold the mean of the whole sum."""
    if variable.levels:
        return 0.0 if variable.typical is None else 1.0 * level_index(name, variable.levels, variable.typical)
    if variable.typical is None:
        return variable.values[0] if variable.values else None
    return float(variable.typical)


def _schema(content: EquationFile) -> Schema:
    variables = content.variables.items()
    typical = {name: value for name, v in variables if (value := _typical(name, v)) is not None}
    reading = {
        "missing": content.missing_codes,
        "detection_limits": content.detection_limits,
        "variable_labels": {name: v.label for name, v in variables if v.label},
        "units": {name: v.unit for name, v in variables if v.unit},
    }
    return Schema(
        names=list(content.variables),
        by_name=True,
        categories=content.categories,
        ordered=[],
        reading=reading,
        ranges={name: span for name, v in variables if (span := v.values or v.range)},
        typical=typical if len(typical) == len(variables) else {},
        usual={name: span for name, v in variables if (span := v.usual or v.range)},
        codes=[name for name, v in variables if v.values],
    )
