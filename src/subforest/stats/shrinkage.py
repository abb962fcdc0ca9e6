"""Bayesian averaging over which blocks of coefficients matter, and how much, under a normal likelihood.

A block is out, with all its coefficients 0, or in, with coefficients drawn from N(0, s^2) for one of the
`SIZES` s. Blocks of one kind share two unknowns: their chance of being in, and their typical size. So the
data decide between a few strong effects and many weak ones. A Gibbs sampler visits each block in turn
(George and McCulloch, JASA 1993;88:881). It reads the information matrix alone, so rows cost it nothing.
"""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import kernel, step

SIZES = np.append(0.0, 0.02 * 2.0 ** np.arange(8))
FIRST_SIZE = 3  # the index into SIZES at which a new block may start
_TYPICAL = np.log(0.03) + 0.35 * np.arange(11)  # the logarithms of the typical sizes that a kind may have
_LOGITS = np.arange(-16, 5.0, 0.8)  # of the chances that a kind may have
_VAGUENESS = 0.8  # the standard deviation of ln(typical size) before the data
_SPREAD, _DEGREES = 0.4, 4  # of Student's t for ln(size / typical size), so that one effect can be huge
_DISTANCES = (np.log(SIZES[1:]) - _TYPICAL[:, None]) / _SPREAD
_DENSITIES = (1 + _DISTANCES**2 / _DEGREES) ** (-(_DEGREES + 1) / 2)
_LOG_SIZE = np.pad(np.log(_DENSITIES / _DENSITIES.sum(axis=1, keepdims=True)), [(0, 0), (1, 0)])
_LOG_CHANCE = -np.logaddexp(0, [_LOGITS, -_LOGITS])


class Kinds(NamedTuple):
    """For each kind of block: what is believed before the data, and how many blocks of it there are."""

    chance: np.ndarray  # the mean of a beta distribution
    firmness: np.ndarray  # its first parameter
    size: np.ndarray  # the median of the typical size
    tried: np.ndarray  # with those that were left out of the fit for want of any evidence


class Posterior(NamedTuple):
    mean: np.ndarray  # (terms,)
    draws: np.ndarray  # (sweeps, terms)
    sizes: np.ndarray  # (blocks,): the indices into SIZES at which the sampler stopped


class _Problem(NamedTuple):
    """The likelihood, turned so that each block's information is diagonal, and tables of the prior."""

    information: np.ndarray  # (terms, terms)
    starts: np.ndarray  # (blocks + 1,)
    kind: np.ndarray  # (blocks,)
    variance: np.ndarray  # (terms, sizes): of a coefficient, given the others and its block's size
    cost: np.ndarray  # (blocks, sizes): ln of the Bayes factor when the score is 0
    log_chance: np.ndarray  # (2, chances): of being out, and in
    log_size: np.ndarray  # (typical sizes, sizes)
    chance_prior: np.ndarray  # (kinds, chances), with all blocks out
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
) -> Posterior:
    """The posterior of b under the log likelihood score'b - b'information b / 2.

    Block i has the terms from `starts[i]` to `starts[i + 1]`, is of `kind[i]`, and starts at `sizes[i]`.
    """
    turn = _diagonalising(information, starts)
    information, score = turn.T @ information @ turn, score @ turn
    problem, sizes = _problem(information, starts, kind, kinds), sizes.copy()
    coef = _joint_draw(information, score, np.repeat(SIZES[sizes], np.diff(starts)), rng)
    uniforms = rng.random((sweeps, len(kind) + 2 * len(kinds.tried)))
    draws, means = rng.standard_normal((sweeps, len(coef))), np.zeros((sweeps, len(coef)))
    scratch = np.empty((len(kinds.tried) + 1, len(_LOGITS)))
    _sweep(problem, coef, score - information @ coef, sizes, uniforms, scratch, draws, means)
    settled = sweeps // 5
    return Posterior(turn @ means[settled:].mean(axis=0), draws[settled:] @ turn.T, sizes)


def _diagonalising(information: np.ndarray, starts: np.ndarray) -> np.ndarray:
    turn, widths = np.eye(len(information)), np.diff(starts)
    for width in set(widths.tolist()) - {1}:
        terms = starts[:-1][widths == width, None] + np.arange(width)
        cells = terms[:, :, None], terms[:, None, :]
        turn[cells] = np.linalg.eigh(information[cells])[1]
    return turn


