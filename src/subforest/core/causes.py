"""Which of a model's causes is which of a cohort's.

A label is a name, such as 'death', or a code, such as 2 or 'yes'. Names are matched. A code tells nothing
beside a name, so there the event of interest is taken to be the same on both sides.
"""

import re
from collections.abc import Sequence
from typing import Any

DEATH, KIDNEY_FAILURE = "death", "kidney failure"
_SYNONYMS = dict.fromkeys(["dead", "died", "deceased"], DEATH) | dict.fromkeys(
    ["kf", "esrd", "eskd", "krt", "rrt", "renal failure"], KIDNEY_FAILURE
)
_CODE = re.compile(r"[\d ]*|yes|y|true|t|x|event|event of interest")


def meaning(label: Any) -> str:
    """The same for 'Kidney_Failure', 'kidney failure' and 'ESKD'."""
    parts = (" ".join(re.findall(r"[^\W_]+", part.casefold())) for part in str(label).split(", "))
    return " ".join(sorted(_SYNONYMS.get(part, part) for part in parts))


def is_name(label: Any) -> bool:
    return not _CODE.fullmatch(meaning(label))


def place_of(label: Any, causes: Sequence[Any]) -> int | None:
    """Where `causes` has this label, or else the only one of its meaning."""
    texts, meanings = list(map(str, causes)), list(map(meaning, causes))
    if str(label) in texts:
        return texts.index(str(label))
    return meanings.index(meaning(label)) if meanings.count(meaning(label)) == 1 else None


def event_place(cohort: Sequence[Any], model: Sequence[Any]) -> int | None:
    """The place among the model's causes of the cohort's first, or None if only the user can tell.

    A code that competes in the model may stand for that cause, or come from a file that is coded otherwise.
    """
    event, place = cohort[0], place_of(cohort[0], model)
    if place == 0 or not isinstance(event, str):  # the library's own codes, in which 1 is the event
        return 0
    if place is not None:
        return place if is_name(event) else None
    contradicted = is_name(model[0]) and (is_name(event) or place_of(model[0], cohort) is not None)
    return None if contradicted else 0
