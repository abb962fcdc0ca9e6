"""The options of the application. docs/cohorts.md explains them."""

from pydantic import Field

from subforest.core.limits import MAX_INTERVALS, MAX_TREES
from subforest.core.spec import Spec, Texts


class Forests(Spec):
    """The application's forests, for all cohorts."""

    trees: int = Field(500, ge=10, le=MAX_TREES)
    imputations: int = Field(10, ge=2, le=100)
    seed: int = Field(0, ge=0)


class Grouping(Spec):
    """How the application takes one cohort."""

    interval: float = Field(1.0, gt=0)
    intervals: int | None = Field(None, ge=1, le=MAX_INTERVALS)
    complete_cases: bool = False
    groups: dict[str, Texts] | None = Field(None, max_length=20)


class Plan(Forests, Grouping):
    pass
