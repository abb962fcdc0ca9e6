"""Atomic files, and tables in which text stays text."""

import os
import stat

import numpy as np
import pandas as pd
import pytest

from subforest.core import files
from subforest.core.errors import InputError
from subforest.core.files import atomic, atomic_folder
from subforest.reports.tables import to_html, to_latex, write_csv


def texts(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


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
        atomic(tmp_path / "link.csv", [tmp_path / "cohort.csv"]),
    ):
        pass


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with atomic(tmp_path / "pipe") as draft:
        assert draft == tmp_path / "pipe"
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize("moves", range(6))
def test_a_folder_is_all_old_or_all_new_wherever_it_is_interrupted(tmp_path, monkeypatch, moves):
    old = {"a": "old", "b": "old", "stale": "old", "notes": "mine"}
    for name, text in old.items():
        (tmp_path / name).write_text(text)
    replace, left = os.replace, iter(range(moves, -99, -1))

    def interrupted(source, destination):
        replace(source, destination)
        if next(left) == 0:
            raise KeyboardInterrupt

    monkeypatch.setattr(files.os, "replace", interrupted)
    try:
        with atomic_folder(tmp_path, stale=["stale"]) as draft:
            (draft / "a").write_text("new")
            (draft / "b").write_text("new")
    except KeyboardInterrupt:
        assert moves < 5
    assert texts(tmp_path) == (old if moves < 5 else {"a": "new", "b": "new", "notes": "mine"})


@pytest.mark.parametrize("repeats", [1, 10_000])
def test_csv_keeps_numbers_exact_and_formulas_inert(tmp_path, repeats):
    text = ["=A1", "@SUM(1)", "-2+3+cmd|x", " =1", "-0.5 (-0.7 to 0.1)", 'a,"b"', "+"]
    numbers = [0.1 + 0.2, -1e-300, np.nan, 1, 2, 3, 4]
    write_csv(pd.DataFrame({"+x": text * repeats, "y": numbers * repeats}), tmp_path / "a.csv")
    read = pd.read_csv(tmp_path / "a.csv")
    assert list(read) == ["'+x", "y"]
    assert read["'+x"].tolist() == [*("'" + cell for cell in text[:4]), *text[4:]] * repeats
    np.testing.assert_array_equal(read["y"], numbers * repeats)


def test_html_and_latex_escape_names_and_cells():
    table = pd.DataFrame({"a_b%": ["<b>", r"\input{x}", "[1]"], "n": [1.0, np.nan, -0.0001]})
    assert "<td>&lt;b&gt;</td>" in to_html(table)
    latex = to_latex(table, "50% & more").splitlines()
    assert r"\caption{50\% \& more} \\" in latex
    assert r"a\_b\% & n \\" in latex
    assert latex[-5:-2] == [
        r"\textless{}b\textgreater{} & 1.000 \\",
        r"\textbackslash{}input\{x\} &  \\",
        r"{[}1{]} & 0.000 \\",
    ]
