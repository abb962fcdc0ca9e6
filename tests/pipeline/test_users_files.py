"""A file of the user's survives a run, wherever it lies."""

import json
import shutil
from pathlib import Path

import pytest

from launching import mark_compiled, run_snakemake
from subforest.core.errors import InputError
from subforest.reports.pipeline.outputs import Outputs, Written
from subforest.reports.pipeline.snapshot import write_cohort_snapshot

PROJECT = Path(__file__).parents[2]
CONFIG = {
    "cohorts": {"own": {"file": "cohort.csv", "read": {"time": "time"}, "application": False}},
    "validations": {"own": {"horizons": [4], "risks": {"≥p": ["p"]}, "bootstrap": 0}},
}
JOB = Written([Path("results/table.csv"), Path("figures/plot.png")], Path("results/logs/job.log"))


def put(files, text="mine"):
    for file in map(Path, files):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)


def run(text, killed=False):
    """What a run of JOB says."""
    said = []
    outputs = Outputs(Path("results"), said.append)
    outputs.expect({1: JOB})
    outputs.start(1)
    put([*JOB.outputs, JOB.log], text)
    if not killed:
        outputs.finish(1)
    return said


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_no_rule_has_a_folder_as_its_output():
    assert not [file for file in PROJECT.glob("workflow/rules/*") if "directory(" in file.read_text()]


def test_a_rerun_keeps_the_users_files_and_stops_before_one_is_replaced():
    def snakemake():
        target = ["results/validation/own/report.html", "--allowed-rules", "validate_cohort"]
        return run_snakemake(".", "-s", PROJECT / "Snakefile", "--configfile", "own.yaml", "-c1", *target)

    mark_compiled(".")
    put(["own.yaml"], json.dumps(CONFIG))
    rows = [f"{1 + i % 7},{i % 3},{0.1 + i % 5 / 10}" for i in range(150)]
    put(["cohort.csv"], "\n".join(["time,status,p", *rows]))
    results, figures = Path("results/validation/own"), Path("figures/validation/own")
    theirs = [results / "tables/a.csv", results / "curves/b/c", figures / "d.png", Path("results/index.html")]
    put([*theirs, results / "measures.csv"])

    done = snakemake()
    assert done.returncode and f"would replace {results / 'measures.csv'}, which" in done.stdout
    assert (results / "measures.csv").read_text() == "mine" and "Traceback" not in done.stdout
    (results / "measures.csv").unlink()
    done = snakemake()
    assert done.stdout.splitlines()[-1] == "All reports: results/index-2.html", done.stdout
    assert [file.read_text() for file in theirs] == ["mine"] * 4

    write_cohort_snapshot({}, Path("results"), Path("figures"), [results / "tables", figures])
    published = {file.name for file in Path().glob("*/snapshot/**/*")}
    assert {"counts.csv", "overview.png"} <= published and not {"a.csv", "d.png"} & published


@pytest.mark.parametrize("file", JOB.outputs)
def test_an_output_that_was_edited_stops_the_run(file):
    assert run("first") == run("second") == []
    put([file])
    with pytest.raises(InputError, match=f"would replace {file}, which"):
        run("third")
    assert file.read_text() == "mine" and JOB.log.read_text() == "second"


def test_figures_are_known_without_the_results():
    run("first")
    shutil.rmtree("results")
    assert run("second") == []


@pytest.mark.parametrize("earlier", [0, 1])
def test_what_a_run_left_without_a_record_is_kept_and_stops_nothing(earlier):
    for _ in range(earlier):
        run("first")
    run("second", killed=True)
    assert "3 earlier files" in run("third")[0] and run("fourth") == []
    kept = {file.name: file.read_text() for file in Path("results/earlier").rglob("*.*")}
    assert kept == dict.fromkeys(["table.csv", "plot.png", "job.log"], "second")


def test_the_index_is_replaced_until_it_is_edited():
    def write(text):
        return Outputs(Path("results"), print).write_index(lambda path: put([path], text)).name

    assert write("first") == write("second") == "index.html"
    put(["results/index.html"])
    assert write("third") == write("fourth") == "index-2.html"
    assert Path("results/index.html").read_text() == "mine"
