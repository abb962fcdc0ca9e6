"""What a forest can be asked to do."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from subforest.core.disclosure import MIN_PATIENTS
from subforest.core.errors import InputError
from subforest.core.limits import MAX_SPLIT_TIMES, MAX_TREES


def _whole(value: Any, lowest: int, highest: int = 2**31) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and lowest <= int(value) <= highest


def _share(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) <= 1


def _setting(default: Any, allowed: str, is_valid: Callable[[Any], Any]) -> Any:
    return field(default=default, metadata={"allowed": allowed, "is_valid": is_valid})


def _one_of(*choices: Any) -> Any:
    return _setting(choices[0], f"one of {', '.join(map(str, choices))}", lambda value: value in choices)


def _limit(default: int | None) -> Any:
    return _setting(default, "None or a whole number from 0", lambda value: value is None or _whole(value, 0))


@dataclass(eq=False, repr=False)
class Parameters:
    """The settings, unchecked as scikit-learn wants them. The defaults give the pooled forest."""

    # The number of trees.
    n_estimators: int = _setting(
        500, f"a whole number from 1 to {MAX_TREES:,}", lambda n: _whole(n, 1, MAX_TREES)
    )
    # Covariates tried per node.
    max_features: int | float | str = _setting(
        "auto",
        "'auto', 'sqrt', a whole number from 1, or a share in (0, 1]",
        lambda n: n in ("auto", "sqrt") or _whole(n, 1) or _share(n),
    )
    # The fewest draws in a leaf; "auto" takes fewer the stronger the signal is.
    min_samples_leaf: int | str = _setting(
        "auto", "'auto' or a whole number from 1", lambda n: n == "auto" or _whole(n, 1)
    )
    # Each tree's sample, as a share of the subjects, and whether it is drawn with replacement.
    max_samples: float = _setting(0.632, "a share in (0, 1]", _share)
    bootstrap: bool = _one_of(False, True)
    # The most splits on a path; 0 leaves the trees unsplit.
    max_depth: int | None = _limit(None)
    # What is added to the log-rank chi-square of a covariate that the tree already uses.
    head_start: float | str = _setting(
        "auto",
        "'auto' or a number from 0 to 20",
        lambda n: n == "auto" or (isinstance(n, Real) and 0 <= float(n) <= 20),
    )
    # When a competing event is given a censoring time for splitting: per tree, per forest, per node or never.
    imputation: str = _one_of("root", "once", "node", "naive")
    # The censoring curve behind that draw.
    censoring: str = _one_of("product-limit", "life-table")
    # Pooled events of every cause, or 1 - exp(-H) of the leaves' mean Nelson-Aalen curve.
    prediction: str = _one_of("pooled", "hazard")
    # The most time groups that a split is scored on.
    split_times: int = _setting(
        16, f"a whole number from 2 to {MAX_SPLIT_TIMES}", lambda n: _whole(n, 2, MAX_SPLIT_TIMES)
    )
    # A node with more subjects tries only some cuts, and from 20,000 a sample may choose; None for never.
    max_exact_node: int | None = _limit(0)


class Settings(Parameters):
    """The settings, checked."""

    def __init__(self, *values: Any, **named: Any) -> None:
        super().__init__(*values, **named)
        for setting in fields(self):
            if not setting.metadata["is_valid"](value := getattr(self, setting.name)):
                raise InputError(f"{setting.name} must be {setting.metadata['allowed']}, not {value!r}.")

    @classmethod
    def paper(cls, imputation: str = "once", **overrides: Any) -> "Settings":
        """The forest of Behning et al. (2024)."""
        published: dict[str, Any] = {
            "max_features": "sqrt",
            "min_samples_leaf": 3,
            "max_samples": 1.0,
            "bootstrap": True,
            "head_start": 0.0,
            "imputation": imputation,
            "censoring": "life-table",
            "prediction": "hazard",
            "split_times": MAX_SPLIT_TIMES,
            "max_exact_node": None,
        }
        return cls(**published | overrides)

    @property
    def pooled(self) -> bool:
        return self.prediction == "pooled"

    def candidates(self, n_columns: int) -> int:
        """The number of covariates that each node tries."""
        wanted: Any = self.max_features
        if wanted == "auto":
            wanted = min(max(3 * n_columns // 4 - 1, 2), 24 + n_columns // 3)
        elif wanted == "sqrt":
            wanted = math.ceil(math.sqrt(n_columns))
        elif not isinstance(wanted, Integral):
            wanted = math.ceil(wanted * n_columns)
        return min(int(wanted), n_columns)

    def head_start_for(self, n_columns: int) -> float:
        """The more covariates there are, the more easily a useless one wins by luck."""
        return 2 + math.log(n_columns) if self.head_start == "auto" else float(self.head_start)


def automatic_leaf_size(n_rows: int, n_columns: int, statistic: float) -> int:
    """Small leaves where the signal is strong, and large ones where it is weak.

    `statistic` is the largest log-rank chi-square in the top two levels of one tree on all the data. The best
    neighbourhood for a smooth risk in four dimensions grows as n / sqrt(signal); the constants come from
    the cohorts of `benchmarks/accuracy.py`, under other seeds. Leaves above 150 only slow prediction.
    """
    noise = 4 + 2 * math.log(n_columns)  # about what the best of so many useless covariates reaches
    size = 0.055 * n_rows * math.sqrt(noise / max(statistic - noise, 1e-9))
    return max(int(min(size, 2 * math.sqrt(n_rows), n_rows / 8, 150)), MIN_PATIENTS)


def automatic_cuts(n_columns: int) -> int:
    """The cuts that a pooled forest tries per covariate, an odd number from 5 to 13.

    Few random cuts make trees differ, which smooths the forest. With many covariates they differ anyway, and
    a closer look is needed to tell the useful ones.
    """
    return min(max(n_columns // 4, 5), 13) | 1


@dataclass(frozen=True)
class Departures:
    """Where the paper's C++ code departs from its text. They explain the published curves."""

    child_counts: bool = False  # the right child's numbers at risk read the observed times, not the imputed
    draw: bool = False  # the draw reads G two times early, and falls back on the first time
