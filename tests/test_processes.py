"""The library in other processes, however they are started."""

import subprocess
import sys

import pytest

PROGRAM = """
import multiprocessing, sys, tempfile
from subforest import SubdistributionForest, load, validate
from subforest.examples.small import small_cohort

def work(seed):
    X, y = small_cohort()
    model = SubdistributionForest(200, random_state=seed, n_jobs=2).fit(X, y)
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model.npz")
        risks = load(f"{folder}/model.npz").predict_cif(X, 5)
    return model.predict_cif(X, 5).tolist(), validate(y.time, y.status, risks, 5, measures=["auc", "oe"])

if __name__ == "__main__":
    results = []
    for method in sys.argv[1:]:
        if method == "here":
            results.append(work(0))
        else:
            with multiprocessing.get_context(method).Pool(1) as pool:
                results.append(pool.apply(work, [0]))
    (risks, validated), *others = results
    print(*(risks == theirs and validated.measures.equals(result.measures) for theirs, result in others))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_a_pool_gives_the_same_results_before_and_after_the_parent_has_fitted(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "program.py", "fork", "here", "fork", "forkserver"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.stdout.split() == ["True"] * 3, done.stderr
