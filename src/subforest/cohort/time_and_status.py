"""Follow-up time and status, from the user's own columns and labels."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from subforest.cohort import column_names as names
from subforest.cohort.ambiguities import refuse_codes
from subforest.cohort.incomplete_rows import FEW, SIGNIFICANT, rank_sum
from subforest.cohort.missing_codes import suspect_dates
from subforest.cohort.options import CohortOptions
from subforest.cohort.screening_sample import peek
from subforest.cohort.table import Table
from subforest.cohort.values.cells import Unusable, as_column
from subforest.cohort.values.dates import spelled_dates
from subforest.cohort.values.labels import matcher
from subforest.cohort.values.spelling import MISSING_WORDS, loose
from subforest.cohort.values.units import unit_key
from subforest.core.errors import InputError, postponing_error
from subforest.core.limits import MAX_CAUSES
from subforest.core.notes import note
from subforest.core.outcome import CENSORED, DAYS, Outcome
from subforest.core.phrases import listing, option, options, quoted

ROLES = {0: "censored", 1: "event", 2: "competing"}
MISSING = -1
PLAIN = {0: "censored", 1: "event of interest", 2: "competing event"}
# How files write a unit of time, and the days in one.
_WRITTEN = {
    unit_key(word): days
    for spellings, days in [
        *zip(("days d", "weeks wks w", "months mos mths", "years yrs y"), DAYS.values(), strict=True),
        ("hours hrs h", 1 / 24),
        ("minutes mins", 1 / 1440),
        ("seconds secs", 1 / 86_400),
    ]
    for word in spellings.split()
}
_IN_A_NAME = re.compile(r"(?<!\d )\b(?:(d)ays|(w)(?:ee)?ks|(m)(?:onths|ths|os)|(y)(?:ea)?rs)\b")


def read_status(
    table: Table, column: str, spec: CohortOptions
) -> tuple[np.ndarray, list[str], dict[int, str]]:
    """Each row's status or MISSING, the causes' labels, and a name for each of the three roles."""
    values = table.labels(column)
    found = list(values.categories)
    named = {0: spec.censored, 1: spec.event, 2: [x for x in spec.competing if not of_indicator(table, x)]}
    role_of = label_roles(found, table.value_labels.get(column, {}), named, not spec.competing_status)
    absent = MISSING_WORDS - {"unknown"}
    left_over = [label for label in found if label not in role_of and label.lower() not in absent]
    if left_over:
        table.refuse(
            np.asarray(values.isin(left_over)),
            column,
            f"has labels with no stated meaning ({listing(map(quoted, left_over), 12)})",
            _ways_to_name(left_over, role_of, _rank_sums(table, column, spec), spec),
        )
    _refuse_doubtful_coding(table, column, role_of, named, spec)
    by_role = {role: [label for label in role_of if role_of[label] == role] for role in ROLES}
    causes = [", ".join(by_role[1] or spec.event or ["1"]), *by_role[2]]
    if len(causes) + len(spec.competing_status or spec.competing_time) > MAX_CAUSES:
        raise InputError(
            f"{table.name}: column {quoted(column)} has {len(causes):,} causes, past the limit of "
            f"{MAX_CAUSES}; give the rarer ones a common label."
        )
    code_of = role_of | {label: code for code, label in enumerate(by_role[2], 2)}
    status = np.array([*(code_of.get(label, MISSING) for label in found), MISSING], np.int8)[values.codes]
    if role_of and not by_role[0] and (empty := table.empty(column)).any():
        status[empty] = CENSORED
        note(
            "empty-status", f"Column {quoted(column)} has no value for the censored, so empty cells are that."
        )
    called = {role: PLAIN[role] if all(map(str.isdigit, x)) else ", ".join(x) for role, x in by_role.items()}
    return status, causes, called


def of_indicator(table: Table, entry: str) -> str | None:
    """The indicator's column, if an entry of the option `competing` has the form COLUMN=LABEL."""
    column = entry.partition("=")[0]
    return table.find(column) if "=" in entry and column in table else None


