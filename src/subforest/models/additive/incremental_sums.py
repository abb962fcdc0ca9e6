"""The regression's sums along a walk. A step costs only the terms that its one covariate is in."""

from typing import NamedTuple

import numpy as np

from subforest.core.compilation import kernel
from subforest.explain.walk import Walk
from subforest.models.additive.basis import FACTORS


class TermsByColumn(NamedTuple):
    """Every term, listed under each of its columns.

    A *factor* is one of `curves`, then a large category's effect on one cause, and last the number 1.
    """

    curves: np.ndarray  # (curves, FACTORS): each as a term by itself
    column: np.ndarray  # (factors,): the column of x that each one reads
    starts: np.ndarray  # (columns + 1,): where each column's entries start
    factors: np.ndarray  # (entries, FACTORS): the term's, with that of this column first
    coef: np.ndarray  # (entries,)
    sum: np.ndarray  # (entries,): the sum that the term belongs to

    @classmethod
    def of(
        cls, terms: np.ndarray, coef: np.ndarray, starts: np.ndarray, column: np.ndarray, large: np.ndarray
    ) -> "TermsByColumn":
        """The first three are as for `Curves.sums`. The others are the columns of x that the curves read,
        and those of the large categories."""
        curves, n_sums = np.unique(terms[terms >= 0]), len(starts) - 1
        column = np.concatenate([column[curves], np.tile(large, n_sums // 2), [0]])
        levels = np.full((len(column) - len(curves) - 1, FACTORS), -1)
        levels[:, 0] = len(curves) + np.arange(len(levels))
        factors = np.vstack([np.where(terms >= 0, np.searchsorted(curves, terms), -1), levels])
        coef = np.append(coef, np.ones(len(levels)))
        sums = np.append(
            np.arange(n_sums).repeat(np.diff(starts)), np.arange(0, n_sums, 2).repeat(len(large))
        )
        term, place = np.nonzero(factors >= 0)
        order = np.argsort(own := column[factors[term, place]], kind="stable")
        term, place = term[order], place[order]
        factors = factors[term[:, None], (place[:, None] + np.arange(FACTORS)) % FACTORS] % len(column)
        starts = np.append(0, np.cumsum(np.bincount(own)))
        alone = np.pad(curves[:, None], [(0, 0), (0, FACTORS - 1)], constant_values=-1)
        sums = sums[term].astype(np.uintp)
        return cls(alone, column.astype(np.uintp), starts, factors.astype(np.uintp), coef[term], sums)

    def along(self, walk: Walk, values: np.ndarray, first: np.ndarray) -> np.ndarray:
        """The sums (sums, steps), from those at the start and each factor's `values` (factors, rows)."""
        starts = self.starts[np.arange(walk.rows.shape[1] + 1).clip(max=len(self.starts) - 1)]
        source = np.full(len(starts), len(walk.rows) - 1, np.uintp)
        sums = np.empty((len(first), len(walk.column)))
        steps = walk.column.view(np.uintp), walk.source.view(np.uintp)
        _follow(self._replace(starts=starts.view(np.uintp)), values, *steps, source, first.copy(), sums)
        return sums


@kernel
def _follow(
    terms: TermsByColumn,
    values: np.ndarray,
    columns: np.ndarray,
    sources: np.ndarray,
    source: np.ndarray,
    now: np.ndarray,
    sums: np.ndarray,
) -> None:
    """`source` is the row whose value each column has at present, and `now` the sums."""
    _, column, starts, factors, coef, which = terms
    for step in range(len(columns)):
        j, new = columns[step], sources[step]
        old, source[j] = source[j], new
        for entry in range(starts[j], starts[j + np.uintp(1)]):
            own, a, b = factors[entry, 0], factors[entry, 1], factors[entry, 2]
            others = values[a, source[column[a]]] * values[b, source[column[b]]]
            now[which[entry]] += coef[entry] * others * (values[own, new] - values[own, old])
        for k in range(len(now)):
            sums[k, step] = now[k]
