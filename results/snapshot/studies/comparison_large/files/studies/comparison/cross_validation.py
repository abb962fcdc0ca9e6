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


def sums_at_risk(y, values):
    """For each event, the sum of `values` (subjects, ...) over those who are then at risk."""
    order = np.argsort(y["time"])
    from_each_on = np.cumsum(values[order[::-1]], axis=0)[::-1]
    return from_each_on[np.searchsorted(y["time"][order], y["time"][y["event"]])]


def _log_likelihood(y, scores):
    return np.sum(scores[y["event"]] - np.log(sums_at_risk(y, np.exp(scores))), axis=0)
