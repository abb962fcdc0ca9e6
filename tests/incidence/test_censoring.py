"""Cumulative incidence when censoring depends on the patient."""

import numpy as np
import pandas as pd
import pytest

from subforest import InputError, NoteWarning
from subforest.reports.incidence import write_incidence
from subforest.tasks.cumulative_incidence import incidence
from subforest.tasks.incidence import describe_cohort
from subforest.tasks.specs import IncidenceSpec


def cohort(size, dropout=1.2, seed=0):
    """Synthetic. In group 1 the sick drop out. Returns y, the groups, the covariate and the complete y."""
    rng, group = np.random.default_rng(seed), np.arange(size) % 2
    sick = rng.normal(size=size)
    times = rng.exponential(
        1 / np.array([0.2 * np.exp(dropout * sick * group), 0.15 * np.exp(sick), 0.1 + 0 * sick])
    )
    y = pd.DataFrame({"time": times.min(axis=0), "status": times.argmin(axis=0)})
    whole = pd.DataFrame({"time": times[1:].min(axis=0), "status": 1 + times[1:].argmin(axis=0)})
    return y, group, pd.DataFrame({"sick": sick}), whole


def test_curves_and_test_recover_what_complete_follow_up_shows():
    y, group, X, whole = cohort(6000)
    with pytest.warns(NoteWarning, match="depends on 'sick'.*doubly robust"):
        robust = incidence(y, group, covariates=X)
    naive = incidence(y, group, covariates=X, censoring="independent")
    truth, ours, theirs = (each.at([1, 3, 5]) for each in (incidence(whole, group), robust, naive))
    assert (
        (ours.estimate - truth.estimate).abs().max() < 0.02 < 0.06 < (truth.estimate - theirs.estimate).max()
    )
    assert np.all(ours.se > 0.95 * truth.se) and np.all(ours.se < 2 * truth.se)
    assert naive.tests.p[0] < 0.001 and robust.tests.p.min() > 0.05
    assert robust.curves.groupby(["cause", "group"]).estimate.is_monotonic_increasing.all()
    assert incidence(y, X.sick > 0, covariates=X).tests.p[0] < 1e-9


def test_without_censoring_they_are_the_plain_proportions():
    _, group, X, whole = cohort(400)
    forced, plain = incidence(whole, group, covariates=X, censoring="covariates"), incidence(whole, group)
    np.testing.assert_allclose(forced.at([1, 4]).estimate, plain.at([1, 4]).estimate, atol=1e-9)
    np.testing.assert_allclose(forced.at([1, 4]).se, plain.at([1, 4]).se, rtol=0.05)


def test_independent_censoring_leaves_the_classical_curves():
    y, group, X, _ = cohort(600, dropout=0)
    pd.testing.assert_frame_equal(incidence(y, group, covariates=X).curves, incidence(y, group).curves)


def test_clusters_of_copies_narrow_nothing():
    y, group, X, _ = cohort(60)
    # Two sets of copies share each cluster, so that the rows are not taken for one patient's.
    y, rows = y.assign(cluster=y.index // 4), np.tile(y.index, 2)
    once, twice = (
        incidence(y.iloc[r], group[r], covariates=X.iloc[r], censoring="covariates") for r in (y.index, rows)
    )
    np.testing.assert_allclose(twice.at(2).se, once.at(2).se, rtol=0.15)


def test_what_cannot_be_allowed_for_is_refused():
    y, group, X, _ = cohort(1000)
    with pytest.raises(InputError, match="delayed entry cannot allow"):
        incidence(y.assign(entry=y.time / 9 * (y.index % 3 == 0)), group, covariates=X)
    with pytest.raises(InputError, match="Name those"):
        incidence(y, censoring="covariates")


def test_the_report_says_which_curves_they_are(tmp_path):
    y, group, X, _ = cohort(800)
    y.assign(arm=group, sick=X.sick).to_csv(tmp_path / "c.csv", index=False)
    read = {"time": "time", "covariates": ["sick"]}
    spec = IncidenceSpec.of(cohort=tmp_path / "c.csv", out=tmp_path, by="arm", horizon=[3], read=read)
    assert "robust p" in write_incidence(describe_cohort(spec), tmp_path)[0]
    assert "Curves are doubly robust estimates" in (tmp_path / "report.html").read_text()
    assert set(pd.read_csv(tmp_path / "tests.csv").test) == {"Doubly robust test"}
