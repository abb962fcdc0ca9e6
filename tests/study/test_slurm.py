import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from study.pipeline_runs import PROJECT, command, jobs, tables


@pytest.mark.skipif(
    not os.environ.get("SUBFOREST_TEST_SLURM"),
    reason="set SUBFOREST_TEST_SLURM=1, as root with slurmctld, slurmd, slurm-client and munge installed",
)
def test_a_run_on_slurm_gives_the_tables_of_a_local_run(finished, tmp_path):
    # This cluster keeps no accounts, so sacct cannot report on jobs.
    polling = ["--slurm-status-command", "squeue", "--slurm-init-seconds-before-status-checks", 3]
    run = command(
        tmp_path, "study_tables", "--profile", PROJECT / "profiles/slurm", *polling, cores=2, chunk_size=3
    )
    with tempfile.TemporaryDirectory() as scratch:
        os.chmod(scratch, 0o755)  # munge wants the way to its socket open to all
        cluster = ["unshare", "-n", "-m", Path(__file__).with_name("with_slurm.sh"), scratch]
        done = subprocess.run([*cluster, *run], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        completed = Path(scratch, "completed.txt").read_text().count("JobState=COMPLETED")
    planned = jobs(done.stderr)
    assert planned["fit_study"] == 1 and completed == sum(planned.values()) - planned["study_tables"]
    assert tables(tmp_path) == tables(finished)
