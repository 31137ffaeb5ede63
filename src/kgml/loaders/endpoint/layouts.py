"""The two shapes of a query for observations, and how their rows become triples again."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from kgml.kg.vocabulary import QB
from kgml.loaders.rdf.triples import Part, Triples
from kgml.loaders.rdf.vocabulary import DATA_SET
from kgml.queries.binder import Pattern, Term, Variable, bind, pattern

OBSERVATION = Variable("observation")


def observations(members: Pattern) -> Pattern:
    return bind("observations", variables=OBSERVATION, members=members, columns=())


@dataclass(frozen=True)
class Wide:
    """A row per observation, and a column per property: the fewest rows and bytes."""

    cube: str
    own: Sequence[str]
    measures: Sequence[str] = ()
    rows_each = 1

    @property
    def variables(self) -> list[str]:
        return [*(f"v{n}" for n in range(len(self.own))), OBSERVATION.name]

    @property
    def numbers(self) -> list[str]:
        return [f"v{n}" for n, predicate in enumerate(self.own) if predicate in self.measures]

    def query(self, members: Pattern) -> Pattern:
        names = list(map(Variable, self.variables))
        template = "OPTIONAL { GRAPH ?_ { ?observation $p $o } }"
        columns = [pattern(template, p=Term(p), o=name) for p, name in zip(self.own, names, strict=False)]
        return bind("observations", variables=names, members=members, columns=columns)

    def triples(self, rows: pl.DataFrame) -> Part:
        words, ids = [pl.Series([*self.own, DATA_SET])], []
        for column in rows.select(*self.variables, cube=pl.lit(self.cube)):
            distinct, start = column.drop_nulls().unique(), sum(map(len, words))
            numbers = pl.int_range(start, start + len(distinct), dtype=pl.Int32, eager=True)
            ids.append(column.replace_strict(distinct, numbers, default=-1, return_dtype=pl.Int32).to_numpy())
            words.append(distinct)
        subjects = ids.pop(-2)
        stacked = np.hstack([np.stack([subjects, np.full_like(subjects, p), o]) for p, o in enumerate(ids)])
        return Part(pl.concat(word.rename("term") for word in words), *stacked[:, stacked[2] >= 0])


@dataclass(frozen=True)
class Long:
    """A row per statement: for slices, and for more properties than a server can plan a query of."""

    cube: str
    own: Sequence[str]
    measures: Sequence[str] = ()
    sliced: Sequence[str] = ()
    variables = (OBSERVATION.name, "slice", "p", "o")
    numbers = ("o",)

    @property
    def rows_each(self) -> int:
        return len(self.own) + len(self.sliced) + 2

    def query(self, members: Pattern) -> Pattern:
        passed = [bind("passed", members=members, predicates=map(Term, self.sliced))] if self.sliced else []
        return bind("statements", members=members, passed=passed)

    def triples(self, rows: pl.DataFrame) -> Part:
        member = OBSERVATION.name
        stated = [
            rows.select(s=pl.coalesce("slice", member), p="p", o="o"),
            rows.select(s=member, p=pl.lit(DATA_SET), o=pl.lit(self.cube)),
            rows.select(s="slice", p=pl.lit(QB + "observation"), o=member).drop_nulls(),
        ]
        return Triples.of(*pl.concat(stated).unique())


Layout = Wide | Long
