"""`validate` where the cohort is not what the model expects: other units, causes, gaps or scales."""

import numpy as np
import pandas as pd
import pytest

from subforest import (
    CauseSpecificCox,
    Cox,
    FineGray,
    InputError,
    kfre,
    load,
    read_cohort,
    recalibrate,
    validate,
)
from subforest.core.phrases import entered_by
from subforest.examples.kidney import kidney_registry
from subforest.examples.small import small_cohort
from subforest.tasks.specs import ValidateSpec
from subforest.tasks.validate import save_recalibrated, validate_cohort

LABELS = {0: "alive", 1: "kidney failure", 2: "death"}
FAILURE = {"status": "outcome", "event": "kidney failure", "competing": "death", "censored": "alive"}
DEATH = FAILURE | {"event": "death", "competing": "kidney failure"}
ACR = {"acr_unit": "mg/mmol", "region": "non-north-america"}


@pytest.fixture
def run(tmp_path):
    def command(table, read=FAILURE, **options):
        table.to_csv(tmp_path / "cohort.csv", index=False)
        read = {"time": "years", "time_unit": "years"} | read
        with entered_by("command"):
            files = {"cohort": tmp_path / "cohort.csv", "out": tmp_path / "out"}
            return validate_cohort(ValidateSpec.of(**files, horizon=[5], bootstrap=0, read=read, **options))

    return command


def oe(validated):
    rows = validated.result.measures.query("measure == 'oe' and approach == 'accounting'")
    return rows.estimate.iloc[0]


def cohort(seed):
    X, y = small_cohort(seed=seed)
    return X.assign(years=y.time, outcome=y.status.map(LABELS))


def fitted(kind=CauseSpecificCox, **parameters):
    training = read_cohort(cohort(0), time="years", time_unit="years", **FAILURE)
    return kind(**parameters).fit(training.covariates, training.outcome)


@pytest.fixture
def saved(tmp_path):
    fitted(missing="indicator").save(tmp_path / "model.npz")
    return [tmp_path / "model.npz"]


@pytest.fixture(scope="module")
def registry():
    d = kidney_registry(acr_gaps=True)[:1500]
    years = (d.end_date - d.index_date).dt.days / 365.25
    outcome = d.outcome.replace({"censored": "alive"})
    return d[["age", "sex", "egfr"]].assign(acr=d.acr_mg_mmol, years=years, outcome=outcome)


def test_the_kfre_does_not_leave_out_those_who_lack_acr(run, registry):
    with pytest.raises(InputError, match="--impute 20"):
        run(registry, kfre=ACR)


def test_egfr_per_second_is_refused_until_it_is_stated(run, registry, tmp_path):
    whole = registry.dropna()
    per_second = whole.assign(egfr=whole.egfr / 60)
    with pytest.raises(InputError, match="--egfr-unit mL/s"):
        run(per_second, kfre=ACR)
    stated = run(per_second, kfre=ACR | {"egfr_unit": "ml/s"}, recalibrate=True)
    usual = run(whole, kfre=ACR, recalibrate=True)
    assert oe(stated) == pytest.approx(oe(usual))
    risks = [
        load(tmp_path / save_recalibrated(validated, tmp_path)[0]).predict_cif(table, 5)
        for validated, table in ((stated, per_second), (usual, whole))
    ]
    np.testing.assert_allclose(*risks, rtol=1e-6)


