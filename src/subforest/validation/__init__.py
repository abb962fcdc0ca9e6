"""External validation of predicted risks when events compete (Ramspek et al., Int J Epidemiol 2021)."""

from typing import Any

import subforest


def __getattr__(name: str) -> Any:
    """These public names of the package are found here too."""
    if name not in ("Cox", "FineGray", "kfre", "validate"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(subforest, name)
