# The study of Behning et al.: from the engine's chunks to tables, and from those to figures and the page.


use rule job as gather with:
    input:
        behning_fits,
        job=job_file("gather", f"{WRITERS}:write_gathered", design=DESIGN, chunks=STORE, folder=TABLES),
    output:
        named_tables(catalogue.GATHERED),
        TABLES / "design.json",
    log:
        LOGS / "gather.log",
    resources:
        **request(TABLE_MEMORY, 10, 2 + FITS / 20_000),


use rule job as illustrate with:
    input:
        ancient(COMPILED),
        job=job_file(
            "illustrate", f"{WRITERS}:write_illustration", SETUP_HASHES, design=DESIGN, folder=TABLES
        ),
    output:
        named_tables(catalogue.ILLUSTRATION),
    log:
        LOGS / "illustrate.log",
    resources:
        **request(350 + DESIGN.n**2 // 100_000, 10 + len(DESIGN.q) * DESIGN.p // 500),


if AUTHORS:

    use rule job as compare with:
        input:
            rules.gather.output,
            list(AUTHORS.values()),
            job=job_file("compare", f"{WRITERS}:write_comparison", folder=TABLES, files=AUTHORS),
        output:
            named_tables(catalogue.COMPARISON),
        log:
            LOGS / "compare.log",
        resources:
            **request(225, 5),


use rule job as paper_tables with:
    input:
        rules.gather.output,
        job=job_file("paper_tables", f"{WRITERS}:write_paper_tables", folder=TABLES, compared=bool(AUTHORS)),
    output:
        TABLES / "index.csv",
        [reported(TABLES / f"{table.name}.csv", table) for table in catalogue.tables(DESIGN)],
        [TABLES / f"{table.name}.tex" for table in catalogue.tables(DESIGN)],
    log:
        LOGS / "paper_tables.log",
    resources:
        **request(150, 5, 1),
    params:
        captions=captions(catalogue.tables(DESIGN)),


# A job per section, since importing matplotlib takes longer than drawing a figure.
for section in dict.fromkeys(figure.section for figure in DRAWN):
    figures = [figure for figure in DRAWN if figure.section == section]
    drawing = {"folder": TABLES, "out": PLOTS, "names": [figure.name for figure in figures]}

    rule:
        name:
            f"draw_{section}"
        input:
            rules.illustrate.output if section == "design" else [],
            rules.compare.output if section == "comparison" else [],
            tables=rules.gather.output,
            job=job_file(f"draw_{section}", "reports.behning.figures.drawing:draw_figures", **drawing),
        output:
            figure_files(figures),
        log:
            LOGS / f"draw_{section}.log",
        conda:
            ENV
        resources:
            **request(200 + CONFIG.figure.dpi**2 / 1000, 10, drawing_seconds(figures)),
        params:
            captions=captions(figures),
        shell:
            RUN


STUDY_TABLES = [
    *rules.gather.output,
    *rules.illustrate.output,
    *rules.paper_tables.output,
    *(rules.compare.output if AUTHORS else []),
]
STUDY_FIGURES = [PLOTS / f"{figure.name}.{kind}" for figure in DRAWN for kind in CONFIG.figure.formats]


use rule job as study_page with:
    input:
        tables=STUDY_TABLES,
        figures=STUDY_FIGURES,
        job=job_file(
            "behning_page",
            "reports.behning.page:write_study_page",
            page_hashes("subforest.reports.behning.page"),
            folder=TABLES,
            figures=PLOTS,
            out=TABLES / "report.html",
            compared=bool(AUTHORS),
        ),
    output:
        report(
            TABLES / "report.html",
            category="Study",
            subcategory="Summary",
            labels={"Shows": "The whole study"},
        ),
    log:
        LOGS / "study_page.log",
    resources:
        **request(TABLE_MEMORY + 10 * len(DRAWN), 10),


# Snakemake makes a missing file only if a target needs it, so the flags of the fits are targets too.
STUDY_TARGETS = [behning_fits, *STUDY_TABLES, *STUDY_FIGURES, *rules.study_page.output]
REPORTS.append(Listed("Simulation studies", "The study of Behning et al. (2024)", TABLES / "report.html"))


rule study:
    input:
        STUDY_TARGETS,


rule study_tables:
    input:
        behning_fits,
        STUDY_TABLES,


# The snapshot is no rule's output and no rule's input, so it never makes a run skip work.
use rule job as snapshot_study with:
    input:
        STUDY_TARGETS,
        job=job_file(
            "snapshot_study",
            "reports.behning.snapshot:write_behning_snapshot",
            config=config,
            results=RESULTS,
            figures=FIGURES,
            home=PROJECT,
            sources=[*STUDY_TABLES, *STUDY_FIGURES],
        ),
    output:
        snapshot_flag("study"),
    log:
        LOGS / "snapshot_study.log",
    localrule: True
    resources:
        **request(TABLE_MEMORY + 10 * len(DRAWN), 10),