def _refuse_doubtful_coding(
    table: Table, column: str, role_of: dict[str, int], named: dict[int, list[str]], spec: CohortOptions
) -> None:
    """Stop where the default meanings of 0, 1 and 2 were used, and the file gives reason to doubt them."""
    unstated = {role: label for label, role in role_of.items() if not named[role]}
    if not spec.event and 1 not in unstated and "1" in role_of:
        remedy = f"name it with {option('event')}, and an indicator's as {option('competing')} COLUMN=LABEL"
        raise table.error(column, "has no label left for the event", remedy)
    if 2 in unstated and 0 not in role_of.values():
        one = next((label for label, role in role_of.items() if role == 1), 1)
        others = "the censored have an empty cell" if table.empty(column).any() else "truly all had an event"
        remedy = (
            f"if it is coded as in R say {options(censored=one, event=unstated[2])}, if as yes and no say "
            f"{options(event=one, censored=unstated[2])}, or if {others} say {options(competing=unstated[2])}"
        )
        raise table.error(column, "has no 0, so nobody would be censored", remedy)
    zero, one, two = (unstated.get(role, "") for role in ROLES)
    if zero and one:
        either_way = names.named_either_way(column) and not any(map(str.isalpha, zero))
        if names.named_for_censoring(column) or (either_way and _rank_sums(table, column, spec)[one] > 2):
            remedy = f"if so say {options(censored=one, event=zero)}, or else {options(event=one)}"
            raise table.error(column, "is named as if 1 meant no event", remedy)
    if not any(map(str.isalpha, zero + one + two)):
        return
    lengths = _rank_sums(table, column, spec)
    unlike_censoring = zero and not names.means_no_event(zero)
    competes = two and re.search(r"\b(without|before|competing)\b", names.words(one))  # 'Death without ESKD'
    contradicted = {
        0: unlike_censoring and (names.speaks_of_death(zero) or lengths[zero] < -SIGNIFICANT),
        1: names.means_no_event(one) or competes,
        2: names.means_no_event(two),
    }
    for role in filter(contradicted.get, unstated):
        problem = f"has the label {quoted(unstated[role])} for the code {role}, which by default means "
        stated = {label: role for label, role in role_of.items() if named[role]}
        remedy = _ways_to_name(list(unstated.values()), stated, lengths, spec)
        raise table.error(column, problem + PLAIN[role], remedy)


