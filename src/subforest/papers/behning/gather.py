"""Gathers the chunks into the study's tidy tables. docs/reproduction.md lists their columns."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from subforest.papers.behning.catalogue import SCORES
from subforest.papers.behning.design import PARTIAL_VARIANTS, Design
from subforest.papers.behning.summaries import batch_errors, quantiles, summarise
from subforest.simulation import performance
from subforest.simulation.chunks import Arrays
from subforest.simulation.gather import read_cells
from subforest.simulation.parts import RUN_RESULTS

SCENARIO = ["setup", "q", "b"]
CELL = [*SCENARIO, "method"]
_EMPTY = {
    "importance": [*CELL, "rank", "covariate", "importance", "mc_error", "undefined"],
    "differences": [*CELL, "time", "replicates", "difference", "mc_error"],
}


def gather(design: Design, chunks: Path) -> dict[str, pd.DataFrame]:
    """Every table, by name, from the folder of chunks. Only one scenario's curves are in memory at a time."""
    study, parts = design.study(), defaultdict(list)
    for position, cells in groupby(read_cells(study, chunks), lambda found: found[0].scenario):
        results = {study.methods[cell.method].name: _completed(rows, design.k) for cell, rows in cells}
        scenario = dict(zip(SCENARIO, design.scenarios[position], strict=True))
        for name, columns in _scenario_rows(results):
            parts[name].append(pd.DataFrame(scenario | columns))
    tables = {name: pd.DataFrame(columns=columns) for name, columns in _EMPTY.items()}
    tables |= {name: pd.concat(frames, ignore_index=True) for name, frames in parts.items()}
    tables["mean_cif"] = tables["curves"][[*CELL, "time", "mean_cif", "true_cif"]]
    scores = lengthened(tables["replicates"])
    precision = performance.precisions(scores, design.precision)
    needed = performance.summary(scores, SCENARIO, precision)[[*CELL, "measure", "replicates_needed"]]
    return tables | {
        "measures": tables["measures"].merge(needed, "left"),
        "contrasts": performance.contrasts(scores, SCENARIO, design.reference, precision).drop(
            columns="time"
        ),
        "scores": _scores(tables["measures"]),
    }


def lengthened(replicates: pd.DataFrame) -> pd.DataFrame:
    """The scores by which methods are judged, in the engine's long form. None belongs to a single time."""
    table = replicates.melt([*CELL, "replicate"], list(SCORES), var_name="measure").assign(time=np.nan)
    ordered = {name: pd.CategoricalDtype(table[name].unique()) for name in ("setup", "method", "measure")}
    return table.astype(ordered)


def _completed(rows: Arrays, k: int) -> Arrays:
    """A method that failed in every replicate has stored no score, so each is undefined."""
    shapes = dict.fromkeys(("c_index", "c_wolbers", "ibs", "ibs_published"), ()) | {"status_shares": (3,)}
    shapes |= dict.fromkeys(("mean_cif", "true_cif", "mse", "mse_no_covariates"), (k,))
    return {name: np.full((len(rows["seconds"]), *shape), np.nan) for name, shape in shapes.items()} | rows


def _scenario_rows(results: dict[str, Arrays]) -> Iterator[tuple[str, dict[str, Any]]]:
    shares = max((rows["status_shares"][rows["failure"] == ""] for rows in results.values()), key=len)
    shares = shares if len(shares) else np.full((1, 3), np.nan)
    yield "status_shares", {"status": np.arange(3), "share": shares.mean(axis=0)} | quantiles(shares)
    for method, rows in results.items():
        numbers = {"replicate": np.arange(len(rows["seconds"]))}
        tables: dict[str, dict[str, Any]] = {"fits": numbers | {name: rows[name] for name in RUN_RESULTS}}
        if method != "reference" and "reference" in results:
            tables["differences"] = _differences(rows["mean_cif"], results["reference"]["mean_cif"])
        if method not in PARTIAL_VARIANTS:
            scores = _per_replicate(rows)
            tables["replicates"] = numbers | scores
            values = np.column_stack(list(scores.values()))
            tables["measures"] = {"measure": list(scores)} | summarise(values) | batch_errors(values)
            tables["curves"] = _curves(rows)
        if "importance" in rows:
            tables["importance"] = _importance(rows["importance"])
        yield from ((name, {"method": method} | columns) for name, columns in tables.items())


def _per_replicate(rows: Arrays) -> Arrays:
    """Errors against the truth are averaged over times 1..k-1: the last interval has no end."""
    errors = {"bias": rows["mean_cif"] - rows["true_cif"]}
    errors |= {name: rows[name] for name in ("mse", "mse_no_covariates")}
    scores = {name: rows[name] for name in ("c_index", "ibs", "ibs_published")}
    scores |= {name: by_time[:, :-1].mean(axis=1) for name, by_time in errors.items()}
    return scores | {"c_wolbers": rows["c_wolbers"]}


def _curves(rows: Arrays) -> Arrays:
    cif, bias, mse = map(summarise, (rows["mean_cif"], rows["mean_cif"] - rows["true_cif"], rows["mse"]))
    mean = cif["mean"]
    margin = 1.96 * np.sqrt(mean * (1 - mean) / cif["replicates"])
    return {
        "time": np.arange(1, len(mean) + 1),
        "replicates": cif["replicates"],
        "mean_cif": mean,
        "sd": cif["sd"],
        "mc_error": cif["mean_mc_error"],
        "lower": mean - margin,
        "upper": mean + margin,
        "true_cif": summarise(rows["true_cif"])["mean"],
        "bias": bias["mean"],
        "bias_mc_error": bias["mean_mc_error"],
        "mse": mse["mean"],
        "mse_mc_error": mse["mean_mc_error"],
    }


def _differences(cif: np.ndarray, reference: np.ndarray) -> Arrays:
    """The mean CIF less the reference's, on the same replicates."""
    paired = summarise(cif - reference[: len(cif)])
    return {
        "time": np.arange(1, cif.shape[1] + 1),
        "replicates": paired["replicates"],
        "difference": paired["mean"],
        "mc_error": paired["mean_mc_error"],
    }


def _importance(values: np.ndarray) -> dict[str, Any]:
    summary = summarise(values)
    order = np.argsort(-summary["mean"], kind="stable")
    return {
        "rank": np.arange(1, len(order) + 1),
        "covariate": [f"X{column + 1}" for column in order],
        "importance": summary["mean"][order],
        "mc_error": summary["mean_mc_error"][order],
        "undefined": summary["undefined"][order],
    }


def _scores(measures: pd.DataFrame) -> pd.DataFrame:
    c_index, ibs = (measures[measures.measure == name].reset_index(drop=True) for name in ("c_index", "ibs"))
    return c_index[[*CELL, "replicates"]].assign(
        c_index_mean=c_index["mean"], c_index_sd=c_index["sd"], ibs_mean=ibs["mean"], ibs_sd=ibs["sd"]
    )
