"""Runs a user's fit_predict once for each line that comes in. external_method.py is the other end.

It runs in the user's conda environment, so it needs only numpy and pandas.
"""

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


def answer(fit_predict: Any) -> None:
    with open(sys.argv[2], "rb") as file:
        tables, times, seed, settings = pickle.load(file)
    with warnings.catch_warnings(record=True) as warned:
        risks = np.asarray(fit_predict(*map(as_table, tables), np.array(times), seed, **settings), float)
    np.concatenate([[risks.ndim], risks.shape, risks.ravel("F")]).astype("<f8").tofile(sys.argv[3])
    say("done", warned[0].message if warned else "")


if __name__ == "__main__":
    sys.path = [*sys.path[1:], os.path.dirname(sys.argv[1]), os.getcwd()]
    try:
        import numpy as np
        import pandas as pd

        method = runpy.run_path(sys.argv[1])["fit_predict"]
    except Exception as error:
        fail(error)
        sys.exit()
    say("ready")
    folder = os.getcwd()
    for _ in sys.stdin:
        os.chdir(folder)
        try:
            answer(method)
        except Exception as error:
            fail(error)
