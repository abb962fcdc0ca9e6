"""The arcsine transformation of risks, which stabilises their variance."""

import numpy as np


def as_angle(risk: np.ndarray) -> np.ndarray:
    """The scale on which a share varies equally, whatever its size."""
    return np.arcsin(np.sqrt(risk.clip(0, 1)))


def from_angle(angle: np.ndarray) -> np.ndarray:
    return np.sin(angle.clip(0, np.pi / 2)) ** 2
