"""A copy of the results that is small enough to publish."""

import json
import shutil
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from subforest.core.errors import InputError
from subforest.core.files import result_folders

_KEPT = {".csv", ".json", ".tex", ".png", ".pdf"}


def write_snapshot(results: Path, figures: Path, sources: list[Path], record: dict[str, Any]) -> None:
    """Replace RESULTS/snapshot and FIGURES/snapshot. The study's files go at their top."""
    files = [
        file for source in sources for file in (sorted(source.rglob("*")) if source.is_dir() else [source])
    ]
    with result_folders([results / "snapshot", figures / "snapshot"], "snapshot") as (tables, images):
        for file in files:
            if file.suffix not in _KEPT or file.name.startswith("."):
                continue
            root = max(
                (top for top in (results, figures) if file.is_relative_to(top)), key=lambda p: len(p.parts)
            )
            relative = file.relative_to(root / "study" if file.is_relative_to(root / "study") else root)
            target = (images if file.suffix in (".png", ".pdf") or root != results else tables) / relative
            if target.exists():
                raise InputError(f"Two results would both become {relative} in the snapshot.")
            target.parent.mkdir(parents=True, exist_ok=True)
            _copy(file, target)
        (tables / "record.json").write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


def _copy(source: Path, target: Path) -> None:
    if source.name == "replicates.csv":  # by far the largest table: keep five decimals of it, compressed
        names = list(pd.read_csv(source, nrows=0))
        table = pd.read_csv(source, converters=dict.fromkeys(names[: names.index("method")], str)).round(5)
        packing: Any = {"method": "gzip", "mtime": 0}
        table.to_csv(target.with_suffix(".csv.gz"), index=False, compression=packing, lineterminator="\n")
    elif source.suffix == ".png":  # 256 colours are enough for a chart, and take a third of the space
        with Image.open(source) as image:
            reduced = image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
            reduced.save(target, optimize=True, dpi=image.info.get("dpi"))
    else:
        shutil.copyfile(source, target)
