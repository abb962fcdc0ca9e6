"""The library's `visits`: whose each is, when it was, and which was the last by a given time."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subforest.cohort.column_names import named_as_patient
from subforest.core.errors import InputError
from subforest.core.inputs import as_pandas, naming_rows, refuse_rows
from subforest.core.outcome import Outcome, to_ten_digits
from subforest.core.phrases import listing, quoted
from subforest.stats.trend import Series


class Visits(NamedTuple):
    patient: np.ndarray  # the position of each visit's patient in X
    time: np.ndarray
    values: pd.DataFrame  # a column for each measurement, which is empty where that was not made

    @classmethod
    def of(cls, X: pd.DataFrame, visits: Any) -> "Visits":
        """Those of the patients in X. Any other patient's are ignored."""
        visits = as_pandas(visits)
        visits = pd.DataFrame(visits) if isinstance(visits, dict | list) else visits
        if not isinstance(visits, pd.DataFrame) or not {"id", "time"} <= set(visits.columns):
            raise InputError("visits must be a table with the columns id and time, and the measurements.")
        if not X.index.is_unique:
            repeated = listing(map(quoted, X.index[X.index.duplicated()].unique()))
            raise InputError(f"X must have one row for each patient, but its index repeats {repeated}.")
        patient, time = X.index.get_indexer(visits["id"]), to_ten_digits(visits["time"], "The visits' time")
        if len(visits) and (patient.max() < 0 or _only_numbers_rows(X, visits["id"])):
            ids, index = (listing(map(repr, each.unique().tolist()), 3) for each in (visits["id"], X.index))
            raise InputError(f"X must be indexed by the visits' id ({ids}), but its index is {index}.")
        with naming_rows(visits):
            refuse_rows(~np.isfinite(time) & (patient >= 0), "The visits' time is missing or infinite")
        return cls(patient, time, visits.drop(columns=["id", "time"]).rename(columns=str)).take(patient >= 0)

    def take(self, rows: np.ndarray) -> "Visits":
        return self if rows.all() else Visits(self.patient[rows], self.time[rows], self.values[rows])

    def of_patients(self, chosen: np.ndarray) -> "Visits":
        """Those of the patients in X[chosen]."""
        own = self.take(chosen[self.patient])
        return own._replace(patient=(np.cumsum(chosen) - 1)[own.patient])

    def until(self, times: np.ndarray) -> "Visits":
        """Those up to and including each patient's own time."""
        return self.take(self.time <= times[self.patient])

    def with_first(self, values: pd.DataFrame) -> "Visits":
        """With a visit at time 0 for each patient who has any of these values."""
        if not values.shape[1]:
            return self
        patient = np.flatnonzero(values.notna().any(axis=1))
        both = pd.concat([values.iloc[patient], self.values], ignore_index=True)
        both.attrs = self.values.attrs
        return Visits(np.append(patient, self.patient), np.append(np.zeros(len(patient)), self.time), both)

    def first_times(self, patients: int) -> np.ndarray:
        """When each patient was first seen, which is infinite if never."""
        first = np.full(patients, np.inf)
        np.minimum.at(first, self.patient, self.time)
        return first


def as_patients(X: Any) -> pd.DataFrame:
    """X as a table. A column id becomes its index. A dict without one is a patient whose id is 0."""
    X = pd.DataFrame([X]) if isinstance(X, dict) else as_pandas(X)
    if not isinstance(X, pd.DataFrame):
        raise InputError("X must be a table with a row for each patient, indexed by the id of their visits.")
    return (X.set_index("id") if "id" in X else X).rename(columns=str)


def _only_numbers_rows(X: pd.DataFrame, ids: pd.Series) -> bool:
    """Whether X's index matches the ids by accident: a column fits them as well, or they count from 1."""
    if X.index.name is not None or X.index.dtype.kind != "i":
        return False
    ids = pd.Series(ids.unique())
    others = [X[name] for name in X if named_as_patient(name) and not np.array_equal(X[name], X.index)]
    from_one = len(X) > 2 and ids.dtype.kind in "if" and (ids.min(), ids.max()) == (1, len(X))
    return bool(from_one and (X.index.min(), X.index.max()) == (0, len(X) - 1)) or any(
        ids.isin(column).sum() >= ids.isin(X.index).sum() for column in others
    )


def measured_at_start(X: pd.DataFrame, outcome: Outcome, visits: Visits) -> list[str]:
    """The measurements of which X holds the value at time 0. Under delayed entry there are none."""
    return [name for name in visits.values if name in X and outcome.entry is None]


def merged_repeats(series: Series, by_mean: bool) -> Series:
    """A patient's values at one time become their mean, or else the highest, whatever their order."""
    starts = np.flatnonzero(
        (np.diff(series.patient, prepend=-1) != 0) | (np.diff(series.time, prepend=0) != 0)
    )
    if len(starts) == len(series.time):
        return series
    low, high = (extreme.reduceat(series.value, starts) for extreme in (np.minimum, np.maximum))
    mean = np.add.reduceat(series.value, starts) / np.diff(starts, append=len(series.time))
    return series.take(starts)._replace(value=np.where(by_mean & (low < high), mean, high))


def last_by(series: Series, patient: np.ndarray, at: np.ndarray) -> np.ndarray:
    """The place in the series of each patient's last value up to and including `at`, or else -1."""
    # Complex numbers sort by their real part and then by the other, so they make an exact key of two parts.
    place = np.searchsorted(series.patient + 1j * series.time, patient + 1j * at, side="right") - 1
    return np.where(np.append(series.patient, -1)[place] == patient, place, -1)
