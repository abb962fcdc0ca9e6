"""The time left, on clocks that the tests set."""

import pytest

from subforest.reports.pipeline.console import status
from subforest.simulation.progress import Job, Progress


def test_the_estimate_learns_that_a_machine_is_slow():
    progress = Progress(dict.fromkeys(range(100), Job("page", seconds=10)), slots=2)
    assert progress.outlook(0) == (500, 0)
    for number in range(50):  # two at a time, each three times slower than expected
        progress.start(number, number // 2 * 30)
        progress.finish(number, number // 2 * 30 + 30)
    assert progress.outlook(750).seconds == pytest.approx(750, rel=0.03)


def test_fits_of_unknown_speed_are_named_until_one_of_their_kind_has_run():
    fits = {0: Job("a", kind="a", size=1), 1: Job("a", kind="a", size=3), 2: Job("b", kind="b")}
    progress = Progress(fits | {3: Job("page", seconds=5)}, slots=100, cluster=True)
    progress.start(0, 0)
    assert status(progress, 3000) == "0 of 4 jobs done; about 5 s left, plus 3 jobs of fits. Now: a"
    progress.finish(0, 3600)
    assert status(progress, 3600) == "1 of 4 jobs done; about 3.0 h left, plus 1 job of fits."


def test_a_late_job_is_not_said_to_be_nearly_done_and_a_failed_one_takes_no_time():
    progress = Progress({0: Job("fit", threads=2, seconds=10)}, slots=2)
    progress.start(0, 0)
    assert progress.outlook(1000).seconds > 400
    progress.fail(0)
    assert progress.outlook(1000) == (0, 0)
    progress.start(0, 1000)  # a retry
    assert not progress.failed and progress.outlook(1000).seconds == 5
