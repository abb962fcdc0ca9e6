"""Patients who fill several rows. A model that meets them twice seems to predict what it only recalls."""

from collections.abc import Iterable
from typing import NoReturn

import numpy as np
import pandas as pd

from subforest.cohort import column_names
from subforest.cohort.incomplete_rows import FEW, SIGNIFICANT
from subforest.cohort.options import CohortOptions
from subforest.cohort.screening_sample import MAX_UNREAD, Values, as_floats, correlation, peek
from subforest.cohort.table import Table, row_list
from subforest.core.cohort_design import clashing_rows, copies_of, first_rows
from subforest.core.errors import InputError
from subforest.core.notes import note
from subforest.core.outcome import Outcome
from subforest.core.phrases import in_library, option, quoted

ROWS = 2000  # that the comparisons use
_IMPUTATION = (".imp", "_mi_m", "_mj", "imputation_", "_imputation_")  # of mice, Stata, ice, SPSS and SAS
_REDCAP = ("redcap_event_name", "redcap_repeat_instance", "event name", "repeat instance")


def refuse_repeated_identifiers(table: Table, roles: dict[str, str], has_outcome: np.ndarray) -> None:
    """Stop at a column that numbers imputed sets, or at an identifier in several rows that has no role."""
    id = roles.get("id")
    for name in _IMPUTATION:
        if name in table and len(table.column(name).unique()) > 1:
            raise table.error(
                name, "numbers stacked imputed data sets, so patients repeat", _stacked_remedy()
            )

    def refuse(name: str, repeated: np.ndarray) -> None:
        reshape = "records span rows, as in REDCap's longitudinal exports: reshape to one row per patient"
        reshape += f", or {_as_visits(name)}"
        remedy = reshape if np.any(repeated & ~has_outcome) else _remedy(name)
        table.refuse(repeated, name, "repeats identifiers", remedy)

    first, named = table.names[0], [name for name in table.names if column_names.named_as_patient(name)]
    if id:
        if (repeated := table.repeats(id)).any():
            # `check_patients` judges the rest. A stray row without a status is only left out.
            if np.sum(repeated & ~has_outcome) > 0.2 * repeated.sum():
                refuse(id, repeated)
            return
    elif any(name in table for name in _REDCAP) or has_outcome.mean() < 0.7:
        # One row has a record's outcome and others its covariates, under whatever name in the first column.
        repeated = table.repeats(first)
        if repeated[has_outcome].mean() > 0.5 and not table.subset(has_outcome).repeats(first).any():
            refuse(first, repeated)
    unique = bool(id)
    for name in sorted(named, key=column_names.named_ambiguously):
        if name == id or (unique and column_names.named_ambiguously(name)):
            continue
        repeated = table.repeats(name)
        if not repeated.any():
            unique = True
        elif name != roles.get("cluster") and _could_identify(table, name):
            refuse(name, repeated)


def check_patients(table: Table, roles: dict[str, str], spec: CohortOptions, outcome: Outcome) -> None:
    """Stop unless the rows that share an identifier are periods of one follow-up, or harmless repeats.

    Whoever names the column as the cluster, or allows repeats, has said that the rows are as they should be.
    """
    assert outcome.patient is not None
    column, anyway = roles.get("id") or roles["cluster"], option("allow_repeats", True)
    stated = spec.allow_repeats or column == roles.get("cluster")
    if (clashing := clashing_rows(outcome, outcome.patient)).any():
        problem = "repeats identifiers, with follow-up that overlaps or goes on after an event,"
        remedy = (
            f"if they are periods of one follow-up, name their start with {option('entry')} and keep none "
            f"after an event; if each is an outcome of its own, as of two eyes, say {anyway}; if they are "
            f"different patients, leave out {option('id')} as well"
        )
        return None if stated else table.refuse(clashing, column, problem, remedy)
    copies = copies_of(outcome)
    first = outcome.take(first_rows(outcome))
    counts = 1.0 * copies[first_rows(outcome)]
    signs = (correlation(counts, each)[1] for each in (first.time, 1.0 * (first.status > 0)))
    if max(map(abs, signs)) > SIGNIFICANT:
        problem = "repeats identifiers, as visits do: how many rows a patient has depends on how they fared"
        remedy = f"keep each patient's first row, or name the time of each visit with {option('entry')}"
        remedy += f", or {_as_visits(column)}"
        if not stated:
            remedy += f", or to take later values as known at the start say {anyway}"
            raise table.error(column, problem, remedy)
        harm = "Later values are taken as known at the start, which flatters a model"
        harm = "Every row counts, which biases the risks" if column == roles.get("cluster") else harm
        note("uneven-repeats", f"Column {quoted(column)} {problem}. {harm}; {remedy}.", "caution")
    elif not stated and len(np.unique(outcome.patient[copies > 1])) < max(FEW, 0.05 * len(first)):
        remedy = f"remove the copies, or if they are meant say {anyway}"
        table.refuse(copies > 1, column, "repeats identifiers", remedy)


