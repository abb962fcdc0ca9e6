# The study's paths, and the functions that its rules use.

from subforest.papers.behning import catalogue, chunks
from subforest.papers.behning.config import authors_files
from subforest.papers.behning.design import fingerprint, number

STORE, TABLES, PLOTS = RESULTS / "chunks", RESULTS / "study", FIGURES / "study"
CHUNKS = chunks.plan(STORE, DESIGN, CONFIG.chunk_size, check=workflow.is_main_process)
AUTHORS = authors_files(DESIGN, CONFIG.authors_results)
DRAWN = catalogue.figures(DESIGN, compared=bool(AUTHORS))
COMPARED = "--compared" if AUTHORS else "--no-compared"
TABLE_MEMORY = 200 + len(DESIGN.cells()) * DESIGN.replicates / 1500  # the table of replicates is held whole


def limits_of(wildcards):
    """The interval limits of the job's q, or of every q if it runs the whole grid."""
    values = [wildcards.q] if wildcards.get("q") else DESIGN.q
    return [ancient(str(chunks.limits_path(STORE, DESIGN, wildcards.setup, q))) for q in values]


def population_of(wildcards):
    return json.dumps(DESIGN.population(wildcards.setup), sort_keys=True)


def recipe_of(wildcards):
    return json.dumps(DESIGN.recipe(wildcards.setup, wildcards.method), sort_keys=True)


def fit_size(wildcards):
    """How large one of the job's forests is, where the paper's is 1."""
    settings = DESIGN.recipe(wildcards.setup, wildcards.method)["overrides"]
    return max(1, DESIGN.n / 1000) * max(1, DESIGN.k / 20) * settings.get("n_estimators", 500) / 500


def fit_memory(wildcards):
    return 300 + 25 * fit_size(wildcards) + DESIGN.n * DESIGN.p / 20_000


def fit_minutes(wildcards):
    """Half a second per forest of the paper's size, some ten times what it takes, and time to compile."""
    forests = int(wildcards.last) - int(wildcards.first) + 1
    forests *= 1 if wildcards.get("q") else len(DESIGN.q) * len(DESIGN.b)
    seconds = 0.5 * forests * fit_size(wildcards) * max(1, DESIGN.p / 50)
    return 3 + seconds / 60


def named_table(name, shows):
    path = TABLES / f"{name}.csv"
    return report(path, category="Study", subcategory="Gathered tables", labels={"Shows": shows})


def named_tables(descriptions):
    return [named_table(*item) for item in descriptions.items()]


def reported(path, output):
    """The path, marked for `snakemake --report`."""
    labels = {"Shows": output.title, "Paper": output.paper or "-"}
    section = catalogue.SECTIONS[output.section]
    return report(path, "../report/study.rst", category="Study", subcategory=section, labels=labels)


def captions(outputs):
    """Each legend once, with the titles that it belongs to."""
    legends = dict.fromkeys(output.legend for output in outputs)
    return [("; ".join(o.title for o in outputs if o.legend == legend), legend) for legend in legends]
