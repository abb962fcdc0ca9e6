"""`subforest validate`."""

import sys
import warnings
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option

from subforest.cli import options as o
from subforest.core.errors import InputError
from subforest.core.files import result_folders

if TYPE_CHECKING:
    from subforest.tasks.request import Request

AcrUnit = StrEnum("AcrUnit", {"mg_g": "mg/g", "mg_mmol": "mg/mmol"})
Region = StrEnum("Region", {"other": "non-north-america", "north_america": "north-america"})
Comparator = StrEnum("Comparator", {"forest": "forest", "fine_gray": "fine-gray", "cox": "cox"})


def _option(metavar: str, text: str, **more: Any) -> Any:
    return Option(metavar=metavar, help=text, show_default=False, case_sensitive=False, **more)


Risk = Annotated[
    list[str] | None,
    _option(
        "COLUMNS", "Predicted risks, from 0 to 1: a column per horizon, as [NAME=]r2,r5. Repeat per model."
    ),
]
Model = Annotated[
    list[Path] | None, _option("FILE", "A forest saved by `subforest fit`. Repeat for several.")
]
Kfre = Annotated[bool, Option("--kfre", help="The 4-variable Kidney Failure Risk Equation, at 2 or 5 years.")]
Acr = Annotated[str | None, _option("COLUMN", "KFRE: urine albumin-to-creatinine ratio (default acr).")]
AcrIn = Annotated[AcrUnit | None, _option("UNIT", "KFRE: mg/g or mg/mmol. Required.")]
Regions = Annotated[
    list[Region] | None, _option("NAME", "KFRE: north-america or non-north-america (default both).")
]
Age = Annotated[str | None, _option("COLUMN", "KFRE: age in years (default age).")]
Sex = Annotated[str | None, _option("COLUMN", "KFRE: sex (default sex, or male).")]
Male = Annotated[
    str | None, _option("LABEL", "KFRE: the value that means male, if not plain from the words.")
]
Egfr = Annotated[str | None, _option("COLUMN", "KFRE: eGFR in mL/min/1.73 m² (default egfr).")]
Compare = Annotated[
    list[Comparator] | None,
    _option("MODEL", "Also fit a forest, fine-gray or cox model on other patients. Repeat for several."),
]
Train = Annotated[Path | None, _option("FILE", "The other patients, in a file laid out like COHORT.")]
Holdout = Annotated[float | None, _option("SHARE", "Or validate on this random share, and fit on the rest.")]
Log = Annotated[
    list[str] | None, _option("COLUMN", "A covariate that the regressions take the logarithm of.")
]
Trees = Annotated[int, _option("N", "Trees in the compared forest (default 500).", min=1)]
Subgroup = Annotated[
    list[str] | None,
    _option("RULE", "Such as 'age>=70', 'sex=female & egfr<15', or a column, for each value. Repeatable."),
]
AdminTime = Annotated[
    str | None,
    _option(
        "COLUMN", "When follow-up would have closed: a column, or one date. Adds the censoring-complete C."
    ),
]
Imputation = Annotated[
    str | None, _option("COLUMN", "Numbers the stacked imputed data sets, which are pooled by Rubin's rules.")
]
Recalibrate = Annotated[
    bool, Option("--recalibrate", help="Add each given model with level and slope refitted.")
]
Level = Annotated[
    bool, Option("--recalibrate-intercept", help="Add each given model with its level refitted.")
]
Threshold = Annotated[
    list[float] | None,
    _option("RISK", "For net benefit (default 0.1, 0.2, 0.4; less if risks are low). Repeatable."),
]
Groups = Annotated[int | None, _option("N", "Risk groups in the calibration plots (default up to 10).")]
Bandwidth = Annotated[
    float | None, _option("SHARE", "Of patients on each side, for the calibration curve (default plug-in).")
]
Bootstrap = Annotated[int | None, _option("N", "Replicates for ICI, E50, E90 and Emax (default up to 200).")]
Figures = Annotated[Path | None, _option("DIR", "Folder for the figures (default figures, within --out).")]


