"""Our results beside those that the authors published (github.com/cbehning/rsf_competing_events)."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from subforest.core.errors import InputError
from subforest.papers.behning.gather import CELL
from subforest.papers.behning.tables import Gathered

# The authors' root and node results come from their code, so they are set beside our copies of that code.
_BY_LABEL = {
    "Reference": "reference",
    "Naive approach": "naive",
    "imputeOnce": "once",
    "imputeRoot": "root_published",
    "imputeNode": "node_published",
}
_CIF_TOLERANCE = {"reference": 0.006, "naive": 0.006, "once": 0.006}
_VARIANT_CIF_TOLERANCE = 0.015
_STANDARD_ERRORS = 4
_PUBLISHED_REPLICATES = 1000


def read_published(path: Path, setup: str) -> pd.DataFrame:
    """Read one of the authors' result files, with a row for each scenario, method, measure and any time."""
    import rdata

    try:
        with warnings.catch_warnings(action="ignore"):  # about R classes that are read as plain tables
            objects = rdata.read_rda(path)
        labels = objects["mapping_method_type"].astype(str).set_index("method")["type"].map(_BY_LABEL)
        curves = objects["all_data1000"].query("time > 0")
        parts = [
            _cells(curves, setup, curves["type"].map(_BY_LABEL), 1).assign(
                measure="mean_cif", time=curves["time"], published=curves["mean_cif"]
            )
        ]
        for measure, name, column in [
            ("c_index", "cindex_df", "cindex"),
            ("ibs_published", "bierscore_df", "IBS"),
        ]:
            rows = objects[name]
            cells = _cells(rows, setup, rows["method"].astype(str).map(labels), 10).assign(value=rows[column])
            means = cells.groupby(CELL).value.agg(published="mean", published_error="sem")
            parts.append(means.reset_index().assign(measure=measure))
    except OSError:
        raise
    except Exception as error:
        raise InputError(f"{path} is not the authors' result file of that name: {error!r}.") from error
    return pd.concat(parts, ignore_index=True)


def compare(tables: Gathered, published: pd.DataFrame) -> pd.DataFrame:
    """Each difference, ours less theirs, with its Monte Carlo error and its tolerance.

    The error is that of two independent means, each SD / sqrt(replicates). The authors' files hold no SD of
    the mean CIF, so ours stands in for it. The scores of the published variants have no tolerance.
    """
    curves = tables["curves"].rename(columns={"mean_cif": "mean"}).assign(measure="mean_cif", undefined=0)
    ours = pd.concat([curves, tables["measures"]]).rename(columns={"mean": "ours"})
    rows = ours.merge(published, on=[*CELL, "measure", "time"])
    their_error = rows.published_error.fillna(rows.sd / np.sqrt(_PUBLISHED_REPLICATES))
    rows["difference"] = rows.ours - rows.published
    rows["mc_error"] = np.hypot(rows.sd / np.sqrt(rows.replicates - rows.undefined), their_error)
    rows["tolerance"] = np.where(
        rows.measure == "mean_cif",
        rows.method.map(_CIF_TOLERANCE).fillna(_VARIANT_CIF_TOLERANCE),
        (_STANDARD_ERRORS * rows.mc_error).where(rows.method.isin(_CIF_TOLERANCE)),
    )
    rows["within"] = (rows.difference.abs() <= rows.tolerance).astype("boolean").mask(rows.tolerance.isna())
    shown = ["replicates", "ours", "published", "difference", "mc_error", "tolerance", "within"]
    return rows[[*CELL, "measure", "time", *shown]].astype({"time": "Int64"})


def verdicts(comparison: pd.DataFrame) -> pd.DataFrame:
    """Per measure and method: the largest difference, and whether every one is within its tolerance."""
    summary = []
    for (measure, method), rows in comparison.groupby(["measure", "method"], sort=False):
        size, judged = rows.difference.abs(), rows.within.dropna()
        rule = f"{rows.tolerance.iloc[0]:g}" if measure == "mean_cif" else f"{_STANDARD_ERRORS} errors"
        summary.append(
            {
                "measure": measure,
                "method": method,
                "comparisons": len(rows),
                "mean_difference": rows.difference.mean(),
                "largest_difference": size.max(),
                "largest_in_errors": (size / rows.mc_error).max(),
                "tolerance": rule if len(judged) else "none",
                "outside": int((~judged).sum()),
                "met": ("yes" if judged.all() and len(judged) == len(rows) else "no") if len(judged) else "",
            }
        )
    return pd.DataFrame(summary).sort_values("measure", kind="stable", ignore_index=True)


def _cells(rows: pd.DataFrame, setup: str, method: pd.Series, scale: int) -> pd.DataFrame:
    """The files call q `p`, and some give it in tenths or as text."""
    q, b = (rows[name].astype(str).astype(float) for name in ("p", "b"))
    return pd.DataFrame({"setup": setup, "q": q / scale, "b": b, "method": method.astype(str)})
