"""An endpoint behind the cache: whole answers, as the terms that `loaders.rdf` uses."""

import io
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Self, TypeVar

import polars as pl

from kgml.base.errors import DataError
from kgml.base.progress import Advance
from kgml.kg.vocabulary import XSD
from kgml.loaders.cache import cached
from kgml.loaders.downloads import latest, now, stored
from kgml.loaders.rdf import terms
from kgml.loaders.rdf.triples import Triples
from kgml.loaders.reading import Reading
from kgml.queries.binder import Pattern, Term, Variable, bind, pattern, placed
from kgml.queries.http import CutShort, Unreachable
from kgml.queries.results import BLANK, IRI, STRING, kind, value
from kgml.queries.sparql import Dialect, Endpoint

T = TypeVar("T")

# Terms in one VALUES clause. Virtuoso refuses about 4,000.
BATCH = 1000
BLOCK, COLUMNS = 100_000, 60
# An answer with more text than this, which means geometry, is fetched again only if its size has changed.
_BULKY = 500_000
_SPO = ("s", "p", "o")


def bound(term: str) -> Term:
    """A term of `loaders.rdf`, for a query."""
    if not term.startswith('"'):
        return Term(term, BLANK if term.startswith("_:") else IRI)
    return Term(terms.text(term), term.rpartition('"')[2].removeprefix("^^") or STRING)


def named(nodes: Iterable[str]) -> list[Term]:
    """The IRIs among the terms, sorted."""
    return [term for term in map(bound, sorted(set(nodes))) if term.kind == IRI and term.nameable]


def as_terms(result: pl.DataFrame) -> pl.DataFrame:
    return result.select(map(_as_term, result.columns))


def _as_term(name: str) -> pl.Expr:
    text, of = value(name), kind(name)
    # Virtuoso writes true as 1.
    text = pl.when(of == XSD + "boolean").then(text.replace({"1": "true", "0": "false"})).otherwise(text)
    tagged = pl.when(of.str.starts_with("@")).then(of.str.to_lowercase()).otherwise("^^" + of)
    literal = '"' + text + '"' + pl.when(of == STRING).then(pl.lit("")).otherwise(tagged)
    return pl.when(of == IRI).then(text).when(of == BLANK).then("_:" + text).otherwise(literal).alias(name)


@dataclass(frozen=True)
class Rows:
    """A table as the cache holds it, and when it was fetched. `refusal` says why there is none."""

    parquet: bytes
    fetched: str
    refusal: str = ""

    @classmethod
    def of(cls, fetch: Callable[[], pl.DataFrame]) -> Self:
        """A refusal is stored too, so that --offline takes the same way round it."""
        try:
            fetch().write_parquet(buffer := io.BytesIO())
        except CutShort as error:
            return cls(b"", now(), str(error))
        return cls(buffer.getvalue(), now())

    @property
    def table(self) -> pl.DataFrame:
        if self.refusal:
            raise CutShort(self.refusal)
        return pl.read_parquet(self.parquet)


def latest_rows(key: object, fetch: Callable[[], pl.DataFrame], url: str, reading: Reading) -> Rows:
    """Fetch afresh, and keep a copy for --offline. A refusal never replaces an answer."""
    if reading.offline:
        return stored(Rows, key, url)
    rows = Rows.of(fetch)
    cached(Rows, key, lambda: rows, refresh=not rows.refusal)
    return rows


@dataclass(frozen=True)
class Graphs:
    """Where to look for triples. A default graph that is the union of the named ones is enough."""

    default: bool = True
    named: bool = False


def _graphs(endpoint: Endpoint) -> Graphs:
    # A server that is given its default graph, as a SPARQLWrapper can do, is asked for nothing else.
    if "default-graph-uri" in {*endpoint.parameters, *endpoint.session.parameters}:
        return Graphs()
    try:
        found = endpoint.select(bind("graphs")).select(value("where")).to_series()
    except DataError as error:
        # A store of triples alone may refuse the word GRAPH.
        if isinstance(error, CutShort | Unreachable):
            raise
        return Graphs()
    if "named" not in found or "default" not in found:
        return Graphs("named" not in found, "named" in found)
    apart = len(endpoint.select(bind("apart")))
    with suppress(CutShort):
        apart = apart or len(endpoint.select(bind("unmerged")))
    return Graphs(named=apart > 0)


