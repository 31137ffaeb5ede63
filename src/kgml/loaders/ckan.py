"""A CKAN portal as a source: each CSV file of each dataset is a cube, downloaded whole when it is read."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from kgml.base.errors import DataError, listed
from kgml.base.progress import Note, step
from kgml.kg.cube import Cube, Slice, Structure
from kgml.kg.geography import Geography
from kgml.kg.source import Holdings, Origin, Surface
from kgml.kg.terms import as_iri, local_name
from kgml.loaders.downloads import download, latest
from kgml.loaders.files import load_files
from kgml.loaders.reading import Reading
from kgml.queries.credentials import Credentials, credentials_for, parse_url
from kgml.queries.http import Session

_PAGE = 200
_PROBES = 3


class NotCkan(DataError):
    """The URL answers, but not as CKAN's Action API does."""


@dataclass(frozen=True)
class Table:
    """A CSV resource. It is `indexed` if the portal's DataStore holds its rows."""

    id: str
    title: str
    url: str
    size: int | None
    indexed: bool
    licence: str | None
    publisher: str | None


@dataclass(frozen=True)
class Result:
    """The result of an action, as JSON."""

    text: str


def _tables(package: Mapping[str, Any], site: str) -> dict[str, Table]:
    """A dataset's CSV files by cube. The largest takes the dataset's own name: the rest tend to be lookups."""
    title = str(package.get("title") or package["name"])
    licence = package.get("license_url") or package.get("license_title")
    publisher = (package.get("organization") or {}).get("title")
    resources = [r for r in package.get("resources") or () if r.get("url") and _is_csv(r)]
    tables = {}
    for rank, resource in enumerate(sorted(resources, key=lambda r: -(_size(r) or 0))):
        own = str(resource.get("name") or resource.get("title") or resource["id"])
        name = f"{package['name']}--{resource['id']}" if rank else package["name"]
        tables[as_iri(name, "dataset", site)] = Table(
            resource["id"],
            f"{title}: {own}" if rank else title,
            resource["url"],
            _size(resource),
            bool(resource.get("datastore_active")),
            licence,
            publisher,
        )
    return tables


def _is_csv(resource: Mapping[str, Any]) -> bool:
    return (
        re.search(r"(?i)\bcsv\b", str(resource.get("format") or resource.get("mimetype") or resource["url"]))
        is not None
    )


def _size(resource: Mapping[str, Any]) -> int | None:
    size = str(resource.get("size") or resource.get("file_size"))
    return int(size) if size.isdecimal() else None


