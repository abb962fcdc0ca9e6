"""A copy of the results that is small enough to publish."""

import json
import re
import shutil
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from subforest.core.errors import InputError
from subforest.core.files import recorded_hashes, result_folder, result_folders
from subforest.reports.pipeline.provenance import write_provenance
from subforest.reports.pipeline.runs import describe_run
from subforest.simulation.run.plan import Plan

_IMAGES = (".png", ".pdf", ".svg", ".eps", ".tiff")
_KEPT = {".csv", ".json", ".tex", *_IMAGES}
_STUDY_FILES = ("report.html", "replicates.csv", "fits.csv", "summary.csv", "contrasts.csv")
_PICTURE = re.compile(rb'(?<= src="data:image/png;base64,)[^"]+')
_SMALL, _LARGE = 300_000, 2_000_000  # bytes of a table: past the first it is packed, past the second dropped


@contextmanager
def snapshot(results: Path, figures: Path, sources: list[Path], command: str) -> Iterator[Path]:
    """Copy the sources into drafts of RESULTS/snapshot and FIGURES/snapshot, and yield the first.

    They then replace what `command` wrote there before. The files of Behning's study go at their top.
    """
    files = [file for source in sources for file in (_results_in(source) if source.is_dir() else [source])]
    with result_folders([results / "snapshot", figures / "snapshot"], command) as (tables, images):
        for file in dict.fromkeys(files):
            if file.suffix not in _KEPT:
                continue
            root = max(
                (top for top in (results, figures) if file.is_relative_to(top)), key=lambda p: len(p.parts)
            )
            relative = file.relative_to(root / "study" if file.is_relative_to(root / "study") else root)
            target = (images if file.suffix in _IMAGES or root != results else tables) / relative
            if target.exists():
                raise InputError(f"Two results would both become {relative} in the snapshot.")
            target.parent.mkdir(parents=True, exist_ok=True)
            copy_smaller(file, target, packed=file.name == "replicates.csv")
        yield tables


def write_cohort_snapshot(config: dict[str, Any], results: Path, figures: Path, sources: list[Path]) -> None:
    """The application and the validation, which share one record."""
    with snapshot(results, figures, sources, "cohorts") as tables:
        record = json.dumps(describe_run(config, results / "runs", {}), indent=2)
        (tables / "cohorts").mkdir(exist_ok=True)
        (tables / "cohorts/record.json").write_text(record + "\n", encoding="utf-8")


def write_study_snapshot(
    plan_file: Path, entry: dict[str, Any], tables: Path, figures: Path, out: Path, home: Path
) -> None:
    """One study, in a folder that stands alone. `entry` is its part of the config."""
    plan = Plan.read(plan_file)
    with result_folder(out, "snapshot") as draft:
        for file in filter(Path.exists, map(tables.joinpath, _STUDY_FILES)):
            is_large = file.suffix == ".csv" and file.stat().st_size > _SMALL
            copy_smaller(file, draft / file.name, packed=is_large)
        too_large = [file for file in sorted(draft.glob("*.gz")) if file.stat().st_size > _LARGE]
        for file in too_large:
            file.unlink()
        (draft / "figures").mkdir()
        for file in _results_in(figures):
            copy_smaller(file, draft / "figures" / file.name)
        config = {"studies": {plan.study.name: entry}}
        more = {"tables_left_out": [file.stem for file in too_large]}
        write_provenance(draft, plan, config, "studies", home, more)


def _results_in(folder: Path) -> list[Path]:
    """The files that the pipeline wrote there. Any file of the user's is not ours to publish."""
    return [file for file in sorted(folder.glob("*")) if recorded_hashes(file)]


def copy_smaller(source: Path, target: Path, packed: bool = False) -> None:
    """Copy a file, with any pictures in fewer colours. A `packed` table is rounded and compressed."""
    if packed:
        table = pd.read_csv(source, keep_default_na=False, na_values=[""], low_memory=False)
        factors = table.columns[: table.columns.get_loc("method")]
        table = table.astype(dict.fromkeys([*factors, *table.columns.intersection(["time"])], str))
        gzip: Any = {"method": "gzip", "mtime": 0, "compresslevel": 6}
        options: Any = {"index": False, "float_format": "%.5g", "lineterminator": "\n"}
        table.to_csv(target.with_suffix(".csv.gz"), compression=gzip, **options)
    elif source.suffix == ".png":
        target.write_bytes(_in_fewer_colours(source.read_bytes()))
    elif source.suffix == ".html":
        page = _PICTURE.sub(lambda png: b64encode(_in_fewer_colours(b64decode(png[0]))), source.read_bytes())
        target.write_bytes(page)
    else:
        shutil.copyfile(source, target)


@cache  # a page holds the same pictures as the figures' files
def _in_fewer_colours(png: bytes) -> bytes:
    """256 colours are enough for a chart, and take a third of the space."""
    with Image.open(BytesIO(png)) as image:
        reduced = image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1)
        reduced.save(buffer := BytesIO(), "png", optimize=True, dpi=image.info.get("dpi"))
    return buffer.getvalue()
