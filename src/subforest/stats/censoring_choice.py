"""Chooses how the measures deal with censoring: by the classical weights, or by the doubly robust outcome."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from subforest.core.errors import InputError
from subforest.core.inputs import as_pandas
from subforest.stats.censoring import Censoring
from subforest.stats.censoring_groups import CensoringGroups, censoring_groups
from subforest.stats.doubly_robust import DoublyRobust
from subforest.stats.estimate import cloglog
from subforest.stats.followup import FollowUp
from subforest.stats.working_model import WorkingTerms

RISK, ENTRY = "the predicted risk", "the time of entry"  # among the names of what censoring depends on
_ALL_LINEAR = 20  # up to so many covariates, all are in the working model, and not only those of censoring
_MOST_RISKS = 4  # models whose risks are used
_MOST_LEVELS = 200  # of a text that is taken for a category; more, and it is an identifier or free text

CensoringModel = Censoring | DoublyRobust


@dataclass(frozen=True)
class Covariates:
    """What was known of the patients on entry, and censoring may depend on."""

    x: np.ndarray  # (subjects, columns): numbers, or the codes of categories, with NaN for what is missing
    unordered: np.ndarray  # marks the categories
    names: list[str]

    @classmethod
    def of(cls, X: Any, size: int) -> Self:
        """From the user's table, column or array of `size` rows, or None."""
        frame = pd.DataFrame(index=range(size)) if X is None else pd.DataFrame(as_pandas(X))
        if len(frame) != size:
            raise InputError(f"covariates needs a row for each of the {size:,} subjects, not {len(frame):,}.")
        x, unordered = np.empty(frame.shape, order="F"), np.zeros(frame.shape[1], bool)
        for j, (_, column) in enumerate(frame.infer_objects().items()):
            if column.dtype.kind in "mM":
                column = (column - column.min()).dt.total_seconds()
            if column.dtype.kind in "biuf":
                x[:, j] = column.to_numpy(np.float64, na_value=np.nan)
            else:
                codes, levels = pd.factorize(column, sort=True)
                x[:, j] = np.where((codes < 0) | (len(levels) > _MOST_LEVELS), np.nan, codes)
                unordered[j] = True
        x[np.isinf(x)] = np.nan
        return cls(x, unordered, [f"'{name}'" for name in frame])

    def take(self, rows: Any) -> Self:
        return type(self)(self.x[rows], self.unordered, self.names)

    def after(self, name: str, columns: list[np.ndarray]) -> Self:
        """With these columns of numbers, which share a name, put first."""
        unordered = np.append(np.zeros(len(columns), bool), self.unordered)
        return type(self)(np.vstack([*columns, self.x.T]).T, unordered, [name] * len(columns) + self.names)


def depends_on(follow: FollowUp, risks: list[np.ndarray], covariates: Covariates) -> list[str]:
    """The names of what censoring before the horizon is found to depend on."""
    known, groups = _groups(follow, risks, covariates)
    return list(dict.fromkeys(known.names[column] for column in groups.columns))


def censoring_model(
    follow: FollowUp, risks: list[np.ndarray], covariates: Covariates, choice: str = "auto"
) -> CensoringModel:
    """The model for a `CensoringChoice`. `risks` are predictions for this horizon, if there are any.

    Under delayed entry, patients need different lengths of follow-up to reach the horizon, and many cannot.
    No weights make up for that, so the outcome is then doubly robust whatever the choice.
    """
    if choice == "independent":
        if follow.outcome.entry is None:
            return Censoring(follow)
        covariates = Covariates.of(None, len(follow.row))
    known, groups = _groups(follow, risks, covariates)
    if choice == "auto" and not groups.columns and follow.outcome.entry is None:
        return Censoring(follow)
    # The first risk gets a spline, and so does whatever censoring depends on.
    columns = np.arange(len(known.names))
    curved = np.isin(columns, [0, *groups.columns])
    used = curved | (columns < len(columns) - len(covariates.names)) | (len(covariates.names) <= _ALL_LINEAR)
    terms = WorkingTerms.of(known.x[:, used], known.unordered[used], curved[used], follow.outcome.weights)
    return DoublyRobust(follow, groups.group, terms)


def _groups(
    follow: FollowUp, risks: list[np.ndarray], covariates: Covariates
) -> tuple[Covariates, CensoringGroups]:
    """All that is known of the patients, and the groups that it puts them in."""
    # On this scale, a risk under proportional hazards is the log hazard ratio plus a constant.
    scores = [cloglog(risk, 1e-9) for risk in risks if np.ptp(risk) > 0][:_MOST_RISKS]
    if (entry := follow.outcome.entry) is not None:
        # That constant depends on how much of the hazard is still to come at the patient's entry.
        jumps = follow.events[:, 0] / np.maximum(follow.at_risk, follow.at_risk.max() / 20)
        to_come = np.log(1.001 * jumps.sum() + 1e-9 - np.append(0, np.cumsum(jumps))[follow.first_row])
        scores, covariates = [score - to_come for score in scores], covariates.after(ENTRY, [entry, to_come])
    known = covariates.after(RISK, scores)
    return known, censoring_groups(follow.until_known(), known.x, np.inf, leading=len(scores))
