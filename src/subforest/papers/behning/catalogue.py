"""Every figure and table of the study: its file name, its number in the paper, and its caption."""

from collections.abc import Iterator
from typing import NamedTuple

from subforest.papers.behning.design import PAPER_METHODS, PUBLISHED_VARIANTS, Design, number

SECTIONS = {
    "calibration": "Calibration",
    "truth": "Error against the true risk",
    "scores": "C-index and integrated Brier score",
    "importance": "Variable importance",
    "published": "The published root and node curves",
    "comparison": "Comparison with the authors' results",
    "design": "The simulated data",
}
GATHERED = {
    "replicates": "Scores, a row per replicate, scenario and method",
    "mean_cif": "Mean predicted and true CIF by time",
    "scores": "Mean and SD of the C-index and of the IBS",
    "curves": "Mean CIF, bias and MSE by time, with Monte Carlo errors",
    "measures": "Mean and SD of each score, their batch errors, and the count of undefined scores",
    "importance": "Covariates ranked by mean permutation importance",
    "differences": "Mean CIF less the reference's, paired by replicate",
    "status_shares": "Shares of each status over replicates",
}
ILLUSTRATION = {
    "imputed_times": "True against imputed censoring times in one replicate",
    "censoring_curves": "The spread of G over trees and over nodes in one replicate",
}
COMPARISON = {
    "comparison": "Each difference from the authors' results, with its Monte Carlo error and tolerance",
    "comparison_summary": "The largest differences, and whether the tolerances are met",
}
_GRID = "Rows raise the censoring (b), columns the share of events of interest (q)."
_BARS = "Bars span 1.96 Monte Carlo errors, from ten batches, to each side."
SCORES = {"c_index": "C-index", "ibs": "integrated Brier score"}


class Output(NamedTuple):
    """`kind` names what draws it, from `arguments`. `paper` is empty for what the paper lacks."""

    name: str
    section: str
    paper: str
    title: str
    legend: str
    kind: str
    arguments: tuple[str, ...] = ()

    @property
    def caption(self) -> str:
        return f"{self.title}{f' ({self.paper} of the paper)' if self.paper else ''}. {self.legend}"


def figures(design: Design, compared: bool = False) -> list[Output]:
    """The figures that this design allows, in the order of `SECTIONS`."""
    found = list(_of_the_whole(design))
    for setup in design.sources:
        found += [*_of_risks(design, setup, compared), *_of_scores(design, setup)]
    return sorted(found, key=lambda output: list(SECTIONS).index(output.section))


def tables(design: Design) -> list[Output]:
    legend = "Mean (SD) over replicates. Square brackets count the replicates in which it is undefined."
    return [
        _per_setup(setup, measure, "scores", _paper("Table S", first, setup), f"The {label}", legend, measure)
        for (measure, label), first in zip(SCORES.items(), (1, 3), strict=True)
        for setup in design.sources
    ]


def _of_the_whole(design: Design) -> Iterator[Output]:
    setup, q, b = design.example
    where = f"setup {setup}, q = {number(q)}, b = {number(b)}"
    if "1" in design.sources:
        legend = "A subject's predictor is the leaf that their covariates lead to."
        title = "The predictors of setup 1"
        yield Output("predictor_trees", "design", "Figure 1", title, legend, "predictor_trees")
    title = "True and imputed censoring times"
    legend = (
        f"The training subjects with a competing event in one replicate of {where}. A circle's area counts "
        "subjects. MSE is the mean squared difference between the two times."
    )
    yield Output("imputed_times", "design", "Figure S3", title, legend, "imputed_times")
    for method, over, paper in (("root", "trees", "Figure S4"), ("node", "nodes", "Figure S5")):
        title = f"The spread of the censoring curve G over {over}"
        legend = (
            f"Life-table estimates in one replicate of {where}. MSE is the mean squared difference between "
            f"true and imputed censoring times, over one draw in each of these {over}."
        )
        yield Output(
            f"censoring_curves_{method}", "design", paper, title, legend, "censoring_curves", (method,)
        )
    if design.explains_departures:
        legend = (
            f"Mean CIF less the reference's in {where}. (a): the right child's counts read the observed "
            "times, not the imputed. (b): the draw reads G two times early and leaves no mass for the last "
            "time. Bands span 1.96 Monte Carlo errors to each side."
        )
        title = "Each departure's own share"
        yield Output("departure_shares", "published", "", title, legend, "departure_shares")


