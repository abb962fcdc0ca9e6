"""The errors of a patient's log hazard ratios that the regression's posterior knows nothing of."""

from typing import Any, NamedTuple, Self

import numpy as np

from subforest.core.disclosure import MIN_CATEGORY
from subforest.core.errors import require
from subforest.models.additive.basis import MISSING, Places
from subforest.models.additive.model import Additive
from subforest.models.trees.storage import within

_STAND_INS = 8


class FurtherErrors(NamedTuple):
    misfit: np.ndarray  # (causes,): the variance of what no component has caught
    stand_ins: np.ndarray  # (draws, columns): values to try in a gap; NaN if training had gaps to learn from

    @classmethod
    def from_state(cls, state: dict[str, Any] | None, n_causes: int, n_columns: int) -> Self:
        """A file of format 2 has none."""
        if state is None:
            return cls(np.zeros(n_causes), np.empty((0, n_columns)))
        self = cls(**state)
        require(self.misfit.shape == (n_causes,) and within(self.misfit, np.inf), "errors")
        require(self.stand_ins.shape[1:] == (n_columns,) and not np.isinf(self.stand_ins).any(), "errors")
        return self


def stand_ins(additive: Additive, places: Places, n_columns: int) -> np.ndarray:
    """The knots nearest to each covariate's octiles, in a random order."""
    found, rng = np.full((_STAND_INS, n_columns), np.nan), np.random.default_rng(0)
    for j, column in enumerate(additive.columns):
        counts = np.bincount(places.nearest(j), minlength=MISSING)
        if counts[MISSING:].sum() < MIN_CATEGORY:
            below, shares = counts[:MISSING].cumsum(), (rng.permutation(_STAND_INS) + 0.5) / _STAND_INS
            values = additive.knots[j, np.searchsorted(below, shares * below[-1])]
            found[:, column] = np.where(values < np.inf, values, np.nan)
    return found
