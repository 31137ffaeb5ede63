"""The SPARQL protocol. A status of 200 is never taken to mean that an answer is whole."""

import hashlib
import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import polars as pl

from kgml.base.errors import DataError, UsageError
from kgml.queries import results
from kgml.queries.binder import Pattern, Variable, bind
from kgml.queries.credentials import Credentials, credentials_for, parse_url
from kgml.queries.http import Answer, CutShort, Session
from kgml.queries.results import BLANK, DOUBLE, FLOAT, Malformed, kind, term, value

_JSON, _TSV = "application/sparql-results+json", "text/tab-separated-values"
_PAGE, _SMALLEST_PAGE = 9_999, 8
_TOO_MUCH = re.compile(
    rb"(?i)too (large|long|many (rows|results|arguments))|time[d -]*out|S1T|SR353|exceeds|memory"
)
# What holds no keyword: strings, IRIs, comments, variables and prefixed names.
_OPAQUE = re.compile(
    r"""(?s)(\"\"\"|'''|["'])(?:\\.|.)*?\1|<[^\s<>"{}|^`]*>|\#[^\n]*|[?$]\w+|[\w.-]*:(?:[\w.:%-]|\\.)*"""
)


class NotAnEndpoint(DataError):
    """The URL answers, but not in SPARQL."""


@dataclass(frozen=True)
class Dialect:
    """Whether a server writes standard TSV, and whether it rounds doubles."""

    tsv: bool
    rounds: bool


@dataclass(frozen=True)
class Query:
    """A query in the parts that let it go inside another. `form` is SELECT, ASK, CONSTRUCT or DESCRIBE."""

    form: str
    prologue: str
    dataset: Pattern
    body: Pattern
    federated: bool
    text: str

    @classmethod
    def parse(cls, text: str) -> Self:
        masked = _OPAQUE.sub(lambda part: (" " if part[0][0] == "#" else "~") * len(part[0]), text)
        start = re.search(r"(?i)\b(SELECT|ASK|CONSTRUCT|DESCRIBE|INSERT|DELETE)\b", masked)
        if not start or start[0].upper() in ("INSERT", "DELETE"):
            raise UsageError("The query has no SELECT, ASK, CONSTRUCT or DESCRIBE. Updates are never sent.")
        body, dataset = text, ""
        for clause in reversed(list(re.finditer(r"(?i)\bFROM(\s+NAMED)?\s*~+", masked))):
            body, dataset = (
                body[: clause.start()] + body[clause.end() :],
                f"{text[slice(*clause.span())]} {dataset}",
            )
        federated = re.search(r"(?i)\bSERVICE\b", masked) is not None
        rest = Pattern(body[start.start() :] + "\n")
        return cls(start[0].upper(), text[: start.start()], Pattern(dataset), rest, federated, text)

    def inside(self, name: str, **parameters: Any) -> str:
        return self.prologue + bind(name, query=self.body, dataset=self.dataset, **parameters).text


