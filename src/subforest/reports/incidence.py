"""The files of `subforest incidence`: tidy tables, a figure and a table for a journal, and a short page."""

from pathlib import Path
from textwrap import shorten

import numpy as np
import pandas as pd

from subforest.core.cohort_design import distinct_rows
from subforest.core.disclosure import HIDDEN, hidden_cells, roundest
from subforest.core.outcome import Outcome
from subforest.reports.common.cohort import cohort_sections, notices
from subforest.reports.common.page import Image, Section, TableBlock, versions_table, write_page
from subforest.reports.common.tables import write_csv, write_latex
from subforest.reports.common.wording import Wording, capital, percent
from subforest.reports.plots.incidence_curves import incidence_plot, round_times
from subforest.reports.plots.panels import titled
from subforest.reports.plots.style import save
from subforest.tasks.cumulative_incidence import DOUBLY_ROBUST, GRAYS, ROBUST, Incidence
from subforest.tasks.incidence import Described

ALWAYS_WRITTEN = ["report.html", "incidence.csv", "tests.csv", "table.csv", "table.tex", "incidence.png"]
_CURVES = (
    "Curves are {} estimates, so each is the real risk of its cause while the others compete. "
    "They are exact at the table's times, and otherwise run straight through periods of 10 events or more, "
    "so that they show no patient's day. A dash hides a count that is small, or would give one away. "
    "The 95% limits are pointwise."
)
_DESIGNS = {
    "entry": "A patient is at risk only after entry, which must be unrelated to the outcome.",
    "weight": "Curves and limits allow for the sampling weights; counts are of the people in the sample.",
    "cluster": "Limits allow for the clusters, by the infinitesimal jackknife.",
}
_TESTS = {
    GRAYS: "Gray's test compares the groups' curves over the whole of follow-up, and is not adjusted for "
    "anything.",
    ROBUST: "The robust score test sets Gray's scores against a variance that allows for this design. It "
    "compares the groups' curves over their whole length, and is not adjusted for anything.",
    DOUBLY_ROBUST: "The test is Wald's, on each group's mean risk at up to eight times. It allows for "
    "censoring as the curves do, but not for differences between the groups' patients.",
}
_P_NAMES = {GRAYS: "Gray's p", ROBUST: "robust p", DOUBLY_ROBUST: "robust p"}


def write_incidence(described: Described, folder: Path) -> list[str]:
    """Write everything, and return a sentence on each cause."""
    spec, cohort, result = described.spec, described.cohort, described.result
    words, groups, causes = Wording.of(cohort), _group_names(result), _cause_names(result)
    end = max(spec.horizon, default=_default_end(cohort.follow_up, result.start))
    ticks = round_times(result.start, end)
    since = f" from {words.at(result.start)}" if result.start else ""
    horizons = sorted(set(spec.horizon)) or ticks[1:] or [end]
    curves = result.pooled(horizons)
    tests = dict(zip(result.tests["cause"], map(_p, result.tests["p"]), strict=True))
    write_csv(curves, folder / "incidence.csv", synthetic=words.synthetic)
    named = result.tests if result.test == GRAYS else result.tests.assign(test=result.test)
    write_csv(named, folder / "tests.csv", synthetic=words.synthetic)

    title = titled(f"Cumulative incidence{since}" + (f" by {spec.by}" if spec.by else ""), words.synthetic)
    at_risk = result.at(ticks).pivot_table("at_risk", "group", "time", "first", sort=False).rename(groups)
    headings = {c: name + (f"\n{result.test}: p {tests[c]}" if tests else "") for c, name in causes.items()}
    shown = curves.assign(group=curves["group"].map(groups))
    save(incidence_plot(shown, at_risk, headings, end, title, words.time_axis), folder / "incidence")

    table = _journal_table(result, horizons, words, tests)
    whom = f" It is for those who are free of events at {words.at(result.start)}." if result.start else ""
    caption = f"{title}, in percent with 95% intervals.{whom}"
    write_csv(table, folder / "table.csv", synthetic=words.synthetic)
    write_latex(table, folder / "table.tex", caption)
    legend = f"{title}, with 95% bands for up to six groups, and the numbers at risk."
    lead = [
        *notices(cohort, described.notes),
        Image((folder / "incidence.png").read_bytes(), legend),
        TableBlock(table, caption),
    ]
    methods = Section("Methods", [_methods(result), versions_table()])
    sections = [*cohort_sections(cohort, described.notes), methods]
    write_page(folder / "report.html", f"Cumulative incidence in {cohort.name}", sections, lead)

    findings = []
    for cause, rows in result.at(horizons[-1]).groupby("cause", sort=False):
        risks = ", ".join(f"{groups[row.group]} {_risk(row.estimate)}" for row in rows.itertuples())
        test = f"; {_P_NAMES[result.test]} {tests[cause]}" if tests else ""
        findings.append(
            f"{causes[cause]}{since} {'to' if since else 'by'} {words.at(horizons[-1])}: {risks}{test}."
        )
    return findings


