"""The values of the option `censoring`, which the measures, the curves and Fine-Gray's weights share."""

from typing import Literal, get_args

from subforest.core.errors import InputError
from subforest.core.phrases import listing

CensoringChoice = Literal["auto", "independent", "covariates"]


def check_censoring(censoring: str) -> str:
    if censoring not in (choices := get_args(CensoringChoice)):
        raise InputError(f"censoring must be one of {listing(choices)}, not {censoring!r}.")
    return censoring
