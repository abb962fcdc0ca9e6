"""Columns of visits that were filled in with hindsight, and so would tell a model what came next."""

import numpy as np
import pandas as pd

from subforest.cohort.column_names import named_as_outcome, named_for_censoring, named_for_death
from subforest.cohort.incomplete_rows import FEW
from subforest.cohort.screening_sample import Values, as_floats
from subforest.core.outcome import Outcome

_ROWS = 50_000  # that are looked at


class Hindsight:
    def __init__(self, patient: np.ndarray, time: np.ndarray, outcome: Outcome) -> None:
        """Each visit's patient is a position in the outcome."""
        order = np.lexsort([time, patient])
        self.rows = order[patient[order] <= patient[order[:_ROWS][-1]]]
        self.patient, time = patient[self.rows], time[self.rows]
        frame = pd.DataFrame({"patient": self.patient, "time": time})
        visits = frame.drop_duplicates()
        following = visits.assign(next=visits.groupby("patient")["time"].shift(-1))
        following = frame.merge(following, how="left")["next"].to_numpy()
        self.is_last, end = np.isnan(following), outcome.time[self.patient]
        following = np.where(self.is_last, end, following)
        self.future = {
            "the time that is left of follow-up": end - time,
            "the time of the next visit": following,
            "the time until the next visit": following - time,
        }

    def why(self, name: str, values: Values) -> str:
        """The reason to set this column aside, if there is one."""
        own = as_floats(values)[self.rows]
        known = ~np.isnan(own)
        if named_as_outcome(name) or named_for_death(name) or named_for_censoring(name):
            return "its name suggests an outcome"
        for what, future in self.future.items() if known.sum() >= 20 else ():
            pair = np.array([own, future])[:, known]
            if np.ptp(pair, axis=1).all() and abs(np.corrcoef(pair)[0, 1]) > 0.9995:  # in whatever unit
                return f"it is {what}"
        # Anything but the commonest value, or but an empty cell, marks a row.
        codes = pd.factorize(own, use_na_sentinel=False)[0]
        marked = codes != np.bincount(codes).argmax()
        if marked.sum() >= 2 * FEW and self.is_last[marked].mean() > 0.97 and self.is_last.mean() < 0.7:
            return "it marks only last visits, as an outcome would"
        return ""

    def are_last_values(self, at_start: np.ndarray, values: np.ndarray) -> bool:
        """Whether what the patients' file gives as first values are those of their last visits."""
        by_patient = pd.Series(values[self.rows]).groupby(self.patient)
        first, last = by_patient.first(), by_patient.last()
        changed = last.index[(first != last) & last.notna()]
        return len(changed) >= 20 and np.mean(at_start[changed] == last[changed]) > 0.9
