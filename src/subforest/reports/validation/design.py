"""The sentences of both reports' methods on how the measures allow for the design and for censoring."""

from subforest.core.outcome import Outcome
from subforest.validation.for_sharing import SharedValidation

_ROBUST = (
    "The measures use a doubly robust outcome (Robins and Rotnitzky 1992), which is right if either a model "
    "of censoring or one of the outcome is. It assumes that, given the predicted risk{}, censoring says "
    "nothing about the outcome. All forms of the C-index are then one."
)


def design_paragraph(result: SharedValidation, outcome: Outcome, choice: str) -> str:
    method, found = result.censoring[["method", "depends_on"]].iloc[-1]
    parts = []
    if result.from_entry:
        end = "over the window" if result.window else "to the horizon"
        parts.append(f"Each risk runs from the patient's entry, at which they were free of events, {end}.")
    if outcome.weight is not None:
        parts.append("Every estimate and its error allow for the sampling weights; counts are of people.")
    if outcome.cluster is not None:
        unit = "cluster" if outcome.n_clusters < outcome.n_patients else "patient"
        parts.append(f"Errors and resampling go by {unit}.")
    if choice != "independent":
        parts.append(
            "Censoring was tested for dependence on the predicted risk and on each covariate, by a trend and "
            f"by any other difference. It {f'depends on {found}' if found else 'seems to depend on none'}."
        )
    if method == "classical":
        parts.append("The measures take censoring to be unrelated to a patient's risk.")
    else:
        parts.append(_ROBUST.format("" if choice == "independent" else " and the covariates"))
    return " ".join(parts)
