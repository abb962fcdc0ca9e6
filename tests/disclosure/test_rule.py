"""The functions that everything shareable goes through, and the tables that are made with them."""

from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

from subforest import InputError, incidence, read_cohort, validate
from subforest.cohort.baseline_table import baseline_table
from subforest.cohort.reader import read_table
from subforest.cohort.subgroups import subgroup_masks
from subforest.core.disclosure import (
    Pooling,
    check_apart,
    counts_at_horizons,
    few_set_apart,
    hidden_cells,
    merge_rare,
    merged_ends,
    roundest,
    shared_end,
    shared_values,
    smoothed_quantiles,
    spaced,
    too_few,
)
from subforest.validation.cross_validation.centres import group_centres
from subforest.validation.for_sharing import SharedValidation

pytestmark = pytest.mark.filterwarnings("ignore::subforest.core.notes.NoteWarning")


def test_round_numbers():
    assert [roundest(*span) for span in [(412, 530), (412, 470), (0.0312, 0.04), (-3, 7)]] == [
        500,
        450,
        0.035,
        0,
    ]
    assert shared_end(np.array([1.0, 3265.0])) == 3400 and shared_end(np.full(5, 3653.0)) == 3653
    assert shared_values([2, 2.5], np.repeat([2.0, 3], 5)).tolist() == [2, 2.5]
    assert np.isnan(shared_values([2], np.arange(4.0))).all()


def test_a_shared_value_is_near_and_nobodys_own():
    values = np.random.default_rng(0).lognormal(size=400)
    shown = shared_values(values, values)
    assert not np.isin(shown, values).any() and np.median(np.abs(shown / values - 1)) < 0.02
    quartiles = smoothed_quantiles(values[:101], [0.25, 0.5, 0.75])
    assert not np.isin(quartiles, values).any()
    np.testing.assert_allclose(quartiles, np.quantile(values[:101], [0.25, 0.5, 0.75]), rtol=0.05)


@pytest.mark.parametrize("seed", range(30))
def test_periods_have_ten_events_and_the_curve_is_exact_at_their_edges(seed):
    rng = np.random.default_rng(seed)
    each = rng.weibull(rng.uniform(0.5, 3), int(10 ** rng.uniform(0.5, 3.7))) * 300
    each = [each, np.floor(each), np.ceil(each / 60)][seed % 3]
    (times, events), end = np.unique(each, return_counts=True), 1.2 * each.max()
    pooling = Pooling.of(times, events, [], end)
    spread = np.repeat(times[~pooling.crowded], events[~pooling.crowded])
    sizes = np.diff(np.searchsorted(spread, pooling.edges[1:], side="right"), prepend=0)
    assert sizes[sizes > 0].min(initial=10) >= min(10, len(spread)) and np.all(events[pooling.crowded] >= 10)
    assert seed % 3 or not np.isin(pooling.knots, times).any()
    curve = np.interp(pooling.edges[1:], pooling.knots, pooling.curve(np.cumsum(events)))
    np.testing.assert_allclose(curve, np.searchsorted(np.sort(each), pooling.edges[1:], side="right"))
    assert len(pooling.knots) < 400


def test_no_small_count_follows_from_the_totals():
    """A linear programme finds the most that each hidden cell can be."""
    rng, checked = np.random.default_rng(0), 0
    while checked < 60:
        counts = rng.poisson(rng.lognormal(1.8, 1.2, rng.integers(2, 5, size=2)))
        if too_few(counts.sum(axis=0)).any() or too_few(counts.sum(axis=1)).any():
            continue
        hidden = hidden_cells(counts)
        assert hidden[too_few(counts)].all() and hidden.any() == too_few(counts).any()
        rows, columns = np.nonzero(hidden)
        lines = np.vstack([np.equal.outer(np.unique(each), each) for each in (rows, columns)]) * 1.0
        for cell in np.flatnonzero(too_few(counts[hidden])):
            most = -linprog(-np.eye(len(rows))[cell], A_eq=lines, b_eq=lines @ counts[hidden]).fun
            assert most >= 5 - 1e-9
            checked += 1


def test_the_hidden_block_grows_until_none_of_its_totals_is_small():
    rng = np.random.default_rng(0)
    for _ in range(300):
        counts = rng.choice([0, 0, 1, 9, 9], (4, 4))
        block = counts * hidden_cells(counts)
        for axis in 0, 1:
            assert not np.any(too_few(block.sum(axis)) & ~too_few(counts.sum(axis)))


def test_a_curve_is_flat_well_before_its_first_event_and_after_its_last():
    times = np.linspace(503, 597, 30)
    pooling = Pooling.of(times, np.ones(30), [], 2000)
    assert pooling.curve(np.arange(1, 31), np.array([400, 700])).tolist() == [0, 30]


