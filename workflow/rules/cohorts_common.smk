# The cohorts in the config, and the functions that their rules use.

from subforest.examples import KEYWORDS

COHORTS = {name: entry for name, entry in config["cohorts"].items() if entry}
APPLIED = [name for name, entry in COHORTS.items() if entry.get("application", True)]
COHORT_TABLES = [
    "participant_flow",
    "covariates",
    "status_by_interval",
    "baseline",
    "mean_cif",
    "imputations",
    "importance",
]


def cohort_file(name):
    entry = COHORTS[name]
    if "file" in entry:
        return Path(entry["file"]).expanduser()
    return RESULTS / "examples" / f"{entry['example']}_{int(entry.get('seed', 0))}.csv"


def cohort_keywords(name):
    """How `read_cohort` reads this cohort."""
    return KEYWORDS.get(COHORTS[name].get("example"), {}) | COHORTS[name].get("read", {})


def cohort_settings(wildcards):
    entry = COHORTS[wildcards.cohort]
    own = {key: entry[key] for key in ("interval", "intervals", "complete_cases", "groups") if key in entry}
    return json.dumps(
        {
            "name": wildcards.cohort,
            "example": entry.get("example"),
            "read": cohort_keywords(wildcards.cohort),
            "plan": config["application"] | own,
        }
    )


def cohort_inputs(wildcards):
    code = source_hash("subforest.papers.behning.application", "subforest.reports.tables")
    file = str(cohort_file(wildcards.cohort))
    return {
        "file": file,
        "stamp": str(stamp(f"cohort_{wildcards.cohort}", file, cohort_settings(wildcards), code)),
    }


def cohort_megabytes(wildcards):
    """The size of the cohort as text. Other formats are taken to be packed fivefold."""
    file = cohort_file(wildcards.cohort)
    if "example" in COHORTS[wildcards.cohort]:
        return 2
    return file.stat().st_size / 1e6 * (1 if file.suffix.lower() in (".csv", ".tsv", ".txt") else 5)


def cohort_memory(wildcards, attempt):
    """The paper's trees have small leaves, so they take most of it."""
    return int(attempt * (400 + cohort_megabytes(wildcards) * (10 + 0.12 * config["application"]["trees"])))


def cohort_minutes(wildcards, attempt):
    trees = config["application"]["trees"] * (4 + config["application"]["imputations"])
    return int(attempt * (5 + trees * cohort_megabytes(wildcards) / 1000))


def check_cohorts():
    for name, entry in COHORTS.items():
        given = {key for key in ("time", "start", "end") if key in cohort_keywords(name)}
        if given not in ({"time"}, {"start", "end"}):
            sys.exit(f"Error: Config: cohorts.{name}.read needs either time, or both start and end.")
        if "file" in entry and not cohort_file(name).is_file():
            sys.exit(f"Error: Config: cohorts.{name}.file is {entry['file']}, which does not exist.")
        if "seed" in entry and entry.get("example") != "kidney":
            sys.exit(f"Error: Config: cohorts.{name}.seed is only for the kidney example.")


check_cohorts()
