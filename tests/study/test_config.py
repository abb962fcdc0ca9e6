import pytest
import yaml

from study.pipeline_runs import DEFAULTS, PROJECT
from subforest.core.errors import InputError
from subforest.papers.behning.design import Design, fingerprint
from subforest.tasks.config import Config

OTHERS = [yaml.safe_load((PROJECT / f"config/{name}.yaml").read_text()) for name in ("cohorts", "validation")]
WHOLE = DEFAULTS | OTHERS[0] | OTHERS[1] | {"cohorts": OTHERS[0]["cohorts"] | OTHERS[1]["cohorts"]}


def check_config(change):
    return Config.checked(WHOLE | change)[1]


def test_the_schema_and_the_defaults_have_the_same_keys():
    assert set(Config.model_json_schema()["properties"]) == set(WHOLE)
    assert check_config({}).example == ("1", 0.2, 0.85)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"replicate": 5}, "replicate is not an option; there are .*replicates"),
        ({"replicates": 0}, "replicates cannot be 0: it should be greater than or equal to 1"),
        ({"q": 0.2}, "q cannot be 0.2: it should be a valid list"),
        ({"q": ["0,2"]}, "q.0 cannot be '0,2': it should be a valid number"),
        ({"b": [1, 1.0]}, "b cannot be .*different values"),
        ({"b": [float("nan")]}, "b.0 cannot be nan"),
        ({"methods": ["Once"]}, "methods.0 cannot be 'Once': it should be 'reference', 'naive'"),
        ({"setups": [3]}, "setups.0 cannot be 3: it should be 1, 2, or the path"),
        ({"setups": ["absent.py"]}, "setups: The setup absent.py could not be loaded"),
        ({"setups": [1, "1"]}, "setups cannot be .*different values"),
        ({"p": 6}, "p is 6, but setup 2 needs at least 7"),
        ({"n": 1_000_000, "p": 10_000}, "n times p"),
        ({"forest": {"ntree": 5}}, "forest.ntree is not a key; allowed there: n_estimators"),
        ({"forest": {"imputation": "root"}}, "forest.imputation is not a key"),
        ({"forest": {"max_features": 51}}, "forest.max_features cannot be 51; it is at most p"),
        ({"calibrated": {"n_estimators": 0}}, "calibrated.n_estimators must be a whole number"),
        ({"showcase": {"q": 0.3}}, "showcase.q cannot be 0.3; it is one of 0.2, 0.4, 0.8"),
        ({"showcase": {"c": 1}}, "showcase.c is not an option; there are setup, q, b"),
        ({"fits": {"flchain": {"horizons": [1], "method": "tree"}}}, "fits.flchain.method cannot be 'tree'"),
        ({"fits": {"other": {"horizons": [1]}}}, "fits.other: other is not among the cohorts"),
        ({"fits": {"a b": {"horizons": [1], "cohort": "kidney"}}}, "fits.a b: A name is a letter"),
        ({"cohorts": {"mine": {"example": "kidney", "read": {"tim": "t"}}}}, "mine.read.tim is not .* time,"),
        ({"cohorts": {"mine": {"file": "absent.csv", "read": {"time": "t"}}}}, "mine: The file absent.csv"),
        ({"authors_results": "nowhere"}, "nowhere/setup1_results_data.rda does not exist"),
        ({"authors_results": ".", "n": 500}, "authors_results needs n 1000"),
    ],
)
def test_a_bad_config_names_the_key_and_what_is_allowed(change, message):
    with pytest.raises(InputError, match=message):
        check_config(change)


def test_numbers_typed_on_the_command_line_are_numbers():
    # Snakemake hands over what is nested in --config as text.
    typed = {
        "forest": {"n_estimators": "50", "bootstrap": "false"},
        "q": ["1e-3", "0.4"],
        "showcase": {"q": "0.4"},
    }
    design = check_config(typed)
    assert design.forest == {"n_estimators": 50, "bootstrap": False} and design.example[1] == 0.4
    assert design.q == [0.001, 0.4]


def test_the_fingerprint_follows_exactly_the_settings_that_change_a_fit():
    def key(**change):
        return fingerprint(Design.from_config(DEFAULTS | change).recipe("1", "once"))

    changes = {"seed": 1, "n": 999, "p": 49, "k": 19, "importance": False, "forest": {"n_estimators": 5}}
    assert len({key(), *(key(**{name: value}) for name, value in changes.items())}) == 1 + len(changes)
    assert key() == key(
        replicates=3, q=[0.5], b=[2], setups=[1], methods=["once"], calibrated={"max_depth": 1}
    )
