"""Columns that come in another unit than the model's, though most of their values are possible in both.

An ACR of 300 may be in mg/g or in mg/mmol. But another unit multiplies every value by one factor, so the low
end, the middle and the high end of a column all move alike. Other patients do not: a sicker cohort has a
higher middle, while its ends stay about where nature put them.
"""

from typing import NamedTuple

import numpy as np

from subforest.models.covariates.description import Description

_FEWEST = 10  # different values, of which the ends can be judged
_FIRST_LOOK, _SAMPLE = 100, 5000  # rows that pick the columns to look at, and that are then looked at
_Z_USUAL, _Z_ENDS = 2.326, 1.645  # the normal quantiles of the usual range (1%), and of the ends (5%)
_SURE = 5.0  # standard errors
# Factors by which a column may have moved. One under _NOTICEABLE is ignored. From _NARROW on, it suggests a
# unit if the column leaves its usual range. Case mix gives _WIDE only unevenly, and never gives _HUGE.
_NOTICEABLE, _NARROW, _WIDE, _HUGE = 1.5, 1.95, 5.5, 15.0


class _Shift(NamedTuple):
    """How far a column lies from where it lay in training, on the log scale."""

    steps: np.ndarray  # of the low end, the median and the high end; without the first if that is 0
    spread: float  # the standard deviation in training
    outside: float  # the share of the values that are outside the usual range
    n_values: int
    logged: bool  # whether the values look like the logarithms of those of training

    def __str__(self) -> str:
        factor, way = np.exp(abs(self.steps.mean())), "higher" if self.steps.mean() > 0 else "lower"
        moved = f"about {float(f'{factor:.2g}'):,g} times {way} throughout"
        return "like its logarithm" if self.logged else moved

    def suggests_other_unit(self, alone: bool) -> bool:
        """Whether the shift is large and even. `alone` says that no other column shows another case mix."""
        size, error = abs(self.steps.mean()), self.spread / np.sqrt(self.n_values)
        unevenness = np.abs(self.steps - self.steps.mean()).max()
        if size < _SURE * error:
            return False
        if size >= np.log(_WIDE if alone or len(self.steps) == 3 else _HUGE):
            allowed = 0.35 if self.outside > 0.25 else 0.21  # no subgroup has so many outside
            return bool(unevenness <= min(allowed * size, np.log(2.2)) + error)
        clear = size >= max(np.log(_NARROW), 2.5 * self.spread) and self.outside > 0.5
        return bool(clear and unevenness <= 0.2 * size)


def moved_columns(schema: Description, x: np.ndarray) -> dict[str, str]:
    """The columns of x that have moved as a whole, each with words for how."""
    if len(x) < _FEWEST:
        return {}
    typical, few = schema.typical_row(), x[:: max(len(x) // _FIRST_LOOK, 1)]
    up, down = ((few > typical * _NOTICEABLE).sum(axis=0), (few < typical / _NOTICEABLE).sum(axis=0))
    suspects = np.flatnonzero((typical > 0) & (2 * np.maximum(up, down) >= (few == few).sum(axis=0)))
    sample = x[:: len(x) // _SAMPLE + 1]
    moves = {schema.names[j]: move for j in suspects.tolist() if (move := _shift(schema, j, sample[:, j]))}
    noticeable = (move for move in moves.values() if abs(move.steps[-2]) > np.log(_NOTICEABLE))  # the median
    alone = all(move.suggests_other_unit(True) for move in noticeable)
    return {
        name: str(move)
        for name, move in moves.items()
        if name not in schema.trusted and (move.logged or move.suggests_other_unit(alone))
    }


def _shift(schema: Description, column: int, values: np.ndarray) -> _Shift | None:
    """The shift of a column of positive measurements, each half of which is taken to be log-normal."""
    name = schema.names[column]
    if name not in schema.usual or name in schema.codes:
        return None
    (low, high), typical, values = schema.usual[name], schema.typical[name], values[np.isfinite(values)]
    if not 0 <= low <= typical < high or len(np.unique(values)) < _FEWEST:
        return None
    now, then = np.quantile(values, [0.05, 0.5, 0.95]), np.array([low, typical, high]) / typical
    if now[1] <= 0:
        return None
    # Logarithms lie far too low. Undone, they match the training cohort, or at least fall among its values.
    undone = np.outer([1, np.log(10)], now) - np.log(typical)
    misfit = np.abs(undone[:, then > 0] - np.log(then[then > 0]) * _Z_ENDS / _Z_USUAL).max(axis=1).min()
    among = now[2] < low and np.any(np.abs(undone[:, 1]) < np.log(then[2]) / 2)
    logged = bool(3 * now[1] < typical and (among or misfit < np.log(then[2]) / 5))
    if low == 0 or now[0] <= 0:
        now, then = now[1:], then[1:]
    steps = np.log(now / typical) - np.log(then) * _Z_ENDS / _Z_USUAL
    spread = np.log(then[-1] / then[0]) / _Z_USUAL / (len(then) - 1)
    return _Shift(steps, spread, float(np.mean((values < low) | (values > high))), len(values), logged)
