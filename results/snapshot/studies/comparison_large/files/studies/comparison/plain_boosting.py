"""Gradient boosting of competing risks with LightGBM, set up as an analyst would.

Each patient has a row for each of nine periods that they reach, with the period as a covariate. Each cause's
events are Poisson, given the time at risk. Trees have 31 leaves, the rate is 0.1, and boosting stops by a
fifth of the patients. Categories and missing values are left to LightGBM's own splits.
"""

import lightgbm
import numpy as np
import pandas as pd

SHARES = [0.02, 0.06, 0.15, 0.3, 0.45, 0.6, 0.75, 0.9, 1]  # of the events, by the end of each period
SETTINGS = {"objective": "poisson", "num_leaves": 31, "learning_rate": 0.1, "lambda_l2": 10}
SETTINGS |= {"num_threads": 1, "verbose": -1}


def fit_predict(X, y, X_new, times, seed):
    return Boosting().fit(X, y).predict_causes(X_new, times)[..., 0]


class Boosting:
    def fit(self, X, y):
        X, time, status = pd.DataFrame(X), y.time.to_numpy(), y.status.to_numpy()
        labelled = X.select_dtypes(exclude=["number", "bool"])
        self.levels = {name: pd.Index(column.dropna().unique().tolist()) for name, column in labelled.items()}
        categories = [X.columns.get_loc(name) for name in self.levels]
        self.cuts = np.unique([0, *np.quantile(time[status > 0], SHARES)])
        exposure = (time[:, None] - self.cuts[:-1]).clip(0, np.diff(self.cuts))
        patient, period = np.nonzero(exposure)
        rows, exposure = np.column_stack([self._coded(X)[patient], period]), exposure[patient, period]
        ends, held = time[patient] <= self.cuts[period + 1], patient % 5 == 0
        self.rates, self.boosters = [], []
        for cause in range(1, status.max() + 1):
            events = ends & (status[patient] == cause)
            self.rates.append((np.bincount(period, events) + 0.1) / np.bincount(period, exposure))
            offset = np.log(exposure * self.rates[-1][period])
            train = lightgbm.Dataset(
                rows[~held], events[~held], init_score=offset[~held], categorical_feature=categories
            )
            test = train.create_valid(rows[held], events[held], init_score=offset[held])
            stop = lightgbm.early_stopping(20, verbose=False)
            self.boosters.append(lightgbm.train(SETTINGS, train, 2000, [test], callbacks=[stop]))
        return self

    def predict_causes(self, X, times):
        """(subjects, times, causes)"""
        x, lengths = self._coded(X), np.diff(self.cuts)
        spent = (np.asarray(times)[:, None] - self.cuts[:-1]).clip(0, lengths)
        free, risks = np.ones((len(x), len(times))), 0
        for period in np.flatnonzero(spent.any(axis=0)):
            rows = np.column_stack([x, np.full(len(x), period)])
            ratios = np.transpose([booster.predict(rows, num_threads=1) for booster in self.boosters])
            hazards = ratios * np.array(self.rates)[:, period]
            ending = free * -np.expm1(-np.outer(hazards.sum(axis=1), spent[:, period]))
            risks += ending[..., None] * (hazards / hazards.sum(axis=1, keepdims=True))[:, None]
            free -= ending
        return risks

    def _coded(self, X):
        """Each category becomes its number in training. One that was not seen there counts as missing."""
        X = pd.DataFrame(X).copy(deep=False)
        for name, levels in self.levels.items():
            codes = levels.get_indexer(X[name].astype(object))
            X[name] = np.where(codes < 0, np.nan, codes)
        return X.to_numpy(np.float32, na_value=np.nan)
