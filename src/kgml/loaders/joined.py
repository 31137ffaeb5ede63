"""Several sources as one."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from kgml.base.progress import Note
from kgml.kg.cube import Cube, Slice, Structure
from kgml.kg.geography import Geography
from kgml.kg.source import Holdings, Origin, Source, Surface
from kgml.loaders.matching import are_iris, identifiers, join_terms
from kgml.loaders.merge import merge_cubes, merge_structures

# Given the places and the areas of each cube so far, the places with boundaries added, and notes on that.
Outliner = Callable[[Geography, Mapping[str, Collection[str]]], tuple[Geography, Sequence[Note]]]


def _recoded(cube: Cube, terms: Mapping[str, str]) -> Cube:
    structure, area = cube.structure, cube.structure.area_dimension
    if area is None or not terms or terms.keys().isdisjoint(cube.table[area].cat.categories.tolist()):
        return cube
    codes = cube.table[area].map(lambda code: terms.get(code, code), na_action="ignore")
    labels = {terms[code]: label for code, label in structure.labels.items() if code in terms}
    datatypes = {term: kind for term, kind in structure.datatypes.items() if term != area}
    structure = replace(structure, labels={**labels, **structure.labels}, datatypes=datatypes)
    return Cube(structure, cube.table.assign(**{area: codes.astype("str").astype("category")}))


def _renamed(geography: Geography, terms: Mapping[str, str]) -> Geography:
    """What was known of a bare code comes second to what its IRI's own source says."""
    moved = geography.places.index.isin(list(terms))
    if not moved.any():
        return geography
    parents, neighbours = (
        pairs.apply(lambda column: column.map(terms).fillna(column)) if len(pairs) else pairs
        for pairs in (geography.parents, geography.neighbours)
    )
    joined = geography.places[moved].rename(index=terms)
    own = Geography.of(geography.places[~moved], parents, neighbours)
    return Geography.union([own, Geography.of(joined[~joined.index.duplicated()])])


@dataclass(eq=False)
class Joined:
    """A `Source` of files in memory and remote sources, in which one area has one term."""

    held: Holdings
    remote: Sequence[Source] = ()
    outline: Outliner | None = None
    _areas: dict[str, set[str]] = field(default_factory=dict)
    _terms: dict[str, str] | None = None
    _places: Geography | None = None
    _notes: dict[str, Sequence[Note]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for cube in self.held.cubes:
            self._note_areas(cube)

    def _note_areas(self, cube: Cube) -> None:
        if area := cube.structure.area_dimension:
            self._areas.setdefault(cube.structure.iri, set()).update(
                cube.table[area].dropna().unique().tolist()
            )

    def _parts(self, cube: str | None = None) -> list[Source]:
        parts: list[Source] = [self.held, *self.remote]
        if cube is None:
            return parts
        # An endpoint may answer for a cube that it does not list.
        return [part for part in parts if cube in part.titles()] or parts[-1:]

    def _join(self, geography: Geography | None = None) -> dict[str, str]:
        """Bare codes to IRIs, else to the codes of places with shapes. Fixed once a held cube is read."""
        if self._terms is not None:
            return self._terms
        used = are_iris(set().union(*self._areas.values(), self.held.places.places.index.tolist()))
        if used.all():
            return {}
        geography = geography or self._all_places()
        places = geography.places
        linked = are_iris({*used.index[used].tolist(), *places.index.tolist()})
        terms: dict[str, str] = {}
        notes = []
        titles = self.held.titles()
        groups = [*self._areas.items(), (None, set(self.held.places.places.index.tolist()))]
        for targets in (linked.index[linked], places.index[places.geometry.notna()]):
            known = identifiers(targets.tolist(), geography)
            for cube, areas in groups if len(known) else ():
                bare = (areas - set(known.index.tolist()) - terms.keys()) & set(used.index[~used].tolist())
                found = join_terms(bare, known if cube else known[["segment", "code"]]) if bare else {}
                taken = areas | {terms.get(area) for area in areas}
                terms |= (
                    found := {code: term for code, term in found.items() if term not in taken or not cube}
                )
                if found and cube:
                    text = f'{len(found):,} of {len(areas):,} areas of "{titles.get(cube, cube)}"'
                    notes.append(Note("Joined", f"{text} to those of the other sources, by code or name"))
        self._notes["joined"] = notes
        return terms

    def _all_places(self) -> Geography:
        parts = [part.geography() for part in (*self.remote, self.held)]
        return Geography.union([part for part in parts if len(part.places) or len(part.parents)])

    def titles(self) -> Mapping[str, str]:
        return {iri: title for part in self._parts() for iri, title in part.titles().items()}

    def structure(self, cube: str) -> Structure:
        return merge_structures([part.structure(cube) for part in self._parts(cube)])

    def periods(self, cube: str) -> Sequence[str]:
        return list(dict.fromkeys(code for part in self._parts(cube) for code in part.periods(cube)))

    def covering(self, places: Collection[str]) -> Sequence[str]:
        return list(dict.fromkeys(cube for part in self._parts() for cube in part.covering(places)))

    def read(self, cube: str, where: Slice | None = None) -> Cube:
        found = []
        for part in self._parts(cube):
            if part is self.held:
                self._terms = self._join()
                found.append(_recoded(part.read(cube), self._terms).select(where or {}))
            else:
                found.append(part.read(cube, where))
                self._note_areas(found[-1])
        return merge_cubes(found)

    def geography(self) -> Geography:
        # What a remote source knows grows with each read.
        if self._places and not self.remote:
            return self._places
        geography = self._all_places()
        terms = self._join(geography)
        geography = _renamed(geography, terms)
        if self.outline:
            areas = {cube: {terms.get(a, a) for a in codes} for cube, codes in self._areas.items()}
            geography, self._notes["outlined"] = self.outline(geography, areas)
        self._places = geography
        return geography

    def surfaces(self) -> Sequence[Surface]:
        return [surface for part in self._parts() for surface in part.surfaces()]

    def origins(self) -> Sequence[Origin]:
        return [origin for part in self._parts() for origin in part.origins()]

    def notes(self) -> Sequence[Note]:
        own = [note for notes in self._notes.values() for note in notes]
        return [*(note for part in self._parts() for note in part.notes()), *own]