class Remote:
    """Asks in the default graph, the named graphs or both: wherever the server keeps its triples."""

    def __init__(self, endpoint: Endpoint, reading: Reading) -> None:
        self.endpoint, self.reading, self.url = endpoint, reading, endpoint.url
        self.times: set[str] = set()
        """When the answers so far were fetched."""
        # Virtuoso, known by its rounding, stops at 10,000 rows and takes minutes to plan a dozen OPTIONALs.
        rounds = latest(Dialect, endpoint.key, lambda: endpoint.dialect, self.url, reading).rounds
        self.block, self.columns = (9_999, 8) if rounds else (BLOCK, COLUMNS)
        """The most rows and columns to ask for at once. `block` falls when the server cuts an answer short."""
        self._graphs = latest(Graphs, endpoint.key, lambda: _graphs(endpoint), self.url, reading)

    def placed(self, query: Pattern) -> Pattern:
        return placed(query, default=self._graphs.default, named=self._graphs.named)

    def _key(self, query: Pattern, *more: object) -> list[object]:
        return [self.endpoint.key, query.text, *more]

    def _latest(self, query: Pattern, fetch: Callable[[], pl.DataFrame], purpose: str = "") -> pl.DataFrame:
        rows = latest_rows(self._key(query, purpose), fetch, self.url, self.reading)
        self.times.add(rows.fetched)
        return rows.table

    def kept(self, kind: type[T], query: Pattern, stamp: object, fetch: Callable[[], T]) -> T:
        """What the cache holds for the query, as long as `stamp`, which the server just gave, is the same."""
        if self.reading.offline:
            return stored(kind, self._key(query, stamp), self.url)
        return cached(kind, self._key(query, stamp), fetch, refresh=self.reading.refresh)

    def some(self, query: Pattern) -> pl.DataFrame:
        """The rows of a probe or a sample, which need not be all."""
        query = self.placed(query)
        return self._latest(query, lambda: as_terms(self.endpoint.select(query)))

    def count(self, query: Pattern) -> int:
        query = self.placed(query)
        return self._latest(query, lambda: pl.DataFrame([[self.endpoint.count(query)]]), "count").item()

    def every(self, query: Pattern, *variables: str) -> pl.DataFrame:
        """All the rows of a SELECT DISTINCT."""
        query = self.placed(query)
        return self._latest(query, lambda: as_terms(self.endpoint.distinct(query, variables)))

    def ends(self, end: str, predicates: Iterable[str], objects: Sequence[Term] = ()) -> Pattern:
        """The query for the subjects ("s") or objects ("o") of the predicates."""
        restriction = pattern("VALUES ?o { $objects }", objects=objects) if objects else Pattern()
        return bind("ends", end=Variable(end), predicates=named(predicates), restriction=restriction)

    def stated(self, nodes: Iterable[str], predicates: Collection[str], end: str = "s") -> Triples:
        """The triples of the predicates that have one of the nodes as subject ("s") or object ("o")."""
        return self._triples(nodes, partial(bind, "stated", end=Variable(end), predicates=named(predicates)))

    def about(self, nodes: Iterable[str], depth: int = 0, advance: Advance = lambda _: None) -> Triples:
        """What the nodes say, and the blank nodes that they lead to in up to `depth` steps."""

        def query(nodes: Sequence[Term]) -> Pattern:
            further = []
            for steps in range(1, depth + 1):
                chain = [*(Variable(f"n{n}") for n in range(steps)), Variable("s")]
                links = [
                    pattern(
                        "GRAPH ?_ { $a $link $b } FILTER(isBlank($b))", a=a, link=Variable(f"link{n}"), b=b
                    )
                    for n, (a, b) in enumerate(pairwise(chain))
                ]
                further.append(
                    pattern(
                        "UNION { VALUES ?n0 { $nodes } $links GRAPH ?_ { ?s ?p ?o } }",
                        nodes=nodes,
                        links=links,
                    )
                )
            return bind("about", nodes=nodes, further=further)

        return self._triples(nodes, query, advance)

    def _triples(
        self, nodes: Iterable[str], query: Callable[..., Pattern], advance: Advance = lambda _: None
    ) -> Triples:
        parts = []
        for batch in batches(named(nodes)):
            parts.append(Triples.of(*self._batch(batch, query)))
            advance(len(batch))
        return Triples.union(parts)

    def _batch(self, nodes: Sequence[Term], query: Callable[..., Pattern]) -> pl.DataFrame:
        whole = query(nodes=nodes)
        try:
            count, characters = (
                float(terms.text(n or "0")) for n in self.some(bind("size", query=whole)).row(0)
            )
            whole = self.placed(whole)

            def fetch() -> pl.DataFrame:
                if len(nodes) == 1:
                    return as_terms(self.endpoint.distinct(whole, _SPO))
                return as_terms(self.endpoint.counted(whole, _SPO, int(count)))

            if characters < _BULKY or len(nodes) == 1:
                return (
                    self._latest(whole, fetch)
                    if count
                    else pl.DataFrame(schema=dict.fromkeys(_SPO, pl.String))
                )
            return self.kept(Rows, whole, [count, characters], lambda: Rows.of(fetch)).table
        except CutShort:
            if len(nodes) == 1:
                raise
        return pl.concat(self._batch(half, query) for half in batches(nodes, (len(nodes) + 1) // 2))


def batches(items: Sequence[T], size: int = BATCH) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
