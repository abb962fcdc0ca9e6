"""Ways of getting patients back from a model's files. Each works on an exact file, and not on the default."""

import itertools
import pickle
import tomllib
import zipfile
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from subforest import CauseSpecificCox, Cox, FineGray, ImputeOnce, InputError, SubdistributionForest, load
from subforest.core.notes import collecting

pytestmark = pytest.mark.filterwarnings("ignore::subforest.core.notes.NoteWarning")
STORED = Path(__file__).parents[1] / "models" / "stored"
KINDS = [Cox, FineGray, CauseSpecificCox]
COLUMNS = ["age", "male", "diabetes"]
POSSIBLE = np.array(list(itertools.product(range(30, 91), (0, 1), (0, 1))), float)


def cohort(n, seed=0, unit=1):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(POSSIBLE[rng.integers(len(POSSIBLE), size=n)], columns=COLUMNS)
    rates = [0.04, 0.1 * np.exp((X - [60, 0, 0]) @ [0.02, 0.4, 0.5]), 0.06 * np.exp(0.05 * (X.age - 60))]
    times = [rng.exponential(365 / rate, n) for rate in rates]
    y = pd.DataFrame({"time": np.ceil(np.min(times, axis=0) / unit), "status": np.argmin(times, axis=0)})
    return X, y


def saved(model, path, horizons=(1826,), exact=False):
    model.save(path / "model.npz", {"horizons": list(horizons)}, exact=exact)
    return load(path / "model.npz")


def from_jumps(times, cumulative, coef):
    """The fall in 1 / jump from one step to the next is the hazard ratio of whoever left: day and row."""
    rising = np.diff(cumulative, prepend=0) > 0
    left = -np.diff(1 / np.diff(cumulative[rising], prepend=0))
    misses = np.abs(left[:, None] / np.exp(POSSIBLE @ coef) - 1)
    guesses = zip(times[rising], POSSIBLE[misses.argmin(axis=1)], misses.min(axis=1), strict=False)
    return {(day, *row) for day, row, miss in guesses if miss < 0.05}


def found_in(guesses, X, y, cause=1):
    return len(guesses & set(map(tuple, np.column_stack([y.time, X])[y.status == cause])))


def jumps_of(model, cause=0):
    hazard = model._hazards[cause]
    return from_jumps(hazard.times, np.exp(hazard.log_baseline), hazard.coef)


def jumps_in(path):
    content = tomllib.loads(path.read_text())
    cause = content["causes"][0]
    coef, centre = (np.array([term[key] for term in cause["terms"]]) for key in ("coefficient", "centre"))
    return from_jumps(
        np.array(content["times"]), np.exp(-coef @ centre) * np.array(cause["cumulative_hazard"]), coef
    )


@pytest.mark.parametrize("n", [120, 300])
@pytest.mark.parametrize("kind", [Cox, CauseSpecificCox])
def test_the_jumps_give_nobody_back(kind, n, tmp_path):
    X, y = cohort(n)
    model, path = kind(horizon=1826).fit(X, y), tmp_path / "equation.toml"
    model.save_equation(path, exact=True)
    assert (
        min(found_in(jumps_of(saved(model, tmp_path, exact=True)), X, y), found_in(jumps_in(path), X, y))
        > n / 8
    )
    model.save_equation(path)
    assert found_in(jumps_in(path), X, y) == 0
    for stored in saved(model, tmp_path), pickle.loads(pickle.dumps(model)):
        for cause in range(len(model._hazards)):
            assert found_in(jumps_of(stored, cause), X, y, cause + 1) == 0


def test_horizons_around_single_events_give_no_row_back(tmp_path):
    """The reader is even told the days. Where the rest did not leave in between, the exact risks suffice."""
    X, y = cohort(300)
    days = np.unique(y.time[y.status == 1])
    days = days[np.append(True, np.diff(days) > 0.011 * days[1:])]
    model, found = Cox().fit(X, y), []
    for exact in True, False:
        stored = saved(model, tmp_path, days, exact)
        cumulative = -np.log1p(-stored.predict_cif(X[:1], days)[0]) / np.exp(X[:1] @ stored.coef_).item()
        found.append(found_in(from_jumps(days, cumulative, stored.coef_), X, y))
    assert found[0] > 15 and found[1] <= 2  # guessing among 244 rows gets 0.4 right


