"""Runs a user's function once for each line that comes in. external_method.py is the other end.

It runs in the user's conda environment, so it needs only numpy and pandas.
"""

import inspect
import os
import pickle
import runpy
import sys
import warnings
from typing import Any


def say(word: str, message: object = "") -> None:
    print(sys.argv[4], word, *str(message).split(), flush=True)


def fail(error: BaseException) -> None:
    say("missing" if isinstance(error, ImportError) else "failed", f"{type(error).__name__}: {error}")


def as_table(plain: Any) -> Any:
    if isinstance(plain, list):
        return np.array(plain)
    categories = {name: column for name, column in plain.items() if isinstance(column, tuple)}
    return pd.DataFrame({**plain, **{name: pd.Categorical.from_codes(*c) for name, c in categories.items()}})


def answer(name: str, function: Any) -> None:
    with open(sys.argv[2], "rb") as file:
        tables, attrs, times, seed, settings, arrays = pickle.load(file)
    X, y, *X_new = map(as_table, tables)
    y.attrs = attrs
    settings.update({key: np.array(settings[key]) for key in arrays})
    with warnings.catch_warnings(record=True) as warned:
        found = function(X, y, *X_new, np.array(times), seed, **settings)
    if name == "estimate":
        if not isinstance(found, dict):
            raise TypeError("estimate must return a dict.")
        with open(sys.argv[3] + ".names", "w", encoding="utf-8") as names:
            print(*found, sep="\n", file=names)
        found = [np.atleast_1d(value) for value in found.values()]
    numbers = np.asarray(found, float)
    np.concatenate([[numbers.ndim], numbers.shape, numbers.ravel("F")]).astype("<f8").tofile(sys.argv[3])
    say("done", warned[0].message if warned else "")


if __name__ == "__main__":
    sys.path = [*sys.path[1:], os.path.dirname(sys.argv[1]), os.getcwd()]
    try:
        import numpy as np
        import pandas as pd

        defined = runpy.run_path(sys.argv[1])
        name = "estimate" if "estimate" in defined and "fit_predict" not in defined else "fit_predict"
        method = defined[name]
    except Exception as error:
        fail(error)
        sys.exit()
    say("ready", " ".join([name, *inspect.signature(method).parameters]))
    folder = os.getcwd()
    for _ in sys.stdin:
        os.chdir(folder)
        try:
            answer(name, method)
        except Exception as error:
            fail(error)
