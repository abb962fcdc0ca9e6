"""`./run` needs no compiler, on any Python that the README names."""

import re
import tomllib
from pathlib import Path

import pytest
from packaging import tags
from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename

PROJECT = Path(__file__).parents[1]
SETTINGS, LOCK = (tomllib.loads((PROJECT / name).read_text()) for name in ("pyproject.toml", "uv.lock"))
MINORS = [
    minor for minor in range(30) if f"3.{minor}" in SpecifierSet(SETTINGS["project"]["requires-python"])
]
GLIBC = ["manylinux1", "manylinux2010", "manylinux2014", *(f"manylinux_2_{n}" for n in range(5, 29))]
SYSTEMS = {
    ("linux", "Linux", "x86_64"): [f"{name}_x86_64" for name in GLIBC],
    ("darwin", "Darwin", "arm64"): list(tags.mac_platforms((14, 0), "arm64")),
}
PURE_PYTHON = {"connection-pool"}  # it has no wheel, and nothing to compile


def installed(environment):
    """The packages of the lock that `./run` installs on such a system."""
    pending, seen = [{"name": "subforest", "extra": ["pipeline", "dev"]}], []
    while pending:
        need = pending.pop()
        if need in seen or ("marker" in need and not Marker(need["marker"]).evaluate(environment)):
            continue
        seen.append(need)
        for package in LOCK["package"]:
            if package["name"] == need["name"] and need.get("version") in (None, package["version"]):
                groups = package.get("optional-dependencies", {}) | package.get("dev-dependencies", {})
                pending += package.get("dependencies", [])
                pending += [other for extra in need.get("extra", []) for other in groups[extra]]
                yield package


def test_the_readme_names_the_pythons_that_install():
    named = re.search(r"Python 3\.(\d+) to 3\.(\d+)", (PROJECT / "README.md").read_text())
    assert tuple(map(int, named.groups())) == (MINORS[0], MINORS[-1])


@pytest.mark.parametrize("system", SYSTEMS, ids=lambda system: system[0])
@pytest.mark.parametrize("minor", MINORS)
def test_the_lock_has_a_wheel_of_everything_that_would_be_compiled(minor, system):
    environment = dict(zip(("sys_platform", "platform_system", "platform_machine"), system, strict=True))
    environment |= {"python_version": f"3.{minor}", "python_full_version": f"3.{minor}.2"}
    usable = {
        *tags.cpython_tags((3, minor), [f"cp3{minor}"], SYSTEMS[system]),
        *tags.compatible_tags((3, minor), f"cp3{minor}", SYSTEMS[system]),
    }
    has_wheel = {
        package["name"]: any(
            usable & parse_wheel_filename(wheel["url"].rpartition("/")[2])[3]
            for wheel in package.get("wheels", [])
        )
        for package in installed(environment)
    }
    assert {"numba", "llvmlite", "snakemake", "scikit-survival", "pytest"} <= set(has_wheel)
    uncompiled = SETTINGS["tool"]["uv"]["config-settings-package"]
    built = {name for name, found in has_wheel.items() if not found} - PURE_PYTHON - {"subforest"}
    assert built <= {name for name, how in uncompiled.items() if "--skip-build" in how.values()}
