"""Questions about columns that only the user can answer. Each error ends with the options that answer it."""

from collections.abc import Collection

import numpy as np

from subforest.cohort import leaks
from subforest.cohort.column_names import gives_unit_of
from subforest.cohort.endpoints import Endpoint
from subforest.cohort.missing_codes import suspect_codes
from subforest.cohort.screening_sample import Sample, Values, peek
from subforest.cohort.table import ColumnError, Table
from subforest.cohort.values import numbers
from subforest.cohort.values.spelling import MISSING_WORDS
from subforest.cohort.values.units import unit_identity
from subforest.core.errors import raise_later
from subforest.core.phrases import listing, option, quoted


def ask_about_indicators(
    table: Table, endpoints: list[Endpoint], covariates: Collection[str], excluded: Collection[str]
) -> None:
    """Ask whether any of the `covariates` is the indicator of another endpoint, if none is known."""
    for endpoint in endpoints:
        names = [name for name in endpoint.doubtful if name in covariates]
        if names and not any(name in excluded for name in endpoint.doubtful):
            problem = f"is the time of another endpoint, whose indicator may be {listing(map(quoted, names))}"
            raise_later(table.error(endpoint.time, problem, _exclude_or_keep(",".join(names))))


def ask_about_leaks(
    table: Table, sample: Sample, suspects: dict[str, str], covariates: Collection[str]
) -> None:
    """Ask about covariates that may give the outcome away: doubtful ones, and `suspects` listed for use."""
    problems = leaks.doubtful_columns(sample)
    problems |= {name: f"seems to give the outcome away, as {why}" for name, why in suspects.items()}
    by_problem: dict[str, list[str]] = {}
    for name in filter(problems.__contains__, covariates):
        by_problem.setdefault(problems[name], []).append(name)
    for problem, (first, *others) in by_problem.items():
        problem += f" (like {listing(map(quoted, others))})" if others else ""
        raise_later(table.error(first, problem, _exclude_or_keep(",".join([first, *others]))))


def code_error(table: Table, name: str, values: np.ndarray, codes: list[float], accept: str) -> ColumnError:
    """Asks whether these `codes` mean missing. The option `accept` says that they are measurements."""
    texts = [f"{code:.10g}" for code in codes]
    missing = option("missing", [f"{name}={text}" for text in texts])
    remedy = f"if that means unknown say {missing}, or else {option(accept, name)}"
    problem = f"has {listing(texts)}, apart from its other values,"
    return table.error(name, problem, remedy, np.isin(values, codes))


def refuse_codes(
    table: Table, name: str, values: Values, accept: str = "keep", is_time: bool = False
) -> None:
    """Stop at codes for missing, which would count as measurements."""
    if isinstance(values, np.ndarray):
        labelled = numbers.among(table.value_labels.get(name, ()))
        if codes := suspect_codes(name, values, labelled, is_time):
            raise code_error(table, name, values, codes, accept)


def stated_units(table: Table, name: str, in_training: bool = False) -> list[str]:
    """The texts that may state the unit of a column that has been read, the most direct first.

    They are in its cells, in a column such as `acr_unit`, and in its label. A mixture of units is refused.
    """
    column, units = table.find(name), list[str]()
    for other in (other for other in table.unit_names if gives_unit_of(other, column)):
        values = peek(table, other)
        # Numbers may be codes for units, unless they count something, as 'alcohol_units' does.
        is_count = isinstance(values, np.ndarray) and (0 in values or len(set(values[values > 0])) > 3)
        labels = getattr(values if in_training or is_count else table.labels(other), "categories", ())
        units = [label for label in labels if label.casefold() not in MISSING_WORDS]
        if len({unit_identity(unit) for unit in units}) > 1:
            problem = f"is in several units ({listing(map(quoted, units))}), by {quoted(other)}"
            exclude = f", or say {option('exclude', f'{column},{other}')}" if in_training else ""
            raise table.error(column, problem, f"convert it to one{exclude}")
    return [text for text in (table.units.get(column), *units, table.variable_labels.get(column)) if text]


def _exclude_or_keep(names: str) -> str:
    return (
        f"if it was recorded after the start say {option('exclude', names)}, or else {option('keep', names)}"
    )
