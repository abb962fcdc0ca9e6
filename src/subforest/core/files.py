"""Results appear whole or not at all, and never in place of an input."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from subforest.core.errors import InputError
from subforest.core.phrases import listing

StrPath = str | os.PathLike[str]


@contextmanager
def atomic(path: StrPath, inputs: Iterable[StrPath] = ()) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which becomes `path` if the block succeeds.

    Missing folders are made. A device or a pipe cannot be replaced, so it is yielded as it is.
    """
    path = Path(path)
    _check_target(path, inputs)
    if path.exists() and not path.is_file():
        try:
            yield path
        except OSError as error:
            raise _about(error, path, path) from None
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".partial-{secrets.token_hex(6)}{path.suffix}")
    try:
        draft.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        _flush(draft)
        os.replace(draft, target)
    except OSError as error:
        raise _about(error, draft, path) from None
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: StrPath, inputs: Iterable[StrPath] = (), stale: Iterable[str] = ()) -> Iterator[Path]:
    """Yield an empty folder, whose files all move into `path` if the block succeeds.

    Other files in `path` stay, but for those that match a glob pattern in `stale`: outputs of an earlier
    run that would pass for this one's. Enter it before long work, so that a bad path fails at once.
    """
    path, inputs = Path(path), list(inputs)
    target = path.resolve()
    if target.exists() and not target.is_dir():
        raise InputError(f"{path} is a file, but the results need a folder.")
    home = next(folder for folder in (target, *target.parents) if folder.exists())
    scratch = home / f".partial-{secrets.token_hex(6)}"
    draft = scratch / "new"
    try:
        draft.mkdir(parents=True)
        yield draft
        names = [file.relative_to(draft) for file in sorted(draft.rglob("*")) if file.is_file()]
        for name in names:
            _check_target(path / name, inputs)
            _flush(draft / name)
        if target.exists():
            old = (file for pattern in stale for file in target.glob(pattern) if file.is_file())
            outdated = [file.relative_to(target) for file in old if not _is_input(file, inputs)]
            _swap(list(dict.fromkeys(names + outdated)), draft, target, scratch)
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            os.replace(draft, target)
    except OSError as error:
        raise _about(error, scratch, path) from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def spare_other_files(folder: Path, names: Iterable[str], mark: str) -> None:
    """Refuse a folder with files of these names, unless the file `mark` shows them to be an earlier run's."""
    taken = [name for name in names if (folder / name).exists()]
    if taken and not (folder / mark).exists():
        raise InputError(
            f"{folder} holds files that the results would replace ({listing(taken)}): choose another --out."
        )


def _swap(names: list[Path], draft: Path, target: Path, attic: Path) -> None:
    """Move the old files aside and the new ones in. If anything interrupts, move them all back."""
    moves = [(target / name, attic / str(i)) for i, name in enumerate(names) if (target / name).exists()]
    moves += [(draft / name, target / name) for name in names if (draft / name).exists()]
    begun = []
    try:
        for source, destination in moves:
            destination.parent.mkdir(parents=True, exist_ok=True)
            begun.append((source, destination))
            os.replace(source, destination)
    except BaseException:
        for source, destination in reversed(begun):
            if not source.exists():
                os.replace(destination, source)
        raise


def _check_target(path: Path, inputs: Iterable[StrPath]) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder, but this result needs a file name.")
    if _is_input(path, inputs):
        raise InputError(f"{path} is an input, and a result would overwrite it: choose another --out.")


def _is_input(path: Path, inputs: Iterable[StrPath]) -> bool:
    return path.exists() and any(os.path.exists(file) and path.samefile(file) for file in inputs)


def _flush(path: Path) -> None:
    """A full disk may show only when the data reach it."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _about(error: OSError, draft: Path, path: Path) -> OSError:
    """The error, naming the path that the user gave in place of the temporary one."""
    if error.errno and (error.filename is None or str(error.filename).startswith(str(draft))):
        return OSError(error.errno, os.strerror(error.errno), str(path))
    return error
