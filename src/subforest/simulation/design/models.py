"""The models that a study can use by name: those of `fit --method`, and the forests of Behning et al.

The registry can reach every model, so a method that imported it would be refitted after an edit to any of
them. A method therefore imports no model. The engine hands it one, and fingerprints that one alone.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import subforest
from subforest.core.fingerprint import public_name_hash
from subforest.models.registry import METHODS

PAPER_FORESTS = {
    "naive": "A competing event is censored at its own time.",
    "once": "A competing event gets a censoring time once, before the trees grow.",
    "root": "A competing event gets a censoring time in each tree.",
    "node": "A competing event gets a censoring time in each node.",
}


def constructor(name: str) -> Callable[..., Any]:
    """A function of `random_state` that returns the unfitted model, at the settings that `fit` gives it."""
    if name in PAPER_FORESTS:
        return partial(subforest.SubdistributionForest.paper, name)
    return partial(METHODS[name].build, **METHODS[name].for_cohorts)


def model_identity(name: str) -> list[Any]:
    """All that decides what `constructor` builds."""
    method = METHODS["forest" if name in PAPER_FORESTS else name]
    return [name, public_name_hash(method.public_name), method.for_cohorts]
