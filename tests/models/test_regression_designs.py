"""The regressions with delayed entry, weights, clusters and strata: against R, and against themselves."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from subforest import CauseSpecificCox, Cox, FineGray, InputError, load
from subforest.core.notes import collecting
from subforest.stats.regression.hazard import pooled_ends

DATA = Path(__file__).with_name("data")
D = pd.read_csv(DATA / "designs.csv").eval("time = exact")
R = json.loads((DATA / "designs_expected.json").read_text())
NEW = pd.DataFrame({"x": [-1, 0.5, 1.5], "arm": [0, 1, 0], "centre": ["a", "b", "c"]})
KINDS, PLAIN, STRATA = (Cox, CauseSpecificCox, FineGray), "x + arm", "x + arm + strata(centre)"
EVERYTHING, TIMES = ("entry", "weight", "cluster"), np.arange(1, 8)


def fit(kind, d, *fields, formula=PLAIN, **options):
    y = d[["time", "status", *(field for field in fields if field != "strata")]]
    return kind(formula=STRATA if "strata" in fields else formula, **options).fit(d, y)


def close(ours, theirs, tolerance=1e-6):
    np.testing.assert_allclose(np.asarray(ours, float), theirs, rtol=0, atol=tolerance)


def named(case):
    return "-".join([case["time"], *case["fields"]])


def estimates(model):
    return [*model.coef_, *model.predict_cif(NEW, 6).ravel(), *model.predict_cif(NEW, 6, given=2).ravel()]


def errors(model):
    limits = model.predict_interval(NEW, 6), model.predict_interval(NEW, 6, given=2)
    return [*model.se_, *np.ravel(limits)]


def codes(work):
    with collecting(pass_on=False) as notes:
        work()
    return {each.code: each for each in notes}


@pytest.mark.parametrize("r", R["cox"], ids=named)
def test_cox_models_match_coxph_and_survfit(r):
    d = D.assign(time=D[r["time"]])
    cox, both = fit(Cox, d, *r["fields"]), fit(CauseSpecificCox, d, *r["fields"])
    close([cox.coef_, cox.se_], [r["cox"]["coef"], r["cox"]["se"]])
    close(both.summary(2)[["coef", "se"]].T, [r["competing"]["coef"], r["competing"]["se"]])
    close(cox.loglik_, r["loglik"])
    close(cox.predict_cif(NEW, TIMES), risks := np.array(r["cox"]["risks"]))
    close(cox.predict_cif(NEW, 6, given=2)[:, 0], 1 - (1 - risks[:, 5]) / (1 - risks[:, 1]))
    close(both.predict_cif(NEW, 6)[:, 0], r["combined"])
    close(both.predict_cif(NEW, given=2, window=4)[:, 0], r["given"])
    if "zph" in r:
        close(cox.proportional_hazards().chi_square, r["zph"])


@pytest.mark.parametrize("r", R["fine_gray"], ids=named)
def test_fine_gray_matches_finegray(r):
    """Without delayed entry the errors are those of `crr`, which unlike these allow for the weights' own."""
    model = fit(FineGray, D.assign(time=D[r["time"]]), *r["fields"], censoring="independent")
    close(model.coef_, r["coef"])
    close(model.predict_cif(NEW, TIMES), r["risks"])
    if "entry" in r["fields"]:
        close(model.se_, r["se"])


def test_fine_grays_errors_by_cluster_match_mets():
    close(fit(FineGray, D, "cluster", censoring="independent").se_, R["clustered"])


@pytest.mark.parametrize("column", R["grouped"])
def test_fine_gray_finds_the_groups_of_censoring_and_matches_crr(column):
    d, r = D.assign(time=D[column]), R["grouped"][column]
    model = fit(FineGray, d)
    close([model.coef_, model.se_], [r["coef"], r["se"]])
    close(model.predict_cif(NEW, TIMES), r["risks"])
    assert "censoring depends on 'arm'" in codes(lambda: fit(FineGray, d))["censoring-groups"]
    assert abs(fit(FineGray, d, censoring="independent").coef_[1] - r["coef"][1]) > 0.01


def test_censoring_groups_are_formed_without_evidence_only_on_request():
    d = D[D.arm == 0]
    assert "censoring-groups" not in codes(lambda: fit(FineGray, d, formula="x"))
    assert "censoring-groups" in codes(lambda: fit(FineGray, d, formula="x", censoring="covariates"))
    with pytest.raises(InputError, match="censoring must be"):
        fit(FineGray, d, censoring="yes")


