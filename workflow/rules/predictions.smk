# Each patient's risks, as `subforest predict` gives them: one job for each entry of `predictions`.

TASKS["predict"] = (CONFIG.prediction_spec, "subforest.tasks.predict", "subforest.reports.tables")


def prediction_memory(wildcards, attempt):
    spec = CONFIG.prediction_spec(wildcards.name)
    saved = spec.model.stat().st_size / 1e6 if spec.model.exists() else 50
    return int(attempt * (500 + 5 * saved + megabytes([spec.cohort]) * (60 if spec.explain else 20)))


def prediction_minutes(wildcards, attempt):
    spec = CONFIG.prediction_spec(wildcards.name)
    return int(attempt * (5 + megabytes([spec.cohort]) * (5 if spec.explain else 0.1)))


rule predict_cohort:
    input:
        ancient(COMPILED),
        inputs_of("predict"),
    output:
        RESULTS / "predictions" / "{name}" / "risks.csv",
    log:
        LOGS / "predict_{name}.log",
    wildcard_constraints:
        name=NAME,
    conda:
        ENV
    threads: 4
    resources:
        mem_mb=prediction_memory,
        runtime=prediction_minutes,
    params:
        spec=spec_of("predict"),
    shell:
        "python -m subforest run predict {params.spec:q} --threads {threads} 2>&1 | tee {log:q} >&2"


rule predictions:
    input:
        expand(rules.predict_cohort.output, name=CONFIG.active("predictions")),
    localrule: True
