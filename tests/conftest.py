import gc
import os
import signal
from pathlib import Path

import pytest

# These have the longest tests, or share a slow run. Near the end, they would leave the other workers idle.
FIRST = ("test_reruns.py", "test_pipeline.py", "test_manual.py", "test_findings.py", "test_tutorial.py")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in FIRST)


def pytest_collection_finish():
    """As in the commands, garbage is collected seldom, and never among what the imports made."""
    gc.freeze()
    gc.set_threshold(100_000)


@pytest.hookimpl(trylast=True)
def pytest_sessionstart(session):
    """Only -v lists the files. With -q in addopts, a user's own -q would lose the closing line."""
    if session.config.get_verbosity() == 0:
        session.config.pluginmanager.get_plugin("terminalreporter").showfspath = False


def pytest_report_teststatus(report):
    """A test that passes prints no dot."""
    if report.when == "call" and report.passed and not hasattr(report, "wasxfail"):
        return "passed", "", "PASSED"


@pytest.fixture
def ctrl_c():
    """Ctrl-C reaches the test and its processes. A shell starts a background job with that signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="session")
def reference():
    """The folder of published reference files, which belong to their authors and are not shipped."""
    folder = os.environ.get("SUBFOREST_REFERENCE")
    if not folder:
        pytest.skip("set SUBFOREST_REFERENCE to the folder of published reference files")
    return Path(folder)
