"""The IRIs of a run's parts, and kgml's own terms."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from urllib.parse import quote

import pandas as pd
import pyoxigraph

from kgml.kg.cube import Structure
from kgml.kg.vocabulary import KGML, LABEL, RDFS, RECORD, REF_AREA, REF_PERIOD, SITE
from kgml.kg.writer import Names
from kgml.run import Run

ONTOLOGY = Path(__file__).with_name("ontology.owl")


@cache
def _stated(predicate: str) -> dict[str, str]:
    triples = pyoxigraph.parse(path=ONTOLOGY, format=pyoxigraph.RdfFormat.RDF_XML)
    return {t.subject.value: t.object.value for t in triples if t.predicate.value == predicate}


def term_labels() -> dict[str, str]:
    return _stated(LABEL)


def term_ranges() -> dict[str, str]:
    return _stated(RDFS + "range")


def mapped(values: pd.Series, function: Callable[[str], str]) -> pd.Categorical:
    """`function` of each value, called once for each distinct one."""
    codes, distinct = pd.factorize(values)
    return pd.Categorical(pd.Index([*map(function, distinct)], dtype="str")).take(codes, allow_fill=True)


@dataclass(frozen=True, eq=False)
class Identifiers:
    """They depend on the base and on the run's results alone, so publishing again gives the same ones."""

    run: Run
    base: str

    @cached_property
    def names(self) -> Names:
        return Names(self.base)

    @property
    def iri(self) -> str:
        return f"{self.base}run/{self.run.id}"

    def of(self, *path: object) -> str:
        return "/".join([self.iri, *(quote(str(part), safe="") for part in path)])

    def each(self, kind: str, names: pd.Series) -> pd.Categorical:
        return mapped(names, lambda name: self.of(kind, name))

    @cached_property
    def _places(self) -> pd.DataFrame:
        graph = self.run.graph
        columns = {REF_AREA: graph.nodes["site"]}
        if graph.kind == "records":
            kind = self.names.kind(Structure(self.run.projection.indicator.cube or "", (), ()), RECORD)
            records = self.names.terms(graph.index, kind).expanded().to_pandas().set_axis(graph.index)
            columns = {RECORD: records, SITE: graph.nodes["site"]}
        if (graph.nodes["period"] != "").all():
            columns[REF_PERIOD] = graph.nodes["period"]
        return pd.DataFrame(columns).astype("category")

    def places(self, nodes: pd.Series) -> dict[str, pd.Categorical]:
        """By component, the source's own area (or record and site) and period of each node."""
        codes, distinct = pd.factorize(nodes)
        rows = self.run.graph.index.get_indexer(distinct)[codes]
        return {term: column.array.take(rows) for term, column in self._places.items()}

    def vertices(self, ends: pd.Series) -> pd.Categorical:
        """The place at an end of each edge, which is a site or a node."""
        graph = self.run.graph
        if graph.kind == "records" and graph.rule.among_nodes:
            return self.places(ends)[RECORD]
        sites = graph.nodes["site"].to_dict() if graph.kind == "panel" else {}
        return mapped(ends, lambda end: self.names.term(sites.get(end, end), "area"))


def own(name: str) -> str:
    """A term of kgml's ontology."""
    assert KGML + name in term_labels(), name
    return KGML + name
