"""Model files and equations, which were saved once from synthetic data and are never written again."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from subforest import load
from subforest.models.registry import KINDS, method_of

STORED = Path(__file__).parent / "stored"
RISKS = pd.read_csv(STORED / "synthetic_risks.csv")
FILES = sorted(path.name for path in STORED.glob("*_v*"))


@pytest.mark.parametrize("name", FILES)
def test_a_stored_model_gives_the_risks_that_it_gave(name):
    np.testing.assert_allclose(load(STORED / name).predict_cif(RISKS, 400)[:, 0], RISKS[name], atol=1e-6)


def test_every_kind_of_model_has_a_stored_example():
    assert {method_of(load(STORED / name)).name for name in FILES} == set(KINDS)
