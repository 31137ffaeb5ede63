"""Which column of a table is the area, and what the other columns say about each area."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import shapely

from kgml.kg.geography import Geography
from kgml.kg.terms import is_iri, local_name
from kgml.loaders import roles
from kgml.loaders.reading import Reading
from kgml.loaders.tables.columns import Column, chosen, words
from kgml.loaders.tables.read import Table

_BARE = re.compile(r"code|name|label|iso( ?a)?( \d)?( code)?|iri|uri|(feature|adm) ?(code|name|cd|nm)( \d)?")
_NAME = re.compile(r".*(name|nm|label|명)( \w\w)?")
_LEVEL = re.compile(r"((geo|geography|area|feature|admin) ?)?(level|type)|geography")
_SIZE = re.compile(r"(.* )?(area|land|lot|place|pop\w*|count|total|rate|dist|distance|per|share|pct)( .*)?")


def is_spatial(column: Column) -> bool:
    """A number is an area's code only if its name allows no other reading: "area" is often a size."""
    if column.kind == "date" or (column.kind == "number" and (column.named(_SIZE) or not column.whole)):
        return False
    sample = column.table.cells[column.name].dropna().iloc[:200].astype("str").tolist()
    return roles.area_dimension({column.name: sample}) is not None


def _codelike(column: Column) -> tuple[bool, bool]:
    text = column.codes.cat.categories
    return not column.named(_NAME) and not text.str.contains(" ").any(), bool(text.str.contains(r"\d").all())


def _is_name_of(name: Column, code: Column) -> bool:
    """Whether the headers pair them, as "ward name" and "ward code", and their numbers agree."""
    stems = {
        re.sub(r" ?(name|nm|label|명|code|cd|id|코드)$", "", words(column.name)) for column in (name, code)
    }
    return len(stems) == 1 and name.named(_NAME) and not code.named(_NAME) and name.size <= 2 * code.size


def area_column(columns: Sequence[Column], reading: Reading) -> Column | None:
    """The column that --area names, else the finest of those that look like areas, and a code before a name."""
    if given := chosen(columns, reading.area):
        return given
    spatial = [column for column in columns if is_spatial(column)]
    # "rural_population" counts people, so a number serves only where no text does.
    spatial = [column for column in spatial if column.kind != "number"] or spatial
    bare = [c for c in columns if c.named(_BARE) and (c.kind != "number" or c.whole)]
    found = spatial + [column for column in bare if all(map(column.determines, spatial))]
    # A name may be spelt in two ways, and so seem finer than its code.
    found = [c for c in found if not (c.named(_NAME) and any(_is_name_of(c, code) for code in found))]
    return max(found, key=lambda column: (column.size, _codelike(column)), default=None)


def shape_key(table: Table, columns: Sequence[Column], area: Column | None, shapes: np.ndarray) -> Column:
    """The column that tells the shapes apart. Where none does, one is made from their positions."""
    count = len(set(shapely.to_wkb(shapes).tolist()) - {None})
    keys = [c for c in columns if c.kind in ("text", "id") and c.size >= count and not c.codes.hasnans]
    # An area with islands may have a row for each, told apart only by a row number.
    if area and (
        area.size >= count
        or (2 * area.size > count and all(c.kind == "id" for c in keys) and _codelike(area)[1])
    ):
        return area
    if keys:
        return min(keys, key=lambda column: (column.size, column.kind != "text"))
    if area and 2 * area.size > count:
        return area
    inside = shapely.point_on_surface(shapes)
    at = [f"{x:.6f} {y:.6f}" for x, y in zip(shapely.get_x(inside), shapely.get_y(inside), strict=True)]
    return Column(replace(table, cells=table.cells.assign(shape=pd.array(at, dtype="str"))), "shape")


def qualified(area: Column, columns: Sequence[Column]) -> Column:
    """Names that repeat from one state to the next get the state's: "Washington, Iowa"."""
    for other in columns if area.kind == "text" and not _codelike(area)[1] else ():
        if other.size < area.size and is_spatial(other) and not area.determines(other):
            both = area.codes.astype("str") + ", " + other.codes.astype("str")
            if both.nunique() <= 0.7 * area.size * other.size:
                cells = area.table.cells.assign(**{area.name: both})
                return Column(replace(area.table, cells=cells), area.name)
    return area


def _by_area(area: Column, column: Column) -> pd.Series:
    return column.codes.groupby(area.codes, observed=True).first().astype("str").rename(index=str)


def name_column(code: Column, columns: Sequence[Column]) -> Column | None:
    """The text that goes with each code and nearly tells them apart."""
    fits = [
        c
        for c in columns
        if c is not code and c.kind == "text" and 2 * c.size > code.size and code.determines(c)
    ]
    fits = [c for c in fits if c.named(_NAME) or (c.size == code.size > 2 and not _codelike(c)[1])]
    return max(fits, key=lambda c: (c.size, c.named(_NAME), -abs(c.size - code.size)), default=None)


def _code_and_name(cells: pd.Index) -> tuple[pd.Series, pd.Series] | None:
    """The two parts of cells such as "3001 Halden". A total among them may have no code."""
    text = cells.to_series().astype("str")
    parts = text.str.extract(r"^([A-Z]{0,3}-?\d{2,})(?::? | - )([^\W\d].*)$").astype("str")
    if len(cells) < 3 or parts[0].notna().mean() < 0.8 or not parts[0].dropna().is_unique:
        return None
    return parts[0].fillna(text), parts[1].fillna(text)


def _places(area: Column, name: Column | None, level: pd.Series | str | None) -> pd.DataFrame:
    index = area.codes.cat.categories
    codes = index.map(local_name) if len(index) and is_iri(index[0]) else index
    names = _by_area(area, name) if name else None if _codelike(area)[1] else index
    if name is None and (split := _code_and_name(index)) is not None:
        codes, names = split
    return pd.DataFrame({"code": codes, "name": names, "level": level}, index=index)


def describe_areas(area: Column, others: Sequence[Column]) -> tuple[Geography, list[Column]]:
    """The areas with their names, levels and parents, and the columns that gave those."""
    fixed = [c for c in others if (c.kind in ("text", "id") or is_spatial(c)) and area.determines(c)]
    # A "geography" with a word for each area holds names.
    kinds = [c for c in fixed if c.kind == "text" and (c.size < area.size or not c.named("geography"))]
    level = next((c for c in kinds if c.named(_LEVEL) and not c.named("type")), None)
    name = next((column for column in others if _is_name_of(column, area)), None)
    name = name or name_column(area, [column for column in fixed if column is not level])
    places, links = [_places(area, name, level and _by_area(area, level))], []
    used = [column for column in (level, name) if column]
    coarser = [
        c for c in fixed if c not in used and 1 < c.size < area.size and c.kind != "number" and is_spatial(c)
    ]
    for parent in sorted(coarser, key=_codelike, reverse=True):
        if parent in used:
            continue
        name = name_column(parent, [c for c in fixed if c not in used and c.size <= parent.size])
        used += [column for column in (parent, name) if column]
        above, pairs = _places(parent, name, parent.name), _by_area(area, parent).dropna()
        if any(above.index.isin(known.index).any() for known in places):
            above.index, pairs = f"{parent.name} " + above.index, f"{parent.name} " + pairs
        places.append(above)
        links.append(pd.DataFrame({"place": pairs.index, "parent": pairs.array}))
    return Geography.of(pd.concat(places), pd.concat(links) if links else None), used
