"""Whatever an export does to a cohort, every command gives the clean answer or stops."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from cohort.messes import MESSES, Export, clean_cohort
from subforest.cohort.options import CohortOptions, TableOptions
from subforest.cohort.reader import read_cohort
from subforest.core.errors import InputError
from subforest.core.phrases import entered_by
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
    read = dict(read)
    event = read.pop("model_event", [])
    spec = ValidateSpec.of(cohort=path, read=read, model=[model], model_event=event, bootstrap=0, **COMMON)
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


CASES = [[name] for name in MESSES] + [combination(seed) for seed in range(16)]
FLAG = r"--(?:drop-incomplete|[a-z-]+ (?!or |and |COLUMN)(?:'[^']*'|[^\s;]*[^\s;,.]))"


def offers(line):
    """Each run of options in a message, as a user would paste it: a list of (keyword, value)."""
    runs = re.findall(rf"{FLAG}(?: {FLAG})*", line)
    pairs = ([(*shlex.split(flag), True)[:2] for flag in re.findall(FLAG, run)] for run in runs)
    return [[(name[2:].replace("-", "_"), value) for name, value in run] for run in pairs]


def pasted(options, offer):
    for name, value in offer:
        repeatable = name == "model_event" or CohortOptions.model_fields[name].default == []
        options = options | {name: [*options.get(name, []), value] if repeatable else value}
    return options


def true_offer(line, settling):
    """The first offer that is true of the file. Only its owner knows the day on which the study closed."""
    for offer in offers(line):
        offer = [(name, settling.get(name) if name == "closing_date" else value) for name, value in offer]
        if all(name in settling and value in np.atleast_1d(settling[name]) for name, value in offer):
            return offer
    return []


def stops(command, *arguments):
    """The command's answer, and the lines of its stop."""
    try:
        with entered_by("command"):
            return command(*arguments), []
    except InputError as stop:
        return None, str(stop).split("\n")


@pytest.mark.parametrize(("seed", "names"), list(enumerate(CASES)), ids=["+".join(names) for names in CASES])
def test_the_clean_answer_or_a_stop_whose_options_give_it(seed, names, known, tmp_path):
    model, answers = known
    export = Export(CLEAN, np.random.default_rng(seed))
    for name in names:
        MESSES[name][0](export)
    path = Path(export.write(tmp_path / "export"))

    def read(options):
        return read_cohort(path, **options)

    for line in stops(read, export.options)[1]:
        for offer in offers(line):
            assert line not in stops(read, pasted(export.options, offer))[1], f"{offer} settles nothing"
    for command in COMMANDS:
        options = export.options
        found, lines = stops(command, path, options, model)
        if lines and export.lost:
            continue
        for _ in range(3):  # what a status or a time means must be settled before anything that rests on it
            if lines:
                chosen = dict.fromkeys(pair for line in lines for pair in true_offer(line, export.settling))
                found, lines = stops(command, path, options := pasted(options, chosen), model)
        assert not lines, (command.__name__, options)
        np.testing.assert_allclose(found, answers[command], 1e-6, 1e-9, err_msg=command.__name__)
