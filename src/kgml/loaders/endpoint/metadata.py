"""The triples that describe a cube, its components and its codes."""

from collections.abc import Iterable

from kgml.kg.terms import is_iri
from kgml.loaders.endpoint.remote import Remote
from kgml.loaders.rdf import terms
from kgml.loaders.rdf.triples import Part, Triples
from kgml.loaders.rdf.vocabulary import GEOMETRIES, LABELS, LATITUDES, STRUCTURE_LINKS

# From a dataset through a blank structure and a blank component to the component's kind.
_BLANK_STEPS = 3


class Metadata:
    """`triples` grows with each call, and nothing is fetched twice."""

    def __init__(self, remote: Remote) -> None:
        self.remote, self.triples = remote, Triples.union([])
        self._described: set[str] = set()
        self._labelled: set[str] = set()

    def beside(self, part: Part) -> Triples:
        return Triples.union([part, self.triples])

    def describe(self, nodes: Iterable[str]) -> None:
        """Add the nodes, and all that their structure leads to."""
        while fresh := set(nodes) - self._described:
            self._described |= fresh
            found = self.remote.about(fresh, _BLANK_STEPS)
            self.triples = self.beside(found)
            nodes = found.pairs(*STRUCTURE_LINKS)["o"]

    def label(self, codes: Iterable[str]) -> None:
        fresh = set(map(terms.text, codes)) - self._described - self._labelled
        self._labelled |= fresh
        self.triples = self.beside(self.remote.stated(filter(is_iri, fresh), LABELS))

    def locate(self, codes: Iterable[str]) -> None:
        """Add which of the codes have a geometry."""
        self.triples = self.beside(self.remote.stated(codes, (*GEOMETRIES, *LATITUDES)))
