"""Remarks for the user that do not stop the work.

Call `note` from anywhere. The library's caller gets a warning, the command line prints that warning, and a
report shows what `collecting` gathered while its task ran.
"""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import takewhile
from traceback import walk_stack
from typing import Literal, Self

# A remark says how the input was taken. A caution may change what the results mean, and opens a report.
Severity = Literal["remark", "caution"]


class Note(str):
    """A sentence. Code that must tell one note from another reads `code`, never the words."""

    code: str
    severity: Severity

    def __new__(cls, text: str, code: str = "", severity: Severity = "remark") -> Self:
        self = super().__new__(cls, text)
        self.code, self.severity = code, severity
        return self


class NoteWarning(UserWarning):
    """How a note reaches the library's caller.

    >>> import warnings
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     model = Cox().tune(X, y)
    >>> caught[0].message.note.code
    'no-tuning'
    """

    @property
    def note(self) -> Note:
        return self.args[0]


# The open collections, outermost first, each with whether it passes its notes on.
_collections: ContextVar[tuple[tuple[list[Note], bool], ...]] = ContextVar("notes", default=())


def note(code: str, text: str, severity: Severity = "remark", once: bool = False, aside: str = "") -> None:
    """Tell the user. Within a collection the same note is told once, or with `once` one of this code.

    `aside` is for what may single out a patient: the user reads it, but no report does.
    """
    new = Note(text, code, severity)
    for collected, passes_on in reversed(_collections.get()):
        if new in collected or (once and any(old.code == code for old in collected)):
            return
        collected.append(new)
        if not passes_on:
            return
    frames = (frame for frame, _ in walk_stack(sys._getframe()))
    own = takewhile(lambda frame: frame.f_globals.get("__name__", "").startswith("subforest"), frames)
    level = len(list(own)) + 1  # the caller's own line
    warnings.warn(NoteWarning(Note(f"{text} {aside}".rstrip(), code, severity)), stacklevel=level)


@contextmanager
def collecting(pass_on: bool = True) -> Iterator[list[Note]]:
    """Yield the list of the notes raised within the block. Without `pass_on`, nobody else hears of them."""
    collected: list[Note] = []
    token = _collections.set((*_collections.get(), (collected, pass_on)))
    try:
        yield collected
    finally:
        _collections.reset(token)