def refuse_copies(
    table: Table, outcome: Outcome, frame: pd.DataFrame, unread: list[str], imputation: str | None
) -> None:
    """Stop if the values show repeated patients, whatever the columns are called."""
    if imputation:
        one = last_imputed_set(table, imputation)
        table, outcome, frame = table.subset(one), outcome.take(one), frame[one]
    time, status = outcome.time, outcome.status
    covariates = {name: frame[name].values for name in frame.columns[:MAX_UNREAD]}
    if (copies := _copies_of_all(outcome)) > 1:
        rows = table.rows[(time == time[0]) & (status == status[0])]
        found = f"every outcome occurs {copies} times or a multiple of that, as in {row_list(rows)}"
        _stop(table, found)
    if len(rows := _copied_rows(outcome, covariates)):
        found = "far more rows share outcome and covariates than chance allows"
        _stop(table, f"{found}, such as {row_list(table.rows[rows])}")

    head = table.subset(slice(ROWS))
    columns = {name: values[:ROWS] for name, values in covariates.items()}
    columns |= {name: values for name in unread[:MAX_UNREAD] if (values := peek(head, name)) is not None}
    numbers = {name: values for name, values in columns.items() if isinstance(values, np.ndarray)}
    if outcome.entry is not None and _continues(outcome.entry[:ROWS], time[:ROWS]):
        _stop(table, "rows enter where follow-up ends in the row above")
    for name, values in numbers.items():
        if _continues(values, time[:ROWS]):
            _stop(table, f"column {quoted(name)} starts each row where follow-up ends in the row above")
        if _numbers_patients(values, numbers.values()):
            _stop(table, f"column {quoted(name)} numbers groups of rows that share other values too")


def last_imputed_set(table: Table, imputation: str) -> np.ndarray:
    """Marks the rows of one of the stacked data sets, in which no patient should repeat."""
    codes = table.labels(imputation).codes
    return codes == codes.max()


def _stacked_remedy() -> str:
    return f"keep one set, or validate them all with {option('imputation')}"


def _remedy(id: str | None = None) -> str:
    return (
        f"keep one row per patient, or name their identifier with {option('id', id)} (of stacked imputed "
        f"sets, {_stacked_remedy()}), but if these are different patients say {option('allow_repeats', True)}"
        f"; or {_as_visits(id)}"
    )


def _as_visits(id: str | None) -> str:
    if in_library():
        return "for a risk that is updated at each visit, use `read_visits` and `DynamicRisk`"
    flags = f"{option('id', id)}, {option('visit_time')}, {option('landmark')} and {option('window')}"
    return f"for a risk that is updated at each visit, fit with {flags}"


def _stop(table: Table, sign: str) -> NoReturn:
    raise InputError(f"{table.name} repeats patients: {sign}; {_remedy()}.")


def _could_identify(table: Table, name: str) -> bool:
    """Whether the values could number patients. Measurements and a few categories cannot."""
    head = table.subset(slice(200 * ROWS))
    values = peek(head, name) if table.kind(name) == "numbers" else None
    if isinstance(values, np.ndarray) and np.any(values % 1 > 0):
        return False
    distinct = len(head.column(name).unique())
    if column_names.named_ambiguously(name):
        return distinct > max(len(head) / 5, 2)
    return distinct >= 10 or distinct > len(head) / 2


