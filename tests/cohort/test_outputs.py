"""Results that replace only their own, and tables in which text stays text."""

import json
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from subforest.core import files
from subforest.core.errors import InputError
from subforest.core.files import atomic, result_file, result_folder, result_folders
from subforest.reports.common.tables import to_html, write_csv, write_latex


def texts(folder):
    """Every file's text, but for the records. A draft that was left behind would show."""
    found = [path for path in folder.rglob("*") if path.is_file() and not path.name.startswith(".subforest-")]
    return {path.relative_to(folder).as_posix(): path.read_text() for path in found}


def put(folder, contents):
    for name, text in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def run(folder, command, contents, **options):
    with result_folder(folder, command, **options) as draft:
        put(draft, contents)


def run_file(path, command, text, **options):
    with result_file(path, command, **options) as draft:
        draft.write_text(text)


def refused():
    return pytest.raises(InputError, match="would replace")


def test_a_file_is_replaced_whole_and_keeps_its_permissions(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("old")
    path.chmod(0o600)
    with pytest.raises(KeyboardInterrupt), atomic(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert texts(tmp_path) == {"a.csv": "old"}
    with atomic(path) as draft:
        draft.write_text("new")
    assert texts(tmp_path) == {"a.csv": "new"}
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_an_input_is_known_under_another_name(tmp_path):
    (tmp_path / "cohort.csv").write_text("patients")
    (tmp_path / "link.csv").symlink_to(tmp_path / "cohort.csv")
    with (
        pytest.raises(InputError, match="is an input"),
        result_file(tmp_path / "link.csv", "predict", inputs=[tmp_path / "cohort.csv"], force=True),
    ):
        pass


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with atomic(tmp_path / "pipe") as draft:
        assert draft == tmp_path / "pipe"
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize("redirection", ["| cat >> out.csv", ">> out.csv"])
def test_standard_output_is_written_to_and_not_replaced(tmp_path, redirection):
    (tmp_path / "out.csv").write_text("old ")
    code = (
        "from subforest.core.files import *\nwith result_file('/dev/stdout', 'x') as d: d.write_text('new')"
    )
    subprocess.run(
        ["sh", "-c", f'"$0" -c "$1" {redirection}', sys.executable, code], cwd=tmp_path, check=True
    )
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.csv": "old new"}


@pytest.mark.parametrize("moves", range(8))
def test_a_folder_is_all_old_or_all_new_wherever_it_is_interrupted(tmp_path, monkeypatch, moves):
    put(tmp_path, {"notes": "mine"})
    run(tmp_path, "fit", {"a": "old", "b": "old", "stale": "old"})
    old = texts(tmp_path)
    replace, left = os.replace, iter(range(moves, -99, -1))

    def interrupted(source, destination):
        replace(source, destination)
        if next(left) == 0:
            raise KeyboardInterrupt

    monkeypatch.setattr(files.os, "replace", interrupted)
    try:
        run(tmp_path, "fit", {"a": "new", "b": "new"})
    except KeyboardInterrupt:
        assert moves < 7
    assert texts(tmp_path) == (old if moves < 7 else {"a": "new", "b": "new", "notes": "mine"})
    monkeypatch.undo()
    run(tmp_path, "fit", {"a": "again"})
    assert texts(tmp_path) == {"a": "again", "notes": "mine"}


def test_a_command_replaces_and_removes_only_its_own_files(tmp_path):
    put(tmp_path, {"tuning.csv": "mine"})
    run(tmp_path, "fit", {"report.html": "fit", "figures/a.png": "fit", "gone.csv": "fit"})
    run_file(tmp_path / "risks.csv", "predict", "predict")
    before = texts(tmp_path)
    for name in ("tuning.csv", "risks.csv"):
        with refused():
            run(tmp_path, "fit", {"report.html": "new", name: "new"})
    with refused():
        run(tmp_path, "validate", {"report.html": "validate"})
    with refused():
        run(tmp_path, None, {"report.html": "a job"})
    with refused():
        run_file(tmp_path / "gone.csv", "predict", "predict")
    assert texts(tmp_path) == before
    (tmp_path / "gone.csv").unlink()  # as Snakemake does before a job
    run(tmp_path, "fit", {"report.html": "new"})
    assert texts(tmp_path) == {"tuning.csv": "mine", "risks.csv": "predict", "report.html": "new"}


def test_the_refusal_comes_before_the_work(tmp_path):
    put(tmp_path, {"model.npz": "mine"})
    with refused(), result_folder(tmp_path, "fit", names=["model.npz"]):
        pytest.fail("the work began")
    with refused(), result_file(tmp_path / "model.npz", "predict"):
        pytest.fail("the work began")
    run(tmp_path, "fit", {"a.csv": "1"})
    put(tmp_path, {"a.csv": "2"})
    with refused(), result_folder(tmp_path, "fit"):
        pytest.fail("the work began")
    assert texts(tmp_path) == {"model.npz": "mine", "a.csv": "2"}


def test_an_edit_during_the_work_is_kept_and_two_folders_change_together(tmp_path):
    folders = [tmp_path / "out", tmp_path / "figures"]
    with result_folders(folders, "validate") as drafts:
        for draft in drafts:
            put(draft, {"a": "old"})
    with refused(), result_folders(folders, "validate") as drafts:
        put(drafts[0], {"a": "new"})
        put(folders[1], {"a": "edited"})
    assert texts(tmp_path) == {"out/a": "old", "figures/a": "edited"}


def test_a_single_file_keeps_its_link_and_permissions(tmp_path):
    path = tmp_path / "risks.csv"
    path.touch(0o600)  # as mktemp leaves it
    (tmp_path / "link.csv").symlink_to(path)
    run_file(path, "predict", "first")
    run_file(tmp_path / "link.csv", "predict", "second")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("second", 0o600)
    path.write_text("edited")
    with refused():
        run_file(path, "predict", "third")
    run_file(path, "predict", "third", force=True)
    assert path.read_text() == "third"


def test_jobs_that_share_a_folder_keep_their_records(tmp_path):
    paths = [tmp_path / "new" / f"{number}.csv" for number in range(16)]
    for text in ("first", "second"):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(run_file, paths, ["predict"] * 16, [text] * 16))
    assert texts(tmp_path / "new") == {path.name: "second" for path in paths}


def test_a_damaged_record_claims_nothing(tmp_path):
    run(tmp_path / "out", "fit", {"a": "same"})
    put(tmp_path, {"outside": "same"})
    record = tmp_path / "out" / ".subforest-fit.json"
    digest = json.loads(record.read_text())["a"]
    for text in ("{", "3", json.dumps({"../outside": digest, str(tmp_path / "outside"): digest})):
        record.write_text(text)
        with refused():
            run(tmp_path / "out", "fit", {"a": "new"})
        run(tmp_path / "out", "fit", {})
    assert texts(tmp_path) == {"outside": "same", "out/a": "same"}


def test_the_commands_spare_a_users_files(command, tmp_path):
    cohort, out = tmp_path / "cohort.csv", tmp_path / "out"
    rows = [f"{1 + i % 7},{i % 3},{i % 11},{0.1 + i % 5 / 10}" for i in range(90)]
    put(tmp_path, {"cohort.csv": "\n".join(["time,status,x,p", *rows]), "out/tuning.csv": "mine"})
    outcome = [cohort, "--time", "time", "--status", "status", "--horizon", 5]
    fit = ["fit", *outcome, "--trees", 10, "--dependence", 0, "--out"]
    assert command(*fit, out)[0] == 0
    assert (out / "tuning.csv").read_text() == "mine"
    for name, arguments in {
        "model.npz": [*fit, tmp_path],
        "patients.csv": ["predict", out, cohort, "--out", tmp_path / "patients.csv"],
        "kidney.csv": ["example", "kidney", "--out", tmp_path / "kidney.csv"],
        "measures.csv": ["validate", *outcome, "--risk", "p", "--out", tmp_path],
    }.items():
        put(tmp_path, {name: "mine"})
        code, errors = command(*arguments)
        assert (code, errors.count("\n"), (tmp_path / name).read_text()) == (1, 1, "mine")
        assert name in errors


@pytest.mark.parametrize("repeats", [1, 10_000])
def test_csv_keeps_numbers_exact_and_formulas_inert(tmp_path, repeats):
    text = ["=A1", "@SUM(1)", "-2+3+cmd|x", " =1", "-0.5 (-0.7 to 0.1)", 'a,"b"', "+"]
    numbers = [0.1 + 0.2, -1e-300, np.nan, 1, 2, 3, 4]
    write_csv(pd.DataFrame({"+x": text * repeats, "y": numbers * repeats}), tmp_path / "a.csv")
    read = pd.read_csv(tmp_path / "a.csv", converters={"y": lambda cell: float(cell or "nan")})
    assert list(read) == ["'+x", "y"]
    assert read["'+x"].tolist() == [*("'" + cell for cell in text[:4]), *text[4:]] * repeats
    np.testing.assert_array_equal(read["y"], numbers * repeats)


def test_html_and_latex_escape_names_and_cells(tmp_path):
    table = pd.DataFrame({"a_b%": ["<b>", r"\input{x}", "[1]"], "n": [1.0, np.nan, -0.0001]})
    assert "<td>&lt;b&gt;</td>" in to_html(table)
    write_latex(table, tmp_path / "table.tex", "50% & more")
    latex = (tmp_path / "table.tex").read_text(encoding="utf-8").splitlines()
    assert r"\caption{50\% \& more} \\" in latex
    assert r"a\_b\% & n \\" in latex
    assert latex[-5:-2] == [
        r"\textless{}b\textgreater{} & 1.000 \\",
        r"\textbackslash{}input\{x\} &  \\",
        r"{[}1{]} & 0.000 \\",
    ]
