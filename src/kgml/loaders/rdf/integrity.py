"""The integrity constraints of the RDF Data Cube vocabulary (section 11), on the normalised graph (section 10).

The specification states each as a SPARQL query, some of them quadratic. Here each is one pass over columns of ids.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from kgml.kg.vocabulary import MEASURE_TYPE, OWL, QB, SDMX_DIMENSION, SKOS, TYPE, XSD
from kgml.loaders.rdf import values
from kgml.loaders.rdf.observations import Cells, Observations, unique
from kgml.loaders.rdf.triples import Ids, Triples, distinct
from kgml.loaders.rdf.vocabulary import DATA_SET, RANGE

CONSTRAINTS = {
    1: "Every observation has exactly one dataset",
    2: "Every dataset has exactly one structure",
    3: "Every structure has a measure",
    4: "Every dimension has a range",
    5: "Every dimension that ranges over concepts has a code list",
    6: "Only attributes may be optional",
    7: "Every slice key belongs to a structure",
    8: "A slice key's properties are components of its structure",
    9: "Every slice has exactly one slice key",
    10: "Every slice has a value for each property of its key",
    11: "Every observation has a value for each dimension",
    12: "No two observations have the same dimension values",
    13: "Every observation has a value for each required attribute",
    14: "Without a measure dimension, every observation has every measure",
    15: "An observation has a value for the measure that it names",
    16: "An observation has no measure but the one that it names",
    17: "With a measure dimension, every point has an observation of each measure",
    18: "The observations of a dataset's slices belong to that dataset",
    19: "Codes come from their dimension's code list",
    20: "Codes are reached from the root of their hierarchy",
    21: "Codes are reached from the root of their inverse hierarchy",
}

# A constraint's number, the ids of the resources that break it, and the component concerned, if any.
Breach = tuple[int, Ids, str | None]

_PROPERTY = QB + "componentProperty"
_ROLES = ("dimension", "measure", "attribute")
_TRUE, _FALSE = ({f'"{text}"^^{XSD}boolean' for text in pair} for pair in (("true", "1"), ("false", "0")))


@dataclass(frozen=True, eq=False)
class _Graph:
    """The triples, with the types and component properties that normalisation adds."""

    triples: Triples

    def typed(self, name: str, *implied: Ids) -> Ids:
        stated = self.triples.referrers(TYPE, self.triples.ids([QB + name]))[1]
        return unique(np.concatenate([stated, *implied]))

    def named(self, name: str, *implied: Ids) -> list[str]:
        return self.triples.text(self.typed(name, *implied)).to_list()

    @cached_property
    def roles(self) -> dict[str, set[str]]:
        return {r: set(self.named(f"{r.title()}Property", self.triples.edges(QB + r)[1])) for r in _ROLES}

    def properties(self, specifications: Collection[str]) -> set[str]:
        return set(self.triples.objects(specifications, _PROPERTY, *(QB + role for role in _ROLES)))

    def components(
        self, structures: Collection[str], having: str = "", wanted: Collection[str] = ()
    ) -> set[str]:
        """The properties of the structures' components, or of those with one of some values for `having`."""
        every = self.triples.objects(structures, QB + "component")
        return self.properties(
            [s for s in every if not having or {*self.triples.objects([s], having)} & {*wanted}]
        )

    def without_one(self, subjects: Ids, predicate: str) -> Ids:
        return subjects[
            np.bincount(self.triples.edges(predicate)[0], minlength=len(self.triples.terms))[subjects] != 1
        ]


