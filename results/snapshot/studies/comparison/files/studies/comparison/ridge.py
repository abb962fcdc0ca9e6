"""scikit-survival's ridge Cox regression of each cause's hazard, combined into absolute risks. Every term is
standardised, and a missing value takes the mean and an indicator. Each cause has its own penalty, which
five-fold cross-validation chooses. Tied events are put in a random order, since Breslow's rule would shrink
effects and risks.
"""

import numpy as np
import pandas as pd
from cross_validation import best_on_path, sums_at_risk
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxnetSurvivalAnalysis
from sksurv.util import Surv

PENALTIES = np.geomspace(100, 0.001, 21)  # for each subject, as glmnet's lambda
LASSO = 1e-9  # its share of the penalty, which may not be 0


def fit_predict(X, y, X_new, times, seed):
    x, x_new = _terms(X, X_new)
    (steps, step), status = np.unique(y.time, return_inverse=True), y.status.to_numpy()
    order = 1 + step - np.random.default_rng(seed).random(len(y)) * (status > 0)
    hazards = []  # for each cause: (new subjects, steps)
    for cause in range(1, status.max() + 1):
        events = Surv.from_arrays(status == cause, order)
        ratios, new_ratios = _hazard_ratios(x, events, x_new)
        baseline = np.bincount(step[status == cause], 1 / sums_at_risk(events, ratios), len(steps))
        hazards.append(np.outer(new_ratios, baseline))
    either = np.sum(hazards, axis=0) + 1e-300
    ending = np.exp(either - either.cumsum(axis=1)) * -np.expm1(-either)
    return np.minimum((ending * hazards[0] / either) @ (steps[:, None] <= times), 1)


def _terms(X, X_new):
    """Every level of a category has a term, so that none is favoured as the reference."""
    table = pd.get_dummies(pd.concat([X, X_new]), dummy_na=True).to_numpy(float, na_value=np.nan)
    scaler = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()).fit(table[: len(X)])
    return np.split(scaler.transform(table), [len(X)])


def _hazard_ratios(x, events, x_new):
    """Those of the subjects x, and of the new ones, at the best penalty."""
    penalties = (
        PENALTIES[PENALTIES > 0.03] if x.shape[1] > len(x) else PENALTIES
    )  # less would be slow, and overfit

    def path(x, events, x_new):
        coef = CoxnetSurvivalAnalysis(alphas=penalties, l1_ratio=LASSO).fit(x, events).coef_
        # A path ends early once it gains no more. Its last model then stands for the rest.
        return x_new @ np.pad(coef, [(0, 0), (0, len(penalties) - coef.shape[1])], "edge")

    scores = path(x, events, np.vstack([x, x_new]))[:, best_on_path(path, x, events, folds=5)]
    return np.split(np.exp(scores), [len(x)])
