"""A study's page, in the order of ADEMP (Morris, White and Crowther 2019), then its results."""

import math
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from subforest.core.phrases import counted, listing
from subforest.models.registry import METHODS
from subforest.reports.common.page import (
    Block,
    Bullets,
    Image,
    Notice,
    Section,
    TableBlock,
    Verbatim,
    versions_table,
    write_page,
)
from subforest.reports.study.figure import scenario_names
from subforest.simulation import measures, performance
from subforest.simulation.options import StudyEntry
from subforest.simulation.parts import load
from subforest.simulation.results import BY, Results, description
from subforest.simulation.study import Method, Part, spelled

_MOST_ROWS = 300  # of a table on the page
_IMPUTED = {
    "naive": "is censored at its own time",
    "once": "gets a censoring time once, before the trees grow",
    "root": "gets a censoring time in each tree",
    "node": "gets a censoring time in each node",
}


def write_study_page(path: Path, results: Results, images: list[Image]) -> None:
    study, entry = results.plan.study, results.entry
    lead: list[Block] = [Notice("All data of this study are synthetic.")] if results.is_synthetic else []
    lead += [Notice(f"The method {name} was left out. {why}") for name, why in results.plan.left_out.items()]
    if failures := int((results.fits["failure"] != "").sum()):
        lead.append(
            Notice(
                f"{failures:,} of {counted(len(results.fits), 'fit')} failed: see Failures and run "
                "times. So that failing on hard replicates flatters no method, the results on this page "
                "leave out for all methods each replicate in which one failed, unless it failed throughout "
                "that scenario. The files hold every value."
            )
        )
    times = (
        " and by ".join(map(spelled, study.times))
        if len(study.times) < 3
        else listing(map(spelled, study.times), 12)
    )
    risks = (
        f"Each test subject's absolute risk of the event of interest by time {times}: the chance of "
        "having it by then, given their covariates, when a competing event can come first."
    )
    sections = [
        Section("Aims", _aims(entry)),
        Section("Data-generating mechanisms", _data(results)),
        Section("Estimands", [*_paragraphs(entry.estimands or risks)]),
        Section("Methods", _methods(results)),
        Section("Performance measures", _measures(results)),
        Section("Results", _results(results.compared, images)),
        Section("Failures and run times", _runs(results)),
        Section("Files", _files(results)),
    ]
    write_page(path, entry.title or f"The study {study.name}", sections, lead)


def measure_words(results: Results, name: str) -> tuple[str, str]:
    """A measure's label and meaning."""
    parts = results.plan.study.measures
    if any(name in part.settings.get("names", ()) for part in parts):
        return measures.explained(name)
    files = [part for part in parts if part.is_file]
    own = [part for part in files if Path(part.source).stem == name]
    if own:
        return name, _first_paragraph(own[0])
    return name, f"From {' or '.join(Path(part.source).name for part in files)}: see below." if files else ""


def with_error(value: float, error: float) -> str:
    """A mean and its error, to the error's second digit: 0.7312 (0.0041)."""
    if math.isnan(value):
        return ""
    if not error > 1e-12:
        return f"{value:z.4g}"
    decimals = min(max(1 - math.floor(math.log10(error)), 0), 10)
    return f"{value:z.{decimals}f} ({error:.{decimals}f})"


def _results(results: Results, images: list[Image]) -> list[Block]:
    labels = {name: measure_words(results, name)[0] for name in results.shown}
    if not labels:
        return [*images] if results.precision else ["Every fit failed, so there are no results."]
    replicates = results.replicates[results.replicates["measure"].isin(labels)]
    paired = performance.differences(replicates, BY, results.reference)
    over = "averaged over scenarios and times (Monte Carlo error)"
    blocks: list[Block] = [overall_table(replicates, labels, f"Each measure, {over}.")]
    if len(paired):
        caption = f"Paired contrasts: each method less {results.reference} on the same replicates, {over}."
        blocks.append(overall_table(paired, labels, caption))
    if results.summary.loc[results.summary["measure"].isin(labels), "mean"].isna().any():
        blocks.append(
            "A cell is empty if the method has no value in some scenario, in the replicates compared."
        )
    details = []
    for name, label in labels.items():
        tables = [_by_scenario(results, results.summary, name, "mean", "Mean")]
        if len(paired):
            versus = f"Paired difference from {results.reference}"
            tables.append(_by_scenario(results, results.contrasts, name, "difference", versus))
        details.append(Section(label, tables, folded=True))
    return [*blocks, *images, Section("By scenario", details)]


