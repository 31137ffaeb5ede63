"""A study's files: by path, or by the patterns of its table [files]."""

import glob
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os.path import exists  # Unlike Path's, this takes a label too long to be a file's name.
from pathlib import Path, PureWindowsPath
from typing import Any

from kgml.base.errors import UsageError, listed, unknown
from kgml.base.settings import several
from kgml.loaders.files import existing, is_output
from kgml.loaders.sources import is_file, is_remote
from kgml.study.file import Needed, at
from kgml.study.settings import PATH_KEYS

_REFERENCE = re.compile(r"\{([\w-]+)\}")


def references(settings: Mapping[str, Any]) -> list[str]:
    """The names of the files that these settings ask for, as "{name}"."""
    items = (str(item) for key in PATH_KEYS for item in several(settings.get(key, [])))
    return list(dict.fromkeys(match[1] for match in map(_REFERENCE.fullmatch, items) if match))


def matching(pattern: str, folder: Path) -> list[Path]:
    """Only *, ** and ? are wild, and case does not matter. What kgml wrote is passed over."""
    written = PureWindowsPath(pattern)
    if written.anchor or ".." in written.parts or not written.parts:
        raise UsageError(f'"{pattern}" should be a pattern inside the folder that --data names.')
    either = re.sub(
        "[A-Za-z[]", lambda letter: f"[{letter[0].lower()}{letter[0].upper()}]", written.as_posix()
    )
    found: dict[Path, Path] = {}
    for name in sorted(map(Path, glob.glob(either, root_dir=folder, recursive=True))):  # noqa: PTH207
        ours = any(is_output(folder / part) for part in (name, *name.parents[:-1]))
        if not ours and not name.name.startswith("~$") and (folder / name).exists():
            found.setdefault((folder / name).resolve(), folder / name)
    return list(found.values())


@dataclass(frozen=True)
class Files:
    folder: Path
    """What paths and patterns start from."""
    moved: bool
    """Whether a file in `folder` takes the place of a whole path that ends in its name."""
    needed: Mapping[str, Needed]
    found: Mapping[str, list[Path]]

    @classmethod
    def of(cls, needed: Mapping[str, Needed], folder: Path, given: Mapping[str, Any], moved: bool) -> "Files":
        """`given` has the paths of --file, which take the place of a search."""
        found = {}
        for name, paths in given.items():
            if name not in needed:
                raise unknown("entry in [files] called", name, needed)
            found[name] = [existing(str(path)).absolute() for path in several(paths)]
        for name in needed.keys() - found.keys():
            with at(f"files.{name}.find"):
                found[name] = next(filter(None, (matching(p, folder) for p in needed[name].find)), [])
        return cls(folder, moved, needed, found)

    def lacking(self, settings: Mapping[str, Any]) -> list[str]:
        """The files that these settings cannot do without, and that are not there."""
        for name in references(settings):
            if name not in self.found:
                raise unknown("entry in [files] called", name, self.found)
        return [name for name in references(settings) if not (self.found[name] or self.needed[name].optional)]

    def where_to_get(self, names: Iterable[str]) -> str:
        lines = (
            f"  {name}: nothing matches {listed(self.needed[name].find, 20)}. {self.needed[name].get}".rstrip()
            for name in names
        )
        return "\n".join(lines)

    def resolved(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The settings with a whole path for each file."""
        whole = dict(settings)
        for key in settings.keys() & PATH_KEYS:
            with at(key):
                alone = key == "cube" and "source" not in settings
                items = [path for item in several(settings[key]) for path in self._paths(key, item, alone)]
                if key in ("cube", "aliases") and len(items) > 1:
                    raise UsageError(
                        f"One is needed, and there are {len(items)}: {listed(items, 4)}. "
                        "Choose one with --file NAME=PATH, or give each a run with each = NAME."
                    )
                whole[key] = items[0] if key in ("cube", "aliases") and items else items or None
        return whole

    def _paths(self, key: str, item: object, alone: bool) -> list[str]:
        if not isinstance(item, str):
            raise UsageError(f"{item!r} should be text, in quotes.")
        if reference := _REFERENCE.fullmatch(item):
            return list(map(str, self.found[reference[1]]))
        if item.endswith(" given in Python>"):
            raise UsageError(f"The run was made from a {item[1:-1]}. Save that to a file, and name it here.")
        if "://" in item or item.startswith(("example:", "urn:")):
            return [item]
        written = PureWindowsPath(item)
        path = self.folder / Path(written.as_posix()).expanduser()
        near = [self.folder / written.name] if self.moved and written.anchor else []
        there = next((place for place in (*near, self.folder / item, path) if exists(place)), None)  # noqa: PTH110
        if key in ("cube", "features") and not (alone and there) and not is_file(str(there or path)):
            return [item]
        if there is None and key == "source" and is_remote(item):
            return [item]
        if there is None:
            raise UsageError(f'There is no file "{path}". Say where the files are with --data DIR.')
        return [str(there)]
