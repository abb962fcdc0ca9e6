"""Large work is refused at once, or says how long it will take."""

import numpy as np
import pandas as pd
import pytest
import rdata

from subforest import CauseSpecificCox, InputError, NoteWarning, cross_validate, impute, read_cohort, validate
from subforest.cohort.files.formats import _note_slow_reading
from subforest.core.progress import Progress, advance

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.lognormal(size=(300, 2)), columns=["a", "b"])
Y = pd.DataFrame({"time": RNG.exponential(5, 300), "status": RNG.integers(3, size=300)})
GAPS, RISK = X.assign(a=X.a.mask(X.b > 2)), RNG.random(300)
HALF = {"half": X.a > 1}
WORK = {
    "Validating": lambda **more: validate(Y.time, Y.status, RISK, 3, **more),
    "Decision curves": lambda **more: (
        validate(Y.time, Y.status, RISK, 3, subgroups=HALF, **more).decision_curves
    ),
    "Cross-validating": lambda **more: cross_validate(CauseSpecificCox(), X, Y, 3, **more),
    "Imputing": lambda **more: impute(GAPS, Y, 2, **more),
}


@pytest.mark.filterwarnings("ignore::subforest.NoteWarning")
@pytest.mark.parametrize("label", WORK)
def test_long_work_shows_its_progress_unless_told_not_to(label, monkeypatch, capsys):
    monkeypatch.setattr("subforest.core.progress.PATIENCE", 0)
    WORK[label](verbose=False)
    assert "%|" not in capsys.readouterr().err
    WORK[label]()
    shown = capsys.readouterr().err
    assert f"{label}: 100%" in shown and "Fitting:" not in shown


def test_a_bar_moves_with_the_work_within_it_and_never_back():
    places = []
    with Progress("Outer", 2) as outer:
        for _ in range(2):
            with Progress("Inner", 2) as inner:
                for _ in range(2):
                    for share in (0.5, 0.5, 0.5):  # the step outlasts its estimate
                        advance(share)
                        places.append(outer._place)
                    inner.step()
            outer.step()
    assert places[0] == 0.25 and np.all(np.diff(places) > 0) and places[-1] < outer._place == 2


def test_sizes_that_are_allowed_alone_are_refused_together():
    horizons = np.linspace(1, 5, 100)
    with pytest.raises(InputError, match="20,000 combinations"):
        validate(Y.time, Y.status, np.tile(RISK, (100, 1)).T, horizons, subgroups=np.arange(300) % 199)
    with pytest.raises(InputError, match="127,500 combinations"):
        validate(Y.time, Y.status, dict.fromkeys(range(50), np.tile(RISK, (100, 1)).T), horizons)
    with pytest.raises(InputError, match="rows in all the imputed"):
        impute(pd.concat([GAPS] * 200, ignore_index=True), pd.concat([Y] * 200, ignore_index=True), 1000)


def test_blocks_of_patients_change_neither_risks_nor_the_rows_that_are_named(monkeypatch):
    model = CauseSpecificCox(formula="log(a) + b").fit(X, Y).extrapolate("a")
    whole = model.predict_causes(X, [1, 3])
    monkeypatch.setattr("subforest.models.regression.predicting._BLOCK_CELLS", 600)
    assert np.array_equal(model.predict_causes(X, [1, 3]), whole)
    with pytest.raises(InputError, match="positions 250 "):
        model.predict_causes(X.assign(a=X.a.mask(X.index == 250, 0)), [1, 3])


def test_long_columns_of_text_in_an_rds_file(tmp_path):
    ward = np.array(["east", "Süd", None, ""], object)[np.arange(300) % 4]
    rdata.write_rds(tmp_path / "long.rds", Y.assign(ward=pd.array(ward, "string[python]")))
    found = read_cohort(tmp_path / "long.rds", time="time").covariates["ward"]
    assert found.astype(object).fillna("").tolist() == [label or "" for label in ward]


def test_a_slow_format_says_so_first(tmp_path):
    with open(tmp_path / "large.xlsx", "wb") as file:
        file.truncate(300_000_000)  # sparse, so it takes no room
    with pytest.warns(NoteWarning, match="2 minutes"):
        _note_slow_reading(tmp_path / "large.xlsx", ".xlsx")
