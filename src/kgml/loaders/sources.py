"""From what the user named to one `Source`: files, folders, URLs, examples and Python objects."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from os.path import isdir, isfile  # Unlike Path's, these take a label too long to be a file's name.
from pathlib import Path
from typing import Any

from kgml.base.errors import DataError, UsageError, listed
from kgml.base.progress import Note, tell
from kgml.kg.source import Source
from kgml.kg.terms import is_iri, local_name, resolve
from kgml.loaders import roles
from kgml.loaders.files import existing, load_files, load_object, origin
from kgml.loaders.joined import Joined
from kgml.loaders.merge import merge_holdings
from kgml.loaders.reading import Reading
from kgml.loaders.registry import LOADERS
from kgml.loaders.unpack import suffix_of

_EXAMPLE = "example:"
_URL = re.compile(r"https?://", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Opened:
    source: Source
    cube: str | None
    """The IRI that --cube names, or that of the only cube there is."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """The values of `Selection` that an example names."""
    choices: Sequence[str] = ()
    """The cubes of the file that --cube named, if it has several."""
    reading: Reading = field(default_factory=Reading)

    def target(self) -> str:
        """The cube to work on, or the error that asks for one."""
        if self.cube is not None:
            if self.reading.area or self.reading.time:
                roles.check_flags(self.source.structure(self.cube), self.reading)
            return self.cube
        cubes = list(self.choices or self.source.titles())
        if not cubes:
            raise DataError("The sources hold no cube with observations. Add one with --source.")
        names = [local_name(cube) for cube in cubes]
        first, *rest = map(shlex.quote, sorted(names if len(set(names)) == len(names) else cubes))
        named = self.reading.cube
        keep = f"--source {shlex.quote(named)} " if self.choices and isinstance(named, str) else ""
        raise UsageError(
            f"There are {len(cubes):,} cubes. Choose one: {keep}--cube {first} (or {listed(rest, 20)})"
        )


def is_file(name: str) -> bool:
    """Whether --cube names a file, perhaps a mistyped one, and not a cube."""
    if is_iri(name):
        return False
    return any(suffix_of(Path(name)) in LOADERS[loader].traits for loader in LOADERS) or isfile(name)  # noqa: PTH113


def _local(item: Any) -> Any:
    """The file of an example. Anything else is itself."""
    if isinstance(item, str) and item.startswith(_EXAMPLE):
        from kgml.loaders.examples import example_file

        return str(example_file(item.removeprefix(_EXAMPLE)))
    return item


def is_remote(item: Any) -> bool:
    if not isinstance(item, str):
        return hasattr(item, "endpoint") and hasattr(item, "setQuery")
    if _URL.match(item) or is_file(item) or isdir(item):  # noqa: PTH112
        return bool(_URL.match(item))
    from kgml.loaders import portals

    return portals.is_portal(item)


def _open_remote(item: Any, reading: Reading) -> Source:
    if isinstance(item, str):
        from kgml.loaders import portals

        return portals.open_url(item, reading)
    from kgml.loaders.endpoint import open_endpoint

    return open_endpoint(item, reading)


def open_sources(reading: Reading) -> Opened:
    """Open --source and --cube as one source, with --boundaries and --near applied."""
    wanted, items = _local(reading.cube), [_local(item) for item in reading.source]
    folder = isinstance(wanted, str) and not items and isdir(wanted)  # noqa: PTH112
    itself = wanted is not None and (not isinstance(wanted, str) or is_file(wanted) or folder)
    items = [wanted, *(item for item in items if item is not wanted)] if itself else items
    remote = [_open_remote(item, reading) for item in items if is_remote(item)]
    if not items:
        remote = [_find(wanted, reading)]
    local = [item for item in items if not is_remote(item)]
    paths = [item for item in local if isinstance(item, str)]
    objects = [item for item in local if not isinstance(item, str)]
    parts = [load_object(item, reading, f"table-{n + 1}" if n else "table") for n, item in enumerate(objects)]
    parts += [load_files(paths, reading)] if paths else []
    source = Joined(merge_holdings(parts), remote)

    own: Source = source
    if itself and len(items) > 1:
        own = (
            remote[0]
            if is_remote(wanted)
            else load_files([wanted], reading)
            if isinstance(wanted, str)
            else parts[0]
        )
    cubes = [cube for cube in own.titles() if cube in source.titles()] if itself else []
    if itself and not cubes:
        named = wanted if isinstance(wanted, str) else f"The {type(wanted).__name__}"
        raise DataError(f"{named} holds no cube with observations. Give it as --source or --boundaries.")
    if wanted is None or itself:
        found = cubes or list(source.titles())
        cube = found[0] if len(found) == 1 else None if remote else _sales_among(found, source)
    else:
        cube = _resolved(wanted, source, found_for_it=not items)
    _surround(source, cube, reading)
    return Opened(source, cube, _defaults(cube), cubes if cube is None else (), reading)


def _sales_among(cubes: Sequence[str], source: Source) -> str | None:
    """The one cube of records that names its target, as sales do beside their grids and terrain."""
    sales = [s for s in map(source.structure, cubes) if s.located and s.default_measure]
    if len(sales) != 1:
        return None
    tell(Note("cube", f'"{sales[0].title}", the only records with a target.', "--cube"))
    return sales[0].iri


def _find(wanted: str | None, reading: Reading) -> Source:
    if wanted is None:
        raise UsageError("Say where the data is with --source, or try --cube example:georgia.")
    if not _URL.match(wanted):
        raise UsageError(f'"{wanted}" is not a file or a URL. Say where that cube is with --source.')
    from kgml.loaders import portals

    return portals.find(wanted, reading)


def _resolved(wanted: str, source: Source, found_for_it: bool) -> str:
    titles = source.titles()
    if found_for_it and len(titles) == 1:
        return next(iter(titles))
    return resolve(wanted, titles, titles, "cube")


def _surround(source: Joined, cube: str | None, reading: Reading) -> None:
    """Add what --near and --boundaries give."""
    if reading.near:
        from kgml.loaders import amenities

        paths = [existing(name) for name in reading.near]
        near = replace(amenities.load(paths, reading), inputs=tuple(map(origin, paths)))
        source.held = merge_holdings([source.held, near])
    if reading.boundaries:
        from kgml.loaders.boundaries import open_boundaries

        boundaries = open_boundaries(reading, cube)
        source.held = replace(source.held, inputs=(*source.held.inputs, *boundaries.inputs))
        source.outline = boundaries.outline
    elif reading.aliases:
        raise UsageError("--aliases matches areas to boundaries. Give --boundaries too.")


def _defaults(cube: str | None) -> Mapping[str, Any]:
    from kgml.loaders.examples import EXAMPLES

    return next((dict(example.defaults) for example in EXAMPLES.values() if example.iri == cube), {})
