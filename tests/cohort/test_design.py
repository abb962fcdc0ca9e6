"""Entry, weights and clusters in synthetic files: how they are read and described."""

import numpy as np
import pandas as pd
import pytest

from subforest.cohort.baseline_table import baseline_table, covariate_table, participant_flow
from subforest.cohort.reader import read_cohort
from subforest.cohort.subgroups import subgroup_masks
from subforest.core.errors import InputError
from subforest.core.outcome import Outcome
from subforest.core.phrases import entered_by
from subforest.models.covariates.development import median_follow_up, summarise
from subforest.models.covariates.schema import Schema
from subforest.reports.common.cohort import design_sentences
from subforest.stats.risk_table import RiskTable

pytestmark = pytest.mark.filterwarnings("ignore::subforest.core.notes.NoteWarning")
N = 400


def patients(n=N, seed=0):
    rng = np.random.default_rng(seed)
    marker = rng.normal(size=n).round(2)
    waits = [rng.uniform(2, 12, n), rng.exponential(25 * np.exp(-0.7 * marker)), rng.exponential(30, n)]
    outcome = {"time": np.min(waits, axis=0).round(3) + 0.01, "status": np.argmin(waits, axis=0)}
    return pd.DataFrame(outcome | {"marker": marker, "sex": rng.choice(["F", "M"], n)})


def by_age(name="age_in"):
    frame, age = patients(), np.random.default_rng(1).uniform(40, 70, N).round(3)
    return frame.assign(time=(frame.time + age).round(3), **{name: age})


def case_cohort(n=2000):
    """The whole cohort, with the flag of a subcohort and the weights of a case-cohort sample."""
    frame = patients(n).assign(subcohort=1 * (np.random.default_rng(2).random(n) < 0.2))
    case = frame.status == 1
    return frame.assign(w=np.where(case, 1, frame.subcohort * (~case).sum() / frame.subcohort[~case].sum()))


def periods(frame):
    """Each patient's follow-up in two rows."""
    frame = frame.assign(id=[f"P{i}" for i in frame.index], begin=0.0)
    early = frame.assign(time=(frame.time * np.linspace(0.2, 0.8, len(frame))).round(4), status=0)
    return pd.concat([early, frame.assign(begin=early.time, marker=9.0)]).sort_index(kind="stable")


def visits(frame):
    """A row for each year that a patient was followed."""
    return frame.assign(id=frame.index).loc[frame.index.repeat(np.ceil(frame.time))]


def read(frame, **options):
    with entered_by("command"):
        return read_cohort(frame, **({} if "start" in options else {"time": "time"}) | options)


def curve(cohort):
    table = RiskTable.of(cohort.follow_up)
    return table.aalen_johansen()[table.all_events > 0]


