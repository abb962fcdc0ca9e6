"""Risks from a given time, over windows and for life: in `predict`, and in explanations."""

import numpy as np
import pandas as pd
import pytest

from age_cohort import by_age, model_by_age
from subforest import InputError, NoteWarning, load
from subforest.cli import commands
from subforest.tasks.predict import predict_cohort
from subforest.tasks.specs import FitSpec, PredictSpec

X, Y = by_age()
NEW = pd.DataFrame(
    {"marker": [0.5, -1, 1, 0, 0], "male": [1, 0, 0, 1, 1], "age_in": [55, 62.5, 75, 20, None]}
)
FEW, AGES = NEW[["marker", "male"]][:3], NEW.age_in[:3].to_numpy()


@pytest.fixture(scope="module")
def model():
    return model_by_age()


@pytest.fixture
def predict(model, tmp_path):
    def command(table=NEW[:3], metadata=None, **options):
        metadata = {"entry": "age_in", "horizons": [80]} if metadata is None else metadata
        model.save(tmp_path / "model.npz", metadata | {"time_unit": "years"})
        table.to_csv(tmp_path / "new.csv", index=False)
        files = {"model": tmp_path / "model.npz", "cohort": tmp_path / "new.csv", "out": tmp_path / "out.csv"}
        return *predict_cohort(PredictSpec.of(**files, read={}, **options)), load(files["model"])

    return command


def test_by_default_each_risk_runs_from_the_patients_own_entry(predict):
    with pytest.warns(NoteWarning, match="get no risk"):
        table, words, saved = predict(NEW, horizon=[70, 80])
    np.testing.assert_array_equal(table.given, NEW.age_in)
    np.testing.assert_allclose(table.risk_80[:3], saved.predict_cif(FEW, 80, given=AGES)[:, 0])
    limits = saved.predict_interval(FEW, 80, given=AGES)[:, 0]
    np.testing.assert_allclose(table[["risk_80_lower", "risk_80_upper"]][:3], limits)
    assert table.risk_70.notna().tolist() == [True, True, False, False, False]
    assert table.flag[2] == "no risk by 70: the given time is not before the horizon"
    assert "before the model begins" in table.flag[3] and "missing" in table.flag[4]
    assert "free of events at their own 'age_in', and run by 70 and by 80." in words


def test_a_horizon_that_all_are_past_is_left_out(predict):
    with pytest.warns(NoteWarning, match="No patient can have a risk by 70"):
        table = predict(horizon=[70, 80], given=75)[0]
    assert "risk_70" not in table and table.risk_80.notna().all()


def test_windows_and_lifetime_risks_are_near_the_truth(predict):
    table, words, _ = predict(given=60, window=[10], lifetime=True)
    own, ages = 0.02 * np.exp(0.6 * FEW.marker.to_numpy()[:, None]), np.arange(60.005, 120, 0.01)
    free = np.exp(-0.01 * np.cumsum(own + 0.01 * np.exp((ages - 60) / 10), axis=1))
    truth = 0.01 * np.cumsum(own * free, axis=1)[:, [999, -1]]
    np.testing.assert_allclose(table[["risk_next_10", "risk_lifetime"]], truth, atol=0.05)
    assert (table.risk_lifetime + table.competing_lifetime > 0.98).all() and "risk_80" not in table
    assert "at time 60, and run over the next 10 and for life" in words


def test_a_fits_windows_are_the_default_and_dates_count_from_its_start(predict):
    dated = FEW.assign(born="1950-03-17", seen=["2005-07-01", "2012-09-25", "2025-01-14"])
    table, _, saved = predict(dated, {"entry": "seen", "start": "born", "horizons": [], "windows": [5]})
    np.testing.assert_allclose(table.given, [55.29, 62.53, 74.83], atol=0.01)
    np.testing.assert_allclose(table.risk_next_5, saved.predict_cif(FEW, given=table.given, window=5)[:, 0])
    with pytest.raises(InputError, match="holds dates"):
        predict(dated, given="seen")


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"table": FEW}, "begins at time 5.*no column 'age_in'.*given"),
        ({"metadata": {"windows": [5]}}, "begins at time 5.*given"),
        ({"given": 0}, "before the model begins"),
        ({"given": 85}, "not before the horizon"),
        ({"given": 85, "window": [40]}, "after the model ends"),
        ({"given": "agein"}, "age_in"),
    ],
)
def test_a_risk_that_the_data_cannot_support_is_refused(predict, options, problem):
    with pytest.raises(InputError, match=problem):
        predict(**options)


def test_a_short_follow_up_gives_no_lifetime_risk(model, tmp_path):
    y = Y.assign(time=Y.time.clip(upper=76), status=Y.status * (Y.time <= 76))[Y.entry < 76]
    type(model)(**model.get_params()).fit(X.loc[y.index], y).save(tmp_path / "model.npz")
    with pytest.raises(InputError, match="no lifetime risk"):
        predict_cohort(PredictSpec.of(model=tmp_path, cohort="new.csv", out="o.csv", read={}, lifetime=True))


def test_explanations_are_of_each_patients_own_risk(model, predict):
    points = model.explain(FEW, given=AGES, window=10, against={"marker": 0.1, "male": 0.0})
    for row, age in enumerate(AGES):
        mixtures = pd.DataFrame({"marker": [0.1, FEW.marker[row]] * 2, "male": [0, 0, *[FEW.male[row]] * 2]})
        none, marker, male, both = 100 * model.predict_cif(mixtures, given=age, window=10)[:, 0]
        assert points.marker[row] == pytest.approx((marker - none + both - male) / 2)
        assert points.attrs["reference"][row] == pytest.approx(none)
    table = predict(window=[10], explain=True)[0]
    np.testing.assert_allclose(table.filter(like="points_next_10").sum(axis=1), 100 * table.risk_next_10)


def test_partial_dependence_is_over_the_population_that_can_have_the_risk(model):
    y = Y.assign(weight=np.where(Y.entry > 60, 4.0, 1))
    model = type(model)(**model.get_params()).fit(X, y)
    found = model.partial_dependence("marker", [65, 80], values=[1], subjects=len(X))
    for horizon, risk in zip(found.time, found.risk, strict=True):
        rows = y.entry < horizon
        risks = model.predict_cif(X[rows].assign(marker=1), horizon, given=y.entry[rows])[:, 0]
        assert risk == pytest.approx(np.average(risks, weights=y.weight[rows]))
    found = model.partial_dependence("marker", X=FEW, values=[1], given=60, window=10).risk.item()
    assert found == pytest.approx(model.predict_cif(FEW.assign(marker=1), 70, given=60).mean())


def test_a_fit_over_windows_leaves_a_model_and_an_equation_that_agree(tmp_path):
    X.assign(age_in=Y.entry, age_out=Y.time, status=Y.status)[:400].to_csv(tmp_path / "c.csv", index=False)
    options = {"window": [10], "method": "cox", "bootstrap": 0, "dependence": 0, "quiet": True}
    cohort, out = tmp_path / "c.csv", tmp_path / "fitted"
    commands.fit(FitSpec.of(cohort=cohort, out=out, read={"time": "age_out", "entry": "age_in"}, **options))
    saved, typed = (
        predict_cohort(PredictSpec.of(model=model, cohort=cohort, out="o.csv", read={}))[0]
        for model in (out, out / "equation.toml")
    )
    np.testing.assert_allclose(saved.given, Y.entry[:400])
    # Both hold the same steps. Between two, the file has a straight risk and the equation a constant hazard.
    differences = (saved.risk_next_10 - typed.risk_next_10).abs()
    assert differences.median() < 0.0005 and differences.max() < 0.01