def test_a_small_count_is_hidden_even_at_a_horizon():
    shown = counts_at_horizons(np.array([40, 20, 9, 3]), np.array([0, 1, 2, 5]), [2, 5])
    assert shown.fillna(-1).tolist() == [40, -1, 9, -1]


def test_runs_are_merged_until_no_count_is_small():
    assert merged_ends(np.array([[7, 0], [2, 5], [3, 0], [9, 6], [1, 0]])).tolist() == [0, 2, 4]


@pytest.fixture
def patients():
    rng, n = np.random.default_rng(0), 300
    frame = pd.DataFrame({"time": rng.integers(1, 3000, n), "status": np.arange(n) % 3})
    return frame.assign(
        hiv=1 * (frame.index == 1),
        graft=np.where(frame.index == 1, "yes", "no"),
        lab=np.where((frame.status == 0) | (frame.index == 1), rng.normal(50, 10, n).round(1), np.nan),
        ward=["Zebra", *rng.choice(["a", "b", "c"], n - 1, p=[0.5, 0.3, 0.2])],
        smoker=np.where((frame.status != 1) & (frame.index % 2 == 0) | (frame.index == 4), "yes", "no"),
    )


def test_the_baseline_table_shows_no_single_patient(patients):
    table = baseline_table(read_cohort(patients, time="time", keep=["lab"]))
    table = table.assign(Covariate=table.Covariate.replace("", None).ffill()).set_index("Covariate")
    for name, usual in ("hiv", "0"), ("graft", "no"):
        assert table.loc[name].tolist()[:3] == [f"{usual} (and a few others)", "0", "300 (100.0%)"]
    assert table.loc["ward", "Value"].tolist() == ["a (and a few others)", "b", "c"]
    assert table.loc["lab"].tolist()[3:5] == ["–", "–"] and "(" in table.loc["lab"].iloc[-1]
    assert table.loc["smoker"].tolist()[2:].count("–") == 2 and table.loc["smoker"].iloc[3] == "–"


def test_no_subgroup_sets_a_few_patients_apart(patients):
    table = read_cohort(patients, time="time").table
    masks = subgroup_masks(table, ["ward", "hiv=1", "hiv=0", "time>=1500"])
    assert list(masks) == ["ward=a (and a few others)", "ward=b", "ward=c", "time>=1500"]
    assert np.sum(list(masks.values())[:3], axis=0).tolist() == [1] * len(patients)


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ({"a": 9, "b": 5, None: 5}, {"a": 9, "b": 5}),
        ({"a": 9, "b": 20, "c": 4}, {"a": 9, "b (and a few others)": 24}),
        ({"a": 9, "b": 9, None: 1}, {"a": 9, "b (and a few others)": 10}),
        ({"b": 9, "a": 9, "c": 1, None: 7}, {"b (and a few others)": 10, "a": 9}),
        ({"a": 2, "b": 9, "c": 2, None: 1}, {"b": 9, "(rare values)": 5}),
        ({"a": 2, "b": 2}, {}),
    ],
)
def test_rare_values_are_merged(sizes, expected):
    values = pd.Categorical(np.repeat(list(sizes), list(sizes.values())), [*filter(None, sizes), "unused"])
    assert list(merge_rare(values).value_counts().items()) == list(expected.items())


def can_be_singled_out(groups):
    """By trying every four patients: without them, are fewer combinations of the groups distinct?"""
    design = np.column_stack([np.ones(len(groups[0])), *groups])
    rest = np.array(list(combinations(range(len(design)), len(design) - 4)))
    return np.linalg.matrix_rank(design[rest]).min() < np.linalg.matrix_rank(design)


def test_the_search_for_a_few_patients_finds_what_trying_all_does():
    rng, answers = np.random.default_rng(0), []
    for _ in range(60):
        groups = list(rng.random((rng.integers(1, 4), 16)) < rng.uniform(0.35, 0.65))
        few = few_set_apart(groups)
        answers.append(few.any())
        assert few.any() == can_be_singled_out(groups) and few.sum() < 5
    assert 15 < sum(answers) < 45


