"""The study's results against the paper's, and against what the simulation is known to hold."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from study.pipeline_runs import DEFAULTS, PROJECT
from subforest.core.errors import InputError
from subforest.papers.behning.comparison import compare, read_published, verdicts
from subforest.papers.behning.design import Design
from subforest.papers.behning.forests import predict
from subforest.papers.behning.generator import Subjects, replicate, split
from subforest.papers.behning.illustration import illustrate
from subforest.papers.behning.measures import score
from subforest.papers.behning.setups import load_setup
from subforest.reports.behning.figures.data import TREES

TIMES = np.arange(1.0, 21)


def run(setup, q, b, method, replicates, trees, importance=False, **sizes):
    rows = []
    for number in range(replicates):
        data = replicate(0, number, TIMES, setup=setup, q=q, b=b, **sizes)
        results = predict(data, method, importance, n_estimators=trees)
        rows.append(score(data, results.pop("risk")) | results)
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def test_the_papers_forests_still_give_the_scores_of_the_snapshot():
    kept = pd.read_csv(PROJECT / "results/snapshot/replicates.csv.gz", nrows=8000).query("replicate == 0")
    kept = kept[kept.method.str.contains("reference|naive|once|root|node")].head(7)
    assert kept.method.nunique() == 7
    for row in kept.itertuples():
        found = run(row.setup, row.q, row.b, row.method, 1, 500)
        assert [found["c_index"][0], found["ibs"][0]] == pytest.approx([row.c_index, row.ibs], abs=6e-6)


def test_only_the_papers_c_index_finds_skill_where_all_risks_are_equal(tmp_path):
    (tmp_path / "equal.py").write_text("eta1 = lambda X: 0 * X[:, 0]\neta2 = lambda X: 2 * X[:, 0]")
    found = run(str(tmp_path / "equal.py"), 0.4, 0.85, "naive", 30, 30, p=5)
    assert found["c_index"].mean() > 0.55
    assert found["c_wolbers"].mean() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("method", ["reference", "naive", "once"])
def test_scores_on_the_papers_own_replicates_differ_from_its_scores_by_noise_only(reference, method):
    stored = dict(np.load(reference / "study/replicates.npz"))
    published = pd.read_csv(reference / "study/published_replicate_scores.csv")
    published = published[published.method == method].set_index(["setup", "q", "b", "seed"])
    differences = []
    for i, j in np.ndindex(stored["time"].shape[:2]):
        time, status, censoring = (
            stored[name][i, j].astype(int) for name in ("time", "status", "censoring_time")
        )
        subjects = Subjects(stored["x_e4"][i] / 1e4, time, status, censoring, stored["train"][i, j])
        data = split(subjects, TIMES, None, 18 * i + j)
        cif = predict(data, method)["risk"]
        ours = score(replace(data, truth=cif), cif)
        theirs = published.loc[(*stored["scenario"][j], stored["seed"][i])]
        assert np.isfinite([ours["c_index"], ours["ibs_published"]]).all()
        differences.append([ours["c_index"] - theirs.c_index, ours["ibs_published"] - theirs.ibs])
    # One published C-index is missing, in a replicate whose test times run four past its training times.
    assert np.isnan(differences).sum() == 1
    mean, sd = np.nanmean(differences, axis=0), np.nanstd(differences, axis=0, ddof=1)
    assert (np.abs(mean) < 3.5 * sd / np.sqrt(len(differences))).all(), (mean, sd)
    assert (sd < [0.04, 0.002]).all(), sd


@pytest.mark.parametrize("method", ["reference", "once", "root", "node", "calibrated"])
def test_importance_finds_x4_and_x5_in_setup_1(method):
    importance = run(1, 0.4, 0.85, method, 10, 100, importance=True)["importance"].mean(axis=0)
    assert set(np.argsort(-importance)[:2] + 1) == {4, 5}


def test_importance_finds_x1_to_x5_in_setup_2():
    importance = run(2, 0.8, 0.85, "once", 40, 50, importance=True, p=10)["importance"].mean(axis=0)
    assert set(np.argsort(-importance)[:5] + 1) == {1, 2, 3, 4, 5}


def test_the_published_departures_move_root_down_and_node_up():
    methods = ["reference", "root", "node", "root_published", "node_published"]
    late = {method: run(1, 0.2, 0.85, method, 60, 20)["mean_cif"][:, -1].mean() for method in methods}
    # Measured with the authors' program at 20 trees, with standard errors of 0.001 to 0.003.
    for method, gap in zip(methods[1:], [0.001, -0.010, -0.042, 0.073], strict=True):
        assert late[method] - late["reference"] == pytest.approx(gap, abs=0.01)


def test_the_truth_has_no_error_and_the_model_without_covariates_has_the_variance():
    data = replicate(0, 0, TIMES, b=0.85, n=100_000, p=6)
    truth = data.truth
    np.testing.assert_allclose(score(data, truth + 0.001)["mse"], 1e-6)
    flat = score(data, np.broadcast_to(truth.mean(axis=0), truth.shape))
    np.testing.assert_allclose(flat["mse_no_covariates"], flat["mse"], atol=1e-4)


def test_the_illustration_follows_the_true_censoring_curve():
    tables = illustrate(Design.from_config(DEFAULTS | {"forest": {"n_estimators": 20}}))
    curves, pairs = tables["censoring_curves"].query("time < 18").set_index("method"), tables["imputed_times"]
    np.testing.assert_allclose(curves["median"]["root"], curves["true"]["root"], atol=0.1)
    spread = (curves.q975 - curves.q025).groupby("method").mean()
    assert 0 == spread["once"] < spread["root"] < spread["node"]
    assert pairs.query("method == 'once'").groupby(["q", "b"]).ngroups == 9
    pairs = pairs.query("q == 0.2 and b == 0.85")
    gap = ((pairs.imputed_time - pairs.true_time) * pairs.draws).groupby(pairs.method).sum()
    gap /= pairs.groupby("method").draws.sum()
    assert gap["naive"] < -5 and abs(gap["once"]) < 1 and abs(gap["root"]) < 1


def test_the_drawn_trees_are_the_predictors_of_setup_1():
    def follow(node, x):
        if isinstance(node, str):
            return np.prod([x[int(name[-1]) - 1] for name in node.split(" × ")]) * (-1 if "−" in node else 1)
        return follow(node[2 if x[int(node[0][1]) - 1] < node[1] else 3], x)

    X, setup = np.random.default_rng(0).standard_normal((300, 6)), load_setup(1)
    for tree, eta in ((TREES[1], setup.eta1), (TREES[2], setup.eta2)):
        np.testing.assert_allclose([follow(tree, x) for x in X], eta(X))


@pytest.mark.parametrize("setup", ["1", "2"])
def test_the_authors_files_read_as_their_tidy_copies(reference, setup):
    rows = read_published(reference / f"study/authors/setup{setup}_results_data.rda", setup)
    rows = rows.assign(setup=int(setup), method=rows.method.str.removesuffix("_published"))
    curves = rows.merge(pd.read_csv(reference / "study/published_mean_cif.csv").astype({"time": float}))
    np.testing.assert_allclose(curves.published, curves.mean_cif, atol=1e-6)
    scores = rows.merge(pd.read_csv(reference / "study/published_scores.csv"))
    for measure, name in (("c_index", "c_index"), ("ibs_published", "ibs")):
        part = scores[scores.measure == measure]
        np.testing.assert_allclose(part.published, part[f"{name}_mean"], atol=1e-6)
        np.testing.assert_allclose(part.published_error, part[f"{name}_sd"] / np.sqrt(1000), rtol=0.02)
        assert (len(curves), len(part)) == (900, 45)


def test_a_file_that_is_not_the_authors_is_named(tmp_path):
    (tmp_path / "setup1_results_data.rda").write_text("<html>")
    with pytest.raises(InputError, match=r"setup1_results_data\.rda is not the authors' result file"):
        read_published(tmp_path / "setup1_results_data.rda", "1")


def test_the_comparison_judges_each_tolerance():
    cells = pd.DataFrame({"setup": "1", "q": 0.2, "b": 1.0, "method": ["once", "root_published"]})
    ours = cells.assign(replicates=1000, sd=np.sqrt(1000) * 0.003)
    tables = {
        "curves": ours.assign(time=5, mean_cif=0.31),
        "measures": ours.assign(measure="c_index", undefined=0, mean=0.619),
    }
    curves = cells.assign(measure="mean_cif", time=5, published=0.3)
    rows = compare(
        tables, pd.concat([curves, cells.assign(measure="c_index", published=0.6, published_error=0.004)])
    )
    np.testing.assert_allclose(rows.mc_error, [0.003 * np.sqrt(2)] * 2 + [0.005] * 2)
    met = verdicts(rows).set_index(["measure", "method"]).met
    assert (list(met["mean_cif"]), list(met["c_index"])) == (["no", "yes"], ["yes", ""])
