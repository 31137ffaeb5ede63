"""A graph as three columns of numbers and a dictionary of terms."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import polars as pl

Ids = np.ndarray
Terms = pl.Series | Collection[str]


def series(terms: Terms) -> pl.Series:
    return terms if isinstance(terms, pl.Series) else pl.Series(list(terms), dtype=pl.String)


def _spans(starts: Ids, ends: Ids) -> tuple[Ids, Ids]:
    """For every position in every range: the number of its range, and the position."""
    sizes = ends - starts
    owners = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    positions = np.repeat(starts - (np.cumsum(sizes) - sizes).astype(np.int32), sizes)
    return owners, positions + np.arange(len(positions), dtype=np.int32)


@dataclass(frozen=True, eq=False)
class Part:
    """Some triples: `s`, `p` and `o` are positions in `terms`, which may list a term more than once."""

    terms: pl.Series
    s: Ids
    p: Ids
    o: Ids

    def __len__(self) -> int:
        return len(self.s)


@dataclass(frozen=True, eq=False)
class Triples(Part):
    """Each term has one id, and rows are in order of subject. Build one with `of` or `union`.

    Ids depend on the order of the input, so no result may. A triple that was stated twice has two rows:
    `statements` shows both, and every other method one.
    """

    _edges: dict[str, tuple[Ids, Ids]] = field(default_factory=dict, repr=False)
    _ids: dict[str, int] = field(default_factory=dict, repr=False)
    _described: dict[str, dict[str, list[str]]] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, subjects: Terms, predicates: Terms, objects: Terms) -> "Triples":
        terms = pl.concat([series(column).rename("") for column in (subjects, predicates, objects)])
        return cls.union([Part(terms, *np.arange(len(terms), dtype=np.int32).reshape(3, -1))])

    @classmethod
    def union(cls, parts: Iterable[Part]) -> "Triples":
        """One graph of all the parts. They are merged as they come, so repeated terms do not pile up."""
        held = [Part(series([]), *np.empty((3, 0), dtype=np.int32))]
        waiting = 0
        for part in parts:
            held.append(part)
            waiting += len(part.terms)
            if waiting > max(4_000_000, 2 * len(held[0].terms)):
                held, waiting = [_merged(held)], 0
        whole = _merged(held)
        del held
        order = np.argsort(whole.s, kind="stable")
        for column in (whole.s, whole.p, whole.o):
            column[:] = column[order]
        return cls(whole.terms, whole.s, whole.p, whole.o)

    @cached_property
    def _hashes(self) -> tuple[np.ndarray, Ids]:
        hashes = self.terms.hash().to_numpy()
        order = np.argsort(hashes).astype(np.int32)
        return hashes[order], order

    @cached_property
    def _starts(self) -> Ids:
        # The two entries past the end give the id -1 an empty range.
        counts = np.bincount(self.s, minlength=len(self.terms))
        return np.concatenate([[0], np.cumsum(counts), [0]]).astype(np.int32)

    @cached_property
    def predicates(self) -> list[str]:
        return sorted(self.text(pl.Series(self.p).unique().to_numpy()))

    def ids(self, terms: Terms) -> Ids:
        """The id of each term, or -1."""
        if isinstance(terms, list) and all(term in self._ids for term in terms):
            return np.array([self._ids[term] for term in terms], dtype=np.int32)
        terms = series(terms)
        (hashes, order), wanted = self._hashes, terms.hash().to_numpy()
        asked, at = _spans(hashes.searchsorted(wanted), hashes.searchsorted(wanted, "right"))
        same = (self.text(order[at]) == terms.gather(asked)).to_numpy()
        ids = np.full(len(terms), -1, dtype=np.int32)
        ids[asked[same]] = order[at[same]]
        return ids

    def id(self, term: str) -> int:
        if term not in self._ids:
            self._ids[term] = int(self.ids([term])[0])
        return self._ids[term]

    def text(self, ids: Ids) -> pl.Series:
        return self.terms.gather(ids)

    def statements(self, subjects: Ids) -> tuple[Ids, Ids, Ids]:
        """Every triple of the subjects: the subject's position among them, the predicate and the object."""
        rows, at = _spans(self._starts[subjects], self._starts[subjects + 1])
        return rows, self.p[at], self.o[at]

    def edges(self, predicate: str) -> tuple[Ids, Ids]:
        """The subjects and objects of a predicate, in order of object."""
        if predicate not in self._edges:
            at = self.p == self.id(predicate) if predicate in self.predicates else np.zeros(0, dtype=int)
            self._edges[predicate] = distinct(self.o[at], self.s[at])[::-1]
        return self._edges[predicate]

    def referrers(self, predicate: str, objects: Ids) -> tuple[Ids, Ids]:
        """Every triple that points to one of the objects: the object's position among them, and the subject."""
        subjects, targets = self.edges(predicate)
        rows, at = _spans(targets.searchsorted(objects), targets.searchsorted(objects, "right"))
        return rows, subjects[at]

    def about(self, subjects: Terms, predicates: Sequence[str] | None = None) -> pl.DataFrame:
        """Columns s, p and o, as terms."""
        subjects = series(subjects)
        rows, p, o = self.statements(self.ids(subjects))
        if predicates is not None:
            keep = np.isin(p, list(map(self.id, predicates)))
            rows, p, o = rows[keep], p[keep], o[keep]
        return pl.DataFrame({"s": subjects.gather(rows), "p": self.text(p), "o": self.text(o)}).unique()

    def pairs(self, *predicates: str) -> pl.DataFrame:
        """Columns s and o, as terms: every triple with one of the predicates."""
        s, o = np.concatenate(
            [np.empty((2, 0), np.int32), *map(np.stack, map(self.edges, predicates))], axis=1
        )
        return pl.DataFrame({"s": self.text(s), "o": self.text(o)}).unique()

    def describe(self, subject: str) -> Mapping[str, list[str]]:
        """The sorted objects of one subject, by predicate. For metadata, not for observations."""
        if subject not in self._described:
            node = self.id(subject)
            rows = slice(self._starts[node], self._starts[node + 1])
            known = {i: self.terms[i] for i in {*self.p[rows].tolist(), *self.o[rows].tolist()}}
            self._ids.update(zip(known.values(), known, strict=True))
            found = self._described[subject] = {}
            for p, o in sorted(
                {(known[p], known[o]) for p, o in zip(self.p[rows], self.o[rows], strict=True)}
            ):
                found.setdefault(p, []).append(o)
        return self._described[subject]

    def objects(self, subjects: Iterable[str], *predicates: str) -> list[str]:
        return sorted({o for s in subjects for p in predicates for o in self.describe(s).get(p, ())})

    def reach(self, start: Collection[str], *predicates: str) -> set[str]:
        """The terms, and all that a chain of the predicates leads to."""
        found, fresh = set(), set(start)
        while fresh:
            found |= fresh
            fresh = set(self.objects(fresh, *predicates)) - found
        return found


