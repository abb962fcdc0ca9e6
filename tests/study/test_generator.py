import numpy as np
import pandas as pd
import pytest

from study.pipeline_runs import design_of
from subforest.core.errors import InputError
from subforest.papers.behning.generator import (
    Scenario,
    censoring_probabilities,
    interval_limits,
    replicate,
    simulate,
    true_cif,
)
from subforest.papers.behning.setups import Setup, check_setup, load_setup
from subforest.simulation.options import StudyEntry
from subforest.simulation.run.runner import Runner
from subforest.tasks.studies import build_study


def limits(setup, q):
    return interval_limits(load_setup(setup), q)


def cohort(setup, q, b, n=200_000):
    scenario = Scenario(setup=setup, q=q, b=b, n=n, p=7)
    return scenario, simulate(scenario, limits(setup, q), 0)


def test_limits_match_the_closed_form_without_covariates():
    flat = Setup("flat", lambda X: 0 * X[:, 0], lambda X: 0 * X[:, 0], covariates_used=1)
    # Both causes then have standard exponential times.
    np.testing.assert_allclose(
        -np.expm1(-interval_limits(flat, 0.3, k=10)), np.arange(1, 10) / 10, atol=0.002
    )


@pytest.mark.parametrize("setup", [1, 2])
def test_true_risks_predict_the_simulated_events_in_every_risk_group(setup):
    scenario, data = cohort(setup, 0.4, 1e-9)  # b near 0: everybody is followed to the end
    truth = true_cif(scenario, limits(setup, 0.4), data.X)
    happened = (data.status == 1)[:, None] & (data.time[:, None] <= np.arange(1, 21))
    assert (data.status > 0).all() and (np.diff(truth) >= 0).all()
    np.testing.assert_allclose(np.bincount(data.time)[1:] / scenario.n, 0.05, atol=0.002)
    for group in np.array_split(np.argsort(truth[:, 10]), 4):
        np.testing.assert_allclose(happened[group].mean(axis=0), truth[group].mean(axis=0), atol=0.008)


@pytest.mark.parametrize(("b", "censored"), [(0.85, 0.24), (1, 0.475), (1.25, 0.76)])
def test_censoring_has_the_papers_rates(b, censored):
    _, data = cohort(1, 0.4, b)
    assert np.mean(data.status == 0) == pytest.approx(censored, abs=0.006)
    assert (data.time <= data.censoring_time).all()
    assert (data.time == data.censoring_time)[data.status == 0].all()
    assert np.isfinite(censoring_probabilities(b, 10_000)).all()


def test_training_set_holds_two_thirds_of_each_status():
    _, data = cohort(1, 0.4, 1, n=1000)
    assert list(np.bincount(data.status[data.train])) == list(2 * np.bincount(data.status) // 3)


def test_a_replicate_depends_on_seed_scenario_and_number_alone():
    def draw(b=1, replicate=3, seed=0):
        return simulate(Scenario(setup=1, q=0.4, b=b, n=30), limits(1, 0.4), replicate, seed).X

    assert np.array_equal(draw(), draw(b=1.0))
    assert not any(np.isin(draw(), other).any() for other in (draw(b=2), draw(replicate=4), draw(seed=1)))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def eta1(X): return X[:, 0]", "must define the functions eta1"),
        ("def eta1(X: return", "could not be loaded"),
        ("eta1 = eta2 = lambda X: X", "one finite number per row"),
        ("eta1 = eta2 = lambda X: X[:, 60]", "failed on 50 covariates"),
    ],
)
def test_a_faulty_setup_file_is_explained(tmp_path, body, message):
    (tmp_path / "mine.py").write_text(body)
    with pytest.raises(InputError, match=message):
        load_setup(str(tmp_path / "mine.py")).rates(np.zeros((3, 50)))


@pytest.mark.parametrize(
    ("at_import", "noise"),
    [
        ("", "np.random.normal(size=len(X))"),
        ("", "np.random.default_rng(1).normal(size=len(X))"),
        ("rng = np.random.default_rng(1)", "rng.normal()"),
        ("drawn = np.random.default_rng().normal()", "drawn"),
        ("drawn = np.random.default_rng(1).normal(size=10**6)", "drawn[: len(X)]"),
    ],
)
def test_a_setup_with_random_numbers_of_its_own_is_refused(tmp_path, at_import, noise):
    def check(added):
        code = (
            f"import numpy as np\n{at_import}\neta1 = lambda X: X[:, 0]\neta2 = lambda X: X[:, 1] + {added}"
        )
        (tmp_path / "mine.py").write_text(code)
        check_setup(str(tmp_path / "mine.py"), 3)

    check("0")
    with pytest.raises(InputError, match=r"mine\.py draws random numbers of its own"):
        check(noise)


def test_a_study_of_ones_own_gets_the_same_cohorts_and_truth():
    factors = {"setup": 1, "q": 0.4, "b": 1, "n": 120, "p": 7, "k": 6}
    entry = StudyEntry.of(
        generator="behning", factors=factors, methods="truth", measures="mse", times=3, replicates=2
    )
    mine, papers = (Runner(study).draw(0, 1) for study in (build_study("mine", entry), design_of().study()))
    np.testing.assert_array_equal(mine.X_new, papers.X_new)
    np.testing.assert_array_equal(mine.truth[:, 0], papers.truth[:, 2])


def test_as_a_generator_it_gives_the_truth_at_any_time():
    steps = replicate(0, 1, np.arange(1.0, 7), n=50, k=6).truth
    between = replicate(0, 1, np.array([0.5, 2, 2.5, 9]), n=50, k=6).truth
    np.testing.assert_array_equal(between, np.column_stack([0 * steps[:, 0], steps[:, [1, 1, 5]]]))


def test_limits_and_true_risks_match_the_published_ones(reference):
    truths = pd.read_csv(reference / "study/true_mean_cif.csv").groupby(["setup", "q"])
    for (setup, q), rows in pd.read_csv(reference / "study/interval_limits.csv").groupby(["setup", "q"]):
        published = rows.upper.to_numpy()
        scenario, data = cohort(setup, q, 1)
        competing = scenario.predictors.rates(data.X)[1]

        def ended(at, scenario=scenario, data=data, competing=competing):
            cif = true_cif(scenario, at, data.X)
            return (cif[:, :-1] - (1 - cif[:, -1:]) * np.expm1(-np.outer(competing, at))).mean(axis=0)

        # Two quantiles of a million draws differ by an SE of at most 0.0007 in probability.
        np.testing.assert_allclose(ended(limits(setup, q)), ended(published), atol=0.0025)
        truth = true_cif(scenario, published, data.X).mean(axis=0)
        np.testing.assert_allclose(truth, truths.get_group((setup, q)).true_cif, atol=0.003)


def test_status_shares_match_the_published_ones(reference):
    published = pd.read_csv(reference / "study/published_status_shares.csv").sort_values("status")
    for (setup, q, b), rows in published.groupby(["setup", "q", "b"]):
        scenario, data = cohort(setup, q, b)
        np.testing.assert_allclose(np.bincount(data.status) / scenario.n, rows.share, atol=0.0045)
