"""Two ways to get patients back from the leaves of a model file. Tests and `forest_privacy.py` use them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from subforest.core.threads import SERIAL
from subforest.models.trees.grown_trees import GrownTrees
from subforest.models.trees.kernels.leaves import DenseLeaves
from subforest.models.trees.ranking import vector_rows

RIDGE = 0.3  # of the blur of one leaf
CLOSE = 0.1  # a guess returns a patient if it is within this many standard deviations in each covariate


@dataclass
class Leaves:
    """A model's forest, as a reader of its file sees them."""

    tree_sets: list[GrownTrees]
    inputs: Callable  # from coded covariates to what the trees split on
    cell_of: Callable  # from an outcome to the cell that counts each subject's event, or -1

    @classmethod
    def of(cls, model):
        if hasattr(model, "_forest"):
            tree_sets, line, width = model._forest.tree_sets, model._forest.periods, len(model.causes_) + 1
            inputs = np.asarray

            def cell(outcome):
                return width * line.group_of(outcome.time) + outcome.status
        else:
            additive, blend = model._hazards.additive, model._hazards.blend
            tree_sets, line = [blend.trees.grown], additive.timeline

            def inputs(x):
                return blend.inputs(x[:, blend.columns], additive.by_period(additive.parts(x)))

            def cell(outcome):
                return line.period[line.locate(outcome.time)] * len(model.causes_) + outcome.status - 1

        return cls(tree_sets, inputs, lambda outcome: np.where(outcome.status > 0, cell(outcome), -1))

    def holding(self, x):
        """The matrix (leaves, subjects) of who falls into which leaf."""
        x, parts = self.inputs(x), []
        for grown in self.tree_sets:
            leaves = np.array([_descend(grown, number, x) for number in range(grown.n_trees)]).T
            ones, start = np.ones(leaves.size, np.float32), np.arange(len(x) + 1) * grown.n_trees
            parts.append(sparse.csc_array((ones, leaves.ravel(), start), (_contents(grown).shape[0], len(x))))
        return sparse.vstack(parts, "csc")

    def signal(self, reference, cells, n_patients):
        """A function that gives the evidence (subjects, cells) that a patient with that event was just there.

        A leaf is a sum over its patients, and so a view of them from one side, as in tomography. This is the
        least-squares picture from all the views, with the blur of the population taken out.
        """
        holding = self.holding(reference)
        size = holding.sum(axis=1)[:, None] * n_patients / len(reference)
        sums = (
            np.vstack([sparse.csc_array(_contents(grown))[:, cells].toarray() for grown in self.tree_sets])
            * size
        )
        ridge = np.float32(
            sum(grown.n_trees for grown in self.tree_sets) * len(reference) / n_patients * RIDGE
        )
        weights = _solve(lambda v: holding @ (holding.T @ v) + ridge * v, sums.astype(np.float32))
        padded = vector_rows(*weights.shape)
        padded[:, : len(cells)] = weights
        ends = np.cumsum([_contents(grown).shape[0] for grown in self.tree_sets])
        readers = [
            GrownTrees(grown.trees, DenseLeaves(padded.shape[1], part), grown.level_start)
            for grown, part in zip(self.tree_sets, np.split(padded, ends[:-1]), strict=True)
        ]

        def raw(x):
            x, out = self.inputs(x), np.empty((len(x), padded.shape[1]))
            read = lambda rows: sum(grown.mean(x, rows) * grown.n_trees for grown in readers)  # noqa: E731
            return readers[0].by_blocks(read, out, SERIAL)[:, : len(cells)]

        usual = raw(reference)
        return lambda x: (raw(x) - usual.mean(axis=0)) / (usual.std(axis=0) + 1e-30)


def lone_days(leaves, reference):
    """For each cell that no tree has in two leaves: the middle of the box where its leaves meet."""
    grown = leaves.tree_sets[0]
    low, high, tree = _boxes(grown)
    marked = sparse.csc_array(_contents(grown) > 0)
    guesses, cells, typical = [], [], np.nanmedian(reference, axis=0)
    for cell in range(marked.shape[1]):
        own = marked.indices[marked.indptr[cell] : marked.indptr[cell + 1]]
        if len(own) and len(own) == len(set(tree[own])):
            with np.errstate(invalid="ignore"):
                middle = (low[own].max(axis=0) + high[own].min(axis=0)) / 2
            guesses.append(np.where(np.isfinite(middle), middle, typical))
            cells.append(cell)
    return np.reshape(guesses, (-1, len(typical))), np.array(cells, int)