def overall_table(replicates: pd.DataFrame, labels: dict[str, str], caption: str) -> TableBlock:
    """The longer of methods and measures goes down the page."""
    table = performance.overall(replicates, BY)
    table["text"] = list(map(with_error, table["mean"], table["mc_error"]))
    wide = table.pivot(index="method", columns="measure", values="text").rename(columns=labels)
    wide = wide.rename_axis("Method") if len(wide) >= wide.shape[1] else wide.T.rename_axis("Measure")
    wide.columns = list(wide.columns)
    return TableBlock(wide.reset_index(), caption)


def _by_scenario(results: Results, table: pd.DataFrame, measure: str, column: str, what: str) -> TableBlock:
    shown = max(_MOST_ROWS // len(results.plan.study.times) // len(results.shown), 20)
    table = table[(table["measure"] == measure) & (table["scenario"] < shown)]
    table = table.assign(text=list(map(with_error, table[column], table["mc_error"])))
    wide = table.pivot(index=["scenario", "time"], columns="method", values="text")
    wide.columns = list(wide.columns)
    wide = wide.reset_index().rename(columns={"scenario": "Scenario", "time": "Time"})
    wide["Scenario"] = wide["Scenario"].map(scenario_names(results.scenarios))
    wide["Time"] = wide["Time"].map(spelled)
    more = (
        f" These are the first {shown} scenarios; the files hold all."
        if len(results.scenarios) > shown
        else ""
    )
    return TableBlock(wide, f"{what} (Monte Carlo error).{more}")


def _aims(entry: StudyEntry) -> list[Block]:
    aims = _paragraphs(entry.aim or "No aim is stated. The study's key 'aim' sets this text.")
    if not entry.protocol:
        return [*aims]
    protocol = Verbatim(Path(entry.protocol).read_text(encoding="utf-8", errors="replace"))
    return [*aims, Section("The protocol", [protocol], folded=True, hint=Path(entry.protocol).name)]


def _data(results: Results) -> list[Block]:
    study = results.plan.study
    levels = [
        (name, ", ".join(spelled(value) for value in _levels(column)))
        for name, column in results.scenarios.items()
    ]
    name = Path(study.generator.source).name if study.generator.is_file else results.entry.generator
    test = ", ".join(f"{key} = {spelled(value)}" for key, value in study.test.items())
    return [
        f"The generator is {name}. The study has {counted(len(study.scenarios), 'scenario')}, each with "
        f"{counted(study.replicates, 'replicate')} under seed {study.seed}. A replicate is a training set "
        f"and a test set{f', the latter with {test}' if test else ''}. All methods see the same replicates.",
        *_paragraphs(description(study.generator))[: None if study.generator.is_file else 1],
        *([TableBlock(pd.DataFrame(levels, columns=["Factor", "Values"]), "The factors.")] if levels else []),
        *_built_in_factors(study.generator),
    ]


def _levels(column: pd.Series) -> list[Any]:
    levels = column.drop_duplicates().tolist()
    return sorted(levels) if column.dtype.kind in "if" else levels


def _built_in_factors(generator: Part) -> list[Block]:
    spec = None if generator.is_file else getattr(load(generator), "Factors", None)
    rows = [
        (name, "" if field.default is None else spelled(field.default), field.description)
        for name, field in (spec.model_fields.items() if spec else ())
        if field.description
    ]
    caption = "All of the generator's factors. Those not set above have their defaults."
    table = pd.DataFrame(rows, columns=["Factor", "Default", "Meaning"])
    return [TableBlock(table, caption, folded=True)] if rows else []


def _methods(results: Results) -> list[Block]:
    def settings(method: Method) -> str:
        given = {
            name: value
            for name, value in method.part.settings.items()
            if method.part.is_file or name != "model"
        }
        given |= {name: getattr(method, name) for name in ("replicates", "timeout") if getattr(method, name)}
        return ", ".join(f"{name} = {spelled(value)}" for name, value in given.items()) or "its defaults"

    rows = [(method.label, _about(method.part), settings(method)) for method in results.plan.study.methods]
    return [TableBlock(pd.DataFrame(rows, columns=["Method", "What it is", "Settings"]), "The methods.")]


def _about(part: Part) -> str:
    if part.is_file:
        return f"{_first_paragraph(part)} From {Path(part.source).name}.".lstrip()
    model = part.settings.get("model")
    if model in _IMPUTED:
        return f"The forest of Behning et al. (2024). A competing event {_IMPUTED[model]}."
    if model in METHODS:
        method = METHODS[model]
        given = ", ".join(f"{name} = {value}" for name, value in method.for_cohorts.items())
        return method.description + (f" As in the command fit, it has {given}." if given else "")
    return _first_paragraph(part)


def _measures(results: Results) -> list[Block]:
    stated = results.entry.precision
    words = {
        name: measure_words(results, name) for name in results.precision if name in {*results.shown, *stated}
    }
    tables = results.summary, results.contrasts
    return [
        "Each is taken on the test set, at each time. The Monte Carlo error of a mean is the SD over "
        "replicates, divided by the root of their number. That of a contrast uses the paired differences.",
        precision_table(words, results.precision, stated, tables, results.plan.study.replicates),
        *(
            Section(Path(part.source).name, [*_paragraphs(description(part))])
            for part in results.plan.study.measures
            if part.is_file and Path(part.source).stem not in results.precision  # it gives several
        ),
    ]


def precision_table(
    words: dict[str, tuple[str, str]],
    precision: dict[str, float],
    stated: Collection[str],
    tables: tuple[pd.DataFrame, pd.DataFrame],
    replicates: int,
) -> TableBlock:
    """Each measure's label and meaning, and the replicates that the `tables` of means and contrasts need."""

    def most(table: pd.DataFrame, name: str) -> Any:
        needed = table.loc[table["measure"] == name, "replicates_needed"].max()
        return "" if pd.isna(needed) else f"{needed:,.0f}"

    def wanted(name: str) -> str:
        return "" if math.isnan(precision[name]) else f"{precision[name]:g}{'' if name in stated else '*'}"

    rows = [(*said, wanted(name), *(most(table, name) for table in tables)) for name, said in words.items()]
    columns = ["Measure", "Meaning", "Error wanted", "Replicates for a mean", "For a contrast"]
    caption = (
        "The replicates needed are (SD / error wanted)², in the scenario, method and time that need most. "
        f"This run has {replicates:,}."
    )
    if words.keys() - set(stated):
        caption += " * None was stated, so this is about a twentieth of the measure's overall SD."
    return TableBlock(pd.DataFrame(rows, columns=columns), caption)


def fit_blocks(fits: pd.DataFrame) -> list[Block]:
    """Each method's run times, and its commonest failures and warnings."""
    fits = fits.assign(failed=fits["failure"] != "", warned=fits["warning"] != "")
    table = fits.groupby("method", observed=True).agg(
        Fits=("failed", "size"),
        Failed=("failed", "sum"),
        Warned=("warned", "sum"),
        **{"Median seconds": ("seconds", "median"), "Total seconds": ("seconds", "sum")},
    )
    caption = "A time is that of one fit and its predictions, on one core. The first may include compiling."
    blocks: list[Block] = [TableBlock(table.rename_axis("Method").reset_index(), caption, digits=None)]
    for kind in ("failure", "warning"):
        said = (
            fits[fits[kind] != ""]
            .groupby(["method", kind], observed=True)
            .size()
            .sort_values(ascending=False)
        )
        commonest = said.groupby("method", observed=True).head(3).reset_index()
        commonest.columns = ["Method", "Message", "Fits"]
        if len(commonest):
            blocks.append(
                TableBlock(commonest, f"Each method's commonest {kind}s.", folded=kind == "warning")
            )
    return blocks


def _runs(results: Results) -> list[Block]:
    fits, blocks = results.fits, fit_blocks(results.fits)
    worked = (
        fits[fits["failure"] == ""].groupby(["scenario", "method"], observed=True).size().rename("worked")
    )
    summary = results.summary.join(worked, on=["scenario", "method"])
    lost = (
        (summary["worked"] - summary["replicates"] + summary["undefined"])
        .groupby(summary["measure"], observed=True)
        .sum()
    )
    if len(lost := lost[lost > 0]):
        counts = "; ".join(f"{name}, {count:,.0f}" for name, count in lost.items())
        blocks.append(
            f"In fits that worked, some values were undefined, and are left out: {counts}. That happens "
            "if follow-up in the test set ends before a time, for example, or to a slope of equal risks."
        )
    return blocks


def _files(results: Results) -> list[Block]:
    by = ", ".join(f'"{name}"' for name in (*results.scenarios.columns, "measure", "time"))
    return [
        Bullets(
            [
                "replicates.csv: every value, by scenario, method, replicate, measure and time.",
                "summary.csv and contrasts.csv: means and paired differences, with their errors.",
                "fits.csv: each fit's seconds, and any failure or warning.",
            ]
        ),
        "To load the replicates into rsimsum, in R:",
        Verbatim(
            'rsimsum::simsum(read.csv("replicates.csv"), estvarname = "value", true = 0,\n'
            f'                methodvar = "method", by = c({by}))'
        ),
        "The order of this page follows Morris, White and Crowther (Statistics in Medicine 2019; 38: 2074).",
        versions_table(),
    ]


def _paragraphs(text: str) -> list[str]:
    return [paragraph for paragraph in text.split("\n\n") if paragraph.strip()]


def _first_paragraph(part: Part) -> str:
    return " ".join(description(part).partition("\n\n")[0].split())
