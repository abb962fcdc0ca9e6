"""How columns are typed, and which are kept from the forest."""

import numpy as np
import pandas as pd
import pytest

from subforest.cohort.baseline_table import baseline_table
from subforest.cohort.reader import read_cohort, read_table
from subforest.core.errors import InputError
from subforest.models.covariates.schema import Schema


def values(cohort):
    return [None if pd.isna(value) else value for value in cohort.covariates["x"]]


def simulated(n=400, seed=0, **columns):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"time": rng.exponential(size=n), "status": rng.integers(3, size=n)})
    return frame.assign(age=rng.integers(40, 90, n), **columns)


def test_none_and_na_stay_categories(column):
    cohort = column("None", "NA", "mild", "")
    assert values(cohort) == ["None", "NA", "mild", None]
    assert "say --missing NA" in cohort.notes[0]
    assert values(column("None", "NA", "mild", missing="NA")) == ["None", None, "mild"]


def test_words_for_missing_among_numbers(column):
    assert values(column("1", "NA", ".", "n/a", "#DIV/0!", "2.5")) == [1, None, None, None, None, 2.5]


@pytest.mark.parametrize("cells", [("7", "<5", "12"), ("<5", "<5", "<5", "<5", "7")])
def test_a_detection_limit_never_turns_numbers_into_categories(column, cells):
    with pytest.raises(InputError, match=r"column 'x' .*\('<5'\) in rows? .*--detection-limits"):
        column(*cells)


def test_detection_limits_keep_their_order(column):
    under, five, ninety, over = values(column("<5", "5", "90", "> 90", detection_limits=True))
    assert 4.999 < under < five == 5
    assert 90 == ninety < over < 90.001


@pytest.mark.parametrize(
    "cells",
    [
        ("<5", "5-10", ">10"),
        ("<5 mg", "5-10 mg", ">10 mg"),
        ("1a", "2a", "2b", "3a"),
        ("1st", "2nd", "3rd", "4th", "5th", "6th"),
        ("1 Low", "2 High"),
        ("4 or less hours", *(f"{i} hours" for i in range(5, 10))),
        ("placebo", "5 mg", "10 mg"),
    ],
)
def test_bands_and_stages_are_categories(column, cells):
    assert values(column(*cells)) == list(cells)


@pytest.mark.parametrize(
    ("cells", "unit"),
    [
        (("36 g/L", "41.5 g/l", "NA", "1,200g/L"), "g/L"),
        (("36%", "41,5%", "", "1.200%"), "%"),
        (("$36", "$41.50", "", "$1,200"), "$"),
        (("36 ml/min/1.73m²", "41.5 ml/min/1.73m²", "-9", "1200 ml/min/1.73m²"), "ml/min/1.73m²"),
    ],
)
def test_measurements_in_one_unit_are_numbers(column, cells, unit):
    cohort = column(*cells, missing="-9")
    assert values(cohort) == [36, 41.5, None, 1200]
    assert cohort.covariates.attrs["reading"]["units"] == {"x": unit}


@pytest.mark.parametrize("odd", ["3.6 g/dL", "3.6"])
def test_a_change_of_unit_is_refused(column, odd):
    with pytest.raises(InputError, match=rf"changes its unit \('30 g/L' but '{odd}'\) in row 12"):
        column(*[f"{i} g/L" for i in range(30, 40)], odd)


def test_new_cells_must_have_the_models_unit(column):
    schema, _ = Schema.learn(column("36 g/L", "41 g/L").covariates)
    assert schema.encode(read_table(pd.DataFrame({"X": ["30 G/L"], "y": ["3 g/dL"]}))).tolist() == [[30]]
    for new in (frame := pd.DataFrame({"x": ["3 g/dL"]})), read_table(frame):
        with pytest.raises(InputError, match="is in 'g/dL', but the model has 'g/L'"):
            schema.encode(new)


@pytest.mark.parametrize("style", ["({})", "{}-"])
def test_an_accountants_negative_numbers_are_refused(column, style):
    with pytest.raises(InputError, match="with a leading minus"):
        column("2.5", *(style.format(i / 10) for i in range(1, 30)))


def test_one_stray_word_far_down_a_long_column_is_found(column):
    cells = ["1.5", "2.5"] * 3000
    cells[5001] = "haemolysed"
    with pytest.raises(InputError, match=r"\('haemolysed'\) in row 5003"):
        column(*cells)
    assert "text where numbers belong" in column(*cells, strict=False).set_aside["x"]


def test_a_mark_that_could_be_either_is_never_guessed(column):
    for cell, as_point, as_comma in (("1,234", 1234, 1.234), ("1.234", 1.234, 1234)):
        with pytest.raises(InputError, match="--decimal point or --decimal comma"):
            column(cell, "7", separator=";")
        assert values(column(cell, "7", separator=";", decimal="point")) == [as_point, 7]
        assert values(column(cell, "7", separator=";", decimal="comma")) == [as_comma, 7]
    assert values(column("1.234", "7,5", separator=";")) == [1234, 7.5]
    with pytest.raises(InputError, match="one decimal mark"):
        column("1.5", "2.5", "7,5")


def test_a_code_for_missing_can_be_kept_to_one_column(read):
    text = "time,status,x,age\n99,1,99,99\n2,0,-9.0,60\n3,2,4,-9\n4,0,5,70\n"
    cohort = read(text, missing=["x=99", "-9"])
    assert values(cohort) == [None, None, 4, 5]
    assert cohort.covariates["age"].fillna(0).tolist() == [99, 60, 0, 70]
    assert cohort.time[0] == 99
    with pytest.raises(InputError, match="no column 'aeg'"):
        read(text, missing="aeg=99")


