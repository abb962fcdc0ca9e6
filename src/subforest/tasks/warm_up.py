"""Compiles the models and the measures once, so that the pipeline's jobs do not queue for that."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

from subforest.core.notes import collecting
from subforest.models.registry import DEFAULT, METHODS
from subforest.papers.behning.warm_up import warm_up as warm_up_forests


def warm_up(threads: int) -> None:
    """With one core nothing can queue, and each job compiles what else it needs."""
    if threads == 1:
        return warm_up_forests()
    with ProcessPoolExecutor(1, get_context("spawn")) as other:  # numba compiles on one thread per process
        rest = other.submit(_models_and_measures)
        warm_up_forests()
        rest.result()


def _models_and_measures() -> None:
    from subforest.validation.validate import validate

    rng = np.random.default_rng(0)
    x, time, status = rng.normal(size=(300, 2)), rng.exponential(size=300), rng.integers(3, size=300)
    with collecting(pass_on=False):
        validate(time, status, rng.random(300), 1, measures=["auc", "c_wolbers", "brier"], verbose=False)
        for method in ("fine-gray", DEFAULT):  # the default needs the tree builder, which is then free
            model = METHODS[method].build(n_estimators=2, random_state=0)
            model.fit(x, np.column_stack([time, status])).predict_cif(x, [1])
