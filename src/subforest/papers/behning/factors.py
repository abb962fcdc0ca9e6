"""What a scenario is made of. The config's keys and a study's `factors` are checked alike."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from subforest.core.errors import InputError
from subforest.core.limits import MAX_SIMULATED_VALUES
from subforest.core.spec import Spec


def _setup(source: Any) -> str:
    if not re.search(r"^[12]$|(^|/)[A-Za-z][A-Za-z0-9_]*\.py$", str(source)):
        raise ValueError("it should be 1, 2, or the path of a .py file named in letters, digits and _")
    return str(source)


SetupSource = Annotated[str, BeforeValidator(_setup)]
EventShare = Annotated[float, Field(gt=0, lt=1)]
CensoringBase = Annotated[float, Field(gt=0, le=1000)]


class Sizes(Spec):
    n: int = Field(1000, ge=20, le=1_000_000)
    p: int = Field(50, ge=1, le=10_000)
    k: int = Field(20, ge=2, le=1000)

    def check_sizes(self) -> None:
        if self.n * max(self.p, self.k) > MAX_SIMULATED_VALUES:
            raise InputError(f"n times p, and n times k, are each at most {MAX_SIMULATED_VALUES:,}.")


class Factors(Sizes):
    setup: SetupSource = "1"
    q: EventShare = 0.4
    b: CensoringBase = 1.0
