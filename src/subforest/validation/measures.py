"""Every measure, each in one record. docs/validation.md defines them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from subforest.stats.censoring import Censoring
from subforest.stats.censoring_choice import CensoringModel
from subforest.stats.concordance import concordance, doubly_robust_concordance, weighted_concordance
from subforest.stats.estimate import Estimate
from subforest.stats.followup import FollowUp
from subforest.stats.scores import auc, brier_score, ipa
from subforest.stats.sorted_risks import Ranking
from subforest.validation import calibration
from subforest.validation.intervals import LOG, RISK_SCALES
from subforest.validation.net_benefit import net_benefit, treat_all
from subforest.validation.royston_d import explained_limits, explained_variation, royston_d
from subforest.validation.sample import APPROACHES, OutcomesAtHorizon


@dataclass(frozen=True)
class Case:
    """What a measure's formula is given: one model's risks, and the outcomes as one approach sees them."""

    outcomes: OutcomesAtHorizon
    ranking: Ranking
    order: Ranking  # of the risks as aligned across folds, for measures of rank; otherwise as `ranking`
    paired: bool  # whether models are compared, which needs influence values
    curve_error: Callable[[str], Estimate]  # all models and approaches share one bootstrap

    @property
    def follow(self) -> FollowUp:
        return self.outcomes.follow

    @property
    def censoring(self) -> CensoringModel:
        return self.outcomes.censoring

    @property
    def is_constant(self) -> bool:
        """Whether everyone has the same risk, but for the differences between folds."""
        return len(self.order.values) == 1

    @cached_property
    def d(self) -> Estimate:
        return royston_d(self.outcomes, self.order)

    def concordance(self, weighted: bool = False, censoring_complete: bool = False) -> Estimate:
        """The classical forms all lean on censoring that is alike. Where it is not, there is one form."""
        if not isinstance(censoring := self.censoring, Censoring):
            return self._doubly_robust_concordance
        if weighted:
            return weighted_concordance(censoring, self.order)
        return concordance(self.follow, self.order, censoring_complete)

    @cached_property
    def _doubly_robust_concordance(self) -> Estimate:
        return doubly_robust_concordance(self.censoring, self.order)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Measure:
    name: str
    label: str
    formula: Callable[..., Estimate]  # of a Case, and a threshold if it is `by_threshold`
    meaning: str = ""  # for the glossary; empty if the measure before it explains both
    within: tuple[float, float] = (0.0, 1.0)
    decimals: int | None = 3  # None for a percentage
    approaches: tuple[str, ...] = APPROACHES
    by_threshold: bool = False
    needs_admin_time: bool = False
    uses_risks: bool = True
    uses_outcomes: bool = True
    by_rank: bool = False  # whether it compares patients in pairs
    # If the measure is the observed risk over some `divisor`, its interval has these scales, by approach.
    scales: dict[str, int] | None = None
    divisor: Callable[[Case], float] = lambda case: 1.0
    # Another measure, and the function that turns its estimate and limits into this one's.
    transforms: tuple[str, Callable[[np.ndarray], np.ndarray]] | None = None


_ANY, _POSITIVE, _BELOW_1 = (-np.inf, np.inf), (0.0, np.inf), (-np.inf, 1.0)

_RECORDS = [
    Measure(
        "mean_predicted",
        "Average predicted risk",
        lambda case: calibration.mean_predicted(case.outcomes, case.ranking),
        decimals=None,
        uses_outcomes=False,
    ),
    Measure(
        "observed",
        "Observed risk",
        lambda case: case.outcomes.observed,
        "The share of patients who have the event by the horizon, allowing for censoring.",
        decimals=None,
        uses_risks=False,
        scales=RISK_SCALES,
    ),
    Measure(
        "oe",
        "Observed / expected (O/E)",
        lambda case: calibration.observed_over_expected(case.outcomes, case.ranking, case.paired),
        "Observed over average predicted risk. 1 is ideal; below 1, the model predicts too much risk.",
        _POSITIVE,
        decimals=2,
        scales=dict.fromkeys(APPROACHES, LOG),
        divisor=lambda case: case.ranking.mean,
    ),
    Measure(
        "calibration_intercept",
        "Calibration intercept",
        lambda case: calibration.intercept(case.outcomes, case.ranking),
        "Ideally 0. Below 0, the model predicts too much risk.",
        _ANY,
        decimals=2,
    ),
    Measure(
        "calibration_slope",
        "Calibration slope",
        lambda case: calibration.slope(case.outcomes, case.order if case.is_constant else case.ranking),
        "Ideally 1. Below 1, the risks are too extreme.",
        _ANY,
        decimals=2,
    ),
    Measure(
        "ici",
        "Mean calibration error (ICI)",
        lambda case: case.curve_error("ici"),
        "With E50, E90 and Emax, the distance between a predicted risk and the observed risk of its nearest "
        "neighbours. Chance alone keeps them above 0, more so in small groups. The highest risks have only "
        "lower neighbours, which often decides Emax.",
        _POSITIVE,
    ),
    Measure("e50", "Median error (E50)", lambda case: case.curve_error("e50"), within=_POSITIVE),
    Measure("e90", "90th percentile of error (E90)", lambda case: case.curve_error("e90"), within=_POSITIVE),
    Measure("emax", "Largest error (Emax)", lambda case: case.curve_error("emax"), within=_POSITIVE),
    Measure("c_harrell", "C-index", Case.concordance, approaches=("ignoring",), by_rank=True),
    Measure(
        "c_wolbers",
        "C-index",
        Case.concordance,
        "How often, of two patients, the one who has the event first had the higher risk: 0.5 is chance. "
        "Harrell's form ignores competing events; in Wolbers' form those patients stay event-free. Heavy "
        "censoring makes both too high, as it leaves mostly the early pairs.",
        approaches=("accounting",),
        by_rank=True,
    ),
    Measure(
        "c_wolbers_admin",
        "C-index, censoring complete",
        lambda case: case.concordance(censoring_complete=True),
        "Patients with a competing event count until their follow-up would have closed.",
        approaches=("accounting",),
        needs_admin_time=True,
        by_rank=True,
    ),
    Measure(
        "c_ipcw",
        "C-index, IPCW",
        lambda case: case.concordance(weighted=True),
        "The C-index with pairs weighted for censoring, which removes that bias.",
        by_rank=True,
    ),
    Measure(
        "auc",
        "AUC",
        lambda case: auc(case.censoring, case.order),
        "How often a patient with the event by the horizon had a higher risk than one without.",
        by_rank=True,
    ),
    Measure(
        "brier",
        "Brier score",
        lambda case: brier_score(case.censoring, case.ranking.risk),
        "The mean squared error of the risks.",
    ),
    Measure(
        "ipa",
        "Scaled Brier score (IPA)",
        lambda case: ipa(case.censoring, case.ranking.risk),
        "The share of the Brier score that is removed, compared with giving everyone the same risk.",
        _BELOW_1,
        decimals=None,
    ),
    Measure(
        "royston_d",
        "D statistic",
        lambda case: case.d,
        "The log hazard ratio between the halves with higher and lower risks: by Cox when ignoring competing "
        "events, and by Fine-Gray when accounting for them. Under heavy censoring it describes mostly the "
        "early events, and so tends to be too high.",
        _ANY,
        decimals=2,
    ),
    Measure(
        "r2_d",
        "Explained variation (R²D)",
        lambda case: explained_variation(case.d),
        "The share of the variation that D explains.",
        decimals=None,
        transforms=("royston_d", explained_limits),
    ),
    Measure(
        "treat_all",
        "Net benefit of treating all",
        lambda case, threshold: treat_all(case.outcomes.observed, threshold),
        "What a model must beat to be of use at that threshold, as well as the 0 of treating nobody.",
        _BELOW_1,
        by_threshold=True,
        uses_risks=False,
    ),
    Measure(
        "net_benefit",
        "Net benefit",
        lambda case, threshold: net_benefit(case.censoring, case.ranking.risk, threshold),
        "True positives per patient, less false positives weighted by the odds of the threshold.",
        _BELOW_1,
        by_threshold=True,
    ),
]
MEASURES = {measure.name: measure for measure in _RECORDS}  # in the order of the tables


def look_up(name: str) -> tuple[Measure, str]:
    """The record and the label for a name in a table, which may end in a threshold: net_benefit_0.1."""
    if name in MEASURES:
        return MEASURES[name], MEASURES[name].label
    kind, _, threshold = name.rpartition("_")
    return MEASURES[kind], f"{MEASURES[kind].label} at {100 * float(threshold):.8g}%"
