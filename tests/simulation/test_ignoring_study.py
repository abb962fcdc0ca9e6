"""The files of the study on ignoring competing events: its targets, its Cox model and its figures."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import yaml

from subforest import Cox
from subforest.core.errors import InputError
from subforest.simulation import performance
from subforest.simulation.options import StudyEntry
from subforest.simulation.run.runner import Runner
from subforest.tasks.studies import build_study

FOLDER = Path(__file__).parents[2] / "studies" / "ignoring"
MEASURES = ["oe", "auc", "brier", "ipa", "doubly_robust"]
SCENARIO = {"events": 0.3, "competing": 0.4, "shared": 0.5, "censored": 0.25}
cohort, errors = (SimpleNamespace(**runpy.run_path(FOLDER / f"{name}.py")) for name in ("cohort", "errors"))


def draw(n, **changes):
    X, y = cohort.simulate(np.random.default_rng(0), n, **SCENARIO | changes)
    return X, y, cohort.true_risk(X, [5], **SCENARIO | changes)[:, 0]


def test_the_given_cox_model_is_what_a_fit_tends_to():
    X, y, _ = draw(40_000)
    scores = X[["x1", "x2"]]
    fitted = Cox().fit(scores, y[["time", "status"]]).predict_cif(scores[:500], [5])[:, 0]
    assert fitted == pytest.approx(X.cox_risk[:500], abs=0.02)


def test_the_targets_are_those_of_the_true_risks():
    X, y, truth = draw(40_000)
    risk = X.cox_risk.to_numpy()
    found = errors.true_values(y, risk, 5.0, truth)
    cases, controls = (weights[np.argsort(risk)] / weights.sum() for weights in (truth, 1 - truth))
    assert found["auc"] == pytest.approx(cases @ np.cumsum(controls), abs=0.008)
    assert found["oe"] == pytest.approx(truth.mean() / risk.mean(), abs=0.015)
    assert found["brier"] == pytest.approx(np.mean(truth * (1 - truth) + (risk - truth) ** 2), abs=0.003)
    assert found["net_benefit_0.1"] == pytest.approx(np.mean((risk > 0.1) * (truth - 0.1) / 0.9), abs=0.007)
    for fifth in np.array_split(np.argsort(risk), 5):
        assert y.risk_given_x1[fifth].mean() == pytest.approx(truth[fifth].mean(), abs=0.004)
    assert found["ici"] == pytest.approx(np.mean(risk - truth), abs=0.002)  # it is too high everywhere
    assert errors.true_values(y, truth, 5.0, truth)["emax"] == 0


def test_the_approaches_agree_if_nothing_competes():
    _, y, truth = draw(1000, competing=0)
    found = errors.measure(y, truth, 5.0, truth)
    ignoring = [name for name in found if name.endswith("_ignoring")]
    assert len(ignoring) == 17
    for name in ignoring:
        assert found[name] == pytest.approx(found[name.removesuffix("_ignoring")], abs=1e-6), name


def test_the_rule_of_thumb_is_exact_for_constant_hazards():
    risk = errors.rule_of_thumb(1 - np.exp(-0.4), events=200, competing=300)
    assert risk == pytest.approx(0.4 * (1 - np.exp(-1)))


def test_the_figures_draw_the_mean_errors(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    lookup, details = (runpy.run_path(FOLDER / f"{name}.py") for name in ("lookup", "details"))
    factors = {"n": 500, **SCENARIO, **details["MAIN"]}
    _, y, truth = draw(500)
    found = errors.measure(y, truth, 5.0, truth) | {"oe": 1, "oe_ignoring": 1.3}
    found |= {"brier": 0.2, "brier_ignoring": 0.21}
    rows = [
        factors | {"method": method, "replicate": number, "measure": name, "time": 5, "value": value * scale}
        for method in ("right", "cox")
        for number, scale in enumerate([0.9, 1.1])
        for name, value in found.items()
    ]
    values = pd.DataFrame(rows).pivot(
        index=[*factors, "method", "replicate"], columns=["measure", "time"], values="value"
    )
    tables = pd.DataFrame(rows), performance.summary(values)
    figures = {name: figure for module in (lookup, details) for name, _, figure in module["draw"](*tables)}
    assert len(figures) == 7
    drawn = [axes.lines[0].get_ydata()[0] for axes in figures["lookup_cox"].axes]
    assert drawn[0] == pytest.approx(found["error_observed_ignoring"] / found["true_observed"])
    assert drawn[3] == pytest.approx(found["error_auc_ignoring"])


@pytest.fixture
def estimates(monkeypatch):
    """What the second part's methods give in one large cohort of one of its scenarios."""
    monkeypatch.chdir(FOLDER.parents[1])
    monkeypatch.syspath_prepend(FOLDER)
    entry = yaml.safe_load((FOLDER / "study.yaml").read_text())["included_studies"]["ignoring_censoring"]
    factors = {"n": 20_000, "kind": "falling-risk", "strength": 0.4}
    runner = Runner(build_study("test", StudyEntry.of(**entry | {"factors": factors})))
    data, names = runner.draw(0, 0), list(entry["methods"])

    def of(*methods):
        fits = {name: runner.fit(names.index(name), data) for name in methods}
        assert not any(fit["failure"] for fit in fits.values())
        return pd.DataFrame({name: pd.Series(fit).filter(MEASURES).str[0] for name, fit in fits.items()})

    return of


def test_the_second_part_draws_each_validators_error(estimates):
    found = estimates("complete", "independent", "auto")
    assert found.loc["doubly_robust"].tolist() == [0, 0, 1]
    error = found.loc["auc"] - found.loc["auc", "complete"]
    assert abs(error["auto"]) < 0.01 and error["independent"] < -0.02
    rows = found.rename_axis(index="measure", columns="method").stack().rename("value").reset_index()
    rows = rows.assign(kind="falling-risk", strength=0.4, replicate=0)
    [(_, _, figure)] = runpy.run_path(FOLDER / "censoring_figure.py")["draw"](rows, None)
    drawn = [bars.lines[0].get_xdata()[1] for bars in figure.axes[1].containers]
    assert drawn == pytest.approx([error["auto"], error["independent"]])


def test_score_with_kaplan_meier_weights_agrees_with_the_classical_measures(estimates):
    try:
        found = estimates("score-km", "independent").dropna()
    except InputError as error:
        if error.code != "not-installed":
            raise
        pytest.skip("R or riskRegression is not installed")
    assert len(found) == 3 and found["score-km"].to_numpy() == pytest.approx(found["independent"], abs=1e-6)
