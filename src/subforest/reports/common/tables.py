"""A DataFrame as CSV, LaTeX or HTML. The index is left out, and users' text stays text in each."""

import html
import re
from collections.abc import Callable
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd

from subforest.core.errors import InputError
from subforest.core.files import StrPath, atomic

_LONG = 50_000  # rows from which Arrow writes a table, many times faster than pandas

# What a spreadsheet would run as a formula. A lone sign, or a signed number with its interval, is harmless.
_FORMULA = r"\s*(?:[=@]|[+-](?![\d\s.,;()%eE–-]*(?:to[\d\s.,()%eE-]*)?$))|[\t\r]"
_FIGURES = re.compile(r"[<>≤≥−+(-]?\s?\d[\d\s.,;:()\[\]%/eE±−–+-]*(?:to[\d\s.,()%eE−+-]*)?|[–-]?")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "−": "$-$",
        "×": r"$\times$",
        "±": r"$\pm$",
        "–": "--",
        "\n": " ",
        "\r": " ",
    }
)


def write_csv(table: pd.DataFrame, path: StrPath, separator: str = ",", synthetic: bool = False) -> None:
    """Write atomically, at full precision. Text that a spreadsheet would run gets a leading apostrophe.

    Results from synthetic data get the column that marks such data everywhere: `synthetic`, which says yes.
    """
    safe = table.assign(synthetic="yes") if synthetic else table.copy(deep=False)
    for position, dtype in enumerate(safe.dtypes):
        if dtype.kind == "O":
            safe.isetitem(position, _defuse(safe.iloc[:, position]))
    safe.columns = pd.Index(_defuse(pd.Series([str(name) for name in safe.columns], dtype=object)))
    with atomic(path) as draft:
        if len(table) > _LONG and all(
            dtype.kind in "fi" or dtype == "string" or dtype == "str" for dtype in safe.dtypes
        ):
            from pyarrow import Table, csv

            with draft.open("wb") as file:
                file.write(safe.head(0).to_csv(index=False, sep=separator, lineterminator="\n").encode())
                options = csv.WriteOptions(include_header=False, delimiter=separator)
                csv.write_csv(Table.from_pandas(safe, preserve_index=False), file, options)
        else:
            safe.to_csv(draft, index=False, sep=separator, lineterminator="\n")


def table_writer(path: Path) -> Callable[[pd.DataFrame, Path], None]:
    """The writer for a file of this name. Ask before the work, so that a wrong name fails at once."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        return lambda table, file: table.to_parquet(file, index=False)
    if suffix not in ("", ".csv", ".tsv", ".txt"):
        raise InputError(f"{path} must end in .csv, .tsv or .parquet.")
    return partial(write_csv, separator="\t" if suffix == ".tsv" else ",")


def write_latex(table: pd.DataFrame, path: StrPath, caption: str = "", digits: int | None = 3) -> None:
    """Write a `longtable` with `booktabs` rules, so that a table of any length breaks across pages."""
    columns = _cells(table, digits)

    def line(cells: tuple[str, ...] | list[str]) -> str:
        return " & ".join(cell.translate(_LATEX) for cell in cells) + r" \\"

    alignment = "".join("r" if _is_figures(column) else "l" for column in columns)
    head = [r"\toprule", line([str(name) for name in table.columns]), r"\midrule"]
    lines = [r"% Needs \usepackage{booktabs,longtable}", rf"\begin{{longtable}}{{{alignment}}}"]
    if caption:
        lines.append(rf"\caption{{{caption.translate(_LATEX)}}} \\")
    lines += [*head, r"\endfirsthead", *head, r"\endhead", *map(line, zip(*columns, strict=True))]
    with atomic(path) as draft:
        draft.write_text("\n".join([*lines, r"\bottomrule", r"\end{longtable}", ""]), encoding="utf-8")


def to_html(table: pd.DataFrame, digits: int | None = 3, bands: str | None = None) -> str:
    """A `<table>`, with columns of figures aligned to the right.

    digits: decimals, or None for three significant digits.
    bands: a column whose values head their rows, across the table.
    """
    titles = table[bands].tolist() if bands else [None] * len(table)
    table = table.drop(columns=bands) if bands else table
    columns = _cells(table, digits)
    classes = [' class="figures"' if _is_figures(column) else "" for column in columns]

    def line(tag: str, cells: tuple[str, ...] | list[str]) -> str:
        pairs = zip(classes, cells, strict=True)
        return "<tr>" + "".join(f"<{tag}{kind}>{html.escape(cell)}</{tag}>" for kind, cell in pairs) + "</tr>"

    parts = ["<table>", f"<thead>{line('th', [str(name) for name in table.columns])}</thead>"]
    rows = zip(titles, zip(*columns, strict=True), strict=True)
    for title, group in groupby(rows, lambda row: row[0]):
        band = f'<tr class="band"><th colspan="{len(columns)}">{html.escape(str(title))}</th></tr>'
        lines = [line("td", cells) for _, cells in group if any(cells)]
        parts += ["<tbody>", *([band] if bands else []), *lines, "</tbody>"]
    return "\n".join([*parts, "</table>"])


def significant(value: float) -> str:
    """Three significant digits, or all that come before the point. A ratio just over 1 gets a fourth."""
    if 1 <= value < 1.1:
        return f"{value:.3f}"
    if value == 0 or not 1e-4 <= abs(value) < 1e9:
        return f"{value:z.3g}"
    return f"{value:,.{max(2 - int(np.floor(np.log10(abs(value)))), 0)}f}"


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """A tidy table for people: headings in words, whole numbers as such, and p-values as journals want."""
    shown = {}
    for name, column in table.items():
        heading = str(name).replace("_", " ")
        if is_p := heading.split(" ")[0] == "p" and column.dtype.kind == "f":
            column = column.map(lambda p: "<0.001" if p < 0.001 else f"{p:.3f}", "ignore")
        elif column.dtype.kind == "f" and ((column % 1 == 0) & (column.abs() < 1e9)).all():
            column = column.astype(int)
        heading = heading.removesuffix(" value") if is_p else heading
        shown[heading if is_p or len(heading) <= 2 else heading[0].upper() + heading[1:]] = column
    return pd.DataFrame(shown)


def _defuse(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.StringDtype) and not column.str.contains(r"^[\s=@+-]").any():
        return column
    codes, values = pd.factorize(column)
    risky: Callable[[str], object] = re.compile(_FORMULA).match
    safe = ["'" + value if isinstance(value, str) and risky(value) else value for value in values.tolist()]
    return pd.Series(np.array([*safe, None], dtype=object)[codes], index=column.index, dtype=object)


def _cells(table: pd.DataFrame, digits: int | None) -> list[list[str]]:
    return [[_cell(value, digits) for value in column.tolist()] for _, column in table.items()]


def _cell(value: object, digits: int | None) -> str:
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float | np.floating):
        return significant(float(value)) if digits is None else f"{value:z.{digits}f}"
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return f"{value:,}"
    return str(value)


def _is_figures(column: list[str]) -> bool:
    return sum(bool(_FIGURES.fullmatch(cell)) for cell in column) >= 0.8 * len(column) and any(column)