@pytest.mark.parametrize(
    ("spoil", "options", "remedy"),
    [
        (lambda d: d.assign(acr=d.acr.astype(str) + " mg/mmol"), {"acr_unit": "mg/g"}, "--acr-unit mg/mmol"),
        (lambda d: d.assign(acr=d.acr.astype(str) + " µg/mg"), {}, "--acr-unit mg/g"),
        (lambda d: d.assign(acr=d.acr.astype(str) + " mg/L"), {}, "convert it"),
        (lambda d: d.rename(columns={"acr": "UACR (mg/g)"}), {"acr": "UACR (mg/g)"}, "--acr-unit mg/g"),
        (lambda d: d.assign(acr=d.acr * 8.84), {}, "--acr-unit mg/g"),
        (lambda d: d.assign(acr=d.acr / 113), {"acr_unit": "mg/g"}, "1,000"),
        (lambda d: d.assign(egfr=60 / d.egfr), {}, "creatinine"),
        (lambda d: d.assign(egfr=(3500 / d.egfr).clip(upper=250)), {}, "creatinine"),
        (lambda d: d.assign(age=d.age * 12), {}, "age in years"),
        (lambda d: d.assign(age=d.age // 10), {}, "decades"),
    ],
)
def test_the_kfre_refuses_other_units(run, registry, spoil, options, remedy):
    with pytest.raises(InputError, match=remedy):
        run(spoil(registry.dropna()), kfre=ACR | options)


def test_the_librarys_kfre_refuses_other_units(registry):
    one = {"age": 70, "male": True, "acr": 30, "years": 5} | ACR
    with pytest.raises(InputError, match="egfr_unit='mL/s'"):
        kfre(egfr=0.25, **one)
    assert kfre(egfr=0.25, egfr_unit="mL/s", **one) == kfre(egfr=15, **one)
    table = registry.dropna().assign(region="north-america")
    for spoilt in {"egfr": table.egfr / 60}, {"egfr": 60 / table.egfr}, {"age": table.age * 12}:
        with pytest.raises(InputError, match="saw nothing like"):
            load("kfre").predict_cif(table.assign(**spoilt), 5)


def test_the_kfre_is_not_validated_against_death(run, registry):
    with pytest.raises(InputError, match="--model-event 'kidney failure'"):
        run(registry.dropna(), DEATH, kfre=ACR)


def test_a_models_risk_of_the_cohorts_event_is_validated_and_recalibrated(run, saved, tmp_path):
    table = cohort(1)
    validated = run(table, DEATH, model=saved, recalibrate=True)
    own = load(saved[0]).predict_cif(table, 5, "death")
    assert oe(validated) == pytest.approx(oe(run(table.assign(risk=own), DEATH, risk=["risk"])))
    updated = load(tmp_path / save_recalibrated(validated, tmp_path)[0])
    assert updated.causes_ == ["death", "kidney failure"]
    risks, limits = updated.predict_cif(table, 5), updated.predict_interval(table, 5)[:, 0]
    assert np.array_equal(risks.argsort(axis=0), own.argsort(axis=0))
    assert risks.mean() == pytest.approx(oe(validated) * own.mean(), rel=1e-4)
    assert np.all((limits[:, :1] < risks) & (risks < limits[:, 1:]))


def test_an_indicator_goes_by_its_columns_name(run, saved):
    table = cohort(1)
    table = table.assign(died=1 * (table.outcome == "death"), kf=1 * (table.outcome == "kidney failure"))
    validated = run(table.drop(columns="outcome"), {"status": "died", "competing_status": "kf"}, model=saved)
    assert oe(validated) == pytest.approx(oe(run(cohort(1), DEATH, model=saved)))


def test_labels_that_cannot_be_matched_stop_until_the_user_matches_them(run, saved, tmp_path):
    renamed = cohort(1).replace({"kidney failure": "dialysis"})
    with pytest.raises(InputError, match="--model-event 'kidney failure' or --model-event death"):
        run(renamed, FAILURE | {"event": "dialysis"}, model=saved)
    matched = run(renamed, FAILURE | {"event": "dialysis"}, model=saved, model_event=["kidney failure"])
    assert oe(matched) == oe(run(cohort(1), model=saved))
    fitted(Cox).save(tmp_path / "cox.npz")
    with pytest.raises(InputError, match="predicts 'kidney failure', and the event here is 'death'"):
        run(cohort(1), DEATH, model=[tmp_path / "cox.npz"])


def test_the_library_matches_causes_by_label():
    model, death = fitted(FineGray), read_cohort(cohort(1), time="years", **DEATH)
    failure = read_cohort(cohort(1), time="years", **FAILURE)
    risks = model.set_params(horizon=5).predict_cif(death.covariates, 5, "death")
    measures = validate(death.time, death.status, risks, 5, measures=["ipa"]).measures
    expected = measures.query("approach == 'accounting'").estimate.item()
    assert model.score(death.covariates, death.outcome) == pytest.approx(expected)
    pd.testing.assert_frame_equal(
        *(model.permutation_importance(X=each.covariates, y=each.outcome) for each in (death, failure))
    )
    updated = recalibrate(model, death.covariates, death.outcome, 5)
    assert updated.recalibrations_[5].slope == pytest.approx(1, abs=0.3)
    assert updated.equation().causes[0].name == "death"


def test_a_model_is_not_validated_without_one_of_its_covariates(run, saved):
    table = cohort(1).assign(egfr=np.nan)
    with pytest.raises(InputError, match=r"Nobody has a value of 'egfr'.*--extrapolate egfr"):
        run(table, model=saved)
    assert oe(run(table, model=saved, extrapolate=["egfr"])) > 0


def test_follow_up_on_another_scale_than_its_stated_unit_stops(run, saved):
    in_months = cohort(1).assign(years=lambda table: table.years * 12)
    with pytest.raises(InputError, match="--extrapolate years"):
        run(in_months, model=saved)
    assert oe(run(in_months, model=saved, extrapolate=["years"])) < 0.5
