"""Runs the R models that a user might pick instead of ours."""

import tempfile
from pathlib import Path

import numpy as np

from harness import run_r

PEERS = ("randomForestSRC", "cox_linear", "cox_splines")


def in_r(peer, X, y, X_test, times, trees=500):
    """The risks (subjects, times, 2), and the seconds to fit and to predict."""
    with tempfile.TemporaryDirectory() as folder:
        train, test = Path(folder, "train.csv"), Path(folder, "test.csv")
        X.join(y).to_csv(train, index=False)
        X_test.to_csv(test, index=False)
        result = run_r("model_peers.R", peer, train, test, trees, *times)
    return np.array(result["risks"], float).transpose(1, 2, 0), result["fit"][0], result["predict"][0]


def cached_risks(folder, name, peer, X, y, X_test, times):
    """The peer's risks, kept in the folder under this name, since R takes far longer than we do.

    randomForestSRC's cost grows with the distinct times, so it gets them rounded up to a hundredth of
    follow-up. It reports risks at only 150 times anyway.
    """
    path = Path(folder, f"{name} {peer}.npy")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        if peer == "randomForestSRC":
            y = y.assign(time=np.ceil(y.time * 10) / 10)
        np.save(path, in_r(peer, X, y, X_test, times)[0])
    return np.load(path)
