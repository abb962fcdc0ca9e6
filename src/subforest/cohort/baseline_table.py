"""Who was included, and what they were like at baseline."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from subforest.cohort.reader import Cohort
from subforest.core.cohort_design import by_patient, first_rows
from subforest.core.disclosure import (
    HIDDEN,
    MIN_CATEGORY,
    MIN_PATIENTS,
    PATIENT_LEVEL,
    hidden_cells,
    merge_rare,
    smoothed_quantiles,
)
from subforest.core.phrases import listing, quoted

MAX_LEVELS = 12  # rows per categorical covariate; the smaller categories share the last


def patients_of(cohort: Cohort) -> Cohort:
    """The cohort with one row for each patient: the covariates of their first, and their whole follow-up."""
    if cohort.follow_up.patient is None:
        return cohort
    return replace(cohort.subset(first_rows(cohort.follow_up)), follow_up=by_patient(cohort.follow_up))


def is_weighted(cohort: Cohort) -> bool:
    """Whether the user gave weights. Those by which a patient's visits count once are not of sampling."""
    return cohort.follow_up.weight is not None and not cohort.roles.keys().isdisjoint(
        ["weights", "subcohort"]
    )


def participant_flow(cohort: Cohort) -> pd.DataFrame:
    """From the file's rows to the included subjects by outcome. These totals are exact, however small."""
    left_out = [(f"Left out: {r[:1].lower()}{r[1:]}", len(rows)) for r, rows in cohort.left_out.items()]
    steps = [("Rows in the file", len(cohort) + sum(count for _, count in left_out)), *left_out]
    if further := len(cohort) - cohort.n_patients:
        steps.append(("Further rows of the same patients", further))
    cohort = patients_of(cohort)
    steps.append(("Included", len(cohort)))
    steps += [
        (f"Included: {outcome_name(cohort, code)}", int(np.sum(cohort.status == code)))
        for code in statuses(cohort)
    ]
    return pd.DataFrame(steps, columns=["Step", "Subjects"])


def follow_up_sentence(cohort: Cohort) -> str:
    roles = {role: quoted(column) for role, column in cohort.roles.items()}
    begin, end = roles.get("entry") or roles.get("start"), roles.get("time") or roles["end"]
    span = f"runs from {begin} to {end}" if begin else f"is column {end}"
    span += f", with time counted from {roles['start']}" if {"entry", "start"} <= roles.keys() else ""
    sentence = f"Follow-up {span}, and column {roles['status']} says how it ended"
    if cohort.indicators:
        return f"{sentence}, unless an event in {listing(map(quoted, cohort.indicators))} came first."
    return f"{sentence}."


def left_out_table(cohort: Cohort) -> pd.DataFrame:
    """Every row that was left out, with its reason."""
    rows = np.concatenate([np.empty(0, int), *cohort.left_out.values()])
    reasons = np.repeat(np.array(list(cohort.left_out), object), [len(r) for r in cohort.left_out.values()])
    return pd.DataFrame({"row": rows, "reason": reasons, PATIENT_LEVEL: "yes"}).sort_values("row")


def covariate_table(cohort: Cohort) -> pd.DataFrame:
    """How each covariate was read, and why each other candidate was set aside."""
    lines = []
    for name, dtype in cohort.covariates.dtypes.items():
        note = f"numbers, in {cohort.table.units[name]}" if name in cohort.table.units else "numbers"
        if isinstance(dtype, pd.CategoricalDtype):
            named = cohort.table.common_categories(cohort.covariates[name].values)
            rare = len(dtype.categories) - len(named)
            parts = [listing(named, 8), f"{rare:,} of under {MIN_CATEGORY} patients" if rare else ""]
            kind = "ordered" if dtype.ordered else "unordered"
            note = f"{kind} categories: {'; '.join(filter(None, parts))}"
        lines.append((name, "covariate", note))
    lines += [(name, "set aside", reason) for name, reason in cohort.set_aside.items()]
    return pd.DataFrame(lines, columns=["Column", "Use", "Note"])


def statuses(cohort: Cohort) -> list[int]:
    """In the order of reports: the event, each competing cause (a line even for none), the censored."""
    return [*range(1, max(len(cohort.causes), 2) + 1), 0]


def outcome_name(cohort: Cohort, code: int) -> str:
    role, label = ("censored", "event of interest", "competing event")[min(code, 2)], _label(cohort, code)
    return label.lower() if label.lower().startswith(role) else f"{role} ({label})"


def _label(cohort: Cohort, code: int) -> str:
    if code < 2 or len(cohort.causes) <= 2:
        return cohort.labels[code]
    cause = cohort.causes[code - 1]
    return f"competing event {cause}" if cause.isdigit() else cause