def peaks(signal, reference, n_guesses, rounds=2):
    """Guesses for each cell: start from the likeliest people, and move one covariate at a time uphill."""
    scores = signal(reference)
    cell = np.repeat(np.arange(scores.shape[1]), n_guesses)
    guesses = reference[np.argsort(-scores, axis=0)[:n_guesses].T.ravel()]
    for column in np.tile(np.arange(reference.shape[1]), rounds):
        values = np.unique(
            np.nanquantile(reference[:, column], np.linspace(0.01, 0.99, 40), method="nearest")
        )
        tried = np.repeat(guesses[:, None], len(values) + 1, axis=1)
        tried[:, 1:, column] = values
        found = signal(tried.reshape(-1, tried.shape[2])).reshape(*tried.shape[:2], -1)
        guesses = tried[np.arange(len(cell)), found[np.arange(len(cell)), :, cell].argmax(axis=1)]
    return guesses, cell


def returned(guesses, cell, x, own_cell, columns):
    """How many patients have a guess for their cell that is CLOSE to them in these columns."""
    x, guesses = x[:, columns], guesses[:, columns]
    near = np.abs(guesses[:, None] - x) <= CLOSE * np.subtract(*np.nanquantile(x, [0.84, 0.16], axis=0)) / 2
    return int((near.all(axis=2) & (cell[:, None] == own_cell)).any(axis=0).sum())


def _contents(grown):
    leaves = grown.leaves
    if isinstance(leaves, DenseLeaves):
        return leaves.means
    return sparse.csr_array((leaves.amount, leaves.cell, leaves.start), (len(leaves.start) - 1, leaves.width))


def _descend(grown, number, x):
    trees, first, node = grown.trees, grown.trees.node_start[number], np.zeros(len(x), int)
    while len(rows := np.flatnonzero(trees.column[first + node] >= 0)):
        here = first + node[rows]
        column, missing_right = np.divmod(trees.column[here], 2)
        value = x[rows, column]
        coded = (np.diff(grown.level_start)[column] > 0) & (value == value)
        place = number * grown.level_start[-1] + grown.level_start[column[coded]] + value[coded].astype(int)
        value[coded] = np.where(trees.level_rank[place] > 0, trees.level_rank[place], np.nan)
        node[rows] = trees.child[here] + np.where(value == value, value > trees.cut[here], missing_right)
    return trees.leaf[first + node]


def _boxes(grown):
    """Each leaf's limits (leaves, covariates), and its tree."""
    trees = grown.trees
    tree = np.repeat(np.arange(grown.n_trees), np.diff(trees.node_start))
    high = np.full((len(tree), len(grown.level_start) - 1), np.inf)
    low = -high
    for node in np.flatnonzero(trees.column >= 0):
        left, column = trees.node_start[tree[node]] + trees.child[node], trees.column[node] >> 1
        low[left : left + 2], high[left : left + 2] = low[node], high[node]
        high[left, column] = min(trees.cut[node], high[node, column])
        low[left + 1, column] = max(trees.cut[node], low[node, column])
    nodes = np.flatnonzero(trees.column < 0)
    nodes = nodes[np.argsort(trees.leaf[nodes])]
    return low[nodes], high[nodes], tree[nodes]


def _solve(multiply, targets, steps=25):
    """Conjugate gradients, for every column at once."""
    solution, left, direction = np.zeros_like(targets), targets, targets
    for _ in range(steps):
        moved, before = multiply(direction), np.square(left).sum(axis=0) + 1e-30
        length = before / ((direction * moved).sum(axis=0) + 1e-30)
        solution, left = solution + length * direction, left - length * moved
        direction = left + np.square(left).sum(axis=0) / before * direction
    return solution
