"""What holds for every model in the registry, through the library and through the commands."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone

from subforest import FineGray, InputError, NoteWarning, cross_validate, load, read_cohort, validate
from subforest.cli import app, plain_errors
from subforest.core.outcome import DESIGN
from subforest.models.registry import METHODS


def patients(n=600, seed=0):
    """Synthetic. Creatinine drives dialysis, age drives death, and men are more often transplanted."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "creatinine": rng.lognormal(0.2, 0.35, n).round(2),
            "age": rng.uniform(30, 90, n).round(),
            "sex": rng.integers(2, size=n),
            "ward": rng.choice(["east", "north", "west"], n),
        }
    )
    rates = [0.5, 0.4 * frame.creatinine**3, 0.5 * np.exp((frame.age - 60) / 12), 0.1 + 0.5 * frame.sex]
    times = [1000 * rng.exponential(1 / rate, n) for rate in rates]
    return frame, pd.DataFrame({"time": np.ceil(np.min(times, axis=0)), "status": np.argmin(times, axis=0)})


X, Y = patients()
TIMES = [200, 600]
LABELS = {0: "alive", 1: "dialysis", 2: "death", 3: "transplant"}
READ = ["--time", "time", "--event", "dialysis", "--competing", "death,transplant", "--censored", "alive"]


def build(name):
    return METHODS[name].build(**METHODS[name].for_cohorts, n_estimators=40, random_state=0)


@pytest.fixture(scope="module", params=list(METHODS))
def model(request):
    return build(request.param).fit(X, Y)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run a command in a scratch folder, without rendering figures. Gives its code and standard error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("subforest.reports.plots.style.render", lambda *_: b"")

    def run(*arguments):
        with pytest.raises(SystemExit) as stop, plain_errors():
            warnings.simplefilter("always")
            app([*map(str, arguments), "--quiet"])
        return stop.value.code, capsys.readouterr().err

    return run


def test_the_predictions_agree_with_each_other(model):
    causes = model.predict_causes(X, np.linspace(0, model.last_time_, 30))
    assert causes.shape == (600, 30, 3) and model.causes_ == [1, 2, 3]
    assert np.nanmin(np.diff(causes, axis=1)) >= 0 and np.nanmax(causes) <= 1
    assert isinstance(model, FineGray) or np.nansum(causes, axis=2).max() <= 1 + 1e-12
    causes, both = model.predict_causes(X, TIMES), model.predict_risks(X, TIMES)
    np.testing.assert_array_equal(
        both, np.stack([causes[..., 0], causes[..., 1:].sum(axis=2).clip(max=1)], axis=2)
    )
    np.testing.assert_array_equal(model.predict_cif(X, TIMES[::-1]), causes[:, ::-1, 0])
    assert 0 <= model.predict(X).min() < model.predict(X).max() <= 1
    assert model.predict_causes(X[:0], TIMES).shape == (0, 2, 3)


@pytest.mark.parametrize("name", [name for name in METHODS if name != "cox"])
def test_each_cause_has_its_own_risk_under_its_own_label(name):
    options = {"event": "dialysis", "competing": ["transplant", "death"], "censored": "alive"}
    cohort = read_cohort(X.assign(time=Y.time, status=Y.status.map(LABELS)), time="time", **options)
    model = build(name).fit(cohort.covariates, cohort.outcome)
    assert model.causes_ == ["dialysis", "transplant", "death"]
    for label, code in ("death", 2), ("transplant", 3):
        swapped = Y.status.replace({code: 1, 1: code})
        oe = validate(Y.time, swapped, model.predict_cif(X, 600, label), 600, measures="oe").measures
        assert oe.estimate.iloc[-1] == pytest.approx(1, abs=0.1)
    importance = {cause: model.permutation_importance(cause=cause) for cause in ("death", "transplant")}
    assert importance["death"].index[0] == "age" and importance["death"]["lower"].iloc[0] > 0
    assert importance["transplant"].loc["sex", "importance"] > importance["transplant"].loc["ward", "upper"]
    young, old = model.partial_dependence("age", 600, values=[35, 85], cause="death").risk
    assert old > young + 0.15


def test_importance_on_new_subjects_is_the_fall_in_the_score(model):
    new, outcome = patients(3000, seed=1)
    shuffled = new.assign(creatinine=np.random.default_rng(0).permutation(new.creatinine))
    found = model.permutation_importance(X=new, y=outcome).loc["creatinine"]
    assert found.lower < model.score(new, outcome) - model.score(shuffled, outcome) < found.upper


def test_importance_finds_the_few_among_many_covariates():
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(300, 450))
    y = np.column_stack([rng.exponential(np.exp(-2 * wide[:, 321])), np.ones(300)])
    table = FineGray(penalty=300).fit(wide, y).permutation_importance()
    assert table.index[0] == "x321" and table.importance.notna().sum() <= 100


