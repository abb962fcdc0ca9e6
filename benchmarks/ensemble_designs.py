"""The ensemble under delayed entry, sampling weights and clusters, in synthetic cohorts with a known truth.

truth: the bias, error and coverage of new patients' risks, beside those of a fit that ignores the design.
speed: CPU seconds beside R's coxph, which fits straight lines to both causes, with robust errors if need be.
scale: a million patients with all three fields.
"""

import argparse
import resource
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from harness import best_seconds, report, run_r
from subforest import RiskEnsemble

N_NEW = 400
NODES, MASSES = np.polynomial.hermite_e.hermegauss(9)


def from_the_start(rng, x):
    return np.zeros(len(x)), rng.uniform(2, 12, len(x))


def everybody(rng, x, y):
    return x, y


@dataclass(frozen=True)
class Design:
    """Each cause's hazard is rate x exp(slope x time + the effects of x + a cluster's frailty)."""

    n: int = 3000
    rates: tuple = (0.04, 0.04)
    slopes: tuple = (-0.1, 0.05)
    follow: Callable = from_the_start  # gives the times of entry and of censoring
    sample: Callable = everybody
    cluster_size: int = 1
    frailty: float = 0.0  # its standard deviation
    spans: tuple = ((0, 2), (0, 5), (2, 8))  # of the risks that are checked
    p: int = 8

    def at_time_zero(self, x):
        first = 0.6 * x[:, 0] - 0.4 * x[:, 1] + 0.15 * (x[:, 2] ** 2 - 1) + 0.2 * x[:, 3]
        return self.rates * np.exp(np.column_stack([first, 0.4 * x[:, 0] + 0.3 * x[:, 4]]))

    def draw(self, rng):
        """Those with an event before their entry are never seen. A cluster shares x3 and x5."""
        x, cluster = rng.normal(size=(self.n, self.p)), np.arange(self.n) // self.cluster_size
        x[:, [3, 5]] = x[cluster][:, [3, 5]]
        rates = self.at_time_zero(x) * np.exp(rng.normal(0, self.frailty, (self.n, 1)))[cluster]
        reached = self.slopes * rng.exponential(1 / rates)
        entry, end = self.follow(rng, x)
        waits = np.column_stack([end, np.log1p(reached.clip(-1 + 1e-15)) / self.slopes])
        y = pd.DataFrame({"time": waits.min(axis=1), "status": waits.argmin(axis=1), "entry": entry})
        y = y.assign(cluster=cluster) if self.cluster_size > 1 else y
        seen = (y.time > y.entry + 1e-6).to_numpy()
        x, y = self.sample(rng, x[seen], y[seen].reset_index(drop=True))
        return x, y.reset_index(drop=True)

    def true_risks(self, x, start, stop):
        """The first cause's risk, for a patient of an unknown cluster who is free of events at the start."""
        times, slopes = np.linspace(start, stop, 200)[:, None, None], np.array(self.slopes)
        risk, free = 0, 0
        for node, mass in zip(NODES, MASSES, strict=True) if self.frailty else [(0, 1)]:
            rates = self.at_time_zero(x) * np.exp(self.frailty * node)
            survival = mass * np.exp(-(rates * np.expm1(slopes * times) / slopes).sum(axis=2))
            risk += np.trapezoid(survival * (rates * np.exp(slopes * times))[..., 0], times[:, 0], axis=0)
            free += survival[0]
        return risk / free


def weighted(rng, x, y, chance):
    kept = rng.random(len(y)) < chance
    return x[kept], y.assign(weight=1 / np.maximum(chance, 1e-9))[kept]


def case_cohort(rng, x, y):
    return weighted(rng, x, y, np.where(y.status == 1, 1, 0.08))


def nested(rng, x, y, controls=3):
    """Weighted by the chance of ever being drawn as a control (Samuelsen, Biometrika 1997;84:379)."""
    times, kept = y.time.to_numpy(), (y.status == 1).to_numpy().copy()
    order, cases = np.argsort(times), np.sort(times[kept])
    others = len(y) - np.searchsorted(times[order], cases) - 1
    for count in others:
        kept[order[len(y) - 1 - rng.choice(count, min(controls, count), replace=False)]] = True
    never = np.append(1, np.cumprod((1 - controls / np.maximum(others, 1)).clip(0)))
    chance = np.where(y.status == 1, 1, 1 - never[np.searchsorted(cases, times)])
    return x[kept], y.assign(weight=1 / np.maximum(chance, 1e-9))[kept]


def survey(rng, x, y):
    """The sick are more often asked, and so are some for reasons that do not matter."""
    log_chance = -2.5 + 0.4 * x[:, 0] + 0.7 * (y.status > 0) + rng.normal(0, 0.5, len(y))
    return weighted(rng, x, y, np.exp(log_chance.to_numpy()).clip(0.01, 1))


def visits(rng, x, y):
    """Five rows for each patient, in which two covariates that do nothing are measured anew."""
    patient = np.repeat(np.arange(len(y)), 5)
    x = x[patient]
    x[:, 6:8] += rng.normal(0, 0.5, (len(x), 2))
    return x, y.iloc[patient].assign(id=patient)


