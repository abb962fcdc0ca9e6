"""Where the KFRE finds its inputs in a cohort."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from subforest.core.spec import Spec, described, several


def as_spelled(egfr_unit: object) -> str:
    """'mL/min' for 'ml/min'."""
    return str(egfr_unit).lower().replace("l", "L")


Region = Literal["non-north-america", "north-america"]
EgfrUnit = Annotated[Literal["mL/min", "mL/s"], BeforeValidator(as_spelled)]


class KfreOptions(Spec):
    acr_unit: Literal["mg/g", "mg/mmol"] = described("UNIT", "KFRE: the unit of ACR, mg/g or mg/mmol.", ...)
    region: Annotated[list[Region], BeforeValidator(several)] = described(
        "NAME", "KFRE: north-america or non-north-america (default both).", []
    )
    acr: str = described("COLUMN", "KFRE: urine albumin-to-creatinine ratio (default acr).", "acr")
    age: str = described("COLUMN", "KFRE: age in years (default age).", "age")
    egfr: str = described("COLUMN", "KFRE: eGFR per 1.73 m² (default egfr).", "egfr")
    egfr_unit: EgfrUnit = described("UNIT", "KFRE: the unit of eGFR, mL/min (default) or mL/s.", "mL/min")
    sex: str | None = described("COLUMN", "KFRE: sex (default sex, or male).")
    male: str | None = described("LABEL", "KFRE: the value that means male, if not plain from the words.")