def test_a_stored_model_predicts_the_same_and_holds_no_rows(model, tmp_path):
    model.save(tmp_path / "exact.npz", exact=True)
    model.save(tmp_path / "model.npz")
    exact, saved = load(tmp_path / "exact.npz"), load(tmp_path / "model.npz")
    for stored, like in (exact, model), (pickle.loads(pickle.dumps(model)), saved):
        assert type(stored) is type(model) and stored.get_params() == model.get_params()
        np.testing.assert_array_equal(stored.predict_causes(X, TIMES), like.predict_causes(X, TIMES))
    with pytest.raises(InputError, match="needs the training rows"):
        load(tmp_path / "model.npz").partial_dependence("age", 200)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table])
def test_polars_and_arrow_go_by_name(model, convert):
    expected = model.predict(X)
    np.testing.assert_array_equal(model.predict(convert(X.iloc[:, ::-1])), expected)
    again = type(model)(**model.get_params()).fit(convert(X), convert(Y))
    np.testing.assert_array_equal(again.predict(X), expected)


@pytest.mark.parametrize("name", METHODS)
def test_a_masked_value_is_missing(name):
    numbers = X[["creatinine", "age"]].to_numpy()
    masked = np.ma.array(numbers, mask=np.outer(np.arange(600) % 3 == 0, [True, False]))
    model, plain = build(name).fit(masked, Y), masked.filled(np.nan)
    np.testing.assert_array_equal(model.predict(masked), build(name).fit(plain, Y).predict(plain))
    with pytest.raises(InputError, match="missing or not a probability"):
        validate(Y.time, Y.status, np.ma.array(model.predict(masked), mask=masked.mask[:, 0]), 200)


def test_the_same_labels_in_another_order_are_refused(model):
    risk = pd.Series(model.predict(X))
    for attempt in (
        lambda: type(model)().fit(X, Y[::-1]),
        lambda: model.score(X[::-1], Y),
        lambda: validate(Y.time, Y.status, risk[::-1], 200),
        lambda: validate(Y.time, Y.status, {"a": risk}, 200, subgroups={"men": X.sex[::-1] == 1}),
        lambda: cross_validate(model, X, Y, 200, subgroups={"men": X.sex[::-1] == 1}),
        lambda: cross_validate(model, X, Y, 200, subgroups=X.sex[::-1]),
    ):
        with pytest.raises(InputError, match="same index labels in different orders"):
            attempt()


