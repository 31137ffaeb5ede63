"""--boundaries: shapes matched to areas by IRI, code or name, or else kept as a level of their own."""

import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd
import shapely

from kgml.base.errors import DataError, UsageError, listed
from kgml.base.progress import Note, step
from kgml.kg.geography import WGS84, Geography
from kgml.kg.projector.levels import classify
from kgml.kg.source import Origin
from kgml.kg.terms import as_iri
from kgml.loaders import unpack
from kgml.loaders.aliases import AREA, BOUNDARY, read_aliases, write_aliases
from kgml.loaders.cache import cached
from kgml.loaders.files import claim, companions, existing, files_key, load_files, load_object, origin
from kgml.loaders.matching import identifiers, match_keys, sole_owners
from kgml.loaders.reading import Reading
from kgml.loaders.registry import LOADERS
from kgml.loaders.tables.columns import Column, columns_of, renamed
from kgml.loaders.tables.places import area_column, name_column, shape_key
from kgml.loaders.tables.points import in_degrees, read_shapes
from kgml.loaders.tables.read import Table, frame_table, read_sheets
from kgml.loaders.vector import dissolved, read_layers

_ROW_NUMBER = re.compile(r"(object ?id|[fo] ?id|index|column|unnamed)( \d+)?")
_BY = {"iri": "IRI", "segment": "code", "code": "code", "name": "name"}


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    shapes: gpd.GeoDataFrame
    """A row for each shape: its code and name as a place of its own, and its geometry."""
    keys: pd.DataFrame
    """The same rows, with every column that could name an area."""


@dataclass(frozen=True)
class Layers:
    layers: tuple[Layer, ...]


@dataclass(frozen=True, eq=False)
class Match:
    """`areas` has the area of each matched row of the layer."""

    areas: pd.Series
    column: str = ""
    by: str = ""


def _table_layer(name: str, table: Table, shapes: Any) -> Layer:
    columns = [c for c in columns_of(table) if c.kind in ("text", "id") or (c.kind == "number" and c.whole)]
    columns = [column for column in columns if not column.named(_ROW_NUMBER)]
    code = shape_key(table, columns, area_column(columns, Reading()), shapes)
    label: Column = name_column(code, columns) or code
    own = {"code": code.codes.astype("str").array, "name": label.codes.astype("str").array}
    keys = pd.DataFrame({column.name: column.codes.astype("str").array for column in (*columns, code)})
    return Layer(name, gpd.GeoDataFrame(own, geometry=gpd.array.from_shapely(shapes, WGS84)), keys)


def _linked_layers(name: str, geography: Geography) -> Iterator[Layer]:
    places = geography.places[geography.places.geometry.notna()].sort_index()
    levels = places.groupby(places["level"].fillna(name))
    for level, rows in levels:
        keys = identifiers(rows.index.tolist(), geography).reset_index(names="iri")
        own = {"code": keys["code"].fillna(keys["segment"]), "name": keys["name"].fillna(keys["segment"])}
        shapes = gpd.GeoDataFrame(own, geometry=rows.geometry.array)
        yield Layer(name if len(levels) == 1 else str(level), shapes, keys)


def _frame_layer(name: str, frame: gpd.GeoDataFrame) -> Layer:
    return _table_layer(name, frame_table(frame, name), frame.geometry.to_numpy())


def _file_layers(path: Path, reading: Reading) -> Layers:
    name = unpack.stem_of(path)
    if path.is_file() and claim(path, reading).loader == "rdf":
        return Layers(tuple(_linked_layers(name, load_files([path], reading).places)))
    if unpack.suffix_of(path) in set(LOADERS["table"].traits) - {".parquet"}:
        tables = [
            renamed(sheet.table(), reading) for sheet in read_sheets(path, reading.encoding) if sheet.top
        ]
        found = [(table, read_shapes(table, reading.crs)) for table in tables]
        return Layers(
            tuple(_table_layer(name, table, shapes) for table, shapes in found if shapes is not None)
        )
    return Layers(tuple(_frame_layer(*named) for named in read_layers(path, reading).items()))


def _layers(given: Any, reading: Reading) -> Sequence[Layer]:
    if isinstance(given, str):
        path = existing(given)
        key = files_key([path, *sorted(path.glob("*"))], reading)
        with step(f"Reading {path.name}"):
            layers = cached(Layers, key, lambda: _file_layers(path, reading), refresh=reading.refresh).layers
    elif isinstance(given, gpd.GeoDataFrame | gpd.GeoSeries):
        frame = gpd.GeoDataFrame(geometry=given) if isinstance(given, gpd.GeoSeries) else given
        layers = (_frame_layer("boundaries", in_degrees(frame, "The GeoDataFrame", reading.crs)),)
    else:
        layers = tuple(_linked_layers("boundaries", load_object(given, reading, "boundaries").places))
    if not any(layer.shapes.geometry.notna().any() for layer in layers):
        raise DataError(f"{given if isinstance(given, str) else 'What --boundaries names'} holds no shapes.")
    return layers


