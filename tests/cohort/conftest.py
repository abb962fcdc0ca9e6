import warnings

import pytest

from subforest.cli import app, plain_errors
from subforest.cohort.reader import read_cohort
from subforest.core.phrases import entered_by


@pytest.fixture
def read(tmp_path):
    """Read a cohort from the text of a file, whose follow-up is in `time` unless dates are named."""

    def read_text(text, name="cohort.csv", **keywords):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        with entered_by("command"):
            return read_cohort(path, **({} if "start" in keywords else {"time": "time"}) | keywords)

    return read_text


@pytest.fixture
def column(read):
    """Read a cohort whose one covariate, x, has these cells."""

    def read_column(*cells, separator="\t", **keywords):
        rows = [separator.join([str(i + 1), str(i % 3), cell]) for i, cell in enumerate(cells)]
        return read("\n".join([separator.join(["time", "status", "x"]), *rows]), **keywords)

    return read_column


@pytest.fixture
def command(capsys):
    """Run `subforest` in this process. Gives its exit code and what it wrote to standard error."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop, plain_errors():
            warnings.simplefilter("always")
            app([str(argument) for argument in arguments], prog_name="subforest")
        return stop.value.code, capsys.readouterr().err

    return run
