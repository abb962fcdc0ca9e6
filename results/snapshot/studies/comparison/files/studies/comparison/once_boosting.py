"""scikit-survival's gradient boosting of the Cox likelihood, on once-imputed data. Trees are three deep, with
leaves of 10, on half samples, at the default rate of 0.1. Their number, up to 200, is chosen by three-fold
cross-validation.
"""

import numpy as np
from cross_validation import best_on_path
from sksurv.ensemble import GradientBoostingSurvivalAnalysis

from subforest import ImputeOnce


class Boosting(GradientBoostingSurvivalAnalysis):
    def fit(self, X, y):
        def path(X, y, X_new):
            model = GradientBoostingSurvivalAnalysis(**self.get_params()).fit(X, y)
            return np.column_stack(list(model.staged_predict(X_new)))

        self.n_estimators = 1 + best_on_path(path, X, y, folds=3)
        return super().fit(X, y)


def fit_predict(X, y, X_new, times, seed, trees=200):
    learner = Boosting(n_estimators=trees, subsample=0.5, min_samples_leaf=10)
    return ImputeOnce(learner, random_state=seed).fit(X, y).extrapolate(X.columns).predict_cif(X_new, times)
