"""`predict` and `validate` heed what a new file says of its columns: units, value labels and names."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from subforest import CauseSpecificCox, InputError, kfre, load, read_cohort
from subforest.cohort.reader import read_table
from subforest.core.phrases import entered_by
from subforest.tasks.predict import predict_cohort
from subforest.tasks.specs import PredictSpec, ValidateSpec
from subforest.tasks.validate import validate_cohort

LABELS = {"acr": "ACR (mg/g)", "hb": "Haemoglobin, g/dL", "age": "Age in years"}


def patients(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.normal(65, 10, n).round(), "egfr": rng.uniform(8, 45, n).round(1)})
    X = X.assign(acr=rng.lognormal(5.3, 1.2, n).round(1), hb=rng.normal(12, 1.5, n).round(1))
    X = X.assign(dm=1.0 * (rng.random(n) < 0.3), sex=rng.choice(["F", "M"], n))
    rates = 0.07 * np.column_stack([np.ones(n), (X.acr / 200) ** 0.5 * 2**X.dm * 25 / X.egfr, np.ones(n)])
    waits = rng.exponential(1 / rates)
    return X.assign(time=waits.min(axis=1), status=waits.argmin(axis=1))


NEW = patients(400, 1)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    pyreadstat.write_sav(patients(1500, 0), folder / "old.sav", column_labels=LABELS)
    cohort = read_cohort(folder / "old.sav", time="time", time_unit="years")
    CauseSpecificCox(missing="indicator").fit(cohort.covariates, cohort.outcome).save(folder / "model.npz")
    return folder / "model.npz"


@pytest.fixture
def predict(model, tmp_path):
    def command(table, labels=None, codes=None, **options):
        pyreadstat.write_sav(table, tmp_path / "new.sav", column_labels=labels, variable_value_labels=codes)
        options = {"read": {}, "horizon": [5], "no_intervals": True, "out": "unused"} | options
        with entered_by("command"):
            return predict_cohort(PredictSpec.of(model=model, cohort=tmp_path / "new.sav", **options))[
                0
            ].risk_5

    return command


@pytest.fixture
def validate(tmp_path):
    def command(table, read=None, **options):
        table.to_csv(tmp_path / "new.csv", index=False)
        read = {"time": "time", "time_unit": "years"} | (read or {})
        options = {"horizon": [5], "bootstrap": 0, "quiet": True, "out": "unused"} | options
        with entered_by("command"):
            return validate_cohort(ValidateSpec.of(cohort=tmp_path / "new.csv", read=read, **options))

    return command


@pytest.mark.parametrize(
    ("no", "yes"), [("No", "Yes"), ("nein", "JA"), ("Unchecked", "Checked"), ("", "yes")]
)
def test_words_for_yes_and_no_are_one_and_zero(predict, no, yes):
    np.testing.assert_array_equal(predict(NEW.assign(dm=NEW.dm.map({0: no, 1: yes}))), predict(NEW))


@pytest.mark.parametrize(("no", "yes"), [(1, 0), (2, 1), (0, 1)])
def test_value_labels_outrank_the_codes(predict, no, yes):
    coded, book = NEW.assign(dm=NEW.dm.map({0: no, 1: yes})), {"dm": {no: "No", yes: "Yes", 9: "Not known"}}
    coded.loc[:2, "dm"] = 9
    np.testing.assert_array_equal(
        predict(coded, codes=book), predict(NEW.assign(dm=NEW.dm.mask(NEW.index < 3)))
    )


def test_a_one_that_is_labelled_as_absence_stops_until_it_is_swapped(predict):
    coded, book = NEW.assign(dm=1 - NEW.dm), {"dm": {0: "Diabetes", 1: "No diabetes"}}
    with pytest.raises(InputError, match="--recode dm:0=1 --recode dm:1=0 --extrapolate dm"):
        predict(coded, codes=book)
    swapped = predict(coded, codes=book, read={"recode": ["dm:0=1", "dm:1=0"]}, extrapolate=["dm"])
    np.testing.assert_array_equal(swapped, predict(NEW))


def test_other_text_among_numbers_is_offered_only_options_that_predict_has(predict):
    worded = NEW.assign(dm=NEW.dm.map({0: "healthy", 1: "diabetic"}))
    with pytest.raises(InputError, match=r"'healthy'.*--recode dm:TEXT=NUMBER or --missing dm=TEXT for each"):
        predict(worded)
    np.testing.assert_array_equal(
        predict(worded, read={"recode": ["dm:healthy=0", "dm:diabetic=1"]}), predict(NEW)
    )


def test_both_labels_of_another_language_are_asked_about(predict):
    with pytest.raises(InputError, match="--recode sex:H=LEVEL --recode sex:M=LEVEL"):
        predict(NEW.assign(sex=NEW.sex.map({"M": "H", "F": "M"})))


@pytest.mark.parametrize(
    ("name", "change", "label"),
    [
        ("hb", {}, "Haemoglobin (mmol/L)"),
        ("hb", {}, "Hb in g per l"),
        ("age", {}, "Age [months]"),
        ("acr", {"ACR Units": "mg/mmol"}, None),
        ("acr", {"acr": "12 mg/mmol"}, None),
    ],
)
def test_a_unit_unlike_the_models_is_refused_in_the_smallest_file(predict, name, change, label):
    few = NEW[:2].assign(**{column.replace(" ", "_"): value for column, value in change.items()})
    with pytest.raises(InputError, match=f"'{name}' is marked .* the model has .*--extrapolate {name}"):
        predict(few, {name: label})
    assert predict(few, {name: label}, extrapolate=[name]).notna().all()


def test_other_spellings_of_the_models_units_pass(predict):
    labels = {"acr": "Albumin/creatinine, µg/mg", "hb": "Hb (g/100 ml)", "age": "Age at 6 months"}
    same = NEW.assign(acr_unit=np.where(NEW.dm, "mg/g", "ug/mg"), egfr_unit="mL/min")
    np.testing.assert_array_equal(predict(same, labels), predict(NEW))


@pytest.mark.parametrize("units", [("mL/s", "mL/min"), ("U/L", "µkat/L"), (1, 2)])
def test_several_units_in_one_column_are_refused(predict, units):
    with pytest.raises(InputError, match="'egfr' is in several units"):
        predict(NEW.assign(egfr_unit=np.where(NEW.dm, *units)))


def test_a_count_of_units_is_no_column_of_units(predict):
    np.testing.assert_array_equal(predict(NEW.assign(hb_units=NEW.index % 6)), predict(NEW))


@pytest.mark.parametrize(("log", "factor"), [(np.log, 1), (np.log10, 1), (np.log, 0.3)])
def test_logarithms_are_refused(predict, log, factor):
    with pytest.raises(InputError, match=r"'acr' \(like its logarithm"):
        predict(NEW.assign(acr=log(factor * NEW.acr).clip(2 if log is np.log10 else 0)))


KFRE = {"kfre": {"acr_unit": "mg/g", "region": ["north-america"]}}


def test_the_kfre_reads_a_column_of_units(validate):
    other = NEW.assign(acr=NEW.acr / 8.84, acr_unit="mg/mmol")
    with pytest.raises(InputError, match="--acr-unit mg/mmol"):
        validate(other, **KFRE)
    right = validate(other, kfre=KFRE["kfre"] | {"acr_unit": "mg/mmol"})
    np.testing.assert_allclose(right.result.measures.estimate, validate(NEW, **KFRE).result.measures.estimate)


@pytest.mark.parametrize("unit", ["mg/g", "mg/mmol"])
def test_the_kfre_refuses_logarithms_and_takes_low_measurements(unit):
    given = {"acr_unit": unit, "years": 5, "region": "north-america"}
    with pytest.raises(InputError, match="logarithm or a category"):
        kfre(NEW.age, NEW.sex == "M", NEW.egfr, np.log(NEW.acr), **given)
    healthy = np.random.default_rng(0).lognormal(2.8, 0.5, 400) / (1 if unit == "mg/g" else 7)
    assert kfre(NEW.age, NEW.sex == "M", NEW.egfr, healthy, **given).shape == (400,)


def test_the_kfre_refuses_a_column_that_is_named_as_a_logarithm(validate):
    with pytest.raises(InputError, match="marked 'lnACR'"):
        validate(NEW.rename(columns={"acr": "lnACR"}), kfre=KFRE["kfre"] | {"acr": "lnACR"})


RISK = (0.02 * np.sqrt(NEW.acr) * 20 / NEW.egfr).clip(upper=0.9)


@pytest.mark.parametrize("name", ["kfre_2y", "2-year risk", "p24m", "risk730days", "risk_2"])
def test_risks_that_are_named_for_another_horizon_are_refused(validate, name):
    table = NEW.assign(**{name: RISK}, patient_level="yes")
    with pytest.raises(InputError, match=r"--horizon 2, .*--extrapolate"):
        validate(table, risk=[name])
    validate(table, risk=[name], horizon=[2])


@pytest.mark.parametrize("name", ["kfre4", "risk_2", "model2male", "kfre_60m"])
def test_other_numbers_in_the_names_of_risks_pass(validate, name):
    assert validate(NEW.assign(**{name: RISK}), risk=[name]).sources[0].name == name


def test_a_misleading_name_can_be_overruled(validate):
    assert validate(NEW.assign(r2y=RISK), risk=["r2y"], extrapolate=["r2y"]).sources[0].name == "r2y"


def test_death_is_not_taken_for_the_first_of_a_models_codes(validate, model):
    named = NEW.assign(status=NEW.status.map({0: "alive", 1: "ESKD", 2: "death"}))
    read = {"event": ["death"], "competing": ["ESKD"], "censored": ["alive"]}
    with pytest.raises(InputError, match="--model-event 1 or --model-event 2"):
        validate(named, read, model=[model])
    assert validate(named, read, model=[model], model_event=["2"]).sources[0].cause == "2"


def test_labels_are_not_applied_to_recoded_cells_nor_to_empty_ones(predict):
    coded, book = NEW.assign(dm=1 - NEW.dm), {"dm": {0: "Yes", 1: "No"}}
    with pytest.raises(InputError, match="1 is labelled 'No'"):
        predict(coded, codes=book, read={"recode": ["dm:Yes=1", "dm:No=0"]})
    only_no = predict(coded.replace({"dm": {0: np.nan}}), codes=book)
    np.testing.assert_array_equal(only_no, predict(NEW.replace({"dm": {1: np.nan}})))


def test_one_code_in_a_file_is_refused_unless_it_was_kept_in_training(model):
    table = read_table(NEW.assign(egfr=NEW.egfr.mask(NEW.index == 0, 9999)))
    schema = load(model).schema_
    with pytest.raises(InputError, match="egfr=9999"):
        schema.encode(table)
    assert replace(schema, reading=schema.reading | {"kept": ["egfr"]}).encode(table)[0, 1] == 9999


@pytest.mark.parametrize(("name", "code"), [("acr", 9999), ("acr", 8888), ("age", 99)])
def test_a_code_among_true_values_is_refused(predict, name, code):
    table = NEW.assign(**{name: NEW[name].mask(NEW.index < 80, code).mask(NEW.index == 80, 1.05 * code)})
    with pytest.raises(InputError, match=f"--missing {name}={code}"):
        predict(table)
    without = predict(table.replace({name: {code: np.nan}}))
    np.testing.assert_array_equal(predict(table, read={"missing": [f"{name}={code}"]}), without)
