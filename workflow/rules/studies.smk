# The studies of the config. The rule that fits serves the study of Behning et al. too.


# Compiles the models, before the jobs that would each wait for that.
use rule job as compile with:
    input:
        job=ancient(job_file("compile", "tasks.warm_up:warm_up", COMPILED.name)),
    output:
        touch(COMPILED),
    log:
        LOGS / "compile.log",
    priority: 20
    threads: 2
    resources:
        **request(800, 5, 30),


rule fit_study:
    input:
        fit_inputs,
    output:
        touch(flag_path(STORE, "{study}", "{job}")),
    log:
        LOGS / "fits" / "{study}.{job}.log",
    wildcard_constraints:
        study=NAME,
        job="[0-9]+",
    priority: 10
    conda:
        ENV
    threads: fit_threads
    resources:
        **request(lambda wildcards: 100 + STUDIES[wildcards.study][2], study_fit_minutes, seconds=None),
    params:
        plan=lambda wildcards, input: input[0],
    shell:
        # What methods print goes to the log alone; the job's own few lines go to the terminal too.
        ": > {log:q}; python -m subforest fit-study {params.plan:q} {wildcards.job} --threads {threads}"
        " 2>&1 >> {log:q} | tee -a {log:q} >&2"


use rule job as report_study with:
    input:
        lambda wildcards: fitted(wildcards.study),
        job=lambda wildcards: report_job(wildcards.study),
    output:
        page=report(
            RESULTS / "studies" / "{study}" / "report.html",
            category="Studies",
            subcategory="{study}",
            labels={"Shows": "The whole study"},
        ),
        tables=[
            RESULTS / "studies" / "{study}" / f"{table}.csv"
            for table in ("replicates", "fits", "summary", "contrasts")
        ],
    log:
        LOGS / "report_{study}.log",
    wildcard_constraints:
        study="|".join(ENTRIES) or "(?!)",
    resources:
        **request(
            lambda wildcards: 400 + study_values(wildcards) / 2500,
            lambda wildcards: 10 + study_values(wildcards) / 1e6,
            seconds=lambda wildcards: 4 + study_values(wildcards) / 2e5,
        ),


OWN_STUDIES = [name for name in ENTRIES if CONFIG.studies.get(name)]
INCLUDED_STUDIES = [name for name in ENTRIES if name not in OWN_STUDIES]


rule studies:
    input:
        study_targets(OWN_STUDIES),


rule included_studies:
    input:
        study_targets(INCLUDED_STUDIES),


for name, entry in ENTRIES.items():
    page = RESULTS / "studies" / name / "report.html"
    section = "Your studies" if name in OWN_STUDIES else "Simulation studies"
    logs = [LOGS / f"report_{name}.log"]
    REPORTS.append(Listed(section, entry.title or name, page, logs, partial(left_out, name)))

    rule:
        name:
            f"run_{name}"
        input:
            study_targets([name]),

    # No rule reads the snapshot, so it never makes a run skip work.
    rule:
        name:
            f"snapshot_{name}"
        input:
            study_targets([name]),
            job=job_file(
                f"snapshot_{name}",
                "reports.pipeline.snapshot:write_study_snapshot",
                **study_arguments(name),
                tables=page.parent,
                out=RESULTS / "snapshot" / "studies" / name,
                home=PROJECT,
            ),
        output:
            snapshot_flag(name),
        log:
            LOGS / f"snapshot_{name}.log",
        localrule: True
        conda:
            ENV
        resources:
            **request(2000, 10),
        shell:
            RUN