def _copies_of_all(outcome: Outcome) -> int:
    """The common divisor of the counts of the outcomes, as when a whole cohort is stacked.

    However coarse the times, each count is even only by the toss of a coin, so 20 of them settle it.
    """
    time, status, divisor = outcome.time, outcome.status, 0
    probes = np.random.default_rng(0).integers(len(time), size=500)
    outcomes = set(zip(time[probes].tolist(), status[probes].tolist(), strict=True))
    for at, code in sorted(outcomes)[:40] if len(outcomes) >= 20 else ():
        divisor = int(np.gcd(divisor, np.count_nonzero(status[time == at] == code)))
        if divisor == 1:
            break
    return divisor


def _copied_rows(follow_up: Outcome, covariates: dict[str, Values]) -> np.ndarray:
    """Some rows that seem to be one patient's, if far more share event and covariates than after shuffling.

    Few and coarse covariates give as many pairs when shuffled. The censored are not compared, since those
    who entered together leave together.
    """
    time, status = follow_up.time, follow_up.status
    rows = np.flatnonzero(status > 0)
    if len(rows) > ROWS:  # a span of time, which keeps twins together
        share = ROWS / len(rows)
        low, high = np.quantile(time[rows[:: len(rows) // ROWS]], [(1 - share) / 2, (1 + share) / 2])
        rows = np.flatnonzero((time >= low) & (time <= high) & (status > 0))[: 4 * ROWS]
    least = max(10, len(rows) // 25)
    rows = rows[np.argsort(status[rows], kind="stable")]
    outcome = pd.util.hash_array(time[rows]) + status[rows].astype(np.uint64)
    if not covariates or len(rows) - len(pd.unique(outcome)) < least:
        return rows[:0]
    shuffled = np.argsort(status[rows] + np.random.default_rng(0).random(len(rows)))  # within each cause
    whole = np.zeros(len(rows), np.uint64)
    for number, values in enumerate(covariates.values(), 1):
        numbers = as_floats(values[rows])
        own = pd.util.hash_array(numbers) * np.uint64(3)  # a hash, unlike that of an equal time
        has = ~np.isnan(numbers)  # missing values may only mark the visits that came after the event
        if has.mean() > 0.9:
            whole = whole * np.uint64(31) + own
        # Each covariate alone finds visits, whose other values differ; all so far find plain copies.
        # A few values can also go with an outcome, as a lab's ceiling does with early events.
        many = max(least, len(rows) // 4)
        enough = least if 2 * number > len(covariates) else many
        for key, among, excess in (own, has, many), (whole, np.ones_like(has), enough):
            keys, others = outcome[among] + key[among], outcome[among] + key[shuffled[among[shuffled]]]
            found, chance = (np.unique(each, return_counts=True)[1] for each in (keys, others))
            if len(chance) - len(found) >= excess and found @ (found - 1) > 3 * chance @ (chance - 1) + 10:
                return rows[among][keys == np.unique(keys)[np.argmax(found)]]
    return rows[:0]


def _continues(values: np.ndarray, time: np.ndarray) -> bool:
    """Whether these are the starts of intervals, as in a file with time-dependent covariates."""
    joins = (values[1:] == time[:-1]) & (values[1:] < time[1:]) & (values[1:] > 0)
    return joins.sum() >= max(10, 0.8 * np.sum(values[1:] > 0)) and len(np.unique(values[1:][joins])) > 2


def _numbers_patients(key: np.ndarray, columns: Iterable[np.ndarray]) -> bool:
    """Whether this rises in many short runs, within which some unrelated measurement never changes."""
    steps = np.diff(key)
    runs = np.count_nonzero(steps) + 1
    if not np.all(steps >= 0) or not max(30, len(key) / 8) <= runs <= 0.8 * len(key) or np.any(key % 1):
        return False
    for values in columns:
        changes = np.diff(values)
        within, between = changes[steps == 0], changes[steps > 0]
        if np.mean(within == 0) > 0.95 and min(np.mean(between > 0), np.mean(between < 0)) > 0.25:
            return True
    return False
