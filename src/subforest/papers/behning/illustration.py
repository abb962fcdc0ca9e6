"""One replicate under the microscope: what the imputations draw, and how much G varies (Figures S3-S5)."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from subforest.models.forest.imputation import impute_times
from subforest.papers.behning.design import Design
from subforest.papers.behning.generator import Replicate, Scenario, censoring_probabilities, simulate, stream
from subforest.papers.behning.replicates import fit_method
from subforest.papers.behning.setups import load_setup
from subforest.simulation.summaries import quantiles
from subforest.stats.curves import censoring_survival, count_table

_MOST_TREES, _MOST_NODE_TREES = 500, 25


def illustrate(design: Design, limits: np.ndarray) -> dict[str, pd.DataFrame]:
    """Tables on the training set of the showcase scenario's first replicate."""
    setup, q, b = design.example
    scenario = Scenario(load_setup(design.sources[setup]), q, b, design.n, design.p, design.k)
    data = simulate(scenario, limits, 0, design.seed)
    train = Replicate(*(field[data.train] for field in data))
    rng = np.random.default_rng(stream(design.seed, "illustration", scenario, 0))

    def samples(method: str, most: int) -> Iterable[np.ndarray]:
        trees = min(design.forest.get("n_estimators", most), most)
        seed = stream(design.seed, "forest", scenario, 0)
        fit = fit_method(method, data, design.k, design.forest | {"n_estimators": trees}, seed)
        for tree in range(trees):
            yield from fit.node_samples(tree)[: 1 if method == "root" else None]

    everybody = [np.ones(len(train.time), np.int64)]
    sampled = {
        "once": everybody,
        "root": samples("root", _MOST_TREES),
        "node": samples("node", _MOST_NODE_TREES),
    }
    true_curve = np.append(censoring_probabilities(b, design.k)[::-1].cumsum()[::-1], 0)
    pairs, spreads = {"naive": _pairs(train, train.time, train.status == 2, design.k)}, []
    for method, weights in sampled.items():
        pairs[method], curves = _impute(train, weights, design.k, rng)
        columns = {"method": method, "time": np.arange(design.k + 1), "samples": len(curves)}
        spreads.append(pd.DataFrame(columns | {"true": true_curve} | quantiles(curves)))
    return {"imputed_times": _tidy(pairs), "censoring_curves": pd.concat(spreads, ignore_index=True)}


def _impute(
    train: Replicate, weights: Iterable[np.ndarray], k: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """One imputation in each sample: the pooled table of `_pairs`, and the samples' curves G."""
    pairs, curves = np.zeros((k, k), np.int64), []
    for weight in weights:
        sample = Replicate(*(field[weight > 0] for field in train))
        copies = weight[weight > 0]
        curves.append(
            censoring_survival(count_table(sample.time - 1, sample.status, k, copies), life_table=True)
        )
        drawn = impute_times(sample.time, sample.status, rng, True, copies, np.arange(1, k + 1))
        pairs += _pairs(sample, drawn, sample.status == 2, k)
    return pairs, np.array(curves)


def _pairs(sample: Replicate, imputed: np.ndarray, who: np.ndarray, k: int) -> np.ndarray:
    """Counts (k, k) by true and by imputed censoring time."""
    cells = (sample.censoring_time[who] - 1) * k + imputed[who].astype(np.int64) - 1
    return np.bincount(cells, minlength=k * k).reshape(k, k)


def _tidy(pairs: dict[str, np.ndarray]) -> pd.DataFrame:
    rows = [
        (method, true + 1, imputed + 1, counts[true, imputed])
        for method, counts in pairs.items()
        for true, imputed in np.argwhere(counts)
    ]
    return pd.DataFrame(rows, columns=["method", "true_time", "imputed_time", "draws"])
