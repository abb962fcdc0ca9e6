"""Every output of the study and its snapshot, from one run with a setup of the user's own."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import yaml
from matplotlib.image import imread

from launching import mark_compiled
from study.pipeline_runs import PROJECT, edited, jobs, snakemake

SETTINGS = {
    "setups": ["my setups/linear.py"],
    "methods": ["reference", "root", "node", "calibrated", "root_published", "node_published"],
    "published_replicates": 2,
    "b": [0.85, 1],
}


@pytest.fixture
def whole(shared):
    def fill(folder):
        shutil.copytree(PROJECT / "config/setups", folder / "my setups")
        (folder / "results/snapshot").mkdir(parents=True)
        (folder / "results/snapshot/notes.md").write_text("mine")
        mark_compiled(folder)
        snakemake(folder, "snapshot_study", cores=2, **SETTINGS)

    return shared("whole", fill)


def test_every_listed_output_exists_and_is_on_the_page(whole):
    index = pd.read_csv(whole / "results/study/index.csv")
    page = (whole / "results/study/report.html").read_text()
    for row in index.itertuples():
        for kind in row.formats.split():
            home = "figures" if kind == "png" else "results"
            assert (whole / home / "study" / f"{row.name}.{kind}").stat().st_size
    assert page.count("data:image/png") == (index.formats == "png").sum() == 19
    assert "synthetic" in page and "failed" not in page and not re.search(r'(src|href)="(?!data:|#)', page)
    ademp = ["Aims", "Data-generating mechanisms", "Estimands", "Methods", "Performance measures", "Results"]
    assert re.findall("<h2>(.*?)</h2>", page)[:6] == ademp
    scores = pd.read_csv(whole / "results/study/scores.csv")
    assert list(scores.replicates) == [4, 4, 4, 4, 2, 2] * 2
    assert "study/report.html" in (whole / "results/index.html").read_text()


def test_a_plot_edit_redraws_and_only_a_setup_edit_refits(whole, tmp_path):
    folder = shutil.copytree(whole, tmp_path / "run")
    source = edited(tmp_path, "reports/behning/figures/curves.py")
    planned = jobs(snakemake(folder, "-n", "study", source=source, **SETTINGS))
    assert "draw_calibration" in planned and "fit_study" not in planned
    with (folder / "my setups/linear.py").open("a") as file:
        file.write("EDITED = 1\n")
    assert {"fit_study", "illustrate"} <= set(jobs(snakemake(folder, "-n", "study", **SETTINGS)))


def test_snakemakes_own_report_has_the_figures(whole, tmp_path):
    folder = shutil.copytree(whole, tmp_path / "run")
    snakemake(folder, "study", "--report", "snakemake.html", **SETTINGS)
    assert "Calibration graph, setup linear" in (folder / "snakemake.html").read_text()


def test_the_snapshot_stands_alone_and_names_no_path(whole):
    snapshot = whole / "results/snapshot"
    assert (snapshot / "notes.md").read_text() == "mine"
    assert (snapshot / "report.html").read_text().count("data:image/png") == 19
    assert "numba==" in (snapshot / "environment/requirements.txt").read_text()
    (setup,) = yaml.safe_load((snapshot / "files/snapshot.yaml").read_text())["setups"]
    assert (snapshot / "files" / setup).read_text() == (PROJECT / "config/setups/linear.py").read_text()
    record = json.loads((snapshot / "record.json").read_text())
    assert [record["methods"][name]["fits"] for name in ("reference", "root", "node")] == [8, 8, 8]
    assert record["wall_seconds"] > 0
    assert not [path for path in snapshot.rglob("*.*") if str(whole).encode() in path.read_bytes()]
    columns = {name: ",".join(pd.read_csv(snapshot / f"{name}.csv")) for name in ("mean_cif", "scores")}
    assert columns["mean_cif"] == "setup,q,b,method,time,mean_cif,true_cif"
    assert columns["scores"] == "setup,q,b,method,replicates,c_index_mean,c_index_sd,ibs_mean,ibs_sd"


def test_the_snapshot_alone_redraws_the_figures(whole, tmp_path):
    tables = shutil.copytree(whole / "results/snapshot", tmp_path / "tables")
    subprocess.run(
        [sys.executable, "-m", "subforest.cli.study", "draw", tables, tmp_path / "new"], check=True
    )
    kept, redrawn = (
        sorted(folder.glob("[!.]*")) for folder in (whole / "figures/snapshot", tmp_path / "new")
    )
    for old, new in zip(kept, redrawn, strict=True):
        assert new.read_bytes() == (whole / "figures/study" / new.name).read_bytes()
        assert np.abs(imread(old)[..., :3] - imread(new)[..., :3]).max() < 0.15  # these have 256 colours


def test_the_workflow_passes_snakemakes_lint(tmp_path):
    assert "in a good condition" in snakemake(tmp_path, "--lint")


def test_a_setup_with_random_numbers_stops_the_run_before_any_job(tmp_path):
    (tmp_path / "noisy.py").write_text("import numpy\neta1 = eta2 = lambda X: numpy.random.rand(len(X))")
    printed = snakemake(tmp_path, fails=True, setups=["noisy.py"])
    assert "The setup noisy.py draws random numbers of its own" in printed
    assert "Traceback" not in printed and not (tmp_path / "results").exists()
