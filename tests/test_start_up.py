"""Imports are most of a small job's time, so what a command loads is tested, and its seconds are not."""

import subprocess
import sys

import numpy as np
import pandas as pd

from subforest import RiskEnsemble

SLOW = {"sklearn", "scipy.special", "scipy.linalg", "scipy.optimize", "matplotlib", "numba.np.linalg"}
LISTING = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import subforest.__main__"


def test_predict_loads_no_slow_library(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 2)), columns=["a", "b"])
    times = rng.exponential([np.full(300, 3), np.exp(-X.a), np.full(300, 3)])
    model = RiskEnsemble(10, random_state=0).fit(X, np.column_stack([times.min(0), times.argmin(0)]))
    model.save(tmp_path / "model.npz")
    X.to_csv(tmp_path / "new.csv", index=False)
    risks, _ = model.predict_cif(X, 1), model.predict_interval(X, 1)  # compiles, if need be
    arguments = ["predict", "model.npz", "new.csv", "--horizon", "1", "--out", "risks.csv"]
    done = subprocess.run(
        [sys.executable, "-c", LISTING, *arguments], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert "numba" in done.stdout.split() and not SLOW & set(done.stdout.split())
    assert np.allclose(pd.read_csv(tmp_path / "risks.csv")["risk_1"], risks[:, 0])
