"""The files of the neutral comparison: its truth, its cohorts, its peers and its figures."""

import importlib
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from subforest import CauseSpecificCox, FineGray
from subforest.core.outcome_frames import as_outcome
from subforest.stats.curves import read_steps
from subforest.stats.risk_table import supported_table

FOLDER = Path(__file__).parents[2] / "studies" / "comparison"
STUDIES = yaml.safe_load((FOLDER / "study.yaml").read_text())["included_studies"]
PROTOCOL = (FOLDER / "protocol.md").read_text()
TIMES = np.array([24.0, 60.0])


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    return importlib.import_module


def test_the_fine_gray_scenario_is_a_fine_gray_model(load):
    scenarios = load("scenarios")
    X, y = scenarios.simulate(np.random.default_rng(0), "fine-gray", n=30_000)
    model, truth = FineGray().fit(X, y), scenarios.true_risk(X, TIMES, "fine-gray")
    assert model.coef_ == pytest.approx([*load("fine_gray_model").EFFECTS, 0, 0, 0, 0], abs=0.035)
    assert model.predict_cif(X, TIMES).mean(axis=0) == pytest.approx(truth.mean(axis=0), abs=0.007)


@pytest.mark.parametrize("scenario", ["hospitals", "ordered-tests", "cured"])
def test_the_records_have_their_true_risks(load, scenario):
    scenarios = load("scenarios")
    X, y = scenarios.simulate(np.random.default_rng(0), scenario, n=30_000)
    truth = scenarios.true_risk(X, TIMES, scenario)
    for _, own in y.groupby(pd.qcut(truth[:, 1], 3), observed=True):
        table = supported_table(as_outcome(own))
        observed = read_steps(table.times, table.aalen_johansen(), TIMES)[:, 0]
        assert observed == pytest.approx(truth[own.index].mean(axis=0), abs=0.015)


def test_the_protocol_lists_what_runs(load):
    rows = set(re.findall(r"[\w-]+", " ".join(re.findall(r"^\| ([^|]+)", PROTOCOL, re.M))))
    assert STUDIES["comparison"]["factors"]["scenario"] == list(load("scenarios").SCENARIOS)
    for study in STUDIES["comparison"], STUDIES["comparison_large"]:
        assert {*study["factors"]["scenario"], *study["methods"]} <= rows


@pytest.mark.parametrize("cohort", STUDIES["comparison_cohorts"]["factors"]["cohort"])
def test_a_split_holds_the_protocols_cohort_once(load, cohort):
    X, y, X_new, y_new = load("cohorts").split(np.random.default_rng(0), cohort)
    assert X.index.equals(y.index) and X_new.index.equals(y_new.index)
    assert len(X) <= 1000 and X.index.intersection(X_new.index).empty
    _, events, competing = counts = np.bincount([*y.status, *y_new.status])
    row = re.search(rf"^\| {cohort}\b.*", PROTOCOL, re.M)[0]
    assert f"| {counts.sum():,} |" in row and re.search(rf"\({events:,}\).*\({competing:,}\)", row)


@pytest.mark.parametrize(
    ("file", "settings"),
    [("once_forest", {"trees": 10}), ("once_boosting", {"trees": 20}), ("once_elastic_net", {})],
)
def test_a_single_event_peer_learns(load, file, settings):
    scenarios = load("scenarios")
    X, y = scenarios.simulate(np.random.default_rng(0), "fine-gray", n=400)
    risks = load(file).fit_predict(X[:300], y[:300], X[300:], TIMES, 0, **settings)
    truth = scenarios.true_risk(X[300:], TIMES, "fine-gray")
    assert np.mean((risks - truth) ** 2) < truth.var(axis=0).mean()


