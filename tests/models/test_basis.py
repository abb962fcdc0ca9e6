"""The additive model's curves, against plain interpolation."""

import numpy as np

from subforest.core.disclosure import MIN_PATIENTS
from subforest.models.additive.basis import MISSING, Curves, Places, learn_knots, learn_shapes
from subforest.models.additive.selection import term_table


def columns(n=700):
    rng = np.random.default_rng(0)
    x = np.column_stack(
        [rng.normal(size=n), rng.lognormal(size=n), rng.integers(0, 4, n), rng.random(n) < 0.3]
    )
    return np.where(rng.random(x.shape) < 0.05, np.nan, x)


def test_knots_learnt_together_are_those_of_each_column_and_keep_patients_apart():
    x = np.column_stack([columns(), np.ones(700), np.full(700, np.nan)])
    knots = learn_shapes(x, np.arange(6), np.zeros(6, np.int64))[0]
    assert np.isfinite(knots).sum(axis=1)[2:].tolist() == [4, 2, 0, 0]
    for own, values in zip(knots[:4], x.T, strict=False):
        np.testing.assert_array_equal(own, learn_knots(values[:, None], *np.zeros((2, 1), np.int64))[0])
        own = own[own < np.inf]
        assert np.diff([0, *np.sum(values <= own[:, None], axis=1)]).min() >= MIN_PATIENTS


def test_sums_of_products_are_those_of_interpolated_curves():
    x, rng = columns(), np.random.default_rng(1)
    knots, _, shapes = learn_shapes(x, np.arange(4), np.zeros(4, np.int64))
    curves = Curves(np.array([own.factors[0] for own in shapes]), np.arange(4))
    x[:40, 0] = np.append(np.resize(knots[0][knots[0] < np.inf], 38), [-99, 99])  # on knots, and far outside
    plain = []
    for table, own, values in zip(curves.tables, knots, x.T, strict=True):
        own = own[own < np.inf]
        ends = (np.pad(line, 1, "reflect", reflect_type="odd") for line in (own, table[: len(own)]))
        plain.append(np.where(np.isnan(values), table[MISSING], np.interp(values, *ends)))
    terms, coef, starts = [(0,), (1, 2), (3,), (0, 1, 3)], rng.normal(size=4), np.array([0, 2, 2, 4])
    products = coef[:, None] * [np.prod([plain[curve] for curve in term], axis=0) for term in terms]
    sums = curves.sums(term_table(terms), coef, starts, Places.of(x, np.arange(4), knots))
    np.testing.assert_allclose(
        sums, [part.sum(axis=0) for part in np.split(products, starts[1:-1])], atol=1e-6
    )


def test_a_line_goes_on_past_the_knots_and_products_also_get_a_soft_step():
    x = np.random.default_rng(0).normal(size=(5000, 1))
    knots, places, (shapes,) = learn_shapes(x, np.arange(1), np.zeros(1, np.int64))
    curves = Curves(np.array([shapes.linear[0], shapes.factors[1]]), np.zeros(2, np.int64))
    step = curves.evaluate(term_table([(1,)]), places, slice(None))[0]
    assert np.corrcoef(step, np.tanh(2 * x[:, 0]))[0, 1] > 0.995
    before, last = knots[knots < np.inf][-2:]
    far = Places.of(last + (last - before) * np.array([[0], [5], [50]]), np.arange(1), knots)
    rise = np.diff(curves.evaluate(term_table([(0,)]), far, slice(None))[0])
    np.testing.assert_allclose(rise, [5 * (last - before), 0], rtol=0.05, atol=1e-6)


def test_a_number_that_five_patients_have_gets_a_knot():
    x = 1.0 * (np.arange(500)[:, None] < [4, 5])
    assert np.isfinite(learn_knots(x, np.arange(2), np.zeros(2, np.int64))).sum(axis=1).tolist() == [0, 2]
