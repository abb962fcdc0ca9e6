"""A model of any kind after recalibration, which is saved and predicts like the others."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from subforest.core.errors import InputError, require
from subforest.core.files import StrPath
from subforest.core.inputs import refuse_rows
from subforest.core.outcome import EVENT, Outcome, to_ten_digits
from subforest.core.outcome_frames import as_outcome
from subforest.models.base.conditional import Span, cif_on_entry, outside_model, starts_late
from subforest.models.base.predicting import check_lengths
from subforest.models.base.risk_model import RiskModel
from subforest.models.covariates.flags import refuse_empty
from subforest.models.covariates.schema import Schema
from subforest.models.loading import restored
from subforest.models.registry import method_of
from subforest.models.regression.equation import Equation, as_listed
from subforest.models.regression.equation_file import EquationFile, rounded
from subforest.models.wrappers import Chain, opened
from subforest.stats.estimate import Z95, cloglog, ratio
from subforest.stats.regression.hazard import capped, risk_of
from subforest.validation.inputs import check_inputs
from subforest.validation.recalibration import Recalibration, Recalibrations, fit_recalibrations
from subforest.validation.validate import horizon_or_window


def recalibrate(
    model: Any,
    X: Any,
    y: Any,
    horizon: Any = None,
    *,
    slope: bool = True,
    window: Any = None,
    censoring: str = "auto",
) -> Any:
    """The model with its level, and unless `slope` is false its slope, refitted to the patients X and y.

    `horizon` is one time or several, in the model's unit, as the times of y must be. The result is a
    `Recalibrated`, which stands behind the steps of a pipeline if the model did. Under delayed entry, what is
    refitted is each patient's risk from their entry, to the `horizon` or in its place over the `window`.
    `censoring` is as in `validate`, with the model's covariates.

    >>> from subforest.examples.small import small_cohort
    >>> X, y = small_cohort()
    >>> theirs = Cox().fit(*small_cohort(seed=1))  # too high, as it ignores death
    >>> ours = recalibrate(theirs, X, y, 5)
    >>> [float(model.predict_cif(X, 5).mean().round(2)) for model in (theirs, ours)]
    [0.42, 0.31]
    """
    chain = opened(model)
    model = chain.model
    if chain.steps:
        inner = recalibrate(
            model, chain.prepare(X), y, horizon, slope=slope, window=window, censoring=censoring
        )
        return Chain(chain.steps, inner)
    outcome, times = as_outcome(y), horizon_or_window(horizon, window)
    if model.on_another_scale(outcome):
        raise InputError("The times of y are on another scale than the model's.")
    refuse_empty(model, x := model.schema_.encode(X))
    cause = outcome.event_among(model.causes_)
    check_lengths(x, outcome)
    is_window = window is not None
    risks = cif_on_entry(model, X, outcome.entry, times, is_window, cause)
    if outcome.entry is not None or starts_late(model):
        rows = _within_model(model, outcome, model._times(times), is_window)
        x, outcome, risks = x[rows], outcome.take(rows), risks[rows]
    known = model.schema_.decode(x)
    data = check_inputs(
        outcome, {"the model": risks}, times, window=is_window, covariates=known, censoring=censoring
    )
    return Recalibrated.of(model, fit_recalibrations(data, slope or "intercept")["the model"], times, cause)


def _within_model(model: RiskModel, outcome: Outcome, times: np.ndarray, window: bool) -> np.ndarray:
    """Marks the rows of the patients whose risks from entry lie within the model's times."""
    text = f"the model's times, {model.first_time_:g} to {model.last_time_:g}"
    outside = outside_model(model, outcome, times, window, f"Outside {text}")
    if outcome.take(outside).n_patients > outcome.n_patients / 2:
        raise InputError(f"Most risks from the entry in y would lie outside {text}.")
    return ~outside