def test_close_horizons_around_an_event_are_refused(tmp_path):
    X, y = cohort(300)
    day, model = y.time[(y.status == 1) & (y.time > 500)].iloc[0], Cox().fit(X, y)
    with pytest.raises(InputError, match="so close"):
        model.save_equation(tmp_path / "equation.toml", [day - 1, day])
    model.save_equation(tmp_path / "equation.toml", [day + 0.25, day + 0.5])


def test_a_cause_of_one_event_does_not_point_at_its_patient(tmp_path):
    """By the score equation, the patient is the mean of those at risk plus the penalty's pull."""
    X, y = cohort(300)
    y.loc[7, "status"] = 3
    model, guesses = CauseSpecificCox(penalty=1).fit(X, y), []
    for exact in True, False:
        hazard = saved(model, tmp_path, exact=exact)._hazards[2]
        guesses.append(hazard.means[0] + hazard.coef * X.var(ddof=0).to_numpy())
    np.testing.assert_allclose(guesses[0], X.loc[7], atol=0.05)
    assert not guesses[1].any() and model.details()["coefficients"][0].query("cause == '3'").coef.isna().all()


def test_a_value_that_one_case_alone_has_does_not_show_in_its_coefficient(tmp_path):
    X, y = cohort(300)
    X["biopsy"], lone, found = np.random.default_rng(0).uniform(1, 30, 300), y.status.eq(2).idxmax(), []
    X.loc[(y.status == 2) | (X.index % 3 == 0), "biopsy"] = np.nan
    for value in 2, 45:
        X.loc[lone, "biopsy"] = value
        model = CauseSpecificCox(missing="indicator", penalty=1).fit(X, y)
        found.append(saved(model, tmp_path)._hazards[1].coef)
    np.testing.assert_allclose(*found, atol=1e-9)
    tables = {
        name: table.query("term == 'biopsy'")
        for name, (table, _) in model.details().items()
        if "term" in table
    }
    assert (
        tables["coefficients"].coef.isna().tolist()
        == tables["term_tests"].p_wald.isna().tolist()
        == [False, True]
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "formula", ["age + hiv + ward", "age + male * ward", "male + cut(age, c(0, 20, 60, 99))"]
)
def test_terms_of_one_patient_are_withheld_and_everybody_else_keeps_their_risk(kind, formula, tmp_path):
    X, y = cohort(300)
    first, second = y.query("status == 1 and time > 300").index[:2]
    X = X.assign(hiv=1 * (X.index == first), ward=np.where(X.index % 2, "east", "west"))
    X.loc[second, ["ward", "age"]] = "annex", 18  # the reference level of both
    model, others = kind(formula=formula, penalty=0.1).fit(X, y), X.drop([first, second])
    model.save_equation(tmp_path / "equation.toml", 1826)
    stored, equation = saved(model, tmp_path), load(tmp_path / "equation.toml")
    for each in stored, equation:
        np.testing.assert_allclose(
            each.predict_causes(others, 1826)[..., 0], model.predict_cif(others, 1826), atol=0.002
        )
    # What the others have no use for must be gone: any other direction would be the few patients' own.
    terms, hazard = stored._design.matrix(stored.schema_.encode(others)), stored._hazards[0]
    rank = np.linalg.matrix_rank(terms - terms.mean(axis=0))
    assert np.count_nonzero(np.abs(hazard.covariance).sum(axis=0) > 1e-12) == rank < len(model.coef_)
    assert len(equation.equation().causes[0].terms) == rank
    assert model.details()["coefficients"][0].query("cause == '1'").coef.notna().sum() == rank
    assert b"annex" not in pickle.dumps(model) + (tmp_path / "model.npz").read_bytes()
    if "hiv" in formula:
        assert all("hiv" in each.predict_flagged(X.loc[[first]], 1826)[1][0] for each in (stored, equation))


@pytest.mark.parametrize("formula", [None, "age * ward", "cut(age, c(0, 20, 50, 70, 99)) + male"])
def test_a_rare_reference_gives_way_to_the_first_common_level(formula):
    X, y = cohort(300)
    X, lone = X.assign(ward=np.where(X.index % 2, "east", "west")), y.query("status == 1").index[0]
    X.loc[lone, ["ward", "age"]] = "annex", 18
    with collecting() as notes:
        table = Cox(formula=formula).fit(X, y).details()["coefficients"][0].set_index("term")
    without = Cox(formula=formula and formula.replace("0, 20, ", "20, ")).fit(X.drop(lone), y.drop(lone))
    assert [name[-6:] for name in table.coef.dropna().index] == [name[-6:] for name in without.terms_]
    np.testing.assert_allclose(table.coef.dropna(), without.coef_, atol=0.02)
    said = next(str(each) for each in notes if each.code == "rare-term")
    assert ("(rare 1)" in said or "(0,20]" in said) and "west" not in said