def _of_risks(design: Design, setup: str, compared: bool) -> Iterator[Output]:
    legend = f"The predicted CIF, averaged over test subjects and replicates, and the true one. {_GRID}"
    yield _per_setup(
        setup, "calibration", "calibration", _paper("Figure ", 2, setup), "Calibration graph", legend
    )
    legend = "Bars are the paper's reference limits, m ± 1.96 √(m (1 − m) / replicates)."
    paper = _paper("Figure S", 6, setup)
    yield _per_setup(setup, "cif_limits", "calibration", paper, "Mean CIF at three times", legend)
    legend = f"Mean predicted less true CIF. Bands span 1.96 Monte Carlo errors to each side. {_GRID}"
    yield _per_setup(setup, "bias", "truth", "", "Bias", legend)
    legend = (
        f"Against each test subject's true CIF, averaged over times 1 to {design.k - 1}. The dashed line is "
        f"the Aalen-Johansen curve of the training set, which uses no covariates. {_BARS}"
    )
    yield _per_setup(setup, "mse", "truth", "", "Mean squared error", legend)
    legend = "Boxes span the middle half of the replicates, whiskers the middle 95%."
    yield _per_setup(
        setup, "status_shares", "design", _paper("Figure S", 1, setup), "Shares of each status", legend
    )
    if "reference" in design.methods and set(PUBLISHED_VARIANTS) & set(design.methods):
        legend = (
            "Mean CIF less the reference's on the same replicates, for the methods as the paper describes "
            "them and as its code runs them. Bands span 1.96 Monte Carlo errors to each side."
        )
        yield _per_setup(setup, "published_variants", "published", "", "Root and node imputation", legend)
    if compared and setup in ("1", "2"):
        legend = "Lines are ours. Circles are the results of Behning et al. (2024), from their result files."
        yield _per_setup(setup, "comparison", "comparison", "", "Our mean CIF and the published one", legend)


def _of_scores(design: Design, setup: str) -> Iterator[Output]:
    for (measure, label), first in zip(SCORES.items(), (8, 12), strict=True):
        for statistic, word, offset in (("mean", "Mean", 0), ("sd", "SD", 2)):
            paper, title = _paper("Figure S", first + offset, setup), f"{word} of the {label}"
            output = _per_setup(
                setup, f"{measure}_{statistic}", "scores", paper, title, _BARS, measure, statistic
            )
            yield output._replace(kind="score")
    for position, method in enumerate(PAPER_METHODS):
        if design.importance and method in design.methods:
            paper = _paper("Figure S", 16 + position, setup, step=len(PAPER_METHODS))
            title = f"The most important covariates for {method}"
            legend = f"The mean fall in the out-of-bag C-index when a covariate is permuted. {_BARS}"
            output = _per_setup(setup, f"importance_{method}", "importance", paper, title, legend, method)
            yield output._replace(kind="importance")


def _per_setup(
    setup: str, name: str, section: str, paper: str, title: str, legend: str, *more: str
) -> Output:
    return Output(
        f"{name}_setup{setup}", section, paper, f"{title}, setup {setup}", legend, name, (setup, *more)
    )


def _paper(prefix: str, first: int, setup: str, step: int = 1) -> str:
    return {"1": f"{prefix}{first}", "2": f"{prefix}{first + step}"}.get(setup, "")
