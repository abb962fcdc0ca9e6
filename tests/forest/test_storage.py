import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import forest_twin as twin
from subforest import InputError, SubdistributionForest

STORED = Path(__file__).parent / "stored"
X, Y = twin.cohort(0, 200)
X = X.assign(site=np.resize(["a", "b", "c", None], 200))


@pytest.fixture
def path(tmp_path):
    SubdistributionForest(5, random_state=0).fit(X, Y).save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def rewrite(path, **changes):
    arrays = dict(np.load(path))
    np.savez(path, **arrays | {name: change(arrays[name]) for name, change in changes.items()})


@pytest.mark.parametrize("forest", [SubdistributionForest(20), SubdistributionForest.paper(n_estimators=20)])
def test_a_loaded_model_predicts_the_same(forest, tmp_path):
    forest.fit(X, Y).save(tmp_path / "model", {"unit": "years"}, exact=True)
    loaded = SubdistributionForest.load(tmp_path / "model")
    assert np.array_equal(loaded.predict_cif(X, [1, 5]), forest.predict_cif(X, [1, 5]))
    assert loaded.metadata_ == {"unit": "years"} and loaded.get_params() == forest.get_params()
    with pytest.raises(InputError, match="needs the training rows"):
        loaded.oob_cif(1)


@pytest.mark.parametrize("model", ["pooled_v1", "paper_v1"])
def test_released_formats_still_open(model):
    """These files were saved once, from synthetic data, and are never written again."""
    table = pd.read_csv(STORED / "synthetic_risks.csv")
    risks = SubdistributionForest.load(STORED / f"{model}.npz").predict_cif(table, 4)[:, 0]
    np.testing.assert_allclose(risks, table[model], atol=1e-12)


def test_the_file_holds_no_covariate_value(path):
    content = path.read_bytes()
    assert not any(value.tobytes() in content for value in X.select_dtypes("number").to_numpy().ravel())


def test_a_cut_or_altered_file_is_refused_or_unharmed(path):
    content, expected = path.read_bytes(), SubdistributionForest.load(path).predict(X)
    for position in np.random.default_rng(0).integers(0, len(content), 300):
        path.write_bytes(content[:position])
        with pytest.raises(InputError, match=r"model\.npz"):
            SubdistributionForest.load(path)
        path.write_bytes(content[:position] + bytes([content[position] ^ 0x55]) + content[position + 1 :])
        try:
            loaded = SubdistributionForest.load(path)
        except InputError:
            continue
        assert np.array_equal(loaded.predict(X), expected)


@pytest.mark.parametrize(
    "change",
    [
        {"sets.0.child": lambda a: a * 0},
        {"sets.0.child": lambda a: a + 10**6},
        {"sets.0.column": lambda a: np.where(a < 0, a, a + 100)},
        {"sets.0.column": lambda a: np.where(a < 0, -(2**31), a)},
        {"sets.0.leaf": lambda a: a + 1},
        {"sets.0.means": lambda a: a[:-1]},
        {"timeline.group": lambda a: a + 1},
        {"pooled.hazards": lambda a: a[:-1]},
        {"pooled.steps": lambda a: a * 10**9},
        {"blend.own_set": lambda a: a + 1},
        {"sets.0.level_rank": lambda a: a[:-1]},
        {"sets.0.node_start": lambda a: a[::-1]},
        {"sets.0.cut": lambda a: a.astype(object)},
        {"header": lambda a: a[:-5]},
    ],
)
def test_a_well_formed_file_with_wrong_contents_is_refused(path, change):
    rewrite(path, **change)
    with pytest.raises(InputError, match="damaged"):
        SubdistributionForest.load(path)


def test_a_claim_of_terabytes_is_refused_unread(path):
    member = io.BytesIO()
    np.lib.format.write_array_header_1_0(member, {"descr": "|u1", "fortran_order": False, "shape": (10**13,)})
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("header.npy", member.getvalue())
    with pytest.raises(InputError, match="damaged"):
        SubdistributionForest.load(path)


def test_a_later_format_asks_for_an_upgrade(path):
    rewrite(
        path,
        header=lambda a: np.frombuffer(json.dumps(json.loads(bytes(a)) | {"version": 99}).encode(), "u1"),
    )
    with pytest.raises(InputError, match="format 99; upgrade"):
        SubdistributionForest.load(path)
