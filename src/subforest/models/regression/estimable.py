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
from subforest.stats.regression.hazard import Hazard
from subforest.stats.rubin import t_inference


def non_finite_terms(design: Design, hazard: Hazard) -> np.ndarray:
    """For each term: 0 if its coefficient is an estimate, and else inf, -inf or NaN."""
    non_finite = hazard.unbounded(np.eye(len(hazard.coef)))
    non_finite[list(design.aliased)] = np.nan
    return non_finite


def non_finite_contrasts(
    design: Design, hazard: Hazard, covariates: pd.Series, contrasts: np.ndarray
) -> np.ndarray:
    """As `non_finite_terms`, for contrasts of these covariates. One that needs an aliased term gets NaN."""
    non_finite = hazard.unbounded(contrasts)
    for term, weights in design.aliased.items():
        parts = contrasts * weights[:-1]
        apart = np.abs(parts.sum(axis=1)) > 1e-5 * np.abs(parts).sum(axis=1)
        apart |= (contrasts[:, term] != 0) & ~weights.any()
        non_finite[apart & covariates.isin(design.covariates(term)).to_numpy()] = np.nan
    return non_finite


def ratios(hazard: Hazard, contrasts: np.ndarray, non_finite: np.ndarray) -> dict[str, np.ndarray]:
    """For each row of contrasts: its value and error, its exponential with 95% limits, and Wald's p."""
    coef, variance = contrasts @ hazard.coef, np.vecdot(contrasts @ hazard.covariance, contrasts)
    between = np.vecdot(contrasts @ hazard.between, contrasts) if hazard.imputations > 1 else 0 * variance
    se = np.sqrt(np.where(variance > 0, variance, np.nan))
    margin, p_value = t_inference(coef, se, between, hazard.imputations)
    found = [coef, se, coef, coef - margin, coef + margin, p_value]
    otherwise = [
        non_finite,
        abs(non_finite),
        non_finite,
        -abs(non_finite),
        abs(non_finite),
        np.nan * non_finite,
    ]
    columns = np.where(non_finite == 0, found, otherwise)
    with np.errstate(over="ignore"):
        columns[2:5] = np.exp(columns[2:5])
    return dict(zip(["coef", "se", "hazard_ratio", "lower", "upper", "p_value"], columns, strict=True))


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
            why = f"it follows from {others}" if others else "it is constant"
            said.append(f"{quoted(names[term])} ({why})")
    if said:
        note("aliased", f"There is no estimate for {listing(said)}; the model is fitted without, as in R.")


def without_absorbed(
    design: Design, matrix: np.ndarray, strata: np.ndarray | None, penalised: bool
) -> Design:
    """The design without the terms that the strata's baselines absorb, as they do a centre's own features."""
    if strata is None:
        return design
    one_each = np.zeros(strata.max() + 1, np.intp)
    one_each[strata] = np.arange(len(strata))
    within = design.with_aliased(matrix - matrix[one_each[strata]], penalised)
    if absorbed := sorted(within.aliased.keys() - design.aliased.keys()):
        names = design.terms(design.schema.unnamed())
        terms = listing(quoted(names[k]) for k in absorbed)
        note(
            "aliased",
            f"There is no estimate for {terms}: within a stratum, it is constant or follows from others.",
        )
    return design.without(absorbed)


def check_unbounded(design: Design, hazard: Hazard, outcome: Outcome, cause: int, matrix: np.ndarray) -> None:
    """Say which terms have no finite estimate for this status. The matrix is that of the training set."""
    names, non_finite = design.terms(design.schema.unnamed()), hazard.unbounded(np.eye(len(hazard.coef)))
    terms = listing(quoted(names[k]) for k in np.flatnonzero(non_finite != 0))
    signs = hazard.limit_sign(matrix[outcome.status == cause])
    ordered = not hazard.to_limit.any() or np.abs(signs).mean() > 0.5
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


def overfull(risks: np.ndarray) -> list[tuple[np.ndarray, str]]:
    """The subjects whose risks (subjects, times, causes) from separate regressions add up to more than 1."""
    return [((risks.sum(axis=2) > 1).any(axis=1), "the separate risks of the causes add up to more than 1")]
