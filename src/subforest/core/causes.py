"""Which of a model's causes is which of a cohort's.

A label is a name, such as 'death', or a code, such as 2 or 'yes'. Names are matched. A code tells nothing
beside a name, so there the event of interest is taken to be the same on both sides.
"""

import re
from collections.abc import Sequence
from typing import Any

from subforest.core.vocabulary import DEAD, TICKS, YES

DEATH, KIDNEY_FAILURE = "death", "kidney failure"
_SYNONYMS = dict.fromkeys(DEAD, DEATH) | dict.fromkeys(
    ["kf", "esrd", "eskd", "krt", "rrt", "renal failure"], KIDNEY_FAILURE
)
_CODES = YES | TICKS | {"t", "event", "event of interest"}  # beside numbers


def meaning(label: Any) -> str:
    """A label in a standard form, which is the same for 'Kidney_Failure', 'kidney failure' and 'ESKD'."""
    parts = (" ".join(re.findall(r"[^\W_]+", part.casefold())) for part in str(label).split(", "))
    return " ".join(sorted(_SYNONYMS.get(part, part) for part in parts))


def is_name(label: Any) -> bool:
    return meaning(label) not in _CODES and not re.fullmatch(r"[\d ]*", meaning(label))


def place_of(label: Any, causes: Sequence[Any]) -> int | None:
    """The position in `causes` of this label, or else of the only cause that has the same meaning."""
    texts, meanings = list(map(str, causes)), list(map(meaning, causes))
    if str(label) in texts:
        return texts.index(str(label))
    return meanings.index(meaning(label)) if meanings.count(meaning(label)) == 1 else None


def event_place(cohort: Sequence[Any], model: Sequence[Any]) -> int | None:
    """The place among the model's causes of the cohort's first, or None if only the user can tell.

    A code that competes in the model may stand for that cause, unless the two files plainly differ in their
    codes. Death usually competes, so it is not taken for the first of several causes that have no names.
    """
    event, place = cohort[0], place_of(cohort[0], model)
    if place == 0 or not isinstance(event, str):  # the library's own codes, in which 1 is the event
        return 0
    if place is not None and is_name(event):
        return place
    if place is not None:
        return 0 if len(cohort) == len(model) and place_of(model[0], cohort) is None else None
    if is_name(model[0]):
        return None if is_name(event) or place_of(model[0], cohort) is not None else 0
    return None if meaning(event) == DEATH and len(model) > 1 and not any(map(is_name, model)) else 0
