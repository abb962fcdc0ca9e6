"""Importance and partial dependence, of risks that are known in closed form. All data are synthetic."""

import numpy as np
import pytest

from subforest.core.outcome import Outcome
from subforest.explain import importance
from subforest.explain.dependence import typical_values


def measured(seed, n, shuffle_seed=0):
    """The true model, in which a third have a risk of 0.6 and the others of 0.15; most are censored."""
    rng = np.random.default_rng(seed)
    x = 1.0 * (rng.random((n, 1)) < 1 / 3)

    def predict(x):
        return np.where(x, 0.6, 0.15)[..., None]

    time, end = rng.exponential(-1 / np.log1p(-predict(x).ravel())), rng.exponential(1, n)
    outcome = Outcome.coded(np.minimum(time, end), time < end)
    found = importance.Importance(outcome, np.ones(1), [[0]], ["x"], shuffle_seed)
    found.add(importance.HeldOut(np.arange(n), x, predict))
    return found.table().loc["x"]


# A shuffle adds twice the risks' variance to the Brier score, which is 0.3 x 0.7 without covariates.
TRUTH = 2 * (2 / 9) * 0.45**2 / 0.21


@pytest.mark.parametrize("predictions", [10**6, 0])
def test_importance_allows_for_censoring_and_for_a_sample_of_the_subjects(predictions, monkeypatch):
    monkeypatch.setattr(importance, "PREDICTIONS", predictions)
    assert measured(0, 50_000).importance == pytest.approx(TRUTH, abs=0.025)


def test_its_errors_are_those_between_cohorts_and_between_shuffles():
    cohorts = [measured(seed, 1000, seed) for seed in range(100)]
    error = np.mean([(own.upper - own.lower) / 3.92 for own in cohorts])
    assert error == pytest.approx(np.std([own.importance for own in cohorts]), rel=0.25)
    shuffles = [measured(0, 1000, seed) for seed in range(100)]
    assert shuffles[0].mc_se == pytest.approx(np.std([own.importance for own in shuffles]), rel=0.25)


def test_partial_dependence_is_shown_at_nobodys_own_value():
    column = np.random.default_rng(0).lognormal(size=300)
    values = typical_values(column, None)[1]
    assert len(values) > 10 and not np.isin(values, column).any()
    assert typical_values(np.repeat([0.0, 1, 2], [50, 4, 5]), list("abc"))[0] == ["a", "c"]
