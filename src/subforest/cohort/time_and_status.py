"""Follow-up time and status, from the user's own columns and labels."""

import re
from dataclasses import replace

import numpy as np

from subforest.cohort.ambiguities import possible_codes
from subforest.cohort.column_names import words
from subforest.cohort.options import CohortOptions
from subforest.cohort.placeholders import suspect_dates
from subforest.cohort.table import Table
from subforest.cohort.values.cells import Unusable
from subforest.cohort.values.labels import matcher
from subforest.cohort.values.recoding import empty_cells
from subforest.cohort.values.spelling import MISSING_WORDS, loose
from subforest.cohort.values.units import unit_key
from subforest.core.errors import InputError, raise_later
from subforest.core.limits import MAX_CAUSES
from subforest.core.notes import note
from subforest.core.outcome import CENSORED, DAYS, Outcome
from subforest.core.phrases import listing, option, options, quoted

ROLES = {0: "censored", 1: "event", 2: "competing"}
MISSING = -1
PLAIN = {0: "censored", 1: "event of interest", 2: "competing event"}
_NAMED_FOR_CENSORING = re.compile(r"(is )?(cnsr|censor(ed|ing)?|alive|survived|living)( flag| ind\w*)?")
_EVENT_FREE = re.compile(r"(\d )?(censored|(still )?alive|living|no|none|no event|event free|disease ?free)")
_DEAD = re.compile(r"(\d )?(dead|died|death|deceased|event|yes)")
# How files write a unit of time, and the days in one.
_WRITTEN = {
    unit_key(word): days
    for names, days in [
        *zip(("days d", "weeks wks w", "months mos mths", "years yrs y"), DAYS.values(), strict=True),
        ("hours hrs h", 1 / 24),
        ("minutes mins", 1 / 1440),
        ("seconds secs", 1 / 86_400),
    ]
    for word in names.split()
}


def read_status(
    table: Table, column: str, spec: CohortOptions
) -> tuple[np.ndarray, list[str], dict[int, str]]:
    """Each row's status or MISSING, the causes' labels, and a name for each of the three roles."""
    values = table.labels(column)
    found = list(values.categories)
    named = {role: getattr(spec, name) for role, name in ROLES.items()}
    role_of = label_roles(found, table.value_labels.get(column, {}), named, tell=not spec.competing_status)
    absent = MISSING_WORDS - {"unknown"}
    left_over = [label for label in found if label not in role_of and label.lower() not in absent]
    if left_over:
        table.refuse(
            np.asarray(values.isin(left_over)),
            column,
            f"has labels with no stated meaning ({listing(map(quoted, left_over), 12)})",
            _settling(left_over, role_of),
        )
    _refuse_doubtful_coding(table, column, role_of, spec)
    by_role = {role: [label for label in role_of if role_of[label] == role] for role in ROLES}
    causes = [", ".join(by_role[1] or spec.event or ["1"]), *by_role[2]]
    if len(causes) + len(spec.competing_status or spec.competing_time) > MAX_CAUSES:
        raise InputError(
            f"{table.name}: column {quoted(column)} has {len(causes):,} causes, past the limit of "
            f"{MAX_CAUSES}; give the rarer ones a common label."
        )
    code_of = role_of | {label: code for code, label in enumerate(by_role[2], 2)}
    status = np.array([*(code_of.get(label, MISSING) for label in found), MISSING], np.int8)[values.codes]
    if role_of and not by_role[0] and (empty := empty_cells(table.column(column))).any():
        status[empty] = CENSORED
        note(
            "empty-status", f"Column {quoted(column)} has no value for the censored, so empty cells are that."
        )
    names = {role: PLAIN[role] if all(map(str.isdigit, x)) else ", ".join(x) for role, x in by_role.items()}
    return status, causes, names


