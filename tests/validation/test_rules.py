"""The validation rules, on a cohort of the user's own."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from launching import mark_compiled, run_snakemake
from subforest import FineGray, load, validate

pytest.importorskip("snakemake")
SNAKEFILE = Path(__file__).parents[2] / "Snakefile"


def snakemake(folder, entry, *arguments, **sections):
    cohort = {"file": "my cohort.csv", "read": {"time": "time"}, "application": False}
    config = {"cohorts": {"mine": cohort, "kidney": None, "flchain": None}, "validations": {"mine": entry}}
    (folder / "own.yaml").write_text(json.dumps(config | sections))
    mark_compiled(folder)
    done = run_snakemake(
        folder, "validations", "-s", SNAKEFILE, "-c1", *arguments, "--configfile", "own.yaml"
    )
    return done.returncode, done.stdout


def test_own_cohort_with_awkward_names(simulate, tmp_path):
    d, name = simulate(200), "--a $(b); {c} 'd'"
    d.rename(columns={"good": name}).to_csv(tmp_path / "my cohort.csv", index=False)
    entry = {"horizons": [5], "risks": {"-m": [name]}, "admin_time": "close", "thresholds": [0.3]}
    code, printed = snakemake(tmp_path, entry)
    assert code == 0, printed
    found = pd.read_csv(tmp_path / "results/validation/mine/measures.csv")
    expected = validate(d.time, d.status, d.good, 5, d.close, thresholds=[0.3]).measures
    np.testing.assert_allclose(found.upper, expected.upper)
    assert (tmp_path / "figures/validation/mine/calibration_m_all.pdf").exists()
    assert "Nothing to be done" in snakemake(tmp_path, entry, "-n")[1]


def test_an_equation_is_fitted_validated_and_recalibrated(simulate, tmp_path):
    d = simulate(200)[["time", "status", "x", "sex"]]
    d.assign(x=d.x.mask(d.index % 4 == 0)).to_csv(tmp_path / "my cohort.csv", index=False)
    fit = {"horizons": [5], "method": "fine-gray", "formula": "ns(x, 2) + sex", "impute": 2, "dependence": 0}
    entry = {"horizons": [5], "models": ["results/fits/mine/equation.toml"], "impute": 2, "recalibrate": True}
    updated = "results/validation/mine/models/equation-recalibrated.npz"
    code, printed = snakemake(tmp_path, entry, fits={"mine": fit}, predictions={"mine": {"model": updated}})
    assert code == 0, printed
    model = load(tmp_path / "results/fits/mine/model.npz")
    assert isinstance(model, FineGray) and model.terms_ == ["ns(x, 2)[1]", "ns(x, 2)[2]", "sex=male"]
    assert load(tmp_path / updated).known_times_ == [5]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"kfre": {"acr": "acr"}}, "acr_unit"),
        ({"compare": ["cox"]}, "validations.mine: `compare` goes with exactly one of `train` and `holdout`"),
        ({"compare": ["cox"], "train": "other"}, "validations.mine: other is not among"),
    ],
)
def test_a_bad_entry_stops_before_any_job(tmp_path, entry, message):
    (tmp_path / "my cohort.csv").touch()
    code, printed = snakemake(tmp_path, {"horizons": [5], **entry})
    assert code and message in printed and "Traceback" not in printed
