"""Every measure of one sample, for each model and approach, and the differences between models."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from subforest.core.progress import advance
from subforest.stats.estimate import Estimate, standard_error, undefined
from subforest.validation import intervals, neighbour_curve
from subforest.validation.measures import MEASURES, Case, Measure
from subforest.validation.sample import Sample

FEW_EVENTS = 10
FEW_AT_RISK = 10


@dataclass(frozen=True)
class Selection:
    """What to measure. `pairs` are (model, the model it is compared with)."""

    measures: tuple[Measure, ...]
    thresholds: tuple[float, ...]
    pairs: Sequence[tuple[str, str]]
    bandwidth: float | None
    replicates: int
    widening: dict[str, float] = field(default_factory=dict)  # by model, of the errors of measures of rank

    def names(self, approach: str) -> list[tuple[Measure, str, tuple[float, ...]]]:
        """Each measure under an approach, with its name in the tables and its formula's further arguments."""
        plain: list[tuple[str, tuple[float, ...]]] = [("", ())]
        by_threshold: list[tuple[str, tuple[float, ...]]] = [(f"_{t:.10g}", (t,)) for t in self.thresholds]
        return [
            (measure, measure.name + suffix, arguments)
            for measure in self.measures
            for suffix, arguments in (by_threshold if measure.by_threshold else plain)
            if approach in measure.approaches
        ]


def measure_sample(
    sample: Sample, wanted: Selection, rng: np.random.Generator
) -> tuple[list[dict], list[dict]]:
    """Rows for `intervals.with_intervals`: the measures, and the paired differences.

    One measure is taken at a time, so that few vectors of influence values are held at once.
    """
    rows, differences, events, problem = [], [], sample.events, sample.problem
    few = f"only {events} had the event: the interval is unreliable" if 0 < events < FEW_EVENTS else ""
    count = len(sample.risks) * sum(len(wanted.names(approach)) for approach in sample.approaches)
    progress_each = (1 - neighbour_curve.bootstrap_share(wanted.replicates)) / max(count, 1)
    curve_errors = cache(partial(_curve_errors, sample, wanted, rng))

    def case(approach: str, model: str) -> Case:
        given = (sample.outcomes[approach], sample.rankings[model], sample.orders[model], bool(wanted.pairs))
        return Case(*given, lambda name: curve_errors()[approach, name][model])

    for approach in sample.approaches:
        cases = {model: case(approach, model) for model in sample.risks if not problem}
        for measure, name, arguments in wanted.names(approach):
            keys, found = {"approach": approach, "measure": name}, {}
            scale = measure.scales[approach] if measure.scales else intervals.PLAIN
            for model in sample.risks:
                estimate = undefined(problem) if problem else measure.formula(cases[model], *arguments)
                caution = estimate.note or (few if measure.uses_outcomes else "")
                se = estimate.se * (wanted.widening.get(model, 1) if measure.by_rank else 1)
                row = intervals.row(estimate._replace(se=se, note=caution), scale, measure.within)
                if measure.scales and np.isfinite(estimate.value):
                    row["margin"] = intervals.exact_margin(cases[model].follow)
                    row["margin"] /= measure.divisor(cases[model])
                rows.append({"model": model, **keys, **row})
                found[model] = estimate
                advance(progress_each)
            for model, versus in wanted.pairs if measure.uses_risks else ():
                change = _difference(found[model], found[versus])
                row = intervals.row(change._replace(note=change.note or few))
                differences.append({"model": model, "versus": versus, **keys, **row})
    return rows, differences


def estimates(
    sample: Sample, names: Iterable[str], thresholds: Iterable[float]
) -> dict[tuple[str, str], float]:
    """The estimates of these measures for a sample's one model, by name in the tables and approach."""
    wanted = Selection(tuple(MEASURES[name] for name in names), tuple(thresholds), (), None, 0)
    rows, _ = measure_sample(sample, wanted, None)  # type: ignore[arg-type]  # only a bootstrap needs an rng
    return {(row["measure"], row["approach"]): row["estimate"] for row in rows}


def _curve_errors(
    sample: Sample, wanted: Selection, rng: np.random.Generator
) -> dict[tuple[str, str], dict[str, Estimate]]:
    """ICI, E50, E90 and Emax. The bootstrap's deviations stand in for influence values: models share them."""
    pseudo = np.stack([outcomes.pseudo for outcomes in sample.outcomes.values()])
    rankings, events = list(sample.orders.values()), sample.follow.events[:, 0].sum()
    radii = [neighbour_curve.window_radius(ranking, wanted.bandwidth, events) for ranking in rankings]
    if wanted.replicates:
        resampled = neighbour_curve.resampled_errors(
            rankings, radii, pseudo, sample.outcome, wanted.replicates, rng
        )
        deviations = (resampled - resampled.mean(axis=-1, keepdims=True)) / np.sqrt(wanted.replicates - 1)
    found: dict[tuple[str, str], dict[str, Estimate]] = {}
    for m, (model, ranking) in enumerate(sample.orders.items()):
        sums = np.stack([ranking.sums(values) for values in pseudo])
        errors = neighbour_curve.curve_errors(ranking.values, ranking.sizes, sums, radii[m])
        for (a, e), value in np.ndenumerate(errors):
            estimate = Estimate(value, np.nan, None, "no interval without the bootstrap")
            if wanted.replicates:
                estimate = Estimate(value, standard_error(deviations[m, a, e]), deviations[m, a, e])
            found.setdefault((sample.approaches[a], neighbour_curve.ERRORS[e]), {})[model] = estimate
    return found


def _difference(first: Estimate, second: Estimate) -> Estimate:
    value = first.value - second.value
    if first.influence is None or second.influence is None:
        return Estimate(value, np.nan, None, first.note if first.influence is None else second.note)
    return Estimate(value, standard_error(first.influence - second.influence))
