"""A validation as its report and its files show it. It offers only tables that describe no few patients.

Most measures are sums over many patients, and stay as they are. The curves do not: in memory they step at
single patients' events and risks, and a risk to many digits gives that patient's covariates back.
"""

from functools import cached_property

import numpy as np
import pandas as pd

from subforest.core.cohort_design import highest_of_each
from subforest.core.disclosure import (
    MIN_CATEGORY,
    MIN_PATIENTS,
    Pooling,
    counts_at_horizons,
    merged_ends,
    shared_values,
    too_few,
)
from subforest.validation.observed_curves import observed_curves
from subforest.validation.tables import KEYS, Validation

_CURVE = ("observed", "lower", "upper")
_NUMBERS = ["estimate", "lower", "upper", "se", "p_value"]


class SharedValidation:
    def __init__(self, exact: Validation) -> None:
        self._exact, self._data = exact, exact._data
        self.models, self.horizons, self.subgroups = exact.models, exact.horizons, exact.subgroups
        self.imputations, self.replicates = exact.imputations, exact.replicates
        self.recalibrations, self.counts = exact.recalibrations, exact.counts
        self.censoring, self.from_entry, self.window = exact.censoring, exact.from_entry, exact.window
        self.measures = self._without_few_treated(exact.measures, ["model"])
        self.differences = self._without_few_treated(exact.differences, ["model", "versus"])

    @cached_property
    def rows(self) -> dict[tuple, dict[str, dict]]:
        """The rows of `measures`, by model, horizon, subgroup and approach, and then by measure."""
        rows: dict[tuple, dict[str, dict]] = {}
        for row in self.measures.to_dict("records"):
            rows.setdefault(tuple(row[key] for key in KEYS), {})[row["measure"]] = row
        return rows

    @cached_property
    def incidence(self) -> pd.DataFrame:
        """Pooled curves, which are exact at the horizons. Only there is the number at risk given."""
        data, parts = self._data, []
        for subgroup in data.subgroups:
            if not len(members := self._members(subgroup)):
                continue
            table, curves = observed_curves(data, members)
            if not len(reached := data.horizons[data.horizons <= table.times[-1]]):
                continue
            events = table.heads.events.T * (table.times <= reached.max())
            poolings = [Pooling.of(table.times, own, reached, reached.max()) for own in events]
            at = np.union1d(*(pooling.knots for pooling in poolings))
            left = counts_at_horizons(table.at_risk_at(at), at, reached)
            for approach, risks in curves.items():
                event, competing = (poolings[k].curve(risks[:, k], at) for k in range(2))
                keys = {"subgroup": subgroup, "approach": approach, "time": at}
                parts.append(pd.DataFrame(keys | {"event": event, "competing": competing, "at_risk": left}))
        return pd.concat(parts, ignore_index=True)

    @cached_property
    def risk_groups(self) -> pd.DataFrame:
        """A small group joins its neighbour. Were it left out, the totals would give it back."""
        table = self._exact.risk_groups
        if too_few(table["n"]).any():
            table = self._exact._risk_groups(merge_small=True)
        return table[~too_few(table["n"])].reset_index(drop=True)

    @cached_property
    def calibration_curves(self) -> pd.DataFrame:
        """The curve is kept at percentiles that lie MIN_PATIENTS or more from each other and the ends."""
        parts, weights = [], self._data.outcome.weights
        for key, curve in self._exact.calibration_curves.groupby(KEYS, sort=False):
            risks = self._risks(*key[:3])
            people = len(risks) * weights.mean() / weights.max()  # a percentile holds its share, or more
            stride = int(np.ceil(MIN_PATIENTS * (len(curve) - 1) / people))
            parts.append(_at_shared_risks(curve.iloc[stride:-stride:stride], risks))
        return pd.concat(parts, ignore_index=True).round({"observed": 3})

    @cached_property
    def smooth_calibration(self) -> pd.DataFrame:
        """The curve is read at round risks."""
        table, parts = self._exact.smooth_calibration, []
        for key, curve in table.groupby(KEYS, sort=False):
            moved = _at_shared_risks(curve, self._risks(*key[:3]))
            moved = moved[moved["predicted"].between(*curve["predicted"].agg(["min", "max"]))]
            read = {name: np.interp(moved["predicted"], curve["predicted"], curve[name]) for name in _CURVE}
            parts.append(moved.assign(**read).drop_duplicates("predicted"))
        return pd.concat(parts, ignore_index=True) if parts else table

    @cached_property
    def decision_curves(self) -> pd.DataFrame:
        """The thresholds that would set a few patients apart from the rest are left out."""
        parts = []
        for key, curve in self._exact.decision_curves.groupby(KEYS, sort=False):
            above = [len(self._risks(*key[:3])), *curve["n_positive"].round(), 0]
            parts.append(curve.iloc[merged_ends(-np.diff(above)[:, None])[:-1]])
        return pd.concat(parts, ignore_index=True)

    def _without_few_treated(self, table: pd.DataFrame, models: list[str]) -> pd.DataFrame:
        """With only a few on one side of its threshold, a net benefit would tell their outcomes."""
        table = table.copy()
        for place, row in table[table["measure"].astype(str).str.startswith("net_benefit")].iterrows():
            threshold = float(row["measure"].rpartition("_")[2])
            above = np.array([self._risks(row[each], row["horizon"], row["subgroup"]) for each in models])
            above = above > threshold
            if too_few(np.array([*above.sum(1), *(~above).sum(1), np.sum(above[0] != above[-1])])).any():
                table.loc[place, table.columns.intersection(_NUMBERS)] = np.nan
                table.loc[place, "note"] = f"it would show the outcomes of under {MIN_CATEGORY} patients"
        return table

    def _members(self, subgroup: str) -> np.ndarray:
        """The subgroup's rows of the data, in the first imputed data set in which it has any."""
        return next(filter(len, self._data.members(subgroup)), np.empty(0, np.intp))

    def _risks(self, model: str, horizon: float, subgroup: str) -> np.ndarray:
        """One for each patient."""
        rows = self._data.judged(self._members(subgroup), column := self.horizons.index(horizon))
        return highest_of_each(self._data.risks[model][rows, column], self._data.outcome.take(rows))


def _at_shared_risks(curve: pd.DataFrame, risks: np.ndarray) -> pd.DataFrame:
    return curve.assign(predicted=shared_values(curve["predicted"], risks)).dropna(subset="predicted")
