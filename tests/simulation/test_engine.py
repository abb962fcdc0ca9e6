import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from simulation.study_files import CHUNKS, FILES, planned, results, study_of, write
from subforest import validate
from subforest.core.errors import InputError
from subforest.simulation import measures
from subforest.simulation.design.study import Cell
from subforest.simulation.results import gather
from subforest.simulation.run.job import run_job
from subforest.simulation.run.plan import flag_path
from subforest.simulation.run.pool import Result
from subforest.simulation.run.runner import Runner
from subforest.simulation.store import Store
from subforest.validation.measures import MEASURES

pytestmark = pytest.mark.usefixtures("folder")


def test_results_depend_on_no_core_job_chunk_or_other_scenario(monkeypatch):
    whole, _ = results(planned(monkeypatch))
    shutil.rmtree(CHUNKS)
    results(planned(monkeypatch, factors={"rate": 2}, replicates=3, methods={"guess": "guess.py"}))
    plan = planned(monkeypatch, chunk_size=2, fits_per_job=11)
    assert [job.fits for job in plan.jobs] == [12, 9]
    pd.testing.assert_frame_equal(results(plan, processes=2)[0], whole, check_exact=True)
    assert whole.query("method == 'guess'").value.nunique() == 2 * 6 * 2
    assert (whole.query("method == 'truth'").value == 0).all()


def test_only_what_changed_is_fitted_again(monkeypatch):
    write({"helper.py": "TOP = 1", "guess.py": FILES["guess.py"] + "\n        import helper"})
    plan = planned(monkeypatch)
    results(plan)

    def missing(**changes):
        return Store(study_of(**changes), CHUNKS).missing()

    assert missing() == missing(replicates=2, title="Other") == {}
    assert missing(replicates=7)[Cell(1, 0)] == [6]
    assert list(missing(factors={"rate": [3, 2]})) == [Cell(0, 0), Cell(0, 1)]
    assert len(missing(seed=1)) == len(missing(times=[1])) == len(missing(measures=["bias"])) == 4
    write({"helper.py": "TOP = 1  # a comment"})
    assert missing() == {}
    write({"helper.py": "TOP = 2"})
    assert list(missing()) == [Cell(0, 0), Cell(1, 0)]
    with pytest.raises(InputError, match="planned for other code"):
        run_job(type(plan).read(CHUNKS / "plans/test.json"), 0, 1)


def test_a_data_file_among_the_factors_is_fingerprinted():
    write({"a.csv": "1"})
    before = study_of(factors={"cohort": "a.csv"}).fingerprint()
    assert study_of(factors={"cohort": str(Path("a.csv").absolute())}).fingerprint() == before
    write({"a.csv": "2"})
    assert study_of(factors={"cohort": "a.csv"}).fingerprint() != before


def test_a_damaged_chunk_is_set_aside_and_its_job_runs_again(monkeypatch):
    plan = planned(monkeypatch)
    expected, _ = results(plan)
    flag_path(CHUNKS, "test", 0).touch()
    assert planned(monkeypatch).jobs == plan.jobs and flag_path(CHUNKS, "test", 0).exists()
    chunk = next(CHUNKS.rglob("guess*.npz"))
    chunk.write_bytes(chunk.read_bytes()[:-9])
    again = planned(monkeypatch)
    assert chunk.with_suffix(".rejected").exists() and not flag_path(CHUNKS, "test", 0).exists()
    with pytest.raises(InputError, match="No chunk holds replicate 0 of guess"):
        gather(again.study, again.store.cells())
    pd.testing.assert_frame_equal(results(again)[0], expected)


