import numpy as np
import pandas as pd
import pytest
from scipy import stats

from subforest.reports.study.blocks import with_error
from subforest.simulation import performance


def table(rng, replicates=30):
    """Method b lies 0.5 above a. Much of their noise is shared, also between the times."""
    keys = ["scenario", "method", "replicate", "measure", "time"]
    index = pd.MultiIndex.from_product([[0, 1], ["a", "b"], range(replicates), ["m"], [1, 2]], names=keys)
    shared = 3 * rng.normal(size=(2, 1, replicates, 1)) + rng.normal(size=(2, 2, replicates, 1))
    values = shared + np.array([0, 0.5])[:, None, None] + 0.1 * rng.normal(size=(2, 2, replicates, 2))
    return pd.DataFrame({"value": values.ravel()}, index).reset_index()


def wide(long):
    return long.pivot(index=["scenario", "method", "replicate"], columns=["measure", "time"], values="value")


def test_means_and_contrasts_equal_scipys_with_failures_left_out():
    long = table(np.random.default_rng(0))
    long.loc[(long.method == "b") & (long.replicate < 4), "value"] = np.nan
    a, b = (long[(long.scenario == 1) & (long.time == 2) & (long.method == m)].value.to_numpy() for m in "ab")
    mean = performance.summary(wide(long), {"m": 0.1}).iloc[-1]
    assert (mean["replicates"], mean["undefined"]) == (30, 4)
    assert [mean["mean"], mean["mc_error"]] == pytest.approx([b[4:].mean(), stats.sem(b[4:])])
    assert (
        mean["sd"] / np.sqrt(mean["replicates_needed"])
        <= 0.1
        < mean["sd"] / np.sqrt(mean["replicates_needed"] - 1)
    )
    contrast = performance.contrasts(wide(long).sample(frac=1, random_state=0), "a")
    contrast = contrast.query("scenario == 1 and time == 2").iloc[0]
    limits = stats.ttest_rel(b[4:], a[4:]).confidence_interval()
    assert [contrast["lower"], contrast["upper"], contrast["replicates"]] == pytest.approx([*limits, 26])


def test_the_error_of_the_overall_mean_is_its_spread():
    rng = np.random.default_rng(1)
    many = pd.concat([table(rng).assign(measure=str(run)) for run in range(200)])
    found = performance.overall(performance.differences(wide(many), "a"))
    assert found["mean"].mean() == pytest.approx(0.5, abs=0.04)
    assert found["mean"].std() == pytest.approx(found["mc_error"].mean(), rel=0.15)


def test_a_method_that_misses_a_scenario_has_no_overall_mean():
    long = table(np.random.default_rng(2))
    long.loc[(long.method == "b") & (long.scenario == 1), "value"] = np.nan
    assert list(performance.overall(wide(long))["mean"].isna()) == [False, True]


def test_a_mean_is_shown_to_its_errors_second_digit():
    assert [with_error(0.73124, 0.00412), with_error(12.3, 4.5), with_error(0, 0)] == [
        "0.7312 (0.0041)",
        "12.3 (4.5)",
        "0",
    ]


def test_failing_on_the_hard_replicates_flatters_no_method():
    errors = {"steady": [1, 2, 9], "fragile": [1, 2, np.nan], "broken": [np.nan] * 3}
    rows = [(0, name, number, value) for name, own in errors.items() for number, value in enumerate(own)]
    rows += [(1, name, number, 4.0 + number) for name in errors for number in range(3)]
    table = pd.DataFrame(rows, columns=["scenario", "method", "replicate", "value"])
    values = wide(table.assign(measure="mse", time=1))
    fair = performance.complete_replicates(values, values.isna().to_numpy().ravel())
    means = performance.overall(fair).set_index("method")["mean"]
    assert means["steady"] == means["fragile"] == (1.5 + 5) / 2 and np.isnan(means["broken"])


def test_a_replicate_that_lacks_a_time_is_left_out_of_the_overall_mean():
    index = pd.MultiIndex.from_product([[0], ["a"], range(3)], names=["scenario", "method", "replicate"])
    columns = pd.MultiIndex.from_product([["m"], [1, 2]], names=["measure", "time"])
    values = pd.DataFrame([[1, 11], [3, 13], [2, np.nan]], index, columns)
    assert performance.overall(values)["mean"].item() == 7


def test_the_wanted_error_is_a_twentieth_of_the_sd_and_takes_at_least_two_replicates():
    values = wide(table(np.random.default_rng(3)))
    assert performance.precisions(values * 7.9 / values.to_numpy().std(ddof=1), {}) == {"m": 0.3}
    assert set(performance.summary(values, {"m": 1e9}).replicates_needed) == {2}
