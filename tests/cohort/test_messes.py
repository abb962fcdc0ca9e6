"""Whatever an export does to a cohort, every command gives the clean answer or stops."""

from pathlib import Path

import numpy as np
import pytest

from cohort.messes import MESSES, Export, clean_cohort
from subforest.cohort.options import TableOptions
from subforest.core.errors import InputError
from subforest.core.phrases import entered_by, option
from subforest.tasks.fit import fit_cohort
from subforest.tasks.incidence import describe_cohort
from subforest.tasks.predict import predict_cohort
from subforest.tasks.specs import FitSpec, IncidenceSpec, PredictSpec, ValidateSpec
from subforest.tasks.validate import validate_cohort

CLEAN = clean_cohort()
COMMON = {"out": "unused", "quiet": True, "horizon": [1826]}


def fitted(path, read):
    settings = {"method": "cause-specific", "dependence": 0, "bootstrap": 0}
    return fit_cohort(FitSpec.of(cohort=path, read=read, **settings, **COMMON), lambda cohort: None)


def incidence(path, read, model):
    return describe_cohort(IncidenceSpec.of(cohort=path, read=read, **COMMON)).result.at(1826).estimate


def fit(path, read, model):
    return fitted(path, read).risks[["risk_1826", "competing_1826"]]


def validate(path, read, model):
    spec = ValidateSpec.of(cohort=path, read=read, model=[model], bootstrap=0, **COMMON)
    return validate_cohort(spec).result.measures.estimate


def predict(path, read, model):
    read = {name: value for name, value in read.items() if name in TableOptions.model_fields}
    spec = PredictSpec.of(model=model, cohort=path, read=read, no_intervals=True, **COMMON)
    return predict_cohort(spec)[0][["risk_1826", "competing_1826"]]


COMMANDS = [incidence, fit, validate, predict]


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    """A model of the clean cohort, and each command's answer for that cohort."""
    folder = tmp_path_factory.mktemp("clean")
    export = Export(CLEAN, np.random.default_rng(0))
    path = Path(export.write(folder / "cohort"))
    fitted(path, export.options).model.save(model := folder / "model.npz")
    return model, {command: command(path, export.options, model) for command in COMMANDS}


def combination(seed):
    rng, names, spoilt = np.random.default_rng(seed), [], set()
    for name in rng.permutation(list(MESSES))[:7]:
        if spoilt.isdisjoint(MESSES[name][1]):
            names.append(str(name))
            spoilt |= MESSES[name][1]
    return names


CASES = [[name] for name in MESSES] + [combination(seed) for seed in range(12)]


@pytest.mark.parametrize(("seed", "names"), list(enumerate(CASES)), ids=["+".join(names) for names in CASES])
def test_the_clean_answer_or_a_stop_whose_options_give_it(seed, names, known, tmp_path):
    model, answers = known
    export = Export(CLEAN, np.random.default_rng(seed))
    for name in names:
        MESSES[name][0](export)
    path = Path(export.write(tmp_path / "export"))
    for command in COMMANDS:
        with entered_by("command"):
            try:
                found = command(path, export.options, model)
            except InputError as stop:
                if export.lost:
                    continue
                assert any(option(name) in str(stop) for name in export.settling), (command.__name__, stop)
                found = command(path, export.options | export.settling, model)
        np.testing.assert_allclose(found, answers[command], 1e-6, 1e-9, err_msg=command.__name__)
