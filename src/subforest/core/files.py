"""Results appear whole or not at all, and replace only what the same command wrote before.

A command leaves a hidden record beside its results, with a hash of each. A file is the command's own for as
long as its contents match that record. Each command, and each single file, has a record to itself, so jobs
that share a folder need no lock.
"""

import hashlib
import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from subforest.core.errors import InputError
from subforest.core.phrases import listing, option

StrPath = str | os.PathLike[str]
_RECORD = ".subforest-{}.json"


@contextmanager
def atomic(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces any file at `path` if the block succeeds.

    This is for files within a draft, and for paths that a program names. A path from the command line goes
    through `result_file`. Missing folders are made. A device or a pipe is yielded as it is.
    """
    path = Path(path)
    _check_target(path)
    if path.exists() and not path.is_file():
        with _named(path, path):
            yield path
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".partial-{secrets.token_hex(6)}{path.suffix}")
    try:
        with _named(draft, path):
            draft.touch(exist_ok=False)
            if target.exists():
                shutil.copymode(target, draft)
            yield draft
            _flush(draft)
            os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def result_folder(
    path: StrPath, command: str | None = None, *, names: Iterable[str] = (), inputs: Iterable[StrPath] = ()
) -> Iterator[Path]:
    """Yield an empty folder, whose files all move into `path` if the block succeeds.

    They take the place of all that `command` wrote there before. Any other file stays, and if one is in the
    way, an InputError with the code "not-ours" leaves everything as it was. Enter the block before the long
    work, and give the `names` that are sure to be written, so that the refusal comes at once.

    Without a command there is no record, and nothing is replaced. That suits a job of the pipeline, whose
    outputs Snakemake has removed.
    """
    with result_folders([path], command, names=names, inputs=inputs) as (draft,):
        yield draft


@contextmanager
def result_folders(
    paths: Sequence[StrPath],
    command: str | None = None,
    *,
    names: Iterable[str] = (),
    inputs: Iterable[StrPath] = (),
) -> Iterator[list[Path]]:
    """`result_folder` for several folders, which change together or not at all. `names` lie in the first."""
    first, *others = map(Path, paths)
    inputs = list(inputs)
    with ExitStack() as stack:
        places = [_Destination(first, command, inputs, stack)]
        drafts = [places[0].draft]
        for number, path in enumerate(others, 2):
            if path.resolve().is_relative_to(first.resolve()):
                drafts.append(drafts[0] / path.resolve().relative_to(first.resolve()))
                drafts[-1].mkdir(parents=True, exist_ok=True)
            else:
                places.append(_Destination(path, command and f"{command}-{number}", inputs, stack))
                drafts.append(places[-1].draft)
        for place in places:
            # An edited result is refused even if this run may not write it: it would pass for this run's.
            place.check([*(names if place is places[0] else ()), *place.recorded()])
        yield drafts
        _move([move for place in places for move in place.moves()])


@contextmanager
def result_file(
    path: StrPath, command: str, *, inputs: Iterable[StrPath] = (), force: bool | None = None
) -> Iterator[Path]:
    """`result_folder` for one file, whose draft has the same name.

    `force` replaces any file but an input. It is None for a command that has no such option.
    """
    path, inputs = Path(path), list(inputs)
    _check_target(path, inputs)
    with ExitStack() as stack:
        if _is_stream(path):
            draft = Path(stack.enter_context(tempfile.TemporaryDirectory())) / path.name
            yield draft
            with _named(path, path), draft.open("rb") as source, path.open("ab") as stream:
                shutil.copyfileobj(source, stream)
            return
        target = path.resolve() if path.is_symlink() else path
        label = f"{command}-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:8]}"
        place = _Destination(target.parent, label, inputs, stack, shown=path, force=force)
        place.check([target.name])
        yield place.draft / target.name
        _move(place.moves())


def recorded_hashes(file: Path) -> set[str]:
    """The hashes that any record gives this file. A result's record is in its folder, or the one above."""
    return {
        digest
        for folder in file.parents[:2]
        for record in folder.glob(_RECORD.format("*"))
        if (digest := _read_record(record).get(file.relative_to(folder).as_posix()))
    }


def is_ours(file: Path) -> bool:
    """Whether nothing of the user's would be lost with this file."""
    return not os.path.lexists(file) or _digest(file) in {_EMPTY, *recorded_hashes(file)}


def claim(files: Iterable[Path], label: str, ours: bool = True) -> None:
    """Add files that were written in another way to the record `label` beside them, or take them out."""
    for file in files:
        record = file.with_name(_RECORD.format(label))
        hashes = _read_record(record)
        if ours and (digest := _digest(file)) and digest not in recorded_hashes(file):
            hashes[file.name] = digest
        elif ours or not hashes.pop(file.name, None):
            continue
        with atomic(record) as draft:
            draft.write_text(json.dumps(hashes, indent=0) + "\n", "utf-8")


def _read_record(path: Path) -> dict[str, str]:
    """A record that cannot be read claims no file."""
    try:
        return {
            name: digest
            for name, digest in dict(json.loads(path.read_bytes())).items()
            if not Path(name).is_absolute() and ".." not in Path(name).parts
        }
    except (OSError, ValueError, TypeError):
        return {}


class _Destination:
    """A folder that results go to, with their draft on the same disk. `stack` removes what is left of it."""

    def __init__(
        self,
        folder: Path,
        label: str | None,
        inputs: list[StrPath],
        stack: ExitStack,
        shown: Path | None = None,
        force: bool | None = None,
    ) -> None:
        self.folder, self.inputs, self.force = folder, inputs, force
        self.record = label and _RECORD.format(label)
        target = folder.resolve()
        if target.exists() and not target.is_dir():
            raise InputError(f"{folder} is a file, but the results need a folder.")
        home = next(parent for parent in (target, *target.parents) if parent.exists())
        self.scratch = home / f".partial-{secrets.token_hex(6)}"
        self.draft = self.scratch / "new"
        stack.callback(shutil.rmtree, self.scratch, ignore_errors=True)
        stack.enter_context(_named(self.scratch, shown or folder))
        self.draft.mkdir(parents=True)

    def recorded(self) -> dict[str, str]:
        """The hash of each file that the last run wrote."""
        return _read_record(self.folder / self.record) if self.record else {}

    def check(self, names: Iterable[str]) -> None:
        """Refuse unless results may take these names. An empty file has nothing to lose."""
        recorded, taken = self.recorded(), []
        for name in dict.fromkeys(names):
            file = self.folder / name
            _check_target(file, self.inputs)
            if os.path.lexists(file) and _digest(file) not in (recorded.get(name, _EMPTY), _EMPTY):
                taken.append(file)
        if taken and not self.force:
            them = "it" if len(taken) == 1 else "them"
            other = "write elsewhere" if self.force is None else f"add {option('force')}"
            raise InputError(
                f"The results would replace {listing(taken, 3)}, which this command has no record of "
                f"writing, or which changed since: move or delete {them}, or {other}.",
                code="not-ours",
            )

    def moves(self) -> list[tuple[Path, Path]]:
        """The old files go aside and the new ones in. At every step, the record covers the files in place."""
        files = [file for file in sorted(self.draft.rglob("*")) if file.is_file()]
        hashes = {file.relative_to(self.draft).as_posix(): _digest(file) for file in files}
        old, new = [*self.recorded(), *hashes], list(hashes)
        self.check(old)
        if self.record:
            old.append(self.record)
            if hashes:
                (self.draft / self.record).write_text(json.dumps(hashes, indent=0) + "\n", "utf-8")
                new.insert(0, self.record)
        for name in new:
            _flush(self.draft / name)
            if (self.folder / name).is_file():
                shutil.copymode(self.folder / name, self.draft / name)
        present = [self.folder / name for name in dict.fromkeys(old) if (self.folder / name).exists()]
        aside = [(file, self.scratch / str(number)) for number, file in enumerate(present)]
        return aside + [(self.draft / name, self.folder.resolve() / name) for name in new]


_EMPTY = hashlib.sha256().hexdigest()


def bytes_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _digest(path: Path) -> str | None:
    """The file's hash, or None for a link or a pipe, which no command makes."""
    return bytes_hash(path) if path.is_file() and not path.is_symlink() else None


def _move(moves: list[tuple[Path, Path]]) -> None:
    """Move all these files or, if anything interrupts, move them back."""
    begun = []
    try:
        for source, destination in moves:
            destination.parent.mkdir(parents=True, exist_ok=True)
            begun.append((source, destination))
            os.replace(source, destination)
    except BaseException:
        for source, destination in reversed(begun):
            if not source.exists() and destination.exists():
                os.replace(destination, source)
        raise


def _check_target(path: Path, inputs: Iterable[StrPath] = ()) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder, but this result needs a file name.")
    if path.exists() and any(os.path.exists(file) and path.samefile(file) for file in inputs):
        raise InputError(f"{path} is an input, and a result would overwrite it: write elsewhere.")


def _is_stream(path: Path) -> bool:
    """A device or a pipe. /dev/stdout is one even where the shell has pointed it at a file."""
    devices = (Path("/dev"), Path("/dev/fd").resolve())
    return path.exists() and (not path.is_file() or path.parent.resolve() in devices)


def _flush(path: Path) -> None:
    """A full disk may show only when the data reach it."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def _named(draft: Path, path: Path) -> Iterator[None]:
    """Errors name the path that the user gave, in place of the temporary one."""
    try:
        yield
    except OSError as error:
        if error.errno and (error.filename is None or str(error.filename).startswith(str(draft))):
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from None
        raise
