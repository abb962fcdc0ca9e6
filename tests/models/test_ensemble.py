import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

from ensembles import assert_walks_as_it_predicts
from subforest import InputError, NoteWarning, RiskEnsemble, SubdistributionForest, load, recalibrate
from subforest.core.outcome_frames import as_outcome
from subforest.models.ensemble import estimator
from subforest.stats.curves import read_steps
from subforest.stats.risk_table import RiskTable


def draw(rng, rates, end=8.0):
    """An outcome from constant hazards (subjects, causes), with follow-up that ends at `end`."""
    latent = np.column_stack([np.broadcast_to(end, len(rates)), rng.exponential(1 / rates)])
    return pd.DataFrame({"time": latent.min(axis=1), "status": latent.argmin(axis=1)})


def truth(rates, time):
    either = rates.sum(axis=1, keepdims=True)
    return rates / either * -np.expm1(-either * time)


def cohort(n, p, first=lambda x: x[0], second=lambda x: -x[1], seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.standard_normal((n, p))).add_prefix("x")
    rates = 0.08 * np.exp(np.column_stack([effect(X.to_numpy().T) for effect in (first, second)]))
    return X, draw(rng, rates, np.minimum(rng.exponential(20, n), 8)), rates


def fitted(X, y, **parameters):
    return RiskEnsemble(**{"random_state": 0} | parameters).fit(X, y)


def errors(model, X, rates, time=4.0):
    return np.sqrt(np.mean((model.predict_causes(X, time)[:, 0] - truth(rates, time)) ** 2, axis=0))


@pytest.mark.parametrize(
    ("effect", "found"),
    [
        (lambda x: x[0], ("x0", "line or levels")),
        (lambda x: np.cos(1.5 * x[0]), ("x0", "curve")),
        (lambda x: 1.5 * (x[0] > 0.5), ("x0", "step")),
        (lambda x: x[0] * x[2], ("x0 × x2", "interaction")),
        (lambda x: x[0] * x[2] * x[3], ("x0 × x2 × x3", "interaction")),
    ],
)
def test_it_finds_each_form_of_effect_and_the_competing_one(effect, found):
    X, y, rates = cohort(2500, 6, effect)
    model = fitted(X, y)
    assert errors(model, X, rates).max() < 0.045  # without covariates it is 0.13 to 0.22
    assert tuple(model.details()["effects"][0].loc[0, ["covariates", "form"]]) == found


def test_hazards_may_cross():
    rng = np.random.default_rng(0)
    treated = rng.random(3000) < 0.5
    time = 4 * rng.weibull(np.where(treated, 0.6, 1.6))
    model = fitted(treated[:, None] * 1.0, np.column_stack([np.minimum(time, 9), time < 9]))
    times = np.array([1.0, 4, 8])
    expected = -np.expm1(-((times / 4) ** np.array([[1.6], [0.6]])))
    np.testing.assert_allclose(model.predict_cif([[0], [1]], times), expected, atol=0.035)


def test_noise_leaves_risks_near_the_mean():
    X, y, _ = cohort(600, 30, lambda x: 0 * x[0], lambda x: 0 * x[0])
    assert fitted(X, y).predict_cif(cohort(500, 30, seed=1)[0], 4).std() < 0.025


def test_without_covariates_tied_times_give_aalen_johansen():
    y = cohort(1500, 2)[1]
    y["time"] = np.ceil(y.time / 2) * 2
    times, table = [0, 1.9, 2, 3, 4, 8], RiskTable.of(as_outcome(y))
    risks = fitted(np.ones((1500, 1)), y, n_estimators=0).predict_causes([[1]], times)[0]
    np.testing.assert_allclose(risks, read_steps(table.times, table.aalen_johansen(), times), atol=1e-4)


