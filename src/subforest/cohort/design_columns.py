"""Entry, sampling weights and clusters, from the user's own columns."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from subforest.cohort import column_names as names
from subforest.cohort import repeats, time_and_status
from subforest.cohort.ambiguities import refuse_codes
from subforest.cohort.incomplete_rows import FEW
from subforest.cohort.options import CohortOptions
from subforest.cohort.table import Table
from subforest.cohort.values.recoding import EMPTY
from subforest.cohort.values.spelling import fold
from subforest.core.cohort_design import clashing_rows, copies_of, with_design
from subforest.core.errors import InputError
from subforest.core.inputs import naming_rows
from subforest.core.limits import MAX_CATEGORIES
from subforest.core.notes import note
from subforest.core.outcome import CENSORED, DAYS, EVENT, Outcome, to_ten_digits
from subforest.core.phrases import counted, option, quoted
from subforest.core.vocabulary import NO, TICKS, YES

_STRAYS = 0.05  # of an outcome's rows may lie outside a subcohort by mistake, as when a case is judged anew


class Unusable(NamedTuple):
    """Rows to leave out. There is a `remedy` if they lack something, and none if they count for nothing."""

    rows: np.ndarray
    reason: str
    remedy: str | None = None


def read_design(table: Table, roles: dict[str, str], spec: CohortOptions, outcome: Outcome) -> Outcome:
    """The outcome with the columns as they stand: NaN where one is missing, or a cluster of -1."""
    if "entry" in roles:
        entry = to_ten_digits(_read_entry(table, roles, spec, outcome))
        outcome = replace(outcome, time=to_ten_digits(outcome.time), entry=entry)
        _refuse_late_entries(table, roles, spec, outcome)
    if "weights" in roles:
        outcome = replace(outcome, weight=_read_weights(table, roles["weights"], spec))
    if "subcohort" in roles:
        outcome = replace(outcome, weight=_case_cohort_weights(table, roles, spec.cohort_size, outcome))
    if "cluster" in roles:
        outcome = replace(outcome, cluster=_read_clusters(table, roles["cluster"]))
    return outcome


def unusable_rows(roles: dict[str, str], outcome: Outcome) -> Iterator[Unusable]:
    """Each kind of row that `read_design` leaves without a part to play."""

    def lacking(rows: np.ndarray, role: str, what: str, empty_means: str) -> Unusable:
        zero = option("recode", f"{roles[role]}:{EMPTY}=0")
        remedy = f"if an empty cell means {empty_means}, say {zero}" if empty_means else ""
        return Unusable(rows, f"No {what} in column {quoted(roles[role])}", remedy)

    if outcome.weight is not None and "subcohort" in roles:
        yield Unusable(outcome.weight == 0, "Neither a case nor in the subcohort")
    elif outcome.weight is not None:
        yield Unusable(outcome.weight == 0, f"A weight of 0 in column {quoted(roles['weights'])}")
        yield lacking(np.isnan(outcome.weight), "weights", "weight", "not sampled")
    if outcome.entry is not None:
        yield lacking(np.isnan(outcome.entry), "entry", "entry", "followed from the start")
        never = (outcome.entry > 0) & (outcome.entry >= outcome.time)
        yield Unusable(never, "Never at risk, as follow-up ended by the time of entry")
    if outcome.cluster is not None:
        yield lacking(outcome.cluster < 0, "cluster", "cluster", "")


def checked_design(table: Table, roles: dict[str, str], spec: CohortOptions, outcome: Outcome) -> Outcome:
    """The outcome of the rows that are left, with the patients to whom they belong."""
    one_set = repeats.last_imputed_set(table, roles["imputation"]) if "imputation" in roles else slice(None)
    id = np.arange(len(table)) if {"id", "cluster"} <= roles.keys() else None
    if "id" in roles and table.subset(one_set).repeats(roles["id"]).any():
        id = replace(table, id=roles["id"]).patients()
    plain = replace(outcome, entry=None, weight=None, cluster=None)
    with naming_rows(table):
        outcome = with_design(plain, outcome.entry, outcome.weight, outcome.cluster, id)
    if outcome.patient is None:
        return outcome
    repeats.check_patients(table.subset(one_set), roles, spec, outcome.take(one_set))
    return outcome if roles.get("id") in (None, roles.get("cluster")) else _counting_once(outcome)


def _counting_once(outcome: Outcome) -> Outcome:
    """Let the rows that repeat a patient's follow-up share one patient's weight.

    Those who live longer have more visits, so counting each row would understate every risk.
    """
    assert outcome.patient is not None
    copies = copies_of(outcome)
    if copies.min() == copies.max() or clashing_rows(outcome, outcome.patient).any():
        return outcome
    return replace(outcome, weight=outcome.weights / copies)


def _read_entry(table: Table, roles: dict[str, str], spec: CohortOptions, outcome: Outcome) -> np.ndarray:
    column = roles["entry"]
    if "start" in roles and _holds_dates(table, column, outcome):
        return _time_to_entry(table, roles, spec, outcome.unit or "years")
    if table.kind(column) == "dates":
        remedy = (
            f"in place of {option('time')}, give the date from which time counts, such as that of birth, as "
            f"{option('start')}, and the last date as {option('end')}"
        )
        raise table.error(column, "holds dates", remedy)
    unit = outcome.unit or time_and_status.named_unit(table, roles.get("time", column), spec)
    return entry_times(table, column, unit, spec)


def entry_times(table: Table, column: str, unit: str | None, spec: CohortOptions) -> np.ndarray:
    """A column of times, converted to the `unit` if its cells or its name give another."""
    entry = time_and_status.read_time(table, column, unit, spec)[0]
    if unit and (own := time_and_status.named_unit(table, column, spec)) not in (None, unit):
        note(
            "converted", f"Column {quoted(column)} was converted from {own}, which its name gives, to {unit}."
        )
        return entry * DAYS[str(own)] / DAYS[unit]
    return entry


def _holds_dates(table: Table, column: str, outcome: Outcome) -> bool:
    """Numbers are a spreadsheet's dates, or written as 20240131, if as times they would be too late."""
    if table.kind(column) != "numbers":
        return True
    values = table.numbers(column)
    return bool(np.sum((values > 25_000) & (values > outcome.time)) > np.sum(values >= 0) / 2)


