"""From a URL, a portal's name or a bare cube IRI to the source that holds the data."""

import os
import re
import shlex
import tomllib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from platformdirs import user_config_path
from pydantic import Field

from kgml.base.errors import DataError, UsageError
from kgml.base.settings import Settings
from kgml.kg.source import Holdings, Source
from kgml.kg.terms import local_name
from kgml.kg.vocabulary import DCAT, VOID
from kgml.loaders.ckan import Catalogue, NotCkan
from kgml.loaders.downloads import RDF_SUFFIXES, Download, NotCached, download, names_a_file
from kgml.loaders.endpoint import open_endpoint
from kgml.loaders.files import load_files
from kgml.loaders.rdf import parsing
from kgml.loaders.rdf.terms import text
from kgml.loaders.reading import Reading
from kgml.loaders.unpack import decoded, suffix_of
from kgml.queries.credentials import public
from kgml.queries.http import Refused, Session
from kgml.queries.sparql import NotAnEndpoint


class Portal(Settings):
    """An entry of portals.toml. `moved` gives the name that each cube has at the `successor`."""

    prefix: str | None = None
    endpoint: str | None = None
    ckan: str | None = None
    dump: str | None = None
    successor: str | None = None
    moved: dict[str, str] = Field(default_factory=dict)


@dataclass(frozen=True)
class Pointers:
    """Where a cube's own RDF says that its observations are."""

    endpoints: Sequence[str]
    dumps: Sequence[str]


def user_table() -> Path:
    return Path(os.environ.get("KGML_PORTALS") or user_config_path("kgml") / "portals.toml")


def portals() -> dict[str, Portal]:
    """The built-in portals and the user's, by name. A user's entry replaces one of the same name."""
    table: dict[str, Portal] = {}
    if os.environ.get("KGML_PORTALS") and not user_table().is_file():
        raise UsageError(f"KGML_PORTALS names {user_table()}, which is not a file.")
    for path in filter(Path.is_file, (Path(__file__).with_suffix(".toml"), user_table())):
        try:
            for name, entry in tomllib.loads(decoded(path.read_bytes(), path)).items():
                if not isinstance(entry, dict) or not entry.keys() & {"endpoint", "ckan", "dump"}:
                    raise UsageError(
                        f'"{name}" has no endpoint, ckan or dump. Quote a name with dots: ["a.b"].'
                    )
                table[name.casefold()] = Portal.parse(entry)
        except (tomllib.TOMLDecodeError, UsageError) as error:
            raise UsageError(f"{path}: {error}") from None
    return table


def is_portal(name: str) -> bool:
    return name.casefold() in portals()


def _bare(url: str) -> str:
    return url.partition("://")[2].rstrip("/") or url


def portal_of(source: str) -> tuple[str, Portal] | None:
    """The portal that a source names, by its name, its home page or its endpoint."""
    named = _bare(source).casefold()
    return next(
        (entry for entry in portals().items() if named == entry[0] or source == entry[1].endpoint), None
    )


def open_url(url: str, reading: Reading) -> Source:
    """A portal by name, a SPARQL endpoint, a CKAN site, or a file."""
    if known := portal_of(url):
        return _open_portal(*known, reading)
    path = urlsplit(public(url)).path
    if names_a_file(path):
        return _open_files([url], reading)
    if re.search(r"/api/(\d+/?$|(\d+/)?action)", path):
        return Catalogue(url, reading)
    try:
        return open_endpoint(url, reading)
    except (NotAnEndpoint, NotCached, Refused) as error:
        # File servers often answer a POST with 403.
        with suppress(NotCkan, NotCached, Refused):
            (catalogue := Catalogue(url, reading)).titles()
            return catalogue
        try:
            return _open_files([url], reading)
        except DataError as other:
            if not isinstance(error, NotAnEndpoint):
                raise error from None
            raise DataError(f"{str(error).rstrip('.')}.\n{other}") from None


def _open_files(urls: Sequence[str], reading: Reading) -> Holdings:
    return _loaded([download(Session(url), "", reading) for url in urls], reading)


def _loaded(files: Sequence[Download], reading: Reading) -> Holdings:
    held = load_files([file.path for file in files], reading)
    return replace(held, inputs=tuple(file.origin for file in files))


