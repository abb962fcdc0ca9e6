# Any method on any cohort of the config, as `subforest fit` would: one job for each entry of `fits`.


rule fit_model:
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
    wildcard_constraints:
        name=NAME,
    conda:
        ENV
    threads: 4
    resources:
        **request(model_memory, model_minutes, usual(6, model_minutes, allowed=100)),
    params:
        spec=spec_of("fit"),
    shell:
        "python -m subforest run fit {params.spec:q} --threads {threads} > {log:q} 2>&1"


rule fits:
    input:
        expand(rules.fit_model.output, name=CONFIG.active("fits")),
    localrule: True


REPORTS += listed("fit", CONFIG.active("fits"), "Fitted model", "fits/{}/report.html")
