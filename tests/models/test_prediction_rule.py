"""The pipeline's predictions, from a fit of the config and from a saved model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from launching import mark_compiled, run_snakemake
from subforest import CauseSpecificCox, load

pytest.importorskip("snakemake")
SNAKEFILE = Path(__file__).parents[2] / "Snakefile"
COHORT = pd.read_csv(Path(__file__).parent / "data/three_causes.csv").rename(columns={"exact": "time"})
X = COHORT[["x", "z", "group"]]


def snakemake(folder, predictions):
    COHORT[[*X, "time", "status"]].assign(who=COHORT.index).to_csv(folder / "old.csv", index=False)
    read = {"time": "time", "competing": [2, 3], "id": "who"}
    config = {
        "cohorts": {"mine": {"file": "old.csv", "read": read}, "kidney": None, "flchain": None},
        "fits": {"mine": {"horizons": [3], "method": "cause-specific", "dependence": 0}, "off": None},
        "predictions": predictions,
    }
    (folder / "own.yaml").write_text(json.dumps(config))
    mark_compiled(folder)
    done = run_snakemake(folder, "predictions", "-s", SNAKEFILE, "-c1", "--configfile", "own.yaml")
    return done.returncode, done.stdout


def test_a_fit_and_a_saved_model_predict_and_explain(tmp_path):
    CauseSpecificCox().fit(X, COHORT[["time", "status"]]).save(tmp_path / "saved.npz")
    X[:9].to_csv(tmp_path / "new.csv", index=False)
    new = {"model": "saved.npz", "file": "new.csv", "horizons": [3], "copy": "z"}
    code, printed = snakemake(tmp_path, {"mine": {"explain": True}, "new": new, "none": {"fit": "off"}})
    assert code == 0, printed
    mine, new = (pd.read_csv(tmp_path / f"results/predictions/{name}/risks.csv") for name in ("mine", "new"))
    fitted = load(tmp_path / "results/fits/mine/model.npz")
    np.testing.assert_allclose(mine["points_3_x"], fitted.explain(X, 3)["x"], atol=1e-12)
    limits = load(tmp_path / "saved.npz").predict_interval(X[:9], 3)[:, 0]
    np.testing.assert_allclose(new[["risk_3_lower", "risk_3_upper"]], limits)
    assert mine["who"].tolist() == list(COHORT.index) and new["z"].equals(X["z"][:9])


def test_an_unknown_fit_stops_before_any_job(tmp_path):
    code, printed = snakemake(tmp_path, {"mine": {"fit": "other"}})
    assert code and "predictions.mine: other is not among the fits: mine" in printed