def registry(rng, x):
    entry = rng.exponential(2 * np.exp(0.3 * x[:, 0])) * (rng.random(len(x)) < 0.9)
    return entry, entry + rng.uniform(2, 10, len(x))


def biobank(rng, x):
    entry = rng.uniform(40, 70, len(x))
    return entry, entry + rng.uniform(10, 15, len(x))


def all_ages(rng, x):
    entry = rng.normal(62, 11, len(x)).clip(18)
    return entry, entry + rng.uniform(3, 15, len(x))


BY_AGE = Design(10_000, (2e-5, 1e-5), (0.085, 0.105))
RARE = Design(20_000, (0.004, 0.02))
DESIGNS = {
    "textbook": Design(),
    "registry": Design(4000, follow=registry),
    "age, ten years": replace(BY_AGE, follow=biobank, spans=((42, 52), (55, 65), (70, 80))),
    "age, lifetime": replace(BY_AGE, follow=all_ages, spans=((45, 90), (60, 90), (80, 90))),
    "case-cohort": replace(RARE, sample=case_cohort),
    "nested": replace(RARE, sample=nested),
    "survey": Design(25_000, sample=survey),
    "five visits": Design(sample=visits),
    "families": Design(cluster_size=4, frailty=0.7),
    "60 centres": Design(cluster_size=50, frailty=0.4),
    "all three": Design(30_000, follow=registry, sample=survey, cluster_size=100, frailty=0.4),
}


def one_replicate(design, seed, columns=None):
    """The mean true and predicted risks, the mean squared error, and the coverage."""
    rng = np.random.default_rng(seed)
    (x, y), new = design.draw(rng), rng.normal(size=(N_NEW, design.p))
    model, found = RiskEnsemble(random_state=seed).fit(x, y[columns or y.columns]), []
    for start, stop in design.spans:
        truth, risk = design.true_risks(new, start, stop), model.predict_cif(new, stop, given=start)[:, 0]
        lower, upper = model.predict_interval(new, stop, given=start)[:, 0].T
        found.append([truth, risk, (risk - truth) ** 2, (lower <= truth) & (truth <= upper)])
    return np.mean(found, axis=(0, 2))


def summary(design, seeds, columns=None):
    true, predicted, squares, covered = np.transpose([one_replicate(design, seed, columns) for seed in seeds])
    return {
        "O/E": true.mean() / predicted.mean(),
        "O/E se": np.std(true / predicted, ddof=1) / np.sqrt(len(seeds)),
        "RMSE": 100 * np.sqrt(squares.mean()),
        "coverage": 100 * covered.mean(),
        "coverage se": 100 * covered.std(ddof=1) / np.sqrt(len(seeds)),
    }


def truth(options):
    seeds, rows = range(options.seed, options.seed + options.replicates), []
    for name in options.designs:
        ignored = summary(DESIGNS[name], seeds[:10], ["time", "status"])
        rows.append({"design": name} | summary(DESIGNS[name], seeds))
        rows[-1] |= {f"ignored: {key}": ignored[key] for key in ("O/E", "coverage")}
    report("New patients' risks: true over predicted, the error in points, and coverage in %", rows)


def with_all_fields(n):
    rng = np.random.default_rng(0)
    x, y = Design(2 * n, follow=registry, cluster_size=5, frailty=0.4, p=20).draw(rng)
    return x[:n], y[:n].assign(weight=rng.lognormal(0, 0.5, n))


def cpu_seconds(x, y, repeats=3):
    fit = partial(RiskEnsemble(random_state=0, verbose=False).fit, x, y)
    return best_seconds(fit, repeats, clock=time.process_time)


def speed(options):
    rows = []
    cpu_seconds(*with_all_fields(500))  # so that nothing is compiled on the clock
    for n in (3000, 20_000, 100_000):
        x, y = with_all_fields(n)
        with tempfile.NamedTemporaryFile(suffix=".csv") as file:
            y.join(pd.DataFrame(x).add_prefix("x")).to_csv(file.name, index=False)
            peer = run_r("ensemble_designs.R", file.name)
        for fields, seconds in peer.items():
            ours = cpu_seconds(x, y[["time", "status", *fields.split()[1:]]])
            rows.append(
                {"rows": n, "fields": fields, "ours": ours, "coxph": seconds, "ratio": seconds / ours}
            )
    report("Fitting both causes on 20 covariates, in CPU seconds", rows)


def scale(options):
    seconds = cpu_seconds(*with_all_fields(10**6), repeats=1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    report("A million patients with entry, weights and clusters", [{"CPU seconds": seconds, "peak GB": peak}])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (truth, speed, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--designs", nargs="+", default=list(DESIGNS))
    parser.add_argument("--replicates", type=int, default=100)
    parser.add_argument("--seed", type=int, default=5000, help="The first; defaults were chosen on others.")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for part in options.parts:
            parts[part](options)
