"""An endpoint as a `Source`, which fetches only what it is asked for."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import pandas as pd

from kgml.base.errors import UsageError
from kgml.base.progress import Note, step
from kgml.kg.cube import Cube, Slice, Structure
from kgml.kg.geography import Geography
from kgml.kg.source import Origin, Source, Surface
from kgml.kg.terms import is_iri, local_name, resolve
from kgml.kg.vocabulary import SITE
from kgml.loaders.endpoint.dataset import Dataset, Unreadable
from kgml.loaders.endpoint.places import Places
from kgml.loaders.endpoint.remote import Remote, batches, named
from kgml.loaders.rdf.geography import geography_of
from kgml.loaders.rdf.labels import titles_of
from kgml.loaders.rdf.vocabulary import DATA_SET, LABELS
from kgml.loaders.reading import Reading
from kgml.queries.binder import Term, bind, pattern
from kgml.queries.http import CutShort
from kgml.queries.results import STRING
from kgml.queries.sparql import Endpoint

# With no more cubes than this, an endpoint is looked through as a file is. With more, it is probed.
FEW_CUBES = 20
_SCANNED = 1_000_000
_PROBES, _MOST_PROBES = 40, 400


def open_endpoint(source: Any, reading: Reading) -> Source:
    """From a URL or a configured SPARQLWrapper. Raises at once if no endpoint answers there."""
    return EndpointSource(Remote(Endpoint.of(source), reading))


def _spread(items: Sequence[str], most: int) -> Sequence[str]:
    return items[:: len(items) // (most + 1) + 1]


class EndpointSource:
    def __init__(self, remote: Remote) -> None:
        self._remote, self._reading, self._places = remote, remote.reading, Places(remote)
        self._datasets: dict[str, Dataset] = {}
        self._faults: dict[str, Note] = {}
        self._geography: tuple[object, Geography, Sequence[Note]] = (None, Geography.of(), ())

    @cached_property
    def _titles(self) -> Mapping[str, str]:
        with step(f"Listing the cubes of {self._remote.url}"):
            try:
                found = self._remote.every(bind("cubes", most=_SCANNED), "cube")["cube"].to_list()
            except CutShort:
                found = self._remote.every(bind("cubes", most=1), "cube")["cube"].to_list()
            for asked in named([self._reading.cube] if isinstance(self._reading.cube, str) else ()):
                probe = "SELECT ?s WHERE { GRAPH ?_ { ?s $link $cube } } LIMIT 1"
                if asked.value not in found and len(
                    self._remote.some(pattern(probe, link=Term(DATA_SET), cube=asked))
                ):
                    found.append(asked.value)
            cubes = [term.value for term in named(found)]
            return titles_of(self._remote.stated(cubes, LABELS), cubes, self._reading.language)

    def titles(self) -> Mapping[str, str]:
        return self._titles

    def _dataset(self, cube: str) -> Dataset:
        if cube not in self._datasets:
            with step(f"Reading the structure of {local_name(cube)}"):
                self._datasets[cube] = Dataset(self._remote, cube)
        return self._datasets[cube]

    def _readable(self, cubes: Iterable[str]) -> list[str]:
        """As in a file, one faulty cube does not stop the use of the others."""
        found = []
        for cube in cubes:
            try:
                found += [] if cube in self._faults else [self._dataset(cube).iri]
            except Unreadable as error:
                self._faults[cube] = Note("reading", f"{cube} is left out. {error}")
        return found

    def structure(self, cube: str) -> Structure:
        return self._dataset(cube).structure

    def periods(self, cube: str) -> Sequence[str]:
        return self._dataset(cube).codes(self.structure(cube).period_dimension)

    def read(self, cube: str, where: Slice | None = None) -> Cube:
        return self._dataset(cube).read(where or {})

    def covering(self, places: Collection[str]) -> Sequence[str]:
        """On a portal, the cubes that mention any of some places, spread over each family of codes."""
        if len(self._titles) <= FEW_CUBES:
            return self._readable(self._titles)
        families = defaultdict(list)
        for place in sorted(places):
            families[place.removesuffix(local_name(place)), local_name(place)[:3]].append(place)
        probes = _spread([p for family in families.values() for p in _spread(family, _PROBES)], _MOST_PROBES)
        found: set[str] = set()
        with step("Looking for cubes of these areas", len(probes)) as advance:
            for some in batches(probes, 10):
                found |= self._mentioning(some)
                advance(len(some))
        return self._readable(cube for cube in self._titles if cube in found)

    def _mentioning(self, places: Sequence[str]) -> set[str]:
        # Some publishers write an IRI as a literal.
        spelled = [Term(place, kind) for place in places for kind in (STRING, "@en")]
        try:
            query = bind("covering", places=[*named(filter(is_iri, places)), *spelled])
            return set(self._remote.every(query, "cube")["cube"])
        except CutShort:
            if len(places) == 1:
                raise
            return {cube for place in places for cube in self._mentioning([place])}

    def _of_interest(self) -> list[str]:
        """The cubes whose areas are places. On a portal, only the one that was asked for and those in use."""
        if len(self._titles) <= FEW_CUBES:
            return self._readable(self._titles)
        if isinstance(self._reading.cube, str):
            with suppress(UsageError):
                self._dataset(resolve(self._reading.cube, self._titles, self._titles, "cube"))
        return list(self._datasets)

    def geography(self) -> Geography:
        cubes = self._of_interest()
        if self._geography[0] != cubes:
            datasets = [self._dataset(cube) for cube in cubes]
            areas = {
                code
                for d in datasets
                for column in (d.structure.area_dimension, SITE)
                for code in d.codes(column)
            }
            self._places.add(areas)
            nestings = [d.nesting for d in datasets if d.nesting is not None]
            nesting = pd.concat(nestings) if nestings else None
            if nesting is not None:
                self._places.add(nesting["parent"])
            self._geography = (cubes, *geography_of(self._places.triples, areas, self._reading, nesting))
        return self._geography[1]

    def surfaces(self) -> Sequence[Surface]:
        return ()

    def origins(self) -> Sequence[Origin]:
        """The digest is of each slice's count, dates and sums. The time is that of the oldest answer."""
        stamps = sorted(json.dumps(stamp) for dataset in self._datasets.values() for stamp in dataset.stamps)
        digest = hashlib.sha256("".join(stamps).encode()).hexdigest() if stamps else None
        return [Origin(self._remote.url, digest, min(self._remote.times, default=None))]

    def notes(self) -> Sequence[Note]:
        own = (note for dataset in self._datasets.values() for note in dataset.notes)
        return [*self._faults.values(), *own, *self._geography[2]]