def test_fine_gray_allows_for_entry_that_depends_on_a_covariate():
    rng, n = np.random.default_rng(0), 12_000
    arm, latent = rng.integers(2, size=n), rng.exponential([[4], [2]], (2, n))
    d = pd.DataFrame({"arm": arm, "time": latent.min(axis=0), "status": 1 + latent.argmin(axis=0)})
    d = d.assign(entry=rng.uniform(0, 0.1 + 4 * arm) * (rng.random(n) < 0.9)).query("entry < time")
    assert abs(fit(FineGray, d, "entry", formula="arm").coef_[0]) < 0.1
    assert abs(fit(FineGray, d, "entry", formula="arm", censoring="independent").coef_[0]) > 0.2


def cut(d):
    """Every other patient's follow-up in two rows, in a shuffled table."""
    d = d.assign(id=np.arange(len(d)))
    middle = ((d.entry + d.time) / 2)[::2]
    parts = d[::2].assign(time=middle, status=0), d[::2].assign(entry=middle), d[1::2]
    return pd.concat(parts).sample(frac=1, random_state=0).reset_index(drop=True)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fields", [(), ("entry", "strata")], ids=["from 0", "entry and strata"])
class TestWhatMustChangeNothing:
    def test_a_weight_of_2_is_a_doubled_row(self, kind, fields):
        """Efron's handling of ties tells a doubled event from a heavier one, so Cox's events stay single."""
        d = D.assign(weight=1 + (D.x > 0) * ((D.status == 0) | (kind is FineGray)), id=D.index)
        weighted = fit(kind, d, "weight", *fields, penalty=3)
        close(
            estimates(weighted),
            estimates(fit(kind, d.loc[d.index.repeat(d.weight)], "id", *fields, penalty=3)),
        )

    def test_the_scale_of_the_weights(self, kind, fields):
        few, many = (fit(kind, D.assign(weight=D.weight * k), "weight", *fields) for k in (1e-4, 1e4))
        close([*estimates(few), *errors(few)], [*estimates(many), *errors(many)])

    def test_cutting_rows_in_two(self, kind, fields):
        d = D if fields else D.assign(entry=0.0)
        whole, parts = (
            fit(kind, d, *EVERYTHING, *fields[1:]),
            fit(kind, cut(d), *EVERYTHING, "id", *fields[1:]),
        )
        close([*estimates(parts), *errors(parts)], [*estimates(whole), *errors(whole)])
        close(parts.proportional_hazards(), whole.proportional_hazards())

    def test_copies_within_a_cluster_narrow_no_interval(self, kind, fields):
        d = D.assign(cluster=D.index)
        once, thrice = (fit(kind, d.loc[d.index.repeat(k)], "cluster", *fields) for k in (1, 3))
        close(errors(thrice), errors(once), 1e-6 if kind is FineGray else 0.01)  # copies are Efron's ties
        tests = thrice.proportional_hazards().chi_square
        np.testing.assert_allclose(tests, once.proportional_hazards().chi_square, 0.05, 0.05)


@pytest.mark.parametrize("kind", KINDS)
def test_entry_at_0_changes_nothing(kind):
    plain = fit(kind, D)
    for entry in 0.0, 1e-9:  # the second takes the way of delayed entry
        close(estimates(fit(kind, D.assign(entry=entry), "entry")), estimates(plain))
    close(errors(fit(kind, D.assign(entry=0.0), "entry")), errors(plain))


@pytest.mark.parametrize("kind", KINDS)
def test_intervals_are_those_of_the_infinitesimal_jackknife(kind):
    """Each cluster's weight is nudged, and the model refitted. Without censoring Fine-Gray's is exact too.

    Intervals interpolate within pools of events, so the times are ends of the event's pools.
    """
    d = D[D.status > 0].assign(cluster=lambda d: d.cluster % 21)
    hazard = (model := fit(kind, d, "weight", "cluster"))._hazards[0]
    start, stop = hazard.times[pooled_ends(hazard.events)[[2, 7]]]

    def both(predict):
        return np.hstack([predict(NEW, stop), predict(NEW, stop, given=start)])

    risk, limits = both(model.predict_cif), both(model.predict_interval)
    nudged = (d.assign(weight=d.weight * (1 + 1e-4 * (d.cluster == c))) for c in range(21))
    changes = [both(fit(kind, each, "weight").predict_cif) - risk for each in nudged]
    error = np.linalg.norm(changes, axis=0) / 1e-4
    if kind is not CauseSpecificCox:
        limits, risk = 1 - limits, 1 - risk
    ours = np.ptp(np.log(-np.log(limits)), axis=2) / (2 * 1.96) * -risk * np.log(risk)
    np.testing.assert_allclose(ours, error, rtol=0.01 if kind is Cox else 0.05)