@pytest.mark.parametrize(
    ("rules", "names"),
    [
        (["age<70", "age>=70"], ["age<70", "age>=70"]),
        (["age<70", "age>70"], ["age<70", "age>70 (and a few others)"]),
        (["old", "age>70"], ["old=0", "old=1"]),
        (["age<50", "age>=50 & age<70", "age>70"], 3),
        (["ward=a"], ["ward=a (and a few others)"]),
        (["ward!=a"], ["ward!=a (give or take a few)"]),
        (["sex"], ["sex=F (and a few others)", "sex=M"]),
        (["old", "older"], ["old=0", "old=1"]),
    ],
)
def test_subgroups_leave_no_remainder_in_any_order(patients, rules, names):
    age, sex = np.append(70, np.resize([40, 60, 65, 80], 299)), np.append(None, np.resize(["F", "M"], 299))
    table = read_table(patients.assign(age=age, sex=sex, old=1 * (age >= 70), older=1 * (age > 70)))
    found = [subgroup_masks(table, order) for order in permutations(rules)]
    assert all(sorted(each) == sorted(found[0]) for each in found)
    assert names in (sorted(found[0]), len(found[0]))
    # The first patient is the one of 70, of the rare ward and of unknown sex. No sum of groups is theirs.
    design = np.column_stack([np.ones(300), table.labels("ward") == "b", *found[0].values()])
    assert np.linalg.matrix_rank(design[1:]) == np.linalg.matrix_rank(design)


def test_the_baseline_table_the_subgroups_and_the_centres_merge_alike(patients):
    cohort = read_cohort(patients, time="time")
    shown = baseline_table(cohort, ["ward"])
    sizes = [int(cell.split()[0]) for cell in shown.iloc[:, 3]]
    places, names = group_centres(patients.ward, cohort.follow_up, 3000)
    assert names == shown.Value.tolist() and np.bincount(places).tolist() == sizes
    assert [mask.sum() for mask in subgroup_masks(cohort.table, ["ward"]).values()] == sizes
    centre = (patients.time >= 1500).to_numpy() ^ (patients.index == 7)
    assert list(subgroup_masks(cohort.table, ["time>=1500"], [centre])) != ["time>=1500"]


@pytest.mark.parametrize("outliers", [(4e3, 5e4), (-4e3, -5e4)])
def test_a_quartile_tells_nothing_of_an_outlier(outliers):
    values = np.random.default_rng(0).normal(100, 10, 10)
    shown = [smoothed_quantiles(np.append(values, outlier), [0.25, 0.5, 0.75]) for outlier in outliers]
    assert shown[0].tolist() == shown[1].tolist()


def test_horizons_keep_events_apart():
    days = np.array([100.0, 731, *range(800, 830)])
    check_apart([365, 730, 732 * 1.01], days)
    with pytest.raises(InputError, match="730 and 732"):
        check_apart([365, 730, 732], days)
    assert spaced([810, 365, 815, 825, 990], days, 1000).tolist() == [810, 825]


@pytest.fixture
def shared(patients):
    """Three patients have high risks, and all others one of two."""
    risk = np.append([0.9, 0.8, 0.7], np.resize([0.15, 0.3], 297))
    risks = {"a": risk, "b": np.where(patients.index == 9, 0.25, risk)}
    options = {"thresholds": [0.2, 0.4], "measures": "net_benefit", "groups": 100}
    return SharedValidation(validate(patients.time, patients.status, risks, 2000, **options))


def test_risk_groups_hold_everybody_and_none_is_small(shared):
    sizes = shared.risk_groups.query("model == 'a' and approach == 'accounting'").n
    assert sizes.tolist() == [300] and shared._exact.risk_groups.n.min() == 3


def test_no_net_benefit_rests_on_a_few(shared):
    hidden = shared.measures.groupby("measure").estimate.count().to_dict()
    assert hidden == {"net_benefit_0.2": 4, "net_benefit_0.4": 0}
    assert shared.differences.estimate.isna().all() and shared._exact.differences.estimate.notna().all()
    assert set(shared.decision_curves.n_positive) <= {300, 151, 152}


def test_the_points_of_a_calibration_curve_lie_ten_patients_apart(shared):
    percentiles = shared.calibration_curves.percentile.unique()
    assert np.diff([0, *percentiles, 100]).min() / 100 * 300 >= 10


def test_only_tables_that_were_made_safe_are_shared(shared):
    assert not hasattr(shared, "pseudo_values")
    assert shared.incidence.dropna().time.unique().tolist() == [0, 2000]


def test_pooled_incidence_is_exact_at_the_horizons_and_close_between(patients):
    result = incidence(patients[["time", "status"]])
    curves, numbers = result.pooled([500, 2000]), ["estimate", "lower", "upper", "se", "at_risk", "events"]
    at_horizons = curves[curves.time.isin([500, 2000])][numbers].astype(float)
    np.testing.assert_allclose(at_horizons, result.at([500, 2000])[numbers], atol=1e-12)
    own, exact = curves[curves.cause == 1], result.curves.query("cause == 1 and time < 2000")
    np.testing.assert_allclose(np.interp(exact.time, own.time, own.estimate), exact.estimate, atol=0.02)
    assert len(own) <= 15 and own.events.notna().sum() == 3
