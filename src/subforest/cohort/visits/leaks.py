"""Columns of visits that were filled in with hindsight, and so would tell a model what came next."""

import re

import numpy as np
import pandas as pd

from subforest.cohort.column_names import named_as_outcome, named_for_censoring, named_for_death, words
from subforest.cohort.incomplete_rows import FEW
from subforest.cohort.screening_sample import Values, as_floats
from subforest.core.outcome import CENSORED, Outcome

_ROWS = 50_000  # that are looked at
_ENOUGH = 20  # rows or patients to show a pattern
_NEARLY_ALL = 0.97
_CHANCE = np.log(0.001)
_LATER = re.compile(r"\b(next|future|subsequent|remaining)\b")
_SUMMARIES = {
    "last": "the values of the last visits",
    "min": "each patient's lowest value",
    "max": "each patient's highest value",
    "mean": "each patient's mean",
    "median": "each patient's median",
}


class Hindsight:
    def __init__(self, patient: np.ndarray, time: np.ndarray, outcome: Outcome, are_periods: bool) -> None:
        """Each visit's patient is a position in the outcome."""
        order = np.lexsort([time, patient])
        self.rows = order[patient[order] <= patient[order[:_ROWS][-1]]]
        self.patient, self.time, self.are_periods = patient[self.rows], time[self.rows], are_periods
        frame = pd.DataFrame({"patient": self.patient, "time": self.time})
        visits = frame.drop_duplicates()
        own = visits.groupby("patient")["time"]
        visits = visits.assign(next=own.shift(-1), before=own.cumcount(), left=own.cumcount(ascending=False))
        following, before, left = frame.merge(visits, how="left")[["next", "before", "left"]].to_numpy().T
        self.is_first, self.is_last, end = before == 0, left == 0, outcome.time[self.patient]
        self.had_event = outcome.status[self.patient] != CENSORED
        following = np.where(self.is_last, end, following)
        self.future = {
            "the time that is left of follow-up": end - self.time,
            "the time of the next visit": following,
            "the time until the next visit": following - self.time,
            "the number of visits that are left": left,
            "the number of the patient's visits": before + left,
        }

    def reasons(self, columns: dict[str, Values]) -> dict[str, str]:
        """The columns to set aside, each with why."""
        numbers = {name: as_floats(values)[self.rows] for name, values in columns.items()}
        found = {name: why for name, values in numbers.items() if (why := self._why(name, values))}
        return (self._next_values(pd.DataFrame(numbers)) if numbers else {}) | found

    def _why(self, name: str, values: np.ndarray) -> str:
        known = ~np.isnan(values)
        if named_as_outcome(name) or named_for_death(name) or named_for_censoring(name):
            return "its name suggests an outcome"
        for what, future in self.future.items() if known.sum() >= _ENOUGH else ():
            pair = np.array([values, future])[:, known]
            # In whatever unit. With two periods at most, a treatment that starts is the count of rows left.
            if len(np.unique(pair[1])) > 2 and np.ptp(pair[0]) and abs(np.corrcoef(pair)[0, 1]) > 0.9995:
                return f"it is {what}"
        # A row is marked by anything but the commonest cell, be that empty, or by one of a few values.
        codes, levels = pd.factorize(values, use_na_sentinel=False)
        marks = [codes != np.bincount(codes).argmax()]
        marks += [values == level for level in levels] if len(levels) <= _ENOUGH else []
        if any(map(self._marks_last_visits, marks)):
            return "it marks only last visits, as an outcome would"
        return "its name suggests a later visit" if _LATER.search(words(name)) else ""

    def _marks_last_visits(self, marked: np.ndarray) -> bool:
        """A treatment that starts once is on last rows too, if nothing else makes a new row. So the mark must
        tell how follow-up ended, or else be on more last rows than chance would have it."""
        if marked.sum() < 2 * FEW or self.is_last[marked].mean() <= _NEARLY_ALL or self.is_last.mean() >= 0.7:
            return False
        for ended in self.had_event, ~self.had_event:
            if ended[marked].mean() > _NEARLY_ALL and marked.sum() * np.log(ended.mean()) < _CHANCE:
                return True
        if self.are_periods and marked[self.is_last].mean() <= _NEARLY_ALL:
            return False
        expected = pd.Series(self.is_last).groupby(self.is_first).transform("mean").to_numpy()
        return bool(np.log(expected[marked & self.is_last]).sum() < _CHANCE)

    def _next_values(self, rows: pd.DataFrame) -> dict[str, str]:
        """Columns that hold another's value at the next visit. They are empty at last visits, whereas one
        that holds the value of the visit before is empty at first visits."""
        visits = rows.groupby([self.patient, self.time]).first()
        own, found = visits.groupby(level=0), {}
        at_first, at_last = (each.notna().mean() for each in (own.head(1), own.tail(1)))
        following = own.shift(-1).loc[:, at_first > 0.5]
        for name in visits.columns[at_last < 1 - _NEARLY_ALL]:
            changed = (following.notna() & (following != visits[following.columns]))[visits[name].notna()]
            same = (following.eq(visits[name], axis=0)[visits[name].notna()] & changed).sum()
            for other in same.index[(same >= _ENOUGH) & (same > _NEARLY_ALL * changed.sum())]:
                found[name] = f"it is the next visit's {other}"
        return found

    def instead_of_first(self, at_start: pd.Series, values: pd.Series) -> str:
        """What the patients' file holds in place of first values, if that is made of later visits.

        It may have been rounded. So it need only be close to that, and far closer than to the first visit.
        """
        if not (at_start.dtype.kind == values.dtype.kind == "f"):
            codes = pd.factorize(pd.concat([at_start, values]).astype("string").str.casefold())[0]
            at_start, values = map(pd.Series, np.split(np.where(codes < 0, np.nan, codes), [len(at_start)]))
        seen = pd.DataFrame({"value": values.to_numpy()[self.rows], "time": self.time}, self.patient).dropna()
        seen = seen[seen.index.duplicated(keep=False) & seen.index.isin(seen.index[seen["time"] > 0])]
        first = seen.sort_values("time", key=abs, kind="stable")["value"].groupby(level=0).first()
        given, is_graded = at_start.reset_index(drop=True).reindex(first.index), seen["value"].nunique() < 6
        if (given.notna() & (given != first)).sum() < _ENOUGH:
            return ""
        close = min((given - first).abs().mean() / 3, seen["value"].std() / 5)
        for how in ["last"] if is_graded else _SUMMARIES:
            if (given - seen["value"].groupby(level=0).agg(how)).abs().mean() < close:
                return _SUMMARIES[how]
        return ""
