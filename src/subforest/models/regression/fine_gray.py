"""Fine-Gray regression."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from subforest.core.censoring_option import check_censoring
from subforest.core.notes import note
from subforest.core.outcome import Outcome
from subforest.core.phrases import listing, quoted
from subforest.models.base.conditional import starts_late
from subforest.models.regression.censoring_weights import weight_groups
from subforest.models.regression.grouping import Grouping
from subforest.models.regression.hazard_regression import HazardRegression


@dataclass(kw_only=True, eq=False, repr=False)
class FineGray(HazardRegression):
    """Regression of each cause's subdistribution hazard, with robust errors, as R's `cmprsk::crr`.

    The regressions are separate, so a patient's risks can add up to more than 1. Each stays as its own
    regression gives it, and `predict_flagged` flags the patient.

    censoring: "auto" tests whether censoring or entry depends on the covariates. If so, each group that it
        finds has weights of its own, as with `crr(cengroup=)`. "independent" takes one group, and
        "covariates" forms groups however weak the evidence.

    `HazardRegression` describes the other parameters.

    >>> from subforest.examples.small import small_cohort
    >>> X, y = small_cohort()
    >>> model = FineGray(formula="age + sex + log(egfr)").fit(X, y)
    >>> model.predict_cif({"age": 70, "sex": "male", "egfr": 15}, [2, 5]).round(2)
    array([[0.27, 0.54]])
    """

    kind = "fine-gray"
    form = "fine-gray"
    censoring: str = "auto"

    @property
    def specification(self) -> str:
        return f"{super().specification} {self._grouped}".rstrip()

    def _fit(self, x: np.ndarray, outcome: Outcome) -> None:
        super()._fit(x, outcome)
        if starts_late(self):
            text = (
                f"Fine-Gray describes the risks from time {self.first_time_:.3g}, and those from a later "
                "entry can be far off. Where time is age, prefer the ensemble or cause-specific Cox."
            )
            note("fine-gray-by-age", text, "caution")

    def _with_censoring_groups(self, grouping: Grouping, x: np.ndarray, outcome: Outcome) -> Grouping:
        check_censoring(self.censoring)
        self._grouped = ""
        outcome, forced = grouping.from_start(outcome), self.censoring == "covariates"
        if self.censoring == "independent" or np.count_nonzero(np.bincount(outcome.status)[1:]) < 2:
            return grouping
        # Who lacks a value may depend on the outcome, so that must not define a group.
        names, x = self.schema_.names, self._filled(x, 0) if self._donors else x
        if self._is_matched:  # the codes of the sets say nothing
            x = np.where([name == self._strata_name for name in names], 0, x)
        found = weight_groups(x, outcome, forced)
        reasons = {"censoring": found.by_censoring, "the time of entry": found.by_entry}
        verb = "is taken to depend" if forced else "depends"
        said = [
            f"{what} {verb} on {listing(quoted(names[k]) for k in own)}"
            for what, own in reasons.items()
            if own
        ]
        if not said:
            return grouping
        because = " and ".join(said)
        self._grouped = (
            f"Since {because}, Fine-Gray's weights are estimated within {found.group.max() + 1} groups."
        )
        note("censoring-groups", self._grouped)
        return grouping._replace(censoring_groups=found.group)

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"grouped": self._grouped}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._grouped = str(state.get("grouped", ""))