class Recalibrated(RiskModel):
    """Made by `recalibrate`, and by the command `validate`. It gives risks up to its last horizon.

    At a horizon, the risk of the event of interest is what `recalibrations_` makes of that of `model_`. From
    one horizon to the next it rises in step with the original's. Competing risks are the original's, and stop
    where the sum would pass 1, unless they are Fine-Gray's, which are flagged there. If the original was
    columns of risks, it reads those, and `model_` is None.

    Under delayed entry, all this holds for the risks from any given time, and the horizons may be windows.

    >>> model = recalibrate(Cox().fit(X, y), X, y, 5, slope=False)
    >>> round(model.recalibrations_[5].intercept, 2), model.model_
    (-0.39, Cox())
    """

    kind = "recalibrated"
    model_: RiskModel | None

    def __init__(self, *, n_jobs: int | None = None) -> None:
        self.n_jobs = n_jobs

    @classmethod
    def of(cls, model: RiskModel, fits: Recalibrations, horizons: Any, cause: int | str = EVENT) -> Self:
        """`horizons` are those of the fits, in the model's unit. `cause` is the one that was refitted."""
        self, first = cls(), model._chosen(cause)[0]
        order = sorted(range(len(model.causes_)), key=first.__ne__)
        causes = [model.causes_[place] for place in order]
        self.schema_, self.causes_, self.time_unit_ = model.schema_, causes, model.time_unit_
        self.metadata_, self._development = dict(model.metadata_), model.development_
        if first and (known := self._development):
            self._development = known | {"events": [known["events"][place] for place in order]}
        return self._start(model, fits, model._times(horizons), [])

    @classmethod
    def of_columns(cls, columns: Sequence[str], fits: Recalibrations, event: str, unit: str | None) -> Self:
        """The recalibration of risks that came from no model, but from a column for each horizon."""
        self, names = cls(), list(dict.fromkeys(columns))
        self.schema_ = Schema(names, True, {}, [], usual={name: [0.0, 1.0] for name in names})
        self.causes_, self.time_unit_, self.metadata_ = [event], unit, {}
        return self._start(None, fits, to_ten_digits(list(fits)), list(map(names.index, columns)))

    def set_params(self, **parameters: Any) -> Self:
        if (model := getattr(self, "model_", None)) is not None:
            model.set_params(**{name: parameters[name] for name in parameters.keys() & model.get_params()})
        return super().set_params(**parameters)

    def fit(self, X: Any, y: Any) -> Self:
        """This is refused, since it comes from another model. To recalibrate that again:

        >>> model = recalibrate(Cox().fit(X, y), X, y, 5)
        >>> again = recalibrate(model.model_, *small_cohort(seed=1), 5)
        """
        raise InputError("A recalibrated model is not fitted: make one with `recalibrate`.")

    def on_another_scale(self, outcome: Outcome) -> bool:
        return self.model_.on_another_scale(outcome) if self.model_ else super().on_another_scale(outcome)

    def equation(self, times: Any = None) -> EquationFile | None:
        """The updated equation for the event of interest, if the original is a Cox or Fine-Gray equation.

        >>> recalibrate(Cox().fit(X, y), X, y, [2, 5]).equation().times
        [2.0, 5.0]
        """
        if self.recalibrations_.from_entry:  # such a risk is no difference of two points on one curve
            return None
        horizons = list(self.recalibrations_)
        original = self.model_.equation(horizons) if hasattr(self.model_, "equation") else None  # type: ignore[union-attr]
        if original is None or original.model == "cause-specific" or not {*horizons} <= {*original.times}:
            return None
        if original.times_by:  # its strata have no times in common
            return None
        intercepts, slopes = np.array(list(self.recalibrations_.values())).T
        cause, places = original.causes[self._order[0]], np.searchsorted(original.times, horizons)
        curves = {
            level: rounded(np.maximum.accumulate(np.exp(intercepts) * curve[places] ** slopes))
            for level, curve in cause.hazards.items()
        }
        weights = zip(cause.terms, rounded([slopes[0] * t.weight for t in cause.terms]), strict=True)
        terms = [{"term": t.term, "coefficient": weight, "centre": t.centre} for t, weight in weights]
        changes = {
            "name": original.name and f"{original.name}, recalibrated",
            "synthetic": bool(self.metadata_.get("synthetic")),
            **{"model": "fine-gray", "times": horizons, "between_times": None, "horizons": []},
            "causes": [{"name": cause.name, "cumulative_hazard": curves, "terms": terms}],
        }
        return EquationFile.of(original.model_dump(exclude_defaults=True) | changes)

    def save_equation(self, path: StrPath) -> None:
        """Write `equation` as text, which `subforest.load` reads.

        >>> recalibrate(Cox().fit(X, y), X, y, 5).save_equation("updated.toml")
        >>> load("updated.toml").known_times_
        [5.0]
        """
        if (content := self.equation()) is None:
            raise InputError(
                "Only a recalibrated Cox or Fine-Gray model is an equation, and not under delayed "
                "entry; use `save`."
            )
        why = "" if isinstance(self.model_, Equation) else self._shareable().patient_level_
        content.write(path, patient_level=why)

    def details(self) -> dict[str, tuple[pd.DataFrame, str]]:
        rows = [(horizon, *fit) for horizon, fit in self.recalibrations_.items()]
        table = pd.DataFrame(
            rows, columns=["window" if self.recalibrations_.window else "horizon", "intercept", "slope"]
        )
        own = {"earlier_recalibration": (table, "The recalibration that the saved model holds.")}
        return (self.model_.details() if self.model_ else {}) | own

    @property
    def specification(self) -> str:
        return f"The original: {method_of(self.model_).description}" if self.model_ else ""

    def _fit(self, x: np.ndarray, outcome: Outcome) -> None:
        raise NotImplementedError

    def _start(
        self, model: RiskModel | None, fits: Recalibrations, horizons: Any, columns: list[int]
    ) -> Self:
        order = np.argsort(horizons)
        self.model_, self._columns = model, [columns[i] for i in order] if columns else []
        self._order = [model.causes_.index(cause) for cause in self.causes_] if model else []
        self.recalibrations_ = Recalibrations((float(horizons[i]), list(fits.values())[i]) for i in order)
        self.recalibrations_.errors = fits.errors[order]
        listed = list(self.recalibrations_)
        # Columns of risks over windows are like those of a model whose time starts at entry.
        window = self.recalibrations_.window = fits.window
        from_entry = self.recalibrations_.from_entry = fits.from_entry and not (window and model is None)
        self.first_time_ = model.first_time_ if model else 0.0
        end = listed[-1] + self.first_time_ * window
        self.last_time_ = model.last_time_ if model and window else end
        self.event_quartiles_ = [end] * 3  # where `predict` looks
        self.metadata_ = {key: value for key, value in self.metadata_.items() if key != "windows"}
        self.metadata_ |= {"horizons": [], "windows": listed} if window else {"horizons": listed}
        self.predicts_competing = model is not None and model.predicts_competing
        only_listed = model is None or (getattr(model, "known_times_", None) and not from_entry)
        self.known_times_ = listed if only_listed else None
        self._training, self._is_fitted = None, True
        return self

    def _times(self, times: Any) -> np.ndarray:
        return super()._times(as_listed(times, self.known_times_, self.time_unit_))

    def _risks(self, x: np.ndarray, times: np.ndarray) -> np.ndarray:
        if self.model_ and self.recalibrations_.from_entry:
            return self._risks_given(x, self._from_first(times))
        horizons = np.array(list(self.recalibrations_))
        asked = np.append(times, horizons)
        if self.model_ is None:
            refuse_rows(np.sum(x != x.clip(0, 1), axis=1) > 0, "A risk is no probability")
            risks = x[:, self._columns][:, horizons.searchsorted(asked), None]
        else:
            risks = self.model_._risks(x, asked)[..., self._order]
        return self._rescaled(risks, asked[None])

    def _risks_given(self, x: np.ndarray, span: Span) -> np.ndarray:
        if not self.recalibrations_.from_entry:
            return super()._risks_given(x, span)
        if self.model_ is None:  # the columns run from each patient's entry already
            return self._risks(x, span.stop.min(axis=0))
        ends = self._ends(span)
        too_long = np.broadcast_to(span.stop.max(axis=1) > ends[:, -1], len(x))
        if self.recalibrations_.window:
            refuse_rows(
                too_long, f"The window is over {max(self.recalibrations_):.10g}, the longest recalibrated"
            )
        asked = np.hstack([np.broadcast_to(span.stop, (len(ends), span.stop.shape[1])), ends])
        within = Span(span.start, asked).clipped(self.first_time_, self.last_time_)
        risks = self.model_._risks_given(x, within)[..., self._order]
        return self._rescaled(risks, asked) * (span.stop > span.start[:, None])[..., None]

    def _from_first(self, times: np.ndarray) -> Span:
        return Span(np.array([self.first_time_]), times[None]).clipped(self.first_time_, self.last_time_)

    def _ends(self, span: Span) -> np.ndarray:
        """The times (subjects, horizons) for which risks from these starts were recalibrated."""
        offset = span.start[:, None] * self.recalibrations_.window
        return to_ten_digits(offset + list(self.recalibrations_))

    def _rescaled(self, risks: np.ndarray, asked: np.ndarray) -> np.ndarray:
        """From the original's risks at the times `asked` (1 or subjects, times), of which the horizons are
        the last, to the new risks at the others."""
        first = asked.shape[1] - len(self.recalibrations_)
        old = np.pad(risks[:, first:, 0], ((0, 0), (1, 0)))
        new = np.pad(self.recalibrations_.apply(old[:, 1:]), ((0, 0), (1, 0)))
        place = _places(asked, asked[:, first:])
        old_low, old_high, low, high = (
            np.take_along_axis(each, place + k, 1) for each in (old, new) for k in (0, 1)
        )
        rising = low + ratio(risks[..., 0] - old_low, old_high - old_low).clip(0, 1) * (high - low)
        at_horizon = asked == np.take_along_axis(asked, first + place, 1)
        risks[..., 0] = np.where(at_horizon, high, np.minimum(rising, high))
        # With Fine-Gray, each cause has a regression of its own, and keeps the risk that this gives.
        joint = self.predicts_competing and getattr(self.model_, "form", "") != "fine-gray"
        return (capped(risks) if joint else risks)[:, :first]

    def _own_flags(self, x: np.ndarray, risks: np.ndarray, times: np.ndarray) -> list[tuple[np.ndarray, str]]:
        return self.model_._own_flags(x, risks, times) if self.model_ else []

    def _limits(self, x: np.ndarray, times: np.ndarray, cause: int = 0) -> np.ndarray:
        if self.model_ is None:
            return super()._limits(x, times, cause)
        if self.recalibrations_.from_entry:
            return self._limits_given(x, self._from_first(times), cause)
        own, places = self._order[cause], np.searchsorted(list(self.recalibrations_), times)
        limits, old = self.model_._limits(x, times, own), self.model_._risks(x, times)[..., own]
        return self._widened(limits, old, self._risks(x, times)[..., cause], None if cause else places)

    def _limits_given(self, x: np.ndarray, span: Span, cause: int = 0) -> np.ndarray:
        if self.model_ is None:
            return super()._limits_given(x, span, cause)
        own, places = self._order[cause], _places(span.stop, self._ends(span))
        limits, old = self.model_._limits_given(x, span, own), self.model_._risks_given(x, span)[..., own]
        return self._widened(limits, old, self._risks_given(x, span)[..., cause], None if cause else places)

    def _widened(self, limits: np.ndarray, old: np.ndarray, new: np.ndarray, places: Any) -> np.ndarray:
        """The original's interval around the new risk, widened by the errors of the new level and slope at
        the horizons in these `places`. They are None for a cause that was not recalibrated."""
        risk, half_width = new[..., None], np.abs(cloglog(limits) - cloglog(old[..., None]))
        if places is not None:
            level, slope, centre = np.moveaxis(self.recalibrations_.errors[places], -1, 0)[..., None]
            common_slope = next(iter(self.recalibrations_.values())).slope
            error = np.hypot(level, slope * (cloglog(risk) - centre) / common_slope)
            half_width = np.hypot(common_slope * half_width, Z95 * error)
        lower, upper = np.moveaxis(risk_of(cloglog(risk) + half_width * [-1, 1]), 2, 0)
        return np.stack([np.minimum(lower, new), np.maximum(upper, new)], axis=2) * (risk > 0)

    def _shareable(self, horizons: Any = None) -> Self:
        """Its own numbers are sums over a cohort. The original is protected, and kept at the horizons."""
        twin = copy(self)
        twin.schema_, twin._is_protected = self.schema_.unnamed(), True
        if self.model_ is not None:
            window = self.recalibrations_.window
            twin.model_ = self.model_._shareable(None if window else list(self.recalibrations_))
            twin.last_time_ = twin.model_.last_time_ if window else self.last_time_
        twin.patient_level_ = twin.model_.patient_level_ if twin.model_ else ""
        return twin

    def _state(self) -> dict[str, Any]:
        return {
            "original": self.model_._contents({}) if self.model_ else None,
            "columns": self._columns,
            "fits": np.array([(horizon, *fit) for horizon, fit in self.recalibrations_.items()]),
            "errors": self.recalibrations_.errors,
            "from_entry": self.recalibrations_.from_entry,
            "window": self.recalibrations_.window,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        model, rows = state["original"] and restored(state["original"]), state["fits"]
        require(rows.shape == state["errors"].shape == (len(rows), 3), "recalibration")
        if model:  # which is handed covariates that our schema has coded
            require(replace(model.schema_, trusted=self.schema_.trusted) == self.schema_, "schema")
        fits = Recalibrations((horizon, Recalibration(*fit)) for horizon, *fit in rows.tolist())
        fits.errors = state["errors"]
        fits.from_entry, fits.window = (bool(state.get(key)) for key in ("from_entry", "window"))
        self._start(model, fits, rows[:, 0], state["columns"])


def _places(times: np.ndarray, horizons: np.ndarray) -> np.ndarray:
    """For each time, the place of the first horizon in its row that is not before it, or else of the last."""
    return np.sum(times[..., None] > horizons[:, None, :-1], axis=2)
