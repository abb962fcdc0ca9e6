# What the other rules share. Each has its `job_file` as the input `job`.
rule job:
    log:
        LOGS / "job.log",
    conda:
        ENV
    shell:
        RUN
