"""Values that a model was not made for: another unit or coding, a typing error, a code for missing."""

from typing import TYPE_CHECKING

import numpy as np

from subforest.core.compilation import kernel
from subforest.core.errors import InputError
from subforest.core.memory import as_lines
from subforest.core.notes import note
from subforest.core.phrases import counted, listing, option, quoted

if TYPE_CHECKING:
    from subforest.models.schema import Schema

# A column is refused if at least this many of its values are implausible, and over this share of them.
FEW, SHARE = 5, 0.1


def plausible_ranges(x: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """The ranges (columns, 2), and which columns are codes.

    A range is the values seen, with half their span again on either side; NaN if the column is constant.
    A column that was never negative does not go below a third of its least value, which catches a smaller
    unit. One of two whole numbers is a code, and gets no margin. Limits are rounded outwards, so that they
    give away no patient's value.
    """
    least, most = np.fmin.reduce(x), np.fmax.reduce(x)
    margin = (most - least) / 2
    with np.errstate(all="ignore"):
        low, high = _rounded_down(least - margin, margin), -_rounded_down(-most - margin, margin)
        low = np.where(least >= 0, np.fmax(low, np.nan_to_num(_rounded_down(least / 3, least / 3))), low)
    codes = []
    for column in np.flatnonzero((most - least == 1) & (least == np.floor(least))).tolist():
        if not np.any((x[:, column] > least[column]) & (x[:, column] < most[column])):
            low[column], high[column] = least[column], most[column]
            codes.append(column)
    return np.where(margin > 0, [low, high], np.nan).T, codes


def plausible(schema: "Schema", x: np.ndarray) -> bool:
    """Whether every value is finite, and within its column's range."""
    low, high = np.nan_to_num(schema.bounds)  # finite
    return bool(_within(*as_lines(x), low, high))


@kernel
def _within(lines: np.ndarray, by_column: bool, low: np.ndarray, high: np.ndarray) -> bool:
    """One pass over a table's columns or rows, whichever lie together in memory."""
    n_within = 0
    for i in range(len(lines)):
        for j in range(lines.shape[1]):
            value = lines[i, j]
            if by_column:
                n_within += (value >= low[i]) & (value <= high[i])
            else:
                n_within += (value >= low[j]) & (value <= high[j])
    return n_within == lines.size


def flag_rows(schema: "Schema", x: np.ndarray) -> dict[int, str]:
    """What is odd about each row that needs a second look. A column that is odd throughout is refused."""
    low, high = schema.bounds
    if ((x >= low) & (x <= high)).all():
        return {}
    odd, present = (x < low) | (x > high), x == x
    counts = odd.sum(axis=0) if odd.any() else np.zeros(x.shape[1], int)
    columns = np.flatnonzero(counts).tolist()

    def described(column: int) -> str:
        share = f"{counts[column]:,} of {present[:, column].sum():,}"
        return f"{quoted(schema.names[column])} ({share} outside {low[column]:g} to {high[column]:g})"

    if foreign := [c for c in columns if counts[c] >= FEW and counts[c] > SHARE * present[:, c].sum()]:
        raise InputError(
            f"The model saw nothing like the values of {listing(map(described, foreign))}: check their "
            f"units, coding and codes for missing, or if they are right, use {option('extrapolate')}."
        )
    flags: dict[int, str] = {}
    for row, column in zip(*np.nonzero(odd[:, columns]), strict=True):
        flag = f"{schema.names[columns[column]]} is far outside the training range"
        flags[row] = f"{flags[row]}; {flag}" if row in flags else flag
    if flags:
        text = f"The risks of {counted(len(flags), 'subject')} rest on values far outside the training range"
        note("odd-values", f"{text}, in {listing(map(described, columns))}.", "caution")
    return flags if present.all() else flags | _flag_gaps(schema, present)


def _flag_gaps(schema: "Schema", present: np.ndarray) -> dict[int, str]:
    used = [schema.names[c] for c in np.flatnonzero(~present.any(axis=0))]
    used = [name for name in used if name in schema.ranges or schema.categories.get(name)]
    if used and len(present) >= FEW:
        note("empty-covariate", f"Nobody has a value of {listing(map(quoted, used))}.", "caution")
    blank = np.flatnonzero(~present.any(axis=1))
    if len(blank):
        text = f"No covariate is recorded for {counted(len(blank), 'subject')}, so they get a general risk."
        note("nothing-recorded", text, "caution")
    return dict.fromkeys(blank.tolist(), "no covariate is recorded")


def _rounded_down(values: np.ndarray, size: np.ndarray) -> np.ndarray:
    """To the place of the first digit of `size`."""
    step = 10.0 ** np.floor(np.log10(size))
    return np.floor(values / step) * step
