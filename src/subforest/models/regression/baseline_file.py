"""A regression's baselines on their way into a file, pooled, and out of it again."""

from dataclasses import replace
from typing import Any

import numpy as np

from subforest.core.disclosure import MIN_PATIENTS, Pooling, significant, too_few
from subforest.core.errors import require
from subforest.models.regression.stratum import Stratum
from subforest.stats.regression.hazard import Hazard
from subforest.stats.regression.pooled_hazards import PooledHazards, pooled_sums
from subforest.stats.regression.product_limit import Baselines
from subforest.stats.regression.risk_errors import Dependence

_STEPS = ("times", "log_baseline", "events", "effective")  # which a pooled baseline replaces
_BY_STRATUM = (*_STEPS, "means", "variance", "pools")
_NEVER_STORED = ("strata", "pool_strata", "naive")


def pooled(stratum: Stratum, horizons: np.ndarray, matrix: np.ndarray) -> Stratum:
    """The stratum with pooled baselines, and with rounded sums in its hazards.

    Where the causes' hazards make risks together, those of the matrix's patients are kept at the horizons.
    """
    hazards, (start, end) = stratum.hazards, stratum.followed
    curves, horizons = [hazard.cumulative(stratum.centre) for hazard in hazards], horizons[horizons <= end]
    poolings = [Pooling.of(hazard.times, hazard.events, [start, *horizons], end) for hazard in hazards]
    stored = unmatched = PooledHazards.of(poolings, curves).rounded()
    if stratum.form == "cause-specific" and len(horizons):
        exact = Baselines.of([(h.times, curve) for h, curve in zip(hazards, curves, strict=True)])
        relative = stratum.ratios(matrix)
        stored = stored.matched(relative, horizons, exact.risks(relative, horizons))
    variances = [h.variance[1] * curve.max(initial=0) ** 2 for h, curve in zip(hazards, curves, strict=True)]
    shown, rounded = _two_digits(pooled_sums(poolings, variances, stored.times)), []
    # The variance is kept as a function of the cumulative hazard, so it goes wherever matching moved that.
    for hazard, curve, variance in zip(hazards, unmatched.at(stored.times).T, shown.T, strict=True):
        scaled = np.array([curve, variance]) / (curve[-1] or 1) ** np.array([[1], [2]])
        rounded.append(hazard._replace(variance=scaled, pools=_two_digits(hazard.pools)))
    return replace(stratum, hazards=rounded, stored=stored)


def without_small_sums(
    stratum: Stratum, dependence: Dependence | None, is_alone: bool
) -> tuple[Stratum, Dependence | None]:
    """Without the sums of the terms at a cause's few events, which would describe those patients.

    In a model without strata, where the stratum `is_alone`, they say no more than the coefficients do.
    """
    counts = np.array([hazard.events.sum() for hazard in stratum.hazards])
    few = too_few(counts) if is_alone else counts < MIN_PATIENTS
    if dependence:
        kept = np.repeat(~few, [len(hazard.pools) for hazard in stratum.hazards])[:, None]
        dependence = dependence._replace(
            pools=dependence.pools * kept * kept.T, crossed=dependence.crossed * kept
        )
    hazards = [
        hazard._replace(means=np.tile(stratum.centre, (len(hazard.pools), 1))) if hidden else hazard
        for hazard, hidden in zip(stratum.hazards, few & (not is_alone), strict=True)
    ]
    return replace(stratum, hazards=hazards), dependence


def shared_state(hazard: Hazard) -> dict[str, Any]:
    """What all strata have in common."""
    return {
        name: value for name, value in hazard._asdict().items() if name not in _BY_STRATUM + _NEVER_STORED
    }


def stratum_state(stratum: Stratum, dependence: Dependence | None) -> dict[str, Any]:
    left_out = dict.fromkeys(_STEPS if stratum.stored else (), np.empty(0))
    own = [{name: getattr(hazard, name) for name in _BY_STRATUM} | left_out for hazard in stratum.hazards]
    return {
        "hazards": {str(cause): each for cause, each in enumerate(own)},
        "baselines": stratum.stored and stratum.stored._asdict(),
        "followed": list(stratum.followed),
        "dependence": dependence and {"pools": dependence.pools, "crossed": dependence.crossed},
    }


def restored_stratum(form: str, shared: list[Hazard], centre: np.ndarray, state: dict[str, Any]) -> Stratum:
    """From what `stratum_state` gave."""
    hazards = [hazard._replace(**own) for hazard, own in zip(shared, state["hazards"].values(), strict=True)]
    for hazard in hazards:
        require(hazard.times.shape == hazard.log_baseline.shape == hazard.events.shape, "baseline")
    hazards, (first, last), stored = [hazard.with_sums() for hazard in hazards], state["followed"], None
    if state.get("baselines"):
        stored = PooledHazards(**state["baselines"])
        require(stored.is_sound(len(hazards)), "baseline")
        steps, curves = stored.each_step()
        require(all(hazard.variance.shape == (2, len(stored.times)) for hazard in hazards), "baseline")
        hazards = [
            _with_baseline(h, steps, curve, centre) for h, curve in zip(hazards, curves.T, strict=True)
        ]
    return Stratum(form, hazards, centre, (float(first), float(last)), stored)


def restored_dependence(stratum: Stratum, state: dict[str, Any], coefs: np.ndarray) -> Dependence:
    dependence = Dependence(**state["dependence"], coefs=coefs)
    pools = sum(len(hazard.pools) for hazard in stratum.hazards)
    terms = len(stratum.hazards) * len(stratum.centre)
    require(
        [part.shape for part in dependence] == [(pools, pools), (pools, terms), (terms, terms)], "covariances"
    )
    return dependence


def _with_baseline(hazard: Hazard, times: np.ndarray, curve: np.ndarray, centre: np.ndarray) -> Hazard:
    """The hazard under which a patient with the terms `centre` has this cumulative hazard."""
    rising = np.diff(curve, prepend=0.0) > 0
    return hazard._replace(times=times[rising], log_baseline=np.log(curve[rising]) - centre @ hazard.coef)


def _two_digits(values: np.ndarray) -> np.ndarray:
    return np.reshape([significant(value, 2) for value in values.ravel()], values.shape)