def _time_to_entry(table: Table, roles: dict[str, str], spec: CohortOptions, unit: str) -> np.ndarray:
    """The time from the start to the date of entry. Whoever entered before the start is at risk from it."""
    dated = [roles[role] for role in ("start", "entry", "end")]
    start, entry, end = (table.dates(column, dated) for column in dated)
    if dated[1] not in table.find_all(spec.keep):
        time_and_status.refuse_far_dates(table, dated[1], entry)
    if early := int(np.sum(entry < start)):
        text = f"In {counted(early, 'row')}, {quoted(dated[1])} is before {quoted(dated[0])}"
        note("early-entry", f"{text}, so follow-up counts from the latter.")
    return time_and_status.time_between(start, np.maximum(entry, start), unit, like=end)


def _refuse_late_entries(table: Table, roles: dict[str, str], spec: CohortOptions, outcome: Outcome) -> None:
    """Stop if follow-up ends before entry, if an empty entry may mean 0, or if many events tie with entry."""
    column, end, entry = roles["entry"], quoted(roles.get("time") or roles["end"]), outcome.entries
    late, anyway = entry > outcome.time, option("drop_incomplete", True)
    if late.mean() > 0.5:
        remedy = (
            "both must count from the same origin, in the same unit, as the ages at entry and at exit do: to "
            "a length of follow-up, add the entry"
        )
        table.refuse(late, column, f"is after {end}", remedy)
    if spec.drop_incomplete:
        return
    remedy = f"correct it, or to leave out those who were never at risk say {anyway}"
    table.refuse(late, column, f"is after {end}", remedy)
    if (empty := np.isnan(entry)).sum() >= max(FEW, 0.02 * len(entry)) and not np.any(entry == 0):
        zero = option("recode", f"{column}:{EMPTY}=0")
        remedy = f"if that means followed from the start say {zero}, or to leave them out say {anyway}"
        table.refuse(empty, column, "is never 0, but empty", remedy)
    events = outcome.status != CENSORED
    tied = events & (entry > 0) & (entry == outcome.time)
    if tied.sum() >= max(FEW, 0.05 * events.sum()):
        problem = f"equals {end} for {tied.sum() / events.sum():.0%} of the events, which would be lost,"
        remedy = f"give finer times, or if those events came before entry say {anyway}"
        table.refuse(tied, column, problem, remedy)