def yearly_cohort(n, noise=0):
    """Synthetic. The event's hazard rises with x, in two of four wards, and where lab is missing."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n, 2 + noise))).rename(columns={0: "x", 1: "lab"}).rename(columns=str)
    X = X.assign(ward=rng.choice(list("abcd"), n), lab=X.lab.mask(rng.random(n) < 0.3))
    rate = 0.008 * np.exp(0.5 * X.x + X.ward.isin(["a", "c"]) + X.lab.isna()).to_numpy()
    ends = np.column_stack([np.full(n, 72), rng.exponential(1 / rate), rng.exponential(60, n)])
    y = pd.DataFrame({"time": 12 * np.ceil(ends.min(axis=1) / 12), "status": ends.argmin(axis=1)})
    return X, y, (rate / (rate + 1 / 60))[:, None] * -np.expm1(-np.outer(rate + 1 / 60, TIMES))


def test_ridge_is_cox_where_subjects_are_many_and_beats_it_where_they_are_few(load):
    X, y, truth = yearly_cohort(5000)
    assert np.abs(load("ridge").fit_predict(X, y, X[::-1], TIMES, 0) - truth[::-1]).mean() < 0.015
    X, y, truth = yearly_cohort(600, noise=60)
    ridge = load("ridge").fit_predict(X[:200], y[:200], X[200:], TIMES, 0)
    cox = CauseSpecificCox(missing="indicator", penalty=1).fit(X[:200], y[:200]).predict_cif(X[200:], TIMES)
    assert np.mean((ridge - truth[200:]) ** 2) < np.mean((cox - truth[200:]) ** 2) / 2


def test_plain_boosting_learns_from_categories_and_gaps(load):
    pytest.importorskip("lightgbm")
    X, y, truth = yearly_cohort(8000)
    model = load("plain_boosting").Boosting().fit(X, y)
    risks = model.predict_causes(X.astype({"ward": "category"})[::-1], TIMES)[::-1, 1, 0]
    means = pd.DataFrame({"error": risks - truth[:, 1]}).groupby([X.ward, X.lab.isna()]).error.mean()
    assert means.abs().max() < 0.06
    unseen, missing = (model.predict_causes(X[:9].assign(ward=ward), TIMES) for ward in ("e", None))
    np.testing.assert_array_equal(unseen, missing)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_the_censoring_weights_in_r():
    """Of five who are left after the event at time 1, two are censored at 2, after the event there."""
    code = (FOLDER / "src.R").read_text().replace("library(randomForestSRC)", "NULL")
    code += "cat(uncensored_before(data.frame(time = c(1, 2, 2, 2, 3, 4), status = c(1, 0, 2, 0, 1, 0))))"
    printed = subprocess.run(["Rscript", "-"], input=code, capture_output=True, text=True, check=True).stdout
    assert printed.endswith("1 1 1 1 0.5 0.5")


def test_the_figures_set_each_method_against_the_ensemble(load):
    figures, ours = load("figures"), np.array([1.0, 2, 4])
    values = {"ensemble": ours, "fine-gray": 2 * ours, "once": ours + np.array([0.1, np.nan, 0.3])}
    long = pd.DataFrame(values).melt(var_name="method", ignore_index=False).reset_index(names="replicate")
    errors = long.assign(scenario="a", measure="mse", time=60)
    table = figures.against_reference(errors, figures.SYNTHETIC)
    assert np.exp(table.worse).tolist() == pytest.approx([2, 5.4 / 5]) and table.half_width.iloc[0] < 1e-12
    assert not table.decided.any()  # two or three replicates are too few
    table = figures.against_reference(long.assign(cohort="a", measure="ipa", time=60), figures.REAL)
    assert table.loc[("a", "once"), ["worse", "error"]].tolist() == pytest.approx([-20, 10])
    assert [name for name, *_ in figures.draw(errors, None)] == ["rivals", "all_methods"]


def test_the_grid_also_averages_over_the_neutral_scenarios(load):
    figures, errors = load("figures"), {"wave": 8.0, "registry": 4.0, "cured": 0.25}
    rows = [(name, "ensemble", 1.0) for name in errors] + [(name, "ridge", errors[name]) for name in errors]
    long = pd.DataFrame(rows, columns=["scenario", "method", "value"]).assign(
        measure="mse", time=60, replicate=0
    )
    (axes,) = figures.grid(figures.against_reference(long, figures.SYNTHETIC), figures.SYNTHETIC).axes
    assert [text.get_text() for text in axes.texts[3:]] == ["2.00", "1.00", "0.25"]
    assert axes.get_xticklabels()[0].get_text() == "wave*"
