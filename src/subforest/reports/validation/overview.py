"""What both reports open with: one figure, and one table of models, horizons and subgroups side by side."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from subforest.core.phrases import counted
from subforest.reports.common.page import Block, TableBlock
from subforest.reports.common.wording import Wording, capital, in_words, percent
from subforest.reports.plots.performance import MODEL_COLOURS, overview_plot
from subforest.reports.validation.findings import few_at_risk
from subforest.reports.validation.performance import saved_image, with_interval
from subforest.validation.for_sharing import SharedValidation
from subforest.validation.inputs import EVERYONE
from subforest.validation.measuring import FEW_EVENTS
from subforest.validation.tables import select

MOST_HORIZONS = 3  # in the figure
MOST_ROWS = 40  # in the table; the rest are folded
BAND = "Patients"
_COLUMNS = {"oe": "O/E", "calibration_slope": "Calibration slope", "auc": "AUC", "ipa": "Scaled Brier score"}
_FIGURE = (
    "All patients, accounting for competing events. Calibration: smooth curves with 95% bands, over the "
    "spread of the predicted risks; below the diagonal, a model predicts too much risk. Net benefit: a model "
    "helps at the thresholds where it is above both treating everyone and treating nobody (0)."
)
_TABLE = (
    "Performance with 95% intervals, accounting for competing events. O/E (observed over expected) and the "
    "slope are ideally 1; a higher AUC and scaled Brier score are better."
)


def overview(
    result: SharedValidation, drawn: Sequence[str], stem: Path, title: str, words: Wording
) -> list[Block]:
    """The figure shows the models `drawn`, and is saved as STEM.png and STEM.pdf."""
    eventful = select(result.counts, subgroup=EVERYONE).query("events > 0")["horizon"].tolist()
    models, horizons = drawn[: len(MODEL_COLOURS)], some_horizons(eventful or result.horizons, MOST_HORIZONS)
    caption = _FIGURE + (f" The first {len(models)} models." if len(models) < len(drawn) else "")
    if len(horizons) < len(result.horizons):
        caption += f" Shown at {in_words([words.at(horizon) for horizon in horizons])}."
    figure = overview_plot(result, models, horizons, title, words)
    return [saved_image(figure, stem, caption), *overview_tables(overview_rows(result, words))]


def some_horizons(horizons: Sequence[float], most: int) -> list[float]:
    """No more than `most` of the horizons, evenly chosen, and including the first and the last."""
    places = np.linspace(0, len(horizons) - 1, min(len(horizons), most)).round().astype(int)
    return np.sort(horizons)[places].tolist()


def overview_tables(rows: pd.DataFrame) -> list[Block]:
    caption = _TABLE
    if "Difference" in rows:
        caption += " The difference is in the scaled Brier score, in points: a model's minus the first's."
    shown = rows[BAND].isin(rows[BAND][:MOST_ROWS])
    tables: list[Block] = [TableBlock(rows[shown], caption, bands=BAND)]
    rest = TableBlock(rows[~shown], "The rest.", folded=True, bands=BAND)
    return tables if shown.all() else [*tables, rest]


def overview_rows(result: SharedValidation, words: Wording, cause: str = "") -> pd.DataFrame:
    """The table as text. Its column BAND heads the rows of each subgroup, or of one `cause`."""
    differences = select(result.differences, measure="ipa", approach="accounting").to_dict("records")
    changes = {(row["horizon"], row["subgroup"], row["model"], row["versus"]): row for row in differences}
    first, lines = result.models[0], []
    for counts in (select(result.counts, subgroup=EVERYONE) if cause else result.counts).to_dict("records"):
        key = (counts["horizon"], counts["subgroup"])
        found = {model: result.rows[model, *key, "accounting"] for model in result.models}
        band = _band(counts, found[first]["observed"], cause, words)
        if np.isnan(found[first]["observed"]["estimate"]):
            lines.append({BAND: band})
            continue
        for model, own in found.items():
            line = {BAND: band, "Model": model, "Mean risk": percent(own["mean_predicted"]["estimate"])}
            line |= {heading: with_interval(own[name], 0) for name, heading in _COLUMNS.items()}
            if model != first:
                ahead = changes.get((*key, model, first))
                line["Difference"] = points(ahead) if ahead else points(changes.get((*key, first, model)), -1)
            lines.append(line)
    return pd.DataFrame(lines)


def points(difference: dict | None, sign: int = 1) -> str:
    """A difference of shares, in points, with its interval."""
    if not difference or np.isnan(difference["lower"]):
        return "–"
    lower, upper = sorted(100 * sign * difference[end] for end in ("lower", "upper"))
    places = 2 if lower * upper > 0 and min(abs(lower), abs(upper)) < 0.05 else 1  # to show that 0 is outside
    return f"{100 * sign * difference['estimate']:z.{places}f} ({lower:z.{places}f} to {upper:z.{places}f})"


def _band(counts: dict, observed: dict, cause: str, words: Wording) -> str:
    start = f"{capital(cause or words.patients(counts['subgroup']))}, at {words.at(counts['horizon'])}"
    if np.isnan(observed["estimate"]):
        return f"{start}: {observed['note']}"
    events = f"{counted(counts['events'], 'event')} in {counts['n']:,}"
    band = f"{start}: {events}, observed risk {with_interval(observed)}"
    few = counts["events"] < FEW_EVENTS or few_at_risk(counts)
    return f"{band}. Very uncertain" if few else band
