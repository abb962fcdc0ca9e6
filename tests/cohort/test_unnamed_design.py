"""Columns of the design that nobody named: the stops, and the options that they offer. Data are synthetic."""

import numpy as np
import pandas as pd
import pytest

from cohort.test_design import N, by_age, case_cohort, dated, patients, read
from cohort.test_messes import offers, pasted, stops
from subforest.core.errors import InputError
from subforest.tasks.incidence import describe_cohort
from subforest.tasks.specs import IncidenceSpec

pytestmark = pytest.mark.filterwarnings("ignore::subforest.core.notes.NoteWarning")
RNG = np.random.default_rng(0)


def late_entry(name):
    frame = patients()
    return frame.assign(**{name: (frame.time * RNG.random(N) * (RNG.random(N) < 0.5)).round(3)})


SAMPLE = case_cohort().query("w > 0")
UNNAMED = {
    **{f"--entry {name}": late_entry(name) for name in ("entry", "left", "t_in", "tstart", "v7")},
    "--entry dx_to_enrol": late_entry("dx_to_enrol").assign(
        dx_to_enrol=lambda d: d.dx_to_enrol.mask(d.index % 2 > 0)
    ),
    **{f"--entry {name}": by_age(name) for name in ("age_entry", "age")},
    "--entry age_at_recruitment": by_age("age_at_recruitment").assign(
        time=lambda d: d.time.mask(d.index < 12, 39)
    ),
    "--entry entry_days": late_entry("x")
    .rename(columns={"x": "entry_days"})
    .eval("entry_days = entry_days * 365"),
    **{
        f"--weights {name}": SAMPLE.drop(columns="subcohort").rename(columns={"w": name})
        for name in ("weight", "v8")
    },
    "--weights sampwt": patients().assign(sampwt=RNG.normal(70, 9, N).round()),
    "--weights ipw": patients().assign(ipw=RNG.uniform(0.8, 1.3, N).round(2)),
    "--weights wt": patients().assign(wt=(1 / RNG.uniform(0.1, 1, N)).round(2)),
    "--weights w": patients().assign(w=RNG.choice([1, 4, 20], N)),
    "--weights weights": patients().assign(weights=RNG.lognormal(9, 0.8, N).round()),
    "--weights Weight": patients().assign(Weight=RNG.uniform(0.5, 2, N)),
    "--subcohort subcohort": SAMPLE.drop(columns="w"),
    "--subcohort v9": SAMPLE.assign(v9=SAMPLE.subcohort.map({0: "no", 1: "yes"})).drop(
        columns=["w", "subcohort"]
    ),
    "1 divided by it": patients().assign(p_sampled=RNG.uniform(0.1, 1, N)),
}


@pytest.mark.parametrize("remedy", UNNAMED)
def test_a_column_of_the_design_that_nobody_named_stops_the_run(remedy):
    frame, name = UNNAMED[remedy], UNNAMED[remedy].columns[-1]
    with pytest.raises(InputError, match=f"{remedy}.*--keep {name}") as stop:
        read(frame, strict=False, covariates=[], time_unit="years")
    assert "\n" not in str(stop.value)
    kept = read(frame, keep=name, time_unit="years")
    assert name in kept.covariates and name not in read(frame, exclude=name).covariates
    assert name.startswith("v") or name == "age" or not any("outcome away" in each for each in kept.notes)


def test_a_date_of_entry_that_nobody_named_stops_the_run():
    with pytest.raises(InputError, match=r"'recruited' looks like a date of entry.*--entry recruited"):
        read(dated(), start="born", end="last")
    assert read(dated(), start="recruited", end="last").follow_up.design == []


