"""The ways in which real exports spoil a cohort. To add one, write a short function under `@mess`.

A mess changes the `Export`. It adds to `options` what any user would have to say of such a file, and to
`settling` the options that are true of it. Pasting those that a stop offers must give the clean answer. It
marks as `lost` a file from which nothing can get that answer.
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
    missing_ranges: dict = field(default_factory=dict)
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

    def day(self, time):
        """The date that lies so many days after the start."""
        return (self.clean.start + pd.to_timedelta(time, "D")).dt.strftime("%Y-%m-%d")

    def end_on(self, dates):
        self.frame = self.frame.drop(columns="time").assign(
            included=self.day(0 * self.clean.time), ended=dates
        )
        self.options |= {"time": None, "start": "included", "end": "ended"}

    def censor_the_dead(self):
        """Leave death out of the status. Gives who died, also after the event."""
        self.frame["status"] = 1 * (self.clean.status == 1)
        return (self.clean.status == 2) | ((self.clean.status == 1) & self.some(0.4))

    def write(self, stem):
        if self.value_labels:
            described = {"variable_value_labels": self.value_labels, "missing_ranges": self.missing_ranges}
            pyreadstat.write_sav(self.frame, f"{stem}.sav", **described)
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
    end = e.day(e.clean.time)
    filler = e.pick("", "2099-12-31", "2029-12-31", "ongoing", "0000-00-00", e.day(0 * e.clean.time))
    e.end_on(end.mask((end == f"{CLOSED:%Y-%m-%d}") & (e.clean.status == 0), filler))
    e.settle(closing_date=f"{CLOSED:%Y-%m-%d}", missing=["ended=ongoing"])


@mess("time")
def a_time_of_0_for_one_outcome(e):
    e.frame["time"], e.lost = e.clean.time.mask(e.clean.status == e.pick(0, 2), 0), True


@mess("status")
def a_declared_code_for_unknown_beside_empty_cells(e):
    e.frame["status"] = e.clean.status.where(e.clean.status > 0).mask((e.clean.status > 0) & e.some(0.2), 9)
    e.options["competing"], e.value_labels["status"], e.lost = ["2"], {9: "Unknown"}, True
    e.missing_ranges["status"] = [9]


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


# Events that the status leaves out


@mess("status")
def alive_in_place_of_dead(e):
    name, yes, no = e.pick(("alive", 1, 0), ("survived", "Yes", "No"))
    e.frame[name] = np.where(e.censor_the_dead(), no, yes)
    e.settle(competing_status=[name])


@mess("status")
def a_vital_status_in_other_codes(e):
    dead, alive = e.pick((2, 1), (1, 2), (0, 1))
    e.frame["vital_status"] = np.where(e.censor_the_dead(), dead, alive)
    e.settle(competing_status=["vital_status"], competing=[f"vital_status={dead}"])


@mess("status")
def death_under_another_name(e):
    name = e.pick("DTHFL", "verstorben", "os_event")
    e.frame[name] = np.where(e.censor_the_dead(), "Y", "")
    e.settle(competing_status=[name])


@mess("status")
def death_is_a_reason_for_leaving(e):
    e.frame["status"], e.frame["why"] = 1 * (e.clean.status == 1), e.clean.status.map(dict(enumerate("CAB")))
    e.settle(competing_status=["why"], competing=["why=B"])


@mess("status")
def the_status_lags_behind_the_register_of_deaths(e):
    e.frame["status"] = e.clean.status.mask((e.clean.status == 2) & e.some(0.4), 0)
    e.frame["died"], e.lost = 1 * (e.clean.status == 2), True  # or else death would be two causes


@mess("status", "time")
def death_has_its_time_in_months(e):
    died = e.censor_the_dead()
    e.frame["srv_months"] = ((e.clean.time + 90 * (e.clean.status == 1)) / 30.4375).round(1)
    e.frame["srv_status"] = 1 * died
    e.settle(competing_status=["srv_status"], competing_time=["srv_months"])


@mess("status", "time")
def some_dates_of_death_are_unknown(e):
    unknown = (e.clean.status == 2) & e.some(0.25)
    e.end_on(e.day(e.clean.time))
    e.frame["dod"] = e.frame.ended.where(e.clean.status == 2).mask(unknown, e.pick("unknown", ""))
    e.frame["died"] = 1 * e.censor_the_dead()
    e.options["competing_time"], e.lost = ["dod"], True


@mess("status", "time")
def follow_up_runs_on_past_the_event(e):
    event = e.clean.status == 1
    e.end_on(e.day(e.clean.time + event * e.rng.integers(0, 900, len(event))))
    e.frame["dialysis_date"] = e.day(e.clean.time).where(event)
    e.settle(event_time="dialysis_date")


@mess("status", "time")
def the_status_lags_behind_the_date_of_the_event(e):
    e.end_on(e.day(e.clean.time))
    e.frame["krt"] = e.frame.ended.where(e.clean.status == 1)
    e.frame["status"] = e.clean.status.mask((e.clean.status == 1) & e.some(0.3), 0)
    e.settle(event_time="krt")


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
    e.settle(censored=["1"], event=["2"], competing=["3"], model_event=["1"])


@mess("status")
def labels_contradict_the_usual_codes(e):
    e.frame["status"] = 2 - e.clean.status
    e.value_labels["status"] = {0: "Dead", 1: "Dialysis", 2: "Alive"}
    e.settle(censored=["Alive"], event=["Dialysis"], competing=["Dead"])


@mess("status")
def labels_in_unknown_words_contradict_the_usual_codes(e):
    e.frame["status"] = e.clean.status.map({1: 0, 0: 1, 2: 2})
    e.value_labels["status"] = {0: "Dializa", 1: "Obserwacja", 2: "Zgon"}
    e.settle(censored=["Obserwacja"], event=["Dializa"], competing=["Zgon"], model_event=["1"])


# Units and spellings


@mess("time")
def times_carry_another_unit(e):
    e.frame["time"] = [f"{24 * days:.0f} hours" for days in e.clean.time]


@mess("time")
def a_column_gives_each_time_its_unit(e):
    weeks = e.clean.time > 700
    e.frame["time"] = e.clean.time / np.where(weeks, 7, 1)
    e.frame[e.pick("unit", "time_unit")] = np.where(weeks, "Weeks", "Days")


@mess("time")
def the_name_contradicts_the_stated_unit(e):
    e.frame["fu_days"] = e.frame.pop("time")
    e.options |= {"time": "fu_days", "time_unit": "years"}
    e.settle(time_unit="days")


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
    e.settle(competing_status=["os_event"], competing_time=["os_months"])  # if the status leaves death out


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
def follow_up_in_bands(e):
    e.frame["band"] = pd.cut(e.clean.time, [0, 365, 1100, 1800, 9000], labels=list("cadb")).astype(str)


@mess()
def an_age_at_the_event_or_0(e):
    e.frame["age2"] = (e.clean.age + e.clean.time // 365) * (e.clean.status == 1)
    e.settle(exclude=["age2"])


@mess()
def a_treatment_of_most_events(e):
    treated = (e.clean.status == 1) & e.some(0.7)
    e.frame["modality"] = np.where(treated, np.where(e.some(0.5), "HD", "PD"), "none")
    e.settle(exclude=["modality"])


@mess()
def a_measurement_at_one_year(e):
    e.frame["egfr2"] = pd.Series(e.rng.normal(40, 9, len(e.clean))).round(1).where(e.clean.time > 365)
    e.settle(exclude=["egfr2"])


@mess()
def a_record_number(e):
    e.frame[e.pick("PN", "ref")] = 4_000_000 + e.rng.choice(900_000, len(e.clean), replace=False)
