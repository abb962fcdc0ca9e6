"""The snapshot of Behning's study: its tables, figures and page, and all that it takes to run it again."""

from pathlib import Path
from typing import Any

from subforest.papers.behning.config import StudyOptions
from subforest.papers.behning.design import NAME, PAPER_METHODS
from subforest.papers.behning.tables import Gathered
from subforest.reports.behning.page import write_study_page
from subforest.reports.pipeline.provenance import write_provenance
from subforest.reports.pipeline.snapshot import snapshot
from subforest.simulation.run.plan import Plan, plan_path

_KEYS = {*StudyOptions.model_fields, "figure"} - {"authors_results"}  # that one is a folder of this machine


def write_behning_snapshot(
    config: dict[str, Any], results: Path, figures: Path, home: Path, sources: list[Path]
) -> None:
    """`home` is the folder of the Snakefile. The record sums up fits.csv, which is too large to keep."""
    fits = Gathered(results / "study")["fits"]
    seconds = fits.seconds[fits.method.isin(PAPER_METHODS)]
    totals = {"paper_forests": {"forests": len(seconds), "job_seconds": round(seconds.sum())}}
    own = {key: value for key, value in config.items() if key in _KEYS}
    plan = Plan.read(plan_path(results / "chunks", NAME))
    kept = [source for source in sources if source.name != "fits.csv"]
    with snapshot(results, figures, kept, "snapshot") as (tables, images):
        # The copies of the figures make a page a third of the size.
        write_study_page(
            results / "study", images, tables / "report.html", (tables / "comparison.csv").exists()
        )
        write_provenance(tables, plan, own, "study", home, totals)
