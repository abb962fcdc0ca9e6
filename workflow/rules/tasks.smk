# The commands `incidence`, `fit`, `predict` and `validate`: one job for each of their entries in the config.
# The other three rules take their environment and their command from the first.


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
    conda:
        ENV
    resources:
        **request_for("incidence", incidence_needs),
    params:
        task=task_and_spec("incidence"),
    shell:
        "python -m subforest run {params.task:q} --threads {threads} > {log:q} 2>&1"


use rule describe_cohort as fit_model with:
    input:
        ancient(COMPILED),
        inputs_of("fit"),
    output:
        page=report(
            RESULTS / "fits" / "{name}" / "report.html",
            category="Models",
            subcategory="{name}",
            labels={"Shows": "The whole report"},
        ),
        model=RESULTS / "fits" / "{name}" / "model.npz",
        measures=RESULTS / "fits" / "{name}" / "measures.csv",
    log:
        LOGS / "fit_{name}.log",
    threads: 4
    resources:
        **request_for("fit", fit_needs),
    params:
        task=task_and_spec("fit"),


use rule describe_cohort as predict_cohort with:
    input:
        ancient(COMPILED),
        inputs_of("predict"),
    output:
        RESULTS / "predictions" / "{name}" / "risks.csv",
    log:
        LOGS / "predict_{name}.log",
    threads: 4
    resources:
        **request_for("predict", prediction_needs),
    params:
        task=task_and_spec("predict"),


use rule describe_cohort as validate_cohort with:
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
    threads: 1 if (CONFIG.validation.trees or 500) <= 100 else 4
    resources:
        **request_for("validate", validation_needs),
    params:
        task=task_and_spec("validate"),


rule incidences:
    input:
        expand(rules.describe_cohort.output, name=CONFIG.active("incidences")),
    localrule: True


rule fits:
    input:
        expand(rules.fit_model.output, name=CONFIG.active("fits")),
    localrule: True


rule predictions:
    input:
        expand(rules.predict_cohort.output, name=CONFIG.active("predictions")),
    localrule: True


rule validations:
    input:
        expand(rules.validate_cohort.output, name=CONFIG.active("validations")),
    localrule: True


REPORTS += listed(
    "incidence", CONFIG.active("incidences"), "Cumulative incidence", "incidence/{}/report.html"
)
REPORTS += listed("fit", CONFIG.active("fits"), "Fitted model", "fits/{}/report.html")
REPORTS += listed(
    "predict", CONFIG.active("predictions"), "Patients' risks (CSV)", "predictions/{}/risks.csv"
)
REPORTS += listed(
    "validate", CONFIG.active("validations"), "External validation", "validation/{}/report.html"
)
