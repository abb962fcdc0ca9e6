# The study of Behning et al.: its place among the engine's studies, its paths, and what its rules use.

from subforest.papers.behning import catalogue
from subforest.papers.behning.config import authors_files
from subforest.papers.behning.design import NAME as BEHNING

WRITERS = "reports.behning.tables"
TABLES, PLOTS = RESULTS / "study", FIGURES / "study"
AUTHORS = authors_files(DESIGN, CONFIG.authors_results)
DRAWN = catalogue.figures(DESIGN, compared=bool(AUTHORS))
SETUP_FILES = [source for source in DESIGN.sources.values() if Part(source).is_file]
SETUP_HASHES = [source_hash(f"subforest.{WRITERS}"), *map(contents_hash, SETUP_FILES)]
FITS = len(DESIGN.scenarios) * sum(map(DESIGN.replicates_of, DESIGN.methods))
TABLE_MEMORY = 300 + FITS / 400  # the table of replicates is held whole


def fit_size(method):
    """How large one of the method's fits is, where the paper's forest is 1."""
    trees = DESIGN.settings_of(method).get("n_estimators", 500)
    return max(1, DESIGN.n / 1000) * max(1, DESIGN.k / 20) * (8 if DESIGN.is_model(method) else trees / 500)


SIZES = list(map(fit_size, DESIGN.methods))
STUDIES[BEHNING] = (
    DESIGN.study(),
    0.2 * max(1, DESIGN.p / 50) * sum(SIZES) / len(SIZES),  # seconds: some three times what a fit takes
    350 + 25 * max(SIZES) + DESIGN.n * DESIGN.p / 20_000,
)


def behning_fits(wildcards):
    return fitted(BEHNING)


def figure_files(figures):
    """Snakemake's own report shows the first format."""
    first, *others = CONFIG.figure.formats
    shown = [reported(PLOTS / f"{figure.name}.{first}", figure) for figure in figures]
    return shown + [PLOTS / f"{figure.name}.{kind}" for kind in others for figure in figures]


def drawing_seconds(figures):
    return 1 + len(figures) * len(CONFIG.figure.formats) * (0.1 + 0.025 * len(DESIGN.q) * len(DESIGN.b))


def named_tables(descriptions):
    marked = partial(report, category="Study", subcategory="Gathered tables")
    return [marked(TABLES / f"{name}.csv", labels={"Shows": text}) for name, text in descriptions.items()]


def reported(path, output):
    """The path, marked for `snakemake --report`."""
    labels = {"Shows": output.title, "Paper": output.paper or "-"}
    section = catalogue.SECTIONS[output.section]
    return report(path, "../report/study.rst", category="Study", subcategory=section, labels=labels)


def captions(outputs):
    """Each legend once, with the titles that it belongs to."""
    legends = dict.fromkeys(output.legend for output in outputs)
    return [("; ".join(o.title for o in outputs if o.legend == legend), legend) for legend in legends]
