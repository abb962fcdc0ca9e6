# External validation, after Ramspek et al., for each entry of `validations` in the config.


rule validate_cohort:
    input:
        ancient(COMPILED),
        inputs_of("validate"),
    output:
        page=report(
            RESULTS / "validation" / "{name}" / "report.html",
            category="Validation",
            subcategory="{name}",
            labels={"Shows": "The whole report"},
        ),
        measures=RESULTS / "validation" / "{name}" / "measures.csv",
        table=RESULTS / "validation" / "{name}" / "tables" / "counts.csv",
        figure=report(
            FIGURES / "validation" / "{name}" / "overview.png",
            category="Validation",
            subcategory="{name}",
            labels={"Shows": "The overview"},
        ),
    log:
        LOGS / "validate_{name}.log",
    wildcard_constraints:
        name=NAME,
    conda:
        ENV
    threads: 1 if (CONFIG.validation.trees or 500) <= 100 else 4
    resources:
        **request(validation_memory, validation_minutes, usual(8, validation_minutes, allowed=30)),
    params:
        spec=spec_of("validate"),
    shell:
        "python -m subforest run validate {params.spec:q} --threads {threads} > {log:q} 2>&1"


rule validations:
    input:
        expand(rules.validate_cohort.output, name=CONFIG.active("validations")),
    localrule: True


VALIDATION_TARGETS = list(rules.validations.input)

REPORTS += listed(
    "validate", CONFIG.active("validations"), "External validation", "validation/{}/report.html"
)
