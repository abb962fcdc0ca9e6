"""The measures under delayed entry, weights, clusters and dependent censoring. All cohorts are synthetic."""

import numpy as np
import pandas as pd
import pytest

from outcomes import follow_up
from subforest import CauseSpecificCox, InputError, cross_validate, recalibrate, validate
from subforest.core.outcome_frames import as_outcome
from subforest.stats.censoring_choice import Covariates, censoring_model
from subforest.stats.followup import FollowUp
from subforest.validation.cross_validation.fold_alignment import widening
from subforest.validation.for_sharing import SharedValidation

pytestmark = pytest.mark.filterwarnings("ignore::subforest.NoteWarning")
TABLES = {
    "risk_groups": ["mean_predicted", "observed"],
    "smooth_calibration": ["observed"],
    "calibration_curves": ["observed"],
    "decision_curves": ["net_benefit"],
    "incidence": ["event", "competing"],
}


def cohort(n, censoring="independent", seed=0, entry=False):
    """Constant hazards, so the true risk from any entry to time 5, or over 3 years, has a closed form."""
    rng = np.random.default_rng(seed)
    x, year, start = rng.normal(size=n), rng.uniform(0, 10, n), rng.uniform(0, 6, n) * entry
    event = 0.06 * np.exp(0.8 * x - 0.15 * (year - 5) * (censoring == "staggered"))
    years, ending = (
        rng.exponential(1 / (event + 0.05)),
        np.where(rng.random(n) < event / (event + 0.05), 1, 2),
    )
    leaving = {"sick": 0.1 * np.exp(x), "ends": 0.04 * np.exp(1.3 * np.abs(x)), "none": 1e-9}
    end = 10 - year if censoring == "staggered" else rng.exponential(1 / leaving.get(censoring, 0.1), n)
    d = pd.DataFrame(
        {"time": start + np.minimum(years, end), "status": ending * (years <= end), "entry": start}
    )
    for name, span in ("risk", (5 - start).clip(0)), ("next_3", 3):
        d[name], d[f"had_{name}"] = (
            event / (event + 0.05) * -np.expm1(-(event + 0.05) * span),
            (years <= span) & (ending == 1),
        )
    return d.assign(x=x, year=year)


def run(d, *fields, **options):
    options = {"horizon": None if "window" in options else 5, "bootstrap": 0, "thresholds": [0.2]} | options
    return validate(d[["time", "status", *fields]], d["next_3" if "window" in options else "risk"], **options)


def accounting(result):
    return result.measures.query("approach == 'accounting'").set_index("measure")


def pairwise_auc(risk, had):
    return np.mean(np.searchsorted(np.sort(risk[~had]), risk[had])) / np.sum(~had)


@pytest.mark.parametrize("censoring", ["independent", "covariates"])
def test_a_weight_of_two_is_a_doubled_row(censoring):
    d = cohort(400).assign(weight=lambda d: 1 + (d.index % 3 == 0))
    weighted, doubled = (
        run(d, "weight", censoring=censoring),
        run(d.loc[d.index.repeat(d.weight)], censoring=censoring),
    )
    # The doubly robust outcome's priors and intervals go by people, and Cox's D has ties when doubled.
    tolerance = 1e-7 if censoring == "independent" else 0.01
    np.testing.assert_allclose(accounting(weighted).estimate, accounting(doubled).estimate, atol=tolerance)
    for table, columns in TABLES.items() if censoring == "independent" else ():
        np.testing.assert_allclose(
            getattr(weighted, table)[columns], getattr(doubled, table)[columns], atol=1e-7
        )
    assert weighted.counts.n.item() == weighted.risk_groups.n.sum() / 2 == 400
    rescaled = run(d.assign(weight=d.weight / 700), "weight", censoring=censoring)
    np.testing.assert_allclose(
        rescaled.measures[["estimate", "se"]], weighted.measures[["estimate", "se"]], 1e-5
    )


