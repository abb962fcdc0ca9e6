"""The doubly robust outcome, which stands in for each patient's when censoring depends on the patient.

Let Q(u) be a patient's chance of the event by the horizon, given no event by u, and G(u) their chance of
still being followed then. The outcome is Q at entry, plus each later revision of Q divided by G at that time;
the last revision is to the event itself, if that is seen (Robins and Rotnitzky 1992; Rubin and van der Laan,
Int J Biostat 2007;3:4). If nobody is censored, it is the outcome itself. Its mean is right if Q or G is.

G is the Kaplan-Meier curve of the patient's group (`censoring_groups.py`), by time since entry, and stops
falling at FLOOR. Q comes from a `WorkingModel` of each cause. For a patient who could not have reached the
horizon, Q carries on from those who could; the standard errors therefore allow for its estimate.
"""

from typing import Any

import numpy as np

from subforest.core.disclosure import MIN_PATIENTS
from subforest.core.outcome import CENSORED
from subforest.stats.estimate import Estimate, from_influence, mean, ratio
from subforest.stats.followup import FollowUp
from subforest.stats.risk_table import RiskTable
from subforest.stats.working_model import WorkingModel, WorkingTerms

FLOOR = 0.2
UNREACHABLE = 0.05  # with a lower chance of being followed so long, a patient could not have reached a time
_INTERVALS, _PER_INTERVAL = 12, 20  # the most intervals, and the fewest patients who leave in one


class DoublyRobust:
    """The outcomes at one horizon. It answers the measures as `Censoring` does, and also has:

    by_interval: (intervals, subjects), the outcome if the horizon were the end of each interval.
    group: each subject's, for censoring.
    unreached: the share of the patients who could not have reached the horizon.
    carried: the share of the observed risk that falls in time which its patient could not have reached.
    """

    def __init__(self, follow: FollowUp, group: np.ndarray, terms: WorkingTerms) -> None:
        self.follow, self.group, outcome = follow, group, follow.outcome
        self._ends = ends = _interval_ends(follow)
        in_interval = np.searchsorted(ends, follow.row) == np.arange(len(ends))[:, None]
        events = np.array([in_interval & (outcome.status == cause) for cause in (1, 2)])
        # Each interval has a part in which the subject was seen, and then the rest: (2, causes, intervals, n)
        hazards, self._models = np.zeros((2, *events.shape)), dict[int, WorkingModel]()
        for cause in np.flatnonzero(follow.events.any(axis=0)).tolist():
            hazards[:, cause] = _exposures(follow, ends, cause)
            self._models[cause] = model = WorkingModel(
                terms, hazards[0, cause], events[cause], outcome.weights
            )
            hazards[:, cause] *= model.ratios
            del model.ratios
        *followed, at_horizon = _chances_of_follow_up(
            follow, group, np.append(_middles(follow, ends), follow.horizon)
        )
        self.unreached = float(mean(at_horizon < UNREACHABLE, outcome))
        self._integrate(hazards, events, followed)

    def _integrate(self, hazards: np.ndarray, events: np.ndarray, followed: list[np.ndarray]) -> None:
        """Go forward through the intervals for the outcome, and back for its derivatives by the log hazards.

        While a subject is seen, what they did counts 1 / G times, and the model fills in the remainder.
        """
        outcome, size = self.follow.outcome, events.shape[2]
        free, risks, carried = np.ones(size), np.zeros((2, size)), 0.0
        self.by_interval = np.empty(events.shape[1:], np.float32)
        self._means = np.zeros((len(followed) + 1, 2))
        modelled = np.empty((2, *events.shape[1:]), np.float32)
        for k, chance in enumerate(followed):
            weight, before = 1 / np.maximum(chance, FLOOR), risks[0].copy()
            for part, seen in enumerate((weight, 0.0)):
                modelled[part, k] = left = free - seen
                staying, per_hazard = _passing(hazards[part, :, k])
                happened = seen * events[:, k]
                risks += left * per_hazard * hazards[part, :, k] + happened
                free = left * staying + seen - happened.sum(axis=0)
            self.by_interval[k], self._means[k + 1] = risks[0], mean(risks.T, outcome)
            carried += mean((risks[0] - before) * (chance < UNREACHABLE), outcome)
        self.cases, self.controls = risks[0], 1 - risks[0]
        self.carried = float(np.clip(carried / max(self._means[-1, 0], 1e-12), 0, 1))

        to_come, self._slopes = np.zeros(size), np.zeros(events.shape, np.float32)
        for k, part in reversed(list(np.ndindex(len(followed), 2))):
            own = hazards[part, :, k]
            staying, per_hazard = _passing(own)
            by_any = ratio(own[0], own.sum(axis=0)) * (staying - per_hazard) - staying * to_come
            self._slopes[:, k] += modelled[part, k] * own * [by_any + per_hazard, by_any]
            to_come = own[0] * per_hazard + staying * to_come

    def terms(self, if_case: Any, if_control: Any) -> np.ndarray:
        factors = np.broadcast_to(if_case - if_control, self.cases.shape)
        return if_control + factors * self.cases + self.correction(factors)

    def observed(self, subjects: np.ndarray | None = None) -> Estimate:
        shares = np.zeros(len(self.cases))
        shares[slice(None) if subjects is None else subjects] = 1
        shares /= shares @ self.follow.outcome.weights
        value = (shares * self.cases) @ self.follow.outcome.weights
        return from_influence(
            np.clip(value, 0, 1), self.terms(shares * (1 - value), -shares * value), self.follow.outcome
        )

    def observed_above(self, level: np.ndarray, count: int) -> np.ndarray:
        weights = self.follow.outcome.weights
        cases, all_ = (
            np.bincount(level, each, count + 1)[:0:-1].cumsum()[::-1]
            for each in (weights * self.cases, weights)
        )
        return ratio(cases, all_).clip(0, 1)

    def pseudo(self, subjects: np.ndarray | None = None) -> np.ndarray:
        return self.cases if subjects is None else self.cases[subjects]

    def correction(self, factors: np.ndarray) -> Any:
        """Each subject's effect on the sum of `factors` x `pseudo`, by way of the working models."""
        factors = factors * self.follow.outcome.weights
        return sum(model.influence(self._slopes[cause], factors) for cause, model in self._models.items())

    def curves(self, times: np.ndarray) -> np.ndarray:
        """Both causes' risks (times, 2). Within an interval, each rises in step with its number of events."""
        so_far = np.cumsum(np.pad(self.follow.events, ((1, 0), (0, 0))), axis=0)
        at = so_far[np.searchsorted(self.follow.times, times, side="right")]
        edges = so_far[[0, *self._ends + 1]]
        return np.column_stack([np.interp(at[:, k], edges[:, k], self._means[:, k]) for k in (0, 1)]).clip(
            0, 1
        )


