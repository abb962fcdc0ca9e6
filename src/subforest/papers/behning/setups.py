"""The predictors of the two causes: the paper's two setups (its section 2.4), or a user's own file."""

import runpy
import sys
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from subforest.core.errors import InputError

Predictor = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Setup:
    """eta1 and eta2 map covariates (subjects, p) to the predictors (subjects,) of the two causes."""

    name: str
    eta1: Predictor
    eta2: Predictor
    covariates_used: int | None = None  # they use only the first so many, if that is known

    def rates(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """exp(eta1) and exp(eta2). Past +-300 nothing changes, except that the formulas overflow."""
        interest, competing = (np.exp(np.clip(self._call(name, X), -300, 300)) for name in ("eta1", "eta2"))
        return interest, competing

    def _call(self, name: str, X: np.ndarray) -> np.ndarray:
        X = X.view()
        X.flags.writeable = False
        try:
            with chdir("."):
                eta = np.asarray(getattr(self, name)(X), np.float64)
        except Exception as error:
            raise InputError(
                f"{name} of setup {self.name} failed on {X.shape[1]} covariates: {error!r}."
            ) from error
        if eta.shape != (len(X),) or not np.isfinite(eta).all():
            raise InputError(f"{name} of setup {self.name} must return one finite number per row of X.")
        return eta


def _tree_interest(X: np.ndarray) -> np.ndarray:
    x1, x2, x3, x4, x5 = X.T[:5]
    return np.where(x1 < 0.5, np.where(x2 < 0, x4, x5), np.where(x3 < 0, x4, x4 * x5))


def _tree_competing(X: np.ndarray) -> np.ndarray:
    x1, _, x3, x4, x5, x6 = X.T[:6]
    return np.where(x1 < 1, np.where(x1 < 0, -x4, x5), np.where(x3 < 0, x4, x4 * x6))


def _interactions_interest(X: np.ndarray) -> np.ndarray:
    x1, x2, x3, x4, x5 = X.T[:5]
    return 2 * (x1 * x2 * x3 + x1 * x4 * x5 + x1 * x3 * x5 + x1 * x3 * x4 + x2 * x3 * x4)


def _interactions_competing(X: np.ndarray) -> np.ndarray:
    x1, _, x3, x4, _, x6, x7 = X.T[:7]
    return 2 * (x1 * x3 + x4 * x6 * x7 + x1 * x4 * x6 + x1 * x3 * x7 + x1 * x3 * x4)


PAPER_SETUPS = {
    "1": Setup("1", _tree_interest, _tree_competing, covariates_used=6),
    "2": Setup("2", _interactions_interest, _interactions_competing, covariates_used=7),
}


def load_setup(source: int | str) -> Setup:
    """Setup 1 or 2, or the one that a Python file defines by eta1(X) and eta2(X), named for that file."""
    if str(source) in PAPER_SETUPS:
        return PAPER_SETUPS[str(source)]
    if (folder := str(Path(str(source)).parent.absolute())) not in sys.path:
        sys.path.append(folder)  # it may import the modules beside it
    try:
        with chdir("."):  # whatever the file does, the working folder stays
            names = runpy.run_path(str(source))
    except Exception as error:
        raise InputError(f"The setup {source} could not be loaded: {error!r}.") from error
    if not all(callable(names.get(name)) for name in ("eta1", "eta2")):
        raise InputError(f"The setup {source} must define the functions eta1(X) and eta2(X).")
    return Setup(Path(str(source)).stem, names["eta1"], names["eta2"])


def check_setup(source: str, p: int) -> None:
    """Refuse a setup that fails on p covariates, or whose predictors depend on more than a subject's own.

    The truth is worked out from the predictors a second time, on other rows. Random numbers show as a
    difference once the file is loaded again and the rows are in another order, even if their seed is fixed.
    """
    setup, X = load_setup(source), np.random.default_rng(0).standard_normal((200, p))
    if p < (setup.covariates_used or 0):
        raise InputError(f"p is {p}, but setup {source} needs at least {setup.covariates_used} covariates.")
    first = np.log([setup.rates(X), setup.rates(X)])
    again = np.log(load_setup(source).rates(X[::-1]))[:, ::-1]
    if not np.allclose(first, again):
        raise InputError(
            f"The setup {source} draws random numbers of its own: it gave one subject two predictors. "
            "eta1 and eta2 must depend on the subject's row of X alone. Write random coefficients out as "
            "numbers, and use a column of X for a subject's frailty."
        )
