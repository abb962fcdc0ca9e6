"""The unit of validation: one subgroup of one complete data set, at one horizon."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from subforest.core.outcome import EVENT, Outcome
from subforest.stats.censoring import Censoring
from subforest.stats.estimate import Estimate
from subforest.stats.followup import FollowUp
from subforest.stats.observed_risk import observed_risk, pseudo_values
from subforest.stats.sorted_risks import Ranking

APPROACHES = ("ignoring", "accounting")


@dataclass(frozen=True)
class OutcomesAtHorizon:
    """The outcomes as one approach sees them, with what the measures of all models share."""

    approach: str
    follow: FollowUp
    censoring: Censoring

    @cached_property
    def observed(self) -> Estimate:
        return observed_risk(self.follow)

    @cached_property
    def pseudo(self) -> np.ndarray:
        return pseudo_values(self.follow)


@dataclass(frozen=True)
class Sample:
    """`risks` holds each model's predictions for this horizon. Cross-validated ones also come `aligned`."""

    horizon: float
    outcome: Outcome
    risks: dict[str, np.ndarray]
    aligned: dict[str, np.ndarray] | None = None
    approaches: tuple[str, ...] = APPROACHES

    @property
    def problem(self) -> str:
        """The reason why nothing can be measured here. It is empty if there is none."""
        if not len(self.outcome):
            return "nobody is in this subgroup"
        if (end := self.outcome.time.max()) < self.horizon:
            return f"follow-up in this subgroup ends at {end:.6g}, before the horizon"
        return ""

    @cached_property
    def events(self) -> int:
        return int(np.count_nonzero((self.outcome.status == EVENT) & (self.outcome.time <= self.horizon)))

    @cached_property
    def outcomes(self) -> dict[str, OutcomesAtHorizon]:
        follow = FollowUp.at(self.outcome, self.horizon)
        seen = {name: follow.ignoring() if name == "ignoring" else follow for name in self.approaches}
        return {name: OutcomesAtHorizon(name, own, Censoring(own)) for name, own in seen.items()}

    @cached_property
    def rankings(self) -> dict[str, Ranking]:
        return {model: Ranking(risk) for model, risk in self.risks.items()}

    @cached_property
    def orders(self) -> dict[str, Ranking]:
        """The rankings for measures that only order or group patients. See `fold_alignment.py`."""
        if self.aligned is None:
            return self.rankings
        return {model: Ranking(risk) for model, risk in self.aligned.items()}