def _owners(ours: pd.Series, theirs: pd.Series, levels: pd.Series) -> pd.Series:
    """The area of each row. A name that areas of two levels share goes to the level that the others have."""
    found = theirs.map(sole_owners(ours)).dropna()
    usual = levels.reindex(found).mode()
    if len(usual):
        found = found.combine_first(theirs.map(sole_owners(ours[levels[ours.index] == usual[0]])).dropna())
    return found


def _best_match(layer: Layer, areas: Collection[str], geography: Geography, ways: Sequence[str]) -> Match:
    """By the column that names the most areas. A few numbers or names may agree by chance."""
    best, score = Match(pd.Series(dtype="str")), (0, False, 0)
    if not areas:
        return best
    known = identifiers(areas, geography).assign(iri=lambda table: table.index)
    ours = {by: match_keys(known[by]) for by in ways}
    levels = geography.places["level"].reindex(known.index)
    for column in layer.keys:
        theirs = match_keys(layer.keys[column])
        numeric, coded = theirs.str.isdigit().all(), theirs.str.contains(r"\d").all()
        if not coded and column != "iri":
            # Rows with one name and different codes are different places, unless the name is a parent's.
            places = layer.shapes["code"][theirs.index].groupby(theirs).transform("nunique")
            theirs = theirs[places == 1] if 2 * theirs[places == 1].nunique() >= theirs.nunique() else theirs
        for by, keys in ours.items():
            found = _owners(keys, theirs, levels)
            matched = found.nunique()
            chance = (numeric or not coded) and matched * (2 if numeric else 4) < min(
                len(known), theirs.nunique()
            )
            if not chance and (matched, not numeric, -len(found)) > score:
                best, score = Match(found, column, by), (matched, not numeric, -len(found))
    return best


def _match(layer: Layer, own: set[str], others: set[str], geography: Geography) -> Match:
    """The target's areas choose first. Rows that they leave may be areas of other cubes."""
    first = _best_match(layer, own, geography, list(_BY))
    if first.areas.empty:
        return _best_match(layer, others, geography, list(_BY))
    second = _best_match(replace(layer, keys=layer.keys[[first.column]]), others, geography, [first.by])
    return replace(first, areas=first.areas.combine_first(second.areas))


def _check_axes(layer: Layer, geography: Geography) -> None:
    """Where both numbers are below 90, only the boundaries can show that sites have them swapped."""
    points = geography.places.geometry[geography.places["level"] == "site"].dropna()
    area = shapely.box(*layer.shapes.total_bounds)
    x, y = shapely.get_x(points.array), shapely.get_y(points.array)
    if len(x) and not shapely.contains_xy(area, x, y).any() and shapely.contains_xy(area, y, x).mean() > 0.5:
        raise DataError(
            f"The sites fall within {layer.name} only with longitude and latitude swapped. Name the columns: "
            "--column HEADER=longitude --column HEADER=latitude"
        )


def _as_places(layer: Layer, areas: pd.Series, with_rest: bool) -> tuple[Geography, Geography]:
    """The shapes by area, which replace any that are known, and the names and level, which do not."""
    rows = layer.shapes.loc[areas.index].set_axis(areas.array).assign(code=None)
    if with_rest:
        rest = layer.shapes.drop(areas.index).dropna(subset="code")
        rows = pd.concat([rows, rest.set_axis([as_iri(f"{layer.name}-{c}", "area") for c in rest["code"]])])
    groups = pd.DataFrame(rows[["code", "name"]]).groupby(level=0)
    known = groups.first().where(groups.nunique() == 1).assign(level=layer.name)
    return Geography.of(dissolved(rows.geometry.dropna()).to_frame("geometry")), Geography.of(known)


def _account(layer: Layer, match: Match, aliased: pd.Series) -> Note:
    how = (
        [f'{match.areas.nunique():,} areas by {_BY[match.by]}, in its column "{match.column}"']
        if len(match.areas)
        else []
    )
    how += [f"{aliased.nunique():,} by --aliases"] if len(aliased) else []
    if how:
        return Note("Boundaries", f"{layer.name} matches {' and '.join(how)}")
    text = f"{layer.name} names no area, so its {layer.shapes['code'].nunique():,} shapes are a level of their own"
    return Note("Boundaries", text, f"--level {shlex.quote(layer.name)}")


def _everywhere(table: pd.DataFrame) -> pd.DataFrame:
    """Each key in any column, with the index of its row."""
    keys = pd.concat([match_keys(table[column]) for column in table])
    return pd.DataFrame({"key": keys.array, "owner": keys.index}).drop_duplicates()


