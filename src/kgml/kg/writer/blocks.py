"""Triples by columns: what the writer writes, and the helpers that make more of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kgml.kg.vocabulary import XSD

TEXT = pa.large_string()
STRING, DOUBLE, INTEGER = XSD + "string", XSD + "double", XSD + "integer"


@dataclass(frozen=True, eq=False)
class Column:
    """RDF terms of one kind, one for each row. A null gives no triple."""

    values: pa.Array | str
    """Text or numbers; a `str` is the same term in every row."""
    codes: pa.Array | None = None
    """Each row's position in `values`, where those are the distinct ones."""
    datatype: str | None = None
    """None for IRIs."""
    language: str | None = None

    @property
    def rows(self) -> pa.Array | str:
        return self.values if self.codes is None else self.codes

    def expanded(self) -> pa.Array:
        """The value of each row. Not for a constant."""
        values: pa.Array = self.values
        return values if self.codes is None else values.take(self.codes)

    def where(self, keep: np.ndarray) -> "Column":
        """The same, with nulls in the rows that are not kept."""
        rows = pc.if_else(keep, self.rows, None)
        return replace(self, values=rows) if self.codes is None else replace(self, codes=rows)


@dataclass(frozen=True, eq=False)
class Block:
    """A table of triples: a subject for each row, and a column of objects for each predicate."""

    subjects: Column
    properties: tuple[tuple[str, Column], ...]

    def __len__(self) -> int:
        columns = (self.subjects, *(column for _, column in self.properties))
        return next((len(c.rows) for c in columns if not isinstance(c.rows, str)), 1)


def text_array(values: Any) -> pa.Array:
    """Strings, from a list, a pandas column or an Arrow array, as one Arrow array."""
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        values = pa.array(pd.array(values, dtype="str"))
    return (values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values).cast(TEXT)


def iris(values: Any) -> Column:
    """One IRI, or a column of them. See `Names` for terms that may not be IRIs yet."""
    if isinstance(values, str):
        return Column(values)
    if isinstance(getattr(values, "dtype", None), pd.CategoricalDtype):
        values = pd.Categorical(values)
        return Column(text_array(values.categories), pa.array(values.codes, mask=values.codes < 0))
    return Column(text_array(values))


def texts(values: Any, datatype: str = STRING, language: str | None = None) -> Column:
    """One literal, or a column of them, from their lexical forms."""
    return replace(iris(values), datatype=datatype, language=language)


def numbers(values: Any, datatype: str | None = None) -> Column:
    """A column of xsd:integer if all are whole, else of xsd:double. NaN gives no triple."""
    array = np.asarray(values, dtype=np.float64)
    gaps = np.isnan(array)
    known = array[~gaps] if gaps.any() else array
    whole = (np.abs(known) <= 2**53) & (known == np.trunc(known)) & ((known != 0) | ~np.signbit(known))
    if datatype != DOUBLE and whole.all():
        return Column(pa.array(np.where(gaps, 0, array).astype(np.int64), mask=gaps), datatype=INTEGER)
    return Column(pa.array(array, mask=gaps), datatype=DOUBLE)


def _term(value: Any) -> Column:
    if isinstance(value, Column):
        return value
    if isinstance(value, bool | np.bool_):
        return texts("true" if value else "false", XSD + "boolean")
    if isinstance(value, int | np.integer):
        return texts(str(value), INTEGER)
    if isinstance(value, float | np.floating):
        return numbers([value], DOUBLE)
    if isinstance(value, date):
        return texts(value.isoformat(), XSD + ("dateTime" if isinstance(value, datetime) else "date"))
    if isinstance(value, str):
        return texts(value)
    raise TypeError(f"a {type(value).__name__} is no RDF term: use iris(), texts() or numbers()")


def describe(subjects: Any, properties: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> Block:
    """Triples about one IRI, or about each of a column of them.

    An object is a `Column`, a Python value (a literal: str, int, float, bool, date), None (no triple), or
    a list of these. One subject with a column of objects gets them all:

        describe(run, {TYPE: [iris(MLS + "Run"), iris(PROV + "Activity")], LABEL: "A run", SEED: 7})
        describe(run, {PROV + "used": iris(cubes)})
        describe(table["iri"], {LABEL: texts(table["name"]), WEIGHT: numbers(table["weight"])})
    """
    pairs = properties.items() if isinstance(properties, Mapping) else properties
    objects = tuple(
        (predicate, _term(value))
        for predicate, given in pairs
        for value in (given if isinstance(given, list | tuple) else [given])
        if value is not None
    )
    block = Block(subjects if isinstance(subjects, Column) else iris(subjects), objects)
    sizes = {len(c.rows) for c in (block.subjects, *(c for _, c in objects)) if not isinstance(c.rows, str)}
    if len(sizes) > 1:
        raise ValueError(f"the columns of a block differ in length: {sorted(sizes)}")
    return block
