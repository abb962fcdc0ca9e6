"""How a patient is described at a landmark: by what was known then, and by nothing later."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from subforest.core.disclosure import shared_quantiles
from subforest.core.errors import InputError, require
from subforest.core.outcome import Outcome
from subforest.core.phrases import listing, quoted
from subforest.landmarking.visits import Visits, last_by, measured_at_start, merged_repeats
from subforest.models.covariates.flags import UNSEEN_CATEGORY, add_flag
from subforest.models.covariates.schema import Schema
from subforest.stats.trend import Series, Trend

LANDMARK = "landmark"  # the column that holds the time of the prediction
SUMMARIES = ("trend", "last", "first")
FEWEST_FOR_TREND = 20  # patients with repeated measurements
_FEWEST_VALUES = 6  # a number with fewer distinct values is a grade, and not a noisy measurement
_STALE = 1.5  # times the longest gap
_UNSEEN = np.inf  # the code of a category that training did not have


@dataclass(frozen=True)
class History:
    """It makes the columns NAME (the last value), NAME_time_since, NAME_level and NAME_trend."""

    summary: str  # one of SUMMARIES
    schema: Schema  # of the measurements
    from_start: bool  # whether time 0 is each patient's start, so that X may hold the values of then
    changing: list[str]  # the measurements that have a column of the time since
    trends: dict[str, Trend]
    longest_gaps: dict[str, float]  # 99% of patients never went longer without the measurement

    @classmethod
    def learn(
        cls,
        X: pd.DataFrame,
        outcome: Outcome,
        visits: Visits,
        summary: str,
        until: float = np.inf,
        fewest_for_trend: int = FEWEST_FOR_TREND,
    ) -> Self:
        """From the visits within follow-up, and up to `until`."""
        if summary not in SUMMARIES:
            raise InputError(f"history must be one of {listing(map(repr, SUMMARIES))}, not {summary!r}.")
        end = np.minimum(outcome.time, until)
        visits = visits.until(end).with_first(X[measured_at_start(X, outcome, visits)])
        whose = replace(outcome.take(visits.patient), patient=visits.patient)  # what is rare goes by people
        values = visits.values.copy(deep=False)  # in which an empty cell is not measured, and never a no
        values.attrs = {"reading": values.attrs.get("reading", {}) | {"tick_boxes": False}}
        schema, x = Schema.learn(values, outcome=whose)
        self = cls(summary, schema, outcome.entry is None, [], {}, {})
        for name, series in self._series(visits, x) if summary != "first" else ():
            if np.isfinite(gap := _longest_gap(series, end)):
                self.longest_gaps[name] = gap
            repeats = np.diff(series.patient) == 0
            if summary == "trend" and np.any(repeats & (np.diff(series.value) != 0)):
                self.changing.append(name)
                is_number = name not in schema.categories and len(pd.unique(series.value)) >= _FEWEST_VALUES
                if is_number and len(pd.unique(series.patient[1:][repeats])) >= fewest_for_trend:
                    self.trends[name] = Trend.fit(series)
        made = {*self.derived, LANDMARK}
        if taken := made & {*X.columns, *schema.names}:
            raise InputError(f"Rename the column {quoted(min(taken))}: landmarking makes one of that name.")
        return self

    @property
    def derived(self) -> dict[str, tuple[str, str]]:
        """Each column that is made beside the last values, with its measurement and its kind."""
        pairs = [(name, "time_since") for name in self.changing]
        pairs += [(name, kind) for name in self.trends for kind in ("level", "trend")]
        return {f"{name}_{kind}": (name, kind) for name, kind in pairs}

    def source(self, column: str) -> str:
        """The measurement that a column is made from, or else the column itself."""
        return self.derived.get(column, (column,))[0]

    def only(self, columns: list[str]) -> Self:
        """The history that makes just what these columns need."""
        needed = set(map(self.source, columns))
        return replace(
            self,
            schema=replace(self.schema, names=[name for name in self.schema.names if name in needed]),
            longest_gaps={name: gap for name, gap in self.longest_gaps.items() if name in needed},
            changing=[name for name in self.changing if f"{name}_time_since" in columns],
            trends={name: trend for name, trend in self.trends.items() if name in needed},
        )

    def describe(
        self, X: pd.DataFrame, visits: Visits, patient: np.ndarray, at: np.ndarray
    ) -> tuple[pd.DataFrame, dict[int, str]]:
        """A row for each of these positions in X, at its time `at`, and the flags of odd rows."""
        latest = np.full(len(X), -np.inf)
        np.fmax.at(latest, patient, at)
        in_x = [name for name in self.schema.names if name in X and self.from_start]
        visits = visits.with_first(X[in_x]).until(latest)
        if absent := [quoted(name) for name in self.schema.names if name not in visits.values]:
            raise InputError(f"visits lacks the model's columns {listing(absent, 10)}.")
        x, unseen = self.schema.read(visits.values[self.schema.names])
        for name, rows in unseen:  # it was measured, so no older value may stand in for it
            x[rows, self.schema.names.index(name)] = _UNSEEN
        last, columns, flags = np.empty((len(at), x.shape[1])), {}, dict[int, str]()
        for position, (name, series) in enumerate(self._series(visits, x)):
            place = last_by(series, patient, at)
            if self.summary == "first":
                place = np.where(place < 0, -1, np.searchsorted(series.patient, patient))
            last[:, position], when = _read(series.value, place), _read(series.time, place)
            add_flag(flags, last[:, position] == _UNSEEN, f"{name} {UNSEEN_CATEGORY}")
            stale = at - when > _STALE * self.longest_gaps.get(name, np.inf)
            add_flag(flags, stale, f"the last {name} is far older than those in training")
            if name in self.changing:
                columns[f"{name}_time_since"] = at - when
            if trend := self.trends.get(name):
                level, slope = (_read(each, place) for each in trend.filtered(series))
                columns[f"{name}_level"], columns[f"{name}_trend"] = trend.after(level, slope, at - when)
                low, high = self.schema.bounds[:, position]
                odd = last_by(
                    series.take((series.value < low) | (series.value > high)),
                    patient,
                    np.nextafter(when, -np.inf),
                )
                add_flag(
                    flags, (odd >= 0) & (place >= 0), f"an earlier {name} is far outside the training range"
                )
        add_flag(
            flags,
            np.asarray(np.isnan(last).all(axis=1) & bool(last.size)),
            "nothing had been measured by then",
        )
        last[last == _UNSEEN] = np.nan
        fixed = X.drop(columns=[*self.schema.names, *columns, LANDMARK], errors="ignore").iloc[patient]
        parts = fixed.reset_index(drop=True), self.schema.decode(last), pd.DataFrame(columns | {LANDMARK: at})
        table = pd.concat(parts, axis=1)
        table.attrs = {"reading": _with_labels(X.attrs.get("reading", {}), self.schema.reading)}
        return table, flags

    def redundant(self, table: pd.DataFrame) -> list[str]:
        """The landmark if there is only one, and each time since that is constant or mostly another."""
        times, kept = [LANDMARK, *(f"{name}_time_since" for name in self.changing)], list[str]()
        for name in times:
            if table[name].nunique() > 1 and all(
                np.mean(table[name] == table[other]) < 0.8 for other in kept
            ):
                kept.append(name)
        return [name for name in times if name not in kept]

    def _series(self, visits: Visits, x: np.ndarray) -> Iterator[tuple[str, Series]]:
        order = np.lexsort([visits.time, visits.patient])
        patient, time = visits.patient[order], visits.time[order]
        for name, column in zip(self.schema.names, x.T, strict=True):
            series = Series(patient, time, column[order])
            by_mean = name not in self.schema.categories and name not in self.schema.codes
            yield name, merged_repeats(series.take(~np.isnan(series.value)), by_mean)

    def state(self) -> dict[str, Any]:
        return asdict(replace(self, schema=self.schema.unnamed()))

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        trends = {name: Trend(*trend) for name, trend in state["trends"].items()}
        require(all(np.shape(trend.parameters) == (8,) for trend in trends.values()), "trends")
        return replace(cls(**state), schema=Schema(**state["schema"]), trends=trends)


def _longest_gap(series: Series, end: np.ndarray) -> float:
    """The 99th percentile of each patient's longest time without a new value, before their `end`."""
    goes_on = np.diff(series.patient, append=-1) == 0
    gaps = np.where(goes_on, np.roll(series.time, -1), end[series.patient]) - series.time
    return float(shared_quantiles(pd.Series(gaps).groupby(series.patient).max().to_numpy(), [0.99])[0])


def _read(values: np.ndarray, place: np.ndarray) -> np.ndarray:
    """The values at these places, and NaN at the place -1."""
    return np.append(values, np.nan)[place]


def _with_labels(reading: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    """How the patients' file was read, with the units and labels that the visits' file gave its columns."""
    return reading | {key: reading.get(key, {}) | other.get(key, {}) for key in ("units", "variable_labels")}
