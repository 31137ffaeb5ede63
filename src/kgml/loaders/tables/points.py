"""Coordinates in a table, and the sites that they make."""

import re
import shlex

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pyproj import CRS, Transformer
from pyproj.exceptions import CRSError

from kgml.base.errors import DataError, UsageError
from kgml.kg.geography import WGS84, Geography
from kgml.kg.vocabulary import DEFAULT_BASE
from kgml.loaders.tables.read import Table, key

_AFFIX = (
    r"(?:coord(?:inate)?|point|pos|centroid|cent|utm|wgs84|gps|geo|site|deg(?:rees)?|dd|m|좌표(?:정보)?)?"
)
_DEGREES = (
    rf"{_AFFIX}(?:lon|lng|long){_AFFIX}|.*(?:longitude?|경도).*",
    rf"{_AFFIX}lat{_AFFIX}|.*(?:latitude?|위도).*",
)
_PLANE = (rf"{_AFFIX}(?:x|eastings?){_AFFIX}", rf"{_AFFIX}(?:y|northings?){_AFFIX}")


def _named(table: Table, pattern: str) -> list[str]:
    return [column for column in table.cells if re.fullmatch(pattern, key(column))]


def coordinate_columns(table: Table) -> list[tuple[str, str]]:
    """Each pair of columns named as longitude and latitude, then as x and y."""
    pairs: list[tuple[str, str]] = []
    for patterns in (_DEGREES, _PLANE):
        east, north = (sorted(_named(table, pattern), key=lambda c: (len(c), c)) for pattern in patterns)
        pairs += zip(east, north, strict=False)
    return pairs


def parse_crs(given: str) -> CRS:
    try:
        return CRS.from_user_input(given)
    except CRSError:
        raise UsageError(f'--crs "{given}" is not a known system. Give one such as EPSG:27700.') from None


def in_degrees(layer: gpd.GeoDataFrame, source: str, crs: str | None) -> gpd.GeoDataFrame:
    """The layer in longitude and latitude. `crs` serves where it states no system that can be right."""
    west, south, east, north = layer.total_bounds if len(layer) else (0, 0, 0, 0)
    large = max(abs(west), abs(east)) > 360 or max(abs(south), abs(north)) > 360
    # GeoJSON is taken to be in degrees, whatever was written into it.
    if layer.crs is None or (layer.crs.is_geographic and large):
        system = parse_crs(crs) if crs else None
        if large and (system is None or system.is_geographic):
            raise UsageError(
                f"{source} has projected coordinates, such as {west:.0f}, {south:.0f}, and does not say in which "
                "system. Give it with --crs, as in --crs EPSG:27700."
            )
        fits = system is not None and (large or system.is_geographic)
        layer = layer.set_crs(system if fits else WGS84, allow_override=True)
    if layer.crs.is_geographic and max(abs(south), abs(north)) > 90.001:
        raise DataError(
            f"{source} has latitudes beyond 90 degrees. Its axes may be swapped: write longitude first."
        )
    return layer.set_geometry(layer.geometry.mask(layer.geometry.is_empty, None)).to_crs(WGS84)


def _share_inside(lon: np.ndarray, lat: np.ndarray, crs: CRS, margin: float = 0) -> float:
    west, south, east, north = crs.area_of_use.bounds if crs.area_of_use else (-180, -90, 180, 90)
    with np.errstate(invalid="ignore"):
        along = (lon - west + margin) % 360 <= (
            east - west if east > west else east - west + 360
        ) + 2 * margin
    return float(np.mean(along & (lat >= south - margin) & (lat <= north + margin)))


def _swapped(table: Table, east: str, north: str, names: tuple[str, str]) -> DataError:
    flags = " ".join(f"--column {shlex.quote(f'{c}={n}')}" for c, n in zip((north, east), names, strict=True))
    return DataError(f'In {table.source}, "{east}" and "{north}" seem to be swapped. If so, give {flags}')


