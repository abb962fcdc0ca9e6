"""A study's page, in the order of ADEMP (Morris, White and Crowther 2019), then its results."""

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
)
from subforest.reports.study.blocks import (
    by_method,
    fit_blocks,
    measure_blocks,
    methods_table,
    overall_tables,
    write_ademp_page,
)
from subforest.reports.study.figure import scenario_names
from subforest.simulation import measures
from subforest.simulation.design.models import PAPER_FORESTS
from subforest.simulation.design.study import Method, Part, Study, spelled
from subforest.simulation.options import StudyEntry
from subforest.simulation.results import Results, description
from subforest.simulation.run.runner import Runner, load

_MOST_ROWS = 300  # of a table on the page


def write_study_page(path: Path, results: Results, images: list[Image]) -> None:
    study, entry = results.plan.study, results.entry
    lead: list[Block] = [Notice("All data of this study are synthetic.")] if is_synthetic(study) else []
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
    contents: list[list[Block]] = [
        _aims(entry),
        _data(results),
        _paragraphs(entry.estimands or risks),
        [methods_table(list(map(_method, study.methods)))],
        _measures(results),
        _results(results.compared, images),
        _runs(results),
        _files(results),
    ]
    write_ademp_page(path, entry.title or f"The study {study.name}", lead, contents)


def is_synthetic(study: Study) -> bool:
    """A generator that splits its data, and does not simulate them, is taken to hold real patients."""
    return "split" not in Runner(study).generator


def measure_words(results: Results, name: str) -> tuple[str, str]:
    """A measure's label and meaning."""
    parts = results.plan.study.measures
    if any(name in part.settings.get("names", ()) for part in parts):
        return measures.explained(name)
    files = [part for part in parts if part.is_file]
    own = [part for part in files if Path(part.source).stem == name]
    if own:
        return name, _first_paragraph(own[0])
    if not files:
        return name, "The methods estimate it, from the training set."
    return name, f"From {' or '.join(Path(part.source).name for part in files)}: see below."


def _results(results: Results, images: list[Image]) -> list[Block]:
    labels = {name: measure_words(results, name)[0] for name in results.shown}
    if not labels:
        return [*images] if results.precision else ["Every fit failed, so there are no results."]
    blocks = overall_tables(results.values, labels, results.reference, "scenarios and times")
    if results.summary.loc[results.summary["measure"].isin(labels), "mean"].isna().any():
        blocks.append(
            "A cell is empty if the method has no value in some scenario, in the replicates compared."
        )
    details = []
    for name, label in labels.items():
        tables = [_by_scenario(results, results.summary, name, "mean", "Mean")]
        if len(results.contrasts):
            versus = f"Paired difference from {results.reference}"
            tables.append(_by_scenario(results, results.contrasts, name, "difference", versus))
        details.append(Section(label, tables, folded=True))
    return [*blocks, *images, Section("By scenario", details)]


def _by_scenario(results: Results, table: pd.DataFrame, measure: str, column: str, what: str) -> TableBlock:
    shown = max(_MOST_ROWS // len(results.plan.study.times) // len(results.shown), 20)
    table = table[(table["measure"] == measure) & (table["scenario"] < shown)]
    table = table.assign(scenario=table["scenario"].map(scenario_names(results.scenarios)))
    more = (
        f" These are the first {shown} scenarios; the files hold all."
        if len(results.scenarios) > shown
        else ""
    )
    return TableBlock(by_method(table, ["scenario", "time"], column), f"{what} (Monte Carlo error).{more}")


def _aims(entry: StudyEntry) -> list[Block]:
    aims = _paragraphs(entry.aim or "No aim is stated. The study's key 'aim' sets this text.")
    if not entry.protocol:
        return aims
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
        f"and a test set{f', the latter with {test}' if test else ''}.",
        *_paragraphs(description(study.generator))[: None if study.generator.is_file else 1],
        *([TableBlock(pd.DataFrame(levels, columns=["Factor", "Values"]), "The factors.")] if levels else []),
        *_built_in_factors(study.generator),
    ]


def _levels(column: pd.Series) -> list[Any]:
    levels = column.drop_duplicates().tolist()
    return sorted(levels) if column.dtype.kind in "if" else levels


def _built_in_factors(generator: Part) -> list[Block]:
    spec = None if generator.is_file else getattr(load(generator)[0], "Factors", None)
    rows = [
        (name, "" if field.default is None else spelled(field.default), field.description)
        for name, field in (spec.model_fields.items() if spec else ())
        if field.description
    ]
    caption = "All of the generator's factors. Those not set above have their defaults."
    table = pd.DataFrame(rows, columns=["Factor", "Default", "Meaning"])
    return [TableBlock(table, caption, folded=True)] if rows else []


def _method(method: Method) -> tuple[str, str, dict[str, Any]]:
    limits = {name: getattr(method, name) for name in ("replicates", "timeout") if getattr(method, name)}
    return method.label, _about(method.part), method.part.settings | limits


def _about(part: Part) -> str:
    if part.is_file:
        return f"{_first_paragraph(part)} From {Path(part.source).name}.".lstrip()
    if part.model in PAPER_FORESTS:
        return f"The forest of Behning et al. (2024). {PAPER_FORESTS[part.model]}"
    if part.model:
        method = METHODS[part.model]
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
        *measure_blocks(words, results.precision, stated, tables, results.plan.study.replicates),
        *(
            Section(Path(part.source).name, _paragraphs(description(part)))
            for part in results.plan.study.measures
            if part.is_file and Path(part.source).stem not in results.precision  # it gives several
        ),
    ]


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


def _paragraphs(text: str) -> list[Block]:
    return [paragraph for paragraph in text.split("\n\n") if paragraph.strip()]


def _first_paragraph(part: Part) -> str:
    return " ".join(description(part).partition("\n\n")[0].split())
