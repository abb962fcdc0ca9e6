"""How much each patient's risk would change had the model been fitted to another sample of the same size.

Riley and Collins (Biometrical Journal 2023;65:2200302) refit a model to bootstrap samples and plot each
patient's risks against the original one. The models of a cross-validation serve at no further cost, but they
share most of their patients, and so agree too well. The jackknife says by how much: the departures of K such
models from their mean, times sqrt(K - 1), vary as those of new samples would.
"""

from typing import Any

import numpy as np
import pandas as pd

from subforest.core.notes import collecting
from subforest.explain.importance import HeldOut
from subforest.stats.arcsine import as_angle, from_angle

PATIENTS = 1000  # a larger cohort is sampled down to this


class Instability:
    """Add every fold, then ask for the table. `final` is the model of all the patients, made ready for them
    by `as_held_out`, and `entry` has any delayed entries of the patients X."""

    def __init__(
        self, X: pd.DataFrame, horizons: Any, final: HeldOut, entry: np.ndarray | None = None
    ) -> None:
        rows = np.sort(np.random.default_rng(0).permutation(len(X))[:PATIENTS])
        self.X, self.entry = X.iloc[rows], None if entry is None else entry[rows]
        self.horizons, self.of_folds = np.atleast_1d(horizons), list[np.ndarray]()
        self.risks = self._risks_by(final)

    def add(self, part: HeldOut) -> None:
        self.of_folds.append(self._risks_by(part))

    def _risks_by(self, part: HeldOut) -> np.ndarray:
        with collecting(pass_on=False):  # what concerns the data was said of the whole cohort
            return part.predict(part.encode(self.X, self.entry))

    def table(self, cause: int = 0) -> pd.DataFrame:
        """A row for each fold, patient and horizon: the final model's `risk`, and one that is `refitted`."""
        folds = self.of_folds if len(self.of_folds) > 1 else []
        axes = [range(1, len(folds) + 1), range(1, len(self.X) + 1), self.horizons]
        index = pd.MultiIndex.from_product(axes, names=["fold", "patient", "horizon"])
        risk = refitted = np.broadcast_to(self.risks[..., cause], (len(folds), *self.risks.shape[:2]))
        if folds:
            angles = as_angle(np.array(folds)[..., cause])
            refitted = from_angle(as_angle(risk) + np.sqrt(len(folds) - 1) * (angles - angles.mean(axis=0)))
        return pd.DataFrame({"risk": risk.ravel(), "refitted": refitted.ravel()}, index).reset_index()
