"""Where the study keeps its replicates and its interval limits."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from subforest.papers.behning.design import Cell, Design, fingerprint, number
from subforest.simulation.chunks import Arrays, Store

_FIELDS = {"setup": "[A-Za-z0-9_]+", "q": "[0-9.e+-]+", "b": "[0-9.e+-]+", "method": "[a-z_]+"}
CHUNK = Store("setup{setup}/q{q}_b{b}/{method}_{key}_{first}-{last}.npz", **_FIELDS)
LIMITS = Store("setup{setup}/limits_q{q}_{key}.npz", **_FIELDS)


def limits_path(folder: Path, design: Design, setup: str, q: float) -> Path:
    key = fingerprint(design.population(setup))
    return folder / LIMITS.template.format(setup=setup, q=number(q), key=key)


def plan(folder: Path, design: Design, size: int, check: bool = True) -> list[Path]:
    """The chunks that cover the design. With `check`, bad files on disk are set aside first."""
    for path in {limits_path(folder, design, cell.setup, cell.q) for cell in design.cells()}:
        if check and path.exists():
            LIMITS.check(path)
    return [
        path
        for cell in design.cells()
        for path in CHUNK.plan(folder, _fields(design, cell), design.replicates_of(cell.method), size, check)
    ]


def read_cells(design: Design, paths: list[Path]) -> Iterator[tuple[Cell, Arrays]]:
    """Each cell with its replicates, in the design's order, from the chunks that `plan` chose."""
    files = defaultdict(list)
    for path in paths:
        setup, q, b, method, *_ = CHUNK.fields(path).values()
        files[Cell(setup, float(q), float(b), method)].append(path)
    for cell in design.cells():
        yield cell, CHUNK.join(files[cell], _fields(design, cell), design.replicates_of(cell.method))


def _fields(design: Design, cell: Cell) -> dict[str, str]:
    key = fingerprint(design.recipe(cell.setup, cell.method))
    return cell._asdict() | {"q": number(cell.q), "b": number(cell.b), "key": key}
