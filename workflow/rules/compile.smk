# Compiles the models, before the jobs that would each wait for that.


rule compile:
    output:
        COMPILED,
    log:
        LOGS / "compile.log",
    priority: 20
    conda:
        ENV
    threads: 2
    resources:
        **request(800, 5, 30),
    shell:
        "python -m subforest warm-up {output:q} --threads {threads} > {log:q} 2>&1"
