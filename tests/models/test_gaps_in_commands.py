"""What `fit` and `validate` do about missing covariates, in synthetic cohorts."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from subforest import CauseSpecificCox, InputError
from subforest.tasks import fit
from subforest.tasks.specs import FitSpec, ValidateSpec
from subforest.tasks.validate import validate_cohort

pytestmark = pytest.mark.filterwarnings("ignore::subforest.NoteWarning")
DATA, READ = Path(__file__).with_name("data"), {"time": "time", "status": "status", "event": "1"}
PATIENTS = pd.read_csv(DATA / "three_causes.csv").rename(columns={"tied": "time"}).replace({"status": {3: 2}})


@pytest.fixture
def fitted(tmp_path, monkeypatch):
    """Fits a table, without cross-validation."""
    monkeypatch.setattr(fit, "_assess", lambda *_: (None, [], pd.DataFrame()))

    def run(table, **options):
        table.to_csv(path := tmp_path / "cohort.csv", index=False)
        spec = FitSpec(cohort=path, out=tmp_path, read=READ, horizon=[3], method="cox", quiet=True, **options)
        return fit.fit_cohort(spec, lambda cohort: None)

    return run


def test_complete_cases_are_those_of_coxph(fitted):
    d, expected = PATIENTS, pd.read_csv(DATA / "complete_cases_expected.csv")
    d = d.assign(
        x=d.x.mask(d.index % 4 == 0), z=d.z.mask(d.index % 7 == 0), group=d.group.mask(d.index % 3 == 0)
    )
    found = fitted(d[["time", "status", "x", "z", "group"]], formula="x + I(x^2) + z", complete_cases=True)
    assert len(found.cohort) == expected.n[0]
    np.testing.assert_allclose(found.model.summary()[["coef", "se"]], expected[["coef", "se"]], rtol=1e-6)
    assert any(f"Left out {len(d) - expected.n[0]} rows" in str(each) for each in found.notes)


def test_nobody_is_incomplete_for_a_value_that_cannot_exist(fitted):
    d = PATIENTS[["time", "status"]]
    d["smoker"] = d.index % 2
    d["cigs"] = (d.index % 17 + 3).where((d.smoker == 1) & (d.index > 10))
    for options in {}, {"formula": "smoker + cigs"}:
        found = fitted(d, complete_cases=True, **options)
        assert len(found.cohort) == len(d) - 5 and "not-applicable" in [each.code for each in found.notes]
    with pytest.raises((InputError, ValueError), match="not both"):
        fitted(d, complete_cases=True, impute=5)


@pytest.mark.parametrize("entry", [False, True])
def test_validation_after_imputation_keeps_what_the_model_knows(tmp_path, entry):
    """No curve or product of two columns holds this effect, so only the model's risks can keep it."""
    rng, n = np.random.default_rng(0), 2500
    d = pd.DataFrame({"x": rng.normal(size=n), "a": rng.choice([-1, 1], n), "b": rng.choice([-1, 1], n)})
    times = np.array([rng.uniform(2, 12, n), rng.exponential(8 * np.exp(-d.x * d.a * d.b))])
    y = pd.DataFrame({"time": times.min(axis=0), "status": times.argmin(axis=0)})
    CauseSpecificCox(formula="I(x * a * b)").fit(d, y).save(tmp_path / "model.npz")
    d, read = d.join(y), READ | ({"entry": "entry"} if entry else {})
    d = d.assign(entry=rng.uniform(0, 2, n)).query("entry < time") if entry else d

    def measures(table, **options):
        table.to_csv(path := tmp_path / "cohort.csv", index=False)
        given = {"cohort": path, "out": tmp_path, "read": read, "model": [tmp_path / "model.npz"]}
        found = validate_cohort(ValidateSpec(**given, horizon=[5], bootstrap=0, quiet=True, **options))
        return found.result.measures.query("approach == 'accounting'").set_index("measure").estimate

    complete, imputed = measures(d), measures(d.assign(x=d.x.mask(rng.random(len(d)) < 0.4)), impute=3)
    assert imputed["auc"] == pytest.approx(complete["auc"], abs=0.02)
    assert imputed["calibration_slope"] == pytest.approx(complete["calibration_slope"], abs=0.12)
