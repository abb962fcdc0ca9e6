# The paper's application: Figure 4 and Tables S5-S12 for each cohort in the config.


use rule job as example_cohort with:
    input:
        job=example_job,
    output:
        RESULTS / "examples" / "{example,flchain|kidney}_{seed,[0-9]+}.csv",
    log:
        LOGS / "example_{example}_{seed}.log",
    resources:
        **request(250, 5, 1),


use rule job as example_visits with:
    input:
        job=example_visits_job,
    output:
        RESULTS / "examples" / "kidney_{seed,[0-9]+}_visits.csv",
    log:
        LOGS / "example_kidney_{seed}_visits.log",
    resources:
        **request(300, 5, 1),


use rule job as compare_on_cohort with:
    input:
        unpack(inputs_of("apply")),
        ancient(COMPILED),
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
        tidy=[RESULTS / "cohorts" / "{name}" / f"{table}.csv" for table in COHORT_TABLES],
    log:
        LOGS / "apply_{name}.log",
    threads: 1 if CONFIG.application.trees <= 100 else 4
    resources:
        **request_for("apply", application_needs),
