"""The stacked data set of landmarking: a row for each patient and each landmark at which they are at risk."""

from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subforest.cohort.incomplete_rows import why_not_left_out
from subforest.core.disclosure import MIN_PATIENTS
from subforest.core.errors import InputError
from subforest.core.inputs import check_aligned
from subforest.core.limits import MAX_HORIZONS, MAX_ROWS, limit
from subforest.core.notes import note
from subforest.core.outcome import CENSORED, Outcome, to_ten_digits
from subforest.core.outcome_frames import as_outcome
from subforest.core.phrases import counted, quoted
from subforest.landmarking.visits import Visits, as_patients, measured_at_start
from subforest.models.base.predicting import check_lengths

MOST_ROWS = 300_000  # that the ensemble gets without thinning
_MOST_BETWEEN = 20  # landmarks that are added between the user's
_TRIED = 5000  # rows that show whether a column is the outcome


class Stack(NamedTuple):
    patient: np.ndarray  # each row's position in X
    landmark: np.ndarray
    outcome: Outcome  # its time counts from the landmark, and a patient's rows are a cluster

    @classmethod
    def of(cls, X: pd.DataFrame, outcome: Outcome, visits: Visits, landmarks: np.ndarray) -> "Stack":
        """A patient counts from their first visit on. Before that, being in the data may itself depend on
        living to have a visit."""
        seen = visits.first_times(len(X))
        seen[X[measured_at_start(X, outcome, visits)].notna().any(axis=1)] = 0
        since = np.maximum(outcome.entries, seen)[:, None]
        patient, column = np.nonzero((since <= landmarks) & (outcome.time[:, None] > landmarks))
        limit(len(patient), MAX_ROWS, "pairs of a patient and a landmark")
        rows = outcome.take(patient).entering_at(landmarks[column]).from_entry()
        if len(landmarks) > 1:
            rows = replace(rows, patient=patient, cluster=outcome.clusters[patient])
        return cls(patient, landmarks[column], rows)

    def take(self, rows: np.ndarray) -> "Stack":
        return Stack(self.patient[rows], self.landmark[rows], self.outcome.take(rows))

    def thinned(self, landmarks: np.ndarray) -> "Stack":
        """Of a large stack, every third landmark of each patient. Patients take turns, so all landmarks stay.

        Windows that are a third of their length apart repeat the same events, so little is lost.
        """
        if len(self.patient) <= MOST_ROWS:
            return self
        return self.take((self.patient + np.searchsorted(landmarks, self.landmark)) % 3 == 0)

    def within(self, window: float) -> Outcome:
        """The outcome, censored at the end of the window."""
        return _censored(self.outcome, window)

    def check(self, whole: Outcome, visits: Visits, landmarks: np.ndarray, window: float) -> None:
        """Refuse landmarks at which nothing can be learnt or measured, and say who had no visit."""
        unseen, never = np.zeros(len(whole), bool), np.isinf(visits.first_times(len(whole)))
        for landmark in landmarks:
            own = self.take(self.landmark == landmark)
            if len(own.patient) < MIN_PATIENTS:
                raise InputError(
                    f"Under {MIN_PATIENTS} patients had had a visit and were still at risk at the landmark "
                    f"{landmark:.10g}: choose another, in the unit of follow-up."
                )
            if own.outcome.time.max() < window:
                raise InputError(
                    f"Nobody was followed for the window of {window:.10g} from the landmark {landmark:.10g}: "
                    "choose an earlier landmark, or a shorter window."
                )
            at_risk = np.flatnonzero((whole.entries <= landmark) & (whole.time > landmark))
            absent = ~np.isin(at_risk, own.patient)
            unseen[at_risk[absent]] = True
            ahead = _censored(whole.take(at_risk), landmark + window)
            # Those who are never seen always fare worse than those seen later, so both groups must differ.
            without = absent & never[at_risk]
            if without.any() and all(why := [why_not_left_out(x, ahead, True) for x in (absent, without)]):
                raise InputError(
                    f"Leaving out {counted(without.sum(), 'patient')} with no visit could bias the risks at "
                    f"the landmark {landmark:.10g}, as within the window {why[1]}: add their visits, or if "
                    "the risks are only for patients who are seen, remove them from the cohort.",
                    code="incomplete",
                )
        reasons = {"at the landmarks before their first visit": ~never, "as they have no visit": never}
        for reason, who in reasons.items():
            if count := np.sum(unseen & who):
                text = f"Left out {reason}: {counted(count, 'patient')}."
                note("not-yet-seen", text, "caution" if unseen.mean() > 0.1 else "remark")


def _censored(outcome: Outcome, end: float) -> Outcome:
    status = np.where(outcome.time > end, CENSORED, outcome.status).astype(np.int8)
    return replace(outcome, time=np.minimum(outcome.time, end), status=status)


def with_nearby(landmarks: np.ndarray, window: float) -> np.ndarray:
    """The landmarks, and more of them between and around, up to a window away.

    They are a third of a window apart, or a twentieth of the landmarks' span if that is more.
    Events outside the user's own windows then count too, and the times between the landmarks are learnt.
    """
    step = max(window / 3, np.ptp(landmarks) / _MOST_BETWEEN)
    grid = to_ten_digits(np.arange(landmarks[0] - window, landmarks[-1] + window + step / 2, step).round(9))
    apart = np.abs(grid[:, None] - landmarks).min(axis=1) > step / 2
    return np.union1d(landmarks, grid[apart & (grid >= 0)])


def checked_times(landmarks: Any, window: Any) -> tuple[np.ndarray, float]:
    times = np.atleast_1d(to_ten_digits(() if landmarks is None else landmarks, "landmarks"))
    if times.ndim != 1 or not len(times) or not np.all(np.isfinite(times) & (times >= 0)):
        raise InputError("Give at least one landmark, each a time that is 0 or more.")
    limit(len(times), MAX_HORIZONS, "landmarks")
    if not isinstance(window, Real) or not 0 < float(window) < np.inf:
        raise InputError(f"The window must be one length of time above 0, not {window!r}.")
    return np.unique(times), float(to_ten_digits(float(window)))


def checked_inputs(X: Any, y: Any, visits: Any) -> tuple[pd.DataFrame, Outcome, Visits]:
    check_aligned({"X": X, "y": y})
    X, outcome = as_patients(X), as_outcome(y)
    check_lengths(X, outcome)
    if outcome.patient is not None:
        raise InputError("y must have one row for each patient. Their later values belong in visits.")
    own = Visits.of(X, visits)
    if not own.values.size:
        raise InputError("visits holds no measurement.")
    for name, table, patient in ("X", X, slice(None)), ("visits", own.values, own.patient):
        for column in table.select_dtypes("number"):
            if _is_outcome(table[column].to_numpy(float, na_value=np.nan), outcome, patient):
                raise InputError(f"Column {quoted(column)} of {name} is the outcome itself; leave it out.")
    return X, outcome, own


def _is_outcome(values: np.ndarray, outcome: Outcome, patient: Any) -> bool:
    """Whether these are the patients' follow-up in any unit, or their status under any codes."""
    known = np.flatnonzero(~np.isnan(values))[:_TRIED]
    values, time, status = values[known], outcome.time[patient][known], outcome.status[patient][known]
    if np.bincount(status, minlength=1).max() > len(status) - MIN_PATIENTS or not np.ptp(values) > 0:
        return False
    by_status = len(set(zip(values, status, strict=True))) == len(set(status))
    return by_status or np.allclose(values * time.sum(), time * values.sum(), rtol=1e-3)
