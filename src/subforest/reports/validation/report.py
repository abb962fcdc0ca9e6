"""The files of `subforest validate`: tidy tables, figures, and one report that holds them all."""

import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from subforest.core.progress import Progress, advance
from subforest.reports.common.cohort import cohort_sections, design_sentences, notices
from subforest.reports.common.page import (
    Block,
    Bullets,
    Image,
    Section,
    TableBlock,
    settings_table,
    versions_table,
    write_page,
)
from subforest.reports.common.tables import write_csv, write_latex
from subforest.reports.common.wording import Wording, capital, in_words
from subforest.reports.plots.observed import incidence_curves, outcome_bars
from subforest.reports.plots.panels import titled
from subforest.reports.plots.performance import decision_plot
from subforest.reports.validation.design import design_paragraph
from subforest.reports.validation.development import (
    DEVELOPMENT_CAPTION,
    cohorts_table,
    detail_tables,
    training_sentence,
)
from subforest.reports.validation.findings import findings
from subforest.reports.validation.overview import overview, overview_rows
from subforest.reports.validation.performance import (
    glossary,
    performance_blocks,
    performance_table,
    saved_image,
)
from subforest.tasks.validate import Validated
from subforest.validation.for_sharing import SharedValidation
from subforest.validation.inputs import EVERYONE
from subforest.validation.tables import select

ALWAYS_WRITTEN = ["report.html", "measures.csv", "tables/counts.csv", "tables/risk_groups.csv"]
_APPROACHES = (
    "Each measure is given twice. “Ignoring” treats a competing event as if the patient had left the study, "
    "as Kaplan-Meier and Cox do; it describes a world in which that event cannot happen. “Accounting” "
    "describes the risk that patients really face, and is the one to go by."
)
_ASSUMPTIONS = (
    "The methods follow Ramspek et al., Int J Epidemiol 2021 (dyab256). Intervals take the models as given."
)
_SIGNS = {">=": " ge ", "<=": " le ", "!=": " not ", ">": " gt ", "<": " lt ", "≥": " ge ", "≤": " le "}


def write_validation(validated: Validated, folder: Path, figures: Path) -> list[str]:
    """Write everything, and return the main findings as sentences."""
    report = _Report(validated, folder, figures)
    cohort, result = validated.cohort, report.result
    report.write(result.measures, "measures.csv")
    if len(result.models) > 1:
        report.write(result.differences, "tables/differences.csv")
    for name in ("counts", "risk_groups", "censoring"):
        report.write(getattr(result, name), f"tables/{name}.csv")
    for name in ("incidence", "smooth_calibration", "calibration_curves", "decision_curves"):
        report.write(getattr(result, name), f"curves/{name}.csv")
    dropped = sum(map(len, cohort.left_out.values()))
    who = f"{cohort.n_patients:,} {'synthetic ' if cohort.synthetic else ''}patients"
    opening = f"{who}; {dropped:,} rows left out, as the report lists." if dropped else f"{who}."
    sentences = findings(result, EVERYONE, report.words)
    lead = [
        *notices(cohort, validated.notes),
        report.summary(" ".join([opening, *design_sentences(cohort)]), sentences),
    ]
    results = []
    with Progress("Drawing", len(result.subgroups), not validated.spec.quiet) as progress:
        for subgroup in result.subgroups:
            results.append(report.subgroup(subgroup))
            progress.step()
    sections = [
        report.models(),
        Section("Participants", [*cohort_sections(cohort, validated.notes), *report.development()]),
        *results,
        Section("Methods and settings", report.methods()),
    ]
    folded = [replace(section, folded=True) for section in sections]
    write_page(folder / "report.html", f"Validation in {cohort.name}", folded, lead)
    return [opening, *sentences]


