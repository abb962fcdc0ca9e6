"""What the trees in a model file give away, on synthetic cohorts. The benchmarks measure more."""

from pathlib import Path

import numpy as np
import pytest

import forest_twin as twin
from outcomes import outcome
from subforest import SubdistributionForest, load
from subforest.core.outcome_frames import as_outcome
from subforest.models.forest.growth import grow
from subforest.models.forest.settings import Settings
from subforest.models.trees import building
from subforest.models.trees.residual import grow_on_residuals

X, Y = twin.cohort(0, 600)


@pytest.fixture
def recovery(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    import forest_recovery

    return forest_recovery


def awkward():
    """A marker of 3, a column missing in 4, and a level of 6, all of whom have the event at once."""
    x, time, status = X.to_numpy().copy(), Y.time.to_numpy().copy(), Y.status.to_numpy().copy()
    x[:, 1], x[3:7, 2], x[:, 3] = np.arange(600) < 3, np.nan, np.r_[[0] * 7, [2] * 6, np.arange(587) % 2]
    time[:13], status[:13] = 0.001, 1
    return x, time, status, np.array([0, 0, 0, 3])


@pytest.mark.parametrize("kind", ["forest", "residuals"])
def test_no_leaf_or_cut_sets_fewer_than_ten_apart(kind):
    x, time, status, levels = awkward()
    if kind == "forest":
        fit = grow(x, outcome(time, status), Settings(60), 0, levels=levels)
        grown, in_bag = fit.forest.tree_sets[0], fit.in_bag()
    else:
        observed = 1.0 * (status == 1)[:, None, None]
        fitted, in_bag = grow_on_residuals(x, observed, 0 * observed + 0.4, 30, 0, levels)
        grown = fitted.grown
    drawn, trees = np.unpackbits(in_bag, axis=1, count=600, bitorder="little") > 0, grown.trees
    as_grown = x.copy()  # a handful of unknown values count as typical ones
    as_grown[3:7, 2], as_grown[7:13, 3] = np.sort(x[:, 2])[596 // 2], 0
    for tree in range(30):
        assert min(inside.sum() for _, _, inside in twin.nodes(grown, tree, as_grown[drawn[tree]])) >= 10
    assert 1 not in trees.column >> 1 and not trees.level_rank.reshape(-1, 3)[:, 2].any()
    for column in (0, 2):  # the cuts of all the trees together
        cuts, values = np.unique(trees.cut[trees.column >> 1 == column]), np.sort(x[:, column])
        values = values[values == values]
        assert np.bincount(np.searchsorted(cuts, values)).min() >= 10
        assert not np.isin(cuts, np.r_[values, (values[1:] + values[:-1]) / 2]).any()
        assert np.array_equal(cuts, cuts.round(6))


def test_the_seed_in_the_file_does_not_give_the_samples():
    later = Y.assign(status=np.r_[1 - min(Y.status[0], 1), Y.status[1:]])
    one, other = (grow(X.to_numpy(), outcome(y.time, y.status), Settings(2), 0).sample(0) for y in (Y, later))
    assert 0.4 < np.mean(one == other) < 0.65


def test_a_lone_day_marks_its_patients_leaves_in_format_1_alone(recovery, tmp_path):
    SubdistributionForest(20, random_state=0).fit(X, Y).save(tmp_path / "model")
    old, new = (
        load(path) for path in (Path(__file__).parent / "stored" / "pooled_v1.npz", tmp_path / "model")
    )
    found = [
        recovery.lone_days(recovery.Leaves.of(m), np.zeros((1, m.n_features_in_)))[1] for m in (old, new)
    ]
    assert len(found[0]) > 20 and len(found[1]) == 0


def test_noise_hides_the_patients_that_a_search_for_peaks_would_return(recovery, monkeypatch):
    def returned():
        model = SubdistributionForest(200, random_state=0).fit(X, Y)
        leaves, reference = recovery.Leaves.of(model), twin.cohort(1, 2000)[0].to_numpy()
        own = leaves.cell_of(as_outcome(Y))
        cells = np.unique(own[own >= 0])
        guesses, cell = recovery.peaks(leaves.signal(reference, cells, len(X)), reference, 10)
        return recovery.returned(guesses, cells[cell], X.to_numpy(), own, range(4))

    hidden = returned()
    monkeypatch.setattr(building, "VISIBILITY", np.inf)
    assert hidden == 0 and returned() >= 3  # chance gives about 0.05


def test_trees_on_residuals_add_noise_and_keep_their_samples_secret():
    """Every subject's residual is 0, so all that a leaf's sum holds is noise."""
    events = np.ones((600, 1, 1))
    trees, in_bag = grow_on_residuals(X.to_numpy(), events, events, 36, 0, min_leaf=100)
    sizes = [
        inside.sum()
        for tree, drawn in enumerate(np.unpackbits(in_bag, axis=1, count=600, bitorder="little") > 0)
        for _, leaf, inside in twin.nodes(trees.grown, tree, X.to_numpy()[drawn])
        if leaf
    ]
    sums = trees.grown.leaves.means[:, 0] * sizes
    assert 0.5 < sums.std() < 1  # it is added with an SD of 0.5 sqrt(36) / 3, and then the tree is centred
    events[0] = 0
    assert not np.array_equal(in_bag, grow_on_residuals(X.to_numpy(), events, events, 36, 0, min_leaf=100)[1])
