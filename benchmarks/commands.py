"""Wall time of reading, and of each command as a user runs it, imports and report included.

    python benchmarks/commands.py [--rows 1000000]
    python benchmarks/commands.py --start-up    # only a first fit, with compilation, and then predict

Reading is set beside pandas, with its faster engine, doing the part of the job that it can: loading,
typing the categories and dates, and coding the outcome. It checks no cell and screens no column.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
from pyarrow import Table, csv

from harness import best_seconds, report
from subforest import read_cohort
from subforest.examples import HORIZONS, KEYWORDS
from subforest.examples.flchain import flchain
from subforest.examples.kidney import kidney_registry

PLAIN = {"time": "time", "status": "status"}
# A child's peak memory starts at its parent's, so a small process in between does the measuring.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - start, peak / (2**20 if sys.platform == "darwin" else 2**10))
"""


def numeric_cohort(rows, columns):
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(rows, columns)).round(4)
    times = [rng.uniform(0, 10, rows), rng.exponential(5 * np.exp(-x[:, 0])), rng.exponential(8, rows)]
    outcome = pd.DataFrame({"time": np.min(times, axis=0), "status": np.argmin(times, axis=0)})
    return pd.concat([outcome, pd.DataFrame(x).add_prefix("x")], axis=1)


def save(frame, path):
    if path.suffix == ".csv":
        dates = dict.fromkeys(frame.select_dtypes("datetime"), "date32[pyarrow]")
        csv.write_csv(Table.from_pandas(frame.astype(dates)), path)
    elif path.suffix == ".sav":
        pyreadstat.write_sav(frame, str(path))
    else:
        getattr(frame, {".parquet": "to_parquet", ".xlsx": "to_excel"}[path.suffix])(path, index=False)
    return path


def with_pandas(load, path, keywords):
    frame = load(path)
    status = frame.pop(keywords["status"])
    if "event" in keywords:
        status = status.map(
            {keywords[role][0]: i for i, role in enumerate(("censored", "event", "competing"))}
        )
    if "start" in keywords:
        frame.pop(keywords["id"])
        time = pd.to_datetime(frame.pop(keywords["end"])) - pd.to_datetime(frame.pop(keywords["start"]))
    else:
        time = frame.pop(keywords["time"])
    for name in frame.select_dtypes(["object", "string"]):
        frame[name] = frame[name].astype("category")
    return time, status, frame


LOADERS = {
    ".csv": [pd.read_csv, partial(pd.read_csv, engine="pyarrow")],
    ".parquet": [pd.read_parquet],
    ".xlsx": [partial(pd.read_excel, engine="calamine")],
    ".sav": [pd.read_spss],
}


def reading(files):
    for name, (path, keywords) in files.items():
        ours = best_seconds(partial(read_cohort, path, **keywords), budget=3)
        loaders = LOADERS[path.suffix]
        peer = min(best_seconds(partial(with_pandas, load, path, keywords), budget=2) for load in loaders)
        yield {
            "input": name,
            "format": path.suffix,
            "seconds": ours,
            "pandas": peer,
            "times faster": peer / ours,
        }


def run(*arguments):
    """Seconds and peak megabytes of one command."""
    command = [sys.executable, "-c", MEASURE, sys.executable, "-m", "subforest", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return tuple(map(float, done.stdout.split()))


def flags(keywords):
    pairs = ((f"--{key.replace('_', '-')}", v if isinstance(v, str) else v[0]) for key, v in keywords.items())
    return [word for pair in pairs for word in pair]


def commands(name, path, keywords, horizon, folder):
    shared, risks = ["--horizon", horizon, "--quiet"], folder / "risks.parquet"
    copied = ",".join(keywords[role] for role in ("time", "start", "end", "status") if role in keywords)
    outcome = {key: value for key, value in keywords.items() if key != "exclude"}
    runs = {
        "fit": ["fit", path, *flags(keywords), *shared, "--out", folder / "fit"],
        "predict": ["predict", folder / "fit", path, *shared, "--copy", copied, "--out", risks],
        "validate": [
            "validate",
            risks,
            *flags(outcome),
            *shared,
            "--risk",
            f"risk_{horizon}",
            "--out",
            folder,
        ],
    }
    for command, arguments in runs.items():
        seconds, megabytes = run(*arguments)
        yield {"input": name, "command": command, "seconds": seconds, "peak MB": megabytes}


def start_up(folder):
    """Of 2,500 patients, from an empty cache. Python's own bytecode is cached, as in any installation."""
    os.environ["NUMBA_CACHE_DIR"] = str(folder / "cache")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    path = save(kidney_registry(2500, acr_gaps=True), folder / "kidney.csv")
    fit = ["fit", path, *flags(KEYWORDS["kidney"]), "--horizon", 5, "--out", folder / "fit"]
    predict = ["predict", folder / "fit", path, "--out", folder / "risks.csv"]
    yield {"command": "first fit", "seconds": run(*fit)[0]}
    yield {"command": "fit", "seconds": run(*fit)[0]}
    yield {"command": "first predict", "seconds": run(*predict)[0]}
    yield {"command": "predict, median of five", "seconds": np.median([run(*predict)[0] for _ in range(5)])}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000, help="rows of the large inputs")
    parser.add_argument("--start-up", action="store_true")
    options = parser.parse_args()
    if options.start_up:
        with tempfile.TemporaryDirectory() as scratch:
            return report("Start-up", list(start_up(Path(scratch))))
    large, kidney = f"{options.rows:,} x 20", KEYWORDS["kidney"]
    with tempfile.TemporaryDirectory() as scratch:
        folder, long = Path(scratch), numeric_cohort(options.rows, 20)
        inputs = {
            "200 x 10": (numeric_cohort(200, 10), ".csv", PLAIN),
            "flchain": (flchain(), ".csv", KEYWORDS["flchain"]),
            "synthetic kidney": (kidney_registry(), ".csv", kidney),
            "synthetic kidney, SPSS": (kidney_registry(), ".sav", kidney),
            "synthetic kidney, 4,000 rows": (kidney_registry(4000), ".xlsx", kidney),
            f"synthetic kidney, {options.rows:,} rows": (kidney_registry(options.rows), ".csv", kidney),
            "300 x 5,000": (numeric_cohort(300, 5000), ".csv", PLAIN),
            large: (long, ".csv", PLAIN),
            f"{large}, Parquet": (long, ".parquet", PLAIN),
        }
        files = {
            name: (save(frame, folder / f"{i}{suffix}"), keywords)
            for i, (name, (frame, suffix, keywords)) in enumerate(inputs.items())
        }
        del inputs, long
        helps = [["--help"], ["fit", "--help"]]
        report(
            "Help", [{"command": " ".join(h), "seconds": min(run(*h)[0] for _ in range(5))} for h in helps]
        )
        report("Reading", list(reading(files)))

        jobs = {
            "200 x 10": 3,
            "flchain": HORIZONS["flchain"],
            "synthetic kidney": 5,
            "300 x 5,000": 3,
            large: 3,
        }
        list(commands("warm-up", *files["200 x 10"], 3, folder))  # compiles, if need be
        rows = [
            row for name, horizon in jobs.items() for row in commands(name, *files[name], horizon, folder)
        ]
        report("Commands, on every core, with compiled code cached", rows)


if __name__ == "__main__":
    main()
