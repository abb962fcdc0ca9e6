"""What a forest can be asked to do."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from subforest.core.errors import InputError
from subforest.core.limits import MAX_SPLIT_TIMES, MAX_TREES, MIN_PATIENTS

IMPUTATIONS = ("naive", "once", "root", "node")


@dataclass(frozen=True)
class Settings:
    """The defaults give the pooled forest. `SubdistributionForest` describes each setting."""

    n_estimators: int = 500
    max_features: int | float | str = "auto"
    min_samples_leaf: int | str = "auto"
    max_samples: float = 0.632
    bootstrap: bool = False
    max_depth: int | None = None
    head_start: float | str = "auto"
    imputation: str = "root"
    censoring: str = "product-limit"
    prediction: str = "pooled"
    split_times: int = 16
    max_exact_node: int | None = 256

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

    def __post_init__(self) -> None:
        features, leaf, depth, exact = (
            self.max_features,
            self.min_samples_leaf,
            self.max_depth,
            self.max_exact_node,
        )
        checks = {
            "n_estimators": (
                _whole(self.n_estimators, 1, MAX_TREES),
                f"a whole number from 1 to {MAX_TREES:,}",
            ),
            "max_features": (
                features in ("auto", "sqrt") or _whole(features, 1) or _share(features),
                "'auto', 'sqrt', a whole number from 1, or a share in (0, 1]",
            ),
            "min_samples_leaf": (leaf == "auto" or _whole(leaf, 1), "'auto' or a whole number from 1"),
            "max_samples": (_share(self.max_samples), "a share in (0, 1]"),
            "bootstrap": (self.bootstrap in (True, False), "True or False"),
            "max_depth": (depth is None or _whole(depth, 0), "None or a whole number from 0"),
            "head_start": (
                self.head_start == "auto"
                or (isinstance(self.head_start, Real) and 0 <= self.head_start <= 20),
                "'auto' or a number from 0 to 20",
            ),
            "imputation": (self.imputation in IMPUTATIONS, f"one of {', '.join(IMPUTATIONS)}"),
            "censoring": (self.censoring in ("product-limit", "life-table"), "product-limit or life-table"),
            "prediction": (self.prediction in ("pooled", "hazard"), "pooled or hazard"),
            "split_times": (
                _whole(self.split_times, 2, MAX_SPLIT_TIMES),
                f"a whole number from 2 to {MAX_SPLIT_TIMES}",
            ),
            "max_exact_node": (exact is None or _whole(exact, 0), "None or a whole number from 0"),
        }
        for name, (valid, allowed) in checks.items():
            if not valid:
                raise InputError(f"{name} must be {allowed}, not {getattr(self, name)!r}.")

    def candidates(self, n_columns: int) -> int:
        """The number of covariates that each node tries."""
        wanted: Any = self.max_features
        if wanted == "auto":
            wanted = min(math.ceil(0.75 * n_columns), 24 + n_columns // 3)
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
    size = 0.07 * n_rows * math.sqrt(noise / max(statistic - noise, 1e-9))
    return max(int(min(size, 2 * math.sqrt(n_rows), n_rows / 8, 150)), MIN_PATIENTS)


@dataclass(frozen=True)
class Departures:
    """Where the paper's C++ code departs from its text. They explain the published curves."""

    child_counts: bool = False  # the right child's numbers at risk read the observed times, not the imputed
    draw: bool = False  # the draw reads G two times early, and falls back on the first time


def _whole(value: Any, lowest: int, highest: int = 2**31) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and lowest <= int(value) <= highest


def _share(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) <= 1
