"""Who was included, and what they were like at baseline."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from subforest.cohort.reader import Cohort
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


def participant_flow(cohort: Cohort) -> pd.DataFrame:
    """From the file's rows to the included subjects by outcome. These totals are exact, however small."""
    left_out = [(f"Left out: {r[:1].lower()}{r[1:]}", len(rows)) for r, rows in cohort.left_out.items()]
    steps = [("Rows in the file", len(cohort) + sum(count for _, count in left_out)), *left_out]
    steps.append(("Included", len(cohort)))
    steps += [
        (f"Included: {outcome_name(cohort, code)}", int(np.sum(cohort.status == code)))
        for code in statuses(cohort)
    ]
    return pd.DataFrame(steps, columns=["Step", "Subjects"])


def follow_up_sentence(cohort: Cohort) -> str:
    roles = {role: quoted(column) for role, column in cohort.roles.items()}
    span = (
        f"is column {roles['time']}" if "time" in roles else f"runs from {roles['start']} to {roles['end']}"
    )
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
            named = dtype.categories[cohort.covariates[name].values.value_counts().to_numpy() >= MIN_CATEGORY]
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
    """Median (quartiles) or count (share of those with a value), overall and by outcome, and missingness."""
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
        missing = int(pd.isna(values).sum())
        describe = _count_rows if isinstance(values, pd.Categorical) else _number_rows
        (level, cells), *others = describe(values, groups)
        lines.append([name, level, _share(missing, len(cohort)), *cells])
        lines += [["", level, "", *cells] for level, cells in others]
    return pd.DataFrame(lines, columns=["Covariate", "Value", "Missing", *titles])


def _number_rows(values: np.ndarray, groups: list[np.ndarray]) -> list[tuple[str, list[str]]]:
    whole = np.sort(values[~np.isnan(values)])
    if len(whole) and whole[0] < whole[-1] and np.all((whole == whole[0]) | (whole == whole[-1])):
        names = [f"{whole[0]:.10g}", f"{whole[-1]:.10g}"]
        codes = np.where(np.isnan(values), -1, values == whole[-1])
        return _count_rows(pd.Categorical.from_codes(codes, pd.Index(names)), groups)[-1:]
    spread = (whole[len(whole) * 3 // 4] - whole[len(whole) // 4] or np.ptp(whole)) if len(whole) else 0
    digits = int(np.clip(2 - np.floor(np.log10(spread or 1) + 0.5), 0, 10))
    while digits and np.array_equal(whole, whole.round(digits - 1)):  # no finer than the values are
        digits -= 1
    return [("median", [_quartiles(part, digits) for part in (values, *(values[group] for group in groups))])]


def _quartiles(values: np.ndarray, digits: int) -> str:
    if np.count_nonzero(values == values) < MIN_PATIENTS:
        return HIDDEN
    cells = [f"{value:z.{digits}f}" for value in smoothed_quantiles(values, [0.5, 0.25, 0.75])]
    return f"{cells[0]} ({cells[1]}{' to ' if cells[1][0] == '-' else '–'}{cells[2]})"


def _count_rows(values: pd.Categorical, groups: list[np.ndarray]) -> list[tuple[str, list[str]]]:
    values = merge_rare(values)
    levels, codes = list(values.categories), values.codes.astype(np.intp) + 1
    if not levels:
        return [("", [HIDDEN] * (len(groups) + 1))]
    counts = np.transpose([np.bincount(codes[group], minlength=len(levels) + 1)[1:] for group in groups])
    totals = counts.sum(axis=0)
    if len(levels) > MAX_LEVELS:
        named = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[: MAX_LEVELS - 1])
        levels = [*(levels[i] for i in named), "(all others)"]
        counts = np.vstack([counts[named], totals - counts[named].sum(axis=0)])
    rows = []
    for level, own, hidden in zip(levels, counts, hidden_cells(counts), strict=True):
        cells = np.where(hidden, HIDDEN, list(map(_share, own, totals))).tolist()
        rows.append((level, [_share(own.sum(), totals.sum()), *cells]))
    return rows[1:] if [level.lower() for level in levels] == ["no", "yes"] else rows


def _share(count: int, total: int) -> str:
    return f"{count:,} ({count / total:.1%})" if count else "0"
