"""Writes that are whole or absent."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kgml.base.errors import UsageError


@contextmanager
def _beside(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".kgml-", suffix=".partial", dir=path.parent))
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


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

    The caller decides first whether what is at `path` may be replaced.
    """
    with _beside(path) as scratch:
        fresh, old = scratch / "new", scratch / "old"
        fresh.mkdir()
        yield fresh
        try:
            if path.exists():
                path.rename(old)
            fresh.rename(path)
        finally:
            if old.exists() and not path.exists():
                old.rename(path)
