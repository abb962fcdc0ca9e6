from pathlib import Path

import pytest

from simulation.study_files import CHUNKS, FILES, study_of, write
from subforest.core.errors import InputError
from subforest.simulation.run.plan import make_plan
from subforest.simulation.run.runner import Runner
from subforest.simulation.run.trial import check_settings, examine

pytestmark = pytest.mark.usefixtures("folder")


def edit(file, old, new):
    assert old in FILES[file]
    write({file: FILES[file].replace(old, new)})


@pytest.mark.parametrize(
    ("file", "old", "new", "blamed"),
    [
        # At import, which shows only between processes.
        ("data.py", "rate=1)", "rate=1, noise=np.random.rand()):\n            rate += noise  #", "data.py"),
        # Seeded at import, which shows only between calls.
        ("data.py", "rng.integers", "OWN.integers", "data.py"),
        ("guess.py", "default_rng(seed)", "default_rng()", "The method guess"),
    ],
)
def test_a_file_with_random_numbers_of_its_own_is_refused(file, old, new, blamed):
    edit(file, old, new)
    Path("data.py").write_text(Path("data.py").read_text() + "OWN = np.random.default_rng(0)\n")
    with pytest.raises(InputError, match=f"^{blamed} draws random numbers of its own"):
        make_plan(study_of(), CHUNKS)
    assert not CHUNKS.exists()


def test_a_measure_with_random_numbers_of_its_own_is_refused():
    write({"noisy.py": "import random\ndef measure(y, risk, time, truth):\n    return random.random()"})
    with pytest.raises(InputError, match=r"^The measure noisy draws"):
        make_plan(study_of(measures=["mse", "noisy.py"]), CHUNKS)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("X = rng", "rng = np.random.default_rng(1); X = rng", "gives every replicate the same data"),
        ("[:, 0]))", "[:, 0] + np.random.default_rng(1).normal(size=len(X))))", "the order of the rows"),
        ("return X, np", "return np", "simulate must return X, y"),
        ("return X, np", "return X[1:], np", "a row for each of the 40 subjects"),
        ("rng.integers(0, 3", "rng.integers(-1, 3", "status is not 0"),
        ("1 / (1 +", "9 / (1 +", "true_risk returned risks that are missing, or outside"),
        ("rate=1", "speed=1", "data.py failed in the scenario rate=1: TypeError: .*'rate'"),
        ("def simulate", "def generate", "must define the function simulate or split"),
        ("def true_risk", "def truth", "mse needs a generator with true_risk"),
        ("import numpy", "import import", "data.py failed to load: SyntaxError"),
    ],
)
def test_a_faulty_generator_is_named(old, new, message):
    edit("data.py", old, new)
    with pytest.raises(InputError, match=message):
        examine(Runner(study_of()), 0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"generator": "hazard"}, "not a .py file, nor one of hazards"),
        ({"generator": "absent.py"}, "absent.py does not exist"),
        ({"generator": "hazards"}, "rate.* is not an option"),
        ({"factors": {"method": [1]}}, "cannot be named 'method'"),
        ({"factors": {"rate": [1, 1.0]}}, "list of different ones"),
        ({"factors": {name: list(range(100)) for name in "abcde"}}, "the limit is 100,000"),
        ({"methods": {"a": "forrest"}}, "'forrest' is not a .py or .R file"),
        ({"methods": {"a/b": "truth"}}, "must be letters"),
        ({"methods": {"a": None}}, "no method"),
        ({"methods": {"forest": {"leaf": 3}}}, "forest has no setting leaf; there are .*min_samples_leaf"),
        ({"measures": ["aucc"]}, "aucc is no measure"),
        ({"measures": ["net_benefit"]}, "net_benefit is no measure"),
        ({"measures": ["c_wolbers_ignoring"]}, "is no measure"),
        ({"reference": "cox"}, "'cox' is not one of guess, truth"),
        ({"precision": {"auc": 0.01}}, "not among the measures"),
        ({"measures": []}, "guess predicts risks, so the study needs `measures`"),
        ({"times": [0]}, "greater than 0"),
    ],
)
def test_a_bad_entry_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        check_settings(Runner(study_of(**changes)))


def test_numbers_that_came_as_text_are_numbers():
    study = study_of(factors={"rate": ["1e-3", "2"]}, methods={"a": {"use": "guess.py", "top": ["0.5", "1"]}})
    assert study.scenarios == [{"rate": 0.001}, {"rate": 2}]
    assert (study.methods[0].label, study.methods[0].part.settings) == (
        "a top=0.5",
        {"top": 0.5},
    )


def test_an_optional_method_is_left_out_only_for_what_is_not_installed(monkeypatch):
    write({"r.R": "", "needy.py": "import nowhere", "broken.py": "1 / 0"})
    monkeypatch.setattr("shutil.which", lambda *_: None)
    monkeypatch.setattr("subforest.simulation.run.checks.check", lambda *_: None)
    methods = {name: {"use": name + kind, "optional": True} for name, kind in (("r", ".R"), ("needy", ".py"))}
    plan = make_plan(study_of(methods=methods | {"truth": "truth"}), CHUNKS)
    assert [method.name for method in plan.study.methods] == ["truth"]
    assert "R is not installed" in plan.left_out["r"] and "nowhere" in plan.left_out["needy"]
    with pytest.raises(InputError, match="ZeroDivisionError") as raised:
        make_plan(study_of(methods={"a": {"use": "broken.py", "optional": True}}), CHUNKS)
    assert 'broken.py", line 1' in raised.value.__notes__[0]


def drawn_y(y):
    """The training y that a study makes of this expression in the dict `columns`."""
    write(
        {
            "data.py": f"""
                import numpy as np, pandas as pd
                def simulate(rng, rate):
                    columns = dict(time=[1, 2, 3, 4], status=[0, 1, 0, 1], censoring_time=9)
                    return rng.normal(size=(4, 2)), {y}
            """
        }
    )
    return Runner(study_of()).draw(0, 0).y


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ("columns | dict(entry=1.5)", "entry is not before time"),
        ("columns | dict(Weight=0)", "weight is missing"),
        ("pd.DataFrame(columns).assign(Start=0.5)", "'Start', which looks like delayed entry"),
    ],
)
def test_a_bad_design_is_refused_as_in_the_library(y, message):
    with pytest.raises(InputError, match=message):
        drawn_y(y)


@pytest.mark.parametrize(
    "y",
    [
        "pd.DataFrame(columns).astype(dict(status=bool))",
        "pd.DataFrame(columns).astype(dict(status='Int64'))",
        "pd.DataFrame(columns).rename(columns=dict(time='Time'))",
        "pd.DataFrame(columns).to_records(index=False)",
        "columns | dict(entry=0)",
    ],
)
def test_y_keeps_its_other_columns_whatever_its_form(y):
    found = drawn_y(y)
    assert found["censoring_time"].tolist() == [9] * 4 and found["time"].tolist() == [1, 2, 3, 4]
    assert found["status"].tolist() == [0, 1, 0, 1] and found["status"].dtype == int
