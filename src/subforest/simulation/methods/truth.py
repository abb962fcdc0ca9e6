"""The true risks: the best that any method could do."""

import numpy as np

from subforest.core.errors import InputError
from subforest.simulation.replicate import Replicate


def predict(replicate: Replicate) -> np.ndarray:
    if replicate.truth is None:
        raise InputError("The generator has no true_risk.")
    return replicate.truth
