"""The application of Behning et al., on a cohort of the config."""

from typing import NamedTuple

import pandas as pd

from subforest.cohort.reader import Cohort, read_cohort
from subforest.core.notes import Note, collecting
from subforest.papers.behning.application import compare_methods, select_subjects
from subforest.tasks.fit import check_fit
from subforest.tasks.specs import ApplicationSpec


class Applied(NamedTuple):
    spec: ApplicationSpec
    cohort: Cohort
    tables: dict[str, pd.DataFrame]
    notes: list[Note]


def apply_to_cohort(spec: ApplicationSpec) -> Applied:
    with collecting() as notes:
        cohort = select_subjects(read_cohort(spec.cohort, spec.read), spec.plan)
        check_fit(cohort)
        return Applied(spec, cohort, compare_methods(cohort, spec.plan, spec.threads or 1), notes)
