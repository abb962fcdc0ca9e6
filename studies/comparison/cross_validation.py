"""Cross-validation along a path of Cox models, such as ever more trees or ever less penalty."""

import numpy as np
from sklearn.model_selection import StratifiedKFold


def best_on_path(path, X, y, folds):
    """The position of the best model. `path(X, y, X_new)` gives log hazard ratios (subjects, models).

    A fold's score is the partial likelihood of all subjects, less that of those who trained the model.
    """
    X, total = np.asarray(X), 0
    for train, _ in StratifiedKFold(folds).split(X, y["event"]):
        scores = path(X[train], y[train], X)
        total += _log_likelihood(y, scores) - _log_likelihood(y[train], scores[train])
    return int(np.nanargmax(total))


def _log_likelihood(y, scores):
    at_risk = y["time"] >= y["time"][y["event"], None]
    return np.sum(scores[y["event"]] - np.log(at_risk @ np.exp(scores)), axis=0)
