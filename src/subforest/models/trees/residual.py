"""Trees on martingale residuals: they find where a given hazard expects too few events, or too many."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from subforest.core.disclosure import MIN_PATIENTS
from subforest.core.errors import require
from subforest.core.outcome import Outcome
from subforest.core.threads import SERIAL, Workers
from subforest.models.trees.building import Seed, build, in_bag, tree_seeds, with_contents
from subforest.models.trees.grown_trees import GrownTrees
from subforest.models.trees.kernels.layout import Rules
from subforest.models.trees.kernels.ratios import leaf_log_ratios
from subforest.models.trees.kernels.residuals import MAX_SCORES, Residuals
from subforest.models.trees.ranking import training_set, vector_rows
from subforest.models.trees.storage import restore_trees, trees_state
from subforest.stats.piecewise.design_effects import by_patient, person_shares

_FLOOR = 0.1  # this share of the cohort's expected events is added to O and E, which shrinks their ratio
_SHARE, _MOST_ROWS = 0.5, 20_000  # each tree is grown on this share of the subjects, up to so many
_CUTS = 1  # that a node tries in each covariate, evenly spaced from a random start; an odd number


@dataclass(frozen=True)
class ResidualTrees:
    """All that prediction needs, and no subject's row."""

    grown: GrownTrees
    overall: np.ndarray  # (2, groups, causes): the cohort's mean of O - E, and of E

    def log_ratios(
        self,
        x: np.ndarray,
        n_groups: int | None = None,
        workers: Workers = SERIAL,
        skip: np.ndarray | None = None,
    ) -> np.ndarray:
        """ln(O / E) in each subject's leaves (causes, groups + 1, subjects): for all groups or the first few,
        and last for all together. `skip` is as in `GrownTrees.mean`, and a subject with no tree gets 0."""
        shape = self.overall.shape[2], (n_groups or self.overall.shape[1]) + 1
        floor = _FLOOR * np.abs(self.overall[1]) + 1e-12

        def read(rows: slice) -> np.ndarray:
            means = self.grown.mean(x, rows, skip)
            leaf_log_ratios(means, self.overall, floor, ratios := np.empty((*shape, len(means))))
            return ratios.transpose(2, 0, 1)

        ratios = np.empty((*shape, len(x)))
        self.grown.by_blocks(read, ratios.transpose(2, 0, 1), workers)
        return ratios

    def state(self) -> dict[str, Any]:
        return trees_state(self.grown, self.overall.size) | {"overall": self.overall.ravel()}

    @classmethod
    def from_state(cls, state: dict[str, Any], levels: np.ndarray, shape: tuple[int, int]) -> Self:
        overall = state["overall"].astype(np.float64).reshape(2, *shape)
        require(np.isfinite(overall).all(), "residuals")
        return cls(restore_trees(state, levels, overall.size), overall)


def grow_on_residuals(
    x: np.ndarray,
    observed: np.ndarray,
    expected: np.ndarray,
    n_trees: int,
    seed: Seed,
    levels: np.ndarray | None = None,
    workers: Workers = SERIAL,
    min_leaf: int | None = None,
    outcome: Outcome | None = None,
) -> tuple[ResidualTrees, np.ndarray]:
    """Grow trees whose leaves hold observed and expected events, both given as (subjects, groups, causes).

    x and `levels` are as for the forest's `grow`. The trees come with their samples, as `in_bag` gives them.
    With an `outcome`, whose rows are `in_cluster_order`, samples go by cluster and leaves count people.
    """
    x = np.require(x, np.float64, ["C", "W"])
    (n_rows, *shape), n_cells = observed.shape, observed[0].size
    contents = vector_rows(n_rows, 2 * n_cells)
    residuals, means = contents[:, :n_cells], contents[:, n_cells : 2 * n_cells]
    means[:] = expected.reshape(n_rows, -1)
    np.subtract(observed.reshape(n_rows, -1), means, out=residuals)
    outcome = outcome or Outcome(np.zeros(n_rows), np.zeros(n_rows, np.int8), [])
    people, n_people, cluster = person_shares(outcome), outcome.n_patients, outcome.cluster
    overall = contents[:, : 2 * n_cells].sum(axis=0, dtype=np.float64).reshape(2, *shape) / n_people

    share = min(_SHARE, _MOST_ROWS / n_people)
    weights = by_patient(outcome.weights, outcome)
    kish = n_people * (weights @ weights) / weights.sum() ** 2  # so many people are worth one of equal weight
    leaf = min_leaf or max(round(min(0.6 * math.sqrt(n_people * kish), 80 * kish)), MIN_PATIENTS)
    if outcome.patient is not None:  # shares are rounded, which must not let in a leaf of nine people
        leaf = max(leaf, MIN_PATIENTS + 1)
    rules = Rules(
        n_draws=max(round(share * n_rows * (1 if cluster is None else 2)), 1),
        bootstrap=False,
        n_candidates=min(24 + x.shape[1] // 3, x.shape[1]),
        n_fixed=0,
        min_leaf=leaf,
        striking_leaf=leaf,
        max_depth=n_rows,
        max_exact=0,
        head_start=0.0,
    )
    # A patient's event counts for about 1, as the weights are scaled.
    sizes = np.sqrt(np.square(by_patient(means.T, outcome).T).mean(axis=0, dtype=np.float64))
    noise = np.diag(np.r_[np.ones(n_cells), sizes])
    data = training_set(x, levels, True, workers, people)
    data = with_contents(data, contents, noise, share, n_trees)
    criterion = _criterion(residuals.reshape(observed.shape), people)
    seeds = tree_seeds(seed, n_trees, secret=np.packbits(observed > 0))
    grown = build(data, criterion, rules, seeds, workers, cluster).with_dense_leaves(data)
    return ResidualTrees(grown, overall), in_bag(rules, n_rows, seeds, cluster=cluster)


def _criterion(residuals: np.ndarray, people: np.ndarray) -> Residuals:
    """Splits separate the *scores*: each cause's residuals, summed up to each group and standardised."""
    scores = np.cumsum(residuals, axis=1).reshape(len(residuals), -1)
    scores /= np.maximum(scores.std(axis=0, dtype=np.float64), 1e-6)
    scores -= scores.mean(axis=0, dtype=np.float64).astype(scores.dtype)
    if scores.shape[1] > MAX_SCORES:  # their principal components stand in for them
        scores = scores @ np.linalg.eigh(scores.T @ scores)[1][:, -MAX_SCORES:]
    rows = vector_rows(len(scores), MAX_SCORES + 1)
    spread = math.sqrt(np.square(scores).sum(dtype=np.float64) / len(scores))
    rows[:, 0], rows[:, 1 : 1 + scores.shape[1]] = people, scores / (spread or 1)
    return Residuals(scores.shape[1], rows.ravel(), _CUTS + 3, bool(people.min() < 1))