@pytest.mark.parametrize("censoring", ["independent", "sick"])
def test_entry_at_zero_a_cut_row_and_copies_change_nothing(censoring):
    d = cohort(500, censoring).assign(id=np.arange(500))
    cut = pd.concat([d.assign(time=d.time / 2, status=0), d.assign(entry=d.time / 2, risk=np.nan)])
    plain, numbers = run(d), ["estimate", "lower", "upper"]
    for same in run(d, "entry"), run(cut, "entry", "id"):
        np.testing.assert_allclose(accounting(same)[numbers], accounting(plain)[numbers], atol=1e-7)
        assert same.counts.equals(plain.counts)
    copies = run(pd.concat([d] * 4).assign(cluster=lambda d: d.id), "cluster")
    kept = accounting(plain).se.notna()
    np.testing.assert_allclose(accounting(copies).se[kept], accounting(plain).se[kept], 0.04)
    assert copies.counts.equals(plain.counts) and copies.censoring.method.equals(plain.censoring.method)


def test_copies_in_a_cluster_narrow_neither_the_band_nor_the_bootstrap():
    d = cohort(500).assign(id=np.arange(500))
    one, four = (run(pd.concat([d] * k), "id", bootstrap=60, bandwidth=0.1) for k in (1, 4))
    assert accounting(four).se["ici"] == pytest.approx(accounting(one).se["ici"], rel=0.1)
    one, four = (np.mean(each.smooth_calibration.eval("upper - lower")) for each in (one, four))
    assert four > 0.95 * one


@pytest.mark.parametrize(
    ("censoring", "depends_on"), [("sick", "risk"), ("ends", "risk"), ("staggered", "year")]
)
def test_dependent_censoring_is_found_and_its_bias_removed(censoring, depends_on):
    d = cohort(30_000, censoring)
    options = {"covariates": d[["year"]], "measures": ["observed", "auc", "brier"]}
    found, classical = run(d, **options), run(d, censoring="independent", **options)
    truth = [d.had_risk.mean(), pairwise_auc(d.risk, d.had_risk), np.mean((d.had_risk - d.risk) ** 2)]
    errors = [np.abs(accounting(each).estimate.to_numpy() - truth).max() for each in (found, classical)]
    assert errors[0] < 0.007 and errors[1] > 0.014
    assert depends_on in found.censoring.depends_on.item() and "doubly robust" in found.notes[0]
    assert (0.45 < found.censoring.unreached.item() < 0.55) == (censoring == "staggered")
    curve = found.incidence.query("approach == 'accounting' and time == 5").event.item()
    assert curve == pytest.approx(accounting(found).estimate["observed"])


def test_independent_censoring_keeps_the_classical_measures():
    kinds = [run(d := cohort(300, seed=s), covariates=d[["x", "year"]], measures="oe") for s in range(40)]
    assert sum(each.censoring.method.item() != "classical" for each in kinds) <= 2


def test_without_censoring_the_doubly_robust_outcome_is_the_outcome():
    d = cohort(300, "none")
    np.testing.assert_allclose(
        run(d, censoring="covariates").pseudo_values()[5, "accounting"], d.had_risk, atol=1e-9
    )


def test_the_doubly_robust_error_allows_for_the_working_model():
    """Half cannot reach the horizon, so a change of one weight moves the others' outcomes too."""
    d = cohort(600, "staggered").assign(weight=np.random.default_rng(0).uniform(1, 3, 600))

    def observed(weight):
        follow = FollowUp.at(as_outcome(follow_up(d).assign(weight=weight)), 5)
        return censoring_model(follow, [d.risk.to_numpy()], Covariates.of(d[["year"]], 600)).observed()

    whole, rows = observed(d.weight), np.arange(40)
    changes = [(observed(d.weight * (1 + 0.01 * (d.index == i))).value - whole.value) / 0.01 for i in rows]
    assert np.linalg.norm(whole.influence[rows] - changes) < 0.15 * np.linalg.norm(changes)


@pytest.mark.parametrize("window", [False, True])
def test_a_risk_is_judged_from_each_patients_entry(window):
    d = cohort(20_000, entry=True)
    found = run(d, "entry", measures=["observed", "auc"], **({"window": 3} if window else {}))
    d, name = (d, "next_3") if window else (d[d.entry < 5], "risk")
    truth = d[f"had_{name}"].mean(), pairwise_auc(d[name], d[f"had_{name}"])
    np.testing.assert_allclose(accounting(found).estimate, truth, atol=0.005)
    assert found.counts.n.item() == len(d)


