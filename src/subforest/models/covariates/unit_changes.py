"""Columns that come in another unit than the model's, though most of their values are possible in both.

An ACR of 300 may be in mg/g or in mg/mmol. But another unit multiplies every value by one factor, so the low
end, the middle and the high end of a column all move alike. Other patients do not: a sicker cohort has a
higher middle, while its ends stay about where nature put them.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from subforest.models.covariates.schema import Schema

_FEWEST = 10  # different values, of which the ends can be judged
_GLANCE, _SAMPLE = 100, 5000  # rows that pick the columns to look at, and that are then looked at
_Z_USUAL, _Z_ENDS = 2.326, 1.645  # the normal quantiles of the usual range (1%), and of the ends (5%)
_SURE = 5.0  # standard errors
# Factors. A smaller one than _NOTICEABLE is left alone. One of _NARROW or more is a unit's where it takes a
# column clear of its usual range. Case mix reaches _WIDE only unevenly, and never reaches _HUGE.
_NOTICEABLE, _NARROW, _WIDE, _HUGE = 1.5, 1.95, 5.5, 15.0


class _Move(NamedTuple):
    """Of one column, on the log scale."""

    steps: np.ndarray  # of the low end, the median and the high end; without the first if that is 0
    spread: float  # the standard deviation in training
    outside: float  # the share of the values that are outside the usual range
    n_values: int

    @property
    def factor(self) -> float:
        return float(np.exp(self.steps.mean()))

    def is_a_units(self, alone: bool) -> bool:
        """`alone` says that nothing else suggests another case mix."""
        size, error = abs(self.steps.mean()), self.spread / np.sqrt(self.n_values)
        unevenness = np.abs(self.steps - self.steps.mean()).max()
        if size < _SURE * error:
            return False
        if size >= np.log(_WIDE if alone or len(self.steps) == 3 else _HUGE):
            allowed = 0.35 if self.outside > 0.25 else 0.21  # no subgroup has so many outside
            return bool(unevenness <= min(allowed * size, np.log(2.2)) + error)
        clear = size >= max(np.log(_NARROW), 2.5 * self.spread) and self.outside > 0.5
        return bool(clear and unevenness <= 0.2 * size)


def moved_columns(schema: "Schema", x: np.ndarray) -> dict[str, float]:
    """The columns of x that have moved as a whole, each with the factor."""
    if len(x) < _FEWEST:
        return {}
    typical, glance = schema.typical_row(), x[:: max(len(x) // _GLANCE, 1)]
    up, down = ((glance > typical * _NOTICEABLE).sum(axis=0), (glance < typical / _NOTICEABLE).sum(axis=0))
    suspects = np.flatnonzero((typical > 0) & (2 * np.maximum(up, down) >= (glance == glance).sum(axis=0)))
    sample = x[:: len(x) // _SAMPLE + 1]
    moves = {schema.names[j]: move for j in suspects.tolist() if (move := _move(schema, j, sample[:, j]))}
    alone = all(move.is_a_units(True) for move in moves.values() if abs(move.steps[-2]) > np.log(_NOTICEABLE))
    return {
        name: move.factor
        for name, move in moves.items()
        if name not in schema.trusted and move.is_a_units(alone)
    }


def _move(schema: "Schema", column: int, values: np.ndarray) -> _Move | None:
    """None unless the column is a positive measurement. Each half of it is taken to be log-normal."""
    name = schema.names[column]
    if name not in schema.usual or name in schema.codes:
        return None
    (low, high), typical, values = schema.usual[name], schema.typical[name], values[np.isfinite(values)]
    if not 0 <= low <= typical < high or len(np.unique(values)) < _FEWEST:
        return None
    now, then = np.quantile(values, [0.05, 0.5, 0.95]), np.array([low, typical, high]) / typical
    if now[1] <= 0:
        return None
    if low == 0 or now[0] <= 0:
        now, then = now[1:], then[1:]
    steps = np.log(now / typical) - np.log(then) * _Z_ENDS / _Z_USUAL
    spread = np.log(then[-1] / then[0]) / _Z_USUAL / (len(then) - 1)
    return _Move(steps, spread, float(np.mean((values < low) | (values > high))), len(values))