def _default_end(outcome: Outcome, start: float) -> float:
    """The figure ends before it rests on the last few patients alone."""
    ends = np.sort(outcome.time[distinct_rows(outcome)])
    ends = ends[ends >= start]
    last = ends[-1 - min(10, len(ends) // 10)]
    return roundest(start + 0.9 * (last - start), last)


def _methods(result: Incidence) -> str:
    test = [_TESTS[result.test]] if len(result.tests) else []
    curves = _CURVES.format("doubly robust" if result.doubly_robust else "Aalen-Johansen")
    alike = ", among patients with the same covariates" * result.doubly_robust
    censoring = f"Censoring must be unrelated to the outcome within each group{alike}."
    return " ".join([curves, *map(_DESIGNS.__getitem__, result.design), *test, censoring])


def _journal_table(result: Incidence, horizons: list[float], words: Wording, tests: dict) -> pd.DataFrame:
    groups, causes, lines = _group_names(result), _cause_names(result), []
    events = result.at(result.last_time)["events"].to_numpy().reshape(len(causes), -1)
    hidden = hidden_cells(np.vstack([events, result.sizes - events.sum(axis=0)]))[:-1]
    totals = np.where(hidden & (len(groups) > 1), HIDDEN, events.astype(object))  # the cohort's are shown
    for (cause, group), rows in result.at(horizons).groupby(["cause", "group"], sort=False):
        place = result.groups.index(group)
        line: dict[str, object] = {"Cause": "" if place else causes[cause], "Group": groups[group]}
        line |= {"Patients": result.sizes[place], "Events": totals[result.causes.index(cause), place]}
        for row in rows.itertuples():
            estimate, lower, upper = (f"{100 * value:.1f}" for value in (row.estimate, row.lower, row.upper))
            cell = f"{estimate} ({lower}–{upper})" if row.events else estimate
            line[capital(words.at(row.time))] = "–" if np.isnan(row.estimate) else cell
        if tests:
            line[capital(_P_NAMES[result.test])] = "" if place else tests[cause].removeprefix("= ")
        lines.append(line)
    return pd.DataFrame(lines)


def _group_names(result: Incidence) -> dict[str, str]:
    """A short name for each group. Two that would be the same are numbered."""
    names: dict[str, str] = {}
    for number, group in enumerate(result.groups, 1):
        name = shorten(group, 32, placeholder="…")
        names[group] = f"(group {number})" if name in ("…", *names.values()) else name
    return names


def _cause_names(result: Incidence) -> dict[str, str]:
    return {cause: f"Cause {cause}" if cause.isdigit() else capital(cause[:45]) for cause in result.causes}


def _risk(estimate: float) -> str:
    return "not followed so long" if np.isnan(estimate) else percent(estimate)


def _p(p: float) -> str:
    return "not defined" if np.isnan(p) else "< 0.001" if p < 0.001 else f"= {p:.{3 if p < 0.1 else 2}f}"
