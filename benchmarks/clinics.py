"""Synthetic kidney clinics whose true risks are known. Time is in years; status 1 is failure, and 2 death.

In `Clinic`, each patient's true eGFR falls along a line of their own, both hazards depend on its present
value, and visits measure it with noise. In `markov_clinic`, the last value is all that matters.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

MEAN, SD = np.array([40.0, -2.5]), np.array([10.0, 2.5])  # of the line's start and slope
NOISE, YEARS, STEP = 6.0, 9.0, 0.02


def hazards(egfr, age):
    failure, death = 0.03 * np.exp(-0.08 * (egfr - 30)), 0.04 * np.exp(0.04 * (age - 70) - 0.02 * (egfr - 30))
    return failure, death


def _patients(n, rng):
    return pd.DataFrame({"age": rng.normal(70, 10, n), "sex": rng.choice(["female", "male"], n)})


def _follow(X, rng, egfr_at, on_step):
    """Follow everyone in small steps of time. Censoring is uniform from 3 years on."""
    end, status = rng.uniform(3, YEARS, len(X)), np.zeros(len(X), int)
    for start in np.arange(0, YEARS, STEP):
        rates = np.column_stack(hazards(egfr_at(start + STEP / 2), X["age"].to_numpy()))
        waits = rng.exponential(1 / rates)
        struck = (waits.min(axis=1) < STEP) & (start + waits.min(axis=1) < end)
        end[struck], status[struck] = start + waits[struck].min(axis=1), waits[struck].argmin(axis=1) + 1
        on_step(start + STEP, end)
    return pd.DataFrame({"time": end, "status": status})


@dataclass
class Clinic:
    rate: float = 2.0  # visits a year, at an eGFR of 35
    sicker: float = 0.0  # the rise in its logarithm for each unit less

    def visit_rate(self, egfr):
        return self.rate * np.exp(-self.sicker * (egfr - 35))

    def draw(self, n, seed):
        """X, y and visits. Albumin is measured too, and tells nothing."""
        rng = np.random.default_rng(seed)
        X, (start, slope) = _patients(n, rng), rng.normal(MEAN, SD, (n, 2)).T
        ids, times = [np.arange(n)], [np.zeros(n)]

        def visit(now, end):
            who = np.repeat(
                np.arange(n), rng.poisson(STEP * self.visit_rate(start + slope * now) * (end > now))
            )
            ids.append(who), times.append(now - STEP * rng.random(len(who)))

        y = _follow(X, rng, lambda time: start + slope * time, visit)
        who, time = np.concatenate(ids), np.concatenate(times)
        egfr, albumin = rng.normal(start[who] + slope[who] * time, NOISE), rng.normal(38, 4, len(who))
        return X, y, pd.DataFrame({"id": who, "time": time, "egfr": egfr, "albumin": albumin})

    def true_risks(self, X, visits, at, window):
        """The risk of failure of patients who are free of events `at`, given all that is known of them then.

        The measurements give a normal posterior of each line. Quadrature over it then allows for having
        survived, and for when the visits were.
        """
        visits = visits[(visits["time"] <= at) & visits["id"].isin(X.index)]
        who, time, egfr = X.index.get_indexer(visits["id"]), visits["time"], visits["egfr"]
        n, t, tt, v, tv = (np.bincount(who, w, len(X)) for w in (None, time, time**2, egfr, time * egfr))
        covariance = np.linalg.inv(np.array([[n, t], [t, tt]]).T / NOISE**2 + np.diag(SD**-2))
        mean = np.einsum("nij,nj->ni", covariance, np.array([v, tv]).T / NOISE**2 + MEAN / SD**2)
        nodes, weights = np.polynomial.hermite_e.hermegauss(9)
        grid = np.array(np.meshgrid(nodes, nodes)).reshape(2, -1)
        start, slope = (mean[..., None] + np.linalg.cholesky(covariance) @ grid).transpose(1, 0, 2)
        age, step = X[["age"]].to_numpy(), 0.05
        log_weight = np.log(np.outer(weights, weights).ravel())
        log_weight = log_weight - self.sicker * ((n[:, None] - 1) * start + t[:, None] * slope)
        for middle in np.arange(step / 2, at, step):
            now = start + slope * middle
            log_weight -= step * (sum(hazards(now, age)) + self.visit_rate(now))
        weight, risk, free = np.exp(log_weight - log_weight.max(axis=1, keepdims=True)), 0, 1
        for middle in np.arange(at + step / 2, at + window, step):
            failure, death = hazards(start + slope * middle, age)
            leaving = free * -np.expm1(-step * (failure + death))
            risk, free = risk + leaving * failure / (failure + death), free - leaving
        return np.average(risk, axis=1, weights=weight)


def markov_clinic(n, seed):
    """eGFR is measured exactly, and takes a random step at each visit. So history adds nothing."""
    rng = np.random.default_rng(seed)
    X, egfr = _patients(n, rng), rng.normal(MEAN[0], SD[0], n)
    parts = [(np.arange(n), np.zeros(n), egfr.copy())]

    def visit(now, end):
        who = np.flatnonzero((rng.random(n) < 2 * STEP) & (end > now))
        egfr[who] += rng.normal(MEAN[1] / 2, 4, len(who))
        parts.append((who, np.full(len(who), now), egfr[who]))

    y = _follow(X, rng, lambda _: egfr, visit)
    who, time, values = map(np.concatenate, zip(*parts, strict=True))
    return (
        X,
        y,
        pd.DataFrame({"id": who, "time": time, "egfr": values, "albumin": rng.normal(38, 4, len(who))}),
    )
