"""The study's tidy tables, from the engine's summaries. docs/reproduction.md lists their columns."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from subforest.papers.behning.catalogue import SCORES
from subforest.papers.behning.design import PARTIAL_VARIANTS, Design
from subforest.simulation.performance import contrasts, differences, precisions, summary
from subforest.simulation.results import gather_by_scenario, measure_table, with_factors
from subforest.simulation.store import Arrays, Store

SCENARIO = ["setup", "q", "b"]
CELL = [*SCENARIO, "method"]
BATCHES = 10
_QUANTILES = {"q025": 0.025, "q25": 0.25, "median": 0.5, "q75": 0.75, "q975": 0.975}


def gather(design: Design, chunks: Path) -> dict[str, pd.DataFrame]:
    """Every table, by name, from the folder of chunks."""
    found = [_of_scenario(design, *each) for each in gather_by_scenario(Store(design.study(), chunks))]
    tables = {name: pd.concat([own[name] for own in found], ignore_index=True) for name in found[0]}
    tables = {
        name: table.astype({"method": str}) if "method" in table else table for name, table in tables.items()
    }
    scores = score_table(tables["replicates"])
    precision = precisions(scores[list(SCORES)], design.precision)
    measures = _measures(scores, precision)
    c_index, ibs = (measures[measures.measure == name].reset_index(drop=True) for name in ("c_index", "ibs"))
    return tables | {
        "mean_cif": tables["curves"][[*CELL, "time", "mean_cif", "true_cif"]],
        "measures": measures,
        "contrasts": contrasts(scores[list(SCORES)], design.reference, precision),
        "scores": c_index[[*CELL, "replicates"]].assign(
            c_index_mean=c_index["mean"], c_index_sd=c_index["sd"], ibs_mean=ibs["mean"], ibs_sd=ibs["sd"]
        ),
    }


def score_table(replicates: pd.DataFrame) -> pd.DataFrame:
    """The table `replicates`, as the engine's summaries take it."""
    return replicates.set_index([*CELL, "replicate"]).rename_axis(columns="measure")


def sd_error(sd: Any, count: Any) -> Any:
    """The Monte Carlo error of an SD (Morris, White and Crowther 2019, Table 6)."""
    return sd / np.sqrt(2 * np.maximum(count - 1, 1))


def quantiles(values: np.ndarray) -> Arrays:
    return {name: np.quantile(values, level, axis=0) for name, level in _QUANTILES.items()}


def _of_scenario(design: Design, fits: pd.DataFrame, stored: Arrays) -> dict[str, pd.DataFrame]:
    def result(name: str, *shape: int) -> np.ndarray:
        """A stored array, or NaN if every fit failed and so nothing was stored."""
        return stored.get(name, np.full((len(fits), *shape), np.nan))

    fits = with_factors(fits, pd.DataFrame(design.scenarios, columns=SCENARIO))
    curves = {name: result(name, design.k) for name in ("mean_cif", "true_cif", "mse", "mse_no_covariates")}
    curves["bias"] = curves["mean_cif"] - curves["true_cif"]
    scores = {name: result(name) for name in ("c_index", "ibs", "ibs_published")}
    # The last interval has no end, so errors against the truth are averaged over the times 1 to k - 1.
    scores |= {name: curves[name][:, :-1].mean(axis=1) for name in ("bias", "mse", "mse_no_covariates")}
    scores["c_wolbers"] = result("c_wolbers")
    by_time = measure_table(fits, curves, range(1, design.k + 1))
    in_tables = ~fits.method.isin(PARTIAL_VARIANTS).to_numpy()  # those are only for `differences`
    ranked = fits.method.isin(filter(design.has_importance, design.methods)).to_numpy()
    paired = summary(differences(by_time[["mean_cif"]], "reference")).rename(columns={"mean": "difference"})
    paired = paired if "reference" in design.methods else paired.head(0)
    return {
        "fits": fits,
        "replicates": fits[[*CELL, "replicate"]].assign(**scores)[in_tables],
        "curves": _curves(summary(by_time[in_tables])),
        "differences": paired[[*CELL, "time", "replicates", "difference", "mc_error"]],
        "importance": _importance(fits[ranked], result("importance", design.p)[ranked]),
        "status_shares": _status_shares(fits, result("status_shares", 3)),
    }


def _measures(scores: pd.DataFrame, precision: dict[str, float]) -> pd.DataFrame:
    """The engine's summary, and Monte Carlo errors as Behning et al. take them.

    They put replicates into ten batches by their number modulo 10. The error of the mean or of the SD is the
    standard error of its values in the batches that have one, so it has at most nine degrees of freedom.
    """
    table = summary(scores, precision).rename(columns={"mc_error": "mean_mc_error"})
    needed = table.pop("replicates_needed")
    table["sd_mc_error"] = sd_error(table.sd, table.replicates - table.undefined)
    batch = scores.index.get_level_values("replicate") % BATCHES
    batches = scores.groupby([*CELL, batch], observed=True, sort=False)
    for statistic, over_batches in {"mean": summary(batches.mean()), "sd": summary(batches.std())}.items():
        table[f"{statistic}_batch_error"] = over_batches.mc_error
        table[f"{statistic}_batches"] = over_batches.replicates - over_batches.undefined
    return table.assign(replicates_needed=needed)


def _curves(means: pd.DataFrame) -> pd.DataFrame:
    """The summary with a column for each measure. `lower` and `upper` are the paper's reference limits."""
    cif, truth, bias, mse = (
        means[means.measure == name].reset_index(drop=True)
        for name in ("mean_cif", "true_cif", "bias", "mse")
    )
    half_width = 1.96 * np.sqrt(cif["mean"] * (1 - cif["mean"]) / cif.replicates)
    table = cif[[*CELL, "time", "replicates", "mean", "sd", "mc_error"]].rename(columns={"mean": "mean_cif"})
    return table.assign(
        lower=cif["mean"] - half_width,
        upper=cif["mean"] + half_width,
        true_cif=truth["mean"],
        bias=bias["mean"],
        bias_mc_error=bias.mc_error,
        mse=mse["mean"],
        mse_mc_error=mse.mc_error,
    )


def _importance(fits: pd.DataFrame, values: np.ndarray) -> pd.DataFrame:
    """Each method's covariates, from the most important down."""
    table = summary(measure_table(fits, {f"X{j}": column for j, column in enumerate(values.T, 1)}))
    table = table.rename(columns={"measure": "covariate", "mean": "importance"})
    table = table.sort_values(["method", "importance"], ascending=[True, False])
    table["rank"] = table.groupby("method", observed=True).cumcount() + 1
    return table[[*CELL, "rank", "covariate", "importance", "mc_error", "undefined"]]


def _status_shares(fits: pd.DataFrame, shares: np.ndarray) -> pd.DataFrame:
    """All methods see the same cohorts, so the shares are those of the method with the most that worked."""
    worked = fits.failure == ""
    own = worked & (fits.method == worked.groupby(fits.method, observed=True).sum().idxmax())
    shares = shares[own] if own.any() else shares[:1]
    scenario = dict(fits[SCENARIO].iloc[0])
    return pd.DataFrame(scenario | {"status": np.arange(3), "share": shares.mean(axis=0)} | quantiles(shares))
