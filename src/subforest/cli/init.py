"""`subforest init`: sets up the Snakemake pipeline in a folder of the user's."""

import json
import shlex
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from subforest.core.errors import InputError
from subforest.core.files import result_folder
from subforest.core.phrases import listing

_PARTS = ("Snakefile", "workflow", "config", "studies", "envs", "profiles")
_ENVIRONMENT = Path("envs/subforest.yaml")


def init(
    folder: Annotated[Path, typer.Argument(help="The folder to set up. It is made if need be.")],
) -> None:
    """Set up the Snakemake pipeline in a folder: its rules, config, studies and Slurm profile.

    No file is overwritten.
    """
    files = _pipeline_files()
    if not (folder / "README.md").exists():  # a folder's own README is no obstacle
        files[Path("README.md")] = Path(__file__).with_name("pipeline_readme.md").read_bytes()
    present = [name for name in files if (folder / name).exists()]
    if changed := [name for name in present if (folder / name).read_bytes() != files[name]]:
        raise InputError(
            f"{folder} already has its own {listing(changed, 50)}: move them away, or choose another folder."
        )
    with result_folder(folder) as draft:
        for name in files.keys() - present:
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(files[name])
    print(f"The pipeline is in {folder}. Try it with:\n  cd {shlex.quote(str(folder))}")
    print("  snakemake --cores 2 --configfile config/quick.yaml")
    if not find_spec("snakemake"):
        print("Snakemake is missing: first install subforest again, with its extra [pipeline].")


def _pipeline_files() -> dict[Path, bytes]:
    """A wheel carries the files inside the package. An editable install leaves them in the checkout."""
    package = Path(__file__).parents[1]
    home = package / "pipeline" if (package / "pipeline").is_dir() else package.parents[1]
    found = [file for part in _PARTS for file in (home / part, *sorted((home / part).rglob("*")))]
    kept = [file for file in found if file.is_file() and "__pycache__" not in file.relative_to(home).parts]
    files = {file.relative_to(home): file.read_bytes() for file in kept}
    general = files[_ENVIRONMENT].partition(b"  - pip:\n")
    files[_ENVIRONMENT] = b"".join(general[:2]) + f"      {_own_requirement()}\n".encode()
    return files


def _own_requirement() -> str:
    """The line by which pip installs this very package again, for `--sdm conda`."""
    from importlib.metadata import distribution

    origin = json.loads(distribution("subforest").read_text("direct_url.json") or "null")
    if not origin:
        return "- /path/to/subforest.whl[pipeline]  # name the wheel that you installed"
    url = origin["url"]
    if "vcs_info" in origin:
        url = f"{origin['vcs_info']['vcs']}+{url}@{origin['vcs_info']['commit_id']}"
    return "- " + json.dumps(f"subforest[pipeline] @ {url}")
