"""The search for a regression's maximum, against the likelihood written out in full."""

import numpy as np
import pytest

from outcomes import outcome
from subforest import FineGray
from subforest.stats.regression.fitting import fit_hazards
from subforest.stats.regression.likelihood import Likelihood, Terms
from subforest.stats.regression.risk_sets import RiskSets


def cohort(n, p, seed):
    """Synthetic, with correlated covariates, a rare strong marker and tied times."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    X[:, 0] = np.arange(n) < 12
    times = rng.exponential([np.full(n, 3), np.exp(-3 * X[:, 0] - X[:, 1]), np.full(n, 2)])
    return X, np.ceil(30 * times.min(axis=0)), times.argmin(axis=0)


def naive_derivatives(Z, time, status, coef):
    """Breslow's ties, and Fine and Gray's weights."""
    steps = np.unique(time)
    kept = [1 - np.sum((time == t) & (status == 0)) / np.sum(time >= t) for t in steps]
    before = np.append(1, np.cumprod(kept))[np.searchsorted(steps, time)]
    score, information = np.zeros(len(coef)), np.zeros((len(coef), len(coef)))
    for i in np.flatnonzero(status == 1):
        weights = np.where(time >= time[i], 1, (status == 2) * before[i] / before) * np.exp(coef @ Z)
        score += Z[:, i] - np.average(Z, 1, weights)
        information += np.cov(Z, aweights=weights, ddof=0)
    return score, information


@pytest.mark.parametrize(("p", "penalty"), [(2, 0), (30, 0), (120, 1), (120, 0.01)])
def test_the_score_vanishes_and_the_covariance_is_exact(p, penalty):
    X, time, status = cohort(200, p, p)
    terms = Terms.of(X)
    fit, _ = fit_hazards(terms, RiskSets(outcome(time, status)), penalty)
    coef = fit.coef * terms.scale
    score, information = naive_derivatives(terms.Z, time, status, coef)
    assert np.allclose(score, penalty * coef, atol=1e-6)
    inverse = np.linalg.inv(information + penalty * np.eye(p))
    assert np.allclose(fit.covariance * np.outer(terms.scale, terms.scale), inverse, atol=1e-8)


def test_the_information_is_worked_out_only_at_the_ends(monkeypatch):
    calls, curvature = [], Likelihood.curvature
    monkeypatch.setattr(Likelihood, "curvature", lambda *given: calls.append(1) or curvature(*given))
    X, time, status = cohort(2000, 100, 0)
    fit_hazards(Terms.of(X), RiskSets(outcome(time, status)))
    assert len(calls) <= 3


@pytest.mark.parametrize(
    ("patience", "verbose", "shown"), [(0, True, True), (0, False, False), (60, True, False)]
)
def test_only_a_long_fit_shows_its_progress(patience, verbose, shown, monkeypatch, capsys):
    monkeypatch.setattr("subforest.core.progress.PATIENCE", patience)
    X, *outcome = cohort(200, 3, 0)
    FineGray(verbose=verbose).fit(X, np.transpose(outcome))
    assert ("Fitting: 100%" in capsys.readouterr().err) == shown
