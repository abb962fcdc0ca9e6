"""The ways in which real exports spoil a cohort. To add one, write a short function under `@mess`.

A mess changes the `Export`. It adds to `options` what any user would have to say of such a file, and to
`settling` what a stop may ask for. With both, the commands must give the clean answer. It marks as `lost` a
file from which nothing can get that answer.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyreadstat

CLOSED = pd.Timestamp("2022-12-31")
MESSES = {}


def clean_cohort(n=700, seed=0):
    """Synthetic. Follow-up is in days, and most of the censored are followed until the study closes."""
    rng = np.random.default_rng(seed)
    age, male, diabetes = rng.integers(40, 90, n), rng.random(n) < 0.5, rng.random(n) < 0.3
    bmi = rng.normal(27, 4, n).round(1)
    relative = np.exp(0.5 * male + 0.8 * diabetes + 0.05 * (bmi - 27))
    available = rng.integers(1100, 3650, n)
    waits = [
        np.minimum(available, rng.exponential(25_000, n)),
        rng.exponential(7000 / relative),
        rng.exponential(3500 * np.exp((65 - age) / 25)),
    ]
    return pd.DataFrame(
        {
            "start": CLOSED - pd.to_timedelta(available, "D"),
            "age": age,
            "sex": np.where(male, "M", "F"),
            "diabetes": 1 * diabetes,
            "bmi": np.where(rng.random(n) < 0.06, np.nan, bmi),
            "time": np.ceil(np.min(waits, axis=0)),
            "status": np.argmin(waits, axis=0),
        }
    )


@dataclass
class Export:
    clean: pd.DataFrame
    rng: np.random.Generator
    options: dict = field(default_factory=lambda: {"time": "time", "time_unit": "days"})
    settling: dict = field(default_factory=dict)
    value_labels: dict = field(default_factory=dict)
    lost: bool = False

    def __post_init__(self):
        self.frame = self.clean.drop(columns="start")

    def some(self, share):
        return self.rng.random(len(self.clean)) < share

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def settle(self, **options):
        for name, value in options.items():
            self.settling[name] = [*self.settling.get(name, []), *value] if isinstance(value, list) else value

    def write(self, stem):
        if self.value_labels:
            pyreadstat.write_sav(self.frame, f"{stem}.sav", variable_value_labels=self.value_labels)
            return f"{stem}.sav"
        self.frame.to_csv(f"{stem}.csv", index=False, sep=self.pick(",", ";"), na_rep=self.pick("", " "))
        return f"{stem}.csv"


def mess(*columns):
    """Messes are combined if they spoil different `columns`."""

    def register(function):
        MESSES[function.__name__] = function, set(columns)
        return function

    return register


# Blanks that go with the status


@mess("status")
def no_status_for_the_censored(e):
    e.frame["status"] = e.clean.status.where(e.clean.status > 0)
    e.settle(competing=["2"])


@mess("status")
def no_status_for_those_lost_to_follow_up(e):
    e.frame["status"] = e.clean.status.mask((e.clean.status == 0) & e.some(0.3))
    e.settle(recode=["status:empty=0"])


@mess("status")
def no_status_for_some_deaths(e):
    e.frame["status"], e.lost = e.clean.status.mask((e.clean.status == 2) & e.some(0.2)), True


@mess("time")
def no_time_for_some_of_one_outcome(e):
    e.frame["time"], e.lost = e.clean.time.mask((e.clean.status == e.pick(0, 1, 2)) & e.some(0.15)), True


@mess("time")
def no_end_for_those_still_in_care(e):
    end = e.clean.start + pd.to_timedelta(e.frame.pop("time"), "D")
    filler = e.pick("", "2099-12-31")
    e.frame["included"] = e.clean.start.dt.strftime("%Y-%m-%d")
    e.frame["ended"] = end.dt.strftime("%Y-%m-%d").mask((end == CLOSED) & (e.clean.status == 0), filler)
    e.options |= {"time": None, "start": "included", "end": "ended"}
    e.settle(closing_date=f"{CLOSED:%Y-%m-%d}", missing=[f"ended={filler}"] if filler else [])


@mess("status")
def no_word_of_death_after_the_event(e):
    e.frame["death"] = (1.0 * (e.clean.status == 2)).mask((e.clean.status == 1) & e.some(0.7))
    e.frame["status"] = 1 * (e.clean.status == 1)
    e.settle(competing_status=["death"])


@mess("status", "time")
def follow_up_ends_at_the_last_visit_before_death(e):
    died = e.clean.status == 2
    e.frame["death_time"], e.frame["death"] = e.clean.time, 1 * died
    e.frame["time"] = (e.clean.time - died * e.rng.integers(1, 120, len(died))).clip(lower=0)
    e.frame["status"] = 1 * (e.clean.status == 1)
    e.settle(competing_status=["death"], competing_time=["death_time"], after_follow_up="count")


@mess("status")
def death_is_only_a_date(e):
    day = e.clean.start + pd.to_timedelta(e.clean.time, "D")
    e.frame["date_of_death"] = day.dt.strftime("%d.%m.%Y").where(e.clean.status == 2)
    e.frame["status"] = 1 * (e.clean.status == 1)
    e.settle(competing_status=["date_of_death"])


# Ticks


@mess("diabetes")
def a_tick_box(e):
    e.frame["diabetes"] = e.clean.diabetes.map({1: e.pick("1", "x", "TRUE")})


@mess("status")
def a_tick_box_for_each_event(e):
    e.frame["status"], e.frame["died"] = (e.clean.status.map({code: 1}) for code in (1, 2))
    e.settle(competing_status=["died"])


# Codes


@mess("bmi")
def a_code_for_unknown(e):
    code = e.pick(999, 99, -9, -1, 0, 9999)
    e.frame["bmi"] = e.clean.bmi.fillna(code)
    e.settle(missing=[f"bmi={code}"])


@mess("bmi")
def a_labelled_code_for_unknown(e):
    e.frame["bmi"] = e.clean.bmi.fillna(code := e.pick(999, 77, 0))
    e.value_labels["bmi"] = {code: e.pick("Unknown", "Not measured", "refused")}


@mess("status")
def statuses_count_from_one(e):
    e.frame["status"] = e.clean.status + 1
    e.settle(censored=["1"], event=["2"], competing=["3"])


@mess("status")
def labels_contradict_the_usual_codes(e):
    e.frame["status"] = 2 - e.clean.status
    e.value_labels["status"] = {0: "Dead", 1: "Dialysis", 2: "Alive"}
    e.settle(censored=["alive"], event=["dialysis"], competing=["dead"])


# Units and spellings


@mess("time")
def times_carry_another_unit(e):
    e.frame["time"] = [f"{24 * days:.0f} hours" for days in e.clean.time]


@mess("bmi")
def values_carry_their_unit(e):
    e.frame["bmi"] = e.clean.bmi.map("{} kg/m2".format, na_action="ignore")


@mess("bmi")
def a_column_names_two_units(e):
    other = e.some(0.3)
    e.frame["bmi"], e.frame["bmi_unit"] = e.clean.bmi / (1 + 9 * other), np.where(other, "g/cm2", "kg/m2")
    e.lost = True


@mess("sex")
def letter_case_and_spaces(e):
    e.frame["sex"] = e.clean.sex.mask(e.some(0.2), e.clean.sex.str.lower() + " ")


@mess("sex")
def another_word_for_a_category(e):
    e.frame["sex"] = e.clean.sex.mask((e.clean.sex == "M") & e.some(0.3), "Male")
    e.settle(recode=["sex:Male=M"])


# Extra endpoints, and other columns that are no covariates


@mess()
def a_later_endpoint(e):
    later = np.where(e.clean.status == 1, e.rng.integers(1, 1500, len(e.clean)), 0)
    e.frame["os_months"] = ((e.clean.time + later) / 30.4375).round(2)
    e.frame["os_event"] = 1 * ((e.clean.status == 2) | ((e.clean.status == 1) & e.some(0.5)))


@mess()
def the_endpoint_cut_off_early(e):
    e.frame["v7"] = (e.clean.time / 365.25).clip(upper=3).round(3)
    e.frame["v8"] = 1 * ((e.clean.status == 1) & (e.clean.time <= 3 * 365.25))


@mess()
def whether_the_event_came_early(e):
    e.frame["early"] = 1 * ((e.clean.status == e.pick(1, 2)) & (e.clean.time <= 730))


@mess()
def follow_up_in_whole_years(e):
    e.frame["years"] = e.clean.time // 365


@mess()
def a_measurement_at_one_year(e):
    e.frame["egfr2"] = pd.Series(e.rng.normal(40, 9, len(e.clean))).round(1).where(e.clean.time > 365)
    e.settle(exclude=["egfr2"])


@mess()
def a_record_number(e):
    e.frame[e.pick("PN", "ref")] = 4_000_000 + e.rng.choice(900_000, len(e.clean), replace=False)
