"""scikit-survival's elastic-net Cox model on once-imputed data, which is a penalised Fine-Gray model.
Covariates are standardised. The penalty is half lasso and half ridge, and its size is chosen by five-fold
cross-validation. This is the usual choice where covariates outnumber subjects.
"""

import numpy as np
from cross_validation import best_on_path
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxnetSurvivalAnalysis

from subforest import ImputeOnce


class ElasticNet(CoxnetSurvivalAnalysis):
    def fit(self, X, y):
        whole = CoxnetSurvivalAnalysis(n_alphas=40, alpha_min_ratio=0.05 if X.shape[1] > len(X) else 0.005)
        alphas = whole.fit(X, y).alphas_

        def path(X, y, X_new):
            model = CoxnetSurvivalAnalysis(alphas=alphas).fit(X, y)
            return np.column_stack([model.predict(X_new, alpha) for alpha in alphas])

        self.alphas = alphas[: 1 + best_on_path(path, X, y, folds=5)]
        return super().fit(X, y)


def fit_predict(X, y, X_new, times, seed):
    model = ImputeOnce(
        make_pipeline(StandardScaler(), ElasticNet(fit_baseline_model=True)), random_state=seed
    )
    return model.fit(X, y).extrapolate(X.columns).predict_cif(X_new, times)
