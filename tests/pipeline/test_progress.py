"""The time left, on clocks that the tests set."""

from types import SimpleNamespace

import pytest

from subforest.reports.pipeline.console import status
from subforest.reports.pipeline.schedule import Job, Schedule
from subforest.simulation.design.study import Cell
from subforest.simulation.run.job_progress import JobProgress
from subforest.simulation.run.pool import Result


def test_the_estimate_learns_that_a_machine_is_slow():
    progress = Schedule(dict.fromkeys(range(100), Job("page", seconds=10)), slots=2)
    assert progress.time_left(0) == (500, 0)
    for number in range(50):  # two at a time, each three times slower than expected
        progress.start(number, number // 2 * 30)
        progress.finish(number, number // 2 * 30 + 30)
    assert progress.time_left(750)[0] == pytest.approx(750, rel=0.03)


def test_fits_of_unknown_speed_are_named_until_one_of_their_kind_has_run():
    fits = {0: Job("a", size=1), 1: Job("a", size=3), 2: Job("b")}
    progress = Schedule(fits | {3: Job("page", seconds=5)}, slots=100, cluster=True)
    progress.start(0, 0)
    assert status(progress, 3000) == "0 of 4 jobs done; about 5 s left, plus 3 jobs of fits. Now: a"
    progress.finish(0, 3600)
    assert status(progress, 3600) == "1 of 4 jobs done; about 3.0 h left, plus 1 job of fits."


def test_a_late_job_is_not_said_to_be_nearly_done_and_a_failed_one_takes_no_time():
    progress = Schedule({0: Job("fit", threads=2, seconds=10)}, slots=2)
    progress.start(0, 0)
    assert progress.time_left(1000)[0] > 400
    progress.fail(0)
    assert progress.time_left(1000) == (0, 0)
    progress.start(0, 1000)  # a retry
    assert not progress.failed and progress.time_left(1000)[0] == 5


def test_a_job_of_fits_tells_the_time_left_from_each_cells_own_speed(monkeypatch, capsys):
    """Scenario 1 takes 4 s a fit, and 0 takes 1 s. The first fit compiles, and so does not count."""
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr("subforest.simulation.run.job_progress.time", clock)
    wanted = {Cell(0, 0): list(range(11)), Cell(1, 0): list(range(11))}
    progress = JobProgress(SimpleNamespace(name="mine"), wanted, processes=1)
    for scenario, seconds in [(0, 6), (1, 4), *[(0, 1)] * 6]:
        clock.now += seconds
        progress.add(Result(scenario, 0, 0, {"seconds": seconds, "failure": ""}))
    assert capsys.readouterr().err == "mine: 8 of 22 fits done, about 45 s left\n"  # 4 x 1 s + 10 x 4 s
