"""Model files and equations, which were saved once from synthetic data and are never written again."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from subforest import Cox, InputError, load
from subforest.examples.small import small_cohort
from subforest.models.registry import DYNAMIC, KINDS, method_of

STORED = Path(__file__).parent / "stored"
RISKS = pd.concat(map(pd.read_csv, sorted(STORED.glob("synthetic_risks*.csv"))), axis=1)
FILES = sorted(path.name for path in STORED.glob("*_v*"))


@pytest.mark.parametrize("name", FILES)
def test_a_stored_model_gives_the_risks_that_it_gave(name):
    np.testing.assert_allclose(load(STORED / name).predict_cif(RISKS, 400)[:, 0], RISKS[name], atol=1e-6)


def test_every_kind_of_model_has_a_stored_example():
    """That of a landmark model, which needs visits, is in tests/landmarking/stored."""
    assert {method_of(load(STORED / name)).name for name in FILES} == set(KINDS) - {DYNAMIC}


def test_a_new_equation_keeps_the_logic_of_its_fit(tmp_path):
    X, y = small_cohort()
    X.loc[::5, "age"] = np.nan
    model = Cox(formula="I(age > 70 | egfr < 20)", missing="indicator").fit(X, y)
    model.save_equation(tmp_path / "new.toml", [5])
    np.testing.assert_allclose(
        load(tmp_path / "new.toml").predict_cif(X, 5), model.predict_cif(X, 5), atol=0.002
    )


def test_a_model_without_a_kind_writes_no_file_that_could_not_be_read(tmp_path):
    class Unlisted(Cox):
        kind = ""

    with pytest.raises(InputError, match="cannot hold Unlisted"):
        Unlisted().fit(*small_cohort()).save(tmp_path / "model.npz")
    assert not list(tmp_path.iterdir())
