"""A tree's random numbers, its sample, and the subdistribution draw of a censoring time."""

from typing import Any, NamedTuple

import numpy as np

from subforest.core.compilation import kernel, step
from subforest.models.trees.kernels.layout import COPIES, Rules, scratch
from subforest.models.trees.kernels.vectors import LANES, count, load, pointers, where
from subforest.stats.curves import fill_censoring


class Sampler(NamedTuple):
    state: Any  # (1,) uint64
    copies: Any  # (rows,) uint8: how often each subject is in the tree's sample
    counts: Any  # (3 slots,) int32: observed outcomes; all zero between uses
    curve: Any  # (slots + 1,) float32: G
    table: Any  # float32: the falling curve that a draw is looked up in, then zeros
    n_clusters: int  # 0 if rows are drawn one by one
    starts_cluster: Any  # (rows,) uint8, if there are clusters; each one's rows lie together

    @classmethod
    def allocate(cls, n_rows: int, n_slots: int, cluster: np.ndarray | None = None) -> "Sampler":
        curves = (scratch(n_slots + 1, np.float32) for _ in range(2))
        arrays = np.zeros(1, np.uint64), scratch(n_rows, np.uint8), scratch(3 * n_slots, np.int32), *curves
        starts = np.zeros(1, bool) if cluster is None else np.diff(cluster, prepend=-1) != 0
        return cls._make([*arrays, int(starts.sum()), starts.view(np.uint8)])


@step
def random_bits(state: Any) -> int:
    """32 random bits from SplitMix64 (Steele, Lea and Flood 2014)."""
    z = state[0] + np.uint64(0x9E3779B97F4A7C15)
    state[0] = z
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(z >> np.uint64(32))  # type: ignore[return-value]


@step
def random_below(state: Any, bound: int) -> int:
    return (random_bits(state) * bound) >> 32


@step
def uniform(state: Any) -> Any:
    """A float32 in (0, 1]."""
    return np.float32((random_bits(state) >> 8) + 1) * np.float32(2.0**-24)


@step
def normal(state: Any) -> Any:
    """Close to a standard normal: the sum of four random bytes, scaled."""
    bits = random_bits(state)
    pairs = (bits & 0xFF00FF) + ((bits >> 8) & 0xFF00FF)
    return np.float32((pairs & 0xFFFF) + (pairs >> 16) - 510) * np.float32(1 / 147.8)


@step
def _draw_clusters(sampler: Any, most: int, n_rows: int) -> None:
    """Draw half of the clusters, and each of their rows with the chance most / n_rows, up to `most` rows."""
    left, wanted, room, chosen = sampler.n_clusters, (sampler.n_clusters + 1) >> 1, most, False
    for row in range(n_rows):
        if sampler.starts_cluster[row]:
            chosen = random_below(sampler.state, left) < wanted
            left, wanted = left - 1, wanted - chosen
        kept = (random_below(sampler.state, n_rows) < most) | (room == most)  # no tree is left empty
        sampler.copies[row] = taken = chosen & kept & (room > 0)
        room -= taken


@step
def draw_sample(sampler: Any, rules: Rules, n_rows: int, seed: Any) -> None:
    """Start a tree's random stream and draw its sample, which can so be drawn again and is never stored."""
    state, copies = sampler.state, sampler.copies
    state[0] = seed
    if rules.bootstrap:
        for row in range(n_rows):
            copies[row] = 0
        for _ in range(rules.n_draws):
            row = random_below(state, n_rows)
            copies[row] = min(copies[row] + 1, COPIES)
    elif sampler.n_clusters:
        _draw_clusters(sampler, rules.n_draws, n_rows)
    else:
        wanted = rules.n_draws
        for row in range(n_rows):
            taken = random_below(state, n_rows - row) < wanted
            copies[row] = taken
            wanted -= taken


@step
def count_observed(sampler: Any, observed: int, copies: int) -> None:
    sampler.counts[3 * (observed >> 2) + (observed & 3)] += copies


@step
def prepare_draws(sampler: Any, n_slots: int, size: int, life_table: bool, lagged: bool) -> None:
    """Turn the counts of a sample of this size into the table for `draw_slot`, and clear them.

    table[t] is G after slot t. The published C++ code (`lagged`) reads G two slots early and leaves no mass
    for the last slot.
    """
    fill_censoring(sampler.counts, n_slots, size, life_table, sampler.curve)
    for cell in range(3 * n_slots):
        sampler.counts[cell] = 0
    if lagged:
        for t in range(n_slots):
            sampler.table[t] = sampler.curve[max(t - 1, 0)] - sampler.curve[max(n_slots - 2, 0)]
    else:
        for t in range(n_slots - 1):
            sampler.table[t] = sampler.curve[t + 1]


@step
def prepare_root_draws(
    sampler: Any, observed: Any, n_rows: int, n_slots: int, life_table: bool, lagged: bool
) -> None:
    size = 0
    for row in range(n_rows):
        count_observed(sampler, observed[row], sampler.copies[row])
        size += sampler.copies[row]
    prepare_draws(sampler, n_slots, size, life_table, lagged)


@step
def draw_slot(sampler: Any, n_slots: int, slot: int, lagged: bool) -> int:
    """A censoring slot after a competing event at `slot`: P(drawn > t) = G(t) / G(slot - 1).

    A uniform share of G(slot - 1) is the target, and the draw is the first slot where G falls below it.
    G never rises, so that is the number of slots where it is still at the target or above.
    """
    start = sampler.curve[slot]
    if lagged:
        start = sampler.table[slot] * np.float32(slot > 0)
        slot = 0
    target = start * uniform(sampler.state)
    first, last = 0, (n_slots + LANES - 1) >> 4
    while last - first > 64:  # only a whole sample's table is so long: halve it, or the draws take n² steps
        middle = (first + last) >> 1
        if sampler.table[LANES * middle] >= target:
            first = middle
        else:
            last = middle
    drawn = LANES * first
    for row in range(first, last):
        drawn += count(load(sampler.table, row) >= target)
    return where(target > 0, drawn, slot)


@kernel
def sample_tree(sampler: Sampler, rules: Rules, n_rows: int, seed: Any) -> None:
    draw_sample(pointers(sampler), rules, n_rows, seed)


@kernel
def mark_samples(
    sampler_: Sampler, rules: Rules, n_rows: int, seeds: np.ndarray, rows: np.ndarray, bits: np.ndarray
) -> None:
    """Set the bits (trees, rows / 8), lowest first, of those `rows` that are in each tree's sample."""
    sampler = pointers(sampler_)
    for number in range(len(seeds)):
        draw_sample(sampler, rules, n_rows, seeds[number])
        for byte in range(bits.shape[1]):
            marks = 0
            for bit in range(8):
                marks |= (sampler.copies[rows[8 * byte + bit]] > 0) << bit
            bits[number, byte] = marks


@kernel
def impute_slots(sampler: Sampler, n_slots: int, size: int, life_table: bool, slots: np.ndarray) -> None:
    """Replace each competing event's slot by a draw, given the sampler's state and counts."""
    fields = pointers(sampler)
    prepare_draws(fields, n_slots, size, life_table, False)
    for i in range(len(slots)):
        slots[i] = draw_slot(fields, n_slots, slots[i], False)
