"""The nearest-neighbour calibration curve of the pseudo-values, and its distance from the diagonal.

The method is that of Gerds, Andersen and Kattan (Stat Med 2014;33:3191); the summaries are those of Austin,
Harrell and van Klaveren (Stat Med 2020;39:2714).
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.polynomial.hermite_e import hermeval

from subforest.core.outcome import Outcome
from subforest.core.progress import advance
from subforest.stats.estimate import quantiles
from subforest.stats.resampling import bootstrap
from subforest.stats.sorted_risks import Ranking

ERRORS = ("ici", "e50", "e90", "emax")
_OTHER_WORK = 100  # all other measures take as long as this many replicates
_BINS = 401
_SHARES = (0.5, 0.9, 1.0)


def default_bandwidth(ranking: Ranking) -> float:
    """The two-stage plug-in bandwidth (Wand and Jones) for a box kernel on the risks' percentiles."""
    n, percentile = ranking.total, np.cumsum(ranking.sizes) / ranking.total
    if len(percentile) == 1:
        return 1.0
    deviation = np.sqrt(ranking.sizes @ (percentile - ranking.sizes @ percentile / n) ** 2 / (n - 1))
    low, high = quantiles(percentile, (0.25, 0.75), ranking.sizes)
    scale = min(deviation, (high - low) / 1.349) or deviation
    step = (1 - percentile[0]) / (_BINS - 1)
    place = (percentile - percentile[0]) / step
    left = np.minimum(place.astype(np.intp), _BINS - 2)
    to_right = ranking.sizes * (place - left)
    binned = np.bincount(left, ranking.sizes - to_right, _BINS) + np.bincount(left + 1, to_right, _BINS)
    pairs, lags = np.correlate(binned, binned, "full"), np.arange(1 - _BINS, _BINS) * step / scale

    def roughness(order: int, width: float) -> float:
        """Wand and Jones's functional psi of this order, estimated with a normal kernel of this width."""
        derivative = hermeval(lags / width, [0] * order + [1]) * np.exp(-0.5 * (lags / width) ** 2)
        return float(pairs @ derivative / (np.sqrt(2 * np.pi) * n**2 * width ** (order + 1)))

    sixth = roughness(6, (2**5.5 / (7 * n)) ** (1 / 9))
    fourth = roughness(4, (-3 * np.sqrt(2 / np.pi) / (n * sixth)) ** (1 / 7))
    return float(scale * (4.5 / (n * fourth)) ** (1 / 5))


def window_radius(ranking: Ranking, bandwidth: float | None, events: float) -> int:
    """How many neighbours on each side the curve averages. The plug-in bandwidth knows nothing of outcomes,
    so where events are few it is widened, up to 0.25, until a window can expect six of them."""
    if bandwidth is None:
        bandwidth = max(default_bandwidth(ranking), 3 / max(events, 12))
    return int(bandwidth * ranking.total)


def smooth(sizes: np.ndarray, sums: np.ndarray, radius: int) -> np.ndarray:
    """The mean over the `radius` neighbours on each side of each distinct risk, from the number of subjects
    and the sum of their pseudo-values (curves, risks) at each. Equal risks cut by the lower end of the
    window are all taken, and those cut by the upper end all dropped, as in R's prodlim."""
    passed = np.concatenate([[0], np.cumsum(sizes)])
    # How many distinct risks lie wholly within the first so many subjects: for whole numbers, by a table.
    if sizes.dtype.kind == "f":
        within = partial(np.searchsorted, passed[1:], side="right")
    else:
        within = partial(np.cumsum(np.bincount(passed[1:])).take, mode="clip")
    first, last = within(passed[1:] - radius - 1), within(passed[1:] + radius)
    running = np.zeros((len(sums), len(passed)))
    np.cumsum(sums, axis=1, out=running[:, 1:])
    return (running.take(last, axis=1) - running.take(first, axis=1)) / (passed[last] - passed[first])


def curve_errors(values: np.ndarray, sizes: np.ndarray, sums: np.ndarray, radius: int) -> np.ndarray:
    """(curves, 4): the mean, median, 90th percentile and maximum over subjects of |risk - curve|."""
    errors = np.abs(smooth(sizes, sums, radius) - values)
    if sizes.dtype.kind == "f":  # weights
        tails = [quantiles(own[order], _SHARES, sizes[order]) for own in errors for order in [own.argsort()]]
    else:
        tails = list(quantiles(np.sort(np.repeat(errors, sizes, axis=1)), _SHARES))
    return np.column_stack([errors @ sizes / sizes.sum(), tails])


def bootstrap_share(replicates: int) -> float:
    """The bootstrap's share of the time that one sample's measures take, for the progress bar."""
    return replicates / (replicates + _OTHER_WORK)


def resampled_errors(
    rankings: Sequence[Ranking],
    radii: Sequence[int],
    pseudo: np.ndarray,
    outcome: Outcome,
    replicates: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """`curve_errors` in bootstrap samples of subjects, each with its risks and pseudo-values (curves, n):
    (models, curves, 4, replicates). All models see the same samples."""
    n = pseudo.shape[1]
    errors = np.empty((len(rankings), len(pseudo), len(ERRORS), replicates))
    orders = [np.argsort(ranking.rank) for ranking in rankings]
    ordered = [pseudo.take(order, axis=1) for order in orders]
    starts = [np.append(0, np.cumsum(np.bincount(ranking.rank))[:-1]) for ranking in rankings]
    for replicate, copies in enumerate(bootstrap(outcome, replicates, rng)):
        for model, ranking in enumerate(rankings):
            sizes = (copies if ranking.weight is None else copies * ranking.weight)[orders[model]]
            sums = ordered[model] * sizes
            if len(ranking.values) < n:
                sizes, sums = (np.add.reduceat(part, starts[model], axis=-1) for part in (sizes, sums))
            drawn = np.flatnonzero(sizes > 0)
            errors[model, :, :, replicate] = curve_errors(
                ranking.values[drawn], sizes[drawn], sums.take(drawn, axis=1), radii[model]
            )
        advance(bootstrap_share(replicates) / replicates)
    return errors