def test_the_columns_reach_the_outcome_and_are_no_covariates():
    frame = by_age().assign(w=np.arange(N) % 3 + 1.5, family=[f"f{i // 4}" for i in range(N)])
    cohort = read(frame, entry="age_in", weights="w", cluster="family")
    assert list(cohort.covariates) == ["marker", "sex"] and cohort.set_aside == {}
    np.testing.assert_array_equal(cohort.outcome[["entry", "weight"]], frame[["age_in", "w"]])
    np.testing.assert_array_equal(cohort.outcome["cluster"], np.arange(N) // 4)
    text = " ".join(design_sentences(cohort))
    assert "All patients entered after" in text and "add up to 999" in text and "100 clusters" in text
    assert design_sentences(read(patients())) == []
    with pytest.raises(InputError, match="'w' is the --weights, so no covariate"):
        read(frame, entry="age_in", weights="w", covariates="w,sex")


def dated():
    rng, frame = np.random.default_rng(3), patients()
    entered = pd.Timestamp("2006-01-01") + pd.to_timedelta(rng.integers(0, 1500, N), "D")
    born = entered - pd.to_timedelta(rng.integers(30 * 365, 80 * 365, N), "D")
    left = entered + pd.to_timedelta(np.ceil(frame.time.to_numpy() * 365), "D")
    return frame.drop(columns="time").assign(born=born, recruited=entered, last=left)


DATES = {"start": "born", "entry": "recruited", "end": "last"}
SPELLINGS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d%b%y", "%d %B %Y", "%Y%m%d", "serial"]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_age_is_the_time_scale_however_dates_are_spelled(spelling, tmp_path):
    frame, zero = dated(), pd.Timestamp("1899-12-30")
    cells = {
        name: (frame[name] - zero).dt.days if spelling == "serial" else frame[name].dt.strftime(spelling)
        for name in DATES.values()
    }
    frame.assign(**cells).to_csv(file := tmp_path / "biobank.csv", index=False)
    found = read(file, **DATES).outcome
    for role, name in ("entry", "recruited"), ("time", "last"):
        np.testing.assert_allclose(found[role], (frame[name] - frame.born).dt.days / 365.25, 1e-9)


def test_an_entry_may_be_an_age_beside_dates_or_in_another_unit():
    frame = dated()
    days = (frame.recruited - frame.born).dt.days
    frame = frame.drop(columns="recruited")
    in_days = read(frame.assign(recruited=days), **DATES, time_unit="days")
    np.testing.assert_array_equal(in_days.outcome["entry"], days)
    in_years = read(frame.assign(entry_days=days), **DATES | {"entry": "entry_days"})
    np.testing.assert_allclose(in_years.outcome["entry"], days / 365.25, 1e-9)


def test_periods_that_meet_on_an_anniversary_meet_in_time_too():
    start = pd.Series(pd.date_range("2010-01-03", periods=60, freq="17D"))
    frame = pd.DataFrame({"id": start.index, "start": start, "status": 0})
    middle = start + pd.to_timedelta(np.where(start.index == 0, 365, 100 + start.index), "D")
    rows = [frame.assign(a=start, b=middle), frame.assign(a=middle, b=start + pd.DateOffset(years=2))]
    found = read(pd.concat(rows), start="start", entry="a", end="b", id="id").outcome
    assert found["entry"][60] == 1 and np.array_equal(found["entry"][60:], found["time"][:60])


def test_rows_that_count_for_nothing_are_left_out_and_counted():
    frame = by_age().assign(w=2.0, centre=np.arange(N) % 25)
    frame.loc[0, "w"], frame.loc[1, "w"], frame.loc[2, "age_in"] = 0, np.nan, np.nan
    frame.loc[3, "age_in"], frame.loc[4, "centre"] = frame.time[3], np.nan
    cohort = read(frame, entry="age_in", weights="w", cluster="centre")
    assert {reason.split(" in ")[0][:13]: rows.tolist() for reason, rows in cohort.left_out.items()} == {
        "A weight of 0": [1],
        "No weight": [2],
        "No entry": [3],
        "Never at risk": [4],
        "No cluster": [5],
    }
    np.testing.assert_array_equal(cohort.outcome["entry"], frame.age_in[5:])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"age_in": lambda d: d.age_in.mask(d.index == 6, 95)}, {}, "is after 'time' in row 7; correct it"),
        ({"time": lambda d: d.time - d.age_in}, {}, "both must count from the same origin"),
        ({"age_in": lambda d: d.age_in.mask(d.index == 6, -9)}, {}, "is negative in row 7"),
        (
            {"time": lambda d: d.time // 3, "age_in": lambda d: d.age_in // 3},
            {},
            "events, which would be lost",
        ),
        ({"age_in": "2020-01-31"}, {}, "holds dates; in place of --time"),
        ({"w": lambda d: np.where(d.index == 6, -1, 2)}, {"weights": "w"}, "is negative in row 7"),
        ({"samp_prob": 0.2}, {"weights": "samp_prob"}, "give 1 divided by it"),
        ({"s": lambda d: 1 * (d.status != 1)}, {"subcohort": "s"}, "--cohort-size"),
        ({"s": lambda d: 1 * (d.status != 1)}, {"subcohort": "s", "cohort_size": 9}, "less than the 400"),
        ({}, {"subcohort": "sex"}, "neither 1 nor 0"),
        ({}, {"weights": "age_in"}, "--entry and --weights must be different"),
    ],
)
def test_what_cannot_be_right_is_refused(change, options, message):
    with pytest.raises(InputError, match=message):
        read(by_age().assign(**change), entry="age_in", **options)


def test_a_subcohort_gives_the_weights_from_the_sample_or_from_the_whole_cohort():
    whole = case_cohort()
    sample = whole[whole.w > 0]
    for frame, size in (whole, None), (sample, len(whole)):
        cohort = read(frame.drop(columns="w"), subcohort="subcohort", cohort_size=size)
        np.testing.assert_allclose(cohort.outcome["weight"], sample.w)
    assert cohort.outcome["weight"].sum() == pytest.approx(len(whole))
    assert list(read(sample, weights="w").set_aside) == ["subcohort"]
    # In a whole cohort with all its covariates, the flag biases nothing.
    assert "subcohort" in read(whole.drop(columns="w")).covariates


def test_a_patients_rows_count_as_one_patient():
    plain = read(frame := patients())
    for cohort in (
        read(periods(frame), entry="begin", id="id"),
        read(visits(frame), id="id", allow_repeats=True),
    ):
        assert f"{N} patients in {len(cohort):,} rows" in repr(cohort) and cohort.follow_up.n_clusters == N
        np.testing.assert_allclose(curve(cohort), curve(plain))
        pd.testing.assert_frame_equal(baseline_table(cohort), baseline_table(plain))
        flow = participant_flow(cohort)["Subjects"].tolist()
        assert flow == [len(cohort), len(cohort) - N, *participant_flow(plain)["Subjects"][1:]]
        described = [summarise(*Schema.learn(each.covariates), each.follow_up) for each in (cohort, plain)]
        assert described[0] == described[1]


