"""What a cohort's file tells of its patients on entry, and censoring may depend on."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from subforest.cohort.reader import Cohort
from subforest.core.cohort_design import joined
from subforest.core.outcome import CENSORED
from subforest.stats.censoring_groups import censoring_groups
from subforest.stats.risk_table import RiskTable


def known_on_entry(cohort: Cohort, but: Iterable[str | None] = ()) -> pd.DataFrame:
    """The covariates, `but` for some columns, and the date of entry if outcomes changed over the years.

    In a registry, that date all but fixes when a patient is censored. This biases nothing unless it also
    bears on their outcome, so only then is it counted.
    """
    table, roles = cohort.table, cohort.roles
    known = cohort.covariates.drop(
        columns=table.find_all(c for c in but if c and c in table), errors="ignore"
    )
    if "start" not in roles:
        return known
    column = roles["entry"] if "entry" in roles and table.kind(roles["entry"]) == "dates" else roles["start"]
    dates = pd.Series(table.dates(column, [roles["end"]] if "end" in roles else []), known.index)
    outcome, rows, _ = joined(cohort.follow_up)
    days = (dates - dates.min()).dt.days.to_numpy(np.float64)[rows, None]
    for cause in (1, 2):
        # The test is of whatever has the status of censoring, so the cause takes that place.
        status = np.where(np.minimum(outcome.status, 2) == cause, CENSORED, 1).astype(np.int8)
        if censoring_groups(RiskTable.of(replace(outcome, status=status)), days, np.inf, leading=1).columns:
            return known.assign(**{column: dates})
    return known
