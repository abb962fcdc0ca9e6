"""The examples of docs/studies.md, run as a user would: by Snakemake, in a folder from `subforest init`."""

import json
import re
import shutil
from base64 import b64decode
from io import BytesIO
from pathlib import Path

import pandas as pd
import pytest
import yaml
from PIL import Image

from launching import mark_compiled, run_snakemake
from simulation.study_files import manual_files, write
from subforest.cli.init import init

FEWER = {"replicates": 3, "figure": {"dpi": 50, "width": 6, "formats": ["png"]}}
HAS_R = bool(shutil.which("Rscript"))


def snakemake(folder, *arguments, cores=1, fails=False):
    done = run_snakemake(folder, *arguments, "--cores", cores)
    assert bool(done.returncode) == fails, done.stdout
    return done.stdout


@pytest.fixture
def project(folder):
    init(folder / "project")
    write({f"project/{name}": text for name, text in manual_files().items()})
    return folder / "project"


def test_the_examples_run_and_a_snapshot_gives_the_same_results_elsewhere(project):
    assert all(len(text.splitlines()) < 30 for text in manual_files().values())
    names = ["first", "mine", "with_r", "curves"]
    fewer = {name: FEWER | {"shown": ["mse"]} for name in names}
    fewer["curves"] = FEWER
    fewer["mine"]["methods"] = {"mine": {"use": "studies/my_method.py", "replicates": 2}}
    (project / "fewer.yaml").write_text(json.dumps({"studies": fewer}))
    configs = ["--configfile", *(f"config/{name}.yaml" for name in names), "fewer.yaml"]
    mark_compiled(project)
    printed = snakemake(project, "studies", "snapshot_mine", *configs)
    out = project / "results/studies"

    long = pd.read_csv(out / "mine/replicates.csv")
    assert list(long) == ["n", "censored", "method", "replicate", "measure", "time", "value"]
    assert list(long.measure.unique()) == ["mse", "auc", "my_measure"]
    assert long.groupby(["n", "censored", "method", "measure", "time"]).size().tolist() == [3] * 4 * 4 * 3 * 2
    assert long.value.isna().equals((long.method == "mine") & (long.replicate == 2))
    error = long.query("measure == 'mse'").groupby(["method", "n"]).value.mean()
    assert error["cox", 2000] < error["cox", 500] < error["forest min_samples_leaf=50", 500]
    assert pd.read_csv(out / "first/replicates.csv").value.notna().all()
    assert Image.open(project / "figures/studies/mine/mean_mse.png").width == 300
    page = (out / "mine/report.html").read_text()
    headings = [
        "Aims",
        "Data-generating mechanisms",
        "Estimands",
        "Methods",
        "Performance measures",
        "Results",
    ]
    assert sorted(headings, key=lambda heading: page.index(f"<h2>{heading}</h2>")) == headings
    assert "synthetic" in page and "Fine-Gray on a bootstrap sample." in page and str(project) not in page

    lost = pd.read_csv(out / "curves/contrasts.csv").query("measure == 'time_lost' and method == 'cox'")
    assert len(lost) == 2 * 6 and (lost.mc_error > 0).all()
    assert (lost.query("competing == 0.4").difference.diff().dropna() > 0).all()  # Cox's risks are too high
    assert len(list(project.glob("figures/studies/curves/curve_*_time_lost.png"))) == 2
    page = (out / "curves/report.html").read_text()
    assert page.count("data:image/png") == 4 and "the area under the risk" in page

    in_r = pd.read_csv(out / "with_r/summary.csv").query("method != 'fine-gray' and measure == 'mse'")
    assert len(in_r) == (4 if HAS_R else 0) and (in_r["mean"] < 0.03).all()
    assert ("with_r leaves out logistic" in printed) != HAS_R
    assert "Nothing to be done" in snakemake(project, "studies", *configs)

    snapshot = project / "results/snapshot/studies/mine"
    pictures = re.findall(r'png;base64,([^"]+)', (snapshot / "report.html").read_text())
    assert {Image.open(BytesIO(b64decode(picture))).mode for picture in pictures} == {"P"}  # 256 colours
    record = json.loads((snapshot / "record.json").read_text())
    assert record["methods"]["mine"]["fits"] == 8 and str(project) not in json.dumps(record)
    assert "numpy==" in (snapshot / "environment/requirements.txt").read_text()
    init(Path("again"))
    shutil.copytree(snapshot / "files", "again", dirs_exist_ok=True)
    assert list(yaml.safe_load(Path("again/snapshot.yaml").read_text())["studies"]) == ["mine"]
    mark_compiled("again")
    Path("again/results/chunks/plans").mkdir()  # the same files need no second trial
    shutil.copy(project / "results/chunks/plans/mine.checked", "again/results/chunks/plans")
    snakemake("again", "studies", "--configfile", "snapshot.yaml", cores=2)
    assert (
        Path("again/results/studies/mine/replicates.csv").read_text()
        == (snapshot / "replicates.csv").read_text()
    )


def test_an_error_in_a_file_shows_in_full_before_any_job(project):
    write({"project/studies/mine.py": manual_files()["studies/mine.py"].replace('"x2"].to', '"x9"].to')})
    printed = snakemake(project, "studies", "--configfile", "config/mine.yaml", fails=True)
    assert 'mine.py", line 8, in hazards' in printed
    assert (
        "Error: Study mine: studies/mine.py failed in the scenario censored=0.2, n=500: KeyError" in printed
    )
    assert not list(project.rglob("*.npz"))
