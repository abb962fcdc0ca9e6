# The study of Behning et al.: from the engine's chunks to tables, and from those to figures and the page.


rule gather:
    input:
        behning_fits,
        stamp("gather", DESIGN.to_json(), source_hash("subforest.reports.behning.tables")),
    output:
        named_tables(catalogue.GATHERED),
        TABLES / "design.json",
    log:
        LOGS / "gather.log",
    conda:
        ENV
    resources:
        **request(TABLE_MEMORY, 10, 2 + FITS / 20_000),
    params:
        chunks=STORE,
        design=DESIGN.to_json(),
        folder=subpath(output[0], parent=True),
    shell:
        "{STUDY_COMMAND} gather {params.design:q} {params.chunks:q} {params.folder:q} > {log:q} 2>&1"


rule illustrate:
    input:
        ancient(COMPILED),
        stamp(
            "illustrate",
            DESIGN.to_json(),
            setup_hashes(),
            source_hash("subforest.papers.behning.illustration"),
        ),
    output:
        named_tables(catalogue.ILLUSTRATION),
    log:
        LOGS / "illustrate.log",
    conda:
        ENV
    resources:
        **request(350 + DESIGN.n**2 // 100_000, 10 + len(DESIGN.q) * DESIGN.p // 500),
    params:
        design=DESIGN.to_json(),
        folder=subpath(output[0], parent=True),
    shell:
        "{STUDY_COMMAND} illustrate {params.design:q} {params.folder:q} > {log:q} 2>&1"


if AUTHORS:

    rule compare:
        input:
            stamp("compare", AUTHORS),
            rules.gather.output,
            list(AUTHORS.values()),
        output:
            named_tables(catalogue.COMPARISON),
        log:
            LOGS / "compare.log",
        conda:
            ENV
        resources:
            **request(225, 5),
        params:
            files=json.dumps(AUTHORS, default=str),
            folder=subpath(output[0], parent=True),
        shell:
            "{STUDY_COMMAND} compare {params.folder:q} {params.files:q} > {log:q} 2>&1"


rule paper_tables:
    input:
        stamp("paper_tables", COMPARED),
        rules.gather.output,
    output:
        TABLES / "index.csv",
        [reported(TABLES / f"{table.name}.csv", table) for table in catalogue.tables(DESIGN)],
        [TABLES / f"{table.name}.tex" for table in catalogue.tables(DESIGN)],
    log:
        LOGS / "paper_tables.log",
    conda:
        ENV
    resources:
        **request(150, 5, 1),
    params:
        folder=subpath(output[0], parent=True),
        compared=COMPARED,
        captions=captions(catalogue.tables(DESIGN)),
    shell:
        "{STUDY_COMMAND} tabulate {params.folder:q} {params.compared} > {log:q} 2>&1"


# A job per section, since importing matplotlib takes longer than drawing a figure.
for section in dict.fromkeys(figure.section for figure in DRAWN):
    figures = [figure for figure in DRAWN if figure.section == section]

    rule:
        name:
            f"draw_{section}"
        input:
            stamp("draw", source_hash("subforest.reports.behning.figures.drawing")),
            rules.illustrate.output if section == "design" else [],
            rules.compare.output if section == "comparison" else [],
            tables=rules.gather.output,
        output:
            figure_files(figures),
        log:
            LOGS / f"draw_{section}.log",
        conda:
            ENV
        resources:
            **request(200 + CONFIG.figure.dpi**2 / 1000, 10, drawing_seconds(figures)),
        params:
            tables=lambda wildcards, input: Path(input.tables[0]).parent,
            folder=subpath(output[0], parent=True),
            names=[figure.name for figure in figures],
            captions=captions(figures),
        shell:
            "{STUDY_COMMAND} draw {params.tables:q} {params.folder:q} {params.names:q} > {log:q} 2>&1"


STUDY_TABLES = [
    *rules.gather.output,
    *rules.illustrate.output,
    *rules.paper_tables.output,
    *(rules.compare.output if AUTHORS else []),
]
STUDY_FIGURES = [PLOTS / f"{figure.name}.{kind}" for figure in DRAWN for kind in CONFIG.figure.formats]


rule study_page:
    input:
        stamp("study_page", source_hash("subforest.reports.behning.page")),
        tables=STUDY_TABLES,
        figures=STUDY_FIGURES,
    output:
        report(
            TABLES / "report.html",
            category="Study",
            subcategory="Summary",
            labels={"Shows": "The whole study"},
        ),
    log:
        LOGS / "study_page.log",
    conda:
        ENV
    resources:
        **request(TABLE_MEMORY + 10 * len(DRAWN), 10),
    params:
        tables=subpath(output[0], parent=True),
        figures=lambda wildcards, input: Path(input.figures[0]).parent,
        compared=COMPARED,
    shell:
        "{STUDY_COMMAND} page {params.tables:q} {params.figures:q} {output:q} {params.compared}"
        " > {log:q} 2>&1"


# Snakemake makes a missing file only if a target needs it, so the flags of the fits are targets too.
STUDY_TARGETS = [behning_fits, *STUDY_TABLES, *STUDY_FIGURES, *rules.study_page.output]
REPORTS.append(Listed("Simulation studies", "The study of Behning et al. (2024)", TABLES / "report.html"))


rule study:
    input:
        STUDY_TARGETS,
    localrule: True


rule study_tables:
    input:
        behning_fits,
        STUDY_TABLES,
    localrule: True


# The snapshot is no rule's output and no rule's input, so it never makes a run skip work.
rule snapshot_study:
    input:
        STUDY_TARGETS,
        kept=[*STUDY_TABLES, *STUDY_FIGURES],
    output:
        snapshot_flag("study"),
    log:
        LOGS / "snapshot_study.log",
    localrule: True
    conda:
        ENV
    resources:
        **request(TABLE_MEMORY + 10 * len(DRAWN), 10),
    params:
        config=json.dumps(config, default=str),
        folders=lambda wildcards: [RESULTS, FIGURES, PROJECT],
    shell:
        "{STUDY_COMMAND} snapshot {params.config:q} {params.folders:q} {input.kept:q} > {log:q} 2>&1"
