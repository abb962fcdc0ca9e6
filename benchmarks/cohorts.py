"""Synthetic cohorts with a known true risk, for the benchmarks of the forest."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd

from subforest.papers.behning.generator import Scenario, interval_limits, simulate, true_cif
from subforest.papers.behning.setups import load_setup


@dataclass
class Synthetic:
    X: pd.DataFrame
    y: pd.DataFrame
    rates: np.ndarray  # (subjects, 2): constant hazards of the two causes

    def true_risk(self, times, cause=1):
        either = self.rates.sum(axis=1, keepdims=True)
        return self.rates[:, [cause - 1]] / either * -np.expm1(-either * np.asarray(times))


def synthetic(n, p, seed=0, rate=0.1, censoring_effect=0.0):
    """Normal covariates, follow-up to time 10, and a censoring hazard of 0.15 exp(censoring_effect x0)."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, p))
    linear = 0.8 * x[:, 0] - 0.6 * x[:, 1] + 0.4 * x[:, 2]
    rates = np.column_stack([rate * np.exp(linear), 0.1 * np.exp(0.5 * x[:, 1] + 0.5 * x[:, 3])])
    censoring = np.minimum(rng.exponential(np.exp(-censoring_effect * x[:, 0]) / 0.15), 10)
    latent = np.column_stack([censoring, rng.exponential(1 / rates)])
    y = pd.DataFrame({"time": latent.min(axis=1), "status": latent.argmin(axis=1)})
    return Synthetic(pd.DataFrame(x).add_prefix("x"), y, rates)


@dataclass
class Replicate:
    X: pd.DataFrame
    y: pd.DataFrame
    reference: pd.DataFrame  # y, with each competing event censored at its true censoring time
    X_test: pd.DataFrame
    truth: np.ndarray  # (test subjects, 20)


def paper_replicates(count):
    """The first replicates of each scenario of the paper, by (setup, q, b)."""
    replicates = {}
    for number, q in itertools.product((1, 2), (0.2, 0.4, 0.8)):
        limits = interval_limits(load_setup(number), q)
        for b, replicate in itertools.product((0.85, 1, 1.25), range(1, count + 1)):
            scenario = Scenario(setup=number, q=q, b=b)
            data = simulate(scenario, limits, replicate, seed=7)
            x, x_test = (pd.DataFrame(data.X[rows]).add_prefix("x") for rows in (data.train, ~data.train))
            y = pd.DataFrame({"time": data.time[data.train], "status": data.status[data.train]})
            reference = y.assign(
                time=y.time.mask(y.status == 2, data.censoring_time[data.train]), status=y.status % 2
            )
            truth = true_cif(scenario, limits, data.X[~data.train])
            replicates.setdefault((number, q, b), []).append(Replicate(x, y, reference, x_test, truth))
    return replicates
