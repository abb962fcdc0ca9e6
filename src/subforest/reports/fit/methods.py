"""The parts of `fit`'s report that say what was done, in the order of TRIPOD+AI."""

import numpy as np
import pandas as pd

from subforest.cohort.baseline_table import (
    follow_up_sentence,
    is_weighted,
    outcome_name,
    patients_of,
    statuses,
)
from subforest.cohort.reader import Cohort
from subforest.core.cohort_design import first_rows
from subforest.core.notes import Note
from subforest.core.outcome import DAYS, EVENT
from subforest.core.phrases import counted, listing, option
from subforest.models.registry import method_of
from subforest.reports.common.cohort import MAX_SHOWN
from subforest.reports.common.page import Block, Section, TableBlock, settings_table, versions_table
from subforest.reports.common.tables import significant
from subforest.reports.common.wording import Wording, in_words
from subforest.reports.validation.design import design_paragraph
from subforest.stats.resampling import FOLDS
from subforest.tasks.fit import Fitted
from subforest.validation.cross_validation.centres import FEWEST_EXPECTED
from subforest.validation.cross_validation.compared_models import SPLINES
from subforest.validation.measuring import FEW_EVENTS

_SPLINES = (
    f"{SPLINES} is the cause-specific one, but that each continuous predictor is a restricted cubic spline "
    "with up to six knots, shrunk towards a straight line. "
)
_VALIDATION = (
    f"The model was fitted to all patients. To validate it, the cohort was cut into {FOLDS} folds with a "
    "like share of each outcome, and each patient's risk comes from a model that was fitted anew to the "
    "other folds, with all its coding, handling of missing values and tuning. Patients are ranked within "
    "their own fold. This says how the model would do on more patients of the same kind; it is no external "
    "validation."
)
_MEASURES = (
    "Calibration is judged by O/E, the slope and a smooth curve; discrimination by the AUC and the C-index; "
    "overall accuracy by the scaled Brier score; and usefulness by net benefit. All account for competing "
    "events and for censoring (Ramspek et al., Int J Epidemiol 2021, dyab256). The 95% intervals take the "
    "folds' models as given, but those of the AUC and the C-index are widened as far as these disagree."
)
_CENTRES = (
    "Each value of {} was also left out in turn and predicted by a model of all the others; those too small "
    f"to expect {FEWEST_EXPECTED} events were left out together. The results were pooled with random effects "
    "(REML, with Hartung and Knapp's interval), O/E on the log scale and the AUC on the logit scale. Of one "
    f"with under {FEW_EVENTS} events by the horizon, only O/E was pooled."
)


def methods_section(fitted: Fitted, covariates: pd.DataFrame, words: Wording) -> Section:
    cohort = patients_of(fitted.cohort)
    events = int(np.sum(cohort.status == EVENT))
    horizons = in_words([words.at(horizon) for horizon in fitted.horizons])
    endings = in_words([outcome_name(cohort, code) for code in statuses(cohort) if code in cohort.status])
    size = (
        f"All {len(cohort):,} patients with a follow-up and a status were used. Of them, {events:,} had the "
        f"event of interest: {significant(events / fitted.model.n_features_in_)} for each predictor."
    )
    asked = fitted.spec.subgroup
    groups = f"Performance is also given for {in_words(asked)}." if asked else "No subgroup was examined."
    sampling = (
        "The weights undo the sampling" if is_weighted(cohort) else "No outcome was over- or undersampled"
    )
    output = (
        f"{sampling}. {groups} The model gives a probability, that of "
        f"{words.event} by {horizons}, and sets no threshold."
    )
    sections = [
        Section("Data and their preparation (5 and 7)", _data(fitted.cohort, covariates)),
        Section("Outcome (8)", [f"{follow_up_sentence(cohort)} The endings are: {endings}."]),
        Section("Predictors (9)", _predictors(covariates, words)),
        Section("Sample size (10)", [size]),
        Section("Missing data (11)", [_missing(cohort, fitted.notes, words)]),
        Section("Analysis (12)", _analysis(fitted, words)),
        Section("Class imbalance, fairness and output (13 to 15)", [output]),
    ]
    return Section("Methods", sections, folded=True, hint="TRIPOD+AI 5 to 15")


