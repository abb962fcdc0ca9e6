"""What the columns leave open, and only the user can settle. Each error ends with the options that do."""

from collections.abc import Collection, Iterator

import numpy as np

from subforest.cohort import leaks
from subforest.cohort.column_names import unit_columns
from subforest.cohort.endpoints import Endpoint
from subforest.cohort.placeholders import suspect_codes
from subforest.cohort.screening_sample import Sample, Values, peek
from subforest.cohort.table import ColumnError, Table
from subforest.cohort.values import numbers
from subforest.cohort.values.units import unit_key
from subforest.core.phrases import listing, option, quoted


def possible_indicators(
    table: Table, endpoints: list[Endpoint], covariates: Collection[str], excluded: Collection[str]
) -> Iterator[ColumnError]:
    """Another endpoint's time, whose indicator may be among the `covariates`."""
    for endpoint in endpoints:
        names = [name for name in endpoint.doubtful if name in covariates]
        if names and not any(name in excluded for name in endpoint.doubtful):
            problem = f"is the time of another endpoint, whose indicator may be {listing(map(quoted, names))}"
            yield table.error(endpoint.time, problem, _exclude_or_keep(",".join(names)))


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
        yield table.error(first, problem, _exclude_or_keep(",".join([first, *others])))


def possible_codes(
    table: Table, columns: dict[str, Values], accept: str = "keep", is_time: bool = False
) -> Iterator[ColumnError]:
    """Codes for missing, which would count as measurements. The option `accept` says that they are."""
    for name, values in columns.items():
        if isinstance(values, np.ndarray):
            codes = suspect_codes(name, values, numbers.among(table.value_labels.get(name, ())), is_time)
            if texts := [f"{code:.10g}" for code in codes]:
                missing = option("missing", [f"{name}={text}" for text in texts])
                remedy = f"if that means unknown say {missing}, or else {option(accept, name)}"
                problem = f"has {listing(texts)}, apart from its other values,"
                yield table.error(name, problem, remedy, np.isin(values, codes))


def mixed_units(table: Table, columns: Collection[str]) -> Iterator[ColumnError]:
    """A column such as `creatinine_unit`, by which the values of another are in several units."""
    giving_units = [name for name in table.names if "unit" in name.lower() or "uom" in name.lower()]
    for column in columns if giving_units else ():
        for name in unit_columns(column, giving_units):
            labels = peek(table, name)
            units = {unit_key(unit): unit for unit in getattr(labels, "categories", ())}
            if len(units) > 1:
                problem = f"is in several units ({listing(map(quoted, units.values()))}), by {quoted(name)}"
                remedy = f"convert it to one, or say {option('exclude', f'{column},{name}')}"
                yield table.error(column, problem, remedy)


def _exclude_or_keep(names: str) -> str:
    return (
        f"if it was recorded after the start say {option('exclude', names)}, or else {option('keep', names)}"
    )
