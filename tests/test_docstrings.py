"""Every public function, class and method has an example, and every example in the package runs.

An example may use np, pd, the public names, `small_clinic` and `X, y = small_cohort()` without saying so.
"""

import doctest
import importlib
import inspect
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import subforest
from subforest.cohort.reader import Cohort
from subforest.examples.flchain import flchain
from subforest.examples.kidney import kidney_registry
from subforest.examples.small import small_clinic, small_cohort
from subforest.tasks.cumulative_incidence import Incidence
from subforest.validation.cross_validation.cross_validate import CrossValidation
from subforest.validation.tables import Validation

NAMES = {name: getattr(subforest, name) for name in subforest.__all__}
PUBLIC = [
    *NAMES.values(),
    Cohort,
    Incidence,
    CrossValidation,
    Validation,
    flchain,
    kidney_registry,
    small_cohort,
]
OURS_ALONE = {"of", "of_columns"}  # constructors from the package's own records
PACKAGE = Path(subforest.__file__).parent
MODULES = [
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for file in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in file.read_text(encoding="utf-8")
]


def with_methods(thing):
    yield thing
    for name, method in inspect.getmembers(thing, inspect.isroutine) if inspect.isclass(thing) else ():
        if (
            name[0] != "_"
            and name not in OURS_ALONE
            and getattr(method, "__module__", "").startswith("subforest")
        ):
            yield method


@pytest.mark.parametrize("thing", PUBLIC, ids=lambda thing: thing.__name__)
def test_it_has_an_example(thing):
    """A method that overrides another may rely on that one's docstring. A class may not."""
    texts = {each: each.__doc__ if each is thing else inspect.getdoc(each) for each in with_methods(thing)}
    lacking = [each.__qualname__ for each, text in texts.items() if ">>> " not in (text or "")]
    assert not lacking


@pytest.mark.filterwarnings("ignore::subforest.NoteWarning")
@pytest.mark.parametrize("module", MODULES)
def test_its_examples_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = small_cohort()
    given = NAMES | {
        "np": np,
        "pd": pd,
        "small_cohort": small_cohort,
        "small_clinic": small_clinic,
        "X": X,
        "y": y,
    }
    module, runner = (
        importlib.import_module(module),
        doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE),
    )
    for test in doctest.DocTestFinder().find(module, globs=given | vars(module)):
        assert not any(example.options.get(doctest.SKIP) for example in test.examples), test.name
        runner.run(test)
    assert runner.tries and not runner.failures
