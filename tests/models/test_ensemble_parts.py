"""Each part of the ensemble, on a synthetic cohort that needs it. The test fails if the part is left out."""

import numpy as np
import pandas as pd
import pytest

from ensembles import regression_of
from subforest import CauseSpecificCox, InputError, RiskEnsemble, load
from subforest.core.outcome_frames import as_outcome
from subforest.models.additive.high_dimensional import level_effects, screen
from subforest.models.ensemble import blend, fitting
from subforest.stats.piecewise.timeline import Timeline
from subforest.stats.risk_table import RiskTable


def draw(rng, rates, end=8.0):
    """An outcome from constant hazards (subjects,) or (subjects, causes), censored at `end`."""
    latent = np.column_stack([np.broadcast_to(end, len(rates)), rng.exponential(1 / np.asarray(rates))])
    return pd.DataFrame({"time": latent.min(axis=1), "status": latent.argmin(axis=1)})


def fitted(X, y, trees=100):
    return RiskEnsemble(trees, random_state=0).fit(X, y)


def forms(model):
    return list(model.details()["effects"][0].form)


@pytest.fixture(scope="module")
def latin_square():
    """Two categories that act only together, which no term of the regression can follow."""
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=(4000, 2))
    rates = np.where(codes[:, 0] == codes[:, 1], 0.4, 0.05)
    return pd.DataFrame(codes).astype("category"), draw(rng, rates), -np.expm1(-3 * rates)


def test_the_forest_finds_what_the_regression_cannot(latin_square, monkeypatch):
    X, y, truth = latin_square
    monkeypatch.setattr(fitting, "_BOOSTING_FROM", np.inf)
    monkeypatch.setattr(fitting, "find_patterns", lambda *_: ([], 0))
    risks = (fitted(X, y, trees).predict_cif(X, 3)[:, 0] for trees in (100, 0))
    blended, alone = (np.abs(own - truth).mean() for own in risks)
    assert blended < 0.04 and alone > 0.2


def test_intervals_allow_for_how_far_the_forest_moved_a_risk(latin_square, monkeypatch):
    X, y, truth = latin_square
    monkeypatch.setattr(fitting, "_BOOSTING_FROM", np.inf)
    lower, upper = fitted(X, y).predict_interval(X[:200], 3)[:, 0].T
    assert np.all((lower < truth[:200]) & (truth[:200] < upper)) and np.min(upper - lower) > 0.1


def test_the_blend_expects_as_many_events_as_there_were(latin_square):
    X, y, _ = latin_square
    grid = np.linspace(0, 8, 81)
    hazards = -np.log1p(-fitted(X, y).predict_cif(X, grid))
    expected = sum(np.interp(time, grid, own) for time, own in zip(y.time, hazards, strict=True))
    assert expected == pytest.approx(y.status.sum(), rel=0.01)


def test_trees_and_a_right_regression_agree_in_every_period():
    rng = np.random.default_rng(0)
    x = 1.0 * (rng.random((4000, 1)) < 0.5)
    model = fitted(x, draw(rng, 0.05 * 10 ** x[:, 0], 4.0))
    regression, mixed = regression_of(model, x), model._hazards.blend
    constant, varying = mixed._differences(
        mixed.trees.log_ratios(mixed.inputs(x, regression))[0], regression[0], 0
    )
    assert np.abs(constant + varying)[:, x[:, 0] == 1].max() < 0.15


def test_weights_are_fitted_to_predictions_that_have_not_seen_the_patient(monkeypatch):
    """A fit's errors go with its patients' own luck, by as much as it has degrees of freedom."""
    asked, inputs = [], blend.Blend.inputs
    monkeypatch.setattr(blend.Blend, "inputs", lambda *given: asked.append(given[2]) or inputs(*given))
    rng = np.random.default_rng(0)
    x = rng.standard_normal((600, 40))
    truth = 0.2 * x.sum(axis=1)
    y = draw(rng, 0.1 * np.exp(truth))
    own = regression_of(fitted(x, y, 10), x)
    luck = y.status - 0.1 * np.exp(truth) * y.time
    in_sample, left_out = (luck @ (log_ratios[0].mean(axis=0) - truth) for log_ratios in (own, asked[0]))
    assert in_sample > 20 and abs(left_out) < in_sample / 2


@pytest.mark.parametrize(("effect", "share"), [(0, 0.45), (1.5, 0.15)])
def test_a_noisy_regression_is_expected_to_need_the_trees_more(effect, share, monkeypatch):
    monkeypatch.setattr(blend, "stacking_weights", lambda predictors, observed, expected, mean, sd: mean)
    rng = np.random.default_rng(0)
    x = rng.standard_normal((1000, 3))
    model = fitted(x, draw(rng, 0.1 * np.exp(effect * x[:, 0])), 5)
    np.testing.assert_allclose(model._hazards.blend.weights, share, atol=0.02)


def test_the_regression_alone_lets_hazards_cross():
    rng = np.random.default_rng(0)
    treated = rng.random(3000) < 0.5
    time, times = 4 * rng.weibull(np.where(treated, 0.6, 1.6)), np.array([1.0, 4, 8])
    model = fitted(treated[:, None] * 1.0, np.column_stack([np.minimum(time, 9), time < 9]), 0)
    expected = -np.expm1(-((times / 4) ** np.array([[1.6], [0.6]])))
    np.testing.assert_allclose(model.predict_cif([[0], [1]], times), expected, atol=0.05)


