# The validations in the config, as options of `subforest validate`.

from types import SimpleNamespace

# Switching a cohort off switches off the validations in it.
VALIDATIONS = {
    name: {"cohort": name} | entry
    for name, entry in config["validations"].items()
    if entry and config["cohorts"].get(entry.get("cohort", name), True)
}


def validation_options(wildcards):
    """As --name=value, so that no value can pass for an option."""
    entry = VALIDATIONS[wildcards.validation]
    same = ("compare", "holdout", "log", "admin_time", "imputation", "groups", "bandwidth", "bootstrap")
    options = {
        "status": "status",
        **cohort_keywords(entry["cohort"]),
        **config["validation"],
        **(entry.get("kfre") or {}),
        **{key: entry.get(key) for key in same},
        "horizon": entry["horizons"],
        "risk": [f"{name}={','.join(columns)}" for name, columns in (entry.get("risks") or {}).items()],
        "model": validation_models(entry),
        "kfre": bool(entry.get("kfre")),
        "train": entry.get("train") and cohort_file(entry["train"]),
        "subgroup": entry.get("subgroups"),
        "threshold": entry.get("thresholds"),
        "recalibrate": entry.get("recalibrate") is True,
        "recalibrate_intercept": entry.get("recalibrate") == "intercept",
    }
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, values in options.items()
        for value in (values if isinstance(values, list) else [values])
        if value is not None and value is not False
    ]


def validation_models(entry):
    return [str(Path(model).expanduser()) for model in entry.get("models", [])]


def validation_inputs(wildcards):
    entry = VALIDATIONS[wildcards.validation]
    code = source_hash("subforest.tasks.validate", "subforest.reports.validation")
    return {
        "file": str(cohort_file(entry["cohort"])),
        "others": validation_models(entry)
        + ([str(cohort_file(entry["train"]))] if entry.get("train") else []),
        "stamp": str(stamp(f"validation_{wildcards.validation}", validation_options(wildcards), code)),
    }


def validation_megabytes(wildcards):
    """The size of its cohorts, and that size times the trees to grow."""
    entry = VALIDATIONS[wildcards.validation]
    names = filter(None, [entry["cohort"], entry.get("train")])
    size = sum(cohort_megabytes(SimpleNamespace(cohort=name)) for name in names)
    return size, size * config["validation"]["trees"] * ("forest" in entry.get("compare", []))


def validation_memory(wildcards, attempt):
    size, forest = validation_megabytes(wildcards)
    saved = sum(Path(file).stat().st_size for file in validation_models(VALIDATIONS[wildcards.validation]))
    return int(attempt * (440 + 10 * size + 0.06 * forest + 5 * saved / 1e6))


def validation_minutes(wildcards, attempt):
    size, forest = validation_megabytes(wildcards)
    return int(attempt * (5 + size / 20 + forest / 2000))


def check_validations():
    for name, entry in VALIDATIONS.items():
        faults = {
            f".{key} is {entry[key]}, which is not among the cohorts: {', '.join(COHORTS)}": entry[key]
            not in COHORTS
            for key in ("cohort", "train")
            if entry.get(key)
        }
        faults[" needs one of risks, models, kfre and compare"] = not any(
            map(entry.get, ("risks", "models", "kfre", "compare"))
        )
        sources = bool(entry.get("train")) + bool(entry.get("holdout"))
        faults[".compare goes with exactly one of train and holdout"] = sources != bool(entry.get("compare"))
        for model, columns in (entry.get("risks") or {}).items():
            faults[f".risks.{model} needs one column per horizon"] = len(columns) != len(entry["horizons"])
        for file in validation_models(entry):
            faults[f".models has {file}, which does not exist"] = not Path(file).is_file()
        for fault in filter(faults.get, faults):
            sys.exit(f"Error: Config: validations.{name}{fault}.")


check_validations()
