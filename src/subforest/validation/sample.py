"""The unit of validation: one subgroup of one complete data set, at one horizon."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from subforest.core.outcome import Outcome
from subforest.stats.censoring_choice import CensoringModel, Covariates, censoring_model
from subforest.stats.doubly_robust import DoublyRobust
from subforest.stats.estimate import Estimate
from subforest.stats.followup import FollowUp
from subforest.stats.sorted_risks import Ranking

APPROACHES = ("ignoring", "accounting")


@dataclass(frozen=True)
class OutcomesAtHorizon:
    """The outcomes as one approach sees them, with what the measures of all models share."""

    approach: str
    censoring: CensoringModel

    @property
    def follow(self) -> FollowUp:
        return self.censoring.follow

    @property
    def doubly_robust(self) -> DoublyRobust | None:
        """The doubly robust outcome, if that is what the measures use."""
        return self.censoring if isinstance(self.censoring, DoublyRobust) else None

    @cached_property
    def observed(self) -> Estimate:
        return self.censoring.observed()

    @cached_property
    def pseudo(self) -> np.ndarray:
        return self.censoring.pseudo()


@dataclass(frozen=True)
class Sample:
    """`risks` holds each model's predictions for this horizon. Cross-validated ones also come `aligned`.

    `censoring` gives the model of censoring for a `FollowUp`, which comes with a name to cache it under.
    Without it, censoring is taken to be independent.
    """

    horizon: float
    outcome: Outcome
    risks: dict[str, np.ndarray]
    aligned: dict[str, np.ndarray] | None = None
    approaches: tuple[str, ...] = APPROACHES
    censoring: Callable[[str, FollowUp], CensoringModel] | None = None

    @property
    def problem(self) -> str:
        """The reason why nothing can be measured here. It is empty if there is none."""
        if not len(self.outcome):
            return "nobody is in this subgroup"
        if (end := self.outcome.time.max()) < self.horizon:
            return f"follow-up in this subgroup ends at {end:.6g}, before the horizon"
        return ""

    @cached_property
    def follow(self) -> FollowUp:
        return FollowUp.at(self.outcome, self.horizon)

    @cached_property
    def events(self) -> int:
        """How many people had the event by the horizon."""
        return int(self.follow.heads.events[:, 0].sum())

    @cached_property
    def outcomes(self) -> dict[str, OutcomesAtHorizon]:
        seen = {
            name: self.follow.ignoring() if name == "ignoring" else self.follow for name in self.approaches
        }
        return {name: OutcomesAtHorizon(name, self.censoring_of(name, own)) for name, own in seen.items()}

    def censoring_of(self, name: str, follow: FollowUp) -> CensoringModel:
        if self.censoring:
            return self.censoring(name, follow)
        return censoring_model(follow, list(self.risks.values()), Covariates.of(None, 0), "independent")

    @cached_property
    def rankings(self) -> dict[str, Ranking]:
        return {model: Ranking(risk, self.follow.outcome.weight) for model, risk in self.risks.items()}

    @cached_property
    def orders(self) -> dict[str, Ranking]:
        """The rankings for measures that only order or group patients. See `fold_alignment.py`."""
        if self.aligned is None:
            return self.rankings
        return {model: Ranking(risk, self.follow.outcome.weight) for model, risk in self.aligned.items()}
