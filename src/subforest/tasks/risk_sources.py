"""A cohort's predicted risks: from its columns, or from the KFRE. `model_sources.py` has those of models."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from subforest.cohort.reader import Cohort
from subforest.cohort.table import Table
from subforest.core.causes import DEATH, KIDNEY_FAILURE, is_name, meaning
from subforest.core.disclosure import PATIENT_LEVEL
from subforest.core.errors import InputError, raise_later
from subforest.core.notes import collecting
from subforest.core.outcome import DAYS, EVENT
from subforest.core.phrases import listing, option, quoted
from subforest.papers.ramspek.cohort import REGIONS, equation_for, input_columns, risks_in, years_of
from subforest.papers.ramspek.kfre import published
from subforest.stats.followup import needs_risk
from subforest.tasks.specs import ValidateSpec

if TYPE_CHECKING:  # columns of risks need no models, which are slow to import
    from subforest.models.base.risk_model import RiskModel

_TIME = re.compile(
    r"(?<![\d.])(?P<number>\d+(\.\d+)?)[ _-]?((?P<years>y|yrs?|years?|j|jahre?|jaar|ans?|años?)"
    r"|(?P<months>m|mo|mths?|months?|monate?|mois)|(?P<weeks>w|wks?|weeks?)|(?P<days>d|days?|tage?))(?![^\W\d_])"
)


class Source(NamedTuple):
    """Where a model's risks come from."""

    name: str
    origin: str  # a sentence for the report
    predict: Callable[..., np.ndarray]  # (subjects, horizons), from a Table
    columns: list[str]  # those of the cohort that it reads
    model: "RiskModel | None" = None
    horizons: Sequence[float] = ()  # in the model's unit
    cause: int | str = EVENT  # the model's cause that is the cohort's event
    given_entry: bool = False  # whether the model is told each entry, and does not take it for its time 0

    def risks(self, tables: list[Table]) -> np.ndarray:
        """The risks in each imputed data set, stacked. Only the first set gives notes, since they repeat."""
        first = self.predict(tables[0])
        with collecting(pass_on=False):
            return np.concatenate([first, *map(self.predict, tables[1:])])


def risk_columns(table: Table, texts: Sequence[str], n_horizons: int) -> list[tuple[str, list[str]]]:
    """Each model's name and its column for each horizon, from texts of the form [NAME=]COLUMN[,COLUMN...]."""
    models: list[tuple[str, list[str]]] = []
    for text in texts:
        name, equals, rest = text.partition("=")
        name, rest = (name.strip(), rest) if equals and text not in table else ("", text)
        columns = [table.find(column.strip()) for column in ([rest] if rest in table else rest.split(","))]
        models += [(name, columns)] if name or n_horizons > 1 else [("", [column]) for column in columns]
    if len(models) == n_horizons > 1 and all(not name and len(columns) == 1 for name, columns in models):
        models = [("", [columns[0] for _, columns in models])]
    for _, columns in models:
        if len(columns) != n_horizons:
            raise InputError(
                f"{option('risk')} names {len(columns)} column(s), {listing(columns)}, for {n_horizons} "
                "horizon(s): give each model one column per horizon, in their order, as in risk_2,risk_5."
            )
    return [(name or _shared_name(columns), columns) for name, columns in models]


def from_columns(cohort: Cohort, name: str, columns: list[str], spec: ValidateSpec) -> Source:
    pairs = list(zip(columns, spec.times, strict=True))
    needed = needs_risk(cohort.follow_up, np.array(spec.times), bool(spec.window))
    for column, horizon in pairs:
        if column not in cohort.table.find_all(spec.extrapolate):
            _refuse_other_horizon(cohort, column, horizon)
    kind = "window" if spec.window else "horizon"
    origin = f"Risks from {' and '.join(f'the column {c} at {kind} {h:g}' for c, h in pairs)}."
    if spec.risk_as == "survival":
        origin += " Each is 1 minus that."
        return Source(name, origin, lambda table: 1 - _given_risks(columns, needed, table), columns)
    return Source(name, origin, partial(_given_risks, columns, needed), columns)