def _open_portal(name: str, portal: Portal, reading: Reading) -> Source:
    try:
        return _first(reading, Pointers(_some(portal.endpoint), _some(portal.dump)), portal.ckan)
    except DataError as error:
        if portal.successor is None or reading.offline:
            raise
        raise DataError(
            f"{str(error).rstrip('.')}.\n{name} has probably closed: its figures moved to {portal.successor}. "
            f"{_way_on(portal, reading)}\n"
            "A dump, a mirror or an old CSV download also works as --source, and --offline reuses an earlier pull."
        ) from None


def _some(url: str | None) -> list[str]:
    return [url] if url else []


def _first(reading: Reading, pointers: Pointers, ckan: str | None = None) -> Source:
    """The first of the ways to the data that opens, else the error of the first."""
    ways: list[Callable[[], Source]] = [partial(open_endpoint, url, reading) for url in pointers.endpoints]
    ways += [partial(_open_files, pointers.dumps, reading)] if pointers.dumps else []
    ways += [partial(Catalogue, ckan, reading)] if ckan else []
    errors = []
    for way in ways:
        try:
            return way()
        except DataError as error:
            errors.append(error)
    raise errors[0]


def _way_on(portal: Portal, reading: Reading) -> str:
    """What to type to get the cube from the portal's successor."""
    slug = local_name(reading.cube) if isinstance(reading.cube, str) else ""
    words, name = " ".join(re.findall(r"[^\W_]+", slug)), portal.moved.get(slug)
    successor = portals().get(str(portal.successor).casefold())
    if words and not name and successor and successor.ckan:
        with suppress(DataError):
            found = Catalogue(successor.ckan, reading).search(words)
            name = local_name(next(iter(found))) if len(found) == 1 else None
    source = ["--source", str(portal.successor)]
    if name:
        pull = shlex.join(["kgml", "pull", name, *source, "-o", f"{slug}.csv"])
        return (
            f"Get them with:\n    {pull}\nor give any other command: {shlex.join(['--cube', name, *source])}"
        )
    return f"Look for them with:\n    {shlex.join(['kgml', 'cubes', *words.split(), *source])}"


def find(cube: str, reading: Reading) -> Source:
    """The source of a cube: a known portal, else what the cube's IRI itself leads to."""
    iri = public(cube)
    known = [
        (n, p)
        for n, p in portals().items()
        if p.prefix and _bare(iri).startswith(_bare(p.prefix) + "/" * p.prefix.endswith("/"))
    ]
    if known:
        return _open_portal(*max(known, key=lambda entry: len(str(entry[1].prefix))), reading)
    advice = f"Say where the cube is with --source, or add its portal to {user_table()}."
    try:
        document = download(Session(cube), "", reading)
    except DataError as error:
        raise DataError(f"{str(error).rstrip('.')}.\n{advice}") from None
    pointers = _pointers(document.path, iri)
    # A server may cut its description of a cube short, so that is the last resort.
    if pointers.endpoints or pointers.dumps:
        return _first(reading, pointers)
    held = _loaded([document], reading)
    if not held.cubes:
        raise DataError(
            f"{iri} holds no observations, and names no void:sparqlEndpoint or void:dataDump.\n{advice}"
        )
    return held


def _pointers(document: Path, cube: str) -> Pointers:
    if suffix_of(document) not in RDF_SUFFIXES.values():
        return Pointers((), ())
    triples = parsing.read([document])
    wholes = triples.pairs(VOID + "subset").filter(o=cube)["s"]
    about = triples.reach([cube, *wholes], VOID + "inDataset", DCAT + "distribution", DCAT + "accessService")

    def urls(*predicates: str) -> list[str]:
        return [url for url in map(text, triples.objects(about, *predicates)) if re.match("https?://", url)]

    # The parts of a VoID dump add up to the whole. DCAT distributions each hold all of it.
    downloads = sorted(
        urls(DCAT + "downloadURL"), key=lambda url: suffix_of(Path(url)) not in RDF_SUFFIXES.values()
    )
    return Pointers(
        urls(VOID + "sparqlEndpoint", DCAT + "endpointURL"), urls(VOID + "dataDump") or downloads[:1]
    )
