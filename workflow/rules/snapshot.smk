# No rule reads a snapshot, so it never makes a run skip work. Each study's rule is beside its others.

PUBLISHED_COHORTS = published("apply", APPLIED)
PUBLISHED_VALIDATIONS = published("validate", CONFIG.active("validations"))


rule snapshot_cohorts:
    input:
        files=expand([*rules.compare_on_cohort.output, *rules.cohort_page.output], name=PUBLISHED_COHORTS)
        + expand(rules.validate_cohort.output.measures, name=PUBLISHED_VALIDATIONS),
        # Each of these stands for its whole folder, as Snakemake would empty a folder that is an output.
        of_folders=expand(rules.cohort_page.output.table, name=PUBLISHED_COHORTS)
        + expand(
            [rules.validate_cohort.output.table, rules.validate_cohort.output.figure],
            name=PUBLISHED_VALIDATIONS,
        ),
    output:
        snapshot_flag("cohorts"),
    log:
        LOGS / "snapshot_cohorts.log",
    localrule: True
    conda:
        ENV
    resources:
        **request(250, 5, 10),
    params:
        config=json.dumps(published_config()),
        folders=lambda wildcards: [RESULTS, FIGURES],
        sources=lambda wildcards, input: [*input.files, *(Path(file).parent for file in input.of_folders)],
    shell:
        "python -m subforest snapshot-cohorts {params.config:q} {params.folders:q} {params.sources:q}"
        " > {log:q} 2>&1"


rule snapshot:
    input:
        rules.all.input,
        rules.snapshot_study.output,
        [getattr(rules, f"snapshot_{name}").output for name in INCLUDED_STUDIES],
        rules.snapshot_cohorts.output,
    localrule: True
