"""Every kind of model, under the name that the commands, the config and the model file use for it."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import subforest
from subforest.core.errors import InputError

if TYPE_CHECKING:
    from subforest.models.base.risk_model import RiskModel


@dataclass(frozen=True)
class Method:
    name: str
    public_name: str  # the name of its class in the package's __init__.pyi
    label: str
    description: str  # for reports
    for_cohorts: dict[str, Any] = field(default_factory=dict)  # parameters with which it fits any cohort
    is_linear: bool = False  # so that `--log` applies

    def build(self, **parameters: Any) -> "RiskModel":
        """An unfitted model, with those of the parameters that it has."""
        model = getattr(subforest, self.public_name)()
        return model.set_params(**{name: parameters[name] for name in parameters.keys() & model.get_params()})


_ANY_COHORT = {"missing": "indicator", "penalty": 1.0}  # slight, but it keeps every coefficient finite

_RECORDS = [
    Method(
        "ensemble",
        "RiskEnsemble",
        "Ensemble",
        "A Bayesian regression of each cause's hazard, with whatever curves, interactions and changes over "
        "time the data support, blended with a random forest or boosted trees. It adds short bursts of "
        "hazard where a scan finds them, and a ridge regression where there are over 100 numbers.",
    ),
    Method(
        "forest",
        "SubdistributionForest",
        "Forest",
        "A random survival forest. A risk comes from the pooled leaves that a patient falls in.",
    ),
    Method(
        "cause-specific",
        "CauseSpecificCox",
        "Cause-specific Cox",
        "Cox regression of each cause's hazard, combined into absolute risks.",
        _ANY_COHORT,
        is_linear=True,
    ),
    Method(
        "fine-gray",
        "FineGray",
        "Fine-Gray",
        "Fine-Gray regression of each cause's subdistribution hazard.",
        _ANY_COHORT,
        is_linear=True,
    ),
    Method(
        "cox",
        "Cox",
        "Cox",
        "Cox regression with competing events censored, so its risks are too high.",
        _ANY_COHORT,
        is_linear=True,
    ),
]
METHODS = {method.name: method for method in _RECORDS}
DYNAMIC = "dynamic"  # the kind of a model file whose risks need visits
# Models that are stored and used like the others, but that no method fits to a cohort.
_DERIVED = [
    Method("equation", "Equation", "Equation", "An equation, read from its file."),
    Method("recalibrated", "Recalibrated", "Recalibrated", "A model recalibrated to another cohort."),
    Method(DYNAMIC, "DynamicRisk", "Landmark model", "A model of what was known at several landmarks."),
]
KINDS = METHODS | {kind.name: kind for kind in _DERIVED}
DEFAULT = "ensemble"


def method_of(model: "RiskModel") -> Method:
    """The record of a model's kind. Its description ends with the model's own `specification`."""
    if model.kind not in KINDS:
        raise InputError(f"{type(model).__name__} is not among subforest's models.")
    method, own = KINDS[model.kind], getattr(model, "specification", "")
    return replace(method, description=f"{method.description} {own}".rstrip())
