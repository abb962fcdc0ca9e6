"""What the ensemble adds where the regression's forms are wrong, on synthetic cohorts with a known truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy

from ensembles import assert_walks_as_it_predicts
from subforest import InputError, RiskEnsemble, load
from subforest.models.additive import ridge, selection
from subforest.models.ensemble import fitting, misfit, time_patterns
from subforest.models.trees.boosting import Banded, Boosting
from subforest.models.trees.kernels.boosting import Settings


class Cohort:
    """The hazard is 0.1 exp(early) until the `change`, and 0.1 exp(late) after it. Follow-up ends at 6."""

    def __init__(self, n, early, late=None, change=2.0, p=4, covariates=None):
        rng = np.random.default_rng(0)
        x = (covariates or (lambda rng, size: rng.normal(size=size)))(rng, (n + 1000, p))
        first, second = (0.1 * np.exp(own(x.T)) for own in (early, late or early))
        wait = rng.exponential(size=len(x))
        time = np.where(wait < first * change, wait / first, change + (wait - first * change) / second)[:n]
        self.x, self.new, self.rates, self.change = x[:n], x[n:], (first[n:], second[n:]), change
        self.y = pd.DataFrame({"time": np.minimum(time, 6), "status": 1 * (time < 6)})

    def fit(self, **settings):
        return RiskEnsemble(random_state=0, **settings).fit(self.x, self.y).extrapolate(self.names)

    @property
    def names(self):
        return [f"x{j}" for j in range(self.x.shape[1])]

    def truth(self, time):
        return -np.expm1(-self.rates[0] * min(time, self.change) - self.rates[1] * max(time - self.change, 0))

    def error(self, model, time=4):
        return np.mean((model.predict_cif(self.new, time)[:, 0] - self.truth(time)) ** 2)

    def coverage(self, model, time=4):
        lower, upper = model.predict_interval(self.new[:300], time)[:, 0].T
        return np.mean((lower < self.truth(time)[:300]) & (self.truth(time)[:300] < upper))


def correlated(rng, size):
    return 0.7 * rng.normal(size=(size[0], 20)).repeat(size[1] // 20, axis=1) + 0.7 * rng.normal(size=size)


COHORTS = {
    "wave": Cohort(8000, lambda x: np.sin(2 * x[0] + 2 * x[1])),
    "switch": Cohort(12_000, lambda x: 1.5 * (x[0] * x[1] > 0), lambda x: 1.5 * (x[2] * x[3] > 0), 2.0),
    "operation": Cohort(9000, lambda x: 2.6 * (x[1] > 0.8), lambda x: -0.7 * (x[1] > 0.8), 0.085),
    "genes": Cohort(300, lambda x: 0.012 * x.sum(axis=0) + 0.8 * x[0], p=400, covariates=correlated),
}


@pytest.fixture(scope="module")
def models():
    return {name: cohort.fit() for name, cohort in COHORTS.items()}


def components(model):
    return (
        set(model.details()["further_components"][0].component)
        if "further_components" in model.details()
        else set()
    )


def test_boosted_trees_follow_a_wave_and_the_intervals_cover_it(models, monkeypatch):
    wave, model = COHORTS["wave"], models["wave"]
    monkeypatch.setattr(fitting, "_BOOSTING_FROM", np.inf)
    without = wave.fit()
    assert components(model) == {"boosted trees"} and wave.error(model) < wave.error(without) / 4
    without._hazards = replace(model._hazards, further=model._hazards.further._replace(misfit=np.zeros(1)))
    assert wave.coverage(model) > 0.9 and wave.coverage(without) < 0.7
    assert model.predict_cif(wave.new, 4).mean() == pytest.approx(wave.truth(4).mean(), abs=0.015)


def test_trees_and_a_pattern_follow_one_interaction_that_gives_way_to_another(models, monkeypatch):
    switch = COHORTS["switch"]
    assert components(models["switch"]) == {"boosted trees", "pattern over time"}
    monkeypatch.setattr(misfit.Misfit, "in_varying_part", False)
    assert switch.error(models["switch"], 2) < switch.error(switch.fit(), 2) / 2


def test_the_operated_get_their_risk_in_the_first_month(models):
    cohort, operated = COHORTS["operation"], COHORTS["operation"].new[:, 1] > 0.8
    risks = (
        own.predict_cif(cohort.new[operated], 0.08)
        for own in (models["operation"], cohort.fit(n_estimators=0))
    )
    found, alone = (own.mean() / cohort.truth(0.08)[operated].mean() for own in risks)
    assert components(models["operation"]) == {"pattern over time"}
    assert found == pytest.approx(1, abs=0.2) and alone < 0.6
    assert np.abs(models["operation"]._hazards.additive.timeline.ends - 0.085).min() < 0.004
    clear = np.array([[0, -1, 0, 0], [0, 0, 0, 0], [0, 1.5, 0, 0]])  # away from the threshold
    lower, upper = models["operation"].predict_interval(clear, 0.08)[:, 0].T
    truth = -np.expm1(-0.008 * np.exp([0, 0, 2.6]))
    assert np.all((lower < truth) & (truth < upper)) and upper[2] - lower[2] > 0.05


def test_a_short_burst_in_many_covariates_is_found_in_the_models_own_score():
    cohort = Cohort(8000, lambda x: 0.7 * x.sum(axis=0), lambda x: 0.1 * x.sum(axis=0), 0.2, p=10)
    model = cohort.fit()
    assert "the model's own score" in list(model.details()["further_components"][0].covariates)
    assert cohort.error(model, 0.2) < cohort.error(cohort.fit(n_estimators=0), 0.2) / 3


def test_the_ridge_pools_many_small_effects_and_leaves_a_clear_one_to_the_regression(models, monkeypatch):
    genes, model = COHORTS["genes"], models["genes"]
    monkeypatch.setattr(ridge, "WIDE", np.inf)
    assert genes.error(model) < 0.75 * genes.error(genes.fit()) and genes.coverage(model) > 0.9
    assert components(model) == {"ridge regression"} and len(model._used_columns()) == 400
    assert model._hazards.ridge.coef[0, 0] == 0 and model.details()["effects"][0].covariates[0] == "x0"


def test_a_ridge_with_few_patients_to_a_column_is_not_to_be_shared(models, tmp_path):
    for name in ("genes", "wave"):
        models[name].save(tmp_path / "model.npz")
        assert bool(load(tmp_path / "model.npz").patient_level_) == (name == "genes")
    assert len(np.unique(models["genes"]._hazards.ridge.centre)) < 10


def test_a_second_cause_with_categories_and_gaps_gets_its_own_components():
    """Its hazard has a wave, and a burst in one ward and where that is unknown."""
    rng, n = np.random.default_rng(0), 7000
    X = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"]).assign(ward=rng.choice([*"uvwx", None], n))
    wave, burst = 0.15 * np.exp(np.sin(2 * X.a + 2 * X.b)), ~X.ward.isin([*"uvw"])
    waits = rng.exponential(1 / np.column_stack([np.full(n, 0.1), 0.05 * np.exp(0.5 * X.a), wave]))
    waits[:, 2] = np.where(burst & (rng.random(n) < 0.1), rng.uniform(0, 0.05, n), waits[:, 2])
    model = RiskEnsemble(random_state=0).fit(X, np.column_stack([waits.min(axis=1), waits.argmin(axis=1)]))
    found = model.details()["further_components"][0]
    assert set(found.cause) == {"2"} and {"any", "ward"} <= set(found.covariates)
    assert model._hazards.blend.weights[0].any() and not model._hazards.blend.weights[1].any()
    early = pd.Series(model.predict_causes(X, 0.05)[:, 0, 1]).groupby(X.ward.fillna("unknown")).mean()
    np.testing.assert_allclose(early, [0.009, 0.108, 0.009, 0.009, 0.108], atol=0.025)
    assert_walks_as_it_predicts(model, X, rng, 600)


def test_a_pattern_sets_no_few_patients_apart():
    """Twelve patients of one level die at once. Over all intervals they make far more than 20 cells."""
    counts = np.zeros((3, 5, 3, 30), np.float32)
    counts[:, :, 1], counts[1:, :, 2] = (
        np.array([1, 1, 100])[:, None, None],
        np.array([0.02, 2.4])[:, None, None],
    )
    counts[0, :, 2, 0] = 2.4
    x = Banded.of(np.zeros((50, 1)), np.array([2]), np.ones(50))
    boosting = Boosting(x, np.zeros(0), Settings(20.0), np.random.SeedSequence(0))
    tables = time_patterns._fill_tables(boosting, 2, counts)
    assert tables is None or np.array_equal(tables[:, 1], tables[:, 2])
    counts[2, :, 2] = 8
    assert np.all(np.diff(time_patterns._fill_tables(boosting, 2, counts)[:, 1:, 0]) > 1)


@pytest.mark.parametrize("limit", ["_MOST_STEPPED", "_PRODUCT_WORK"])
def test_a_full_regression_admits_no_more_steps_and_products(limit, monkeypatch):
    cohort = Cohort(4000, lambda x: 2 * (x[:3] > 0).all(axis=0) + 2 * (x[3:] < 0).all(axis=0), p=6)
    unlimited = len(cohort.fit(n_estimators=0)._hazards.additive.effects[0].coef)
    monkeypatch.setattr(selection, limit, 1)
    assert len(cohort.fit(n_estimators=0)._hazards.additive.effects[0].coef) < 0.8 * unlimited


def test_a_covariate_that_matters_only_beside_another_passes_the_screen():
    def covariates(rng, size):
        x = rng.normal(size=size)
        x[:, 0] += x[:, 1]
        return x

    model = Cohort(1000, lambda x: x[0] - x[1], p=1500, covariates=covariates).fit(n_estimators=0)
    assert set(model.details()["effects"][0].covariates) == {"x0", "x1"}


def test_a_linear_cohort_gets_nothing_more():
    model = Cohort(10_000, lambda x: 0.6 * x[0] - 0.4 * x[1], p=12).fit()
    assert not components(model) and not model._hazards.further.misfit.any() and not model._hazards.blend


def test_a_bend_along_the_score_widens_the_intervals(monkeypatch):
    cohort = Cohort(2500, lambda x: 1.3 * np.tanh(x.sum(axis=0)), p=6)
    widened = cohort.fit()._hazards.further.misfit[0]
    monkeypatch.setattr(misfit, "_CLEAR_LINK", np.inf)
    assert widened > 0.05 and cohort.fit()._hazards.further.misfit[0] < widened / 2


def test_a_large_category_that_only_interacts_is_noticed():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.normal(size=6000), "site": pd.Categorical(np.arange(6000) % 54)})
    time = rng.exponential(10 * np.exp(0.8 * X.dose * (-1) ** np.arange(6000)))
    model = RiskEnsemble(random_state=0).fit(X, np.column_stack([np.minimum(time, 6), time < 6]))
    assert "boosted trees" in components(model)


@pytest.mark.parametrize("name", ["operation", "genes"])
def test_a_gap_that_training_lacked_widens_the_interval_over_what_it_hides(name, models):
    new, time = COHORTS[name].new[:200].copy(), 0.08 if name == "operation" else 4
    known = np.diff(models[name].predict_interval(new, time)).mean()
    new[1:, 1 if name == "operation" else slice(300)] = np.nan
    limits = models[name].predict_interval(new, time)[:, 0]
    assert np.diff(limits).mean() > 1.2 * known and limits[:, 1].mean() > COHORTS[name].truth(time).mean()


def test_a_pattern_takes_a_burst_over_from_the_forest():
    cohort = Cohort(5000, lambda x: 3.5 * (x[1] > 0), lambda x: -0.7 * (x[1] > 0), 0.085)
    model = cohort.fit()
    assert components(model) == {"pattern over time"} and not model._hazards.blend
    assert np.diff(model.predict_interval([[0, 1, 0, 0]], 0.08)) < 0.1


def test_the_variance_of_a_misfit_is_limited_by_its_size():
    trees = type("Trees", (), {"gain": 1.0, "variance": 0.3})
    assert misfit.Misfit(30.0, (0, 0), [], 500).variance(trees) == 0.3
    assert misfit.Misfit(30.0, (0, 0), [], 500_000).variance(trees) == pytest.approx(0.001)
    assert misfit.Misfit(2.0, (0, 0), [5.0, 10.0, 45.0], 500).variance(trees) == pytest.approx(0.0375)


def test_the_tests_of_fit_hold_their_levels():
    rng, links, tables = np.random.default_rng(0), [], []
    x = rng.normal(size=(2000, 3))
    expected, banded = 0.3 * np.exp(0.7 * x[:, 0]), Banded.of(x[:, :1], np.zeros(1, int), np.ones(2000))
    for residuals in rng.poisson(expected, (300, 2000)) - expected:
        links.append(misfit.link_test(x[:, 0], residuals, expected))
        tables.append(misfit.table_tests(banded, np.array([residuals] * 2), np.array([expected] * 2))[0])
    assert scipy.stats.kstest(links, scipy.stats.chi2(2).cdf).pvalue > 0.01
    assert abs(np.mean(tables)) < 0.2 and 0.8 < np.std(tables) < 1.15


@pytest.mark.parametrize("name", COHORTS)
def test_each_part_is_saved_whole_and_explained_rightly(name, models, tmp_path):
    model, new = models[name], COHORTS[name].new[:50]
    model.save(tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz").extrapolate(COHORTS[name].names)
    np.testing.assert_array_equal(
        loaded.predict_interval(new, [0.05, 4]), model.predict_interval(new, [0.05, 4])
    )
    assert loaded.predict_cif(new[:0], 4).shape == (0, 1) and components(loaded) == components(model)
    early, late = model.predict_cif(new, [0.05, 4]).T
    np.testing.assert_allclose(model.predict_cif(new, 4, given=0.05)[:, 0], (late - early) / (1 - early))
    assert_walks_as_it_predicts(model, new, np.random.default_rng(0), 600)


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("wave", "boosted.kept"),
        ("wave", "further.misfit"),
        ("operation", "patterns.0.table"),
        ("genes", "ridge.coef"),
    ],
)
@pytest.mark.parametrize("damage", [lambda array: array[..., :-1], lambda array: array * np.nan])
def test_a_damaged_file_is_refused(name, key, damage, models, tmp_path):
    assert_refused(models[name], key, damage, tmp_path / "model.npz")


@pytest.mark.parametrize(("name", "key"), [("wave", "boosted.columns"), ("genes", "blend.columns")])
def test_a_file_with_a_negative_column_is_refused(name, key, models, tmp_path):
    assert_refused(models[name], key, lambda columns: np.append(-1, columns[1:]), tmp_path / "model.npz")


def assert_refused(model, key, damage, path):
    model.save(path)
    arrays = dict(np.load(path))
    np.savez(path, **arrays | {key: damage(arrays[key])})
    with pytest.raises(InputError, match="damaged"):
        load(path)


def test_threads_change_nothing(models):
    wave = COHORTS["wave"]
    np.testing.assert_array_equal(
        wave.fit(n_jobs=2).predict_cif(wave.new, 4), models["wave"].predict_cif(wave.new, 4)
    )


@pytest.mark.parametrize(("name", "time"), [("wave", 4), ("operation", 0.08)])
@pytest.mark.parametrize("design", ["copies", "case-cohort", "cut rows"])
def test_designs_leave_the_parts_as_accurate(name, time, design, models):
    cohort, rng = COHORTS[name], np.random.default_rng(0)
    y, everyone = cohort.y, np.arange(len(cohort.y))
    if design == "copies":
        rows = everyone.repeat(3)
        y = y.iloc[rows].assign(cluster=rows)
    elif design == "case-cohort":
        rows = everyone[(y.status == 1) | (rng.random(len(y)) < 0.5)]
        y = y.assign(weight=2 - y.status).iloc[rows]
    else:
        rows, cut = np.tile(everyone, 2), np.minimum(y.time * 0.9, rng.uniform(0, 3, len(y)))
        y = pd.concat([y.assign(entry=0.0, time=cut, status=0), y.assign(entry=cut)]).assign(id=rows)
    model = (
        RiskEnsemble(random_state=0).fit(cohort.x[rows], y.reset_index(drop=True)).extrapolate(cohort.names)
    )
    assert components(model) == components(models[name])
    assert cohort.error(model, time) < 1.6 * cohort.error(models[name], time)
    means = [own.predict_cif(cohort.new, time).mean() for own in (model, models[name])]
    assert means[0] == pytest.approx(means[1], rel=0.04)