def _passing(hazards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The chance of no event under these hazards (causes, subjects), and of one per unit of its hazard."""
    total = hazards.sum(axis=0) + 1e-300
    ending = -np.expm1(-total)
    return 1 - ending, ending / total


def _interval_ends(follow: FollowUp) -> np.ndarray:
    """The last row of each interval. About as many leave in each, by an event or by censoring."""
    left = np.cumsum(follow.counts[:-1].sum(axis=1))
    count = min(int(np.count_nonzero(follow.row < len(left))) // _PER_INTERVAL, _INTERVALS)
    return np.union1d(
        np.searchsorted(left, left[-1:] * np.arange(1, count) / count if count else []), len(left)
    )


def _middles(follow: FollowUp, ends: np.ndarray) -> np.ndarray:
    """The time in each interval by which half of its events have happened."""
    so_far = np.cumsum(follow.all_events + 1e-9)
    return follow.times[np.searchsorted(so_far, (so_far[ends] + np.append(0, so_far[ends[:-1]])) / 2)]


def _exposures(follow: FollowUp, ends: np.ndarray, cause: int) -> tuple[np.ndarray, np.ndarray]:
    """The cohort's hazard (intervals, subjects) while each subject was seen, and after that.

    With the hazard as the clock, its shape within an interval and tied times need no model. An event counts
    as lying in the middle of its own time, and no risk set as smaller than MIN_PATIENTS.
    """
    outcome = follow.outcome
    jumps = follow.events[:, cause] / np.maximum(follow.at_risk, MIN_PATIENTS * outcome.weights.mean())
    clock = np.append(0.0, np.cumsum(jumps))
    entered = 0.0 if outcome.entry is None else clock[follow.first_row]
    left = clock[follow.row + 1] - jumps[follow.row] * (outcome.status != CENSORED) / 2
    opens, closes = clock[np.append(0, ends[:-1] + 1), None], clock[ends + 1, None]
    seen = np.minimum(left, closes) - np.maximum(entered, opens)
    return seen.clip(0), (closes - np.maximum(left, opens)).clip(0)


def _chances_of_follow_up(follow: FollowUp, group: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Each subject's G just before each of these times: (times, subjects)."""
    outcome, entry = follow.until_known().outcome, follow.outcome.entry
    chances = np.empty((len(times), len(group)))
    for number in range(group.max() + 1):
        rows = np.flatnonzero(group == number)
        table = RiskTable.of(outcome.take(rows))
        since_entry = times[:, None] - (0 if entry is None else entry[rows])
        chances[:, rows] = table.censoring_survival()[np.searchsorted(table.times, since_entry)]
    return chances
