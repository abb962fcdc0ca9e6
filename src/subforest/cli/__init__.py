"""The `subforest` command. Each command imports the heavy libraries only when it runs."""

import atexit
import codecs
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from subforest.cli import commands, jobs
from subforest.cli.flags import WithHeadings, with_flags
from subforest.cli.init import init
from subforest.core.errors import InputError
from subforest.core.notes import NoteWarning
from subforest.core.phrases import entered_by

_SIGNS = {"≥": ">=", "≤": "<=", "≠": "!=", "−": "-", "–": "-", "×": "x", "“": '"', "”": '"', "²": "^2"}

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # rich alone takes longer to import than --help may take
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"subforest {version('subforest')}")
        raise typer.Exit


@app.callback()
def _subforest(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Absolute risk when events compete: fit a model, predict from it, and validate any model's risks."""


app.command("incidence", cls=WithHeadings, no_args_is_help=True)(with_flags(commands.incidence, "cohort"))
app.command("fit", cls=WithHeadings, no_args_is_help=True)(with_flags(commands.fit, "cohort"))
app.command("predict", cls=WithHeadings, no_args_is_help=True)(
    with_flags(commands.predict, "model", "cohort")
)
app.command("serve", no_args_is_help=True)(with_flags(commands.serve, "model"))
app.command("validate", cls=WithHeadings, no_args_is_help=True)(with_flags(commands.validate, "cohort"))
app.command("example", no_args_is_help=True)(with_flags(commands.example, "name"))
app.command("init", no_args_is_help=True)(init)
app.command("run", hidden=True)(jobs.run)
app.command("fit-study", hidden=True)(jobs.fit_study)


@contextmanager
def plain_errors() -> Iterator[None]:
    """End with one sentence and no traceback on anything that the user can mend. Warnings take one line."""
    shown = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        text = _printable(str(message))
        if "missing from font" in text:  # matplotlib warns for each character in each figure
            text = "The figures' font lacks some characters of your names; the tables show them."
        if text not in shown:
            shown.add(text)
            print(f"Warning: {text}", file=sys.stderr)

    with warnings.catch_warnings(), entered_by("command"):
        warnings.showwarning = show
        warnings.simplefilter("always", NoteWarning)  # notes are output, whatever else is silenced
        try:
            yield
        except InputError as error:
            _stop(*str(error).split("\n"))
        except OSError as error:
            _stop(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
        except MemoryError:
            _stop("There is not enough memory for this input; nothing was written.")


def main(app: typer.Typer = app) -> None:
    _suit_the_locale()
    gc.set_threshold(500_000)  # imports and figures make many small objects; collecting often costs a second
    # A scheduler's SIGTERM unwinds like Ctrl-C, so that drafts are removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    atexit.register(gc.freeze)  # or Python spends a tenth of a second on garbage as it ends
    # Typer builds every command that it knows of, though only one is run.
    named = [command for command in app.registered_commands if [command.name] == sys.argv[1:2]]
    app.registered_commands = named or app.registered_commands
    with plain_errors():
        app(prog_name="subforest")


def _suit_the_locale() -> None:
    """A character that the output's encoding lacks is spelled in others: ≥ as >=, at worst by its code.

    Arguments that an ASCII locale cannot read are taken as UTF-8, which Python must be told as it starts.
    """
    if sys.getfilesystemencoding() == "ascii" and not "".join(sys.argv).isascii():
        os.execv(sys.executable, [sys.executable, "-Xutf8", *sys.orig_argv[1:]])
    codecs.register_error("spelled", _spelled)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="spelled")


def _spelled(error: Any) -> tuple[str, int]:
    character = error.object[error.start]
    return _SIGNS.get(character) or ascii(character)[1:-1], error.start + 1


def _stop(*messages: str) -> None:
    for message in messages:
        print(f"Error: {_printable(message)}", file=sys.stderr)
    sys.exit(1)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
