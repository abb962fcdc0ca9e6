# Compiles the forests, before the jobs that would each wait for that.


rule compile:
    output:
        COMPILED,
    log:
        LOGS / "compile.log",
    conda:
        ENV
    resources:
        **request(300, 5, 15),
    shell:
        "python -m subforest warm-up {output:q} > {log:q} 2>&1"
