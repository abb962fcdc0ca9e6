import pytest
import yaml

from study.pipeline_runs import DEFAULTS, PROJECT
from subforest.core.errors import InputError
from subforest.papers.behning import catalogue
from subforest.papers.behning.design import Design
from subforest.simulation.design.study import Cell
from subforest.tasks.config import Config

OTHERS = [yaml.safe_load((PROJECT / f"config/{name}.yaml").read_text()) for name in ("cohorts", "validation")]
WHOLE = DEFAULTS | OTHERS[0] | OTHERS[1] | {"cohorts": OTHERS[0]["cohorts"] | OTHERS[1]["cohorts"]}


def check_config(change):
    return Config.checked(WHOLE | change)[1]


def test_the_schema_and_the_defaults_have_the_same_keys():
    assert set(Config.model_json_schema()["properties"]) - {"studies", "included_studies", "figure"} == set(
        WHOLE
    )
    assert check_config({}).showcase_scenario == ("1", 0.2, 0.85)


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
        ({"precision": {"auc": 0.01}}, "precision.auc.* it should be 'c_index'"),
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


def test_a_design_and_its_times_reach_every_job(tmp_path):
    (file := tmp_path / "biobank.csv").write_text("")
    read = {"time": "age_out", "entry": "age_in", "weights": "w", "cluster": "family"}
    change = {
        "cohorts": {"bank": {"file": str(file), "read": read}, "flchain": {"example": "flchain"}},
        "incidences": {"bank": {"given": 60, "censoring": "independent"}},
        "fits": {"bank": {"windows": [10], "complete_cases": True, "censoring": "covariates"}},
        "predictions": {"bank": {"given": "age_in", "windows": [5]}},
        "validations": {"bank": {"windows": [5, 10], "risks": {"score": ["r5", "r10"]}}},
    }
    config = Config.checked(WHOLE | change)[0]
    makers = (config.incidence_spec, config.fit_spec, config.validation_spec, config.prediction_spec)
    # A job gets its spec as text.
    specs = [make("bank") for make in makers]
    incidence, fit, validation, prediction = (
        type(spec).of(**spec.model_dump(mode="json", exclude_unset=True)) for spec in specs
    )
    assert all(spec.read.model_dump(exclude_unset=True) == read for spec in (incidence, fit, validation))
    assert (incidence.given, incidence.censoring) == (60, "independent")
    assert (fit.window, fit.complete_cases, fit.censoring) == ([10], True, "covariates")
    assert (prediction.given, prediction.window, validation.window) == ("age_in", [5], [5, 10])
    assert [entry.is_applied for entry in config.cohorts.values()] == [False, True]

    for section, entry, message in [
        ("cohorts", {"application": True}, "cohorts.bank: The paper's forests cannot take `entry`"),
        ("fits", {"horizons": [70]}, "fits.bank: Give `horizons`, or in its place `windows`"),
        ("fits", {"censoring": "ipcw"}, "fits.bank.censoring cannot be 'ipcw'"),
        ("validations", {"risks": {"score": ["r5"]}}, "one column per horizon or window"),
    ]:
        wrong = change[section] | {"bank": change[section]["bank"] | entry}
        with pytest.raises(InputError, match=message):
            Config.checked(WHOLE | change | {section: wrong})


def test_numbers_typed_on_the_command_line_are_numbers():
    # Snakemake hands over what is nested in --config as text.
    typed = {
        "forest": {"n_estimators": "50", "bootstrap": "false"},
        "q": ["1e-3", "0.4"],
        "showcase": {"q": "0.4"},
    }
    design = check_config(typed)
    assert design.forest == {"n_estimators": 50, "bootstrap": False} and design.showcase_scenario[1] == 0.4
    assert design.q == [0.001, 0.4]


def test_the_fingerprint_follows_exactly_the_settings_that_change_a_fit():
    def key(**change):
        return Design.from_config(DEFAULTS | {"methods": ["once"]} | change).study().fields(Cell(0, 0))["key"]

    changes = {"seed": 1, "n": 999, "p": 49, "k": 19, "importance": False, "forest": {"n_estimators": 5}}
    assert len({key(), *(key(**{name: value}) for name, value in changes.items())}) == 1 + len(changes)
    others = {"methods": ["once", "ensemble"], "calibrated": {"max_depth": 1}, "precision": {"mse": 1}}
    assert key() == key(replicates=3, q=[0.2, 0.5], b=[0.85, 2], setups=[1], **others)


def test_a_scenario_of_ones_own_gets_neither_the_papers_captions_nor_unasked_its_code():
    def found(**change):
        design = Design.from_config(DEFAULTS | change)
        study, outputs = design.study(), catalogue.figures(design) + catalogue.tables(design)
        copies = {design.scenarios[s][0] for s, m in study.cells() if "_" in study.methods[m].name}
        return copies, [output.name for output in outputs if "paper" in output.caption]

    mine = str(PROJECT / "config/setups/linear.py")
    assert found(setups=[mine]) == found(n=400) == found(q=[0.2, 0.3]) == (set(), [])
    assert found(setups=[mine], methods=["once", "root_published"])[0] == {"linear"}
    copies, captioned = found(setups=[mine, 2], q=[0.4])
    assert copies == {"2"} and captioned and all(name.endswith("setup2") for name in captioned)


def test_the_papers_design_has_each_of_its_figures_and_tables_once():
    design = Design.from_config(DEFAULTS)
    outputs = catalogue.figures(design, compared=True) + catalogue.tables(design)
    expected = [f"Figure {n}" for n in (1, 2, 3)] + [f"Figure S{n}" for n in range(1, 26)]
    expected += [f"Table S{n}" for n in range(1, 5)]
    assert sorted(output.paper for output in outputs if output.paper) == sorted(expected)
    assert len({output.name for output in outputs}) == len(outputs)
    names = {output.paper: output.name for output in outputs}
    order = ["mean_setup1", "sd_setup1", "mean_setup2", "sd_setup2"]
    scores = [f"{score}_{figure}" for score in ("c_index", "ibs") for figure in order]
    assert [names[f"Figure S{n}"] for n in range(8, 16)] == scores
    study = design.study()
    assert sum(study.replicates_of(cell) for cell in study.cells() if cell.method < 5) == 90_000
