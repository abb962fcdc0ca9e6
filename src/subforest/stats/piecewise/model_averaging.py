"""Bayesian model averaging over blocks of coefficients: a spike-and-slab prior, with a normal likelihood.

A block is out, with all its coefficients 0, or in, with coefficients drawn from N(0, s^2) for one of the
`SIZES` s. Blocks of one *kind* share two unknowns: their inclusion probability, and their typical size.
So the data decide between a few strong effects and many weak ones. A Gibbs sampler visits each block in
turn (George and McCulloch, JASA 1993;88:881). It reads only the score and the information matrix.
"""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import kernel, step
from subforest.stats.exp_log import exp_minus

SIZES = np.append(0.0, 0.02 * 2.0 ** np.arange(8))
FIRST_SIZE = 3  # the index into SIZES at which a new block may start
_TYPICAL = np.log(0.03) + 0.35 * np.arange(11)  # the logarithms of the typical sizes that a kind may have
_LOGITS = np.arange(-16, 5.0, 0.8)  # of the inclusion probabilities that a kind may have
_PRIOR_SD = 0.8  # of ln(typical size)
_SPREAD, _DEGREES = 0.4, 4  # of Student's t for ln(size / typical size), so that one effect can be huge
_DISTANCES = (np.log(SIZES[1:]) - _TYPICAL[:, None]) / _SPREAD
_DENSITIES = (1 + _DISTANCES**2 / _DEGREES) ** (-(_DEGREES + 1) / 2)
_LOG_SIZE = np.pad(np.log(_DENSITIES / _DENSITIES.sum(axis=1, keepdims=True)), [(0, 0), (1, 0)])
_LOG_INCLUSION = -np.logaddexp(0, [_LOGITS, -_LOGITS])  # of being out, and in
_N_SIZES = len(SIZES)


class Kinds(NamedTuple):
    """For each kind of block: its prior, and how many blocks of it there are."""

    inclusion: np.ndarray  # the mean of the inclusion probability's beta distribution
    alpha: np.ndarray  # its first parameter
    size: np.ndarray  # the median of the typical size
    tried: np.ndarray  # the count includes the candidates that never entered the fit


class Posterior(NamedTuple):
    mean: np.ndarray  # (terms,)
    draws: np.ndarray  # (draws, terms)
    sizes: np.ndarray  # (blocks,): the indices into SIZES at which the sampler stopped


class _Problem(NamedTuple):
    """The likelihood, rotated so that each block's information is diagonal, and tables of the prior."""

    information: np.ndarray  # (terms, terms)
    starts: np.ndarray  # (blocks + 1,)
    kind: np.ndarray  # (blocks,)
    variance: np.ndarray  # (terms, sizes): of a coefficient, given the others and its block's size
    null_log_bf: np.ndarray  # (blocks, sizes): ln of the Bayes factor when the score is 0
    inclusion_prior: np.ndarray  # (kinds, logits): the log prior, with all blocks out
    size_prior: np.ndarray  # (kinds, typical sizes)


def sample(
    information: np.ndarray,
    score: np.ndarray,
    starts: np.ndarray,
    kind: np.ndarray,
    kinds: Kinds,
    sizes: np.ndarray,
    sweeps: int,
    rng: np.random.Generator,
    n_draws: int | None = None,
) -> Posterior:
    """The posterior of b under the log likelihood score'b - b'information b / 2.

    Block i has the terms from `starts[i]` to `starts[i + 1]`, is of `kind[i]`, and starts at `sizes[i]`.
    The first fifth of the sweeps are dropped. Of the others, `n_draws` evenly spaced ones are kept, or all.
    """
    rotations = _diagonalising(information, starts)
    information = _rotated(_rotated(information, rotations).T, rotations)
    score = _rotated(score[:, None], rotations)[:, 0]
    problem, sizes = _problem(information, starts, kind, kinds), sizes.copy()
    coef = _joint_draw(information, score, np.repeat(SIZES[sizes], np.diff(starts)), rng)
    uniforms = rng.random((sweeps, len(kind) + 2 * len(kinds.tried)))
    draws, total, burn_in = rng.standard_normal((sweeps, len(coef))), np.zeros(len(coef)), sweeps // 5
    scratch = np.zeros((len(kinds.tried) + 1, len(_LOGITS) + 3))
    _sweep(problem, coef, score - information @ coef, sizes, uniforms, scratch, draws, total, burn_in)
    kept = slice(None) if n_draws is None else np.linspace(0, sweeps - burn_in - 1, n_draws).astype(int)
    found = np.vstack([total / (sweeps - burn_in), draws[burn_in:][kept]])
    found = _rotated(found.T, [(terms, rotation.mT) for terms, rotation in rotations]).T
    return Posterior(found[0], found[1:], sizes)


_Rotations = list[tuple[np.ndarray, np.ndarray]]  # for each width of block: their terms, and their rotations


def _diagonalising(information: np.ndarray, starts: np.ndarray) -> _Rotations:
    rotations, widths = [], np.diff(starts)
    for width in set(widths.tolist()) - {1}:
        terms = starts[:-1][widths == width, None] + np.arange(width)
        rotations.append((terms, np.linalg.eigh(information[terms[:, :, None], terms[:, None, :]])[1].mT))
    return rotations