def settings_section(fitted: Fitted) -> Section:
    spec = fitted.spec
    given = spec.read.model_dump(exclude_defaults=True) | {"method": spec.method, "seed": spec.seed}
    given |= spec.model_dump(exclude_defaults=True, exclude={"cohort", "out", "read", "threads", "quiet"})
    blocks = [
        settings_table({name.replace("_", " "): value for name, value in given.items()}, "Options."),
        settings_table(fitted.model.settings_, "The model's settings, by their names in the library."),
        versions_table(),
    ]
    return Section("Settings and versions", blocks, folded=True, hint="TRIPOD+AI 18f")


def cut_short(total: int) -> str:
    return f" (the first {MAX_SHOWN} of {total:,}; the CSV file has all)" if total > MAX_SHOWN else ""


def _data(cohort: Cohort, covariates: pd.DataFrame) -> list[Block]:
    text = f"The data are the file {cohort.name}."
    if "start" in cohort.roles:
        start, end = cohort.roles["start"], cohort.roles["end"]
        days = np.rint(cohort.follow_up.entries * DAYS[cohort.time_unit or "years"]).astype("m8[D]")
        entered = (cohort.table.dates(start, [end]) + days)[first_rows(cohort.follow_up)]
        first, last = (pd.DatetimeIndex(each).year for each in (entered, cohort.table.dates(end, [start])))
        text += f" Patients entered from {first.min():.0f} to {first.max():.0f}, "
        text += f"and the last follow-up was in {last.max():.0f}."
    aside = covariates.loc[covariates["Use"] != "covariate", ["Column", "Note"]]
    if aside.empty:
        return [f"{text} No column had to be set aside."]
    aside = aside.rename(columns={"Note": "Why not"})
    return [text, TableBlock(aside.head(MAX_SHOWN), f"Columns that were not used{cut_short(len(aside))}.")]


def _predictors(covariates: pd.DataFrame, words: Wording) -> list[Block]:
    read = covariates.loc[covariates["Use"] == "covariate", ["Column", "Note"]]
    read = read.rename(columns={"Note": "Read as"})
    if words.labels.keys() & set(read["Column"]):
        read.insert(1, "Label", read["Column"].map(words.labels))
    return [
        f"The model was offered {counted(len(read), 'predictor')}. Each must have been known when follow-up "
        "began: the checks on that are not exhaustive. Numbers are taken as ordered; name any that are "
        f"unordered codes with {option('categorical')}.",
        TableBlock(read.head(MAX_SHOWN), f"How each was read{cut_short(len(read))}.", folded=len(read) > 12),
    ]


def _missing(cohort: Cohort, notes: list[Note], words: Wording) -> str:
    missing = cohort.covariates.isna()
    shares = missing.mean().sort_values(ascending=False, kind="stable")
    if not shares.any():
        return "No predictor has a missing value."
    which = listing(
        (f"{words.name(str(name))} ({share:.1%})" for name, share in shares[shares > 0].items()), 8
    )
    incomplete = missing.any(axis=1)
    nested = " That counts the values which do not apply." * any(n.code == "not-applicable" for n in notes)
    return (
        f"{counted(int(incomplete.sum()), 'patient')} ({incomplete.mean():.1%}) had a missing value: "
        f"{which}.{nested} They were kept, and the model treats them as it does new patients with missing "
        "values."
    )


def _analysis(fitted: Fitted, words: Wording) -> list[Block]:
    blocks: list[Block] = [
        f"{method_of(fitted.model).description} It assumes that, given the predictors, censoring says "
        "nothing about the outcome.",
        _VALIDATION,
    ]
    if fitted.compared:
        splines = _SPLINES if SPLINES in fitted.compared.simple else ""
        blocks.append(
            f"On the same folds it was set beside these: {', '.join(fitted.compared.simple)}. A regression "
            "among them is linear in every predictor, with a slight ridge penalty, and a missing value takes "
            f"the mean and an indicator. {splines}The model counts as no better than another unless, at some "
            "horizon, the 95% interval of its lead in the scaled Brier score lies above 0."
        )
    blocks.append(_MEASURES)
    if result := fitted.causes[0].performance:
        blocks.append(design_paragraph(result, fitted.cohort.follow_up, fitted.spec.censoring))
    return [*blocks, *([_CENTRES.format(words.name(fitted.centre))] if fitted.centre else [])]
