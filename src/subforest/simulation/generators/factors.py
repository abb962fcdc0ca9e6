"""The factors of the generator `hazards`, each with its default and its limits."""

from typing import Any, Literal, Self

from pydantic import model_validator

from subforest.core.errors import InputError
from subforest.core.limits import MAX_CATEGORIES, MAX_COLUMNS, MAX_ROWS, MAX_SIMULATED_VALUES, limit
from subforest.core.outcome import to_ten_digits
from subforest.core.phrases import option
from subforest.core.spec import Spec, described
from subforest.simulation.generators.effects import EFFECTS

_Shape: Any = Literal[tuple(EFFECTS)]
_PREDICTORS = 5
_MOST_PREDICTORS = 200
_LEAST_EVENT_FREE = 0.01


class Factors(Spec):
    """One scenario.

    >>> Factors.of(p=6, censored=0.6).n_predictors
    3
    """

    n: int = described(
        "N", "Subjects, before delayed entry or sampling leaves any out.", 500, ge=1, le=MAX_ROWS
    )
    p: int = described("N", "Covariates, named x1, x2 and so on.", 10, ge=2, le=MAX_COLUMNS)
    correlation: float = described(
        "R", "The correlation of neighbouring covariates; r² two apart, and so on.", 0.0, ge=-0.99, le=0.99
    )
    categorical: float = described(
        "SHARE", "The share of covariates that are categories, evenly spread among the rest.", 0.0, ge=0, le=1
    )
    levels: int = described("N", "The levels of a category, all equally common.", 3, ge=2, le=MAX_CATEGORIES)
    missing: float = described("SHARE", "The share of each covariate that is missing.", 0.0, ge=0, le=0.95)
    gaps: Literal["mcar", "mar", "mnar"] = described(
        "KIND",
        "Which values go missing: any (mcar), more where x1 is high, which itself stays complete (mar), "
        "or more of the high ones (mnar).",
        "mcar",
    )

    predictors: int | None = described(
        "N",
        f"How many covariates make a score: {_PREDICTORS} unless set, or half of p if that is fewer. The "
        "event's score is of the first ones, and the competing event's own score is of the next.",
        ge=1,
        le=_MOST_PREDICTORS,
    )
    effects: _Shape = described("SHAPE", "How the predictors make a score.", "linear")
    strength: float = described(
        "SD", "The standard deviation of the event's score, a log hazard ratio.", 1.0, ge=0, le=3
    )
    competing_strength: float | None = described(
        "SD", "The same for the competing event, if it differs.", ge=0, le=3
    )
    shared: float = described(
        "R",
        "How far the causes share predictors: 1 for the same score, 0 for none in common, -1 for opposed "
        "effects. With independent covariates, it is the correlation of the two scores.",
        0.5,
        ge=-1,
        le=1,
    )
    timing: Literal["proportional", "fading", "crossing"] = described(
        "KIND",
        "How the event's hazard ratios change: never (Weibull), fading toward 1 (log-logistic), or crossing "
        "(x1 takes the Weibull shape from half to double).",
        "proportional",
    )
    shape: float = described(
        "K", "The shape of the event's hazard: 1 is constant, and above 1 it rises.", 1.0, ge=0.25, le=5
    )
    competing_shape: float | None = described(
        "K", "The same for the competing event, if it differs.", ge=0.25, le=5
    )

    horizon: float = described("TIME", "The time at which the next two risks hold.", 5.0, ge=1e-6, le=1e9)
    events: float = described("RISK", "The true risk of the event by the horizon.", 0.3, ge=0.001)
    competing: float = described("RISK", "The true risk of the competing event by the horizon.", 0.3, ge=0)
    censored: float = described(
        "SHARE", "The share of subjects who are censored, not counting those at the end.", 0.3, ge=0, le=0.95
    )
    censoring: Literal["exponential", "uniform"] = described(
        "KIND", "The censoring times: drop-out at a steady rate, or staggered entry.", "exponential"
    )
    censoring_effect: float = described(
        "B",
        "Censoring comes exp(B) times sooner for each standard deviation of the event's score.",
        0.0,
        ge=-3,
        le=3,
    )
    trend: float = described(
        "B",
        "Under staggered entry, the event's log hazard ratio for the last to be recruited against the first.",
        0.0,
        ge=-3,
        le=3,
    )
    drift: float = described(
        "SD", "Under staggered entry, how far x1 rises from the first recruit to the last.", 0.0, ge=-3, le=3
    )
    end: float | None = described("TIME", "When follow-up ends for everyone, if it does.", gt=0)
    step: float | None = described(
        "TIME", "For discrete times: each is rounded up to a multiple of this.", ge=1e-9
    )

    entry: float = described(
        "TIME",
        "For delayed entry: subjects enter evenly from time 0 to this, if they are still free of events.",
        0.0,
        ge=0,
        le=1e9,
    )
    sampling: Literal["all", "case-cohort", "nested", "survey"] = described(
        "KIND",
        "Who is sampled: all; all who have the event and a share of the rest (case-cohort); those and some "
        "controls who were at risk then (nested); or a share that doubles if x1 is positive, and again for "
        "those who have the event (survey).",
        "all",
    )
    sampled: float = described("SHARE", "That share, the lowest chance of being sampled.", 0.2, ge=1e-4, le=1)
    controls: int = described("N", "In a nested sample, the mean number of controls for a case.", 2, ge=1)
    cluster_size: int = described("N", "The subjects in a cluster.", 1, ge=1)
    cluster_correlation: float = described(
        "R", "The correlation of a covariate between two subjects of a cluster.", 0.5, ge=0, le=1
    )
    frailty: float = described(
        "SD",
        "The standard deviation of an unseen normal term in both causes' scores, which a cluster shares.",
        0.0,
        ge=0,
        le=2,
    )

    @property
    def changes_with_recruitment(self) -> bool:
        return bool(self.trend or self.drift)

    @property
    def n_predictors(self) -> int:
        return self.predictors or min(_PREDICTORS, self.p // 2)

    @property
    def n_active(self) -> int:
        """How many covariates, from the first on, act on either cause."""
        return self.n_predictors if abs(self.shared) == 1 else 2 * self.n_predictors

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        limit(self.n * self.p, MAX_SIMULATED_VALUES, f"values in {option('n')} times {option('p')}")
        if self.n_active > self.p:
            raise InputError(
                f"{option('predictors', self.predictors)} needs {self.n_active} covariates, but there is "
                f"{option('p', self.p)}. Unless {option('shared')} is 1 or -1, each cause has its own."
            )
        if round(self.events + self.competing + _LEAST_EVENT_FREE, 9) > 1:
            raise InputError(
                f"{option('events', self.events)} and {option('competing', self.competing)} are risks by one "
                f"time, so they can add up to {1 - _LEAST_EVENT_FREE} at most."
            )
        if self.changes_with_recruitment and self.censoring != "uniform":
            raise InputError(
                f"{option('trend')} and {option('drift')} need staggered entry: "
                f"{option('censoring', 'uniform')}."
            )
        if self.end and self.entry > self.end:
            raise InputError(f"{option('entry', self.entry)} is after {option('end', self.end)}.")
        if self.cluster_size >= max(self.n, 2):
            raise InputError(
                f"{option('cluster_size', self.cluster_size)} puts all {self.n:,} subjects in one cluster."
            )
        for name, time in {"horizon": self.horizon, "end": self.end}.items():
            if self.step and time and to_ten_digits(time / self.step) % 1:
                raise InputError(f"{option(name, time)} must be a multiple of {option('step', self.step)}.")
        return self
