"""Each public function is a hidden command, which a rule of the pipeline runs. None decides a result."""

import json
import re
from pathlib import Path
from typing import Any

from subforest.cli import commands
from subforest.core.errors import InputError, InputErrors
from subforest.core.phrases import entered_by, listing
from subforest.core.spec import Spec


def run(task: str, spec: str, threads: int = 1) -> None:
    """Run the TASK, which names a function of `commands`. SPEC is its spec, as JSON."""
    function: Any = getattr(commands, task)
    with entered_by("config"):
        given = function.__annotations__["spec"].of(**json.loads(spec) | {"threads": threads})
        try:
            function(given)
        except InputError as error:
            if places := _places(str(error), given):
                raise InputErrors("\n".join([str(error), *places]), error.code) from None
            raise


def fit_study(plan: Path, number: int, threads: int = 1) -> None:
    """Fit the replicates that a study's PLAN gives to the job of this NUMBER."""
    from subforest.simulation.run.job import run_job
    from subforest.simulation.run.plan import Plan

    with entered_by("config"):
        run_job(Plan.read(plan), number, threads)


def report_study(plan: Path, entry: Path, out: Path, figures: Path) -> None:
    """Gather a study's chunks into its tables, figures and page. ENTRY holds its part of the config."""
    from subforest.reports.study.report import write_study
    from subforest.simulation.options import StudyEntry
    from subforest.simulation.run.plan import Plan

    write_study(Plan.read(plan), StudyEntry.of(**_entry(entry)), out, figures)


def snapshot_study(plan: Path, entry: Path, tables: Path, figures: Path, out: Path, home: Path) -> None:
    """Copy a study's TABLES and FIGURES to OUT, with all that it takes to run it again.

    HOME is the folder of the Snakefile.
    """
    from subforest.reports.pipeline.snapshot import write_study_snapshot
    from subforest.simulation.run.plan import Plan

    write_study_snapshot(Plan.read(plan), _entry(entry), tables, figures, out, home)


def application_page(tidy: Path, figures: Path) -> None:
    """Make Figure 4, Tables S5-S12 and the page from a cohort's tidy tables."""
    from subforest.reports.behning.application import write_report

    write_report(tidy, figures)


def warm_up(flag: Path, threads: int = 1) -> None:
    """Compile the models, then create FLAG."""
    from subforest.tasks.warm_up import warm_up

    warm_up(threads)
    flag.touch()


def snapshot_cohorts(config: str, results: Path, figures: Path, sources: list[Path]) -> None:
    """Copy the SOURCES of the application and the validation into the snapshot."""
    from subforest.reports.pipeline.snapshot import write_cohort_snapshot

    write_cohort_snapshot(json.loads(config), results, figures, sources)


def _places(message: str, spec: Spec) -> list[str]:
    """Sentences that say where in the config the options in a message go, if they are nested there."""
    named, sentences = dict.fromkeys(re.findall(r"`(\w+)[:`]", message)), []
    for outer, place in ("read", "the cohort's `read`"), ("kfre", "`kfre`"):
        if inner := getattr(spec, outer, None):
            keys = type(inner).model_fields.keys() - type(spec).model_fields.keys()
            if found := [f"`{key}`" for key in named if key in keys]:
                sentences.append(f"In the config, put {listing(found, 20)} under {place}.")
    return sentences


def _entry(stamp: Path) -> dict[str, Any]:
    """A study's entry is the first thing in its stamp."""
    return json.loads(json.loads(stamp.read_bytes())[0])
