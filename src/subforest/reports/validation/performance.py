"""The performance table and calibration plot of one model, for the reports of `validate` and of `fit`."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from subforest.reports.common.page import Block, Bullets, Image, TableBlock
from subforest.reports.common.wording import Wording, capital, decimals, percent
from subforest.reports.plots.performance import calibration_plot
from subforest.reports.plots.style import save
from subforest.validation.for_sharing import SharedValidation
from subforest.validation.measures import MEASURES, look_up
from subforest.validation.tables import select

CALIBRATION_CAPTION = (
    "The curve is a spline, with its 95% band. Points are groups of patients with similar predicted risks, "
    "with 95% intervals; a hollow point is a group in which nobody was followed to the horizon. Below the "
    "diagonal, the model predicts too much risk. The grey bars show the spread of the risks."
)


def saved_image(figure: Figure, stem: Path, caption: str) -> Image:
    """Write STEM.png and STEM.pdf, and show the first."""
    save(figure, stem)
    return Image(stem.with_name(f"{stem.name}.png").read_bytes(), caption)


def performance_blocks(
    result: SharedValidation, model: str, subgroup: str, stem: Path, who: str, words: Wording
) -> list[Block]:
    """One model's measures, calibration plot and risk groups. `who` names it in the captions."""
    which, title = {"model": model, "subgroup": subgroup}, f"Calibration of {who}"
    measures, groups = select(result.measures, **which), select(result.risk_groups, **which)
    return [
        TableBlock(performance_table(measures, words), f"Performance of {who}, with 95% intervals."),
        *footnotes(measures, words),
        saved_image(calibration_plot(result, title, words, **which), stem, f"{title}. {CALIBRATION_CAPTION}"),
        TableBlock(groups_table(groups, words), "The risk groups in numbers.", folded=True),
    ]


def performance_table(measures: pd.DataFrame, words: Wording, by: str | None = None) -> pd.DataFrame:
    """Measures, or differences, as text: a column for each horizon and approach, or each value of `by`."""
    both = measures["approach"].nunique() > 1
    columns: dict[str, dict[str, str]] = {}
    for row in measures.to_dict("records"):
        heading = capital(words.at(row["horizon"])) + (f", {row['approach']}" if both else "")
        columns.setdefault(row[by] if by else heading, {})[label(row["measure"])] = with_interval(row)
    rows = list(dict.fromkeys(map(label, sorted(measures["measure"].unique(), key=_row_order))))
    cells = {heading: [column.get(row, "") for row in rows] for heading, column in columns.items()}
    return pd.DataFrame({"Measure": rows, **cells})


def _row_order(name: str) -> tuple[float, int]:
    """The key that sorts rows as MEASURES does, but with net benefit over treating all at each threshold."""
    measure = look_up(name)[0]
    place = list(MEASURES).index(measure.name)
    return (float(name.rpartition("_")[2]), -place) if measure.by_threshold else (0.0, place)


def label(measure: str) -> str:
    return look_up(measure)[1]


def with_interval(row: dict, finer: int = 2) -> str:
    """'0.76 (0.74 to 0.78)', in the measure's usual precision, or `finer` where the numbers are small."""
    values = [row["estimate"], row["lower"], row["upper"]]
    if np.isnan(values[0]):
        return "–"
    usual = look_up(row["measure"])[0].decimals
    factor, sign, usual = (100, "%", 1) if usual is None else (1, "", usual)
    places = min(decimals(factor * np.nanmax(np.abs(values)), usual), usual + finer)
    estimate, lower, upper = (f"{factor * value:z.{places}f}" for value in values)
    return estimate + sign + (f" ({lower} to {upper})" if values[2] - values[1] > 1e-12 else "")


def footnotes(measures: pd.DataFrame, words: Wording) -> list[Block]:
    """Why measures are missing or unreliable."""
    lines = []
    for (horizon, note), rows in measures[measures["note"] != ""].groupby(["horizon", "note"], sort=False):
        names = list(dict.fromkeys(map(label, rows["measure"])))
        which = f"{len(names)} measures" if len(names) > 4 else "; ".join(names)
        lines.append(f"{which}, at {words.at(horizon)}: {note}.")
    return [Bullets(lines)] if lines else []


def glossary(measures: pd.DataFrame, folded: bool = True) -> TableBlock:
    shown = {look_up(name)[0].name for name in measures["measure"].unique()}
    rows = [(each.label, each.meaning) for each in MEASURES.values() if each.name in shown and each.meaning]
    table = pd.DataFrame(rows, columns=["Measure", "Meaning"])
    return TableBlock(table, "What the measures mean.", folded=folded)


def groups_table(groups: pd.DataFrame, words: Wording) -> pd.DataFrame:
    """One model's risk groups as text, the approaches side by side."""
    lines: dict[tuple, dict] = {}
    both = groups["approach"].nunique() > 1
    for row in groups.to_dict("records"):
        start = {"Horizon": words.at(row["horizon"]), "Group": row["group"], "Patients": row["n"]}
        line = lines.setdefault((row["horizon"], row["group"]), start)
        line["Predicted"] = percent(row["mean_predicted"])
        observed = row | {"measure": "observed", "estimate": row["observed"]}
        line[f"Observed, {row['approach']}" if both else "Observed"] = with_interval(observed)
    return pd.DataFrame(lines.values())
