"""Columns that look like a time of entry, a sampling weight or a flag of sampling, but have no role.

Ignoring one gives a plausible wrong risk, so the run stops. A name alone never decides: `weight` is mostly
the body's, `left` a side, and `age_at_entry` a covariate unless time is an age too.
"""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from subforest.cohort import column_names as names
from subforest.cohort import sampling_weights
from subforest.cohort.endpoints import SCALES, is_follow_up, named_for_an_event
from subforest.cohort.incomplete_rows import FEW, SIGNIFICANT, rank_sum
from subforest.cohort.screening_sample import Sample, peek
from subforest.cohort.table import Table
from subforest.cohort.time_and_status import days_in_unit
from subforest.cohort.values.spelling import fold
from subforest.core.cohort_design import clashing_rows
from subforest.core.errors import raise_later
from subforest.core.notes import Severity, note
from subforest.core.outcome import CENSORED, DAYS, EVENT, Outcome
from subforest.core.phrases import option, quoted
from subforest.core.vocabulary import NO, TICKS, YES

ROWS = 20_000  # that are looked at, at most
_ENTERING = re.compile(
    r"entry|\benter|enrol|recruit|inclu[sd]|consent|regist|baseline|assessment|\bjoin|trunc|eintritt"
)
# These are matched against a name's words run together.
_AROUND = "(t|time|at|of|to|study|obs|fu|delayed|late|left|days?|weeks|months|years|yrs)*"
_ENTRY = re.compile(
    f"{_AROUND}(entry|enter|start|begin|left|l?trunc(ation)?|t0|time[01]|tin|timein){_AROUND}"
)
_OF_SAMPLING = re.compile(
    r"subco(h|$)|^(is|in)?(the)?(random)?(sub)?sampled?(flag|ind|yn)?$|phase(2|two|ii)$"
)
_AGE = re.compile(r"\bage|age\b(?<!stage)")
_WHEN = re.compile(r"\b(age|t|time|date|dt|days?|weeks?|months?|years?|yrs|to|lag|delay)\b")
_DURING = re.compile(r"\b(last|visits?|stay|los|duration|until|hosp\w*|icu)\b")


class Lookalike(NamedTuple):
    """`problem` follows the column's name. Without `named`, only the values suggest it."""

    column: str
    problem: str
    remedy: str
    named: bool = True
    is_of_sampling: bool = True