def _read_weights(table: Table, column: str, spec: CohortOptions) -> np.ndarray:
    weight = table.numbers(column)
    if np.any(weight < 0):
        code = option("missing", f"{column}={np.nanmin(weight):.10g}")
        table.refuse(weight < 0, column, "is negative", f"correct it, or if that means unknown say {code}")
    if column not in table.find_all(spec.keep):
        refuse_codes(table, column, weight)
        if names.named_as_probability(column) and not np.any(weight > 1):
            remedy = f"give 1 divided by it, or if it is a weight already say {option('keep', column)}"
            raise table.error(column, "seems to be the chance of being sampled", remedy)
    return weight


def _case_cohort_weights(
    table: Table, roles: dict[str, str], size: int | None, outcome: Outcome
) -> np.ndarray:
    """Cases count once, and the subcohort's other members share the rest of the cohort between them.

    That is estimator II of Borgan et al. (Lifetime Data Analysis, 2000), with one stratum. In a file of the
    sample alone, the cases are those of each cause that was sampled in full. A file with many censored
    patients outside the subcohort holds the whole cohort, and its cases are those with the event of interest.
    """
    column = roles["subcohort"]
    if "imputation" in roles or ("id" in roles and table.repeats(roles["id"]).any()):
        raise table.error(column, "needs one row per patient", f"give {option('weights')} instead")
    labels = table.labels(column)
    yes, no = ([x for x in labels.categories if fold(x) in words] for words in (YES | TICKS, NO))
    table.refuse(~labels.isin(yes + no) & ~table.empty(column), column, "is neither 1 nor 0, yes nor no,")
    member = np.asarray(labels.isin(yes))
    censored = outcome.status == CENSORED
    whole = np.sum(~member & censored) > _STRAYS * censored.sum()
    if size is None and not whole:
        remedy = f"say how many were in the cohort that it was drawn from, with {option('cohort_size')}"
        raise table.error(column, "gives the sample, but not what it stands for", remedy)
    if size is not None and size < len(table):
        raise InputError(f"{option('cohort_size', size)} is less than the {len(table):,} in {table.name}.")
    in_full = [EVENT] if whole or size is None else _sampled_in_full(table, column, member, outcome, size)
    case = np.isin(outcome.status, in_full)
    if not np.any(member & ~case):
        raise table.error(column, "marks nobody but cases, so it is no subcohort")
    return np.where(case, 1.0, member * ((size or len(table)) - case.sum()) / np.sum(member & ~case))


def _sampled_in_full(table: Table, column: str, member: np.ndarray, outcome: Outcome, size: int) -> list[int]:
    """The causes of which the subcohort holds no more than its share. Any other must lie within it."""
    found, share = [], member.sum() / size
    for code, label in enumerate(outcome.causes, 1):
        inside, outside = (int(np.sum((outcome.status == code) & each)) for each in (member, ~member))
        by_chance = scipy.special.bdtrc(inside - 1, inside + outside, share)
        if (outside or code == EVENT) and by_chance > 1e-4:
            found.append(code)
        elif outside > max(_STRAYS * inside, FEW):
            problem = (
                f"marks {share:.0%} of the cohort but {inside / (inside + outside):.0%} of those with "
                f"{quoted(str(label))}, so these were neither all sampled nor all left to chance"
            )
            raise table.error(column, problem, f"check {option('cohort_size')}, or give {option('weights')}")
    return found


def _read_clusters(table: Table, column: str) -> np.ndarray:
    """Among a few clusters, as of centres, spellings are merged as those of any category are."""
    codes = table.codes(column)
    return np.where(codes < 0, -1, table.labels(column).codes) if codes.max() < MAX_CATEGORIES else codes