class _Report:
    """Each method writes the tables and figures of one part of the page, and returns that part."""

    def __init__(self, validated: Validated, folder: Path, figures: Path) -> None:
        self.validated, self.folder, self.figures = validated, folder, figures
        self.result = SharedValidation(validated.result)
        self.words = Wording.of(validated.cohort, validated.result.window)

    @cached_property
    def slugs(self) -> dict[str, str]:
        """A file name's part for each model and subgroup: plain letters and digits, and unique."""
        slugs: dict[str, str] = {}
        for name in dict.fromkeys([*self.result.subgroups, *self.result.models]):
            spelled = re.sub("|".join(_SIGNS), lambda sign: _SIGNS[sign[0]], name.lower())
            slug = "-".join(re.findall("[a-z0-9]+", spelled))[:50]
            while not slug or slug in slugs.values():
                slug = f"{slug}-{len(slugs)}".lstrip("-")
            slugs[name] = slug
        return slugs

    def write(self, table: pd.DataFrame, name: str) -> None:
        write_csv(table, self.folder / name, synthetic=self.words.synthetic)

    def summary(self, opening: str, sentences: list[str]) -> Section:
        result, title = self.result, f"Predicted risks of {self.words.event}"
        blocks = overview(result, result.models, self.figures / "overview", title, self.words)
        self.write(overview_rows(result, self.words), "tables/overview.csv")
        if result.imputations > 1:
            opening += f" The results are pooled over {result.imputations} imputed data sets."
        if result.recalibrations:
            opening += (
                " A recalibrated model was fitted to these same patients, which flatters its calibration."
            )
        return Section("In brief", [opening, *blocks, Bullets(sentences)])

    def development(self) -> list[Block]:
        """Each development cohort beside this one. Models that share theirs share a table."""
        tables: dict[str, tuple[pd.DataFrame, list[str]]] = {}
        for source in self.validated.sources:
            table = cohorts_table(source.model, source.cause, self.validated.cohort, self.words)
            if table is not None:
                tables.setdefault(table.to_csv(), (table, []))[1].append(source.name)
        if not tables:
            return []
        named = {in_words(names): table for table, names in tables.values()}
        self.write(pd.concat(named, names=["Model"]).reset_index(level=0), "tables/development.csv")
        blocks = [TableBlock(table, f"For {name}.") for name, table in named.items()]
        return [Section("Beside the development cohort", [DEVELOPMENT_CAPTION, *blocks])]

    def models(self) -> Section:
        blocks: list[Block] = []
        by_name: dict[str, dict[str, pd.DataFrame]] = {}
        for source in self.validated.sources:
            details = source.model.details() if source.model else {}
            trained = [training_sentence(source.model, source.cause, self.words)] if source.model else []
            text = " ".join([source.origin, *trained])
            blocks.append(Section(source.name, [text, *detail_tables(details, self.words, fold=True)]))
            for name, (table, _) in details.items():
                by_name.setdefault(name, {})[source.name] = table
        for name, tables in by_name.items():
            self.write(pd.concat(tables, names=["model"]).reset_index(level=0), f"tables/{name}.csv")
        if self.result.recalibrations:
            rows = [(m, h, *fit) for m, fits in self.result.recalibrations.items() for h, fit in fits.items()]
            table = pd.DataFrame(rows, columns=["model", "horizon", "intercept", "slope"])
            self.write(table, "tables/recalibration.csv")
            shown = table.assign(horizon=table["horizon"].map(self.words.at)).rename(columns=capital)
            blocks += [
                "A recalibrated model is fitted to the real risk in all patients of this cohort, and is then "
                "measured in the same patients. Its calibration here is therefore flattering, and needs "
                "confirming in others. The order of the patients' risks does not change.",
                TableBlock(
                    shown, "New risk = 1 − exp(−exp(intercept + slope × ln(−ln(1 − risk)))).", digits=4
                ),
            ]
        return Section("What was validated", blocks)

    def subgroup(self, subgroup: str) -> Section:
        blocks: list[Block] = [
            _APPROACHES if subgroup == EVERYONE else Bullets(findings(self.result, subgroup, self.words)),
            Section("Observed outcomes", self._outcomes(subgroup)),
        ]
        if len(select(self.result.risk_groups, subgroup=subgroup)):
            blocks += self._performance(subgroup)
            curves, title = select(self.result.decision_curves, subgroup=subgroup), "Decision curves"
            caption = (
                "Net benefit of acting on the patients whose predicted risk is above a threshold. A model "
                "helps where its solid curve is above both treating everyone and treating nobody (0)."
            )
            if len(curves):
                figure = decision_plot(curves, f"{title}, {self.words.patients(subgroup)}", self.words)
                blocks.append(Section(title, [self._image(figure, "decision", subgroup, caption)]))
            if len(self.result.models) > 1:
                blocks.append(Section("Differences between models", self._differences(subgroup)))
        folded = [replace(block, folded=True) if isinstance(block, Section) else block for block in blocks]
        return Section(f"Results in {self.words.patients(subgroup)}", folded)

    def methods(self) -> list[Block]:
        spec, result = self.validated.spec, self.result
        settings = {
            "Horizons": ", ".join(map(self.words.at, result.horizons)),
            "Bandwidth of the nearest neighbours (ICI, E50, E90, Emax)": spec.bandwidth or "plug-in",
            "Bootstrap replicates (ICI, E50, E90, Emax)": result.replicates,
            "Seed": spec.seed,
            "Administrative end of follow-up": spec.admin_time or "not given",
        }
        if result.imputations > 1:
            settings["Imputed data sets"] = f"{result.imputations}, pooled by Rubin's rules; curves averaged"
        table = settings_table(settings, "Settings.")
        design = design_paragraph(result, self.validated.cohort.follow_up, spec.censoring)
        return [_ASSUMPTIONS, design, glossary(result.measures, folded=False), table, versions_table()]

    def _outcomes(self, subgroup: str) -> list[Block]:
        words, who = self.words, self.words.patients(subgroup)
        counts = select(self.result.counts, subgroup=subgroup).drop(columns="subgroup")
        causes = capital(words.event), capital(words.competing)
        names = ["By", "Patients", *causes, "Censored before", "Neither"]
        table = counts.assign(horizon=counts["horizon"].map(words.at)).set_axis(names, axis=1)
        blocks: list[Block] = [TableBlock(table, f"Numbers of patients by outcome, {who}.")]
        curves = select(self.result.incidence, subgroup=subgroup)
        if curves["time"].isin(self.result.horizons).any():
            bars = outcome_bars(curves, self.result.horizons, f"Observed outcomes, {who}", words)
            lines = incidence_curves(curves, f"Observed risks over time, {who}", words)
            adding_up = (
                "Kaplan-Meier estimates each risk as if the other event could not happen, so where both do, "
                "its shares add up to more than 100%. Aalen-Johansen's always add up to 100%."
            )
            gap = "The gap between the curves is the error made by ignoring the other event."
            blocks += [self._image(bars, "outcomes", subgroup, adding_up)]
            blocks += [self._image(lines, "incidence", subgroup, gap)]
        return blocks

    def _performance(self, subgroup: str) -> list[Block]:
        sections: list[Block] = []
        tables, result, words = {}, self.result, self.words
        for model in result.models:
            tables[model] = performance_table(select(result.measures, model=model, subgroup=subgroup), words)
            stem = self.figures / f"calibration_{self.slugs[model]}_{self.slugs[subgroup]}"
            who = f"{model}, {words.patients(subgroup)}"
            sections.append(Section(model, performance_blocks(result, model, subgroup, stem, who, words)))
            advance(1 / (len(self.result.models) + 2))  # the other figures take as long as two of these
        table = pd.concat(tables, names=["Model"]).reset_index(level=0)
        name = f"tables/performance_{self.slugs[subgroup]}"
        caption = f"Performance in {titled(words.patients(subgroup), words.synthetic)}, with 95% intervals."
        self.write(table, f"{name}.csv")
        write_latex(table, self.folder / f"{name}.tex", caption)
        return sections

    def _differences(self, subgroup: str) -> list[Block]:
        blocks: list[Block] = [
            "Differences on the same patients, with 95% intervals. One that holds 0 may be chance. Higher is "
            "better for the C-index, AUC, IPA, D and net benefit; lower for the Brier score and the errors."
        ]
        pairs = select(self.result.differences, subgroup=subgroup).groupby(["model", "versus"], sort=False)
        for (model, versus), rows in pairs:
            table = performance_table(rows, self.words)
            blocks.append(TableBlock(table, f"{model} minus {versus}.", folded=len(pairs) > 1))
        return blocks

    def _image(self, figure: Figure, kind: str, subgroup: str, caption: str) -> Image:
        return saved_image(figure, self.figures / f"{kind}_{self.slugs[subgroup]}", caption)