def test_the_report_of_a_fit_counts_people(command, tmp_path):
    periods(patients()).assign(marker=np.sin(np.arange(2 * N))).to_csv(
        file := tmp_path / "rows.csv", index=False
    )
    options = "--time time --entry begin --id id --horizon 5 --method cox --dependence 0 --bootstrap 0"
    code, said = command("fit", file, *options.split(), "--out", tmp_path / "fit")
    assert code == 0 and "400 patients, of whom" in said
    page = (tmp_path / "fit" / "report.html").read_text(encoding="utf-8")
    assert "fitted to 400 patients" in page and "800 patients" not in page


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (visits(patients()), {"id": "id"}, "as visits do"),
        (periods(patients()), {"id": "id"}, "name their start with --entry"),
        (periods(patients()).assign(status=1), {"id": "id", "entry": "begin"}, "goes on after an event"),
        (periods(patients()).drop(columns="id"), {"entry": "begin"}, "name their identifier with --id"),
        (
            patients().assign(id=range(N)).loc[[*range(N), 7]],
            {"id": "id"},
            "in rows 8, 401; remove the copies",
        ),
    ],
)
def test_rows_that_cannot_be_one_follow_up_are_asked_about(frame, options, message):
    with pytest.raises(InputError, match=message):
        read(frame, **options)


def test_one_patient_with_many_rows_is_still_too_few_to_be_named():
    frame = patients().assign(kind=np.where(np.arange(N) < 2, "rare", np.where(np.arange(N) % 2, "a", "b")))
    cohort = read(frame.assign(id=range(N)).loc[frame.index.repeat(6)], id="id")
    assert "rare" not in covariate_table(cohort).to_csv() + baseline_table(cohort).to_csv()
    assert Schema.learn(cohort.covariates, outcome=cohort.follow_up)[0].categories["kind"] == ["a", "b"]
    masks = subgroup_masks(cohort.table, ["kind", "kind=rare"])
    assert not any("rare" in name for name in masks) and sum(masks.values()).tolist() == [1] * 6 * N


def test_weighted_descriptions_are_those_of_repeated_rows():
    frame = patients(2000)
    frame["w"] = 1 + 3 * (frame.marker > 0) + 2 * (frame.sex == "M") + 4 * (frame.time > 8)
    copies = frame.loc[frame.index.repeat(frame.w)].drop(columns="w")
    cohorts = read(frame, weights="w"), read(copies, allow_repeats=True)
    weighted, repeated = (baseline_table(each).iloc[:, 3] for each in cohorts)
    quartiles = [pd.Series(each[0]).str.findall(r"-?[\d.]+")[0] for each in (weighted, repeated)]
    np.testing.assert_allclose(*np.array(quartiles, float), atol=0.015)
    assert weighted[2] == f"{np.sum(frame.sex == 'M'):,} {repeated[2].split()[1]}"
    ours, theirs = (summarise(*Schema.learn(each.covariates), each.follow_up) for each in cohorts)
    assert ours["patients"] == 2000 and ours["follow_up"] == theirs["follow_up"]
    assert ours["covariates"]["sex"] == theirs["covariates"]["sex"]
    assert ours["covariates"]["marker"]["mean"] == theirs["covariates"]["marker"]["mean"]


def test_the_median_follow_up_counts_from_entry():
    plain = Outcome.coded(patients().time, patients().status)
    assert median_follow_up(read(by_age(), entry="age_in").follow_up) == median_follow_up(plain)


def test_under_entry_columns_are_screened_on_both_scales():
    frame = by_age()
    known = {"age": frame.age_in // 1, "band": frame.age_in // 10, "born": (2010 - frame.age_in).round()}
    later = {"a": frame.time - frame.age_in, "b": frame.time.round(1)}
    cohort = read(frame.assign(**known, **later), entry="age_in")
    assert list(cohort.set_aside) == ["a", "b"]


def test_a_subcohort_weights_each_cause_as_it_was_sampled():
    whole = case_cohort()
    sample, given = (
        whole[whole.w > 0].drop(columns="w"),
        {"subcohort": "subcohort", "cohort_size": len(whole)},
    )
    stray = sample.index[sample.subcohort == 0][0]

    def totals(frame, **options):
        cohort = read(frame, **given, **options)
        return np.bincount(cohort.status, cohort.follow_up.weights)

    for status in 0, 2:  # one case was judged anew
        judged = sample.assign(status=sample.status.mask(sample.index == stray, status))
        np.testing.assert_allclose(totals(judged), totals(sample), rtol=0.01)
    np.testing.assert_allclose(totals(sample, event=2, competing=1), totals(sample)[[0, 2, 1]])
    with pytest.raises(InputError, match="neither all sampled nor all left to chance"):
        totals(sample, event=[1, 2])