def _structure_breaches(graph: _Graph) -> Iterator[tuple[int, list[str], str | None]]:
    triples, roles = graph.triples, graph.roles
    structures = graph.named("DataStructureDefinition")
    yield 3, [s for s in structures if not graph.components([s]) & roles["measure"]], None
    # The Data Cube and SDMX vocabularies give these their ranges, and files rarely repeat that.
    own = [d for d in roles["dimension"] if d != MEASURE_TYPE and not d.startswith(SDMX_DIMENSION)]
    yield 4, [d for d in own if RANGE not in triples.describe(d)], None
    coded = [d for d in roles["dimension"] if SKOS + "Concept" in triples.objects([d], RANGE)]
    yield 5, [d for d in coded if QB + "codeList" not in triples.describe(d)], None
    optional = graph.components(
        triples.pairs(QB + "component")["s"].unique().to_list(), QB + "componentRequired", _FALSE
    )
    yield 6, list(optional - roles["attribute"]), None
    keys = set(graph.named("SliceKey"))
    yield 7, list(keys.difference(triples.objects(structures, QB + "sliceKey"))), None
    for structure, key in triples.pairs(QB + "sliceKey").iter_rows():
        for stray in graph.properties([key]) - graph.components([structure]) if key in keys else ():
            yield 8, [key], stray


def _link_breaches(graph: _Graph) -> Iterator[Breach]:
    triples = graph.triples
    (observations, datasets), (holders, members) = triples.edges(DATA_SET), triples.edges(QB + "observation")
    owners, slices = triples.edges(QB + "slice")
    yield 1, graph.without_one(graph.typed("Observation", observations, members), DATA_SET), None
    yield 2, graph.without_one(graph.typed("DataSet", datasets), QB + "structure"), None
    yield 9, graph.without_one(graph.typed("Slice", slices), QB + "sliceStructure"), None
    for key in triples.text(unique(triples.edges(QB + "sliceStructure")[1])):
        keyed = triples.referrers(QB + "sliceStructure", triples.ids([key]))[1]
        rows, predicates, _ = triples.statements(keyed)
        for fixed in graph.properties([key]):
            yield 10, np.delete(keyed, rows[predicates == triples.id(fixed)]), fixed
    due = pl.DataFrame({"dataset": owners, "slice": slices}).join(
        pl.DataFrame({"slice": holders, "member": members}), on="slice"
    )
    stated = pl.DataFrame({"member": observations, "dataset": datasets})
    yield 18, due.join(stated, on=["member", "dataset"], how="anti")["member"].to_numpy(), None