class Catalogue:
    """The `Source` for the CKAN site at `url`: its root, or any address of its API."""

    def __init__(self, url: str, reading: Reading) -> None:
        site = re.split(r"/api(?:/\d+)?(?:/action|/?$)", url)[0].rstrip("/") + "/"
        # CKAN takes a token with no scheme before it, and lists private datasets only when asked to.
        given = credentials_for(parse_url(site))
        tokens = {name: value.removeprefix("Bearer ") for name, value in given.headers.items()}
        self._session = Session(site, Credentials(given.login, tokens))
        self._scope = {"include_private": True} if tokens else {}
        self._reading = reading
        self._held: dict[str, Holdings] = {}
        self._notes: list[Note] = []

    def _action(self, name: str, **parameters: Any) -> Any:
        site = self._session.url

        def fetch() -> Result:
            answer = self._session.request("GET", f"api/3/action/{name}", params=parameters)
            try:
                envelope = json.loads(answer.body)
                if envelope["success"]:
                    return Result(json.dumps(envelope["result"]))
            except (ValueError, KeyError, TypeError, RecursionError):
                raise NotCkan(f"{site} is not a CKAN portal: {name} answered {answer.gist}") from None
            raise DataError(f"{site} refused {name}: {envelope.get('error')}")

        return json.loads(
            latest(Result, ["ckan", self._session.key, name, parameters], fetch, site, self._reading).text
        )

    def search(self, words: str = "") -> dict[str, Table]:
        """The tables of every dataset that matches the words, by cube."""
        # Only words are sent, as `q` is read in Solr's own syntax.
        query = " ".join(re.findall(r"\w+", words.casefold())) or "*:*"
        packages: dict[str, Any] = {}
        try:
            while True:
                page = self._action(
                    "package_search", q=query, sort="name asc", rows=_PAGE, start=len(packages), **self._scope
                )
                known = len(packages)
                packages |= {package["name"]: package for package in page["results"]}
                if len(packages) >= page["count"]:
                    return {c: t for p in packages.values() for c, t in _tables(p, self._session.url).items()}
                if len(packages) == known:
                    raise DataError(
                        f"{self._session.url} counts {page['count']:,} datasets, but lists {known:,}."
                    )
        except (KeyError, TypeError, AttributeError) as error:
            raise NotCkan(
                f"{self._session.url} lists its datasets in a form that is not CKAN's: {error!r}"
            ) from None

    @cached_property
    def _all(self) -> dict[str, Table]:
        with step("Listing the portal's datasets"):
            return self.search()

    def _holdings(self, cube: str) -> Holdings:
        if cube not in self._held:
            table = self._all[cube]
            file = download(self._session, table.url, self._reading, suffix=".csv", size=table.size)
            held = load_files([file.path], self._reading)
            if len(held.cubes) != 1:
                raise DataError(f'"{table.title}" ({file.origin.location}) is not one table of observations.')
            structure = held.cubes[0].structure
            labels = {**structure.labels, cube: table.title}
            structure = replace(
                structure, iri=cube, labels=labels, licence=table.licence, publisher=table.publisher
            )
            self._held[cube] = replace(
                held, cubes=(Cube(structure, held.cubes[0].table),), inputs=(file.origin,)
            )
        return self._held[cube]

    def titles(self) -> Mapping[str, str]:
        return {cube: table.title for cube, table in self._all.items()}

    def structure(self, cube: str) -> Structure:
        return self._holdings(cube).structure(cube)

    def periods(self, cube: str) -> Sequence[str]:
        return self._holdings(cube).periods(cube)

    def read(self, cube: str, where: Slice | None = None) -> Cube:
        return self._holdings(cube).read(cube, where)

    def covering(self, places: Collection[str]) -> Sequence[str]:
        """The tables in which the DataStore finds one of a few of the places. Others are named in a note."""
        codes = sorted(map(local_name, places))
        codes = codes[:: len(codes) // _PROBES + 1]
        found = list(self._held)
        unknown: list[str] = []
        others = {cube: table for cube, table in self._all.items() if cube not in self._held}
        with step("Looking for tables of these areas", len(others)) as advance:
            for cube, table in others.items():
                mentions = self._mentions(table, codes)
                if mentions is not False:
                    (found if mentions else unknown).append(cube)
                advance(1)
        if unknown:
            text = (
                f"Not used, as the portal cannot search inside them: {listed(map(local_name, unknown), 3)}."
            )
            self._notes.append(Note("features", text, "--features CUBE"))
        return found

    def _mentions(self, table: Table, codes: Sequence[str]) -> bool | None:
        if not table.indexed:
            return None
        try:
            probes = (
                self._action("datastore_search", resource_id=table.id, q=code, limit=1) for code in codes
            )
            return any(probe["records"] for probe in probes)
        except (DataError, KeyError, TypeError):
            return None

    def geography(self) -> Geography:
        return Geography.union([held.places for held in self._held.values()])

    def surfaces(self) -> Sequence[Surface]:
        return ()

    def origins(self) -> Sequence[Origin]:
        return [origin for held in self._held.values() for origin in held.inputs]

    def notes(self) -> Sequence[Note]:
        return [*self._notes, *(note for held in self._held.values() for note in held.remarks)]
