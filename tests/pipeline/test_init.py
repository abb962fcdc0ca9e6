"""A folder made by `subforest init`, and what a person sees of a run in it."""

import json
import re
from pathlib import Path
from urllib.parse import unquote

import pytest

from launching import run_snakemake
from subforest.cli import app, plain_errors
from subforest.cli.init import init
from subforest.core.errors import InputError
from subforest.core.phrases import option
from subforest.reports.pipeline.console import _end_of_log
from subforest.reports.pipeline.index import Listed, write_index

MINE = """
cohorts:
  good: {file: cohort.csv, read: {time: time}, application: false}
  bad: {file: cohort.csv, read: {time: years}, application: false}
incidences: {good: {}, bad: {}, flchain: null}
"""


def snakemake(folder, *arguments):
    return run_snakemake(folder, "--cores", 2, *arguments)


def links(page):
    return [unquote(address) for address in re.findall(r'href="([^"]+)"', page.read_text())]


def test_init_overwrites_nothing_and_its_instructions_lead_somewhere(tmp_path):
    init(tmp_path)
    assert "../.." not in (tmp_path / "envs/subforest.yaml").read_text()
    for page in [*tmp_path.rglob("README.md"), *tmp_path.glob("config/*.yaml")]:
        text = page.read_text()
        assert "./run" not in text and "docs/" not in text, page
        assert all((page.parent / link).exists() for link in re.findall(r"\]\(([^)#:]+)[)#]", text)), page
    (tmp_path / "README.md").write_text("mine")
    init(tmp_path)
    (tmp_path / "config/config.yaml").write_text("mine")
    with pytest.raises(InputError, match=r"already has its own config/config\.yaml"):
        init(tmp_path)
    assert (tmp_path / "config/config.yaml").read_text() == (tmp_path / "README.md").read_text() == "mine"


def test_a_dry_run_elsewhere_says_what_it_would_do_in_few_lines(tmp_path):
    init(tmp_path)
    done = snakemake(tmp_path, "-n", "--directory", "elsewhere", "--configfile", "config/quick.yaml")
    lines = done.stdout.splitlines()
    assert not done.returncode and re.search(r"^validate_cohort +2$", done.stdout, re.MULTILINE), done.stdout
    assert len(lines) < 50 and max(map(len, lines)) <= 100
    assert not (tmp_path / "elsewhere/results/quick/index.html").exists()


def test_an_error_shows_in_full_and_the_index_follows_the_config(tmp_path):
    init(tmp_path)
    rows = [f"{row + 1},{row % 3}" for row in range(30)]
    (tmp_path / "cohort.csv").write_text("\n".join(["time,status", *rows]))
    (tmp_path / "mine.yaml").write_text(MINE)
    index = tmp_path / "results/index.html"

    done = snakemake(tmp_path, "incidences", "--keep-going", "--configfile", "mine.yaml")
    assert done.returncode and "Error: cohort.csv has no column 'years'" in done.stdout
    assert "incidence_bad.log ends:\n  Error: cohort.csv" in done.stdout
    assert "Stopped with 1 of 2 jobs done." in done.stdout and "incidence/good" not in done.stdout
    assert "incidence/good" in next(tmp_path.glob(".snakemake/log/*.log")).read_text()
    assert "incidence/good/report.html" in links(index) and "describe_cohort bad" in index.read_text()

    snakemake(tmp_path, "incidences", "-p", "--configfile", "mine.yaml")  # Snakemake's own output
    assert "describe_cohort bad" in index.read_text()

    (tmp_path / "mine.yaml").write_text(MINE.replace("bad: {},", ""))
    done = snakemake(tmp_path, "incidences", "--configfile", "mine.yaml")  # with nothing to do
    assert not done.returncode and done.stdout.splitlines()[-1] == "All reports: results/index.html"
    assert "incidence/good/report.html" in links(index) and "bad" not in index.read_text()


def test_all_errors_of_a_job_are_repeated_with_the_place_of_their_keys(tmp_path, monkeypatch, capsys):
    def refuse(spec):
        raise InputError(f"Say {option('date_order', 'dmy')}.\nLeave out {option('by')}.")

    monkeypatch.setattr("subforest.tasks.incidence.describe_cohort", refuse)
    spec = {"cohort": "a.csv", "out": str(tmp_path), "read": {"time": "time"}}
    (tmp_path / "job").write_text(json.dumps(["cli.jobs:run_task", {"task": "incidence", "spec": spec}, ""]))
    with pytest.raises(SystemExit), plain_errors():
        app(["run", str(tmp_path / "job")])
    (tmp_path / "log").write_text("Reading.\n" + capsys.readouterr().err)
    assert _end_of_log(tmp_path / "log").split("\n  Error: ")[1:] == [
        "Say `date_order: dmy`.",
        "Leave out `by`.",
        "In the config, put `date_order` under the cohort's `read`.",
    ]


def test_every_bad_entry_of_the_config_is_named_at_once(tmp_path):
    init(tmp_path)
    (tmp_path / "mine.yaml").write_text("incidences: {one: {}, two: {}}")
    lines = snakemake(tmp_path, "--configfile", "mine.yaml").stdout.splitlines()[-2:]
    assert [line.split(": ")[2] for line in lines] == ["incidences.one", "incidences.two"]


def test_the_index_keeps_text_as_text_and_warnings_in_their_logs(tmp_path):
    page, log = tmp_path / "a #1/report.html", tmp_path / "a.log"
    page.parent.mkdir()
    page.touch()
    log.write_text("Warning: patient 17 is odd.\nFitting 50%Warning: so is 18.\n")
    made = Listed("Studies", "<b>a", page, [log, tmp_path / "absent.log"], lambda: ["Left out: <src>"])
    write_index(tmp_path / "index.html", [made, Listed("Studies", "later", Path("absent.html"))])
    text = (tmp_path / "index.html").read_text()
    assert links(tmp_path / "index.html") == ["a #1/report.html", "a.log"]
    assert all(part in text for part in ("&lt;b&gt;a", "Left out: &lt;src&gt;", "2 warnings", "later"))
    assert "patient" not in text
