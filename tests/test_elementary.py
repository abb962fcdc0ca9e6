"""The exp and log of compiled loops, against the C library's."""

import numba
import numpy as np

from subforest.stats.exp_log import exp_minus, log


@numba.njit
def compiled(x):
    out = np.empty((3, len(x)))
    for i in range(len(x)):
        out[0, i], out[1, i], out[2, i] = exp_minus(x[i], 0.0), exp_minus(x[i], 1.0), log(abs(x[i]))
    return out


def test_exp_expm1_and_log_are_right_to_rounding():
    sizes = np.concatenate(
        [np.geomspace(1e-300, 700, 5000), np.random.default_rng(0).uniform(0, 3, 5000), [1]]
    )
    x = np.append(sizes, -sizes)
    np.testing.assert_allclose(compiled(x), [np.exp(x), np.expm1(x), np.log(abs(x))], rtol=1e-15)
    assert compiled(np.array([-1e300, -np.inf, 0.0]))[1].tolist() == [-1, -1, 0]
