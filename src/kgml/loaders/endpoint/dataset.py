"""One cube at an endpoint: its structure from metadata and a sample, and its slices on demand."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain

import pandas as pd
import polars as pl

from kgml.base.errors import DataError
from kgml.base.progress import Note
from kgml.kg.cube import Cube, Slice, Structure
from kgml.kg.terms import is_iri, local_name
from kgml.kg.vocabulary import DCT, MEASURE_TYPE, PLACEHOLDER, QB, TYPE
from kgml.loaders import roles
from kgml.loaders.downloads import NotCached, now
from kgml.loaders.endpoint.blocks import Block, Puller, can_ask_for, restricted
from kgml.loaders.endpoint.layouts import OBSERVATION, Layout, Long, Wide, observations
from kgml.loaders.endpoint.metadata import Metadata
from kgml.loaders.endpoint.remote import BATCH, Remote, named
from kgml.loaders.rdf import terms, values
from kgml.loaders.rdf.components import component, declared
from kgml.loaders.rdf.cubes import cube_of
from kgml.loaders.rdf.structure import structure_of
from kgml.loaders.rdf.triples import Part, Triples
from kgml.loaders.rdf.vocabulary import CUBE, DATA_SET, schema
from kgml.queries.binder import Pattern, Term, Variable, bind, pattern
from kgml.queries.http import CutShort

SAMPLE, _SAMPLE_ROWS = 1000, 9000
_LINKS = (TYPE, DATA_SET, QB + "observation")
_MARKS = (MEASURE_TYPE, PLACEHOLDER, QB + "sliceStructure")
_MODIFIED = (DCT + "modified", DCT + "issued", *schema("dateModified"))


class Unreadable(DataError):
    """The triples arrived whole, and do not make a cube."""


class Dataset:
    """A cube that is no larger than the sample, or has slices to pass values down, is fetched whole and once."""

    def __init__(self, remote: Remote, iri: str) -> None:
        self.remote, self.iri = remote, iri
        self.notes: list[Note] = []
        self.stamps: list[object] = []
        self.nesting: pd.DataFrame | None = None
        self._started, self._metadata = now(), Metadata(remote)
        self._metadata.describe([iri])
        self._said = self._metadata.triples.describe(iri)
        self._terms: dict[str, list[str]] = {}
        self._last: tuple[Block, Cube] | None = None
        self._whole: Cube | None = None
        self._linked: set[str] = set()
        """The properties that the sample shows to hold IRIs."""
        self.structure = self._find_structure()

    def _exists(self, where: Pattern) -> bool:
        return len(self.remote.some(pattern("SELECT ?observation WHERE { $where } LIMIT 1", where=where))) > 0

    @cached_property
    def _has_slices(self) -> bool:
        template = "GRAPH ?_ { $cube qb:slice ?slice } GRAPH ?_ { ?slice qb:observation ?observation }"
        return self._exists(pattern(template, cube=Term(self.iri)))

    @cached_property
    def _members(self) -> Pattern:
        cube, sets = Term(self.iri), Term(CUBE + "observationSet")
        if sets.value in self._said:
            template = "GRAPH ?_ { $cube $sets ?set } GRAPH ?_ { ?set $holds ?observation }"
            return pattern(template, cube=cube, sets=sets, holds=Term(CUBE + "observation"))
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
        text = f"The server cannot list the properties in {local_name(self.iri)}: those declared or sampled are read."
        self.notes.append(Note("reading", text))
        return sorted({*seen, *declared(self._metadata.triples, self.iri)}), False

    def _layout(self, own: Sequence[str], measures: Sequence[str] = (), sliced: Sequence[str] = ()) -> Layout:
        fits = len(own) <= self.remote.columns and not self._has_slices
        return Wide(self.iri, own, measures) if fits else Long(self.iri, own, measures, sliced)

    def _sample(self, layout: Layout) -> Triples:
        """Some observations, among which every property occurs."""

        def some(members: Pattern) -> Part:
            return layout.triples(self.remote.every(layout.query(members), *layout.variables))

        seen = Triples.union([some(self._first(min(SAMPLE, _SAMPLE_ROWS // layout.rows_each + 1)))])
        for predicate in layout.own:
            if predicate not in seen.predicates:
                having = pattern("GRAPH ?_ { ?observation $p ?held }", p=Term(predicate))
                with suppress(CutShort):
                    seen = Triples.union([seen, some(self._first(SAMPLE // 20 + 1, having))])
        return seen

    def _find_structure(self) -> Structure:
        least = self.remote.count(observations(self._first(SAMPLE + 1)))
        if not least:
            raise Unreadable(f"{self.remote.url} holds no observations of {self.iri}.")
        own, whole = self._census[0], self._has_slices or least <= SAMPLE
        slices = pattern("GRAPH ?_ { $cube qb:slice ?slice }", cube=Term(self.iri))
        sliced = self._predicates(slices, Variable("slice")) if self._has_slices else []
        layout = self._layout(own, sliced=sliced)
        seen = self._pull(layout, {}, own, local_name(self.iri)) if whole else self._sample(layout)
        self._linked = {p for p in own if not terms.is_literal(seen.pairs(p)["o"]).any()}

        properties = [*own, *sliced]
        self._metadata.describe([*properties, *seen.pairs(MEASURE_TYPE)["o"], *self._said])
        self._metadata.label([*seen.pairs(*properties)["o"].unique(), *chain(*self._said.values())])
        draft = self._interpreted(seen)[0].structure
        if draft.area_dimension is None:
            self._metadata.locate(seen.pairs(*draft.dimensions)["o"])
        if draft.period_dimension in own and not whole:
            self._metadata.label(self._terms_of(str(draft.period_dimension)))
        cube, notes = self._interpreted(seen)
        if not whole:
            return self._lazy_structure(cube)
        self._whole = self._unnested(cube)
        self.notes += notes
        return self._whole.structure

    def _interpreted(self, seen: Triples, structure: Structure | None = None) -> tuple[Cube, list[Note]]:
        triples, reading, complete = self._metadata.beside(seen), self.remote.reading, self._census[1]
        try:
            return cube_of(
                triples, structure or structure_of(triples, self.iri, reading, whole=complete), reading
            )
        except DataError as error:
            raise Unreadable(str(error)) from None

    def _marked_as_areas(self, structure: Structure) -> list[str]:
        return [d for d in structure.other_dimensions if component(self._metadata.triples, d).is_area]

    def _unnested(self, cube: Cube) -> Cube:
        cube, self.nesting = roles.unnested(cube, self._marked_as_areas(cube.structure))
        return cube

    def _lazy_structure(self, sample: Cube) -> Structure:
        """A sample can make a second area dimension look nested, so all of its pairs are asked for."""
        structure = sample.structure
        area, own = structure.area_dimension, self._census[0]
        marked = self._marked_as_areas(structure)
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
                text = f"The server cannot list the {local_name(dimension)} codes in use. The code list stands in."
                self.notes.append(Note("reading", text))
            self._terms[dimension] = sorted(found)
        return self._terms[dimension]

    def codes(self, dimension: str | None) -> list[str]:
        """The codes that observations have for a dimension or attribute."""
        if dimension not in (*self.structure.dimensions, *self.structure.attributes):
            return []
        if self._whole is not None:
            return self._whole.codes(dimension)
        passed = self._said.get(dimension, [])
        held = pl.Series(
            passed + (self._terms_of(dimension) if dimension in self._census[0] else []), dtype=pl.String
        )
        return values.codes(held).drop_nulls().unique().sort().to_list()

    def read(self, where: Slice) -> Cube:
        if self._whole is not None:
            return self._whole.select(where)
        try:
            return self._read(self._block(where)).select(where)
        except NotCached:
            return self._read({}).select(where)

    def _block(self, where: Slice) -> Block:
        """As much of the slice as a query can safely say."""
        block = {}
        for dimension, codes in sorted(where.items()):
            if dimension in self._census[0] and dimension not in self._said and len(codes) <= BATCH:
                with suppress(CutShort):
                    spelled = self._spelled(dimension, set(codes))
                    if can_ask_for(spelled) and spelled != self._terms.get(dimension):
                        block[dimension] = spelled
        return block

    def _spelled(self, dimension: str, codes: set[str]) -> list[str]:
        """The terms that stand for the codes. A literal's datatype or language shows only in the data."""
        if dimension in self._linked and all(map(is_iri, codes)):
            return sorted(
                {*codes, *(term for term in self._terms.get(dimension, ()) if terms.text(term) in codes)}
            )
        return sorted(
            term for term in self._combinations([dimension]).to_series() if terms.text(term) in codes
        )

    def _read(self, block: Block) -> Cube:
        if self._last and self._last[0] == block:
            return self._last[1]
        structure = self.structure
        coded = (*structure.dimensions, *structure.attributes)
        own = [p for p in self._census[0] if p in (*coded, *structure.measures, *_MARKS)]
        order = (
            structure.period_dimension,
            structure.area_dimension,
            *structure.other_dimensions,
            MEASURE_TYPE,
        )
        dimensions = [dimension for dimension in order if dimension in own]
        seen = self._pull(self._layout(own, structure.measures), block, dimensions, f'"{structure.title}"')
        self._metadata.label(seen.pairs(*coded)["o"].unique())
        cube, notes = self._interpreted(seen, structure)
        self.notes += [note for note in notes if note not in self.notes]
        self._last, self._whole = (block, cube), None if block else cube
        return cube

    def _pull(self, layout: Layout, block: Block, dimensions: Sequence[str], title: str) -> Triples:
        if not all(block.values()):
            return Triples.union([])
        members = restricted(self._members, block)
        try:
            count = self.remote.count(observations(members))
            stamp = [count, [self._said.get(date) for date in _MODIFIED], *self._sums(members, layout)]
            puller = Puller(self.remote, self._members, layout, dimensions, self._terms_of, stamp)
            seen = Triples.union(puller.pull(block, count, title) if count else [])
        except CutShort as error:
            raise CutShort(
                f"{error}\nSo {title} cannot be fetched whole. Try again, which resumes from the cache; "
                "ask for less with --period or --where; or give a dump as --source."
            ) from None
        self.stamps.append([self.iri, block, stamp])
        self.remote.times.update(puller.times)
        if (oldest := min(puller.times, default=self._started)) < self._started:
            self.notes.append(Note("cached", f"{title} was fetched at {oldest}.", "--refresh"))
        return seen

    def _sums(self, members: Pattern, layout: Layout) -> list[str]:
        """To 13 digits, as a server may add in any order."""
        sums = []
        for measure in layout.measures or layout.own:
            with suppress(DataError, ValueError):
                total = self.remote.some(bind("checksum", members=members, measure=Term(measure))).item()
                sums.append(f"{float(terms.text(total or '0')):.13g}")
        return sums