def _refuse_doubtful_coding(table: Table, column: str, role_of: dict[str, int], spec: CohortOptions) -> None:
    """Stop where the default meanings of 0, 1 and 2 were used, and the file gives reason to doubt them."""
    unstated = {role: label for label, role in role_of.items() if not getattr(spec, ROLES[role])}
    if 2 in unstated and 0 not in role_of.values():
        one = next((label for label, role in role_of.items() if role == 1), 1)
        remedy = (
            f"if it is coded as in R say {options(censored=one, event=unstated[2])}, if as yes and no say "
            f"{options(event=one, censored=unstated[2])}, or if truly all had an event say "
            f"{options(competing=unstated[2])}"
        )
        table.fail(column, Unusable("has no 0, so nobody would be censored", None, remedy))
    if unstated.keys() >= {0, 1} and _NAMED_FOR_CENSORING.fullmatch(words(column)):
        zero, one = unstated[0], unstated[1]
        remedy = f"if so say {options(censored=one, event=zero)}, or else {options(event=one)}"
        table.fail(column, Unusable("is named as if 1 meant no event", None, remedy))
    for role, label in unstated.items():
        event_free, dead = _EVENT_FREE.fullmatch(words(label)), _DEAD.fullmatch(words(label))
        if dead if role == CENSORED else event_free:
            problem = (
                f"has the label {quoted(label)} for the code {role}, which by default means {PLAIN[role]}"
            )
            remedy = f"name each label with {', '.join(map(option, ROLES.values()))}"
            table.fail(column, Unusable(problem, None, remedy))


def without_absent_causes(outcome: Outcome) -> Outcome:
    """Without the competing causes that nobody has."""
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
        table.fail(
            column, Unusable(f"holds dates: use {option('start')} and {option('end')}, not {option('time')}")
        )
    time = table.numbers(column)
    if spec and column not in table.find_all(spec.keep):
        for error in possible_codes(table, {column: np.where(time < 0, np.nan, time)}):
            raise_later(error)
    if np.any(time < 0):
        code = option("missing", f"{column}={np.nanmin(time):.10g}")
        table.refuse(time < 0, column, "is negative", f"correct it, or if that means unknown say {code}")
    written = table.units.get(table.find(column))
    if written is None:
        return time, unit
    if unit_key(written) not in _WRITTEN:
        table.fail(column, Unusable(f"is in {quoted(written)}, which is no known unit of time"))
    days = _WRITTEN[unit_key(written)]
    unit = unit or next((name for name in DAYS if DAYS[name] == days), "days")
    if days == DAYS[unit]:
        return time, unit
    note("converted", f"Column {quoted(column)} was converted from {written} to {unit}.")
    return time * days / DAYS[unit], unit


def time_between(start: np.ndarray, end: np.ndarray, unit: str) -> np.ndarray:
    """A year has 365.25 days. But where follow-up is planned to end on an anniversary, that is exact.

    Or else 730 days would fall short of 2 years, and a complete follow-up would count as censored.
    """
    start, end = np.broadcast_arrays(start, end)
    time = (end - start) / np.timedelta64(1, "D") / DAYS[unit]
    if unit not in ("months", "years"):
        return time
    per_unit = round(DAYS[unit] / DAYS["months"])
    few = slice(None, None, len(time) // 5000 + 1)
    _, months, days_past = _anniversaries(start[few], end[few], time[few] * per_unit, 1)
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


def read_dates_apart(table: Table, start: str, end: str, unit: str) -> np.ndarray:
    dates = {start: table.dates(start, [end]), end: table.dates(end, [start])}
    for column, own in dates.items():
        for day in suspect_dates(own):
            rows = own.astype("M8[D]") == np.datetime64(day)
            cell = f"{column}={table.text(column)[rows.argmax()]}"
            remedy = f"correct it, or if it stands for 'none' say {option('missing', cell)}"
            table.refuse(rows, column, f"has {day}, decades from every other date,", remedy)
    time = time_between(dates[start], dates[end], unit)
    table.refuse(time < 0, end, f"is before {quoted(start)}")
    remedy = f"if such a date stands for 'none', name it with {option('missing')}"
    table.refuse(
        time * DAYS[unit] > 130 * DAYS["years"], end, f"is over 130 years after {quoted(start)}", remedy
    )
    return time


def _settling(left_over: list[str], role_of: dict[str, int]) -> str:
    """The options that would give these labels a meaning."""
    general = f"name each with {', '.join(map(option, ROLES.values()))} or {option('missing')}"
    if not {0, 1} <= set(role_of.values()) or len(left_over) > MAX_CAUSES:
        return general
    competing = ",".join([*(label for label, role in role_of.items() if role == 2), *left_over])
    return f"if they are competing events say {option('competing', competing)}, or else {general}"


def label_roles(
    found: list[str], book: dict[str, str], named: dict[int, list[str]], tell: bool
) -> dict[str, int]:
    """Each found label's role, in the user's order. A file's code for a label also names it."""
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
                if tell and not spelled(text):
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
