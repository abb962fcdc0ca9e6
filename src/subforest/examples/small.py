"""A few patients of the synthetic kidney registry, ready to fit. The examples in the docstrings use them."""

import pandas as pd

from subforest.core.outcome import DAYS
from subforest.examples.kidney import kidney_registry, kidney_visits


def small_cohort(n: int = 1000, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Synthetic covariates X and outcomes y. Time is in years; status 1 is kidney failure, and 2 is death.

    >>> X, y = small_cohort()
    >>> X.join(y).head(2).round(1)
        age     sex  egfr  time  status
    0  88.7    male  18.2   0.4       2
    1  81.7  female  25.2   0.6       0
    """
    registry = kidney_registry(n, seed)
    years = (registry["end_date"] - registry["index_date"]).dt.days / DAYS["years"]
    status = registry["outcome"].map({"censored": 0, "kidney failure": 1, "death": 2}).astype(int)
    return registry[["age", "sex", "egfr"]], pd.DataFrame({"time": years, "status": status})


def small_clinic(n: int = 500, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """X and y as in `small_cohort`, and the later visits at which these patients' eGFR was measured again.

    >>> list(small_clinic()[2])
    ['id', 'time', 'egfr']
    """
    registry, visits = kidney_registry(n, seed), kidney_visits(n, seed)
    who = pd.Index(registry["patient_id"]).get_indexer(visits["patient_id"])
    years = (visits["visit_date"] - registry["index_date"].to_numpy()[who]).dt.days / DAYS["years"]
    return *small_cohort(n, seed), pd.DataFrame({"id": who, "time": years, "egfr": visits["egfr"]})