@dataclass(frozen=True, eq=False)
class _Dataset:
    graph: _Graph
    observations: Observations

    @cached_property
    def structures(self) -> list[str]:
        return self.graph.triples.objects([self.observations.dataset], QB + "structure")

    def cells(self, component: str) -> Cells:
        """The rows' own values, and those that normalisation passes down from the dataset and its slices."""
        graph, observations = self.graph, self.observations
        levels = {
            level
            for level in ("DataSet", "Slice")
            if component in graph.components(self.structures, QB + "componentAttachment", [QB + level])
        }
        found = [observations.own.get(component)]
        if "Slice" in levels or component in graph.roles["dimension"]:
            found.append(observations.sliced.get(component))
        if "DataSet" in levels:
            found.append(observations.passed(component))
        return distinct(
            *np.concatenate([np.empty((2, 0), np.int32), *map(np.stack, filter(None, found))], axis=1)
        )

    def lacking(self, component: str) -> Ids:
        return np.delete(self.observations.ids, self.cells(component)[0])

    def keys(self, dimensions: Collection[str]) -> pl.DataFrame:
        """A column for each dimension, in which equal values are equal numbers, as 1 and 1.0 are."""
        columns = {}
        for dimension in dimensions:
            rows, ids = self.cells(dimension)
            held = self.graph.triples.text(used := unique(ids))
            if len(held) and values.typed_numbers(held):
                as_numbers = values.codes(held).cast(pl.Decimal(38, 12), strict=False).cast(pl.String)
                ids = as_numbers.fill_null(held).rank("dense").to_numpy()[used.searchsorted(ids)]
            columns[dimension] = np.full(len(self.observations), -1)
            columns[dimension][rows] = ids
        return pl.DataFrame(columns or {"": np.zeros(len(self.observations))})

    def breaches(self) -> Iterator[Breach]:
        graph, ids = self.graph, self.observations.ids
        components = graph.components(self.structures)
        dimensions = sorted(components & (graph.roles["dimension"] | {MEASURE_TYPE}))
        measures = components & graph.roles["measure"]
        for dimension in dimensions:
            yield 11, self.lacking(dimension), dimension
            yield from self.code_breaches(dimension)
        if dimensions:
            yield 12, ids[self.keys(dimensions).is_duplicated().to_numpy()], None
        for required in graph.components(self.structures, QB + "componentRequired", _TRUE):
            yield 13, self.lacking(required), required
        if MEASURE_TYPE not in components:
            yield from ((14, self.lacking(measure), measure) for measure in measures)
            return
        rows, kinds = self.cells(MEASURE_TYPE)
        for measure in {*measures, *graph.triples.text(unique(kinds))}:
            has, names = np.isin(rows, self.cells(measure)[0]), kinds == graph.triples.id(measure)
            yield 15, ids[rows[names & ~has]], measure
            if measure in measures:
                yield 16, ids[rows[~names & has]], measure
        points = self.keys([d for d in dimensions if d != MEASURE_TYPE])[rows]
        sizes = points.select(pl.len().over(points.columns)).to_series().to_numpy()
        yield 17, ids[rows[sizes != len(measures)]], None

    def code_breaches(self, dimension: str) -> Iterator[Breach]:
        triples = self.graph.triples
        for code_list in triples.objects([dimension], QB + "codeList"):
            rows, codes = self.cells(dimension)
            for number, allowed in _allowed(triples, code_list):
                yield number, self.observations.ids[rows[~np.isin(codes, allowed)]], dimension


def _closure(triples: Triples, start: Ids, predicate: str, *, inverse: bool = False) -> Ids:
    seen = np.zeros(len(triples.terms), dtype=bool)
    while len(start):
        seen[start] = True
        if inverse:
            reached = triples.referrers(predicate, start)[1]
        else:
            _, p, o = triples.statements(start)
            reached = o[p == triples.id(predicate)]
        start = np.unique(reached[~seen[reached]])
    return np.flatnonzero(seen)


def _allowed(triples: Triples, code_list: str) -> Iterator[tuple[int, Ids]]:
    """For each constraint that applies to a code list, the codes that meet it."""
    said = triples.describe(code_list)
    kinds = said.get(TYPE, ())
    if SKOS + "ConceptScheme" in kinds:
        members = triples.referrers(SKOS + "inScheme", triples.ids([code_list]))[1]
        yield 19, members[np.isin(members, triples.referrers(TYPE, triples.ids([SKOS + "Concept"]))[1])]
    if SKOS + "Collection" in kinds:
        yield 19, _closure(triples, triples.ids(said.get(SKOS + "member", [])), SKOS + "member")
    if QB + "HierarchicalCodeList" in kinds:
        roots = triples.ids(said.get(QB + "hierarchyRoot", []))
        for link in said.get(QB + "parentChildProperty", ()):
            if not link.startswith("_:"):
                yield 20, _closure(triples, roots, link)
            for upward in triples.objects([link], OWL + "inverseOf") if link.startswith("_:") else ():
                yield 21, _closure(triples, roots, upward, inverse=True)


def breaches(triples: Triples) -> Iterator[Breach]:
    """What breaks each constraint. A breach with no ids is none."""
    graph = _Graph(triples)
    for number, resources, component in _structure_breaches(graph):
        yield number, triples.ids(resources), component
    yield from _link_breaches(graph)
    for dataset in unique(triples.edges(DATA_SET)[1]):
        members = triples.referrers(DATA_SET, np.array([dataset]))[1]
        yield from _Dataset(graph, Observations(triples, triples.terms[int(dataset)], members)).breaches()
