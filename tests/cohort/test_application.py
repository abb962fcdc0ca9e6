"""The paper's application: its numbers, and its rules on a user's own file."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from sksurv.nonparametric import cumulative_incidence_competing_risks

from launching import run_snakemake
from outcomes import outcome
from subforest.cohort.reader import read_cohort
from subforest.core.errors import InputError
from subforest.examples import KEYWORDS
from subforest.examples.kidney import kidney_registry
from subforest.papers.behning.application import (
    METHODS,
    Plan,
    compare_methods,
    group_follow_up,
    select_subjects,
)

PROJECT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def cohort():
    return read_cohort(kidney_registry(1500), **KEYWORDS["kidney"])


def test_times_are_grouped_upwards_and_censored_past_the_last_interval():
    time, status = np.array([0, 0.1, 0.1 * 3, 0.31, 0.9]), np.array([1, 2, 1, 0, 1])
    assert group_follow_up(outcome(time, status), 0.1).time.tolist() == [1, 1, 3, 4, 9]
    grouped = group_follow_up(outcome(time, status), 0.1, most=3)
    assert [part.tolist() for part in (grouped.time, grouped.status)] == [[1, 1, 3, 3, 3], [1, 2, 1, 0, 0]]


def test_the_tables_agree_with_a_crosstab_and_with_scikit_survival(cohort):
    plan = Plan(trees=60, imputations=3, groups={"Lab": ["EGFR"]})
    tables = compare_methods(cohort, plan)
    years = np.ceil(cohort.time)
    table = tables["status_by_interval"]
    counts, runs = table[["censored", "event", "competing"]], np.searchsorted(table["interval"], years)
    np.testing.assert_array_equal(counts, pd.crosstab(runs, cohort.status))
    assert len(table) >= 4 and not counts.isin([1, 2, 3, 4]).any(axis=None)
    curves = tables["mean_cif"].pivot(index="time", columns="method", values="mean_cif")
    expected = cumulative_incidence_competing_risks(cohort.status.astype(int), years)[1][1]
    np.testing.assert_allclose(curves["aalen_johansen"], expected[curves.index.astype(int) - 1], atol=1e-12)
    np.testing.assert_allclose(curves["calibrated"][:4], expected[:4], atol=0.02)
    assert curves["naive"][5] > curves[["once", "root", "node"]].loc[5].max()

    draws = tables["imputations"].pivot(index="time", columns="imputation", values="mean_cif")
    assert draws[1].equals(curves["once"])
    assert draws.loc[5].nunique() == 3
    assert tables["importance"].groupby("method").size().to_dict() == dict.fromkeys(METHODS, 18)
    assert tables["baseline"].query("Covariate == 'egfr'")["Group"].tolist() == ["Lab"]
    assert set(tables["baseline"]["Covariate"]) - {""} == set(cohort.covariates)
    assert compare_methods(cohort, plan, n_jobs=2)["mean_cif"].equals(tables["mean_cif"])


def test_complete_cases_are_counted(cohort):
    complete = select_subjects(cohort, Plan(complete_cases=True))
    assert len(complete) == len(cohort.covariates.dropna()) < len(cohort)
    assert len(complete.left_out["A covariate is missing"]) == len(cohort) - len(complete)


def test_plans_that_cannot_work_are_refused(cohort):
    with pytest.raises(InputError, match="widen `interval`"):
        compare_methods(cohort, Plan(interval=0.001))
    with pytest.raises(InputError, match="'admin_end_date', which is no covariate: it holds dates"):
        compare_methods(cohort, Plan(groups={"Dates": ["admin_end_date"]}))


def test_the_authors_synthetic_cohort(reference):
    codes = ["dem_famstand", "dem_beruf", "employment", "fuehrende_nierenerkr"]
    gckd = read_cohort(reference / "study/authors/syn_gckd.csv", time="time", categorical=codes)
    assert gckd.covariates.shape == (2000, 38)
    tables = compare_methods(gckd, Plan(trees=100, imputations=2))
    for method, importance in tables["importance"].groupby("method"):
        leading = set(importance.nlargest(5, "importance")["covariate"])
        assert leading >= {"crea_original", "uacr"}  # as in the paper's section 4
        # The default forest is not the paper's, and lets creatinine stand for the eGFR that is made from it.
        assert "eGFR_CKD_EPI" in leading or method == "calibrated"
    assert set(tables["mean_cif"]["method"]) == {*METHODS, "aalen_johansen"}


def snakemake(folder, mine, *arguments):
    config = {"application": {"trees": 20, "imputations": 2}, "cohorts": {"mine": mine}}
    (folder / "mine.yaml").write_text(yaml.safe_dump(config))
    where = ["-d", folder, "-s", PROJECT / "Snakefile", "--configfile", folder / "mine.yaml"]
    return run_snakemake(".", *arguments, "-c1", *where)


def test_the_rules_take_a_users_file_whatever_its_names(tmp_path):
    frame = kidney_registry(300).rename(columns={"egfr": "=A1", "age": "a_b%", "sex": "NA"})
    label = "it's {a} $(touch hacked)"
    frame.replace({"kidney failure": label}).to_csv(tmp_path / "my cohort.csv", index=False)
    read = KEYWORDS["kidney"] | {"event": label}
    mine = {"file": "my cohort.csv", "read": read, "groups": {"../<b>": ["=A1", "a_b%"]}}
    done = snakemake(tmp_path, mine, "results/cohorts/mine/report.html")
    assert done.returncode == 0, done.stdout
    assert not (tmp_path / "hacked").exists()
    tables = tmp_path / "results/cohorts/mine/tables"
    assert {path.name.split("_")[1] for path in tables.glob("*.tex")} == {"S5", "S6", "S7", "S11", "S12"}
    assert r"a\_b\% &" in (tables / "table_S6_baseline_b.tex").read_text()
    assert "\n=A1 &" in (tables / "table_S12_importance.tex").read_text()
    ranked = pd.read_csv(tables / "table_S12_importance.csv", keep_default_na=False)
    assert {"'=A1", "NA"} < set(ranked["Covariate"])
    assert set(ranked["synthetic"]) == {"yes"}
    pooled = pd.read_csv(tables / "table_S11_pooled_imputations.csv")
    np.testing.assert_allclose(pooled["Pooled"], (pooled["1"] + pooled["2"]) / 2)
    assert len(list((tmp_path / "figures/cohorts/mine").glob("figure_4_*"))) == 2


@pytest.mark.parametrize(
    ("mine", "message"),
    [
        ({"example": "kidney", "read": {"evnt": 1}}, "cohorts.mine.read.evnt is not an option"),
        ({"example": "kidney", "read": {"event": True}}, "true and false in quotes"),
        (
            {"file": "absent.csv", "read": {"time": "t"}},
            "cohorts.mine: The file absent.csv does not exist",
        ),
    ],
)
def test_a_bad_entry_stops_before_any_job(tmp_path, mine, message):
    done = snakemake(tmp_path, mine, "cohorts", "--dry-run")
    assert done.returncode != 0
    assert message in done.stdout
