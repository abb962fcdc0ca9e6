import sys

import pytest

from simulation.study_files import FILES, write


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A working folder with a generator and a method in it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", sys.path.copy())
    write(FILES)
    return tmp_path
