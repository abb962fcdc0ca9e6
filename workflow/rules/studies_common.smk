# Every study that the engine runs, and the functions that its rules use.

from collections import defaultdict
from functools import cache, partial

from subforest.simulation.run.plan import Plan, flag_path, make_plan, plan_path
from subforest.simulation.design.study import Part, contents_hash, digest
from subforest.tasks.studies import build_study

STORE = RESULTS / "chunks"
ENTRIES = CONFIG.study_entries()
JOB_SECONDS = 600 * (9 if CONFIG.whole_grid_jobs else 1)  # of fits, in one job on a cluster
# By name: the study, the seconds that a fit may take, and the MB that a process of fits needs.
STUDIES = {}


def stop(error):
    """Snakemake would wrap an error of an input function in a traceback of its own."""
    print(*getattr(error, "__notes__", ()), error_lines(error), sep="", file=sys.stderr, flush=True)
    os._exit(1)


def left_out(name):
    """Sentences on the methods that the study's latest plan leaves out."""
    plan, by_reason = Plan.last(plan_path(STORE, name)), defaultdict(list)
    for method, reason in plan.left_out.items() if plan else ():
        by_reason[reason].append(method)
    return [f"{name} leaves out {', '.join(own)}. {reason}" for reason, own in by_reason.items()]


for name, entry in ENTRIES.items():
    try:
        STUDIES[name] = build_study(name, entry), entry.seconds_per_fit, entry.memory_mb
    except InputError as error:
        stop(error)


@cache
def plan_of(name):
    """A study is checked and planned only if a target needs it, and then before any job."""
    if not workflow.is_main_process:
        return Plan.read(plan_path(STORE, name))
    study, seconds, _ = STUDIES[name]
    fits_per_job = math.ceil(JOB_SECONDS / seconds) if workflow.non_local_exec else None
    try:
        return make_plan(study, STORE, CONFIG.chunk_size, fits_per_job)
    except InputError as error:
        error.args = (f"Study {name}: {error}",)
        stop(error)


def fitted(name):
    """What it takes to read a study's chunks: its plan, then the flags of its jobs."""
    return [plan_path(STORE, name), *(flag_path(STORE, name, job) for job in range(len(plan_of(name).jobs)))]


def fit_inputs(wildcards):
    uses_models = any(not method.part.is_file for method in plan_of(wildcards.study).study.methods)
    return [plan_path(STORE, wildcards.study), *([ancient(str(COMPILED))] if uses_models else [])]


def fit_threads(wildcards):
    """On one machine, one job takes every core."""
    plan = plan_of(wildcards.study)
    return 1 if plan.fits_per_job else min(workflow.cores, plan.jobs[0].fits)


def study_fit_minutes(wildcards):
    return 5 + 3 * plan_of(wildcards.study).jobs[int(wildcards.job)].fits * STUDIES[wildcards.study][1] / 60


def study_values(wildcards):
    """About how many rows the table of replicates has. A file may give several measures."""
    study, entry = STUDIES[wildcards.study][0], ENTRIES[wildcards.study]
    measures = sum(20 if measure.endswith(".py") else 1 for measure in entry.measures) or 20
    return len(study.scenarios) * len(study.methods) * study.replicates * measures * len(study.times)


def study_arguments(name):
    entry = ENTRIES[name].model_dump(mode="json", exclude_unset=True)
    return {"plan_file": plan_path(STORE, name), "entry": entry, "figures": FIGURES / "studies" / name}


def report_job(name):
    """It changes with all that the page is made of, docstrings included."""
    entry = ENTRIES[name]
    code = [file for file in STUDIES[name][0].files() if Part(file).is_file]
    texts = [Path(file).read_bytes().hex() for file in filter(None, [*code, entry.protocol])]
    hashes = [
        digest(texts),
        *map(contents_hash, entry.figures),
        page_hashes("subforest.reports.study.report"),
    ]
    arguments = study_arguments(name) | {"out": RESULTS / "studies" / name}
    return job_file(f"report_{name}", "reports.study.report:write_study", hashes, **arguments)


def study_targets(names):
    """Snakemake makes a missing file only if a target needs it, so the jobs' flags are targets too."""
    pages = [RESULTS / "studies" / name / "report.html" for name in names]
    return lambda wildcards: [*pages, *(path for name in names for path in fitted(name))]
