"""The error that users see, and how one run reports several errors together."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class InputError(ValueError):
    """Something the user can mend. The message is one sentence that names the cause.

    Code that must tell one error from another reads `code`, never the message.

    >>> try:
    ...     load("no such file.npz")
    ... except InputError as error:
    ...     print(error)
    Cannot read the model no such file.npz: No such file or directory.
    """

    def __init__(self, message: str, code: str = "input") -> None:
        super().__init__(message)
        self.code = code


_gathered: ContextVar[list[InputError] | None] = ContextVar("errors", default=None)


def raise_later(error: InputError) -> None:
    """Stop the run at the end of `gathering_errors`, or at once outside it.

    It is for a question that only the user can settle, after which the other checks still make sense.
    """
    gathered = _gathered.get()
    if gathered is None:
        raise error
    gathered.append(error)


@contextmanager
def postponing_error() -> Iterator[None]:
    """An error ends the block, and is then raised later."""
    try:
        yield
    except InputError as error:
        raise_later(error)


@contextmanager
def gathering_errors() -> Iterator[None]:
    """Raise all the errors of the block as one, with a line for each. Within another such block, leave them
    to that one."""
    if _gathered.get() is not None:
        yield
        return
    gathered: list[InputError] = []
    token = _gathered.set(gathered)
    try:
        yield
    except InputError as error:
        gathered.append(error)
    finally:
        _gathered.reset(token)
    messages = list(dict.fromkeys(map(str, gathered)))
    if len(messages) > 1:
        raise InputError("\n".join(messages), gathered[0].code)
    if messages:
        raise gathered[0]


@contextmanager
def dropping_later_errors() -> Iterator[None]:
    """Go on past all that `raise_later` is given. It is for made-up patients, once real ones are checked."""
    token = _gathered.set([])
    try:
        yield
    finally:
        _gathered.reset(token)


def require(holds: object, part: str) -> None:
    """For code that reads a model file: the file is damaged unless this holds."""
    if not holds:
        raise ValueError(f"bad {part}")
