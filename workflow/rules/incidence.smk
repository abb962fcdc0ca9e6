# Cumulative incidence by group, as `subforest incidence` gives it: one job for each entry of `incidences`.


rule describe_cohort:
    input:
        inputs_of("incidence"),
    output:
        page=report(
            RESULTS / "incidence" / "{name}" / "report.html",
            category="Cohorts",
            subcategory="{name}",
            labels={"Shows": "Cumulative incidence by group"},
        ),
        curves=RESULTS / "incidence" / "{name}" / "incidence.csv",
        tests=RESULTS / "incidence" / "{name}" / "tests.csv",
    log:
        LOGS / "incidence_{name}.log",
    wildcard_constraints:
        name=NAME,
    conda:
        ENV
    resources:
        **request(incidence_memory, 10),
    params:
        spec=spec_of("incidence"),
    shell:
        "python -m subforest run incidence {params.spec:q} > {log:q} 2>&1"


rule incidences:
    input:
        expand(rules.describe_cohort.output, name=CONFIG.active("incidences")),
    localrule: True


REPORTS += listed(
    "incidence", CONFIG.active("incidences"), "Cumulative incidence", "incidence/{}/report.html"
)
