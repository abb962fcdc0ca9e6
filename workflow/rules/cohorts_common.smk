# The cohorts in the config, and the functions that the rules on them use. Each such rule passes one spec.

APPLIED = [name for name in CONFIG.active("cohorts") if CONFIG.cohorts[name].is_applied]
COHORT_TABLES = [
    "participant_flow",
    "covariates",
    "status_by_interval",
    "baseline",
    "mean_cif",
    "imputations",
    "importance",
]
EXAMPLES = {"flchain": "The real cohort flchain", "kidney": "A synthetic kidney registry"}
# Each task's spec, and the modules whose code its results depend on.
TASKS = {
    "apply": (CONFIG.application_spec, "subforest.reports.behning.application"),
    "incidence": (CONFIG.incidence_spec, "subforest.tasks.incidence", "subforest.reports.incidence"),
    "fit": (CONFIG.fit_spec, "subforest.tasks.fit", "subforest.reports.fit.report"),
    "predict": (
        CONFIG.prediction_spec,
        "subforest.tasks.predict_at_visits",
        "subforest.reports.common.tables",
    ),
    "validate": (CONFIG.validation_spec, "subforest.tasks.validate", "subforest.reports.validation.report"),
}
AT_LANDMARKS = ["subforest.reports.landmarks.report"]  # in place of those of `fit` or `validate`
LANDMARK_FITS = [name for name in CONFIG.active("fits") if CONFIG.fits[name].landmark]


wildcard_constraints:
    name=NAME,


def cohort_files(spec):
    return [path for path in (getattr(spec, key, None) for key in ("cohort", "train", "visits")) if path]


def inputs_of(task):
    """The job's file, and the files that the task reads."""

    def inputs(wildcards):
        make_spec, *modules = TASKS[task]
        spec = make_spec(wildcards.name)
        modules = AT_LANDMARKS if getattr(spec, "at_landmarks", False) else modules
        given = spec.model_dump(mode="json", exclude_unset=True)
        hashes = source_hash(*modules) if task == "predict" else page_hashes(*modules)
        job = job_file(f"{task}_{wildcards.name}", "cli.jobs:run_task", hashes, task=task, spec=given)
        return {"job": job, "files": [*cohort_files(spec), *CONFIG.saved_models(spec)]}

    return inputs


def example_job(wildcards):
    name = f"{wildcards.example}_{wildcards.seed}"
    out = RESULTS / "examples" / f"{name}.csv"
    spec = {"name": wildcards.example, "seed": wildcards.seed, "out": out, "quiet": True}
    hashes = source_hash("subforest.examples.flchain", "subforest.examples.kidney")
    return job_file(f"example_{name}", "cli.commands:example", hashes, spec=spec)


def example_visits_job(wildcards):
    name, hashes = f"kidney_{wildcards.seed}_visits", source_hash("subforest.examples.kidney")
    out = RESULTS / "examples" / f"{name}.csv"
    return job_file(f"example_{name}", "cli.jobs:example_visits", hashes, seed=wildcards.seed, out=out)


def is_example(path):
    return path.parent == RESULTS / "examples"


def published(task, names):
    """The entries that a snapshot takes: even summaries of a user's own patients are theirs to publish."""
    return [name for name in names if all(map(is_example, cohort_files(TASKS[task][0](name))))]


def published_config():
    """The part of the config that is behind the snapshot of the cohorts."""
    kept = {
        "cohorts": [name for name in CONFIG.active("cohorts") if CONFIG.cohorts[name].example],
        "validations": published("validate", CONFIG.active("validations")),
    }
    entries = {section: {name: config[section][name] for name in names} for section, names in kept.items()}
    return entries | {section: config[section] for section in ("application", "validation")}


def listed(task, name, title, path):
    """The index's entry for one job, under its cohort. `path` is that of its result, with the wildcard."""
    cohort = TASKS[task][0](name).cohort
    section = EXAMPLES[cohort.stem.partition("_")[0]] if is_example(cohort) else f"The cohort {cohort.name}"
    return Listed(section, f"{title}: {name}", Path(path.format(name=name)), [LOGS / f"{task}_{name}.log"])


def megabytes(paths):
    """The size of cohorts as text. Other formats are taken to be packed fivefold."""
    return sum(
        2 if is_example(path) else path.stat().st_size / 1e6 * (1 if path.suffix in (".csv", ".tsv") else 5)
        for path in paths
    )


def request_for(task, needs):
    """A task's resources. From its spec, `needs` gives the memory, minutes and seconds that `request` takes.

    The minutes are a limit, which allows from 25 to 200 times the CPU time that is expected.
    """

    def need(position):
        return lambda wildcards: needs(TASKS[task][0](wildcards.name))[position]

    return request(need(0), need(1), need(2))


def application_needs(spec):
    """The paper's trees have small leaves, so they take most of the memory."""
    size, trees = megabytes([spec.cohort]), spec.plan.trees
    minutes = size * trees * (4 + spec.plan.imputations) / 1000
    return 620 + size * (10 + 0.12 * trees), 5 + minutes, 4 + 60 * minutes / 25


def incidence_needs(spec):
    return 340 + 10 * megabytes([spec.cohort]), 10, 3


def fit_needs(spec):
    size, trees = megabytes([spec.cohort]), spec.trees or 500
    repeats = (13 if spec.tune else 1) * (5 if spec.centre else 1)  # each centre costs a fit
    minutes = size * trees / 100 * repeats
    return 600 + size * (20 + 0.12 * trees), 5 + minutes, 6 + 60 * minutes / 100


def landmark_needs(spec):
    """The ensemble is fitted to up to six more landmarks than it is asked for."""
    size = megabytes(cohort_files(spec)) + megabytes([spec.cohort]) * (len(spec.landmark) + 6)
    return 700 + 30 * size, 5 + size, 10 + 2 * size


def prediction_needs(spec):
    size = megabytes(cohort_files(spec))
    memory = 500 + models_memory([spec.model]) + size * (60 if spec.explain else 20)
    minutes = size * (5 if spec.explain else 0.1)
    return memory, 5 + minutes, 1 + 60 * minutes / 200


def validation_needs(spec):
    if spec.at_landmarks:
        return landmark_needs(spec)
    size, trees = megabytes(cohort_files(spec)), (spec.trees or 500) if spec.compare else 0
    memory = 480 + models_memory(spec.model) + size * (10 + 0.06 * trees + 2 * (spec.impute or 0))
    minutes = size * (1 / 20 + trees * len(spec.compare) / 2000) * (spec.impute or 1)
    return memory, 5 + minutes, 8 + 60 * minutes / 30


def models_memory(paths):
    """The MB that saved models take once open. One that is still to be fitted counts as a file of 50 MB."""
    return 5 * sum(path.stat().st_size / 1e6 if path.exists() else 50 for path in paths)