def test_a_skewed_number_may_act_through_its_ranks():
    rng = np.random.default_rng(0)
    z = rng.standard_normal(1000)
    assert forms(fitted(np.exp(2 * z)[:, None], draw(rng, 0.1 * np.exp(z)), 0)) == ["line or levels"]


def test_being_missing_has_an_effect_of_its_own():
    rng = np.random.default_rng(0)
    x = np.where(rng.random(2000) < 0.3, np.nan, rng.standard_normal(2000))
    model = fitted(x[:, None], draw(rng, np.where(np.isnan(x), 0.3, 0.05)), 0)
    np.testing.assert_allclose(model.predict_cif([[np.nan], [0]], 3)[:, 0], [0.593, 0.139], atol=0.04)


def test_what_matters_for_one_cause_helps_to_find_weak_effects_on_another():
    """To censor the second cause changes nothing in the likelihood of the first."""
    errors = np.zeros(2)
    for seed in range(3):
        rng = np.random.default_rng(seed)
        x = rng.standard_normal((800, 100))
        truth = 0.15 * x[:, :6].sum(axis=1)
        y = draw(rng, 0.1 * np.exp(np.column_stack([truth, 3 * truth])))
        for i, own in enumerate([y, y.assign(status=y.status % 2)]):
            errors[i] += np.var(regression_of(fitted(x, own, 0), x)[0].mean(axis=0) - truth)
    assert errors[0] < 0.7 * errors[1]


@pytest.mark.parametrize("cause", [1, 2])
def test_the_regressions_intervals_are_coxs_where_that_model_holds(cause):
    rng = np.random.default_rng(0)
    x = 1.0 * (rng.random((4000, 1)) < 0.5)
    y = draw(rng, np.column_stack([0.03 * 12 ** x[:, 0], 0.4 / 12 ** x[:, 0]]), 6.0)
    ours, coxs = (
        np.diff(model.predict_interval([[0], [1]], [2, 6], cause))
        for model in (fitted(x, y, 0), CauseSpecificCox().fit(x, y))
    )
    np.testing.assert_allclose(ours, coxs, rtol=0.15)


def test_intervals_cover_the_levels_of_a_large_category():
    rng = np.random.default_rng(0)
    rates, centre = 0.1 * rng.lognormal(0, 0.7, 100), np.arange(4000) % 100
    X = pd.DataFrame({"centre": pd.Categorical(centre)})
    lower, upper = fitted(X, draw(rng, rates[centre]), 0).predict_interval(X[:100], 4)[:, 0].T
    assert np.mean((lower < -np.expm1(-4 * rates)) & (-np.expm1(-4 * rates) < upper)) >= 0.88


def test_one_level_may_be_unlike_all_the_others():
    codes = np.arange(5000) % 100
    observed, expected = np.where(codes == 0, 0.4, 0.02), np.full(5000, 0.02)
    ratios = np.exp(level_effects(codes, 100, observed, expected, 0.5)[0, :100])
    assert 12 < ratios[0] / ratios[1] < 21


def test_the_screen_keeps_a_v_shape_and_a_category():
    rng = np.random.default_rng(0)
    x, levels = rng.standard_normal((500, 2500)), np.zeros(2500, np.int64)
    x[:250, 0], x[:, 1], levels[1] = -x[250:, 0], np.arange(500) % 10, 10
    residuals = np.abs(x[:, 0]) + np.isin(x[:, 1], [0, 4, 5, 9])
    assert list(screen(x, levels, residuals[None], [])[:2]) == [0, 1]


def test_intervals_of_time_are_short_at_first_and_where_those_at_risk_dwindle():
    rng = np.random.default_rng(0)

    def timeline(y):
        return Timeline.of(RiskTable.of(as_outcome(y)))

    common = draw(rng, np.full(10_000, 1.0))
    assert np.mean(common.time <= timeline(common).ends[0]) < 0.005
    rare = draw(rng, np.full(20_000, 0.003), rng.exponential(1, 20_000))
    starts, ends, *_ = timeline(rare)
    entering, staying = (np.sum(rare.time.to_numpy()[:, None] >= times, axis=0) for times in (starts, ends))
    assert np.max(entering / staying) < 4


def test_a_group_that_leaves_early_through_events_is_not_flagged():
    rng = np.random.default_rng(0)
    acute = 1.0 * (np.arange(1000) < 200)[:, None]
    assert not fitted(acute, draw(rng, np.where(acute, 5, 0.1)), 0).predict_flagged([[1.0]], 5)[1]


def test_a_file_whose_table_of_follow_up_is_cut_is_refused(latin_square, tmp_path):
    fitted(*latin_square[:2], 0).save(path := tmp_path / "model.npz")
    arrays = dict(np.load(path))
    np.savez(path, **arrays | {"reach": arrays["reach"][:, :2]})
    with pytest.raises(InputError, match="damaged"):
        load(path)
