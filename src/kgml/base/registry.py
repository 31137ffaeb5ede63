"""Names for things that are imported only when used."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

from kgml.base.errors import unknown


@dataclass(frozen=True)
class Entry:
    """A member, by import path ("package.module:Name") or, when added in Python, as the object itself."""

    target: Any
    summary: str = ""
    traits: tuple[str, ...] = ()

    def load(self) -> Any:
        return resolve_name(self.target) if isinstance(self.target, str) else self.target


class Registry:
    """The built-in members of one kind, then those that other packages add by entry point."""

    def __init__(self, kind: str, members: Mapping[str, Entry]) -> None:
        self.kind = kind
        self._built_in = members

    @cached_property
    def _members(self) -> dict[str, Entry]:
        from importlib.metadata import entry_points

        added = entry_points(group=f"kgml.{self.kind}s")
        return dict(self._built_in) | {
            point.name: Entry(point.value, f"from {point.module}")
            for point in added
            if point.name not in self._built_in
        }

    def register(self, name: str, target: Any, summary: str = "", traits: tuple[str, ...] = ()) -> None:
        """Add a member for the life of this process."""
        self._members[name] = Entry(target, summary, traits)

    def __getitem__(self, name: str) -> Entry:
        if name not in self._members:
            raise unknown(self.kind, name, self._members)
        return self._members[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)
