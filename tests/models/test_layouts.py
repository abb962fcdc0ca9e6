"""A table of plain numbers is predicted where it lies. That must change neither it nor any result."""

import numpy as np
import pandas as pd
import pytest

from subforest import InputError, NoteWarning, RiskEnsemble, SubdistributionForest
from subforest.models.covariates.schema import Coded

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(5000, 4)), columns=list("abcd"))
Y = pd.DataFrame({"time": RNG.exponential(np.exp(-X.a)), "status": RNG.integers(3, size=len(X))})


@pytest.fixture(scope="module", params=[RiskEnsemble, SubdistributionForest, SubdistributionForest.paper])
def model(request):
    return request.param(n_estimators=10, random_state=0).fit(X[:800], Y[:800])


def test_every_layout_gives_the_risks_of_a_copy(model):
    rows = np.array(X, order="C")
    expected, before = model.predict_causes(Coded(rows), [0.5, 1]), rows.copy()
    spaced = np.repeat(rows, 2, axis=1)[:, ::2]
    for table in (X, X[list("dcba")], rows, np.asfortranarray(rows), spaced):
        np.testing.assert_array_equal(model.predict_causes(table, [0.5, 1]), expected)
    np.testing.assert_array_equal(model.predict_causes(rows[::-1], [0.5, 1]), expected[::-1])
    assert np.shares_memory(model.schema_.flagged(rows)[0], rows)
    assert rows.flags.writeable and np.array_equal(rows, before)


@pytest.mark.parametrize("layout", [pd.DataFrame, np.ascontiguousarray, np.asfortranarray])
@pytest.mark.parametrize("value", [-50.0, 50.0])
def test_one_odd_value_is_still_flagged(model, value, layout):
    with pytest.warns(NoteWarning, match="far outside"):
        flags = model.predict_flagged(layout(X.assign(d=X.d.mask(X.index == 77, value))), 0.5)[1]
    assert flags[77].startswith("d is far outside")


def test_an_infinite_value_is_refused_even_where_any_value_is_trusted():
    model = RiskEnsemble(0).fit(X, Y).extrapolate("d")
    with pytest.raises(InputError, match="'d'"):
        model.predict_cif(X.assign(d=X.d.mask(X.index == 77, np.inf)), 0.5)
