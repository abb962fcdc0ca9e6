"""Screening of the whole cohort, which sets the size of the leaves and finds covariates to favour."""

import numpy as np

from subforest.core.disclosure import MIN_PATIENTS
from subforest.core.outcome import CENSORED, COMPETING, EVENT, Outcome
from subforest.core.threads import SERIAL
from subforest.models.forest.settings import automatic_leaf_size
from subforest.models.trees.building import build
from subforest.models.trees.kernels.builder import DECISIVE
from subforest.models.trees.kernels.layout import Rules, TrainingSet
from subforest.models.trees.kernels.logrank import LogRank
from subforest.stats.estimate import ratio
from subforest.stats.risk_table import RiskTable

MUCH_EARLIER = 3  # the hazard ratio of censoring from which a group counts as censored early
SIGNIFICANT = 4  # the chi-square from which that group also differs in the hazard of a cause


def screened_rules(
    data: TrainingSet, criterion: LogRank, rules: Rules, seed: np.ndarray, favouring: bool
) -> tuple[TrainingSet, Rules]:
    """Choose the leaf size and, if `favouring`, columns that every node tries."""
    signal, markers = _screening_tree(data, criterion, rules, seed)
    leaf = automatic_leaf_size(data.n_rows, data.n_useful, signal)
    rules = rules._replace(min_leaf=leaf, striking_leaf=MIN_PATIENTS)
    if not favouring:
        return data, rules
    first = _short_follow_up_column(data, criterion)
    fixed = list(dict.fromkeys([*first, *markers]))
    order = np.array([*fixed, *np.setdiff1d(data.order, fixed)], np.int32)
    tried = min(rules.n_candidates + len(fixed), data.n_useful)
    rules = rules._replace(n_candidates=tried, n_fixed=len(fixed), first_head_start=1e4 if first else 0.0)
    return data._replace(order=order), rules


def _screening_tree(
    data: TrainingSet, criterion: LogRank, rules: Rules, seed: np.ndarray
) -> tuple[float, list[int]]:
    """Grow one tree of depth 2 on all the data. Returns its largest statistic, and the columns of markers.

    A *marker* sets apart a small group so unlike the rest that the log-rank statistic passes the group's
    size. A tree that first split on other covariates would scatter that group beyond recovery.
    """
    leaf = max(data.n_rows // 40, MIN_PATIENTS)
    shallow = Rules(data.n_rows, False, data.n_useful, 0, leaf, MIN_PATIENTS, 2, rules.max_exact, 0.0)
    trees, found, _ = build(data._replace(n_vectors=0, n_noises=0), criterion, shallow, seed, SERIAL)
    size, markers = found.size[trees.leaf], []
    for node in np.flatnonzero(trees.column >= 0)[::-1]:
        children = size[trees.child[node] :][:2]
        size[node] = children.sum()
        if found.statistic[node] > max(children.min(), DECISIVE) and children.min() < data.n_rows / 16:
            markers.append(trees.column[node] >> 1)
            found.statistic[node] = max(children.min(), DECISIVE)  # it says little about everyone else
    return float(found.statistic.max(initial=0)), markers


def _short_follow_up_column(data: TrainingSet, criterion: LogRank) -> list[int]:
    """The binary column, if any, that predicts both much earlier censoring and the hazard of some cause.

    Trees split on it first. Otherwise the late risk of its patients would be that of everyone else, who
    alone are followed so long.
    """
    columns = np.flatnonzero((data.ranks.max(axis=0)[: data.n_columns] == 2) & ~data.has_missing)
    if not len(columns):
        return []
    slot, status = np.divmod(criterion.observed, 4)
    table = RiskTable(Outcome(slot, status, [EVENT, COMPETING]), np.arange(criterion.n_slots), slot)
    early = slot < criterion.n_slots - 1  # the last slot holds those whom the end of the study censors
    happened = np.array([(status == CENSORED) & early, status == EVENT, status == COMPETING], np.float32)
    hazards = (np.cumsum(ratio(table.sum_leaving(own), table.at_risk)) for own in happened)
    expected_events = np.array([hazard[slot] for hazard in hazards], np.float32)
    both = np.vstack([happened, expected_events])
    upper = np.einsum("ki,ij->kj", both, data.ranks[:, columns] == 2)
    observed, expected = np.split(np.stack([upper, both.sum(axis=1, keepdims=True) - upper], axis=1), 2)
    statistics = ratio(np.square(observed - expected), expected).sum(axis=1)
    earlier = (observed[0] > MUCH_EARLIER * expected[0]).any(axis=0) & (statistics[0] > DECISIVE)
    chi_squares = earlier * statistics[1:].max(axis=0)
    return [int(columns[chi_squares.argmax()])] if chi_squares.max() > SIGNIFICANT else []