def test_recalibration_leaves_true_risks_alone_where_the_sick_drop_out():
    d = cohort(30_000, "sick")
    fit = run(d, recalibrate=True, measures="oe").recalibrations["risk"][5]
    assert fit.apply([0.2, 0.8]) == pytest.approx([0.2, 0.8], abs=0.02)


def test_cross_validation_and_importance_go_by_cluster_and_from_entry():
    d = cohort(1500, entry=True)
    twice = pd.concat([d, d]).reset_index(names="id")
    y, options = twice[["time", "status", "entry", "id"]], {"window": 3, "bootstrap": 0}
    result = cross_validate(CauseSpecificCox(), twice[["x"]], y, **options)
    assert np.array_equal(*result.folds.reshape(2, -1))
    assert np.abs(result.risks["Cause-specific Cox"][:1500, 0, 0] - d.next_3).mean() < 0.02
    assert np.ptp(result.risks["No covariates"][:, 0, 0]) > 0.01  # it knows each patient's entry
    model = CauseSpecificCox(horizon=5).fit(d[["x"]], d[["time", "status", "entry"]])
    once, again = (model.permutation_importance(X=e[["x"]], y=e[y.columns]) for e in (twice[:1500], twice))
    assert (
        np.ptp(again[["lower", "upper"]]) > 0.75 * np.ptp(once[["lower", "upper"]]) and once.lower.item() > 0
    )


def test_importance_score_and_recalibration_allow_for_dependent_censoring():
    d, whole = cohort(20_000, "staggered"), ["x", "year"]
    model = CauseSpecificCox(horizon=5).fit(d[whole], follow_up(d))
    ipa = 1 - np.mean((d.had_risk - d.risk) ** 2) / np.var(d.had_risk)
    assert model.score(d[whole], follow_up(d)) == pytest.approx(ipa, abs=0.015)
    shuffled = model.predict_cif(d[whole].assign(year=d.year.to_numpy()[::-1]), 5)[:, 0]
    loss = np.mean((d.had_risk - shuffled) ** 2 - (d.had_risk - d.risk) ** 2) / np.var(d.had_risk)
    assert model.permutation_importance(X=d[whole], y=follow_up(d)).importance["year"] == pytest.approx(
        loss, abs=0.02
    )
    new = recalibrate(model, d[whole], follow_up(d), 5).predict_cif(d[whole], 5)
    assert np.abs(new[:, 0] - d.risk).mean() < 0.01


def test_errors_of_rank_are_widened_as_far_as_the_folds_models_disagree():
    rng = np.random.default_rng(0)
    of_folds = rng.normal(size=(5, 400))
    noise = of_folds.sum(axis=0) - of_folds
    assert widening(noise) > 1.35 and widening(noise + 20 * rng.normal(size=400)) < 1.02
    d, X = cohort(300), pd.DataFrame(rng.normal(size=(300, 20))).add_prefix("x")
    result = cross_validate("cox", X, follow_up(d), 5, simple=False, bootstrap=0)
    as_given = run(d.assign(risk=result.risks["Cox"][:, 0, 0]))
    assert accounting(result).se["auc"] > 1.25 * accounting(as_given).se["auc"]


def test_shared_tables_count_people_and_not_weights():
    d = cohort(60).assign(weight=lambda d: np.where(d.risk > d.risk.quantile(0.95), 400.0, 20.0))
    shared = SharedValidation(run(d, "weight", groups=10))
    assert shared.risk_groups.n.min() >= 5 and shared.risk_groups.n.sum() == 120
    assert shared.incidence.at_risk.max() == 60


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 0.0001}, "Nobody entered before the horizon"),
        ({"window": 200}, "early enough"),
        ({"window": 3, "horizon": 5}, "in its place"),
        ({"covariates": np.zeros(3)}, "a row for each"),
        ({"censoring": "ipcw"}, "censoring"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(InputError, match=message):
        run(cohort(50, entry=True), "entry", **options)


def test_the_default_thresholds_suit_the_population_and_not_the_sample():
    status = np.arange(200) % 2
    y = pd.DataFrame({"time": 2.0 - status, "status": status, "weight": np.where(status, 1, 100)})
    risk = np.where(status, 0.2, 0.01)
    table = validate(y, risk, 1.5, measures=["net_benefit"], censoring="independent").measures
    assert sorted(set(table["measure"])) == ["net_benefit_0.01", "net_benefit_0.02", "net_benefit_0.04"]
