"""What makes a snapshot stand alone: the study's code and config, its packages, and a record of the run."""

import json
import shutil
import subprocess
from importlib.metadata import distributions, version
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from subforest.core.fingerprint import imported_files
from subforest.reports.pipeline.runs import describe_run
from subforest.simulation.design.study import Study, contents_hash, names_a_file, sourced_files
from subforest.simulation.options import map_texts
from subforest.simulation.results import gather_by_scenario
from subforest.simulation.run.environments import locked
from subforest.simulation.run.plan import Plan

_CODE = (".py", ".r")
_R_PACKAGES = 'write.csv(installed.packages()[, c("Package", "Version")], row.names = FALSE)'
_README = """# Snapshot of the study {name}

Open `report.html`. `record.json` says when, how and from which commit the results were made.

To run the study again, with Python {python} and a checkout of subforest {version} at that commit:

```sh
pip install --no-deps -r environment/requirements.txt CHECKOUT
subforest init again && cp -R files/. again && cd again
snakemake {target} --cores 2 --configfile snapshot.yaml
```

`environment/` also lists the packages of R and of any conda environment, if the study used them. Data files
are never copied, since they may hold patients; the record has their names and hashes.
"""


def write_provenance(
    folder: Path, plan: Plan, config: dict[str, Any], target: str, home: Path, more: dict[str, Any]
) -> None:
    """`config` reruns the study under the Snakemake `target`. `more` goes into the record."""
    values: list[str] = []
    map_texts(values.append, config)
    study, named = plan.study, list(dict.fromkeys(filter(names_a_file, values)))
    environments = {method.conda for method in study.methods if method.conda}
    places = {file: _place(Path(file), home) for file in named}
    kept = [file for file in named if file.lower().endswith((*_CODE, ".md")) or file in environments]
    copies = {Path(file): places[file] for file in kept}
    for file in map(Path, kept):
        others = imported_files(file) if file.suffix == ".py" else sourced_files(file)
        copies |= {other: _place(other, home) for other in others}
    for source, place in copies.items():
        (folder / "files" / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / "files" / place)
    renamed = {file: place.as_posix() for file, place in places.items()}
    # An environment's name, unlike its folder, says nothing of this machine.
    renamed |= {conda: Path(conda).name for conda in environments if Path(conda).is_dir()}
    config = map_texts(lambda text: renamed.get(text, text), config)
    record = describe_run(config, Path(plan.folder).parent / "runs", _timings(plan) | more)
    record |= {"fingerprint": plan.fingerprint, "methods_left_out": plan.left_out}
    record["data_files"] = {str(places[file]): contents_hash(file) for file in named if file not in kept}
    words = {"name": study.name, "version": version("subforest"), "python": record["versions"]["python"]}
    texts = {
        "README.md": _README.format(**words, target=target),
        "record.json": json.dumps(record, indent=2) + "\n",
        "files/snapshot.yaml": yaml.safe_dump(config, sort_keys=False, default_flow_style=None),
        **{f"environment/{name}": text for name, text in _environment(study).items()},
    }
    for name, text in texts.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def _timings(plan: Plan) -> dict[str, Any]:
    fits = pd.concat(own for own, _ in gather_by_scenario(plan.store))
    methods = fits.assign(failed=fits["failure"] != "").groupby("method", observed=True)
    table = methods.agg(fits=("failed", "size"), failed=("failed", "sum"), seconds=("seconds", "sum"))
    return {"methods": table.round(2).to_dict("index")}


def _environment(study: Study) -> dict[str, str]:
    installed = {each.name.lower(): each.version for each in distributions() if each.name != "subforest"}
    files = {"requirements.txt": "".join(f"{name}=={installed[name]}\n" for name in sorted(installed))}
    if shutil.which("Rscript") and any(method.part.is_r and not method.conda for method in study.methods):
        files["r-packages.csv"] = subprocess.check_output(["Rscript", "-e", _R_PACKAGES], encoding="utf-8")
    return files | {f"conda-{each.name}.txt": locked(each.conda) for each in study.methods if each.conda}


def _place(file: Path, home: Path) -> Path:
    """Where a file goes among the snapshot's: as it lay in the working folder, or beside the Snakefile."""
    file = file.resolve()
    roots = [root for root in (Path.cwd(), home.resolve()) if file.is_relative_to(root)]
    return file.relative_to(roots[0]) if roots else Path("elsewhere", file.parent.name, file.name)
