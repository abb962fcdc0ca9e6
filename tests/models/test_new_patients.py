"""A model meets values that it was not made for: other units, empty columns and rare values."""

import numpy as np
import pandas as pd
import pytest

from subforest import (
    CauseSpecificCox,
    InputError,
    NoteWarning,
    RiskEnsemble,
    SubdistributionForest,
    load,
    recalibrate,
)
from subforest.core.outcome_frames import as_outcome
from subforest.core.phrases import entered_by
from subforest.models.covariates.development import summarise
from subforest.models.covariates.schema import Schema
from subforest.tasks.predict import predict_cohort
from subforest.tasks.specs import PredictSpec


def patients(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.normal(65, 12, n).round(),
            "acr": rng.lognormal(2.5, 1.6, n).round(2) + 0.01,
            "weight": rng.lognormal(4.3, 0.18, n).round(1),
            "glucose": rng.lognormal(1.8, 0.3, n).round(1),
        }
    )
    rates = 0.05 * np.column_stack([np.ones(n), (X.acr / 12) ** 0.5, np.exp((X.age - 65) / 15)])
    waits = rng.exponential(1 / rates)
    return X, pd.DataFrame({"time": waits.min(axis=1), "status": waits.argmin(axis=1)})


@pytest.fixture(scope="module")
def model():
    return CauseSpecificCox(missing="indicator").fit(*patients(1500, 0))


@pytest.fixture
def predict(tmp_path):
    def command(model, table, **options):
        model.save(tmp_path / "model.npz")
        table.to_csv(tmp_path / "new.csv", index=False)
        files = {"model": tmp_path / "model.npz", "cohort": tmp_path / "new.csv", "out": tmp_path / "out.csv"}
        with entered_by("command"):
            return predict_cohort(PredictSpec.of(**files, horizon=[3], read={}, **options))[0]

    return command


@pytest.mark.parametrize(("column", "factor"), [("acr", 8.84), ("acr", 10), ("weight", 2.2), ("glucose", 18)])
@pytest.mark.parametrize("power", [1, -1])
def test_a_column_in_another_unit_is_refused(model, column, factor, power):
    for seed in range(1, 6):
        X = patients(300, seed)[0]
        X[column] *= factor**power
        with pytest.raises(InputError, match=f"'{column}'.*unit.*='{column}'"):
            model.predict_cif(X, 3)


def test_the_ensembles_short_cut_for_plain_tables_sees_it_too():
    model, X = RiskEnsemble(0, random_state=0).fit(*patients(600, 0)), patients(600, 1)[0]
    X = X.assign(acr=(X.acr / 8.84).clip(0.02))[X.age.between(40, 90)]
    with pytest.raises(InputError, match="times lower"):
        model.predict_cif(X, 3)
    assert model.extrapolate("acr").predict_cif(X, 3).shape == (len(X), 1)


def test_another_case_mix_is_not_refused(model):
    X, y = patients(3000, 1)
    risk = model.predict_cif(X, 3)[:, 0]
    groups = [X.age > 80, X.age < 50, X.acr > 30, X.acr > 300, X.acr < 3, X.weight > 100, y.status == 1]
    groups += [risk > np.quantile(risk, 0.9), risk < np.quantile(risk, 0.1)]
    for group in groups:
        for size in 10, 30, 3000:
            assert np.isfinite(model.predict_cif(X[group][:size], 3)).all()


def test_one_run_names_every_column_and_the_options_settle_them(model, predict):
    X = patients(400, 1)[0]
    X = X.assign(acr=X.acr * 8.84, age=X.age * 12, weight=X.weight.mask(X.index < 8, 999))
    with pytest.raises(InputError) as stop:
        predict(model, X)
    assert len(str(stop.value).splitlines()) == 3
    assert all(
        text in str(stop.value) for text in ("--extrapolate acr", "--extrapolate age", "--missing weight=999")
    )
    assert predict(model, X, extrapolate=["acr", "age", "weight"]).risk_3.notna().all()


def test_a_zero_is_taken_for_a_code_only_where_nobody_comes_near_it(model):
    X = patients(400, 1)[0]
    with pytest.raises(InputError, match="weight=0"):
        model.predict_cif(X.assign(weight=X.weight.mask(X.index < 8, 0)), 3)
    assert model.predict_cif(X.assign(acr=X.acr.mask(X.index < 8, 0)), 3).shape == (400, 1)


def test_an_empty_column_flags_its_rows_beside_their_other_flags(model):
    X, y = patients(400, 1)
    X = X.assign(acr=np.nan, age=X.age.mask(X.index == 0, 700))
    flags = model.predict_flagged(X, 3)[1]
    assert flags[0] == "age is far outside the training range; nobody has a value of acr"
    assert len(flags) == len(X)
    with pytest.raises(InputError, match="Nobody has a value of 'acr'"):
        recalibrate(model, X, y, 3)


