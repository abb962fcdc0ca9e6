"""`subforest example`."""

import shlex
import sys
from enum import StrEnum
from typing import Annotated

from typer import Argument, Option

from subforest.cli import options
from subforest.core.errors import InputError
from subforest.core.files import result_file
from subforest.core.limits import MAX_ROWS
from subforest.examples import CREDITS, HORIZONS, KEYWORDS


class Name(StrEnum):
    flchain = "flchain"
    kidney = "kidney"


def example(
    name: Annotated[Name, Argument(metavar="NAME", help="flchain or kidney.", show_default=False)],
    out: options.OutFile,
    seed: Annotated[int, Option(metavar="N", min=0, help="kidney: each seed gives other patients.")] = 0,
    patients: Annotated[
        int | None, Option(metavar="N", min=1, max=MAX_ROWS, help="kidney: how many (default 13,489).")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace FILE even if it is no example.")] = False,
    quiet: options.Quiet = False,
) -> None:
    """Write an example cohort to a file.

    flchain is a real cohort of 7,874 subjects, with circulatory and other deaths; it needs scikit-survival.
    kidney is a synthetic registry of kidney failure and death, with dates, labels and missing lab values.
    """
    from subforest.examples.flchain import flchain
    from subforest.examples.kidney import PATIENTS, kidney_registry
    from subforest.reports.tables import table_writer

    if name == Name.flchain and (seed or patients):
        raise InputError("flchain is a real cohort, so --seed and --patients do not apply.")
    write = table_writer(out)
    with result_file(out, "example", force=force) as draft:
        write(flchain() if name == Name.flchain else kidney_registry(patients or PATIENTS, seed), draft)
    if not quiet:
        command = ["subforest", "fit", str(out)]
        for keyword, value in KEYWORDS[name].items():
            command += [f"--{keyword.replace('_', '-')}", value if isinstance(value, str) else value[0]]
        command += ["--horizon", str(HORIZONS[name]), "--out", f"{name}_fit"]
        print(CREDITS[name], f"Wrote {out}. To fit a forest:", shlex.join(command), sep="\n", file=sys.stderr)