class Endpoint:
    """A SPARQL endpoint. Each method raises `CutShort` at any sign that an answer is partial."""

    def __init__(self, session: Session, parameters: Mapping[str, Any] | None = None) -> None:
        self.session, self.url, self.parameters = session, session.url, dict(parameters or {})
        self.key = [session.key, self.parameters]

    @classmethod
    def of(cls, source: Any) -> Self:
        """From a URL, or from a SPARQLWrapper with its credentials, headers, parameters and time-out."""
        if isinstance(source, str):
            return cls(Session(source))
        found = credentials_for(parse_url(source.endpoint))
        login = (source.user, source.passwd or "") if source.user else found.login
        headers = {
            k: v for k, v in source.customHttpHeaders.items() if k.lower() not in ("accept", "content-type")
        }
        credentials = Credentials(login, {**found.headers, **headers})
        return cls(Session(source.endpoint, credentials, source.timeout), source.parameters)

    @cached_property
    def dialect(self) -> Dialect:
        probe = bind("probe").text
        answer = self._post(probe, f"{_TSV}, {_JSON};q=0.9")
        tsv = answer.status == 200 and results.is_tsv(answer.body)
        if not tsv and "json" not in answer.media_type:
            answer = self._post(probe, _JSON)
        if answer.status in (429, 500, 502, 503, 504):
            answer.checked()
        try:
            third = (
                (results.from_tsv if tsv else results.from_json)(answer.body).select(value("third")).item()
            )
            return Dialect(tsv, float(third) != 1 / 3)
        except (ValueError, TypeError, pl.exceptions.PolarsError):
            said = answer.gist if answer.status >= 400 else f"with {answer.media_type or 'no results'}"
            raise NotAnEndpoint(f"{self.url} is not a SPARQL endpoint: it answered a query {said}") from None

    def select(
        self, query: Pattern, variables: Collection[str] = (), numbers: Collection[str] = ()
    ) -> pl.DataFrame:
        """The rows of a query that the caller checks against a count, with every digit of their doubles.

        Naming the `variables`, and which are `numbers`, saves a request where doubles are rounded.
        """
        rows = self._exact(Query.parse(query.text), self.dialect.tsv, numbers, variables)
        if not set(variables) <= set(rows.columns):
            raise CutShort(f"{self.url} left columns out of an answer.")
        # Servers may number the blank nodes of each answer afresh.
        mark = hashlib.sha256(query.text.encode()).hexdigest()[:12]
        blank = [name for name in rows.columns if (rows[name].struct.field("kind") == BLANK).any()]
        marked = (
            pl.when(kind(name) == BLANK).then(mark + value(name)).otherwise(value(name)) for name in blank
        )
        return rows.with_columns(term(n, text, kind(n)) for n, text in zip(blank, marked, strict=True))

    def count(self, query: Pattern) -> int:
        """How many rows a query has."""
        return self._count(Query.parse(query.text))

    def counted(self, query: Pattern, variables: Collection[str], expected: int) -> pl.DataFrame:
        """The rows of a query that is known to have `expected` of them."""
        return self._held_to(expected, self.select(query, variables))

    def distinct(self, query: Pattern, variables: Collection[str]) -> pl.DataFrame:
        """Every row of a SELECT DISTINCT with no ORDER BY or LIMIT, in sorted pages if need be."""
        expected = self.count(query)
        with suppress(CutShort):
            return self.counted(query, variables, expected)
        names, offset = [Variable(name) for name in variables], 0
        pages: list[pl.DataFrame] = []
        limit = min(expected // 2 + 1, _PAGE)
        while not pages or offset < expected:
            try:
                pages.append(
                    self.select(bind("page", query=query, variables=names, offset=offset, limit=limit))
                )
                offset += len(pages[-1]) or expected
            except CutShort:
                if (limit := limit // 2) < _SMALLEST_PAGE:
                    raise
        return self._held_to(expected, pl.concat(pages).unique())

    def _held_to(self, expected: int, rows: pl.DataFrame) -> pl.DataFrame:
        if len(rows) != expected:
            raise CutShort(f"{self.url} counts {expected:,} rows for a query, but sent {len(rows):,}.")
        return rows

    def whole(self, query: Query) -> pl.DataFrame:
        """The answer to a user's SELECT or ASK."""
        if query.form == "ASK":
            rows = self._rows(query.text, tsv=False)
            # Virtuoso answers with a table: one row for yes, and none for no.
            return rows if rows.columns == ["boolean"] else results.from_boolean(len(rows) > 0)
        if query.form != "SELECT":
            raise UsageError(
                f"Servers cut the answer to a {query.form} short with no sign, so it is not sent to one. "
                "Use SELECT, or `kgml pull CUBE -o cube.ttl` for a cube as RDF."
            )
        rows = self._exact(query, tsv=False, capped=True)
        try:
            expected = self._count(query)
        except DataError:
            # JSON shows a broken end by itself. What it can hide is a cap, and caps are round numbers.
            if len(rows) % 50 == 0 and len(rows):
                raise
            return rows
        if len(rows) < expected:
            raise CutShort(
                f"{self.url} sent only {len(rows):,} of {expected:,} rows. "
                "Narrow the query, or use `kgml pull`, which fetches a cube in blocks."
            )
        return rows

    def _count(self, query: Query) -> int:
        rows = self._rows(query.inside("count"), self.dialect.tsv)
        if rows.shape != (1, 1) or not str(number := rows.select(value(rows.columns[0])).item()).isdigit():
            raise CutShort(f"{self.url} did not finish a count.")
        return int(number)

    def _exact(
        self,
        query: Query,
        tsv: bool,
        numbers: Collection[str] = (),
        variables: Collection[str] = (),
        capped: bool = False,
    ) -> pl.DataFrame:
        if not self.dialect.rounds:
            return self._rows(query.text, tsv, capped)
        text, digits = query.text, []
        for name in numbers:
            names = {part: Variable(f"kgml_{part}_{name}") for part in ("text", "rest")}
            digits.append(bind("digits", number=Variable(name), **names))
        if digits:
            text = query.inside("exact", variables=map(Variable, variables), digits=digits)
        rows = self._rows(text, tsv, capped)
        rows = rows.with_columns(map(_restored, numbers)).select(variables or rows.columns)
        rounded = {
            name for name in rows.columns if rows[name].struct.field("kind").is_in([DOUBLE, FLOAT]).any()
        }
        return (
            rows
            if rounded <= set(numbers)
            else self._exact(query, tsv, sorted(rounded), rows.columns, capped)
        )

    def _post(self, query: str, accept: str) -> Answer:
        form = {**self.parameters, "query": query}
        return self.session.request("POST", data=form, headers={"Accept": accept}, final=_too_much)

    def _rows(self, query: str, tsv: bool, capped: bool = False) -> pl.DataFrame:
        """With `capped`, the caller counts the rows itself, as Virtuoso reports a cap that was only met."""
        answer = self._post(query, _TSV if tsv else _JSON)
        if answer.status >= 300:
            if _too_much(answer) or answer.status in (408, 413, 502, 503, 504):
                raise CutShort(f"{self.url} gave up on a query: {answer.gist}")
            if answer.status == 400:
                raise DataError(f"{self.url} rejected the query: {_complaint(answer)}")
            answer.checked()
        if "x-sql-state" in answer.headers or "x-sparql-anytime" in answer.headers:
            raise CutShort(f"{self.url} ran out of time, and sent part of an answer.")
        try:
            rows = (results.from_tsv if tsv else results.from_json)(answer.body)
        except Malformed as error:
            raise CutShort(f"{self.url} broke off its answer: {error}") from None
        cap = answer.headers.get("x-sparql-maxrows", "")
        met = cap.isdigit() and len(rows) >= int(cap)
        if answer.status == 206 or (met and not capped):
            raise CutShort(f"{self.url} stopped at its cap of {len(rows):,} rows.")
        return rows


def _too_much(answer: Answer) -> bool:
    # An error often repeats the query, whose own words must not count.
    said = re.split(rb'SPARQL query:|"query"\s*:', answer.body[:2000])[0]
    return _TOO_MUCH.search(said) is not None


def _complaint(answer: Answer) -> str:
    with suppress(ValueError, KeyError, TypeError):
        return str(json.loads(answer.body)["errors"])
    return answer.gist.partition(": ")[2] or answer.gist


def _restored(name: str) -> pl.Expr:
    text, rest = (value(f"kgml_{part}_{name}").cast(pl.Float64, strict=False) for part in ("text", "rest"))
    double = pl.when(rest.is_finite()).then(text + rest).otherwise(text).cast(pl.String)
    single = text.cast(pl.Float32).cast(pl.String)
    exact = pl.when(kind(name) == DOUBLE).then(double).when(kind(name) == FLOAT).then(single)
    return term(name, pl.coalesce(exact, value(name)), kind(name))
