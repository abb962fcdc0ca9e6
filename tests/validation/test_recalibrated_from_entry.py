"""Recalibrated models under delayed entry: to horizons, and over windows."""

import numpy as np
import pandas as pd
import pytest

from age_cohort import by_age, model_by_age
from subforest import CauseSpecificCox, InputError, NoteWarning, load, recalibrate
from subforest.tasks.predict import predict_cohort
from subforest.tasks.specs import PredictSpec, ValidateSpec
from subforest.tasks.validate import save_recalibrated, validate_cohort

X, Y = by_age(seed=1, factor=0.5)
YOUNG = Y.entry.between(52, 80)


def true_risks(start, stop):
    ages = start[:, None] + (stop - start)[:, None] * np.arange(0.005, 1, 0.01)
    own = 0.01 * np.exp(0.6 * X.marker[YOUNG].to_numpy()[:, None])
    free = np.exp(
        -own * (ages - start[:, None]) - 0.1 * (np.exp(ages / 10 - 6) - np.exp(start[:, None] / 10 - 6))
    )
    return np.mean(own * free, axis=1) * (stop - start)


@pytest.mark.parametrize("window", [False, True])
def test_it_mends_the_risks_from_entry_and_is_stored(window, tmp_path):
    model, entry = model_by_age(), Y.entry[YOUNG].to_numpy()
    asked = {"window" if window else "times": [5, 10] if window else [82, 86], "given": entry}
    new = recalibrate(model, X, Y, asked.get("times"), window=asked.get("window"))
    old, risks = (each.predict_cif(X[YOUNG], **asked) for each in (model, new))
    np.testing.assert_allclose(risks, new.recalibrations_.apply(old), atol=1e-9)
    truth = true_risks(entry, entry + 10 if window else entry * 0 + 86)
    assert np.abs(risks[:, 1] - truth).mean() < 0.02 and np.mean(old[:, 1] - truth) > 0.06

    new.save(tmp_path / "model.npz")
    saved = load(tmp_path / "model.npz")
    np.testing.assert_allclose(saved.predict_cif(X[YOUNG], **asked), risks, atol=0.01)
    lower, upper = saved.predict_interval(X[YOUNG], **asked)[:, 1].T
    assert np.mean((lower < truth) & (truth < upper)) > 0.85 and np.mean(upper - lower) < 0.1
    curve = saved.predict_cif(X[:1], given=76, window=np.arange(11))[0]
    assert curve[0] == 0 and np.all(np.diff(curve) > 0)
    with pytest.raises(InputError, match="longest recalibrated" if window else "model ends at 86"):
        saved.predict_cif(X[:1], given=76, window=11)


@pytest.mark.parametrize("by_entry", [False, True])
def test_the_command_saves_a_model_that_predicts_what_it_validated(by_entry, tmp_path):
    """The model's time is either age, or time since entry."""
    X0, Y0 = by_age(600)
    since_entry = Y0[["status"]].assign(time=Y0.time - Y0.entry)
    model = CauseSpecificCox().fit(X0, since_entry) if by_entry else model_by_age()
    model.save(tmp_path / "model.npz")
    X.assign(age_in=Y.entry, age_out=Y.time, status=Y.status)[YOUNG].to_csv(tmp_path / "c.csv", index=False)
    files, read = {"cohort": tmp_path / "c.csv", "out": tmp_path}, {"time": "age_out", "entry": "age_in"}
    options = {"window": [10], "recalibrate": True, "bootstrap": 0, "read": read}
    validated = validate_cohort(ValidateSpec.of(**files, model=[tmp_path / "model.npz"], **options))
    path = tmp_path / save_recalibrated(validated, tmp_path)[0]
    table = predict_cohort(PredictSpec.of(**files, model=path, read={}))[0]
    (source,), (fits,) = validated.sources, validated.result.recalibrations.values()
    expected = fits.apply(source.risks([validated.cohort.table]))[:, 0]
    np.testing.assert_allclose(table["risk_10" if by_entry else "risk_next_10"], expected, atol=1e-6)
    assert ("given" in table) != by_entry


def test_a_patient_who_enters_before_the_model_begins_is_left_out_with_all_their_rows():
    y = Y.assign(entry=Y.entry.mask(Y.index < 500, 30))
    cut = (y.entry < 60) & (y.time > 60)
    before = y.assign(time=y.time.mask(cut, 60), status=y.status.mask(cut, 0))
    rows = pd.concat([before, y[cut].assign(entry=60)]).reset_index(names="id")
    with pytest.warns(NoteWarning, match="left out: 500 patients"):
        whole = recalibrate(model_by_age(), X, y, 82)
        in_parts = recalibrate(model_by_age(), X.iloc[rows.id].reset_index(drop=True), rows, 82)
    np.testing.assert_allclose(in_parts.recalibrations_[82], whole.recalibrations_[82])
