"""The commands on synthetic cohorts with delayed entry, a subcohort, or several rows for each patient."""

import warnings

import numpy as np
import pandas as pd
import pytest

from age_cohort import by_age
from subforest import load
from subforest.cli import app


def run(*arguments):
    with warnings.catch_warnings(record=True, action="always") as caught:
        app([*map(str, arguments), "--quiet"], standalone_mode=False)
    return " ".join(str(each.message) for each in caught)


def measures(folder):
    table = pd.read_csv(folder / "measures.csv").query("approach == 'accounting'")
    return table.groupby("measure").estimate.first()


def test_a_model_by_age_is_fitted_compared_and_validated_over_a_window(tmp_path):
    X, y = by_age(1200)
    last = y.time.idxmax()  # this patient enters after all the others have left, the last by an event
    y.loc[y.time.drop(last).idxmax(), "status"] = 2
    y.loc[last, ["entry", "time"]] = y.time.drop(last).max() + np.array([0.5, 12])
    X.join(y).to_csv(tmp_path / "old.csv", index=False)
    pd.concat(by_age(3000, seed=1, factor=2), axis=1).to_csv(tmp_path / "new.csv", index=False)
    design = "--time", "time", "--entry", "entry", "--window", 5
    run("fit", tmp_path / "old.csv", *design, "--method", "cause-specific", "--out", tmp_path / "fit")
    assert "No covariates" in set(pd.read_csv(tmp_path / "fit/comparison.csv").model)
    assert "also knows when each patient entered" in (tmp_path / "fit/report.html").read_text()
    assert measures(tmp_path / "fit")["oe"] == pytest.approx(1, abs=0.1)
    run("validate", tmp_path / "new.csv", *design, "--model", tmp_path / "fit", "--out", tmp_path / "checked")
    assert measures(tmp_path / "checked")["oe"] == pytest.approx(1.85, abs=0.3)


def test_complete_cases_of_a_subcohort_stand_for_the_whole_cohort(tmp_path):
    rng = np.random.default_rng(0)
    x, member = rng.normal(size=4000), rng.random(4000) < 0.2
    wait = rng.exponential(80 * np.exp(-0.5 * x))
    d = pd.DataFrame({"x": x, "time": wait.clip(max=rng.uniform(6, 9, 4000)), "subcohort": 1 * member})
    d["status"] = 1 * (d.time == wait)
    d["x"] = d.x.mask(rng.random(4000) < np.where(d.status, 0.05, 0.4))
    d[member | (d.status == 1)].to_csv(tmp_path / "sample.csv", index=False)
    design = "--time", "time", "--subcohort", "subcohort", "--cohort-size", 4000, "--complete-cases"
    run("fit", tmp_path / "sample.csv", *design, "--horizon", 5, "--method", "cox", "--out", tmp_path / "fit")
    assert measures(tmp_path / "fit")["observed"] == pytest.approx(np.mean(wait < 5), rel=0.05)
    page = (tmp_path / "fit/report.html").read_text()
    assert "undersampled" not in page and "case-cohort sample" in page.partition("Methods")[2]


def test_covariates_that_change_between_periods_are_named(tmp_path):
    X, y = by_age(400)
    d = X.join(y).assign(id=X.index)
    middle = (d.entry + d.time) / 2
    halves = [d.assign(time=middle, status=0), d.assign(entry=middle, marker=d.marker + 1)]
    pd.concat(halves).to_csv(tmp_path / "periods.csv", index=False)
    design = "--time", "time", "--entry", "entry", "--id", "id", "--window", 5
    said = run("fit", tmp_path / "periods.csv", *design, "--method", "cox", "--out", tmp_path / "fit")
    assert "The values of 'marker' change" in said


def test_fine_gray_flags_a_start_by_which_most_have_had_an_event(tmp_path):
    pd.concat(by_age(1200), axis=1).to_csv(tmp_path / "old.csv", index=False)
    design = "--time", "time", "--entry", "entry", "--window", 5
    said = run("fit", tmp_path / "old.csv", *design, "--method", "fine-gray", "--out", tmp_path / "fit")
    assert "Where time is age, prefer" in said
    new = pd.DataFrame({"marker": [0, 0], "male": 1})
    flags = load(tmp_path / "fit/model.npz").predict_flagged(new, given=[56, 78], window=5)[1]
    assert list(flags) == [1] and "unreliable" in flags[1]
