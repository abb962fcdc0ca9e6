"""One look for every figure: journal sizes, Okabe and Ito's colour-blind-safe colours, plain-text labels.

Importing this module changes nothing. Draw inside `journal()`, which also works as a decorator::

    @journal()
    def calibration(table) -> Figure:
        figure = new_figure()
        ...

    save(calibration(table), folder / "calibration")  # calibration.png and calibration.pdf
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.text import Text

from subforest.core.files import atomic

if TYPE_CHECKING:
    from subforest.simulation.options import FigureOptions

PAGE = 7.2  # the width of a journal's page, in inches

BLACK, GREY, ORANGE, SKY, GREEN = "#000000", "#8c8c8c", "#e69f00", "#56b4e9", "#009e73"
BLUE, VERMILION, PURPLE, INDIGO, WINE = "#0072b2", "#d55e00", "#cc79a7", "#332288", "#882255"
PALETTE = [BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, GREY, BLACK]

APPROACH_COLOURS = {"ignoring": VERMILION, "accounting": BLUE}
STATUS_COLOURS = {0: GREY, 1: BLUE, 2: ORANGE}

_SETTINGS: Any = {
    "text.parse_math": False,  # a user's "$" stays a "$"
    "text.usetex": False,
    "font.family": "DejaVu Sans",
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.titley": 1.0,  # or every label is measured to place the title
    "axes.labelsize": 8,
    "figure.titlesize": 9.5,
    "figure.labelsize": 8.5,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7.5,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.prop_cycle": cycler(color=PALETTE),
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "savefig.dpi": 200,
    "svg.hashsalt": "subforest",
}
_SAVING: dict[str, Any] = {
    "pdf": {"metadata": {"CreationDate": None}},
    "svg": {"metadata": {"Date": None}},
    "tiff": {"pil_kwargs": {"compression": "tiff_lzw"}},
}


@contextmanager
def journal() -> Iterator[None]:
    """Apply the style, and restore the user's own settings afterwards."""
    with matplotlib.rc_context(_SETTINGS):
        yield


def new_figure(width: float = PAGE, height: float = 3.2) -> Figure:
    """An empty figure that pyplot knows nothing of, so it needs no screen and no closing."""
    return Figure(figsize=(width, height), layout="constrained")


@journal()
def render(figure: Figure, kind: str = "png", dpi: int | None = None) -> bytes:
    """The figure as the bytes of a file. The same figure gives the same bytes."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=dpi, **_SAVING.get(kind, {}))
    figure.set_layout_engine(None)  # the layout is the slow part, and once is enough
    return buffer.getvalue()


def save(figure: Figure, stem: Path, look: "FigureOptions | None" = None) -> None:
    """Write STEM.png and STEM.pdf, or the formats that `look` asks for, each whole or not at all."""
    if look and (look.width or look.height):
        width, height = figure.get_size_inches()
        figure.set_size_inches(look.width or width, look.height or height * (look.width or width) / width)
    if hasattr(Text, "set_fontfeatures"):  # from 3.11 on, a ligature makes a PDF embed its font a second time
        for text in figure.findobj(Text):
            text.set_fontfeatures(["-liga"])
    for kind in look.formats if look else ("png", "pdf"):
        with atomic(stem.with_name(f"{stem.name}.{kind}")) as temporary:
            temporary.write_bytes(render(figure, kind, look.dpi if look else None))