def test_failures_are_results(monkeypatch):
    write(
        {
            "bad.py": """
                import os, sys, time, warnings
                import numpy as np
                def fit_predict(X, y, X_new, times, seed, how):
                    X_new[:] = 0
                    risks = np.full((len(X_new), len(times)), 0.5)
                    if how == "error": raise ValueError("no\\nconvergence")
                    if how == "exit": sys.exit(3)
                    if how == "crash": os.abort()
                    if how == "hang": time.sleep(100)
                    if how == "warning": warnings.warn("slowly")
                    return {"shape": risks.T, "range": 3 * risks, "nan": np.nan * risks}.get(how, risks)
            """
        }
    )
    expected = {
        "error": "ValueError: no convergence",
        "exit": "SystemExit: 3",
        "crash": "by SIGABRT",
        "shape": "here (40, 2), not (2, 40)",
        "range": "outside 0 to 1",
        "nan": "missing",
    }
    methods = {
        "bad": {"use": "bad.py", "how": [*expected, "warning"]},
        "slow": {"use": "bad.py", "how": "hang", "timeout": 0.1},
        "truth": "truth",
    }
    replicates, fits = results(planned(monkeypatch, methods=methods, factors={}, replicates=1))
    fits = fits.set_index("method")
    for how, words in expected.items():
        assert words in fits.failure[f"bad how={how}"]
    assert fits.failure["slow"] == "It took over 0.1 s." and fits.seconds["slow"] > 0.1
    assert fits.warning["bad how=warning"] == "slowly"
    assert set(replicates.dropna().method) == {"bad how=warning", "truth"} and len(replicates) == 9 * 2


@pytest.mark.parametrize(
    ("line", "message"),
    [("import nowhere", "No module named 'nowhere'"), ("os.kill(os.getpid(), 9)", "run out of memory")],
)
def test_a_fault_of_the_machine_stops_the_job_and_keeps_finished_fits(monkeypatch, line, message):
    write({"bad.py": f"import os\ndef fit_predict(*data):\n    {line}"})
    plan = planned(monkeypatch, methods={"truth": "truth", "bad": "bad.py"}, factors={}, replicates=1)
    with pytest.raises(InputError, match=message):
        run_job(plan, 0, 1)
    assert plan.store.missing() == {Cell(0, 1): [0]}


def test_a_method_cannot_change_the_data_of_the_next():
    write({"vandal.py": "def fit_predict(X, y, X_new, times, seed):\n    X[:] = X_new[:] = y['time'] = 0"})
    parts = Runner(study_of(methods={"vandal": "vandal.py"}))
    data, again = parts.draw(0, 0), parts.draw(0, 0)
    parts.fit(0, data)
    assert (data.X == again.X).all() and (data.X_new == again.X_new).all()
    assert (data.y["time"] == again.y["time"]).all()
    assert not np.array_equal(data.X, data.X_new)


def test_every_measure_equals_that_of_validate():
    parts = Runner(study_of(generator="hazards", factors={"n": 300}, test={"n": 400}, times=[2, 4, 1e6]))
    data = parts.draw(0, 0)
    risk = data.truth**1.3
    y = data.y_new
    table = validate(y.time, y.status, risk[:, :2], [2, 4], y.censoring_time, thresholds=[0.1], bootstrap=0)
    table = table.measures.assign(
        name=lambda t: t.measure + t.approach.map({"accounting": "", "ignoring": "_ignoring"})
    )
    assert {name.removesuffix("_0.1") for name in table.measure} == set(MEASURES)
    found = measures.score(data, risk, [*table.name.unique(), "true_slope", "bias", "mse", "mae"])
    for name, rows in table.groupby("name"):
        np.testing.assert_allclose(found[name], [*rows.estimate, np.nan], err_msg=name)
    errors = risk[:, 0] - data.truth[:, 0]
    assert len(errors) == 400
    assert found["true_slope"][0] == pytest.approx(np.polyfit(risk[:, 0], data.truth[:, 0], 1)[0])
    assert [found[name][0] for name in ("bias", "mse", "mae")] == pytest.approx(
        [errors.mean(), errors @ errors / 400, abs(errors).mean()]
    )


def test_every_built_in_method_beats_no_covariates():
    few = {"n_estimators": 30}
    methods = {name: few for name in ("ensemble", "forest", "naive", "once", "root", "node")}
    methods |= {name: name for name in ("cause-specific", "fine-gray", "cox", "no-covariates")}
    factors = {"n": 500, "p": 4, "categorical": 0.25, "missing": 0.05, "competing": 0.1, "strength": 1.5}
    parts = Runner(study_of(generator="hazards", factors=factors, methods=methods, times=[3]))
    data = parts.draw(0, 0)
    *others, blind = (parts.scored(data, parts.fit(position, data)) for position in range(len(methods)))
    assert all(other["mse"] < 0.7 * blind["mse"] for other in others)
    observed = validate(data.y.time, data.y.status, data.truth, 3, measures=["observed"]).measures
    assert parts.fit(9, data)["risk"][0, 0] == pytest.approx(observed.estimate.iloc[-1])


