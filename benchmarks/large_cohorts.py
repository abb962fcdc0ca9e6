"""The ensemble beside LightGBM as synthetic cohorts grow, and on very long and very wide tables. One core.

With the src folder of another checkout on PYTHONPATH, it measures that one's ensemble.
"""

import argparse
import resource
import runpy
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from designs import HARD_DESIGNS, TIMES, Design, genes, small_effects
from harness import HERE, report
from subforest import RiskEnsemble

REPLICATES = {2000: 5, 20_000: 2, 100_000: 1}


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def ensemble(X, y, new, truth):
    model, fit = timed(lambda: RiskEnsemble(random_state=0, verbose=False).fit(X, y).extrapolate(X.columns))
    risks, predict = timed(lambda: model.predict_cif(new, TIMES))
    lower, upper = np.moveaxis(model.predict_interval(new, TIMES), -1, 0)
    return {
        "error": 1000 * np.mean((risks - truth) ** 2),
        "cover": 100 * np.mean((lower <= truth) & (truth <= upper)),
        "width": 100 * np.mean(upper - lower),
        "fit": fit,
        "predict": predict,
    }


def sizes():
    """Errors are 1000 x the mean squared error of the event's risk, and times are CPU seconds."""
    boosting, rows = runpy.run_path(str(HERE.parent / "studies/comparison/plain_boosting.py"))["Boosting"], []
    for n, replicates in {1000: 1, **REPLICATES}.items():  # the first compiles
        for name, design in HARD_DESIGNS.items():
            for seed in range(7000, 7000 + replicates):
                X, y, new = replace(design, n=n).draw(seed)
                truth = design.true_risks(new)[..., 0]
                peer, fit = timed(lambda X=X, y=y: boosting().fit(X, y))
                risks, predict = timed(lambda peer=peer, new=new: peer.predict_causes(new, TIMES)[..., 0])
                theirs = {
                    "LightGBM": 1000 * np.mean((risks - truth) ** 2),
                    "its fit": fit,
                    "its predict": predict,
                }
                rows.append({"rows": n, "design": name} | ensemble(X, y, new, truth) | theirs)
    means = pd.DataFrame(rows).query("rows > 1000").groupby(["rows", "design"], sort=False).mean()
    report("The ensemble and LightGBM, in synthetic cohorts", means.reset_index())


def one_extreme(name):
    long = {own: replace(HARD_DESIGNS[own], n=10**6, p=20) for own in ("linear", "deep tree", "saturating")}
    design = (long | {"genes": Design(50_000, 3000, small_effects, lambda x, t: 0.5 * x[0], genes)})[name]
    X, y, new = replace(HARD_DESIGNS["wave"], n=3000).draw(0)
    RiskEnsemble().fit(X, y).predict_cif(new, TIMES)  # so that nothing is compiled on the clock
    parts = [replace(design, n=design.n // 50).draw(seed) for seed in range(50)]
    X, y = (pd.concat([part[k] for part in parts], ignore_index=True) for k in (0, 1))
    new = parts[0][2]
    del parts
    with threadpool_limits(1):
        row = {"design": name, "shape": X.shape} | ensemble(X, y, new, design.true_risks(new)[..., 0])
    return row | {"peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20}


def extremes():
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = list(pool.map(one_extreme, ["linear", "deep tree", "saturating", "genes"]))
    report("The ensemble on synthetic tables; the memory is the whole process's, with the table", rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sizes, extremes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for part in parser.parse_args().parts:
            parts[part]()
