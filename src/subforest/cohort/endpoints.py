"""Other endpoints among the columns: a time, its indicator, and what is recorded with them.

Overall survival beside relapse-free survival is no baseline covariate. It shows itself by equalling
follow-up in those who were censored, which a real predictor does only by chance.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from subforest.cohort.column_names import named_for_death, speaks_of_death, words
from subforest.cohort.leaks import separating_columns
from subforest.cohort.screening_sample import Sample, correlation
from subforest.core.phrases import quoted

# What a column may be of follow-up: the same, or days, weeks, months or years against each other.
_RATIOS = (7, 12, 30, 365.25 / 12, 365.25 / 7, 365, 365.25, 365.25 / 84)
SCALES = (1, *_RATIOS, *(1 / ratio for ratio in _RATIOS))

_GENERIC = re.compile(
    r"status|stat|event|censor(ed|ing)?|cens|indicator|flag|time|days?|weeks?|months?|years?|date"
    r"|\b(to|tte?|t|s|yn|ind|mos?|yrs?|dt)\b| "
)
_EVENTFUL = re.compile(r"vital|alive|^.{0,6}stat(us)?$|event|\bcens|relaps|recur|progr|^fail")


@dataclass(frozen=True)
class Endpoint:
    """The columns that record one other endpoint."""

    time: str  # the column of its time
    indicators: list[str]
    companions: list[str]  # recorded only with that event, such as its year or its kind
    doubtful: list[str]  # if no indicator is known, the columns that could be it
    lag: np.ndarray  # by which that time comes after the end of follow-up; 0 within rounding error

    @property
    def reasons(self) -> dict[str, str]:
        name = quoted(self.time)
        return (
            dict.fromkeys(self.companions, f"it goes with another endpoint, {name}")
            | dict.fromkeys(self.indicators, f"it is the indicator of another endpoint, {name}")
            | {self.time: "it is the time of another endpoint or of the study's end"}
        )


def other_endpoints(sample: Sample, order: list[str], excluded: Collection[str]) -> list[Endpoint]:
    """The other endpoints. `order` is the file's, in which an indicator mostly stands beside its time.

    Under delayed entry, that time may count from the origin or from entry.
    """
    found = _endpoints(sample, order, excluded)
    if sample.outcome.entry is None:
        return found
    times = {each.time for each in found}
    return found + [x for x in _endpoints(sample.from_entry(), order, excluded) if x.time not in times]


def _endpoints(sample: Sample, order: list[str], excluded: Collection[str]) -> list[Endpoint]:
    found: list[Endpoint] = []
    flags = [sample.names[j] for j in np.flatnonzero((sample.distinct >= 2) & (sample.distinct <= 4))]
    for name, lag in _endpoint_times(sample).items():
        if is_follow_up(sample.column(name), sample.outcome.time):
            found.append(Endpoint(name, [], [], [], lag))
            continue
        at, blank, differs = order.index(name), np.isnan(lag), np.any(np.abs(lag) > 0)
        beside = [other for other in order[max(at - 1, 0) : at + 2] if other in flags]
        # An earlier endpoint differs from follow-up, or has a time at all, just in those who reached it.
        marks = [mark for mark in (~blank, lag < 0) if mark.any() and not mark.all()]
        possible = [flag for flag in flags if not is_earlier(lag) or not named_for_death(flag)]
        indicators = _indicators_by_name(
            sample, name, possible, [x for x in beside if x in possible], excluded
        )
        marks += [sample.column(flag) == np.nanmax(sample.column(flag)) for flag in indicators]
        known = np.any([np.logical_or(*separating_columns(sample, mark, ~mark)) for mark in marks], axis=0)
        companions = [sample.names[j] for j in np.flatnonzero(known)]
        companions += [flag for flag in flags if differs and _absent_from_the_censored(sample, flag)]
        doubtful = []
        if differs and blank.mean() < 0.2 and not indicators and not set(companions) & set(flags):
            doubtful = [flag for flag in flags if _could_indicate(sample, flag, name, flag in beside)]
        found.append(Endpoint(name, indicators, companions, doubtful, lag))
    return found


def is_earlier(lag: np.ndarray) -> bool:
    """Whether follow-up went on after this endpoint, which therefore is not death."""
    return bool(np.sum(lag < 0) > 0.02 * np.sum(~np.isnan(lag)))


def named_for_an_event(name: str) -> bool:
    return speaks_of_death(name) or named_for_death(name) or bool(_EVENTFUL.search(words(name)))


def stem(name: str) -> str:
    """What the names of an endpoint's columns share: 'os' of 'os_months' and 'OS_STATUS'."""
    return _GENERIC.sub("", words(name))


