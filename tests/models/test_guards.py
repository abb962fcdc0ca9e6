"""Each guard around a model, on the smallest input that needs it."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from subforest import FineGray, InputError, load, recalibrate
from subforest.core.outcome_frames import as_outcome
from subforest.examples.small import small_cohort
from subforest.models.covariates.description import Description
from subforest.models.covariates.development import summarise
from subforest.models.covariates.schema import Schema
from subforest.models.covariates.unit_changes import moved_columns

X, Y = small_cohort(300)


def log_normal(median, sigma, n=400):
    return median * np.exp(sigma * norm.ppf((np.arange(n) + 0.5) / n))


def moved(sigma, *columns):
    """Those that are refused by a model whose columns were all log-normal around 100."""
    names, usual = list("ab"[: len(columns)]), (100 * np.exp(sigma * norm.ppf([0.01, 0.99]))).tolist()
    known = {"typical": dict.fromkeys(names, 100.0), "usual": dict.fromkeys(names, usual)}
    return moved_columns(Description(names, True, {}, [], **known), np.column_stack(columns))


def test_a_shift_must_be_beyond_chance():
    assert moved(1.6, log_normal(884, 1.6)) == {"a": "about 8.8 times higher throughout"}
    assert not moved(1.6, log_normal(884, 1.6, n=10))


def test_a_small_shift_must_be_even():
    assert moved(0.2, log_normal(220, 0.2))
    assert not moved(0.2, log_normal(220, 0.4))


def test_a_large_shift_may_be_less_even_where_many_values_leave_the_usual_range():
    assert moved(1.0, log_normal(1000, 1.4))
    assert not moved(1.6, log_normal(1000, 2.0))


def test_a_shift_without_a_low_end_is_doubted_beside_a_sicker_case_mix():
    with_zeros = np.where(np.arange(400) < 40, 0, log_normal(800, 1.6))
    assert moved(1.6, with_zeros, log_normal(100, 1.6))
    assert not moved(1.6, with_zeros, log_normal(300, 0.5))


def test_logarithms_within_the_usual_range_are_known_by_their_spread():
    assert moved(1.6, np.log(log_normal(100, 1.6))) == {"a": "like its logarithm"}
    assert not moved(1.6, log_normal(4.6, 0.1))


@pytest.fixture(scope="module")
def model():
    return FineGray(missing="indicator").fit(X, Y)


def test_a_code_in_a_few_rows_of_a_table_is_refused(model):
    with pytest.raises(InputError, match="missing='egfr=99'"):
        model.predict_cif(X.assign(egfr=X.egfr.mask(X.index < 6, 99)), 2)


def test_a_covariate_that_hardly_anybody_has_is_refused(model):
    with pytest.raises(InputError, match="Hardly anybody has a value of 'egfr'"):
        recalibrate(model, X.assign(egfr=X.egfr[:15]), Y, 2)


@pytest.mark.parametrize("name", ["time", "status"])
def test_the_outcome_is_no_covariate(name):
    with pytest.raises(InputError, match=f"'{name}' of X is the outcome itself"):
        FineGray().fit(X.join(Y[name]), Y)


def test_the_summary_of_a_cohort_leaves_out_what_few_have():
    table = pd.DataFrame({"dose": np.where(X.index < 9, X.egfr, 0), "ward": np.where(X.index < 3, "b", "a")})
    found = summarise(*Schema.learn(table, keep_rare=True), as_outcome(Y))["covariates"]
    assert found == {"dose": {"missing": 0}, "ward": {"missing": 0, "shares": {"a": 0.99}}}


def test_a_model_file_that_unpacks_to_far_more_than_its_size_is_refused(model, tmp_path):
    model.save(path := tmp_path / "model.npz")
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive, archive.open("zeros.npy", "w") as file:
        np.save(file, np.zeros(2**22))
    with pytest.raises(InputError, match="bad sizes"):
        load(path)