def stored_numbers(model, path):
    """All that a file says of the cohort's terms: their sums, and how aliased ones follow from others."""
    stored = saved(model, path)
    hazard, design = stored._hazards[0], stored._design
    sums = [
        design.means,
        design.covariance,
        hazard.means,
        hazard.covariance,
        *design.aliased.values(),
    ]
    return np.concatenate(list(map(np.ravel, sums))), design.expressions()


@pytest.mark.parametrize("missing", ["refuse", "impute", "indicator"])
@pytest.mark.parametrize(
    "formula",
    [
        "age + male + lab",
        "age + scale(lab)",
        "age + bs(lab, df=3)",
        "age + offset(dose / 1e6)",
        "male + lab + pmin(lab, 99)",
    ],
)
def test_no_stored_sum_depends_on_an_extreme_patient(formula, missing, tmp_path):
    X, y = cohort(300)
    X, found = X.assign(lab=np.random.default_rng(0).uniform(10, 90, 300), dose=0.0), []
    y.loc[0] = 1, 0  # so that the coefficients, and all that follows from them, stay the same
    for row in (43, 1, 0, 48731.7, 48731.7), (78, 0, 0, 91000.2, 91000.2):
        X.loc[0] = row
        found.append(stored_numbers(Cox(formula=formula, missing=missing).fit(X, y), tmp_path))
    if "pmin" in formula:  # he is withheld with the term, and counts in the other sums like anybody
        assert all(numbers.max() < 1000 for numbers, _ in found)
    elif "scale" not in formula:
        np.testing.assert_allclose(found[0][0], found[1][0], rtol=1e-4, atol=1e-6)
    assert found[0][1] == found[1][1]


@pytest.mark.parametrize("formula", ["male * smoker * age", "smoker * (age + diabetes)"])
def test_an_aliased_term_does_not_hold_the_value_of_a_lone_patient(formula, tmp_path):
    X, y = cohort(300)
    lone = X[(X.male == 1) & (y.status == 1)].index[3]
    X = X.assign(smoker=1 * ((X.index == lone) | ((X.male == 0) & (X.index % 2 == 0) & ("male" in formula))))
    X.loc[lone, "age"] = 57.125
    numbers, _ = stored_numbers(Cox(formula=formula, missing="impute").fit(X, y), tmp_path)
    assert not np.isclose(np.abs([numbers, 300 * numbers]), 57.125, 1e-6).any()


def test_leaving_an_outlier_out_of_the_means_keeps_the_risks_of_patients_who_lack_that_value(tmp_path):
    X, y = cohort(300)
    X["lab"] = (X.age + 30 * (y.status == 1)).mask(X.index % 4 == 1)
    X.loc[y.time.idxmin(), "lab"] = 5000
    model = Cox(missing="indicator").fit(X, y)
    stored = saved(model, tmp_path)
    assert model._design.means[3] - stored._design.means[3] > 10
    np.testing.assert_allclose(stored.predict_cif(X, 1826), model.predict_cif(X, 1826), atol=0.002)


def test_a_file_that_cannot_keep_the_risks_says_by_how_much(tmp_path):
    X, y = cohort(300)
    y.loc[y.index[y.status == 2][4:], "status"] = 0
    model = CauseSpecificCox().fit(X, y)
    with collecting() as notes:
        moved = np.abs(saved(model, tmp_path).predict_causes(X, 1826) - model.predict_causes(X, 1826)).max()
    assert [f"{100 * moved:.2g} points" in str(each) for each in notes if each.code == "stored-risks"] == [
        True
    ]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n", "unit"), [(50, 1), (120, 1), (400, 1), (400, 30), (1500, 365), (6000, 1)])
def test_stored_risks_stay_close(kind, n, unit, tmp_path):
    X, y = cohort(n, 1, unit)
    horizons, model = np.round(np.array([730, 1826]) / unit), kind().fit(X, y)
    stored = saved(model, tmp_path, horizons)
    model.save_equation(tmp_path / "equation.toml", horizons)
    for each in stored, load(tmp_path / "equation.toml"):
        np.testing.assert_allclose(
            each.predict_risks(X, horizons), model.predict_risks(X, horizons), atol=0.002
        )
    if n > 100:
        np.testing.assert_allclose(
            stored.predict_interval(X, horizons), model.predict_interval(X, horizons), atol=0.01
        )
    if n > 1000:
        times = np.arange(0, horizons[-1], 1 if unit > 1 else 17)
        np.testing.assert_allclose(
            stored.predict_risks(X[:300], times), model.predict_risks(X[:300], times), atol=0.01
        )


