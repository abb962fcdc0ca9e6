"""The hidden commands that the rules of the pipeline run. Nothing here decides a result."""

import json
import pkgutil
import re
from pathlib import Path
from typing import Any

from pydantic import validate_call

from subforest.cli import commands
from subforest.core.errors import InputError
from subforest.core.phrases import entered_by, listing
from subforest.core.spec import Spec


def run(job: Path, threads: int = 1) -> None:
    """Call the function of this package that the file JOB names, with the arguments that it holds."""
    name, arguments, _ = json.loads(job.read_bytes())
    function = pkgutil.resolve_name(f"subforest.{name}")
    arguments |= {"threads": threads} if "threads" in function.__annotations__ else {}
    with entered_by("config"):
        validate_call(function)(**arguments)


def fit_study(plan: Path, number: int, threads: int = 1) -> None:
    """Fit the replicates that a study's PLAN gives to the job of this NUMBER."""
    from subforest.simulation.run.job import run_job
    from subforest.simulation.run.plan import Plan

    with entered_by("config"):
        run_job(Plan.read(plan), number, threads)


def run_task(task: str, spec: dict[str, Any], threads: int) -> None:
    """Run the function of `commands` that has this name."""
    function: Any = getattr(commands, task)
    given = function.__annotations__["spec"].of(**spec | {"threads": threads})
    try:
        function(given)
    except InputError as error:
        if places := _places(str(error), given):
            raise InputError("\n".join([str(error), *places]), error.code) from None
        raise


def example_visits(seed: int, out: Path) -> None:
    """Write the visits of the synthetic kidney registry."""
    from subforest.examples.kidney import kidney_visits
    from subforest.reports.common.tables import write_csv

    write_csv(kidney_visits(seed=seed), out)


def _places(message: str, spec: Spec) -> list[str]:
    """Sentences that say where in the config the options in a message go, if they are nested there."""
    named, sentences = dict.fromkeys(re.findall(r"`(\w+)[:`]", message)), []
    for outer, place in ("read", "the cohort's `read`"), ("kfre", "`kfre`"):
        if inner := getattr(spec, outer, None):
            keys = type(inner).model_fields.keys() - type(spec).model_fields.keys()
            if found := [f"`{key}`" for key in named if key in keys]:
                sentences.append(f"In the config, put {listing(found, 20)} under {place}.")
    return sentences