def _rank_sums(table: Table, column: str, spec: CohortOptions) -> dict[str, float]:
    """For each label of the status, how much longer its follow-up is than the others', as Wilcoxon's z."""
    rows, labels = slice(None, None, len(table) // 5000 + 1), table.labels(column)
    time, codes = peek(table.subset(rows), str(spec.time or spec.end), spec.start), labels.codes[rows]
    if not isinstance(time, np.ndarray) or len(labels.categories) > MAX_CAUSES:
        return dict.fromkeys(labels.categories, 0.0)
    return {x: rank_sum(time[codes == k], time[codes != k])[1] for k, x in enumerate(labels.categories)}


def _ways_to_name(
    left: list[str], role_of: dict[str, int], lengths: dict[str, float], spec: CohortOptions
) -> str:
    """The likeliest options to give the labels that are `left` a meaning, and the general advice."""
    general = f"name each with {', '.join(map(option, ROLES.values()))} or {option('missing')}"
    if len(left) > MAX_CAUSES:
        return general
    if {0, 1} <= set(role_of.values()) and not any(map(names.means_no_event, left)):
        competing = ",".join([*(label for label, role in role_of.items() if role == 2), *left])
        return f"if they are competing events say {option('competing', competing)}, or else {general}"
    left = [label for label, role in role_of.items() if not getattr(spec, ROLES[role])] + left
    censored = list(filter(names.means_no_event, left))
    if not censored and not spec.censored:
        censored = [max(left, key=lambda label: (not names.speaks_of_death(label), lengths[label]))]
    events = sorted((label for label in left if label not in censored), key=names.speaks_of_death)
    first = int(not spec.event)
    guess = {"censored": censored, "event": events[:first], "competing": events[first:]}
    return f"perhaps {options(**{role: x for role, x in guess.items() if x})}, or else {general}"


def without_absent_causes(outcome: Outcome) -> Outcome:
    """The outcome, renumbered to leave out the competing causes that nobody has."""
    kept = np.bincount(outcome.status, minlength=len(outcome.causes) + 1) > 0
    kept[:2] = True
    causes = [outcome.causes[i] for i in np.flatnonzero(kept[1:])]
    return replace(outcome, status=(np.cumsum(kept) - 1).astype(np.int8)[outcome.status], causes=causes)


def read_time(
    table: Table, column: str, unit: str | None, spec: CohortOptions | None = None
) -> tuple[np.ndarray, str | None]:
    """Times and their unit. Where the file records a unit, they are converted to the one asked for.

    With the user's `spec`, what seems to be a code for missing stops the run, unless they keep it.
    """
    if table.kind(column) == "dates":
        remedy = f"use {option('start')} and {option('end')}, not {option('time')}"
        raise table.error(column, f"holds dates: {remedy}")
    time = table.numbers(column)
    if spec and column not in table.find_all(spec.keep):
        with postponing_error():
            refuse_codes(table, column, np.where(time < 0, np.nan, time), is_time=True)
    if np.any(time < 0):
        code = option("missing", f"{column}={np.nanmin(time):.10g}")
        table.refuse(time < 0, column, "is negative", f"correct it, or if that means unknown say {code}")
    if beside := unit_column(table, column):
        written = table.labels(beside)
    elif table.find(column) in table.units:
        written = pd.Categorical([table.units[table.find(column)]])
    else:
        return time, unit
    units, days = listing(written.categories), [_WRITTEN.get(unit_key(x), 0) for x in written.categories]
    if not all(days):
        raise table.error(column, f"is in {quoted(units)}, which is no known unit of time")
    longest = next((name for name in DAYS if DAYS[name] == max(days)), "days")
    if not unit and len(set(days)) > 1:
        remedy = f"say which the horizons are in, as in {option('time_unit', longest)}"
        raise table.error(column, f"is in several units ({units})", remedy)
    if set(days) == {DAYS[unit := unit or longest]}:
        return time, unit
    note("converted", f"Column {quoted(column)} was converted from {units} to {unit}.")
    return time * np.array([*days, np.nan])[written.codes] / DAYS[unit], unit


def unit_column(table: Table, time: str) -> str | None:
    """A column that gives the unit of each time."""
    for name in (name for name in table.unit_names if names.gives_unit_of(name, time, is_time=True)):
        labels = list(getattr(peek(table, name), "categories", ()))
        if labels and all(unit_key(label) in _WRITTEN for label in labels):
            return name
    return None


def named_unit(table: Table, column: str, spec: CohortOptions) -> str | None:
    """The unit that only a column's name gives, as in 'fu_months', unless the user overrules the name."""
    column = table.find(column)
    if column in (*table.units, *table.find_all(spec.keep)) or unit_column(table, column):
        return None
    return _unit_in_name(column)


def days_in_unit(table: Table, column: str) -> float | None:
    """How many days the unit of a column that has been read lasts, if its cells or its name give one."""
    return _WRITTEN.get(unit_key(table.units.get(column) or _unit_in_name(column) or "none"))


def _unit_in_name(column: str) -> str | None:
    found = _IN_A_NAME.findall(names.words(column))
    return next(unit for unit in DAYS if unit[0] in found[0]) if len(found) == 1 else None


def zeros_for_unknown(outcome: Outcome) -> np.ndarray:
    """Marks times of 0, if most patients of one status have that and hardly any other patient."""
    zero = outcome.time == 0
    for code in np.unique(outcome.status[zero]):
        own = outcome.status == code
        if np.sum(zero & own) >= max(FEW, own.sum() / 2) and np.sum(zero & ~own) < 0.1 * np.sum(~own):
            return zero & own
    return np.zeros_like(zero)


def time_between(start: np.ndarray, end: np.ndarray, unit: str, like: np.ndarray | None = None) -> np.ndarray:
    """The time from start to end. A year has 365.25 days, unless follow-up often ends on anniversaries.

    Those then count as whole years or months. Otherwise 730 days would fall short of 2 years, and a complete
    follow-up would count as censored. The ends `like` decide that in place of these, so that an entry and an
    exit on one date get one time.
    """
    start, end = np.broadcast_arrays(start, end)
    time = (end - start) / np.timedelta64(1, "D") / DAYS[unit]
    if unit not in ("months", "years"):
        return time
    per_unit = round(DAYS[unit] / DAYS["months"])
    few = slice(None, None, len(time) // 5000 + 1)
    ends = (end if like is None else like)[few]
    lengths = (ends - start[few]) / np.timedelta64(1, "D") / DAYS["months"]
    _, months, days_past = _anniversaries(start[few], ends, lengths, 1)
    on_the_day, n = months[days_past == 0], len(time[few])
    # By chance, one follow-up in 30 ends on the same day of a month, and one in 365 on that of a year.
    if np.sum(on_the_day % 12 > 0) > 2 * n / 30 + np.sqrt(n) / 2:
        step = 1
    elif np.sum(on_the_day % 12 == 0) > 3 * n / 365:
        step = 12
    else:
        return time
    rows, months, days_past = _anniversaries(start, end, time * per_unit, step)
    wrong_side = np.sign(days_past) != np.sign(time[rows] - months / per_unit)
    time[rows[wrong_side]] = (months / per_unit + days_past / DAYS[unit])[wrong_side]
    return time


def _anniversaries(
    start: np.ndarray, end: np.ndarray, months: np.ndarray, step: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows that end near a multiple of `step` months, that multiple, and their days past its date."""
    whole = np.rint(months / step) * step
    rows = np.flatnonzero((np.abs(months - whole) < 4 / DAYS["months"]) & (whole > 0))
    whole, first = whole[rows].astype(int), start[rows].astype("M8[D]")
    month, day = first.astype("M8[M]"), np.timedelta64(1, "D")
    anniversary = np.minimum((month + whole) + (first - month), (month + whole + 1) - day)
    return rows, whole, (end[rows].astype("M8[D]") - anniversary) / day


def read_dates_apart(table: Table, end: str, unit: str, spec: CohortOptions) -> np.ndarray:
    """The time from the start to `end`. A far end after the user's closing date stands for none."""
    start, kept = table.find(str(spec.start)), table.find_all(spec.keep)
    beside = [start, end, *filter(None, [spec.entry])]
    dates = {start: table.dates(start, beside), end: table.dates(end, beside)}
    if start not in kept:
        refuse_far_dates(table, start, dates[start])
    for day in suspect_dates(own := dates[end], True) if end not in kept else ():
        rows = own.astype("M8[D]") == np.datetime64(day)
        is_open = np.datetime64(day) > np.fmax.reduce(own[~rows]).astype("M8[D]")
        if is_open and spec.closing_date:
            if spec.closing_date in table or np.datetime64(day) > closing_day(table, spec.closing_date):
                dates[end] = np.where(rows, np.datetime64("NaT"), own)
            continue
        is_last = is_open and end == table.find(str(spec.end))
        _refuse_day(table, end, day, rows, closing_remedy(own[~rows]) if is_last else "")
    time = time_between(dates[start], dates[end], unit)
    table.refuse(time < 0, end, f"is before {quoted(start)}")
    remedy = f"if such a date stands for 'none', name it with {option('missing')}"
    table.refuse(
        time * DAYS[unit] > 130 * DAYS["years"], end, f"is over 130 years after {quoted(start)}", remedy
    )
    return time


def refuse_far_dates(table: Table, column: str, dates: np.ndarray) -> None:
    """Stop at a date such as 1900-01-01, which may stand for none."""
    for day in suspect_dates(dates, False):
        _refuse_day(table, column, day, dates.astype("M8[D]") == np.datetime64(day))


def _refuse_day(table: Table, column: str, day: str, rows: np.ndarray, remedy: str = "") -> None:
    cell = f"{column}={table.text(column)[rows.argmax()]}"
    remedy = remedy or f"if it stands for 'none' say {option('missing', cell)}"
    remedy += f", or if it is right say {option('keep', column)}"
    table.refuse(rows, column, f"has {day}, years from every other date,", remedy)


def closing_remedy(ends: np.ndarray) -> str:
    """The advice to give a closing date, with the last of these end dates as an example."""
    closing = option("closing_date", str(np.fmax.reduce(ends).astype("M8[D]")))
    return f"if those without an event were followed until the study closed, say when, as in {closing}"


def closing_day(table: Table, text: str) -> np.datetime64:
    """A date that the user typed, read as the table's own are."""
    try:
        return spelled_dates("", as_column([text]), table.date_order, frozenset())[0]
    except Unusable:
        raise InputError(
            f"{quoted(text)} is neither a column of {table.name} nor a date as YYYY-MM-DD."
        ) from None


def label_roles(
    found: list[str], book: dict[str, str], named: dict[int, list[str]], note_unused: bool
) -> dict[str, int]:
    """The role (0, 1 or 2) of each label, in the user's order. A label may also be named by its code."""
    book = {label.partition(":")[0].strip(): label for label in found if ":" in label} | book  # 1:DECEASED
    by_label, by_code = matcher(found), matcher(book)

    def spelled(text: str) -> list[str]:
        label = by_label(text) or by_label(book.get(by_code(text), ""))
        same = [other for other in found if loose(other) == loose(label or text)]
        return [label] if label and not any(map(str.isdigit, same)) else same

    role_of: dict[str, int] = {}
    for role, entries in named.items():
        name = ROLES[role]
        for entry in entries:
            for text in [entry] if spelled(entry) else entry.split(","):
                if note_unused and not spelled(text):
                    note("unused-label", f"No row has the status {quoted(text)}, given as {option(name)}.")
                for label in spelled(text):
                    if role_of.setdefault(label, role) != role:
                        both = f"{option(ROLES[role_of[label]])} and {option(name)}"
                        raise InputError(f"The status {quoted(label)} is given as both {both}.")
    for role, entries in named.items():
        if not entries:
            for label in spelled(str(role)):
                role_of.setdefault(label, role)
    return role_of
