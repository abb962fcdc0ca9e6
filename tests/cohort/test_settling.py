"""What the reader settles itself, what it asks about, and what it must not ask about."""

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

from cohort.messes import clean_cohort
from subforest import Cox, RiskEnsemble, read_cohort
from subforest.cohort.reader import read_table
from subforest.cohort.values.recoding import same_as
from subforest.core.errors import InputError
from subforest.core.outcome import to_ten_digits
from subforest.core.phrases import entered_by, option

CLEAN = clean_cohort(1500).drop(columns="start")


def read(frame, **options):
    with entered_by("command"):
        return read_cohort(frame, **({} if "start" in options else {"time": "time"}) | options)


def some(share, seed=1):
    return np.random.default_rng(seed).random(len(CLEAN)) < share


def test_one_run_names_all_that_needs_settling(command, tmp_path):
    frame = CLEAN.assign(
        time=CLEAN.time.mask((CLEAN.status == 0) & some(0.3)),
        bmi=CLEAN.bmi.fillna(999),
        age=CLEAN.age.astype(str).mask(some(0.05), ">89"),
        later=CLEAN.sex.where(CLEAN.time > 365),
    )
    frame.to_csv(path := tmp_path / "a.csv", index=False)
    arguments = [
        "fit",
        path,
        "--time",
        "time",
        "--horizon",
        9999,
        "--subgroup",
        "sx",
        "--out",
        tmp_path / "o",
    ]
    code, errors = command(*arguments)
    wanted = ["--drop-incomplete", "--detection-limits", "--exclude later", "bmi=999", "'sx'", "horizon 9999"]
    lines = [line for line in errors.splitlines() if line.startswith("Error: ")]
    assert code == 1 and [text in line for text, line in zip(wanted, lines, strict=True)] == [True] * 6


def test_an_unreadable_status_does_not_hide_the_other_columns():
    frame = pd.DataFrame({"time": ["1", "soon", "3"], "status": ["a", "0", "1"], "x": ["1", "2", "<3"]})
    with pytest.raises(InputError, match=r"'status' has labels.*\n.*'time' has text.*\n.*'x' has text"):
        read(frame)
    with pytest.raises(InputError, match=r"no column 'end'.*\n.*no column 'days'"):
        read(frame, status="end", time="days")


@pytest.mark.parametrize(("column", "share"), [("time", 0.01), ("time", 0.25), ("status", 0.015)])
def test_rows_that_are_like_the_others_are_left_out_without_a_stop(column, share):
    stops = 0
    for seed in range(20):
        gaps = some(share, seed)
        try:
            assert len(read(CLEAN.assign(**{column: CLEAN[column].mask(gaps)}))) == np.sum(~gaps)
        except InputError:
            stops += 1
    assert stops <= 2


def test_a_few_rows_without_a_status_stop_if_their_times_give_them_away():
    frame = CLEAN.assign(status=CLEAN.status.mask(CLEAN.time.rank(method="first") <= 12))
    with pytest.raises(InputError, match="their follow-up is shorter"):
        read(frame)
    cohort = read(frame, drop_incomplete=True)
    assert len(cohort) == len(CLEAN) - 12 and cohort.notes[0].severity == "caution"


def test_a_closing_date_ends_all_follow_up():
    ends = ["", "2020-01-11", "2020-01-21 14:00", "2020-01-31", ""]
    frame = pd.DataFrame({"a": "2020-01-01", "b": ends, "status": [0, 1, 1, 2, 1]})
    cohort = read(frame, start="a", end="b", time_unit="days", closing_date="2020-01-21")
    assert (cohort.time.round().tolist(), cohort.status.tolist()) == ([20, 10, 21, 20], [0, 1, 1, 0])
    with pytest.raises(InputError, match="'a' is after the closing date"):
        read(frame, start="a", end="b", closing_date="2019-01-01")


def two_endpoints(lost):
    """Follow-up for the event may end early, for reasons of its own. Deaths come from a register."""
    rng = np.random.default_rng(0)
    event, death, closed = rng.exponential(12, 3000), rng.exponential(12, 3000), rng.uniform(3, 10, 3000)
    last = np.minimum(death, closed)
    seen = np.minimum(last, rng.exponential(lost, 3000))
    columns = {"time": np.minimum(event, seen), "status": 1 * (event <= seen)}
    return pd.DataFrame(columns | {"last": last, "died": 1 * (death <= closed)})


def test_deaths_after_an_unrelated_loss_to_follow_up_are_censored_without_a_stop():
    frame, options = two_endpoints(lost=20), {"competing_status": "died", "competing_time": "last"}
    cohort = read(frame, **options)
    late = (frame.status == 0) & (frame["last"] > frame.time + 0.1)
    assert late.sum() > 300 and not cohort.status[late].any()
    counted = read(frame, after_follow_up="count", **options)
    assert np.array_equal(counted.time[late], to_ten_digits(frame["last"][late]))


