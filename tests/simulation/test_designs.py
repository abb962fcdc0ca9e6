"""Delayed entry, weights and clusters on their way through a study, and methods that estimate."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from simulation.study_files import planned, results, study_of, write
from subforest import validate
from subforest.core.errors import InputError
from subforest.simulation import measures
from subforest.simulation.run.runner import Runner
from subforest.simulation.run.trial import examine

pytestmark = pytest.mark.usefixtures("folder")
needs_r = pytest.mark.skipif(not shutil.which("Rscript"), reason="Rscript is not on the PATH")

DESIGN = {"n": 3000, "p": 2, "entry": 4, "sampling": "case-cohort", "sampled": 0.3, "cluster_size": 3}


def runner_of(methods, factors=DESIGN, **changes):
    return Runner(
        study_of(**{"generator": "hazards", "times": [1, 3]} | changes, factors=factors, methods=methods)
    )


@pytest.fixture
def environment(folder):
    """A stand-in for a conda environment, whose Python is this one."""
    write({"env/bin/python": f'#!/bin/sh\nexec "{sys.executable}" "$@"\n', "env/conda-meta/history": ""})
    Path("env/bin/python").chmod(0o755)
    return {"conda": str(folder / "env")}


def test_built_in_methods_predict_from_entry_and_allow_for_the_sample():
    factors = DESIGN | {"n": 12_000}
    runner = runner_of(["no-covariates", "ensemble"], factors, measures=["bias"])
    data = runner.draw(0, 0)
    assert np.array_equal(data.given, data.y_new.entry) and data.given.max() < 3 < data.y.entry.max()
    for position in (0, 1):
        found = runner.fit(position, data)
        assert not found["failure"] and not found["risk"][data.given >= 1, 0].any()
        assert runner.scored(data, found)["bias"] == pytest.approx([0, 0], abs=0.015)
    assert data.truth[:, 1].mean() > 0.015 + np.average(data.truth[:, 1], weights=data.y_new.weight)


def test_measures_against_the_truth_weigh_those_who_have_entered():
    data = runner_of(["truth"]).draw(0, 0)
    risk = data.truth**0.8
    found = measures.score(data, risk, ["mse", "true_slope"])
    rows = data.given < 1
    own, truth, weight = risk[rows, 0], data.truth[rows, 0], data.y_new.weight[rows]
    assert found["mse"][0] == pytest.approx(np.average((own - truth) ** 2, weights=weight))
    assert found["true_slope"][0] == pytest.approx(np.polyfit(own, truth, 1, w=np.sqrt(weight))[0])
    with np.errstate(all="ignore"):
        assert np.isnan(measures.score(data, 0.3 * (risk > 0), ["true_slope"])["true_slope"]).all()


def test_the_measures_of_validate_get_the_design_and_the_covariates():
    factors = DESIGN | {"censoring": "uniform", "censored": 0.6, "trend": -2}
    data = runner_of(["truth"], factors, times=[3]).draw(0, 0)
    risk, y = data.truth.clip(0.05), data.y_new.drop(columns="censoring_time")
    found = {}
    for censoring in ("auto", "independent"):
        runner = runner_of(["truth"], factors, times=[3], measures=["oe", "auc"], censoring=censoring)
        found[censoring] = np.hstack([*runner.scored(data, {"risk": risk}).values()])
        table = validate(
            y, risk, 3, covariates=data.X_new, censoring=censoring, measures=["oe", "auc"]
        ).measures
        assert found[censoring] == pytest.approx(table.query("approach == 'accounting'").estimate)
    assert found["auto"] != pytest.approx(found["independent"])


def test_a_method_that_cannot_take_a_field_fails_plainly():
    write({"any.py": "def fit_predict(X, y, X_new, times, seed, **settings): return 0 * X_new"})
    runner = runner_of(["once", "any.py"])
    failures = [runner.fit(position, runner.draw(0, 0))["failure"] for position in (0, 1)]
    assert "cannot allow for delayed entry, sampling weights" in failures[0]
    assert "fit_predict must take the argument `given`" in failures[1]


ECHO = {
    "echo.py": """
        import numpy as np
        def fit_predict(X, y, X_new, times, seed, given):
            summary = y.entry.mean() / y.weight.mean() * len(y) / y.cluster.max() / 10
            return np.column_stack([given / 10, 0 * given + summary])
    """,
    "echo.R": """
        fit_predict <- function(X, y, X_new, times, seed, given) {
          cbind(given / 10, mean(y$entry) / mean(y$weight) * nrow(y) / max(y$cluster) / 10)
        }
    """,
    "dots.R": "fit_predict <- function(X, y, X_new, times, seed, ...) 0 * X_new",
}


@pytest.mark.parametrize("where", ["here", "apart", pytest.param("R", marks=needs_r)])
def test_a_users_method_gets_every_field(where, environment):
    write(ECHO)
    method = {"use": "echo.R" if where == "R" else "echo.py"} | (environment if where == "apart" else {})
    runner = runner_of({"echo": method})
    data = runner.draw(0, 0)
    found, y = runner.fit(0, data), data.y
    assert not found["failure"]
    assert found["risk"][:, 0] == pytest.approx(np.where(data.given < 1, data.given / 10, 0))
    assert found["risk"][0, 1] == pytest.approx(
        y.entry.mean() / y.weight.mean() * len(y) / y.cluster.max() / 10
    )


@needs_r
def test_a_method_in_r_cannot_lose_the_entry_among_its_dots():
    write(ECHO)
    runner = runner_of(["dots.R"])
    assert "must take the argument `given`" in runner.fit(0, runner.draw(0, 0))["failure"]


OWN = """
    import numpy as np
    def simulate(rng, **factors):
        X, entry = rng.normal(size=(300, 1)), rng.uniform(0, 4, 300)
        time = entry + rng.exponential(5 * np.exp(X[:, 0]))
        return X, dict(time=time, status=rng.integers(1, 3, 300), Entry=entry, note="a", left=1)
    def true_risk(X, times, {}**factors):
        return (1 - np.exp(-(times - given[:, None]) / 5 / np.exp(X))) / 2
