"""The record of how results were made: each run of the pipeline, the versions and the hardware."""

import json
import os
import platform
import shutil
import subprocess
import time
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path, PurePath
from typing import Any

from subforest.core.files import atomic
from subforest.reports.common.page import PACKAGES
from subforest.simulation.options import map_texts


class RunLog:
    """One file per run of the pipeline that had work to do. A run that was killed has no wall time."""

    def __init__(self, folder: Path, cores: int | None, project: Path) -> None:
        self.path = folder / f"{time.time_ns()}.json"
        self.entry: dict[str, Any] = {"started": time.time(), "cores": cores, "commit": _commit(project)}
        self._write(None)

    def finish(self) -> None:
        self._write(round(time.time() - self.entry["started"], 1))

    def _write(self, wall_seconds: float | None) -> None:
        with atomic(self.path) as draft:
            draft.write_text(json.dumps(self.entry | {"wall_seconds": wall_seconds}), "utf-8")


def describe_run(config: dict[str, Any], runs: Path, timings: dict[str, Any]) -> dict[str, Any]:
    """Config, commit, versions, hardware and time. It names no path or host of this machine."""
    entries = [json.loads(path.read_bytes()) for path in sorted(runs.glob(f"{'[0-9]' * 19}.json"))]
    if entries and entries[-1]["wall_seconds"] is None:  # the run that is taking this snapshot
        entries[-1]["wall_seconds"] = round(time.time() - entries[-1]["started"], 1)
    for entry in entries:
        entry["started"] = datetime.fromtimestamp(entry["started"], UTC).isoformat(timespec="seconds")
    packages = {name: version(name) for name in (*PACKAGES, "snakemake")}
    return {
        "commit": entries[-1]["commit"] if entries else None,
        "wall_seconds": round(sum(entry["wall_seconds"] or 0 for entry in entries), 1),
        "runs": entries,
        **timings,
        "hardware": _hardware(),
        "versions": {"python": platform.python_version()} | packages,
        "config": map_texts(_without_folder, config),
    }


def _without_folder(text: str) -> str:
    return PurePath(text).name if os.path.isabs(text) or text.startswith(("..", "~")) else text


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
    return subprocess.run(command, capture_output=True, encoding="utf-8").stdout.strip() or None
