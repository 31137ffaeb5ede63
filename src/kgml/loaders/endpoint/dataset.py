"""One cube at an endpoint: its structure from metadata and a sample, and its slices on demand."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import pandas as pd
import polars as pl

from kgml.base.errors import DataError
from kgml.base.progress import Note
from kgml.kg.cube import Cube, Slice, Structure
from kgml.kg.terms import is_iri, local_name
from kgml.kg.vocabulary import DCT, MEASURE_TYPE, PLACEHOLDER, QB, TYPE
from kgml.loaders import roles
from kgml.loaders.downloads import NotCached, now
from kgml.loaders.endpoint.blocks import (
    OBSERVATION,
    Block,
    Layout,
    Puller,
    can_ask_for,
    observations,
    restricted,
)
from kgml.loaders.endpoint.remote import BATCH, Remote, named
from kgml.loaders.rdf import terms, values
from kgml.loaders.rdf.components import component, declared
from kgml.loaders.rdf.cubes import cube_of
from kgml.loaders.rdf.structure import structure_of
from kgml.loaders.rdf.triples import Part, Triples
from kgml.loaders.rdf.vocabulary import CUBE, DATA_SET, GEOMETRIES, LABELS, LATITUDES, STRUCTURE_LINKS, schema
from kgml.queries.binder import Pattern, Term, Variable, bind, pattern
from kgml.queries.http import CutShort

SAMPLE = 1000
_LINKS = (TYPE, DATA_SET, QB + "observation")
_MARKS = (MEASURE_TYPE, PLACEHOLDER, QB + "sliceStructure")
_MODIFIED = (DCT + "modified", DCT + "issued", *schema("dateModified"))


class Dataset:
    """A cube no larger than the sample, or with slices that pass values down, is fetched whole and once."""

    def __init__(self, remote: Remote, iri: str) -> None:
        self.remote, self.iri, self.notes = remote, iri, list[Note]()
        self.stamps: list[object] = []
        self.nesting: pd.DataFrame | None = None
        self._started = now()
        self._metadata = Triples.union([])
        self._described: set[str] = set()
        self._labelled: set[str] = set()
        self._terms: dict[str, list[str]] = {}
        self._reads: dict[str, Cube] = {}
        self._whole: Cube | None = None
        self._linked: set[str] = set()
        """The properties that the sample shows to hold IRIs."""

    def _describe(self, nodes: Iterable[str]) -> None:
        """Add the nodes to the metadata, with all that describes them."""
        while fresh := set(nodes) - self._described:
            self._described |= fresh
            found = self.remote.about(fresh, depth=3)
            self._metadata = Triples.union([self._metadata, found])
            nodes = found.pairs(*STRUCTURE_LINKS)["o"]

    def _label(self, codes: Iterable[str]) -> None:
        fresh = {terms.text(code) for code in codes} - self._described - self._labelled
        self._labelled |= fresh
        self._metadata = Triples.union([self._metadata, self.remote.stated(filter(is_iri, fresh), LABELS)])

    def _exists(self, where: Pattern) -> bool:
        return len(self.remote.some(pattern("SELECT ?observation WHERE { $where } LIMIT 1", where=where))) > 0

    @cached_property
    def _has_slices(self) -> bool:
        return self._exists(
            pattern(
                "GRAPH ?_ { $cube qb:slice ?s } GRAPH ?_ { ?s qb:observation ?observation }",
                cube=Term(self.iri),
            )
        )

    @cached_property
    def _members(self) -> Pattern:
        self._describe([self.iri])
        cube = Term(self.iri)
        if CUBE + "observationSet" in self._metadata.describe(self.iri):
            template = "GRAPH ?_ { $cube $sets ?set } GRAPH ?_ { ?set $holds ?observation }"
            return pattern(
                template, cube=cube, sets=Term(CUBE + "observationSet"), holds=Term(CUBE + "observation")
            )
        if self._has_slices:
            return bind("members", cube=cube)
        return pattern("GRAPH ?_ { ?observation qb:dataSet $cube }", cube=cube)

    def _first(self, count: int, where: Pattern | tuple[()] = ()) -> Pattern:
        template = "{ SELECT DISTINCT ?observation WHERE { $where $members } LIMIT $count }"
        return pattern(template, where=where, members=self._members, count=count)

    def _predicates(self, where: Pattern, subject: Variable = OBSERVATION) -> list[str]:
        query = pattern("SELECT DISTINCT ?p WHERE { $where GRAPH ?_ { $s ?p ?o } }", where=where, s=subject)
        return [term.value for term in named(self.remote.every(query, "p")["p"]) if term.value not in _LINKS]

    @cached_property
    def _census(self) -> tuple[list[str], bool]:
        """The properties of the observations, and whether those are surely all."""
        with suppress(CutShort):
            return self._predicates(self._members), True
        seen = self._predicates(self._first(SAMPLE))
        text = f"{self.remote.url} cannot list the properties in {local_name(self.iri)}. Those declared or sampled are read."
        self.notes.append(Note("reading", text))
        return sorted({*seen, *declared(self._metadata, self.iri)}), False

    def _sample(self, layout: Layout) -> list[Part]:
        """Some observations, among which every property occurs."""
        rows = [self._some(layout, self._first(SAMPLE))]
        for number, predicate in enumerate(layout.own):
            if all(some[f"v{number}"].is_null().all() for some in rows):
                having = pattern("GRAPH ?_ { ?observation $p ?held }", p=Term(predicate))
                with suppress(CutShort):
                    rows.append(self._some(layout, self._first(SAMPLE // 10 + 1, having)))
        return [layout.triples(some) for some in rows]

    def _some(self, layout: Layout, members: Pattern) -> pl.DataFrame:
        return self.remote.every(layout.query(members), *layout.variables)

    def _with_codes(self, parts: Sequence[Part], predicates: Collection[str]) -> Triples:
        """The observations with the metadata, which gains the labels of their values of the predicates."""
        triples = Triples.union(parts)
        self._label(triples.pairs(*predicates)["o"].unique())
        return Triples.union([triples, self._metadata])

    @cached_property
    def structure(self) -> Structure:
        reading, small = self.remote.reading, self.remote.count(observations(self._first(SAMPLE + 1)))
        if not small:
            raise DataError(f"{self.remote.url} holds no observations of {self.iri}.")
        own, complete = self._census
        sliced = None
        if self._has_slices:
            slices = pattern("GRAPH ?_ { $cube qb:slice ?slice }", cube=Term(self.iri))
            sliced = self._predicates(slices, Variable("slice"))
        layout, whole = Layout(self.iri, own, sliced), self._has_slices or small <= SAMPLE
        parts = self._pull(layout, {}, own, local_name(self.iri)) if whole else self._sample(layout)
        seen = Triples.union(parts)
        self._linked = {p for p in own if not terms.is_literal(seen.pairs(p)["o"]).any()}
        self._describe(
            [*own, *(sliced or ()), *seen.pairs(MEASURE_TYPE)["o"], *self._metadata.describe(self.iri)]
        )
        shared = [o for p, said in self._metadata.describe(self.iri).items() if p != TYPE for o in said]
        self._label([*seen.pairs(*own, *(sliced or ()))["o"].unique(), *shared])
        structure = structure_of(Triples.union([seen, self._metadata]), self.iri, reading, whole=complete)
        if structure.area_dimension is None:
            # The last evidence of an area is a code with a geometry.
            shaped = self.remote.stated(seen.pairs(*structure.dimensions)["o"], (*GEOMETRIES, *LATITUDES))
            self._metadata = Triples.union([self._metadata, shaped])
        if structure.period_dimension in own and not whole:
            self._label(self._terms_of(structure.period_dimension))
        triples = Triples.union([seen, self._metadata])
        cube, notes = cube_of(triples, structure_of(triples, self.iri, reading, whole=complete), reading)
        if whole:
            self._whole = self._unnested(cube)
            self.notes += notes
            return self._whole.structure
        return self._lazy_structure(cube)

    def _unnested(self, cube: Cube) -> Cube:
        areas = [d for d in cube.structure.other_dimensions if component(self._metadata, d).is_area]
        cube, self.nesting = roles.unnested(cube, areas)
        return cube

    def _lazy_structure(self, sample: Cube) -> Structure:
        """A sample can make a second area dimension look nested, so all of its pairs are asked for."""
        structure = sample.structure
        area, own = structure.area_dimension, self._census[0]
        marked = [d for d in structure.other_dimensions if component(self._metadata, d).is_area]
        others = [
            d
            for d in structure.other_dimensions
            if d in own and roles.area_dimension({d: sample.codes(d)}, structure.labels, declared=marked)
        ]
        if area not in own or not others:
            return structure
        columns = [str(area), *others]
        rows = self._combinations(columns)
        table = pd.DataFrame(
            {d: values.codes(held).to_pandas() for d, held in zip(columns, rows, strict=True)}
        )
        blank = dict.fromkeys(set(structure.dimensions) - set(columns))
        return self._unnested(replace(sample, table=table.assign(**blank).astype("category"))).structure

    def _combinations(self, dimensions: Sequence[str]) -> pl.DataFrame:
        names = [f"v{n}" for n in range(len(dimensions))]
        columns = [
            pattern("GRAPH ?_ { ?observation $p $o }", p=Term(d), o=Variable(name))
            for d, name in zip(dimensions, names, strict=True)
        ]
        query = bind("observations", variables=map(Variable, names), members=self._members, columns=columns)
        return self.remote.every(query, *names).select(names)

    def _terms_of(self, dimension: str) -> list[str]:
        """The terms that observations have for a dimension or, if that is too much to ask, its code list."""
        if dimension not in self._terms:
            try:
                found = self._combinations([dimension]).to_series().to_list()
            except CutShort:
                query = bind("codelist", cube=Term(self.iri), dimension=Term(dimension))
                found = self.remote.every(query, "code")["code"].to_list()
                if len(found) <= 200:
                    found = [
                        code for code in found if self._exists(restricted(self._members, {dimension: [code]}))
                    ]
                if not found:
                    raise
                text = f"{self.remote.url} cannot list the {local_name(dimension)} codes in use. The code list stands in."
                self.notes.append(Note("reading", text))
            self._terms[dimension] = sorted(found)
        return self._terms[dimension]

    def codes(self, dimension: str | None) -> list[str]:
        """The codes that observations have for a dimension or attribute."""
        if dimension not in (*self.structure.dimensions, *self.structure.attributes):
            return []
        if self._whole is not None:
            return self._whole.codes(dimension)
        passed = self._metadata.describe(self.iri).get(dimension, [])
        held = pl.Series(
            passed + (self._terms_of(dimension) if dimension in self._census[0] else []), dtype=pl.String
        )
        return values.codes(held).drop_nulls().unique().sort().to_list()

    def read(self, where: Slice) -> Cube:
        structure = self.structure
        if self._whole is not None:
            return self._whole.select(where)
        try:
            block = self._block(where)
            cube = self._reads.get(repr(block)) or self._read(block, structure)
        except NotCached:
            if not where:
                raise
            cube = self._read({}, structure)
        return cube.select(where)

    def _block(self, where: Slice) -> Block:
        """As much of the slice as a query can safely say."""
        block, passed = {}, self._metadata.describe(self.iri)
        for dimension, codes in sorted(where.items()):
            if dimension in self._census[0] and dimension not in passed and len(codes) <= BATCH:
                with suppress(CutShort):
                    spelled = self._spelled(dimension, set(codes))
                    if can_ask_for(spelled) and spelled != self._terms.get(dimension):
                        block[dimension] = spelled
        return block

    def _spelled(self, dimension: str, codes: set[str]) -> list[str]:
        """The terms that stand for the codes. A literal's datatype or language shows only in the data."""
        if dimension in self._linked and all(map(is_iri, codes)):
            return sorted(codes)
        return sorted(
            term for term in self._combinations([dimension]).to_series() if terms.text(term) in codes
        )

    def _read(self, block: Block, structure: Structure) -> Cube:
        coded = (*structure.dimensions, *structure.attributes)
        own = [p for p in self._census[0] if p in (*coded, *structure.measures, *_MARKS)]
        order = (
            structure.period_dimension,
            structure.area_dimension,
            *structure.other_dimensions,
            MEASURE_TYPE,
        )
        layout = Layout(self.iri, own, measures=structure.measures)
        parts = self._pull(layout, block, [d for d in order if d in own], f'"{structure.title}"')
        cube, notes = cube_of(self._with_codes(parts, coded), structure, self.remote.reading)
        self.notes += [note for note in notes if note not in self.notes]
        self._reads = {repr(block): cube}
        if not block:
            self._whole = cube
        return cube

    def _pull(self, layout: Layout, block: Block, dimensions: Sequence[str], title: str) -> list[Part]:
        if not all(block.values()):
            return []
        members = restricted(self._members, block)
        try:
            count = self.remote.count(observations(members))
            stamp = [count, self._metadata.objects([self.iri], *_MODIFIED), *self._sums(members, layout)]
            puller = Puller(self.remote, self._members, layout, dimensions, self._terms_of, stamp)
            parts = list(puller.pull(block, count, title)) if count else []
        except CutShort as error:
            raise CutShort(
                f"{error}\nSo {title} cannot be fetched whole. Try again, which resumes from the cache; "
                "ask for less with --period or --where; or give a dump as --source."
            ) from None
        self.stamps.append([self.iri, block, stamp])
        self.remote.times.update(puller.times)
        if (oldest := min(puller.times, default=self._started)) < self._started:
            self.notes.append(Note("cached", f"{title} was fetched at {oldest}.", "--refresh"))
        return parts

    def _sums(self, members: Pattern, layout: Layout) -> list[str]:
        """To 13 digits, as a server may add in any order."""
        sums = []
        for measure in layout.measures or layout.own:
            with suppress(DataError, ValueError):
                total = self.remote.some(bind("checksum", members=members, measure=Term(measure))).item()
                sums.append(f"{float(terms.text(total or '0')):.13g}")
        return sums
