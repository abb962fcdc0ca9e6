"""Every figure and table of the study: its file name, its number in the paper, and its caption."""

from collections.abc import Iterator
from typing import NamedTuple

from subforest.papers.behning.design import PAPER_METHODS, PUBLISHED_VARIANTS, Design
from subforest.simulation.design.study import spelled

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
    "scores": "Mean and SD of the paper's C-index and of the IBS",
    "curves": "Mean CIF, bias and MSE by time, with Monte Carlo errors",
    "measures": "Mean and SD of each score, their Monte Carlo errors, and the count of undefined scores",
    "contrasts": "Each score less the reference's, paired by replicate, and the replicates needed",
    "fits": "The seconds that each fit took, and any failure",
    "importance": "Covariates ranked by mean permutation importance",
    "differences": "Mean CIF less the reference's, paired by replicate",
    "status_shares": "Shares of each status over replicates",
}
ILLUSTRATION = {
    "imputed_times": "True against imputed censoring times, in one replicate of each scenario",
    "censoring_curves": "The spread of G over trees and over nodes in one replicate",
}
COMPARISON = {
    "comparison": "Each difference from the authors' results, with its Monte Carlo error and tolerance",
    "comparison_summary": "The largest differences, and whether the tolerances are met",
}
_GRID = "Rows raise the censoring (b), columns the share of events of interest (q)."
_BARS = "Bars are 95% Monte Carlo limits."
_BANDS = "Bands are 95% Monte Carlo limits."
_BATCH_BARS = "Bars are 95% t limits from ten batches of replicates, which is the paper's Monte Carlo error."


class Score(NamedTuple):
    """A measure by which methods are judged.

    With `digits`, it has figures and tables of its own. The paper numbers them from `figure` and `table` on.
    """

    label: str
    heading: str
    meaning: str
    digits: int | None = None
    figure: int | None = None
    table: int | None = None


SCORES = {
    "c_index": Score(
        "C-index that censors competing events",
        "C-index, competing censored",
        "It takes competing events for censorings, so it rewards a method for ranking the cause-specific "
        "hazard, and not the risk.",
        digits=3,
        figure=8,
        table=1,
    ),
    "c_wolbers": Score(
        "C-index of Wolbers",
        "C-index, Wolbers",
        "It keeps a subject with a competing event as one who never has the event, so it judges the ranking "
        "of risks. These are taken at the last time but one.",
        digits=3,
    ),
    "ibs": Score(
        "integrated Brier score",
        "IBS",
        "It is the mean squared gap between risk and outcome, weighted for censoring, over all times.",
        digits=4,
        figure=12,
        table=3,
    ),
    "bias": Score(
        "bias", "Bias", "A subject's predicted less true CIF, averaged over all times but the last."
    ),
    "mse": Score("mean squared error", "MSE", "The square of that difference, averaged in the same way."),
}
_SHOWN = {name: score for name, score in SCORES.items() if score.digits}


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
        found += _of_importance(design, setup)
    return sorted(found, key=lambda output: list(SECTIONS).index(output.section))


def tables(design: Design) -> list[Output]:
    cells = "Mean (SD) over replicates. Square brackets count the replicates in which it is undefined."
    found = []
    for measure, score in _SHOWN.items():
        for setup in design.sources:
            paper, legend = _paper(design, setup, "Table S", score.table), f"{score.meaning} {cells}"
            found.append(_per_setup(setup, measure, "scores", paper, f"The {score.label}", legend, measure))
    return found


def has_batch_errors(design: Design, setup: str, measure: str) -> bool:
    """Only the paper's own figures keep its errors over batches, which are noisier than SD / sqrt(n)."""
    return design.is_the_papers(setup) and SCORES[measure].figure is not None


def _of_the_whole(design: Design) -> Iterator[Output]:
    setup, q, b = design.showcase_scenario
    where, own = f"setup {setup}, q = {spelled(q)}, b = {spelled(b)}", design.is_the_papers(setup)
    if "1" in design.sources:
        legend = "A subject's predictor is the leaf that their covariates lead to."
        paper, title = _paper(design, "1", "Figure ", 1), "The predictors of setup 1"
        yield Output("predictor_trees", "design", paper, title, legend, "predictor_trees")
    title = f"True and imputed censoring times, setup {setup}"
    legend = (
        "The training subjects with a competing event, in one replicate of each scenario. MSE is the mean "
        f"squared difference between a subject's true and imputed times. {_GRID}"
    )
    yield Output("imputed_times", "design", "Figure S3" if own else "", title, legend, "imputed_times")
    for method, over, paper in (("root", "trees", "Figure S4"), ("node", "nodes", "Figure S5")):
        name, title = f"censoring_curves_{method}", f"The spread of the censoring curve G over {over}"
        legend = (
            f"Life-table estimates in one replicate of {where}. MSE is the mean squared difference between "
            f"true and imputed censoring times, over one draw in each of these {over}."
        )
        yield Output(name, "design", paper if own else "", title, legend, "censoring_curves", (method,))
    if design.explains_departures:
        legend = (
            f"Mean CIF less the reference's in {where}. (a): the right child's counts read the observed "
            "times, not the imputed. (b): the draw reads G two times early and leaves no mass for the last "
            f"time. {_BANDS}"
        )
        title = "Each departure's own share"
        yield Output("departure_shares", "published", "", title, legend, "departure_shares")