@pytest.mark.parametrize("dependence", [0, 1])
def test_the_mean_risk_is_right_though_the_form_is_not(dependence):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((20_000, 2))
    rates = 0.1 * np.exp(np.column_stack([1.5 * x[:, 0] + 2 * rng.standard_normal(20_000), x[:, 1]]))
    y = draw(rng, rates, np.minimum(rng.exponential(8 * np.exp(-dependence * x[:, 0])), 8))
    expected = [truth(rates, time).mean(axis=0) for time in (1, 4)]
    np.testing.assert_allclose(fitted(x, y).predict_causes(x, [1, 4]).mean(axis=0), expected, atol=0.01)


def test_heavy_ties_do_not_weaken_effects():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 2))
    rates = 0.15 * np.exp(X * [1.5, -1])
    y = draw(rng, rates)
    assert errors(fitted(X, y.assign(time=np.ceil(y.time / 4) * 4)), X, rates).max() < 0.03


def test_a_rare_marker_is_seen():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((5000, 5))).add_prefix("x").assign(marker=np.arange(5000) < 50)
    rates = np.column_stack([np.where(X.marker, 0.2, 0.02), np.full(5000, 0.03)])
    risks = fitted(X, draw(rng, rates)).predict_cif(X[:50], 5)
    assert risks.mean() == pytest.approx(truth(rates, 5)[0, 0], abs=0.1)


def test_a_flag_of_recent_years_is_carried_on_and_marked():
    rng = np.random.default_rng(0)
    follow_up = rng.uniform(0, 8, 4000)
    X = pd.DataFrame({"flag": (follow_up < 2) & (rng.random(4000) < 0.6), "x": rng.standard_normal(4000)})
    rates = np.column_stack([np.where(X.flag, 0.16, 0.06), np.full(4000, 0.04)])
    model, new = fitted(X, draw(rng, rates, follow_up)), pd.DataFrame({"flag": [True, False], "x": 0.0})
    with pytest.warns(NoteWarning, match="followed"):
        risks, flags = model.predict_flagged(new, [1, 5])
    assert risks[0, 1, 0] == pytest.approx(0.506, abs=0.08)
    assert list(flags) == [0] and not model.predict_flagged(new, 1)[1]


@pytest.mark.parametrize("kind", [RiskEnsemble, SubdistributionForest])
def test_a_recalibrated_model_still_marks_short_follow_up(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"recent": np.arange(2000) < 500, "x": rng.standard_normal(2000)})
    rates = np.column_stack([np.where(X.recent, 0.3, 0.1), np.full(2000, 0.04)])
    y = draw(rng, rates, rng.random(2000) * np.where(X.recent, 2, 10))
    with pytest.warns(NoteWarning, match="followed"):
        model = recalibrate(kind(40, random_state=0).fit(X, y), X, y, [1, 5])
        flags = model.predict_flagged(X, 5)[1]
    assert sorted(flags) == list(range(500)) and "little follow-up" in flags[0]
    assert not model.predict_flagged(X, 1)[1]


def test_a_small_acute_subgroup_is_right_in_its_first_weeks():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"acute": np.arange(20_000) < 400, "x": rng.standard_normal(20_000)})
    rates = np.column_stack([np.where(X.acute, 12.0, 0.1), np.full(20_000, 0.05)])
    times = np.array([1, 2, 4, 8]) / 52
    risks = fitted(X, draw(rng, rates)).predict_cif(X[:400], times).mean(axis=0)
    np.testing.assert_allclose(risks, [truth(rates, time)[0, 0] for time in times], atol=0.045)


def test_categories_small_and_large_and_gaps():
    rng = np.random.default_rng(0)
    centre, grade, x = rng.integers(100, size=8000), rng.integers(4, size=8000), rng.standard_normal(8000)
    gap = rng.random(8000) < 0.2
    log_rates = [rng.normal(0, 0.7, 100)[centre], np.array([0, 1, -1, 0.5])[grade] + np.where(gap, 1, x / 2)]
    X = pd.DataFrame(
        {"centre": pd.Categorical(centre), "grade": pd.Categorical(grade), "x": np.where(gap, np.nan, x)}
    )
    rates = 0.08 * np.exp(np.column_stack(log_rates))
    assert errors(fitted(X, draw(rng, rates)), X, rates).max() < 0.045  # 0.14 and 0.2 without covariates


