"""`validate`: from predicted risks and outcomes to a `Validation`."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from subforest.core.errors import InputError
from subforest.core.inputs import as_pandas, check_aligned, whole_number
from subforest.core.limits import MAX_COMPARISONS, MAX_MEASURED, limit
from subforest.core.notes import collecting, note
from subforest.core.outcome import CENSORED, COMPETING, Outcome
from subforest.core.outcome_frames import as_outcome
from subforest.validation.design_notes import note_design
from subforest.validation.inputs import Inputs, check_inputs, why_not_risks, with_admin_time
from subforest.validation.options import MeasureOptions
from subforest.validation.recalibration import RECALIBRATED, fit_recalibrations
from subforest.validation.tables import Validation


def validate(
    time: Any,
    status: Any = None,
    risk: Any = None,
    horizon: Any = None,
    admin_time: Any = None,
    *,
    window: Any = None,
    covariates: Any = None,
    subgroups: Any = None,
    imputation: Any = None,
    recalibrate: bool | str | Mapping[str, bool | str] = False,
    measures: Sequence[str] | None = None,
    random_state: int = 0,
    verbose: bool = True,
    **options: Any,
) -> Validation:
    """Measure how well predicted risks hold, both ignoring and accounting for competing events.

    time, status: each subject's follow-up, and 0 (censored), 1 (event of interest) or 2 (competing). A
        table `y` may stand for both, as in `validate(y, risk, 5)`, and hold entry, weight, cluster and id.
    risk: (subjects,) or (subjects, horizons); a dict of these by model; or, for one horizon, a DataFrame
        with a column for each model. Rows are matched by position. Under delayed entry, each risk is for
        someone who is free of events at their entry.
    horizon: one or several, in the unit of `time` and within follow-up.
    window: in place of `horizon`, one or several lengths of time from each subject's entry.
    covariates: a table of what was known on entry, and censoring may depend on, as it may on the risks.
    admin_time: when follow-up would have ended without an event. Adds the censoring-complete C.
    subgroups: a dict of boolean masks by name, or each subject's label. "all" is always reported.
    imputation: for stacked imputed data sets, the set that each row belongs to. Pooled by Rubin's rules.
    recalibrate: True adds each model with level and slope refitted; "intercept", the level; or a dict.
    measures: the names of those wanted; by default all.
    verbose: whether work that takes more than a few seconds shows its progress.
    options: censoring, thresholds, groups, bandwidth and bootstrap, which `MeasureOptions` describes.

    >>> from subforest.examples.small import small_cohort
    >>> X, y = small_cohort()
    >>> risk = Cox().fit(X, y).predict_cif(X, 5)  # which ignores death
    >>> result = validate(y.time, y.status, risk, 5, measures=["oe"])
    >>> result.measures[["approach", "estimate", "lower", "upper"]].round(2)
         approach  estimate  lower  upper
    0    ignoring      1.08   0.94   1.24
    1  accounting      0.80   0.70   0.90
    """
    if status is not None and _is_table(time):  # what follows y has come one place early
        if risk is not None and horizon is not None:
            raise InputError("After y come risk and horizon: give the rest by name.")
        status, risk, horizon = None, status, horizon if risk is None else risk
    if risk is None:
        raise InputError("Give the risks, as in validate(y, risk, horizon).")
    risk, subgroups = as_pandas(risk), as_pandas(subgroups)
    inputs = {"time": time, "status": status, "admin_time": admin_time, "imputation": imputation}
    check_aligned(inputs | {"risk": risk, "subgroups": subgroups, "covariates": covariates})
    outcome = as_outcome(time) if status is None else Outcome.coded(time, status)
    spec = MeasureOptions.of(**options)
    outcome = outcome if admin_time is None else with_admin_time(outcome, admin_time)
    design = {"window": window is not None, "covariates": covariates, "censoring": spec.censoring}
    data = check_inputs(outcome, risk, horizon_or_window(horizon, window), subgroups, imputation, **design)
    whole_number("random_state", random_state, 0)
    return validate_inputs(data, spec, recalibrate, measures, random_state, verbose)


def _is_table(y: Any) -> bool:
    return (
        isinstance(y, Outcome) or np.ndim(y) == 2 or bool(getattr(getattr(y, "dtype", None), "names", None))
    )


def horizon_or_window(horizon: Any, window: Any) -> Any:
    if (horizon is None) == (window is None):
        raise InputError("Give a horizon, or in its place a window.")
    return window if horizon is None else horizon


def validate_inputs(
    data: Inputs, spec: MeasureOptions, recalibrate: Any, measures: Any, seed: int, verbose: bool
) -> Validation:
    check_size(len(data.risks), len(data.horizons), len(data.subgroups), imputations=len(data.sets))
    with collecting() as notes:
        _note_unusual_data(data)
        recalibrations = fit_recalibrations(data, recalibrate, verbose)
        pairs = [(second, first) for first, second in combinations(data.risks, 2)]
        pairs += [(RECALIBRATED.format(name), name) for name in recalibrations]
        result = Validation(data, spec, measures, pairs, seed, verbose, recalibrations, notes)
        note_design(data, result)
    return result


def check_size(models: int, horizons: int, subgroups: int, causes: int = 1, imputations: int = 1) -> None:
    """Each of these has a limit of its own, but the work and the results grow with their product."""
    samples, pairs = horizons * subgroups * causes, models * (models - 1) // 2
    limit(models * samples, MAX_MEASURED, "combinations of a model, a horizon, a subgroup and a cause")
    what = "combinations of a model or a pair of models, a horizon, a subgroup and an imputed data set"
    limit((models + pairs) * samples * imputations, MAX_COMPARISONS, what)


def _note_unusual_data(data: Inputs) -> None:
    if not (data.outcome.status == CENSORED).any():
        text = "Nobody is censored: every subject had the event of interest or a competing event."
        note("nobody-censored", text, "caution", once=True)
    if not (data.outcome.status == COMPETING).any():
        text = "Nobody had a competing event, so ignoring and accounting for them come to the same."
        note("no-competing", text, once=True)
    for model in data.risks:
        if why := why_not_risks(model, data):
            note(why.code, f"{why} If they are survival probabilities, give 1 minus them.", "caution")
