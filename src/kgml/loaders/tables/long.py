"""A cube from columns whose roles are known: what plain tables, SDMX-CSV, JSON-stat and CSVW share."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from kgml.kg.cube import Cube
from kgml.kg.geography import Geography
from kgml.kg.vocabulary import MEASURE_TYPE
from kgml.loaders import roles
from kgml.loaders.reading import Reading

# Each measure takes a column, so more than this stay the codes of a dimension.
MAX_MEASURES = 100


def with_roles(
    cube: Cube, reading: Reading, spatial: Collection[str] = (), temporal: Collection[str] = ()
) -> Cube:
    """The cube with its area and period found, given the dimensions that its format declares as such."""
    structure = cube.structure
    codes = {dimension: cube.codes(dimension) for dimension in structure.dimensions}
    area = roles.area_dimension(codes, structure.labels, given=reading.area, declared=spatial)
    codes.pop(area or "", None)
    period = roles.period_dimension(codes, structure.labels, given=reading.time, declared=temporal)
    return replace(cube, structure=replace(structure, area_dimension=area, period_dimension=period))


def labelled(cube: Cube, names: Mapping[str, Mapping[str, str]]) -> Cube:
    """With the labels of each dimension's codes. A code that two dimensions use, as "1", may have two."""
    found: dict[str, list[str]] = {}
    for known in names.values():
        for code, text in known.items():
            found.setdefault(code, []).append(text)
    labels = {code: " / ".join(dict.fromkeys(texts)) for code, texts in found.items()}
    return replace(cube, structure=replace(cube.structure, labels={**labels, **cube.structure.labels}))


def spread(cube: Cube, dimension: str, value: str) -> Cube:
    """Make a measure of each code of the dimension that says what `value` measures."""
    structure, table = cube.structure, cube.table
    kinds = table[dimension].cat.remove_unused_categories()
    names = kinds.cat.categories.tolist()
    if len(names) > MAX_MEASURES or not set(names).isdisjoint(table.columns.drop([dimension, value])):
        return cube
    values, codes = table[value].to_numpy(), kinds.cat.codes.to_numpy()
    measures = pd.DataFrame(
        {name: np.where(codes == n, values, np.nan) for n, name in enumerate(names)}, table.index
    )
    structure = replace(
        structure,
        dimensions=tuple(d for d in structure.dimensions if d != dimension),
        measures=(*names, *(m for m in structure.measures if m != value)),
        default_measure=None,
    )
    rest = table.drop(columns=[dimension, value]).assign(**{MEASURE_TYPE: kinds})
    return Cube(structure, pd.concat([rest, measures], axis=1))


def named_places(
    codes: Collection[str], names: Mapping[str, str], parents: pd.DataFrame | None = None
) -> Geography:
    index = pd.Index(list(codes), dtype="str")
    return Geography.of(pd.DataFrame({"code": index, "name": index.map(names.get)}, index=index), parents)