def _of_risks(design: Design, setup: str, compared: bool) -> Iterator[Output]:
    legend = f"The predicted CIF, averaged over test subjects and replicates, and the true one. {_GRID}"
    paper = _paper(design, setup, "Figure ", 2)
    yield _per_setup(setup, "calibration", "calibration", paper, "Calibration graph", legend)
    legend = "Bars are reference limits, m ± 1.96 √(m (1 − m) / replicates)."
    paper = _paper(design, setup, "Figure S", 6)
    yield _per_setup(setup, "cif_limits", "calibration", paper, "Mean CIF at three times", legend)
    yield _per_setup(setup, "bias", "truth", "", "Bias", f"Mean predicted less true CIF. {_BANDS} {_GRID}")
    legend = (
        f"Against each test subject's true CIF, averaged over times 1 to {design.k - 1}. The dashed line is "
        f"the Aalen-Johansen curve of the training set, which uses no covariates. {_BARS}"
    )
    yield _per_setup(setup, "mse", "truth", "", "Mean squared error", legend)
    legend = "Boxes span the middle half of the replicates, whiskers the middle 95%."
    paper = _paper(design, setup, "Figure S", 1)
    yield _per_setup(setup, "status_shares", "design", paper, "Shares of each status", legend)
    if "reference" in design.methods and set(PUBLISHED_VARIANTS) & set(design.methods_of(setup)):
        legend = (
            "Mean CIF less the reference's on the same replicates, for the methods as the paper describes "
            f"them and as its code runs them. {_BANDS}"
        )
        yield _per_setup(setup, "published_variants", "published", "", "Root and node imputation", legend)
    if compared and setup in ("1", "2"):
        legend = "Lines are ours. Circles are the results of Behning et al. (2024), from their result files."
        yield _per_setup(setup, "comparison", "comparison", "", "Our mean CIF and the published one", legend)


def _of_scores(design: Design, setup: str) -> Iterator[Output]:
    """The paper shows a score's mean in setup 1, its SD there, and then both in setup 2."""
    for measure, score in _SHOWN.items():
        legend = f"{score.meaning} {_BATCH_BARS if has_batch_errors(design, setup, measure) else _BARS}"
        statistics = {"mean": "Mean", "sd": "SD"} if score.figure else {"mean": "Mean"}
        for offset, (statistic, word) in enumerate(statistics.items()):
            paper = _paper(design, setup, "Figure S", score.figure and score.figure + offset, step=2)
            name, title = f"{measure}_{statistic}", f"{word} of the {score.label}"
            yield _per_setup(setup, name, "scores", paper, title, legend, measure, statistic)._replace(
                kind="score"
            )


def _of_importance(design: Design, setup: str) -> Iterator[Output]:
    numbers = {method: 16 + position for position, method in enumerate(PAPER_METHODS)}
    for method in filter(design.has_importance, design.methods_of(setup)):
        paper = _paper(design, setup, "Figure S", numbers.get(method), step=len(PAPER_METHODS))
        title = f"The most important covariates for {method}"
        loss = "test set's scaled Brier score" if design.is_model(method) else "out-of-bag C-index"
        legend = f"The mean fall in the {loss} when a covariate is permuted. {_BARS}"
        output = _per_setup(setup, f"importance_{method}", "importance", paper, title, legend, method)
        yield output._replace(kind="importance")


def _per_setup(
    setup: str, name: str, section: str, paper: str, title: str, legend: str, *more: str
) -> Output:
    return Output(
        f"{name}_setup{setup}", section, paper, f"{title}, setup {setup}", legend, name, (setup, *more)
    )


def _paper(design: Design, setup: str, prefix: str, first: int | None, step: int = 1) -> str:
    """The paper's name for what is number `first` in setup 1, or nothing in a scenario of the user's own."""
    if first is None or not design.is_the_papers(setup):
        return ""
    return f"{prefix}{first if setup == '1' else first + step}"
