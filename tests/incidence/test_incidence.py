"""Cumulative incidence and Gray's test, against R's survival and cmprsk, and as a user runs them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from launching import run_snakemake
from subforest import InputError, NoteWarning
from subforest.cli import app, plain_errors
from subforest.tasks.cumulative_incidence import incidence

HERE = Path(__file__).parent
COHORTS = dict(list(pd.read_csv(HERE / "synthetic.csv").groupby("cohort")))
KEYS = ["cause", "group", "time"]


def from_r(table, name):
    return pd.read_csv(HERE / f"expected_{table}.csv").query("cohort == @name")


@pytest.mark.parametrize("name", COHORTS)
def test_grays_test_is_cmprsks(name):
    found = incidence(COHORTS[name][["time", "status"]], COHORTS[name].group).tests.set_index("cause")
    expected = from_r("tests", name).set_index("cause")
    np.testing.assert_allclose(found.loc[expected.index], expected[["stat", "df", "pv"]], atol=1e-9)


@pytest.mark.parametrize("name", COHORTS)
def test_curves_and_bands_are_survivals(name):
    expected = from_r("curves", name).drop(columns="cohort").set_index(KEYS).dropna()
    found = (
        incidence(COHORTS[name][["time", "status"]], COHORTS[name].group)
        .at(expected.index.unique("time"))
        .set_index(KEYS)
    )
    assert len(expected) > 8
    np.testing.assert_allclose(found.loc[expected.index, expected.columns], expected, atol=1e-7)


def test_the_test_keeps_its_level_when_only_censoring_differs():
    rng, p = np.random.default_rng(0), []
    group = np.arange(300) % 3
    for _ in range(300):
        times = np.array([rng.uniform(0, 2 + 2 * group), *rng.exponential(2, (2, 300))])
        p += incidence(np.column_stack([times.min(axis=0), times.argmin(axis=0)]), group).tests.p.tolist()
    assert 0.03 < np.mean(np.array(p) < 0.05) < 0.075


def test_nothing_is_carried_past_a_groups_follow_up():
    y = pd.DataFrame({"time": [1, 2, 3, 4, 5, 0.5, 9], "status": [1, 2, 0, 1, 0, 0, 1]})
    with pytest.warns(NoteWarning, match="1 subject without a group"):
        result = incidence(y, [*"aaaaab", None])
    np.testing.assert_allclose(result.at(4.5).estimate, [0.5, np.nan, 0.2, np.nan])
    assert result.tests.df.tolist() == [0, 0] and result.tests.p.isna().all()
    assert incidence(y).tests.empty and incidence(y).curves.estimate.max() == pytest.approx(5 / 6)
    with pytest.raises(InputError, match="past the last follow-up"):
        result.at(6)


def run(*arguments):
    with pytest.raises(SystemExit) as stop, plain_errors():
        app(["incidence", *map(str, arguments)])
    return stop.value.code


def test_the_command(tmp_path, capsys):
    d = COHORTS["tied"].replace(
        {"status": {0: "alive", 1: "<i>KF", 2: "death", 3: "moved"}, "group": {"a": "=A1"}}
    )
    d.assign(rare=d.group.mask(np.arange(200) < 2, "Fabry"), number=range(200)).to_csv(tmp_path / "d.csv")
    read = [tmp_path / "d.csv", "--time", "time", "--event", "<i>KF", "--competing", "death,moved"]
    read += ["--censored", "alive", "--out", tmp_path / "out"]
    assert run(*read, "--by", "group", "--horizon", 2.5) == 0
    tests, curves = (pd.read_csv(tmp_path / f"out/{name}.csv") for name in ("tests", "incidence"))
    assert list(tests) == ["cause", "statistic", "df", "p"] and list(tests.cause) == [
        "<i>KF",
        "death",
        "moved",
    ]
    np.testing.assert_allclose(tests.statistic, from_r("tests", "tied").stat)
    risk = curves.query("cause == 'death' and group == 'b' and time == 2.5").estimate.item()
    assert risk == pytest.approx(from_r("curves", "tied").set_index(KEYS).estimate[2, "b", 2])
    page = (tmp_path / "out/report.html").read_text()
    assert f"{100 * risk:.1f} (" in page and "<i>" not in page and "'=A1" in set(curves.group)

    assert run(*read, "--by", "rare") == 0
    assert "Fabry" not in "".join(
        (tmp_path / "out" / name).read_text() for name in ("report.html", "table.tex")
    )
    assert run(*read, "--by", "number") == 1 and "200 values, but at most 30" in capsys.readouterr().err


def test_the_rules_describe_and_fit_a_cohort_of_the_config(tmp_path):
    COHORTS["continuous"].drop(columns="cohort").to_csv(tmp_path / "mine.csv", index=False)
    config = {
        "cohorts": {
            "mine": {"file": "mine.csv", "read": {"time": "time", "competing": [2, 3]}},
            "flchain": None,
        },
        "incidences": {"mine": {"by": "group"}},
        "fits": {"linear": {"cohort": "mine", "method": "cause-specific", "horizons": [2], "dependence": 0}},
    }
    (tmp_path / "own.yaml").write_text(json.dumps(config))
    where = ["-s", HERE.parents[1] / "Snakefile", "--configfile", "own.yaml"]
    done = run_snakemake(tmp_path, "incidences", "fits", "-c1", *where)
    assert done.returncode == 0, done.stdout
    tests = pd.read_csv(tmp_path / "results/incidence/mine/tests.csv")
    np.testing.assert_allclose(tests.p, from_r("tests", "continuous").pv)
    assert "group=b" in (tmp_path / "results/fits/linear/coefficients.csv").read_text()