def _endpoint_times(sample: Sample) -> dict[str, np.ndarray]:
    """The `lag` of each column that is the time of an endpoint."""
    enough = sample.distinct >= np.clip(len(np.unique(sample.outcome.time)) // 2, 3, 8)
    columns = np.flatnonzero(~sample.is_label & enough & (np.mean(sample.matrix < 0, axis=0) < 0.02))
    x, time = sample.matrix[:, columns], sample.outcome.time[:, None]
    x_step, time_step = rounding_steps(x[:300]), rounding_steps(time[:300])
    censored, ended = (np.flatnonzero((sample.outcome.status > 0) == had)[:500] for had in (False, True))
    censored = censored if len(censored) >= 5 or not len(ended) else ended
    # Only what grows with follow-up can be follow-up in another unit.
    centred = time[censored, 0] - time[censored].mean()
    grows = centred @ np.nan_to_num(x[censored] - np.nansum(x[censored], axis=0) / len(censored)) >= 0
    sparse = np.isnan(x).mean(axis=0) > 0.05
    found: dict[str, np.ndarray] = {}
    for scale in SCALES:
        slack = np.maximum(x_step, time_step) if scale == 1 else x_step + scale * time_step
        slack = 0.5001 * slack
        tried = np.flatnonzero(grows | (scale == 1))
        hits = tried[_equals_follow_up(x[censored][:, tried], scale * time[censored], slack[tried])]
        # An endpoint that nearly all reach early, or that closes early, equals follow-up only in the dead.
        hits = np.union1d(
            hits, tried[_equals_follow_up(x[ended][:, tried], scale * time[ended], slack[tried])]
        )
        tried = np.flatnonzero((sample.distinct[columns] > 10) & (sparse | (scale == 1)))
        past = np.sum(x[:200, tried] > scale * time[:200] + slack[tried], axis=0)  # a first look
        tried = tried[past <= 10]
        for j in (*hits, *tried[_within_follow_up(x[:, tried], scale * time, slack[tried])]):
            if (
                np.mean(x[:, j] > scale * sample.outcome.entries + slack[j]) < 0.02
                and sample.outcome.entry is not None
            ):
                continue  # it was known at entry
            lag = x[:, j] - scale * time[:, 0]
            found.setdefault(sample.names[columns[j]], np.where(np.abs(lag) <= slack[j], 0, lag))
    return found


def is_follow_up(values: np.ndarray, time: np.ndarray) -> bool:
    """Whether the column is follow-up itself, rounded or in another unit: it never falls as that rises."""
    in_order = values[np.lexsort([values, time])]
    strays = np.sum(in_order < np.fmax.accumulate(in_order)) + np.isnan(values).sum()
    return bool(strays <= 0.02 * len(values) and np.mean(values == np.nanmax(values)) < 0.1)


def rounding_steps(matrix: np.ndarray) -> np.ndarray:
    """The decimal place to which each column is rounded."""
    steps = np.full(matrix.shape[1], 1e-5)
    for places in range(4, -1, -1):
        steps[~np.any(np.abs(matrix - matrix.round(places)) > 1e-9, axis=0)] = 10.0**-places
    return steps


def _equals_follow_up(x: np.ndarray, time: np.ndarray, slack: np.ndarray) -> np.ndarray:
    """For each column, whether a tenth or more of its values equal their own follow-up, beyond chance."""
    same = (np.abs(x - time) <= slack) & (x > 0)
    count, present = same.sum(axis=0), np.sum(~np.isnan(x), axis=0)
    result = (count >= 5) & (count >= 0.1 * present)
    for j in np.flatnonzero(result):
        share = count[j] / present[j]
        chance = np.sum(np.abs(x[x[:, j] > 0, j] - time) <= slack[j]) / len(time) / present[j]
        beyond = share > 3 * chance or share - chance > 0.5 * (1 - chance)
        sure = share - chance > 5 * np.sqrt(chance * (1 - chance) / present[j])
        # Where a study closes at a fixed time, everyone's follow-up is somebody else's too.
        result[j] = (beyond and sure) or (share > 0.95 and slack[j] < 0.15 * np.median(time))
    return result


def _within_follow_up(x: np.ndarray, time: np.ndarray, slack: np.ndarray) -> np.ndarray:
    """For each column, whether its values lie within their own follow-up, though often past another's."""
    past = np.sum(x > time + slack, axis=0)
    result = past <= 0.01 * len(x)
    ordered = np.sort(time[:, 0])
    for j in np.flatnonzero(result):
        values = x[~np.isnan(x[:, j]), j]
        expected = np.searchsorted(ordered, values - slack[j]).sum() / len(ordered)
        result[j] = expected >= max(12, 0.03 * len(values), 30 * past[j])
    return result


def _indicators_by_name(
    sample: Sample, time: str, flags: list[str], beside: list[str], excluded: Collection[str]
) -> list[str]:
    """The indicators of an endpoint, by the most telling kind of name: os_status, ptime's pstat, t1's d1."""
    own = stem(time)
    linked = [flag for flag in beside if _association(sample, flag, time) > 0.1]
    for found in (
        [flag for flag in flags if own and stem(flag) == own],
        [flag for flag in flags if len(time) == 2 and flag[1:] == time[1:] and flag[0] in "dDeEsS"],
        [flag for flag in beside if speaks_of_death(flag) or named_for_death(flag)],
        [flag for flag in flags if named_for_death(flag)],
        [flag for flag in linked if named_for_an_event(flag)],
        [flag for flag in linked if flag in excluded],
    ):
        if found:
            return found
    return []


def _absent_from_the_censored(sample: Sample, flag: str) -> bool:
    """Whether one of two values never occurs in the censored, though chance would give them many."""
    marks, censored = list(sample.marks(flag).values()), sample.outcome.status == 0
    marks = marks if len(marks) == 2 else []
    return any(not mark[censored].any() and mark[~censored].mean() * censored.sum() >= 12 for mark in marks)


def _could_indicate(sample: Sample, flag: str, time: str, beside: bool) -> bool:
    """Whether this may be the indicator. Without a telling place or name, it needs a stronger association."""
    if beside or named_for_an_event(flag):
        return _association(sample, flag, time) > 0.2
    return sample.distinct[sample.names.index(flag)] == 2 and _association(sample, flag, time) > 0.35


def _association(sample: Sample, flag: str, time: str) -> float:
    """The stronger correlation, with that time or with having an event; 0 if chance could explain both."""
    others = sample.column(time), (sample.outcome.status > 0).astype(float)
    links = (correlation(sample.column(flag), other) for other in others)
    return max(abs(r) if abs(z) > 2.5 else 0 for r, z in links)
