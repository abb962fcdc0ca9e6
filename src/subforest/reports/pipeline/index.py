"""The page that leads to every report of the pipeline."""

import os
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from markupsafe import Markup

from subforest.core.phrases import counted
from subforest.reports.common.page import Block, Notice, Section, write_page

_WARNING = b"Warning: "  # how the command line marks a note of any wording


class Listed(NamedTuple):
    """A report that the config asks for, with the logs of its jobs and what its reader must not miss."""

    section: str
    title: str
    path: Path
    logs: Sequence[Path] = ()
    remarks: Callable[[], Sequence[str]] = list  # called when the run has ended


def warnings_in(report: Listed) -> dict[Path, int]:
    """How many warnings each log holds. Their words stay there, since they may single out a patient."""
    counts = {log: log.read_bytes().count(_WARNING) for log in map(Path, report.logs) if log.is_file()}
    return {log: count for log, count in counts.items() if count}


def write_index(path: Path, reports: Sequence[Listed], failed: Sequence[str] = ()) -> None:
    """Link the reports that exist, and name the others. Links are relative, so the folder can be moved."""
    made = [report for report in reports if Path(report.path).is_file()]
    blocks: list[Block] = [Notice(f"The last run failed in: {', '.join(failed)}.")] if failed else []
    for section in dict.fromkeys(report.section for report in made):
        entries = [_entry(report, path.parent) for report in made if report.section == section]
        blocks.append(Section(section, [block for entry in entries for block in entry]))
    if missing := [report for report in reports if report not in made]:
        sections = dict.fromkeys(report.section for report in missing)
        lines = [f"{name}: {'; '.join(r.title for r in missing if r.section == name)}." for name in sections]
        blocks.append(Section("Not made yet", lines))
    write_page(path, "Results of the pipeline", [], blocks)


def _entry(report: Listed, folder: Path) -> list[Block]:
    def link(target: Path, text: str) -> Markup:
        address = quote(Path(os.path.relpath(target, folder)).as_posix())
        return Markup('<a href="{}">{}</a>').format(address, text)

    written = datetime.fromtimestamp(Path(report.path).stat().st_mtime)
    details = [f"Made {written:%Y-%m-%d %H:%M}."]
    for log, count in warnings_in(report).items():
        details.append(link(log, f"{counted(count, 'warning')} in {log.name}") + ".")
    text = Markup("<b>{}</b><br><small>{}</small>").format(
        link(report.path, report.title), Markup(" ").join(details)
    )
    return [text, *map(Notice, report.remarks())]
