"""Equations that are written and typed, and recalibrated models."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from outcomes import follow_up
from subforest import (
    CauseSpecificCox,
    Cox,
    FineGray,
    InputError,
    SubdistributionForest,
    kfre,
    load,
    read_cohort,
    recalibrate,
    validate,
)


def patients(n=900, seed=0, rate=0.05):
    """Synthetic."""
    rng = np.random.default_rng(seed)
    d = pd.DataFrame({"age": rng.uniform(30, 90, n).round(), "acr": rng.lognormal(3, 1, n)})
    d["sex"] = rng.choice(["female", "male"], n)
    rates = [np.full(n, 0.05), rate * (d.acr / 20) ** 0.7, 0.06 * np.exp((d.age - 60) / 15)]
    times = rng.exponential(1 / np.array(rates))
    return d.assign(
        time=times.min(axis=0).clip(max=12), status=times.argmin(axis=0) * (times.min(axis=0) < 12)
    )


D, FORMULA = patients(), "ns(age, 3) + sex * log(acr)"
TYPED = """
model = "fine-gray"
time_unit = "years"
times = [2, 5]

[variables]
age = { unit = "years", range = [18, 100], typical = 60 }
sex = { levels = ["female", "male"] }

[[causes]]
name = "relapse"
survival = [0.95, 0.8]
terms = [
  { term = "age", coefficient = 0.03, centre = 60 },
  { term = 'sex == "male"', hazard_ratio = 1.5 },
]
"""


@pytest.fixture
def typed(tmp_path):
    def read(text):
        (tmp_path / "typed.toml").write_text(text, encoding="utf-8")
        return load(tmp_path / "typed.toml")

    return read


@pytest.mark.parametrize("kind", [Cox, FineGray, CauseSpecificCox])
@pytest.mark.parametrize("missing", ["refuse", "indicator"])
def test_a_written_equation_predicts_as_its_model(kind, missing, tmp_path):
    d, path = D if missing == "refuse" else D.assign(acr=D.acr.mask(D.index % 7 == 0)), tmp_path / "e.toml"
    model = kind(formula=FORMULA, missing=missing).fit(d, follow_up(d))
    model.save_equation(path, exact=True)
    times = [0, 0.3, 2, 5, 12]
    np.testing.assert_allclose(load(path).predict_risks(d, times), model.predict_risks(d, times), atol=1e-6)
    model.save_equation(path, [2, 5])
    found, expected = load(path).predict_risks(d, [5, 2]), model.predict_risks(d, [5, 2])
    assert len(path.read_text().splitlines()) < 100
    np.testing.assert_allclose(found, expected, atol=0.002)


def test_an_equation_reads_files_as_its_model_did(tmp_path):
    d = D.assign(acr=D.acr.mask(D.index % 7 == 0, -99))
    cohort = read_cohort(d, time="time", missing="-99", time_unit="months")
    model = Cox(missing="indicator").fit(cohort.covariates, cohort.outcome)
    model.save_equation(tmp_path / "e.toml", 5, exact=True)
    equation = load(tmp_path / "e.toml")
    np.testing.assert_allclose(equation.predict(d), model.predict_cif(d, 5)[:, 0], atol=1e-6)
    pd.testing.assert_frame_equal(equation.typical_patient_, model.typical_patient_)
    assert equation.time_unit_ == "months" and equation.schema_.ranges == model.schema_.ranges


def test_a_typed_equation_is_a_model_like_any_other(typed, tmp_path):
    model = typed(TYPED)
    relative = np.exp(0.03 * (D.age - 60)) * 1.5 ** (D.sex == "male")
    expected = 1 - np.array([0.95, 0.8]) ** relative.to_numpy()[:, None]
    model.save(tmp_path / "again.npz")
    model.save_equation(tmp_path / "again.toml")
    for each in model, load(tmp_path / "again.npz"), load(tmp_path / "again.toml"):
        np.testing.assert_allclose(each.predict_cif(D, [2, 5]), expected)
    np.testing.assert_allclose(model.explain(D[:5], 5).sum(axis=1), 100 * (expected[:5, 1] - 0.2), atol=1e-9)
    assert np.isfinite(model.score(D, follow_up(D)))
    with pytest.raises(InputError, match=r"'age' \(900 of 900 outside 18 to 100"):
        model.predict(D.assign(age=12 * D.age))
    with pytest.raises(InputError, match="'age' must be complete"):
        model.predict(D.assign(age=D.age.mask(D.index == 3)))


def test_a_baseline_is_read_between_its_times_only_on_request(typed):
    patient = {"age": 60, "sex": "female"}
    for time in 1, 3, 6:
        with pytest.raises(InputError, match="known at 2, 5 years only"):
            typed(TYPED).predict_cif(patient, time)
    assert typed(TYPED).predict_cif(patient, 1825 / 365.25).item() == pytest.approx(0.2)
    steps, smooth = (typed(f'between_times = "{how}"' + TYPED) for how in ("steps", "constant hazard"))
    assert steps.predict_cif(patient, [1, 3.5])[0] == pytest.approx([0, 0.05])
    assert 1 - smooth.predict_cif(patient, [1, 3.5])[0] == pytest.approx(np.sqrt([0.95, 0.95 * 0.8]))


def test_constant_cause_specific_hazards_give_the_closed_form(typed):
    death = '[[causes]]\nname = "death"\ncumulative_hazard = [0.4, 1]\n'
    death += 'terms = [{ term = "age", coefficient = 0.01 }]'
    text = TYPED.replace("survival = [0.95, 0.8]", "cumulative_hazard = [0.2, 0.5]") + death
    model = typed(text.replace('"fine-gray"', '"cause-specific"\nbetween_times = "constant hazard"'))
    rates, times = np.array([0.1 * 1.5, 0.2 * np.exp(0.6)]), np.array([4.2, 0, 1, 5])
    expected = np.outer(-np.expm1(-rates.sum() * times), rates / rates.sum())
    np.testing.assert_allclose(model.predict_causes({"age": 60, "sex": "male"}, times)[0], expected)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        (
            "coefficient = 0.03",
            "coeficient = 0.03",
            "`terms` no. 1, `coeficient` .* did you mean 'coefficient'",
        ),
        ("0.03", "0,03", "cannot be read.*line 14"),
        ("0.03", "−0.03", "cannot be read.*-0.25"),
        ("0.03", '"0.03"', "`coefficient` cannot be"),
        ("0.03,", "0.03, hazard_ratio = 2,", "either a `coefficient` or a `hazard_ratio`"),
        ("[0.95, 0.8]", "[95, 80]", "write 93.65% as 0.9365"),
        ("[0.95, 0.8]", "[0.05, 0.2]", "if these are risks"),
        ("[0.95, 0.8]", "0.8", "1 value for 2 times"),
        ("[2, 5]", "[5, 2]", "must rise"),
        ('"age", c', '"agee", c', "did you mean 'age'"),
        ('"age", c', '"lg(age)", c', "no function 'lg'"),
        ('"age", c', '"age * (2", c', "check its brackets"),
        ('"age", c', '"age.real()", c', "is constant"),
        ('"age", c', '"ns(age, 3)", c', "one part of the spline"),
        ('== "male"', '== "man"', "no level 'man'"),
        (' == "male"', "", "holds categories"),
        ("""'sex == "male"'""", '"age"', "there twice"),
        ("""'sex == "male"'""", '"age^2"', "no term uses 'sex'"),
        ('"years"\ntimes', '"yrs"\ntimes', "`time_unit` cannot be 'yrs'"),
        ('model = "fine-gray"', "", "`model` is missing"),
        ('"fine-gray"', '"cause-specific"', "say what it does between"),
        ('name = "relapse"', 'name = "relapse"\ntimes = 3', "`times` belongs at the top"),
        ('{ levels = ["female", "male"] }', '["female", "male"]', "in braces"),
    ],
)
def test_a_typing_mistake_is_named(typed, right, wrong, message):
    assert right in TYPED
    with pytest.raises(InputError, match=f"typed.toml.*{message}"):
        typed(TYPED.replace(right, wrong))


def test_the_examples_in_the_manual(typed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual = (Path(__file__).parents[2] / "docs" / "regression.md").read_text(encoding="utf-8")
    blocks = {kind: re.findall(f"```{kind}\n(.*?)```", manual, re.DOTALL) for kind in ("toml", "python")}
    patient = {"age": 70, "sex": "male", "acr": np.exp(5)}
    assert typed(blocks["toml"][0]).predict(patient).item() == pytest.approx(1 - 0.91**1.25)
    exec("\n".join(blocks["python"]), {})
    assert load("equation.toml").metadata_["horizons"] == [1826, 3652]


def test_the_kfre_is_such_a_file():
    d = D.assign(egfr=25, region=np.where(D.index % 2, "north-america", "non-north-america"))
    for region, rows in d.groupby("region"):
        own = kfre(rows.age, rows.sex == "male", 25, rows.acr, acr_unit="mg/g", years=[2, 5], region=region)
        np.testing.assert_allclose(load("kfre").predict_cif(d, [2, 5])[rows.index], own)


@pytest.mark.parametrize(
    "original", [Cox(), FineGray(), CauseSpecificCox(), SubdistributionForest(30)], ids=str
)
@pytest.mark.parametrize("rate", [0.01, 0.4])
def test_a_recalibrated_model_is_saved_and_keeps_the_laws_of_risk(original, rate, tmp_path):
    original.fit(D[["age", "acr", "sex"]], follow_up(D))
    new = patients(1500, 1, rate).query("acr < @D.acr.max() and acr > @D.acr.min()")
    original.save(tmp_path / "original.npz", {"horizons": [2, 5]})
    original = load(tmp_path / "original.npz")
    recalibrate(original, new, follow_up(new), [5, 2]).save(tmp_path / "model.npz")
    model, risks = load(tmp_path / "model.npz"), original.predict_cif(new, [5, 2])
    result = validate(new.time, new.status, risks, [5, 2], recalibrate=True, measures="oe")
    np.testing.assert_allclose(model.predict_cif(new, [5, 2]), result.recalibrations["risk"].apply(risks))
    curves = model.predict_causes(new, np.linspace(0, 5, 41))
    overfull = np.flatnonzero(np.nansum(curves[:, -1], axis=1) > 1 + 1e-12)
    assert np.nanmin(np.diff(curves, axis=1)) >= 0 and (isinstance(original, FineGray) or not len(overfull))
    assert set(overfull) <= model.predict_flagged(new, 5)[1].keys()
    np.testing.assert_array_equal(curves[:, 8], model.predict_causes(new, 1)[:, 0])
    with pytest.raises(InputError, match="past the last"):
        model.predict_cif(new, 6)
    if isinstance(original, Cox | FineGray):
        model.save_equation(tmp_path / "e.toml")
        np.testing.assert_allclose(load(tmp_path / "e.toml").predict(new), curves[:, -1, 0], atol=1e-6)
        lower, upper = model.predict_interval(new, 5)[:, 0].T
        risk = curves[:, -1, 0]
        assert ((lower < risk) & (risk < upper))[risk < 0.99].all()


def test_a_recalibrated_equation_keeps_to_its_times(typed):
    model = recalibrate(typed(TYPED), D, follow_up(D), [2, 5], slope=False)
    assert [fit.slope for fit in model.recalibrations_.values()] == [1, 1]
    with pytest.raises(InputError, match="known at 2, 5 years only"):
        model.predict_cif(D, 3)
