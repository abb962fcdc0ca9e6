"""What the imputations draw in one replicate, and how much the censoring curve G varies (Figures S3-S5)."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from subforest.core.outcome import COMPETING, Outcome
from subforest.models.forest.imputation import impute_rows
from subforest.papers.behning.design import Design
from subforest.papers.behning.forests import fit_forest
from subforest.papers.behning.gather import quantiles
from subforest.papers.behning.generator import Scenario, censoring_probabilities, stream
from subforest.papers.behning.measures import by_interval
from subforest.papers.behning.replicates import replicate, scenario_of
from subforest.simulation.replicate import Replicate, outcome_of

_MOST_TREES = {"root": 500, "node": 25}


def illustrate(design: Design) -> dict[str, pd.DataFrame]:
    """Tables on the training set of the first replicate, in each scenario of the showcase's setup.

    Trees and nodes are looked at in the showcase scenario only.
    """
    setup, grid, times, spreads = design.example[0], np.arange(1, design.k + 1), [], []
    for q, b in product(design.q, design.b):
        factors, showcase = design.factors_of(setup, q, b), (setup, q, b) == design.example
        scenario, data = scenario_of(**factors), replicate(design.seed, 0, grid, **factors)
        train = outcome_of(data.y)
        rng = np.random.default_rng(stream(design.seed, "illustration", scenario, 0))
        pairs = {"naive": _pairs(train, train.time, design.k)}
        for method in ("once", "root", "node") if showcase else ("once",):
            pairs[method], curves = _impute(train, _samples(data, method, design.forest), design.k, rng)
            if showcase:
                spreads.append(_spread(method, curves, scenario))
        times.append(_tidy(pairs).assign(q=q, b=b))
    tables = {"imputed_times": times, "censoring_curves": spreads}
    return {table: pd.concat(parts, ignore_index=True) for table, parts in tables.items()}


def _samples(data: Replicate, method: str, settings: dict[str, Any]) -> Iterator[np.ndarray]:
    """The copies of each training subject in every sample from which the method estimates G."""
    if method == "once":
        yield np.ones(len(data.X), np.int64)
        return
    trees = min(settings.get("n_estimators", _MOST_TREES[method]), _MOST_TREES[method])
    fit = fit_forest(data, method, **settings | {"n_estimators": trees})
    for tree in range(trees):
        yield from [fit.sample(tree)] if method == "root" else fit.node_samples(tree)


def _spread(method: str, curves: np.ndarray, scenario: Scenario) -> pd.DataFrame:
    true_curve = np.append(censoring_probabilities(scenario.b, scenario.k)[::-1].cumsum()[::-1], 0)
    columns = {"method": method, "time": np.arange(scenario.k + 1), "samples": len(curves)}
    return pd.DataFrame(columns | {"true": true_curve} | quantiles(curves))


def _impute(
    train: Outcome, weights: Iterable[np.ndarray], k: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """One imputation in each sample: the pooled table of `_pairs`, and the samples' curves G."""
    pairs, curves = np.zeros((k, k), np.int64), []
    for weight in weights:
        table = by_interval(train.take(weight > 0), k, weight[weight > 0])
        curves.append(table.censoring_survival(life_table=True))
        pairs += _pairs(table.outcome, table.times[impute_rows(table, rng)], k)
    return pairs, np.array(curves)


def _pairs(sample: Outcome, imputed: np.ndarray, k: int) -> np.ndarray:
    """Those with a competing event, counted (k, k) by true and by imputed censoring time."""
    assert sample.admin_time is not None
    who = sample.status == COMPETING
    cells = (sample.admin_time[who] - 1) * k + imputed[who].astype(np.int64) - 1
    return np.bincount(cells, minlength=k * k).reshape(k, k)


def _tidy(pairs: dict[str, np.ndarray]) -> pd.DataFrame:
    rows = [
        (method, true + 1, imputed + 1, counts[true, imputed])
        for method, counts in pairs.items()
        for true, imputed in np.argwhere(counts)
    ]
    return pd.DataFrame(rows, columns=["method", "true_time", "imputed_time", "draws"])
