# No rule reads a snapshot, so it never makes a run skip work. Each study's rule is beside its others.

PUBLISHED_COHORTS = published("apply", APPLIED)
PUBLISHED_VALIDATIONS = published("validate", CONFIG.active("validations"))
PUBLISHED_FILES = expand(rules.compare_on_cohort.output, name=PUBLISHED_COHORTS)
PUBLISHED_FILES += expand(rules.validate_cohort.output.measures, name=PUBLISHED_VALIDATIONS)
# Each of these stands for its whole folder, as Snakemake would empty a folder that is an output.
OF_FOLDERS = expand(rules.compare_on_cohort.output.table, name=PUBLISHED_COHORTS)
OF_FOLDERS += expand(rules.validate_cohort.output.table, name=PUBLISHED_VALIDATIONS)
OF_FOLDERS += expand(rules.validate_cohort.output.figure, name=PUBLISHED_VALIDATIONS)


use rule job as snapshot_cohorts with:
    input:
        PUBLISHED_FILES,
        OF_FOLDERS,
        job=job_file(
            "snapshot_cohorts",
            "reports.pipeline.snapshot:write_cohort_snapshot",
            config=published_config(),
            results=RESULTS,
            figures=FIGURES,
            sources=[*PUBLISHED_FILES, *(Path(file).parent for file in OF_FOLDERS)],
        ),
    output:
        snapshot_flag("cohorts"),
    log:
        LOGS / "snapshot_cohorts.log",
    localrule: True
    resources:
        **request(250, 5, 10),


rule snapshot:
    input:
        rules.all.input,
        rules.snapshot_study.output,
        [getattr(rules, f"snapshot_{name}").output for name in INCLUDED_STUDIES],
        rules.snapshot_cohorts.output,
