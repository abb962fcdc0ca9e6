# From chunks to tables, and from tables to figures and the page.


rule gather:
    input:
        stamp(
            "gather",
            DESIGN.to_json(),
            sorted({chunks.CHUNK.fields(path)["key"] for path in CHUNKS}),
            source_hash("subforest.reports.study_tables"),
        ),
        chunks=CHUNKS,
    output:
        named_tables(catalogue.GATHERED),
        TABLES / "design.json",
    log:
        LOGS / "gather.log",
    conda:
        ENV
    resources:
        **request(TABLE_MEMORY, 10),
    params:
        design=DESIGN.to_json(),
        folder=subpath(output[0], parent=True),
    shell:
        "python -m subforest gather {params.design:q} {params.folder:q} {input.chunks:q}"
        " 2>&1 | tee {log:q} >&2"


rule illustrate:
    input:
        ancient(COMPILED),
        stamp(
            "illustrate",
            DESIGN.to_json(),
            fingerprint(DESIGN.population(DESIGN.example[0])),
            source_hash("subforest.papers.behning.illustration"),
        ),
        limits=chunks.limits_path(STORE, DESIGN, *DESIGN.example[:2]),
    output:
        named_tables(catalogue.ILLUSTRATION),
    log:
        LOGS / "illustrate.log",
    conda:
        ENV
    resources:
        **request(350 + DESIGN.n**2 // 100_000, 10),
    params:
        design=DESIGN.to_json(),
        folder=subpath(output[0], parent=True),
    shell:
        "python -m subforest illustrate {params.design:q} {input.limits:q} {params.folder:q}"
        " 2>&1 | tee {log:q} >&2"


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
            **request(200, 5),
        params:
            files=json.dumps(AUTHORS, default=str),
            folder=subpath(output[0], parent=True),
        shell:
            "python -m subforest compare {params.folder:q} {params.files:q} 2>&1 | tee {log:q} >&2"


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
        **request(150, 5),
    params:
        folder=subpath(output[0], parent=True),
        compared=COMPARED,
        captions=captions(catalogue.tables(DESIGN)),
    shell:
        "python -m subforest tabulate {params.folder:q} {params.compared} 2>&1 | tee {log:q} >&2"


# A job per section, since importing matplotlib takes longer than drawing a figure.
for section in dict.fromkeys(figure.section for figure in DRAWN):
    figures = [figure for figure in DRAWN if figure.section == section]

    rule:
        name:
            f"draw_{section}"
        input:
            stamp("draw", source_hash("subforest.reports.plots.study.drawing")),
            rules.illustrate.output if section == "design" else [],
            rules.compare.output if section == "comparison" else [],
            tables=rules.gather.output,
        output:
            [reported(PLOTS / f"{figure.name}.png", figure) for figure in figures],
            [PLOTS / f"{figure.name}.pdf" for figure in figures],
        log:
            LOGS / f"draw_{section}.log",
        conda:
            ENV
        resources:
            **request(200, 10),
        params:
            tables=lambda wildcards, input: Path(input.tables[0]).parent,
            folder=subpath(output[0], parent=True),
            names=[figure.name for figure in figures],
            captions=captions(figures),
        shell:
            "python -m subforest draw {params.tables:q} {params.folder:q} {params.names:q}"
            " 2>&1 | tee {log:q} >&2"


STUDY_TABLES = [
    *rules.gather.output,
    *rules.illustrate.output,
    *rules.paper_tables.output,
    *(rules.compare.output if AUTHORS else []),
]
STUDY_FIGURES = [PLOTS / f"{figure.name}.{kind}" for figure in DRAWN for kind in ("png", "pdf")]


rule study_page:
    input:
        stamp("study_page", source_hash("subforest.reports.study")),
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
        **request(200, 5),
    params:
        tables=subpath(output[0], parent=True),
        figures=lambda wildcards, input: Path(input.figures[0]).parent,
        compared=COMPARED,
    shell:
        "python -m subforest page {params.tables:q} {params.figures:q} {output:q} {params.compared}"
        " 2>&1 | tee {log:q} >&2"


# Snakemake makes a missing file only if a target needs it, so the chunks are targets too.
STUDY_TARGETS = [*CHUNKS, *STUDY_TABLES, *STUDY_FIGURES, *rules.study_page.output]


rule study:
    input:
        STUDY_TARGETS,


rule study_tables:
    input:
        CHUNKS,
        STUDY_TABLES,
