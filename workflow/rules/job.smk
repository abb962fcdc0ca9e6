# This rule never runs itself. The others inherit from it, and each has its `job_file` as the input `job`.
rule job:
    log:
        LOGS / "job.log",
    conda:
        ENV
    shell:
        RUN