def _refuse_other_horizon(cohort: Cohort, column: str, horizon: float) -> None:
    """A column whose name or label gives a time, as kfre_2y does, must be used at that time."""
    unit, text = cohort.time_unit, f"{column}; {cohort.table.variable_labels.get(column, '')}".casefold()
    stated = [
        float(found["number"]) * next(DAYS[each] for each in DAYS if found[each]) / DAYS[ours]
        for found in _TIME.finditer(text)
        for ours in ([unit] if unit else DAYS)
    ]
    if PATIENT_LEVEL in cohort.table and (mark := re.fullmatch(r"risk_(\d+(\.\d+)?)", column)):
        # `predict` wrote it, in its model's unit
        stated = [float(mark[1]) * DAYS[each] / DAYS[unit or "days"] for each in (unit or "days", *DAYS)]
    if stated and not np.isclose(stated, horizon, 0.05, 0).any():
        own = round(stated[0]) if np.isclose(stated[0], round(stated[0]), 0.005) else round(stated[0], 2)
        other = option("horizon", own) if unit else f"its own {option('horizon')}"
        problem = f"Column {quoted(column)} is named for another time than the horizon {horizon:g}"
        remedy = f"give it {other}, or if the name misleads, say {option('extrapolate', column)}"
        raise_later(InputError(f"{problem}: {remedy}.", "other-horizon"))


def _given_risks(columns: list[str], needed: np.ndarray, table: Table) -> np.ndarray:
    risks = np.where(needed, np.column_stack([table.numbers(column) for column in columns]), 0)
    for column, risk in zip(columns, risks.T, strict=True):
        hint = "divide percentages by 100" if (risk > 1).any() else ""
        table.refuse(np.isnan(risk), column, "is missing, so not a probability")
        table.refuse((risk < 0) | (risk > 1), column, "is not a probability between 0 and 1", hint)
    return risks


def from_kfre(cohort: Cohort, spec: ValidateSpec) -> list[Source]:
    if (options := spec.kfre) is None:
        return []
    if cohort.follow_up.entry is not None and not spec.window:
        raise InputError(
            f"The KFRE's years count from each patient's entry: give them as {option('window')}."
        )
    years, regions = years_of(spec.times, cohort.time_unit), list(dict.fromkeys(options.region or REGIONS))
    event, *competing = map(meaning, named_causes(cohort))
    stated = KIDNEY_FAILURE in map(meaning, spec.model_event)
    if event != KIDNEY_FAILURE and (event == DEATH or KIDNEY_FAILURE in competing) and not stated:
        refuse_event("The KFRE", [KIDNEY_FAILURE], cohort)
    columns, found = list(input_columns(cohort.table, options).values()), []
    for region in regions:
        name, model = f"KFRE ({REGIONS[region]})" if len(regions) > 1 else "KFRE", None
        origin = f"{published().name} ({published().source}), {REGIONS[region]} baseline, "
        origin += f"ACR in {options.acr_unit}" + (", eGFR in mL/s." if options.egfr_unit == "mL/s" else ".")
        if spec.recalibrate or spec.recalibrate_intercept:
            from subforest.models.regression.equation import Equation

            model = Equation.of(equation_for(cohort.table, options, region))
        predict = partial(risks_in, options=options, years=years, region=region)
        found.append(Source(name, origin, predict, columns, model, years.tolist()))
    return found


def named_causes(cohort: Cohort) -> list[str]:
    """An event that is 1 in a column of 0 and 1 goes by that column's name."""
    event, *competing = cohort.causes
    alone = not is_name(event) and len(competing) == len(cohort.indicators)
    return [cohort.roles["status"] if alone else event, *competing]


def refuse_event(name: str, causes: list[Any], cohort: Cohort) -> None:
    choices = " or ".join(option("model_event", str(cause)) for cause in causes[:5])
    raise_later(
        InputError(
            f"{name} predicts {listing(map(quoted, causes))}, and the event here is "
            f"{quoted(named_causes(cohort)[0])}: choose another with {option('event')}, or if the model has "
            f"it under one of its own labels, say {choices}.",
            code="other-event",
        )
    )


def _shared_name(columns: list[str]) -> str:
    """'cox' for cox_2y and cox_5y."""
    if len(columns) == 1:
        return columns[0]
    stems = {re.sub(r"[ _.-]*[\d.]+[a-z]*$", "", column) for column in columns}
    return stems.pop() if len(stems) == 1 and "" not in stems else ", ".join(columns)