ADULTS, AGES = RNG.normal(78, 15, N).clip(38), RNG.uniform(0, 17, N)
BODIES = {
    "kg": ADULTS.round(1),
    "unrounded": ADULTS,
    "pounds": (ADULTS * 2.2046).round(),
    "grams": (ADULTS * 1000).round(),
    "stones": ADULTS / 6.35,
    "standardised": (ADULTS - 78) / 15,
    "logarithm": np.log(ADULTS),
    "classes": np.digitize(ADULTS, [60, 80, 100]) + 1,
    "tens": ADULTS.round(-1),
    "heavy": 1 * (ADULTS > 90),
    "newborn": RNG.normal(3.4, 0.5, N),
    "preterm": RNG.normal(1.05, 0.25, N).clip(0.4).round(2),
    "children": (4 + 3.3 * AGES) * RNG.lognormal(0, 0.15, N),
    "children in grams": ((4 + 3.3 * RNG.permutation(AGES)) * 1000).round(-1),
}


@pytest.mark.parametrize("kind", BODIES)
def test_body_weight_is_a_covariate(kind):
    frame = patients().assign(age=AGES, weight=BODIES[kind], wt=BODIES[kind], W=BODIES[kind])
    assert {"weight", "wt", "W"} <= set(read(frame).covariates)


def test_names_alone_stop_nothing():
    frame = patients().assign(time=lambda d: np.ceil(d.time * 365), age_at_entry=RNG.integers(40, 90, N))
    frame = frame.assign(left=RNG.integers(2, size=N), entry_year=RNG.integers(1990, 2010, N))
    frame = frame.assign(weight_loss=RNG.lognormal(1, 1, N), sample=RNG.integers(2, size=N))
    assert list(read(frame.assign(years=(frame.time / 365.25).round(1))).set_aside) == ["years"]


def weights_with_decimal_commas(frame):
    return frame.assign(sampwt=frame.sampwt.map(str).str.replace(".", ",")), {}


def no_weight_for_those_not_sampled(frame):
    others = frame[frame.status == 0].assign(sampwt=np.nan, time=lambda d: d.time + 0.5, family="none")
    return pd.concat([frame, others]), {"recode": ["sampwt:empty=0"]}


def no_entry_for_those_followed_from_the_start(frame):
    return frame.assign(entry=frame.entry.where(frame.entry > 0)), {"recode": ["entry:empty=0"]}


def entry_with_its_unit(frame):
    return frame.assign(entry=(frame.entry * 12).map("{:.6f} months".format)), {}


def some_who_died_before_entry(frame):
    early = frame[frame.status == 1][:3].assign(entry=lambda d: d.time + 1)
    return pd.concat([frame, early]), {"drop_incomplete": True}


def families_in_capitals_and_padded(frame):
    return frame.assign(family=frame.family.mask(frame.index % 3 == 0, " " + frame.family.str.upper())), {}


MESSES = [
    weights_with_decimal_commas,
    no_weight_for_those_not_sampled,
    no_entry_for_those_followed_from_the_start,
    entry_with_its_unit,
    some_who_died_before_entry,
    families_in_capitals_and_padded,
]
CLEAN = late_entry("entry").assign(
    sampwt=RNG.choice([1.5, 4.25], N), family=[f"fam{i // 8}" for i in range(N)]
)
CLEAN["entry"] = CLEAN.entry.where(CLEAN.entry < CLEAN.time, 0) * (
    (CLEAN.status == 0) | (CLEAN.index % 2 == 0)
)


def incidence(file, options):
    spec = IncidenceSpec.of(cohort=file, read=options, out="unused", horizon=[5])
    return describe_cohort(spec).result.at(5)[["estimate", "lower", "upper"]]


@pytest.mark.parametrize("mess", MESSES)
def test_the_options_that_the_stops_offer_give_the_clean_answer(mess, tmp_path):
    options = {"time": "time", "time_unit": "years", "cluster": "family"}
    true = {"entry": "entry", "weights": "sampwt"}
    CLEAN.to_csv(clean := tmp_path / "clean.csv", index=False)
    expected = incidence(clean, options | true)
    frame, settling = mess(CLEAN)
    frame.to_csv(file := tmp_path / "export.csv", index=False, sep=";")
    true = {(name, *np.atleast_1d(value).tolist()) for name, value in (true | settling).items()}
    for _ in range(4):
        found, lines = stops(incidence, file, options)
        options = pasted(options, {pair for line in lines for offer in offers(line) for pair in offer} & true)
        if not lines:
            break
    assert not lines
    np.testing.assert_allclose(found, expected, 1e-6)
