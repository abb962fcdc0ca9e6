"""`subforest predict`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from subforest.cli import options
from subforest.core.files import result_file


def predict(
    context: Context,
    model: Annotated[
        Path,
        Argument(metavar="MODEL", help="model.npz from `subforest fit`, or its folder.", show_default=False),
    ],
    cohort: options.CohortFile,
    out: options.OutFile,
    horizon: Annotated[
        list[float] | None,
        Option(
            metavar="H", help="In the model's unit of time. Repeat for several. Default: those of the fit."
        ),
    ] = None,
    id: options.Id = None,
    copy: Annotated[list[str] | None, Option(metavar="COLUMNS", help="Copy these into the result.")] = None,
    missing: options.Missing = None,
    detection_limits: options.DetectionLimits = False,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    threads: options.Threads = None,
    quiet: options.Quiet = False,
) -> None:
    """Predict each patient's absolute risk from a fitted forest.

    Columns are matched by name, and no outcome is needed. FILE gets a line per patient: the row number, the
    identifier, and for each horizon H the risk of the event (risk_H) and of a competing one (competing_H).

    \b
    subforest predict fitted/model.npz new_patients.csv --horizon 2 --horizon 5 --out risks.csv
    """
    from subforest.cohort.reader import read_table
    from subforest.core.phrases import counted
    from subforest.models.forest.estimator import SubdistributionForest
    from subforest.reports.tables import table_writer
    from subforest.tasks.fit import predictions

    write = table_writer(out)
    model = model / "model.npz" if model.is_dir() else model
    with result_file(out, "predict", inputs=[model, cohort]) as draft:
        forest = SubdistributionForest.load(model).set_params(n_jobs=threads or -1, verbose=not quiet)
        spelling = {key: value for key, value in options.cohort_keywords(context).items() if key != "id"}
        table = read_table(cohort, getattr(forest, "feature_names_in_", ()), **spelling)
        if id:
            forest.metadata_["id"] = table.find(id)
        risks = predictions(forest, table, horizon, table.find_all(copy))
        write(risks, draft)
    if not quiet:
        unit = forest.metadata_.get("time_unit")
        units = f" Horizons are in {unit}." if unit else ""
        print(f"Wrote the risks of {counted(len(risks), 'patient')} to {out}.{units}", file=sys.stderr)
