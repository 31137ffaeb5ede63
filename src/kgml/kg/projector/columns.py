"""A cube spread into columns: one for each measure, unit and combination of its other codes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from kgml.kg.cube import Cube, Structure
from kgml.kg.indicator import Indicator
from kgml.kg.periods import years_in
from kgml.kg.projector import words
from kgml.kg.terms import local_name
from kgml.kg.vocabulary import UNIT

# Stands for the period of a cube that has none, and for a dimension that an observation lacks.
NONE = ""
_FAR_FROM_ZERO = 1000
_NOT_COUNTS = words.SUMMARIES | words.RESCALINGS | {"score", "class"}


@dataclass(frozen=True, eq=False)
class Column:
    structure: Structure
    measure: str
    codes: Mapping[str, str]
    """By dimension, with the unit under `UNIT`."""
    varying: tuple[str, ...]
    """The dimensions that tell this column from the measure's others."""
    observations: pd.DataFrame
    """Of the whole measure: columns area, period and value."""
    positions: np.ndarray

    @property
    def key(self) -> tuple[str, str, tuple[tuple[str, str], ...]]:
        return self.structure.iri, self.measure, tuple(sorted(self.codes.items()))

    @cached_property
    def _distinct(self) -> tuple[pd.DataFrame, np.ndarray]:
        rows = self.observations.iloc[self.positions]
        if not rows.duplicated(["area", "period"]).any():
            return rows, np.zeros(len(rows), dtype=bool)
        rows = rows.drop_duplicates().sort_values("value")
        rows = rows[rows["value"].notna() | ~rows.duplicated(["area", "period"])]
        return rows, rows.duplicated(["area", "period"], keep=False).to_numpy()

    @cached_property
    def rows(self) -> pd.DataFrame:
        """One for each area and period. Where observations disagree, there is no value."""
        rows, clash = self._distinct
        if clash.any():
            rows = rows.assign(value=rows["value"].mask(clash)).drop_duplicates(["area", "period"])
        return rows

    @property
    def conflicts(self) -> pd.DataFrame:
        rows, clash = self._distinct
        return rows[clash].astype("str").sort_values(["area", "period", "value"]) if clash.any() else rows[:0]

    @property
    def label(self) -> str:
        name = self.structure.label
        codes = ", ".join(name(self.codes[d]) for d in self.varying if self.codes[d] != NONE)
        if words.is_generic(self.structure, self.measure):
            return f"{self.structure.title}: {f'{codes}, ' if codes else ''}{name(self.measure)}"
        return f"{name(self.measure)}: {codes}" if codes else name(self.measure)

    def indicator(self, period: str | None = None) -> Indicator:
        structure, unit = self.structure, self.codes.get(UNIT) or None
        return Indicator(
            self.label,
            structure.iri,
            self.measure,
            {d: code for d, code in self.codes.items() if d in structure.dimensions and code != NONE},
            period or None,
            unit,
            unit and structure.label(unit),
            structure.area_dimension,
            structure.period_dimension,
        )

    def may_omit_zeros(self, values: pd.Series) -> bool:
        """Whether these values look like a count, that comes near zero, yet none of them is zero."""
        if values.dtype.kind != "f" or not len(known := values.dropna().to_numpy()):
            return False
        terms = (self.measure, *(self.codes[d] for d in self.varying))
        if (
            (known % 1).any()
            or not 1 <= known.min() < _FAR_FROM_ZERO
            or any(words.says(self.structure, t, _NOT_COUNTS) for t in terms)
        ):
            return False
        runs_down = known.min() == 1 and known.max() > 10
        return runs_down or any(words.says(self.structure, term, words.COUNTS) for term in terms)


def _codes(column: pd.Series) -> pd.Series:
    column = column.astype("category")
    if column.hasnans:
        column = column.cat.set_categories(column.cat.categories.astype("str").union([NONE])).fillna(NONE)
    return column


def describing(cube: Cube) -> dict[str, pd.Series]:
    """The dimensions that only describe the area, such as its province, each with its code by area."""
    structure, found = cube.structure, {}
    for dimension in structure.other_dimensions:
        if not words.is_unit(dimension) and dimension in cube.table:
            pairs = cube.table[[structure.area_dimension, dimension]].dropna().drop_duplicates().astype("str")
            codes = pairs.set_index(structure.area_dimension)[dimension]
            # Each province may have a row for "all" its areas.
            repeated = codes.index[codes.index.duplicated()].unique()
            if (
                len(repeated) < 9
                and words.are_totals(pd.Series(map(structure.label, repeated), dtype="str")).all()
            ):
                codes = codes.drop(repeated)
                if codes.nunique() > 1:
                    found[dimension] = codes
    return found


def _repeats_period(cube: Cube, dimension: str) -> bool:
    """Whether a dimension only says the period again, as a year does beside its quarter or its last day."""
    structure, period = cube.structure, cube.structure.period_dimension
    if period is None or dimension not in structure.dimensions or dimension not in cube.table:
        return False

    def text(code: str) -> str:
        return f"{local_name(code)} {structure.label(code)}"

    if not all(re.search(r"\d{4}", text(code)) for code in cube.codes(dimension)):
        return False
    pairs = cube.table[[period, dimension]].drop_duplicates().dropna()
    return (
        len(pairs) > 0
        and pairs[period].is_unique
        and all(any(year in text(code) for year in years_in(text(when))) for when, code in pairs.to_numpy())
    )


def spread(cube: Cube) -> list[Column]:
    """Every column that has a value, in a fixed order."""
    structure, columns = cube.structure, []
    area, period = structure.area_dimension, structure.period_dimension
    nested = {*describing(cube), *(d for d in structure.other_dimensions if _repeats_period(cube, d))}
    keys = [d for d in dict.fromkeys((*structure.other_dimensions, UNIT)) if d not in nested]
    for measure in sorted(m for m in structure.measures if m in cube.table):
        table = cube.values(measure).dropna(subset=[area])
        value = finite(table[measure])
        periods = _codes(table[period] if period else pd.Series(NONE, table.index))
        observations = pd.DataFrame(
            {"area": table[area].astype("category"), "period": periods, "value": value}
        )
        codes = pd.DataFrame({key: _codes(table[key]) for key in keys if key in table})
        valued = value.notna().to_numpy()
        varying = [d for d in codes if d != UNIT and cube.table[d].nunique() > 1]
        groups = codes.groupby(list(codes), observed=True).indices
        groups = {k if isinstance(k, tuple) else (k,): at for k, at in groups.items() if valued[at].any()}
        if len({tuple(c for d, c in zip(codes, key, strict=True) if d != UNIT) for key in groups}) < len(
            groups
        ):
            varying.append(UNIT)
        for key in sorted(groups):
            chosen = dict(zip(codes, key, strict=True))
            columns.append(Column(structure, measure, chosen, tuple(varying), observations, groups[key]))
    return columns


def finite(values: pd.Series) -> pd.Series:
    """Numbers as float64 with NaN for an infinity; anything else as classes."""
    if values.dtype.kind not in "fiub":
        return values.astype("category")
    values = values.astype("float64")
    return values.where(np.isfinite(values))


def readable(values: pd.Series, structure: Structure) -> pd.Series:
    """Classes under their labels, where those are distinct, and in order. Numbers are unchanged."""
    if values.dtype.kind == "f":
        return values
    values = values.astype("category").cat.remove_unused_categories()
    labels = [structure.label(str(code)) for code in values.cat.categories]
    if len(set(labels)) == len(labels):
        values = values.cat.rename_categories(labels)
    return values.cat.set_categories(values.cat.categories.astype("str").sort_values())
