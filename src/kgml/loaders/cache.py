"""What was read, kept until its source changes."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from platformdirs import user_cache_path

import kgml
from kgml.base import storage
from kgml.base.errors import KgmlError
from kgml.base.files import tidy

T = TypeVar("T")


def cache_folder() -> Path:
    return Path(os.environ.get("KGML_CACHE") or user_cache_path("kgml"))


def file_key(path: Path) -> list[object]:
    """Changes whenever the file does: the change time moves even when the modified time is set back."""
    status = path.stat()
    return [str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]


@cache
def code_key() -> object:
    """Changes whenever the code that reads files does, as between two commits of one version."""
    package = Path(kgml.__file__).parent
    modules = [*package.glob("loaders/**/*.py"), *package.glob("kg/*.py"), *package.glob("kg/writer/*.py")]
    return max(module.stat().st_mtime_ns for module in modules)


@cache
def _tidied(folder: Path) -> Path:
    tidy(folder)
    return folder


def _digest(key: object) -> str:
    return hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]


def cached(
    kind: type[T],
    key: object,
    compute: Callable[[], T],
    *,
    refresh: bool = False,
    keep: Callable[[T], bool] = lambda _: True,
    slot: object = None,
) -> T:
    """The stored dataclass for a JSON `key`, else what `compute` gives. A damaged entry is made again.

    A new entry takes the place of those with the same `slot`, such as what was read from a file before it changed.
    """
    prefix = "" if slot is None else _digest([kind.__name__, slot])[:16] + "-"
    path = _tidied(cache_folder()) / f"{prefix}{_digest([kgml.__version__, kind.__name__, key])}.zip"
    if not refresh:
        with suppress(KgmlError):
            return storage.load(kind, path)
    value = compute()
    # A full or read-only cache costs time on the next call, and nothing else.
    with suppress(OSError):
        if keep(value):
            storage.save(value, path)
            for stale in set(path.parent.glob(f"{prefix}*.zip")) - {path} if prefix else ():
                stale.unlink()
    return value