def test_a_competing_time_that_is_0_without_the_event_is_asked_about():
    frame = two_endpoints(lost=1e9)
    frame["last"] *= frame.died
    with pytest.raises(InputError, match=r"had 'status' only after .* --after-follow-up count"):
        read(frame, competing_status="died", competing_time="last")


@pytest.mark.parametrize("name", ["CNSR", "censored", "is_alive"])
def test_a_status_that_is_named_for_censoring_is_asked_about(name):
    frame = pd.DataFrame({"time": [1, 2, 3], name: [1, 0, 0]})
    with pytest.raises(InputError, match="say --censored 1 --event 0, or else --event 1"):
        read(frame, status=name)
    assert read(frame, status=name, event=1).status.tolist() == [1, 0, 0]


@pytest.mark.parametrize("tick", [1, "x", "yes", True])
def test_a_status_that_is_a_tick_box(tick):
    frame = pd.DataFrame({"time": [1, 2, 3], "status": [tick, None, None]})
    assert read(frame, event=tick).status.tolist() == [1, 0, 0]


@pytest.mark.parametrize("by_reader", [True, False])
@pytest.mark.parametrize(("tick", "no"), [(1.0, 0), ("yes", "no")])
def test_a_model_of_a_tick_box_knows_a_no(tick, no, by_reader):
    X, y = CLEAN[["age"]].assign(diabetes=CLEAN.diabetes.map({1: tick})), CLEAN[["time", "status"]]
    model = Cox().fit(read(X.join(y)).covariates if by_reader else X, y)
    right = Cox().fit(CLEAN[["age", "diabetes"]], y).predict_cif({"age": 60, "diabetes": [0, 0, 1]}, 1000)
    new = [{"age": 60, "diabetes": value} for value in (no, None, tick)]
    np.testing.assert_allclose([model.predict_cif(each, 1000)[0] for each in new], right, 1e-6)
    np.testing.assert_allclose(model.predict_cif(pd.DataFrame(new), 1000), right, 1e-6)


def test_a_tick_that_only_the_dead_have_is_set_aside():
    frame = CLEAN.assign(autopsy=np.where((CLEAN.status == 2) & some(0.3), 1, np.nan))
    assert "recorded only after" in read(frame).set_aside["autopsy"]


@pytest.mark.parametrize(
    ("values", "problem"),
    [
        (1 * ((CLEAN.status == 1) & some(0.4)), "only patients with an event"),
        (CLEAN.age.mask((CLEAN.status == 2) & some(0.4)), "empty only in patients who had an event"),
        (CLEAN.age.mask((CLEAN.status == 0) & some(0.4)), "empty only in patients who had no event"),
    ],
)
def test_a_column_that_spares_one_outcome_is_asked_about(values, problem):
    with pytest.raises(InputError, match=f"'v' .*{problem}.* --exclude v, or else --keep v"):
        read(CLEAN.assign(v=values))
    assert "v" in read(CLEAN.assign(v=values), keep="v").covariates


def test_what_stata_made_of_another_endpoint_is_set_aside():
    frame = CLEAN.assign(
        _d=1 * some(0.4), _t=CLEAN.time * np.random.default_rng(2).uniform(0.5, 3, len(CLEAN))
    )
    assert list(read(frame).set_aside) == ["_d", "_t"]


