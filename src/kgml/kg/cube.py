"""A cube: observations in columns, with the structure that says what they mean."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from kgml.kg.terms import local_name
from kgml.kg.vocabulary import MEASURE_TYPE, RECORD, UNIT

# An optional column of `Cube.table`: each observation's own IRI.
OBSERVATION = "@id"

# The codes to keep, by dimension.
Slice = Mapping[str, Collection[str]]


@dataclass(frozen=True)
class Structure:
    """What a cube's columns mean. Components and codes are terms: IRIs, or a table's own names."""

    iri: str
    dimensions: tuple[str, ...]
    """Area and period included; `qb:measureType` not."""
    measures: tuple[str, ...]
    attributes: tuple[str, ...] = ()
    area_dimension: str | None = None
    period_dimension: str | None = None
    default_measure: str | None = None
    """The target, where the loader knows it."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """Of the cube, its components, codes and units, in the reader's language."""
    translations: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """Labels by language tag, then term."""
    units: Mapping[str, str] = field(default_factory=dict)
    """By measure, for observations with no unit attribute of their own."""
    datatypes: Mapping[str, str] = field(default_factory=dict)
    """The XSD datatype of each dimension or attribute whose values are literals, not resources."""
    licence: str | None = None
    publisher: str | None = None
    learned_from: tuple[str, ...] = ()
    """For a model's results: the cubes of its target and its features, whose values they carry."""

    @property
    def title(self) -> str:
        return self.label(self.iri)

    @property
    def located(self) -> bool:
        """Whether observations are records such as sales, each at a `SITE`, and not figures for areas."""
        return RECORD in self.dimensions

    @property
    def other_dimensions(self) -> tuple[str, ...]:
        return tuple(d for d in self.dimensions if d not in (self.area_dimension, self.period_dimension))

    def label(self, term: str) -> str:
        return self.labels.get(term) or local_name(term)


@dataclass(frozen=True, eq=False)
class Cube:
    """`table` has a row per observation, and a column per component, named by its term.

    Dimensions and attributes are categoricals of strings; an attribute may be float64. A measure is
    float64 with NaN for no value, or a categorical where its values are classes. A cube with one measure
    per observation also has a `MEASURE_TYPE` column. Row order means nothing.
    """

    structure: Structure
    table: pd.DataFrame

    def __repr__(self) -> str:
        measures = ", ".join(map(self.structure.label, self.structure.measures))
        return f"<Cube {self.structure.title!r}: {len(self.table):,} observations of {measures}>"

    def codes(self, component: str | None) -> list[str]:
        """The sorted values that observations have for a dimension or attribute."""
        return [] if component is None else sorted(self.table[component].dropna().unique())

    def select(self, where: Slice) -> "Cube":
        """The observations that have one of the given codes on each given dimension."""
        keep = np.ones(len(self.table), dtype=bool)
        for dimension, codes in where.items():
            keep &= self.table[dimension].isin(list(codes)).to_numpy()
        return self if keep.all() else replace(self, table=self.table[keep].reset_index(drop=True))

    def in_order(self) -> "Cube":
        """Sorted by the text of its codes, so that what is written does not depend on how the rows came."""
        table = self.table
        coded = [pd.Categorical(table[d]) for d in (*self.structure.dimensions, MEASURE_TYPE) if d in table]
        ranks = [np.append(column.categories.argsort().argsort(), -1)[column.codes] for column in coded]
        # A record's id is its own, so no further key could change the order.
        keys = ranks if self.structure.located else [*ranks, *table.select_dtypes("float").to_numpy().T]
        return (
            replace(self, table=table.take(np.lexsort(keys[::-1])).reset_index(drop=True)) if keys else self
        )

    def values(self, measure: str) -> pd.DataFrame:
        """The observations of one measure: their dimensions and attributes, `UNIT`, and the measure."""
        table, structure = self.table, self.structure
        if MEASURE_TYPE in table:
            table = table[(table[MEASURE_TYPE] == measure) | table[measure].notna()]
        unit = table[UNIT].astype("str") if UNIT in table else pd.Series(index=table.index, dtype="str")
        if measure in structure.units:
            unit = unit.fillna(structure.units[measure])
        columns = [c for c in dict.fromkeys((*structure.dimensions, *structure.attributes)) if c in table]
        return table[[*columns, measure]].assign(**{UNIT: unit.astype("category")})
