"""The application of Behning et al. on one cohort: its tidy tables, Figure 4, Tables S5-S12 and a page."""

import re
from itertools import pairwise

import pandas as pd

from subforest.cohort.baseline_table import outcome_name, statuses
from subforest.cohort.reader import Cohort, read_cohort
from subforest.core.files import result_folder
from subforest.core.notes import Note, collecting
from subforest.examples import CREDITS
from subforest.papers.behning.application import compare_methods, select_subjects
from subforest.reports.behning.application_figure import NAMES, TOP, application_figure
from subforest.reports.common.page import (
    Block,
    Bullets,
    Image,
    Notice,
    Section,
    TableBlock,
    settings_table,
    versions_table,
    write_page,
)
from subforest.reports.common.tables import write_csv, write_latex
from subforest.reports.common.wording import Wording, percent
from subforest.reports.plots.style import save
from subforest.stats.risk_table import number_at_risk
from subforest.tasks.fit import check_fit
from subforest.tasks.specs import ApplicationSpec

FIGURE = "figure_4_incidence_and_importance"
MAX_ROWS_SHOWN = 200
_METHODS = (
    "naive: a competing event is a censoring at its own time, as if the event could still follow.",
    "once, root, node: it is given a drawn censoring time, once before the forest, per tree or per node.",
    "These four are the paper's forests. Their risk is 1 - exp(-H) from very small leaves, which runs low "
    "where censoring is heavy.",
    "calibrated: the default forest, which pools its leaves' counts into one Aalen-Johansen estimate.",
)


def write_application(spec: ApplicationSpec) -> None:
    with collecting() as notes:
        cohort = select_subjects(read_cohort(spec.cohort, spec.read), spec.plan)
        check_fit(cohort)
        tidy = compare_methods(cohort, spec.plan, spec.threads or 1)
    for name, table in tidy.items():
        write_csv(table, spec.out / f"{name}.csv", synthetic=cohort.synthetic)
    _write_report(spec, cohort, tidy, notes)


def _write_report(
    spec: ApplicationSpec, cohort: Cohort, tidy: dict[str, pd.DataFrame], notes: list[Note]
) -> None:
    words, curves = Wording.of(cohort), tidy["mean_cif"]
    save(application_figure(curves, tidy["importance"], spec.name, words), spec.figures / FIGURE)

    status = {"table_S5_status_by_interval": _status(tidy["status_by_interval"], cohort, words)}
    baseline = _baselines(tidy["baseline"])
    pooled = {"table_S11_pooled_imputations": _pooled(tidy["imputations"], words)}
    ranks = {"table_S12_importance": _importance(tidy["importance"])}
    with result_folder(spec.out / "tables", "tables") as folder:
        for stem, table in (status | baseline | pooled | ranks).items():
            caption = table.caption.split(". ", 1)[1] + (" Synthetic data." if words.synthetic else "")
            write_csv(table.table, folder / f"{stem}.csv", synthetic=words.synthetic)
            write_latex(table.table, folder / f"{stem}.tex", caption, table.digits)

    caption = (
        "Figure 4. (A) The mean out-of-bag risk by each method, beside the Aalen-Johansen estimate. "
        f"(B) Each method's {TOP} most important covariates, with one Monte Carlo error either way."
    )
    figure = Image((spec.figures / f"{FIGURE}.png").read_bytes(), caption)
    covariates = TableBlock(tidy["covariates"], "How each column was used.", folded=True)
    flow = TableBlock(tidy["participant_flow"], "Participant flow.")
    plan = spec.plan.model_dump(exclude={"groups"}, exclude_none=True)
    sections = [
        Section("The methods side by side", [Bullets(_METHODS), *_findings(curves, words), figure]),
        Section("Who was included", [flow, Bullets(notes), *map(_limited, (covariates, *status.values()))]),
        Section("Baseline characteristics", list(map(_limited, baseline.values()))),
        Section("Pooled imputations", list(pooled.values())),
        Section("Importance", list(map(_limited, ranks.values()))),
        Section("Settings and versions", [settings_table(plan, "Settings."), versions_table()]),
    ]
    lead: list[Block] = [
        "The application of Behning et al. (2024) on this cohort, numbered as in that paper."
    ]
    if credit := CREDITS.get(
        str(spec.example), "Synthetic data: no real patients." if words.synthetic else ""
    ):
        lead.append(Notice(credit) if words.synthetic else credit)
    write_page(spec.out / "report.html", f"Risk of {words.event} in the {spec.name} cohort", sections, lead)


