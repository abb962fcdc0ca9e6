"""The performance table and calibration plot of one model, for the reports of `validate` and of `fit`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from subforest.reports.page import Block, Bullets, Image, Table
from subforest.reports.plots.style import save
from subforest.reports.plots.validation import calibration_plot
from subforest.reports.wording import Wording, capital, decimals, percent
from subforest.validation.inputs import EVERYONE
from subforest.validation.result import Validation, validate

LABELS = {
    "mean_predicted": "Average predicted risk",
    "observed": "Observed risk",
    "oe": "Observed / expected (O/E)",
    "calibration_intercept": "Calibration intercept",
    "calibration_slope": "Calibration slope",
    "ici": "Mean calibration error (ICI)",
    "e50": "Median error (E50)",
    "e90": "90th percentile of error (E90)",
    "emax": "Largest error (Emax)",
    "c_harrell": "C-index",
    "c_wolbers": "C-index",
    "c_wolbers_admin": "C-index, censoring complete",
    "c_ipcw": "C-index, IPCW",
    "auc": "AUC",
    "brier": "Brier score",
    "ipa": "Scaled Brier score (IPA)",
    "royston_d": "D statistic",
    "r2_d": "Explained variation (R²D)",
}
_PERCENTAGES = {"mean_predicted", "observed", "ipa", "r2_d"}
_TWO_DECIMALS = {"oe", "calibration_intercept", "calibration_slope", "royston_d"}
_OUT_OF_BAG = (
    *("mean_predicted", "observed", "oe", "calibration_intercept", "calibration_slope"),
    *("c_harrell", "c_wolbers", "c_ipcw", "auc", "brier", "ipa"),
)
CALIBRATION_CAPTION = (
    "Points are groups of patients with similar predicted risks, with 95% intervals; a hollow point is a "
    "group in which nobody was followed to the horizon. The curve averages the outcomes of neighbouring "
    "patients; its ends are pale because it runs out of neighbours there, and flattens whatever the model. "
    "Below the diagonal, the model predicts too much risk. The grey bars show the spread of the risks."
)
GLOSSARY = {
    "Observed risk": "The share of patients who have the event by the horizon, allowing for censoring.",
    "O/E": "Observed over average predicted risk. 1 is ideal; below 1, the model predicts too much risk.",
    "Calibration intercept and slope": "Ideally 0 and 1. Under a slope of 1, the risks are too extreme.",
    "ICI, E50, E90, Emax": "The distance between predicted risks and the calibration curve. Chance alone "
    "keeps them above 0, more so in small groups. Emax often reflects the flattened end of the curve.",
    "C-index": "How often, of two patients, the one who has the event first had the higher risk: 0.5 is "
    "chance. Harrell's form ignores competing events; in Wolbers' form those patients stay event-free. The "
    "censoring-complete form keeps them until follow-up would have closed, and IPCW weights for censoring.",
    "AUC": "How often a patient with the event by the horizon had a higher risk than one without.",
    "Brier score and IPA": "The mean squared error of the risks, and the share of it removed compared with "
    "giving everyone the same risk.",
    "D and R²D": "The log hazard ratio between the halves with higher and lower risks (by Cox when "
    "ignoring competing events, by Fine-Gray when accounting for them), and the variation that it explains.",
    "Net benefit": "True positives per patient, less false positives weighted by the odds of the threshold.",
}


def out_of_bag_blocks(
    time: np.ndarray,
    status: np.ndarray,
    risks: np.ndarray,
    horizons: Sequence[float],
    figure: Path,
    words: Wording,
) -> tuple[list[Block], pd.DataFrame]:
    """Report blocks on risks (subjects, horizons), accounting for competing events, and the tidy measures.

    The calibration plot is saved as FIGURE.png and FIGURE.pdf.
    """
    result = validate(time, status, {"forest": risks}, horizons, measures=_OUT_OF_BAG)
    measures = select(result.measures, approach="accounting").reset_index(drop=True)
    title = "Out-of-bag calibration"
    blocks: list[Block] = [
        Table(performance_table(measures, words), "Out-of-bag performance, with 95% intervals."),
        *footnotes(measures, words),
        calibration_image(
            result, figure, title, words, model="forest", subgroup=EVERYONE, approach="accounting"
        ),
        glossary([term for term in GLOSSARY if not term.startswith(("ICI", "D and", "Net"))]),
    ]
    return blocks, measures


def select(table: pd.DataFrame, **values: object) -> pd.DataFrame:
    """The rows with these values in these columns."""
    return table[np.all([table[name].to_numpy() == value for name, value in values.items()], axis=0)]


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
    present = set(measures["measure"])
    names = [name for name in LABELS if name in present]
    names += [name for name in measures["measure"].unique() if name not in LABELS]
    rows = list(dict.fromkeys(map(label, names)))
    cells = {heading: [column.get(row, "") for row in rows] for heading, column in columns.items()}
    return pd.DataFrame({"Measure": rows, **cells})


def label(measure: str) -> str:
    if measure in LABELS:
        return LABELS[measure]
    return f"Net benefit at {100 * float(measure.removeprefix('net_benefit_')):.8g}%"


def with_interval(row: dict) -> str:
    """'0.76 (0.74 to 0.78)', in the measure's usual precision, or finer where the numbers are small."""
    values = [row["estimate"], row["lower"], row["upper"]]
    if np.isnan(values[0]):
        return "–"
    factor, sign = (100, "%") if row["measure"] in _PERCENTAGES else (1, "")
    usual = 1 if sign else 2 if row["measure"] in _TWO_DECIMALS else 3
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


def glossary(terms: Sequence[str] = tuple(GLOSSARY), folded: bool = True) -> Table:
    table = pd.DataFrame({"Measure": terms, "Meaning": [GLOSSARY[term] for term in terms]})
    return Table(table, "What the measures mean.", folded=folded)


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
