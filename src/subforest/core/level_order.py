"""The order in which people expect the levels of a category."""

import math
import re

_BELOW, _ABOVE = r"<=?|≤|under|below|less than|up to", r">=?|≥|over|above|more than"
_NUMBER = re.compile(
    rf"(?:({_BELOW})|({_ABOVE})|[(\[])?\s*((?:(?<![\w.%\s-])-)?(?:\d+(?:\.\d+)?|(?<=\(-)inf))"
)


def natural(label: str) -> list[tuple[float, int, str]]:
    """A key that sorts 2 before 10, 'stage 2' before 'Stage 10', and '<=20' before '20-50' before '>50'."""
    text, key, done = label.casefold(), list[tuple[float, int, str]](), 0
    for found in _NUMBER.finditer(text):
        below, above, number = found.groups()
        if word := text[done : found.start()].strip():
            key.append((math.inf, 0, word))
        key.append((float(number), bool(above) - bool(below), number))
        done = found.end()
    return [*key, (math.inf, 0, text[done:])] if text[done:] else key