def validate(
    context: Context,
    cohort: o.CohortFile,
    status: o.Status,
    horizon: o.Horizons,
    out: o.OutFolder,
    time: o.Time = None,
    start: o.Start = None,
    end: o.End = None,
    time_unit: o.TimeUnit = None,
    event: o.Event = None,
    competing: o.Competing = None,
    censored: o.Censored = None,
    risk: Risk = None,
    model: Model = None,
    kfre: Kfre = False,
    acr: Acr = None,
    acr_unit: AcrIn = None,
    region: Regions = None,
    age: Age = None,
    sex: Sex = None,
    male: Male = None,
    egfr: Egfr = None,
    compare: Compare = None,
    train: Train = None,
    holdout: Holdout = None,
    log: Log = None,
    trees: Trees = 500,
    subgroup: Subgroup = None,
    admin_time: AdminTime = None,
    imputation: Imputation = None,
    recalibrate: Recalibrate = False,
    recalibrate_intercept: Level = False,
    threshold: Threshold = None,
    groups: Groups = None,
    bandwidth: Bandwidth = None,
    bootstrap: Bootstrap = None,
    figures: Figures = None,
    id: o.Id = None,
    covariates: o.Covariates = None,
    exclude: o.Exclude = None,
    keep: o.Keep = None,
    categorical: o.Categorical = None,
    missing: o.Missing = None,
    detection_limits: o.DetectionLimits = False,
    sheet: o.Sheet = None,
    date_order: o.DateOrder = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    seed: o.Seed = 0,
    threads: o.Threads = None,
    quiet: o.Quiet = False,
) -> None:
    """Validate predicted risks, ignoring and accounting for competing events.

    \b
    Give any of --risk, --model, --kfre and --compare. Writes measures.csv, report.html, tables and figures.
    subforest validate cohort.csv --time years --status status --horizon 5 --risk risk_5y --out results"""
    _run(cohort, o.cohort_keywords(context), _request(context.params), out, figures, quiet)


def _request(given: dict[str, Any]) -> "Request":
    from subforest.tasks.request import Equation, Request, Training

    given = {name: value for name, value in given.items() if value not in (None, (), [])}
    equation = {
        name: str(given[name]) for name in ("acr", "acr_unit", "age", "sex", "male", "egfr") if name in given
    }
    if not given["kfre"] and (equation or "region" in given):
        raise InputError(f"--{next(iter(equation), 'region').replace('_', '-')} goes with --kfre.")
    keywords: dict[str, Any] = {
        name: given[name] for name in ("groups", "bandwidth", "bootstrap") if name in given
    }
    if "threshold" in given:
        keywords["thresholds"] = given["threshold"]
    train = Path(given["train"]) if "train" in given else None
    compared = [str(name) for name in given.get("compare", ())]
    return Request(
        horizons=given["horizon"],
        risks=given.get("risk", ()),
        models=[Path(path) for path in given.get("model", ())],
        kfre=Equation(regions=[*map(str, given.get("region", ()))], **equation) if given["kfre"] else None,
        training=Training(compared, train, given.get("holdout"), given.get("log", ()), given["trees"]),
        subgroups=given.get("subgroup", ()),
        admin_time=given.get("admin_time"),
        imputation=given.get("imputation"),
        recalibrate="intercept" if given["recalibrate_intercept"] else given["recalibrate"],
        seed=given["seed"],
        threads=given.get("threads", -1),
        verbose=not given["quiet"] and sys.stderr.isatty(),
        options=keywords,
    )


def _run(
    cohort: Path, keywords: dict, request: "Request", out: Path, figures: Path | None, quiet: bool
) -> None:
    from subforest.reports.validation import cautions, write_validation
    from subforest.reports.validation_findings import findings
    from subforest.tasks.validate import validate_cohort
    from subforest.validation.inputs import EVERYONE

    folders = [out, out / "figures" if figures is None or figures.resolve() == out.resolve() else figures]
    names = ["report.html", "measures.csv", "tables/counts.csv", "tables/risk_groups.csv"]
    with result_folders(folders, "validate", names=names, inputs=[cohort, *request.files]) as (draft, drawn):
        validated = validate_cohort(cohort, keywords, request)
        write_validation(validated, draft, drawn)
    for caution in dict.fromkeys([*validated.remarks, *cautions(validated)]):
        warnings.warn(caution, stacklevel=1)
    if not quiet:
        dropped = sum(map(len, validated.cohort.left_out.values()))
        left_out = f"; {dropped:,} rows left out, as the report lists" * bool(dropped)
        print(f"{len(validated.cohort):,} {'synthetic ' * validated.cohort.synthetic}patients{left_out}.")
        print(*findings(validated.result, EVERYONE, validated.words), sep="\n")
        print(f"Report: {out / 'report.html'}")
