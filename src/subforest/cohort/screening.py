"""Columns that must not be covariates by default: identifiers, and those that give the outcome away."""

import re

import numpy as np
import pandas as pd

SAMPLE = 2000  # subjects of each status that the comparisons use
FEW_VALUES = 50

_ID_WORDS = re.compile(
    r"\b(id|ids|identifier|uuid|guid|mrn|ssn|pseudonym|eid|seqn|lopnr|(pat|patient|u?subj|subject|study|record)id"
    r"|(patient|pat|subject|participant|record|case|study|nhs|row) ?(no|nr|num|number))$|^id\b"
    r"|^(patient|subject|participant|(patient |first |last |full |sur)?name)$"
)
_ENDING = (
    r"\b(death|died|dead|deceased|censor\w*|exit|event|outcome|endpoint|follow ?up|last (contact|seen)"
    r"|end(?! stage| organ))\b"
)
_ABOUT = r"\b(cause|causes|date|age|year|years|time|days|months|place|reason|icd\w*)\b"
_NOT_THEIRS = r"\b(mother|father|parent|family|sibling|spouse|donor|prior|previous|since|history|baseline)"


def words(name: str) -> str:
    """'PatientID' and 'patient_id' as 'patient id'."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def named_as_identifier(name: str) -> bool:
    return bool(_ID_WORDS.search(words(name)))


def named_as_outcome(name: str) -> bool:
    """Such as 'cause_of_death', 'AgeAtDeath' and 'died', but not 'age_at_death_of_mother'."""
    text = words(name)
    if re.fullmatch(f"{_ENDING}|futime|vital status", text):
        return True
    return bool(re.search(_ENDING, text) and re.search(_ABOUT, text) and not re.search(_NOT_THEIRS, text))


def counts_rows(values: np.ndarray) -> bool:
    """Whether these are serial numbers: whole, all different, and dense, in order or long."""
    head = values[:20]
    if len(values) < 20 or not np.array_equal(head, np.floor(head)) or len(set(head.tolist())) < 20:
        return False
    ordered = np.sort(values)
    if not np.array_equal(ordered, np.floor(ordered)) or not np.all(ordered[1:] > ordered[:-1]):
        return False
    span = ordered[-1] - ordered[0] + 1
    telling = span < 2 * len(values) or ordered[0] >= 10**6 or np.array_equal(values, ordered)
    return bool(span == len(values) or (len(values) >= 50 and telling))


def outcome_leaks(
    columns: dict[str, np.ndarray | pd.Categorical], time: np.ndarray, status: np.ndarray
) -> dict[str, str]:
    """Why each column that knows the outcome better than any baseline covariate could is suspect.

    Subjects with each kind of event are compared with the censored, or with each other if nobody is.
    """
    if not columns:
        return {}
    status = np.minimum(status, 2)
    rng = np.random.default_rng(0)
    size = int(np.clip(5_000_000 // len(columns), 200, SAMPLE))
    groups = [np.flatnonzero(status == code) for code in range(3)]
    sample = np.concatenate([rng.choice(g, size, replace=False) if len(g) > size else g for g in groups])
    is_label = np.array([isinstance(values, pd.Categorical) for values in columns.values()])
    matrix = np.array([getattr(values, "codes", values)[sample] for values in columns.values()], float).T
    matrix[(matrix < 0) & is_label] = np.nan
    time, status = time[sample], status[sample]

    reasons = np.full(len(columns), "", dtype=object)
    levels = _levels(matrix)
    for a, b in [(1, 0), (2, 0)] if np.any(status == 0) else [(1, 2)]:
        cases, others = status == a, status == b
        if min(cases.sum(), others.sum()) >= 8 and cases.sum() + others.sum() >= 30:
            reasons[_tells_apart(levels[cases], levels[others])] = "its values tell how follow-up ended"
            reasons[_recorded_after(matrix[cases], matrix[others])] = "it is recorded only after an event"
    for code in (1, 2):
        cases = status == code
        follows = _follows(matrix[cases][:, ~is_label], time[cases])
        reasons[np.flatnonzero(~is_label)[follows]] = "it follows the time of the event"
    return {name: reason for name, reason in zip(columns, reasons, strict=True) if reason}


def _levels(matrix: np.ndarray) -> np.ndarray:
    """Each value's number among its column's few values, with 0 for missing. Many values count as one."""
    few = np.sum(np.diff(np.sort(matrix, axis=0), axis=0) > 0, axis=0) < FEW_VALUES
    levels = (~np.isnan(matrix)).astype(np.int64)
    levels[:, few] = pd.DataFrame(matrix[:, few]).rank(method="dense").fillna(0).to_numpy(np.int64)
    return levels


def _tells_apart(cases: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether over 90% of each group have a value that is 20 times as common in it as in the other.

    A subject's own row is not counted, or any column of many values would pass.
    """
    width = FEW_VALUES + 1
    offsets = width * np.arange(cases.shape[1])
    a, b = (
        np.bincount((g + offsets).ravel(), minlength=width * len(offsets)).reshape(-1, width)
        for g in (cases, others)
    )

    def share(own: np.ndarray, other: np.ndarray, n_own: int, n_other: int) -> np.ndarray:
        return np.sum(own * ((own - 1) / n_own > 20 * other / n_other), axis=1) / n_own

    # Rare causes of death may each occur once, but then no censored subject shares them.
    exclusive = np.all((a == 0) | (b == 0), axis=1) & (np.count_nonzero(b, axis=1) == 1)
    n_cases, n_others = len(cases), len(others)
    return exclusive | ((share(a, b, n_cases, n_others) > 0.9) & (share(b, a, n_others, n_cases) > 0.9))


def _recorded_after(cases: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether a value is there for many cases and next to no others, where chance would give them many."""
    in_cases, in_others = np.mean(~np.isnan(cases), axis=0), np.mean(~np.isnan(others), axis=0)
    enough = in_cases * min(len(cases), len(others)) >= 8
    return enough & (in_cases >= 0.2) & (in_others <= 0.01 * in_cases)


def _follows(matrix: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Whether Spearman's correlation with time is past 0.97, over at least 15 subjects."""
    present = ~np.isnan(matrix)
    n = present.sum(axis=0)
    x = pd.DataFrame(matrix).rank().to_numpy()
    t = pd.Series(time).rank().to_numpy()[:, None] * present
    x, t = np.nan_to_num(x - (n + 1) / 2), (t - t.sum(axis=0) / np.maximum(n, 1)) * present
    return (n >= 15) & (np.sum(x * t, axis=0) ** 2 > 0.97**2 * np.sum(x * x, axis=0) * np.sum(t * t, axis=0))
