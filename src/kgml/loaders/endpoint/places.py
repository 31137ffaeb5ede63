"""The triples about places: the areas of cubes, their fellows, what contains them, and their shapes."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from kgml.base.progress import step
from kgml.kg.vocabulary import GEO, LEVEL, OWL, QB, SKOS, TYPE
from kgml.loaders.endpoint.remote import Remote, batches, named
from kgml.loaders.rdf import vocabulary as known
from kgml.loaders.rdf.triples import Triples
from kgml.queries.binder import Term, pattern
from kgml.queries.http import CutShort

# A server with more located things than this has far more than areas, and only the cubes' own are fetched.
MOST_LOCATED = 50_000
_MEMBER = SKOS + "member"


class Places:
    """`triples` grows with each call of `add`."""

    def __init__(self, remote: Remote) -> None:
        self.remote, self.triples = remote, Triples.union([])
        self._seen: set[str] = set()
        self._groups: set[str] = set()

    def _ends(self, end: str, predicates: Iterable[str], objects: Iterable[str] | None = None) -> set[str]:
        parts = [()] if objects is None else batches(named(objects))
        queries = (self.remote.ends(end, predicates, part) for part in parts)
        return {term for query in queries for term in self.remote.every(query, end)[end]}

    @cached_property
    def _located(self) -> set[str]:
        """All that a file would count as a place though no cube mentions it."""
        marks = (*known.GEOMETRIES, *known.SHAPES, *known.LATITUDES, LEVEL)
        queries = [self.remote.ends("s", marks), self.remote.ends("s", [TYPE], [Term(GEO + "Feature")])]
        with suppress(CutShort):
            bounded = (pattern("$query LIMIT $most", query=query, most=MOST_LOCATED + 1) for query in queries)
            if all(self.remote.count(query) <= MOST_LOCATED for query in bounded):
                return {term for query in queries for term in self.remote.every(query, "s")["s"]}
        return set()

    @cached_property
    def _code_lists(self) -> set[str]:
        return self._ends("o", (QB + "codeList", known.CODES_USED))

    @cached_property
    def _declared(self) -> tuple[list[str], list[str]]:
        """The properties that hierarchical code lists name: those that lead down, and those that lead up."""
        link = QB + "parentChildProperty"
        found = self.remote.about(self._ends("s", [link]), depth=1)
        down = found.pairs(link)["o"].to_list()
        self.triples = Triples.union([self.triples, found, self.remote.about(down)])
        return down, self.triples.objects(down, OWL + "inverseOf")

    def add(self, areas: Iterable[str]) -> None:
        """Fetch what is not yet known of these areas."""
        down, up = self._declared
        fresh, fellows = {*areas, *self._located} - self._seen, True
        while fresh:
            self._seen |= fresh
            with step("Fetching places", len(fresh)) as advance:
                said = self.remote.about(fresh, depth=1, advance=advance)
            above = self.remote.stated(fresh, (*known.CHILDREN, *down), "o")
            members = self._members(said, fresh)
            classes = self.remote.stated(said.pairs(TYPE)["o"], [known.SUBCLASS])
            self.triples = Triples.union([self.triples, said, above, members, classes])
            minted = [predicate for predicate in said.predicates if known.HIERARCHY in predicate]
            fresh = {
                *said.pairs(*known.PARENTS, *minted, *up, *known.GEOMETRIES)["o"],
                *above.pairs(*above.predicates)["s"],
            }
            # The fellows of an area are places. Those of its parents are not.
            if fellows:
                fresh |= {*members.pairs(*known.COLLECTIONS)["s"], *members.pairs(_MEMBER)["o"]}
            fresh, fellows = {term.value for term in named(fresh)} - self._seen, False

    def _members(self, said: Triples, places: set[str]) -> Triples:
        """Who is in the collections that the places are in. A code list is no collection of that kind."""
        joined = set(said.pairs(*known.COLLECTIONS)["o"]) - self._groups
        holders = self._ends("s", [_MEMBER], places) - self._code_lists - self._groups
        self._groups |= joined | holders
        return Triples.union(
            [self.remote.stated(joined, known.COLLECTIONS, "o"), self.remote.stated(holders, [_MEMBER])]
        )
