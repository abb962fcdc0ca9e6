"""What a validation tells its reader about delayed entry and about censoring."""

from subforest.core.notes import note
from subforest.core.phrases import counted, listing
from subforest.validation.inputs import Inputs
from subforest.validation.tables import Validation

_SLIGHT, _MUCH = 0.005, 0.5  # shares of the observed risk that rest on other patients


def note_design(data: Inputs, result: Validation) -> None:
    if data.from_entry:
        _note_entry(data)
    if found := data.dependence.found:
        text = f"Censoring depends on {listing(found)}, so the measures use a doubly robust outcome, which "
        note("dependent-censoring", f"{text}allows for that.")
    elif data.is_doubly_robust:
        note("doubly-robust", "The measures use a doubly robust outcome in place of the classical weights.")
    for horizon, unreached, carried in result.censoring[["horizon", "unreached", "carried"]].to_numpy():
        if unreached >= _SLIGHT:
            note(
                "unreached",
                f"{unreached:.0%} of the patients could not have been followed to {horizon:g}"
                f"{' from entry' * data.window}. Their later course is inferred from that of others, and "
                f"makes up {carried:.0%} of the observed risk.",
                "caution" if carried > _MUCH else "remark",
            )


def _note_entry(data: Inputs) -> None:
    text = (
        f"Each risk runs from the patient's entry{' over the window' if data.window else ' to the horizon'}."
    )
    why = "too late for {:g} to end within follow-up" if data.window else "at or after {:g}"
    for column, horizon in enumerate(data.horizons):
        if late := data.outcome.take(data.sets[0][~data.eligible[data.sets[0], column]]).n_patients:
            text += f" {counted(late, 'patient')} entered {why.format(horizon)}, and cannot be judged there."
    note("from-entry", text)
