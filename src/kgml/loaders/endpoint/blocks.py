"""The observations of a slice, in blocks that the server can answer and the cache can keep.

Each block is held to a count. One that is too large, or comes back short, is split by the codes of a
dimension, and the counts of its parts must add up to its own. Where no dimension does that, it is paged.
"""

import io
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import polars as pl

from kgml.base.progress import step
from kgml.kg.vocabulary import XSD
from kgml.loaders.downloads import now
from kgml.loaders.endpoint.layouts import OBSERVATION, Layout, observations
from kgml.loaders.endpoint.remote import BATCH, Remote, as_terms, batches, bound
from kgml.loaders.rdf.triples import Part
from kgml.queries.binder import Bound, Pattern, Term, Variable, commas, pattern
from kgml.queries.http import CutShort
from kgml.queries.results import BLANK, IRI, STRING

_SMALLEST_BLOCK = 4
# Servers spell these differently in STR and in results.
_UNSAFE = {BLANK, *(XSD + name for name in ("boolean", "double", "float", "decimal", "dateTime"))}

# The terms to keep, by dimension.
Block = Mapping[str, Sequence[str]]


def can_ask_for(codes: Sequence[str]) -> bool:
    return all(term.nameable and term.kind not in _UNSAFE for term in map(bound, codes))


def restricted(members: Pattern, block: Block) -> Pattern:
    """The pattern for those members that have one of the block's codes on each of its dimensions."""
    parts = []
    for number, (dimension, codes) in enumerate(sorted(block.items())):
        held = [bound(code) for code in codes]
        wanted: Bound = held
        names: dict[str, Bound] = {"code": Variable(f"code{number}"), "dimension": Term(dimension)}
        if all(term.kind == IRI for term in held):
            template = "VALUES $code { $codes } GRAPH ?_ { ?observation $dimension $code }"
        else:
            # By text, as servers disagree on which literals are the same.
            template = "GRAPH ?_ { ?observation $dimension $code } FILTER(STR($code) IN ($codes))"
            wanted = commas(Term(text, STRING) for text in sorted({term.value for term in held}))
        parts.append(pattern(template, codes=wanted, **names))
    return pattern("$parts $members", parts=parts, members=members)


@dataclass(frozen=True)
class Share:
    """A part of a block: its codes on one dimension, and its number of observations."""

    dimension: str
    codes: tuple[str, ...]
    count: int


@dataclass(frozen=True)
class Piece:
    """What became of a block: its rows, or how it was split. So a second pull takes the way of the first."""

    fetched: str
    parquet: bytes = b""
    shares: tuple[Share, ...] = ()


@dataclass
class Puller:
    """`codes` gives the terms of a dimension, and `stamp` changes when the observations do."""

    remote: Remote
    members: Pattern
    layout: Layout
    dimensions: Sequence[str]
    codes: Callable[[str], Sequence[str]]
    stamp: object
    times: list[str] = field(default_factory=list)

    def pull(self, block: Block, count: int, title: str) -> Iterator[Part]:
        with step(f"Fetching {count:,} observations of {title}", count) as advance:
            waiting = [(block, count)]
            while waiting:
                block, count = waiting.pop()
                piece = self._piece(block, count)
                waiting += [({**block, s.dimension: s.codes}, s.count) for s in piece.shares[::-1] if s.count]
                if piece.parquet:
                    self.times.append(piece.fetched)
                    yield self.layout.triples(pl.read_parquet(piece.parquet))
                    advance(count)

    def _query(self, block: Block) -> Pattern:
        return self.remote.placed(self.layout.query(restricted(self.members, block)))

    @property
    def _most(self) -> int:
        return max(self.remote.block // self.layout.rows_each, _SMALLEST_BLOCK)

    def _piece(self, block: Block, count: int) -> Piece:
        query, endpoint = self._query(block), self.remote.endpoint

        def fetch() -> Piece:
            rows = self._rows(query, count) if count <= self._most else None
            if rows is None and (shares := self._shares(block, count)):
                return Piece(now(), shares=shares)
            if rows is None:
                rows = as_terms(endpoint.distinct(query, self.layout.variables))
                if (sent := rows[OBSERVATION.name].n_unique()) != count:
                    raise CutShort(
                        f"{endpoint.url} counts {count:,} observations, but its pages hold {sent:,}."
                    )
            rows.write_parquet(buffer := io.BytesIO())
            return Piece(now(), buffer.getvalue())

        return self.remote.kept(Piece, query, self.stamp, fetch)

    def _rows(self, query: Pattern, count: int) -> pl.DataFrame | None:
        endpoint = self.remote.endpoint
        with suppress(CutShort):
            rows = as_terms(endpoint.select(query, self.layout.variables, self.layout.numbers))
            # Where an observation has several rows, any of them could be the one that was cut.
            all_there = rows[OBSERVATION.name].n_unique() == count
            if all_there and (len(rows) == count or len(rows) == endpoint.count(query)):
                return rows
        self.remote.block = count * self.layout.rows_each // 2
        return None

    def _shares(self, block: Block, count: int) -> tuple[Share, ...]:
        """A split whose counts add up, by the first dimension that has codes enough."""
        if count <= _SMALLEST_BLOCK:
            return ()
        wanted, options = max(2, math.ceil(count / self._most)), []
        for dimension in self.dimensions:
            with suppress(CutShort):
                codes = block.get(dimension) or self.codes(dimension)
                if len(codes) > 1 and can_ask_for(codes):
                    options.append((dimension, codes))
                    if len(codes) >= wanted:
                        break
        for dimension, codes in sorted(options, key=lambda option: -len(option[1])):
            # One observation with no code and another with two would cancel out in the sum.
            if (
                self._count(block, pattern("GRAPH ?_ { ?observation $p ?any_code }", p=Term(dimension)))
                != count
            ):
                continue
            size = min(BATCH, max(1, len(codes) // wanted))
            shares = tuple(
                Share(dimension, tuple(some), self._count({**block, dimension: some}))
                for some in batches(codes, size)
            )
            if sum(share.count for share in shares) == count:
                return shares
        return ()

    def _count(self, block: Block, *more: Pattern) -> int:
        where = pattern("$parts", parts=[restricted(self.members, block), *more])
        return self.remote.endpoint.count(self.remote.placed(observations(where)))
