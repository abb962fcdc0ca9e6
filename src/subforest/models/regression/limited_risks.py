"""Risks that a regression or its equation can work out, but that the data or the model do not support."""

from typing import Any

import numpy as np

from subforest.core.inputs import refuse_rows
from subforest.core.notes import note
from subforest.core.phrases import counted, quoted
from subforest.models.base.conditional import Span, is_early
from subforest.models.base.risk_model import RiskModel
from subforest.models.covariates.flags import add_flag


class LimitedRisks(RiskModel):
    def _followed(self, x: np.ndarray) -> np.ndarray | None:
        """In a model with strata, the times (subjects, 2) between which each subject's was followed."""
        return None

    def _uncovered(self, x: np.ndarray, asked: np.ndarray | Span) -> np.ndarray:
        """Marks the risks (subjects, times) that reach outside the follow-up of the subject's stratum."""
        start, stop = asked if isinstance(asked, Span) else (0.0, asked[None])
        if (followed := self._followed(x)) is None:
            return np.zeros((len(x), stop.shape[1]), bool)
        first, last = followed.T
        early = is_early(np.maximum(start, self.first_time_), first, last)
        return early[:, None] | (stop > last[:, None])

    def predict_flagged(
        self, X: Any, times: Any = None, *, given: Any = None, window: Any = None
    ) -> tuple[np.ndarray, dict[int, str]]:
        risks, flags = super().predict_flagged(X, times, given=given, window=window)
        asked = (
            self._times(times)
            if given is None and window is None
            else Span.of(len(risks), times, given, window)
        )
        if getattr(self, "form", "") == "fine-gray" and isinstance(asked, Span):
            self._flag_late_starts(self.schema_.encode(X), asked, risks, flags)
        if self._followed(np.empty((0, len(self.schema_.names)))) is None:
            return risks, flags
        rows = self._uncovered(self.schema_.encode(X), asked).any(axis=1) & ~np.isnan(risks[:, 0, 0])
        if rows.any():
            add_flag(
                flags, rows, "the risk is too low, as this stratum was not followed for all of that time"
            )
            whose = (
                f"The strata of {counted(rows.sum(), 'subject')} were not followed for all of the time asked"
            )
            note("stratum-not-followed", f"{whose}, so their risks are too low.", "caution")
        return risks, flags

    def _flag_late_starts(self, x: np.ndarray, span: Span, risks: np.ndarray, flags: dict[int, str]) -> None:
        """Fine-Gray divides by 1 less the sum of its separate risks, which magnifies each one's misfit."""
        rows = ~np.isnan(risks[:, 0, 0]) & (span.start > self.first_time_)
        if rows.any():
            before = Span(np.array([self.first_time_]), span.take(rows).start[:, None])
            rows[rows] = self._risks_given(x[rows], before)[:, 0].sum(axis=1) > 0.5
        if rows.any():
            add_flag(
                flags, rows, "Fine-Gray is unreliable from a time by which most such patients had an event"
            )
            text = (
                f"For {counted(rows.sum(), 'subject')}, Fine-Gray's risks from so late a time may be far off."
            )
            note(
                "late-fine-gray", f"{text} The ensemble and cause-specific Cox are made for them.", "caution"
            )

    def _risks_for(self, x: np.ndarray, asked: np.ndarray | Span) -> np.ndarray:
        risks = super()._risks_for(x, asked)
        if getattr(self, "form", "") == "fine-gray" and isinstance(asked, Span):
            impossible = (risks[..., 0] == 1).any(axis=1) & (asked.start > self.first_time_)
            refuse_rows(
                impossible, "Fine-Gray's separate risks leave too small a chance of being free of events"
            )
        return risks


def check_strata(name: str, codes: np.ndarray, known: list[int]) -> None:
    """Refuse the subjects whose stratum, by its code or -1, is none of those that have a baseline."""
    start = f"Each {quoted(name)} has a baseline of its own, but"
    refuse_rows(codes < 0, f"{start} it is missing, or is one that the model does not know")
    refuse_rows(~np.isin(codes, known), f"{start} too few patients had this one for a file to hold it")
