"""Reads a stored model of any kind."""

import zipfile
from pathlib import Path
from typing import Any

from subforest.core.files import StrPath
from subforest.models.base import model_file
from subforest.models.base.risk_model import RiskModel
from subforest.models.registry import KINDS


def load(path: StrPath) -> RiskModel:
    """Read a model of any kind. It predicts, but has none of the results that need the training rows.

    A .toml file is an equation, and so is the name of one that comes with the package: "kfre".

    >>> FineGray().fit(X, y).save("model.npz")
    >>> load("model.npz").predict_cif(X[:1], 5).round(2)
    array([[0.17]])
    """
    with model_file.reading(path):
        if equation := _equation_at(Path(path)):
            from subforest.models.regression.equation import Equation  # only then, as it is slow to import

            return Equation.read(equation)
        return restored(model_file.read(path))


def restored(contents: dict[str, Any]) -> RiskModel:
    return KINDS[contents["kind"]].build()._fill(contents)


def _equation_at(path: Path) -> Path | None:
    if path.suffix.lower() == ".toml" and not zipfile.is_zipfile(path):
        return path
    if path.exists():
        return None
    from subforest.models.regression.equation_file import PUBLISHED

    return {each.stem: each for each in PUBLISHED.glob("*.toml")}.get(str(path))
