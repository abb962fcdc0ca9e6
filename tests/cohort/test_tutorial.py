"""The tutorial's commands and programs, run in order as they are printed."""

import re
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pandas as pd
import pytest

from subforest import load
from subforest.reports.plots import style

TUTORIAL = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text(encoding="utf-8")


def served_page(arguments):
    command = [sys.executable, "-m", "subforest", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            address = next(
                found[0] for line in server.stdout if (found := re.search(r"http://127\S+\d", line))
            )
            return build_opener(ProxyHandler({})).open(address, timeout=60).read().decode()
        finally:
            server.terminate()


def test_the_tutorial(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Every figure is drawn, but once and small. The tests of each command check its files.
    names, render = {}, style.render
    monkeypatch.setattr(
        style, "render", lambda figure, kind, _: render(figure, dpi=30) if kind == "png" else b""
    )
    for language, block in re.findall(r"```(\w+)\n(.*?)```", TUTORIAL, re.DOTALL):
        if language == "python":
            exec(block, names)
        for line in block.replace("\\\n", "").splitlines() if language == "sh" else ():
            program, *arguments = shlex.split(line)
            if arguments[0] == "serve":
                assert "medical device" in served_page(arguments)
            else:
                code, said = command(*arguments)
                assert (program, code) == ("subforest", 0), said

    later, risks = pd.read_csv("later.csv"), pd.read_csv("risks.csv")
    np.testing.assert_allclose(
        risks["risk_10"], names["model"].predict_cif(pd.read_csv("clinic.csv"), 10)[:, 0]
    )
    assert (risks["risk_10_lower"] < risks["risk_10"]).all() and (
        risks["risk_10"] < risks["risk_10_upper"]
    ).all()
    measures = pd.read_csv("validated/measures.csv").query("approach == 'accounting' and subgroup == 'all'")
    assert measures.query("measure == 'auc'").estimate.min() > 0.75
    recalibrated = load(next(Path("validated/models").glob("*.npz"))).predict_cif(later, 10).mean()
    assert recalibrated == pytest.approx(measures.query("measure == 'observed'").estimate.max(), rel=0.01)
    assert len(pd.read_csv("described/tests.csv")) == 2
    assert pd.read_csv("by_equation.csv")["risk_5"].between(0, 1).all()
    assert "TRIPOD" in Path("fitted/report.html").read_text(encoding="utf-8")
