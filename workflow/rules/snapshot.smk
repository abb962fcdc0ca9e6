# No rule reads a snapshot, so it never makes a run skip work. Each study's rule is beside its others.


rule snapshot_cohorts:
    input:
        COHORT_SNAPSHOT,
        VALIDATION_SNAPSHOT,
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
        sources=lambda wildcards, input: with_neighbours(input),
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
