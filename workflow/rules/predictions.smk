# Each patient's risks, as `subforest predict` gives them: one job for each entry of `predictions`.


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
        **request(prediction_memory, prediction_minutes, usual(1, prediction_minutes, allowed=200)),
    params:
        spec=spec_of("predict"),
    shell:
        "python -m subforest run predict {params.spec:q} --threads {threads} > {log:q} 2>&1"


rule predictions:
    input:
        expand(rules.predict_cohort.output, name=CONFIG.active("predictions")),
    localrule: True


REPORTS += listed(
    "predict", CONFIG.active("predictions"), "Patients' risks (CSV)", "predictions/{}/risks.csv"
)
