"""A publishable copy of the results, and the record of how they were made."""

import json
import os
import platform
import shutil
import subprocess
import time
from collections import defaultdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path, PurePath
from typing import Any

from subforest.core.errors import InputError
from subforest.core.files import atomic, result_folders
from subforest.papers.behning.chunks import by_cell, read_cell
from subforest.papers.behning.design import PAPER_METHODS, Design

_KEPT = {".csv", ".json", ".tex", ".png", ".pdf"}
_PACKAGES = ("subforest", "snakemake", "numpy", "numba", "scipy", "pandas", "scikit-learn", "matplotlib")


class RunLog:
    """One file per run of the pipeline that had work to do. A run that was killed has no wall time."""

    def __init__(self, folder: Path, cores: int | None, project: Path) -> None:
        self.started = time.time()
        self.path = folder / f"{time.time_ns()}.json"
        self.entry = {
            "started": self.started,
            "cores": cores,
            "commit": _commit(project),
            "wall_seconds": None,
        }
        self._write()

    def finish(self) -> None:
        self.entry["wall_seconds"] = round(time.time() - self.started, 1)
        self._write()

    def _write(self) -> None:
        with atomic(self.path) as draft:
            draft.write_text(json.dumps(self.entry))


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


def describe_run(config: dict[str, Any], chunks: list[Path], runs: Path) -> dict[str, Any]:
    """Config, commit, versions, hardware and time. It names no path or host of this machine."""
    entries = [json.loads(path.read_text()) for path in sorted(runs.glob("[0-9]*.json"))]
    if entries and entries[-1]["wall_seconds"] is None:  # the run that is taking this snapshot
        entries[-1]["wall_seconds"] = round(time.time() - entries[-1]["started"], 1)
    for entry in entries:
        entry["started"] = datetime.fromtimestamp(entry["started"], UTC).isoformat(timespec="seconds")
    fits = _fit_times(Design.from_config(config), chunks)
    paper = [fits[method] for method in PAPER_METHODS if method in fits]
    return {
        "commit": entries[-1]["commit"] if entries else None,
        "wall_seconds": round(sum(entry["wall_seconds"] or 0 for entry in entries), 1),
        "runs": entries,
        "paper_forests": {name: sum(fit[name] for fit in paper) for name in ("forests", "job_seconds")},
        "methods": fits,
        "hardware": _hardware(),
        "versions": {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES},
        "config": _without_folders(config),
    }


def _fit_times(design: Design, paths: list[Path]) -> dict[str, dict[str, int]]:
    seconds: dict[str, list[float]] = defaultdict(list)
    for cell, own in by_cell(paths).items():
        seconds[cell.method] += read_cell(own, design, cell)["seconds"].tolist()
    return {
        method: {"forests": len(each), "job_seconds": round(sum(each))} for method, each in seconds.items()
    }


def _copy(source: Path, target: Path) -> None:
    if source.name == "replicates.csv":
        _shorten(source, target)
    elif source.suffix == ".png":
        _reduce_colours(source, target)
    else:
        shutil.copyfile(source, target)


def _reduce_colours(source: Path, target: Path) -> None:
    """A chart needs no more than 256 colours, and takes a third of the space with them."""
    from PIL import Image

    with Image.open(source) as image:
        reduced = image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
        reduced.save(target, optimize=True, dpi=image.info.get("dpi"))


def _shorten(source: Path, target: Path) -> None:
    """The table of replicates is by far the largest: keep five decimals of it, compressed."""
    import pandas as pd

    table = pd.read_csv(source, converters=dict.fromkeys(("setup", "q", "b"), str))
    packing: Any = {"method": "gzip", "mtime": 0}
    table.round(5).to_csv(
        target.with_suffix(".csv.gz"), index=False, compression=packing, lineterminator="\n"
    )


def _without_folders(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _without_folders(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_without_folders(item, key) for item in value]
    is_path = isinstance(value, str) and (os.path.isabs(value) or value.startswith(("..", "~")))
    return PurePath(value).name if is_path else value


def _hardware() -> dict[str, Any]:
    import llvmlite.binding as llvm
    import psutil

    return {
        "system": f"{platform.system()} {platform.machine()}",
        "processor": llvm.get_host_cpu_name(),
        "avx512": bool(llvm.get_host_cpu_features().get("avx512f")),
        "cores": os.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30),
    }


def _commit(project: Path) -> str | None:
    """The commit, followed by -dirty if tracked files differ from it. None outside a git checkout."""
    if not shutil.which("git"):
        return None
    command = ["git", "-C", str(project), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