def distinct(first: Ids, second: Ids) -> tuple[Ids, Ids]:
    """The distinct pairs of two columns of ids, sorted."""
    keys = np.sort(first.astype(np.int64) << 32 | second)
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return (keys >> 32).astype(np.int32), keys.astype(np.int32)


def _numbered(terms: pl.Series, seed: int = 0) -> tuple[Ids, np.ndarray]:
    """An id for each term, in order of appearance, and whether it appears there for the first time."""
    ids = pd.factorize(terms.hash(seed).to_numpy())[0].astype(np.int32)
    new = np.diff(np.maximum.accumulate(ids), prepend=-1) > 0
    again = np.flatnonzero(~new)
    # Hashes stand for terms only once it is shown that no two terms share one.
    exact = (terms.gather(again) == terms.gather(np.flatnonzero(new)[ids[again]])).all()
    return (ids, new) if exact else _numbered(terms, seed + 1)


def _merged(parts: Sequence[Part]) -> Part:
    terms = pl.concat([part.terms.rename("") for part in parts], rechunk=True)
    ids, new = _numbered(terms)
    tables = np.split(ids, np.cumsum([len(part.terms) for part in parts]))
    s, p, o = (
        np.concatenate([table[getattr(part, column)] for table, part in zip(tables, parts, strict=False)])
        for column in "spo"
    )
    return Part(terms.filter(new), s, p, o)
