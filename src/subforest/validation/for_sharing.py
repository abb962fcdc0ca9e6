"""A validation as its report and its files show it.

The measures are sums over many patients, and stay as they are. The curves do not: in memory they step at
single patients' events and risks, and a risk to many digits gives that patient's covariates back.
"""

from functools import cached_property

import numpy as np
import pandas as pd

from subforest.core.disclosure import MIN_PATIENTS, Pooling, merged_ends, shared_values, too_few
from subforest.stats.risk_table import RiskTable
from subforest.validation import tables
from subforest.validation.tables import KEYS
from subforest.validation.validate import Validation

_CURVE = ("observed", "lower", "upper")


class SharedValidation(Validation):
    def __init__(self, exact: Validation) -> None:
        self._exact = exact
        vars(self).update(
            {name: value for name, value in vars(exact).items() if name not in vars(type(self))}
        )

    @cached_property
    def incidence(self) -> pd.DataFrame:
        """Pooled curves, which are exact at the horizons. Only there is the number at risk given."""
        data, parts = self._data, []
        for subgroup in data.subgroups:
            rows = next(filter(len, data.members(subgroup)), np.empty(0, np.intp))
            table = RiskTable.of(data.outcome.take(rows))
            times = table.times
            if not len(reached := data.horizons[data.horizons <= times.max(initial=-1)]):
                continue
            times, events = times[times <= reached.max()], table.events[times <= reached.max()].T
            poolings = [Pooling.of(times[own > 0], own[own > 0], reached, reached.max()) for own in events]
            at = np.union1d(*(pooling.knots for pooling in poolings))
            left = table.at_risk_at(at)
            left = pd.Series(left, dtype="Int64").where(np.isin(at, [0, *reached]) & ~too_few(left))
            for approach, risks in tables.observed_risks(table).items():
                event, competing = (
                    np.interp(at, pooling.knots, pooling.curve(risk[: len(times)][own > 0]))
                    for pooling, risk, own in zip(poolings, risks.T, events, strict=True)
                )
                keys = {"subgroup": subgroup, "approach": approach, "time": at}
                parts.append(pd.DataFrame(keys | {"event": event, "competing": competing, "at_risk": left}))
        return pd.concat(parts, ignore_index=True)

    @cached_property
    def risk_groups(self) -> pd.DataFrame:
        table = self._exact.risk_groups
        return table[~too_few(table["n"])].reset_index(drop=True)

    @cached_property
    def calibration_curves(self) -> pd.DataFrame:
        """At percentiles that are MIN_PATIENTS or more from each other and from the ends."""
        parts = []
        for _, curve in self._exact.calibration_curves.groupby(KEYS, sort=False):
            risks = self._risks_of(curve)
            stride = -(-MIN_PATIENTS * (len(curve) - 1) // len(risks))
            parts.append(_at_shared_risks(curve.iloc[stride:-stride:stride], risks))
        return pd.concat(parts, ignore_index=True).round({"observed": 3})

    @cached_property
    def smooth_calibration(self) -> pd.DataFrame:
        """At round risks."""
        table, parts = self._exact.smooth_calibration, []
        for _, curve in table.groupby(KEYS, sort=False):
            moved = _at_shared_risks(curve, self._risks_of(curve))
            moved = moved[moved["predicted"].between(*curve["predicted"].agg(["min", "max"]))]
            read = {name: np.interp(moved["predicted"], curve["predicted"], curve[name]) for name in _CURVE}
            parts.append(moved.assign(**read).drop_duplicates("predicted"))
        return pd.concat(parts, ignore_index=True) if parts else table

    @cached_property
    def decision_curves(self) -> pd.DataFrame:
        """Without the thresholds that would set a few patients apart from the rest."""
        parts = []
        for _, curve in self._exact.decision_curves.groupby(KEYS, sort=False):
            above = [len(self._risks_of(curve)), *curve["n_positive"].round(), 0]
            parts.append(curve.iloc[merged_ends(-np.diff(above)[:, None])[:-1]])
        return pd.concat(parts, ignore_index=True)

    def _risks_of(self, curve: pd.DataFrame) -> np.ndarray:
        """The risks behind one curve, in the first imputed data set."""
        model, horizon, subgroup, _ = curve[KEYS].iloc[0]
        rows = next(filter(len, self._data.members(subgroup)))
        return self._data.risks[model][rows, self.horizons.index(horizon)]


def _at_shared_risks(curve: pd.DataFrame, risks: np.ndarray) -> pd.DataFrame:
    return curve.assign(predicted=shared_values(curve["predicted"], risks)).dropna(subset="predicted")
