"""From estimates and standard errors to 95% intervals, pooling imputed data sets by Rubin's rules."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy

from subforest.stats import rubin
from subforest.stats.estimate import Estimate, ratio
from subforest.stats.followup import FollowUp

# An interval is symmetric on its scale: the estimate, its logarithm, that of 1 - estimate, or its logit.
PLAIN, LOG, LOG_COMPLEMENT, LOGIT = range(4)
RISK_SCALES = {"accounting": LOG, "ignoring": LOG_COMPLEMENT}  # as in R's survfit


def row(estimate: Estimate, scale: int = PLAIN, within: tuple[float, float] = (-np.inf, np.inf)) -> dict:
    """What `with_intervals` needs to know of an estimate; `within` is the range that it can lie in."""
    return {
        **{"estimate": estimate.value, "se": estimate.se, "note": estimate.note},
        **{"scale": scale, "least": within[0], "most": within[1], "margin": 0.0},
    }


def exact_margin(follow: FollowUp) -> float:
    """The width of the interval of an observed risk of 0 or 1, whose standard error is 0. It is the exact
    binomial limit among those whose outcome is known."""
    known = follow.heads.events.sum() + follow.heads.censored[-1]
    return 1 - 0.025 ** (1 / known) if known else 1.0


def with_intervals(rows: Sequence[dict], keys: list[str], test: bool = False) -> pd.DataFrame:
    """One row for each value of `keys`, with `lower` and `upper`, and with `test` the p-value against 0.

    Rows that share their keys are one estimate in several imputed data sets. They are pooled on their scale.
    Any further numbers in the rows are averaged.
    """
    index: dict[tuple, int] = {}
    group = np.array([index.setdefault(tuple(r[key] for key in keys), len(index)) for r in rows])
    m = np.bincount(group)

    def mean(values: Any) -> np.ndarray:
        return np.bincount(group, values) / m

    raw = {name: np.array([r[name] for r in rows], float) for name in rows[0] if name not in {*keys, "note"}}
    pooled = {name: mean(values) for name, values in raw.items()}
    scale, least, most, margin = (pooled.pop(name) for name in ("scale", "least", "most", "margin"))
    at_boundary = mean(derivative(raw["estimate"], raw["scale"].astype(int)) <= 0) > 0
    scale = np.where(at_boundary, PLAIN, scale).astype(int)
    working = to_scale(raw["estimate"], scale[group])
    centre = mean(working)
    within = mean(ratio(raw["se"], derivative(raw["estimate"], scale[group]), np.nan) ** 2)
    between = rubin.between_part(np.bincount(group, (working - centre[group]) ** 2), m)
    se, estimate = np.sqrt(within + between), from_scale(centre, scale)
    half_width, p_value = rubin.t_inference(centre, se, between, m)
    half_width = np.where(se < 1e-8, np.maximum(margin, half_width), half_width)
    scale_of_limits = np.where(se < 1e-8, PLAIN, scale)
    middle = np.where(se < 1e-8, estimate, centre)
    lower, upper = (
        np.clip(from_scale(middle + side, scale_of_limits), least, most) for side in (-half_width, half_width)
    )
    notes = [""] * len(m)
    for position, r in zip(group, rows, strict=True):
        notes[position] = notes[position] or r["note"]
    table: dict[str, Any] = dict(zip(keys, zip(*index, strict=True), strict=True))
    table |= {name: values for name, values in pooled.items() if name not in ("estimate", "se")}
    table |= {"estimate": estimate, "lower": lower, "upper": upper, "se": se * derivative(estimate, scale)}
    if test:
        table["p_value"] = p_value
    return pd.DataFrame(table | {"note": notes})


def to_scale(value: np.ndarray, scale: np.ndarray | int) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.choose(scale, [value, np.log(value), -np.log1p(-value), scipy.special.logit(value)])


def from_scale(value: np.ndarray, scale: np.ndarray | int) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.choose(scale, [value, np.exp(value), -np.expm1(-value), scipy.special.expit(value)])


def derivative(value: np.ndarray, scale: np.ndarray | int) -> np.ndarray:
    """The derivative of the estimate with respect to its scale."""
    return np.choose(scale, [np.ones_like(value), value, 1 - value, value * (1 - value)])
