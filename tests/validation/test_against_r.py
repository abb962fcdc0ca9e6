"""Every measure against R: on our simulated cohort and, where they are at hand, on breast and mgus2."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from subforest import Cox, FineGray, kfre, validate
from subforest.stats.sorted_risks import Ranking
from subforest.validation import neighbour_curve

EXACT, SMOOTH, ITERATED = 1e-10, 1e-9, 1e-6
TOLERANCES = {
    **dict.fromkeys(["observed", "oe", "c_harrell", "c_wolbers", "c_wolbers_admin", "auc", "brier"], EXACT),
    **dict.fromkeys(["calibration_intercept", "calibration_slope"], ITERATED),
}


@pytest.fixture(params=["simulated", "breast", "mgus2"])
def cohort(request):
    name = request.param
    ours = name == "simulated"
    folder = Path(__file__).parent / "data" if ours else request.getfixturevalue("reference") / "validation"
    expected = json.loads((folder / f"{name}_expected.json").read_text())
    rows, subjects = (pd.read_csv(folder / f"{name}{part}.csv") for part in ("", "_per_subject"))
    return rows, subjects, expected


@pytest.fixture(params=["ignoring", "accounting"])
def approach(request):
    return request.param


def run(rows, horizon, **options):
    risk = rows[f"risk_{horizon}"]
    options |= {"bootstrap": 0, "censoring": "independent"}  # in mgus2, it depends on the risk
    return validate(rows.time, rows.status, risk, float(horizon), rows.admin_time, **options)


def under(table, approach):
    return table[table.approach == approach]


def assert_close(found, expected, tolerance):
    fields = [field for field in ("estimate", "se", "lower", "upper") if field in expected]
    assert [found[f] for f in fields] == pytest.approx([expected[f] for f in fields], abs=tolerance, rel=0)


def test_measures(cohort, approach):
    rows, _, expected = cohort
    for horizon, both in expected["horizons"].items():
        known = both[approach]
        thresholds = [entry["threshold"] for entry in known["net_benefit"]]
        found = under(run(rows, horizon, thresholds=thresholds).measures, approach).set_index("measure")
        d = known["royston_d"]["ties_mean"]
        checks = {name: (known[name], tolerance) for name, tolerance in TOLERANCES.items() if name in known}
        checks |= {name: ({"estimate": known[name]}, EXACT) for name in ("c_ipcw", "ipa")}
        checks |= {
            name: ({"estimate": known["nne_default"][name]}, SMOOTH) for name in neighbour_curve.ERRORS
        }
        for name, key in ("net_benefit", "model"), ("treat_all", "treat_all"):
            checks |= {
                f"{name}_{e['threshold']}": ({"estimate": e[key]}, EXACT) for e in known["net_benefit"]
            }
        checks["mean_predicted"] = {"estimate": both["mean_predicted"]}, EXACT
        checks |= {"royston_d": (d, ITERATED), "r2_d": ({"estimate": d["r2"]}, ITERATED)}
        assert set(checks) == set(found.index)
        for name, (values, tolerance) in checks.items():
            assert_close(found.loc[name], values, tolerance)


def test_risk_groups(cohort, approach):
    rows, _, expected = cohort
    for horizon, both in expected["horizons"].items():
        found = under(run(rows, horizon, measures="observed").risk_groups, approach)
        groups = found.rename(columns={"observed": "estimate"}).to_dict("records")
        for group, known in zip(groups, both[approach]["deciles"], strict=True):
            assert group["n"] == known["n"]
            assert group["mean_predicted"] == pytest.approx(known["mean_predicted"], abs=EXACT)
            # R has no interval for a risk of 0 or 1.
            assert_close(
                group, known if 0 < known["estimate"] < 1 else {"estimate": known["estimate"]}, EXACT
            )


def test_pseudo_values_and_curve(cohort, approach):
    rows, subjects, expected = cohort
    for horizon, both in expected["horizons"].items():
        known, ranking = both[approach], Ranking(rows[f"risk_{horizon}"].to_numpy())
        result = run(rows, horizon, bandwidth=0.05)
        pseudo = result.pseudo_values()[float(horizon), approach].to_numpy()
        np.testing.assert_allclose(pseudo, subjects[f"pseudo_{approach}_{horizon}"], atol=SMOOTH, rtol=0)
        found = under(result.measures, approach).set_index("measure").estimate
        for name in neighbour_curve.ERRORS:
            assert found[name] == pytest.approx(known["nne_005"][name], abs=SMOOTH)
        assert neighbour_curve.default_bandwidth(ranking) == pytest.approx(
            known["nne_default"]["bandwidth"], rel=0.005
        )
        if (column := f"nne_005_{approach}_{horizon}") in subjects:
            curve = under(result.calibration_curves, approach)
            by_risk = subjects[column].groupby(ranking.risk).first()
            np.testing.assert_allclose(curve.observed, by_risk[curve.predicted], atol=SMOOTH, rtol=0)


def test_decision_curve(cohort, approach):
    rows, _, expected = cohort
    compared = 0
    for horizon, both in expected["horizons"].items():
        curve = under(run(rows, horizon, measures="observed").decision_curves, approach).set_index(
            "threshold"
        )
        for known in (entry for entry in both[approach]["net_benefit"] if entry["threshold"] in curve.index):
            found = curve.loc[known["threshold"], ["n_positive", "net_benefit", "treat_all"]].tolist()
            assert found == pytest.approx(
                [known["n_positive"], known["model"], known["treat_all"]], abs=EXACT
            )
            compared += 1
    assert compared >= 2


@pytest.mark.parametrize(
    ("model", "key"), [(FineGray(censoring="independent"), "fine_gray"), (Cox(), "cox_efron")], ids=str
)
def test_regression(cohort, model, key):
    rows, _, expected = cohort
    known = expected[key]
    fit = model.fit(rows[known["covariates"]], rows[["time", "status"]])
    found = [*fit.coef_, *fit.se_, fit.loglik_]
    assert found == pytest.approx([*known["coef"], *known["se"], known["loglik"]], abs=ITERATED, rel=0)
    for horizon, risks in known.get("cif", {}).items():
        assert fit.predict_cif(rows[:3], float(horizon))[:, 0] == pytest.approx(risks, abs=ITERATED)


@pytest.mark.parametrize(("region", "suffix"), [("non-north-america", "non_na"), ("north-america", "na")])
@pytest.mark.parametrize(("unit", "column"), [("mg/g", "acr_mg_g"), ("mg/mmol", "acr_mg_mmol")])
def test_kfre(reference, region, suffix, unit, column):
    rows = pd.read_csv(reference / "validation" / "kfre.csv")
    risks = kfre(rows.age, rows.male, rows.egfr, rows[column], acr_unit=unit, years=[2, 5], region=region)
    np.testing.assert_allclose(risks, rows[[f"risk_2y_{suffix}", f"risk_5y_{suffix}"]], atol=1e-12, rtol=0)
