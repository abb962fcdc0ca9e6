"""The lines of an equation's file, in TOML that is laid out for people to read."""

import json
import textwrap
from collections.abc import Mapping
from typing import Any

_WIDTH = 110


def assignments(content: Mapping[str, Any]) -> list[str]:
    lines: list[str] = []
    for key, value in content.items():
        line = f"{_key(key)} = {_toml(value)}"
        if len(line) > _WIDTH and isinstance(value, dict) and all(map(_is_numbers, value.values())):
            for level, numbers in value.items():
                lines += _wrapped(f"{_key(key)}.{_key(level)} = ", numbers)
        else:
            lines += _wrapped(f"{_key(key)} = ", value) if _is_numbers(value) else [line]
    return lines


def _is_numbers(value: Any) -> bool:
    return isinstance(value, list) and isinstance(value[0], float | int)


def _wrapped(start: str, numbers: list[float]) -> list[str]:
    options = {"subsequent_indent": "  ", "break_on_hyphens": False, "break_long_words": False}
    return textwrap.wrap(_toml(numbers), _WIDTH, initial_indent=start, **options)  # type: ignore[arg-type]


def rows_of(key: str, rows: list[Any]) -> list[str]:
    return [f"{key} = [", *(f"  {_toml(row)}," for row in rows), "]"] if rows else []


def _key(key: str) -> str:
    return key if key.isascii() and key.replace("-", "_").isidentifier() else _toml(key)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {_toml(part)}" for key, part in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, float):
        return f"{value + 0.0:.15g}"
    if isinstance(value, str) and '"' in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)
