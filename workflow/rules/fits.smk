# Simulates and fits. The {key} in a path is a fingerprint of the settings and the code behind the file.


rule compile:
    output:
        COMPILED,
    log:
        LOGS / "compile.log",
    conda:
        ENV
    resources:
        **request(300, 5),
    shell:
        "python -m subforest warm-up {output:q} 2>&1 | tee {log:q} >&2"


rule interval_limits:
    output:
        STORE / chunks.LIMITS.template,
    log:
        LOGS / "limits/setup{setup}_q{q}_{key}.log",
    wildcard_constraints:
        **chunks.CHUNK.patterns,
    conda:
        ENV
    resources:
        **request(100, 5 + DESIGN.p // 500),
    params:
        population=population_of,
    shell:
        "python -m subforest limits {params.population:q} {output:q} 2>&1 | tee {log:q} >&2"


rule fit_chunk:
    input:
        ancient(COMPILED),
        limits=limits_of,
    output:
        STORE / chunks.CHUNK.template,
    log:
        LOGS / "fits/setup{setup}_q{q}_b{b}_{method}_{key}_{first}-{last}.log",
    wildcard_constraints:
        **chunks.CHUNK.patterns,
    conda:
        ENV
    resources:
        **request(fit_memory, fit_minutes),
    params:
        recipe=recipe_of,
    shell:
        "python -m subforest fit-chunks {params.recipe:q} {input.limits:q} {output:q} 2>&1 | tee {log:q} >&2"


if CONFIG.whole_grid_jobs:

    use rule fit_chunk as fit_grid with:
        output:
            expand(
                STORE / chunks.CHUNK.template,
                q=map(number, DESIGN.q),
                b=map(number, DESIGN.b),
                allow_missing=True,
            ),
        log:
            LOGS / "fits/setup{setup}_{method}_{key}_{first}-{last}.log",
        wildcard_constraints:
            **(chunks.CHUNK.patterns | {"method": "|".join(DESIGN.methods)}),

    ruleorder: fit_grid > fit_chunk