def with_carriers(count, seed=0):
    """A carrier has 20 times the hazard, and a risk of 66% by time 3. Others have 5%."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=1500), "mutation": (np.arange(1500) < count).astype(int)})
    waits = rng.exponential(
        1 / np.column_stack([np.full((1500, 1), 0.05), 0.02 * 20.0**X.mutation, X.x * 0 + 0.05])
    )
    return X, pd.DataFrame({"time": waits.min(axis=1), "status": waits.argmin(axis=1)})


CODINGS = {
    "number": lambda carrier: carrier,
    "text": lambda carrier: np.where(carrier, "yes", "no"),
    "level": lambda carrier: np.where(carrier, "c", np.array(["a", "b"])[carrier.index % 2]),
    "one of many levels": lambda carrier: np.where(carrier, "c", [f"g{i % 35}" for i in carrier.index]),
}


@pytest.mark.parametrize("coding", CODINGS)
def test_the_ensemble_learns_from_nine_carriers(coding):
    X, y = with_carriers(9)
    X["mutation"] = CODINGS[coding](X.mutation)
    risks = RiskEnsemble(random_state=0).fit(X, y).predict_cif(X, 3)[:, 0]
    assert risks[:9].mean() > 0.3
    assert risks[9:].mean() == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize(("count", "coding"), [(9, "number"), (15, "text"), (9, "level")])
def test_a_rare_value_whose_carriers_fared_otherwise_gets_no_risk(count, coding, predict, tmp_path):
    X, y = with_carriers(count)
    model = SubdistributionForest(10, random_state=0).fit(X.assign(mutation=CODINGS[coding](X.mutation)), y)
    new = pd.DataFrame({"x": [0.0, 0.0], "mutation": CODINGS[coding](pd.Series([1, 0]))})
    result = predict(model, new, explain=True, no_intervals=True)
    assert result.filter(regex="risk|competing|points").isna().mean(axis=1).tolist() == [1, 0]
    assert result.flag.notna().tolist() == [True, False]
    assert load(tmp_path / "model.npz").predict_interval(new, 3)[0].tolist() == [[0, 1]]
    assert predict(model, new, extrapolate=["mutation"]).risk_3.notna().all()


def test_only_the_rare_level_whose_carriers_fared_otherwise_loses_its_risk(predict):
    X, y = with_carriers(9)
    X["mutation"] = np.select([X.index < 9, X.index < 24, X.index % 2 > 0], list("cdb"), "a")
    y.loc[30:44], X.loc[30:44, "mutation"] = (60.0, 0), "e"  # nothing ever happens to these
    model, new = SubdistributionForest(10, random_state=0).fit(X, y), X.iloc[[0, 10, 30, 100]]
    result = predict(model, new, no_intervals=True)
    assert result.risk_3.isna().tolist() == [True, False, True, False]
    assert result.flag.notna().tolist() == [True, True, True, False]


@pytest.mark.parametrize("count", [0, 4])
def test_a_model_does_not_tell_the_outcomes_of_under_five_carriers(count, predict):
    X, y = with_carriers(count)
    y.loc[X.mutation == 1] = 0.01, 1
    result = predict(RiskEnsemble(0, random_state=0).fit(X, y), X[:1].assign(mutation=1))
    assert result.risk_3.notna().all() and "too few patients" in result.flag[0]
    assert result[["risk_3_lower", "risk_3_upper"]].to_numpy().tolist() == [[0, 1]]


def test_a_model_file_does_not_list_a_rare_value():
    X, y = with_carriers(1)
    model = RiskEnsemble(0, random_state=0).fit(X.assign(mutation=X.mutation * 3.7), y)
    assert model.schema_.common_values == {"mutation": [0.0]}
    assert "mutation" not in model.schema_.ranges.keys() | model.schema_.usual


@pytest.mark.parametrize("n", [40, 240, 6000])
@pytest.mark.parametrize("extremes", [(2e5, 48731.7e3), (-2e5, -3e6)])
def test_no_summary_follows_one_extreme_value(n, extremes):
    (X, y), found = patients(n, 0), []
    for extreme in extremes:
        X.loc[0, "acr"] = extreme
        schema, x = Schema.learn(X)
        found.append((schema, summarise(schema, x, as_outcome(y))))
    assert found[0] == found[1] and np.abs(schema.ranges["acr"]).max() < 1e5
    age = found[0][1]["covariates"]["age"]
    assert (age["mean"], age["sd"]) == pytest.approx((X.age.mean(), X.age.std()), abs=0.05)


def test_the_plausible_range_holds_the_training_values_and_a_tail_that_a_sample_misses():
    X = patients(60_000, 0)[0].assign(count=lambda X: (X.index % 50 == 0) + 5.0 * (X.index % 6000 == 1))
    X.loc[:1, "glucose"] = 0
    for size in 100, 1000, len(X):
        schema, x = Schema.learn(X[:size])
        assert ((x < schema.bounds[0]) | (x > schema.bounds[1])).sum() <= 1


def test_a_tick_box_in_a_table_is_read_with_a_note():
    X = pd.DataFrame({"smoker": [1, np.nan] * 20})
    with pytest.warns(NoteWarning, match="tick boxes.*'smoker'"):
        assert Schema.learn(X)[1][:2, 0].tolist() == [1, 0]
