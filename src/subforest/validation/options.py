"""How the measures are taken: keywords of `validate`, flags of its command, and keys of the config."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from subforest.core.censoring_option import CensoringChoice
from subforest.core.limits import MAX_REPLICATES
from subforest.core.spec import Spec, described, several


class MeasureOptions(Spec):
    censoring: CensoringChoice = described(
        "KIND", "independent, covariates (it depends on the patient), or auto: find out (default).", "auto"
    )
    threshold: Annotated[list[Annotated[float, Field(gt=0, lt=1)]], BeforeValidator(several)] = described(
        "RISK",
        "For net benefit (default 0.1, 0.2, 0.4; less if risks are low). Repeatable.",
        [],
        alias="thresholds",
        max_length=1000,
    )
    groups: int | None = described(
        "N", "Risk groups in the calibration plots (default up to 10).", ge=1, le=1000
    )
    bandwidth: float | None = described(
        "SHARE", "Of patients on each side, for ICI and the like (default plug-in).", ge=0, le=1
    )
    bootstrap: int | None = described(
        "N", "Replicates for ICI, E50, E90 and Emax (default up to 200).", ge=0, le=MAX_REPLICATES
    )
