"""What the pipeline runs again, and what it makes of faults."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import subforest
from study.pipeline_runs import DEFAULTS, TINY, chunk_files, command, jobs, snakemake, tables
from subforest.papers.behning import chunks
from subforest.papers.behning.design import Design


def edited(tmp_path, *modules, line="EDITED = 1\n"):
    source = tmp_path / "source"
    shutil.copytree(Path(subforest.__file__).parent, source / "subforest")
    for module in modules:
        assert (source / "subforest" / module).exists()
        with (source / "subforest" / module).open("a") as file:
            file.write(line)
    return source


def test_more_replicates_run_only_the_new_ones_and_fewer_only_regather(rerun, finished):
    before = {path: path.stat().st_mtime_ns for path in chunk_files(rerun)}
    assert jobs(snakemake(rerun, "study_tables", replicates=7))["fit_chunk"] == 2
    assert {path: path.stat().st_mtime_ns for path in before} == before
    assert [chunks.CHUNK.bounds(path) for path in chunk_files(rerun) if path not in before] == [(4, 6)] * 2
    assert tables(rerun)["replicates.csv"].count(b"\n") == 1 + 2 * 7
    assert "fit_chunk" not in jobs(snakemake(rerun, "study_tables"))
    assert tables(rerun) == tables(finished)


def test_editing_the_forest_reruns_the_fits_even_without_metadata(rerun, tmp_path):
    shutil.rmtree(rerun / ".snakemake")
    planned = jobs(
        snakemake(rerun, "-n", "study_tables", source=edited(tmp_path, "models/forest/kernels/logrank.py"))
    )
    assert (planned["fit_chunk"], planned["gather"]) == (2, 1)


def test_a_comment_in_every_file_reruns_nothing(rerun, tmp_path):
    package = Path(subforest.__file__).parent
    modules = [file.relative_to(package) for file in package.rglob("*.py")]
    assert not jobs(
        snakemake(rerun, "-n", "study_tables", source=edited(tmp_path, *modules, line="# note\n"))
    )


def test_editing_what_comes_after_the_fits_reruns_none(rerun, tmp_path):
    later = [
        "papers/behning/gather.py",
        "papers/behning/chunks.py",
        "simulation/chunks.py",
        "papers/behning/catalogue.py",
        "papers/behning/design.py",
        "reports/plots/style.py",
    ]
    later += ["reports/study.py", "cli/study.py", "core/files.py", "models/forest/estimator.py"]
    planned = jobs(snakemake(rerun, "-n", "study_tables", source=edited(tmp_path, *later)))
    assert "gather" in planned and not {"fit_chunk", "compile", "interval_limits"} & set(planned)


def test_other_settings_are_never_mixed_in_even_without_metadata(rerun, finished):
    shutil.rmtree(rerun / ".snakemake")
    snakemake(rerun, "study_tables", forest={"n_estimators": 11})
    assert tables(rerun)["replicates.csv"] != tables(finished)["replicates.csv"]
    # Now the right chunks are on disk, and are older than the wrong tables.
    shutil.rmtree(rerun / ".snakemake")
    assert "fit_chunk" not in jobs(snakemake(rerun, "results/study/index.csv", "study_tables"))
    assert tables(rerun) == tables(finished)


def test_truncated_and_foreign_chunks_are_named_and_redone(rerun, finished):
    truncated, foreign = chunk_files(rerun)
    shutil.copy(truncated, foreign)
    truncated.write_bytes(truncated.read_bytes()[:-200])
    printed = snakemake(rerun, "study_tables")
    assert f"{truncated.name} is truncated" in printed and f"{foreign.name} holds other results" in printed
    assert jobs(printed)["fit_chunk"] == 2
    assert tables(rerun) == tables(finished)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_resumes_to_the_tables_of_other_cores_and_chunks(finished, tmp_path, ending):
    settings = {"cores": 1, "chunk_size": 3}
    with subprocess.Popen(
        command(tmp_path, "study_tables", **settings),
        cwd=tmp_path,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        while not chunk_files(tmp_path):
            assert run.poll() is None
            time.sleep(0.01)
        time.sleep(random.Random(int(ending)).uniform(0, 0.8))
        os.killpg(run.pid, ending)
    assert run.returncode and not (tmp_path / "results/study/index.csv").exists()
    for path in chunk_files(tmp_path):
        chunks.CHUNK.read(path)
    if ending == signal.SIGKILL:
        snakemake(tmp_path, "--unlock")
    snakemake(tmp_path, "study_tables", **settings)
    assert tables(tmp_path) == tables(finished)


@pytest.mark.parametrize("step", ["fit", "gather"])
def test_a_full_disk_leaves_no_output(rerun, step):
    design, paths = Design.from_config(DEFAULTS | TINY), chunk_files(rerun)
    if step == "fit":
        paths[0].unlink()
        limits = chunks.limits_path(rerun / "results/chunks", design, "1", 0.4)
        arguments = [json.dumps(design.recipe("1", "node")), limits, paths[0]]
    else:
        arguments = [design.to_json(), rerun / "results/new", *paths]
    before = set((rerun / "results").rglob("*"))
    done = subprocess.run(
        [sys.executable, "-B", "-m", "subforest", step.replace("fit", "fit-chunks"), *arguments],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "File too large" in done.stderr and "Traceback" not in done.stderr
    assert set((rerun / "results").rglob("*")) == before


def test_a_fitting_job_imports_no_heavy_library():
    code = "import sys, subforest.cli.study, subforest.papers.behning.jobs as j; j.warm_up()"
    code += "; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "numba" in loaded.split()
    assert not {"pandas", "sklearn", "matplotlib", "scipy.stats", "snakemake"} & set(loaded.split())