"""


def test_a_users_generator_gives_the_truth_from_entry():
    write({"own.py": OWN.format("given, "), "careless.py": OWN.format("")})
    runner = runner_of(["no-covariates"], {}, generator="own.py", measures=["bias"])
    examine(runner, 0)
    data = runner.draw(0, 0)
    assert np.array_equal(data.truth[:, 0] > 0, data.y_new.Entry < 1) and set(data.y_new.note) == {"a"}
    assert runner.scored(data, runner.fit(0, data))["bias"] == pytest.approx([0, 0], abs=0.06)
    with pytest.raises(InputError, match="true_risk must take the argument `given`"):
        runner_of(["truth"], {}, generator="careless.py").draw(0, 0)


def test_a_users_own_columns_stop_no_model():
    write(
        {
            "own.py": """
                def simulate(rng):
                    y = dict(time=rng.exponential(5, 99), status=rng.integers(0, 3, 99), note="a", left=1)
                    return rng.normal(size=(99, 1)), y
            """,
            "half.py": """
                from subforest import Cox
                def fit_predict(X, y, X_new, times, seed):
                    assert list(y) == ["time", "status", "note", "left"]
                    return Cox().fit(X[::2], y.iloc[::2]).predict_cif(X_new, times)
            """,
        }
    )
    runner = runner_of(["cox", "half.py"], {}, generator="own.py")
    assert [runner.fit(position, runner.draw(0, 0))["failure"] for position in (0, 1)] == ["", ""]


ESTIMATES = {
    "means.py": """
        def estimate(X, y, times, seed, name="x"):
            return {"later": [(y.time > time).mean() for time in times], name: X[0, 0] * times}
    """,
    "means.R": """
        estimate <- function(X, y, times, seed) {
          list(later = sapply(times, function(time) mean(y$time > time)), x = X[1, 1] * times)
        }
    """,
}


def test_a_method_may_report_estimates_in_place_of_risks(monkeypatch, environment):
    write(ESTIMATES)
    methods = {"here": "means.py", "apart": {"use": "means.py"} | environment}
    methods |= {"r": "means.R"} if shutil.which("Rscript") else {}
    plan = planned(monkeypatch, methods=methods, measures=[], factors={}, replicates=2)
    found = (
        results(plan)[0]
        .query("replicate == 1")
        .pivot(index="method", columns=["measure", "time"], values="value")
    )
    data = Runner(plan.study).draw(0, 1)
    expected = [*(np.mean(data.y["time"] > time) for time in (0.5, 1)), data.X[0, 0] / 2, data.X[0, 0]]
    assert found.to_numpy() == pytest.approx(np.tile(expected, (len(methods), 1)))
    runner = Runner(study_of(methods={"a": {"use": "means.py", "name": "seconds"}}))
    with pytest.raises(InputError, match="seconds is taken"):
        runner.fit(0, data)