@pytest.mark.parametrize("column", ["entry", "Entry_Time", "tstart", "t_in", "weight", "sampwt", "cluster"])
def test_a_column_of_y_is_used_or_refused(model, column):
    y = Y.assign(**{column: np.arange(len(Y)) // 3 if column == "cluster" else Y.time / 2})
    if column in DESIGN and model.kind != "forest":
        fitted = clone(model).fit(X, y)
        assert not np.allclose(fitted.predict_interval(X, TIMES), model.predict_interval(X, TIMES))
    else:
        with pytest.raises(InputError, match=DESIGN.get(column, "would not be used")):
            clone(model).fit(X, y)


def test_another_unit_or_coding_is_refused_by_name(model):
    with pytest.raises(InputError, match=r"'creatinine' \(600 of 600 .*'sex' \(\d+ of 600 outside 0 to 1"):
        model.predict(X.assign(creatinine=88.4 * X.creatinine, sex=X.sex + 1))
    with pytest.raises(InputError, match="'creatinine'"):
        model.predict(X.assign(creatinine=X.creatinine / 88.4))
    with pytest.raises(InputError, match=r"'ward' .* where the model knows"):
        model.predict(X.assign(ward=X.ward.str[0]))
    with pytest.raises(InputError, match="another scale"):
        model.score(X, Y.assign(time=Y.time / 365.25))
    with pytest.warns(NoteWarning, match="'ward' has 600 values"):
        trusting = pickle.loads(pickle.dumps(model)).extrapolate(["age", "ward"])
        assert np.isfinite(trusting.predict(X.assign(age=X.age + 100, ward="south"))).all()


def test_a_few_odd_rows_are_flagged(model):
    new = X[:50].astype({"sex": float})
    new.loc[3, "age"], new.loc[5, "creatinine"], new.loc[8] = 550, -99, None
    with pytest.warns(NoteWarning) as caught:
        flags = model.predict_flagged(new, 200)[1]
    assert "age" in flags[3] and "creatinine" in flags[5] and "no covariate" in flags[8] and len(flags) == 3
    assert {each.message.note.code for each in caught} == {"odd-values", "nothing-recorded"}
    assert {each.filename for each in caught} == {__file__}


@pytest.mark.parametrize("model", [*map(build, METHODS), FineGray(penalty=1)], ids=str)
def test_a_rare_category_is_named_in_no_file_or_table(model, tmp_path):
    model.fit(X.assign(ward=X.ward.mask(X.index < 4, "Fabry disease")), Y).save(tmp_path / "model.npz")
    assert b"Fabry" not in (tmp_path / "model.npz").read_bytes()
    assert "Fabry" not in "".join(table.to_csv() for table, _ in model.details().values())


@pytest.mark.parametrize("name", METHODS)
def test_every_method_goes_through_every_command(command, name):
    gaps = X.assign(age=X.age.mask(X.index % 9 == 0, -99), time=Y.time, status=Y.status.map(LABELS))
    gaps.to_csv("old.csv", index=False)
    fitting = ["--missing", -99, "--horizon", 600, "--trees", 30]
    assert (
        command("fit", "old.csv", *READ, *fitting, "--method", name, "--dependence", 1, "--out", "fit")[0]
        == 0
    )
    assert command("predict", "fit", "old.csv", "--out", "risks.csv")[0] == 0
    risks, model = pd.read_csv("risks.csv"), load("fit/model.npz")
    np.testing.assert_allclose(risks["risk_600"], model.predict_cif(gaps, 600)[:, 0])
    if model.predicts_competing:
        np.testing.assert_allclose(risks["competing_600_death"], model.predict_cif(gaps, 600, "death")[:, 0])
        assert set(pd.read_csv("fit/measures.csv")["cause"]) == {"dialysis", "death", "transplant"}

    new, outcome = patients(300, seed=2)
    new.assign(time=outcome.time, status=outcome.status.map(LABELS)).to_csv("new.csv", index=False)
    models = ["--model", "fit/model.npz", "--compare", name, "--train", "old.csv", "--bootstrap", 0]
    assert command("validate", "new.csv", *READ, *fitting, *models, "--out", "checked")[0] == 0
    saved, compared = pd.read_csv("checked/measures.csv").query("measure == 'brier'").estimate[1::2]
    assert saved == pytest.approx(compared, abs=5e-4)  # the saved model's baseline is pooled


def test_validate_stops_at_a_wrong_unit_and_reports_every_note(command, tmp_path):
    build("fine-gray").fit(X, Y).save("model.npz")
    X.assign(years=Y.time / 365.25, status=Y.status.clip(upper=2)).to_csv("years.csv", index=False)
    arguments = [
        "--time",
        "years",
        "--time-unit",
        "years",
        "--horizon",
        1,
        "--model",
        "model.npz",
        "--out",
        "v",
    ]
    code, errors = command("validate", "years.csv", *arguments)
    assert code == 1 and "can hardly be in one unit" in errors and "--model-unit" in errors

    odd = pd.read_csv("years.csv").assign(ward=X.ward.mask(X.index < 1, "Fabry"), sex=None)
    odd.assign(surviving=1 - load("model.npz").predict(X)).to_csv("odd.csv", index=False)
    arguments += ["--model-unit", "days", "--risk", "surviving", "--exclude", "ward"]
    code, errors = command("validate", "odd.csv", *arguments)
    assert (
        code == 1
        and "survival probabilities say --risk-as survival" in errors
        and "--extrapolate sex" in errors
    )
    code, errors = command("validate", "odd.csv", *arguments, "--risk-as", "risk", "--extrapolate", "sex")
    page = (tmp_path / "v/report.html").read_text()
    assert code == 0 and "Fabry" in errors and "Fabry" not in page
    for text in ("not seen in training", "Nobody has a value of", "lower in those who have the event"):
        assert text in errors and text in page


def test_cross_validated_risks_are_ranked_within_folds(command):
    """With one yes-or-no covariate, every model that gets its direction right has that covariate's AUC."""
    rng = np.random.default_rng(3)
    smoker = rng.random(400) < 0.3
    times = [rng.uniform(0, 10, 400), rng.exponential(8 / (1 + 1.5 * smoker)), rng.exponential(12, 400)]
    d = pd.DataFrame({"time": np.min(times, axis=0), "status": np.argmin(times, axis=0), "smoker": smoker})
    d.to_csv("smoker.csv", index=False)
    assert command("fit", "smoker.csv", "--time", "time", "--horizon", 4, "--out", "fit")[0] == 0
    found = pd.read_csv("fit/measures.csv").query("measure == 'auc' and cause == 1").estimate.item()
    expected = validate(d.time, d.status, 0.5 * smoker, 4, measures="auc").measures.estimate.iloc[-1]
    assert found == pytest.approx(expected, abs=1e-9) and expected > 0.58


def test_tuning_never_chooses_a_setting_without_a_score():
    forest = build("forest").tune(X, Y, 600, {"max_samples": [1.0, 0.632]})
    assert forest.max_samples == 0.632 and forest.tuning_.brier.isna().tolist() == [True, False]


def test_smooth_terms_are_an_option_of_fit(command):
    X.assign(time=Y.time, status=Y.status.clip(upper=2)).to_csv("old.csv", index=False)
    options = ["--method", "cause-specific", "--smooth", "--dependence", 0, "--horizon", 600, "--out", "fit"]
    assert command("fit", "old.csv", "--time", "time", *options) == (0, "")
    assert load("fit/model.npz").smooth and pd.read_csv("fit/comparison.csv").model.nunique() == 4
