"""Delayed entry, sampling weights and clusters: their checks, and the patients behind several rows."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from subforest.core.errors import InputError
from subforest.core.inputs import as_floats, refuse_rows
from subforest.core.notes import note
from subforest.core.outcome import CENSORED, DESIGN, Outcome, to_ten_digits
from subforest.core.phrases import listing

FEW_CLUSTERS = 20  # with fewer, robust errors come out too small
_WIDEST_WEIGHTS = 1e9  # the most by which one weight may exceed another


def with_design(
    outcome: Outcome, entry: Any = None, weight: Any = None, cluster: Any = None, id: Any = None
) -> Outcome:
    """The outcome with the user's columns. Entries that are all 0 are none, as are weights that are all 1.

    Rows that share an `id` are one patient's, and are a cluster unless clusters are given. Without an `id`,
    clusters are taken for patients if the rows of each could be one person's.
    """
    if entry is not None:
        entry = to_ten_digits(entry, "entry")
        refuse_rows(~(entry >= 0), "entry is missing or negative")
        refuse_rows((entry > 0) & (entry >= outcome.time), "entry is not before time, so nobody is at risk")
        outcome = outcome.entering_at(entry)
    if weight is not None:
        weight = as_floats(weight, "weight")
        refuse_rows(~(np.isfinite(weight) & (weight > 0)), "weight is missing, infinite or not above 0")
        if weight.max() > _WIDEST_WEIGHTS * weight.min():
            raise InputError(f"The weights run from {weight.min():g} to {weight.max():g}: trim them.")
        outcome = replace(outcome, weight=weight if np.any(weight != 1) else None)
    patient = None if id is None else _repeated(_codes(id, "id"))
    cluster = patient if cluster is None else _codes(cluster, "cluster")
    if cluster is None:
        return outcome
    if patient is not None:
        theirs = np.empty(patient.max() + 1, np.intp)
        theirs[patient] = cluster
        refuse_rows(np.isin(patient, patient[theirs[patient] != cluster]), "One id lies in several clusters")
    elif id is None and _could_be_patients(outcome, cluster):
        patient = _repeated(cluster)
    _check_count(cluster.max() + 1)
    return replace(outcome, cluster=cluster, patient=patient)


def refuse_design(outcome: Outcome, who: str, remedy: str, supported: Collection[str] = ()) -> None:
    """Stop if the outcome has entry, weights or clusters that a method cannot allow for."""
    if refused := [DESIGN[field] for field in outcome.design if field not in supported]:
        raise InputError(f"{who} cannot allow for {listing(refused)}: {remedy}.", code="unsupported-design")


def first_rows(outcome: Outcome) -> np.ndarray:
    """Marks one row for each patient: that with which they entered."""
    first = np.ones(len(outcome), bool)
    if outcome.patient is not None:
        order = np.lexsort([outcome.entries, outcome.patient])
        first[order[1:]] = np.diff(outcome.patient[order]) != 0
    return first


def last_rows(outcome: Outcome) -> np.ndarray:
    """For each of the `first_rows`, the row that ends that patient's follow-up: their first event's, or else
    their last."""
    if outcome.patient is None:
        return np.arange(len(outcome))
    censored = outcome.status == CENSORED
    ending = np.where(censored, -outcome.time, outcome.time)
    order = np.lexsort([ending, censored, outcome.patient])
    patients, places = np.unique(outcome.patient[order], return_index=True)
    return order[places][np.searchsorted(patients, outcome.patient[first_rows(outcome)])]


def by_patient(outcome: Outcome) -> Outcome:
    """A row for each patient, from their entry to the end of their follow-up. It is for describing them."""
    if outcome.patient is None:
        return outcome
    first, last = first_rows(outcome), outcome.take(last_rows(outcome))
    weight = None if outcome.weight is None else (outcome.weight * copies_of(outcome))[first]
    return replace(last, weight=weight, patient=None).entering_at(outcome.entries[first])


def copies_of(outcome: Outcome) -> np.ndarray:
    """For each row, how many of the patient's rows have the same entry and end, itself included."""
    if outcome.patient is None:
        return np.ones(len(outcome), np.intp)
    keys = np.array([outcome.time, outcome.entries, outcome.patient])
    order, copies = np.lexsort(keys), np.empty(len(outcome), np.intp)
    run = np.append(0, np.cumsum(np.diff(keys[:, order]).any(axis=0)))
    copies[order] = np.bincount(run)[run]
    return copies


