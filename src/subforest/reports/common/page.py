"""One self-contained HTML page from sections of text, tables and figures. All text is escaped."""

import base64
import platform
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from subforest.core.files import StrPath, atomic
from subforest.core.phrases import listing
from subforest.reports.common.tables import to_html

TEMPLATE = Path(__file__).with_name("templates") / "page.html"
PACKAGES = ("subforest", "numpy", "numba", "scipy", "pandas", "scikit-learn", "matplotlib")


@dataclass(frozen=True)
class TableBlock:
    """A table under its caption. A `folded` one opens on a click. `to_html` describes the rest."""

    table: pd.DataFrame
    caption: str = ""
    digits: int | None = 3
    folded: bool = False
    bands: str | None = None

    def html(self) -> Markup:
        return Markup(to_html(self.table, self.digits, self.bands))


@dataclass(frozen=True)
class Image:
    """A picture over its caption."""

    png: bytes
    caption: str = ""

    def address(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Notice:
    """A paragraph that the reader must not miss, such as 'these data are synthetic'."""

    text: str


@dataclass(frozen=True)
class Verbatim:
    """Text that keeps its lines, such as code."""

    text: str


@dataclass(frozen=True)
class Section:
    """A heading over blocks. A string is a paragraph, and a section among the blocks is a subsection.

    A `folded` one shows only its title and its `hint` until it is clicked.
    """

    title: str
    blocks: Sequence["Block"]
    folded: bool = False
    hint: str = ""


Block = str | TableBlock | Image | Bullets | Notice | Verbatim | Section


def write_page(path: StrPath, title: str, sections: Sequence[Section], lead: Sequence[Block] = ()) -> None:
    """Write the page atomically: the title, the `lead` blocks, then the sections, after a list of them
    unless they are folded."""
    environment = Environment(
        loader=PackageLoader("subforest.reports.common"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    page = environment.get_template(TEMPLATE.name).render(
        title=title, lead=lead, sections=sections, version=version("subforest")
    )
    with atomic(path) as draft:
        draft.write_text(page, encoding="utf-8")


def settings_table(settings: dict[str, Any], caption: str) -> TableBlock:
    def text(value: Any) -> str:
        if isinstance(value, list | tuple | np.ndarray):
            return listing(map(text, value), 50)
        return f"{value:.6g}" if isinstance(value, float) else str(value)

    rows = [(name, text(value)) for name, value in settings.items()]
    return TableBlock(pd.DataFrame(rows, columns=["Setting", "Value"]), caption)


def versions_table() -> TableBlock:
    """The versions of the software that the numbers depend on."""
    rows = [("Python", platform.python_version()), *((name, version(name)) for name in PACKAGES)]
    return TableBlock(pd.DataFrame(rows, columns=["Software", "Version"]), "Software versions.")
