"""How messages name things: users' text, lists, counts, and options as the caller spells them."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Literal

Door = Literal["library", "command", "config"]
_door: ContextVar[Door] = ContextVar("door", default="library")


def quoted(text: object) -> str:
    """Users' text inside a message."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(items: Iterable[object], most: int = 5) -> str:
    """The first few items: '2, 7, 9, 11, 12 and 40 more'."""
    remaining = iter(items)
    shown = ", ".join(str(item) for item in islice(remaining, most))
    more = sum(1 for _ in remaining)
    return f"{shown} and {more} more" if more else shown


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def option(name: str, value: object = None) -> str:
    """An option, with or without a value: --date-order dmy, date_order='dmy', or `date_order: dmy`."""
    if _door.get() == "command":
        flag = f"--{name.replace('_', '-')}"
        return flag if value is None or value is True else f"{flag} {shlex.quote(str(value))}"
    if value is None:
        return f"`{name}`"
    return f"{name}={value!r}" if _door.get() == "library" else f"`{name}: {value}`"


@contextmanager
def entered_by(door: Door) -> Iterator[None]:
    """Within the block, `option` spells options as those who came in this way write them."""
    token = _door.set(door)
    try:
        yield
    finally:
        _door.reset(token)
