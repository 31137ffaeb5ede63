"""What a study has finished, so that it can go on from there."""

import hashlib
import json
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

import kgml
from kgml.base.errors import DataError, UsageError
from kgml.base.files import writing_file
from kgml.base.settings import several
from kgml.loaders.files import companions, origin, visible_files
from kgml.loaders.reading import Reading
from kgml.study.settings import PATH_KEYS

LEDGER = "study.json"


class _Entry(BaseModel):
    key: str = ""
    """A hash of all that decides the outcome. Empty until the work is done."""
    stamp: str = ""
    """New whenever the work is done again."""
    files: list[str] = []


_ENTRIES = TypeAdapter(dict[str, _Entry])


def contents(options: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The name and hash of each local file that these settings read."""
    items = [item for key in PATH_KEYS for item in several(options.get(key) or [])]
    paths = [path for path in map(Path, map(str, items)) if path.is_absolute()]
    files = [file for path in paths for file in (visible_files(path, Reading()) if path.is_dir() else [path])]
    return [(part.name, origin(part).digest or "") for file in files for part in (file, *companions(file))]


class Ledger:
    """The file study.json in a study's folder. A folder with other files and no ledger is refused."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / LEDGER
        self.entries: dict[str, _Entry] = {}
        for link in filter(Path.is_symlink, folder.rglob("*") if self.path.exists() else ()):
            raise UsageError(f"{link} is a link, which could lead a study out of its folder. Remove it.")
        if self.path.is_file():
            try:
                self.entries = _ENTRIES.validate_json(self.path.read_bytes())
            except ValidationError:
                raise DataError(f"{self.path} is damaged, or not kgml's. Give -o a new folder.") from None
        elif self._listing():
            raise UsageError(f"{folder} is not empty, and no study wrote it. Give -o a new folder.")

    def save(self) -> None:
        with writing_file(self.path) as partial:
            partial.write_bytes(_ENTRIES.dump_json(self.entries, indent=1))

    def stamp(self, name: str) -> str:
        return self.entries[name].stamp

    def ensure(self, name: str, inputs: object, work: Callable[[], object], *, clear: bool = False) -> bool:
        """Do the work, unless it was finished with these inputs and its files are there. Says if it did.

        With `clear`, the files that it made last time are removed first.
        """
        text = json.dumps([kgml.__version__, inputs], sort_keys=True, default=str)
        key, old = hashlib.sha256(text.encode()).hexdigest(), self.entries.get(name, _Entry())
        before = self._listing()
        if old.key == key and before.keys() >= set(old.files):
            return False
        entry = self.entries[name] = _Entry(files=old.files)
        self.save()
        # Only what the listing holds is removed, so a ledger cannot name a file outside its folder.
        for file in before.keys() & old.files if clear else ():
            (self.folder / file).unlink()
            del before[file]
            with suppress(OSError):
                (self.folder / file).parent.rmdir()
        try:
            work()
            entry.key, entry.stamp = key, secrets.token_hex(8)
        finally:
            after = self._listing()
            entry.files = sorted(
                f for f in after if (f not in before if clear else after[f] != before.get(f))
            )
            self.save()
        return True

    def _listing(self) -> dict[str, int]:
        """When each visible file was last written. Links are not followed."""
        files = {path.relative_to(self.folder).as_posix(): path for path in self.folder.rglob("*")}
        return {
            name: path.lstat().st_mtime_ns
            for name, path in files.items()
            if name != LEDGER and "/." not in f"/{name}" and not path.is_dir()
        }
