"""The ensemble under delayed entry, sampling weights and clusters. All cohorts are synthetic."""

import numpy as np
import pandas as pd
import pytest
from sksurv.linear_model import CoxPHSurvivalAnalysis

from ensembles import regression_of
from subforest import ImputeOnce, InputError, RiskEnsemble, SubdistributionForest, impute_once, load
from subforest.core.outcome_frames import as_outcome
from subforest.models.additive.basis import learn_shapes
from subforest.models.additive.cause_fit import CauseFit
from subforest.models.base.conditional import Span, from_risks
from subforest.models.ensemble import blend
from subforest.models.trees.residual import grow_on_residuals
from subforest.stats.estimate import Z95
from subforest.stats.piecewise.design_effects import Clusters

pytestmark = pytest.mark.filterwarnings("ignore::subforest.NoteWarning")


def draw(rng, rates, end=8.0):
    """An outcome from constant hazards (subjects,) or (subjects, causes), censored at `end`."""
    latent = np.column_stack([np.broadcast_to(end, len(rates)), rng.exponential(1 / np.asarray(rates))])
    return pd.DataFrame({"time": latent.min(axis=1), "status": latent.argmin(axis=1)})


def fitted(X, y, trees=40):
    return RiskEnsemble(trees, random_state=0).fit(X, y)


def repeated(x, y, copies):
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(len(x)), copies))
    return x[rows], y.iloc[rows].assign(id=rows).reset_index(drop=True)


def risks_and_widths(model, x):
    return model.predict_causes(x[:300], [2, 6]), np.diff(model.predict_interval(x[:300], [2, 6])).mean()


@pytest.fixture(scope="module")
def cohort():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((1200, 8))
    log_ratios = np.column_stack([0.7 * x[:, 0] + 0.3 * x[:, 1] ** 2, -0.5 * x[:, 2]])
    return x, draw(rng, 0.08 * np.exp(log_ratios), rng.uniform(2, 10, 1200))


def assert_alike(one, other, x):
    """Two fits must differ hardly more than one does from itself with another seed."""
    again = RiskEnsemble(one.n_estimators, random_state=1).fit(*one._kept())
    (risks, width), (other_risks, other_width) = risks_and_widths(one, x), risks_and_widths(other, x)
    chance = np.abs(risks - risks_and_widths(again, x)[0]).mean()
    assert np.abs(risks - other_risks).mean() < 1.5 * chance and width == pytest.approx(other_width, rel=0.06)


def test_entry_at_zero_and_equal_weights_change_nothing(cohort):
    x, y = cohort
    plain, other = fitted(x, y), fitted(x, y.assign(entry=0, weight=7))
    np.testing.assert_array_equal(plain.predict_interval(x[:50], 5), other.predict_interval(x[:50], 5))


def test_only_the_ratios_of_weights_matter(cohort):
    x, y = cohort
    weight = np.where(y.status == 1, 1, 3)
    small, large = (fitted(x, y.assign(weight=weight * factor)) for factor in (1e-3, 1e5))
    np.testing.assert_allclose(small.predict_interval(x[:50], 5), large.predict_interval(x[:50], 5), 1e-5)


def test_a_weight_of_two_is_a_doubled_row(cohort):
    x, y = cohort
    weight = np.where((y.status == 1) & (x[:, 3] > 0), 2, 1)
    weighted = fitted(x, y.assign(weight=weight))
    assert_alike(weighted, fitted(*repeated(x, y, weight)), x)
    assert np.abs(risks_and_widths(weighted, x)[0] - risks_and_widths(fitted(x, y), x)[0]).mean() > 0.02


@pytest.mark.parametrize("columns", [["id"], []])
def test_cutting_rows_in_two_changes_nothing(cohort, columns):
    x, y = cohort
    cut, whole = y.time * np.random.default_rng(1).random(len(y)), y.assign(id=y.index)
    halves = pd.concat(
        [whole.assign(time=cut, status=0, entry=0), whole.assign(entry=cut)], ignore_index=True
    )
    assert_alike(fitted(x, y), fitted(np.vstack([x, x]), halves[["time", "status", "entry", *columns]]), x)


