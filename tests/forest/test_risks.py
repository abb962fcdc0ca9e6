import numpy as np
import pandas as pd
import pytest

import forest_twin as twin
from outcomes import outcome
from subforest import SubdistributionForest
from subforest.core.outcome_frames import as_outcome
from subforest.models.forest.growth import grow
from subforest.models.forest.settings import Settings
from subforest.stats.curves import read_steps
from subforest.stats.risk_table import RiskTable

AT = [0, 1, 2.5, 6, 10]


def unsplit(time, status):
    x = np.zeros((len(time), 1))
    return SubdistributionForest(1, max_samples=1.0, max_depth=0).fit(x, twin.outcome(time, status))


def mixed(seed):
    x, y = twin.cohort(seed, 150, discrete=seed % 2)
    x, rng = x.to_numpy().copy(), np.random.default_rng(seed)
    x[:, 2] = rng.integers(0, 5, len(x))
    x[rng.random(x.shape) < 0.1] = np.nan
    return x, y.time.to_numpy(), y.status.to_numpy()


def neighbours(fit, x, row):
    return np.array(
        [
            fit.sample(t)
            * (twin.leaf_of(fit.forest.grown, t, x) == twin.leaf_of(fit.forest.grown, t, x)[row])
            for t in range(8)
        ]
    )


def test_competing_causes_stay_apart():
    x, time, status = mixed(0)
    causes = np.where(status == 2, 2 + np.arange(len(x)) % 3, status)
    whole = grow(x, outcome(time, causes, n_causes=4), Settings(3, max_depth=0), 0).forest.risks(x, AT)
    for cause in range(1, 5):
        expected = twin.aalen_johansen(time, causes, np.ones(len(x)), AT, cause)
        np.testing.assert_allclose(whole[0, :, cause - 1], expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(2))
def test_the_papers_risks_come_from_the_mean_nelson_aalen_curve(seed):
    x, time, status = mixed(seed)
    fit = grow(x, outcome(time, status), Settings.paper("naive", n_estimators=8), seed)
    for row in range(0, 150, 29):
        hazard = np.mean(
            [twin.nelson_aalen(time, status == 1, w, AT) for w in neighbours(fit, x, row)], axis=0
        )
        np.testing.assert_allclose(fit.forest.risks(x, AT)[row, :, 0], 1 - np.exp(-hazard), atol=1e-7)


@pytest.mark.parametrize(
    ("time", "status", "at", "expected"),
    [
        ([1, 2, 3, 4, 5], [1, 2, 0, 1, 0], [0.5, 1, 3.9, 4, 4.5], [0, 0.2, 0.2, 0.5, 0.5]),
        ([1, 3, 5, 7], [1, 2, 1, 0], [6], [0.5]),
        ([0, 1, 2, 3], [1, 0, 1, 0], [0], [0.25]),
        ([1, 1, 2], [1, 0, 1], [1], [1 / 3]),
        ([1, 2, 3, 4], [3, 1, 7, 0], [4], [0.25]),
        ([1, 2.4, 2.6, 4], [1, 1, 1, 1], [2.5], [0.5]),
    ],
)
def test_small_cohorts_by_hand(time, status, at, expected):
    np.testing.assert_allclose(unsplit(time, status).predict_cif([[0]], at)[0], expected, atol=1e-15)


@pytest.mark.parametrize(("n", "tolerance"), [(2500, 1e-12), (50_000, 1e-3)])
def test_an_unsplit_forest_is_aalen_johansen(n, tolerance):
    """Exactly, up to 2048 event times; beyond that, to the resolution of the grid."""
    _, y = twin.cohort(0, n)
    table = RiskTable.of(as_outcome(y))
    at = np.linspace(0, 10, 500)
    for cause in (1, 2):
        expected = read_steps(table.times, table.aalen_johansen()[:, cause - 1], at)
        np.testing.assert_allclose(
            unsplit(y.time, y.status).predict_cif([[0]], at, cause)[0], expected, atol=tolerance
        )


@pytest.mark.parametrize("seed", range(10))
def test_curves_are_probabilities_that_never_fall(seed):
    x, y = twin.cohort(seed, 20 + 40 * seed, discrete=seed % 2)
    y["status"] = y.status.clip(lower=seed % 3 == 0, upper=1 + (seed % 4 > 0))
    forest = SubdistributionForest(20, min_samples_leaf=1 + seed, random_state=seed).fit(x, y)
    at = np.linspace(0, y.time.max(), 40)
    risks = np.stack([forest.predict_cif(x, at, cause) for cause in (1, 2)])
    assert risks.min() >= 0 and risks.sum(axis=0).max() <= 1 + 1e-12 and np.diff(risks).min() >= 0
    assert np.array_equal(forest.predict_cif(x, at[[7, 3]]), risks[0][:, [7, 3]])


def test_late_risk_is_right_under_heavy_censoring_where_the_papers_is_not():
    rng = np.random.default_rng(0)
    x, latent = rng.standard_normal((6000, 5)), rng.exponential([1.0, 2.0, 8.0], (6000, 3))
    y, truth = twin.outcome(latent.min(axis=1), latent.argmin(axis=1)), 0.8 * (1 - np.exp(-0.625 * 2.5))
    ours, papers = (
        forest.fit(x, y).predict_cif(x[:500], 2.5).mean()
        for forest in (
            SubdistributionForest(50, random_state=0),
            SubdistributionForest.paper(n_estimators=20, split_times=50, random_state=0),
        )
    )
    assert abs(ours - truth) < 0.04 and papers < truth - 0.1


def test_missing_values_that_carry_information_are_used():
    x, y = twin.cohort(0, 2000)
    hidden = pd.DataFrame({"lab": x.x2.mask(x.x0 > 0.5), "other": x.x3})
    risk = SubdistributionForest(50, random_state=0).fit(hidden, y).predict_cif(hidden, 3)[:, 0]
    assert risk[x.x0 > 0.5].mean() > risk[x.x0 <= 0.5].mean() + 0.3


@pytest.mark.parametrize("sign", [-1, 1])
def test_a_value_never_missing_in_training_gets_the_risk_of_the_whole_cohort(sign):
    x, y = twin.cohort(0, 2000)
    x = sign * x[["x0"]]
    forest = SubdistributionForest(1000, random_state=0).fit(x, y)
    overall = twin.aalen_johansen(y.time, y.status, np.ones(2000), [3])[0]
    assert forest.predict_cif(pd.DataFrame({"x0": [np.nan]}), 3)[0, 0] == pytest.approx(overall, abs=0.03)


def test_unordered_levels_are_grouped_by_risk():
    x, y = twin.cohort(0, 3000)
    place = pd.qcut(x.x0, 40, labels=False)
    clinic = np.random.default_rng(0).permutation(40)[place]
    table = pd.DataFrame({"clinic": [f"c{c}" for c in clinic]})
    forest = SubdistributionForest(100, max_depth=2, random_state=0)
    shuffled, in_order = (forest.fit(X, y).oob_cif(3)[:, 0] for X in (table, place.to_frame()))
    assert np.corrcoef(shuffled, in_order)[0, 1] > 0.95


def test_a_noise_category_with_many_levels_does_no_harm():
    (x, y), (new, new_y) = twin.cohort(0, 1000), twin.cohort(1, 3000)
    plain = SubdistributionForest(200, random_state=0).fit(x, y).score(new, new_y)
    x, new = (table.assign(site=[f"s{i % 200}" for i in range(len(table))]) for table in (x, new))
    assert SubdistributionForest(200, random_state=0).fit(x, y).score(new, new_y) > plain - 0.005
