"""The reader's options. Each is also a flag of the commands, and a key under `read` in the config."""

from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from subforest.core.errors import InputError
from subforest.core.phrases import option
from subforest.core.spec import Spec, Texts, described

Unit = Literal["days", "weeks", "months", "years"]
DESIGN_ROLES = ("entry", "weights", "subcohort", "cluster")  # the options that name a column of the design


class TableOptions(Spec):
    """How a file and its cells are written."""

    missing: Texts = described(
        "VALUE", "A value that means missing, such as -99, or bmi=0 for one column. Repeatable.", []
    )
    recode: Texts = described(
        "COLUMN:OLD=NEW", "Read one value as another, as in sex:Male=M or died:empty=0. Repeatable.", []
    )
    detection_limits: bool = described("", "Read '<5' as just under 5 and '>90' as just over 90.", False)
    sheet: str | None = described("NAME", "Sheet of a workbook that has several.")
    date_order: Literal["dmy", "mdy", "ymd"] | None = described(
        "ORDER", "dmy, mdy or ymd, where dates leave it open."
    )
    decimal: Literal["point", "comma"] | None = described(
        "MARK", "point or comma, where numbers leave it open."
    )
    encoding: str | None = described("NAME", "Of a text file that is not Unicode or Windows-1252.")


class CohortOptions(TableOptions):
    """Which columns are the outcome, and which the covariates."""

    status: str = described("COLUMN", "Column that says how follow-up ended (default status).", "status")
    time: str | None = described("COLUMN", "Column of follow-up times. Or give a start and an end.")
    start: str | None = described("COLUMN", "Column of the dates from which time counts.")
    end: str | None = described("COLUMN", "Column of the dates of the event or of last contact.")
    entry: str | None = described(
        "COLUMN", "When each patient came under observation, if after the start: a time, or a date."
    )
    time_unit: Unit | None = described(
        "UNIT", "days, weeks, months or years: the unit of times and horizons. Dates default to years."
    )
    event: Texts = described("LABEL", "Status of the event of interest (default 1).", [])
    competing: Texts = described(
        "LABEL", "Status of a competing event (default 2), or COLUMN=LABEL for an indicator. Repeatable.", []
    )
    censored: Texts = described("LABEL", "Status of the censored (default 0). Repeat for several.", [])
    event_time: str | None = described("COLUMN", "The event's own time or date, empty where there was none.")
    competing_status: Texts = described(
        "COLUMNS", "Indicator of a competing event, in a file with one per event. The first event counts.", []
    )
    competing_time: Texts = described(
        "COLUMNS",
        "Time or date of each competing event. Without an indicator, it is empty where there was none.",
        [],
    )
    after_follow_up: Literal["count", "censor"] | None = described(
        "READING", "count or censor an event that came after follow-up for another event had ended."
    )
    ignore_event: Texts = described(
        "COLUMNS", "Let these events count as censoring, although that overstates the risk.", []
    )
    closing_date: str | None = described(
        "DATE", "When the study closed. Follow-up ends there, also for the censored who have no end date."
    )
    drop_incomplete: bool = described(
        "", "Leave out rows that lack what is needed, even where that may bias the risks.", False
    )
    weights: str | None = described("COLUMN", "Sampling weights: how many people each row stands for.")
    subcohort: str | None = described(
        "COLUMN", "In place of weights: the flag of a case-cohort study's random subcohort."
    )
    cohort_size: int | None = described("N", "How many were in the cohort that it was drawn from.", ge=1)
    cluster: str | None = described(
        "COLUMN", "Rows that belong together, as a family's do. Errors and folds go by it."
    )
    id: str | None = described(
        "COLUMN", "Column that identifies patients. Several rows of one count as one patient."
    )
    allow_repeats: bool = described("", "Use every row, although patients seem to repeat.", False)
    covariates: Texts | None = described(
        "COLUMNS",
        "Use just these, separated by commas. Default: all but identifiers, dates and columns that give "
        "the outcome away.",
    )
    exclude: Texts = described("COLUMNS", "Do not use these as covariates.", [])
    keep: Texts = described(
        "COLUMNS",
        "Use these as they are, although they look like identifiers, outcomes, entries or weights, or seem "
        "to hold codes.",
        [],
    )
    categorical: Texts = described("COLUMNS", "Numbers in these are unordered codes.", [])

    @model_validator(mode="after")
    def _has_follow_up(self) -> Self:
        if (self.time is None) == (self.start is None) or (self.start is None) != (self.end is None):
            raise InputError(
                f"Give follow-up either as {option('time')}, or as the dates {option('start')} and "
                f"{option('end')}."
            )
        if self.closing_date and not self.start:
            raise InputError(
                f"{option('closing_date')} needs the dates {option('start')} and {option('end')}."
            )
        if self.weights and self.subcohort:
            raise InputError(f"Give {option('weights')} or {option('subcohort')}, not both.")
        if self.cohort_size and not self.subcohort:
            raise InputError(f"{option('cohort_size')} goes with {option('subcohort')}.")
        return self


class VisitOptions(Spec):
    """Where the visits are, and how they are laid out."""

    visits: Path | None = described(
        "FILE", "The patients' visits: a row for each visit or for each test. Default: the rows of COHORT."
    )
    visit_time: str | None = described(
        "COLUMN", "The date of each visit, or its time on the scale of follow-up. Default: the entry."
    )
    visit_id: str | None = described("COLUMN", "The visits' identifier of patients, if it has another name.")
    visit_test: str | None = described("COLUMN", "In a file with a row for each test: the name of the test.")
    visit_value: str | None = described("COLUMN", "In a file with a row for each test: its result.")

    @property
    def names_visits(self) -> bool:
        return any(getattr(self, name) for name in VisitOptions.model_fields)

    @model_validator(mode="after")
    def _has_test_and_value(self) -> Self:
        if bool(self.visit_test) != bool(self.visit_value):
            raise InputError(f"{option('visit_test')} and {option('visit_value')} go together.")
        return self
