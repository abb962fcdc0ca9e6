# The snapshot is no rule's output and no rule's input, so it never makes a run skip work.


rule snapshot:
    input:
        rules.all.input,
        kept=[*CHUNKS, *STUDY_TABLES, *STUDY_FIGURES, *COHORT_SNAPSHOT, *VALIDATION_SNAPSHOT],
    log:
        LOGS / "snapshot.log",
    localrule: True
    conda:
        ENV
    resources:
        **request(TABLE_MEMORY, 5),
    params:
        config=json.dumps(config, default=str),
        folders=lambda wildcards: [RESULTS, FIGURES, RESULTS / "runs"],
    shell:
        "python -m subforest snapshot {params.config:q} {params.folders:q} {input.kept:q}" " > {log:q} 2>&1"
