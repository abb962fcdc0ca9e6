"""`subforest fit`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from subforest.cli import options
from subforest.core.files import result_folder


def fit(
    context: Context,
    cohort: options.CohortFile,
    status: options.Status,
    horizon: options.Horizons,
    out: options.OutFolder,
    time: options.Time = None,
    start: options.Start = None,
    end: options.End = None,
    time_unit: options.TimeUnit = None,
    event: options.Event = None,
    competing: options.Competing = None,
    censored: options.Censored = None,
    id: options.Id = None,
    covariates: options.Covariates = None,
    exclude: options.Exclude = None,
    keep: options.Keep = None,
    categorical: options.Categorical = None,
    missing: options.Missing = None,
    detection_limits: options.DetectionLimits = False,
    sheet: options.Sheet = None,
    date_order: options.DateOrder = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    trees: options.Trees = None,
    leaf_size: options.LeafSize = None,
    tune: options.Tune = False,
    dependence: Annotated[
        int, Option(metavar="N", min=0, max=24, help="Covariates whose effect to plot.")
    ] = 6,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    quiet: options.Quiet = False,
) -> None:
    """Fit a forest to a cohort, and report on it.

    Writes DIR/model.npz, the self-contained DIR/report.html, and the report's tables and figures.

    \b
    subforest fit cohort.csv --time years --status status --horizon 5 --out fitted
    subforest fit registry.xlsx --start included --end last_seen --status outcome \\
        --event dialysis --event transplant --competing died --censored alive \\
        --horizon 2 --horizon 5 --out fitted
    """
    given = {"n_estimators": trees, "min_samples_leaf": leaf_size, "n_jobs": threads or -1}
    settings = {name: value for name, value in given.items() if value} | {"random_state": seed}
    _fit(cohort, options.cohort_keywords(context), horizon, out, settings, tune, dependence, quiet)


def _fit(
    cohort: Path,
    keywords: dict[str, Any],
    horizon: list[float],
    out: Path,
    settings: dict[str, Any],
    tune: bool,
    dependence: int,
    quiet: bool,
) -> None:
    from subforest.cohort.reader import read_cohort
    from subforest.models.forest.estimator import SubdistributionForest
    from subforest.reports.fit import OUTPUTS, opening_lines, write_results
    from subforest.tasks.fit import analyse, check_fit

    unwritten = {"tuning": not tune, "figures/partial_dependence": not dependence}
    names = [name for name in ("model.npz", *OUTPUTS) if not unwritten.get(name.partition(".")[0])]
    with result_folder(out, "fit", names=names, inputs=[cohort]) as draft:
        patients = read_cohort(cohort, **keywords)
        horizons = check_fit(patients, horizon)
        if not quiet:
            print(*opening_lines(patients), sep="\n", file=sys.stderr)
        forest = SubdistributionForest(**settings, verbose=not quiet)
        summary = write_results(analyse(patients, forest, horizons, tune, dependence), keywords, draft)
    if not quiet:
        print(*summary, f"Wrote {out / 'report.html'} and {out / 'model.npz'}.", sep="\n")
