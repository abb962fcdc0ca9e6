"""The examples, beside the figures that Ramspek et al. report and scikit-survival documents."""

import sys

import numpy as np
import pandas as pd
import pytest
from sksurv.nonparametric import cumulative_incidence_competing_risks, kaplan_meier_estimator

from subforest.cohort.reader import read_cohort
from subforest.examples import KEYWORDS
from subforest.examples.flchain import flchain
from subforest.examples.kidney import kidney_registry


@pytest.fixture(scope="module")
def registry():
    return read_cohort(kidney_registry(), **KEYWORDS["kidney"])


def test_flchain_and_its_cause_of_death():
    cohort = read_cohort(flchain(), **KEYWORDS["flchain"] | {"exclude": None})
    assert np.bincount(cohort.status).tolist() == [5705, 745, 1424]
    assert list(cohort.set_aside) == ["chapter"]
    assert not cohort.synthetic


def test_the_registry_resembles_the_papers(registry):
    x = registry.covariates
    assert len(registry) == 13_489
    assert registry.synthetic
    assert np.all(registry.time <= registry.time_until("admin_end_date"))
    counts = [np.sum((registry.status == code) & (registry.time <= h)) for code in (1, 2, 0) for h in (2, 5)]
    np.testing.assert_allclose(counts, [1818, 2764, 2158, 3357, 3548, 6410], rtol=0.05)
    np.testing.assert_allclose(x["age"].quantile([0.25, 0.5, 0.75]), [65.7, 74.3, 81.2], atol=0.5)
    np.testing.assert_allclose(x["acr_mg_mmol"].quantile([0.25, 0.5, 0.75]), [7, 36, 155], rtol=0.1)
    np.testing.assert_allclose([x["egfr"].mean(), x["egfr"].std()], [21.9, 5.7], atol=0.2)
    np.testing.assert_allclose(x[["bicarbonate_mmol_l", "bmi"]].isna().mean(), [0.734, 0.335], atol=0.015)


@pytest.mark.parametrize(("youngest", "ignoring", "accounting"), [(0, 1.00, 0.76), (70, 0.84, 0.57)])
def test_the_kfre_overpredicts_at_five_years_as_in_the_paper(registry, youngest, ignoring, accounting):
    cohort = registry.subset(registry.covariates["age"].to_numpy() >= youngest)
    x = cohort.covariates
    predictor = -0.2201 * (x.age / 10 - 7.036) + 0.2467 * ((x.sex == "male") - 0.5642)
    predictor += -0.5567 * (x.egfr / 5 - 7.222) + 0.4510 * (np.log(8.84 * x.acr_mg_mmol) - 5.137)
    expected = np.mean(1 - 0.9365 ** np.exp(predictor))
    times, survival = kaplan_meier_estimator(cohort.status == 1, cohort.time)
    assert (1 - survival[times <= 5][-1]) / expected == pytest.approx(ignoring, abs=0.05)
    times, incidence = cumulative_incidence_competing_risks(cohort.status.astype(int), cohort.time)
    assert incidence[1][times <= 5][-1] / expected == pytest.approx(accounting, abs=0.05)


def test_the_examples_file_lacks_acr_as_the_papers_registry_did(command, tmp_path):
    assert command("example", "kidney", "--out", tmp_path / "cohort.csv")[0] == 0
    found, true = pd.read_csv(tmp_path / "cohort.csv").acr_mg_mmol, kidney_registry().acr_mg_mmol
    assert found.isna().mean() == pytest.approx(0.42, abs=0.01)
    assert found.fillna(true).equals(true)


def test_a_seed_gives_other_patients():
    first, again, other = (kidney_registry(200, seed) for seed in (0, 0, 1))
    assert first.equals(again)
    assert not set(first.patient_id) & set(other.patient_id)
    assert np.mean(first.egfr == other.egfr) < 0.05


def test_the_command_spares_other_files(command, tmp_path):
    arguments = ["example", "kidney", "--patients", 50, "--out", tmp_path / "cohort.csv"]
    code, said = command(*arguments)
    assert code == 0
    assert said.startswith("Synthetic data")
    assert command(*arguments)[0] == 0
    (tmp_path / "cohort.csv").write_text("my patients")
    assert command(*arguments)[0] == 1
    assert (tmp_path / "cohort.csv").read_text() == "my patients"
    assert command(*arguments, "--force")[0] == 0


def test_flchain_without_scikit_survival(command, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sksurv.datasets", None)
    code, said = command("example", "flchain", "--out", tmp_path / "a.csv")
    assert code == 1
    assert "pip install scikit-survival" in said
    assert not list(tmp_path.iterdir())
