"""exp and log for compiled loops, right to about one unit in the last place.

The C library's take one number at a time. These are plain arithmetic, so a loop that calls them runs on the
processor's vectors, about five times as fast.
"""

import math

import numpy as np

from subforest.core.compilation import step

_LN2_HIGH = float(np.float32(math.log(2)))  # so short that its multiples are exact
_LN2_LOW = -1.904654299957768e-09  # the rest of ln 2
_ROUNDER = 1.5 * 2.0**52 + 1023  # added to a number, it leaves that, rounded, as an exponent in the last bits
_ROOT_HALF = int(np.float64(0.5**0.5).view(np.int64))
_EXP_SERIES = np.array([1 / math.factorial(power) for power in range(13, 1, -1)])
_LOG_SERIES = 2 / np.arange(19.0, 0, -2)


@step
def exp_minus(x: float, amount: float) -> float:
    """exp(x) - amount, with x held within 700 of 0. With `amount` at 1 it is accurate near 0, as expm1 is."""
    x = x if x > -700.0 else -700.0
    x = x if x < 700.0 else 700.0
    rounded = np.float64(x * (1 / math.log(2)) + _ROUNDER)
    twos = rounded - _ROUNDER
    rest = x - twos * _LN2_HIGH - twos * _LN2_LOW  # exp(x) = 2^twos exp(rest)
    odd, even = _EXP_SERIES[0], _EXP_SERIES[1]  # powers of the series, which are summed side by side
    for i in range(2, 12, 2):
        odd, even = odd * (rest * rest) + _EXP_SERIES[i], even * (rest * rest) + _EXP_SERIES[i + 1]
    series = rest + rest * rest * (even + rest * odd)
    power = np.int64(rounded.view(np.int64) << 52).view(np.float64)
    return power * series + (power - amount)


@step
def log(x: float) -> float:
    """For a finite x from 1e-300."""
    bits = np.float64(x).view(np.int64)
    twos = (bits - _ROOT_HALF) >> 52
    rest = np.int64(bits - (twos << 52)).view(np.float64)  # x = 2^twos rest
    s, series = (rest - 1.0) / (rest + 1.0), 0.0  # log(rest) = 2 (s + s^3 / 3 + s^5 / 5 + ...)
    for i in range(10):
        series = series * (s * s) + _LOG_SERIES[i]
    return np.float64(np.int32(twos)) * math.log(2) + s * series
