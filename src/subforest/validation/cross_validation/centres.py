"""Internal-external cross-validation (Royston et al., Stat Med 2004;23:907): each centre, or period, is
predicted by a model of all the others, and the centres' results are pooled."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subforest.core.cohort_design import first_rows
from subforest.core.disclosure import RARE_VALUES, merge_rare
from subforest.core.errors import InputError
from subforest.core.limits import MAX_CENTRES, limit
from subforest.core.notes import note
from subforest.core.outcome import EVENT, Outcome, to_ten_digits
from subforest.core.phrases import counted, listing, quoted
from subforest.stats.estimate import ratio
from subforest.validation.cross_validation.meta_analysis import Pooled, pool, pool_ratios
from subforest.validation.inputs import Inputs, label_codes
from subforest.validation.intervals import LOG, LOGIT, PLAIN, derivative, from_scale, to_scale
from subforest.validation.measuring import FEW_EVENTS
from subforest.validation.options import MeasureOptions
from subforest.validation.tables import Validation

FEWEST_EXPECTED = 2  # events of a centre that is left out by itself, at the whole cohort's rate
_CENTRES_EACH = 10  # for each covariate that describes the centre itself
# On these scales, true values vary nearly normally (Snell et al., Stat Methods Med Res 2018;27:3505).
POOLED = {"oe": LOG, "calibration_slope": PLAIN, "auc": LOGIT, "ipa": PLAIN}
_COLUMNS = "model horizon centre n events measure estimate lower upper se note"


class Centres(NamedTuple):
    """The results for the event of interest. `tau` is on the log scale for O/E, and logit for the AUC."""

    measures: pd.DataFrame  # of each model in each centre
    pooled: pd.DataFrame  # model, horizon, measure, centres, and the fields of `Pooled`


def group_centres(
    labels: Any, outcome: Outcome, horizon: float, window: bool = False
) -> tuple[np.ndarray, list[str]]:
    """The number of each subject's centre, or -1 for one who is never left out, and the centres' names.

    Tiny centres are merged as in any table. Those too small to be judged are left out together.
    """
    codes, values = label_codes(labels, "centres", len(outcome))
    given = [f"{value:.10g}" if isinstance(value, float) else str(value) for value in values]
    centres = merge_rare(pd.Categorical(np.array([*given, None])[codes], list(dict.fromkeys(given))))
    # A centre's own events must not decide this: those that were chosen for having many would seem too high.
    people = first_rows(outcome)
    had_event = (outcome.status == EVENT) & (
        outcome.time - window * outcome.entries <= to_ten_digits(horizon)
    )
    expected = centres[people].value_counts() * (outcome.take(had_event).n_patients / people.sum())
    large = expected.index[(expected >= FEWEST_EXPECTED) & (expected.index != RARE_VALUES)].tolist()
    limit(len(large), MAX_CENTRES, "centres or periods to leave out")
    groups, names = centres.set_categories(large).codes.astype(np.intp), list(large)
    if (small := (groups < 0) & (centres.codes >= 0)).any():
        groups[small] = len(large)
        names.append(f"({len(np.unique(codes[small & (codes >= 0)]))} small ones)")
    if len(names) < 2:
        raise InputError(
            f"To leave each centre or period out there must be two, but of {len(values):,} only {len(large)} "
            f"are large enough to expect {FEWEST_EXPECTED} events by the last horizon: group them."
        )
    if never := int(np.sum(groups < 0)):
        note("no-centre", f"{counted(never, 'subject')} of no centre or period are never left out.")
    return groups, names


def why_unlearnable(X: pd.DataFrame, groups: np.ndarray) -> str:
    """A sentence if covariates describe the centres themselves, and these are too few to show their effects.

    A model counts each patient as evidence on such a covariate, though only each centre is. It then takes
    whatever sets a centre apart for that covariate's effect, and carries it far into the next centre.
    """
    first = np.zeros(groups.max() + 2, np.intp)
    first[groups] = np.arange(len(groups))
    alike = (X.iloc[first[groups]].set_axis(X.index) == X) | X.isna()
    names = X.columns[alike[groups >= 0].all() & (X.nunique() > 1)].tolist()
    if (count := groups.max() + 1) >= _CENTRES_EACH * len(names):
        return ""
    return (
        f"Every patient of a centre or period has the same {listing(map(quoted, names))}. With only {count} "
        "of these, the effect cannot be learnt from all but one, whose risks may then be far off."
    )


def measure_centres(data: Inputs, unfitted: np.ndarray, verbose: bool) -> Centres:
    """The subgroups are the centres. The risks are from the models that were fitted without each subject's
    centre, unless that is marked as `unfitted`. A horizon that cannot be judged has rows that say why."""
    result = Validation(data, MeasureOptions.of(), ["mean_predicted", "observed", *POOLED], [], 0, verbose)
    table = result.counts.merge(result.measures).rename(columns={"subgroup": "centre"})
    # With so few events these errors come out far too small, and would pass for heterogeneity.
    few = (table["events"] < FEW_EVENTS) & table["estimate"].notna()
    unreliable = few & table["measure"].isin(POOLED.keys() - {"oe"})
    table.loc[unreliable, ["lower", "upper", "se"]] = np.nan
    table.loc[unreliable, "note"] = f"under {FEW_EVENTS} events, so only O/E is pooled"
    time = data.outcome.time
    for name, inside in data.subgroups.items():
        own = table["centre"] == name
        unknown = own & (unfitted[inside].any() | (table["horizon"] > time[~inside].max()))
        table.loc[unknown, ["estimate", "lower", "upper", "se"]] = np.nan
        table.loc[unknown, "note"] = "the others cannot be fitted, or were not followed so long"
        table.loc[own & (table["horizon"] > time[inside].max()), "note"] = "follow-up ends before the horizon"
    keys = ["model", "horizon", "measure"]
    parts = table[table["measure"].isin(list(POOLED))].groupby(keys, sort=False)
    means = (
        table[table["measure"] == "mean_predicted"]
        .set_index(["model", "horizon", "centre"])["estimate"]
        .sort_index()
    )
    rows = []
    for (model, horizon, name), part in parts:
        found = _pooled_oe(part, means[model, horizon]) if name == "oe" else _pooled(part, POOLED[str(name)])
        rows.append((model, horizon, name, *found))
    return Centres(table[_COLUMNS.split()], pd.DataFrame(rows, columns=[*keys, "centres", *Pooled._fields]))


def _pooled(rows: pd.DataFrame, scale: int) -> tuple:
    """The number of centres that have an estimate with an error, and then the fields of `Pooled`."""
    estimates = rows["estimate"].to_numpy()
    values, errors = to_scale(estimates, scale), ratio(rows["se"].to_numpy(), derivative(estimates, scale))
    usable = np.isfinite(values) & (errors > 1e-8)
    return _on_scale(pool(values[usable], errors[usable]) if usable.sum() > 1 else None, usable.sum(), scale)


def _pooled_oe(rows: pd.DataFrame, mean_risks: pd.Series) -> tuple:
    """As `_pooled`. A centre without events counts too."""
    rows = rows.dropna(subset="estimate")
    expected, n = mean_risks[rows["centre"]].to_numpy(), rows["n"].to_numpy()
    observed, error = rows["estimate"].to_numpy() * expected, rows["se"].to_numpy() * expected
    # The size of an uncensored sample that would be as precise. Few events cannot tell, and the rest decide.
    sizes = ratio(observed * (1 - observed), error**2 * (error > 1e-8))
    if len(rows) < 2 or not sizes.any():
        return _on_scale(None, len(rows), LOG)
    known = (rows["events"].to_numpy() >= FEW_EVENTS) & (sizes > 0)
    sizes = np.where(known, sizes, n * np.median((sizes / n)[sizes > 0]))
    return _on_scale(pool_ratios(observed, expected, sizes), len(rows), LOG)


def _on_scale(pooled: Pooled | None, count: int, scale: int) -> tuple:
    if pooled is None:
        return (int(count), *[np.nan] * len(Pooled._fields))
    *estimates_and_limits, tau, i2 = pooled
    return (int(count), *from_scale(np.array(estimates_and_limits), scale), tau, i2)
