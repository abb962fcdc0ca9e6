"""Measures that are curves over time, from a user's file to the tables and figures."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from simulation.study_files import ENTRY, FILES, PLAN, planned, results, study_of, write
from subforest.core.errors import InputError
from subforest.reports.study.figure import over_factors, over_time
from subforest.reports.study.page import is_synthetic
from subforest.reports.study.report import write_study
from subforest.simulation.options import StudyEntry
from subforest.simulation.results import Results
from subforest.simulation.run.runner import Runner
from subforest.simulation.run.trial import examine

pytestmark = pytest.mark.usefixtures("folder")
HEAD = "import numpy as np\ndef curve(y, risks, times, truth):\n    "
LOOK = {"figure": {"dpi": 30, "formats": ["png"]}}


def test_a_curve_is_summarised_and_drawn_at_each_time(monkeypatch):
    errors = (
        "{'summed': np.cumsum((risks - truth).mean(axis=0)), 'endless': np.where(times < 4, times, np.inf)}"
    )
    unlucky = FILES["guess.py"].replace("return", "assert seed % 3; return")
    write({"sums.py": f"{HEAD}return {errors}", "unlucky.py": unlucky})
    methods = {"truth": "truth", "unlucky": "unlucky.py"}
    entry = {"measures": ["bias", "sums.py"], "times": [1, 2, 3, 4], "methods": methods, "replicates": 9}
    plan = planned(monkeypatch, **entry)
    long, _ = results(plan)
    bias = long.query("scenario == 1 and method == 'unlucky' and measure == 'bias'").value.dropna()
    sums = bias.to_numpy().reshape(-1, 4).cumsum(axis=1)
    assert 1 < len(sums) < 9

    found = Results.of(plan, StudyEntry.of(**ENTRY | entry))
    paired = found.contrasts.query("scenario == 1 and measure == 'summed'")
    np.testing.assert_allclose(paired[["difference", "mc_error"]].T, [sums.mean(axis=0), stats.sem(sums)])
    assert found.summary.query("measure == 'endless'").undefined.tolist()[:4] == [0, 0, 0, 9]
    axes = over_time(found.summary.query("measure == 'summed'"), found.scenarios, "").axes[1]
    np.testing.assert_allclose(axes.lines[1].get_xydata().T, [[1, 2, 3, 4], sums.mean(axis=0)])
    time, edge = axes.collections[1].get_paths()[0].vertices.T
    limits = stats.ttest_1samp(sums[:, -1], 0).confidence_interval()
    assert [edge[time == 4].min(), edge[time == 4].max()] == pytest.approx(list(limits))
    # The page compares the methods on the replicates in which neither failed.
    compared = found.compared.summary.query("scenario == 1 and measure == 'bias'")
    assert set(compared.undefined) == {9 - len(sums)}


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (f"{HEAD}return risks.mean()", r"curve must return a number for each of the 2 times, .* shape \(\)"),
        (f"{HEAD}return {{'a': risks[:, 0]}}", r"shape \(40,\)"),
        (f"{HEAD}return {{'seconds': times}}", "The name seconds is taken"),
        ("def measure(y, risk, time, truth):\n    return risk", "measure must return a number"),
        ("def score(): ...", "must define the function measure or curve"),
    ],
)
def test_a_faulty_measure_is_named(code, message):
    write({"bad.py": code})
    with pytest.raises(InputError, match=f"bad.py.*{message}"):
        examine(Runner(study_of(measures=["bad.py"])), 0)


def test_a_curve_cannot_change_the_risks_and_beside_a_measure_is_only_a_helper():
    both = f"{HEAD}1 / 0\ndef measure(y, risk, time, truth):\n    return time"
    write({"vandal.py": f"{HEAD}risks[:] = truth[:] = times[:] = 0\n    return times", "both.py": both})
    runner = Runner(study_of(measures=["vandal.py", "both.py"]))
    data = runner.draw(0, 0)
    fit = runner.fit(0, data)
    assert list(runner.scored(data, fit)["both"]) == [0.5, 1]
    assert fit["risk"].all() and data.truth.all()


def test_a_study_whose_every_fit_failed_still_has_its_tables_and_page(monkeypatch):
    write({"bad.py": "def fit_predict(*data):\n    1 / 0"})
    entry = {"methods": {"bad": "bad.py"}, "replicates": 2}
    results(planned(monkeypatch, **entry))
    write_study(PLAN, StudyEntry.of(**ENTRY | entry | LOOK), Path("out"), Path("figures"))
    assert "Every fit failed" in Path("out/report.html").read_text()
    assert len(pd.read_csv("out/fits.csv")) == 4 and pd.read_csv("out/summary.csv").empty


def test_the_bars_count_only_the_replicates_that_are_defined():
    columns = {"scenario": 0, "time": 1.0, "mean": 0.0, "mc_error": 1.0, "replicates": 50, "undefined": 47}
    means = pd.DataFrame({"method": pd.Categorical(["a"]), **columns})
    (bar,) = over_factors(means, pd.DataFrame(index=[0]), "").axes[0].collections[0].get_segments()
    assert bar[:, 1] == pytest.approx(stats.t.interval(0.95, 2))


@pytest.mark.parametrize(("function", "expected"), [("simulate", True), ("split", False)])
def test_a_cohort_is_not_called_synthetic_wherever_its_function_is_defined(function, expected):
    write(
        {"both.py": "def simulate(rng): ...\ndef split(rng): ...", "data.py": f"from both import {function}"}
    )
    assert is_synthetic(study_of()) == expected
