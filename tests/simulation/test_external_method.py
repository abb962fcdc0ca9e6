import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from simulation.study_files import write
from subforest.core.errors import InputError
from subforest.simulation.design.study import Method, Part
from subforest.simulation.run.external_method import ExternalMethod

pytestmark = pytest.mark.usefixtures("folder")
needs_r = pytest.mark.skipif(not shutil.which("Rscript"), reason="Rscript is not on the PATH")

X = pd.DataFrame(
    {
        "âge (years)": [np.pi, np.nan, 1e-300],
        "stage": pd.Categorical(["high", None, "low"], ["low", "high"], ordered=True),
        "site": ['a"); quit("', "b", "b"],
    }
)
Y = pd.DataFrame({"time": [1.0, 2, 3], "status": [0, 1, 2]})
TIMES = np.array([1.0, 2])


@needs_r
def test_r_gets_the_data_as_they_are_and_survives_failures():
    write(
        {
            "m.R": """
                fit_predict <- function(X, y, X_new, times, seed, how = "", knots = NULL) {
                  cat("talk without an end of line")
                  if (how == "error") stop("no\\nconvergence")
                  if (how == "quit") quit(status = 3)
                  if (how == "missing") library(nowhere)
                  if (how == "warning") warning("slowly")
                  if (how == "draw") return(runif(1))
                  stopifnot(is.ordered(X$stage), levels(X$site)[1] == 'a"); quit("')
                  stopifnot(identical(knots, c(1, 2.5)))
                  cbind(X[["\\u00e2ge (years)"]], as.integer(X$stage), y$status, X_new$X2, times[2], seed)
                }
            """
        }
    )
    method = ExternalMethod(Method("m", "m", Part("m.R")))
    data = (X, Y, np.arange(6).reshape(3, 2), TIMES, 2**31 - 1)
    for how, error, message in [
        ("error", InputError, "^no convergence$"),
        ("quit", InputError, "ended, with 3"),
        ("missing", ImportError, "nowhere"),
    ]:
        with pytest.raises(error, match=message):
            method(*data, how=how)
    with pytest.warns(UserWarning, match="slowly"):
        found = method(*data, how="warning", knots=[1, 2.5])
    expected = [X.iloc[:, 0], [2, np.nan, 1], Y.status, [1, 3, 5], [2] * 3, [2**31 - 1] * 3]
    np.testing.assert_array_equal(found.T, expected)
    assert method(*data, how="draw") == method(*data, how="draw") != method(*data[:-1], 1, how="draw")


@needs_r
@pytest.mark.parametrize(("text", "code"), [("library(nowhere)", "not-installed"), ("x <- 1", "input")])
def test_an_r_file_that_does_not_load(text, code):
    write({"m.R": text})
    with pytest.raises(InputError, match=r"m\.R failed to load") as raised:
        ExternalMethod(Method("m", "m", Part("m.R")))
    assert raised.value.code == code


def test_python_runs_in_its_environment():
    """A folder with conda-meta and a bin/python stands in for a conda environment."""
    write(
        {
            "env/conda-meta/history": "",
            "env/bin/python": f'#!/bin/sh\nMARK=7 exec "{sys.executable}" "$@"',
            "m.py": """
                import os
                import numpy as np
                def fit_predict(X, y, X_new, times, seed, add):
                    assert X.stage.cat.ordered and list(X.site)[1:] == ["b", "b"]
                    first = X.iloc[:, 0] + add + int(os.environ["MARK"])
                    return np.column_stack([first, X.stage.cat.codes, y.status, X_new[:, 1]])
            """,
        }
    )
    Path("env/bin/python").chmod(0o755)
    method = ExternalMethod(Method("m", "m", Part("m.py"), conda="env"))
    found = method(X, Y, np.arange(6).reshape(3, 2), TIMES, 0, add=1)
    np.testing.assert_array_equal(found.T, [X.iloc[:, 0] + 1 + 7, [1, -1, 0], Y.status, [1, 3, 5]])
    with pytest.raises(InputError, match="TypeError"):
        method(X, Y, X, TIMES, 0)