def test_copies_of_a_patient_add_no_evidence(cohort):
    x, y = cohort
    many_x, many_y = repeated(x, y, 4)
    plain, clustered = fitted(x, y), fitted(many_x, many_y)
    assert_alike(plain, clustered, x)
    found = [model.details()["effects"][0][["covariates", "form"]] for model in (plain, clustered)]
    pd.testing.assert_frame_equal(*found)
    assert len(fitted(many_x, many_y.drop(columns="id")).details()["effects"][0]) > 2 * len(found[0])


@pytest.fixture(scope="module")
def wards():
    """Wards differ greatly, and by chance alone. Each has its own values of ten covariates."""
    rng = np.random.default_rng(0)
    ward = np.arange(4000) % 200
    y = draw(rng, 0.1 * rng.lognormal(0, 1, 200)[ward]).assign(cluster=ward)
    return rng.standard_normal((200, 10))[ward], y


def test_a_large_category_is_judged_by_its_clusters(wards):
    y = wards[1]
    X = pd.DataFrame({"site": pd.Categorical(y.cluster % 40)})
    clustered, by_row = (fitted(X, own, 0).predict_cif(X, 5).std() for own in (y, y.drop(columns="cluster")))
    assert clustered < by_row / 3


def test_what_clusters_share_is_weighed_by_clusters(wards, monkeypatch):
    counted, weigh = [], blend.stacking_weights
    monkeypatch.setattr(blend, "stacking_weights", lambda *given: counted.append(given[1]) or weigh(*given))
    x, y = wards
    assert not fitted(x, y).details()
    assert counted[0].sum() < y.status.sum() / 3


def test_a_patient_is_left_out_with_all_their_rows(monkeypatch):
    """Otherwise the other rows would vouch for the fit's own noise, in the choice of the forest's weight."""
    seen, left_out = [], CauseFit.left_out.func
    monkeypatch.setattr(CauseFit, "left_out", property(lambda fit: seen.append(left_out(fit)) or seen[-1]))
    rng = np.random.default_rng(0)
    x = rng.standard_normal((500, 30))
    truth = 0.2 * x.sum(axis=1)
    y = draw(rng, 0.1 * np.exp(truth))
    rows = np.repeat(np.arange(500), 4)
    model = fitted(x[rows], y.iloc[rows].assign(id=rows))
    luck, own = y.status - 0.1 * np.exp(truth) * y.time, regression_of(model, x)[0].mean(axis=0)
    unseen = seen[0][0, ::4]
    assert luck @ (own - truth) > 15 and abs(luck @ (unseen - truth)) < luck @ (own - truth) / 2
    assert model._hazards.blend.weights[0, 0] < 0.4


def test_trees_draw_whole_clusters_and_their_leaves_count_people():
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(120), 6)
    y = pd.DataFrame({"time": 1.0, "status": 1, "id": patient})
    x, observed = rng.random((120, 2))[patient], rng.poisson(1.0, (120, 1, 1))[patient] * 1.0
    trees, bits = grow_on_residuals(x, observed, np.ones(observed.shape), 20, 0, outcome=as_outcome(y))
    drawn = np.unpackbits(bits, axis=1, bitorder="little").reshape(20, 120, 6)
    assert np.all(drawn == drawn[..., :1]) and np.all(drawn[..., 0].sum(axis=1) == 60)
    n_leaves = (np.diff(trees.grown.trees.node_start) + 1) // 2
    assert 2 < n_leaves.max() <= 60 // 10


