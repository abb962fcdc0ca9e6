"""Synthetic cohorts that are not what they seem: other endpoints, repeated patients, notes."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from subforest.cohort.baseline_table import baseline_table, covariate_table, follow_up_sentence
from subforest.cohort.reader import read_cohort
from subforest.cohort.subgroups import subgroup_masks
from subforest.core.errors import InputError
from subforest.core.phrases import entered_by

pytestmark = pytest.mark.filterwarnings("ignore::subforest.core.notes.NoteWarning")


def patients(n=300, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.integers(40, 90, n)
    times = [rng.uniform(0, 10, n), rng.exponential(6 * np.exp((65 - age) / 20)), rng.exponential(12, n)]
    outcome = {"time": np.min(times, axis=0).round(2), "status": np.argmin(times, axis=0)}
    return pd.DataFrame(outcome | {"age": age, "sex": rng.integers(2, size=n)})


def illness_and_death(n=400, early_deaths=True, close=None):
    """Days to relapse and to death, each with its indicator; and the first event, from the latent times."""
    rng = np.random.default_rng(1)
    censoring, relapse = rng.integers(200, 4000, n) if close is None else close, rng.integers(1, 5000, n)
    death = relapse + rng.integers(1, 1500, n)
    if early_deaths:
        death = np.minimum(death, rng.integers(1, 9000, n))
    last = np.minimum(death, censoring)
    columns = {"age": rng.integers(40, 90, n), "sex": rng.integers(2, size=n)}
    columns |= {"time": np.minimum(relapse, last), "status": 1 * (relapse <= last)}
    first = np.select([relapse <= last, death <= censoring], [1, 2], 0)
    return pd.DataFrame(columns | {"last": last, "died": 1 * (death <= censoring)}), first


def read(frame, **options):
    with entered_by("command"):
        return read_cohort(frame, **({} if "start" in options else {"time": "time"}) | options)


@pytest.mark.parametrize("close", [None, 1826])
@pytest.mark.parametrize("scale", [1, 365.25, 30.4375])
@pytest.mark.parametrize(
    "names", [("os_years", "os_status"), ("dtime", "death"), ("srv", "srvstat"), ("v1", "v2")]
)
def test_a_later_endpoint_is_set_aside_with_its_indicator(names, scale, close):
    frame, _ = illness_and_death(early_deaths=False, close=close)
    frame = frame.assign(last=(frame["last"] / scale).round(2))
    cohort = read(frame.rename(columns=dict(zip(["last", "died"], names, strict=True))))
    assert list(cohort.covariates) == ["age", "sex"]


def test_an_excluded_time_still_shows_its_indicator():
    frame = illness_and_death(early_deaths=False)[0].rename(columns={"died": "v2"})
    assert list(read(frame, exclude="last").covariates) == ["age", "sex"]


def test_earlier_events_and_what_goes_with_them_are_set_aside():
    frame, _ = illness_and_death()
    relapsed = frame["status"] == 1
    frame = frame.assign(site=frame["sex"].map({0: "bone", 1: "liver"}).where(relapsed))
    with_indicator = frame.rename(columns={"time": "a", "status": "b"})
    blank_if_none = with_indicator.assign(a=frame["time"].where(relapsed)).drop(columns="b")
    for each in (with_indicator, blank_if_none):
        assert list(read(each, time="last", status="died").covariates) == ["age", "sex"]


def test_an_indicator_that_nothing_identifies_is_asked_about():
    frame = illness_and_death()[0].rename(columns={"died": "v2"})
    with pytest.raises(
        InputError, match=r"'last' is the time of another .* may be 'v2'; .* --exclude v2, or else --keep v2"
    ):
        read(frame)
    for options in ({"covariates": "age,sex"}, {"ignore_event": "v2"}):
        assert list(read(frame, **options).covariates) == ["age", "sex"]


def test_a_cbioportal_export():
    frame, _ = illness_and_death(early_deaths=False)
    export = pd.DataFrame(
        {
            "AGE": frame["age"],
            "OS_STATUS": frame["died"].map({0: "0:LIVING", 1: "1:DECEASED"}),
            "OS_MONTHS": frame["last"] / 30.4375,
            "DFS_STATUS": frame["status"].map({0: "0:DiseaseFree", 1: "1:Recurred/Progressed"}),
            "DFS_MONTHS": frame["time"] / 30.4375,
            "ER_STATUS": frame["sex"].map({0: "Negative", 1: "Positive"}),
        }
    )
    for endpoint, indicator in ("OS", "died"), ("DFS", "status"):
        cohort = read(export, time=f"{endpoint}_MONTHS", status=f"{endpoint}_STATUS")
        assert list(cohort.covariates) == ["AGE", "ER_STATUS"]
        assert cohort.status.tolist() == frame[indicator].tolist()


@pytest.mark.parametrize("options", [{}, {"covariates": "age"}, {"strict": False}])
def test_death_is_never_taken_for_censoring_unasked(options):
    frame, _ = illness_and_death()
    with pytest.raises(
        InputError, match="say --competing-status died --competing-time last, or else --ignore-event died"
    ):
        read(frame, **options)
    with pytest.raises(InputError, match="say --competing-status died, or else"):
        read(frame.drop(columns="last"), **options)
    with pytest.raises(InputError, match="records another event"):
        read(frame, exclude="died", **options)
    notes = read(frame, ignore_event="died", **options).notes
    assert [note.code for note in notes if note.severity == "caution"] == ["censored-event"]


def test_a_time_and_an_indicator_per_event_give_the_first():
    frame, first = illness_and_death()
    day = pd.Timestamp("2001-01-01")
    dated = frame.assign(
        entry=day, **{name: day + pd.to_timedelta(frame[name], "D") for name in ("time", "last")}
    )
    for each, options in (
        (frame, {"competing_time": "last"}),
        (frame.drop(columns="last"), {}),
        (frame.assign(died=frame["died"].map({0: "No", 1: "Yes"})), {"competing_time": "last"}),
        (
            frame.assign(died=frame["died"].map({0: "A", 1: "D"})).drop(columns="last"),
            {"competing": "D", "censored": "0,A"},
        ),
        (frame.assign(time=frame["time"].where(frame["status"] == 1)), {"competing_time": "last"}),
        (dated, {"start": "entry", "end": "time", "time_unit": "days", "competing_time": "last"}),
    ):
        cohort = read(each, competing_status="died", **options)
        assert (cohort.time.tolist(), cohort.status.tolist()) == (frame["time"].tolist(), first.tolist())
        assert (cohort.causes, list(cohort.covariates)) == (["1", "died"], ["age", "sex"])
    assert follow_up_sentence(cohort).endswith("unless an event in 'died' came first.")


def test_a_date_of_death_is_its_own_indicator():
    frame, first = illness_and_death()
    day = pd.Timestamp("2001-01-01")
    end, death = (day + pd.to_timedelta(frame[name], "D") for name in ("time", "last"))
    dated = frame[["age", "status"]].assign(entry=day, end=end, death_date=death.where(frame["died"] == 1))
    with pytest.raises(InputError, match="say --competing-time death_date, or else"):
        read(dated, start="entry", end="end")
    cohort = read(dated, start="entry", end="end", competing_time="death_date")
    assert cohort.status.tolist() == first.tolist()
    with pytest.raises(InputError, match="'last' has a value for everyone"):
        read(frame, competing_time="last")


def test_the_first_of_several_events_with_ties_and_gaps():
    rows = [
        (5, 1, 5, 1, 5, 0),  # a tie goes to the event of interest
        (5, 1, 9, 1, 2, 1),
        (5, 0, 5, 1, 5, 0),
        (5, 0, 9, 1, 9, 0),  # nobody looked for the event between 5 and 9
        (5, 0, 7, 0, 4, 0),
        (5, 0, 5, None, 5, 0),
    ]
    frame = pd.DataFrame(rows, columns=["time", "status", "t2", "died", "t3", "graft"])
    cohort = read(frame, competing_status="died,graft", competing_time="t2,t3")
    assert (cohort.time.tolist(), cohort.status.tolist()) == ([5, 2, 5, 5, 4], [1, 3, 2, 0, 0])
    assert [note.code for note in cohort.notes] == ["after-follow-up", "left-out"]
    with pytest.raises(InputError, match="one --competing-time for each"):
        read(frame, competing_status="died,graft", competing_time="t2")
    with pytest.raises(InputError, match=r"'t3' has labels with no stated meaning"):
        read(frame, competing_status="t3")


def test_the_state_of_a_redcap_form_is_set_aside():
    frame = patients()
    rarely = np.where((frame["status"] == 2) & (frame.index % 2 == 0), 2, 0)
    labelled = np.where(rarely, "Complete", "Incomplete")
    frame = frame.assign(
        death_complete=rarely, resection_complete=frame.index % 3 // 2, a=labelled, b=labelled
    )
    cohort = read(frame.set_axis([*frame.columns[:-2], "Complete?", "Complete?"], axis=1))
    assert list(cohort.covariates) == ["age", "sex", "resection_complete"]


def test_a_name_alone_drops_nothing_that_the_values_clear():
    frame, rng = patients(), np.random.default_rng(3)
    frame = frame.rename(columns={"age": "age_at_index_event"}).assign(
        age_end_education=rng.integers(15, 26, 300),
        twin_age_at_death=rng.integers(40, 99, 300),
        hospital_id=rng.integers(40, size=300),
        lumen_id=rng.uniform(2, 5, 300),
    )
    cohort = read(frame)
    assert cohort.set_aside == {}
    assert cohort.covariates.dtypes[["hospital_id", "lumen_id"]].tolist() == ["category", float]


def test_an_age_at_exit_is_set_aside_under_any_name():
    frame = patients()
    assert list(read(frame.assign(a2=(frame["age"] + frame["time"]).round())).set_aside) == ["a2"]


def visits(frame, key):
    rng = np.random.default_rng(4)
    long = frame.assign(**{key: frame.index + 1}).loc[frame.index.repeat(rng.integers(1, 5, len(frame)))]
    return long.assign(lab=rng.normal(size=len(long)))


def stacked(frame, numbering=None, first=1):
    rng = np.random.default_rng(5)
    sets = [frame.assign(lab=rng.normal(size=len(frame))) for _ in range(3)]
    return pd.concat([s.assign(**{numbering: i}) if numbering else s for i, s in enumerate(sets, first)])


def intervals(frame):
    split = frame.assign(begin=0, time=(frame["time"] * frame["age"] / 100).round(3), status=0)
    return pd.concat([split, frame.assign(begin=split["time"])]).sort_index(kind="stable")


REPEATED = {
    **{
        f"'{key}' repeats identifiers": lambda d, key=key: visits(d, key) for key in ("pid", "ptid", "RANDID")
    },
    **{
        f"'{key}' numbers stacked": lambda d, key=key: stacked(d, key, 0)
        for key in (".imp", "Imputation_", "_mi_m")
    },
    "every outcome occurs 3 times": stacked,
    "occurs 3 times or a multiple": lambda d: stacked(
        d.assign(time=np.ceil(d["time"]))[["time", "status"]], "m"
    ),
    "share outcome and covariates": lambda d: visits(d, "k").drop(columns="k").sample(frac=1, random_state=0),
    "than chance allows": lambda d: pd.concat([d, d[:50]]),
    "'begin' starts each row where follow-up ends": lambda d: intervals(d).drop(columns="age"),
    "'k' numbers groups of rows": lambda d: (
        visits(d, "k").assign(time=lambda x: x["lab"].abs()).drop(columns="lab")
    ),
}


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("message", REPEATED)
def test_repeated_patients_are_refused_unless_allowed(message, strict):
    frame = REPEATED[message](patients())
    with pytest.raises(InputError, match=message):
        read(frame, strict=strict)
    entry = "begin" if "begin" in frame else None
    assert len(read(frame, strict=strict, allow_repeats=True, entry=entry)) == len(frame)


def test_stacked_sets_can_be_read_on_purpose_but_no_set_may_repeat():
    frame = patients().assign(id=range(300))
    assert list(read(stacked(frame, ".imp"), imputation=".imp").covariates) == ["age", "sex", "lab"]
    with pytest.raises(InputError, match="'id' repeats identifiers"):
        read(stacked(pd.concat([frame, frame[:1]]), ".imp"), imputation=".imp")


@pytest.mark.parametrize(
    ("key", "options"), [("record_id", {"id": "record_id"}), ("record_id", {}), ("screening", {})]
)
def test_records_that_span_rows_are_refused(key, options):
    frame = patients().rename_axis(key).reset_index()
    long = pd.concat([frame[[key, "age", "sex"]], frame[[key, "time", "status"]]]).sort_values(key)
    with pytest.raises(InputError, match=f"'{key}' repeats identifiers in rows 1, 2, .*records span rows"):
        read(long, **options)


@pytest.mark.parametrize("n", [40, 400, 20_000])
@pytest.mark.parametrize("steps", [4, 12, 100])
def test_coarse_cohorts_are_neither_repeats_nor_endpoints(n, steps):
    rng = np.random.default_rng(n + steps)
    grade, age, nodes = rng.integers(1, 6, n), rng.integers(40, 90, n), rng.poisson(3, n)
    times = [
        np.minimum(rng.uniform(0, 2, n), 1),
        rng.exponential(np.exp(0.7 * (grade - 3))),
        rng.exponential(3, n),
    ]
    frame = pd.DataFrame({"time": np.ceil(steps * np.min(times, axis=0)), "status": np.argmin(times, axis=0)})
    frame = frame.assign(grade=grade, age=age, born=2020 - age, nodes=nodes)
    for order in ("age", "time"):
        assert read(frame.sort_values(order)).set_aside == {}


def test_gaps_that_follow_the_event_are_no_sign_of_repeats():
    frame = patients(600).assign(time=lambda d: np.ceil(4 * d["time"]))
    later = {f"q{k}": frame["sex"].where(frame["time"] > k) for k in range(20)}
    assert len(read(frame.assign(**later), keep=list(later))) == 600


def test_notes_are_set_aside_and_a_rare_category_is_never_named(tmp_path):
    frame = patients()
    own = np.array([f"lives with daughter {i}" for i in frame.index])
    frame = frame.assign(
        remarks=np.where(frame.index < 4, own, ""),
        notes=np.where(frame.index % 9 == 0, own, np.where(frame.index % 2, "none", "None ")),
        bemerkung=np.where(frame.index % 9 == 0, own, "keine"),
        diagnosis=["Fabry", "fabry", "Fabry", *["vascular", "diabetes", "diabetes"] * 99],
        coded=[3.0, *[1.0, 2.0] * 149, 1.0],
    )
    labels = {"coded": {1: "vascular", 2: "diabetes", 3: "Fabry"}}
    pyreadstat.write_sav(frame, str(tmp_path / "a.sav"), variable_value_labels=labels)
    cohort = read(tmp_path / "a.sav")
    assert list(cohort.set_aside) == ["remarks", "notes", "bemerkung"]
    shown = [baseline_table(cohort).to_csv(), covariate_table(cohort).to_csv(), cohort.notes]
    shown += [cohort.covariates.attrs, list(subgroup_masks(cohort.table, ["diagnosis"]))]
    assert "fabry" not in str(shown).lower() and "daughter" not in str(shown)
    assert "diabetes (and a few others)" in shown[0] and "201 (67.0%)" in shown[0]


def test_a_lab_ceiling_among_early_events_is_no_repeat():
    rng = np.random.default_rng(0)
    time, acr = rng.integers(1, 8, 400), rng.lognormal(5, 1, 400).round(2)
    frame = pd.DataFrame(
        {"time": time, "status": rng.integers(3, size=400), "age": rng.integers(30, 90, 400)}
    )
    assert len(read_cohort(frame.assign(acr=np.where(time == 1, 7000, acr)), time="time")) == 400
