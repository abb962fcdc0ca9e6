"""Synthetic cohorts with three traits of routine health records, which the generator `hazards` lacks.

Each kind gives its covariates, and from them the event's cumulative hazard at the end of each month. The
competing hazard is constant, and rises with age. Hazards are constant within a month, so the truth is exact.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

MONTHS = np.arange(1, 73)
HOSPITALS = 80
_SIZES = 1 / np.arange(5, HOSPITALS + 5)
_LEVELS, _SLOPES = np.random.default_rng(0).normal([[0], [0.5]], [[0.5], [0.35]], (2, HOSPITALS))


def hospitals(rng, n):
    """Eighty hospitals of unequal sizes."""
    hospital = rng.choice(HOSPITALS, n, p=_SIZES / _SIZES.sum())
    names = [f"hospital {number}" for number in range(HOSPITALS)]
    return _patients(rng, n).assign(hospital=pd.Categorical.from_codes(hospital, names))


def hospitals_hazard(X):
    """Each hospital has its own level of risk, and its own effect of x1."""
    hospital = X.hospital.cat.codes
    return _proportional(_LEVELS[hospital] + _SLOPES[hospital] * X.x1 + 0.4 * X.age - 0.3 * X.x2)


def ordered_tests(rng, n):
    """Three skewed lab values, each measured only on suspicion, and a dose that is 0 for 85%."""
    X = _patients(rng, n)
    for lab, sign in enumerate([X.x1, X.x2, X.age], 1):
        X[f"lab{lab}"] = np.exp(0.5 * sign + rng.standard_normal(n)).where(rng.random(n) < expit(sign - 0.5))
    return X.assign(dose=rng.lognormal(2, 1.2, n) * (rng.random(n) < 0.15))


def ordered_tests_hazard(X):
    """That a test was ordered is a warning. Its value then counts, and replaces the sign that prompted it."""
    first = (0.4 + 0.6 * np.log(X.lab1)).fillna(0.6 * X.x1)
    second = (0.2 + 0.5 * np.log(X.lab2).abs()).fillna(0.3 * X.x2)
    return _proportional(
        first + second + 0.5 * np.log(X.lab3 / X.lab1).fillna(0) + 0.4 * np.log1p(X.dose) - 0.5
    )


def cured_hazard(X):
    """Some are cured. Other covariates set when the rest relapse, and how widely those times spread."""
    uncured = expit(1.2 * X.x1 - 0.8 * X.x2 + 0.4 * X.age - 0.2).to_numpy()[:, None]
    centre, spread = (np.log(20) + 0.7 * X.x3 - 0.4 * X.x1).to_numpy(), np.exp(0.4 * X.x4 - 0.4).to_numpy()
    return -np.log1p(-uncured * ndtr((np.log(MONTHS) - centre[:, None]) / spread[:, None]))


def _patients(rng, n):
    return pd.DataFrame(rng.standard_normal((n, 8)), columns=["age", *(f"x{j}" for j in range(1, 8))])


def _proportional(score):
    return 0.007 * np.outer(np.exp(score), MONTHS)


KINDS = {
    "hospitals": (hospitals, hospitals_hazard),
    "ordered-tests": (ordered_tests, ordered_tests_hazard),
    "cured": (_patients, cured_hazard),
}


def simulate(rng, n, kind, **fixed):
    X = KINDS[kind][0](rng, n)
    risks, chance = _risks(X, kind), rng.random(n)
    has_event = chance < risks[0, :, -1]
    # The event takes the chances from 0 upwards, and the competing event those from 1 downwards.
    before = np.where(has_event[:, None], risks[0] <= chance[:, None], risks[1] <= 1 - chance[:, None])
    time, censoring = 1 + before.sum(axis=1), np.ceil(rng.exponential(100, n)).clip(max=MONTHS[-1])
    status = np.where(has_event, 1, 2) * (time <= censoring)
    return X, pd.DataFrame({"time": np.minimum(time, censoring), "status": status})


def true_risk(X, times, kind, **fixed):
    return _risks(X, kind)[0][:, np.searchsorted(MONTHS, times, "right") - 1]


def _risks(X, kind):
    """(causes, subjects, months)"""
    hazards = np.diff([KINDS[kind][1](X), _proportional(0.7 * X.age + 0.3 * X.x5)], prepend=0)
    either = hazards.sum(axis=0)
    return np.cumsum(np.exp(either - either.cumsum(axis=1)) * -np.expm1(-either) * hazards / either, axis=2)
