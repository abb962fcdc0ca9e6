"""How messages name things: users' text, lists, counts, and options as the caller spells them."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Literal

Interface = Literal["library", "command", "config"]
_interface: ContextVar[Interface] = ContextVar("interface", default="library")
_PLURAL_KEYS = (
    "horizon",
    "window",
    "model",
    "risk",
    "subgroup",
    "threshold",
    "landmark",
)  # the config's lists
_PLAIN_YAML = re.compile(r"(?!(y|n|yes|no|on|off|true|false|null)$)[a-z][\w/-]*", re.IGNORECASE)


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
    """An option, ready to paste: --date-order dmy, date_order='dmy', or `date_order: dmy`.

    Without a value it is only named. A list is for an option that is given several times.
    """
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if _interface.get() == "command":
        flag, values = f"--{name.replace('_', '-')}", value if isinstance(value, list) else [value]
        if value is None or value is True:
            return flag
        return " ".join(f"{flag} {shlex.quote(str(each))}" for each in values)
    if _interface.get() == "library":
        return f"`{name}`" if value is None else f"{name}={value!r}"
    key = f"{name}s" if name in _PLURAL_KEYS else name
    if value is None:
        return f"`{key}`"
    text = (
        value
        if isinstance(value, str) and _PLAIN_YAML.fullmatch(value)
        else json.dumps(value, ensure_ascii=False)
    )
    return f"`{key}: [{text}]`" if key != name and not isinstance(value, list) else f"`{key}: {text}`"


def in_library() -> bool:
    return _interface.get() == "library"


def options(**values: object) -> str:
    """Several options that go together."""
    return (" " if _interface.get() == "command" else ", ").join(option(*pair) for pair in values.items())


@contextmanager
def entered_by(interface: Interface) -> Iterator[None]:
    """Within the block, `option` spells options as users of this interface write them."""
    token = _interface.set(interface)
    try:
        yield
    finally:
        _interface.reset(token)