def test_strata_that_are_the_clusters_keep_their_baselines_error():
    d = D.assign(centre=D.cluster % 4, cluster=D.cluster % 4)
    typical = {"x": [0.1] * 4, "arm": [0.5] * 4, "centre": [0, 1, 2, 3]}
    plain, robust = (fit(Cox, d, "strata", *more).predict_interval(typical, 4) for more in ([], ["cluster"]))
    close(robust, plain, 0.02)


def test_a_test_of_more_terms_than_clusters_is_not_given():
    model = fit(Cox, D.assign(cluster=D.cluster % 3), "cluster", formula="x + arm + centre")
    for table in model.wald_tests(), model.proportional_hazards():
        assert table.p_value.isna().tolist() == [False, False, False, True]


def test_smooth_terms_weigh_their_evidence_by_cluster():
    d = D.assign(cluster=D.index)
    once, often = (fit(CauseSpecificCox, d.loc[d.index.repeat(k)], "cluster", smooth=True) for k in (1, 6))
    close(often.predict_interval(NEW, 6), once.predict_interval(NEW, 6), 0.025)


AGES = D.assign(entry=D.entry + 50, time=D.time + 50)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fields", [(), ("strata",)])
def test_a_lone_early_event_ruins_no_curve(kind, fields):
    early = pd.concat([AGES, AGES[:1].assign(entry=40, time=41, status=1)], ignore_index=True)
    if fields:  # the other strata are under way by then
        early.loc[(early.centre != early.centre[0]) & (early.entry == 50), "entry"] = 30
    models = fit(kind, early, "entry", *fields), fit(kind, early[:-1], "entry", *fields)
    close(*(model.predict_cif(early[:1], 56) for model in models))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fields", [("entry",), (*EVERYTHING, "strata")], ids=["entry", "all"])
def test_files_and_equations_keep_the_risks_from_any_age(kind, fields, tmp_path):
    model, new = fit(kind, AGES, *fields), D[:40]
    own = {"given": np.linspace(50, 53, 40), "window": [1, 3]}
    risks, limits = model.predict_cif(new, **own), model.predict_interval(new, **own)
    close(risks[7], model.predict_cif(new[7:8], own["given"][7] + np.array([1, 3]), given=own["given"][7])[0])
    model.save(tmp_path / "exact.npz", exact=True)
    close(load(tmp_path / "exact.npz").predict_interval(new, **own), limits, 1e-12)
    model.save_equation(tmp_path / "exact.toml", exact=True)
    close(load(tmp_path / "exact.toml").predict_cif(new, **own), risks)

    model.save(tmp_path / "model.npz", {"horizons": [53, 56]})
    (stored := load(tmp_path / "model.npz")).save_equation(tmp_path / "model.toml", [53, 56])
    equation = load(tmp_path / "model.toml")
    assert stored.first_time_ == equation.first_time_ == 50
    close(stored.predict_cif(new, [53, 56], given=50), model.predict_cif(new, [53, 56], given=50), 0.002)
    close(stored.predict_interval(new, 56, given=53), model.predict_interval(new, 56, given=53), 0.03)
    close(equation.predict_cif(new, **own), stored.predict_cif(new, **own), 0.003)


def test_a_risk_from_a_late_time_needs_no_chance_of_reaching_it():
    model, frail = fit(CauseSpecificCox, D), {"x": 9, "arm": 0}
    assert model.extrapolate("x").predict_causes(frail, 5).sum() > 1 - 1e-12
    assert 0.9 < model.predict_cif(frail, 8, given=5)[0, 0] <= 1


def test_fine_gray_gives_no_risk_where_its_causes_leave_nobody_free():
    new = pd.DataFrame({"x": [0, 6], "arm": 0})
    risks, flags = fit(FineGray, D).extrapolate("x").predict_flagged(new, 12, given=9)
    assert np.isnan(risks[:, 0, 0]).tolist() == [False, True] and "free of events" in flags[1]


def test_a_patient_who_lacks_a_value_keeps_their_own_times():
    d = D.assign(x=D.x.where(D.index % 7 > 0))
    model, new = fit(CauseSpecificCox, d, *EVERYTHING, "strata", missing="impute", imputations=2), d[:8]
    together = model.predict_interval(new, given=np.arange(8) / 2, window=3)
    close(together[7], model.predict_interval(new[7:], given=3.5, window=3)[0])


