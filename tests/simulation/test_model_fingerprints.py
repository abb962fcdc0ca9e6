"""A cell's fingerprint covers the model that it fits, and no other."""

import pkgutil
import re
from pathlib import Path

import pytest

import subforest
from simulation.study_files import study_of
from study.pipeline_runs import PROJECT, design_of
from subforest.core import fingerprint
from subforest.models.registry import METHODS

MODELS = ["ensemble", "forest", "cause-specific", "fine-gray", "cox"]


def keys():
    own = study_of(generator="hazards", factors={}, methods=[*MODELS, "once"], measures=["mse", "auc"])
    return {
        (study.name, study.methods[cell.method].name): study.fields(cell)["key"]
        for study in (own, design_of(methods=[*MODELS, "once"]).study())
        for cell in study.cells()
    }


@pytest.fixture
def refitted(monkeypatch):
    """The methods whose key changes with an edit to these files, which is made in memory."""

    def forget():
        fingerprint.source_hash.cache_clear()
        fingerprint.public_name_hash.cache_clear()

    def refitted(pattern):
        before, read = keys(), fingerprint._own_sources
        edited = set(Path(subforest.__file__).parent.glob(pattern))
        assert edited

        def sources(module):
            return {f: own._replace(digest="") if f in edited else own for f, own in read(module).items()}

        monkeypatch.setattr(fingerprint, "_own_sources", sources)
        forget()
        return {cell for cell, key in keys().items() if key != before[cell]}

    yield refitted
    forget()


@pytest.mark.parametrize(
    ("files", "methods"),
    [
        ("models/regression/fine_gray.py", ["fine-gray"]),
        ("models/regression/cox.py", ["cox"]),
        ("models/regression/cause_specific.py", ["cause-specific"]),
        ("calculator/*.py", []),
        ("models/registry.py", []),
        ("simulation/run/*.py", []),
    ],
)
def test_an_edit_refits_only_the_methods_that_run_it(refitted, files, methods):
    assert refitted(files) == {(study, method) for study in ("test", "behning") for method in methods}


def test_an_edit_to_the_ensemble_refits_no_regression(refitted):
    """The forest's class may be refitted, since it takes its confidence limits from an ensemble."""
    found = refitted("models/ensemble/estimator.py")
    assert {method for _, method in found} - {"forest", "once"} == {"ensemble"}
    assert ("behning", "once") not in found


def test_an_edit_to_the_base_class_refits_every_model(refitted):
    assert refitted("models/base/risk_model.py") == set(keys()) - {("behning", "once")}


def test_the_settings_that_the_registry_gives_a_model_count(monkeypatch):
    before = keys()
    monkeypatch.setitem(METHODS["forest"].for_cohorts, "n_estimators", 7)
    changed = {method for (_, method), key in keys().items() - before.items()}
    assert "forest" in changed and not changed & {"ensemble", "cox"}


def test_every_module_that_a_rule_names_exists():
    rules = "".join(path.read_text() for path in PROJECT.glob("workflow/rules/*.smk"))
    named = re.findall(r"""["'](subforest\.[\w.]+)["']""", rules)
    functions = re.findall(r'"([a-z_.]+:\w+)"', rules.replace("{WRITERS}", "reports.behning.tables"))
    assert all(callable(pkgutil.resolve_name(f"subforest.{name}")) for name in functions)
    named += [f"subforest.{name.partition(':')[0]}" for name in functions]
    assert len(named) > 15
    fingerprint.source_hash(*named)
