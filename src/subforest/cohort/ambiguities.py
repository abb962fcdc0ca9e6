"""What the columns leave open, and only the user can settle. Each error ends with the options that do."""

import re
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from subforest.cohort import leaks
from subforest.cohort.column_names import words
from subforest.cohort.endpoints import Endpoint
from subforest.cohort.placeholders import suspect_codes
from subforest.cohort.screening_sample import Sample, Values, peek
from subforest.cohort.table import ColumnError, Table
from subforest.cohort.values import numbers
from subforest.cohort.values.cells import Unusable
from subforest.cohort.values.units import unit_key
from subforest.core.notes import note
from subforest.core.phrases import listing, option, options, quoted


def censored_events(
    table: Table, endpoints: list[Endpoint], ignored: Collection[str]
) -> Iterator[ColumnError]:
    """Another event, such as death, in patients who count as censored."""
    problem = "records another event in patients who count as censored, which overstates the risk"
    for endpoint in (each for each in endpoints if each.censors):
        indicator = endpoint.indicators[0] if endpoint.indicators else str(endpoint.time)
        if indicator in ignored:
            note(
                "censored-event", f"Column {quoted(indicator)} {problem}; it is ignored as asked.", "caution"
            )
            continue
        needed = {"competing_status": indicator} if endpoint.indicators else {}
        needed |= {"competing_time": endpoint.time} if endpoint.time else {}
        remedy = (
            f"if that event competes say {options(**needed)}, or else {option('ignore_event', indicator)}"
        )
        yield table.error(indicator, Unusable(problem, None, remedy))


def possible_indicators(
    table: Table, endpoints: list[Endpoint], covariates: Collection[str], excluded: Collection[str]
) -> Iterator[ColumnError]:
    """Another endpoint's time, whose indicator may be among the `covariates`."""
    for endpoint in endpoints:
        names = [name for name in endpoint.doubtful if name in covariates]
        if names and not any(name in excluded for name in endpoint.doubtful):
            problem = f"is the time of another endpoint, whose indicator may be {listing(map(quoted, names))}"
            yield table.error(str(endpoint.time), Unusable(problem, None, _exclude_or_keep(",".join(names))))


def possible_leaks(
    table: Table, sample: Sample, suspects: dict[str, str], covariates: Collection[str]
) -> Iterator[ColumnError]:
    """Covariates that may give the outcome away: the `suspects` that the user listed, and doubtful ones."""
    problems = leaks.doubtful_columns(sample)
    problems |= {name: f"seems to give the outcome away, as {why}" for name, why in suspects.items()}
    by_problem: dict[str, list[str]] = {}
    for name in filter(problems.__contains__, covariates):
        by_problem.setdefault(problems[name], []).append(name)
    for problem, (first, *others) in by_problem.items():
        problem += f" (like {listing(map(quoted, others))})" if others else ""
        yield table.error(first, Unusable(problem, None, _exclude_or_keep(",".join([first, *others]))))


def possible_codes(table: Table, columns: dict[str, Values], accept: str = "keep") -> Iterator[ColumnError]:
    """Codes for missing, which would count as measurements. The option `accept` says that they are."""
    for name, values in columns.items():
        if isinstance(values, np.ndarray):
            codes = suspect_codes(name, values, numbers.among(table.value_labels.get(name, ())))
            if texts := [f"{code:.10g}" for code in codes]:
                missing = option("missing", [f"{name}={text}" for text in texts])
                remedy = f"if that means unknown say {missing}, or else {option(accept, name)}"
                problem = f"has {listing(texts)}, apart from its other values,"
                yield table.error(name, Unusable(problem, np.isin(values, codes), remedy))


def mixed_units(table: Table, columns: Collection[str]) -> Iterator[ColumnError]:
    """A column such as `creatinine_unit`, by which the values of another are in several units."""
    for name in (name for name in table.names if "unit" in name.lower() or "uom" in name.lower()):
        stem = re.sub(r"\b(units?( of)?|uom)\b", "", words(name)).strip()
        measured = [
            column for column in columns if column != name and words(column) in (stem, f"{stem} value")
        ]
        if measured and isinstance(labels := peek(table, name), pd.Categorical):
            units = {unit_key(unit): unit for unit in labels.categories}
            if len(units) > 1:
                problem = f"is in several units ({listing(map(quoted, units.values()))}), by {quoted(name)}"
                remedy = f"convert it to one, or say {option('exclude', f'{measured[0]},{name}')}"
                yield table.error(measured[0], Unusable(problem, None, remedy))


def _exclude_or_keep(names: str) -> str:
    return (
        f"if it was recorded after the start say {option('exclude', names)}, or else {option('keep', names)}"
    )
