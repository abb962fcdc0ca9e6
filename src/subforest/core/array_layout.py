"""Hands a table to a kernel as it lies in memory, without a copy where that is possible."""

import numpy as np


def as_lines(x: np.ndarray) -> tuple[np.ndarray, bool]:
    """The table's columns or its rows, whichever lie together, as float64; and whether they are columns."""
    by_column = x.strides[0] < x.strides[1]  # as pandas keeps a table
    lines = np.ascontiguousarray(x.T if by_column else x, np.float64).view()
    lines.flags.writeable = False  # a table's may be so, and numba would compile once for each kind
    return lines, by_column