def test_an_unknown_stratum_is_refused(tmp_path):
    model = fit(Cox, D, "strata")
    model.save_equation(tmp_path / "model.toml", [5])
    new = pd.concat([NEW] * 10, ignore_index=True)
    new.loc[1, "centre"] = "z"
    for each in model, load(tmp_path / "model.toml"):
        close(each.predict_cif(NEW, 5), model.predict_cif(NEW, 5), 0.002)
        with pytest.raises(InputError, match="does not know"):
            each.predict_cif(new, 5)
    with pytest.raises(InputError, match="stratum 'centre' is missing"):
        fit(Cox, D.assign(centre=D.centre.where(D.index > 0)), "strata")


def test_a_file_holds_nothing_of_a_small_stratum(tmp_path):
    d = D.assign(centre=np.where(D.index < 7, "d", D.centre))
    model = fit(CauseSpecificCox, cut(d), "entry", "id", "strata")  # 11 rows, but 7 people
    model.save(tmp_path / "model.npz")
    model.save_equation(tmp_path / "model.toml")
    assert np.isfinite(model.predict_cif(d[:9], 2)).all()
    for name in "model.npz", "model.toml":
        risks, flags = load(tmp_path / name).predict_flagged(d[:9], 2)
        assert np.isnan(risks[:, 0, 0]).sum() == 7 and "too few patients" in flags[0]


def test_a_file_holds_no_sum_over_a_stratums_few_events(tmp_path):
    d = D.assign(status=D.status.where((D.centre != "c") | (D.status != 1) | (D.index < 12), 0))
    assert 0 < np.sum((d.centre == "c") & (d.status == 1)) < 5
    fit(Cox, d, "weight", "strata").save(tmp_path / "model.npz")
    stored = load(tmp_path / "model.npz")
    assert not stored._dependence[2].crossed.any() and stored._dependence[1].crossed.all()
    close(stored._strata[2].hazards[0].means, [[D.x.mean(), D.arm.mean()]])


def test_a_term_of_few_people_is_withheld_however_many_rows_they_have(tmp_path):
    d = D.assign(carrier=1 * (D.index < 3), id=D.index).loc[D.index.repeat(3)]
    fit(Cox, d, "id", formula="x + carrier").save(tmp_path / "model.npz")
    assert np.isnan(load(tmp_path / "model.npz").coef_).tolist() == [False, True]


def test_a_risk_past_a_stratums_follow_up_is_flagged(tmp_path):
    short = (D.centre == "b") & (D.time > 4)
    model = fit(Cox, D.assign(time=D.time.mask(short, 4), status=D.status.mask(short, 0)), "strata")
    model.save_equation(tmp_path / "model.toml", [6])
    for each in model, load(tmp_path / "model.toml"):
        assert list(each.predict_flagged(NEW, 6)[1]) == [1] and not each.predict_flagged(NEW, 3)[1]
    assert (model.predict_interval(NEW, 6)[:, 0, 1] == 1).tolist() == [False, True, False]


def test_strata_absorb_their_own_features_and_can_interact():
    d = D.assign(beds=D.centre.map({"a": 100, "b": 250, "c": 900}))
    model = fit(Cox, d, formula=f"{STRATA} + beds")
    close(model.coef_, [*fit(Cox, d, "strata").coef_, np.nan])
    assert model.hazard_ratios().hazard_ratio.isna().tolist() == [False, False, True]
    alone = [fit(Cox, own, formula="x").coef_[0] for _, own in d.groupby("centre")]
    close(fit(Cox, d, formula="strata(centre) + x:strata(centre)").coef_, alone)
    with pytest.raises(InputError, match="one strata"):
        fit(Cox, d, formula="x + strata(centre, arm)")


def test_matched_pairs_give_the_ratio_of_discordant_pairs_and_no_risks():
    exposed = np.repeat([[1, 0], [0, 1], [1, 1]], [900, 300, 300], axis=0).ravel()
    d = pd.DataFrame({"x": exposed, "pair": np.arange(3000) // 2, "time": 1, "status": [1, 0] * 1500})
    model = fit(Cox, d, formula="x + strata(pair)")
    close([model.coef_[0], model.se_[0]], [np.log(3), np.sqrt(1 / 900 + 1 / 300)])
    with pytest.raises(InputError, match="matched sets"):
        model.predict_cif(d, 1)