def test_codes_are_categories_when_declared_or_padded(column):
    assert values(column("1", "2", "10")) == [1, 2, 10]
    declared = column("1.0", "10", "2", "1", categorical="x")
    assert list(declared.covariates["x"].cat.categories) == ["1", "2", "10"]
    assert values(column("01", "02", "10")) == ["01", "02", "10"]


def test_spellings_of_a_label_are_merged_but_genotypes_are_not(column):
    cohort = column("Male", "male ", "male", "male", "MALE.", "female")
    assert values(cohort) == ["male"] * 5 + ["female"]
    assert "'Male' as 'male'" in cohort.notes[0]
    assert values(column("AA", "Aa", "aa")) == ["AA", "Aa", "aa"]


def test_too_many_categories_are_refused():
    frame = simulated(3000, ward=[f"w{i % 1001}" for i in range(3000)])
    with pytest.raises(InputError, match="'ward' has 1,001 categories, past the limit of 1,000"):
        read_cohort(frame, time="time")


RNG = np.random.default_rng(5)
SUSPECTS = {
    "PatientID": lambda d: RNG.choice(10**4, len(d), replace=False),
    "serial": lambda d: RNG.permutation(len(d)) + 1000,
    "nhs": lambda d: RNG.integers(10**9, 10**10, len(d)),
    "name": lambda d: [f"P{i}" for i in range(len(d))],
    "seen": lambda d: np.where(d.status == 2, "2020-01-05", None),
    "chapter": lambda d: np.where(d.status > 0, RNG.choice(["heart", "cancer"], len(d)), None),
    "chapter_filled": lambda d: np.where(d.status == 2, RNG.choice(list("abcdefgh"), len(d)), "none"),
    "autopsy": lambda d: np.where((d.status == 2) & (RNG.random(len(d)) < 0.4), d.age, np.nan),
    "kf": lambda d: (d.status == 1) ^ (RNG.random(len(d)) < 0.01),
    "copy": lambda d: d.status.map({0: "a", 1: "b", 2: "c"}),
    "days": lambda d: (d.time * 365).round(),
    "survival": lambda d: d.time + (d.status == 1) * RNG.exponential(size=len(d)),
    "age_at_death": lambda d: d.age + d.time,
}


@pytest.mark.parametrize("name", SUSPECTS)
def test_identifiers_and_columns_that_give_the_outcome_away_are_set_aside(name):
    cohort = read_cohort(simulated(**{name: SUSPECTS[name]}), time="time")
    assert list(cohort.covariates) == ["age"]
    assert list(cohort.set_aside) == [name]


def test_only_keep_overrules_the_screen():
    frame = simulated(days=SUSPECTS["days"])
    with pytest.raises(InputError, match=r"'days' seems to give the outcome away.* keep='days'"):
        read_cohort(frame, time="time", covariates="age,days")
    cohort = read_cohort(frame, time="time", keep="days")
    assert list(cohort.covariates) == ["age", "days"]
    assert "may give the outcome away" in cohort.notes[0]


@pytest.mark.parametrize("n", [30, 100, 2000])
def test_honest_covariates_pass_the_screen(n):
    rng = np.random.default_rng(n)
    risk = rng.normal(size=n)
    times = [rng.uniform(0, 3, n), rng.exponential(np.exp(-2 * risk)), rng.exponential(2, n)]
    columns = {
        "time": np.min(times, axis=0),
        "status": np.argmin(times, axis=0),
        "strong": risk,
        "high": risk > 0,
        "entry_year": (2020 - times[0]).round(1),
        "centre_id": np.arange(n) % 3,
        "age_at_death_of_mother": rng.integers(50, 60, n),
        "smoking_status": rng.choice(["never", "former", "current"], n),
        "sparse": np.where(np.arange(n) % 4, np.nan, risk),
        **{f"snp{i}": rng.integers(3, size=n) for i in range(300)},
    }
    cohort = read_cohort(pd.DataFrame(columns), time="time")
    assert cohort.set_aside == {}
    assert cohort.covariates["centre_id"].dtype == "category"


def test_the_outcome_is_no_covariate(read):
    with pytest.raises(InputError, match="'time' is the --time"):
        read("time,status,x\n1,1,1\n2,0,2\n", covariates=["x", "time"])


def test_a_cohort_can_be_edited_without_touching_its_source():
    frame = simulated(lab=0.5 * RNG.normal(size=400))
    cohort = read_cohort(frame, time="time")
    cohort.covariates.loc[0, "lab"] = cohort.time[0] = 99
    assert 99 not in (frame["lab"][0], frame["time"][0])


def test_the_baseline_table_agrees_with_pandas():
    rng = np.random.default_rng(2)
    frame = simulated(lab=rng.normal(50, 9, 400), sex=rng.choice(["f", "m", None], 400))
    frame.loc[::4, "lab"] = np.nan
    table = baseline_table(read_cohort(frame, time="time"), ["lab", "sex"])
    groups = [frame, *(frame[frame.status == code] for code in (1, 2, 0))]
    assert table["Missing"][0] == "100 (25.0%)"
    for title, group in zip(table.columns[3:], groups, strict=True):
        men = group.sex.dropna() == "m"
        assert title.endswith(f"(n={len(group)})")
        shown = np.array(table[title][0].replace("–", " ").replace("(", "").strip(")").split(), float)
        around = np.array([[0.5], [0.25], [0.75]]) + np.arange(-2, 3) / (group.lab.count() - 1)
        assert shown.tolist() == [round(group.lab.quantile(five).mean(), 1) for five in around]
        assert table[title][2] == f"{men.sum()} ({men.mean():.1%})"