def _findings(curves: pd.DataFrame, words: Wording) -> list[Block]:
    """The methods at the last time, and at half of it."""
    wide = curves.pivot(index="method", columns="time", values="mean_cif").loc[curves["method"].unique()]
    times = dict.fromkeys([wide.columns[(wide.shape[1] - 1) // 2], wide.columns[-1]])
    table = pd.DataFrame({"Method": [NAMES.get(method, method) for method in wide.index]})
    for time in times:
        table[f"Risk at {words.at(time)}"] = [percent(risk) if pd.notna(risk) else "–" for risk in wide[time]]
    blocks: list[Block] = [TableBlock(table, "Mean risk. A calibrated forest's is near Aalen-Johansen's.")]
    if "aalen_johansen_ungrouped" in wide.index:
        blocks.append(
            "All forests here see times grouped into intervals, as in the paper. A subject censored within "
            "an interval then counts as at risk for all of it, which lowers every estimate; the estimate "
            "from the ungrouped times shows by how much. subforest fit does not group times."
        )
    return blocks


def _status(counts: pd.DataFrame, cohort: Cohort, words: Wording) -> TableBlock:
    ends = counts["time"].tolist()
    spans = [f"{start:g} to {end:g}" for start, end in zip([0, *ends], ends, strict=False)]
    leaving = counts[["event", "competing", "censored"]]
    runs = [
        str(last) if last == before + 1 else f"{before + 1}–{last}"
        for before, last in pairwise([0, *counts["interval"]])
    ]
    table = pd.DataFrame({"Interval": runs, words.time_axis: spans})
    table["At risk"] = number_at_risk(leaving.sum(axis=1).to_numpy())
    titles = ["Event of interest", "Competing event", "Censored"]
    table[titles] = leaving.to_numpy()
    table.loc[len(table)] = ["All", "", table["At risk"][0], *leaving.sum()]
    outcomes = ", ".join(outcome_name(cohort, code) for code in statuses(cohort))
    return TableBlock(table, f"Table S5. When follow-up ended, and how: {outcomes}.")


def _baselines(baseline: pd.DataFrame) -> dict[str, TableBlock]:
    """The paper has five groups, S6 to S10. Any more are S10b, S10c and so on."""
    tables = {}
    for i, (group, rows) in enumerate(baseline.groupby("Group", sort=False)):
        number = f"S{6 + i}" if i < 5 else f"S10{chr(ord('a') + i - 4)}"
        slug = re.sub(r"[^a-z0-9]+", "_", group.lower()).strip("_")[:40]
        caption = f"Table {number}. Baseline characteristics: {group}. Median (quartiles), or number (share)."
        tables[f"table_{number}_baseline_{slug}"] = TableBlock(rows.drop(columns="Group"), caption)
    return tables


def _pooled(imputations: pd.DataFrame, words: Wording) -> TableBlock:
    draws = imputations.pivot(index="time", columns="imputation", values="mean_cif")
    table = draws.rename(columns=str).assign(Pooled=draws.mean(axis=1), SD=draws.std(axis=1))
    table.insert(0, words.time_axis, [f"{time:g}" for time in draws.index])
    caption = (
        f"Table S11. Mean out-of-bag risk by the method once, for each of {draws.shape[1]} imputations with "
        "a forest of its own, and their mean and standard deviation."
    )
    return TableBlock(table, caption, digits=4)


def _importance(importance: pd.DataFrame) -> TableBlock:
    wide = importance.pivot(index="covariate", columns="method", values="importance")
    wide = wide[importance["method"].unique()].loc[wide.mean(axis=1).sort_values(ascending=False).index]
    caption = "Table S12. Permutation importance of every covariate by each method, highest mean first."
    return TableBlock(wide.rename_axis("Covariate").reset_index(), caption, digits=4)


def _limited(table: TableBlock) -> TableBlock:
    if len(table.table) <= MAX_ROWS_SHOWN:
        return table
    caption = f"{table.caption} The first {MAX_ROWS_SHOWN} rows; the CSV file has all."
    return TableBlock(table.table.head(MAX_ROWS_SHOWN), caption, table.digits, table.folded)
