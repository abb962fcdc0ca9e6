"""The commands, where text is not UTF-8."""

import os
import subprocess
import sys

import pytest

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


@pytest.mark.parametrize(
    ("settings", "column", "shown"),
    [
        ({"PYTHONIOENCODING": "cp1252"}, "âge", b">=70"),
        (ASCII, "band", b">=70"),
        (ASCII, "âge", "≥70".encode()),
    ],
)
def test_any_name_is_read_printed_and_written(tmp_path, settings, column, shown):
    rows = [f"{1 + i % 7},{i % 3},{'≥70' if i % 2 else '若'}" for i in range(200)]
    (tmp_path / "cohort.csv").write_text("\n".join([f"time,status,{column}", *rows]), "utf-8")
    command = [sys.executable, "-m", "subforest", "incidence", "cohort.csv", "--time", "time", "--by", column]
    done = subprocess.run(
        [*command, "--out", "."], cwd=tmp_path, env=os.environ | settings, capture_output=True
    )
    assert not done.returncode and shown in done.stdout, done.stderr
    assert all("≥70" in (tmp_path / name).read_text("utf-8") for name in ("incidence.csv", "report.html"))