def _problem(information: np.ndarray, starts: np.ndarray, kind: np.ndarray, kinds: Kinds) -> _Problem:
    gain = information.diagonal().clip(0)[:, None] * SIZES**2
    outs = kinds.firmness * (1 / kinds.chance - 1) + kinds.tried
    return _Problem(
        information,
        starts,
        kind,
        variance=SIZES**2 / (1 + gain),
        cost=-0.5 * np.add.reduceat(np.log1p(gain), starts[:-1]),
        log_chance=_LOG_CHANCE,
        log_size=_LOG_SIZE,
        chance_prior=np.column_stack([outs, kinds.firmness]) @ _LOG_CHANCE,
        size_prior=-0.5 * ((_TYPICAL - np.log(kinds.size)[:, None]) / _VAGUENESS) ** 2,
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
def _choose(weights: Any, count: int, uniform: float) -> int:
    """Turn the logarithms of weights into chances, in place, and draw an index."""
    largest, total, chosen = weights[0], 0.0, 0
    for i in range(count):
        largest = max(largest, weights[i])
    for i in range(count):
        weights[i] = np.exp(weights[i] - largest) if weights[i] > largest - 20 else 0.0
        total += weights[i]
    for i in range(count):
        weights[i] /= total
        uniform -= weights[i]
        chosen += uniform > 0
    return min(chosen, count - 1)


@step
def _draw_kind(problem: Any, sizes: Any, kind: int, uniforms: Any, weights: Any, prior: Any) -> None:
    """Draw the kind's chance and typical size, and write ln of the prior of each size that follows."""
    n_typical, n_sizes = problem.log_size.shape
    n_in = 0
    for i in range(n_typical):
        weights[i] = problem.size_prior[kind, i]
    for block in range(len(sizes)):
        if problem.kind[block] == kind and sizes[block]:
            n_in += 1
            for i in range(n_typical):
                weights[i] += problem.log_size[i, sizes[block]]
    typical, log_chance = _choose(weights, n_typical, uniforms[2 * kind]), problem.log_chance
    for i in range(len(weights)):
        weights[i] = problem.chance_prior[kind, i] + n_in * (log_chance[1, i] - log_chance[0, i])
    chance = _choose(weights, len(weights), uniforms[2 * kind + 1])
    for size in range(n_sizes):
        prior[size] = log_chance[min(size, 1), chance] + problem.log_size[typical, size]


@kernel
def _sweep(
    problem: _Problem,
    coef: np.ndarray,
    score: np.ndarray,
    sizes: np.ndarray,
    uniforms: np.ndarray,
    scratch: np.ndarray,
    draws: np.ndarray,
    means: np.ndarray,
) -> None:
    """`draws` comes as standard normal noise. `means` gets each block's mean given the others."""
    information, variance, weights = problem.information, problem.variance, scratch[-1]
    n_kinds, n_sizes = len(scratch) - 1, variance.shape[1]
    for sweep in range(len(draws)):
        for kind in range(0 if sweep % 2 else n_kinds):  # they cost as much as the blocks, and move slowly
            _draw_kind(problem, sizes, kind, uniforms[sweep], weights, scratch[kind])
        for block in range(len(sizes)):
            terms = range(problem.starts[block], problem.starts[block + 1])
            for size in range(n_sizes):
                weights[size] = scratch[problem.kind[block], size] + problem.cost[block, size]
            for term in terms:
                own = score[term] + information[term, term] * coef[term]
                for size in range(n_sizes):
                    weights[size] += 0.5 * own * own * variance[term, size]
            chosen = sizes[block] = _choose(weights, n_sizes, uniforms[sweep, 2 * n_kinds + block])
            for term in terms:
                own, spread = score[term] + information[term, term] * coef[term], variance[term, chosen]
                for size in range(n_sizes):
                    means[sweep, term] += weights[size] * variance[term, size] * own
                drawn = own * spread + np.sqrt(spread) * draws[sweep, term]
                change, coef[term], draws[sweep, term] = drawn - coef[term], drawn, drawn
                if change != 0:
                    for other in range(len(score)):
                        score[other] -= change * information[term, other]
