"""Where a forest's risks rest on little follow-up, for the covariates that it leans on most."""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.errors import require
from subforest.models.additive.basis import KNOTS, WIDTH, Places, learn_knots
from subforest.models.additive.short_follow_up import flag_short_follow_up, follow_up_reach
from subforest.models.forest.growth import Fit
from subforest.stats.piecewise.timeline import Exposure

MOST_COVARIATES = 8
MOST_ROWS = 100_000


class Reach(NamedTuple):
    columns: np.ndarray = np.zeros(0, np.int64)
    knots: np.ndarray = np.zeros((0, KNOTS))
    times: np.ndarray = np.zeros((0, WIDTH))  # see `follow_up_reach`

    @classmethod
    def of(cls, fit: Fit) -> "Reach":
        built, levels = fit.sets[0].built, np.diff(fit.sets[0].level_start)
        split = built.trees.column >= 0
        use = np.bincount(built.trees.column[split] >> 1, built.found.statistic[split], len(levels))
        use[levels > KNOTS] = 0
        columns = np.argsort(-use, kind="stable")[: min(np.count_nonzero(use), MOST_COVARIATES)]
        rows = slice(None, None, -(-len(fit.x) // MOST_ROWS))
        if not (len(columns) and fit.outcome.status[rows].any()):
            return cls()
        x = fit.x[rows]
        knots = learn_knots(x, columns, levels)
        exposure = Exposure(fit.outcome.take(rows))
        times = follow_up_reach(Places.of(x, columns, knots), exposure)
        short = np.isfinite(times).any(axis=1)
        return cls(columns[short], knots[short], times[short])

    @classmethod
    def restored(cls, state: dict[str, Any], n_columns: int) -> "Reach":
        self = cls(**state)
        require(
            self.columns.dtype == np.int64 and np.all((self.columns >= 0) & (self.columns < n_columns)),
            "columns",
        )
        require(
            [array.shape for array in self] == [(len(self.columns), *empty.shape[1:]) for empty in cls()],
            "follow-up",
        )
        return self

    def flag(self, flags: dict[int, str], names: list[str], x: np.ndarray, time: float) -> None:
        flag_short_follow_up(flags, self.times, self, names, x, time)
