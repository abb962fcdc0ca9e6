"""A fitted model in a report: its own tables, and its training cohort beside the one that validates it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from subforest.cohort.reader import Cohort
from subforest.core.errors import InputError
from subforest.core.level_order import natural
from subforest.core.notes import collecting
from subforest.core.phrases import counted, listing
from subforest.models.base.risk_model import RiskModel
from subforest.models.covariates.development import summarise
from subforest.reports.common.page import TableBlock
from subforest.reports.common.tables import readable, significant
from subforest.reports.common.wording import Wording, capital, percent

MOST_ROWS = 300  # of one of a model's own tables
DEVELOPMENT_CAPTION = (
    "Mean (standard deviation), or share of those with a value; a dash stands for too few patients. The "
    "standardised difference is the gap in standard deviations: beyond 0.1 either way, the cohorts differ."
)


def training_sentence(model: RiskModel, cause: int | str, words: Wording) -> str:
    names, known = list(_names(model, words).values()), model.development_
    predictors = f"{counted(len(names), 'predictor')}: {listing(names, 40)}"
    if not known:
        return f"It has {predictors}. The size of its development cohort is not recorded."
    events, competing = _events(model, cause, known)
    return (
        f"It was developed in {counted(known['patients'], 'patient')}, with {counted(events, 'event')} of "
        f"interest and {competing:,} competing, and has {predictors}."
    )


def detail_tables(
    details: dict[str, tuple[pd.DataFrame, str]], words: Wording, fold: bool
) -> list[TableBlock]:
    """A model's own tables. Short ones and hazard ratios are shown unfolded, unless `fold` is true."""
    tables = []
    for name, (table, caption) in details.items():
        shown = table.head(MOST_ROWS)
        if "covariate" in shown:
            shown = shown.assign(covariate=shown["covariate"].map(words.name))
        cut = f" The first {MOST_ROWS} rows; {name}.csv has all." if len(table) > MOST_ROWS else ""
        folded = fold or (name != "hazard_ratios" and len(table) > 12)
        tables.append(TableBlock(readable(shown), caption + cut, None, folded))
    return tables


def cohorts_table(
    model: RiskModel | None, cause: int | str, cohort: Cohort, words: Wording
) -> pd.DataFrame | None:
    """The development cohort beside this one, whose event is the model's `cause`; None if there is none."""
    if not model or not (then := model.development_):
        return None
    try:
        with collecting(pass_on=False):  # prediction has said it all
            now = summarise(model.schema_, model.schema_.encode(cohort.table), cohort.follow_up)
    except InputError:  # it was fitted to columns that were derived for it
        return None
    then = then | {"events": _events(model, cause, then)}
    both, units = (then, now), (model.time_unit_ or "", cohort.time_unit or "")
    spans = [
        f"{s['follow_up']:,g} {unit}" if s["follow_up"] else "–" for s, unit in zip(both, units, strict=True)
    ]
    rows = [
        ("Patients", "", *(f"{side['patients']:,}" for side in both), ""),
        ("Median follow-up", "rounded", *spans, ""),
        (capital(words.event), "in all", *(_count(side["events"][0], side) for side in both), ""),
        (capital(words.competing), "in all", *(_count(sum(side["events"][1:]), side) for side in both), ""),
    ]
    names = _names(model, words)
    for name, first in then["covariates"].items():
        lines = enumerate(_covariate(first, now["covariates"][name]))
        rows += [("" if place else names[name], *line) for place, line in lines]
    columns = ["Characteristic", "Value", "Development", "Validation", "Standardised difference"]
    return pd.DataFrame(rows, columns=columns)


def _events(model: RiskModel, cause: int | str, development: dict[str, Any]) -> tuple[int, int]:
    """How many of the development cohort had the cause that is validated, and how many any other."""
    own = development["events"][model._chosen(cause)[0]]
    return own, sum(development["events"]) - own


def _names(model: RiskModel, words: Wording) -> dict[str, str]:
    """The predictors' labels in the development file, or else in this one."""
    own = model.schema_.reading.get("variable_labels", {})
    return {name: own.get(name) or words.name(name) for name in model.schema_.names}


def _count(count: int, side: dict[str, Any]) -> str:
    return f"{count:,} ({count / side['patients']:.1%})"


def _covariate(then: dict[str, Any], now: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    both = (then, now)
    if "shares" in then:
        for level in sorted(then["shares"] | now["shares"], key=natural):
            yield level, *_shares(then["shares"].get(level), now["shares"].get(level))
    elif all(side.get("binary", True) for side in both) and any("mean" in side for side in both):
        yield "1", *_shares(then.get("mean"), now.get("mean"))
    else:
        cells = [_mean(side["mean"], side["sd"]) if "mean" in side else "–" for side in both]
        spread = np.hypot(then.get("sd", np.nan), now.get("sd", np.nan))
        yield "mean", *cells, _standardised(now.get("mean", np.nan) - then.get("mean", np.nan), spread)
    if then["missing"] or now["missing"]:
        yield "missing", *_shares(then["missing"], now["missing"])


def _mean(mean: float, sd: float) -> str:
    places = len(significant(sd).partition(".")[2])
    return f"{mean:z.{places}f} ({sd:.{places}f})" if sd >= 1e-4 else f"{mean:.3g} ({sd:.3g})"


def _shares(then: float | None, now: float | None) -> tuple[str, ...]:
    cells = ["–" if share is None else percent(share) for share in (then, now)]
    if then is None or now is None:
        return *cells, "–"
    return *cells, _standardised(now - then, np.sqrt(then * (1 - then) + now * (1 - now)))


def _standardised(change: float, root_sum_of_variances: float) -> str:
    return f"{np.sqrt(2) * change / root_sum_of_variances:z.2f}" if root_sum_of_variances > 0 else "–"
