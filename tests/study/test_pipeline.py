"""Every output of the study, from one run with a setup of the user's own."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

from study.pipeline_runs import DEFAULTS, PROJECT, jobs, snakemake, tables
from subforest.papers.behning import catalogue
from subforest.papers.behning.design import Design
from subforest.papers.behning.gather import timings
from subforest.simulation.runs import describe_run
from subforest.simulation.snapshot import write_snapshot

SETTINGS = {
    "setups": ["my setups/linear.py"],
    "methods": ["reference", "root", "node", "calibrated", "root_published", "node_published"],
    "published_replicates": 2,
    "b": [0.85, 1],
    "whole_grid_jobs": True,
}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    shutil.copytree(PROJECT / "config/setups", folder / "my setups")
    snakemake(folder, "study", **SETTINGS)
    return folder


def test_every_listed_output_exists_and_is_on_the_page(whole):
    index = pd.read_csv(whole / "results/study/index.csv")
    page = (whole / "results/study/report.html").read_text()
    for row in index.itertuples():
        for kind in row.formats.split():
            home = "figures" if kind in ("png", "pdf") else "results"
            assert (whole / home / "study" / f"{row.name}.{kind}").stat().st_size
    assert page.count("data:image/png") == (index.formats == "png pdf").sum() == 17
    assert "synthetic" in page and not re.search(r'(src|href)="(?!data:|#)', page)
    scores = pd.read_csv(whole / "results/study/scores.csv")
    assert list(scores.replicates) == [4, 4, 4, 4, 2, 2] * 2


def test_the_papers_design_has_each_of_its_figures_and_tables_once():
    design = Design.from_config(DEFAULTS)
    outputs = catalogue.figures(design, compared=True) + catalogue.tables(design)
    expected = [f"Figure {n}" for n in (1, 2, 3)] + [f"Figure S{n}" for n in range(1, 26)]
    assert sorted(o.paper for o in outputs if o.paper) == sorted(
        expected + [f"Table S{n}" for n in range(1, 5)]
    )
    assert len({output.name for output in outputs}) == len(outputs)
    assert (
        sum(design.replicates_of(c.method) for c in design.cells() if c.method in DEFAULTS["methods"][:5])
        == 90_000
    )


def test_one_job_for_the_whole_grid_gives_the_same_tables(finished, tmp_path):
    assert jobs(snakemake(tmp_path, "study_tables", whole_grid_jobs=True))["fit_grid"] == 2
    assert tables(tmp_path) == tables(finished)


def test_a_plot_edit_only_redraws_and_a_setup_edit_refits(whole, tmp_path):
    folder = shutil.copytree(whole, tmp_path / "run")
    assert not jobs(snakemake(folder, "-n", "study", **SETTINGS))
    shutil.copytree(PROJECT / "src", tmp_path / "src")
    with (tmp_path / "src/subforest/reports/plots/study/curves.py").open("a") as file:
        file.write("EDITED = 1\n")
    planned = jobs(snakemake(folder, "-n", "study", source=tmp_path / "src", **SETTINGS))
    assert {rule.partition("_")[0] for rule in planned} == {"draw", "study"}
    with (folder / "my setups/linear.py").open("a") as file:
        file.write("EDITED = 1\n")
    assert jobs(snakemake(folder, "-n", "study", **SETTINGS))["fit_grid"] == 6


def test_snakemakes_own_report_has_the_figures(whole):
    snakemake(whole, "study", "--report", "snakemake.html", **SETTINGS)
    assert "Calibration graph, setup linear" in (whole / "snakemake.html").read_text()


def test_the_snapshot_redraws_the_figures_names_no_path_and_saves_no_work(whole, tmp_path):
    folder = shutil.copytree(whole, tmp_path / "run")
    results, figures = folder / "results", folder / "figures"
    config = DEFAULTS | json.loads((folder / "test.yaml").read_text())
    config |= {"setups": [str(folder / "my setups/linear.py")], "authors_results": "../private/authors"}
    record = describe_run(
        config,
        results / "runs",
        timings(Design.from_config(config), sorted(results.glob("chunks/*/*/*.npz"))),
    )
    (figures / "outdated.pdf").write_text("outdated")
    write_snapshot(results, figures, [figures / "outdated.pdf"], record)
    (results / "snapshot/notes.md").write_text("mine")
    write_snapshot(results, figures, [results / "study", figures / "study"], record)
    assert (results / "snapshot/notes.md").read_text() == "mine"
    assert {path.name for path in folder.glob("*/snapshot/**/.*")} == {
        ".subforest-snapshot.json",
        ".subforest-snapshot-2.json",
    }
    assert record["paper_forests"]["forests"] == 24 and record["wall_seconds"] > 0
    assert not re.search("private|my setups|pytest", (results / "snapshot/record.json").read_text())
    columns = {
        name: ",".join(pd.read_csv(results / f"snapshot/{name}.csv")) for name in ("mean_cif", "scores")
    }
    assert columns["mean_cif"] == "setup,q,b,method,time,mean_cif,true_cif"
    assert columns["scores"] == "setup,q,b,method,replicates,c_index_mean,c_index_sd,ibs_mean,ibs_sd"

    for path in [*results.iterdir(), folder / ".snakemake", figures / "study"]:
        if path.name != "snapshot":
            shutil.rmtree(path)
    redraw = [sys.executable, "-m", "subforest.cli.study", "draw", results / "snapshot", figures / "redrawn"]
    subprocess.run(redraw, check=True)
    kept, redrawn = (sorted((figures / name).glob("[!.]*")) for name in ("snapshot", "redrawn"))
    for old, new in zip(kept, redrawn, strict=True):
        if old.suffix == ".pdf":
            assert old.read_bytes() == new.read_bytes()
        else:  # the snapshot's have 256 colours
            assert np.abs(imread(old)[..., :3] - imread(new)[..., :3]).max() < 0.15
    assert jobs(snakemake(folder, "-n", "study", **SETTINGS))["fit_grid"] == 6


def test_the_workflow_passes_snakemakes_lint(tmp_path):
    assert "in a good condition" in snakemake(tmp_path, "--lint")


def test_a_bad_config_stops_before_any_job(tmp_path):
    printed = snakemake(tmp_path, fails=True, q=[0.4, 1.5])
    assert "q.1 cannot be 1.5: it should be less than 1." in printed
    assert "Traceback" not in printed and not (tmp_path / "results").exists()
