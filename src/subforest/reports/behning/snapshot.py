"""The snapshot of Behning's study: its tables, figures and page, and all that it takes to run it again."""

from pathlib import Path
from typing import Any

from subforest.papers.behning.config import StudyOptions
from subforest.papers.behning.design import NAME
from subforest.reports.pipeline.provenance import write_provenance
from subforest.reports.pipeline.snapshot import copy_smaller, snapshot
from subforest.simulation.run.plan import Plan, plan_path

_KEYS = {*StudyOptions.model_fields, "figure"} - {"authors_results"}  # that one is a folder of this machine


def write_behning_snapshot(
    config: dict[str, Any], results: Path, figures: Path, home: Path, sources: list[Path]
) -> None:
    """`home` is the folder of the Snakefile. The record sums up fits.csv, which is too large to keep."""
    own = {key: value for key, value in config.items() if key in _KEYS}
    plan = Plan.read(plan_path(results / "chunks", NAME))
    kept = [source for source in sources if source.name != "fits.csv"]
    with snapshot(results, figures, kept, "snapshot") as tables:
        copy_smaller(results / "study/report.html", tables / "report.html")
        write_provenance(tables, plan, own, "study", home, {})
