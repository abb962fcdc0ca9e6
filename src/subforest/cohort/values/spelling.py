"""When two spellings mean the same name, label or missing value.

Each of three functions does all that the one before it does, and so takes more spellings for the same:

- `tidy` gives the text to show. It keeps letter case, so "Male " becomes "Male".
- `fold` gives a key to compare names and labels by. "Male" and "MALE." get the same key.
- `loose` gives a key to compare codes by. "01", "1.0" and "TRUE" get the same key.

`numbers.clean` is not among them: it prepares a cell to be read as a number or a date.
"""

import re
import unicodedata
from functools import lru_cache

# What programs write for an empty cell.
EMPTY_MARKS = frozenset({"", ".", "na", "n/a", "<na>", "nan", "null", "#n/a"})
# In a column of numbers or dates these mean missing. Among categories, only an empty cell does.
MISSING_WORDS = EMPTY_MARKS | frozenset(
    {"-", "--", "–", "—", "?", "n.a.", "nat", "\\n", "missing", "unknown"}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
    | {"[not available]", "[not applicable]", "[unknown]"}
)
TRUTH = {"true": "1", "false": "0"}

_INVISIBLE = re.compile("[\x00\u200b\u200e\u200f\u2060\ufeff]")
_WHOLE = re.compile(r"([+-]?\d+)[.,]0*")


@lru_cache(4096)
def tidy(text: str) -> str:
    """The text as shown: without stray spaces, and with the code 1.0 as 1."""
    text = unicodedata.normalize("NFC", " ".join(_INVISIBLE.sub("", text).split()))
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole and len(text) - len(whole[1]) != 4 else text  # 1,000 is not 1


@lru_cache(4096)
def fold(text: str) -> str:
    """The same for spellings that differ in letter case, width, spaces or a closing full stop."""
    text = tidy(unicodedata.normalize("NFKC", text)).casefold()
    return text[:-1] if text.endswith(".") and text[-2:-1].isalpha() else text


def loose(text: str) -> str:
    """As `fold`, and the same for 01, 1.0 and TRUE, which other programs write for one code."""
    text = fold(text)
    text = TRUTH.get(text, text)
    try:
        return repr(float(text.replace(",", ".")))
    except ValueError:
        return text
