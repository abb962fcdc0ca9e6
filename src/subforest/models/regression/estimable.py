"""What a regression says of terms that have no finite estimate: in its tables, its notes and its flags.

An aliased term repeats earlier ones. An unbounded one has an infinite coefficient (monotone likelihood).
The coefficients that make risks are always finite, so tables pass through here.
"""

import numpy as np
import pandas as pd

from subforest.core.errors import InputError
from subforest.core.notes import note
from subforest.core.outcome import EVENT, Outcome
from subforest.core.phrases import counted, listing, quoted
from subforest.models.formulas.design import Design
from subforest.models.regression.hazard import Hazard


def term_markers(design: Design, hazard: Hazard) -> np.ndarray:
    """For each term: 0 if its coefficient is an estimate, and else inf, -inf or NaN."""
    markers = hazard.unbounded(np.eye(len(hazard.coef)))
    markers[list(design.aliased)] = np.nan
    return markers


def contrast_markers(
    design: Design, hazard: Hazard, covariates: pd.Series, contrasts: np.ndarray
) -> np.ndarray:
    """As `term_markers`, for contrasts of these covariates. One that needs an aliased term gets NaN."""
    markers = hazard.unbounded(contrasts)
    for term, weights in design.aliased.items():
        parts = contrasts * weights[:-1]
        apart = np.abs(parts.sum(axis=1)) > 1e-5 * np.abs(parts).sum(axis=1)
        markers[apart & covariates.isin(design.covariates(term)).to_numpy()] = np.nan
    return markers


def ratios(hazard: Hazard, contrasts: np.ndarray, markers: np.ndarray) -> dict[str, np.ndarray]:
    """As `Coefficients.ratios`, with the `markers` in place of what is no estimate."""
    endless = np.abs(markers)
    lacking = {"coef": markers, "se": endless, "hazard_ratio": np.exp(markers), "lower": 1 / np.exp(endless)}
    lacking |= {"upper": endless, "p_value": np.full(len(markers), np.nan)}
    found = hazard.estimates.ratios(contrasts)
    return {name: np.where(markers == 0, values, lacking[name]) for name, values in found.items()}


def with_remarks(table: pd.DataFrame) -> pd.DataFrame:
    """A table of `ratios` for a report, with words beside what is no estimate."""
    infinite, absent = np.isinf(table["upper"]) & table["p_value"].isna(), table["hazard_ratio"].isna()
    if not (infinite | absent).any():
        return table
    return table.assign(remark=np.select([infinite, absent], ["no finite estimate", "not estimable"], ""))


def note_aliased(design: Design) -> None:
    names, said = design.terms(design.schema.unnamed()), []
    for term, weights in design.aliased.items():
        if weights.any() and not design.marks_missing(term):
            others = listing((quoted(names[k]) for k in np.flatnonzero(weights[:term])), 3)
            said.append(
                f"{quoted(names[term])} ({f'it follows from {others}' if others else 'it is constant'})"
            )
    if said:
        note("aliased", f"There is no estimate for {listing(said)}; the model is fitted without, as in R.")


def check_unbounded(design: Design, hazard: Hazard, outcome: Outcome, cause: int, matrix: np.ndarray) -> None:
    """Say which terms have no finite estimate for this status. The matrix is that of the training set."""
    names, markers = design.terms(design.schema.unnamed()), hazard.unbounded(np.eye(len(hazard.coef)))
    terms = listing(quoted(names[k]) for k in np.flatnonzero(markers != 0))
    ordered = (
        not hazard.to_limit.any() or np.abs(hazard.limit_sign(matrix[outcome.status == cause])).mean() > 0.5
    )
    if cause == EVENT and len(hazard.divergent) == len(design.estimated) and ordered:
        raise InputError(
            f"No coefficient is finite, because the order of the events follows exactly from {terms}: leave "
            "out any covariate that was recorded after the start, or use fewer terms."
        )
    which = "the event" if cause == EVENT else f"the cause {quoted(outcome.causes[cause - 1])}"
    note(
        "infinite-coefficient",
        f"For {which}, {terms} has no finite coefficient, as when nobody at some level has it. Other terms "
        "are not affected. That level's risks of it are rough, with intervals that are open on one side.",
    )


def estimate_flags(design: Design, hazard: Hazard, x: np.ndarray) -> list[tuple[np.ndarray, str]]:
    """Subjects whose risk of the event rests on a term without an estimate, and what to say of them."""
    found = []
    if len(hazard.divergent):
        rows = hazard.limit_sign(design.matrix(x)) != 0
        found.append((rows, "the risk rests on a coefficient that has no finite estimate"))
    if design.aliased:
        names = design.terms(design.schema.unnamed())
        for term, rows in design.departures(x).items():
            found += departure_flag(names[term], rows)
    return found


def departure_flag(term: str, rows: np.ndarray) -> list[tuple[np.ndarray, str]]:
    """A flag and a note for the subjects in whom a term that was left out does not follow from the others."""
    if not rows.any():
        return []
    note(
        "aliased-differs",
        f"In training, {quoted(term)} was constant or followed from other terms, in all or nearly all. "
        f"That does not hold for {counted(rows.sum(), 'subject')}, whose risks ignore it.",
        "caution",
    )
    return [(rows, f"the effect of {term} is unknown, and is left out")]
