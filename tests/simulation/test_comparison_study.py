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

from subforest import FineGray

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