def test_chunks_that_overlap_or_hold_too_much_give_each_replicate_once():
    store = Store(study_of(factors={}, methods={"truth": "truth"}), CHUNKS)
    for first, stop in [(0, 3), (1, 5), (4, 9)]:
        store.write(Cell(0, 0), first, {"seconds": np.arange(first, stop)})
    ((_, arrays),) = store.cells()
    assert list(arrays["seconds"]) == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("seed", range(20))
def test_what_is_missing_completes_any_chunks_and_repeats_none(seed):
    rng = np.random.default_rng(seed)
    done = [sorted(rng.integers(0, 60, 2).tolist()) for _ in range(rng.integers(0, 4))]
    total, cell = int(rng.integers(1, 50)), Cell(0, 0)
    store = Store(study_of(factors={}, methods={"truth": "truth"}, replicates=total), CHUNKS)
    for first, last in done:
        store.write(cell, first, {"seconds": np.arange(first, last + 1)})
    missing = store.missing().get(cell, [])
    assert missing == [n for n in range(total) if not any(first <= n <= last for first, last in done)]
    for number in missing:
        store.write(cell, number, {"seconds": np.array([number])})
    ((_, arrays),) = store.cells()
    assert list(arrays["seconds"]) == list(range(total)) and not store.missing()


def test_a_job_saves_every_minute_even_if_its_time_goes_into_generators_and_measures(monkeypatch):
    plan, clock = planned(monkeypatch, factors={}, methods={"truth": "truth"}), SimpleNamespace(now=0)
    monkeypatch.setattr("subforest.simulation.run.job.time", SimpleNamespace(monotonic=lambda: clock.now))

    def slow_to_draw(study, tasks, processes):
        for task in tasks:
            assert task.number - (6 - len(plan.store.missing()[Cell(0, 0)])) < 2  # those not yet saved
            clock.now += 40
            yield Result(0, task.number, 0, {"seconds": 0.001, "failure": ""})

    monkeypatch.setattr("subforest.simulation.run.job.run_tasks", slow_to_draw)
    run_job(plan, 0, 1)
    assert not plan.store.missing()


def test_a_plan_is_kept_until_a_job_would_have_more_to_do_than_it_asked_time_for(monkeypatch):
    store = Store(study_of(), CHUNKS)
    store.write(Cell(0, 0), 0, {"seconds": np.zeros(6)})
    (early,) = CHUNKS.rglob("*.npz")
    first = planned(monkeypatch, fits_per_job=6)
    store.write(Cell(1, 0), 0, {"seconds": np.zeros(6)})
    assert planned(monkeypatch, fits_per_job=6) == first
    early.unlink()
    assert [job.fits for job in planned(monkeypatch, fits_per_job=6).jobs] == [6, 6, 6]


def test_a_cohort_in_which_nobody_is_censored_is_no_warning():
    write({"data.py": FILES["data.py"].replace("integers(0, 3", "integers(1, 3")})
    runner = Runner(study_of(methods=["fine-gray"], factors={"n": 200}))
    found = runner.fit(0, runner.draw(0, 0))
    assert found["failure"] == found["warning"] == ""


def test_a_chunk_under_another_name_is_not_taken_for_those_replicates(capsys):
    store = Store(study_of(factors={}, methods={"truth": "truth"}), CHUNKS)
    store.write(Cell(0, 0), 0, {"seconds": np.zeros(3)})
    (path,) = CHUNKS.rglob("*.npz")
    shutil.copy(path, str(path).replace("_0-2", "_3-5"))
    assert store.missing(check=True) == {Cell(0, 0): [3, 4, 5]}
    assert "holds other results than its name says" in capsys.readouterr().err


def test_the_truth_is_the_test_sets_and_methods_cannot_see_it():
    factors, shift = {"n": 4000, "events": 0.1, "missing": 0.2}, {"events": 0.4}
    data = Runner(study_of(generator="hazards", factors=factors, test=shift, times=[5])).draw(0, 0)
    assert data.truth.mean() == pytest.approx(0.4, abs=0.02)
    assert data.X.attrs == data.X_new.attrs == {}


def test_equal_risks_have_no_slope():
    data = Runner(study_of()).draw(0, 0)
    risk = np.full_like(data.truth, 0.3)
    assert (risk != risk.mean(axis=0)).all()  # by rounding, which must not pass for a spread
    assert np.isnan(measures.score(data, risk, ["true_slope"])["true_slope"]).all()