def _rotated(rows: np.ndarray, rotations: _Rotations) -> np.ndarray:
    rows = np.array(rows, order="C")
    for terms, rotation in rotations:
        rows[terms] = rotation @ rows[terms]
    return rows


def _problem(information: np.ndarray, starts: np.ndarray, kind: np.ndarray, kinds: Kinds) -> _Problem:
    gain = information.diagonal().clip(0)[:, None] * SIZES**2
    beta = kinds.alpha * (1 / kinds.inclusion - 1) + kinds.tried
    return _Problem(
        information,
        starts,
        kind,
        variance=SIZES**2 / (1 + gain),
        null_log_bf=-0.5 * np.add.reduceat(np.log1p(gain), starts[:-1]),
        inclusion_prior=np.column_stack([beta, kinds.alpha]) @ _LOG_INCLUSION,
        size_prior=-0.5 * ((_TYPICAL - np.log(kinds.size)[:, None]) / _PRIOR_SD) ** 2,
    )


def _joint_draw(information: np.ndarray, score: np.ndarray, sd: np.ndarray, rng: np.random.Generator) -> Any:
    """All coefficients at once. One block at a time would take long to get there if terms are correlated."""
    coef, used = np.zeros(len(score)), np.flatnonzero(sd)
    if len(used):
        precision = information[np.ix_(used, used)]
        precision += np.diag(sd[used] ** -2 + 1e-9 * precision.diagonal())
        noise = np.linalg.cholesky(precision) @ rng.standard_normal(len(used))
        coef[used] = np.linalg.solve(precision, score[used] + noise)
    return coef


@step
def _choose(weights: Any, count: int, uniform: float) -> tuple[int, float]:
    """Turn log weights into weights, in place. Returns an index that is drawn by them, and their sum."""
    largest, total, chosen = weights[0], 0.0, 0
    for i in range(count):
        largest = weights[i] if weights[i] > largest else largest
    for i in range((count + 3) & -4):  # whole vectors
        weights[i] = exp_minus(weights[i] - largest, 0.0) * (weights[i] > largest - 20)
    for i in range(count):
        total += weights[i]
    uniform *= total
    for i in range(count - 1):
        uniform -= weights[i]
        chosen += uniform > 0
    return chosen, total


@step
def _draw_kind(problem: Any, sizes: Any, kind: int, uniforms: Any, weights: Any, prior: Any) -> None:
    """Draw the kind's inclusion probability and typical size, and write each size's log `prior`."""
    n_blocks, n_logits, n_typical = 0, problem.inclusion_prior.shape[1], problem.size_prior.shape[1]
    for size in range(_N_SIZES):
        prior[size] = 0  # for now, the blocks of each size
    for block in range(len(sizes)):
        if problem.kind[block] == kind:
            prior[sizes[block]] += 1
            n_blocks += 1
    if not n_blocks:
        return
    for i in range(n_typical):
        weight = problem.size_prior[kind, i]
        for size in range(1, _N_SIZES):
            weight += prior[size] * _LOG_SIZE[i, size]
        weights[i] = weight
    typical = _choose(weights, n_typical, uniforms[2 * kind])[0]
    for i in range(n_logits):
        weights[i] = problem.inclusion_prior[kind, i] + (n_blocks - prior[0]) * _LOGITS[i]
    inclusion = _choose(weights, n_logits, uniforms[2 * kind + 1])[0]
    for size in range(_N_SIZES):
        prior[size] = _LOG_INCLUSION[min(size, 1), inclusion] + _LOG_SIZE[typical, size]


@kernel
def _sweep(
    problem: _Problem,
    coef: np.ndarray,
    score: np.ndarray,
    sizes: np.ndarray,
    uniforms: np.ndarray,
    scratch: np.ndarray,
    draws: np.ndarray,
    total: np.ndarray,
    burn_in: int,
) -> None:
    """`draws` comes filled with standard normal noise. After the burn-in, `total` sums each term's mean given
    the other blocks (Rao-Blackwellisation), which is less noisy than its draw."""
    information = problem.information
    variance = problem.variance
    weights = scratch[-1]
    n_kinds = len(scratch) - 1
    for sweep in range(len(draws)):
        for kind in range(0 if sweep % 2 else n_kinds):  # they move slowly
            _draw_kind(problem, sizes, kind, uniforms[sweep], weights, scratch[kind])
        for block in range(len(sizes)):
            terms, kind = range(problem.starts[block], problem.starts[block + 1]), problem.kind[block]
            for size in range(_N_SIZES):
                weights[size] = scratch[kind, size] + problem.null_log_bf[block, size]
            for term in terms:
                own = score[term] + information[term, term] * coef[term]
                for size in range(1, _N_SIZES):
                    weights[size] += 0.5 * own * own * variance[term, size]
            chosen, whole = _choose(weights, variance.shape[1], uniforms[sweep, 2 * n_kinds + block])
            sizes[block], share = chosen, (sweep >= burn_in) / whole
            for term in terms:
                own, mean = score[term] + information[term, term] * coef[term], 0.0
                for size in range(1, _N_SIZES):
                    mean += weights[size] * variance[term, size]
                total[term] += share * mean * own
                spread = variance[term, chosen]
                drawn = own * spread + np.sqrt(spread) * draws[sweep, term] if chosen else 0.0
                change, coef[term], draws[sweep, term] = drawn - coef[term], drawn, drawn
                if change != 0:
                    for other in range(len(score)):
                        score[other] -= change * information[term, other]
