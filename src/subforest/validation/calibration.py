"""Calibration in the large, by risk group, and as an intercept and a slope."""

from collections.abc import Iterator

import numpy as np

from subforest.core.cohort_design import first_rows
from subforest.core.disclosure import MIN_PATIENTS, merged_ends
from subforest.core.outcome import Outcome
from subforest.stats import newton
from subforest.stats.estimate import Estimate, cloglog, from_influence, from_terms, undefined
from subforest.stats.scores import no_cases_or_controls
from subforest.stats.sorted_risks import Ranking
from subforest.validation.sample import OutcomesAtHorizon

SAME_RISK = "everyone has the same predicted risk"


def mean_predicted(outcomes: OutcomesAtHorizon, ranking: Ranking) -> Estimate:
    return from_terms(ranking.mean, ranking.risk, outcomes.follow.outcome)


def observed_over_expected(outcomes: OutcomesAtHorizon, ranking: Ranking, paired: bool = False) -> Estimate:
    """O/E. Its classical standard error takes E as fixed (Debray et al., BMJ 2017;356:i6460).

    A `paired` comparison also needs influence values, and those let E vary, since two models' O/E differ in
    nothing else. So does the error where much of O's chance is shared by E: under weights, in clusters of
    several patients, and with the doubly robust outcome.
    """
    expected, outcome = ranking.mean, outcomes.follow.outcome
    if not expected:
        return undefined("every predicted risk is 0")
    value, classical = outcomes.observed.value / expected, outcomes.observed.se / expected
    varies = bool(
        outcomes.doubly_robust or outcome.weight is not None or outcome.n_clusters < outcome.n_patients
    )
    if not (paired or varies):
        return Estimate(value, classical)
    terms = outcomes.pseudo - value * ranking.risk + outcomes.censoring.correction(np.ones(len(outcome)))
    found = from_terms(value, terms / expected, outcome)
    return found if varies else found._replace(se=classical)


def risk_groups(
    outcome: Outcome, ranking: Ranking, groups: int, merge_small: bool = False
) -> Iterator[tuple[int, np.ndarray]]:
    """The number and the members of each group between quantiles of risk. Equal risks share a group."""
    breaks = ranking.quantiles(np.linspace(0, 1, groups + 1))[1:]
    people = np.bincount(ranking.rank, first_rows(outcome))
    # A lowest risk that fills whole quantiles does not get a group to itself, as with R's cut().
    empty = min(int(np.count_nonzero(breaks == ranking.values[0])), groups - 1)
    of_values = np.maximum(np.searchsorted(breaks, ranking.values), empty).astype(np.int16)
    if groups > 1 and of_values[0] == of_values[-1] and people[1:].sum() >= MIN_PATIENTS:
        of_values[:1] = 0  # unless there would be no other group, as with one yes-or-no covariate
    if merge_small:
        of_values[:] = np.searchsorted(merged_ends(np.bincount(of_values, people)[:, None]), of_values)
    number = of_values[ranking.rank]
    members = np.split(np.argsort(number, kind="stable"), np.cumsum(np.bincount(number))[:-1])
    for group, subjects in enumerate(members, start=1):
        if len(subjects):
            yield group, subjects


def intercept(outcomes: OutcomesAtHorizon, ranking: Ranking) -> Estimate:
    """The a in the least-squares fit of the pseudo-values to 1 - exp(-exp(a + cloglog(risk)))."""
    if reason := no_cases_or_controls(outcomes.follow):
        return undefined(reason)
    return _last_coefficient(outcomes, ranking, np.ones((1, len(ranking.values))))


def slope(outcomes: OutcomesAtHorizon, ranking: Ranking) -> Estimate:
    """The b in the least-squares fit of the pseudo-values to 1 - exp(-exp(a + b cloglog(risk)))."""
    x = cloglog(ranking.values)
    if reason := no_cases_or_controls(outcomes.follow) or (SAME_RISK if x[0] == x[-1] else ""):
        return undefined(reason)
    design = np.stack([np.ones(len(x)), x - np.average(x, weights=ranking.sizes)])
    change = _last_coefficient(outcomes, ranking, design)
    return change._replace(value=1 + change.value)


def _last_coefficient(outcomes: OutcomesAtHorizon, ranking: Ranking, design: np.ndarray) -> Estimate:
    """Fit eta = cloglog(risk) + coef @ design over the distinct risks, with a sandwich standard error."""
    offset, sizes = cloglog(ranking.values), ranking.sizes.astype(np.float64)
    target = ranking.sums(outcomes.pseudo) / sizes
    start = np.zeros(len(design))
    start[0] = cloglog(outcomes.observed.value) - cloglog(ranking.mean)
    spread = np.sqrt(design**2 @ sizes / sizes.sum())

    def hazards(coef: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(offset + np.dot(coef, design), 50.0))

    def step_from(coef: np.ndarray) -> np.ndarray | None:
        survival = np.exp(-(hazard := hazards(coef)))
        residual, derivative = target - 1 + survival, hazard * survival
        weighted = design * (sizes * derivative)
        bread = (weighted * derivative) @ design.T
        least, most = np.linalg.eigvalsh(bread / np.outer(spread, spread))[[0, -1]]
        if least < 1e-14 * max(most, 1):
            return coef * np.nan
        hessian = bread - (weighted * (residual * (1 - hazard))) @ design.T
        convex = np.linalg.eigvalsh(hessian / np.outer(spread, spread))[0] > 1e-6 * least
        # Where the sum of squares is not convex, the step is Gauss-Newton's.
        step = np.linalg.solve(hessian if convex else bread, weighted @ residual)
        length = np.abs(step * spread).max()
        return None if length < 1e-9 else step / max(1.0, length)

    coef = newton.maximise(lambda coef: -sizes @ (target + np.expm1(-hazards(coef))) ** 2, step_from, start)
    if coef is None:
        return undefined("the regression has no finite solution, as happens with very few events")
    survival = np.exp(-(hazard := hazards(coef)))
    gradient = design * (hazard * survival)
    weight = np.dot(np.linalg.inv((gradient * sizes) @ gradient.T)[-1], gradient)
    weight = weight[ranking.rank]
    influence = weight * (outcomes.pseudo - 1 + survival[ranking.rank]) + outcomes.censoring.correction(
        weight
    )
    return from_influence(coef[-1], influence, outcomes.follow.outcome)
