"""One cube from its parts in several files, with no observation doubled."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from kgml.base.errors import DataError, listed
from kgml.kg.cube import OBSERVATION, Cube, Structure
from kgml.kg.geography import Geography
from kgml.kg.source import Holdings
from kgml.kg.vocabulary import MEASURE_TYPE, UNIT


def _union(groups: Iterable[Iterable[Any]]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(item for group in groups for item in group))


def merge_structures(parts: Sequence[Structure]) -> Structure:
    """Where parts disagree on a label or a unit, the first wins."""
    merged = parts[0]
    for part in parts[1:]:
        if set(part.dimensions) != set(merged.dimensions):
            one, other = (listed(map(s.label, s.dimensions)) for s in (merged, part))
            raise DataError(
                f'Two sources hold the cube "{merged.title}", one by {one} and one by {other}. '
                "Give only one of them, or rename a file if they are different tables."
            )
        merged = replace(
            merged,
            measures=_union([merged.measures, part.measures]),
            attributes=_union([merged.attributes, part.attributes]),
            labels={**part.labels, **merged.labels},
            units={**part.units, **merged.units},
            datatypes={**part.datatypes, **merged.datatypes},
        )
    return merged


def merge_cubes(parts: Sequence[Cube]) -> Cube:
    """Rows for the same observation become one where they agree. Those that conflict stay, to be named."""
    if len(parts) == 1:
        return parts[0]
    structure = merge_structures([part.structure for part in parts])
    for measure in structure.measures:
        if len(units := {p.structure.units[measure] for p in parts if measure in p.structure.units}) > 1:
            raise DataError(
                f'Two sources give "{structure.label(measure)}" of "{structure.title}" in different units: '
                f"{listed(sorted(map(structure.label, units)))}. Give only one of them."
            )
        if len({part.table[measure].dtype == "float64" for part in parts if measure in part.table}) > 1:
            raise DataError(
                f'"{structure.label(measure)}" of "{structure.title}" has numbers in one source and text in '
                "another. Correct it, or give only one of them."
            )
    table = pd.concat([part.table for part in parts], ignore_index=True)
    text = [c for c in table if table[c].dtype != "float64" and c != OBSERVATION]
    table = table.astype(dict.fromkeys(text, "category"))
    keys = [c for c in dict.fromkeys((*structure.dimensions, MEASURE_TYPE, UNIT)) if c in table]
    measures = list(structure.measures)
    table = table.drop_duplicates([*keys, *measures])
    if keys and (repeated := table.duplicated(keys, keep=False)).any():
        groups = table[repeated].groupby(keys, observed=True, dropna=False)
        agree = groups[measures].transform("nunique").le(1).all(axis=1)
        joined = table[repeated][agree].groupby(keys, observed=True, dropna=False, as_index=False).first()
        table = pd.concat([table.drop(agree.index[agree]), joined]).astype(dict.fromkeys(text, "category"))
    return Cube(structure, table.reset_index(drop=True))


def merge_holdings(parts: Sequence[Holdings]) -> Holdings:
    cubes = defaultdict(list)
    for cube in (cube for part in parts for cube in part.cubes):
        cubes[cube.structure.iri].append(cube)
    return Holdings(
        tuple(map(merge_cubes, cubes.values())),
        Geography.union(
            [part.places for part in parts if len(part.places.places) or len(part.places.parents)]
        ),
        _union(part.remarks for part in parts),
        _union(part.inputs for part in parts),
        tuple(surface for part in parts for surface in part.fields),
    )
