"""Writes that are whole or absent, however the process ends.

What will become NAME is written in a hidden folder beside it, under a lock that ends with the process. So
two writers of one name take turns, and a hidden folder whose lock is free was left by one that was killed.
"""

import errno
import hashlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from kgml.base.errors import UsageError

_WAIT_FOR_FOLDER_S = 1
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _lock_of(path: Path) -> Path:
    return path.with_name(f".kgml-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]}.lock")


def _clear(scratch: Path) -> None:
    """Remove a hidden folder. If it holds what was moved aside for something that never came, put that back."""
    if (scratch / "new").exists() and not (scratch.is_symlink() or (scratch / "old").is_symlink()):
        for old in (scratch / "old").glob("*"):
            taken = os.path.lexists(scratch.with_name(old.name))
            old.rename(scratch.with_name(f"{old.name}-old-{secrets.token_hex(4)}" if taken else old.name))
    shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def _holding(lock: Path, wait_s: float) -> Iterator[None]:
    with FileLock(lock, timeout=wait_s):
        try:
            _clear(lock.with_suffix(".partial"))
            yield
        finally:
            _clear(lock.with_suffix(".partial"))
            with suppress(OSError):
                lock.unlink()


def tidy(folder: Path) -> None:
    """Undo what killed writers left in a folder. Those that still run are left alone."""
    for lock in {path.with_suffix(".lock") for path in folder.glob(".kgml-*.[lp]*")}:
        with suppress(OSError), _holding(lock, 0):
            pass


def is_being_written(path: Path) -> bool:
    tidy(path.parent)
    return _lock_of(path).exists()


@contextmanager
def locked(path: Path, wait_s: float = -1) -> Iterator[None]:
    """Keep every other kgml process from writing `path`. By default, wait for any that is doing so."""
    path.parent.mkdir(parents=True, exist_ok=True)
    tidy(path.parent)
    try:
        with _holding(_lock_of(path), wait_s):
            yield
    except Timeout:
        raise UsageError(
            f"Another command is writing {path}. Wait for it, or give -o another name."
        ) from None


@contextmanager
def _beside(path: Path, wait_s: float = -1) -> Iterator[Path]:
    scratch = _lock_of(path).with_suffix(".partial")
    try:
        with locked(path, wait_s):
            scratch.mkdir(mode=0o700)
            yield scratch
    except OSError as error:
        # A full disk comes with no name, or with a hidden one.
        if error.errno and (scratch.stem in str(error.filename) or error.errno in _NO_ROOM):
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
        raise


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A temporary folder that a later command removes if this one is killed."""
    with _beside(Path(parent or tempfile.gettempdir(), f"kgml-{secrets.token_hex(8)}")) as scratch:
        yield scratch


@contextmanager
def writing_file(path: Path) -> Iterator[Path]:
    """Give a temporary path with the same name, which becomes `path` if the block succeeds."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Give the name of a file to write.")
    with _beside(path) as scratch:
        yield scratch / path.name
        (scratch / path.name).replace(path)


@contextmanager
def writing_folder(path: Path) -> Iterator[Path]:
    """Give an empty folder, which takes the place of `path` if the block succeeds.

    The caller decides first whether what is at `path` may be replaced. A second writer is refused.
    """
    with _beside(path, _WAIT_FOR_FOLDER_S) as scratch:
        fresh, old = scratch / "new", scratch / "old"
        fresh.mkdir()
        yield fresh
        if os.path.lexists(path):
            old.mkdir()
            path.rename(old / path.name)
        fresh.rename(path)
