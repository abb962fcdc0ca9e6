"""The nearest-neighbour calibration curve of the pseudo-values, and its distance from the diagonal.

The method is that of Gerds, Andersen and Kattan (Stat Med 2014;33:3191); the summaries are those of Austin,
Harrell and van Klaveren (Stat Med 2020;39:2714).
"""

from collections.abc import Sequence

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


def default_bandwidth(ranking: Ranking) -> float:
    """The two-stage plug-in bandwidth (Wand and Jones) for a box kernel on the risks' percentiles."""
    n, percentile = len(ranking.risk), np.cumsum(ranking.sizes) / len(ranking.risk)
    if len(percentile) == 1:
        return 1.0
    spread = np.repeat(percentile, ranking.sizes)
    deviation, (low, high) = spread.std(ddof=1), quantiles(spread, (0.25, 0.75))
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


def window_radius(ranking: Ranking, bandwidth: float | None, events: int) -> int:
    """How many neighbours on each side the curve averages. The plug-in bandwidth knows nothing of outcomes,
    so where events are few it is widened, up to 0.25, until a window can expect six of them."""
    if bandwidth is None:
        bandwidth = max(default_bandwidth(ranking), 3 / max(events, 12))
    return int(bandwidth * len(ranking.risk))


def smooth(sizes: np.ndarray, sums: np.ndarray, radius: int) -> np.ndarray:
    """The mean over the `radius` neighbours on each side of each distinct risk, from the number of subjects
    and the sum of their pseudo-values (curves, risks) at each. Equal risks cut by the lower end of the
    window are all taken, and those cut by the upper end all dropped, as in R's prodlim."""
    passed = np.concatenate([[0], np.cumsum(sizes)])
    # run[j] counts the distinct risks that lie wholly within the first j subjects.
    run = np.cumsum(np.bincount(passed[1:]))
    first = run.take(passed[1:] - radius - 1, mode="clip")
    last = run.take(passed[1:] + radius, mode="clip")
    running = np.zeros((len(sums), len(passed)))
    np.cumsum(sums, axis=1, out=running[:, 1:])
    return (running.take(last, axis=1) - running.take(first, axis=1)) / (passed[last] - passed[first])


def curve_errors(values: np.ndarray, sizes: np.ndarray, sums: np.ndarray, radius: int) -> np.ndarray:
    """(curves, 4): the mean, median, 90th percentile and maximum over subjects of |risk - curve|."""
    errors = np.repeat(np.abs(smooth(sizes, sums, radius) - values), sizes, axis=1)
    errors.sort(axis=1)
    return np.column_stack([errors.mean(axis=1), quantiles(errors, (0.5, 0.9, 1.0))])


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
    starts = [np.cumsum(ranking.sizes) - ranking.sizes for ranking in rankings]
    for replicate, copies in enumerate(bootstrap(outcome, replicates, rng)):
        for model, ranking in enumerate(rankings):
            sizes = copies[orders[model]]
            sums = ordered[model] * sizes
            if len(ranking.values) < n:
                sizes, sums = (np.add.reduceat(part, starts[model], axis=-1) for part in (sizes, sums))
            drawn = np.flatnonzero(sizes > 0)
            errors[model, :, :, replicate] = curve_errors(
                ranking.values[drawn], sizes[drawn], sums.take(drawn, axis=1), radii[model]
            )
        advance(bootstrap_share(replicates) / replicates)
    return errors