def clashing_rows(outcome: Outcome, group: np.ndarray) -> np.ndarray:
    """Marks the rows of a group that cannot be one person's: they neither end alike, nor follow each other
    without an event between."""
    order = np.lexsort([outcome.entries, outcome.time, group])
    before, after = order[:-1], order[1:]
    alike = (outcome.time[before] == outcome.time[after]) & (outcome.status[before] == outcome.status[after])
    in_turn = (outcome.time[before] <= outcome.entries[after]) & (outcome.status[before] == CENSORED)
    clash, marks = ~(alike | in_turn) & (group[before] == group[after]), np.zeros(len(outcome), bool)
    marks[before[clash]] = marks[after[clash]] = True
    return marks


def _could_be_patients(outcome: Outcome, cluster: np.ndarray) -> bool:
    """The first few rows of the first few clusters mostly show that they cannot."""
    tried = np.flatnonzero(cluster < FEW_CLUSTERS)[:200], slice(None)
    return not any(clashing_rows(outcome.take(rows), cluster[rows]).any() for rows in tried)


def highest_of_each(values: np.ndarray, outcome: Outcome) -> np.ndarray:
    """One value for each patient, so that people can be counted: the highest among their rows."""
    if outcome.patient is None:
        return values
    order = np.lexsort([values, outcome.patient])
    return values[order[np.diff(outcome.patient[order], append=-1) != 0]]


def original_rows(outcome: Outcome) -> np.ndarray:
    """For each row, the one that it repeats, or else itself. A repeat has the same patient and the same end
    of follow-up, as when a file has a row for each visit. The original is the one that entered first."""
    original = np.arange(len(outcome))
    if outcome.patient is not None:
        order = np.lexsort([outcome.entries, outcome.time, outcome.patient])
        new = (np.diff(outcome.patient[order], prepend=-1) != 0) | (
            np.diff(outcome.time[order], prepend=-1) != 0
        )
        original[order] = order[new][np.cumsum(new) - 1]
    return original


def distinct_rows(outcome: Outcome) -> np.ndarray:
    """Marks the rows that repeat no other. Those at risk, or with an event, are then counted once each."""
    return original_rows(outcome) == np.arange(len(outcome))


def joined(outcome: Outcome) -> tuple[Outcome, np.ndarray, np.ndarray]:
    """Follow-up in which a patient's row that starts where their last one stopped is joined to that one.

    Such a stop is no censoring, and such a start no entry. Returns the joined outcome, the ascending rows
    with which its rows begin, and for each old row the new one that holds it.
    """
    rows = np.arange(len(outcome))
    if outcome.patient is None or outcome.entry is None:
        return outcome, rows, rows
    # Copies of a whole history are told apart by counting them.
    order = np.lexsort([outcome.entry, outcome.patient])
    new = (np.diff(outcome.patient[order], prepend=-1) != 0) | (
        np.diff(outcome.entry[order], prepend=-1) != 0
    )
    copy = np.empty(len(rows), np.intp)
    copy[order] = rows - np.flatnonzero(new)[np.cumsum(new) - 1]
    order = np.lexsort([outcome.entry, copy, outcome.patient])
    before, after = order[:-1], order[1:]
    goes_on = (outcome.patient[before] == outcome.patient[after]) & (copy[before] == copy[after])
    goes_on &= (outcome.time[before] == outcome.entry[after]) & (outcome.status[before] == CENSORED)
    first, last = order[np.append(True, ~goes_on)], order[np.append(~goes_on, True)]
    ascending, holder = np.argsort(first), np.empty(len(rows), np.intp)
    holder[order] = np.argsort(ascending)[np.cumsum(np.append(0, ~goes_on))]
    first, whole = first[ascending], outcome.take(last[ascending])
    weight = None if outcome.weight is None else outcome.weight[first]
    return replace(whole, weight=weight).entering_at(outcome.entry[first]), first, holder


def population_shares(outcome: Outcome) -> np.ndarray | None:
    """Each row's share of the population, or None if all have the same.

    It is in proportion to the row's weight, times its share of the follow-up that it was cut from.
    """
    if outcome.weight is None and outcome.patient is None:
        return None
    holder, length = joined(outcome)[2], np.maximum(outcome.time - outcome.entries, 1e-300)
    shares = outcome.weights * (length / np.bincount(holder, length)[holder])
    return shares / shares.sum()


def _codes(labels: Any, name: str) -> np.ndarray:
    import pandas as pd

    codes = pd.factorize(pd.Series(labels))[0].astype(np.intp)
    refuse_rows(codes < 0, f"{name} is missing")
    return codes


def _repeated(codes: np.ndarray) -> np.ndarray | None:
    return codes if codes.max() + 1 < len(codes) else None


def _check_count(clusters: int) -> None:
    if clusters < 2:
        raise InputError("All rows are in one cluster, which allows no estimate of error.")
    if clusters < FEW_CLUSTERS:
        note(
            "few-clusters",
            f"There are only {clusters} clusters, so errors that go by cluster are rough, and tend to be too "
            "small. A few centres are better taken as a covariate, or as strata.",
            "caution",
            once=True,
        )