@dataclass(frozen=True, eq=False)
class Boundaries:
    layers: Sequence[Layer]
    aliases: Table | None
    target: str | None
    inputs: Sequence[Origin]

    def _aliased(self, areas: Collection[str], geography: Geography) -> list[pd.Series]:
        """For each layer, the areas that the user gave its rows. An area may have several rows."""
        if self.aliases is None or not areas:
            return [pd.Series(dtype="str") for _ in self.layers]
        cells = self.aliases.cells
        known = _everywhere(identifiers(areas, geography))
        named = match_keys(cells[AREA]).map(sole_owners(known.key.set_axis(known.owner))).reindex(cells.index)
        terms = cells[AREA].where(cells[AREA].isin(list(areas)), named)
        if terms.hasnans:
            raise self.aliases.refusal(
                AREA, cells[AREA][terms.isna()].iloc[0], "is not the code of one area."
            )
        wanted = pd.DataFrame({"key": match_keys(cells[BOUNDARY]), "area": terms, "line": cells.index})
        found = [wanted.merge(_everywhere(layer.keys)) for layer in self.layers]
        for layer, rows in zip(self.layers, found, strict=True):
            places = layer.shapes["code"][rows.owner].groupby(rows.line.to_numpy()).nunique()
            if (places > 1).any():
                problem = (
                    f"names {places.max()} boundaries. Give the code of one; add a row for each further one."
                )
                raise self.aliases.refusal(BOUNDARY, cells[BOUNDARY][places.idxmax()], problem)
        if len(lost := cells.index.difference(pd.concat(found).line)):
            names = listed(pd.concat([layer.shapes["name"] for layer in self.layers]).dropna().unique())
            raise self.aliases.refusal(
                BOUNDARY, cells[BOUNDARY][lost[0]], f"is no boundary. They are: {names}."
            )
        return [rows.area.set_axis(rows.owner) for rows in found]

    def outline(
        self, geography: Geography, areas: Mapping[str, Collection[str]]
    ) -> tuple[Geography, list[Note]]:
        """The geography with these shapes, given the areas of each cube, and notes on what matched."""
        places = geography.places
        own = set(areas.get(self.target or "", ()))
        every = set().union(*areas.values(), places.index[places.geometry.isna()].tolist())
        given = self._aliased(every, geography)
        parts, notes, spare = [], [], []
        for layer, aliased in zip(self.layers, given, strict=True):
            _check_axes(layer, geography)
            match = _match(layer, own, every - own, geography)
            overruled = match.areas.isin(pd.concat(given)) | match.areas.index.isin(aliased.index)
            rows = pd.concat([match.areas[~overruled], aliased])
            # Sales can fall in any shape. Beside the target's areas, a spare one would be a node with no data.
            parts.append(_as_places(layer, rows, with_rest=own.isdisjoint(rows)))
            notes.append(_account(layer, replace(match, areas=match.areas[~overruled]), aliased))
            spare += layer.shapes["name"].drop(rows.index).dropna().unique().tolist()
        shapes, known = zip(*parts, strict=True)
        outlined = Geography.union([*shapes, geography, *known])
        return outlined, notes + (self._unmatched(geography, outlined, own, spare) if own else [])

    def _unmatched(
        self, geography: Geography, outlined: Geography, own: set[str], spare: list[str]
    ) -> list[Note]:
        """Name the target's areas that have no shape, unless they are of other levels than those that have."""
        places = outlined.places.reindex(pd.Index(sorted(own), dtype="str"))
        bare = places.geometry.isna()
        if bare.any() and not bare.all():
            levels, _ = classify(places.index, geography, {})
            bare &= levels.isin(levels[~bare])
        if not bare.any():
            return []
        known = identifiers(places.index[bare].tolist(), geography)
        names = known["name"].fillna(known["segment"])
        text = f"{len(names):,} areas have no boundary: {listed(names, 20)}."
        text += f" {len(spare):,} boundaries have no area: {listed(spare)}." if spare else ""
        path = write_aliases(self.layers[0].name, names, spare) if spare and self.aliases is None else None
        text += f' To match them, fill in the column "{BOUNDARY}" of {path}.' if path else ""
        flag = f"--aliases {shlex.quote(str(path or 'FILE'))}"
        if bare.all():
            raise DataError(f"No area matches a boundary by IRI, code or name. {text} Then give {flag}")
        return [Note("Unmatched", text, flag)]


def open_boundaries(reading: Reading, target: str | None) -> Boundaries:
    """Read --boundaries and --aliases. The areas of the cube `target` are the ones that must match."""
    if any(isinstance(given, str) and "://" in given for given in reading.boundaries):
        raise UsageError("--boundaries takes a file. Download it first.")
    layers = [layer for given in reading.boundaries for layer in _layers(given, reading)]
    paths = [existing(name) for name in (*reading.boundaries, reading.aliases) if isinstance(name, str)]
    inputs = [origin(file) for path in paths if path.is_file() for file in (path, *companions(path))]
    aliases = read_aliases(paths[-1], reading.encoding) if reading.aliases else None
    return Boundaries(layers, aliases, target, inputs)