def baseline_table(cohort: Cohort, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """Median (quartiles) or count (share of those with a value), overall and by outcome, and missingness.

    Counts are of people. Medians and shares allow for sampling weights.
    """
    cohort = patients_of(cohort)
    weight = cohort.follow_up.weight if is_weighted(cohort) else None
    codes = [code for code in statuses(cohort) if np.any(cohort.status == code)]
    groups = [np.flatnonzero(cohort.status == code) for code in codes]
    titles = [f"All (n={len(cohort):,})"]
    for code, group in zip(codes, groups, strict=True):
        label = _label(cohort, code)
        if len(label) > 40:
            label = ("censored", "event")[code] if code < 2 else label[:37] + "..."
        titles.append(f"{label[:1].upper()}{label[1:]} (n={len(group):,})")
    lines = []
    for name in cohort.covariates.columns if columns is None else columns:
        values = cohort.covariates[name].values if name in cohort.covariates else cohort.table.typed(name)
        missing = pd.isna(values)
        describe = _count_rows if isinstance(values, pd.Categorical) else _number_rows
        (level, cells), *others = describe(values, groups, weight)
        lines.append([name, level, _share(missing.sum(), np.average(missing, weights=weight)), *cells])
        lines += [["", level, "", *cells] for level, cells in others]
    return pd.DataFrame(lines, columns=["Covariate", "Value", "Missing", *titles])


def _number_rows(
    values: np.ndarray, groups: list[np.ndarray], weight: np.ndarray | None
) -> list[tuple[str, list[str]]]:
    whole = np.sort(values[~np.isnan(values)])
    if len(whole) and whole[0] < whole[-1] and np.all((whole == whole[0]) | (whole == whole[-1])):
        names = [f"{whole[0]:.10g}", f"{whole[-1]:.10g}"]
        codes = np.where(np.isnan(values), -1, values == whole[-1])
        return _count_rows(pd.Categorical.from_codes(codes, pd.Index(names)), groups, weight)[-1:]
    spread = (whole[len(whole) * 3 // 4] - whole[len(whole) // 4] or np.ptp(whole)) if len(whole) else 0
    digits = int(np.clip(2 - np.floor(np.log10(spread or 1) + 0.5), 0, 10))
    while digits and np.array_equal(whole, whole.round(digits - 1)):  # no finer than the values are
        digits -= 1
    parts: list[Any] = [slice(None), *groups]
    return [("median", [_quartiles(values[p], digits, None if weight is None else weight[p]) for p in parts])]


def _quartiles(values: np.ndarray, digits: int, weight: np.ndarray | None) -> str:
    if np.count_nonzero(values == values) < MIN_PATIENTS:
        return HIDDEN
    shares = np.array([0.5, 0.25, 0.75])
    shares = shares if weight is None else _shares_of_sample(values, weight, shares)
    cells = [f"{value:z.{digits}f}" for value in smoothed_quantiles(values, shares)]
    return f"{cells[0]} ({cells[1]}{' to ' if cells[1][0] == '-' else '–'}{cells[2]})"


def _shares_of_sample(values: np.ndarray, weight: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The shares of the sample that lie below the weighted quantiles. None is among the most extreme."""
    known = ~np.isnan(values)
    weight = weight[known][np.argsort(values[known], kind="stable")]
    below, last, margin = np.cumsum(weight) - weight / 2, len(weight) - 1, MIN_CATEGORY // 2
    places = np.interp(below[0] + shares * (below[-1] - below[0]), below, np.arange(len(weight)))
    return places.clip(margin, last - margin) / last


def _count_rows(
    values: pd.Categorical, groups: list[np.ndarray], weight: np.ndarray | None
) -> list[tuple[str, list[str]]]:
    values = merge_rare(values)
    levels, codes = list(values.categories), values.codes.astype(np.intp) + 1
    if not levels:
        return [("", [HIDDEN] * (len(groups) + 1))]
    if len(levels) > MAX_LEVELS:
        named = np.sort(np.argsort(-np.bincount(codes)[1:], kind="stable")[: MAX_LEVELS - 1])
        places = np.append(0, np.full(len(levels), MAX_LEVELS))
        places[named + 1] = np.arange(1, MAX_LEVELS)
        levels, codes = [*(levels[i] for i in named), "(all others)"], places[codes]

    def tally(weight: np.ndarray | None) -> np.ndarray:
        """(levels, everybody and then each group)."""
        sums = [np.bincount(codes[g], None if weight is None else weight[g], len(levels) + 1) for g in groups]
        return np.transpose([sum(sums), *sums])[1:]

    counts, sums = tally(None), tally(weight)
    shares = sums / np.where(sums.any(axis=0), sums.sum(axis=0), 1)
    rows = []
    for level, own, share, hidden in zip(levels, counts, shares, hidden_cells(counts[:, 1:]), strict=True):
        rows.append((level, np.where([False, *hidden], HIDDEN, list(map(_share, own, share))).tolist()))
    return rows[1:] if [level.lower() for level in levels] == ["no", "yes"] else rows


def _share(count: int, share: float) -> str:
    return f"{count:,} ({share:.1%})" if count else "0"
