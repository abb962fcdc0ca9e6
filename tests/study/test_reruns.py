"""What the pipeline runs again, and what it makes of faults."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import subforest
from study.pipeline_runs import chunk_files, command, design_of, edited, jobs, snakemake, tables
from subforest.simulation.run.plan import make_plan, plan_path
from subforest.simulation.store import Store

STORE = Store(design_of().study(), Path("results/chunks"))
GATHER = "results/study/replicates.csv"  # a target that needs fewer jobs than study_tables


def test_more_replicates_run_only_the_new_ones_and_fewer_only_regather(rerun, finished):
    before = {path: path.stat().st_mtime_ns for path in chunk_files(rerun)}
    snakemake(rerun, GATHER, replicates=7)
    assert {path: path.stat().st_mtime_ns for path in before} == before
    assert [path.stem[-4:] for path in chunk_files(rerun) if path not in before] == ["_4-6"] * 2
    assert tables(rerun)["replicates.csv"].count(b"\n") == 1 + 2 * 7
    assert "fit_study" not in jobs(snakemake(rerun, GATHER))
    assert tables(rerun) == tables(finished)


def test_editing_the_forest_reruns_the_fits_even_without_metadata(rerun, tmp_path):
    shutil.rmtree(rerun / ".snakemake")
    source = edited(tmp_path, "models/trees/kernels/logrank.py")
    assert {"fit_study", "gather"} <= set(jobs(snakemake(rerun, "-n", "study_tables", source=source)))


def test_a_comment_in_every_file_reruns_nothing(rerun, tmp_path):
    package = Path(subforest.__file__).parent
    source = edited(tmp_path, *(file.relative_to(package) for file in package.rglob("*.py")), line="# note\n")
    assert not jobs(snakemake(rerun, "-n", "study_tables", source=source))


def test_editing_other_models_or_what_comes_after_the_fits_refits_no_forest(rerun, tmp_path):
    later = [f"papers/behning/{name}.py" for name in ("gather", "catalogue", "design", "config", "models")]
    later += ["simulation/store.py", "reports/plots/style.py", "reports/behning/page.py", "cli/jobs.py"]
    later += ["core/files.py", "models/forest/estimator.py", "models/ensemble/estimator.py"]
    planned = jobs(snakemake(rerun, "-n", "study_tables", source=edited(tmp_path, *later)))
    assert "gather" in planned and not {"fit_study", "compile"} & set(planned)


def test_other_settings_are_never_mixed_in_even_without_metadata(rerun, finished):
    shutil.rmtree(rerun / ".snakemake")
    snakemake(rerun, GATHER, forest={"n_estimators": 11})
    assert tables(rerun)["replicates.csv"] != tables(finished)["replicates.csv"]
    # Now the right chunks are on disk, and are older than the wrong tables.
    shutil.rmtree(rerun / ".snakemake")
    assert "fit_study" not in jobs(snakemake(rerun, GATHER))
    assert tables(rerun) == tables(finished)


def test_truncated_and_foreign_chunks_are_named_and_redone(rerun, finished):
    truncated, foreign = chunk_files(rerun)
    shutil.copy(truncated, foreign)
    truncated.write_bytes(truncated.read_bytes()[:-200])
    printed = snakemake(rerun, "study_tables")
    assert f"{truncated.name} is truncated" in printed and f"{foreign.name} holds other results" in printed
    assert tables(rerun) == tables(finished)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_resumes_to_the_tables_of_other_cores_and_chunks(finished, tmp_path, ending):
    settings = {"cores": 1, "chunk_size": 1}
    with subprocess.Popen(
        command(tmp_path, GATHER, **settings),
        cwd=tmp_path,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        while not chunk_files(tmp_path):
            assert run.poll() is None
            time.sleep(0.01)
        os.killpg(run.pid, ending)
    assert run.returncode and not (tmp_path / GATHER).exists()
    for path in chunk_files(tmp_path):
        STORE.read(path)
    if ending == signal.SIGKILL:
        snakemake(tmp_path, "--unlock")
    snakemake(tmp_path, GATHER, **settings)
    assert tables(tmp_path) == tables(finished)


@pytest.mark.parametrize("step", ["fit", "gather"])
def test_a_full_disk_leaves_no_output(rerun, step):
    chunks = rerun / "results/chunks"
    function, given, _ = json.loads((rerun / "results/stamps/gather.json").read_text())
    given |= {"chunks": str(chunks), "folder": str(rerun / "results/new")}
    (rerun / "job.json").write_text(json.dumps([function, given, ""]))
    arguments = ["run", rerun / "job.json"]
    if step == "fit":
        chunk_files(rerun)[0].unlink()
        make_plan(design_of().study(), chunks)
        arguments = ["fit-study", plan_path(chunks, "behning"), "0"]
    before = set((rerun / "results").rglob("*"))
    done = subprocess.run(
        [sys.executable, "-B", "-m", "subforest", *arguments],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "File too large" in done.stderr and "Traceback" not in done.stderr
    assert set((rerun / "results").rglob("*")) == before


def test_fitting_the_forests_imports_no_heavy_library():
    code = "import sys, subforest.cli, subforest.papers.behning.warm_up as w; w.warm_up()"
    code += "; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "numba" in loaded.split()
    assert not {"sklearn", "matplotlib", "scipy.stats", "snakemake"} & set(loaded.split())


def test_each_page_has_a_job_file_of_its_own_which_follows_its_template_and_its_code(tmp_path):
    mine = {"generator": "behning", "methods": ["truth"], "measures": ["mse"], "times": [5], "replicates": 1}
    stamps = tmp_path / "results/stamps"

    def job_files(source=None):
        snakemake(tmp_path, "-n", source=source, studies={"page": mine})
        return {file.stem: file.read_text() for file in stamps.glob("*.json")}

    def changed_by(file):
        after = job_files(edited(tmp_path / Path(file).stem, file))
        return {name for name in before if after[name] != before[name]}

    before = job_files()
    assert "behning.page" in before["behning_page"] and "study.report" in before["report_page"]
    applications = {"apply_flchain", "apply_kidney"}
    # The page of a study of the config loads modules by name, so it follows all of them.
    assert changed_by("reports/behning/application.py") == applications | {"report_page"}
    others = {"incidence_flchain", "fit_flchain", "fit_kidney_visits", "validate_flchain", "validate_kidney"}
    assert (
        changed_by("reports/common/templates/page.html")
        == {"behning_page", "report_page"} | applications | others
    )
