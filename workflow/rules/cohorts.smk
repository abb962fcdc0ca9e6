# The paper's application: Figure 4 and Tables S5-S12 for each cohort in the config.


rule example_cohort:
    input:
        stamp("examples", source_hash("subforest.examples.flchain", "subforest.examples.kidney")),
    output:
        RESULTS / "examples" / "{example,flchain|kidney}_{seed,[0-9]+}.csv",
    log:
        LOGS / "example_{example}_{seed}.log",
    conda:
        ENV
    resources:
        **request(250, 5, 1),
    shell:
        "python -m subforest example {wildcards.example} --seed {wildcards.seed} --out {output:q} --quiet"
        " > {log:q} 2>&1"


rule compare_on_cohort:
    input:
        ancient(COMPILED),
        inputs_of("apply"),
    output:
        [RESULTS / "cohorts" / "{name}" / f"{table}.csv" for table in COHORT_TABLES],
        RESULTS / "cohorts" / "{name}" / "cohort.json",
    log:
        LOGS / "apply_{name}.log",
    conda:
        ENV
    threads: 1 if CONFIG.application.trees <= 100 else 4
    resources:
        **request_for("apply", application_needs),
    params:
        task=task_and_spec("apply"),
    shell:
        "python -m subforest run {params.task:q} --threads {threads} > {log:q} 2>&1"


rule cohort_page:
    input:
        stamp("cohort_page", source_hash("subforest.reports.behning.application")),
        tidy=rules.compare_on_cohort.output,
    output:
        page=report(
            RESULTS / "cohorts" / "{name}" / "report.html",
            category="Cohorts",
            subcategory="{name}",
            labels={"Shows": "Figure 4 and Tables S5-S12"},
        ),
        table=RESULTS / "cohorts" / "{name}" / "tables" / "table_S5_status_by_interval.csv",
        png=report(
            FIGURES / "cohorts" / "{name}" / "figure_4_incidence_and_importance.png",
            category="Cohorts",
            subcategory="{name}",
            labels={"Shows": "Figure 4: cumulative incidence and importance by method"},
        ),
        pdf=FIGURES / "cohorts" / "{name}" / "figure_4_incidence_and_importance.pdf",
    log:
        LOGS / "cohort_page_{name}.log",
    conda:
        ENV
    resources:
        **request(250, 5, 2),
    params:
        tidy=subpath(output.page, parent=True),
        figures=subpath(output.png, parent=True),
    shell:
        "python -m subforest application-page {params.tidy:q} {params.figures:q} > {log:q} 2>&1"


rule cohorts:
    input:
        expand(rules.cohort_page.output, name=APPLIED),
    localrule: True


REPORTS += listed("apply", APPLIED, "The application of Behning et al.", "cohorts/{}/report.html")