@pytest.mark.parametrize("sizes", [[1] * 9000, [3] * 3000, [5, 9000, 2, 2100, 7]])
def test_sums_by_cluster_do_not_depend_on_the_batches(sizes):
    cluster = np.repeat(np.arange(len(sizes)), sizes)
    values = np.random.default_rng(0).random((2, len(cluster)))
    outcome = as_outcome(pd.DataFrame({"time": values[0], "status": 1, "cluster": cluster}))
    found = np.hstack(list(Clusters(outcome).sums(lambda rows: values[:, rows])))
    np.testing.assert_allclose(found, [np.bincount(cluster, each) for each in values])


def test_intervals_allow_for_centres_that_differ():
    """With complete follow-up, a risk is a mean of the centres' own proportions."""
    rng = np.random.default_rng(0)
    centre = np.arange(4000) % 80
    x = 1.0 * (centre[:, None] < 40)
    y = draw(rng, 0.1 * np.exp(1.2 * x[:, 0] + rng.normal(0, 0.5, 80)[centre]), 3.0)
    widths = np.diff(fitted(x, y.assign(cluster=centre), 0).predict_interval([[1], [0]], 3)).ravel()
    errors = y.status.groupby(centre).mean().to_numpy().reshape(2, 40).std(axis=1, ddof=1) / np.sqrt(40)
    np.testing.assert_allclose(widths, 2 * Z95 * errors, rtol=0.25)
    assert np.all(widths > 1.5 * np.diff(fitted(x, y, 0).predict_interval([[1], [0]], 3)).ravel())


def case_cohort(rng, rates, share):
    y = draw(rng, rates, 5.0)
    kept = np.flatnonzero((y.status == 1) | (rng.random(len(y)) < share))
    return kept, y.assign(weight=np.where(y.status == 1, 1, 1 / share)).iloc[kept].reset_index(drop=True)


def test_a_case_cohort_sample_gives_the_cohorts_risk_with_the_samples_error():
    """The log risk's variance is that of the count of cases plus that of the count of controls."""
    kept, y = case_cohort(np.random.default_rng(0), np.full(40_000, 0.004), 0.01)
    model = fitted(np.ones((len(kept), 1)), y)
    lower, upper = model.predict_interval([[1]], 5)[0, 0]
    assert lower < -np.expm1(-0.02) < upper
    error = np.sqrt((1 / y.status.value_counts()).sum())
    assert np.log(upper / lower) == pytest.approx(2 * Z95 * error, rel=0.05)


def test_few_controls_neither_suggest_effects_nor_inflate_new_patients_risks():
    spreads, ratios = [], []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        x = rng.standard_normal((20_000, 20))
        rates = 0.006 * np.exp(0.2 * x[:, :10].sum(axis=1))
        kept, y = case_cohort(rng, rates, 0.015)
        model = fitted(x[kept], y, 0)
        risks = model.predict_cif(x[:4000], 5)[:, 0]
        spreads.append(np.log(risks / rates[:4000]).std())
        ratios.append(risks.mean() / y.weight[y.status == 1].sum() * y.weight.sum())
    assert np.mean(spreads) < 0.4 and np.mean(ratios) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("design", ["weight", "id"])
def test_three_patients_leave_no_trace_however_much_they_count(cohort, design):
    x, y = cohort[0][:400, :2].copy(), cohort[1][:400].copy()
    three, count = np.arange(400) < 3, np.where(np.arange(400) < 3, 20, 1)
    x[:, 1], x[three, 0], y.loc[three, "status"] = three, 50, 1
    y.loc[three, "time"] = 1e-3
    model = fitted(*((x, y.assign(weight=count)) if design == "weight" else repeated(x, y, count)))
    risks = model._risks(np.array([[0.0, 0], [0, 1]]), np.array([3.0]))
    np.testing.assert_allclose(risks[0], risks[1], atol=1e-12)
    assert list(model.schema_.common_values.values()) == [[0]]
    assert model._hazards.additive.knots[0][model._hazards.additive.knots[0] < np.inf].max() < 3
    assert model._hazards.additive.timeline.ends[0] > np.sort(y.time[y.status > 0])[9]