def test_follow_up_in_a_coarser_unit_raises_no_question():
    late_period = 1 * ((CLEAN.status == 0) & (CLEAN.time < 2000) | some(0.3))
    cohort = read(CLEAN.assign(years=CLEAN.time // 365 + 0.5, late_period=late_period))
    assert list(cohort.set_aside) == ["years"]


def test_measurements_are_neither_codes_nor_record_numbers():
    rng, n = np.random.default_rng(3), len(CLEAN)
    columns = {
        "age": np.minimum(CLEAN.age + 15, 99),
        "nodes": np.append(rng.integers(0, 4, n - 1), 9),
        "change": rng.integers(-9, 10, n),
        "trend": rng.integers(-1, 2, n),
        "dose": rng.choice([0, 50, 54, 60], n),
        "weight_loss": rng.uniform(5, 9, n) * some(0.5),
        "platelets": rng.normal(2.5e5, 5e4, n).round(),
    }
    for rows in slice(100), slice(None):
        assert read(CLEAN.assign(**columns)[rows]).set_aside == {}


@pytest.mark.parametrize(
    ("values", "code"),
    [
        (np.where(some(0.05), 9, CLEAN.diabetes), "9"),
        (np.where(some(0.05), 999, np.random.default_rng(0).lognormal(5, 1.5, len(CLEAN)).round()), "999"),
        (np.where(CLEAN.index == 7, 9999, CLEAN.age), "9999"),
    ],
)
def test_codes_among_codes_within_a_range_and_alone(values, code):
    with pytest.raises(InputError, match=f"say --missing v={code}, or else --keep v"):
        read(CLEAN.assign(v=values))
    model = Cox().fit(
        (cohort := read(CLEAN.assign(v=values), keep="v", exclude="bmi")).covariates, cohort.outcome
    )
    assert np.array_equal(model.schema_.encode(cohort.table)[:, -1], values)  # not asked about again


def test_a_regressions_reference_is_the_files_first_level_or_else_rs(tmp_path):
    def terms(source):
        cohort = read(source, covariates="arm")
        return Cox().fit(cohort.covariates, cohort.outcome).terms_

    treated = some(0.5)
    arm = pd.Categorical(np.where(treated, "drug", "placebo"), ["placebo", "drug"])
    pyreadstat.write_dta(
        CLEAN.assign(arm=1 * treated),
        tmp_path / "a.dta",
        variable_value_labels={"arm": {0: "placebo", 1: "drug"}},
    )
    CLEAN.assign(arm=arm).to_parquet(tmp_path / "a.parquet")
    for source in CLEAN.assign(arm=arm), tmp_path / "a.dta", tmp_path / "a.parquet":
        assert terms(source) == ["arm=drug"]
    assert terms(CLEAN.assign(arm=np.where(treated, "Drug", "control"))) == ["arm=Drug"]
    assert terms(CLEAN.assign(arm=np.where(treated, "5 to 9", "10 to 14"))) == ["arm=5 to 9"]
    by_appearance = pl.from_pandas(CLEAN.assign(arm=np.where(CLEAN.index < 700, "b", "a")))
    assert terms(by_appearance.cast({"arm": pl.Categorical})) == ["arm=b"]


def test_recoding_by_value_by_label_and_of_empty_cells(tmp_path):
    frame = pd.DataFrame({"a:b": ["<=5", "x", None, "NA"], "c": [1.0, 2.0, 3.0, 2.0]})
    pyreadstat.write_sav(
        frame[["c"]], tmp_path / "a.sav", variable_value_labels={"c": {1: "u", 2: "v", 3: "w"}}
    )
    table = read_table(frame, recode=["A:B:<=5=low", "a:b:Empty=none", "c:2=empty"])
    assert table.labels("a:b").tolist() == ["low", "x", "none", "none"]
    np.testing.assert_array_equal(table.numbers("c"), [1, np.nan, 3, np.nan])
    assert read_table(tmp_path / "a.sav", recode="c:w=v").labels("c").tolist() == ["u", "v", "v", "v"]
    with pytest.raises(InputError, match="as COLUMN:OLD=NEW"):
        read_table(frame, recode="c=1")


@pytest.mark.parametrize(
    ("label", "levels", "same"),
    [
        ("woman", ["F", "M"], "F"),
        ("1", ["no", "yes"], "yes"),
        ("W", ["Black", "White"], "White"),
        ("non smoker", ["Non-smoker", "Smoker"], "Non-smoker"),
        ("AB", ["A", "B"], None),
        ("Stage III", ["Stage I", "Stage II"], None),
        ("ER-", ["ER+", "other"], None),
    ],
)
def test_which_labels_are_one_category_in_other_words(label, levels, same):
    assert same_as(label, levels) == same


def test_a_new_patients_category_is_known_flagged_or_asked_about():
    model = RiskEnsemble(0).fit(CLEAN[["age", "sex"]], CLEAN[["time", "status"]])
    with pytest.raises(InputError, match=r"\('Male'\), where the model knows 'F', 'M'"):
        model.predict_cif({"age": 60, "sex": "Male"}, 1000)
    flags = model.predict_flagged({"age": [60, 900], "sex": ["M", "diverse"]}, 1000)[1]
    assert list(flags) == [1] and "age is far outside" in flags[1] and "sex has a category" in flags[1]
    with pytest.raises(InputError, match="'Hombre'"):
        model.predict_cif(CLEAN.replace({"sex": {"M": "Hombre"}}), 1000)


def test_survival_probabilities_are_asked_about_and_then_used(command, tmp_path):
    risk = Cox().fit(CLEAN[["sex", "diabetes"]], CLEAN[["time", "status"]]).predict_cif(CLEAN, [700, 1800])
    CLEAN.assign(r1=risk[:, 0], r2=risk[:, 1], s2=1 - risk[:, 1]).to_csv(tmp_path / "a.csv", index=False)

    def validate(*more):
        return command("validate", tmp_path / "a.csv", "--time", "time", "--out", tmp_path / "o", *more)

    assert "--risk-as survival" in validate("--horizon", 1800, "--risk", "s2")[1]
    assert "fall with time" in validate("--horizon", 1800, "--horizon", 700, "--risk", "r1,r2")[1]
    assert not (tmp_path / "o/measures.csv").exists()
    assert validate("--horizon", 1800, "--risk", "s2", "--risk-as", "survival", "--bootstrap", 0)[0] == 0
    found = pd.read_csv(tmp_path / "o/measures.csv").query("measure == 'mean_predicted'").estimate
    np.testing.assert_allclose(found, risk[:, 1].mean())


@pytest.mark.parametrize("value", ["yes", "007", ".", "a: b", "#x", "bmi=999", "plain", ["a b", "c"], True])
def test_a_key_is_ready_to_paste(value):
    yaml = pytest.importorskip("yaml")
    with entered_by("config"):
        assert yaml.safe_load(option("missing", value).strip("`")) == {"missing": value}