def lookalikes(
    table: Table, roles: dict[str, str], outcome: Outcome, sample: Sample, others: list[str]
) -> list[Lookalike]:
    """Those of the `others` that look like a part of the design. The `sample` shows which need a look."""
    rows = slice(None, None, len(table) // ROWS + 1)
    few, theirs = table.subset(rows), outcome.take(rows)
    found = [*_weights(few, theirs, sample, others), *_flags(few, theirs, sample, others)]
    if "entry" not in roles:
        found += _entries(few, roles, theirs, sample, others)
    return list({each.column: each for each in reversed(found)}.values())[::-1]


def ask_about(table: Table, found: list[Lookalike], used: Collection[str], excluded: Collection[str]) -> None:
    """Stop at each, unless the user has said that it is to be `used` as a covariate, or `excluded`."""
    for name, problem, remedy, named, _ in found:
        if name not in used and name not in excluded:
            if table.kind(name) != "dates":
                remedy += f"; if it is an ordinary covariate say {option('keep', name)}"
            error = table.error(name, problem, f"{remedy}, or to ignore it say {option('exclude', name)}")
            error.code = "unnamed-design"
            raise_later(error)
        elif named:
            text = f"Column {quoted(name)} {problem}, but is {'a covariate' if name in used else 'ignored'}"
            severity: Severity = "remark" if name in used else "caution"
            note("ignored-design", f"{text} as asked. If it is one, the risks are biased.", severity)


def _entries(
    table: Table, roles: dict[str, str], outcome: Outcome, sample: Sample, others: list[str]
) -> Iterator[Lookalike]:
    # Among rows that repeat a patient's follow-up, a time before its end is that of a visit.
    visits = outcome.patient is not None and not clashing_rows(outcome, outcome.patient).any()
    # A first look: columns that pass another patient's end far more often than their own.
    ends = sample.outcome.time[:, None]
    late, by_chance = (
        np.sum(sample.matrix > each, axis=0) for each in (ends, np.random.default_rng(0).permutation(ends))
    )
    likely = (by_chance > 3 + 5 * late) & ~sample.is_label & (sample.distinct > 3)
    by_values = {sample.names[j] for j in np.flatnonzero(likely)}
    start = roles.get("start")
    is_age = names.named_for_birth(start) if start else bool(_AGE.search(names.words(roles["time"])))
    days = DAYS[outcome.unit] if outcome.unit else days_in_unit(table, roles["time"])
    for name in others:
        text = names.words(name)
        entering, age = bool(_ENTERING.search(text)), is_age and bool(_AGE.search(text))
        plain = bool(_ENTRY.fullmatch(text.replace(" ", ""))) or (age and entering)
        named = plain or age or (entering and bool(_WHEN.search(text) or " " not in text))
        if not (named or entering or is_age or name in by_values):
            continue
        if not named and (
            visits or _DURING.search(text) or named_for_an_event(name) or names.named_as_outcome(name)
        ):
            continue
        remedy = f"if patients were followed only from then on say {option('entry', name)}"
        if table.kind(name) != "dates":
            values = peek(table, name) if named or name in by_values else None
            if named and days and (own := days_in_unit(table, name)) and isinstance(values, np.ndarray):
                values = values * own / days
            if isinstance(values, np.ndarray) and _precedes(values, outcome.time, plain, named):
                yield Lookalike(name, "looks like a time of entry", remedy, named, False)
        elif start and (entering or plain or is_age):
            values, named = peek(table, name, start), entering or plain
            if isinstance(values, np.ndarray) and _lies_within(values / (days or 1), outcome.time, named):
                yield Lookalike(name, "looks like a date of entry", remedy, named, False)
        elif entering and is_age:
            remedy += f", with the date of birth as {option('start')} and the last date as {option('end')}"
            yield Lookalike(name, "looks like a date of entry, while time is an age", remedy, True, False)


def _lies_within(values: np.ndarray, time: np.ndarray, named: bool) -> bool:
    """Whether the values come before their own end of follow-up, and more than a few after 0.

    A column that is `named` for entry may be empty for those who were there from the start, and may come
    too late in those who had their event before they entered.
    """
    positive = values > 0
    if positive.sum() < max(FEW, 0.02 * len(values)) or (not named and np.isnan(values).mean() > 0.02):
        return False
    return bool(np.mean(values[positive] < time[positive]) >= (0.75 if named else 0.9))


def _precedes(values: np.ndarray, time: np.ndarray, plain: bool, named: bool) -> bool:
    """Whether these numbers could be entries. The less the name says, the more the values must.

    An age is under most follow-ups in days by chance. So the values must come before their own follow-up's
    end far more often than before another patient's.
    """
    if not _lies_within(values, time, named) or (not plain and np.mean(values < 0) > 0.02):
        return False
    known = values[~np.isnan(values)]
    late, by_chance = np.sum(values > time), np.searchsorted(np.sort(time), known).sum() / len(time)
    if plain and len(np.unique(known)) > 10 and not late:
        return True
    # Follow-up itself, rounded down or in a longer unit, is also less than follow-up.
    if any(np.mean(np.abs(values * scale - time) < 0.03 * time) > 0.2 for scale in SCALES if scale > 1):
        return False
    if named:
        return bool(by_chance >= 8 + 2 * late and not np.isin(known, (0, 1)).all())
    return bool(by_chance >= max(12, 0.03 * len(known), 30 * late)) and not is_follow_up(values, time)


def _weights(table: Table, outcome: Outcome, sample: Sample, others: list[str]) -> Iterator[Lookalike]:
    cases = sample.matrix[sample.outcome.status == EVENT]
    ones = np.sum(cases == 1, axis=0) >= max(FEW, 0.95 * len(cases))
    by_values = {sample.names[j] for j in np.flatnonzero(ones & ~sample.is_label)}
    for name in others:
        kind = sampling_weights.kind_of_name(name)
        if kind == "body" or not (kind or name in by_values):
            continue
        values = peek(table, name)
        if not isinstance(values, np.ndarray) or not sampling_weights.could_be(
            kind, values, outcome, sample, name
        ):
            continue
        if kind == "chance":
            remedy = f"if so add a column of 1 divided by it, and name that with {option('weights')}"
            yield Lookalike(name, "looks like a chance of being sampled", remedy)
        else:
            remedy = f"if each row stands for so many people say {option('weights', name)}"
            yield Lookalike(name, "looks like a sampling weight", remedy, bool(kind))


def _flags(table: Table, outcome: Outcome, sample: Sample, others: list[str]) -> Iterator[Lookalike]:
    """A subcohort's flag. In a case-cohort sample all the censored have it, and a random few of the cases."""
    censored, cases = outcome.status == CENSORED, outcome.status == EVENT
    theirs = sample.matrix[sample.outcome.status == CENSORED]
    alike = np.all(theirs == theirs[:1], axis=0) & (sample.distinct == 2) & (len(theirs) >= 20)
    by_values = {sample.names[j] for j in np.flatnonzero(alike)}
    for name in others:
        named = bool(_OF_SAMPLING.search(names.words(name).replace(" ", "")))
        if not named and (
            name not in by_values or named_for_an_event(name) or names.named_for_censoring(name)
        ):
            continue
        member = _yes(table, name)
        if member is None or member.all() or not member[censored].any():
            continue
        if member[censored].mean() >= 0.99:
            remedy = (
                f"if the file holds the cases and a random subcohort say {option('subcohort', name)}, with "
                f"the size of the whole cohort as {option('cohort_size')}, or give {option('weights')}"
            )
            z = rank_sum(outcome.time[cases & member], outcome.time[cases & ~member])[1]
            at_random = 0.01 < member[cases].mean() < 0.7 and abs(z) < SIGNIFICANT
            if named or (at_random and np.sum(~member) >= 20):
                yield Lookalike(name, "looks like a flag of sampling", remedy, named)
        elif named and (member[cases].all() or _measured_only_in(table, member | cases, sample)):
            remedy = f"if only the cases and those whom it marks were studied say {option('subcohort', name)}"
            yield Lookalike(name, "looks like a flag of sampling", remedy)


def _yes(table: Table, name: str) -> np.ndarray | None:
    """Who has a yes, in a column of yes and no."""
    values = peek(table, name)
    if isinstance(values, pd.Categorical) and {*map(fold, values.categories)} <= YES | NO | TICKS:
        return np.asarray(values.isin([label for label in values.categories if fold(label) not in NO]))
    if isinstance(values, np.ndarray) and np.isin(values[~np.isnan(values)], (0, 1)).all():
        return values == 1
    return None


def _measured_only_in(table: Table, sampled: np.ndarray, sample: Sample) -> bool:
    """Whether some column is filled in for the sample, and for nobody else in a whole cohort."""
    gaps = np.isnan(sample.matrix[sample.outcome.status == CENSORED]).mean(axis=0)
    for j in np.flatnonzero((gaps > 0.1) & (gaps < 1))[:100]:
        values = peek(table, sample.names[j])
        if values is not None and (empty := pd.isna(values))[~sampled].all() and empty[sampled].mean() < 0.5:
            return True
    return False
