"""Synthetic cohorts whose true risk of each cause is known, for the benchmarks of the models.

A design gives the log hazard ratios of the two causes as functions of the covariates and of time. Hazards are
constant within each of 100 steps of follow-up, so both the draws and the true risks are exact.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from subforest.papers.behning.setups import PAPER_SETUPS

END, STEPS, N_TEST = 10.0, 100, 1000
TIMES = np.array([2.0, 4.0, 8.0])
MIDDLES = (np.arange(STEPS) + 0.5) * END / STEPS


def normal(rng, n, p):
    return pd.DataFrame(rng.standard_normal((n, p))).add_prefix("x")


def correlated(rng, n, p):
    return np.sqrt(0.6) * normal(rng, n, p) + np.sqrt(0.4) * rng.standard_normal((n, 1))


def marked(rng, n, p):
    """x0 and x1 are markers that 1% and 2% carry."""
    return normal(rng, n, p).assign(x0=1.0 * (rng.random(n) < 0.01), x1=1.0 * (rng.random(n) < 0.02))


def clinical(rng, n, p):
    """Correlated. x0 is uniform, x1 and x2 are skewed, x3 and x4 binary, and x5 has six unordered levels."""
    x = correlated(rng, n, p)
    return x.assign(
        x0=rng.uniform(-1.7, 1.7, n),
        x1=np.exp(x.x1),
        x2=np.exp(0.6 * x.x2),
        x3=1.0 * (x.x3 > 0),
        x4=1.0 * (x.x4 > 1),
        x5=pd.Categorical.from_codes(rng.integers(6, size=n), list("abcdef")),
    )


def genes(rng, n, p):
    """Blocks of 30 that correlate by 0.5."""
    blocks = rng.standard_normal((n, p // 30), np.float32).repeat(30, axis=1)
    return pd.DataFrame((blocks + rng.standard_normal((n, p), np.float32)) * np.float32(0.5**0.5)).add_prefix(
        "x"
    )


def small_effects(x, t):
    return np.tensordot(np.random.default_rng(0).normal(0, 1, len(x)) / np.sqrt(len(x)), x, 1)


@dataclass(frozen=True)
class Design:
    """`interest` and `competing` take the covariates (covariates, subjects, 1) and the times (steps,)."""

    n: int
    p: int
    interest: Callable
    competing: Callable
    covariates: Callable = normal
    visits: float = 0.0  # if above 0, times are rounded up to its multiples

    def hazards(self, X):
        """Each step's cumulative hazard: (subjects, steps, causes)."""
        x = X.apply(lambda column: column.cat.codes if column.dtype == "category" else column)
        x, blank = x.to_numpy(float).T[..., None], np.zeros((len(X), STEPS))
        logs = np.stack([blank + effect(x, MIDDLES) for effect in (self.interest, self.competing)], axis=-1)
        return np.exp(np.minimum(logs, 12)) * [0.08, 0.06] * END / STEPS

    def true_risks(self, X, times=TIMES):
        """(subjects, times, causes)"""
        hazards = self.hazards(X)
        either = hazards.sum(axis=2, keepdims=True)
        reached = np.exp(either - np.cumsum(either, axis=1))
        risks = np.cumsum(reached * -np.expm1(-either) * hazards / either, axis=1)
        return risks[:, np.rint(times * STEPS / END).astype(int) - 1]

    def draw(self, seed):
        """X and y to train on, and X to test on. Censoring has a hazard of 0.07, and follow-up ends at 10."""
        rng = np.random.default_rng(seed)
        X = self.covariates(rng, self.n, self.p)
        hazards, rows = self.hazards(X), np.arange(self.n)
        either, threshold = hazards.sum(axis=2), rng.standard_exponential(self.n)
        total = np.cumsum(either, axis=1)
        step = np.minimum((total < threshold[:, None]).sum(axis=1), STEPS - 1)
        time = (step + 1 + (threshold - total[rows, step]) / either[rows, step]) * END / STEPS
        cause = 1 + (rng.random(self.n) * either[rows, step] > hazards[rows, step, 0])
        censoring = np.minimum(rng.exponential(1 / 0.07, self.n), END)
        if self.visits:
            time, censoring = (np.ceil(t / self.visits) * self.visits for t in (time, censoring))
        y = pd.DataFrame({"time": np.minimum(time, censoring), "status": cause * (time <= censoring)})
        return X, y, self.covariates(rng, N_TEST, self.p)


def _of_setup(predictor):
    return lambda x, t: predictor(x[..., 0].T)[:, None]


_LEVELS = np.array([0, 0.5, -0.4, 0.2, 0.8, -0.1])