def test_one_large_category_among_many():
    rng = np.random.default_rng(0)
    codes = rng.integers(25, size=(1000, 60))
    rates = 0.08 * np.exp(np.column_stack([rng.normal(0, 1, 25)[codes[:, 0]], np.zeros(1000)]))
    X = pd.DataFrame(codes).astype("category")
    assert errors(fitted(X, draw(rng, rates)), X, rates).max() < 0.07  # 0.17 without covariates


def test_more_columns_than_rows():
    X, y, _ = cohort(400, 3000)
    new, _, rates = cohort(300, 3000, seed=1)
    assert errors(fitted(X, y), new, rates).max() < 0.07


@pytest.mark.parametrize("seed", range(24))
def test_risks_rise_and_sum_to_at_most_one_on_odd_cohorts(seed, tmp_path):
    rng = np.random.default_rng(seed)
    n, n_causes = [1, 3, 25, 60, 200, 400][seed % 6], [1, 2, 20, 3][seed // 6]
    X = np.column_stack(
        [rng.standard_cauchy(n) * 1e9, rng.integers(2, size=n), np.ones(n), rng.random(n) * 1e-9]
    )
    y = draw(rng, np.exp(4 * X[:, [1]] + rng.normal(-2, 2, n_causes)), rng.choice([3, np.inf]))
    y.loc[0, "status"] = 1
    y["time"] = [y.time, np.floor(y.time), 0 * y.time, y.time * 1e12, y.time + 1000][seed % 5]
    X[1:][rng.random((n - 1, 4)) < 0.1] = np.nan
    model = fitted(X, y)
    model.save(tmp_path / "model.npz")
    x, times = np.concatenate([X, X * 1e200, -X]), np.linspace(0, model.last_time_, 40)
    risks, limits = load(tmp_path / "model.npz")._risks(x, times), model._limits(x, times)
    np.testing.assert_array_equal(risks, model._risks(x, times))
    assert risks.min() >= 0 and np.diff(risks, axis=1).min() >= 0 and risks.sum(axis=2).max() <= 1
    assert np.all((limits[..., 0] <= risks[..., 0]) & (risks[..., 0] <= limits[..., 1]))


def test_results_depend_on_the_seed_and_not_on_threads():
    X, y, _ = cohort(2500, 40)

    def risks(threads, seed):
        with threadpool_limits(threads):
            return fitted(X, y, n_jobs=threads, random_state=seed).predict_causes(X, [2, 5])

    np.testing.assert_array_equal(risks(1, 0), risks(3, 0))
    assert 0 < np.abs(risks(1, 0) - risks(1, 1)).mean() < 0.01


def test_intervals_cover_the_truth():
    covered = []
    for seed in range(12):
        X, y, rates = cohort(800, 4, lambda x: 0.7 * x[0] + 0.5 * np.abs(x[2]), seed=seed)
        model = fitted(X, y)
        for cause in (1, 2):
            lower, upper = model.predict_interval(X, 4, cause)[:, 0].T
            covered.append((lower < truth(rates, 4)[:, cause - 1]) & (truth(rates, 4)[:, cause - 1] < upper))
    assert 0.9 < np.mean(covered) < 0.985


def test_the_file_rests_on_no_handful_of_patients(tmp_path):
    X, y, _ = cohort(600, 3)
    X["rare"], y.loc[:8, "status"], y.loc[:8, "time"] = np.arange(600) < 4, 1, 1e-3 * np.arange(1, 10) ** 0.5
    X["centre"] = pd.Categorical(np.where(X.rare, 99, np.arange(600) % 40))
    model = fitted(X, y)
    model.save(tmp_path / "model.npz")
    stored = np.load(tmp_path / "model.npz")
    numbers = np.concatenate([array.ravel() for array in stored.values() if array.dtype.kind == "f"])
    assert not np.isin(np.append(X[["x0", "x1", "x2"]], as_outcome(y).time[y.time < 8]), numbers).any()
    assert not any(600 in array.shape for array in stored.values())
    for values, knots in zip(X.to_numpy(float).T[:3], stored["additive.knots"], strict=False):
        assert np.histogram(values, [-np.inf, *knots[knots < np.inf], np.inf])[0].min() >= 10
    assert np.histogram(y.time, [0, *stored["additive.timeline.ends"]])[0].min() >= 10
    # Four patients, all of whom had the event at once, leave no trace in what only they have.
    theirs = model.predict_cif(X[:4], 2)
    np.testing.assert_allclose(theirs, model.predict_cif(X[:4].assign(rare=False), 2), atol=1e-12)
    assert not stored["additive.effects.0.levels"][0, -1]  # their centre counts as missing


@pytest.mark.parametrize(("both", "is_found"), [(6, False), (40, True)])
def test_no_interaction_rests_on_a_few_patients(both, is_found):
    rng, place = np.random.default_rng(0), np.arange(2000)
    X = pd.DataFrame({"a": place < 200, "b": (place < both) | (place >= 1800)})
    model = fitted(X, draw(rng, np.where(X.a & X.b, 50, 0.1)[:, None]))
    assert any(own.terms[:, 1].max() >= 0 for own in model._hazards.additive.effects) == is_found


def test_progress_and_bad_settings(capsys, monkeypatch):
    X, y, _ = cohort(100, 2)
    monkeypatch.setattr(estimator, "_QUIET_ROWS", 0)
    monkeypatch.setattr("subforest.core.progress.PATIENCE", 0)
    fitted(X, y, verbose=False)
    assert "Fitting" not in capsys.readouterr().err
    fitted(X, y)
    assert "Fitting the regression" in capsys.readouterr().err
    for name, value in [("n_estimators", -1), ("min_samples_leaf", 9), ("n_jobs", 0)]:
        with pytest.raises(InputError, match=name):
            fitted(X, y, **{name: value})


@pytest.mark.parametrize(("trees", "digits"), [(0, 5), (10, 5), (10, 0)])
def test_changing_one_covariate_at_a_time_gives_the_risks_of_whole_rows(trees, digits):
    """With 0 digits, many patients share each value of the score that the trees cut."""
    rng = np.random.default_rng(0)
    x = rng.random((2000, 3)).round(digits) * 2 - 1
    log_ratios = np.column_stack([0 * x[:, 0], x[:, 0] + 2 * x.prod(axis=1), x[:, 1] * (1 + x[:, 2])])
    waits = rng.exponential(np.exp(-log_ratios))
    model = RiskEnsemble(trees, random_state=0).fit(x, np.column_stack([waits.min(1), waits.argmin(1)]))
    assert (model._hazards.additive.effects[0].terms >= 0).all(axis=1).any() and (
        not trees or len(model._hazards.blend.scored)
    )
    assert_walks_as_it_predicts(model, x, rng)


def test_columns_that_failed_the_screen_are_left_out_of_explanations():
    rng = np.random.default_rng(0)
    X = (
        pd.DataFrame(rng.normal(size=(400, 300)))
        .add_prefix("x")
        .assign(site=(np.arange(400) % 35).astype(str))
    )
    X["site"] = "s" + X.site
    waits = rng.exponential(np.column_stack([np.full(400, 3), np.exp(-X.x290 - 2 * (X.site < "s2"))]))
    model = RiskEnsemble(10, random_state=0).fit(
        X, pd.DataFrame({"time": waits.min(1), "status": waits.argmin(1)})
    )
    points, used = model.explain(X[:30], 0.5), model._used_columns()
    assert len(used) == 250 and used[-1] == 300 and not points.drop(columns=X.columns[used]).any(axis=None)
    total = points.sum(axis=1) + points.attrs["reference"]
    np.testing.assert_allclose(total, 100 * model.predict_cif(X[:30], 0.5)[:, 0], rtol=0, atol=1e-9)
    assert_walks_as_it_predicts(model, X, rng)
