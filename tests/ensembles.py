"""What the tests of the ensemble share."""

import numpy as np

from subforest.explain.walk import Walk


def regression_of(model, x):
    """The log hazard ratios (causes, periods, subjects) of the regression alone."""
    return model._hazards.additive.by_period(model._hazards.additive.parts(x))


def assert_walks_as_it_predicts(model, X, rng, steps=9000):
    """Explanations change one covariate at a time, and must see the model's true risks."""
    x, times = model.schema_.encode(X[:20]), np.array([0.5, 0.1])
    x[rng.random(x.shape) < 0.1] = np.nan
    walk = Walk(x, rng.integers(x.shape[1], size=steps), rng.integers(20, size=steps))
    rows = x[[-1] * steps]
    for step, (column, source) in enumerate(zip(walk.column, walk.source, strict=True)):
        rows[step:, column] = x[source, column]
    np.testing.assert_array_equal(np.concatenate(list(walk.mixtures())), rows)
    np.testing.assert_allclose(model._risks_along(walk, times), model._risks(rows, times), rtol=0, atol=1e-12)
