"""What the imputations draw in one replicate, and how much the censoring curve G varies (Figures S3-S5)."""

from collections import Counter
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
from subforest.papers.behning.generator import (
    Scenario,
    censoring_probabilities,
    replicate,
    stream,
)
from subforest.papers.behning.measures import by_interval
from subforest.simulation.data_sets import outcome_of
from subforest.simulation.replicate import Replicate

_MOST_TREES = {"root": 500, "node": 25}


def illustrate(design: Design) -> dict[str, pd.DataFrame]:
    """Tables on the training set of the first replicate, in each scenario of the showcase's setup.

    Trees and nodes are looked at in the showcase scenario only.
    """
    setup, grid, rows, spreads = design.showcase_scenario[0], np.arange(1, design.k + 1), [], []
    for q, b in product(design.q, design.b):
        factors, showcase = design.factors_of(setup, q, b), (setup, q, b) == design.showcase_scenario
        scenario, data = Scenario.of(**factors), replicate(design.seed, 0, grid, **factors)
        train = outcome_of(data.y)
        rng = np.random.default_rng(stream(design.seed, "illustration", scenario, 0))
        pairs = {"naive": _pairs(train, train.time)}
        for method in ("once", "root", "node") if showcase else ("once",):
            pairs[method], curves = _impute(train, _samples(data, method, design.forest), design.k, rng)
            if showcase:
                spreads.append(_spread(method, curves, scenario))
        rows += [(method, *pair, own[pair], q, b) for method, own in pairs.items() for pair in sorted(own)]
    times = pd.DataFrame(rows, columns=["method", "true_time", "imputed_time", "draws", "q", "b"])
    return {"imputed_times": times, "censoring_curves": pd.concat(spreads, ignore_index=True)}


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
) -> tuple[Counter, np.ndarray]:
    """Impute once in each sample. Return the `_pairs` of all samples together, and each one's curve G."""
    pairs, curves = Counter[tuple[int, int]](), []
    for weight in weights:
        table = by_interval(train.take(weight > 0), k, weight[weight > 0])
        curves.append(table.censoring_survival(life_table=True))
        pairs.update(_pairs(table.outcome, table.times[impute_rows(table, rng)]))
    return pairs, np.array(curves)


def _pairs(sample: Outcome, imputed: np.ndarray) -> Counter:
    """Those with a competing event, counted by their true and their imputed censoring time."""
    times = np.column_stack([np.asarray(sample.admin_time), imputed]).astype(int)
    return Counter(map(tuple, times[sample.status == COMPETING].tolist()))
