# The commands `incidence`, `fit`, `predict` and `validate`: one job for each of their entries in the config.


use rule job as describe_cohort with:
    input:
        unpack(inputs_of("incidence")),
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
    resources:
        **request_for("incidence", incidence_needs),


use rule job as fit_model with:
    input:
        unpack(inputs_of("fit")),
        ancient(COMPILED),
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


use rule job as fit_at_landmarks with:
    input:
        unpack(inputs_of("fit")),
        ancient(COMPILED),
    output:
        page=report(
            RESULTS / "fits" / "{name}" / "report.html",
            category="Models",
            subcategory="{name}",
            labels={"Shows": "Risks updated at visits"},
        ),
        model=RESULTS / "fits" / "{name}" / "model.npz",
        measures=RESULTS / "fits" / "{name}" / "measures.csv",
    log:
        LOGS / "fit_{name}.log",
    wildcard_constraints:
        name="|".join(LANDMARK_FITS) or "(?!)",
    threads: 4
    resources:
        **request_for("fit", landmark_needs),


ruleorder: fit_at_landmarks > fit_model


use rule job as predict_cohort with:
    input:
        unpack(inputs_of("predict")),
        ancient(COMPILED),
    output:
        RESULTS / "predictions" / "{name}" / "risks.csv",
    log:
        LOGS / "predict_{name}.log",
    threads: 4
    resources:
        **request_for("predict", prediction_needs),


use rule job as validate_cohort with:
    input:
        unpack(inputs_of("validate")),
        ancient(COMPILED),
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


# Each target has the name of its section of the config. The index links each job's first output.
for target, task, title, outputs in (
    ("cohorts", "apply", "The application of Behning et al.", rules.compare_on_cohort.output),
    ("incidences", "incidence", "Cumulative incidence", rules.describe_cohort.output),
    ("fits", "fit", "Fitted model", rules.fit_model.output),
    ("predictions", "predict", "Patients' risks (CSV)", rules.predict_cohort.output),
    ("validations", "validate", "External validation", rules.validate_cohort.output),
):
    names = APPLIED if task == "apply" else CONFIG.active(target)
    REPORTS += [listed(task, name, title, outputs[0]) for name in names]

    rule:
        name:
            target
        input:
            expand(outputs, name=names),
