"""How far saving moves a regression's risks: python benchmarks/stored_risks.py FOLDER

FOLDER holds cohorts as CSV files, each with `time`, `status` and covariates. The horizons are the quartiles
of the event times. Between them, a risk counts only where the last 10 events and the next 10 each add under
0.01 to it, since no curve that pools 10 events can follow a steeper one.
"""

import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from subforest.models.registry import METHODS


def changes(model, X, y):
    events = np.sort(y.time[y.status == 1])
    horizons = np.unique(np.quantile(events, [0.25, 0.5, 0.75]))
    exact = model.set_params(horizon=horizons).fit(X, y)
    stored = pickle.loads(pickle.dumps(exact))
    places = np.unique(np.linspace(0, 0.75 * len(events), 50).astype(int))
    times = events[places]
    earlier, risks, later = (exact.predict_cif(X, events.take(places + k, mode="clip")) for k in (-10, 0, 10))
    gentle = (risks - earlier < 0.01) & (later - risks < 0.01)
    return {
        "at_horizons": np.abs(stored.predict_cif(X, horizons) - exact.predict_cif(X, horizons)).max(),
        "between": np.abs(stored.predict_cif(X, times) - risks).max(where=gentle, initial=0),
    }


def main(folder):
    warnings.simplefilter("ignore")
    found = {}
    for path in sorted(Path(folder).rglob("*.csv")):
        data = pd.read_csv(path)
        if {"time", "status"} <= set(data):
            X, y = data.drop(columns=["time", "status"]), data[["time", "status"]]
            for method in (METHODS[name] for name in ("cox", "fine-gray", "cause-specific")):
                found[method.name, path.stem] = changes(method.build(**method.for_cohorts), X, y)
    print(pd.DataFrame(found).T.unstack(0).round(4).to_string())


if __name__ == "__main__":
    main(sys.argv[1])