@pytest.mark.parametrize("kind", KINDS)
def test_the_equation_tells_no_more_than_the_model_file(kind, tmp_path):
    X, y = cohort(300)
    model = kind().fit(X, y)
    model.save_equation(tmp_path / "from memory.toml", [365, 1826])
    saved(model, tmp_path, [365, 1826]).save_equation(tmp_path / "from file.toml", [365, 1826])
    assert (tmp_path / "from memory.toml").read_text() == (tmp_path / "from file.toml").read_text()


@pytest.mark.parametrize(
    "model", [CauseSpecificCox(), FineGray(), SubdistributionForest(20, random_state=0)], ids=str
)
def test_storing_again_changes_nothing_and_copies_are_exact(model, tmp_path):
    X, y = cohort(1500)
    times, exact = [0, 100, 777, 1826], model.fit(X, y).predict_causes(X, [0, 100, 777, 1826])
    once = saved(model, tmp_path)
    twice = pickle.loads(pickle.dumps(saved(once, tmp_path, [999])))
    np.testing.assert_array_equal(twice.predict_causes(X, times), once.predict_causes(X, times))
    np.testing.assert_array_equal(twice.predict_interval(X, times), once.predict_interval(X, times))
    assert twice.last_time_ == once.last_time_ != model.last_time_ and not twice.patient_level_
    np.testing.assert_allclose(once.predict_causes(X, 1826), exact[:, -1:], atol=0.005)
    for each in model, deepcopy(model):
        np.testing.assert_array_equal(each.predict_causes(X, times), exact)


def test_without_horizons_the_usual_ones_are_kept():
    X, y = cohort(400)
    model, years = CauseSpecificCox().fit(X, y), [365, 730, 1826]
    stored = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(stored.predict_causes(X, years), model.predict_causes(X, years), atol=0.002)


def test_what_gives_patients_away_says_so_first(tmp_path):
    from sksurv.linear_model import CoxPHSurvivalAnalysis

    X, y = cohort(200)
    Cox().fit(X, y).save_equation(tmp_path / "equation.toml", 1826, exact=True)
    load(tmp_path / "equation.toml").save_equation(tmp_path / "again.toml")
    for name in "equation.toml", "again.toml":
        assert (tmp_path / name).read_text().startswith("# patient_level: do not share")
    forests = [SubdistributionForest.paper(n_estimators=5), SubdistributionForest(5, min_samples_leaf=3)]
    for model, exact in (Cox(), True), *((forest, False) for forest in forests):
        with collecting() as notes:
            assert saved(model.fit(X, y), tmp_path, exact=exact).patient_level_
        assert b"patient_level" in (tmp_path / "model.npz").read_bytes()[:50]
        assert "patient-level" in [each.code for each in notes]
    for model in *forests, ImputeOnce(CoxPHSurvivalAnalysis()).fit(X, y):
        assert b"patient_level" in pickle.dumps(model)[:120]
    assert b"patient_level" not in pickle.dumps(Cox().fit(X, y))


@pytest.mark.parametrize("name", ["cox", "cause-specific", "forest", "recalibrated", "ensemble"])
def test_an_old_file_that_is_saved_again_is_protected_or_says_that_it_is_not(name, tmp_path):
    old, X = load(STORED / f"{name}_v2.npz"), pd.read_csv(STORED / "synthetic_risks.csv")
    new = saved(old, tmp_path, [400])
    assert old.patient_level_ and bool(new.patient_level_) == (name != "ensemble")
    np.testing.assert_allclose(new.predict_cif(X, 400), old.predict_cif(X, 400), atol=0.002)


def test_a_file_that_was_packed_again_opens_but_a_bomb_does_not(tmp_path):
    X, y = cohort(200)
    expected = saved(CauseSpecificCox().fit(X, y), tmp_path).predict(X)
    arrays = dict(np.load(tmp_path / "model.npz"))
    np.savez_compressed(tmp_path / "packed.npz", **arrays)
    assert zipfile.ZipFile(tmp_path / "packed.npz").infolist()[0].compress_type == zipfile.ZIP_DEFLATED
    np.testing.assert_array_equal(load(tmp_path / "packed.npz").predict(X), expected)
    np.savez_compressed(tmp_path / "packed.npz", **arrays, more=np.zeros(2**25, np.uint8))
    with pytest.raises(InputError, match="damaged"):
        load(tmp_path / "packed.npz")
