"""Internal-external cross-validation (Royston et al., Stat Med 2004;23:907): each centre, or period, is
predicted by a model of all the others, and the centres' results are pooled."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from subforest.core.disclosure import RARE_VALUES, merge_rare
from subforest.core.errors import InputError
from subforest.core.limits import MAX_CENTRES, limit
from subforest.core.notes import note
from subforest.core.outcome import EVENT, Outcome, to_ten_digits
from subforest.core.phrases import counted
from subforest.core.progress import Progress
from subforest.validation.cross_validation.meta_analysis import Pooled, pool
from subforest.validation.inputs import check_inputs, label_codes
from subforest.validation.measuring import FEW_EVENTS
from subforest.validation.options import MeasureOptions
from subforest.validation.validate import Validation, selection

FEWEST_EVENTS = 5  # of a centre that is left out by itself


class _Scale(NamedTuple):
    forward: Callable = np.positive
    back: Callable = np.positive
    derivative: Callable = np.ones_like  # of the measure with respect to the scale


# On these scales, true values vary nearly normally (Snell et al., Stat Methods Med Res 2018;27:3505).
POOLED = {
    "oe": _Scale(np.log, np.exp, np.positive),
    "calibration_slope": _Scale(),
    "auc": _Scale(logit, expit, lambda auc: auc * (1 - auc)),
    "ipa": _Scale(),
}


class Centres(NamedTuple):
    """The results for the event of interest. `tau` is on the log scale for O/E, and logit for the AUC."""

    measures: pd.DataFrame  # model, horizon, centre, n, events, measure, estimate, lower, upper, se, note
    pooled: pd.DataFrame  # model, horizon, measure, centres, and the fields of `Pooled`


def group_centres(labels: Any, outcome: Outcome, horizon: float) -> tuple[np.ndarray, list[str]]:
    """Each subject's place among the names, or -1 for one who is only ever fitted to.

    Tiny centres are merged as in any table. Those with too few events to be judged are left out together.
    """
    codes, values = label_codes(labels, "centres", len(outcome))
    given = [f"{value:.10g}" if isinstance(value, float) else str(value) for value in values]
    centres = merge_rare(pd.Categorical(np.array([*given, None])[codes], list(dict.fromkeys(given))))
    had_event = (outcome.status == EVENT) & (outcome.time <= to_ten_digits(horizon))
    events = centres[had_event].value_counts()
    large = events.index[(events >= FEWEST_EVENTS) & (events.index != RARE_VALUES)].tolist()
    limit(len(large), MAX_CENTRES, "centres or periods to leave out")
    groups, names = centres.set_categories(large).codes.astype(np.intp), list(large)
    if (small := (groups < 0) & (centres.codes >= 0)).any():
        groups[small] = len(large)
        names.append(f"({len(np.unique(codes[small & (codes >= 0)]))} with few events)")
    if len(names) < 2:
        raise InputError(
            f"To leave each centre or period out there must be two, but of {len(values):,} only {len(large)} "
            f"had {FEWEST_EVENTS} or more events by the last horizon: group them."
        )
    if never := int(np.sum(groups < 0)):
        note("no-centre", f"{counted(never, 'subject')} of no centre or period are never left out.")
    return groups, names


def measure_centres(
    outcome: Outcome,
    risks: dict[str, np.ndarray],
    horizons: np.ndarray,
    groups: np.ndarray,
    names: list[str],
    verbose: bool = False,
) -> Centres:
    """`risks` are (subjects, horizons), from the models without each subject's centre; NaN if none."""
    tables = []
    with Progress("Measuring each", len(names), verbose) as progress:
        for place, name in enumerate(names):
            tables.append(_centre(outcome, risks, horizons, groups == place))
            tables[-1].insert(2, "centre", name)
            progress.step()
    measures = pd.concat(tables, ignore_index=True)
    keys = ["model", "horizon", "measure"]
    parts = measures[measures["measure"].isin(list(POOLED))].groupby(keys, sort=False)
    rows = [(*key, *_pooled(part, POOLED[str(key[2])])) for key, part in parts]
    return Centres(measures, pd.DataFrame(rows, columns=[*keys, "centres", *Pooled._fields]))


def _centre(
    outcome: Outcome, risks: dict[str, np.ndarray], horizons: np.ndarray, inside: np.ndarray
) -> pd.DataFrame:
    """One centre's measures. A horizon that cannot be judged gets its rows too, with the reason."""
    own = {model: np.nan_to_num(risk[inside]) for model, risk in risks.items()}
    # `check_inputs` would refuse a horizon past the centre's follow-up, so those are put in afterwards.
    data = check_inputs(outcome.take(inside), {model: risk[:, :1] for model, risk in own.items()}, 0.0)
    data = replace(data, horizons=to_ten_digits(horizons), risks=own, approaches=("accounting",))
    plan = selection(data, MeasureOptions.of(), ["mean_predicted", "observed", *POOLED], [])
    result = Validation(data, plan)
    table = result.counts[["horizon", "n", "events"]].merge(result.measures)
    # With so few events these errors come out far too small, and would pass for heterogeneity.
    few = (table["events"] < FEW_EVENTS) & table["estimate"].notna()
    unreliable = few & table["measure"].isin(POOLED.keys() - {"oe"})
    table.loc[unreliable, ["lower", "upper", "se"]] = np.nan
    table.loc[unreliable, "note"] = f"under {FEW_EVENTS} events, so only O/E is pooled"
    unfitted = np.isnan(next(iter(risks.values()))[inside]).any()
    unknown = unfitted | (table["horizon"] > outcome.time[~inside].max())
    table.loc[unknown, ["estimate", "lower", "upper", "se"]] = np.nan
    table.loc[unknown, "note"] = "the others cannot be fitted, or were not followed so long"
    table.loc[table["horizon"] > outcome.time[inside].max(), "note"] = "follow-up ends before the horizon"
    table["horizon"] = table["horizon"].map(dict(zip(data.horizons, horizons, strict=True)))
    return table[["model", "horizon", "n", "events", "measure", "estimate", "lower", "upper", "se", "note"]]


def _pooled(rows: pd.DataFrame, scale: _Scale) -> tuple:
    """The number of centres that have an estimate with an error, and what they come to."""
    estimates = rows["estimate"].to_numpy()
    with np.errstate(all="ignore"):
        values, errors = scale.forward(estimates), rows["se"].to_numpy() / scale.derivative(estimates)
        usable = np.isfinite(values + errors) & (errors > 1e-8)
        if usable.sum() < 2:
            return (int(usable.sum()), *[np.nan] * len(Pooled._fields))
        *estimates_and_limits, tau, i2 = pool(values[usable], errors[usable])
        return (int(usable.sum()), *scale.back(estimates_and_limits), tau, i2)