def read_points(table: Table, crs: str | None) -> tuple[np.ndarray, np.ndarray] | None:
    """Longitudes and latitudes, NaN where a row has none or is at (0, 0). None if no columns hold them."""
    if not (pairs := coordinate_columns(table)):
        return None
    east, north = pairs[0]
    x, y = (table.numbers(column).to_numpy() for column in (east, north))
    placed = ~(np.isnan(x) | np.isnan(y) | ((x == 0) & (y == 0)))
    x, y = np.where(placed, x, np.nan), np.where(placed, y, np.nan)
    if not placed.any():
        return x, y
    system = parse_crs(crs) if crs else None
    small = np.median(np.maximum(np.abs(x[placed]), np.abs(y[placed]))) <= 360
    if small and (system is None or system.is_geographic or east in _named(table, _DEGREES[0])):
        if np.mean(np.abs(y[placed]) > 90) > 0.5 and np.mean(np.abs(x[placed]) <= 90) > 0.5:
            raise _swapped(table, east, north, ("longitude", "latitude"))
        system = system if system and system.is_geographic else CRS(WGS84)
        x = np.where((x > 180) & (x <= 360), x - 360, x)
    elif system is None or system.is_geographic:
        raise UsageError(
            f'In {table.source}, "{east}" and "{north}" are not degrees, as in {x[placed][0]:.10g}, '
            f"{y[placed][0]:.10g}. Give their projected system with --crs, as in --crs EPSG:27700."
        )
    transform = Transformer.from_crs(system, WGS84, always_xy=True).transform
    lon, lat = transform(x, y)
    if system.is_projected and _share_inside(lon[placed], lat[placed], system) < 0.5:
        if _share_inside(*transform(y[placed], x[placed]), system) > 0.9:
            raise _swapped(table, east, north, ("x", "y"))
        # Data often strays a little over the edge of a system's zone.
        if _share_inside(lon[placed], lat[placed], system, margin=3) < 0.5:
            raise UsageError(
                f"The points of {table.source} lie outside the area of {system.name}. Check --crs."
            )
    for column, values, most in ((east, lon, 180), (north, lat, 90)):
        if (beyond := placed & ~(np.abs(values) <= most)).any():
            problem = "is not on the globe. Correct it, or leave the cell empty."
            raise table.refusal(column, table.cells[column].iloc[beyond.argmax()], problem)
    return np.where(placed, lon, np.nan), np.where(placed, lat, np.nan)


def wkt_column(table: Table) -> str | None:
    column = table.find("geometry", "wkt", "geom", "the_geom")
    text = table.text(column).dropna() if column else pd.Series(dtype="str")
    return column if text.iloc[:1].str.match(r"(?i)(multi)?(point|polygon)").any() else None


def read_shapes(table: Table, crs: str | None) -> np.ndarray | None:
    """Each row's shape in longitude and latitude, from a column of WKT or a pair of coordinates."""
    if column := wkt_column(table):
        text = table.text(column)
        shapes = shapely.from_wkt(text.to_numpy(dtype=object, na_value=None), on_invalid="ignore")
        if (broken := text.notna() & shapely.is_missing(shapes)).any():
            raise DataError(f'{table.where} {broken.idxmax()}: "{column}" is not valid WKT. Correct it.')
        layer = gpd.GeoDataFrame(geometry=shapes)
        return in_degrees(layer, table.source, crs).geometry.to_numpy()
    if (points := read_points(table, crs)) is None:
        return None
    codes, distinct = pd.factorize(points[0] + 1j * points[1])
    return np.append(shapely.points(distinct.real, distinct.imag), np.array([None]))[codes]


def sites(lon: np.ndarray, lat: np.ndarray) -> tuple[pd.Categorical, Geography]:
    """The site of each point, and the sites as places. One is named by its coordinates, to a centimetre."""
    codes, points = pd.factorize(np.round(lon, 7) + 1j * np.round(lat, 7) + 0j)
    names = pd.Index([f"{DEFAULT_BASE}site/{p.real:.7f},{p.imag:.7f}" for p in points.tolist()], dtype="str")
    places = pd.DataFrame(
        {"level": "site", "geometry": shapely.points(points.real, points.imag)}, index=names
    )
    return pd.Categorical.from_codes(codes, names), Geography.of(places)
