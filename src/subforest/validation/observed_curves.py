"""The observed risks over time in a validation, estimated as its measures are."""

import numpy as np

from subforest.stats.followup import FollowUp
from subforest.stats.risk_table import RiskTable
from subforest.validation.inputs import Inputs
from subforest.validation.sample import Sample


def observed_curves(data: Inputs, rows: np.ndarray) -> tuple[RiskTable, dict[str, np.ndarray]]:
    """The rows' risk table and, by approach, the risks (its times, 2) of the event and of a competing one.

    Doubly robust curves go through each horizon's estimate. Under delayed entry, horizons differ in who is
    judged, so the curves are of those judged at the last.
    """
    order = np.argsort(data.horizons).tolist()
    if data.from_entry:
        order = order[-1:]
        rows = judged if len(judged := data.judged(rows, order[0])) else rows
    table = RiskTable.of(data.outcome.take(rows))
    alone = [table.censoring_others(cause).aalen_johansen()[:, 0] for cause in (1, 2)]
    curves = {"ignoring": np.column_stack(alone), "accounting": table.aalen_johansen()}
    for column in reversed(order) if data.is_doubly_robust else ():
        if len((sample := data.sample(rows, column)).outcome):
            within = table.times <= sample.horizon
            for approach, risks in _doubly_robust_curves(sample, table.times[within]).items():
                curves[approach][within] = risks
    return table, curves


def _doubly_robust_curves(sample: Sample, times: np.ndarray) -> dict[str, np.ndarray]:
    def curves(view: str, follow: FollowUp) -> np.ndarray:
        return sample.censoring_of(view, follow).curves(times)

    competing = FollowUp.at(sample.outcome.against_rest(2), sample.horizon).ignoring()
    alone = [curves("ignoring", sample.follow.ignoring())[:, 0], curves("competing", competing)[:, 0]]
    return {"ignoring": np.column_stack(alone), "accounting": curves("accounting", sample.follow)}
