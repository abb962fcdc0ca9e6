"""The pipeline's jobs on a cohort: `python -m subforest.cli.application`."""

import json
from dataclasses import asdict
from pathlib import Path

import typer

from subforest.cli import run
from subforest.core.files import result_folder
from subforest.examples import CREDITS

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.command()
def compare(file: Path, settings: str, out: Path, threads: int = 1) -> None:
    """Fit every method, and write the tidy tables. SETTINGS is JSON: name, example, read and plan."""
    from subforest.cohort.describe import outcome_name, statuses
    from subforest.cohort.reader import read_cohort
    from subforest.papers.behning.application import Plan, compare_methods, select_subjects
    from subforest.reports.tables import write_csv

    given = json.loads(settings)
    plan = Plan(**given["plan"])
    with result_folder(out, inputs=[file]) as draft:
        cohort = select_subjects(read_cohort(file, **given["read"]), plan)
        for name, table in compare_methods(cohort, plan, threads).items():
            write_csv(table.assign(data="synthetic") if cohort.synthetic else table, draft / f"{name}.csv")
        about = {
            "name": given["name"],
            "event": cohort.event_name,
            "outcomes": ", ".join(outcome_name(cohort, code) for code in statuses(cohort)),
            "time_unit": cohort.time_unit,
            "synthetic": cohort.synthetic,
            "credit": CREDITS.get(given["example"], "Synthetic data: no real patients." * cohort.synthetic),
            "notes": cohort.notes,
            "plan": {
                key: value for key, value in asdict(plan).items() if key != "groups" and value is not None
            },
        }
        (draft / "cohort.json").write_text(json.dumps(about, indent=1), encoding="utf-8")


@app.command()
def report(tidy: Path, figures: Path) -> None:
    """Make Figure 4, Tables S5-S12 and the page from the tidy tables."""
    from subforest.reports.application import write_report

    write_report(tidy, figures)


if __name__ == "__main__":
    run(app)
