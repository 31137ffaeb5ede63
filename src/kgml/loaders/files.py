"""Files, folders and objects to `Holdings`. Each file goes to the first loader that claims it, through the cache."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from kgml.base.errors import DataError, UsageError, listed, unknown
from kgml.base.files import sha256_of
from kgml.base.progress import Note, step
from kgml.kg.source import Holdings, Origin
from kgml.loaders.cache import cached, code_key, file_key
from kgml.loaders.merge import merge_holdings
from kgml.loaders.reading import Reading
from kgml.loaders.registry import LOADERS
from kgml.loaders.unpack import suffix_of

_OPTIONS = {"area", "time", "crs", "column", "encoding", "language"}
_SHAPEFILE_PARTS = (".dbf", ".shx", ".prj", ".cpg")


@dataclass(frozen=True)
class Claim:
    """The loader that reads a file, if any, and the other files that it reads with it."""

    loader: str | None
    sidecars: tuple[str, ...] = ()


def existing(name: str | Path) -> Path:
    """The path, or an error that offers the nearest names in its folder."""
    path = Path(name).expanduser()
    if path.exists():
        return path
    if not path.parent.is_dir():
        raise UsageError(f'There is no file "{name}", and no folder "{path.parent}".')
    raise unknown("file or folder", str(name), (str(other) for other in sorted(path.parent.iterdir())))


def companions(path: Path) -> list[Path]:
    """The files whose name says that they belong to this one."""
    names = [path.with_name(f"{path.name}-metadata.json"), path.with_name("csv-metadata.json")]
    if path.suffix.lower() == ".shp":
        names = [path.with_suffix(case(part)) for part in _SHAPEFILE_PARTS for case in (str.lower, str.upper)]
    return [name for name in names if name != path and name.is_file()]


def origin(path: Path) -> Origin:
    """The file's place and the SHA-256 of its content, which is worked out once."""

    return cached(Origin, file_key(path), lambda: Origin(str(path.resolve()), sha256_of(path)))


def files_key(paths: Iterable[Path], reading: Reading) -> list[object]:
    """Changes with the files, their companions, the options of reading and the loaders."""
    files = [[str(path), *map(file_key, [path, *companions(path)])] for path in paths]
    return [files, reading.model_dump(mode="json", include=_OPTIONS), list(LOADERS), code_key()]


def _offered(path: Path) -> list[str]:
    return [name for name in LOADERS if suffix_of(path) in LOADERS[name].traits or not LOADERS[name].traits]


def _claim(path: Path, reading: Reading) -> Claim:
    for name in _offered(path):
        loader = LOADERS[name].load()
        if loader.claims(path, reading):
            more = loader.sidecars(path, reading) if hasattr(loader, "sidecars") else ()
            return Claim(name, tuple(str(other.resolve()) for other in more if other.is_file()))
    return Claim(None)


def claim(path: Path, reading: Reading) -> Claim:
    if not path.is_file():
        raise UsageError(f"{path} is not a regular file. Save its content in one, and give that.")
    try:
        path.open("rb").close()
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from error
    return cached(Claim, files_key([path], reading), lambda: _claim(path, reading), refresh=reading.refresh)


def _last_resort(path: Path) -> Claim:
    """A named table is read even if nothing shows it to be statistics, or its loader says what is wrong."""
    if not path.stat().st_size:
        raise DataError(f"{path} is empty. Export or download it again.")
    if "table" in _offered(path):
        return Claim("table")
    if suffix_of(path) in (".zip", ".7z", ".tar", ".tgz"):
        raise DataError(f"{path} is an archive. Unpack it, and give the folder.")
    kinds = "; ".join(LOADERS[name].summary for name in LOADERS)
    raise DataError(f"{path} is none of the kinds of file that kgml reads: {kinds}.")


def is_output(folder: Path) -> bool:
    """Whether a run or a study wrote this folder. Its predictions would give the target away."""
    return (folder / "run.json").exists() or (folder / "study.json").exists()


def visible_files(folder: Path, reading: Reading) -> Iterator[Path]:
    """The visible files at any depth, except those given by another flag and those of a run."""
    given = (*reading.boundaries, *reading.locations, *reading.near, reading.aliases)
    others = {Path(name).expanduser().resolve() for name in given if isinstance(name, str)}
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "~$", "__MACOSX")) or path.resolve() in others:
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink() and not is_output(path):
            yield from visible_files(path, reading)


def _load(name: str, claims: dict[Path, Claim], reading: Reading) -> Holdings:
    paths = sorted(claims)
    sidecars = sorted({Path(other) for found in claims.values() for other in found.sidecars})
    read = [
        *paths,
        *filter(Path.exists, sidecars),
        *(map(existing, reading.locations) if name == "molit" else ()),
    ]

    def load() -> Holdings:
        every = [file for path in read if path.is_file() for file in (path, *companions(path))]
        with step(f"Reading {listed((path.name for path in paths), 2)}"), ThreadPoolExecutor(1) as hashing:
            origins = hashing.map(origin, every)
            return replace(LOADERS[name].load().load(paths, reading), inputs=tuple(dict.fromkeys(origins)))

    key = [name, files_key(read, reading)]
    slot = [name, [str(path.resolve()) for path in read], reading.model_dump(mode="json", include=_OPTIONS)]
    return cached(Holdings, key, load, refresh=reading.refresh, keep=lambda held: not held.fields, slot=slot)


def load_files(names: Sequence[str | Path], reading: Reading) -> Holdings:
    """Everything in these files and folders. What no loader reads is an error, unless a folder held it."""
    paths = [existing(name) for name in names]
    named = {path.resolve(): path for path in paths if not path.is_dir()}
    folders = {folder: list(visible_files(folder, reading)) for folder in paths if folder.is_dir()}
    files = {path.resolve(): path for inside in folders.values() for path in inside} | named
    claims = {path: claim(path, reading) for path in files.values()}
    attached = {Path(other) for found in claims.values() for other in found.sidecars}
    attached |= {other.resolve() for path in claims if claims[path].loader for other in companions(path)}
    for folder, inside in folders.items():
        if not any(claims[files[path.resolve()]].loader for path in inside):
            found = listed(path.name for path in inside) or "no files"
            raise DataError(f"{folder} holds nothing that kgml recognises: {found}. Name a file to see why.")
    groups: dict[str | None, dict[Path, Claim]] = defaultdict(dict)
    for resolved, path in files.items():
        if claims[path].loader or resolved not in attached:
            taken = _last_resort(path) if not claims[path].loader and resolved in named else claims[path]
            groups[taken.loader][path] = taken
    parts = [_load(name, groups[name], reading) for name in LOADERS if name in groups]
    if None in groups:
        passed = f"{listed(path.name for path in groups[None])}: not a kind of file that kgml recognises"
        parts.append(Holdings(remarks=(Note("Passed over", passed),)))
    return merge_holdings(parts)


def load_object(item: Any, reading: Reading, name: str) -> Holdings:
    """A DataFrame, which becomes the cube `name`, an rdflib Graph or a pyoxigraph Store."""
    if isinstance(item, pd.DataFrame):
        from kgml.loaders.tables.files import load_frame

        return load_frame(item, reading, name)
    if any(kind.__module__.startswith(("rdflib", "pyoxigraph")) for kind in type(item).__mro__):
        from kgml.loaders.rdf import files

        return files.load_object(item, reading)
    raise UsageError(
        f"An object of type {type(item).__name__} is not a source. Give a path, a URL, a pandas DataFrame, "
        "an rdflib Graph, a pyoxigraph Store or a SPARQLWrapper."
    )