DESIGNS = {
    "linear": Design(
        2000,
        10,
        lambda x, t: 0.8 * x[0] - 0.6 * x[1] + 0.4 * x[2],
        lambda x, t: 0.5 * x[1] + 0.5 * x[3],
    ),
    "linear, all matter": Design(
        1000,
        6,
        lambda x, t: 0.7 * x[0] - 0.5 * x[1] + 0.4 * x[2] + 0.3 * x[3] - 0.3 * x[4] + 0.2 * x[5],
        lambda x, t: 0.3 * (x[0] + x[1] - x[2] + x[3] + x[4] - x[5]),
    ),
    "many small": Design(
        800,
        30,
        lambda x, t: 0.06 * x.sum(axis=0) + 0.1 * (x[:10].sum(axis=0) - x[10:20].sum(axis=0)),
        lambda x, t: 0.12 * (x[::2].sum(axis=0) - x[1::2].sum(axis=0)),
        correlated,
    ),
    "smooth": Design(
        2000,
        10,
        lambda x, t: 0.5 * (x[0] ** 2 - 1) + 0.8 * np.sin(1.5 * x[1]) + 0.4 * x[2],
        lambda x, t: 0.8 * np.abs(x[3]) - 0.6 + 0.7 * np.tanh(2 * x[1]),
    ),
    "one interaction": Design(
        2000,
        10,
        lambda x, t: 0.5 * x[0] + x[1] * (x[2] > 0),
        lambda x, t: 0.5 * x[1] + 0.8 * np.maximum(x[3], 0) - 0.3,
    ),
    "tree": Design(1000, 20, _of_setup(PAPER_SETUPS["1"].eta1), _of_setup(PAPER_SETUPS["1"].eta2)),
    "product": Design(2000, 10, lambda x, t: x[0] * x[1], lambda x, t: 0.5 * x[1] + 0.5 * x[3]),
    "steps": Design(
        1500,
        10,
        lambda x, t: 1.2 * (x[0] > 0.5) + 1.2 * (x[1] > 0) * (x[2] < 0.3) - 0.8,
        lambda x, t: 1.5 * ((x[3] > 0) != (x[4] > 0)) - 0.8,
    ),
    "crossing hazards": Design(
        2000,
        10,
        lambda x, t: x[0] * (0.8 - 0.25 * t) + 0.4 * x[1],
        lambda x, t: 1.2 * x[2] * np.exp(-t / 2) + 0.3 * x[1] + 0.1 * t - 0.4,
    ),
    "none": Design(400, 10, lambda x, t: 0.0, lambda x, t: 0.0),
    "4 of 100": Design(
        600,
        100,
        lambda x, t: 0.8 * x[0] - 0.6 * x[1] + 0.4 * (x[2] ** 2 - 1),
        lambda x, t: 0.6 * x[1] + 0.6 * x[3],
    ),
    "rare markers": Design(
        3000,
        8,
        lambda x, t: np.log(10) * x[0] + 0.3 * x[2] - 1,
        lambda x, t: np.log(5) * x[1] + 1.5 * (x[3] > 1.75),
        marked,
    ),
    "heavy ties": Design(
        1500,
        8,
        lambda x, t: 0.5 + x[0] + 0.5 * x[1],
        lambda x, t: 0.3 + 0.4 * (x[2] ** 2 - 1) - 0.5 * x[0],
        visits=2.0,
    ),
    "clinical": Design(
        1200,
        10,
        lambda x, t: (
            0.6 * np.log(x[1]) + 0.4 * x[3] * (1 - x[0]) + _LEVELS[x[5].astype(int)] - 0.6 * np.log(t)
        ),
        lambda x, t: 0.9 * x[0] + 0.3 * x[2] + 0.6 * x[4] + 0.5 * np.log(t) - 1.3,
        clinical,
    ),
}


def _tree(x, t, depth=6, node=1):
    """Each node adds an effect of its own, and splits on a covariate of its own."""
    rng = np.random.default_rng(node)
    effect, column, cut = rng.normal(0, 0.4) * (node > 1), rng.integers(10), rng.normal(0, 0.4)
    if not depth:
        return effect
    return effect + np.where(x[column] > cut, *(_tree(x, t, depth - 1, 2 * node + side) for side in (0, 1)))


def _of_any_size(interest, p=15):
    return Design(0, p, interest, lambda x, t: 0.5 * x[0] + 0.3 * x[9])


# Forms that the ensemble's regression lacks, and one that it has.
HARD_DESIGNS = {
    "deep tree": _of_any_size(_tree),
    "rules": _of_any_size(lambda x, t: 2 * ((x[:4] > -0.3).all(axis=0) | (x[4:8] < 0.2).all(axis=0)) - 0.5),
    "saturating": _of_any_size(lambda x, t: np.tanh(x[:4].sum(axis=0)) + np.tanh(x[2] - x[3] + x[4] - x[5])),
    "worst organ": _of_any_size(lambda x, t: 1.3 * x[:5].max(axis=0) - 1.5),
    "wave": _of_any_size(lambda x, t: np.cos(2 * x[1] - 1.5 * x[2]) + 0.3 * x[0]),
    "operation": _of_any_size(lambda x, t: 0.4 * x[0] + (x[1] > 0.8) * np.where(t < 0.2, 2.4, -0.6)),
    "moving peak": _of_any_size(lambda x, t: np.log(0.3 + 6 * np.exp(-((t - 4 - 1.5 * x[1]) ** 2)))),
    "changing rules": _of_any_size(
        lambda x, t: 1.6 * np.where(t < 2, *(x[:4] > 0).reshape(2, 2, -1, 1).all(1))
    ),
    "linear": _of_any_size(lambda x, t: 0.6 * x[0] - 0.5 * x[1] + 0.3 * (x[2] + x[3]) - 0.1 * x[4]),
}
