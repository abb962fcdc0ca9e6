"""A Cox model that censors competing events, like the Kidney Failure Risk Equation, but has no other fault.

It is the model that an endless development cohort would give: the risk in a world without competing events.
An external validation takes its model as given, so nothing is fitted here.
"""


def fit_predict(X, y, X_new, times, seed):
    return X_new[["cox_risk"]]
