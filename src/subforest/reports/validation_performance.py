"""The performance table and calibration plot of one model, for the reports of `validate` and of `fit`."""

from pathlib import Path

import numpy as np
import pandas as pd

from subforest.reports.page import Block, Bullets, Image, Table
from subforest.reports.plots.style import save
from subforest.reports.plots.validation import calibration_plot
from subforest.reports.wording import Wording, capital, decimals, percent
from subforest.validation.measures import MEASURES, look_up
from subforest.validation.result import Validation
from subforest.validation.tables import select

CALIBRATION_CAPTION = (
    "Points are groups of patients with similar predicted risks, with 95% intervals; a hollow point is a "
    "group in which nobody was followed to the horizon. The curve averages the outcomes of neighbouring "
    "patients; its ends are pale because it runs out of neighbours there, and flattens whatever the model. "
    "Below the diagonal, the model predicts too much risk. The grey bars show the spread of the risks."
)


def calibration_image(result: Validation, stem: Path, title: str, words: Wording, **which: str) -> Image:
    groups, curves = select(result.risk_groups, **which), select(result.calibration_curves, **which)
    save(calibration_plot(groups, curves, title, words), stem)
    return Image(stem.with_name(f"{stem.name}.png"), f"{title}. {CALIBRATION_CAPTION}")


def performance_table(measures: pd.DataFrame, words: Wording) -> pd.DataFrame:
    """One model's measures, or differences, as text: a column for each horizon and approach."""
    both = measures["approach"].nunique() > 1
    columns: dict[str, dict[str, str]] = {}
    for row in measures.to_dict("records"):
        heading = capital(words.at(row["horizon"])) + (f", {row['approach']}" if both else "")
        columns.setdefault(heading, {})[label(row["measure"])] = with_interval(row)
    order = {name: place for place, name in enumerate(MEASURES)}
    names = sorted(measures["measure"].unique(), key=lambda name: order[look_up(name)[0].name])
    rows = list(dict.fromkeys(map(label, names)))
    cells = {heading: [column.get(row, "") for row in rows] for heading, column in columns.items()}
    return pd.DataFrame({"Measure": rows, **cells})


def label(measure: str) -> str:
    return look_up(measure)[1]


def with_interval(row: dict) -> str:
    """'0.76 (0.74 to 0.78)', in the measure's usual precision, or finer where the numbers are small."""
    values = [row["estimate"], row["lower"], row["upper"]]
    if np.isnan(values[0]):
        return "–"
    usual = look_up(row["measure"])[0].decimals
    factor, sign, usual = (100, "%", 1) if usual is None else (1, "", usual)
    places = min(decimals(factor * np.nanmax(np.abs(values)), usual), usual + 2)
    estimate, lower, upper = (f"{factor * value:z.{places}f}" for value in values)
    return estimate + sign + ("" if np.isnan(values[1]) else f" ({lower} to {upper})")


def footnotes(measures: pd.DataFrame, words: Wording) -> list[Block]:
    """Why measures are missing or unreliable."""
    lines = []
    for (horizon, note), rows in measures[measures["note"] != ""].groupby(["horizon", "note"], sort=False):
        names = list(dict.fromkeys(map(label, rows["measure"])))
        which = f"{len(names)} measures" if len(names) > 4 else "; ".join(names)
        lines.append(f"{which}, at {words.at(horizon)}: {note}.")
    return [Bullets(lines)] if lines else []


def glossary(measures: pd.DataFrame, folded: bool = True) -> Table:
    shown = {look_up(name)[0].name for name in measures["measure"].unique()}
    rows = [(each.label, each.meaning) for each in MEASURES.values() if each.name in shown and each.meaning]
    return Table(pd.DataFrame(rows, columns=["Measure", "Meaning"]), "What the measures mean.", folded=folded)


def groups_table(groups: pd.DataFrame, words: Wording) -> pd.DataFrame:
    """One model's risk groups as text, the approaches side by side."""
    lines: dict[tuple, dict] = {}
    for row in groups.to_dict("records"):
        start = {"Horizon": words.at(row["horizon"]), "Group": row["group"], "Patients": row["n"]}
        line = lines.setdefault((row["horizon"], row["group"]), start)
        line["Predicted"] = percent(row["mean_predicted"])
        observed = row | {"measure": "observed", "estimate": row["observed"]}
        line[f"Observed, {row['approach']}"] = with_interval(observed)
    return pd.DataFrame(lines.values())
