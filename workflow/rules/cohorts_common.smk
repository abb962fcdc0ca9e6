# The cohorts in the config, and the functions that the rules on them use. Each such rule passes one spec.

APPLIED = [name for name in CONFIG.active("cohorts") if CONFIG.cohorts[name].application]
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
    "apply": (CONFIG.application_spec, "subforest.tasks.application", "subforest.reports.common.tables"),
    "incidence": (CONFIG.incidence_spec, "subforest.tasks.incidence", "subforest.reports.incidence"),
    "fit": (CONFIG.fit_spec, "subforest.tasks.fit", "subforest.reports.fit.report"),
    "predict": (CONFIG.prediction_spec, "subforest.tasks.predict", "subforest.reports.common.tables"),
    "validate": (CONFIG.validation_spec, "subforest.tasks.validate", "subforest.reports.validation.report"),
}


def spec_of(task):
    """As JSON in ASCII, which a command line carries in any locale."""

    def spec(wildcards):
        values = TASKS[task][0](wildcards.name).model_dump(mode="json", exclude_unset=True)
        return json.dumps(values, separators=(",", ":"))

    return spec


def cohort_files(spec):
    return [path for path in (spec.cohort, getattr(spec, "train", None)) if path]


def inputs_of(task):
    """The files that the task reads, and a stamp of its spec and code."""

    def inputs(wildcards):
        make_spec, *modules = TASKS[task]
        spec = make_spec(wildcards.name)
        changes = stamp(f"{task}_{wildcards.name}", spec_of(task)(wildcards), source_hash(*modules))
        return [str(path) for path in (*cohort_files(spec), *CONFIG.saved_models(spec), changes)]

    return inputs


def is_example(path):
    return path.parent == RESULTS / "examples"


def published(task, names):
    """Those that a snapshot takes: even summaries of a user's own patients are theirs to publish."""
    return [name for name in names if all(map(is_example, cohort_files(TASKS[task][0](name))))]


def published_config():
    """The part of the config that is behind the snapshot of the cohorts."""
    kept = {
        "cohorts": [name for name in CONFIG.active("cohorts") if CONFIG.cohorts[name].example],
        "validations": published("validate", CONFIG.active("validations")),
    }
    entries = {section: {name: config[section][name] for name in names} for section, names in kept.items()}
    return entries | {section: config[section] for section in ("application", "validation")}


def listed(task, names, title, path):
    """The index's entries for a task, each under its cohort. `path` is that of a result, with {} for the name."""
    entries = []
    for name in names:
        cohort = TASKS[task][0](name).cohort
        section = (
            EXAMPLES[cohort.stem.partition("_")[0]] if is_example(cohort) else f"The cohort {cohort.name}"
        )
        logs = [LOGS / f"{task}_{name}.log"]
        entries.append(Listed(section, f"{title}: {name}", RESULTS / path.format(name), logs))
    return entries


def megabytes(paths):
    """The size of cohorts as text. Other formats are taken to be packed fivefold."""
    return sum(
        2 if is_example(path) else path.stat().st_size / 1e6 * (1 if path.suffix in (".csv", ".tsv") else 5)
        for path in paths
    )


def usual(start, minutes, allowed):
    """The CPU seconds to expect. Past its first five minutes, the limit allows so many times the usual."""
    return lambda wildcards: start + 60 * (minutes(wildcards) - 5) / allowed


def cohort_memory(wildcards):
    """The paper's trees have small leaves, so they take most of it."""
    size = megabytes([CONFIG.cohort_file(wildcards.name)])
    return 560 + size * (10 + 0.12 * CONFIG.application.trees)


def cohort_minutes(wildcards):
    trees = CONFIG.application.trees * (4 + CONFIG.application.imputations)
    return 5 + trees * megabytes([CONFIG.cohort_file(wildcards.name)]) / 1000


def model_memory(wildcards):
    spec = CONFIG.fit_spec(wildcards.name)
    return 600 + megabytes([spec.cohort]) * (20 + 0.12 * (spec.trees or 500))


def model_minutes(wildcards):
    spec = CONFIG.fit_spec(wildcards.name)
    repeats = (13 if spec.tune else 1) * (5 if spec.centre else 1)  # each centre costs a fit
    return 5 + megabytes([spec.cohort]) * (spec.trees or 500) / 100 * repeats


def incidence_memory(wildcards):
    return 340 + 10 * megabytes([CONFIG.incidence_spec(wildcards.name).cohort])


def validation_memory(wildcards):
    spec = CONFIG.validation_spec(wildcards.name)
    size, trees = megabytes(cohort_files(spec)), (spec.trees or 500) if spec.compare else 0
    saved = sum(path.stat().st_size / 1e6 if path.exists() else 50 for path in spec.model)
    return 480 + size * (10 + 0.06 * trees + 2 * (spec.impute or 0)) + 5 * saved


def validation_minutes(wildcards):
    spec = CONFIG.validation_spec(wildcards.name)
    size, trees = megabytes(cohort_files(spec)), (spec.trees or 500) * len(spec.compare)
    return 5 + (size / 20 + size * trees / 2000) * (spec.impute or 1)


def prediction_memory(wildcards):
    spec = CONFIG.prediction_spec(wildcards.name)
    saved = spec.model.stat().st_size / 1e6 if spec.model.exists() else 50
    return 500 + 5 * saved + megabytes([spec.cohort]) * (60 if spec.explain else 20)


def prediction_minutes(wildcards):
    spec = CONFIG.prediction_spec(wildcards.name)
    return 5 + megabytes([spec.cohort]) * (5 if spec.explain else 0.1)
