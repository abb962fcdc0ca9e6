"""For tests of the parts that take an `Outcome`."""

import numpy as np

from subforest.core.outcome import Outcome


def outcome(time, status, admin_time=None, n_causes=2):
    """Whole-number times stay whole, and nothing is checked or rounded."""
    return Outcome(np.asarray(time), np.asarray(status, np.int8), [*range(1, n_causes + 1)], None, admin_time)


def follow_up(table):
    """The columns of a table that make its `y`."""
    return table[["time", "status"]]