@pytest.mark.parametrize(("patients", "terms"), [(3, 0), (12, 1)])
def test_a_term_for_being_missing_needs_enough_people(cohort, patients, terms):
    x = np.where(np.arange(100)[:, None] < patients, np.nan, cohort[0][:100, :1])
    x, y = repeated(x, cohort[1][:100], 10)
    assert len(learn_shapes(x, np.arange(1), np.zeros(1, int), as_outcome(y))[2][0].missing) == terms


def gompertz(age, x):
    """The cumulative hazards (subjects, causes) from birth."""
    return np.column_stack([4e-4 * np.exp(0.09 * age + 0.5 * x), 2e-4 * np.exp(0.1 * age + 0 * x)])


def true_risk(x, start, stop):
    hazards = gompertz(np.linspace(start, stop, 2001), x)
    return np.exp(hazards[0].sum() - hazards.sum(axis=1))[:-1] @ np.diff(hazards[:, 0])


@pytest.fixture(scope="module")
def by_age():
    """Those with a high x enter later. Few are followed before 45 or after 90."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal(12_000)
    entry = rng.normal(62 + 3 * x, 10).clip(25)
    ages = np.log((gompertz(entry, x) + rng.exponential(size=(12_000, 2))) / gompertz(0, x)) / [0.09, 0.1]
    ages = np.column_stack([entry + rng.uniform(2, 10, 12_000), ages])
    y = pd.DataFrame({"entry": entry, "time": ages.min(axis=1), "status": ages.argmin(axis=1)})
    return x[:, None], y, fitted(x[:, None], y)


@pytest.mark.parametrize(("start", "stop"), [(40, 90), (60, 70), (80, 90)])
def test_risks_by_age_are_the_true_ones(by_age, start, stop):
    model, truth = by_age[2], [true_risk(x, start, stop) for x in (-1, 1)]
    lower, upper = model.predict_interval([[-1], [1]], stop, given=start)[:, 0].T
    assert np.all((lower < truth) & (truth < upper) & (upper - lower < 0.15))
    np.testing.assert_allclose(model.predict_cif([[-1], [1]], stop, given=start)[:, 0], truth, rtol=0.1)


def test_the_hazard_rises_within_the_long_first_interval(by_age):
    model = by_age[2]
    start, end = model._hazards.additive.timeline.starts[0], model._hazards.additive.timeline.ends[0]
    early, late = model.predict_cif([[0], [0]], given=[start, end - 1], window=1)[:, 0]
    assert end - start > 8 and np.log(late / early) / (end - 1 - start) == pytest.approx(0.09, abs=0.02)


def test_late_entry_is_not_taken_for_short_follow_up(by_age):
    assert not by_age[2].predict_flagged([[-1.5], [0], [1.5]], 80, given=60)[1]


def test_two_early_deaths_in_a_risk_set_of_two_ruin_nothing(by_age):
    x, y, model = by_age
    early = pd.DataFrame({"entry": [1.0, 2], "time": [3.0, 4], "status": 1})
    other = fitted(np.vstack([x, [[0], [0]]]), pd.concat([y, early], ignore_index=True))
    assert other.first_time_ > 20
    assert other.predict_cif([[0]], 70) == pytest.approx(model.predict_cif([[0]], 70), abs=0.005)


def test_a_span_without_the_event_does_not_rule_it_out(by_age):
    x, y, _ = by_age
    model = fitted(x, y.assign(status=y.status.where((y.status != 1) | (y.time < 70), 0)), 0)
    lower, upper = model.predict_interval([[0]], 85, given=80)[0, 0]
    assert lower == 0 == model.predict_cif([[0]], 85, given=80) and upper > 0.01


@pytest.mark.parametrize("tied", [False, True])
def test_a_risk_from_a_given_time_is_the_ratio_of_risks_from_the_start(cohort, tied):
    x, y = cohort
    model, rng = fitted(x, y.assign(time=np.ceil(y.time) if tied else y.time)), np.random.default_rng(0)
    start = rng.choice([0.3, 1, 2.5, 3], 40)
    span = Span(start, start[:, None] + [4, 0.5, 1, 0])
    np.testing.assert_allclose(
        model._risks_given(x[:40], span), from_risks(model._risks, x[:40], span), 0, 1e-9
    )
    np.testing.assert_allclose(model.predict_interval(x[:9], 4, given=0), model.predict_interval(x[:9], 4))


def test_the_interval_from_a_given_time_rests_on_the_later_events_alone():
    y = draw(np.random.default_rng(0), np.full(3000, 0.3))
    model, later = fitted(np.ones((3000, 1)), y), y[y.time > 4]
    risk = np.mean(later.time < 7)
    width = np.diff(model.predict_interval([[1]], 7, given=4)).item()
    assert width == pytest.approx(2 * Z95 * np.sqrt(risk * (1 - risk) / len(later)), rel=0.1)


def test_a_risk_is_given_to_a_patient_who_could_hardly_have_survived():
    rng = np.random.default_rng(0)
    x, entry = 1.0 * (rng.random((4000, 1)) < 0.5), rng.uniform(0, 100, 4000)
    y = draw(rng, np.column_stack([0.4 + 0.6 * x[:, 0], np.full(4000, 0.3)]), 3.0)
    model = fitted(x, y.assign(entry=entry, time=y.time + entry))
    assert model.predict_cif([[1]], given=80, window=5).item() == pytest.approx(1 / 1.3, abs=0.08)


def test_a_rare_value_is_judged_on_the_time_since_entry(by_age):
    """Six carriers who enter late and stay well are no surprise, though they would be from birth."""
    y = by_age[1]
    carriers = pd.DataFrame({"entry": 89.0, "time": [89.1] * 6, "status": 0})
    X = pd.DataFrame({"marker": np.append(np.zeros(3000), np.arange(1, 7))})
    model = fitted(X, pd.concat([y[:3000], carriers], ignore_index=True), 0)
    assert model.schema_.common_values and not model.schema_.distinct_outcomes


def test_a_model_with_every_field_is_stored_whole(by_age, tmp_path):
    x, y = by_age[0][:3000], by_age[1][:3000]
    model = fitted(x, y.assign(weight=1 + y.index % 3, cluster=y.index // 10))
    model.save(tmp_path / "model.npz")
    limits = [own.predict_interval(x[:5], 80, given=42) for own in (model, load(tmp_path / "model.npz"))]
    np.testing.assert_array_equal(*limits)


def test_the_mean_risk_is_right_when_the_extremes_are_censored_early():
    """The cohort's own incidence curve follows the middle centre, and is too low."""
    rng = np.random.default_rng(7)
    centre = rng.integers(3, size=6000)
    rates = np.array([0.018, 0.055, 0.2])[centre]
    X = pd.DataFrame({"centre": pd.Categorical(centre)})
    risks = fitted(X, draw(rng, rates, np.where(centre == 1, 8, rng.uniform(0.5, 2, 6000)))).predict_cif(X, 5)
    assert risks.mean() == pytest.approx(np.mean(-np.expm1(-5 * rates)), abs=0.02)


@pytest.mark.parametrize(
    ("column", "words"), [("entry", "delayed entry"), ("weight", "sampling weights"), ("cluster", "clusters")]
)
def test_the_papers_methods_refuse_what_they_cannot_allow_for(cohort, column, words):
    x, y = cohort
    y = y.assign(**{column: y.index // 2 if column == "cluster" else y.time / 2})
    models = SubdistributionForest(5), SubdistributionForest.paper(), ImputeOnce(CoxPHSurvivalAnalysis())
    for call in [*(model.fit for model in models), models[0].tune, lambda x, y: impute_once(y)]:
        with pytest.raises(InputError, match=f"cannot allow for {words}: use the ensemble"):
            call(x, y)
