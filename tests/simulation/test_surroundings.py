"""A study's results depend on its code, and not on the working folder or the locale."""

import shutil
from pathlib import Path

import pytest

from simulation.study_files import CHUNKS, FILES, planned, results, study_of, write
from subforest.simulation.run.plan import make_plan

pytestmark = pytest.mark.usefixtures("folder")
needs_r = pytest.mark.skipif(not shutil.which("Rscript"), reason="Rscript is not on the PATH")
WANDERING = {
    "data.py": FILES["data.py"].replace("X = rng", "__import__('os').chdir('own'); X = rng"),
    "own/half.txt": "0.5",
    "own/settled.py": """
        import os, numpy as np
        os.chdir(os.path.dirname(__file__))
        def fit_predict(X, y, X_new, times, seed):
            return np.full((len(X_new), len(times)), float(open("half.txt").read()))
    """,
    "passing.py": """
        import os, tempfile, numpy as np
        def fit_predict(X, y, X_new, times, seed):
            half = float(open("own/half.txt").read())
            with tempfile.TemporaryDirectory() as folder:
                os.chdir(folder)
            return np.full((len(X_new), len(times)), half)
    """,
    "mean.py": """
        import os
        def measure(y, risk, time, truth):
            os.chdir("own")
            return risk.mean()
    """,
}


def test_parts_may_change_the_working_folder():
    write(WANDERING)
    methods = {"settled": "own/settled.py", "passing": "passing.py"}
    replicates, _ = results(make_plan(study_of(methods=methods, measures=["mean.py"]), CHUNKS))
    assert replicates.value.tolist() == [0.5] * 48


@needs_r
def test_so_may_a_method_in_r(monkeypatch):
    body = "setwd('own'); matrix(scan('half.txt', quiet = TRUE), nrow(X_new), length(times))"
    write(WANDERING | {"a.R": f"fit_predict <- function(X, y, X_new, times, seed) {{ {body} }}"})
    replicates, _ = results(planned(monkeypatch, methods={"a": "a.R"}, measures=["mean.py"]))
    assert replicates.value.tolist() == [0.5] * 24


def test_a_method_may_print_anything_in_any_locale(monkeypatch):
    write(FILES | {"guess.py": FILES["guess.py"].replace("return", r"print('\u2265'); return")})
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    assert set(results(planned(monkeypatch))[1].failure) == {""}


def test_an_edit_to_a_file_that_r_sources_refits():
    def fingerprint():
        return study_of(methods={"a": "code/a.R"}).fingerprint()

    write(FILES | {"code/a.R": "source('code/b.R')", "code/b.R": 'source("c.R"); "a.R"', "code/c.R": "1"})
    before = fingerprint()
    Path("code/other.R").write_text("2")
    assert fingerprint() == before
    Path("code/c.R").write_text("2")
    assert fingerprint() != before
