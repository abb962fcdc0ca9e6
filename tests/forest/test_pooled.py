"""The default forest: its sums against the naive twin, and synthetic cohorts on which forests go wrong."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import forest_twin as twin
from outcomes import outcome
from subforest import SubdistributionForest, load
from subforest.core.notes import collecting
from subforest.models.forest.growth import grow
from subforest.models.forest.risks import risks_under
from subforest.models.forest.settings import Settings
from subforest.models.trees import building


def simulate(rates, censoring, seed=0):
    """An outcome under constant hazards (subjects, causes)."""
    latent = np.column_stack([censoring, np.random.default_rng(seed + 100).exponential(1 / rates)])
    return twin.outcome(latent.min(axis=1), latent.argmin(axis=1))


def true_risks(rates, time):
    total = rates.sum(axis=1, keepdims=True)
    return rates / total * -np.expm1(-total * time)


def normal(n, p, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).standard_normal((n, p))).add_prefix("x")


def forest(n_estimators=200):
    return SubdistributionForest(n_estimators, random_state=0)


@pytest.mark.parametrize("seed", range(4))
def test_leaves_pool_observed_events_and_those_that_the_cohorts_hazard_expects(seed, monkeypatch):
    monkeypatch.setattr(building, "VISIBILITY", np.inf)
    x, y = twin.cohort(seed, 200, discrete=seed % 2)
    x, time, status = x.to_numpy(), y.time.to_numpy(), y.status.to_numpy()
    fit = grow(x, outcome(time, status), Settings(8, bootstrap=seed > 1), seed)
    line, grown = fit.forest.periods, fit.forest.tree_sets[0]
    own = np.stack(twin.events_by_group(time, status, line.grid, line.group), axis=1)
    cells = grown.mean(x, slice(0, len(x)))[:, : line.table.size]
    pooled = np.stack(line.events(cells.T.reshape(*line.table.shape, -1) + line.table[..., None]))
    leaves = [twin.leaf_of(grown, tree, x) for tree in range(4)]
    for row in range(0, 200, 29):
        departures = [
            np.average(own, 0, fit.sample(tree) * (leaf == leaf[row])) - np.average(own, 0, fit.sample(tree))
            for tree, leaf in enumerate(leaves)
        ]
        expected = own.mean(axis=0) + np.mean(departures, axis=0)
        np.testing.assert_allclose(pooled[0, ..., row], expected[0], atol=1e-6)
        np.testing.assert_allclose(pooled[1, ..., row], expected[1].clip(0), atol=1e-6)


def test_risks_are_the_product_limit_of_the_cohorts_hazards_times_the_ratios():
    x, y = twin.cohort(0, discrete=True)
    line = grow(x.to_numpy(), outcome(y.time, y.status), Settings(1), 0).forest.periods
    ratios = np.random.default_rng(0).lognormal(0, 1.5, (*line.rate.shape, 21))  # over one vector
    for subject, risks in enumerate(risks_under(line, ratios, line.grid)):
        hazards = line.hazard * ratios[line.group, :, subject]
        hazards /= np.maximum(hazards.sum(axis=1, keepdims=True), 1)
        before = np.cumprod(np.r_[1, 1 - hazards.sum(axis=1)[:-1]])
        np.testing.assert_allclose(risks, np.cumsum(before[:, None] * hazards, axis=0), atol=1e-12)


def test_a_rare_marker_gets_its_own_risk_and_importance():
    X = normal(5000, 5).assign(marker=np.arange(5000) < 50)
    rates = np.column_stack([0.02 * np.exp(0.3 * X.x0) * 10.0**X.marker, np.full(5000, 0.03)])
    y = simulate(rates, np.random.default_rng(1).uniform(5, 12, 5000))
    model = forest().fit(X, y)
    seen = twin.aalen_johansen(y.time, y.status, 1.0 * X.marker, [5])[0]
    assert seen > 0.5 and model.predict_cif(X[:50], 5).mean() == pytest.approx(seen, abs=0.06)
    assert model.permutation_importance(0).importance["marker"] > 0.01


def test_every_cause_follows_its_own_predictors():
    X, new = normal(4000, 6), normal(1000, 6, 1)
    rates = [0.05 * np.exp(table.to_numpy()[:, :3]) for table in (X, new)]
    model = forest(300).fit(X, simulate(rates[0], np.random.default_rng(2).uniform(2, 12, 4000)))
    truth = true_risks(rates[1], 5)
    explained = 1 - np.square(model.predict_causes(new, 5)[:, 0] - truth).mean(axis=0) / truth.var(axis=0)
    assert explained.min() > 0.85


def test_risks_shrink_to_the_cohorts_where_there_is_no_signal():
    X = normal(600, 10)
    model = forest().fit(X, simulate(np.full((600, 2), 0.1), np.full(600, 8.0)))
    assert 0 < model.predict_cif(normal(500, 10, 1), 5).std() < 0.03


def test_a_group_followed_only_briefly_carries_on_and_is_marked(tmp_path):
    rng, X = np.random.default_rng(1), normal(5000, 2).assign(recent=np.arange(5000) < 600)
    rates = np.column_stack([0.09 * np.exp(0.5 * X.x0 + 0.7 * X.recent), np.full(5000, 0.05)])
    forest().fit(X, simulate(rates, rng.random(5000) * np.where(X.recent, 2, 10))).save(tmp_path / "model")
    with collecting(pass_on=False) as notes:
        risks, flags = load(tmp_path / "model").predict_flagged(X, 5)
        assert not load(tmp_path / "model").predict_flagged(X, 1)[1]
    assert risks[:600, 0, 0].mean() == pytest.approx(true_risks(rates, 5)[:600, 0].mean(), abs=0.06)
    assert sorted(flags) == list(range(600)) and [note.code for note in notes] == ["little-follow-up"]


@pytest.mark.parametrize("n_values", [2, 3])
def test_out_of_bag_risks_do_not_break_ties_the_wrong_way(n_values):
    X = pd.DataFrame({"stage": np.arange(600) % n_values})
    y = simulate(np.column_stack([0.1 * 2.0**X.stage, np.full(600, 0.05)]), np.full(600, 8.0))
    event, risks = (y.time <= 4) & (y.status == 1), forest().fit(X, y).oob_cif(4)[:, 0]
    assert roc_auc_score(event, risks) == pytest.approx(roc_auc_score(event, X.stage), abs=1e-9)


@pytest.mark.parametrize(("n", "share", "rate"), [(10_000, 0.04, 15), (40_000, 0.005, 25)])
def test_a_small_acute_subgroup_is_right_in_its_first_weeks(n, share, rate):
    X = normal(n, 2).assign(acute=np.arange(n) < share * n)
    rates = np.column_stack([np.where(X.acute, rate, 0.12 * np.exp(0.5 * X.x0)), np.full(n, 0.07)])
    y, at = simulate(rates, np.random.default_rng(1).uniform(0, 20, n)), np.linspace(0, 0.5, 100)
    assert y.time[y.status > 0].nunique() > 2048
    seen = twin.aalen_johansen(y.time[X.acute], y.status[X.acute], np.ones(X.acute.sum()), at)
    assert np.abs(forest(40).fit(X, y).predict_cif(X[X.acute], at).mean(axis=0) - seen).max() < 0.06
