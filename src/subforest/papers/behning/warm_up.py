"""Compiles the forests once, so that the jobs which follow do not queue for it."""

import numpy as np

from subforest.papers.behning.forests import predict
from subforest.papers.behning.generator import replicate
from subforest.papers.behning.measures import score


def warm_up() -> None:
    data = replicate(0, 0, np.arange(1.0, 4), n=60, p=6, k=3)
    for method in ("once", "calibrated"):
        score(data, predict(data, method, importance=True, n_estimators=2)["risk"])
