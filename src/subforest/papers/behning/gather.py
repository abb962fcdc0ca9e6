"""Gathers the chunks into the study's tidy tables. docs/pipeline.md lists their columns."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from subforest.papers.behning.chunks import read_cells
from subforest.papers.behning.design import PAPER_METHODS, PARTIAL_VARIANTS, Cell, Design
from subforest.simulation.chunks import Arrays
from subforest.simulation.summaries import quantiles, summarise

SCENARIO, CELL = ["setup", "q", "b"], list(Cell._fields)
_EMPTY = {
    "importance": [*CELL, "rank", "covariate", "importance", "mc_error", "undefined"],
    "differences": [*CELL, "time", "replicates", "difference", "mc_error"],
}


def gather(design: Design, paths: list[Path]) -> dict[str, pd.DataFrame]:
    """Every table, by name. Only one scenario's replicates are in memory at a time."""
    parts = defaultdict(list)
    for scenario, cells in groupby(read_cells(design, paths), lambda found: found[0][:3]):
        results = {cell.method: rows for cell, rows in cells}
        for name, columns in _scenario_rows(results):
            parts[name].append(pd.DataFrame(dict(zip(SCENARIO, scenario, strict=True)) | columns))
    tables = {name: pd.DataFrame(columns=columns) for name, columns in _EMPTY.items()}
    tables |= {name: pd.concat(frames, ignore_index=True) for name, frames in parts.items()}
    tables["mean_cif"] = tables["curves"][[*CELL, "time", "mean_cif", "true_cif"]]
    return tables | {"scores": _scores(tables["measures"])}


def timings(design: Design, paths: list[Path]) -> dict[str, Any]:
    """How many forests each method grew, and the seconds that its jobs spent on them."""
    seconds: dict[str, list[float]] = defaultdict(list)
    for cell, rows in read_cells(design, paths):
        seconds[cell.method] += rows["seconds"].tolist()
    fits = {method: {"forests": len(own), "job_seconds": round(sum(own))} for method, own in seconds.items()}
    paper = [fits[method] for method in PAPER_METHODS if method in fits]
    totals = {name: sum(fit[name] for fit in paper) for name in ("forests", "job_seconds")}
    return {"paper_forests": totals, "methods": fits}


def _scenario_rows(results: dict[str, Arrays]) -> Iterator[tuple[str, dict[str, Any]]]:
    shares = max((rows["status_shares"] for rows in results.values()), key=len)
    yield "status_shares", {"status": np.arange(3), "share": shares.mean(axis=0)} | quantiles(shares)
    for method, rows in results.items():
        tables: dict[str, dict[str, Any]] = {}
        if method != "reference" and "reference" in results:
            tables["differences"] = _differences(rows["mean_cif"], results["reference"]["mean_cif"])
        if method not in PARTIAL_VARIANTS:
            scores = _per_replicate(rows)
            tables["replicates"] = {"replicate": np.arange(len(rows["ibs"]))} | scores
            tables["measures"] = {"measure": list(scores)} | summarise(np.column_stack(list(scores.values())))
            tables["curves"] = _curves(rows)
        if "importance" in rows:
            tables["importance"] = _importance(rows["importance"])
        yield from ((name, {"method": method} | columns) for name, columns in tables.items())


def _per_replicate(rows: Arrays) -> Arrays:
    """Errors against the truth are averaged over times 1..k-1: the last interval has no end."""
    errors = {"bias": rows["mean_cif"] - rows["true_cif"]}
    errors |= {name: rows[name] for name in ("mse", "mse_no_covariates")}
    scores = {name: rows[name] for name in ("c_index", "ibs", "ibs_published")}
    return scores | {name: by_time[:, :-1].mean(axis=1) for name, by_time in errors.items()}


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
        "true_cif": rows["true_cif"].mean(axis=0),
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
