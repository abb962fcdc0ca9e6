"""A DataFrame as CSV, LaTeX or HTML. The index is left out, and users' text stays text in each."""

import html
import re
from collections.abc import Callable
from functools import partial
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


def write_latex(table: pd.DataFrame, path: StrPath, caption: str = "", digits: int = 3) -> None:
    """Write `to_latex` atomically."""
    with atomic(path) as draft:
        draft.write_text(to_latex(table, caption, digits), encoding="utf-8")


def to_latex(table: pd.DataFrame, caption: str = "", digits: int = 3) -> str:
    """A `longtable` with `booktabs` rules, so that a table of any length breaks across pages."""
    columns = _cells(table, digits)

    def line(cells: tuple[str, ...] | list[str]) -> str:
        return " & ".join(cell.translate(_LATEX) for cell in cells) + r" \\"

    alignment = "".join("r" if _is_figures(column) else "l" for column in columns)
    head = [r"\toprule", line([str(name) for name in table.columns]), r"\midrule"]
    lines = [r"% Needs \usepackage{booktabs,longtable}", rf"\begin{{longtable}}{{{alignment}}}"]
    if caption:
        lines.append(rf"\caption{{{caption.translate(_LATEX)}}} \\")
    lines += [*head, r"\endfirsthead", *head, r"\endhead", *map(line, zip(*columns, strict=True))]
    return "\n".join([*lines, r"\bottomrule", r"\end{longtable}", ""])


def to_html(table: pd.DataFrame, digits: int = 3) -> str:
    """A `<table>`, with columns of figures aligned to the right."""
    columns = _cells(table, digits)
    classes = [' class="figures"' if _is_figures(column) else "" for column in columns]

    def line(tag: str, cells: tuple[str, ...] | list[str]) -> str:
        pairs = zip(classes, cells, strict=True)
        return "<tr>" + "".join(f"<{tag}{kind}>{html.escape(cell)}</{tag}>" for kind, cell in pairs) + "</tr>"

    body = "\n".join(line("td", cells) for cells in zip(*columns, strict=True))
    head = line("th", [str(name) for name in table.columns])
    return f"<table>\n<thead>{head}</thead>\n<tbody>\n{body}\n</tbody>\n</table>"


def _defuse(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.StringDtype) and not column.str.contains(r"^[\s=@+-]").any():
        return column
    codes, values = pd.factorize(column)
    risky: Callable[[str], object] = re.compile(_FORMULA).match
    safe = ["'" + value if isinstance(value, str) and risky(value) else value for value in values.tolist()]
    return pd.Series(np.array([*safe, None], dtype=object)[codes], index=column.index, dtype=object)


def _cells(table: pd.DataFrame, digits: int) -> list[list[str]]:
    return [[_cell(value, digits) for value in column.tolist()] for _, column in table.items()]


def _cell(value: object, digits: int) -> str:
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float | np.floating):
        return f"{value:z.{digits}f}"
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return f"{value:,}"
    return str(value)


def _is_figures(column: list[str]) -> bool:
    return sum(bool(_FIGURES.fullmatch(cell)) for cell in column) >= 0.8 * len(column) and any(column)
