"""scikit-survival's random survival forest on once-imputed data. It has leaves of 15, and tries a third of
the covariates at a node, or the square root of their number if that is more.
"""

from math import ceil

from sksurv.ensemble import RandomSurvivalForest

from subforest import ImputeOnce


def fit_predict(X, y, X_new, times, seed, trees=200):
    tried = ceil(max(X.shape[1] / 3, X.shape[1] ** 0.5))
    model = ImputeOnce(
        RandomSurvivalForest(trees, min_samples_leaf=15, max_features=tried), random_state=seed
    )
    return model.fit(X, y).extrapolate(X.columns).predict_cif(X_new, times)
