"""The geometry of resources, in longitude and latitude, from GeoSPARQL literals and WGS 84 points."""

import re

import numpy as np
import pandas as pd
import polars as pl
import shapely

from kgml.base.errors import DataError, UsageError, listed
from kgml.base.progress import Note
from kgml.loaders.rdf import terms
from kgml.loaders.rdf.triples import Triples
from kgml.loaders.rdf.vocabulary import GEOMETRIES, LATITUDES, LONGITUDES, SHAPES

_PREFIX = r"^\s*(<[^>]*>|SRID=\d+;)\s*"


def _projected(shapes: np.ndarray, prefix: str, crs: str | None) -> np.ndarray:
    """GeoSPARQL: no prefix means longitude first, and a named system has its own order of axes."""
    x, y = (np.nanmax(np.abs(shapely.bounds(shapes)[:, axis::2]), initial=0) for axis in (0, 1))
    if (not prefix and max(x, y) <= 360) or prefix.endswith("CRS84>"):
        # Publishers mix the two orders up. That shows only where a latitude would pass 90.
        return shapely.transform(shapes, np.fliplr) if x <= 90 < y else shapes
    from pyproj import CRS, Transformer
    from pyproj.exceptions import CRSError

    if not prefix and crs is None:
        raise UsageError(
            "The geometries name no CRS, and are not in degrees. Give --crs, as in --crs EPSG:27700."
        )
    code = re.search(r"(?i)(?:EPSG.*\D|SRID=)(\d+)\D*$", prefix)
    try:
        system = CRS(f"EPSG:{code[1]}" if code else crs or prefix.strip("<>"))
    except CRSError:
        raise DataError(
            f"The geometries are in {prefix or crs}, which is not a known CRS. Give --crs EPSG:CODE."
        ) from None
    x_first = (system.is_geographic and x > 90) or not prefix.startswith("<")
    transformer = Transformer.from_crs(system, "OGC:CRS84", always_xy=bool(x_first))
    return shapely.transform(shapes, transformer.transform, interleaved=False)


def _parsed(literals: pl.Series, crs: str | None) -> np.ndarray:
    text = terms.texts(literals)
    prefixes = text.str.extract(_PREFIX).fill_null("")
    text = text.str.replace(_PREFIX, "").str.strip_chars().replace("", "GEOMETRYCOLLECTION EMPTY")
    written, is_json = text.to_numpy(), text.str.starts_with("{").to_numpy()
    shapes = np.full(len(written), None)
    # GEOS reads nested collections by recursion.
    sound = (text.str.count_matches("(?i)GeometryCollection") <= 100).to_numpy()
    shapes[sound & ~is_json] = shapely.from_wkt(written[sound & ~is_json], on_invalid="ignore")
    shapes[sound & is_json] = shapely.from_geojson(written[sound & is_json], on_invalid="ignore")
    shapes = shapely.force_2d(shapes)
    for prefix in prefixes.unique().sort():
        at = (prefixes == prefix).to_numpy() & ~shapely.is_missing(shapes)
        shapes[at] = _projected(shapes[at], prefix, crs)
    return shapes


def _points(triples: Triples) -> pl.DataFrame:
    def degrees(predicates: tuple[str, ...], name: str) -> pl.DataFrame:
        found = triples.pairs(*predicates)
        text = terms.texts(found["o"]).str.strip_chars().str.replace(",", ".")
        return found.select("s", text.cast(pl.Float64, strict=False).alias(name)).drop_nulls()

    points = degrees(LONGITUDES, "x").join(degrees(LATITUDES, "y"), on="s")
    return points.sort("s", "x", "y").unique("s", keep="first")


def _one(parts: np.ndarray) -> shapely.Geometry:
    """The parts of a place together. Beside an outline, a point is only its centre."""
    dimensions = shapely.get_dimensions(parts)
    parts = parts[dimensions == dimensions.max()]
    return parts[0] if len(parts) == 1 else shapely.union_all(shapely.make_valid(parts))


def shapes_of(triples: Triples, crs: str | None) -> tuple[pd.Series, list[Note]]:
    """One geometry for each resource that has any. `crs` is for coordinates that name none and are not degrees."""
    links = [triples.pairs(link).with_columns(rank=rank) for rank, link in enumerate(GEOMETRIES)]
    owners = (
        pl.concat(links).filter(pl.col("rank") == pl.col("rank").min().over("s")).select(place="s", s="o")
    )
    inline = owners.filter(pl.col("s").str.starts_with('"')).select("s", o="s")
    wkt, geojson = (triples.pairs(predicate) for predicate in SHAPES)
    literals = pl.concat([inline.unique(), wkt, geojson.join(wkt, on="s", how="anti")]).sort("o")
    points = _points(triples)
    shapes = np.concatenate([_parsed(literals["o"], crs), shapely.points(points.select("x", "y").to_numpy())])

    nodes = pl.concat([literals["s"], points["s"]]).to_frame().with_row_index()
    # A resource that is no other's geometry is a place itself.
    linked = pl.concat(links).select(s="o")
    own = nodes.join(linked, on="s", how="anti").select("index", place="s")
    found = pl.concat([nodes.join(owners, on="s").select("index", "place"), own]).sort("index")
    held = pd.Series(
        shapes[found["index"].to_numpy()], index=pd.Index(found["place"].to_pandas(), dtype="str")
    )
    broken = sorted(set(held.index[held.isna()]))
    text = f"The geometry of {len(broken):,} places cannot be read, and is left out: {listed(broken, 3)}."
    held = held[~(held.isna() | shapely.is_empty(held.to_numpy()))]
    several = held.index.duplicated(keep=False)
    merged = {place: _one(parts.to_numpy()) for place, parts in held[several].groupby(level=0)}
    return pd.concat([held[~several], pd.Series(merged, dtype=object)]), [
        Note("reading", text)
    ] if broken else []
